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
use tokio::signal::unix::SignalKind;
use tokio::sync::mpsc;

use self::link::Link;
use self::message::{Answer, Effect, Message, Query};
use self::model::Model;
use self::screen::Screen;
use crate::terminal::{self, listen};
use crate::{Exit, Result, Session, failed};

/// The size of the message queue, and the most messages handled between two redraws.
const BACKLOG: usize = 256;
/// How long to wait for pending actions on quitting. A cancel waits for the loop's runs to end.
const QUIT_TIMEOUT: Duration = Duration::from_secs(20);

type Calls<'a> = FuturesUnordered<LocalBoxFuture<'a, Message>>;

pub async fn run(session: &Session) -> Result<Exit> {
    let link = Link::new(session);
    // Before entering full-screen mode, so that a failure to connect prints an ordinary error.
    let listing = link.loops().await?;
    let host = session.connector.host().map(Into::into);
    let mut model = Model { host, folder: link.folder(), ..Model::default() };
    model.handle(Message::Answer(Query::Loops, Ok(Answer::Loops(listing.loops))));
    let mut actions = Calls::new();
    let shown = show(session, &link, &mut model, listing.seq, &mut actions).await;
    let finished = finish_actions(session, &mut model, actions).await;
    shown?;
    let exit = finished?;
    session.say(|page| view::exit_message(page, &model))?;
    Ok(exit)
}

/// Completes the actions that are pending when the user quits, and prints their results.
async fn finish_actions(
    session: &Session,
    model: &mut Model,
    mut actions: Calls<'_>,
) -> Result<Exit> {
    if !actions.is_empty() {
        terminal::note("waiting for the daemon's answer; Ctrl-C leaves without it");
    }
    let mut deadline = pin!(tokio::time::sleep(QUIT_TIMEOUT));
    let mut answers = Vec::new();
    while !actions.is_empty() {
        tokio::select! {
            Some(answer) = actions.next() => answers.push(answer),
            Ok(()) = tokio::signal::ctrl_c() => break,
            () = &mut deadline => break,
        }
    }
    let mut exit = Exit::Success;
    for answer in answers {
        model.handle(answer);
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
                        Ok(command) => screen.leave_while(|| editor::run(command))?,
                        Err(error) => Err(error),
                    };
                    // Discard the signals that arrived meanwhile, which were meant for the editor.
                    interrupt = listen(SignalKind::interrupt())?;
                    quit = listen(SignalKind::quit())?;
                    calls.push(std::future::ready(Message::Back(opened)).boxed_local());
                }
                Effect::Suspend => {
                    screen.leave_while(screen::suspend)?;
                    calls.push(std::future::ready(Message::Back(Ok(()))).boxed_local());
                }
                Effect::Redraw => {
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

/// The time until today's cost total resets, which no event announces.
fn until_midnight() -> Duration {
    let now = ZonedDateTime::now();
    let midnight = now.tomorrow().and_then(|tomorrow| tomorrow.start_of_day()).ok();
    let seconds = midnight.map(|time| time.timestamp().as_second() - now.timestamp().as_second());
    seconds.and_then(|seconds| seconds.try_into().ok()).map_or(Duration::MAX, Duration::from_secs)
}
