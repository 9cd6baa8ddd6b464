//! Runs an agent: builds its input, and validates its answer.

use std::fs;
use std::path::{Path, PathBuf};

use rlctl_agents::{Invocation, Report, Request};
use rlctl_config::{as_one_command, test_runners};
use rlctl_engine::{
    Action, AgentEdit, Answer, Claim, Edit, EditStatus, Failure, FailureKind, Job, Output, Review,
    Role, Sha, Usd, clip, some_of,
};
use rlctl_process::{End, Spec};

use super::run::{Launch, RunEnding};
use super::{StepRunner, StepTask, cache, inspect, meter, prompt, snapshot};
use crate::check::OUTPUT_LIMIT;
use crate::environment::RunPermission;
use crate::error::At;
use crate::workspace::Access;
use crate::{Error, Result, blocking, secrets, spec};

const MAX_FINDINGS: usize = 1000;
/// The characters that are kept of an answer in free text.
const MAX_TEXT: usize = 64_000;
/// In the run's folder: the files to delete once it is over.
const SECRETS: &str = "secrets.json";
/// In the run's folder: a list of the files and folders that the agent's CLI creates in the
/// worktree for its own use. Those that are still empty are deleted after the run.
const PLACEHOLDERS: &str = "placeholders.json";

impl StepRunner {
    pub(super) async fn agent(&mut self, at: Sha, job: Job) -> Result<Output> {
        let role = job.role();
        let access = if role.may_edit() { Access::Write } else { Access::Read };
        let asked = job.clone();
        let is_work = matches!(job, Job::Work { .. });
        let ending =
            self.run(&at, access, move |task, budget| launch(task, &asked, budget).map(Some)).await;
        clean_up(self.task.dir().path());
        let ending = ending?.unwrap_or(RunEnding::Lost);

        let task = self.task.clone();
        let mut run = self.run.clone();
        let (report, run, ending) = blocking(move || {
            let (_, agent) = task.agent()?.ok_or_else(Error::stopped)?;
            let mut report =
                meter::bill(&task.context, agent, role, &task.dir(), ending.exit(), &mut run)?;
            secrets::redact_report(task.context.secrets(), &mut report, &task.worktree_path());
            report.session.take_if(|_| task.step.uses_backup);
            for path in &mut report.denied_edits {
                *path = relative(path, &task.worktree_path());
            }
            if let Ok(Answer::Edit(edit @ Edit { status: EditStatus::Done, .. })) =
                &mut report.answer
            {
                edit.summary = commit_message(&task, &edit.summary);
            }
            Ok((report, run, ending))
        })
        .await?;
        self.run = run;
        // A complete answer is used even if the run was stopped afterwards, since it has been paid
        // for.
        let is_output_complete = ending.exit().is_some_and(|exit| exit.end != End::OutputLimit);
        let mut answer = match (report.answer.clone(), ending.interruption(&self.task)) {
            (Ok(answer), _) if is_output_complete => Ok(answer),
            (_, Some(interruption)) => Err(interruption),
            (answer, None) => answer.map_err(|failure| self.retry_without_prefix_cache(failure)),
        };
        if let Some(permit) = &mut self.resources.permit {
            permit.record_final_cost(self.run.cost.amount, answer.as_ref().err(), report.window);
        }
        if is_work {
            return self.finish_work(answer, report).await;
        }

        let task = self.task.clone();
        if role.may_edit() {
            self.notes.extend(describe_refusals(role, &report));
            // Saved even if the run failed, since the next step resets the worktree.
            let work = blocking(move || snapshot_agent_edit(&task, &at, &job)).await?;
            let Answer::Edit(mut answer) = answer? else {
                return Err(Error::failed("it gave another role's answer"));
            };
            // Another try would be refused in the same way.
            if work.is_none() && !report.denied_edits.is_empty() {
                let files = some_of(&report.denied_edits);
                let summary = format!("its CLI does not let it edit {files}");
                answer = Edit { status: EditStatus::Cannot, summary };
            }
            return Ok(Output::Edit { answer, work, session: report.session });
        }
        if !blocking(move || is_untouched(&task, &at)).await? {
            let message =
                format!("a read-only {role} run changed the worktree, so its answer was discarded");
            self.notes.push(format!("In round {}, {message}.", self.task.step.round));
            answer = Err(Failure::new(FailureKind::ReadOnlyRunWrote, message));
        }
        if let Job::OneShotReview { .. } = job {
            return self.finish_review(answer, report).await;
        }
        Ok(match answer? {
            Answer::Review(review) => {
                Output::Review(normalize_review(review, &self.task.worktree_path())?)
            }
            Answer::Triage(mut triage) => {
                triage.reason = clip(&triage.reason, 4000);
                Output::Triage(triage)
            }
            Answer::Verification(verdict) => Output::Verification(verdict),
            Answer::Text(text) => Output::Text(clip(&text, MAX_TEXT)),
            Answer::Edit(_) => return Err(Error::failed("it gave another role's answer")),
        })
    }
}

fn describe_refusals(role: Role, report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    if !report.denied.is_empty() {
        let commands: Vec<_> = report.denied.iter().map(|command| format!("`{command}`")).collect();
        notes.push(format!(
            "The {role} agent was denied permission for {}. Use `--allow` to permit a command.",
            commands.join(", ")
        ));
    }
    if !report.denied_edits.is_empty() {
        notes.push(format!(
            "The {role} agent's CLI refuses to edit {}. No setting of rlctl permits that, so make \
             any change there yourself.",
            report.denied_edits.join(", ")
        ));
    }
    notes
}

fn launch(task: &StepTask, job: &Job, budget: Usd) -> Result<Launch> {
    let StepTask { context, step, .. } = task;
    let settings = &context.spec.settings;
    let role = job.role();
    let (seat, agent) = task.agent()?.ok_or_else(Error::stopped)?;
    let dir = task.dir();
    let worktree = task.worktree_path();
    let finding = job.finding().and_then(|id| task.history.ledger.get(id)).map(prompt::finding);
    let (allow, test_runners) =
        if role.may_edit() { allowed_commands(task)? } else { Default::default() };
    let prompt = prompt::build(task, job)?;
    let shared_prefix = cache::prefix_to_cache(task, prompt.shared_prefix(role)?)?;
    let request = Request {
        role,
        prompt: &prompt.render(role)?,
        shared_prefix: shared_prefix.as_deref(),
        model: seat.model.as_deref(),
        effort: seat.effort.as_deref(),
        budget,
        loop_id: context.id,
        round: step.round,
        finding: finding.as_ref(),
        resume: task.session_to_resume(),
        worktree: &worktree,
        run_dir: dir.path(),
        hidden_copies: &task.places_of_copies()?,
        allow: &allow,
        test_runners: &test_runners,
        timeout: step.timeout,
    };
    if let Some(in_place) = task.in_place() {
        in_place.before_agent(job)?;
    }
    let env = task.run_env(if role.may_edit() {
        RunPermission::MayRunBranchCode
    } else {
        RunPermission::ReadOnly
    })?;
    let Invocation { program, args, env, stdin, stop, secrets, placeholders } =
        context.with_private_settings(agent).invocation(&request, &env)?;
    for (name, paths) in [(SECRETS, secrets), (PLACEHOLDERS, placeholders)] {
        if !paths.is_empty() {
            let list = dir.path().join(name);
            fs::write(&list, serde_json::to_vec(&paths)?).at(&list)?;
        }
    }
    let spec = Spec {
        program,
        args,
        cwd: worktree,
        timeout: step.timeout,
        idle_timeout: Some(settings.limits.idle_timeout),
        output_limit: OUTPUT_LIMIT,
        stop,
        merge_output: false,
    };
    Ok(Launch { spec, stdin, env })
}

/// The checks and the user's `allow` commands, then the project's test runners.
fn allowed_commands(task: &StepTask) -> Result<(Vec<String>, Vec<String>)> {
    let spec = &task.context.spec;
    let checks = spec.settings.checks(&spec.settings.all_packages());
    let mut commands: Vec<_> = checks.into_iter().map(|check| check.line).collect();
    // The prompt shows the checks that are due as one command.
    commands.extend(as_one_command(&task.checks(&task.history.head.commit)?));
    commands.extend_from_slice(&spec.settings.allow);
    // Without a check, the user has not agreed that the project's tests may run.
    if !spec.settings.has_check() {
        return Ok((commands, Vec::new()));
    }
    let files = task.context.repo()?.list_files(&spec.target.start.commit, "")?;
    let files: Vec<_> = files.into_iter().map(|file| file.path).collect();
    Ok((commands, test_runners(&files)))
}

/// Builds a sanitized commit message from the agent's summary, or from the finding's title if the
/// summary is empty.
fn commit_message(task: &StepTask, summary: &str) -> String {
    let redactor = task.context.redactor();
    let message = rlctl_forge::commit_message(summary, &redactor);
    let Action::Agent { job, .. } = &task.step.action else { return message };
    match job.finding().and_then(|id| task.history.ledger.get(id)).filter(|_| message.is_empty()) {
        Some(found) => {
            rlctl_forge::commit_message(&format!("Fix: {}", found.claim.title), &redactor)
        }
        None => message,
    }
}

/// Deletes the files that were there only for the run whose folder is `dir`.
fn clean_up(dir: &Path) {
    let listed = |name| -> Vec<PathBuf> {
        serde_json::from_slice(&fs::read(dir.join(name)).unwrap_or_default()).unwrap_or_default()
    };
    for file in listed(SECRETS) {
        fs::remove_file(file).ok();
    }
    for path in listed(PLACEHOLDERS) {
        let is_empty_file =
            path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() == 0);
        // `remove_dir` takes only an empty folder.
        if is_empty_file { fs::remove_file(path) } else { fs::remove_dir(path) }.ok();
    }
}

fn is_untouched(task: &StepTask, at: &Sha) -> Result<bool> {
    if let Some(in_place) = task.in_place() {
        return in_place.is_untouched();
    }
    let workspace = task.workspace()?;
    let result = workspace.worktree().is_clean_at(at);
    if !matches!(result, Ok(true)) {
        workspace.mark_dirty();
    }
    match result {
        // The run broke the worktree's link to its repository.
        Err(rlctl_git::Error::NotOurWorktree { .. }) => Ok(false),
        result => Ok(result?),
    }
}

/// Asks git what an editing run changed.
fn snapshot_agent_edit(task: &StepTask, at: &Sha, job: &Job) -> Result<Option<AgentEdit>> {
    let context = &task.context;
    let repo = context.repo()?;
    let workspace = context.workspace()?;
    workspace.diff_file.remove(workspace.worktree().path());
    let snapshot = workspace.worktree().snapshot()?;
    let changes = repo.changes(at, &snapshot.tree, &[])?;
    if changes.is_empty() && snapshot.left_out.is_empty() {
        return Ok(None);
    }

    let parent = if let Job::Fix { onto, .. } = job { onto } else { at };
    let commit =
        repo.commit_tree(&snapshot.tree, parent, &format!("Work of a {} run", job.role()))?;
    task.protect_from_gc(&commit)?;
    let reason_to_reject = if let Some(link) = repo.new_links_to_outside(at, &commit)?.first() {
        Some(format!("its link {link} leads out of the repository"))
    } else if snapshot.left_out.is_empty() {
        let [base, before, after] = [&context.spec.target.base.commit, at, &commit]
            .map(|at| move |path: &str| inspect::text(repo, at, path).ok().flatten());
        snapshot::with_guard(task, |guard| {
            guard.reason_to_reject(&changes, [&base, &before, &after])
        })?
    } else {
        let places = snapshot.left_out.join(", ");
        Some(format!(
            "it edits the submodule or nested repository {places}, which a commit here cannot hold"
        ))
    };
    let revision = spec::revision(repo, commit, &context.spec.settings)?;
    Ok(Some(AgentEdit { revision, changes, reason_to_reject }))
}

/// Limits the length of a review's text, and makes its paths relative.
pub(super) fn normalize_review(mut review: Review, worktree: &Path) -> Result<Review> {
    if review.findings.len() > MAX_FINDINGS {
        let message = format!(
            "it lists {} findings, over the limit of {MAX_FINDINGS}",
            review.findings.len()
        );
        return Err(Error::failed(message));
    }
    review.summary = clip(&review.summary, 8000);
    for claim in &mut review.findings {
        // No `..` here, so that a new field does not compile until its length is limited.
        let Claim {
            title,
            body,
            file,
            line: _,
            severity: _,
            category: _,
            failure_scenario,
            same_as,
        } = claim;
        *title = clip(title, 300);
        *body = clip(body, 8000);
        *failure_scenario = failure_scenario.as_deref().map(|text| clip(text, 4000));
        *same_as = same_as.as_deref().map(|id| clip(id, 20));
        *file = file.as_deref().map(|file| relative(file, worktree));
    }
    Ok(review)
}

pub(super) fn relative(file: &str, worktree: &Path) -> String {
    let inside = |root: &Path| Some(Path::new(file).strip_prefix(root).ok()?.to_str()?.to_owned());
    let inside = inside(worktree).or_else(|| inside(&worktree.canonicalize().ok()?));
    clip(inside.as_deref().unwrap_or(file), 1000)
}
