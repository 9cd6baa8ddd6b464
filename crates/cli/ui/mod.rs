//! The dashboard. `model`, `update`, `keys`, `dialog`, `patch` and `view` are pure; this file,
//! `link`, `screen` and `editor` do the I/O.

mod dialog;
mod editor;
mod keys;
mod link;
mod message;
mod model;
mod patch;
mod screen;
#[cfg(test)]
mod tests;
mod update;
mod view;

use std::pin::pin;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use jiff::ZonedDateTime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use self::link::Link;
use self::message::{Answer, Effect, Message, Query};
use self::model::Model;
use self::screen::Screen;
use crate::exit::Exit;
use crate::session::Session;
use crate::{Result, failed, terminal};

/// Messages that wait their turn. So many are taken in before the screen is drawn again.
const BACKLOG: usize = 256;
/// For the actions that are unanswered on quitting. A cancel waits for the loop's runs to end.
const LAST_WAIT: Duration = Duration::from_secs(20);

type Calls<'a> = FuturesUnordered<LocalBoxFuture<'a, Message>>;

pub async fn run(session: &Session) -> Result<Exit> {
    let link = Link::new(session);
    // Before the screen is taken, so that a daemon that cannot be had is an ordinary error.
    let listing = link.loops().await?;
    let host = session.connector.host().map(Into::into);
    let folder = link.folder();
    let seq = listing.seq;
    let mut model = Model { host, folder, ..Model::default() };
    model.take_in(Message::Answer(Query::Loops, Ok(Answer::Loops(listing.loops))));
    let mut actions = Calls::new();
    let shown = show(session, &link, &mut model, seq, &mut actions).await;
    let settled = settle(session, &mut model, actions).await;
    shown?;
    let exit = settled?;
    session.say(|page| view::farewell(page, &model))?;
    Ok(exit)
}

/// Sees through what the user has asked for, which may not even have been sent yet.
async fn settle(session: &Session, model: &mut Model, mut actions: Calls<'_>) -> Result<Exit> {
    if !actions.is_empty() {
        terminal::note("waiting for the daemon's answer; Ctrl-C leaves without it");
    }
    let mut patience = pin!(tokio::time::sleep(LAST_WAIT));
    let mut answers = Vec::new();
    while !actions.is_empty() {
        tokio::select! {
            Some(answer) = actions.next() => answers.push(answer),
            Ok(()) = tokio::signal::ctrl_c() => break,
            () = &mut patience => break,
        }
    }
    let mut exit = Exit::Success;
    for answer in answers {
        model.take_in(answer);
        match model.notice.take() {
            Some(Ok(words)) => session.say(|page| page.line(words))?,
            Some(Err(error)) => {
                terminal::report(session.format, &error);
                exit = Exit::of_error(&error);
            }
            None => {}
        }
    }
    if !actions.is_empty() {
        let requests = rlctl_engine::count(actions.len(), "request");
        return Err(failed(format!("the daemon has not answered {requests}, and may yet act"))
            .hint("`rlctl status --all` shows where things stand"));
    }
    Ok(exit)
}

async fn show<'a>(
    session: &Session,
    link: &'a Link<'_>,
    model: &mut Model,
    seq: u64,
    actions: &mut Calls<'a>,
) -> Result<()> {
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut quit = listen(SignalKind::quit())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let mut hangup = listen(SignalKind::hangup())?;
    let (sender, mut news) = mpsc::channel(BACKLOG);
    let mut following = pin!(link.follow(seq, sender));
    let mut calls = Calls::new();
    let mut screen = Screen::enter()?;
    let mut message = screen.size()?;
    loop {
        let waiting = std::iter::from_fn(|| news.try_recv().ok()).take(BACKLOG);
        for effect in model.update(std::iter::once(message).chain(waiting)) {
            match effect {
                Effect::Ask(query) => calls.push(link.ask(query).boxed_local()),
                Effect::Act(action) => actions.push(link.act(action).boxed_local()),
                Effect::Locate(place) => {
                    calls.push(link.locate(place).map(Message::Located).boxed_local())
                }
                Effect::Open(place) => {
                    let opened = match editor::command(&session.env, &place) {
                        Ok(command) => screen.step_aside(|| editor::run(command))?,
                        Err(error) => Err(error),
                    };
                    // Those that came meanwhile were typed at the editor.
                    interrupt = listen(SignalKind::interrupt())?;
                    quit = listen(SignalKind::quit())?;
                    calls.push(std::future::ready(Message::Back(opened)).boxed_local());
                }
                Effect::Suspend => {
                    screen.step_aside(screen::suspend)?;
                    calls.push(std::future::ready(Message::Back(Ok(()))).boxed_local());
                }
                Effect::LookAgain => {
                    screen.wipe()?;
                    link.try_again();
                }
                Effect::Quit => return Ok(()),
            }
        }
        screen.draw(model)?;
        message = tokio::select! {
            input = screen.input() => input?,
            Some(message) = calls.next() => message,
            Some(message) = actions.next() => message,
            Some(message) = news.recv() => message,
            () = tokio::time::sleep(until_midnight()) => Message::Refresh,
            Err(error) = &mut following => return Err(error),
            _ = interrupt.recv() => return Ok(()),
            _ = quit.recv() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
            _ = hangup.recv() => return Ok(()),
        };
    }
}

fn listen(kind: SignalKind) -> Result<Signal> {
    signal(kind).map_err(|error| failed(format!("cannot handle signals: {error}")))
}

/// When today's total starts again, which no event announces.
fn until_midnight() -> Duration {
    let now = ZonedDateTime::now();
    let midnight = now.tomorrow().and_then(|tomorrow| tomorrow.start_of_day()).ok();
    let seconds = midnight.map(|time| time.timestamp().as_second() - now.timestamp().as_second());
    seconds.and_then(|seconds| seconds.try_into().ok()).map_or(Duration::MAX, Duration::from_secs)
}
