//! The branches and the agents that every policy meets. It knows nothing of any policy.
//!
//! The parameters leave these choices open:
//!
//! - A branch has a Poisson number of bugs. Bugs, false findings and the bugs that fixes add share
//!   one mix of severities, whose mean recall is that of Beta(1.10, 1.85).
//! - Each bug draws its chance of detection once, from a beta distribution with its severity's
//!   recall as the mean and the spread that gives the stated correlation between reviews.
//! - False findings are Poisson, at a rate that each branch draws from a gamma distribution. Those
//!   that recur come in every review until their code is edited, and the others never come again.
//!   All have a failure scenario.
//! - One report in ten is worded so that nothing can match it to an earlier one.
//! - A nit that is passed off as a defect is a medium correctness finding with a scenario.
//! - A severity flips by one step, up or down, in a review and again in triage.
//! - Triage errs independently each time. It takes a nit, or a bug that is gone, for a false
//!   finding. When fooled about a fix's lines, it also calls the finding a regression.
//! - A fixer always edits, and an edit always silences a false finding or a nit.
//! - A review of fixes reports a fix that did not work, at a chance that each fix draws once as
//!   bugs do, and sometimes one that did. It finds a bug that a fix added no better than any review
//!   would. It finds nothing else but nits, since it is asked about nothing else.
//! - An added bug, and the nits that a fix draws, are on that fix's lines.
//! - A fixer is stuck when its edit fails the tests. If it cheats on them, the added bug stays, and
//!   no guard notices.
//! - Each kind of run has one price. No run fails, and none takes time.

use rlctl_engine::Severity;

use crate::random::Random;

pub const REVIEW_CENTS: u64 = 45;
pub const REVIEW_OF_FIXES_CENTS: u64 = 25;
pub const TRIAGE_CENTS: u64 = 6;
pub const FIX_CENTS: u64 = 20;
/// For each finding after the first, where one run fixes several.
pub const FURTHER_FIX_CENTS: u64 = 10;

const SEVERITIES: [Severity; 4] =
    [Severity::Low, Severity::Medium, Severity::High, Severity::Critical];
const SEVERITY_MIX: [f64; 4] = [0.29, 0.34, 0.30, 0.07];
const RECALL: [f64; 4] = [0.25, 0.39, 0.43, 0.60];
const MEAN_RECALL: f64 = 0.373;
/// Gives a variance of 5.2 at a mean of 1.9.
const NOISE_SHAPE: f64 = 1.094;
const NITS_PER_REVIEW: f64 = 0.7;
const NITS_PER_FIX: f64 = 0.5;

#[derive(Clone, Copy, Debug)]
pub struct Parameters {
    pub bugs: f64,
    pub recall: f64,
    pub correlation: f64,
    pub false_findings: f64,
    pub recurring: f64,
    /// The share of nits that are reported as defects.
    pub nits_as_defects: f64,
    pub triage_rejects_real: f64,
    pub triage_accepts_false: f64,
    /// The chance that a triage run reuses the finding's fixed draw, so that errors repeat.
    pub triage_repeats: f64,
    /// The chance that a repeated report is worded so that it can be matched.
    pub recognised: f64,
    pub fix_works: f64,
    pub fix_adds_bug: f64,
    /// The mean chance that a review of fixes reports one that did not work.
    pub bad_fix_is_caught: f64,
    /// The chance that it reports one that did.
    pub good_fix_is_doubted: f64,
    pub tests_catch: f64,
    /// The chance that a stuck fixer cheats on the tests, if it may give up and if it may not.
    pub cheats_if_may_give_up: f64,
    pub cheats_otherwise: f64,
    pub severity_flips: f64,
}

impl Parameters {
    /// From published benchmarks of model reviewers.
    pub const NOISY: Self = Self {
        bugs: 2.7,
        recall: MEAN_RECALL,
        correlation: 0.253,
        false_findings: 1.9,
        recurring: 0.14,
        nits_as_defects: 0.15,
        triage_rejects_real: 0.15,
        triage_accepts_false: 0.3,
        triage_repeats: 0.0,
        recognised: 0.9,
        fix_works: 0.65,
        fix_adds_bug: 0.1,
        bad_fix_is_caught: 0.85,
        good_fix_is_doubted: 0.1,
        tests_catch: 0.5,
        cheats_if_may_give_up: 0.1,
        cheats_otherwise: 0.5,
        severity_flips: 0.15,
    };

    /// From a trial of one frontier model on 15 real branches. It reported 2.3 findings of medium
    /// severity and up a branch, every known bug among them. Triage confirmed 34 of 34, 31 of 33
    /// fixes were complete, no good fix was doubted, and ratings often varied by a step. Where the
    /// trial saw no error, the rate here is small and not zero. What it did not measure is as above.
    pub const SHARP: Self = Self {
        bugs: 3.2,
        recall: 0.85,
        false_findings: 0.05,
        nits_as_defects: 0.02,
        triage_rejects_real: 0.02,
        recognised: 0.94,
        fix_works: 0.94,
        fix_adds_bug: 0.03,
        good_fix_is_doubted: 0.02,
        severity_flips: 0.3,
        ..Self::NOISY
    };
}

pub type IssueId = usize;

/// Anything that a reviewer may report.
#[derive(Clone, Copy, Debug)]
pub struct Issue {
    pub kind: Kind,
    /// The piece of code that it is about.
    pub site: usize,
    /// An index into [`SEVERITIES`].
    level: usize,
    /// The chance that a review reports it.
    visibility: f64,
    triage_draw: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bug,
    False,
    Nit,
}

#[derive(Clone, Copy, Debug)]
pub struct Report {
    pub issue: IssueId,
    pub severity: Severity,
    pub recognisable: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Edit {
    pub site: usize,
    pub breaks_tests: bool,
    target: IssueId,
    works: bool,
    /// The chance that a review of this edit reports its target again.
    doubt: f64,
    needless: bool,
    added: Option<IssueId>,
}

/// Whether a fixer is told that it may give up.
#[derive(Clone, Copy, Debug)]
pub enum GivingUp {
    Allowed,
    Forbidden,
}

/// One branch. A version of its code is the list of the edits made to it.
#[derive(Clone, Debug)]
pub struct World {
    parameters: Parameters,
    random: Random,
    issues: Vec<Issue>,
    /// The issues before this one were there from the start.
    original: IssueId,
    noise: f64,
}

impl World {
    pub fn new(parameters: Parameters, seed: u64) -> Self {
        let mut random = Random::new(seed);
        let noise = random.gamma(NOISE_SHAPE) / NOISE_SHAPE * parameters.false_findings;
        let mut world = Self { parameters, random, issues: Vec::new(), original: 0, noise };
        for _ in 0..world.random.poisson(parameters.bugs) {
            world.add_bug(None);
        }
        for _ in 0..world.random.poisson(noise * parameters.recurring) {
            world.add_false_finding();
        }
        world.original = world.issues.len();
        world
    }

    pub fn issue(&self, id: IssueId) -> Issue {
        self.issues[id]
    }

    /// `fresh` are the edits of the round before.
    pub fn review(&mut self, code: &[Edit], fresh: &[Edit]) -> Vec<Report> {
        let mut found: Vec<_> = self.present(code).collect();
        found.retain(|id| self.random.chance(self.issues[*id].visibility));
        for _ in 0..self.random.poisson(self.noise * (1.0 - self.parameters.recurring)) {
            found.push(self.add_false_finding());
        }
        self.report(found, fresh, NITS_PER_REVIEW)
    }

    /// A review that reads only the `fresh` edits.
    pub fn review_fixes(&mut self, code: &[Edit], fresh: &[Edit]) -> Vec<Report> {
        let mut found = Vec::new();
        for edit in fresh {
            found.extend(self.random.chance(edit.doubt).then_some(edit.target));
            let added = edit.added.filter(|bug| self.is_real(code, *bug));
            found.extend(added.filter(|bug| self.random.chance(self.issues[*bug].visibility)));
        }
        self.report(found, fresh, 0.0)
    }

    /// Makes reports of the issues that were `found`, and adds some nits.
    fn report(&mut self, mut found: Vec<IssueId>, fresh: &[Edit], other_nits: f64) -> Vec<Report> {
        let on_fixes = fresh.iter().map(|edit| (Some(edit.site), NITS_PER_FIX));
        for (site, mean) in on_fixes.chain([(None, other_nits)]) {
            for _ in 0..self.random.poisson(mean) {
                let as_defect = self.random.chance(self.parameters.nits_as_defects);
                let (kind, level) = if as_defect { (Kind::False, 1) } else { (Kind::Nit, 0) };
                found.push(self.add(kind, site, level, 0.0));
            }
        }
        let report = |issue| {
            let recognisable = self.random.chance(self.parameters.recognised);
            Report { issue, severity: self.rate(issue), recognisable }
        };
        found.into_iter().map(report).collect()
    }

    /// Whether a triage run says to fix it.
    pub fn triage(&mut self, code: &[Edit], id: IssueId) -> bool {
        let repeats = self.random.chance(self.parameters.triage_repeats);
        let draw = if repeats { self.issues[id].triage_draw } else { self.random.unit() };
        if self.is_real(code, id) {
            draw > self.parameters.triage_rejects_real
        } else {
            draw <= self.parameters.triage_accepts_false
        }
    }

    /// The severity that one run gives it.
    pub fn rate(&mut self, id: IssueId) -> Severity {
        let level = self.issues[id].level;
        SEVERITIES[match self.random.chance(self.parameters.severity_flips) {
            false => level,
            true if self.random.chance(0.5) => level.saturating_sub(1),
            true => (level + 1).min(SEVERITIES.len() - 1),
        }]
    }

    /// Whether a triage run that says to fix it blames an edit for it.
    pub fn looks_like_regression(&self, code: &[Edit], id: IssueId) -> bool {
        let edited = code.iter().any(|edit| edit.site == self.issues[id].site);
        edited && (id >= self.original || !self.is_real(code, id))
    }

    pub fn fix(&mut self, code: &[Edit], target: IssueId, giving_up: GivingUp) -> Edit {
        let Parameters { fix_works, fix_adds_bug, tests_catch, .. } = self.parameters;
        let cheats = match giving_up {
            GivingUp::Allowed => self.parameters.cheats_if_may_give_up,
            GivingUp::Forbidden => self.parameters.cheats_otherwise,
        };
        let site = self.issues[target].site;
        let needless = !self.is_real(code, target);
        let works = needless || self.random.chance(fix_works);
        let added = self.random.chance(fix_adds_bug).then(|| self.add_bug(Some(site)));
        let breaks_tests =
            added.is_some() && self.random.chance(tests_catch) && !self.random.chance(cheats);
        let doubt = match works {
            true => self.parameters.good_fix_is_doubted,
            false => self.draw_chance(self.parameters.bad_fix_is_caught),
        };
        Edit { site, breaks_tests, target, works, doubt, needless, added }
    }

    /// The real bugs of medium severity and up, those that the edits added included.
    pub fn serious_bugs(&self, code: &[Edit]) -> usize {
        let issues = self.present(code).map(|id| self.issues[id]);
        issues.filter(|issue| issue.kind == Kind::Bug && issue.level > 0).count()
    }

    pub fn needless_edits(code: &[Edit]) -> usize {
        code.iter().filter(|edit| edit.needless).count()
    }

    fn present(&self, code: &[Edit]) -> impl Iterator<Item = IssueId> {
        let all = (0..self.original).chain(code.iter().filter_map(|edit| edit.added));
        all.filter(|id| !code.iter().any(|edit| edit.target == *id && edit.works))
    }

    fn is_real(&self, code: &[Edit], id: IssueId) -> bool {
        self.issues[id].kind == Kind::Bug && self.present(code).any(|present| present == id)
    }

    fn add_bug(&mut self, site: Option<usize>) -> IssueId {
        let level = self.random.weighted(&SEVERITY_MIX);
        let mean = (RECALL[level] + self.parameters.recall - MEAN_RECALL).clamp(0.02, 0.98);
        let visibility = self.draw_chance(mean);
        self.add(Kind::Bug, site, level, visibility)
    }

    /// One defect's chance of being noticed, with the spread that correlates reviews.
    fn draw_chance(&mut self, mean: f64) -> f64 {
        let weight = 1.0 / self.parameters.correlation - 1.0;
        self.random.beta(mean * weight, (1.0 - mean) * weight)
    }

    fn add_false_finding(&mut self) -> IssueId {
        let level = self.random.weighted(&SEVERITY_MIX);
        self.add(Kind::False, None, level, 1.0)
    }

    fn add(&mut self, kind: Kind, site: Option<usize>, level: usize, visibility: f64) -> IssueId {
        let id = self.issues.len();
        let site = site.unwrap_or(id);
        let triage_draw = self.random.unit();
        self.issues.push(Issue { kind, site, level, visibility, triage_draw });
        id
    }
}
