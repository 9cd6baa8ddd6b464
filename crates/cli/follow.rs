//! Follows a loop until it is done or paused.

use std::time::Duration;

use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use rlctl_client::Update;
use rlctl_protocol::{ErrorKind, EventData, Loop, LoopId, Progress, State, method};
use serde_json::json;

use crate::exit::Exit;
use crate::session::Session;
use crate::show::{self, Narrator};
use crate::terminal::{self, Format, Page};
use crate::{Result, last_seen};

/// For the last look at a remote loop, after Ctrl-C or the timeout.
const LAST_LOOK: Duration = Duration::from_secs(10);

/// What is printed on the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Only a status line, on a terminal.
    Quiet,
    /// The events after this one, in words.
    Story(u64),
    /// Each event as a line of JSON.
    Events,
}

/// Returns the loop as it then is. It is still going after Ctrl-C, the timeout or a closed pipe, and
/// `unverifiable` if its host is then out of reach.
pub async fn follow(
    session: &Session,
    summary: &Loop,
    detail: Detail,
    timeout: Option<Duration>,
) -> Result<Loop> {
    let bar =
        spinner(session, Duration::try_from_secs_f64(summary.running_seconds).unwrap_or_default());
    bar.set_message(show::progress(&summary.into(), &summary.plan));
    let timeout = tokio::time::sleep(timeout.unwrap_or(Duration::MAX));
    let status = method::Status::new(summary.id);
    let mut heard = Heard { latest: summary.into(), is_lost: false };
    let rested = async {
        until_rest(session, summary, detail, &bar, &mut heard).await?;
        session.received(session.client().await?.call_patiently(&status).await?)
    };
    let followed = tokio::select! {
        biased;
        Ok(()) = tokio::signal::ctrl_c() => None,
        rested = rested => Some(rested),
        () = timeout => None,
    };
    bar.finish_and_clear();
    match (followed, session.connector.host()) {
        (Some(rested), _) => rested,
        (None, None) => session.ask(&status).await,
        (None, Some(_)) if heard.is_lost => Ok(heard.unverifiable(session, summary)),
        (None, Some(_)) => match tokio::time::timeout(LAST_LOOK, session.ask(&status)).await {
            Ok(Err(error)) if error.kind != ErrorKind::Unverifiable => Err(error),
            Ok(Ok(summary)) => Ok(summary),
            _ => Ok(heard.unverifiable(session, summary)),
        },
    }
}

/// What the events have said so far.
struct Heard {
    latest: Progress,
    is_lost: bool,
}

impl Heard {
    fn unverifiable(&self, session: &Session, summary: &Loop) -> Loop {
        let mut summary = summary.clone();
        summary.round = self.latest.round;
        summary.cost = self.latest.cost;
        last_seen::unverifiable(session, summary)
    }
}

/// Follows the loop, and then gives its account.
pub async fn to_the_end(session: &Session, summary: &Loop) -> Result<Exit> {
    onwards(session, summary, 0).await
}

/// Like [`to_the_end`], without telling what happened up to the event `told`.
pub async fn onwards(session: &Session, summary: &Loop, told: u64) -> Result<Exit> {
    let detail = if session.format == Format::Json { Detail::Quiet } else { Detail::Story(told) };
    let summary = follow(session, summary, detail, None).await?;
    let exit = Exit::of_wait(&summary);
    if exit == Exit::StillGoing {
        session.print(&summary, |page| show::detached(page, &summary))?;
        return Ok(exit);
    }
    let result = session.ask(&method::GetResult::new(summary.id)).await?;
    session.print(&summary, |page| {
        page.blank();
        show::account(page, &result, show::Length::Brief);
    })?;
    Ok(exit)
}

async fn until_rest(
    session: &Session,
    summary: &Loop,
    detail: Detail,
    bar: &ProgressBar,
    heard: &mut Heard,
) -> Result<()> {
    let at_rest = |state: &State| matches!(state, State::Done | State::Paused);
    if detail == Detail::Quiet && at_rest(&summary.state) {
        return Ok(());
    }
    let client = session.client().await?;
    let mut narrator = Narrator::default();
    let mut resting = at_rest(&summary.state);
    let mut seen = if detail == Detail::Quiet { summary.seq } else { 0 };
    let mut events = client.events(Some(summary.id), seen);
    // The history may hold pauses and ends from which the loop was resumed.
    while (!resting || seen < summary.seq) && !terminal::is_closed() {
        let event = match events.next_update().await? {
            Some(Update::Event(event)) => event,
            Some(contact) => {
                heard.is_lost = matches!(contact, Update::Lost(_));
                tell_of_contact(
                    session,
                    summary,
                    heard,
                    (detail == Detail::Events).then_some(seen),
                    bar,
                )?;
                continue;
            }
            None => {
                events = client.events(Some(summary.id), seen);
                continue;
            }
        };
        seen = event.seq;
        let event = session.received(event)?;
        if detail == Detail::Events {
            terminal::print_json(&event)?;
        }
        let Some(data) = event.parsed() else { continue };
        if let EventData::Progress(now) | EventData::Ended(now) = &data
            && seen > summary.seq
        {
            resting = at_rest(&now.state);
            heard.latest.clone_from(now);
            bar.set_message(show::progress(now, &summary.plan));
        }
        if let Detail::Story(told) = detail {
            // The narrator hears the past too, so that it repeats none of it.
            let text = Page::of(|page| narrator.tell(page, &data));
            if seen > told {
                bar.suspend(|| terminal::print(text.as_bytes()))?;
            }
        }
    }
    Ok(())
}

/// With the `seq` of the last event, it is told as an event too.
fn tell_of_contact(
    session: &Session,
    summary: &Loop,
    heard: &Heard,
    seq: Option<u64>,
    bar: &ProgressBar,
) -> Result<()> {
    // A local daemon that crashed is back before anyone could read of it.
    let Some(host) = session.connector.host() else { return Ok(()) };
    let lost = Progress::from(&heard.unverifiable(session, summary));
    let now = if heard.is_lost { &lost } else { &heard.latest };
    bar.set_message(show::progress(now, &summary.plan));
    bar.suspend(|| match now.state {
        State::Unverifiable => tell_of_loss(host, summary.id),
        _ => tell_of_return(host),
    });
    let Some(seq) = seq else { return Ok(()) };
    let time = jiff::Timestamp::now().as_second();
    terminal::print_json(
        &json!({"seq": seq, "loop": summary.id, "time": time, "type": "contact", "data": now}),
    )
}

pub fn tell_of_loss(host: &str, id: LoopId) {
    terminal::warn(&format!(
        "lost contact with {host}: loop {id} is unverifiable, and goes on there. Reconnecting..."
    ));
}

pub fn tell_of_return(host: &str) {
    terminal::note(&format!("back in contact with {host}"));
}

/// A line with a clock, on a terminal only.
pub fn spinner(session: &Session, elapsed: Duration) -> ProgressBar {
    let term = Term::stdout();
    if session.format == Format::Json || !term.is_term() || console::is_dumb() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed_precise:.dim} {wide_msg}");
    let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::term(term, 20))
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        .with_elapsed(elapsed);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
