//! Prepares a one-shot review: its material, its reviewer and its fallback.

use std::fs;
use std::path::{Path, PathBuf};

use rlctl_agents::{Cli, Document};
use rlctl_engine::{LeftOutReason, ReviewConfig, Role, Route};
use rlctl_git::{Base, Checkout, Git};
use rlctl_protocol::review::{Input, sha256};
use rlctl_protocol::{ErrorKind, ReviewOptions, Scope, parts};

use super::context::StartContext;
use super::pending::PendingLoop;
use super::requested_code::{RequestedCode, no_base};
use super::{RoleAssignments, StartRequest};
use crate::spec::{KindSettings, ReviewRequest};
use crate::{Error, Result, caller};

/// For the artifacts and the context together, so that a prompt has room for a part of the diff.
const MAX_DOCUMENTS_BYTES: u64 = 512 << 10;

/// `gate_base` is set by the Stop gate, whose base is a snapshot and not an ancestor of HEAD.
pub(super) fn prepare(
    request: &StartRequest,
    options: &ReviewOptions,
    gate_base: Option<Base>,
) -> Result<PendingLoop> {
    let cwd = &request.cwd;
    let git = caller::git(cwd, &request.env)?;
    let mut documents = Documents { cwd, bytes_left: MAX_DOCUMENTS_BYTES, inputs: Vec::new() };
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
    };
    start.into_pending(KindSettings::Review(Box::new(review_request)), roles)
}

/// The reviewer, and then its fallback.
fn routes(roles: &RoleAssignments) -> Result<Vec<Route>> {
    let mut routes = Vec::new();
    for seat in roles.seats.values().flatten() {
        // Refuse a model alias: the result must name the exact model, and an alias can point to
        // another one later.
        if let Some(model) = seat.model.as_deref().filter(|model| Cli::is_model_alias(model)) {
            let hint = "name an exact model with `--model`, or none for the agent's default";
            return Err(Error::invalid(format!(
                "{model:?} is an alias, which can point to different models over time"
            ))
            .hint(hint));
        }
        let efforts = roles.agents[&seat.agent].kind.efforts();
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

/// Reads the user's files when the review starts, so that later edits do not affect it.
struct Documents<'a> {
    cwd: &'a Path,
    bytes_left: u64,
    inputs: Vec<Input>,
}

impl Documents<'_> {
    fn read(&mut self, kind: &str, paths: &Option<Vec<PathBuf>>) -> Result<Vec<Document>> {
        paths.iter().flatten().map(|path| self.read_one(kind, path)).collect()
    }

    fn read_one(&mut self, kind: &str, path: &Path) -> Result<Document> {
        let name = path.to_string_lossy().into_owned();
        let path = self.cwd.join(path);
        let refuse = |cause: &dyn std::fmt::Display, hint: &str| {
            Error::invalid(format!("cannot use the {kind} {name}: {cause}")).hint(hint)
        };
        let unreadable = |error| refuse(&error, "give its path from the folder that you are in");
        let metadata = fs::metadata(&path).map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(refuse(&"it is not a plain file", "name each file by itself"));
        }
        self.bytes_left = self.bytes_left.checked_sub(metadata.len()).ok_or_else(|| {
            let limit =
                format!("together the files exceed the limit of {} KiB", MAX_DOCUMENTS_BYTES >> 10);
            refuse(&limit, "review fewer or shorter files at a time")
        })?;
        let bytes = fs::read(&path).map_err(unreadable)?;
        let text = rlctl_config::decode(&name, &bytes)
            .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        if text.contains('\0') {
            return Err(refuse(&"it is not text", "convert it to text first"));
        }
        if text.trim().is_empty() && kind == "artifact" {
            let message = format!("nothing to review: {name} is empty");
            return Err(Error::new(ErrorKind::NothingToReview, message));
        }
        self.inputs.push(input(kind, name.clone(), bytes));
        Ok(Document { path: name, text })
    }
}

fn input(kind: &str, path: String, bytes: impl AsRef<[u8]>) -> Input {
    parts::Input { kind: kind.into(), path, sha256: sha256(bytes) }.into()
}
