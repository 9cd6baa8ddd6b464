//! The pull request comment: a markdown summary of the loops on a branch.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rlctl_engine::count;
use rlctl_protocol::{
    CheckStatus, Cost, EditedTests, Finding, FindingStatus, Kind, LoopResult, Outcome, Severity,
    SourceKind,
};

use crate::Redactor;
use crate::sanitize::Sanitizer;

/// Starts the comment of a branch's fix loops. Never change it: it is how older comments are found.
pub const MARKER: &str = "<!-- rlctl:account -->";
/// The same for one-shot reviews, whose comment must not replace that one.
const REVIEW_MARKER: &str = "<!-- rlctl:review -->";
/// Starts every marker.
pub(crate) const MARKER_START: &str = "<!-- rlctl:";
/// GitHub documents a limit of 65,536 characters, but has been seen to count bytes.
const MAX_BYTES: usize = 60_000;
/// Space reserved for the headings, and for the line that says what was left out.
const RESERVE_BYTES: usize = 1_000;
const MAX_LISTED: usize = 10;

/// Markdown that is redacted, sanitized and within every forge's size limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body(String);

impl Body {
    /// `marker` is an HTML comment, by which the posted text is found again.
    pub(crate) fn new(marker: &str, sanitized: &str) -> Self {
        Self(format!("{marker}\n{sanitized}"))
    }

    pub(crate) fn marker(&self) -> &str {
        self.0.lines().next().unwrap_or_default()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The result of a branch's latest loop, with totals and fixes from its earlier loops.
#[derive(Clone, Debug)]
pub struct Report {
    /// The latest loop's result, with the findings of the whole ledger.
    pub result: LoopResult,
    /// The fix commits, by finding id.
    pub fixes: BTreeMap<String, Vec<FixCommit>>,
    /// One entry for each loop that edited tests.
    pub edited_tests: Vec<EditedTests>,
    pub loops: u32,
    pub rounds: u32,
    pub cost: Cost,
    /// The commit of the last complete review.
    pub reviewed: Option<String>,
    /// The head of the pull request, if its code differs from the reviewed commit.
    pub unreviewed_pull_head: Option<String>,
}

/// The commit of a fix.
#[derive(Clone, Debug)]
pub struct FixCommit {
    pub commit: String,
    pub subject: String,
    pub is_pushed: bool,
    pub is_unreviewed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Fixed,
    Blocking,
    NeedsYou,
    Left,
    Duplicates,
    Suggestions,
    Rejected,
}

impl Report {
    /// A report on a single loop.
    pub fn new(result: LoopResult) -> Self {
        Self {
            fixes: BTreeMap::new(),
            edited_tests: result.edited_tests.iter().cloned().collect(),
            loops: 1,
            rounds: result.summary.round,
            cost: result.summary.cost,
            reviewed: result.reviewed_commit.clone(),
            unreviewed_pull_head: None,
            result,
        }
    }

    pub fn markdown(&self, redactor: &Redactor) -> Body {
        let sanitizer = Sanitizer(redactor);
        let mut text = self.head(sanitizer);
        let tail = self.tail(sanitizer);
        let mut room = MAX_BYTES.saturating_sub(text.len() + tail.len() + RESERVE_BYTES);

        // Blocking findings go first, so that they are the last to be cut for length.
        let mut findings: Vec<_> = self.result.findings.iter().enumerate().collect();
        findings.sort_by_key(|(_, finding)| {
            (
                section(finding) != Section::Blocking,
                section(finding),
                Reverse(rank(&finding.severity)),
            )
        });
        let mut sections: BTreeMap<Section, BTreeMap<usize, String>> = BTreeMap::new();
        let mut left_out = findings.len();
        for (position, finding) in &findings {
            let entry = self.entry(sanitizer, finding);
            let Some(rest) = room.checked_sub(entry.len()) else { break };
            room = rest;
            left_out -= 1;
            sections.entry(section(finding)).or_default().insert(*position, entry);
        }

        for (which, entries) in sections {
            let total = findings.iter().filter(|(_, finding)| section(finding) == which).count();
            let entries: String = entries.into_values().collect();
            text += &match which {
                Section::Fixed => format!("\n### Fixed ({total})\n\n{entries}"),
                Section::Blocking => format!("\n### Still to fix ({total})\n\n{entries}"),
                Section::NeedsYou => format!("\n### Needs the author ({total})\n\n{entries}"),
                Section::Left => format!("\n### Knowingly left ({total})\n\n{entries}"),
                Section::Duplicates => collapsible(&format!("Duplicates ({total})"), &entries),
                Section::Suggestions => collapsible(&format!("Suggestions ({total})"), &entries),
                Section::Rejected => collapsible(&format!("Rejected as false ({total})"), &entries),
            };
        }
        if left_out > 0 {
            let findings = count(left_out, "more finding");
            text += &format!("\n**{findings} left out for length.** `rlctl result` lists them.\n");
        }
        let marker = if self.result.summary.kind == Kind::Review { REVIEW_MARKER } else { MARKER };
        Body::new(marker, &(text + &tail))
    }

    fn head(&self, sanitizer: Sanitizer<'_>) -> String {
        let summary = &self.result.summary;
        let outcome = summary.outcome.as_ref().map_or(summary.state.as_str(), Outcome::as_str);
        let outcome = sanitizer.prose(&outcome.replace('_', " "), 40);
        let caveat = match (summary.stale, &self.unreviewed_pull_head) {
            (true, _) => " (stale)",
            (_, Some(_)) => " (not on the pull request's head)",
            _ => "",
        };
        let mut text = format!("## rlctl: {outcome}{caveat}\n\n");
        let mut add_line = |name: &str, value: String| text += &format!("- **{name}:** {value}\n");
        if let Some(reason) = summary.reason.as_deref().and_then(|reason| reason.lines().next()) {
            add_line("Outcome", sanitizer.prose(reason, 400));
        }
        let stale = if summary.stale { ". The code has changed since" } else { "" };
        match &self.reviewed {
            Some(commit) => add_line("Reviewed commit", format!("{}{stale}", short_hash(commit))),
            None if !matches!(summary.kind, Kind::Fix | Kind::Review) => {}
            None => add_line("Reviewed commit", "none, since no review was completed".into()),
        }
        if let Some(head) = &self.unreviewed_pull_head {
            add_line(
                "Pull request's head",
                format!("{}, which is not what was reviewed", short_hash(head)),
            );
        }
        let verdict = match summary.check {
            CheckStatus::Passed => "passed",
            CheckStatus::Flaky => "is flaky: it failed, then passed",
            CheckStatus::Failed => "fails",
            CheckStatus::NoNewFailures => "fails only in tests that fail on the base too",
            CheckStatus::Unchecked => "fails on the base too, so the result is unchecked",
            _ => "has not run",
        };
        match &summary.plan.check {
            Some(check) => add_line("Check", format!("{} {verdict}", sanitizer.code(check, 200))),
            None if summary.kind == Kind::Review => {}
            None => add_line("Check", "none, so the result is unchecked".into()),
        }
        for edited in self.edited_tests.iter().rev().take(MAX_LISTED) {
            let files = edited.files.iter().take(MAX_LISTED).map(|path| sanitizer.code(path, 100));
            let mut files = files.collect::<Vec<_>>().join(", ");
            if let more @ 1.. = edited.files.len().saturating_sub(MAX_LISTED) {
                files += &format!(" and {more} more");
            }
            add_line("Tests edited", format!("{files}. {}", effect_of_test_edits(edited)));
        }
        if summary.plan.maturity == "prototype" {
            let by = summary
                .plan
                .maturity_reason
                .iter()
                .map(|by| format!(" (by {})", sanitizer.prose(by, 60)));
            let by: String = by.collect();
            add_line(
                "Maturity",
                format!("prototype{by}, so hardening findings are only suggestions"),
            );
        }
        // A dollar sign would start a formula, or on GitLab a reference to a snippet.
        let about = if self.cost.estimated { "about " } else { "" };
        let rounds = count(self.rounds as usize, "round");
        let loops = count(self.loops as usize, "loop");
        add_line("Effort", format!("{rounds} in {loops}, {about}{:.2} USD", self.cost.usd));
        let listed = self.result.findings.iter().filter_map(|finding| self.fixes_of(finding));
        let unpushed = listed.flatten().filter(|fix| !fix.is_pushed).count();
        if unpushed > 0 {
            add_line(
                "Not pushed",
                format!("{}, which the remote branch lacks", count(unpushed, "fix")),
            );
        }
        text
    }

    fn tail(&self, sanitizer: Sanitizer<'_>) -> String {
        let files = self.result.left_out.iter().take(MAX_LISTED).map(|file| {
            let why = sanitizer.prose(&file.why.replace('_', " "), 40);
            format!("- {} ({why})\n", sanitizer.code(&file.path, 200))
        });
        let mut files: String = files.collect();
        match self.result.left_out.len() {
            0 => return String::new(),
            all if all > MAX_LISTED => files += &format!("- and {} more\n", all - MAX_LISTED),
            _ => {}
        }
        collapsible(&format!("Not reviewed ({})", self.result.left_out.len()), &files)
    }

    /// The fix commits of a finding, or `None` if it has been reopened.
    fn fixes_of(&self, finding: &Finding) -> Option<&Vec<FixCommit>> {
        self.fixes.get(&finding.id).filter(|_| finding.status == FindingStatus::Fixed)
    }

    fn entry(&self, sanitizer: Sanitizer<'_>, finding: &Finding) -> String {
        let place = finding.file.as_ref().map(|file| {
            let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
            format!(", {}", sanitizer.code(&format!("{file}{line}"), 200))
        });
        let mut text = format!(
            "- **{}** {} ({}{})\n",
            sanitizer.prose(&finding.id, 20),
            sanitizer.prose(&finding.title, 200),
            sanitizer.prose(finding.severity.as_str(), 20),
            place.unwrap_or_default()
        );
        let fixes = self.fixes_of(finding);
        for fix in fixes.into_iter().flatten() {
            let push_note = if fix.is_pushed { "" } else { " (not pushed)" };
            let subject = sanitizer.prose(&fix.subject, 200);
            let review_note = if fix.is_unreviewed { " (not reviewed)" } else { "" };
            text +=
                &format!("  <br>{}{push_note}{review_note}: {subject}\n", short_hash(&fix.commit));
        }
        if let Some(remainder) = &finding.remainder {
            text += &format!("  <br>*left undone*: {}\n", sanitizer.prose(&remainder.title, 200));
        }
        if fixes.is_some() {
            return text;
        }
        let colon = if finding.reason.trim().is_empty() { "" } else { ": " };
        let status = sanitizer.prose(&finding.status.as_str().replace('_', " "), 20);
        text += &format!("  <br>*{status}*{colon}{}\n", sanitizer.prose(&finding.reason, 600));
        // A job's log may be readable by fewer people than the pull request is.
        if finding.sources.iter().any(|source| source.kind == SourceKind::Job) {
            return text;
        }
        let scenario = finding.failure_scenario.iter().map(|text| format!("\n\nScenario: {text}"));
        let original = finding.body.clone() + &scenario.collect::<String>();
        let original = sanitizer.block(&original, 3000);
        text + &format!("  <details><summary>As reported</summary>\n\n{original}\n  </details>\n")
    }
}

/// What a loop's edits to tests mean for its check, as a sentence.
pub fn effect_of_test_edits(edited: &EditedTests) -> &'static str {
    match edited.check_without_edits {
        CheckStatus::Passed | CheckStatus::Flaky => "The check also passes without these edits.",
        CheckStatus::NoNewFailures => "The check has no new failures without these edits either.",
        CheckStatus::Failed => "The check passes only with these edits, so read them.",
        _ => "The check has not run without these edits.",
    }
}

fn section(finding: &Finding) -> Section {
    match finding.status {
        _ if finding.status.is_fixed() => Section::Fixed,
        FindingStatus::Duplicate => Section::Duplicates,
        FindingStatus::Open | FindingStatus::Unresolved => Section::Blocking,
        FindingStatus::NeedsYou => Section::NeedsYou,
        FindingStatus::Suggestion => Section::Suggestions,
        FindingStatus::Rejected => Section::Rejected,
        _ => Section::Left,
    }
}

fn rank(severity: &Severity) -> Option<usize> {
    use Severity::{Critical, High, Info, Low, Medium};
    [Info, Low, Medium, High, Critical].iter().position(|level| level == severity)
}

fn collapsible(summary: &str, list: &str) -> String {
    format!("\n<details><summary>{summary}</summary>\n\n{list}\n</details>\n")
}

/// Abbreviates a commit hash. It must not be put in backticks, or the forge will not link it.
pub(crate) fn short_hash(commit: &str) -> String {
    commit.chars().take_while(char::is_ascii_hexdigit).take(10).collect()
}
