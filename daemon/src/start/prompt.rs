//! Prepares a prompt loop.

use std::time::Duration;

use rlctl_config::{format_duration, parse_duration};
use rlctl_engine::{PromptKind, Role, count};
use rlctl_git::Checkout;
use rlctl_protocol::{Kind, Kinded, PromptOptions, Scope};

use super::StartRequest;
use super::context::StartContext;
use super::pending::PendingLoop;
use super::requested_code::{RequestedCode, no_base};
use crate::spec::{KindSettings, PromptRequest};
use crate::{Error, Result, caller};

/// So that a prompt fits any agent, with the loop's own text around it.
const MAX_PROMPT_BYTES: usize = 256 << 10;

pub(super) fn prepare(
    request: &StartRequest,
    kind: &Kind,
    options: &PromptOptions,
) -> Result<PendingLoop> {
    let (prompt_kind, prompts) = read_prompts(kind, options)?;
    let checkpoint = options.checkpoint == Some(true);
    let mut context = start_context(request, checkpoint)?;

    let max_rounds = context.settings().limits.max_prompt_rounds as usize;
    if prompts.len() > max_rounds {
        let rounds = count(max_rounds, "round");
        let warning = format!("the queue is longer than its cap of {rounds}; see `--max-rounds`");
        context.plan.warnings.push(warning);
    }
    require_done_signal(&prompt_kind, context.settings().has_check())?;

    let is_evaluated = matches!(&prompt_kind, PromptKind::Until { criteria: Some(_) });
    let roles: &[Role] = if is_evaluated { &[Role::Work, Role::Verify] } else { &[Role::Work] };
    let roles = context.choose_agents(roles)?;
    let kind_settings = KindSettings::Prompt(PromptRequest {
        keeps_conversation: options.converse.unwrap_or(*kind != Kind::Until),
        ask: options.ask == Some(true),
        checkpoint,
        prompt_kind,
        prompts,
    });
    context.into_pending(kind_settings, roles)?.check_publishing(request)
}

/// A loop in a worktree starts from the branch. One in place starts from the files as they are.
fn start_context(request: &StartRequest, checkpoint: bool) -> Result<StartContext<'_>> {
    let git = caller::git(&request.cwd, &request.env)?;
    let in_place = request.options.in_place;
    let checkout = match git.discover(&request.cwd) {
        Ok(checkout) if !in_place || checkout.head.is_some() => checkout,
        Ok(_) | Err(rlctl_git::Error::NotARepository { .. }) if in_place && checkpoint => {
            let hint = "leave out `--checkpoint`, or make a repository with a first commit";
            return Err(Error::invalid(
                "a checkpoint is a commit, and this folder has no git history",
            )
            .hint(hint));
        }
        Err(error) if !in_place || !matches!(error, rlctl_git::Error::NotARepository { .. }) => {
            let hint = "run it in a repository, or use `--in-place` to work in this folder";
            return Err(Error::from(error).hint(hint));
        }
        _ => return StartContext::outside_repo(request, &git),
    };
    if in_place && checkpoint {
        require_clean(&checkout)?;
    }
    let scope = if in_place { Scope::WorkingTree } else { Scope::Branch };
    let mut code = RequestedCode::find(request, &checkout, Some(&scope))?;
    code.base = Some(no_base(&code.start));
    let context = StartContext::in_repo(request, &checkout, &code)?;
    if !in_place {
        checkout.can_commit()?;
    }
    Ok(context)
}

pub(super) fn require_done_signal(prompt_kind: &PromptKind, has_check: bool) -> Result<()> {
    if has_check || !matches!(prompt_kind, PromptKind::Until { criteria: None }) {
        return Ok(());
    }
    let hint = "give `--check CMD`, `--evaluate CRITERIA` or both";
    Err(Error::invalid("an `until` loop needs a way to tell that the work is done").hint(hint))
}

/// Refuses text that no agent could act on.
pub(crate) fn validate_text(what: &str, text: &str) -> Result<String> {
    if text.trim().is_empty() {
        return Err(Error::invalid(format!("the {what} is empty")).hint("say what you want done"));
    }
    if text.len() > MAX_PROMPT_BYTES {
        let message = format!("the {what} is over the limit of {} KiB", MAX_PROMPT_BYTES >> 10);
        return Err(Error::invalid(message).hint("put the detail in a file, and name that"));
    }
    Ok(text.into())
}

pub(super) fn interval(text: &str) -> Result<Duration> {
    let interval = parse_duration(text)
        .map_err(|why| Error::invalid(format!("bad interval {text:?}: {why}")))?;
    if interval < Duration::from_secs(1) {
        let message =
            format!("the interval {} is below the minimum of 1s", format_duration(interval));
        return Err(Error::invalid(message));
    }
    Ok(interval)
}

fn read_prompts(kind: &Kind, options: &PromptOptions) -> Result<(PromptKind, Vec<String>)> {
    let PromptOptions { prompt, prompts, evaluate, fixed, repeat, .. } = options;
    let has_options_of_other_kind = match kind {
        Kind::Until => fixed.or(*repeat).is_some(),
        Kind::Every => evaluate.is_some() || repeat.is_some() || prompts.is_some(),
        _ => evaluate.is_some() || fixed.is_some() || prompt.is_some(),
    };
    if has_options_of_other_kind || options.kind() != *kind {
        let hint = "until takes `prompt` and `evaluate`; every takes `prompt`, `interval` and \
                    `fixed`; queue takes `prompts` and `repeat`";
        return Err(Error::invalid(format!("these are not the options of `{kind}`")).hint(hint));
    }
    let prompt_kind = match &options.interval {
        Some(text) => PromptKind::Every { interval: interval(text)?, fixed: *fixed == Some(true) },
        None if *kind == Kind::Queue => PromptKind::Queue { repeat: *repeat == Some(true) },
        None => PromptKind::Until {
            criteria: evaluate
                .as_deref()
                .map(|text| validate_text("criteria", text))
                .transpose()?,
        },
    };
    let prompts =
        prompts.iter().flatten().chain(prompt).map(|prompt| validate_text("prompt", prompt));
    match prompts.collect::<Result<Vec<_>>>()? {
        none if none.is_empty() => Err(Error::invalid("there is no prompt")),
        prompts => Ok((prompt_kind, prompts)),
    }
}

/// Fails on uncommitted changes, since `--in-place --checkpoint` would commit them.
fn require_clean(checkout: &Checkout) -> Result<()> {
    checkout.can_commit()?;
    match checkout.uncommitted()?.first() {
        None => Ok(()),
        Some(path) => Err(Error::invalid(format!(
            "a checkpoint would commit your own changes, such as {path}"
        ))
        .hint("commit or stash them first")),
    }
}
