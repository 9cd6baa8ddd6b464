//! All that a loop needs to know, resolved once and stored with it.
//!
//! Later releases must open this JSON, so a field may be added, with a default, and never changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rlctl_agents::{Agent, Document, Price, PriceSource};
use rlctl_config::{Deliver, Packages, Settings, is_dependency_file};
use rlctl_engine::{
    FixConfig, History, Job, LeftOutByCommit, Loop, LoopConfig, Mode, PromptConfig, PromptKind,
    PublishOptions, Rates, ReviewConfig, Revision, Role, Sha, Usd, clip,
};
use rlctl_git::{Commit, Repo};
use rlctl_protocol::review::Input;
use rlctl_protocol::{Kind, Seat};
use rlctl_store::LedgerName;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::workspace::WorktreeKind;
use crate::{Error, Result};

const MAX_COMMITS_TEXT: usize = 20_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Spec {
    pub uuid: String,
    pub target: Target,
    pub settings: Settings,
    #[serde(rename = "purpose")]
    pub kind_settings: KindSettings,
    pub seats: BTreeMap<Role, Vec<Seat>>,
    /// Who takes over each role on a usage limit or an outage.
    #[serde(default)]
    pub backups: BTreeMap<Role, Seat>,
    /// The agents without their `env`, which is stored with the loop's environment.
    pub agents: BTreeMap<String, Agent>,
    /// The text of the project's review guidelines.
    pub guidelines: String,
    /// Tells whether two loops started with the same CLAUDE.md, AGENTS.md and the like. A hash, or
    /// in version 0.1 their text.
    pub conventions: String,
    /// What `--focus` asks the agents to look at.
    pub focus: String,
    /// A fix loop's `--context` files, which say what the change is meant to do.
    #[serde(default)]
    pub requirements: Vec<Document>,
    /// The options that a fix loop or a review was started with, which `rlctl fix` uses again.
    #[serde(default)]
    pub options: serde_json::Value,
    #[serde(rename = "commits")]
    pub commit_messages: String,
    #[serde(default)]
    pub pull: Option<PullRequest>,
    /// The loop has no check because none was found, and not because the user turned it off.
    #[serde(default)]
    pub lacks_check: bool,
    /// The packages that the plan names: those that were due when the loop started.
    #[serde(default)]
    pub packages_at_start: Packages,
    /// The loop is to push, and the branch began with commits that the remote lacks.
    #[serde(default)]
    pub is_ahead: bool,
    /// The comment comes with inline comments on the findings' lines.
    #[serde(default)]
    pub posts_inline: bool,
    /// What a run of each role's agent is expected to cost at list prices.
    #[serde(default)]
    pub list_rates: Rates,
    /// The same, corrected by what the repository's earlier runs cost.
    #[serde(default)]
    pub rates: Rates,
}

/// What only one kind of loop has.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KindSettings {
    Fix(FixSettings),
    Review(Box<ReviewRequest>),
    Prompt(PromptRequest),
}

/// What a fix loop is asked to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FixSettings {
    pub mode: Mode,
    pub reviewed_before: Vec<Sha>,
    #[serde(default)]
    #[serde(rename = "unseen")]
    pub left_out_by_commit: LeftOutByCommit,
    #[serde(default)]
    pub catches_up: bool,
    /// The loop was started by `rlctl fix`, so it takes the branch as reviewed.
    #[serde(default)]
    pub only_requested: bool,
    /// With `only_requested`: how many reviews the branch had really had.
    #[serde(default)]
    pub real_reviews: u32,
    /// The check was known to work when the loop started.
    #[serde(default)]
    pub reviews_beside_check: bool,
    #[serde(default)]
    pub reads_threads: bool,
    #[serde(default)]
    pub until_green: bool,
}

/// A prompt loop's request as it was at the start. `History` has the current prompts and interval.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PromptRequest {
    #[serde(rename = "pace")]
    pub prompt_kind: PromptKind,
    pub prompts: Vec<String>,
    #[serde(rename = "converse")]
    pub keeps_conversation: bool,
    pub checkpoint: bool,
    /// Pause after each round.
    pub ask: bool,
}

/// What a one-shot reviewer is asked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ReviewRequest {
    #[serde(rename = "brief")]
    pub config: ReviewConfig,
    /// Files to review, from `--artifact`.
    pub artifacts: Vec<Document>,
    /// Files that are only background, from `--context`.
    pub context: Vec<Document>,
    /// The name and hash of everything that the reviewer is given, for the result.
    pub inputs: Vec<Input>,
    /// Argue against the work's main assumption.
    pub counter: bool,
    pub question: String,
    /// The findings that the user has dismissed on the branch, one line of JSON each.
    #[serde(default)]
    pub dismissed: String,
}

/// The pull request that a loop started with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PullRequest {
    pub number: u64,
    /// The title and the description.
    pub description: String,
    pub project: String,
    pub head_project: Option<String>,
    pub head_branch: String,
    /// The remote that the code came from, if the loop works on fetched commits and no local
    /// branch.
    pub fetched_from: Option<String>,
}

/// The change that a loop works on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Target {
    /// The path of the repository's main worktree, or of the folder if there is no repository.
    pub repo: String,
    pub git_dir: PathBuf,
    /// The user's worktree in which the loop was started.
    pub checkout: PathBuf,
    /// The folder of `checkout` in which the user ran rlctl.
    #[serde(default)]
    pub start_folder: Option<PathBuf>,
    pub branch: Option<String>,
    /// Whether `start` is a snapshot of uncommitted work.
    pub uncommitted: bool,
    /// Whether `checkout` is a folder with no repository, in which case `git_dir` is rlctl's own.
    #[serde(rename = "private")]
    pub is_outside_repo: bool,
    /// For `--in-place`: the user's folder in which runs happen.
    pub in_place: Option<PathBuf>,
    pub base: Revision,
    /// The branch or revision from which `base` was found, such as `origin/main`.
    #[serde(default)]
    pub base_name: String,
    /// The user's commit that the loop works on. It moves when a fix loop catches up.
    pub start: Revision,
}

impl Spec {
    pub fn kind(&self) -> Kind {
        match &self.kind_settings {
            KindSettings::Fix(_) => Kind::Fix,
            KindSettings::Review(_) => Kind::Review,
            KindSettings::Prompt(request) => match request.prompt_kind {
                PromptKind::Until { .. } => Kind::Until,
                PromptKind::Every { .. } => Kind::Every,
                PromptKind::Queue { .. } => Kind::Queue,
            },
        }
    }

    /// `None` for the other kinds of loop.
    pub fn fix_settings(&self) -> Option<&FixSettings> {
        match &self.kind_settings {
            KindSettings::Fix(fix) => Some(fix),
            _ => None,
        }
    }

    /// A new engine for this loop, which carries on from `history`.
    pub fn engine(&self, rounds_left_today: u32, history: History) -> Loop {
        let limits = self.settings.limits.clone();
        let mut engine = Loop::new(self.config(), limits, rounds_left_today, history);
        engine.set_rates(self.rates.clone());
        let backups = self.backups.iter().map(|(role, seat)| (*role, seat.agent.clone()));
        engine.set_backup_agents(backups.collect());
        engine.with_publish_options(self.publish_options())
    }

    fn config(&self) -> LoopConfig {
        match &self.kind_settings {
            KindSettings::Fix(fix) => LoopConfig::Fix(FixConfig {
                base: self.target.base.clone(),
                start: self.target.start.clone(),
                policy: self.settings.policy.clone(),
                reviewers: self.seats(Role::Review).iter().map(|seat| seat.agent.clone()).collect(),
                mode: fix.mode,
                verify: self.verifies(),
                has_setup: self.settings.has_setup(),
                has_check: self.settings.has_check(),
                apply: self.settings.deliver != Deliver::Keep,
                reviewed_before: fix.reviewed_before.clone(),
                left_out_by_commit: fix.left_out_by_commit.clone(),
                catches_up: fix.catches_up,
                only_requested: fix.only_requested,
                reviews_beside_check: fix.reviews_beside_check,
                reads_threads: fix.reads_threads,
                until_green: fix.until_green,
            }),
            KindSettings::Review(review_request) => {
                LoopConfig::Review(review_request.config.clone())
            }
            KindSettings::Prompt(request) => LoopConfig::Prompt(PromptConfig {
                has_setup: self.settings.has_setup(),
                has_check: self.settings.has_check(),
                checkpoint: request.checkpoint,
                ask: request.ask,
                keeps_conversation: request.keeps_conversation,
                in_place: self.target.in_place.is_some(),
                apply: self.settings.deliver != Deliver::Keep && self.target.in_place.is_none(),
            }),
        }
    }

    pub fn publish_options(&self) -> PublishOptions {
        let comment = match self.kind_settings {
            KindSettings::Fix(_) => self.settings.comment,
            // The config's `comment` is for fix loops.
            KindSettings::Review(_) => self.options["comment"] == true,
            KindSettings::Prompt(_) => false,
        };
        PublishOptions {
            push: self.settings.deliver == Deliver::Push && self.kind() != Kind::Review,
            comment,
            remote_only: self.fetched_pull_request().is_some(),
            lacks_check: self.lacks_check,
            is_ahead: self.is_ahead,
        }
    }

    pub fn worktree_kind(&self) -> WorktreeKind {
        match &self.kind_settings {
            _ if self.target.in_place.is_some() => WorktreeKind::InPlace,
            _ if self.target.is_outside_repo => WorktreeKind::Own,
            // An agent finds a conversation by its folder, which must be the same after a `resume`.
            KindSettings::Prompt(request) if request.keeps_conversation => WorktreeKind::Own,
            _ => WorktreeKind::Pooled,
        }
    }

    /// For a `--pr` loop: its pull request, and the remote that it was fetched from.
    pub fn fetched_pull_request(&self) -> Option<(&PullRequest, &str)> {
        self.pull.as_ref().and_then(|pull| Some((pull, pull.fetched_from.as_deref()?)))
    }

    pub fn require_local_branch(&self) -> Result<&str> {
        match &self.target.branch {
            _ if self.target.uncommitted || self.target.is_outside_repo => {
                Err(Error::invalid("the loop is on uncommitted work, which no remote has")
                    .hint("commit it, and start a loop on the branch"))
            }
            Some(branch) => Ok(branch),
            None => {
                Err(Error::invalid("the loop is on a detached HEAD, which has no remote branch")
                    .hint("start it on a branch, or with `--pr N`"))
            }
        }
    }

    /// The user's worktree in which the loop started, then the repository's main worktree.
    pub(crate) fn user_checkouts(&self) -> [&Path; 2] {
        [&self.target.checkout, Path::new(&self.target.repo)]
    }

    pub fn seats(&self, role: Role) -> &[Seat] {
        self.seats.get(&role).map_or(&[], Vec::as_slice)
    }

    /// Whether a verify run judges each fix.
    pub fn verifies(&self) -> bool {
        !self.seats(Role::Verify).is_empty()
    }

    /// The agent, model and effort for `job`.
    pub fn seat(&self, job: &Job, uses_backup: bool) -> Result<(&Seat, &Agent)> {
        let seat = match uses_backup {
            true => self.backups.get(&job.role()),
            false => self.seat_index(job).and_then(|index| self.seats(job.role()).get(index)),
        };
        let found = seat.and_then(|seat| Some((seat, self.agents.get(&seat.agent)?)));
        found.ok_or_else(|| Error::failed(format!("no agent fills the role {}", job.role())))
    }

    fn seat_index(&self, job: &Job) -> Option<usize> {
        match job {
            Job::Review { reviewer, .. } => {
                self.seats(Role::Review).iter().position(|seat| seat.agent == *reviewer)
            }
            Job::OneShotReview { route, .. } => Some(*route as usize),
            _ => Some(0),
        }
    }

    /// What `job` is expected to cost at list prices.
    pub fn list_cost(&self, job: &Job) -> Option<Usd> {
        let rate = self.list_rates.get(&job.role())?.get(self.seat_index(job)?)?;
        Some(rate.cost(job.diff_bytes()))
    }

    pub fn price(&self, agent: &Agent, model: Option<&str>) -> (Price, PriceSource) {
        Price::of(agent.kind, model, &self.settings.prices)
    }
}

impl Target {
    pub fn ledger(&self) -> LedgerName {
        LedgerName::new(&self.repo, self.branch.as_deref(), &self.checkout.to_string_lossy())
    }
}

/// Those of `packages` that `commit` has. The base lacks one that the branch adds.
pub(crate) fn existing_packages(repo: &Repo, packages: Packages, commit: &Sha) -> Result<Packages> {
    let mut existing = Packages::new();
    for folder in packages {
        if !repo.list_files(commit, &folder)?.is_empty() {
            existing.insert(folder);
        }
    }
    Ok(existing)
}

/// How many of a branch's commits are read for their messages.
pub(crate) const MAX_COMMITS: usize = 1000;

/// The messages of `commits`, which are newest first, as a prompt shows them.
pub(crate) fn commit_messages(commits: &[Commit]) -> String {
    let messages: Vec<_> = commits.iter().rev().map(|commit| commit.message.as_str()).collect();
    clip(&messages.join("\n\n---\n"), MAX_COMMITS_TEXT)
}

/// Returns `commit` with its tree, and a hash of its dependency files that tells when `setup` must
/// run again.
pub(crate) fn revision(repo: &Repo, commit: Sha, settings: &Settings) -> Result<Revision> {
    let mut digest = Sha256::new();
    if settings.has_setup() {
        for file in
            repo.list_files(&commit, "")?.iter().filter(|file| is_dependency_file(&file.path))
        {
            digest.update(format!("{} {}\0", file.blob, file.path));
        }
    }
    let dependencies = digest.finalize().iter().take(8).map(|byte| format!("{byte:02x}")).collect();
    Ok(Revision { tree: repo.tree_of(&commit)?, commit, dependencies })
}
