//! The steps of one try at one fix: reproduce if asked to, edit, verify if asked to, commit.

use super::Made;
use super::attempt::{Attempt, Progress, Proof};
use crate::fix::FixMachine;
use crate::fix::checker::{Checker, Standing};
use crate::output::why_unanswered;
use crate::tamper::is_test_path;
use crate::{
    Action, Book, ChangeKind, CheckStatus, Committed, Edit, EditStatus, Failure, FailureKind,
    FileChange, Job, Output, Role, Setback, Sha, Work, clip,
};

/// What a result means for the attempt at the front of the queue.
enum Sequel {
    Onward(Progress),
    RollBack(Setback),
    GiveUp(Setback),
    /// An earlier fix may have cured the finding too. Only triage can tell.
    BackToTriage,
}

impl FixMachine {
    pub(super) fn continue_attempt(&mut self, book: &mut Book) -> Option<Action> {
        let tip = self.repairs.tip(book).clone();
        let attempt = self.repairs.queue.front_mut()?;
        let finding = attempt.finding;
        let (at, job) = match attempt.progress.clone() {
            Progress::Unstarted => return None,
            Progress::Reproduce => {
                (&tip, Job::Reproduce { finding, setback: attempt.test_tries.last.clone() })
            }
            Progress::Edit => {
                let (onto, setback) = (tip.commit.clone(), attempt.fix_tries.last.clone());
                let (evidence, resume) = (attempt.evidence.clone(), self.repairs.session.clone());
                let at = attempt.proof.as_ref().map_or(&tip, |proof| &proof.test.revision);
                (at, Job::Fix { finding, onto, setback, evidence, resume })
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
                    Standing::Ask(action) => return Some(action),
                    Standing::Fail { what: Checker::SETUP, .. } => "the test broke setup",
                    Standing::Fail { .. } => {
                        attempt.proof = Some(Proof { on: tip.commit, test });
                        attempt.progress = Progress::Edit;
                        return None;
                    }
                    Standing::Pass(CheckStatus::Flaky) => "the new test failed only once",
                    Standing::Pass(_) => "the check passes with the new test",
                };
                self.take(book, Sequel::RollBack(setback(why, Some(test.revision.commit))));
                return None;
            }
        };
        self.checker.preparation(at).or(Some(Action::Agent { at: at.commit.clone(), job }))
    }

    pub(in crate::fix) fn record_job(
        &mut self,
        book: &mut Book,
        job: &Job,
        output: Result<Output, Failure>,
    ) {
        if let Ok(Output::Edit { work: Some(work), .. }) = &output {
            self.checker.saw_work(&work.revision);
        }
        if let Job::Fix { resume, .. } = job {
            self.repairs.session = match &output {
                Ok(Output::Edit { session, .. }) => session.clone(),
                _ => None,
            };
            // The conversation may be gone or full, so the same try is made in a new one.
            let kind = output.as_ref().err().map(|failure| failure.kind);
            if resume.is_some() && matches!(kind, Some(FailureKind::Other | FailureKind::TooLong)) {
                return;
            }
        }
        let front = self.repairs.queue.front();
        let Some(attempt) = front.filter(|attempt| Some(attempt.finding) == job.finding()) else {
            return;
        };
        let role = job.role();
        let sequel = match (attempt.progress.clone(), output) {
            (Progress::Verify { candidate, message }, Ok(Output::Verification(verdict))) => {
                if verdict.passed {
                    Sequel::Onward(Progress::Commit { candidate, message, rewritten: false })
                } else {
                    let why =
                        format!("a verify run refused the fix: {}", clip(&verdict.reason, 2000));
                    Sequel::RollBack(setback(why, Some(candidate)))
                }
            }
            (Progress::Reproduce | Progress::Edit, Ok(Output::Edit { answer, work, .. })) => {
                match work.filter(|_| answer.status == EditStatus::Done) {
                    Some(work) => after_work(book, attempt, role, &answer, work),
                    None if attempt.confirmed_at != self.repairs.tip(book).commit => {
                        Sequel::BackToTriage
                    }
                    None => after_no_work(role, &answer),
                }
            }
            (progress, output) => {
                let cause = why_unanswered(output);
                let work = match progress {
                    Progress::Verify { candidate, .. } => Some(candidate),
                    _ => None,
                };
                Sequel::RollBack(setback(format!("the {role} run failed: {cause}"), work))
            }
        };
        self.take(book, sequel);
    }

    /// An error means that git could not be run, which says nothing of the fix.
    pub(in crate::fix) fn record_commit(
        &mut self,
        book: &mut Book,
        committed: &Sha,
        output: Result<Output, Failure>,
    ) -> Result<(), Failure> {
        let progress = self.repairs.queue.front().map(|attempt| attempt.progress.clone());
        let Some(Progress::Commit { candidate, message, rewritten }) = progress else {
            return Ok(());
        };
        if candidate != *committed {
            return Ok(());
        }
        let refused = |output| {
            let setback = setback("git refused the commit", Some(committed.clone()));
            Sequel::RollBack(Setback { output: Some(output), ..setback })
        };
        let sequel = match output {
            Ok(Output::Committed(Committed::Made { revision, changes, test_edits })) => {
                self.checker.saw_commit(&revision, test_edits);
                let attempt = self.repairs.queue.pop_front();
                let made = attempt.map(|attempt| Made { attempt, revision, changes, message });
                self.repairs.made.extend(made);
                return Ok(());
            }
            // A formatting hook fails the commit that it has just mended.
            Ok(Output::Committed(Committed::Refused { rewritten: Some(candidate), .. }))
                if !rewritten =>
            {
                Sequel::Onward(Progress::Commit { candidate, message, rewritten: true })
            }
            Ok(Output::Committed(Committed::Refused { output, .. })) => refused(output),
            Err(failure) if failure.kind == FailureKind::TimedOut => refused(failure.message),
            Err(failure) => return Err(failure),
            Ok(_) => {
                let why = "the fix does not apply to the commits before it";
                Sequel::RollBack(setback(why, Some(candidate)))
            }
        };
        self.take(book, sequel);
        Ok(())
    }

    fn take(&mut self, book: &mut Book, sequel: Sequel) {
        let Some(attempt) = self.repairs.queue.pop_front() else { return };
        match sequel {
            Sequel::Onward(Progress::Verify { candidate, message }) if !self.brief.verify => {
                let progress = Progress::Commit { candidate, message, rewritten: false };
                self.repairs.queue.push_front(Attempt { progress, ..attempt })
            }
            Sequel::Onward(progress) => {
                self.repairs.queue.push_front(Attempt { progress, ..attempt })
            }
            Sequel::RollBack(setback) => {
                self.is_in_doubt = true;
                if let Some(retry) = attempt.roll_back(book, setback) {
                    self.repairs.queue.push_front(retry);
                }
            }
            Sequel::GiveUp(setback) => attempt.give_up(book, setback),
            Sequel::BackToTriage => self.triages.enqueue(attempt.finding, true),
        }
    }
}

fn after_work(book: &mut Book, attempt: &Attempt, role: Role, answer: &Edit, work: Work) -> Sequel {
    let file = book.ledger.get(attempt.finding).and_then(|found| found.claim.file.as_deref());
    let spoilt = || spoils_proof(&attempt.proof.as_ref()?.test, &work, file);
    if let Some(objection) = work.objection.clone().or_else(spoilt) {
        let why = format!("it was rolled back, because {objection}");
        book.note(format!("A {role} run for {}: {why}.", attempt.finding));
        return Sequel::RollBack(setback(why, Some(work.revision.commit)));
    }
    if attempt.is_reproducing() {
        return Sequel::Onward(Progress::Demonstrate { test: work });
    }
    let title = book.ledger.get(attempt.finding).map_or("", |finding| &finding.claim.title);
    let message = commit_message(&answer.summary, title);
    Sequel::Onward(Progress::Verify { candidate: work.revision.commit, message })
}

fn after_no_work(role: Role, answer: &Edit) -> Sequel {
    match answer.status {
        EditStatus::Cannot => {
            let obstacle = clip(answer.summary.trim(), 4000);
            Sequel::GiveUp(setback(format!("the {role} run says that it cannot: {obstacle}"), None))
        }
        EditStatus::Done => {
            Sequel::RollBack(setback(format!("the {role} run said done and changed nothing"), None))
        }
    }
}

fn setback(why: impl Into<String>, work: Option<Sha>) -> Setback {
    Setback { why: why.into(), output: None, work }
}

/// The objection to a `fix` that could pass `test` without mending the defect in `file`.
fn spoils_proof(test: &Work, fix: &Work, file: Option<&str>) -> Option<String> {
    let mends = |change: &FileChange| !is_test_path(&change.path) || Some(&*change.path) == file;
    match test.changes.iter().find(|test| fix.changes.iter().any(|fix| edits_test(test, fix))) {
        Some(test) => {
            Some(format!("it changed the test in {} that reproduces the finding", test.path))
        }
        None => (!fix.changes.iter().any(mends)).then(|| "it changed nothing but tests".into()),
    }
}

/// Any line of a test file can disarm a test, so only a file that also holds code may be edited.
fn edits_test(test: &FileChange, fix: &FileChange) -> bool {
    let holds_code = test.kind != ChangeKind::Added && !is_test_path(&test.path);
    let keeps_away = fix.kind == ChangeKind::Modified
        && !fix.hunks.is_empty()
        && !fix.hunks.iter().any(|edit| test.hunks.iter().any(|test| edit.old.adjoins(test.new)));
    [fix.old_path(), &fix.path].contains(&&*test.path) && !(holds_code && keeps_away)
}

/// Control characters would reach the user's terminal through `git log`.
fn commit_message(summary: &str, title: &str) -> String {
    let plain = |text: &str| -> String {
        let kept = text.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t'));
        clip(kept.collect::<String>().trim(), 4000)
    };
    match plain(summary) {
        summary if summary.is_empty() => format!("Fix: {}", plain(title)),
        summary => summary,
    }
}
