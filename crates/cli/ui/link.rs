//! The dashboard's calls to the daemon, and the events that come from it.

use std::convert::Infallible;
use std::time::Duration;

use rlctl_client::Client;
use rlctl_protocol::{Loop, LoopId, State, method};
use tokio::sync::{Notify, mpsc};

use super::message::{Action, Answer, Change, Done, Message, Place, Query, TAIL};
use super::patch;
use crate::commands::{status, steer};
use crate::terminal::{Page, plain};
use crate::{Result, Session, invalid, show};

/// How many finished loops are listed.
const LISTED: u32 = 50;
/// The delay between attempts to reconnect starts here, and doubles up to a maximum.
const FIRST_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(5);
/// Longer for a remote host, where each attempt is an ssh login.
const MAX_REMOTE_DELAY: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Link<'a> {
    session: &'a Session,
    /// Signalled when a call finds the connection lost, which the event stream may not notice.
    lost: Notify,
    /// Signalled when the user asks to reconnect now.
    retry_now: Notify,
}

impl<'a> Link<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self { session, lost: Notify::new(), retry_now: Notify::new() }
    }

    pub async fn loops(&self) -> Result<method::Listing> {
        let mut list = self.session.list_here();
        list.cwd = None;
        list.limit = Some(LISTED);
        status::fetch(self.session, list).await
    }

    /// Sends every event after `seq`, and each loss and return of contact.
    pub async fn follow(&self, mut seq: u64, news: mpsc::Sender<Message>) -> Result<Infallible> {
        let client = self.session.client().await?;
        client.log_in_until_refused().await;
        loop {
            let mut events = client.events(None, seq);
            loop {
                let event = tokio::select! {
                    biased;
                    () = client.closed() => break,
                    () = self.lost.notified() => break,
                    event = events.next() => event,
                };
                let event = match event {
                    Ok(Some(event)) => event,
                    Err(error) if !error.is_loss() => return Err(error),
                    _ => break,
                };
                seq = event.seq;
                news.send(Message::Event(event)).await.ok();
            }
            news.send(Message::Contact(false)).await.ok();
            self.reconnect(client, &news).await;
            news.send(Message::Contact(true)).await.ok();
        }
    }

    async fn reconnect(&self, client: &Client, news: &mpsc::Sender<Message>) {
        let connector = &self.session.connector;
        let longest = connector.host().map_or(MAX_DELAY, |_| MAX_REMOTE_DELAY);
        let mut pause = FIRST_DELAY;
        while let Err(mut error) = self.session.ask(&method::Hello::new()).await {
            let is_refused = connector.is_refusal(&error);
            if is_refused {
                error.hint = error.hint.map(|hint| format!("{hint}; then ctrl-l tries again"));
            }
            let retry_now = self.retry_now.notified();
            news.send(Message::Unreachable(error)).await.ok();
            tokio::select! {
                () = retry_now => client.log_in_until_refused().await,
                () = tokio::time::sleep(pause), if !is_refused => {}
            }
            pause = longest.min(pause * 2);
        }
    }

    pub fn try_again(&self) {
        self.retry_now.notify_waiters();
    }

    pub fn folder(&self) -> String {
        let folder = plain(&self.session.cwd.to_string_lossy());
        match self.session.connector.host() {
            Some(host) => format!("{host}:{}", if folder == "." { "~" } else { &folder }),
            None => folder,
        }
    }

    /// Names the current branch and repository. On a remote host they come from its latest loop.
    async fn here(&self) -> Result<Option<String>> {
        let (repo, branch) = if self.session.connector.host().is_some() {
            let latest = self.session.ask(&self.session.list_branch(1)).await?.loops.pop();
            let Some(Loop { repo: Some(repo), branch, .. }) = latest else { return Ok(None) };
            (repo, branch)
        } else {
            let checkout = self.session.checkout()?;
            (checkout.repo.main_worktree().to_string_lossy().into_owned(), checkout.branch)
        };
        let branch = branch.as_deref().unwrap_or("the detached HEAD");
        Ok(Some(plain(&format!("{branch} in {}", show::folder(&repo)))))
    }

    pub async fn ask(&self, query: Query) -> Message {
        let answer = self.answer(query.clone()).await;
        if answer.as_ref().is_err_and(|error| error.is_loss()) {
            self.lost.notify_one();
        }
        Message::Answer(query, answer)
    }

    async fn answer(&self, query: Query) -> Result<Answer> {
        let session = self.session;
        Ok(match query {
            Query::Loops => Answer::Loops(self.loops().await?.loops),
            Query::Today => {
                let mut report = method::GetReport::new();
                report.days = Some(1);
                Answer::Today(session.ask(&report).await?.total.cost)
            }
            Query::Here => Answer::Here(self.here().await?),
            Query::Status(id) => {
                Answer::Status(session.ask(&method::Status::new(id)).await?.into())
            }
            Query::LoopResult(id) => {
                Answer::LoopResult(session.ask(&method::GetResult::new(id)).await?.into())
            }
            Query::Diff { id, change, .. } => {
                let mut diff = method::Diff::new(id);
                diff.env = Some(session.env.clone());
                match change {
                    Change::All => {}
                    Change::Fix(finding) => diff.finding = Some(finding),
                    Change::Round(round) => diff.round = Some(round),
                }
                Answer::Diff(session.ask(&diff).await?.diff)
            }
            Query::Log { id, run, offset } => {
                let mut logs = method::Logs::new(id, run);
                logs.offset = offset;
                logs.wait = offset.map(|_| true);
                logs.tail = offset.is_none().then_some(TAIL);
                Answer::Log(session.ask(&logs).await?)
            }
        })
    }

    /// Adjusts the line in `place` to the user's files, which may lack the loop's changes.
    pub async fn locate(&self, mut place: Place) -> Result<Place> {
        self.require_checked_out(&place).await?;
        if let Some((id, line)) = place.unapplied.zip(place.line) {
            let mut diff = method::Diff::new(id);
            diff.env = Some(self.session.env.clone());
            // If the patch is too large to fetch, open the file at the unadjusted line.
            if let Ok(work) = self.session.ask(&diff).await {
                place.line = Some(patch::line_before(&work.diff, &place.file, line));
            }
        }
        Ok(place)
    }

    /// Fails unless the loop's branch is checked out, so that the user edits the right file.
    async fn require_checked_out(&self, place: &Place) -> Result<()> {
        if let Some(host) = self.session.connector.host() {
            return Err(invalid(format!("{} is on {host}, where your editor is not", place.file))
                .hint("run `rlctl ui` there to open it"));
        }
        let Some(branch) = &place.branch else { return Ok(()) };
        let mut list = self.session.list_branch(1);
        list.cwd = Some(place.checkout.clone().into());
        if self.session.ask(&list).await?.loops.iter().any(|summary| summary.branch == place.branch)
        {
            return Ok(());
        }
        Err(invalid(format!("{branch} is not checked out in {}", place.checkout))
            .hint("switch to it there first"))
    }

    pub async fn act(&self, action: Action) -> Message {
        let is_new = matches!(action, Action::Start(_) | Action::Fix(..) | Action::FixOwn(..));
        let done = self.perform(action).await;
        Message::Acted(done.map(|(summary, words)| Done { summary: summary.into(), words, is_new }))
    }

    /// Asks for a fix on the branch of the loop `id`. `name` says what to fix.
    async fn fix(
        &self,
        id: LoopId,
        name: impl FnOnce(&mut method::FixFindings),
    ) -> Result<(Loop, String)> {
        let mut call = method::FixFindings::new(self.session.cwd.clone(), self.session.env.clone());
        call.id = Some(id);
        name(&mut call);
        let summary = self.session.call(&call).await?;
        let words =
            format!("{} will fix {}.", show::name(&summary), summary.plan.requested.join(", "));
        Ok((summary, words))
    }

    async fn perform(&self, action: Action) -> Result<(Loop, String)> {
        let session = self.session;
        let env = self.session.env.clone();
        let about = |summary: Loop, words: &str| {
            let words = format!("{} {words}", show::name(&summary));
            (summary, words)
        };
        Ok(match action {
            Action::Start(options) => {
                let summary = session.ask(&session.start_in(session.cwd.clone(), *options)).await?;
                let warnings =
                    summary.plan.warnings.iter().map(|text| format!("\nwarning: {text}"));
                let words = format!("has started.{}", warnings.collect::<String>());
                about(summary, &words)
            }
            Action::Pause(pause) => match session.ask(&pause).await? {
                summary if summary.state == State::Paused => about(summary, "is paused."),
                summary => {
                    about(summary, "will pause once the work in hand is done. `P` stops that too.")
                }
            },
            Action::Resume(mut resume) => {
                resume.env = env;
                about(session.call(&*resume).await?, "goes on.")
            }
            Action::Edit(mut edit) => {
                edit.env = env;
                let summary = session.call(&*edit).await?;
                let words = format!("is edited. Its caps: {}.", show::caps(&summary.plan));
                about(summary, &words)
            }
            Action::Steer(call) => {
                let (summary, round) = steer::send(session, &call).await?;
                about(summary, &format!("will get your message in round {round}."))
            }
            Action::Cancel(id) => about(session.ask(&method::Cancel::new(id)).await?, "has ended."),
            Action::Dismiss(dismiss) => {
                (session.ask(&dismiss).await?, format!("Dismissed {}.", dismiss.finding))
            }
            Action::Drop(id, finding) => {
                let words = format!("Dropped the fix of {finding}.");
                (session.call(&method::DropFix::new(id, finding, env)).await?, words)
            }
            Action::Discard(id) => {
                about(session.ask(&method::Discard::new(id)).await?, "is discarded.")
            }
            Action::Fix(id, finding) => {
                self.fix(id, |call| call.findings = Some(vec![finding])).await?
            }
            Action::FixOwn(id, text) => self.fix(id, |call| call.text = Some(text)).await?,
            Action::Apply(id) => {
                let done = session.ask(&method::Apply::new(id, env)).await?;
                let words = Page::within(usize::MAX, |page| show::applied(page, &done));
                (done.summary, words)
            }
            Action::Undo(id) => {
                let done = session.call(&method::Undo::new(id, env)).await?;
                let words = Page::within(usize::MAX, |page| show::undone(page, &done));
                (done.summary, words)
            }
        })
    }
}
