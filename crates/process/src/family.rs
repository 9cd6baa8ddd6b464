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

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_millis(500);
/// Between scans, when there is no event to wait for.
const RESCAN: Duration = Duration::from_millis(10);
/// KILL does not end a process of another user, or one stuck in the kernel.
const PATIENCE: Duration = Duration::from_secs(30);

/// The start record: what it takes to find a run's processes without its shim.
#[derive(Serialize, Deserialize)]
pub(crate) struct Origin {
    /// Identities mean nothing in another boot.
    pub(crate) boot: String,
    pub(crate) marker: String,
    /// Its pid is also the id of the run's first session.
    pub(crate) shim: Identity,
    pub(crate) program: Option<Identity>,
}

impl Origin {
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
pub(crate) fn end_leftovers(origin: &Origin) -> Result<(), Survivors> {
    end_by_polling(Family::new(origin))
}

/// Ends one process and those that descend from it, as far as that can be done.
pub(crate) fn end_with_descendants(process: Identity) {
    let shim_session = process.pid();
    let members = HashSet::from([process]);
    let family = Family { marker: None, shim_session, members, sessions: HashSet::new() };
    let _ = end_by_polling(family);
}

fn end_by_polling(mut family: Family) -> Result<(), Survivors> {
    // They are not our children, so their deaths send no signal. And one scan is not enough:
    // in the middle of an exec, a process shows no environment, and so no marker.
    family.end(|family, limit| {
        let began = Instant::now();
        loop {
            let seemed_gone = family.is_gone();
            if !seemed_gone && began.elapsed() >= limit {
                return false;
            }
            thread::sleep(RESCAN);
            if seemed_gone && family.is_gone() {
                return true;
            }
        }
    })
}

/// The processes of a run, remembered from scan to scan because the evidence dies with them.
pub(crate) struct Family {
    marker: Option<String>,
    shim_session: Pid,
    members: HashSet<Identity>,
    sessions: HashSet<Pid>,
}

impl Family {
    fn new(origin: &Origin) -> Self {
        Self {
            marker: Some(origin.marker.clone()),
            shim_session: origin.shim.pid(),
            members: origin.program.iter().chain([&origin.shim]).cloned().collect(),
            sessions: HashSet::new(),
        }
    }

    /// For the shim itself, which has no use for the marker if orphans remain its descendants.
    pub(crate) fn under_shim(origin: &Origin) -> Self {
        let family = Self::new(origin);
        Self { marker: family.marker.filter(|_| !os::ADOPTS_ORPHANS), ..family }
    }

    /// Sends TERM, then KILL until no member is left. `gone_within` waits for that for about
    /// as long as it is told, and returns whether it came about.
    pub(crate) fn end(
        &mut self,
        mut gone_within: impl FnMut(&mut Self, Duration) -> bool,
    ) -> Result<(), Survivors> {
        if gone_within(self, Duration::ZERO) {
            return Ok(());
        }
        // A suspended process acts on TERM only when continued.
        self.signal(&[Signal::SIGTERM, Signal::SIGCONT]);
        if gone_within(self, GRACE) {
            return Ok(());
        }
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            self.signal(&[Signal::SIGKILL]);
            if gone_within(self, RESCAN) {
                return Ok(());
            }
        }
        Err(Survivors)
    }

    pub(crate) fn is_gone(&mut self) -> bool {
        self.scan().is_ok_and(|scan| scan.members.iter().all(|member| member.dead))
    }

    /// Brings the family up to date. The calling process is never reported as a member.
    pub(crate) fn scan(&mut self) -> io::Result<Scan> {
        let table = os::processes()?;
        let marked = self.marker.as_deref().map(os::marked_with).transpose()?.unwrap_or_default();
        let mut pids = self.recognise(&table, &marked);
        pids.remove(&Pid::this());
        let (members, others) = table.into_iter().partition(|p| pids.contains(&p.id.pid()));
        Ok(Scan { members, others })
    }

    /// Applies the module's rules to `table`, until they find nobody new.
    fn recognise(&mut self, table: &[Process], marked: &HashSet<Pid>) -> HashSet<Pid> {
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

    /// Failures are not reported: what counts is whether the members are gone afterwards.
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

    fn family() -> Family {
        Family::new(&Origin {
            boot: String::new(),
            marker: String::new(),
            shim: identity(SHIM, "then"),
            program: Some(identity(PROGRAM, "then")),
        })
    }

    fn members(family: &mut Family, table: &[Process], marked: &[i32]) -> Vec<i32> {
        let marked = marked.iter().copied().map(Pid::from_raw).collect();
        let mut pids =
            Vec::from_iter(family.recognise(table, &marked).into_iter().map(Pid::as_raw));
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
        assert_eq!(members(&mut family(), &table, &[]), [5, 6, 7, PROGRAM]);
    }

    #[test]
    fn reused_pids_and_session_ids_prove_nothing() {
        let table = [process(PROGRAM, "later", 1, SHIM), process(12, "later", PROGRAM, SHIM)];
        assert!(members(&mut family(), &table, &[]).is_empty());
    }

    #[test]
    fn a_marked_worker_does_not_incriminate_its_server() {
        let table = [process(3, "earlier", 1, 3), process(20, "later", 3, 3)];
        assert_eq!(members(&mut family(), &table, &[20]), [20]);
    }

    #[test]
    fn a_session_is_remembered_until_it_is_empty() {
        let mut family = family();
        members(&mut family, &[process(PROGRAM, "then", 1, SHIM)], &[]);
        assert_eq!(members(&mut family, &[process(12, "later", 1, SHIM)], &[]), [12]);
        members(&mut family, &[], &[]);
        assert!(members(&mut family, &[process(13, "later", 1, SHIM)], &[]).is_empty());
    }
}
