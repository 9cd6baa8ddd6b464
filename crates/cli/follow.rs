//! Follows a loop until it is done or paused.

use std::time::Duration;

use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use rlctl_client::Update;
use rlctl_protocol::{ErrorKind, EventData, Loop, LoopId, Progress, State, method};
use serde_json::json;

use crate::show::{self, EventPrinter};
use crate::terminal::{self, Format, Page};
use crate::{Exit, Result, Session, last_seen};

/// The time limit for fetching a remote loop's final status, after Ctrl-C or the timeout.
const STATUS_TIMEOUT: Duration = Duration::from_secs(10);

/// What to print while following a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Only a status line, on a terminal.
    Quiet,
    /// The events after this sequence number, as text.
    Text(u64),
    /// Each event as a line of JSON.
    Events,
}

/// Returns the loop's latest status. After Ctrl-C, the timeout or a closed pipe it may be
/// unfinished, or `unverifiable` if its host cannot be reached.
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
    let mut known = LastKnown { latest: summary.into(), is_lost: false };
    let finished = async {
        until_stopped(session, summary, detail, &bar, &mut known).await?;
        session.received(session.client().await?.call_patiently(&status).await?)
    };
    let followed = tokio::select! {
        biased;
        Ok(()) = tokio::signal::ctrl_c() => None,
        finished = finished => Some(finished),
        () = timeout => None,
    };
    bar.finish_and_clear();
    match (followed, session.connector.host()) {
        (Some(finished), _) => finished,
        (None, None) => session.ask(&status).await,
        (None, Some(_)) if known.is_lost => Ok(known.unverifiable(session, summary)),
        (None, Some(_)) => match tokio::time::timeout(STATUS_TIMEOUT, session.ask(&status)).await {
            Ok(Err(error)) if error.kind != ErrorKind::Unverifiable => Err(error),
            Ok(Ok(summary)) => Ok(summary),
            _ => Ok(known.unverifiable(session, summary)),
        },
    }
}

/// The loop's progress and the connection's state, according to the events so far.
struct LastKnown {
    latest: Progress,
    is_lost: bool,
}

impl LastKnown {
    fn unverifiable(&self, session: &Session, summary: &Loop) -> Loop {
        let mut summary = summary.clone();
        summary.round = self.latest.round;
        summary.cost = self.latest.cost;
        last_seen::unverifiable(session, summary)
    }
}

/// Follows the loop, and then prints its result.
pub async fn to_the_end(session: &Session, summary: &Loop) -> Result<Exit> {
    to_the_end_after(session, summary, 0).await
}

/// Like [`to_the_end`], but prints only the events after the sequence number `after_seq`.
pub async fn to_the_end_after(session: &Session, summary: &Loop, after_seq: u64) -> Result<Exit> {
    let detail =
        if session.format == Format::Json { Detail::Quiet } else { Detail::Text(after_seq) };
    let summary = follow(session, summary, detail, None).await?;
    let exit = Exit::of_wait(&summary);
    if exit == Exit::Unfinished {
        session.print(&summary, |page| show::detached(page, &summary))?;
        return Ok(exit);
    }
    let result = session.ask(&method::GetResult::new(summary.id)).await?;
    session.print(&summary, |page| {
        page.blank();
        show::loop_result(page, &result, show::Length::Brief);
    })?;
    Ok(exit)
}

async fn until_stopped(
    session: &Session,
    summary: &Loop,
    detail: Detail,
    bar: &ProgressBar,
    known: &mut LastKnown,
) -> Result<()> {
    if detail == Detail::Quiet && is_stopped(&summary.state) {
        return Ok(());
    }
    let client = session.client().await?;
    let mut printer = EventPrinter::default();
    let mut stopped = is_stopped(&summary.state);
    let mut seen = if detail == Detail::Quiet { summary.seq } else { 0 };
    let mut events = client.events(Some(summary.id), seen);
    // The history may hold pauses and ends from which the loop was resumed.
    while (!stopped || seen < summary.seq) && !terminal::is_closed() {
        let event = match events.next_update().await? {
            Some(Update::Event(event)) => event,
            Some(contact) => {
                known.is_lost = matches!(contact, Update::Lost(_));
                let seq = (detail == Detail::Events).then_some(seen);
                report_connection(session, summary, known, seq, bar)?;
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
            stopped = is_stopped(&now.state);
            known.latest.clone_from(now);
            bar.set_message(show::progress(now, &summary.plan));
        }
        if let Detail::Text(after_seq) = detail {
            // Earlier events are formatted too, so that the printer knows what not to repeat.
            let text = Page::of(|page| printer.print(page, &data));
            if seen > after_seq {
                bar.suspend(|| terminal::print(text.as_bytes()))?;
            }
        }
    }
    Ok(())
}

/// Reports a lost or restored connection. Given the last event's `seq`, also prints a JSON event.
fn report_connection(
    session: &Session,
    summary: &Loop,
    known: &LastKnown,
    seq: Option<u64>,
    bar: &ProgressBar,
) -> Result<()> {
    // A local daemon restarts too quickly for a message to be useful.
    let Some(host) = session.connector.host() else { return Ok(()) };
    let lost = Progress::from(&known.unverifiable(session, summary));
    let now = if known.is_lost { &lost } else { &known.latest };
    bar.set_message(show::progress(now, &summary.plan));
    bar.suspend(|| match now.state {
        State::Unverifiable => report_disconnect(host, summary.id),
        _ => report_reconnect(host),
    });
    let Some(seq) = seq else { return Ok(()) };
    let time = jiff::Timestamp::now().as_second();
    let event =
        json!({"seq": seq, "loop": summary.id, "time": time, "type": "contact", "data": now});
    terminal::print_json(&event)
}

pub fn report_disconnect(host: &str, id: LoopId) {
    terminal::warn(&format!(
        "lost contact with {host}: loop {id} is unverifiable, and goes on there. Reconnecting..."
    ));
}

pub fn report_reconnect(host: &str) {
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

/// Whether a loop in this state has ended or paused.
pub fn is_stopped(state: &State) -> bool {
    matches!(state, State::Done | State::Paused)
}
