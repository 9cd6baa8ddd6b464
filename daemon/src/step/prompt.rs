//! Gathers what goes into a run's prompt.

use rlctl_agents::{Assignment, Prompt, Setback};
use rlctl_config::format_duration;
use rlctl_engine::{Agenda, Finding, Job, Maturity, Pace, Sha, clip, count};
use rlctl_git::{DiffOptions, Repo};
use serde_json::{Value, json};

use super::{Task, notes};
use crate::Result;
use crate::spec::{Inquiry, Purpose};

/// For each diff other than the change itself.
const SIDE_DIFF_BYTES: usize = 96 << 10;
const MAX_LEDGER: usize = 150;
const MAX_OTHER_FILES: usize = 300;

pub(super) fn write(task: &Task, job: &Job) -> Result<String> {
    let Task { context, book, step } = task;
    let (spec, repo, head) = (&context.spec, context.repo()?, &book.head.commit);
    if let Some(agenda) = &book.agenda {
        return Ok(of_round(task, job, agenda)?.render(job.role())?);
    }
    let subject = job.finding().and_then(|id| book.ledger.get(id));

    let change = context.parts(head)?;
    let file = subject.and_then(|finding| finding.claim.file.as_ref());
    let index = match job {
        Job::Review { part, .. } | Job::Opine { part, .. } | Job::Ask { part } => *part as usize,
        _ => change
            .parts
            .iter()
            .position(|part| file.is_some_and(|file| part.paths.contains(file)))
            .unwrap_or(0),
    };
    let part = change.parts.get(index);
    let mut other_files = change.paths();
    other_files.retain(|path| part.is_none_or(|part| !part.paths.contains(path)));

    let own_diff = match change.own_diff.get() {
        Some(known) => known,
        None => {
            let found = side_diff(repo, &spec.target.start.commit, head)?;
            change.own_diff.get_or_init(|| found)
        }
    };

    let mut prompt = Prompt {
        guidelines: spec.guidelines.clone(),
        conventions: spec.conventions.clone(),
        prototype: spec.settings.policy.maturity == Maturity::Prototype,
        commits: spec.commits.clone(),
        pull_request: spec.pull.as_ref().map(|it| it.description.clone()).unwrap_or_default(),
        diff: part.map(|part| part.diff.clone()).unwrap_or_default(),
        other_files: other_files.into_iter().take(MAX_OTHER_FILES).cloned().collect(),
        own_diff: own_diff.clone(),
        round: step.round,
        part: u32::try_from(index + 1).unwrap_or(u32::MAX),
        parts: u32::try_from(change.parts.len()).unwrap_or(u32::MAX),
        focus: spec.focus.clone(),
        finding: subject.map(|subject| format!("{:#}", finding(subject))).unwrap_or_default(),
        check: spec.settings.check.clone().unwrap_or_default(),
        protect: spec.settings.protect.clone(),
        extra: spec.settings.role(job.role()).prompt.clone().unwrap_or_default(),
        steering: steering(task),
        complaint: step.complaint.clone().unwrap_or_default(),
        ..Prompt::default()
    };
    if let Purpose::Review(inquiry) = &spec.purpose {
        let Inquiry { artifacts, context, counter, question, .. } = (**inquiry).clone();
        prompt = Prompt { one_shot: true, artifacts, context, counter, question, ..prompt };
    }
    let rlctl_engine::Action::Agent { at, .. } = &step.action else { return Ok(String::new()) };
    match job {
        Job::Review { .. } => prompt.ledger = ledger(task, &change.paths()),
        Job::Opine { .. }
        | Job::Ask { .. }
        | Job::Triage { .. }
        | Job::Work { .. }
        | Job::Evaluate => {}
        Job::Reproduce { setback, .. } => prompt.setback = explain(repo, setback.as_ref())?,
        Job::Fix { onto, setback, .. } => {
            prompt.setback = explain(repo, setback.as_ref())?;
            prompt.test_diff = side_diff(repo, onto, at)?;
            prompt.subjects = repo.recent_subjects(&spec.target.base.commit, 8)?;
        }
        Job::Verify { before, .. } => prompt.fix_diff = side_diff(repo, before, at)?,
    }
    Ok(prompt.render(job.role())?)
}

/// For a prompt loop's agent, or for its evaluator.
fn of_round(task: &Task, job: &Job, agenda: &Agenda) -> Result<Prompt> {
    let Task { context, book, step } = task;
    let settings = &context.spec.settings;
    let mut work = Assignment {
        task: agenda.current.clone().unwrap_or_default(),
        until: matches!(agenda.pace, Pace::Until { .. }),
        criteria: agenda.criteria().unwrap_or_default().into(),
        ..Assignment::default()
    };
    let mut prompt = Prompt {
        round: step.round,
        check: settings.check.clone().unwrap_or_default(),
        protect: settings.protect.clone(),
        extra: settings.role(job.role()).prompt.clone().unwrap_or_default(),
        complaint: step.complaint.clone().unwrap_or_default(),
        ..Prompt::default()
    };
    if *job == Job::Evaluate {
        prompt.own_diff = side_diff(context.repo()?, &agenda.origin.commit, &book.head.commit)?;
        return Ok(Prompt { work: Some(work), ..prompt });
    }

    let rounds = settings.limits.max_prompt_rounds.saturating_sub(step.round) as usize;
    let (rounds, time) = (count(rounds, "round"), format_duration(step.time_left));
    work.left = format!("at most {rounds}, and with this one, {} and {time}", step.budget);
    if let Some(last) = book.rounds.iter().rev().nth(1).and_then(|round| round.turn.clone()) {
        let verdict = last.verdict.map(|it| it.to_string().replace('_', " ")).unwrap_or_default();
        work.verdict = format!("{verdict}: {}", last.reason);
        work.output = last.check.filter(|it| !it.passed).map(|it| it.output).unwrap_or_default();
        (work.denied, work.users_files) = (last.denied, last.users_files);
        work.discarded = last.discarded;
    }
    // From this round's earlier tries.
    if let Some(turn) = book.rounds.last().and_then(|round| round.turn.clone()) {
        work.users_files.extend(turn.users_files);
        work.discarded.extend(turn.discarded);
    }
    (work.notes_file, work.notes) = (notes::path(), notes::lend(context)?);
    Ok(Prompt { work: Some(work), steering: book.steering_due(), ..prompt })
}

fn steering(task: &Task) -> Vec<String> {
    task.book
        .steering
        .iter()
        .filter(|it| it.round <= task.step.round)
        .map(|it| it.text.clone())
        .collect()
}

/// As the reviewer gave it, with its id.
pub(super) fn finding(finding: &Finding) -> Value {
    let mut value = json!({ "id": finding.id.to_string() });
    if let (Some(fields), Value::Object(claim)) = (value.as_object_mut(), json!(finding.claim)) {
        fields.extend(claim);
    }
    value
}

/// The latest findings, without the old ones that have nothing to do with this change.
fn ledger(task: &Task, changed: &[&String]) -> String {
    let matters = |finding: &&Finding| {
        finding.round.is_some()
            || finding.claim.file.as_ref().is_none_or(|file| changed.contains(&file))
    };
    let line = |Finding { id, claim, status, reason, .. }: &Finding| {
        let (id, reason) = (id.to_string(), clip(reason, 300));
        json!({"id": id, "status": status, "file": claim.file, "line": claim.line, "title": claim.title, "reason": reason})
            .to_string()
    };
    let lines: Vec<_> = task.book.ledger.iter().filter(matters).map(line).collect();
    lines[lines.len().saturating_sub(MAX_LEDGER)..].join("\n")
}

fn explain(repo: &Repo, setback: Option<&rlctl_engine::Setback>) -> Result<Option<Setback>> {
    let Some(rlctl_engine::Setback { why, output, work }) = setback else { return Ok(None) };
    let mut diff = String::new();
    if let Some(work) = work {
        diff = side_diff(repo, &repo.parent_of(work)?, work)?;
    }
    Ok(Some(Setback { why: why.clone(), output: output.clone().unwrap_or_default(), diff }))
}

fn side_diff(repo: &Repo, from: &Sha, to: &Sha) -> Result<String> {
    if from == to {
        return Ok(String::new());
    }
    let options = DiffOptions {
        exclude: Vec::new(),
        max_file_bytes: SIDE_DIFF_BYTES,
        max_total_bytes: SIDE_DIFF_BYTES,
    };
    let diff = repo.diff(from, to, &options)?;
    let unseen = diff
        .left_out
        .into_iter()
        .map(|file| format!("[{} changed too, and is not shown]\n", file.path));
    Ok(diff.files.into_iter().map(|file| file.text).chain(unseen).collect())
}
