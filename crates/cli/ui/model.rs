//! All that the dashboard knows, and what is chosen on it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use rlctl_protocol::{Cost, Error, Finding, Loop, LoopId, LoopResult, Run, RunStatus, State};

use super::dialog::Dialog;
use super::message::{Change, Query};
use crate::Result;
use crate::show::Group;

#[derive(Debug, Default)]
pub struct Model {
    pub size: (u16, u16),
    /// `None` for this machine.
    pub host: Option<String>,
    /// Where the dashboard was opened, and so where a new loop starts.
    pub folder: String,
    /// Contact with the daemon is lost.
    pub lost: bool,
    /// Why the last attempt to reconnect failed.
    pub connect_error: Option<Error>,
    /// In the order of the screen.
    pub loops: Vec<Loop>,
    pub today: Option<Cost>,
    pub chosen: Option<LoopId>,
    pub tab: Tab,
    /// The arrows move within the chosen loop, and not between loops.
    pub inside: bool,
    pub detail: Detail,
    pub dialog: Option<Dialog>,
    /// Stays until the next key.
    pub notice: Option<Result<String>>,
    pub queries: Queries,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::VariantArray)]
pub enum Tab {
    #[default]
    Summary,
    Findings,
    Rounds,
    Diff,
    Log,
}

/// What belongs to the chosen loop.
#[derive(Debug, Default)]
pub struct Detail {
    pub result: Option<Box<LoopResult>>,
    pub finding: Option<String>,
    pub change: Change,
    /// `None` follows the loop from run to run.
    pub run: Option<u32>,
    /// The first line shown. `None` is the tab's own place: its top, its end or the chosen finding.
    pub scroll: Option<usize>,
    pub patch: Option<(Change, Result<String>)>,
    pub transcript: Option<Transcript>,
}

#[derive(Debug, Default)]
pub struct Transcript {
    pub run: u32,
    pub lines: VecDeque<String>,
    pub offset: u64,
    /// Whether `lines` lacks the start of the transcript.
    pub is_cut: bool,
    /// Set once there is no more to read.
    pub end: Option<Result<()>>,
}

#[derive(Debug, Default)]
pub struct Queries {
    /// Queries to send. Each waits for an identical one in flight, so many events cost two calls.
    pub due: BTreeSet<Query>,
    pub in_flight: BTreeSet<Query>,
    /// Those that the chosen loop's tab needed last.
    pub shown: Vec<Query>,
}

impl Model {
    pub fn current(&self) -> Option<&Loop> {
        self.loops.iter().find(|summary| Some(summary.id) == self.chosen)
    }

    pub fn choose(&mut self, id: LoopId) {
        if self.chosen.replace(id) != Some(id) {
            self.detail = Detail::default();
            self.queries.shown.clear();
        }
    }

    /// Stores a loop's status. Replies can arrive out of order, so an older one is ignored.
    pub fn store_loop(&mut self, summary: Loop) {
        match self.loops.iter_mut().find(|known| known.id == summary.id) {
            Some(known) if known.seq > summary.seq => {}
            Some(known) => *known = summary,
            None => self.loops.push(summary),
        }
        self.loops.sort_by_key(|summary| (Group::of(summary), Reverse(summary.id)));
    }

    /// Whether the loop may have changed while the connection was lost.
    pub fn is_unverifiable(&self, summary: &Loop) -> bool {
        self.lost && summary.state != State::Done
    }
}

impl Detail {
    pub fn findings(&self) -> &[Finding] {
        self.result.as_ref().map_or(&[], |result| &result.findings)
    }

    pub fn runs(&self) -> &[Run] {
        self.result.as_ref().map_or(&[], |result| &result.runs)
    }

    pub fn chosen_finding(&self) -> Option<&Finding> {
        let named =
            self.findings().iter().find(|finding| Some(&finding.id) == self.finding.as_ref());
        named.or(self.findings().first())
    }

    pub fn chosen_run(&self) -> Option<&Run> {
        let runs = self.runs();
        let named = runs.iter().find(|run| Some(run.id) == self.run);
        let live = runs.iter().find(|run| run.status == RunStatus::Running);
        named
            .or(live)
            .or(runs.iter().rfind(|run| run.agent.is_some() || run.error.is_some()))
            .or(runs.last())
    }

    /// The whole, and then each fix or each round that changed a file.
    pub fn changes(&self) -> Vec<Change> {
        let mut changes = vec![Change::All];
        let Some(result) = &self.result else { return changes };
        for fix in result.fixes.iter().map(|fix| Change::Fix(fix.finding.clone())) {
            if !changes.contains(&fix) {
                changes.push(fix);
            }
        }
        let rounds = result.rounds.iter().filter(|round| {
            round.turn.as_ref().is_some_and(|turn| turn.end.is_some() && !turn.files.is_empty())
        });
        changes.extend(rounds.map(|round| Change::Round(round.number)));
        changes
    }

    /// A fix that was dropped is no longer there to be shown.
    pub fn chosen_change(&self) -> Change {
        self.changes().into_iter().find(|change| *change == self.change).unwrap_or_default()
    }
}
