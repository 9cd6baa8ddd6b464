//! Checks whether an agent is ready to run, without calling a model.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use rlctl_engine::{Failure, FailureKind};
use serde::Serialize;

use crate::cli::{Cli, find_version};
use crate::prober::{Output, Prober};
use crate::text::{with_detail, with_hint};
use crate::{Agent, Env, NotApplied};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Probe {
    pub program: Option<PathBuf>,
    pub version: Option<String>,
    pub login: Login,
    /// The model in the CLI's own settings, for a CLI whose runs must be told their model.
    pub model: Option<String>,
    /// The first reason why a run would fail.
    pub problem: Option<Problem>,
    pub warnings: Vec<String>,
    /// The settings of the agent's CLI that its runs do not follow.
    pub not_applied: BTreeSet<NotApplied>,
}

/// What a run would authenticate with. Only a model call could tell whether it is still valid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Login {
    Subscription,
    ApiKey,
    /// A cloud or custom provider, with credentials of its own.
    Provider,
    LoggedOut,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", with_hint(.message, .hint))]
pub struct Problem {
    pub kind: ProblemKind,
    pub message: String,
    pub hint: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    NotInstalled,
    TooOld,
    NotLoggedIn,
    /// The CLI's own settings name no model. See [`Probe::given_model`].
    NoModel,
    /// The agent's own sandbox cannot start.
    Sandbox,
    /// The program does not run, or its settings cannot be read.
    Broken,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        let kind = match problem.kind {
            ProblemKind::NotLoggedIn => FailureKind::Auth,
            _ => FailureKind::Other,
        };
        Self::new(kind, problem.to_string())
    }
}

pub(crate) fn probe(agent: &Agent, env: &Env, limit: Duration) -> Probe {
    let program = match agent.locate(env) {
        Ok(program) => program,
        Err(problem) => return Probe { problem: Some(problem), ..Probe::default() },
    };
    let env = agent.environment(env);
    let prober = Prober::new(agent, env, &program, limit);
    let probe = agent.kind.adapter().probe(&prober);
    Probe { program: Some(program), ..probe }
}

impl Probe {
    /// Clears a [`ProblemKind::NoModel`] problem if rlctl's own settings name a `model`.
    #[must_use]
    pub fn given_model(mut self, model: Option<&str>) -> Self {
        self.problem.take_if(|problem| problem.kind == ProblemKind::NoModel && model.is_some());
        self
    }

    /// [`Self::check_version`] for a CLI that is slow to start, so that its help is not read.
    pub(crate) fn check_version_alone(&mut self, cli: &Cli, version: Output) {
        self.check_version(cli, version, Output::default(), &[]);
    }

    pub(crate) fn warn_of_unread_project_files(&mut self, agent: &Agent) {
        let paths: BTreeSet<_> = agent.project_files().map(|file| file.path).collect();
        self.warnings.extend(paths.iter().map(|path| {
            format!(
                "{} does not read {} under rlctl, so neither its model nor its limits apply; \
                 put them in your own settings for that CLI",
                agent.name,
                path.display()
            )
        }));
    }

    /// Records `problem`, unless one is already recorded.
    pub(crate) fn fail(&mut self, problem: Problem) {
        self.problem.get_or_insert(problem);
    }

    /// Checks the output of `--version`. An old version is an error only if `help` lacks one of
    /// `flags`.
    pub(crate) fn check_version(
        &mut self,
        cli: &Cli,
        version: Output,
        help: Output,
        flags: &[&str],
    ) {
        let name = cli.name;
        if version.code != Some(0) {
            return self.fail(Problem {
                kind: ProblemKind::Broken,
                message: with_detail(
                    &format!("`{name} --version` failed"),
                    &version.stderr_summary(),
                ),
                hint: format!("reinstall it with `{}`", cli.install),
            });
        }
        let Some(found) = find_version(&version.stdout) else {
            let warning = format!("{name} did not tell its version; rlctl needs {}", cli.tested);
            return self.warnings.push(warning);
        };
        self.version = Some(found.to_string());
        if found >= cli.tested {
            return;
        }
        match flags.iter().find(|flag| help.code.is_some() && !help.stdout.contains(*flag)) {
            Some(flag) => self.fail(Problem {
                kind: ProblemKind::TooOld,
                message: format!("{name} {found} has no {flag}"),
                hint: cli.update_hint(),
            }),
            None => self.warnings.push(format!(
                "{name} {found} is older than {}, which rlctl was tested with; \
                 if a run fails, run `{}`",
                cli.tested, cli.install
            )),
        }
    }

    pub(crate) fn logged_out(&mut self, message: String, hint: String) {
        self.login = Login::LoggedOut;
        self.fail(Problem { kind: ProblemKind::NotLoggedIn, message, hint });
    }

    /// Warns that `key` is billed although there is a subscription, unless the user chose that.
    pub(crate) fn warn_key_overrides_subscription(&mut self, agent: &Agent, key: &str) {
        if !agent.env.contains_key(key) {
            self.warnings.push(format!(
                "{key} is set, so runs are billed to that key and not to your subscription; \
                 to use the subscription, add unset_env = [\"{key}\"] under [agents.{}]",
                agent.name
            ));
        }
    }
}
