//! The step that pushes.

use rlctl_engine::{Failure, FailureKind, Output, Sha};
use rlctl_forge::Redactor;
use rlctl_git::{Destination, PushCommand, shell_word};
use rlctl_process::Spec;
use rlctl_protocol::Env;

use super::run::{Launch, RunEnding};
use super::{StepRunner, StepTask, deliver};
use crate::check::shell;
use crate::forge::{Forges, name_of};
use crate::workspace::Access;
use crate::{Error, Result, blocking};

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
}

impl StepTask {
    pub(super) fn env(&self) -> &Env {
        static NONE: Env = Env::new();
        self.context.caller().unwrap_or(&NONE)
    }

    pub(super) fn forges(&self) -> Result<Forges> {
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
