//! Drafts a prompt loop.

use std::path::Path;
use std::time::Duration;

use rlctl_config::{Layer, format_duration, parse_duration, resolve};
use rlctl_engine::{PromptKind, Role, count};
use rlctl_git::Checkout;
use rlctl_protocol::{
    Command, Env, FixOptions, Home, Kind, Kinded, LimitOptions, PromptOptions, Scope,
};
use serde_json::json;

use super::Cast;
use super::draft::{self, Draft, Ground};
use crate::spec::{Assignment, Purpose};
use crate::{Error, Result};

/// So that a prompt fits any agent, with the loop's own text around it.
const MAX_PROMPT_BYTES: usize = 256 << 10;

pub(super) fn draft(
    home: &Home,
    cwd: &Path,
    env: Env,
    kind: Kind,
    options: &PromptOptions,
) -> Result<Draft> {
    let git = draft::git(cwd, &env)?;
    let (prompt_kind, prompts) = prompt_state(&kind, options)?;
    let (in_place, checkpoint) = (options.in_place == Some(true), options.checkpoint == Some(true));
    let mut shared = shared(options);
    let max_rounds = take_max_rounds(&mut shared.limits)?;
    let mut ground = match git.discover(cwd) {
        Ok(checkout) if !in_place => {
            let ground = Ground::unchanged(home, cwd, &checkout, &shared)?;
            checkout.can_commit()?;
            ground
        }
        Ok(checkout) if checkout.head.is_some() => {
            if checkpoint {
                require_clean(&checkout)?;
            }
            shared.scope = Some(Scope::WorkingTree);
            Ground::unchanged(home, cwd, &checkout, &shared)?
        }
        Ok(_) | Err(rlctl_git::Error::NotARepository { .. }) if in_place && checkpoint => {
            let hint = "leave out `--checkpoint`, or make a repository with a first commit";
            return Err(Error::invalid(
                "a checkpoint is a commit, and this folder has no git history",
            )
            .hint(hint.to_owned()));
        }
        Ok(_) | Err(rlctl_git::Error::NotARepository { .. }) if in_place => {
            Ground::outside(home, cwd, &git, &shared, true)?
        }
        found => {
            let hint =
                "run it in a repository, or use `--in-place` to work in this folder".to_owned();
            return Err(found
                .err()
                .map_or(Error::invalid("no repository"), Error::from)
                .hint(hint));
        }
    };
    ground.target.in_place = in_place.then(|| cwd.into());

    // A guess must not decide when work is done, and the user's own folder is set up already.
    let is_guess = |key| ground.project.resolved.is_detected(key);
    ground.settings.check.take_if(|_| is_guess("check"));
    ground.settings.setup.take_if(|_| in_place && options.setup.is_none());
    ground.plan.detected_from.take_if(|_| ground.settings.setup.is_none() || !is_guess("setup"));
    let limits = &mut ground.settings.limits;
    limits.max_prompt_rounds = max_rounds.unwrap_or(limits.max_prompt_rounds);
    if prompts.len() > limits.max_prompt_rounds as usize {
        let rounds = count(limits.max_prompt_rounds as usize, "round");
        ground
            .plan
            .warnings
            .push(format!("the queue is longer than its cap of {rounds}; see `--max-rounds`"));
    }
    require_done_signal(&prompt_kind, ground.settings.check.as_deref())?;
    // There is no scope to switch to, so the advice that a fix loop gives would mislead.
    for warning in &mut ground.plan.warnings {
        *warning = warning.replace("`--scope working-tree`", "`--in-place`");
    }

    let is_evaluated = matches!(&prompt_kind, PromptKind::Until { criteria: Some(_) });
    let roles: &[Role] = if is_evaluated { &[Role::Work, Role::Verify] } else { &[Role::Work] };
    let cast =
        Cast::of_roles(&ground.settings, &shared, roles, &env, ground.agent_settings(&env)?)?;
    let assignment = Assignment {
        converse: options.converse.unwrap_or(kind != Kind::Until),
        ask: options.ask == Some(true),
        checkpoint,
        prompt_kind,
        prompts,
    };
    let draft = ground.into_draft(env, Purpose::Prompt(assignment), cast, None)?;
    draft.settle_sharing(home, options.deliver.is_some(), false)
}

/// For a prompt loop, `max_rounds` stands for the key `max_prompt_rounds`, which has a wider range.
pub(super) fn take_max_rounds(limits: &mut Option<LimitOptions>) -> Result<Option<u32>> {
    let rounds = limits.as_mut().and_then(|limits| limits.max_rounds.take());
    resolve([Layer::flags(&json!({"limits": {"max_prompt_rounds": rounds}}))?])?;
    Ok(rounds)
}

pub(super) fn require_done_signal(prompt_kind: &PromptKind, check: Option<&str>) -> Result<()> {
    if check.is_some() || !matches!(prompt_kind, PromptKind::Until { criteria: None }) {
        return Ok(());
    }
    let hint = "give `--check CMD`, `--evaluate CRITERIA` or both".to_owned();
    Err(Error::invalid("an `until` loop needs a way to tell that the work is done").hint(hint))
}

/// Refuses text that no agent could act on.
pub(crate) fn vet(what: &str, text: &str) -> Result<String> {
    if text.trim().is_empty() {
        return Err(Error::invalid(format!("the {what} is empty"))
            .hint("say what you want done".to_owned()));
    }
    if text.len() > MAX_PROMPT_BYTES {
        let message = format!("the {what} is over the limit of {} KiB", MAX_PROMPT_BYTES >> 10);
        return Err(
            Error::invalid(message).hint("put the detail in a file, and name that".to_owned())
        );
    }
    Ok(text.into())
}

pub(super) fn interval(text: &str) -> Result<Duration> {
    let interval = parse_duration(text)
        .map_err(|why| Error::invalid(format!("bad interval {text:?}: {why}")))?;
    if interval < Duration::from_secs(1) {
        let message = format!("the interval {} is below the least, 1s", format_duration(interval));
        return Err(Error::invalid(message));
    }
    Ok(interval)
}

fn prompt_state(kind: &Kind, options: &PromptOptions) -> Result<(PromptKind, Vec<String>)> {
    let PromptOptions { prompt, prompts, evaluate, fixed, repeat, .. } = options;
    let foreign = match kind {
        Kind::Until => fixed.or(*repeat).is_some(),
        Kind::Every => evaluate.is_some() || repeat.is_some() || prompts.is_some(),
        _ => evaluate.is_some() || fixed.is_some() || prompt.is_some(),
    };
    if foreign || options.kind() != *kind {
        let hint = "until takes `prompt` and `evaluate`; every takes `prompt`, `interval` and \
                    `fixed`; queue takes `prompts` and `repeat`";
        return Err(
            Error::invalid(format!("these are not the options of `{kind}`")).hint(hint.to_owned())
        );
    }
    let prompt_kind = match &options.interval {
        Some(text) => PromptKind::Every { interval: interval(text)?, fixed: *fixed == Some(true) },
        None if *kind == Kind::Queue => PromptKind::Queue { repeat: *repeat == Some(true) },
        None => PromptKind::Until {
            criteria: evaluate.as_deref().map(|it| vet("criteria", it)).transpose()?,
        },
    };
    let prompts = prompts.iter().flatten().chain(prompt).map(|prompt| vet("prompt", prompt));
    match prompts.collect::<Result<Vec<_>>>()? {
        none if none.is_empty() => Err(Error::invalid("there is no prompt")),
        prompts => Ok((prompt_kind, prompts)),
    }
}

/// A checkpoint in place commits every change, and must not take the user's own with it.
fn require_clean(checkout: &Checkout) -> Result<()> {
    checkout.can_commit()?;
    match checkout.uncommitted()?.first() {
        None => Ok(()),
        Some(path) => Err(Error::invalid(format!(
            "a checkpoint would commit your own changes, such as {path}"
        ))
        .hint("commit or stash them first".to_owned())),
    }
}

/// The options that a prompt loop shares with a fix loop, whose layers of config it uses.
fn shared(options: &PromptOptions) -> FixOptions {
    let mut shared = FixOptions::default();
    macro_rules! share {
        ($($field:ident),*) => { $(shared.$field.clone_from(&options.$field);)* };
    }
    share!(check, setup, copy, allow, protect, deliver, agent, model, effort, work, verify, limits);
    if options.in_place == Some(true) {
        shared.setup.get_or_insert(Command::Flag(false));
    }
    shared
}
