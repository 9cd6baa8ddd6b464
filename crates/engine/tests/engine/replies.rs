//! What scripted steps answer.

use rlctl_engine::*;

#[derive(Clone, Debug)]
pub enum Reply {
    /// The step succeeds, with the output that the harness works out for it.
    Succeeds,
    Says(Output),
    Fails(Failure),
    /// An editing agent's work: each file, line and new text.
    Edits(Vec<(&'static str, u32, &'static str)>),
    /// The measured change needs this many review prompts, and leaves these files out.
    Measures {
        parts: u32,
        left_out: Vec<LeftOut>,
    },
    /// The default edit, which the tamper guard rejects.
    Tampers,
    /// A commit hook that changes the files, and refuses.
    Reformats,
}

/// The `n`th of five unrelated defects that the default policy blocks on, at line `20 * n`.
pub fn bug(n: u32) -> Claim {
    Claim {
        title: format!("w{n}"),
        body: String::new(),
        file: Some("a.rs".into()),
        line: Some(20 * n),
        severity: Severity::Medium,
        category: Category::Correctness,
        failure_scenario: Some("An empty list panics.".into()),
        same_as: None,
    }
}

pub fn rated(severity: Severity, claim: Claim) -> Claim {
    Claim { severity, ..claim }
}

pub fn review(findings: Vec<Claim>) -> Review {
    let decision = match findings.len() {
        0 => ReviewDecision::Approved,
        _ => ReviewDecision::ChangesRequested,
    };
    Review { reviewed: true, decision, summary: "Read it.".into(), findings, limitations: vec![] }
}

pub fn finds(findings: impl IntoIterator<Item = Claim>) -> Reply {
    Reply::Says(Output::Review(review(findings.into_iter().collect())))
}

pub fn clean() -> Reply {
    finds([])
}

pub fn triage_answer(decision: TriageDecision, severity: Severity, regression: bool) -> Reply {
    Reply::Says(Output::Triage(Triage {
        decision,
        reason: "I looked.".into(),
        severity,
        regression,
        duplicate_of: None,
    }))
}

pub fn decides(decision: TriageDecision) -> Reply {
    triage_answer(decision, Severity::High, false)
}

pub fn regression() -> Reply {
    triage_answer(TriageDecision::Fix, Severity::High, true)
}

pub fn duplicate_of(id: FindingId) -> Reply {
    Reply::Says(Output::Triage(Triage {
        decision: TriageDecision::Fix,
        reason: "I looked.".into(),
        severity: Severity::High,
        regression: false,
        duplicate_of: Some(id.to_string()),
    }))
}

/// An edit to one line of `a.rs`.
pub fn writes(line: u32, text: &'static str) -> Reply {
    Reply::Edits(vec![("a.rs", line, text)])
}

pub fn no_edit(status: EditStatus) -> Reply {
    Reply::Says(Output::Edit {
        answer: Edit { status, summary: "No way.".into() },
        work: None,
        session: None,
    })
}

pub fn verification(passed: bool) -> Reply {
    Reply::Says(Output::Verification(Verification { passed, reason: "I traced it.".into() }))
}

/// The result of the check or of `setup`.
pub fn ran(passed: bool) -> Reply {
    Reply::Says(Output::Ran(CommandRun {
        passed,
        output: "its output".into(),
        cause: Cause::Unknown,
    }))
}

/// The change takes `parts` review prompts, and one file is left out for each of the reasons.
pub fn diff_sizes(parts: u32, left_out_reasons: &[LeftOutReason]) -> Reply {
    let left_out =
        left_out_reasons.iter().map(|&why| LeftOut { path: format!("{why}.bin"), why }).collect();
    Reply::Measures { parts, left_out }
}

pub fn hook_refuses() -> Reply {
    let refused = Committed::Refused { output: "lint says no".into(), rewritten: None };
    Reply::Says(Output::Committed(refused))
}

pub fn fails(kind: FailureKind) -> Reply {
    Reply::Fails(Failure::new(kind, "the cause"))
}

/// What a tool or a thread says of the same place as [`bug`], with no failure scenario.
pub fn report(n: u32, source: Source) -> ExternalReport {
    let claim = Claim { failure_scenario: None, body: format!("w{n}"), ..bug(n) };
    ExternalReport { claim, anchor: Anchor::File(0), source }
}

pub fn thread(n: u32, has_person: bool, last_comment: u64) -> ExternalReport {
    let (id, url, author, text) = (n.to_string(), "url".into(), "someone".into(), String::new());
    report(n, Source::Thread(ThreadSource { id, url, author, has_person, last_comment, text }))
}

pub fn threads(reports: impl IntoIterator<Item = ExternalReport>) -> Reply {
    let reports = reports.into_iter().collect();
    Reply::Says(Output::Threads { reports, ignored: Vec::new(), resolved: Vec::new() })
}

/// A name such as `test#2` is a rerun of `test`.
pub fn jobs(states: impl IntoIterator<Item = (&'static str, JobState)>) -> Reply {
    let job = |(id, state): (&str, JobState)| CiJob {
        id: id.into(),
        name: id.split('#').next().unwrap().into(),
        url: None,
        state,
        can_rerun: state != JobState::NeedsApproval,
    };
    Reply::Says(Output::Jobs(states.into_iter().map(job).collect()))
}

pub fn report_of_job(job: &CiJob) -> ExternalReport {
    let mut report = report(1, Source::Job { name: job.name.clone(), url: None });
    report.claim.file = None;
    report.claim.line = None;
    report
}
