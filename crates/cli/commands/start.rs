use std::path::PathBuf;

use rlctl_protocol::{FixOptions, Kinded, OneOrMany, PolicyOptions, RoleOptions, Scope};

use crate::flags::{self, unless_default};
use crate::{Exit, Result, Session, follow, show, terminal};

/// Start a loop in which agents review a branch and fix its bugs
///
/// Agents work in a separate worktree, so your checkout does not change until `rlctl apply`. The
/// loop keeps running if you close the terminal, and takes in the commits that you add meanwhile.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The branch [default: the current one]
    branch: Option<String>,
    /// Fetch this pull request, and work on it in place of a branch
    #[arg(long, value_name = "N", conflicts_with_all = ["branch", "scope", "apply"])]
    pr: Option<u64>,
    /// Follow the loop until it ends; the exit code tells how it went
    #[arg(long)]
    wait: bool,
    /// Compare with this ref [default: where the branch's own commits begin]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// What to review: the branch's commits, or uncommitted work including untracked files
    #[arg(long, value_parser = ["branch", "working-tree"], ignore_case = true)]
    scope: Option<String>,
    #[command(flatten)]
    commands: flags::Commands,
    /// Files that a fix may not change; can be repeated
    #[arg(long, value_name = "GLOB")]
    protect: Vec<String>,
    #[command(flatten)]
    block_on: flags::BlockOn,
    /// Report and confirm findings, but fix nothing
    #[arg(long, conflicts_with_all = ["prove", "apply", "push"])]
    no_fix: bool,
    /// Review the whole change again, even if earlier reviews cover it
    #[arg(long)]
    fresh: bool,
    /// Stay on the current commit, and leave out any that are added while the loop runs
    #[arg(long)]
    pin: bool,
    /// Keep reviewing each new commit, until the branch is merged or deleted or you cancel
    #[arg(long, conflicts_with_all = ["pin", "pr"])]
    follow: bool,
    /// Reproduce each finding with a failing test before fixing it
    #[arg(long)]
    prove: bool,
    /// Apply the fixes to the branch when the loop ends
    #[arg(long)]
    apply: bool,
    /// Like --apply, then push. The push is never forced
    #[arg(long)]
    push: bool,
    /// Post the result on the pull request when the loop ends
    #[arg(long)]
    comment: bool,
    /// With --no-fix and --comment: also post each new finding on its line
    #[arg(long)]
    inline: bool,
    /// Read the settings in .review-loop/ from the change under review, not from its base
    #[arg(long)]
    trust_config: bool,

    /// Also triage and fix the results in this SARIF file; can be repeated
    #[arg(long, value_name = "FILE", help_heading = "Other findings")]
    findings: Vec<PathBuf>,
    /// Also take in the pull request's unresolved review threads. With --comment, reply in them
    #[arg(long, help_heading = "Other findings")]
    threads: bool,
    /// A bot whose review threads are heard, besides those in your config; can be repeated
    #[arg(long, value_name = "NAME", help_heading = "Other findings")]
    bot: Vec<String>,
    /// With --push: wait for CI, fix what fails and push again. Implies --threads
    #[arg(long, conflicts_with_all = ["no_fix", "follow"], help_heading = "Other findings")]
    until_green: bool,

    /// The agent for every role that has none configured: claude, codex, opencode, gemini or one from your config
    #[arg(long, value_name = "NAME", help_heading = "Agents")]
    agent: Option<String>,
    /// The agent that reviews; repeat it to use several reviewers
    #[arg(long, value_name = "NAME", help_heading = "Agents")]
    reviewer: Vec<String>,
    /// The model for the roles that use --agent
    #[arg(long, help_heading = "Agents")]
    model: Option<String>,
    /// The reasoning effort for the roles that use --agent
    #[arg(long, value_name = "LEVEL", help_heading = "Agents")]
    reasoning_effort: Option<String>,
    /// A spec or ticket that says what the branch is meant to do; can be repeated
    #[arg(long, value_name = "PATH", help_heading = "Agents")]
    context: Vec<PathBuf>,
    /// What the agents should look at most
    #[arg(long, value_name = "TEXT", help_heading = "Agents")]
    focus: Option<String>,
    /// Review guidelines to use in place of the project's
    #[arg(long, value_name = "PATH", help_heading = "Agents")]
    guidelines: Option<PathBuf>,
    /// On a prototype, hardening findings are only suggestions
    #[arg(long, value_parser = ["prototype", "production"], ignore_case = true, help_heading = "Agents")]
    maturity: Option<String>,

    #[command(flatten)]
    limits: flags::Limits,
    #[command(flatten)]
    green_limits: flags::GreenLimits,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let wait = args.wait;
    launch(session, args.options(), wait).await
}

/// Starts a loop, and either follows it to its end or says how to.
pub async fn launch(session: &Session, options: impl Kinded + Sync, wait: bool) -> Result<Exit> {
    let summary = session.begin(options).await?;
    if wait {
        session.say(terminal::Page::blank)?;
        return follow::to_the_end(session, &summary).await;
    }
    session.print(&summary, |page| show::next(page, &summary))?;
    Ok(Exit::Success)
}

impl Args {
    pub fn options(self) -> FixOptions {
        let mut review = RoleOptions::default();
        review.agent = unless_default(self.reviewer).map(OneOrMany::Many);
        let mut policy = PolicyOptions::default();
        policy.block_on = self.block_on.block_on;
        policy.maturity = self.maturity;

        let mut options = FixOptions::default();
        options.branch = self.branch;
        options.base = self.base;
        options.scope = self.scope.map(|scope| Scope::from(scope.to_lowercase()));
        options.check = self.commands.check.option();
        options.setup = self.commands.setup.option();
        options.protect = unless_default(self.protect);
        options.allow = unless_default(self.commands.allow);
        options.no_fix = unless_default(self.no_fix);
        options.fresh = unless_default(self.fresh);
        options.pin = unless_default(self.pin);
        options.follow = unless_default(self.follow);
        options.context = unless_default(self.context);
        options.prove = unless_default(self.prove);
        options.deliver = flags::deliver(self.apply, self.push);
        options.comment = unless_default(self.comment);
        options.inline = unless_default(self.inline);
        options.findings = unless_default(self.findings);
        options.threads = unless_default(self.threads);
        options.bots = unless_default(self.bot);
        options.until_green = unless_default(self.until_green);
        options.pr = self.pr;
        options.trust_config = unless_default(self.trust_config);
        options.agent = self.agent;
        options.review = unless_default(review);
        options.model = self.model;
        options.effort = self.reasoning_effort;
        options.focus = self.focus;
        options.guidelines = self.guidelines;
        options.policy = unless_default(policy);
        options.limits = self.green_limits.added_to(self.limits);
        options
    }
}
