//! The dashboard's calls to the daemon, and the events that come from it.

use std::convert::Infallible;
use std::time::Duration;

use rlctl_protocol::{Loop, State, method};
use tokio::sync::{Notify, mpsc};

use super::message::{Action, Answer, Change, Done, Message, Place, Query, TAIL, is_loss};
use crate::commands::status;
use crate::session::Session;
use crate::terminal::Page;
use crate::{Result, invalid, show};

/// Of the loops that have ended, the latest so many are listed.
const LISTED: u32 = 50;
/// Between tries to regain contact. It doubles from the one to the other.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Link<'a> {
    session: &'a Session,
    /// A call has found contact lost, which the stream of events may not have.
    lost: Notify,
}

impl<'a> Link<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self { session, lost: Notify::new() }
    }

    pub async fn loops(&self) -> Result<method::Listing> {
        let mut list = self.session.list_here();
        (list.cwd, list.limit) = (None, Some(LISTED));
        status::fetch(self.session, list).await
    }

    /// Sends every event after `seq`, and each loss and return of contact.
    pub async fn follow(&self, mut seq: u64, news: mpsc::Sender<Message>) -> Result<Infallible> {
        let client = self.session.client().await?;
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
                    Err(error) if !is_loss(&error) => return Err(error),
                    _ => break,
                };
                seq = event.seq;
                news.send(Message::Event(event)).await.ok();
            }
            news.send(Message::Contact(false)).await.ok();
            let mut pause = FIRST_PAUSE;
            while self.session.ask(&method::Hello::new()).await.is_err() {
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            news.send(Message::Contact(true)).await.ok();
        }
    }

    pub async fn ask(&self, query: Query) -> Message {
        let answer = self.answer(query.clone()).await;
        if answer.as_ref().is_err_and(is_loss) {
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
            Query::Status(id) => {
                Answer::Status(session.ask(&method::Status::new(id)).await?.into())
            }
            Query::Account(id) => {
                Answer::Account(session.ask(&method::GetResult::new(id)).await?.into())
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
                (logs.offset, logs.wait) = (offset, offset.map(|_| true));
                logs.tail = offset.is_none().then_some(TAIL);
                Answer::Log(session.ask(&logs).await?)
            }
        })
    }

    /// Or the user would edit another branch's file, at a line that means nothing there.
    pub async fn locate(&self, place: Place) -> Result<Place> {
        if let Some(host) = self.session.connector.host() {
            return Err(invalid(format!("{} is on {host}, where your editor is not", place.file))
                .hint("run `rlctl ui` there to open it"));
        }
        let Some(branch) = &place.branch else { return Ok(place) };
        let mut list = self.session.list_here();
        (list.cwd, list.here, list.limit) =
            (Some(place.checkout.clone().into()), Some(true), Some(1));
        if self.session.ask(&list).await?.loops.iter().any(|it| it.branch == place.branch) {
            return Ok(place);
        }
        Err(invalid(format!("{branch} is not checked out in {}", place.checkout))
            .hint("switch to it there first"))
    }

    pub async fn act(&self, action: Action) -> Message {
        let is_new = matches!(action, Action::Start(_));
        let done = self.perform(action).await;
        Message::Acted(done.map(|(it, words)| Done { it: it.into(), words, is_new }))
    }

    async fn perform(&self, action: Action) -> Result<(Loop, String)> {
        let (session, env) = (self.session, self.session.env.clone());
        let said = |it: Loop, words: &str| {
            let words = format!("{} {words}", show::name(&it));
            (it, words)
        };
        Ok(match action {
            Action::Start(options) => {
                let mut start = method::Start::new(session.cwd.clone(), env, *options);
                start.request_id = Some(uuid::Uuid::new_v4().to_string());
                let it = session.ask(&start).await?;
                let warnings = it.plan.warnings.iter().map(|it| format!("\nwarning: {it}"));
                let words = format!("has started.{}", warnings.collect::<String>());
                said(it, &words)
            }
            Action::Pause(pause) => match session.ask(&pause).await? {
                it if it.state == State::Paused => said(it, "is paused."),
                it => said(it, "will pause once the work in hand is done. `P` stops that too."),
            },
            Action::Resume(mut resume) => {
                resume.env = env;
                said(session.call(&*resume).await?, "goes on.")
            }
            Action::Edit(mut edit) => {
                edit.env = env;
                let it = session.call(&*edit).await?;
                let words = format!("is edited. Its caps: {}.", show::caps(&it.plan));
                said(it, &words)
            }
            Action::Steer(steer) => {
                let it = session.call(&steer).await?;
                let words = format!("will be told in round {}.", it.round + 1);
                said(it, &words)
            }
            Action::Cancel(id) => said(session.ask(&method::Cancel::new(id)).await?, "has ended."),
            Action::Dismiss(dismiss) => {
                (session.ask(&dismiss).await?, format!("Dismissed {}.", dismiss.finding))
            }
            Action::Drop(id, finding) => {
                let words = format!("Dropped the fix of {finding}.");
                (session.call(&method::DropFix::new(id, finding, env)).await?, words)
            }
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
