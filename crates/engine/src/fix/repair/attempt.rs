//! One try at one fix: reproduce if asked to, edit, verify, commit.

use serde::{Deserialize, Serialize};

use super::Made;
use crate::fix::FixMachine;
use crate::fix::checker::{Checked, Checker};
use crate::rules::Bar;
use crate::text::last_lines;
use crate::{
    Action, Book, CheckStatus, Committed, EditStatus, Failure, FailureKind, FindingId,
    FindingStatus, Job, Output, Setback, Sha, Work, clip,
};

const MAX_TRIES: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Attempt {
    pub finding: FindingId,
    /// The commit on which triage confirmed the finding.
    confirmed_at: Sha,
    /// The tries that have been rolled back.
    failures: u32,
    /// rlctl saw a new test fail without this fix.
    pub proven: bool,
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Progress {
    Unstarted {
        setback: Option<Setback>,
    },
    Reproduce {
        setback: Option<Setback>,
    },
    /// The check must fail with this test in place.
    Demonstrate {
        test: Work,
    },
    Edit {
        test: Option<Work>,
        setback: Option<Setback>,
    },
    Verify {
        candidate: Sha,
        message: String,
    },
    /// `rewritten`: a hook has refused once already, and changed the files.
    Commit {
        candidate: Sha,
        message: String,
        rewritten: bool,
    },
}

impl Attempt {
    pub fn new(finding: FindingId, confirmed_at: Sha) -> Self {
        let progress = Progress::Unstarted { setback: None };
        Self { finding, confirmed_at, failures: 0, proven: false, progress }
    }

    pub fn is_fresh(&self) -> bool {
        matches!(self.progress, Progress::Unstarted { .. })
    }

    pub fn begin(&mut self, prove: bool) {
        let Progress::Unstarted { setback } = &mut self.progress else { return };
        let setback = setback.take();
        self.proven = false;
        self.progress = if prove {
            Progress::Reproduce { setback }
        } else {
            Progress::Edit { test: None, setback }
        };
    }
}

impl FixMachine {
    pub(super) fn continue_attempt(&mut self, book: &mut Book) -> Option<Action> {
        let tip = self.repairs.tip(book).clone();
        let attempt = self.repairs.queue.front_mut()?;
        let finding = attempt.finding;
        let (at, job) = match attempt.progress.clone() {
            Progress::Unstarted { .. } => return None,
            Progress::Reproduce { setback } => (tip, Job::Reproduce { finding, setback }),
            Progress::Edit { test, setback } => {
                let job = Job::Fix { finding, onto: tip.commit.clone(), setback };
                (test.map_or(tip, |test| test.revision), job)
            }
            Progress::Verify { candidate, .. } => {
                let job = Job::Verify { finding, before: tip.commit };
                return Some(Action::Agent { at: candidate, job });
            }
            Progress::Commit { candidate, message, .. } => {
                // Hooks need their tools installed.
                let commit = Action::Commit { candidate, onto: tip.commit.clone(), message };
                return self.checker.preparation(&tip).or(Some(commit));
            }
            Progress::Demonstrate { test } => {
                let why = match self.checker.verdict(&test.revision) {
                    Checked::Ask(action) => return Some(action),
                    Checked::Fail { what, .. } if what != Checker::SETUP => {
                        attempt.proven = true;
                        attempt.progress = Progress::Edit { test: Some(test), setback: None };
                        return None;
                    }
                    Checked::Fail { .. } => "it could not be reproduced: the test broke setup",
                    Checked::Pass(CheckStatus::Flaky) => {
                        "it could not be reproduced: the new test failed only once"
                    }
                    Checked::Pass(_) => {
                        "it could not be reproduced: the check passes with the new test"
                    }
                };
                self.roll_back_front(book, setback(why, Some(test.revision.commit)));
                return None;
            }
        };
        self.checker.preparation(&at).or(Some(Action::Agent { at: at.commit, job }))
    }

    pub(in crate::fix) fn record_job(
        &mut self,
        book: &mut Book,
        job: &Job,
        output: Result<Output, Failure>,
    ) {
        let tip = self.repairs.tip(book).commit.clone();
        let front = self.repairs.queue.front_mut();
        let Some(attempt) = front.filter(|attempt| Some(attempt.finding) == job.finding()) else {
            return;
        };
        let reproducing = matches!(attempt.progress, Progress::Reproduce { .. });
        let unless_reproducing = |why: String| {
            if reproducing { format!("it could not be reproduced: {why}") } else { why }
        };
        let role = job.role();
        let setback = match (attempt.progress.clone(), output) {
            (Progress::Verify { candidate, message }, Ok(Output::Verification(verdict))) => {
                if verdict.passed {
                    attempt.progress = Progress::Commit { candidate, message, rewritten: false };
                    return;
                }
                let why = format!("a verify run refused the fix: {}", clip(&verdict.reason, 2000));
                setback(&why, Some(candidate))
            }
            (progress, Ok(Output::Edit { answer, work })) => {
                if let Some(work) = &work {
                    self.checker.saw_work(&work.revision);
                }
                let summary = clip(answer.summary.trim(), 4000);
                match work.filter(|_| answer.status == EditStatus::Done) {
                    // An earlier fix of this round may have cured it too. Only triage can tell.
                    None if attempt.confirmed_at != tip => {
                        let id = attempt.finding;
                        self.repairs.queue.pop_front();
                        book.ledger.decide(
                            id,
                            FindingStatus::Open,
                            "awaits triage after other fixes",
                        );
                        return self.triages.enqueue(id, Bar::Normal);
                    }
                    None if answer.status == EditStatus::Cannot => {
                        attempt.failures = MAX_TRIES;
                        let why = format!("the {role} run says that it cannot: {summary}");
                        setback(&unless_reproducing(why), None)
                    }
                    None => {
                        let why = format!("the {role} run said done and changed nothing");
                        setback(&unless_reproducing(why), None)
                    }
                    Some(work) => match objection(&progress, &work) {
                        Some(objection) => {
                            let why = format!("it was rolled back, because {objection}");
                            book.note(format!("A {role} run for {}: {why}.", attempt.finding));
                            setback(&why, Some(work.revision.commit))
                        }
                        None if reproducing => {
                            attempt.progress = Progress::Demonstrate { test: work };
                            return;
                        }
                        None => {
                            let title = book.ledger.get(attempt.finding).map(|f| &f.claim.title);
                            let message = commit_message(&summary, title.map_or("", |title| title));
                            let candidate = work.revision.commit;
                            attempt.progress = Progress::Verify { candidate, message };
                            return;
                        }
                    },
                }
            }
            (progress, output) => {
                let cause = output.err().map_or("no answer".into(), |failure| failure.with_cure());
                let work = match progress {
                    Progress::Verify { candidate, .. } => Some(candidate),
                    _ => None,
                };
                setback(&unless_reproducing(format!("the {role} run failed: {cause}")), work)
            }
        };
        self.roll_back_front(book, setback);
    }

    pub(in crate::fix) fn record_commit(
        &mut self,
        book: &mut Book,
        committed: &Sha,
        output: Result<Output, Failure>,
    ) -> Result<(), Failure> {
        let Some(attempt) = self.repairs.queue.front_mut() else { return Ok(()) };
        let Progress::Commit { candidate, message, rewritten } = attempt.progress.clone() else {
            return Ok(());
        };
        if candidate != *committed {
            return Ok(());
        }
        let output = match output {
            Ok(Output::Committed(Committed::Made { revision, changes })) => {
                let attempt = self.repairs.queue.pop_front();
                let made = attempt.map(|attempt| Made { attempt, revision, changes, message });
                self.repairs.made.extend(made);
                return Ok(());
            }
            // A formatting hook fails the commit that it has just mended.
            Ok(Output::Committed(Committed::Refused { rewritten: Some(candidate), .. }))
                if !rewritten =>
            {
                attempt.progress = Progress::Commit { candidate, message, rewritten: true };
                return Ok(());
            }
            Ok(Output::Committed(Committed::Refused { output, .. })) => output,
            Err(failure) if failure.kind == FailureKind::TimedOut => failure.message,
            Err(failure) => return Err(failure),
            Ok(_) => {
                let why = "the fix does not apply to the commits before it";
                self.roll_back_front(book, setback(why, Some(candidate)));
                return Ok(());
            }
        };
        let setback = setback("git refused the commit", Some(candidate));
        self.roll_back_front(book, Setback { output: Some(output), ..setback });
        Ok(())
    }

    fn roll_back_front(&mut self, book: &mut Book, setback: Setback) {
        let retry =
            self.repairs.queue.pop_front().and_then(|tried| roll_back(book, tried, setback));
        if let Some(retry) = retry {
            self.repairs.queue.push_front(retry);
        }
    }
}

/// Returns the next try, or leaves the finding unresolved.
pub(super) fn roll_back(
    book: &mut Book,
    mut attempt: Attempt,
    setback: Setback,
) -> Option<Attempt> {
    attempt.failures += 1;
    if attempt.failures < MAX_TRIES {
        attempt.progress = Progress::Unstarted { setback: Some(setback) };
        return Some(attempt);
    }
    let mut reason = setback.why;
    if let Some(work) = setback.work {
        reason += &format!(" (the last try is kept as {})", work.short());
    }
    if let Some(output) = setback.output {
        reason += &format!("\n{}", last_lines(&output));
    }
    if book.ledger.is_open(attempt.finding) {
        book.ledger.decide(attempt.finding, FindingStatus::Unresolved, &reason);
    }
    None
}

fn setback(why: &str, work: Option<Sha>) -> Setback {
    Setback { why: why.into(), output: None, work }
}

/// Why the work may not stand: what the guard saw, or an edit to the test that proves the fix.
fn objection(progress: &Progress, work: &Work) -> Option<String> {
    let edited_test = || {
        let Progress::Edit { test: Some(test), .. } = progress else { return None };
        let edited = work.changes.iter().find(|change| {
            let added = test.changes.iter().filter(|added| added.path == change.old_path());
            let mut added = added.flat_map(|added| &added.hunks).map(|hunk| hunk.new.range());
            added.any(|lines| {
                change.path != change.old_path()
                    || change.hunks.iter().any(|hunk| hunk.old.touches(&lines))
            })
        })?;
        Some(format!("it changed the test in {} that reproduces the finding", edited.old_path()))
    };
    work.objection.clone().or_else(edited_test)
}

/// Control characters would reach the user's terminal through `git log`.
fn commit_message(summary: &str, title: &str) -> String {
    let plain = |text: &str| -> String {
        text.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect()
    };
    match plain(summary).trim() {
        "" => format!("Fix: {}", plain(title).trim()),
        summary => summary.into(),
    }
}
