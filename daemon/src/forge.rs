//! Finds the forge and the project of each of a repository's remotes.

use rlctl_config::{ForgeKind, Settings, user_settings};
use rlctl_forge::{Forge, Host, Hosts, Kind, Project, Pull, Redactor};
use rlctl_git::{Destination, Git, Remotes, Repo};
use rlctl_protocol::{Env, Home, LoopId};

use crate::spec::Spec;
use crate::{Daemon, Error, Result, blocking, caller};

#[derive(Clone, Debug)]
pub(crate) struct Forges {
    /// Read from the user's current config, since they may have edited it to fix a failed post.
    pub settings: Settings,
    pub remotes: Remotes,
    hosts: Hosts,
}

impl Forges {
    pub fn load(home: &Home, repo: &Repo, env: &Env) -> Result<Self> {
        let settings = user_settings(home.config(), Some(repo.main_worktree()))?.settings;
        let configured = settings.forges.iter().map(|(name, forge)| {
            let kind = match forge.kind {
                ForgeKind::Auto => None,
                ForgeKind::Github => Some(Kind::GitHub),
                ForgeKind::Gitlab => Some(Kind::GitLab),
            };
            (name.clone(), Host { kind, api_url: forge.api_url.clone() })
        });
        Ok(Self { hosts: Hosts::new(configured, env), remotes: repo.remotes()?, settings })
    }

    pub fn project(&self, remote: &str) -> Option<Project> {
        self.remotes.urls(remote).iter().find_map(|url| self.hosts.project(url))
    }

    /// The remotes that are on a forge, `upstream` and `origin` first.
    pub fn projects(&self) -> impl Iterator<Item = (&str, Project)> {
        self.remotes.names().into_iter().filter_map(|name| Some((name, self.project(name)?)))
    }

    /// The remote of the project at `path`, on the forge that `same_forge_as` is on.
    pub fn remote_of(&self, same_forge_as: &Project, path: &str) -> Option<&str> {
        let is_match = |project: &Project| {
            project.site == same_forge_as.site && project.path.eq_ignore_ascii_case(path)
        };
        self.projects().find(|(_, project)| is_match(project)).map(|(name, _)| name)
    }

    /// The project that `branch` is pushed to, and its name there.
    pub fn pushed_to(&self, branch: &str) -> Option<(Project, String)> {
        let to = self.remotes.destination(branch)?;
        Some((self.project(&to.remote)?, to.branch))
    }

    pub fn find_pull_request(
        &self,
        forge: &dyn Forge,
        source: &Project,
        branch: &str,
    ) -> rlctl_forge::Result<Option<Pull>> {
        let others: Vec<_> =
            self.projects().filter(|(_, other)| other.site == source.site).collect();
        let others: Vec<_> = others.iter().map(|(_, other)| other.path.as_str()).collect();
        forge.find(&source.path, branch, &others)
    }

    /// Where a loop's work is pushed.
    pub fn destination(&self, spec: &Spec) -> Result<Destination> {
        let to = self.remote_branch(spec)?;
        let branch = if spec.fetched_pull_request().is_some() {
            &to.branch
        } else {
            spec.require_local_branch()?
        };
        match self.remotes.conflicting_push_refspec(branch, &to) {
            Some(refspec) => Err(Error::invalid(format!(
                "`remote.{}.push` is set to `{refspec}`, a push refspec that rlctl does not support",
                to.remote
            ))
            .hint("apply the work, then run `git push` yourself")),
            None => Ok(to),
        }
    }

    /// Like [`Self::destination`], but does not check the remote's push refspecs.
    pub fn remote_branch(&self, spec: &Spec) -> Result<Destination> {
        if let Some((pull, from)) = spec.fetched_pull_request() {
            let number = pull.number;
            let branch = pull.head_branch.clone();
            let fork = pull.head_project.as_deref().ok_or_else(|| {
                Error::invalid(format!("the fork of pull request {number} is gone or hidden"))
            })?;
            let remote = match self.project(from) {
                _ if fork == pull.project => Some(from),
                base => base.and_then(|base| self.remote_of(&base, fork)),
            };
            let remote = remote.ok_or_else(|| {
                Error::invalid(format!(
                    "pull request {number} is from {fork}, which is not a remote of this repository"
                ))
                .hint("if you may push to that fork, add it with `git remote add`")
            })?;
            return Ok(Destination { remote: remote.into(), branch });
        }
        self.remotes.destination(spec.require_local_branch()?).ok_or_else(|| {
            Error::invalid("the branch has no remote to be pushed to")
                .hint("add one as `origin`, or name one with `git push -u`")
        })
    }

    /// The project through which a loop's pull request is found, and the branch's name there.
    pub fn pull_request_lookup(&self, spec: &Spec) -> Result<(Project, String)> {
        let found = match spec.fetched_pull_request() {
            Some((pull, from)) => {
                self.project(from).map(|project| (project, pull.head_branch.clone()))
            }
            None => self.pushed_to(spec.require_local_branch()?),
        };
        found.ok_or_else(no_forge)
    }
}

impl Daemon {
    pub async fn require_destination(&self, id: LoopId, env: Env) -> Result<()> {
        caller::refuse_nested(&env)?;
        let spec: Spec = serde_json::from_str(&self.db.read(move |store| store.spec(id)).await?)?;
        let home = self.home.clone();
        blocking(move || {
            let repo = Git::new(&env)?.open(&spec.target.git_dir);
            Forges::load(&home, &repo, &env)?.destination(&spec).map(drop)
        })
        .await
    }
}

/// Formats the destination for display, such as `origin/feat`. It is redacted, because the remote
/// may be a URL with a password.
pub(crate) fn name_of(to: &Destination, env: &Env) -> String {
    Redactor::new(env).redact(&format!("{}/{}", to.remote, to.branch))
}

pub(crate) fn no_forge() -> Error {
    let hint = "give its host a `kind` under [forges.\"HOST\"] in your config";
    Error::invalid("the remote is on no known forge").hint(hint)
}

impl From<rlctl_forge::Error> for Error {
    fn from(error: rlctl_forge::Error) -> Self {
        Self::failed(error.to_string()).hint(error.hint())
    }
}
