//! One invocation: where it runs, how it prints, and its connection to the daemon.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use rlctl_client::{Client, Connector};
use rlctl_daemon::StartRequest;
use rlctl_git::{Checkout, Git};
use rlctl_protocol::{
    Env, Error, ErrorKind, FixOptions, Home, Kind, Kinded, Loop, LoopId, Method, State,
    current_env, method,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::OnceCell;

use crate::flags::Which;
use crate::terminal::{self, Format, Page};
use crate::{Result, failed, invalid, last_seen, reported, show};

const KINDS_WITH_CHANGES: [Kind; 4] = [Kind::Fix, Kind::Until, Kind::Every, Kind::Queue];
/// How many of a branch's loops are searched for the one that a command is about.
const RECENT_LOOPS: u32 = 20;

#[derive(Debug)]
pub struct Session {
    pub cwd: PathBuf,
    pub env: Env,
    pub format: Format,
    pub connector: Connector,
    client: OnceCell<Client>,
    is_stdout_reserved: AtomicBool,
}

impl Session {
    pub fn open(dir: Option<PathBuf>, format: Format) -> Result<Self> {
        let dir = dir.unwrap_or_else(|| ".".into());
        let unusable = |cause: &dyn std::fmt::Display| {
            invalid(format!("cannot work in {}: {cause}", dir.display()))
                .hint("name a folder with `-C DIR`")
        };
        let cwd = dir.canonicalize().map_err(|error| unusable(&error))?;
        if !cwd.is_dir() {
            return Err(unusable(&"it is not a folder"));
        }
        if cwd.to_str().is_none() {
            return Err(unusable(&"its path is not UTF-8"));
        }
        let env = current_env();
        Self::new(Home::from_env(&env)?, cwd, env, format)
    }

    pub fn new(home: Home, cwd: PathBuf, env: Env, format: Format) -> Result<Self> {
        let connector =
            Connector::new(home).program(own_program()?).ulimits(rlctl_process::current_ulimits());
        Ok(Self {
            cwd,
            env,
            format,
            connector,
            client: OnceCell::new(),
            is_stdout_reserved: false.into(),
        })
    }

    pub fn home(&self) -> &Home {
        self.connector.home()
    }

    pub fn checkout(&self) -> Result<Checkout> {
        Git::new(&self.env).and_then(|git| git.discover(&self.cwd)).map_err(reported)
    }

    /// The request that `rlctl start` would make here.
    pub fn start_request(&self, options: &FixOptions) -> Result<StartRequest> {
        Ok(StartRequest::new(self.home(), &self.cwd, &self.env, options)?)
    }

    /// Starts the daemon if there is none, and replaces a local one that is older than this binary.
    pub async fn client(&self) -> Result<&Client> {
        let connect = async || {
            let client = self.connector.connect().await?;
            let theirs = client.call_again_if_lost(&method::Hello::new()).await?.version;
            if !is_older(&theirs, rlctl_daemon::VERSION) {
                return Ok(client);
            }
            if let Some(host) = self.connector.host() {
                let ours = rlctl_daemon::VERSION;
                let message =
                    format!("the daemon on {host} is version {theirs}, older than {ours}");
                return Err(client.incompatible(message));
            }
            let mut stop = method::Stop::new();
            stop.keep_runs = Some(true);
            // Another client may have asked first, and then the call is lost.
            client.call(&stop).await.ok();
            client.closed().await;
            terminal::warn(&format!("replaced the daemon of version {theirs}; its runs go on"));
            self.connector.connect().await
        };
        self.client.get_or_try_init(connect).await
    }

    /// Makes a call that changes something, once.
    pub async fn call<M: Method + Serialize + Sync>(&self, params: &M) -> Result<M::Output> {
        self.received(self.client().await?.call(params).await?)
    }

    /// Makes a call that is safe to repeat.
    pub async fn ask<M: Method + Serialize + Sync>(&self, params: &M) -> Result<M::Output> {
        self.received(self.client().await?.call_again_if_lost(params).await?)
    }

    /// Whatever the daemon sends passes through here, so no view can forget to sanitize a field.
    pub fn received<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<T> {
        last_seen::remember(self, &value);
        match self.format {
            Format::Json => Ok(value),
            Format::Text => terminal::sanitized(value),
        }
    }

    /// A request for a new loop, with an id that makes it safe to repeat.
    pub fn start_in<O: Kinded>(&self, cwd: PathBuf, options: O) -> method::Start<O> {
        let mut start = method::Start::new(cwd, self.env.clone(), options);
        start.request_id = Some(uuid::Uuid::new_v4().to_string());
        start
    }

    /// Starts a loop, and says what it will do.
    pub async fn begin(&self, options: impl Kinded + Sync) -> Result<Loop> {
        let start = self.start_in(self.cwd.clone(), options);
        let summary = self.ask(&start).await.map_err(|error| match self.connector.host() {
            Some(host) if error.kind == ErrorKind::NotARepository => error
                .hint(format!("name the repository on {host} with `-C DIR`, from your home there")),
            _ => error,
        })?;
        summary.plan.warnings.iter().for_each(|warning| terminal::warn(warning));
        self.say(|page| show::plan(page, &summary))?;
        Ok(summary)
    }

    pub async fn id(&self, which: Which) -> Result<LoopId> {
        match which.id {
            Some(id) => Ok(id),
            None => Ok(self.find(which).await?.id),
        }
    }

    /// Like [`Self::id`], but the default skips reviews, which make no changes.
    pub async fn id_with_changes(&self, which: Which) -> Result<LoopId> {
        self.id_among(which, Some(KINDS_WITH_CHANGES.into())).await
    }

    /// Like [`Self::id_with_changes`], but the default is the latest loop whose changes are applied.
    pub async fn id_to_undo(&self, which: Which) -> Result<LoopId> {
        if which.id.is_none()
            && let Some(applied) =
                self.recent(KINDS_WITH_CHANGES.into()).await?.iter().find(|found| found.applied)
        {
            return Ok(applied.id);
        }
        self.id_with_changes(which).await
    }

    /// The id that the user gave, or else that of the branch's latest fix loop or review that lists
    /// `finding`.
    pub async fn id_with_finding(&self, which: Which, finding: &str) -> Result<LoopId> {
        self.id_with_finding_among(which, finding, vec![Kind::Fix, Kind::Review]).await
    }

    pub async fn id_with_finding_among(
        &self,
        which: Which,
        finding: &str,
        kinds: Vec<Kind>,
    ) -> Result<LoopId> {
        if let Some(id) = which.id {
            return Ok(id);
        }
        let recent = self.recent(kinds).await?;
        // The latest fix loop has the ledger, with the findings that earlier ones listed.
        let fix_loop = recent.iter().position(|found| found.kind == Kind::Fix);
        for summary in &recent[..fix_loop.unwrap_or(recent.len())] {
            let listed = self.ask(&method::GetResult::new(summary.id)).await?.findings;
            if listed.iter().any(|found| found.id.eq_ignore_ascii_case(finding)) {
                return Ok(summary.id);
            }
        }
        recent.get(fix_loop.unwrap_or(0)).map(|summary| summary.id).ok_or_else(|| no_loop(""))
    }

    /// The branch's latest loops of these kinds, newest first.
    async fn recent(&self, kinds: Vec<Kind>) -> Result<Vec<Loop>> {
        let mut list = self.list_branch(RECENT_LOOPS);
        list.kinds = Some(kinds);
        Ok(self.ask(&list).await?.loops)
    }

    /// The id that the user gave, or else that of the branch's latest loop of one of these kinds.
    pub async fn id_among(&self, which: Which, kinds: Option<Vec<Kind>>) -> Result<LoopId> {
        match which.id {
            Some(id) => Ok(id),
            None => Ok(self.latest(kinds).await?.id),
        }
    }

    pub async fn find(&self, which: Which) -> Result<Loop> {
        match which.id {
            Some(id) => self.ask(&method::Status::new(id)).await,
            None => {
                let latest = self.latest(None).await?;
                if latest.kind != Kind::Review || latest.state != State::Done {
                    return Ok(latest);
                }
                // A finished review, such as the Stop gate's, must not hide a loop that goes on.
                let fix_loop = self.latest_fix_loop().await?;
                Ok(fix_loop
                    .filter(|found| found.following || found.state != State::Done)
                    .unwrap_or(latest))
            }
        }
    }

    pub async fn latest_fix_loop(&self) -> Result<Option<Loop>> {
        let mut list = self.list_branch(1);
        list.kinds = Some(vec![Kind::Fix]);
        Ok(self.ask(&list).await?.loops.pop())
    }

    async fn latest(&self, kinds: Option<Vec<Kind>>) -> Result<Loop> {
        let mut list = self.list_branch(1);
        let but = if kinds.is_some() { " that makes changes (a review makes none)" } else { "" };
        list.kinds = kinds;
        self.ask(&list).await?.loops.pop().ok_or_else(|| no_loop(but))
    }

    /// Has a `--follow` loop take in any new commits of its branch now.
    pub async fn caught_up(&self, summary: Loop) -> Result<Loop> {
        if summary.following {
            return self.ask(&method::CatchUp::new(summary.id)).await;
        }
        Ok(summary)
    }

    /// A request for this repository's loops.
    pub fn list_here(&self) -> method::List {
        let mut list = method::List::new();
        list.cwd = Some(self.cwd.clone());
        list.env = Some(self.env.clone());
        list
    }

    /// A request for the latest `limit` loops of the current branch.
    pub fn list_branch(&self, limit: u32) -> method::List {
        let mut list = self.list_here();
        list.here = Some(true);
        list.limit = Some(limit);
        list
    }

    /// Prints `value` as JSON, or else the page that `write` makes.
    pub fn print(&self, value: &impl Serialize, write: impl FnOnce(&mut Page)) -> Result<()> {
        match self.format {
            Format::Json => terminal::print_json(value),
            Format::Text => self.say(write),
        }
    }

    /// Prints a file's bytes as they are, or in JSON as `text`.
    pub fn print_file(&self, bytes: &[u8]) -> Result<()> {
        match self.format {
            Format::Json => terminal::print_json(&json!({"text": String::from_utf8_lossy(bytes)})),
            Format::Text => terminal::print(bytes),
        }
    }

    /// Silences [`Self::say`], so that stdout carries only an exported document.
    pub fn reserve_stdout(&self) {
        self.is_stdout_reserved.store(true, Ordering::Relaxed);
    }

    /// Prints a page that JSON output leaves out.
    pub fn say(&self, write: impl FnOnce(&mut Page)) -> Result<()> {
        if self.format == Format::Json || self.is_stdout_reserved.load(Ordering::Relaxed) {
            return Ok(());
        }
        terminal::print(Page::of(write).as_bytes())
    }
}

fn no_loop(of_kind: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("this branch has no loop{of_kind}"))
        .hint("`rlctl start` begins one, and `rlctl status` lists those of other branches")
}

pub fn own_program() -> Result<PathBuf> {
    std::env::current_exe().map_err(|error| failed(format!("cannot find rlctl's binary: {error}")))
}

pub fn is_older(theirs: &str, ours: &str) -> bool {
    let versions = (semver::Version::parse(theirs), semver::Version::parse(ours));
    matches!(versions, (Ok(theirs), Ok(ours)) if theirs < ours)
}
