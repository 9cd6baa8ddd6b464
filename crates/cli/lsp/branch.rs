//! Follows the loop of the branch that is checked out, through any restart of the daemon.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use rlctl_client::{Client, Update as Received};
use rlctl_engine::Sha;
use rlctl_git::Checkout;
use rlctl_protocol::{Loop, LoopResult, State, method};
use tokio::sync::{Notify, mpsc};

use crate::{Result, Session, terminal};

/// How often the socket is tried while no daemon runs.
const CONNECT_INTERVAL: Duration = Duration::from_secs(1);
/// The wait after an event, so that a burst of them causes one read.
const BURST_TIME: Duration = Duration::from_millis(50);
const RECENT_LOOPS: u32 = 20;
pub const MAX_FILE_BYTES: usize = 8 << 20;

pub enum Update {
    /// `has_new_events` says that something has happened to the loop since the last update.
    Loop {
        shown: Box<Shown>,
        has_new_events: bool,
    },
    NoLoop,
    NoDaemon,
}

pub struct Shown {
    pub result: LoopResult,
    /// The files of the checkout that findings name, by those names.
    pub files: BTreeMap<String, File>,
}

pub struct File {
    pub real_path: PathBuf,
    /// The text in which the findings' lines count, if git still has it.
    pub reviewed_text: Option<String>,
}

/// The top of the checkout, or else the editor's folder.
pub fn root(session: &Session) -> PathBuf {
    session.checkout().map_or_else(|_| session.cwd.clone(), |checkout| checkout.root)
}

/// Sends an update whenever the loop changes. It starts no daemon.
pub async fn follow(session: &Session, updates: mpsc::UnboundedSender<Update>) -> Infallible {
    let checkout = session.checkout().ok();
    let head_moved = Arc::new(Notify::new());
    let _watcher = checkout.as_ref().and_then(|checkout| {
        let watcher = watch_head(checkout.git_dir(), head_moved.clone());
        let warn =
            |error: &_| terminal::warn(&format!("a switch of branch may be missed: {error}"));
        watcher.inspect_err(warn).ok()
    });
    let mut follower = Follower {
        session,
        checkout,
        updates,
        head_moved,
        last_seen: LastSeen::Nothing,
        branch: None,
    };
    let connector = session.connector.clone().without_restarts();
    loop {
        let now = jiff::Timestamp::now().as_second();
        if let Ok(Some(client)) = connector.connect_if_running().await {
            let Err(error) = follower.follow_daemon(&client).await;
            terminal::warn(&error.message);
            follower.send(Update::NoDaemon);
        } else if let LastSeen::Nothing = follower.last_seen {
            follower.last_seen = LastSeen::NoDaemonAt(now);
        }
        tokio::select! {
            () = tokio::time::sleep(CONNECT_INTERVAL) => {}
            // With no daemon, nothing can say which loop another branch has.
            () = follower.head_moved.notified() => if follower.has_switched_branch() {
                follower.send(Update::NoLoop);
                follower.send(Update::NoDaemon);
            },
        }
    }
}

struct Follower<'a> {
    session: &'a Session,
    checkout: Option<Checkout>,
    updates: mpsc::UnboundedSender<Update>,
    head_moved: Arc<Notify>,
    last_seen: LastSeen,
    /// The branch of the last loop that was shown.
    branch: Option<String>,
}

/// What was last seen of the daemon. It separates a loop's new events from those that happened
/// before the editor opened.
enum LastSeen {
    Nothing,
    /// In Unix seconds. A short loop can end before the new daemon is found.
    NoDaemonAt(i64),
    /// The daemon's latest event at the last read.
    EventsUpTo(u64),
}

impl Follower<'_> {
    async fn follow_daemon(&mut self, client: &Client) -> Result<Infallible> {
        let mut shown = None;
        let mut seq = self.read(client, &mut shown).await?;
        let mut events = client.events(None, seq);
        loop {
            tokio::select! {
                () = self.head_moved.notified() => {}
                received = events.next_update() => match received? {
                    Some(Received::Event(event)) if event.seq > seq => {}
                    Some(Received::Lost(error)) => return Err(error),
                    _ => continue,
                },
            }
            tokio::time::sleep(BURST_TIME).await;
            seq = self.read(client, &mut shown).await?;
        }
    }

    /// Sends the branch's loop unless it equals `shown`. Returns the daemon's latest event.
    async fn read(&mut self, client: &Client, shown: &mut Option<Loop>) -> Result<u64> {
        let listing = client.call(&self.session.list_branch(RECENT_LOOPS)).await?;
        let last_seen = std::mem::replace(&mut self.last_seen, LastSeen::EventsUpTo(listing.seq));
        let summary = most_relevant(listing.loops);
        match &summary {
            None => self.send(Update::NoLoop),
            Some(_) if summary == *shown => {}
            Some(summary) => {
                let result = client.call(&method::GetResult::new(summary.id)).await?;
                let result = terminal::sanitized(result)?;
                let has_new_events = match last_seen {
                    LastSeen::Nothing => false,
                    LastSeen::NoDaemonAt(time) => result.summary.created_at >= time,
                    LastSeen::EventsUpTo(seq) => result.summary.seq > seq,
                };
                let files = self.files(&result);
                self.branch.clone_from(&summary.branch);
                self.send(Update::Loop { shown: Shown { result, files }.into(), has_new_events });
            }
        }
        *shown = summary;
        Ok(listing.seq)
    }

    fn files(&self, result: &LoopResult) -> BTreeMap<String, File> {
        let root = self.checkout.as_ref().map_or(&self.session.cwd, |checkout| &checkout.root);
        let commit = result.reviewed_commit.as_ref().or(result.summary.start.as_ref());
        let commit = commit.and_then(|commit| Sha::parse(commit));
        let reviewed_text = |name: &str| {
            let repo = &self.checkout.as_ref()?.repo;
            let bytes = repo.read_file(commit.as_ref()?, name, MAX_FILE_BYTES).ok()??;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let mut files = BTreeMap::new();
        for name in result.findings.iter().filter_map(|finding| finding.file.as_ref()) {
            // An agent wrote the name, so it may point outside the checkout.
            if !files.contains_key(name)
                && let Ok(real_path) = root.join(name).canonicalize()
                && real_path.starts_with(root)
                && real_path.is_file()
            {
                files.insert(name.clone(), File { real_path, reviewed_text: reviewed_text(name) });
            }
        }
        files
    }

    /// Whether the checkout has left the branch of the last loop that was shown.
    fn has_switched_branch(&self) -> bool {
        self.session.checkout().ok().and_then(|checkout| checkout.branch) != self.branch
    }

    fn send(&self, update: Update) {
        self.updates.send(update).ok();
    }
}

/// The newest loop that is not done, or else the one to which something happened last. A discarded
/// loop counts only if it is the newest, so that discarding an old loop does not hide a later one.
fn most_relevant(newest_first: Vec<Loop>) -> Option<Loop> {
    let newest = newest_first.first()?.id;
    let loops = newest_first.into_iter().filter(|found| !found.discarded || found.id == newest);
    loops.max_by_key(|found| match found.state {
        State::Done => (false, found.seq),
        _ => (true, found.id),
    })
}

/// Signals each commit and each switch of branch.
fn watch_head(git_dir: &Path, moved: Arc<Notify>) -> notify::Result<RecommendedWatcher> {
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        let is_move = |event: notify::Event| {
            let names = ["HEAD", "HEAD.lock", "tables.list"];
            let holds_head = |path: &PathBuf| names.iter().any(|name| path.ends_with(name));
            !event.kind.is_access() && event.paths.iter().any(holds_head)
        };
        // After an error, an event may have been missed.
        if event.map_or(true, is_move) {
            moved.notify_one();
        }
    })?;
    for folder in [git_dir.to_owned(), git_dir.join("reftable")].iter().filter(|path| path.is_dir())
    {
        watcher.watch(folder, RecursiveMode::NonRecursive)?;
    }
    Ok(watcher)
}
