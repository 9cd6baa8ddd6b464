//! What a pull request tells a new loop, and whether the loop can share what it is asked to.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use rlctl_config::Deliver;
use rlctl_engine::{Mode, clip};
use rlctl_forge::{Patience, Project, Pull};
use rlctl_git::{Base, Checkout};
use rlctl_protocol::{Env, FixOptions, Home, Scope, parts};

use super::draft::{Draft, Ground, describe};
use super::target::Subject;
use crate::forge::{Forges, Pinned, name_of, no_forge};
use crate::spec::Purpose;
use crate::{Error, Result};

/// A local loop waits no longer for a forge.
const LOOKUP_TIME: Duration = Duration::from_secs(3);
/// With `--pr` there is no loop without its answer.
const REQUIRED_TIME: Duration = Duration::from_secs(20);
const FETCH_TIME: Duration = Duration::from_secs(5 * 60);
const MAX_DESCRIPTION: usize = 10_000;

pub(super) struct Found {
    pull: Pull,
    fetched_from: Option<String>,
    /// It was fetched, and is from a fork that is not the user's.
    is_foreign: bool,
}

/// The change that a fix loop is to work on, and its pull request.
pub(super) fn subject(
    home: &Home,
    checkout: &Checkout,
    env: &Env,
    options: &FixOptions,
) -> Result<(Subject, Option<Found>)> {
    if let Some(number) = options.pr {
        return fetch(&Forges::load(home, &checkout.repo, env)?, checkout, env, options, number);
    }
    let mut subject = Subject::find(checkout, options)?;
    let Some(branch) = subject.branch.clone().filter(|_| !subject.uncommitted) else {
        return Ok((subject, None));
    };
    let forges = Forges::load(home, &checkout.repo, env)?;
    let Some((head, name)) = forges.head(&branch).filter(|_| forges.settings.enabled) else {
        return Ok((subject, None));
    };
    let pull = look_up(&forges, env, &head, name).unwrap_or_else(|why| {
        subject.warnings.push(format!("the loop goes on without its pull request: {why}"));
        None
    });
    if let Some(pull) = pull.as_ref().filter(|_| options.base.is_none()) {
        let name = &pull.base_branch;
        let remote = forges.remote_of(&head, &pull.project);
        // The local copy comes last, as it may have commits that the pull request adds.
        let copies = [
            remote.map(|remote| format!("refs/remotes/{remote}/{name}")),
            (*name != branch).then(|| format!("refs/heads/{name}")),
        ];
        let base = |copy: String| checkout.base(None, &subject.head, Some(&copy)).ok();
        subject.base = copies.into_iter().flatten().find_map(base).map(|base| {
            let name = base.name.splitn(3, '/').last().unwrap_or_default().into();
            Base { name, why: why_base(pull), ..base }
        });
        if subject.base.is_none() {
            subject.warnings.push(format!("the pull request's base, {name}, has not been fetched"));
        }
    }
    Ok((subject, pull.map(|pull| Found { pull, fetched_from: None, is_foreign: false })))
}

/// On a thread that may be left behind, because nothing can interrupt a name lookup.
fn look_up(forges: &Forges, env: &Env, head: &Project, branch: String) -> Result<Option<Pull>> {
    let patience = Patience { deadline: Instant::now() + LOOKUP_TIME, pause: None };
    let late = Error::failed(format!("{} did not answer in time", head.site.host));
    let (forges, env, head) = (forges.clone(), env.clone(), head.clone());
    let (sender, answer) = mpsc::channel();
    let scope = rlctl_process::Scope::current();
    std::thread::spawn(move || {
        let forge = scope.enter(|| head.site.connect(&env, patience));
        sender.send(forge.and_then(|forge| forges.find(&*forge, &head, &branch))).ok();
    });
    match answer.recv_timeout(LOOKUP_TIME).map_err(|_| late)? {
        // Someone who has a private repository and no token has not asked for any of this.
        Err(rlctl_forge::Error::NoToken { .. }) => Ok(None),
        found => Ok(found?),
    }
}

fn fetch(
    forges: &Forges,
    checkout: &Checkout,
    env: &Env,
    options: &FixOptions,
    number: u64,
) -> Result<(Subject, Option<Found>)> {
    if options.branch.is_some() || options.scope.as_ref().is_some_and(|it| *it != Scope::Branch) {
        return Err(Error::invalid("`pr` names the change, so it takes no branch or scope"));
    }
    let (remote, project) = forges.projects().next().ok_or_else(no_forge)?;
    let deadline = Instant::now() + REQUIRED_TIME;
    let forge =
        project.site.connect(env, Patience { deadline, pause: Some(Duration::from_secs(1)) });
    let pull = forge?.pull(&project.path, number).map_err(|error| match error {
        rlctl_forge::Error::NotFound { .. } => {
            Error::invalid(format!("{} has no pull request {number}", project.path))
                .hint(format!("check the number; or {}", error.hint()))
        }
        error => error.into(),
    })?;
    if !pull.is_open {
        let hint = "reopen it, or check out its branch and run `rlctl start`".to_owned();
        return Err(Error::invalid(format!("pull request {number} is not open")).hint(hint));
    }

    let (repo, scratch) = (&checkout.repo, format!("refs/rlctl/{}", uuid::Uuid::new_v4()));
    let (head_ref, base_ref) = (format!("{scratch}/head"), format!("{scratch}/base"));
    let theirs = format!("refs/heads/{}", pull.base_branch);
    let fetched =
        repo.fetch(remote, &[(&pull.head_ref, &head_ref), (&theirs, &base_ref)], FETCH_TIME);
    let ends = fetched.and_then(|()| {
        let head = repo.read_ref(&head_ref)?.ok_or(rlctl_git::Error::NoCommits)?;
        Ok((checkout.base(None, &head, options.base.as_deref().or(Some(&base_ref)))?, head))
    });
    repo.delete_refs(&scratch)?;
    let (mut base, head) = ends.map_err(|error| match error {
        rlctl_git::Error::Failed { .. } | rlctl_git::Error::TimedOut { .. } => {
            Error::failed(rlctl_forge::Redactor::new(env).redact(&error.to_string()))
                .hint(format!("check that `git fetch {remote}` works with no prompt"))
        }
        error => error.into(),
    })?;
    if options.base.is_none() {
        (base.name, base.why) = (format!("{remote}/{}", pull.base_branch), why_base(&pull));
    }

    // A stranger's `fix` must not share a ledger with the user's own.
    let own = forges.head(&pull.head_branch).map(|(own, _)| own.path);
    let is_own = !pull.is_from_fork() || (own.is_some() && own == pull.head_project);
    let branch = if is_own { pull.head_branch.clone() } else { format!("pr/{number}") };
    let subject = Subject {
        branch: Some(branch),
        start: head.clone(),
        head,
        uncommitted: false,
        is_here: false,
        base: Some(base),
        warnings: Vec::new(),
    };
    Ok((subject, Some(Found { pull, fetched_from: Some(remote.into()), is_foreign: !is_own })))
}

fn why_base(pull: &Pull) -> String {
    format!("the base of pull request {}", pull.number)
}

impl Found {
    pub fn inform(self, ground: &mut Ground) -> Pinned {
        let Self { pull, fetched_from, is_foreign } = self;
        let runners = match (&ground.settings.setup, &ground.settings.check) {
            (Some(_), Some(_)) => Some("`setup` and the check run"),
            (Some(_), None) => Some("`setup` runs"),
            (None, check) => check.as_ref().map(|_| "the check runs"),
        };
        let warning = |who| format!("this is a fork's code, and {who} it with your rights");
        ground.plan.warnings.extend(runners.filter(|_| is_foreign).map(warning));
        // As with a commit's trailer, a change cannot loosen what the user or the project has set.
        if let Some((maturity, place)) = pull.maturity()
            && !ground.project.resolved.is_set("policy.maturity")
        {
            ground.settings.policy.maturity = maturity;
            ground.plan.maturity_reason = Some(format!("the pull request's {place}"));
        }
        let (number, fetched) = (pull.number, fetched_from.is_some());
        let description =
            clip(format!("{}\n\n{}", pull.title, pull.description).trim(), MAX_DESCRIPTION);
        let Pull { url, title, project, head_project, head_branch, .. } = pull;
        ground.plan.pull_request =
            Some(parts::PullRequest { number, url, title: clip(&title, 200), fetched }.into());
        Pinned { number, description, project, head_project, head_branch, fetched_from }
    }
}

impl Draft {
    /// A flag that cannot be honoured is refused. A standing setting gives way, with a warning.
    pub(super) fn settle_sharing(
        mut self,
        home: &Home,
        asks_delivery: bool,
        asks_comment: bool,
    ) -> Result<Self> {
        let Self { spec, plan, environment, repo, .. } = &mut self;
        let mut give_way = |is_asked: bool, what: &str, error: Error| {
            plan.warnings.push(format!("{what}: {error}"));
            if is_asked { Err(error) } else { Ok(()) }
        };
        let mut destination = None;
        spec.settings.comment &= spec.kind() == rlctl_protocol::Kind::Fix;
        if spec.settings.deliver == Deliver::Push || spec.settings.comment {
            let forges = Forges::load(home, repo, &environment.caller)?;
            match (spec.settings.deliver, forges.destination(spec)) {
                (Deliver::Push, Ok(to)) => destination = Some(to),
                (Deliver::Push, Err(error)) => {
                    give_way(asks_delivery, "nothing will be pushed", error)?;
                    spec.settings.deliver = Deliver::Keep;
                }
                _ => {}
            }
            if let (true, Err(error)) = (spec.settings.comment, forges.home_of(spec)) {
                give_way(asks_comment, "no comment will be posted", error)?;
                spec.settings.comment = false;
            }
        }
        if spec.settings.deliver == Deliver::Apply && spec.fetched().is_some() {
            let error = Error::invalid("`--pr` works on no local branch");
            give_way(
                asks_delivery,
                "nothing will be applied",
                error.hint("use `--push`".to_owned()),
            )?;
            spec.settings.deliver = Deliver::Keep;
        }
        let only_reviews = matches!(spec.purpose, Purpose::Fix { mode: Mode::NoFix, .. });
        if let Some(to) = destination.filter(|_| !only_reviews) {
            plan.push_to = Some(name_of(&to, &environment.caller));
            let has_start =
                |tip| repo.is_ancestor(&spec.target.start.commit, &tip).unwrap_or(false);
            spec.is_ahead = spec.fetched().is_none()
                && !repo.last_seen(&to).ok().flatten().is_some_and(has_start);
            if spec.lacks_check {
                let warning = "with no check, the work will wait for `rlctl push`; name one with \
                               `--check`, or give `--no-check` to push it unchecked";
                plan.warnings.push(warning.into());
            }
        }
        describe(plan, spec);
        Ok(self)
    }
}
