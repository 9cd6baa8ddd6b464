//! The account of a branch, in markdown.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rlctl_engine::count;
use rlctl_protocol::{
    CheckStatus, Cost, EditedTests, Finding, FindingStatus, Kind, LoopResult, Outcome, Severity,
};

use crate::Redactor;
use crate::inert::Inert;

/// Starts every comment of ours. Later releases must go on finding it.
pub const MARKER: &str = "<!-- rlctl:account -->";
/// GitHub's limit is given as 65,536 characters, and has been measured in bytes.
const MAX_BYTES: usize = 60_000;
/// Kept for the headings, and the line that says what was left out.
const RESERVE_BYTES: usize = 1_000;
const MOST_LISTED: usize = 10;

/// Markdown that is redacted, inert and within every forge's size limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body(String);

impl Body {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The last loop, and what the loops before it add.
#[derive(Clone, Debug)]
pub struct Report {
    /// With the findings of the whole ledger.
    pub result: LoopResult,
    /// By finding.
    pub fixes: BTreeMap<String, Vec<Landed>>,
    /// Of each loop that has any.
    pub edited_tests: Vec<EditedTests>,
    pub loops: u32,
    pub rounds: u32,
    pub cost: Cost,
    /// The commit of the last complete review.
    pub reviewed: Option<String>,
    /// The head of the pull request, if it has other code than that.
    pub other_head: Option<String>,
}

/// The commit of a fix.
#[derive(Clone, Debug)]
pub struct Landed {
    pub commit: String,
    pub subject: String,
    pub is_pushed: bool,
    pub is_unreviewed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Fixed,
    Blocking,
    Left,
    Duplicates,
    Suggestions,
    Rejected,
}

impl Report {
    /// Of one loop alone.
    pub fn new(result: LoopResult) -> Self {
        let reviewed = result.rounds.iter().rev().find(|round| round.reviews > 0);
        Self {
            fixes: BTreeMap::new(),
            edited_tests: result.edited_tests.iter().cloned().collect(),
            loops: 1,
            rounds: result.summary.round,
            cost: result.summary.cost,
            reviewed: reviewed.map(|round| round.commit.clone()),
            other_head: None,
            result,
        }
    }

    pub fn markdown(&self, redactor: &Redactor) -> Body {
        let inert = Inert(redactor);
        let mut text = self.head(inert);
        let tail = self.tail(inert);
        let mut room = MAX_BYTES.saturating_sub(text.len() + tail.len() + RESERVE_BYTES);

        // What still blocks is the last to be left out.
        let mut findings: Vec<_> = self.result.findings.iter().enumerate().collect();
        findings.sort_by_key(|(_, it)| {
            (section(it) != Section::Blocking, section(it), Reverse(rank(&it.severity)))
        });
        let mut sections: BTreeMap<Section, BTreeMap<usize, String>> = BTreeMap::new();
        let mut left_out = findings.len();
        for (position, finding) in &findings {
            let entry = self.entry(inert, finding);
            let Some(rest) = room.checked_sub(entry.len()) else { break };
            (room, left_out) = (rest, left_out - 1);
            sections.entry(section(finding)).or_default().insert(*position, entry);
        }

        for (which, entries) in sections {
            let total = findings.iter().filter(|(_, it)| section(it) == which).count();
            let entries: String = entries.into_values().collect();
            text += &match which {
                Section::Fixed => format!("\n### Fixed ({total})\n\n{entries}"),
                Section::Blocking => format!("\n### Still to fix ({total})\n\n{entries}"),
                Section::Left => format!("\n### Knowingly left ({total})\n\n{entries}"),
                Section::Duplicates => folded(&format!("Duplicates ({total})"), &entries),
                Section::Suggestions => folded(&format!("Suggestions ({total})"), &entries),
                Section::Rejected => folded(&format!("Rejected as false ({total})"), &entries),
            };
        }
        if left_out > 0 {
            let findings = count(left_out, "more finding");
            text += &format!("\n**{findings} left out for length.** `rlctl result` lists them.\n");
        }
        Body(text + &tail)
    }

    fn head(&self, inert: Inert<'_>) -> String {
        let it = &self.result.summary;
        let standing = it.outcome.as_ref().map_or(it.state.as_str(), Outcome::as_str);
        let standing = inert.prose(&standing.replace('_', " "), 40);
        let caveat = match (it.stale, &self.other_head) {
            (true, _) => " (stale)",
            (_, Some(_)) => " (not on the pull request's head)",
            _ => "",
        };
        let mut text = format!("{MARKER}\n## rlctl: {standing}{caveat}\n\n");
        let mut fact = |name: &str, value: String| text += &format!("- **{name}:** {value}\n");
        if let Some(reason) = it.reason.as_deref().and_then(|reason| reason.lines().next()) {
            fact("Outcome", inert.prose(reason, 400));
        }
        let stale = if it.stale { ". The code has changed since" } else { "" };
        match &self.reviewed {
            Some(commit) => fact("Reviewed commit", format!("{}{stale}", short(commit))),
            None if !matches!(it.kind, Kind::Fix | Kind::Review) => {}
            None => fact("Reviewed commit", "none, since no review was completed".into()),
        }
        if let Some(head) = &self.other_head {
            fact("Pull request's head", format!("{}, which is not what was reviewed", short(head)));
        }
        let verdict = match it.check {
            CheckStatus::Passed => "passed",
            CheckStatus::Flaky => "is flaky: it failed, then passed",
            CheckStatus::Failed => "fails",
            _ => "has not run",
        };
        match &it.plan.check {
            Some(check) => fact("Check", format!("{} {verdict}", inert.code(check, 200))),
            None if it.kind == Kind::Review => {}
            None => fact("Check", "none, so the result is unchecked".into()),
        }
        for edited in self.edited_tests.iter().rev().take(MOST_LISTED) {
            let files = edited.files.iter().take(MOST_LISTED).map(|path| inert.code(path, 100));
            let mut files = files.collect::<Vec<_>>().join(", ");
            if let more @ 1.. = edited.files.len().saturating_sub(MOST_LISTED) {
                files += &format!(" and {more} more");
            }
            fact("Tests edited", format!("{files}. {}", effect_of_test_edits(edited)));
        }
        if it.plan.maturity == "prototype" {
            let by =
                it.plan.maturity_reason.iter().map(|by| format!(" (by {})", inert.prose(by, 60)));
            let by: String = by.collect();
            fact("Maturity", format!("prototype{by}, so hardening findings are only suggestions"));
        }
        // A dollar sign would start a formula, or on GitLab a reference to a snippet.
        let about = if self.cost.estimated { "about " } else { "" };
        let rounds = count(self.rounds as usize, "round");
        let loops = count(self.loops as usize, "loop");
        fact("Effort", format!("{rounds} in {loops}, {about}{:.2} USD", self.cost.usd));
        let listed = self.result.findings.iter().filter_map(|finding| self.fixes_of(finding));
        let unpushed = listed.flatten().filter(|fix| !fix.is_pushed).count();
        if unpushed > 0 {
            fact(
                "Not pushed",
                format!("{}, which the remote branch lacks", count(unpushed, "fix")),
            );
        }
        text
    }

    fn tail(&self, inert: Inert<'_>) -> String {
        let files = self.result.left_out.iter().take(MOST_LISTED).map(|file| {
            let why = inert.prose(&file.why.replace('_', " "), 40);
            format!("- {} ({why})\n", inert.code(&file.path, 200))
        });
        let mut files: String = files.collect();
        match self.result.left_out.len() {
            0 => return String::new(),
            all if all > MOST_LISTED => files += &format!("- and {} more\n", all - MOST_LISTED),
            _ => {}
        }
        folded(&format!("Not reviewed ({})", self.result.left_out.len()), &files)
    }

    /// A finding that has been reopened has none to show.
    fn fixes_of(&self, finding: &Finding) -> Option<&Vec<Landed>> {
        self.fixes.get(&finding.id).filter(|_| finding.status == FindingStatus::Fixed)
    }

    fn entry(&self, inert: Inert<'_>, finding: &Finding) -> String {
        let place = finding.file.as_ref().map(|file| {
            let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
            format!(", {}", inert.code(&format!("{file}{line}"), 200))
        });
        let mut text = format!(
            "- **{}** {} ({}{})\n",
            inert.prose(&finding.id, 20),
            inert.prose(&finding.title, 200),
            inert.prose(finding.severity.as_str(), 20),
            place.unwrap_or_default()
        );
        let fixes = self.fixes_of(finding);
        for fix in fixes.into_iter().flatten() {
            let fate = if fix.is_pushed { "" } else { " (not pushed)" };
            let subject = inert.prose(&fix.subject, 200);
            let review = if fix.is_unreviewed { " (not reviewed)" } else { "" };
            text += &format!("  <br>{}{fate}{review}: {subject}\n", short(&fix.commit));
        }
        if let Some(remainder) = &finding.remainder {
            text += &format!("  <br>*left undone*: {}\n", inert.prose(&remainder.title, 200));
        }
        if fixes.is_some() {
            return text;
        }
        let colon = if finding.reason.trim().is_empty() { "" } else { ": " };
        let status = inert.prose(&finding.status.as_str().replace('_', " "), 20);
        text += &format!("  <br>*{status}*{colon}{}\n", inert.prose(&finding.reason, 600));
        let scenario = finding.failure_scenario.iter().map(|it| format!("\n\nScenario: {it}"));
        let original = finding.body.clone() + &scenario.collect::<String>();
        let original = inert.block(&original, 3000);
        text + &format!("  <details><summary>As reported</summary>\n\n{original}\n  </details>\n")
    }
}

/// What a loop's edits to tests mean for its check, as a sentence.
pub fn effect_of_test_edits(edited: &EditedTests) -> &'static str {
    match edited.check_without_edits {
        CheckStatus::Passed | CheckStatus::Flaky => "The check also passes without these edits.",
        CheckStatus::Failed => "The check passes only with these edits, so read them.",
        _ => "The check has not run without these edits.",
    }
}

fn section(finding: &Finding) -> Section {
    match finding.status {
        _ if finding.status.is_fixed() => Section::Fixed,
        FindingStatus::Duplicate => Section::Duplicates,
        FindingStatus::Open | FindingStatus::Unresolved => Section::Blocking,
        FindingStatus::Suggestion => Section::Suggestions,
        FindingStatus::Rejected => Section::Rejected,
        _ => Section::Left,
    }
}

fn rank(severity: &Severity) -> Option<usize> {
    use Severity::{Critical, High, Info, Low, Medium};
    [Info, Low, Medium, High, Critical].iter().position(|it| it == severity)
}

fn folded(summary: &str, list: &str) -> String {
    format!("\n<details><summary>{summary}</summary>\n\n{list}\n</details>\n")
}

/// Bare, so that the forge links it.
fn short(commit: &str) -> String {
    commit.chars().take_while(char::is_ascii_hexdigit).take(10).collect()
}
