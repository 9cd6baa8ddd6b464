//! Gathers what goes into a run's prompt.

use rlctl_agents::{Assignment, FailedTry, Fixes, Prompt, Sources};
use rlctl_config::{as_one_command, format_duration};
use rlctl_engine::{
    Action, CheckStatus, DiffRange, Finding, FindingStatus, Fix, History, Job, Maturity, Policy,
    PromptKind, PromptState, Sha, Source, Threshold, clip, count, some_of,
};
use rlctl_git::DiffOptions;
use serde_json::{Value, json};

use super::{Context, StepTask, notes};
use crate::Result;
use crate::spec::{KindSettings, ReviewRequest};

/// The size limit for each diff in a prompt other than the change itself.
const MAX_EXTRA_DIFF_BYTES: usize = 96 << 10;
const RECENT_SUBJECTS: usize = 8;
const MAX_LEDGER: usize = 150;
const MAX_OTHER_FILES: usize = 300;

pub(super) fn build(task: &StepTask, job: &Job) -> Result<Prompt> {
    let StepTask { context, history, .. } = task;
    let prompt = match &history.prompt_state {
        Some(prompt_state) => build_for_prompt_loop(task, job, prompt_state)?,
        None => build_for_change(task, job)?,
    };
    let (_, agent) = context.spec.seat(job, task.step.uses_backup)?;
    let conventions = context.conventions(&history.head.commit)?;
    Ok(Prompt {
        conventions: conventions.for_run(job.role(), agent.kind),
        check: as_one_command(&task.checks(&history.head.commit)?).unwrap_or_default(),
        other_conventions: conventions.elsewhere.clone(),
        ..prompt
    })
}

/// Builds the prompt for a run of a fix loop, or of a one-shot review.
fn build_for_change(task: &StepTask, job: &Job) -> Result<Prompt> {
    let StepTask { context, history, step } = task;
    let spec = &context.spec;
    let head = &history.head.commit;
    let change = context.diff(head)?;
    let mut prompt = Prompt {
        guidelines: spec.guidelines.clone(),
        prototype: spec.settings.policy.maturity == Maturity::Prototype,
        commits: spec.commit_messages.clone(),
        pull_request: spec.pull.as_ref().map(|pull| pull.description.clone()).unwrap_or_default(),
        other_files: change.paths().into_iter().cloned().collect(),
        round: step.round,
        focus: spec.focus.clone(),
        requirements: spec.requirements.clone(),
        blocking_categories: blocking_categories(&spec.settings.policy),
        old_failures: some_of(history.old_failures()),
        protect: spec.settings.protect.clone(),
        extra: spec.settings.role(job.role()).prompt.clone().unwrap_or_default(),
        steering: steering(task),
        schema_error: step.schema_error.clone().unwrap_or_default(),
        ..Prompt::default()
    };
    if let KindSettings::Review(review_request) = &spec.kind_settings {
        let ReviewRequest { artifacts, context, counter, question, dismissed, .. } =
            (**review_request).clone();
        prompt =
            Prompt { one_shot: true, artifacts, context, counter, question, dismissed, ..prompt };
    } else {
        let diff_file = &task.workspace()?.diff_file;
        prompt.diff_file = diff_file.provide(&task.worktree_path(), || change.text())?;
    }
    match job {
        Job::Review { part, diff, .. }
        | Job::OneShotReview { part, diff, .. }
        | Job::Ask { part, diff, .. } => {
            add_review(&mut prompt, task, *part, diff)?;
        }
        _ => add_finding(&mut prompt, task, job)?,
    }
    prompt.other_files.truncate(MAX_OTHER_FILES);
    Ok(prompt)
}

/// Such as `tests (medium)`, for each category that the policy names and lets block.
fn blocking_categories(policy: &Policy) -> Vec<String> {
    let blocking = policy.category_block_on.iter().filter(|(_, from)| **from != Threshold::Never);
    blocking.map(|(category, from)| format!("`{category}` ({from})")).collect()
}

/// Adds what a run needs to review one part of the change, or of what is new since its last review.
fn add_review(prompt: &mut Prompt, task: &StepTask, index: u32, range: &DiffRange) -> Result<()> {
    let parts = task.parts(&task.history.head.commit, range)?;
    prompt.part = index + 1;
    prompt.parts = u32::try_from(parts.len()).unwrap_or(u32::MAX);
    prompt.ledger = ledger(task, &prompt.other_files);
    let part = parts.into_iter().nth(index as usize).unwrap_or_default();
    if let Some(since) = &range.since {
        let history = &task.history;
        let only_fixes = task.fixes_after(since);
        let new_fixes = only_fixes.unwrap_or(&history.fixes[history.reviewed_fixes()..]);
        let edited = history.edited_tests.as_ref().filter(|_| !new_fixes.is_empty());
        let new_part = Some(Fixes {
            findings: findings_fixed_by(history, new_fixes),
            diff: part.text,
            edited_tests: edited.map(|edits| edits.files.clone()).unwrap_or_default(),
            needs_test_edits: edited
                .is_some_and(|edits| edits.check_without_edits == CheckStatus::Failed),
        });
        match only_fixes {
            Some(_) => prompt.fixes = new_part,
            None => prompt.new_part = new_part,
        }
        return Ok(());
    }
    prompt.other_files.retain(|path| !part.paths.contains(path));
    prompt.diff = part.text;
    prompt.own_diff = own_diff(&task.context, &task.history.head.commit)?;
    if prompt.parts == 1 {
        prompt.diff_file.clear();
    }
    Ok(())
}

/// Adds what a run needs that is about one finding.
fn add_finding(prompt: &mut Prompt, task: &StepTask, job: &Job) -> Result<()> {
    let StepTask { context, history, step } = task;
    let found = job.finding().and_then(|id| history.ledger.get(id));
    let (Some(found), Action::Agent { at, .. }) = (found, &step.action) else { return Ok(()) };
    let claim = found.remainder.as_ref().unwrap_or(&found.claim);
    prompt.finding = format!("{:#}", finding(found));
    prompt.has_remainder = found.remainder.is_some();
    prompt.is_requested = found.is_requested();
    if found.remainder.is_none() {
        prompt.sources = sources(found);
    }
    prompt.hunks = context.diff(&history.head.commit)?.excerpt(claim);
    let latest = if let Job::Fix { onto, .. } = job { onto } else { &history.head.commit };
    prompt.own_diff = own_diff(context, latest)?;
    match job {
        Job::Triage { .. } => prompt.ledger = possible_duplicates(history),
        Job::Reproduce { failed_try, .. } => {
            prompt.failed_try = describe_failed_try(context, failed_try.as_ref())?
        }
        Job::Fix { onto, failed_try, evidence, .. } => {
            let (_, agent) = context.spec.seat(job, task.step.uses_backup)?;
            prompt.is_continued =
                task.session_to_resume().is_some() && agent.kind.keeps_conversations();
            prompt.evidence.clone_from(evidence);
            prompt.failed_try = describe_failed_try(context, failed_try.as_ref())?;
            prompt.test_diff = size_limited_diff(context, onto, at)?;
            prompt.subjects = context
                .repo()?
                .recent_subjects(&context.spec.target.base.commit, RECENT_SUBJECTS)?;
        }
        Job::Verify { before, .. } => prompt.fix_diff = size_limited_diff(context, before, at)?,
        _ => {}
    }
    Ok(())
}

/// Builds the prompt for a prompt loop's agent, or for its evaluator.
fn build_for_prompt_loop(task: &StepTask, job: &Job, prompt_state: &PromptState) -> Result<Prompt> {
    let StepTask { context, history, step } = task;
    let settings = &context.spec.settings;
    let mut work = Assignment {
        task: prompt_state.current.clone().unwrap_or_default(),
        until: matches!(prompt_state.prompt_kind, PromptKind::Until { .. }),
        criteria: prompt_state.criteria().unwrap_or_default().into(),
        ..Assignment::default()
    };
    let mut prompt = Prompt {
        round: step.round,
        protect: settings.protect.clone(),
        extra: settings.role(job.role()).prompt.clone().unwrap_or_default(),
        schema_error: step.schema_error.clone().unwrap_or_default(),
        ..Prompt::default()
    };
    if *job == Job::Evaluate {
        prompt.own_diff =
            size_limited_diff(context, &prompt_state.branch_point.commit, &history.head.commit)?;
        return Ok(Prompt { work: Some(work), ..prompt });
    }

    let rounds = settings.limits.max_prompt_rounds.saturating_sub(step.round) as usize;
    let rounds = count(rounds, "round");
    let time = format_duration(step.time_left);
    work.left = format!("at most {rounds}, and with this one, {} and {time}", step.budget);
    if let Some(last) = history.rounds.iter().rev().nth(1).and_then(|round| round.turn.clone()) {
        let verdict =
            last.verdict.map(|verdict| verdict.to_string().replace('_', " ")).unwrap_or_default();
        work.verdict = format!("{verdict}: {}", last.reason);
        work.output =
            last.check.filter(|check| !check.passed).map(|check| check.output).unwrap_or_default();
        work.denied = [last.denied, last.denied_edits].concat();
        work.users_files = last.users_files;
        work.discarded = last.discarded;
    }
    // Add the files from this round's earlier attempts.
    if let Some(turn) = history.rounds.last().and_then(|round| round.turn.clone()) {
        work.users_files.extend(turn.users_files);
        work.discarded.extend(turn.discarded);
    }
    prompt.subjects = context.repo()?.recent_subjects(&prompt_state.committed, RECENT_SUBJECTS)?;
    work.notes_file = notes::path();
    work.notes = notes::copy_to_worktree(context)?;
    Ok(Prompt { work: Some(work), steering: history.steering_due(), ..prompt })
}

fn steering(task: &StepTask) -> Vec<String> {
    task.history
        .steering
        .iter()
        .filter(|message| message.round <= task.step.round)
        .map(|message| message.text.clone())
        .collect()
}

fn sources(finding: &Finding) -> Sources {
    let has = |wanted: fn(&Source) -> bool| finding.sources.iter().any(wanted);
    let threads = finding.threads().map(|thread| thread.text.clone());
    Sources {
        file: has(|source| matches!(source, Source::File { .. })),
        thread: has(|source| source.thread().is_some()),
        person: has(Source::is_person),
        job: has(Source::is_job),
        comments: threads.filter(|text| *text != finding.claim.body).collect(),
    }
}

/// The finding as the reviewer gave it, with its id.
pub(super) fn finding(finding: &Finding) -> Value {
    let mut value = json!({ "id": finding.id.to_string() });
    if let (Some(fields), Value::Object(claim)) = (value.as_object_mut(), json!(finding.claim)) {
        fields.extend(claim);
    }
    if let Some(remainder) = &finding.remainder {
        value["remainder"] = json!(remainder);
    }
    value
}

/// The findings that `fixes` are meant to remove, with their duplicates. Empty if there is no fix.
fn findings_fixed_by(history: &History, fixes: &[Fix]) -> String {
    if fixes.is_empty() {
        return String::new();
    }
    let has_new_fix = |id| fixes.iter().any(|fix| fix.finding == id);
    let is_addressed_by_fixes = |found: &&Finding| match (found.status, &found.claim.same_as) {
        (FindingStatus::Duplicate, Some(original)) => original.parse().is_ok_and(has_new_fix),
        (FindingStatus::FixedIndirectly, _) => true,
        _ => has_new_fix(found.id),
    };
    let findings: Value =
        history.ledger.current().filter(is_addressed_by_fixes).map(finding).collect();
    format!("{findings:#}")
}

/// This loop's findings, without the decisions on them, which would sway a second opinion.
fn possible_duplicates(history: &History) -> String {
    let line = |Finding { id, claim, .. }: &Finding| {
        json!({"id": id.to_string(), "file": claim.file, "line": claim.line, "title": claim.title})
            .to_string()
    };
    latest(history.ledger.current().map(line).collect())
}

/// This loop's findings, and those of earlier loops that name no file or a changed file.
fn ledger(task: &StepTask, changed: &[String]) -> String {
    let matters = |finding: &&Finding| {
        finding.round.is_some()
            || finding.claim.file.as_ref().is_none_or(|file| changed.contains(file))
    };
    let line = |Finding { id, claim, status, reason, .. }: &Finding| {
        let id = id.to_string();
        let reason = clip(reason, 300);
        json!({"id": id, "status": status, "file": claim.file, "line": claim.line, "title": claim.title, "reason": reason})
            .to_string()
    };
    latest(task.history.ledger.iter().filter(matters).map(line).collect())
}

fn latest(lines: Vec<String>) -> String {
    lines[lines.len().saturating_sub(MAX_LEDGER)..].join("\n")
}

fn describe_failed_try(
    context: &Context,
    failed_try: Option<&rlctl_engine::FailedTry>,
) -> Result<Option<FailedTry>> {
    let Some(rlctl_engine::FailedTry { why, output, work }) = failed_try else { return Ok(None) };
    let mut diff = String::new();
    if let Some(work) = work {
        diff = size_limited_diff(context, &context.repo()?.parent_of(work)?, work)?;
    }
    Ok(Some(FailedTry { why: why.clone(), output: output.clone().unwrap_or_default(), diff }))
}

/// All that the loop itself has changed, up to `commit`.
fn own_diff(context: &Context, commit: &Sha) -> Result<String> {
    size_limited_diff(context, &context.spec.target.start.commit, commit)
}

fn size_limited_diff(context: &Context, from: &Sha, to: &Sha) -> Result<String> {
    if from == to {
        return Ok(String::new());
    }
    let options = DiffOptions {
        exclude: Vec::new(),
        max_file_bytes: MAX_EXTRA_DIFF_BYTES,
        max_total_bytes: MAX_EXTRA_DIFF_BYTES,
        summarize_bulk: Some(context.spec.target.base.commit.clone()),
    };
    let diff = context.repo()?.diff(from, to, &options)?;
    let unseen = diff
        .left_out
        .into_iter()
        .map(|file| format!("[{} changed too, and is not shown]\n", file.path));
    Ok(diff.files.into_iter().map(|file| file.text).chain(unseen).collect())
}
