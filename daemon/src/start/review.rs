//! Prepares a one-shot review: its material, its reviewer and its fallback.

use std::path::Path;

use rlctl_agents::{Cli, Document};
use rlctl_engine::{LeftOutReason, ReviewConfig, Role, Route};
use rlctl_git::{Base, Checkout, Git};

use rlctl_protocol::{ErrorKind, ReviewOptions, Scope};

use super::context::StartContext;
use super::documents::{Documents, input};
use super::pending::PendingLoop;
use super::requested_code::{RequestedCode, no_base};
use super::{RoleAssignments, StartRequest};
use crate::forge::Forges;
use crate::spec::{KindSettings, ReviewRequest};
use crate::{Error, Result, caller};

/// `gate_base` is set by the Stop gate, whose base is a snapshot and not an ancestor of HEAD.
pub(super) fn prepare(
    request: &StartRequest,
    options: &ReviewOptions,
    gate_base: Option<Base>,
) -> Result<PendingLoop> {
    let cwd = &request.cwd;
    let git = caller::git(cwd, &request.env)?;
    let mut documents = Documents::new(cwd);
    let artifacts = documents.read("artifact", &options.artifacts)?;
    let context = documents.read("context", &options.context)?;
    let mut inputs = documents.inputs;

    let (scope, checkout) = scope(&git, cwd, options, &artifacts)?;
    let mut start = match &checkout {
        None => StartContext::outside_repo(request, &git)?,
        Some(checkout) => {
            let is_gate = gate_base.is_some();
            let code_scope =
                if scope == Scope::Branch { Scope::Branch } else { Scope::WorkingTree };
            let mut code = RequestedCode::find(request, checkout, Some(&code_scope))?;
            code.base = if scope == Scope::None { Some(no_base(&code.start)) } else { gate_base };
            let start = StartContext::in_repo(request, checkout, &code)?;
            let is_too_large =
                start.diff.left_out.iter().any(|file| file.why == LeftOutReason::TooLarge);
            if artifacts.is_empty() && (!is_gate || is_too_large) {
                code.require_change(checkout, &start.base, &start.diff)?;
            }
            start
        }
    };
    start.plan.scope = Some(scope);
    let ask = options.ask == Some(true) || options.question.is_some();
    let roles = start.choose_agents(&[if ask { Role::Ask } else { Role::Review }])?;

    let StartContext { diff, target, project, .. } = &start;
    if !diff.is_empty() {
        let range = format!("{}..{}", target.base.commit, target.start.commit);
        inputs.insert(0, input("diff", range, diff.text()));
    }
    if !project.guidelines.is_empty() {
        let path = options.guidelines.clone().unwrap_or(rlctl_config::PROJECT_GUIDELINES.into());
        inputs.push(input("guidelines", path.to_string_lossy().into(), &project.guidelines));
    }
    let paths = diff.paths().into_iter().chain(artifacts.iter().map(|document| &document.path));
    let part_bytes = diff.part_bytes(None);
    let config = ReviewConfig {
        policy: start.settings().policy.clone(),
        routes: routes(&roles)?,
        parts: u32::try_from(part_bytes.len()).unwrap_or(u32::MAX),
        part_bytes,
        paths: paths.cloned().collect(),
        ask,
    };
    let review_request = ReviewRequest {
        config,
        artifacts,
        context,
        inputs,
        counter: options.counter == Some(true),
        question: options.question.clone().unwrap_or_default(),
        dismissed: String::new(),
    };
    let pending = start.into_pending(KindSettings::Review(Box::new(review_request)), roles)?;
    if options.comment == Some(true) && ask {
        return Err(Error::invalid("`comment` cannot be combined with a question"));
    }
    if pending.spec.publish_options().comment {
        Forges::load(&request.home, &pending.repo, &request.env)?
            .pull_request_lookup(&pending.spec)?;
    } else if pending.spec.posts_inline {
        return Err(Error::invalid("`--inline` needs `--comment`"));
    }
    Ok(pending)
}

/// The reviewer, and then its fallback.
fn routes(roles: &RoleAssignments) -> Result<Vec<Route>> {
    let mut routes = Vec::new();
    for seat in roles.seats.values().flatten() {
        // Refuse a model alias: the result must name the exact model, and an alias can point to
        // another one later.
        // A CLI that needs a named model has no default to use in its place.
        let kind = roles.agents[&seat.agent].kind;
        let is_alias = |model: &&str| Cli::is_model_alias(model) && !kind.needs_named_model();
        if let Some(model) = seat.model.as_deref().filter(is_alias) {
            let hint = "name an exact model with `--model`, or none for the agent's default";
            return Err(Error::invalid(format!(
                "{model:?} is an alias, which can point to different models over time"
            ))
            .hint(hint));
        }
        let efforts = kind.efforts();
        if let Some(effort) = seat.effort.as_deref().filter(|effort| !efforts.contains(effort)) {
            return Err(Error::invalid(format!("there is no reasoning effort {effort:?}"))
                .hint(format!("use one of {}", efforts.join(", "))));
        }
        let obstacle = roles.problems.get(&seat.agent).cloned();
        routes.push(Route { agent: seat.agent.clone(), model: seat.model.clone(), obstacle });
    }
    Ok(routes)
}

/// Resolves the scope `auto`, and returns the checkout if the review needs one.
fn scope(
    git: &Git,
    cwd: &Path,
    options: &ReviewOptions,
    artifacts: &[Document],
) -> Result<(Scope, Option<Checkout>)> {
    let has_base = options.base.is_some();
    let scope = match options.scope.clone().unwrap_or(Scope::Auto) {
        // A pull request has only the commits.
        Scope::Auto if options.comment == Some(true) => Scope::Branch,
        Scope::Auto if !artifacts.is_empty() && !has_base => Scope::None,
        scope => scope,
    };
    match scope {
        Scope::None if has_base => {
            Err(Error::invalid("the scope `none` has no diff, so it takes no base"))
        }
        Scope::None if artifacts.is_empty() => {
            Err(Error::new(ErrorKind::NothingToReview, "nothing to review: the scope is `none`")
                .hint("name a file with `--artifact`"))
        }
        // The code is only background here, so a missing or broken repository is not an error.
        Scope::None => {
            let is_plain = |checkout: &Checkout| {
                checkout.head.is_some() && !checkout.is_bare() && checkout.in_progress.is_none()
            };
            Ok((scope, git.discover(cwd).ok().filter(is_plain)))
        }
        Scope::Auto => {
            let checkout = git.discover(cwd)?;
            let is_dirty = !has_base && !checkout.uncommitted()?.is_empty();
            Ok((if is_dirty { Scope::WorkingTree } else { Scope::Branch }, Some(checkout)))
        }
        Scope::Branch | Scope::WorkingTree => Ok((scope, Some(git.discover(cwd)?))),
        other => Err(Error::invalid(format!("there is no scope {:?}", other.as_str()))
            .hint("use `auto`, `none`, `working-tree` or `branch`")),
    }
}
