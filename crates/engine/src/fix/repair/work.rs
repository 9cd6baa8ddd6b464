//! The steps of one try at one fix: reproduce if asked to, edit, verify if asked to, commit.

use super::PendingCommit;
use super::attempt::{FixAttempt, Progress, Proof};
use crate::fix::FixMachine;
use crate::fix::checker::{CheckState, ProjectCommand};
use crate::fix::external::objection_to_ci_edit;
use crate::output::describe_missing_answer;
use crate::tamper::is_test_path;
use crate::{
    Action, AgentEdit, ChangeKind, CheckStatus, Committed, Edit, EditStatus, FailedTry, Failure,
    FailureKind, FileChange, History, Job, Note, Output, Role, Sha, clip,
};

/// What a result means for the attempt at the front of the queue.
enum NextStep {
    Advance(Progress),
    RollBack(FailedTry),
    GiveUp(FailedTry),
    /// The fixer found nothing to change, so an earlier fix may have removed the defect. Triage
    /// decides.
    BackToTriage,
}

impl FixMachine {
    pub(super) fn continue_attempt(&mut self, history: &mut History) -> Option<Action> {
        let tip = self.fix_queue.tip(history).clone();
        let attempt = self.fix_queue.queue.front_mut()?;
        let finding = attempt.finding;
        let (at, job) = match attempt.progress.clone() {
            Progress::Unstarted => return None,
            Progress::Reproduce => {
                (&tip, Job::Reproduce { finding, failed_try: attempt.test_tries.last.clone() })
            }
            Progress::Edit => {
                let onto = tip.commit.clone();
                let failed_try = attempt.fix_tries.last.clone();
                let evidence = attempt.evidence.clone();
                let resume = self.fix_queue.session.clone();
                let at = attempt.proof.as_ref().map_or(&tip, |proof| &proof.test.revision);
                (at, Job::Fix { finding, onto, failed_try, evidence, resume })
            }
            Progress::Verify { candidate, .. } => {
                let job = Job::Verify { finding, before: tip.commit };
                return Some(Action::Agent { at: candidate, job });
            }
            Progress::Commit { candidate, message, .. } => {
                // Hooks need their tools installed.
                let commit = Action::Commit { candidate, onto: tip.commit.clone(), message };
                return self.checker.setup_action(&tip).or(Some(commit));
            }
            Progress::ConfirmTestFails { test } => {
                let why = match self.checker.state_at(&test.revision) {
                    CheckState::NeedsStep(action) => return Some(action),
                    CheckState::Fail { command: ProjectCommand::Setup, .. } => {
                        "the test broke setup"
                    }
                    CheckState::Fail { .. } => {
                        attempt.proof = Some(Proof { on: tip.commit, test });
                        attempt.progress = Progress::Edit;
                        return None;
                    }
                    CheckState::Pass(CheckStatus::Flaky) => {
                        "the check is flaky with the new test: it failed, then passed"
                    }
                    CheckState::Pass(_) => "the check passes with the new test",
                };
                self.advance_attempt(
                    history,
                    NextStep::RollBack(failed_try(why, Some(test.revision.commit))),
                );
                return None;
            }
        };
        self.checker.setup_action(at).or(Some(Action::Agent { at: at.commit.clone(), job }))
    }

    pub(in crate::fix) fn record_job(
        &mut self,
        history: &mut History,
        job: &Job,
        output: Result<Output, Failure>,
    ) {
        if let Ok(Output::Edit { work: Some(work), .. }) = &output {
            self.checker.record_agent_work(&work.revision);
        }
        if let Job::Fix { resume, .. } = job {
            self.fix_queue.session = match &output {
                Ok(Output::Edit { session, .. }) => session.clone(),
                _ => None,
            };
            // The conversation may be gone or full, so the same try is made in a new one.
            let kind = output.as_ref().err().map(|failure| failure.kind);
            if resume.is_some() && matches!(kind, Some(FailureKind::Other | FailureKind::TooLong)) {
                return;
            }
        }
        let front = self.fix_queue.queue.front();
        let Some(attempt) = front.filter(|attempt| Some(attempt.finding) == job.finding()) else {
            return;
        };
        let role = job.role();
        let next_step = match (attempt.progress.clone(), output) {
            (Progress::Verify { candidate, message }, Ok(Output::Verification(verdict))) => {
                if verdict.passed {
                    NextStep::Advance(Progress::Commit { candidate, message, rewritten: false })
                } else {
                    let why =
                        format!("a verify run refused the fix: {}", clip(&verdict.reason, 2000));
                    NextStep::RollBack(failed_try(why, Some(candidate)))
                }
            }
            (Progress::Reproduce | Progress::Edit, Ok(Output::Edit { answer, work, .. })) => {
                match work.filter(|_| answer.status == EditStatus::Done) {
                    Some(work) => after_work(history, attempt, role, &answer, work),
                    None if attempt.confirmed_at != self.fix_queue.tip(history).commit => {
                        NextStep::BackToTriage
                    }
                    None => after_no_work(role, &answer),
                }
            }
            (progress, output) => {
                let cause = describe_missing_answer(output);
                let work = match progress {
                    Progress::Verify { candidate, .. } => Some(candidate),
                    _ => None,
                };
                NextStep::RollBack(failed_try(format!("the {role} run failed: {cause}"), work))
            }
        };
        self.advance_attempt(history, next_step);
    }

    /// An error means that git could not be run, which says nothing of the fix.
    pub(in crate::fix) fn record_fix_commit(
        &mut self,
        history: &mut History,
        committed: &Sha,
        output: Result<Output, Failure>,
    ) -> Result<(), Failure> {
        let progress = self.fix_queue.queue.front().map(|attempt| attempt.progress.clone());
        let Some(Progress::Commit { candidate, message, rewritten }) = progress else {
            return Ok(());
        };
        if candidate != *committed {
            return Ok(());
        }
        let refused = |output| {
            let failed_try = failed_try("git refused the commit", Some(committed.clone()));
            NextStep::RollBack(FailedTry { output: Some(output), ..failed_try })
        };
        let next_step = match output {
            Ok(Output::Committed(Committed::Made { revision, changes, test_edits })) => {
                self.checker.record_test_edits(&revision, test_edits);
                let attempt = self.fix_queue.queue.pop_front();
                let pending =
                    attempt.map(|attempt| PendingCommit { attempt, revision, changes, message });
                self.fix_queue.pending_commits.extend(pending);
                return Ok(());
            }
            // A formatting hook changes the files and then fails, so the commit is tried again with
            // its changes.
            Ok(Output::Committed(Committed::Refused { rewritten: Some(candidate), .. }))
                if !rewritten =>
            {
                NextStep::Advance(Progress::Commit { candidate, message, rewritten: true })
            }
            Ok(Output::Committed(Committed::Refused { output, .. })) => refused(output),
            Err(failure) if failure.kind == FailureKind::TimedOut => refused(failure.message),
            Err(failure) => return Err(failure),
            Ok(_) => {
                let why = "the fix does not apply to the commits before it";
                NextStep::RollBack(failed_try(why, Some(candidate)))
            }
        };
        self.advance_attempt(history, next_step);
        Ok(())
    }

    fn advance_attempt(&mut self, history: &mut History, next_step: NextStep) {
        let Some(attempt) = self.fix_queue.queue.pop_front() else { return };
        match next_step {
            NextStep::Advance(Progress::Verify { candidate, message }) if !self.config.verify => {
                let progress = Progress::Commit { candidate, message, rewritten: false };
                self.fix_queue.queue.push_front(FixAttempt { progress, ..attempt })
            }
            NextStep::Advance(progress) => {
                self.fix_queue.queue.push_front(FixAttempt { progress, ..attempt })
            }
            NextStep::RollBack(failed_try) => {
                self.needs_second_opinions = true;
                if let Some(retry) = attempt.roll_back(history, failed_try) {
                    self.fix_queue.queue.push_front(retry);
                }
            }
            NextStep::GiveUp(failed_try) => attempt.give_up(history, failed_try),
            NextStep::BackToTriage => self.triages.enqueue(attempt.finding, true),
        }
    }
}

fn after_work(
    history: &mut History,
    attempt: &FixAttempt,
    role: Role,
    answer: &Edit,
    work: AgentEdit,
) -> NextStep {
    let file = history.ledger.get(attempt.finding).and_then(|found| found.claim.file.as_deref());
    let breaks_proof = || reason_proof_is_void(&attempt.proof.as_ref()?.test, &work, file);
    let edits_ci = || objection_to_ci_edit(history.ledger.get(attempt.finding)?, &work.changes);
    let objection = work.reason_to_reject.clone().or_else(breaks_proof).or_else(edits_ci);
    if let Some(reason_to_reject) = objection {
        let why = format!("it was rolled back, because {reason_to_reject}");
        history.note(Note::RolledBack { role, finding: attempt.finding, reason_to_reject });
        return NextStep::RollBack(failed_try(why, Some(work.revision.commit)));
    }
    if attempt.is_reproducing() {
        return NextStep::Advance(Progress::ConfirmTestFails { test: work });
    }
    let title = history.ledger.get(attempt.finding).map_or("", |finding| &finding.claim.title);
    let message = commit_message(&answer.summary, title);
    NextStep::Advance(Progress::Verify { candidate: work.revision.commit, message })
}

fn after_no_work(role: Role, answer: &Edit) -> NextStep {
    match answer.status {
        EditStatus::Cannot => {
            let obstacle = clip(answer.summary.trim(), 4000);
            NextStep::GiveUp(failed_try(
                format!("the {role} agent could not make the change: {obstacle}"),
                None,
            ))
        }
        EditStatus::Done => NextStep::RollBack(failed_try(
            format!("the {role} run said done and changed nothing"),
            None,
        )),
    }
}

fn failed_try(why: impl Into<String>, work: Option<Sha>) -> FailedTry {
    FailedTry { why: why.into(), output: None, work }
}

/// Why `fix` must be rolled back, if it could pass `test` without fixing the defect in `file`.
fn reason_proof_is_void(test: &AgentEdit, fix: &AgentEdit, file: Option<&str>) -> Option<String> {
    let changes_product =
        |change: &FileChange| !is_test_path(&change.path) || Some(&*change.path) == file;
    match test.changes.iter().find(|test| fix.changes.iter().any(|fix| edits_test(test, fix))) {
        Some(test) => {
            Some(format!("it changed the test in {} that reproduces the finding", test.path))
        }
        None => (!fix.changes.iter().any(changes_product))
            .then(|| "it changed nothing but tests".into()),
    }
}

/// Whether the fix may have changed the reproducing test. In a test file any edit counts. In a file
/// that also holds product code, only an edit on or next to the test's lines does.
fn edits_test(test: &FileChange, fix: &FileChange) -> bool {
    let holds_code = test.kind != ChangeKind::Added && !is_test_path(&test.path);
    let avoids_test_lines = fix.kind == ChangeKind::Modified
        && !fix.hunks.is_empty()
        && !fix.hunks.iter().any(|edit| test.hunks.iter().any(|test| edit.old.adjoins(test.new)));
    [fix.old_path(), &fix.path].contains(&&*test.path) && !(holds_code && avoids_test_lines)
}

/// Removes control characters, which would reach the user's terminal through `git log`.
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
