//! The table of keys.

use rlctl_engine::{Category, Role, Threshold};
use strum::VariantArray;

use crate::slot::{Slot, Text};
use crate::units::days;
use crate::{AgentSettings, ForgeSettings, PackageSettings, Price, RoleSettings, Settings};

/// The roles that have a table of their own.
pub(crate) const ROLES: [Role; 5] =
    [Role::Review, Role::Triage, Role::Verify, Role::Fix, Role::Work];

pub(crate) struct Key {
    /// Dotted. A part in capitals is a placeholder: see [`choices`].
    pub name: &'static str,
    pub scope: Scope,
    pub help: &'static str,
    /// For the reference, where the field's initial value would mislead.
    pub default: Option<&'static str>,
    field: Field,
}

/// Who may set a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Anyone,
    /// The user's file or flags: never a file that a branch can edit.
    User,
    /// Like `User`, but not per project.
    Daemon,
    /// The user's file alone.
    UserFile,
}

/// Finds a key's field. The [`Slot`] around it gives the key's type.
enum Field {
    Top(fn(&mut Settings) -> Slot<'_>),
    Role(fn(&mut RoleSettings) -> Slot<'_>),
    Agent(fn(&mut AgentSettings) -> Slot<'_>),
    Price(fn(&mut Price) -> Slot<'_>),
    Forge(fn(&mut ForgeSettings) -> Slot<'_>),
    Package(fn(&mut PackageSettings) -> Slot<'_>),
    Category,
    Variable,
}

/// The reference and `rlctl config` keep this order.
#[rustfmt::skip]
pub(crate) static KEYS: &[Key] = {
    use Field::{Agent, Forge, Package, Price, Role, Top};
    use Scope::{Anyone, Daemon, User, UserFile};
    use Slot::{Argv, Command, Count, Dollars, List, Optional, Rate, Switch, Time, Word};
    &[
        key("enabled", Anyone, Top(|s| Switch(&mut s.enabled)),
            "With `false`, no loop starts."),
        key("agent", Anyone, Top(|s| Optional(&mut s.agent, Text::Agent)),
            "The agent for each role that names none.").default("what is installed"),
        key("base", Anyone, Top(|s| Optional(&mut s.base, Text::Name)),
            "The branch that work merges into. A stacked branch is compared with its parent.").default("from git"),
        key("check", Anyone, Top(|s| Command(&mut s.check)),
            "The project's tests, run by `sh -c` in the worktree.").default("detected"),
        key("setup", Anyone, Top(|s| Command(&mut s.setup)),
            "Prepares the worktree. Runs again when a lockfile or manifest changes.").default("detected"),
        key("copy", Anyone, Top(|s| List(&mut s.copy, Text::Path)),
            "Ignored files of your checkout that the worktree needs. `.worktreeinclude` adds to them.").default("detected"),
        key("siblings", User, Top(|s| List(&mut s.siblings, Text::Folder)),
            "Folders beside your checkout that the project reaches as `../NAME`. Each is linked beside the worktree, so runs can write to it."),
        key("caches", Anyone, Top(|s| List(&mut s.caches, Text::Path)),
            "Ignored folders, in any tracked folder, that a worktree keeps from run to run and from loop to loop."),
        key("allow", Anyone, Top(|s| List(&mut s.allow, Text::Command)),
            "What an editing agent may run besides the check and the usual test runners."),
        key("protect", Anyone, Top(|s| List(&mut s.protect, Text::Glob)),
            "Files that a fix may not change."),
        key("exclude", Anyone, Top(|s| List(&mut s.exclude, Text::Glob)),
            "Files left out of the diff. The result names them."),
        key("deliver", User, Top(|s| Word(&mut s.deliver)),
            "Whether fixes wait for `rlctl apply`, or when the loop ends reach the branch, or its remote too."),
        key("comment", User, Top(|s| Switch(&mut s.comment)),
            "Whether a fix loop ends by writing [its comment](pull-requests.md) on the pull request."),
        key("bots", User, Top(|s| List(&mut s.bots, Text::Name)),
            "The bots whose [review threads](green.md#review-threads) are heard, such as `coderabbitai`."),
        key("keep_for", Daemon, Top(|s| Time(&mut s.keep_for, days(3650))),
            "How long transcripts are kept."),

        key("packages.FOLDER.check", Anyone, Package(|p| Command(&mut p.check)),
            "The tests of one [package](checks.md#packages). They run in its folder, when the change touches it.").default("detected"),
        key("packages.FOLDER.setup", Anyone, Package(|p| Command(&mut p.setup)),
            "Prepares that package, in its folder.").default("detected"),
        key("packages.FOLDER.paths", Anyone, Package(|p| List(&mut p.paths, Text::Glob)),
            "Files outside its folder. A change to one of them touches the package too."),

        key("ROLE.agent", Anyone, Role(|r| List(&mut r.agents, Text::Agent)),
            "The role's agent. Only `[review]` takes several, which form a panel.").default("`agent`"),
        key("ROLE.model", Anyone, Role(|r| Optional(&mut r.model, Text::Name)),
            "The model, as the agent spells it.").default("the agent's"),
        key("ROLE.effort", Anyone, Role(|r| Optional(&mut r.effort, Text::Level)),
            "The reasoning effort, such as `\"high\"`.").default("the agent's"),
        key("ROLE.backup", User, Role(|r| Optional(&mut r.backup, Text::Agent)),
            "The agent that takes over on a usage limit or an outage."),
        key("ROLE.prompt", Anyone, Role(|r| Optional(&mut r.prompt, Text::Free)),
            "Appended to the role's prompt."),
        key("ROLE.prompt_file", UserFile, Role(|r| Optional(&mut r.prompt, Text::File)),
            "A file to take `prompt` from, relative to your config file."),

        key("policy.block_on", Anyone, Top(|s| Word(&mut s.policy.block_on)),
            "The lowest severity that blocks.").default("`\"medium\"`; in a review, `\"high\"`"),
        key("policy.category_block_on.CATEGORY", Anyone, Field::Category,
            "Replaces `block_on` for one category. `style`, `docs` and `tests` block only if named here. In a one-shot review, the reviewer's own request for changes stands too."),
        key("policy.fix_minor", Anyone, Top(|s| Switch(&mut s.policy.fix_minor)),
            "Whether `correctness` and `security` findings rated `low` are fixed from spare budget. They never block.")
            .default("`true`, unless you set a threshold for them"),
        key("policy.strict_after", Anyone, Top(|s| Count(&mut s.policy.strict_after, 1000)),
            "After this many rounds have reviewed a line, a new finding on it faces a higher bar."),
        key("policy.maturity", Anyone, Top(|s| Word(&mut s.policy.maturity)),
            "On a prototype, `hardening` findings are only suggestions."),

        key("limits.max_rounds", Anyone, Top(|s| Count(&mut s.limits.max_rounds, 1000)),
            "Rounds per fix loop."),
        key("limits.max_prompt_rounds", Anyone, Top(|s| Count(&mut s.limits.max_prompt_rounds, 100_000)),
            "Rounds per `until`, `every` or `queue` loop. Its flag is `--max-rounds` too."),
        key("limits.clean_reviews", Anyone, Top(|s| Count(&mut s.limits.clean_reviews, 100)),
            "How many reviews each line of the final change must have had, with nothing left to fix."),
        key("limits.max_cost", Anyone, Top(|s| Dollars(&mut s.limits.max_cost)),
            "Spend per loop."),
        key("limits.max_time", Anyone, Top(|s| Time(&mut s.limits.max_time, days(365))),
            "Running time per loop. Waiting does not count."),
        key("limits.max_wait", Anyone, Top(|s| Time(&mut s.limits.max_wait, days(365))),
            "Time that a loop may wait on an agent's usage limit."),
        key("limits.max_pushes", User, Top(|s| Count(&mut s.limits.max_pushes, 100)),
            "How often an `--until-green` loop may push fixes."),
        key("limits.max_ci_wait", Anyone, Top(|s| Time(&mut s.limits.max_ci_wait, days(7))),
            "How long such a loop waits for CI, after each push or rerun."),
        key("limits.ci_poll_interval", User, Top(|s| Time(&mut s.limits.ci_poll_interval, days(1))),
            "Its first wait between polls. The wait doubles up to eight times that."),
        key("limits.run_timeout", Anyone, Top(|s| Time(&mut s.limits.run_timeout, days(365))),
            "Time for one run of an agent or a command."),
        key("limits.idle_timeout", Anyone, Top(|s| Time(&mut s.limits.idle_timeout, days(365))),
            "How long an agent may print nothing. A quiet build is not idle."),
        key("limits.daily_rounds_per_branch", Anyone, Top(|s| Count(&mut s.limits.daily_rounds_per_branch, 100_000)),
            "Rounds on one branch in a day, over all its loops."),
        key("limits.unknown_run_cost", User, Top(|s| Dollars(&mut s.limits.unknown_run_cost)),
            "What a run is charged when it reports neither dollars nor tokens."),
        key("limits.max_window_percent", User, Top(|s| Count(&mut s.limits.max_window_percent, 100)),
            "No run starts while the agent's subscription window is fuller than this."),
        key("limits.concurrent_checks", User, Top(|s| Count(&mut s.limits.concurrent_checks, 256)),
            "Checks at once in one repository. Raise it only if the tests share no port or database."),
        key("limits.daily_cost", Daemon, Top(|s| Dollars(&mut s.limits.daily_cost)),
            "Spend in a day, over all loops."),
        key("limits.concurrent_runs", Daemon, Top(|s| Count(&mut s.limits.concurrent_runs, 256)),
            "Runs at once, over all loops."),

        key("gate.enabled", User, Top(|s| Switch(&mut s.gate.enabled)),
            "Whether the Stop gate reviews an agent's work. `rlctl gate enable` sets it."),
        key("gate.on_reviewer_failure", User, Top(|s| Word(&mut s.gate.on_reviewer_failure)),
            "What becomes of a stop when no review can be had."),
        key("gate.timeout", User, Top(|s| Time(&mut s.gate.timeout, days(1))),
            "How long the gate's review may take. Keep it below the hook's timeout."),

        key("hooks.on_done", UserFile, Top(|s| Command(&mut s.hooks.on_done)),
            "Runs when a loop ends, with the loop's JSON on stdin. See [hooks](remote.md#hooks)."),
        key("hooks.on_pause", UserFile, Top(|s| Command(&mut s.hooks.on_pause)),
            "Likewise, when a loop pauses."),
        key("hooks.timeout", UserFile, Top(|s| Time(&mut s.hooks.timeout, days(1))),
            "How long a hook may run."),

        key("agents.NAME.program", User, Agent(|a| Optional(&mut a.program, Text::File)),
            "The executable of a built-in agent.").default("from `PATH`"),
        key("agents.NAME.command", User, Agent(|a| Argv(&mut a.command)),
            "The program and its arguments, for an agent that speaks the `command` protocol."),
        key("agents.NAME.acp", User, Agent(|a| Argv(&mut a.acp)),
            "The program and its arguments, for an agent that speaks the Agent Client Protocol."),
        key("agents.NAME.cli", User, Agent(|a| Optional(&mut a.cli, Text::Agent)),
            "The built-in agent that this name stands for, with the settings of this table."),
        key("agents.NAME.args", User, Agent(|a| Argv(&mut a.args)),
            "More arguments for each run."),
        key("agents.NAME.model", User, Agent(|a| Optional(&mut a.model, Text::Name)),
            "Its model where the role gives it none, as on a panel.").default("the agent's"),
        key("agents.NAME.effort", User, Agent(|a| Optional(&mut a.effort, Text::Level)),
            "Its reasoning effort where the role sets none.").default("the agent's"),
        key("agents.NAME.env.VARIABLE", User, Field::Variable,
            "Set in the agent's environment. `rlctl config` hides the value."),
        key("agents.NAME.unset_env", User, Agent(|a| List(&mut a.unset_env, Text::Variable)),
            "Removed from the agent's environment."),

        key("forges.HOST.kind", User, Forge(|f| Word(&mut f.kind)),
            "The API that the host of a git remote speaks.").default("known for github.com, ghe.com and gitlab.com"),
        key("forges.HOST.api_url", User, Forge(|f| Optional(&mut f.api_url, Text::Url)),
            "Where that API is. It gets the host's token.").default("the usual place on the host"),

        key("prices.MODEL.input", User, Price(|p| Rate(&mut p.input)),
            "For input tokens that no cache served.").default("required"),
        key("prices.MODEL.output", User, Price(|p| Rate(&mut p.output)),
            "For output tokens.").default("required"),
        key("prices.MODEL.cache_read", User, Price(|p| Rate(&mut p.cache_read)),
            "For tokens read from the cache.").default("`input`"),
        key("prices.MODEL.cache_write", User, Price(|p| Rate(&mut p.cache_write)),
            "For tokens written to the cache.").default("`input`"),
    ]
};

const fn key(name: &'static str, scope: Scope, field: Field, help: &'static str) -> Key {
    Key { name, scope, help, default: None, field }
}

impl Key {
    const fn default(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    pub fn find(path: &[String]) -> Option<&'static Self> {
        KEYS.iter().find(|key| key.matches(path))
    }

    /// Whether `path` names a table of keys.
    pub fn is_table(path: &[String]) -> bool {
        KEYS.iter().any(|key| key.parts().count() > path.len() && key.starts_with(path))
    }

    pub fn matches(&self, path: &[String]) -> bool {
        self.parts().count() == path.len() && self.starts_with(path)
    }

    pub fn parts(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.name.split('.')
    }

    /// Whether the key always has a value, as against one entry of a map that starts empty.
    pub fn is_fixed(&self) -> bool {
        matches!(self.field, Field::Top(_) | Field::Role(_))
    }

    pub fn is_secret(&self) -> bool {
        matches!(self.field, Field::Variable)
    }

    /// The paths that this key stands for. A placeholder that takes any name stays as it is.
    pub fn paths(&self) -> Vec<Vec<String>> {
        self.parts().fold(vec![Vec::new()], |paths, part| {
            let names = choices(part).unwrap_or_else(|| vec![part]);
            let extend = |path: &Vec<String>| -> Vec<Vec<String>> {
                names.iter().map(|name| [path.as_slice(), &[(*name).into()]].concat()).collect()
            };
            paths.iter().flat_map(extend).collect()
        })
    }

    /// The field at `path`, made if it is an entry of a map. Panics unless the key matches `path`.
    pub fn slot<'a>(&self, settings: &'a mut Settings, path: &[String]) -> Slot<'a> {
        match self.field {
            Field::Top(slot) => slot(settings),
            Field::Role(slot) => slot(settings.role_mut(path[0].parse().expect("a matched role"))),
            Field::Agent(slot) => slot(settings.agents.entry(path[1].clone()).or_default()),
            Field::Price(slot) => slot(settings.prices.entry(path[1].clone()).or_default()),
            Field::Forge(slot) => slot(settings.forges.entry(path[1].clone()).or_default()),
            Field::Package(slot) => slot(settings.packages.entry(path[1].clone()).or_default()),
            Field::Category => {
                let category = path[2].parse().expect("a matched category");
                let thresholds = &mut settings.policy.category_block_on;
                Slot::Word(thresholds.entry(category).or_insert(Threshold::Never))
            }
            Field::Variable => {
                let agent = settings.agents.entry(path[1].clone()).or_default();
                Slot::Secret(agent.env.entry(path[3].clone()).or_default())
            }
        }
    }

    fn starts_with(&self, path: &[String]) -> bool {
        self.parts().zip(path).all(|(part, name)| match choices(part) {
            Some(names) => names.contains(&name.as_str()),
            None => is_placeholder(part) || part == name,
        })
    }
}

pub(crate) fn is_placeholder(part: &str) -> bool {
    part.bytes().all(|byte| byte.is_ascii_uppercase())
}

/// The names that a placeholder takes, unless it takes any.
pub(crate) fn choices(part: &str) -> Option<Vec<&'static str>> {
    match part {
        "ROLE" => Some(ROLES.iter().map(Into::into).collect()),
        "CATEGORY" => Some(Category::VARIANTS.iter().map(Into::into).collect()),
        _ => None,
    }
}

/// A path as TOML spells it.
pub(crate) fn dotted(path: &[String]) -> String {
    let parts: Vec<_> = path.iter().map(|part| toml_edit::Key::new(part).to_string()).collect();
    parts.join(".")
}

pub(crate) fn path(parts: &[&str]) -> Vec<String> {
    parts.iter().map(|&part| part.into()).collect()
}
