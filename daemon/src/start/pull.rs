//! Finds or fetches the pull request of a new fix loop.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use rlctl_config::Settings;
use rlctl_engine::clip;
use rlctl_forge::{Project, Pull, RetryPolicy};
use rlctl_git::{Base, Checkout};
use rlctl_protocol::{Env, Plan, Scope, parts};

use super::StartRequest;
use super::requested_code::{FoundPull, RequestedCode};
use crate::forge::{Forges, no_forge};
use crate::spec::PullRequest;
use crate::{Error, Result};

/// The longest that a loop on a local branch waits for the forge.
const LOOKUP_TIME: Duration = Duration::from_secs(3);
/// The same for `--pr` and `--threads`, where the loop cannot start without the forge's answer.
const REQUIRED_TIME: Duration = Duration::from_secs(20);
const FETCH_TIME: Duration = Duration::from_secs(5 * 60);
const MAX_DESCRIPTION: usize = 10_000;

/// The change that a fix loop is to work on: the pull request `number`, or else the local code.
pub(super) fn find_code(
    request: &StartRequest,
    checkout: &Checkout,
    number: Option<u64>,
) -> Result<RequestedCode> {
    let StartRequest { home, env, options, .. } = request;
    if let Some(number) = number {
        return fetch(&Forges::load(home, &checkout.repo, env)?, request, checkout, number);
    }
    let mut code = RequestedCode::find(request, checkout, options.scope.as_ref())?;
    let Some(branch) = code.branch.clone().filter(|_| !code.uncommitted) else {
        return Ok(code);
    };
    let forges = Forges::load(home, &checkout.repo, env)?;
    let Some((project, name)) = forges.pushed_to(&branch).filter(|_| forges.settings.enabled)
    else {
        return Ok(code);
    };
    let pull = if options.reads_threads() {
        let forge = project.site.connect(env, required_retry_policy())?;
        forges.find_pull_request(&*forge, &project, &name)?
    } else {
        look_up(&forges, env, &project, name).unwrap_or_else(|why| {
            code.warnings.push(format!("the loop goes on without its pull request: {why}"));
            None
        })
    };
    if let Some(pull) = pull.as_ref().filter(|_| options.base.is_none()) {
        let name = &pull.base_branch;
        let remote = forges.remote_of(&project, &pull.project);
        // Prefer the remote-tracking base branch. The local one may hold unpushed commits that are
        // part of the pull request.
        let base_refs = [
            remote.map(|remote| format!("refs/remotes/{remote}/{name}")),
            (*name != branch).then(|| format!("refs/heads/{name}")),
        ];
        let base = |base_ref: String| checkout.base(None, &code.head, Some(&base_ref)).ok();
        code.base = base_refs.into_iter().flatten().find_map(base).map(|base| {
            let name = base.name.splitn(3, '/').last().unwrap_or_default().into();
            Base { name, why: why_base(pull), ..base }
        });
        if code.base.is_none() {
            code.warnings.push(format!("the pull request's base, {name}, has not been fetched"));
        }
    }
    code.pull = pull.map(|pull| FoundPull { pull, fetched_from: None, is_foreign: false });
    Ok(code)
}

/// Runs on a thread that is abandoned at the timeout, because a DNS lookup cannot be interrupted.
fn look_up(forges: &Forges, env: &Env, project: &Project, branch: String) -> Result<Option<Pull>> {
    let retry_policy = RetryPolicy { deadline: Instant::now() + LOOKUP_TIME, pause: None };
    let late = Error::failed(format!("{} did not answer in time", project.site.host));
    let forges = forges.clone();
    let env = env.clone();
    let project = project.clone();
    let (sender, answer) = mpsc::channel();
    let scope = rlctl_process::Scope::current();
    std::thread::spawn(move || {
        let forge = scope.enter(|| project.site.connect(&env, retry_policy));
        sender
            .send(forge.and_then(|forge| forges.find_pull_request(&*forge, &project, &branch)))
            .ok();
    });
    match answer.recv_timeout(LOOKUP_TIME).map_err(|_| late)? {
        // A user with a private repository and no token has not set up the forge, so there is no
        // warning.
        Err(rlctl_forge::Error::NoToken { .. }) => Ok(None),
        found => Ok(found?),
    }
}

fn fetch(
    forges: &Forges,
    request: &StartRequest,
    checkout: &Checkout,
    number: u64,
) -> Result<RequestedCode> {
    let StartRequest { env, options, .. } = request;
    if options.branch.is_some()
        || options.scope.as_ref().is_some_and(|scope| *scope != Scope::Branch)
    {
        return Err(Error::invalid(
            "`pr` cannot be combined with `branch`, or with a `scope` other than `branch`",
        ));
    }
    let (remote, project) = forges.projects().next().ok_or_else(no_forge)?;
    let forge = project.site.connect(env, required_retry_policy());
    let pull = forge?.pull(&project.path, number).map_err(|error| match error {
        rlctl_forge::Error::NotFound { .. } => {
            Error::invalid(format!("{} has no pull request {number}", project.path))
                .hint(format!("check the number; or {}", error.hint()))
        }
        error => error.into(),
    })?;
    if !pull.is_open {
        let hint = "reopen it, or check out its branch and run `rlctl start`";
        return Err(Error::invalid(format!("pull request {number} is not open")).hint(hint));
    }

    let repo = &checkout.repo;
    let scratch = format!("refs/rlctl/{}", uuid::Uuid::new_v4());
    let head_ref = format!("{scratch}/head");
    let base_ref = format!("{scratch}/base");
    let remote_base_ref = format!("refs/heads/{}", pull.base_branch);
    let fetched = repo.fetch(
        remote,
        &[(&pull.head_ref, &head_ref), (&remote_base_ref, &base_ref)],
        FETCH_TIME,
    );
    let base_and_head = fetched.and_then(|()| {
        let head = repo.read_ref(&head_ref)?.ok_or(rlctl_git::Error::NoCommits)?;
        Ok((checkout.base(None, &head, options.base.as_deref().or(Some(&base_ref)))?, head))
    });
    repo.delete_refs(&scratch)?;
    let (mut base, head) = base_and_head.map_err(|error| match error {
        rlctl_git::Error::Failed { .. } | rlctl_git::Error::TimedOut { .. } => {
            Error::failed(rlctl_forge::Redactor::new(env).redact(&error.to_string()))
                .hint(format!("check that `git fetch {remote}` works with no prompt"))
        }
        error => error.into(),
    })?;
    if options.base.is_none() {
        base.name = format!("{remote}/{}", pull.base_branch);
        base.why = why_base(&pull);
    }

    // A fork's branch must not share a ledger with the user's own branch of the same name.
    let own = forges.pushed_to(&pull.head_branch).map(|(own, _)| own.path);
    let is_own = !pull.is_from_fork() || (own.is_some() && own == pull.head_project);
    let branch = if is_own { pull.head_branch.clone() } else { format!("pr/{number}") };
    let pull = Some(FoundPull { pull, fetched_from: Some(remote.into()), is_foreign: !is_own });
    Ok(RequestedCode {
        branch: Some(branch),
        is_checked_out: false,
        base: Some(base),
        pull,
        ..RequestedCode::at(head)
    })
}

fn required_retry_policy() -> RetryPolicy {
    RetryPolicy { deadline: Instant::now() + REQUIRED_TIME, pause: Some(Duration::from_secs(1)) }
}

fn why_base(pull: &Pull) -> String {
    format!("the base of pull request {}", pull.number)
}

impl FoundPull {
    /// Describes the pull request in `plan`, and returns what the loop stores of it.
    pub fn add_to_plan(&self, plan: &mut Plan, settings: &Settings) -> PullRequest {
        let what_runs = match (settings.has_setup(), settings.has_check()) {
            (true, true) => Some("`setup` and the check run"),
            (true, false) => Some("`setup` runs"),
            (false, has_check) => has_check.then_some("the check runs"),
        };
        if self.is_foreign
            && let Some(what_runs) = what_runs
        {
            plan.warnings.push(format!("this code is from someone else's fork, and {what_runs} it with your user's permissions"));
        }
        let Pull { number, url, title, description, project, head_project, head_branch, .. } =
            self.pull.clone();
        let description = clip(format!("{title}\n\n{description}").trim(), MAX_DESCRIPTION);
        let fetched_from = self.fetched_from.clone();
        let fetched = fetched_from.is_some();
        plan.pull_request =
            Some(parts::PullRequest { number, url, title: clip(&title, 200), fetched }.into());
        PullRequest { number, description, project, head_project, head_branch, fetched_from }
    }
}
