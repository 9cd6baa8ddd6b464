//! The steps that reach a remote: the push, and the comment.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rlctl_engine::{Failure, FailureKind, Outcome, Output, PostedComment, Sha};
use rlctl_forge::{Redactor, RetryPolicy};
use rlctl_git::{Destination, PushCommand, shell_word};
use rlctl_process::Spec;
use rlctl_protocol::{Env, ErrorKind};
use tokio::runtime::Handle;

use super::run::{Launch, RunEnding};
use super::{StepRunner, StepTask, deliver};
use crate::check::shell;
use crate::forge::{Forges, name_of};
use crate::report::ReportData;
use crate::workspace::Access;
use crate::{Error, Result, blocking, lock};

/// Long enough for two waits on GitHub's secondary rate limit.
const COMMENT_TIME: Duration = Duration::from_secs(150);
/// Two loops can be on one pull request, and forges ask for one write at a time.
static POSTING: Mutex<()> = Mutex::new(());

impl StepRunner {
    /// Pushes under a shim, because the user's git hooks may take long and must end with the push.
    pub(super) async fn push(&mut self, commit: Sha) -> Result<Output> {
        let task = self.task.clone();
        let to = blocking(move || task.forges()?.destination(&task.context.spec)).await?;
        let what = commit.clone();
        let place = to.clone();
        let ending = self.run(&commit, Access::Read, move |task, _| launch(task, &what, &place));
        let ending = ending.await?.unwrap_or(RunEnding::Lost);

        // A hook can print anything.
        let redactor = Redactor::new(self.task.env());
        let name = name_of(&to, self.task.env());
        let (passed, output) = self.command_result(&ending).map_err(|error| {
            let mut failure = Failure::from(error);
            failure.message = redactor.redact(&failure.message);
            failure
        })?;
        let task = self.task.clone();
        blocking(move || {
            let repo = task.context.repo()?;
            let is_there = |tip: Sha| repo.is_ancestor(&commit, &tip).unwrap_or(false);
            if !passed && !PushCommand::was_behind(&output) {
                let hint = format!("fix that, then run `rlctl push {}`", task.context.id);
                let output = redactor.redact(&output);
                Err(Error::failed(format!("`git push` failed:\n{output}")).hint(hint))
            } else if passed || repo.remote_tracking_tip(&to)?.is_some_and(is_there) {
                Ok(Output::Text(name))
            } else {
                let message = format!("{name} has commits that the loop has not seen");
                let hint = redactor.redact(&diverged_branch_hint(&task, &to, &commit));
                Err(Failure::new(FailureKind::RemoteIsAhead, message).with_hint(hint).into())
            }
        })
        .await
    }

    pub(super) async fn comment(&self, outcome: Outcome, reason: String) -> Result<Output> {
        let task = self.task.clone();
        blocking(move || post(&task, outcome, reason).map(Output::PostedComment)).await
    }
}

impl StepTask {
    fn env(&self) -> &Env {
        static NONE: Env = Env::new();
        self.context.caller().unwrap_or(&NONE)
    }

    fn forges(&self) -> Result<Forges> {
        Forges::load(&self.context.home, self.context.repo()?, self.env())
    }
}

/// Runs in the user's checkout, like their own `git push`, so that only hooks that they trust run.
fn launch(task: &StepTask, commit: &Sha, to: &Destination) -> Result<Option<Launch>> {
    let spec = &task.context.spec;
    let repo = task.context.repo()?;
    if spec.fetched_pull_request().is_none() && !repo.is_ancestor(commit, &deliver::tip(task)?)? {
        return Err(Error::failed(
            "the branch has been rewritten since the loop's work reached it",
        )
        .hint("push it yourself, with `git push`"));
    }
    let PushCommand { program, args, mut env } = repo.push_command(commit, to);
    let cwd =
        spec.user_checkouts().into_iter().find(|root| root.is_dir()).unwrap_or(repo.common_dir());
    env.insert(rlctl_protocol::NESTED_VARIABLE.into(), "1".into());
    env.insert("PWD".into(), cwd.to_string_lossy().into());
    let spec = Spec { program, args, ..shell("", cwd.into(), task.step.timeout) };
    Ok(Some(Launch { spec, stdin: Vec::new(), env }))
}

fn diverged_branch_hint(task: &StepTask, to: &Destination, commit: &Sha) -> String {
    let spec = &task.context.spec;
    let kept = "neither the remote's commits nor the loop's were changed";
    if let Some((pull, _)) = spec.fetched_pull_request() {
        let number = pull.number;
        let start = spec.target.start.commit.short();
        let end = commit.short();
        return format!(
            "{kept}; run `rlctl start --pr {number}` again, or `git cherry-pick {start}..{end}` on its branch"
        );
    }
    let remote = shell_word(&to.remote);
    let branch = shell_word(&to.branch);
    format!("{kept}; on the branch, run `git pull --rebase {remote} {branch}`, then `git push`")
}

fn post(task: &StepTask, outcome: Outcome, reason: String) -> Result<PostedComment> {
    let context = &task.context;
    let forges = task.forges()?;
    let spec = &context.spec;
    let id = context.id;
    let (project, branch) = forges.pull_request_lookup(spec)?;

    let _turn = lock(&POSTING);
    let deadline = Instant::now() + COMMENT_TIME;
    let retry_policy = RetryPolicy { deadline, pause: Some(Duration::from_secs(1)) };
    let retry = |error: rlctl_forge::Error| {
        let hint = format!("{}; `rlctl comment {id}` posts it with no new review", error.hint());
        Error::from(error).hint(hint)
    };
    let forge = project.site.connect(task.env(), retry_policy).map_err(retry)?;
    let pull = match spec.fetched_pull_request() {
        Some((pull, _)) => forge.pull(&pull.project, pull.number).map(Some),
        None => forges.find_pull_request(&*forge, &project, &branch),
    };
    let pull = pull.map_err(retry)?.filter(|pull| pull.is_open).ok_or_else(|| {
        let hint = format!(
            "open one and run `rlctl comment {id}`, or read `rlctl result {id} --format markdown`"
        );
        Error::new(ErrorKind::NotFound, format!("{branch} has no open pull request")).hint(hint)
    })?;

    let mut report_data =
        Handle::current().block_on(ReportData::read(&context.db, id, Some(&pull)))?;
    // The stored loop has no outcome until this step has finished, so it is filled in here.
    let summary = &mut report_data.result.summary;
    summary.outcome = Some(rlctl_store::wire::outcome(outcome));
    summary.reason = Some(reason);
    let known = report_data.comment_id();
    let body = report_data.body(&context.home, spec, context.repo()?, task.env(), Some(&forges));
    let posted = rlctl_forge::post(&*forge, &pull, &body, known).map_err(retry)?;
    Ok(PostedComment { id: posted.id, url: posted.url, pull: Some(pull.number) })
}
