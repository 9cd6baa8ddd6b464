//! Drafts a one-shot review: its material, its policy and its routes.

use std::fs;
use std::path::{Path, PathBuf};

use rlctl_agents::Document;
use rlctl_engine::{LeftOutReason, ReviewConfig, Role, Threshold};
use rlctl_git::{Base, Checkout, Git};
use rlctl_protocol::review::{Input, sha256};
use rlctl_protocol::{Command, Env, ErrorKind, FixOptions, Home, ReviewOptions, Scope, parts};

use super::draft::{self, Draft, Ground};
use super::route;
use crate::spec::{Inquiry, Purpose};
use crate::{Error, Result};

/// For the artifacts and the context together, so that a prompt has room for a part of the diff.
const MAX_DOCUMENTS_BYTES: u64 = 512 << 10;

/// `base` is for the Stop gate, whose base is a snapshot and no ancestor of HEAD.
pub(super) fn draft(
    home: &Home,
    cwd: &Path,
    env: Env,
    options: &ReviewOptions,
    base: Option<Base>,
) -> Result<Draft> {
    let (git, is_gate) = (draft::git(cwd, &env)?, base.is_some());
    let mut documents = Documents { cwd, room: MAX_DOCUMENTS_BYTES, inputs: Vec::new() };
    let artifacts = documents.read("artifact", &options.artifacts)?;
    let context = documents.read("context", &options.context)?;
    let mut inputs = documents.inputs;

    let (scope, checkout) = scope(&git, cwd, options, &artifacts)?;
    let mut shared = shared(options);
    shared.scope = Some(if scope == Scope::Branch { Scope::Branch } else { Scope::WorkingTree });
    let mut ground = match (&checkout, &scope) {
        (None, _) => Ground::outside(home, cwd, &git, &shared, false)?,
        (Some(checkout), Scope::None) => Ground::unchanged(home, cwd, checkout, &shared)?,
        (Some(checkout), _) => Ground::change(home, cwd, checkout, &shared, base)?,
    };
    let is_too_large = ground.diff.left_out.iter().any(|file| file.why == LeftOutReason::TooLarge);
    if artifacts.is_empty() && (!is_gate || is_too_large) {
        ground.require_change(checkout.as_ref())?;
    }
    ground.plan.scope = Some(scope);
    if !ground.project.resolved.is_set("policy.block_on") {
        ground.settings.policy.block_on = Threshold::High;
    }
    // No command of the project's runs, so the worktree needs none of the user's ignored files.
    ground.settings.copy.clear();

    let ask = options.ask == Some(true) || options.question.is_some();
    let host = options.host.as_deref().or(route::host(&env));
    let role = if ask { Role::Ask } else { Role::Review };
    let (cast, routes) =
        route::routes(&ground.settings, role, host, &env, ground.agent_settings(&env)?)?;

    let Ground { diff, target, project, .. } = &ground;
    if !diff.is_empty() {
        let range = format!("{}..{}", target.base.commit, target.start.commit);
        inputs.insert(0, input("diff", range, diff.text()));
    }
    if !project.guidelines.is_empty() {
        let path = options.guidelines.clone().unwrap_or(rlctl_config::PROJECT_GUIDELINES.into());
        inputs.push(input("guidelines", path.to_string_lossy().into(), &project.guidelines));
    }
    let subject = diff.paths().into_iter().chain(artifacts.iter().map(|document| &document.path));
    let part_bytes = diff.part_bytes(None);
    let brief = ReviewConfig {
        policy: ground.settings.policy.clone(),
        routes,
        parts: u32::try_from(part_bytes.len()).unwrap_or(u32::MAX),
        part_bytes,
        subject: subject.cloned().collect(),
        ask,
    };
    let inquiry = Inquiry {
        brief,
        artifacts,
        context,
        inputs,
        counter: options.counter == Some(true),
        question: options.question.clone().unwrap_or_default(),
    };
    ground.into_draft(env, Purpose::Review(Box::new(inquiry)), cast, options.focus.clone())
}

/// What `auto` comes to, and the checkout unless the review does without one.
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
                .hint("name a file with `--artifact`".to_owned()))
        }
        // The code is only background here, so a repository in any odd state is done without.
        Scope::None => {
            let is_plain =
                |it: &Checkout| it.head.is_some() && !it.is_bare() && it.in_progress.is_none();
            Ok((scope, git.discover(cwd).ok().filter(is_plain)))
        }
        Scope::Auto => {
            let checkout = git.discover(cwd)?;
            let is_dirty = !has_base && !checkout.uncommitted()?.is_empty();
            Ok((if is_dirty { Scope::WorkingTree } else { Scope::Branch }, Some(checkout)))
        }
        Scope::Branch | Scope::WorkingTree => Ok((scope, Some(git.discover(cwd)?))),
        other => Err(Error::invalid(format!("there is no scope {:?}", other.as_str()))
            .hint("use `auto`, `none`, `working-tree` or `branch`".to_owned())),
    }
}

/// The options that a review shares with a fix loop, whose layers of config it uses.
fn shared(options: &ReviewOptions) -> FixOptions {
    let mut shared = FixOptions::default();
    shared.base.clone_from(&options.base);
    shared.exclude.clone_from(&options.exclude);
    shared.review.clone_from(&options.review);
    shared.policy.clone_from(&options.policy);
    shared.limits.clone_from(&options.limits);
    shared.guidelines.clone_from(&options.guidelines);
    shared.trust_config = options.trust_config;
    (shared.check, shared.setup) = (Some(Command::Flag(false)), Some(Command::Flag(false)));
    shared
}

/// Reads the user's files now, so that the review is of this moment.
struct Documents<'a> {
    cwd: &'a Path,
    room: u64,
    inputs: Vec<Input>,
}

impl Documents<'_> {
    fn read(&mut self, kind: &str, paths: &Option<Vec<PathBuf>>) -> Result<Vec<Document>> {
        paths.iter().flatten().map(|path| self.read_one(kind, path)).collect()
    }

    fn read_one(&mut self, kind: &str, path: &Path) -> Result<Document> {
        let (name, path) = (path.to_string_lossy().into_owned(), self.cwd.join(path));
        let refuse = |cause: &dyn std::fmt::Display, cure: &str| {
            Error::invalid(format!("cannot use the {kind} {name}: {cause}")).hint(cure.to_owned())
        };
        let unreadable = |error| refuse(&error, "give its path from the folder that you are in");
        let metadata = fs::metadata(&path).map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(refuse(&"it is not a plain file", "name each file by itself"));
        }
        self.room = self.room.checked_sub(metadata.len()).ok_or_else(|| {
            let limit = format!("the files pass the limit of {} KiB", MAX_DOCUMENTS_BYTES >> 10);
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
