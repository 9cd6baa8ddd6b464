//! How the model takes in what happens, and what it then needs to ask.

use rlctl_engine::clip;
use rlctl_protocol::Event;
use rlctl_protocol::method::LogPage;

use super::message::{Answer, Done, Effect, Message, Query, TAIL};
use super::model::{Model, Tab, Transcript};
use crate::Result;

/// The most lines kept of a transcript or a patch.
pub const MAX_LINES: usize = 2000;
const LONGEST_LINE: usize = 2000;
/// A wait for output cannot be called off, and the daemon takes 32 calls at a time from a client.
const MAX_WAITS: usize = 16;

impl Model {
    pub fn update(&mut self, messages: impl IntoIterator<Item = Message>) -> Vec<Effect> {
        let mut effects: Vec<_> =
            messages.into_iter().filter_map(|message| self.handle(message)).collect();
        effects.extend(self.next_queries().into_iter().map(Effect::Ask));
        effects
    }

    pub fn handle(&mut self, message: Message) -> Option<Effect> {
        match message {
            Message::Key(key) => return self.press(key),
            Message::Paste(text) => self.dialog.iter_mut().for_each(|dialog| dialog.paste(&text)),
            Message::Located(Ok(place)) => return Some(Effect::Open(place)),
            Message::Resize(width, height) => self.size = (width, height),
            Message::Refresh | Message::Back(Ok(())) => self.refresh(),
            Message::Contact(has_contact) => {
                self.lost = !has_contact;
                self.connect_error = None;
                self.refresh();
            }
            Message::Unreachable(error) => self.connect_error = Some(error),
            Message::Event(event) => self.on_event(&event),
            Message::Answer(query, answer) => {
                self.queries.in_flight.remove(&query);
                self.receive(query, answer);
            }
            Message::Acted(Ok(Done { summary, words, is_new })) => {
                if is_new {
                    self.choose(summary.id);
                }
                self.store_loop(*summary);
                self.notice = Some(Ok(words));
                self.refresh();
            }
            Message::Acted(Err(error))
            | Message::Back(Err(error))
            | Message::Located(Err(error)) => self.notice = Some(Err(error)),
        }
        None
    }

    pub fn refresh(&mut self) {
        self.queries.due.extend([Query::Loops, Query::Today]);
        self.queries.shown.clear();
    }

    fn on_event(&mut self, event: &Event) {
        let id = event.loop_id;
        let due = &mut self.queries.due;
        // A loop's start or end changes what is left to do about the others of its branch.
        let is_known = self.loops.iter().any(|summary| summary.id == id);
        due.insert(if is_known && !event.is_last() { Query::Status(id) } else { Query::Loops });
        due.insert(Query::LoopResult(id));
        due.extend((event.kind == "run").then_some(Query::Today));
    }

    fn receive(&mut self, query: Query, answer: Result<Answer>) {
        let is_shown = self.needed().contains(&query);
        match (query, answer) {
            (_, Err(error)) if error.is_loss() => self.lost = true,
            (_, Ok(Answer::Loops(loops))) => {
                let chosen = self.chosen;
                self.loops.retain(|old| {
                    Some(old.id) == chosen || loops.iter().any(|new| new.id == old.id)
                });
                loops.into_iter().for_each(|summary| self.store_loop(summary));
                self.chosen = chosen.or(self.loops.first().map(|summary| summary.id));
                self.queries.due.extend(self.today.is_none().then_some(Query::Today));
            }
            (_, Ok(Answer::Today(cost))) => self.today = Some(cost),
            (_, Ok(Answer::Here(place))) => {
                if let Some((dialog, place)) = self.dialog.as_mut().zip(place) {
                    dialog.name_start(&place);
                }
            }
            (_, Ok(Answer::Status(summary))) => self.store_loop(*summary),
            (Query::Loops | Query::Today | Query::Here | Query::Status(_), Err(error)) => {
                self.notice = Some(Err(error));
            }
            _ if !is_shown => {}
            (_, Ok(Answer::LoopResult(mut result))) => {
                // Nothing redraws the screen to keep an age true.
                result.summary.last_output_at = None;
                self.store_loop(result.summary.clone());
                self.detail.result = Some(result);
            }
            (Query::Diff { change, .. }, Ok(Answer::Diff(patch))) => {
                let lines = patch.lines().take(MAX_LINES + 1);
                let patch = lines.map(|line| clip(line, LONGEST_LINE) + "\n").collect();
                self.detail.patch = Some((change, Ok(patch)));
            }
            (Query::Diff { change, .. }, Err(error)) => {
                self.detail.patch = Some((change, Err(error)));
            }
            (query @ Query::Log { run, .. }, Ok(Answer::Log(page))) => {
                self.transcript(run).extend(&page);
                // If the wait returned no new output, repeat the same query.
                self.queries.due.insert(query);
            }
            (Query::Log { run, .. }, Err(error)) => self.transcript(run).end = Some(Err(error)),
            (_, Err(error)) => self.notice = Some(Err(error)),
            (_, Ok(Answer::Diff(_) | Answer::Log(_))) => {}
        }
    }

    fn transcript(&mut self, run: u32) -> &mut Transcript {
        self.detail.transcript.take_if(|transcript| transcript.run != run);
        self.detail.transcript.get_or_insert(Transcript { run, ..Transcript::default() })
    }

    /// What the chosen loop's tab is drawn from.
    fn needed(&self) -> Vec<Query> {
        let Some(id) = self.chosen else { return Vec::new() };
        let detail = &self.detail;
        let more = detail.result.as_ref().and_then(|result| match self.tab {
            Tab::Diff if result.summary.changed => {
                let head = result.summary.head.clone();
                Some(Query::Diff { id, change: detail.chosen_change(), head })
            }
            Tab::Log => {
                let run = detail.chosen_run()?.id;
                let read = detail.transcript.as_ref().filter(|log| log.run == run);
                let offset = read.map(|log| log.offset);
                read.is_none_or(|log| log.end.is_none()).then_some(Query::Log { id, run, offset })
            }
            _ => None,
        });
        std::iter::once(Query::LoopResult(id)).chain(more).collect()
    }

    fn next_queries(&mut self) -> Vec<Query> {
        if self.lost {
            return Vec::new();
        }
        let needed = self.needed();
        let queries = &mut self.queries;
        queries.due.extend(needed.iter().filter(|query| !queries.shown.contains(query)).cloned());
        queries.due.retain(|query| {
            matches!(query, Query::Loops | Query::Today | Query::Here | Query::Status(_))
                || needed.contains(query)
        });
        queries.shown = needed;

        let is_wait = |query: &Query| matches!(query, Query::Log { .. });
        let may_wait = queries.in_flight.iter().filter(|query| is_wait(query)).count() < MAX_WAITS;
        let fresh = queries.due.difference(&queries.in_flight);
        let asked: Vec<_> = fresh.filter(|query| may_wait || !is_wait(query)).cloned().collect();
        queries.due.retain(|query| !asked.contains(query));
        queries.in_flight.extend(asked.iter().cloned());
        asked
    }
}

impl Transcript {
    fn extend(&mut self, page: &LogPage) {
        self.lines.extend(page.text.lines().map(|line| clip(line, LONGEST_LINE)));
        let excess = self.lines.len().saturating_sub(MAX_LINES);
        self.lines.drain(..excess);
        self.is_cut |= excess > 0 || (self.offset == 0 && page.offset > TAIL);
        self.end = (!page.running && page.offset == self.offset).then_some(Ok(()));
        self.offset = page.offset;
    }
}
