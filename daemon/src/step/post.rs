//! The steps that write on a pull request: the comment, inline findings and replies in threads.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rlctl_engine::{Finding, FindingStatus, Ledger, Outcome, Output, PostedComment, Sha};
use rlctl_forge::{Answer, Forge, InlineFinding, Project, Pull, Redactor, Report, RetryPolicy};
use rlctl_protocol::ErrorKind;
use tokio::runtime::Handle;

use super::{StepTask, inspect};
use crate::forge::Forges;
use crate::report::{self, ReportData};
use crate::{Error, Result, lock};

/// Long enough for two waits on GitHub's secondary rate limit.
const POSTING_TIME: Duration = Duration::from_secs(150);
/// Two loops can be on one pull request, and forges ask for one write at a time.
static POSTING: Mutex<()> = Mutex::new(());

/// The branch's open pull request, and what is needed to write on it.
struct Poster<'a> {
    task: &'a StepTask,
    forges: Forges,
    project: Project,
    forge: Box<dyn Forge>,
    pull: Pull,
    redactor: Redactor,
}

pub(super) fn comment(task: &StepTask, outcome: Outcome, reason: String) -> Result<Output> {
    let _turn = lock(&POSTING);
    let poster = Poster::open(task)?;
    let Poster { forge, pull, redactor, .. } = &poster;
    let mut data = poster.report_data()?;
    // The stored loop has no outcome until this step has finished, so it is filled in here.
    data.result.summary.outcome = Some(rlctl_store::wire::outcome(outcome));
    data.result.summary.reason = Some(reason);
    let known = data.comment_id();
    let body = poster.report(data)?.markdown(redactor);
    let posted =
        rlctl_forge::post(&**forge, pull, &body, known).map_err(|error| with_hint(task, error))?;
    let inline_failure = match task.context.spec.posts_inline {
        true => poster.post_inline().err().map(Into::into),
        false => None,
    };
    let comment = PostedComment { id: posted.id, url: posted.url, pull: Some(pull.number) };
    Ok(Output::PostedComment { comment, inline_failure })
}

pub(super) fn reply(task: &StepTask) -> Result<Output> {
    let _turn = lock(&POSTING);
    let poster = Poster::open(task)?;
    let report = poster.report(poster.report_data()?)?;
    let ledger = &task.history.ledger;
    let mut answers = Vec::new();
    for finding in ledger.iter() {
        if let Some(answer) = answer(original_of(ledger, finding), &report) {
            answers.extend(finding.threads().map(|thread| (thread, answer.clone())));
        }
    }
    rlctl_forge::reply(&*poster.forge, &poster.pull, &answers, &poster.redactor)
        .map_err(|error| with_hint(task, error))?;
    Ok(Output::Done)
}

impl<'a> Poster<'a> {
    fn open(task: &'a StepTask) -> Result<Self> {
        let context = &task.context;
        let forges = task.forges()?;
        let (project, branch) = forges.pull_request_lookup(&context.spec)?;
        let deadline = Instant::now() + POSTING_TIME;
        let retry_policy = RetryPolicy { deadline, pause: Some(Duration::from_secs(1)) };
        let retry = |error| with_hint(task, error);
        let forge = project.site.connect(task.env(), retry_policy).map_err(retry)?;
        let pull = match context.spec.fetched_pull_request() {
            Some((pull, _)) => forge.pull(&pull.project, pull.number).map(Some),
            None => forges.find_pull_request(&*forge, &project, &branch),
        };
        let pull = pull.map_err(retry)?.filter(|pull| pull.is_open).ok_or_else(|| {
            let id = context.id;
            let hint = format!(
                "open one and run `rlctl comment {id}`, or read `rlctl result {id} --format markdown`"
            );
            Error::new(ErrorKind::NotFound, format!("{branch} has no open pull request")).hint(hint)
        })?;
        let redactor = report::redactor(&context.home, &context.spec, task.env(), Some(&forges));
        Ok(Self { task, forges, project, forge, pull, redactor })
    }

    fn report_data(&self) -> Result<ReportData> {
        let context = &self.task.context;
        Handle::current().block_on(ReportData::read(&context.db, context.id, Some(&self.pull)))
    }

    fn report(&self, data: ReportData) -> Result<Report> {
        let context = &self.task.context;
        Ok(data.report(&context.spec, context.repo()?, self.task.env(), Some(&self.forges)))
    }

    fn post_inline(&self) -> Result<()> {
        rlctl_forge::post_inline(&*self.forge, &self.pull, self.inline_findings()?, &self.redactor)
            .map_err(|error| with_hint(self.task, error))?;
        Ok(())
    }

    /// The standing findings that are on lines which the pull request adds. A forge refuses a whole
    /// review if one of its comments is outside the diff.
    fn inline_findings(&self) -> Result<Vec<InlineFinding>> {
        let StepTask { context, history, .. } = self.task;
        let repo = context.repo()?;
        let head = &history.head;
        let pull_head = self.pull.head_commit.as_deref().and_then(Sha::parse);
        if pull_head.and_then(|commit| repo.tree_of(&commit).ok()).as_ref() != Some(&head.tree) {
            let message = "the pull request's code is not what was reviewed, so the findings are only in the summary";
            return Err(Error::failed(message).hint(format!(
                "push the branch, then run `rlctl comment {}` for the inline comments",
                context.id
            )));
        }
        let changes = repo.changes(&self.base_of_diff()?, &head.commit, &[])?;
        let mut findings = Vec::new();
        for Finding { claim, .. } in
            history.ledger.current().filter(|finding| is_worth_a_thread(finding))
        {
            let (Some(file), Some(line)) = (&claim.file, claim.line) else { continue };
            let path = file.trim_start_matches("./");
            let mut in_file = changes.iter().filter(|change| change.path == path);
            let change =
                in_file.find(|change| change.hunks.iter().any(|hunk| hunk.new.contains(line)));
            let Some(change) = change else { continue };
            let text = inspect::text(repo, &head.commit, path)?.unwrap_or_default();
            findings.push(InlineFinding {
                claim: claim.clone(),
                path: path.into(),
                old_path: change.old_path().into(),
                line,
                code: text.lines().nth(line.saturating_sub(1) as usize).unwrap_or_default().into(),
            });
        }
        Ok(findings)
    }

    /// The commit from which the forge measures the pull request. The loop's base may be another.
    fn base_of_diff(&self) -> Result<Sha> {
        let context = &self.task.context;
        let repo = context.repo()?;
        let remote = self.forges.remote_of(&self.project, &self.pull.project).unwrap_or("origin");
        let fork_point =
            match repo.read_ref(&format!("refs/remotes/{remote}/{}", self.pull.base_branch))? {
                Some(tip) => repo.merge_base(&tip, &self.task.history.head.commit)?,
                None => None,
            };
        // The later of the two, in case the remote-tracking branch is out of date.
        let own = &context.spec.target.base.commit;
        let is_later = |commit: &Sha| repo.is_ancestor(own, commit).unwrap_or(false);
        Ok(fork_point.filter(is_later).unwrap_or_else(|| own.clone()))
    }
}

fn is_worth_a_thread(finding: &Finding) -> bool {
    let stands = finding.status.blocks() || finding.status == FindingStatus::Suggestion;
    stands && finding.threads().next().is_none()
}

/// The finding whose fate a duplicate shares, or else the finding itself.
fn original_of<'a>(ledger: &'a Ledger, finding: &'a Finding) -> &'a Finding {
    let original = finding.claim.same_as.as_ref().and_then(|id| ledger.get(id.parse().ok()?));
    original.filter(|_| finding.status == FindingStatus::Duplicate).unwrap_or(finding)
}

/// `None` while the finding is undecided, or its fix has not reached the pull request.
fn answer(finding: &Finding, report: &Report) -> Option<Answer> {
    use FindingStatus::{
        Deferred, Dismissed, Duplicate, Fixed, FixedByHand, FixedIndirectly, NeedsYou, Open,
        Rejected, Skipped, Suggestion, Unresolved,
    };

    // Any further lines are a command's output.
    let reason = finding.reason.lines().next().unwrap_or_default().to_owned();
    let left = |reason: &str| Some(Answer::Left { reason: reason.into() });
    match finding.status {
        Open | Duplicate => None,
        Fixed => {
            let fix =
                report.fixes.get(&finding.id.to_string())?.last().filter(|fix| fix.is_pushed)?;
            Some(Answer::Fixed {
                commit: fix.commit.clone(),
                is_complete: finding.remainder.is_none(),
            })
        }
        FixedByHand | FixedIndirectly => {
            let commit =
                report.reviewed.clone().filter(|_| report.unreviewed_pull_head.is_none())?;
            let is_latest = report.result.summary.head.as_ref() == Some(&commit);
            is_latest.then_some(Answer::Gone { commit })
        }
        Rejected => Some(Answer::Rejected { reason }),
        NeedsYou => Some(Answer::NeedsAuthor { reason }),
        Deferred | Skipped => Some(Answer::Left { reason }),
        // The reasons of these are written for the author, and not for a colleague.
        Unresolved => left("it still needs a fix."),
        Suggestion => left("it is left to the author as a suggestion."),
        Dismissed => left("the author has decided against it."),
    }
}

fn with_hint(task: &StepTask, error: rlctl_forge::Error) -> Error {
    let id = task.context.id;
    let hint = format!("{}; `rlctl comment {id}` posts it with no new review", error.hint());
    Error::from(error).hint(hint)
}
