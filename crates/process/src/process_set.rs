//! Finding and ending the processes that belong to a run.
//!
//! A pid alone proves nothing, since pids are reused. A process belongs to the run if
//!
//! - its pid and start time are those of a known member,
//! - its environment carries the run's marker,
//! - its parent belongs to the run, or
//! - its session is the run's: one that a member leads, or the shim's while a member is in it.

use std::collections::HashSet;
use std::io;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::os::{self, Identity, Process};

/// The time between SIGTERM and SIGKILL.
const TERM_GRACE: Duration = Duration::from_millis(500);
/// The time between scans, when there is no event to wait for.
const SCAN_INTERVAL: Duration = Duration::from_millis(10);
/// How long to retry SIGKILL. It cannot end another user's process, or one stuck in the kernel.
const KILL_TIMEOUT: Duration = Duration::from_secs(30);

/// The information needed to find a run's processes after its shim has died.
#[derive(Serialize, Deserialize)]
pub(crate) struct StartRecord {
    /// The boot id. Pids and start times are valid only within one boot.
    pub(crate) boot: String,
    pub(crate) marker: String,
    /// Its pid is also the id of the run's first session.
    pub(crate) shim: Identity,
    pub(crate) program: Option<Identity>,
}

impl StartRecord {
    pub(crate) fn of_this_shim() -> io::Result<Self> {
        Ok(Self {
            boot: os::boot_id()?,
            marker: Uuid::new_v4().to_string(),
            shim: os::identify(Pid::this())?,
            program: None,
        })
    }
}

/// Some processes could not be ended.
pub(crate) struct Survivors;

/// Ends the processes of a run whose shim died in this boot.
pub(crate) fn end_leftovers(start_record: &StartRecord) -> Result<(), Survivors> {
    end_by_polling(ProcessSet::new(start_record))
}

/// Ends one process and those that descend from it, as far as that can be done.
pub(crate) fn end_with_descendants(process: Identity) {
    let shim_session = process.pid();
    let members = HashSet::from([process]);
    let process_set = ProcessSet { marker: None, shim_session, members, sessions: HashSet::new() };
    let _ = end_by_polling(process_set);
}

fn end_by_polling(mut process_set: ProcessSet) -> Result<(), Survivors> {
    // These processes are not our children, so there is no SIGCHLD to wait for. Two scans must
    // agree, because during an exec a process shows no environment, and so no marker.
    process_set.end(|process_set, limit| {
        let began = Instant::now();
        loop {
            let seemed_gone = process_set.is_gone();
            if !seemed_gone && began.elapsed() >= limit {
                return false;
            }
            thread::sleep(SCAN_INTERVAL);
            if seemed_gone && process_set.is_gone() {
                return true;
            }
        }
    })
}

/// The processes of a run. Members are remembered between scans, because a process that exits no
/// longer links its children to the run.
pub(crate) struct ProcessSet {
    marker: Option<String>,
    shim_session: Pid,
    members: HashSet<Identity>,
    sessions: HashSet<Pid>,
}

impl ProcessSet {
    fn new(start_record: &StartRecord) -> Self {
        Self {
            marker: Some(start_record.marker.clone()),
            shim_session: start_record.shim.pid(),
            members: start_record.program.iter().chain([&start_record.shim]).cloned().collect(),
            sessions: HashSet::new(),
        }
    }

    /// For use in the shim. If the shim adopts orphans, they remain its descendants, so the marker
    /// is not needed.
    pub(crate) fn under_shim(start_record: &StartRecord) -> Self {
        let process_set = Self::new(start_record);
        Self { marker: process_set.marker.filter(|_| !os::ADOPTS_ORPHANS), ..process_set }
    }

    /// Sends TERM, then KILL until no member is left. `gone_within` must wait up to the given time
    /// for all members to exit, and return whether they did.
    pub(crate) fn end(
        &mut self,
        mut gone_within: impl FnMut(&mut Self, Duration) -> bool,
    ) -> Result<(), Survivors> {
        if gone_within(self, Duration::ZERO) {
            return Ok(());
        }
        // A suspended process acts on TERM only when continued.
        self.signal(&[Signal::SIGTERM, Signal::SIGCONT]);
        if gone_within(self, TERM_GRACE) {
            return Ok(());
        }
        let began = Instant::now();
        while began.elapsed() < KILL_TIMEOUT {
            self.signal(&[Signal::SIGKILL]);
            if gone_within(self, SCAN_INTERVAL) {
                return Ok(());
            }
        }
        Err(Survivors)
    }

    pub(crate) fn is_gone(&mut self) -> bool {
        self.scan().is_ok_and(|scan| scan.members.iter().all(|member| member.dead))
    }

    /// Updates the set from the process table. The calling process is never reported as a member.
    pub(crate) fn scan(&mut self) -> io::Result<Scan> {
        let table = os::processes()?;
        let marked = self.marker.as_deref().map(os::marked_with).transpose()?.unwrap_or_default();
        let mut pids = self.find_members(&table, &marked);
        pids.remove(&Pid::this());
        let (members, others) = table.into_iter().partition(|p| pids.contains(&p.id.pid()));
        Ok(Scan { members, others })
    }

    /// Applies the rules in the module's doc to `table` repeatedly, until they find no new member.
    fn find_members(&mut self, table: &[Process], marked: &HashSet<Pid>) -> HashSet<Pid> {
        // The id of a session is free for reuse once the session is empty.
        self.sessions.retain(|&session| table.iter().any(|process| process.session == session));
        let mut pids = HashSet::new();
        loop {
            let found = pids.len();
            for process in table {
                let pid = process.id.pid();
                let belongs = self.members.contains(&process.id)
                    || marked.contains(&pid)
                    || pids.contains(&process.parent)
                    || self.sessions.contains(&process.session);
                if belongs && pids.insert(pid) {
                    self.members.insert(process.id.clone());
                    // Any other session may be that of a server which the run only talked to.
                    if [pid, self.shim_session].contains(&process.session) {
                        self.sessions.insert(process.session);
                    }
                }
            }
            if pids.len() == found {
                return pids;
            }
        }
    }

    /// Errors are ignored, since the caller checks afterwards whether the members are gone.
    fn signal(&mut self, signals: &[Signal]) {
        let Ok(Scan { members, others }) = self.scan() else { return };
        let shared_groups: HashSet<Pid> = others.iter().map(|other| other.group).collect();
        let mut signalled_groups = HashSet::new();
        for member in members {
            // A signal to a group also reaches what was forked since the scan, which is the only
            // way to catch a process that keeps forking and exiting.
            if shared_groups.contains(&member.group) || member.group.as_raw() <= 1 {
                for &signal in signals {
                    let _ = kill(member.id.pid(), signal);
                }
            } else if signalled_groups.insert(member.group) {
                for &signal in signals {
                    let _ = killpg(member.group, signal);
                }
            }
        }
    }
}

/// The process table, split by membership.
pub(crate) struct Scan {
    members: Vec<Process>,
    others: Vec<Process>,
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHIM: i32 = 10;
    const PROGRAM: i32 = 11;

    fn identity(pid: i32, start: &str) -> Identity {
        Identity { pid, start: start.into() }
    }

    fn process(pid: i32, start: &str, parent: i32, session: i32) -> Process {
        let [parent, session] = [parent, session].map(Pid::from_raw);
        Process { id: identity(pid, start), parent, group: session, session, dead: false }
    }

    fn process_set() -> ProcessSet {
        ProcessSet::new(&StartRecord {
            boot: String::new(),
            marker: String::new(),
            shim: identity(SHIM, "then"),
            program: Some(identity(PROGRAM, "then")),
        })
    }

    fn members(process_set: &mut ProcessSet, table: &[Process], marked: &[i32]) -> Vec<i32> {
        let marked = marked.iter().copied().map(Pid::from_raw).collect();
        let mut pids =
            Vec::from_iter(process_set.find_members(table, &marked).into_iter().map(Pid::as_raw));
        pids.sort_unstable();
        pids
    }

    #[test]
    fn membership_spreads_by_parent_and_session_in_any_order() {
        let table = [
            process(5, "later", 1, 6),
            process(6, "later", PROGRAM, 6),
            process(7, "later", 1, SHIM),
            process(8, "later", 1, 8),
            process(PROGRAM, "then", 1, SHIM),
        ];
        assert_eq!(members(&mut process_set(), &table, &[]), [5, 6, 7, PROGRAM]);
    }

    #[test]
    fn reused_pids_and_session_ids_prove_nothing() {
        let table = [process(PROGRAM, "later", 1, SHIM), process(12, "later", PROGRAM, SHIM)];
        assert!(members(&mut process_set(), &table, &[]).is_empty());
    }

    #[test]
    fn the_parent_of_a_marked_process_is_not_a_member() {
        let table = [process(3, "earlier", 1, 3), process(20, "later", 3, 3)];
        assert_eq!(members(&mut process_set(), &table, &[20]), [20]);
    }

    #[test]
    fn a_session_is_remembered_until_it_is_empty() {
        let mut process_set = process_set();
        members(&mut process_set, &[process(PROGRAM, "then", 1, SHIM)], &[]);
        assert_eq!(members(&mut process_set, &[process(12, "later", 1, SHIM)], &[]), [12]);
        members(&mut process_set, &[], &[]);
        assert!(members(&mut process_set, &[process(13, "later", 1, SHIM)], &[]).is_empty());
    }
}
