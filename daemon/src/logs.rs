//! Pages of a run's output.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rlctl_engine::StepKey;
use rlctl_protocol::method::{self, LogPage, LogStream};
use rlctl_protocol::{ErrorKind, RunStatus, parts};

use crate::error::At;
use crate::folders::Folders;
use crate::spec::Spec;
use crate::{Daemon, Error, Result, blocking};

const PAGE: u64 = 1 << 20;

/// A call continues even if its client has disconnected, so every wait needs a limit.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// How often a waiting call checks whether the run's output file has grown.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

impl Daemon {
    pub async fn logs(&self, params: method::Logs) -> Result<LogPage> {
        let mut max_wait = std::pin::pin!(tokio::time::sleep(LONGEST_WAIT));
        let mut saves = self.db.saves(Some(params.id));
        loop {
            let (page, path, size) = self.read_log(&params).await?;
            if params.wait != Some(true)
                || !page.running
                || Some(page.offset) > params.offset.or(Some(0))
            {
                return Ok(page);
            }
            tokio::select! {
                () = &mut max_wait => return Ok(page),
                // One of the loop's saves records that the run has ended.
                _ = saves.changed() => {}
                () = growth(&path, size) => {}
            }
        }
    }

    /// Returns a page, the path of its file, and the file's size before it was read.
    async fn read_log(&self, params: &method::Logs) -> Result<(LogPage, PathBuf, u64)> {
        let id = params.id;
        let key = StepKey(params.run);
        let (spec, run) =
            self.db.read(move |store| Ok((store.spec(id)?, store.run(id, key)?))).await?;
        let run = run.ok_or_else(|| {
            let hint = format!("`rlctl logs {id} --list` lists its runs");
            Error::new(ErrorKind::NotFound, format!("loop {id} has no run {key}")).hint(hint)
        })?;
        let spec: Spec = serde_json::from_str(&spec)?;
        let dir = Folders::new(&self.home, &spec.uuid).run(key);
        let stream = params.stream.unwrap_or(LogStream::Transcript);
        let path = match stream {
            LogStream::Stdin => dir.stdin_path(),
            LogStream::Stderr => dir.stderr_path(),
            _ => dir.stdout_path(),
        };
        if !path.exists() {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("the transcripts of loop {id} have been deleted"),
            ));
        }
        let kind = run.agent.and_then(|name| spec.agents.get(&name)).map(|agent| agent.kind);
        let grows = run.status == RunStatus::Running && stream != LogStream::Stdin;
        let mut offset = params.offset.unwrap_or(0);
        let tail = params.tail;

        blocking(move || {
            let size = path.metadata().at(&path)?.len();
            if let Some(from) =
                tail.and_then(|tail| size.checked_sub(tail)).filter(|from| *from > offset)
            {
                offset = line_start(&path, from).at(&path)?;
            }
            let bytes = page(&path, offset, grows).at(&path)?;
            let text = match kind.filter(|_| stream == LogStream::Transcript) {
                Some(kind) => {
                    let lines = bytes
                        .split(|&byte| byte == b'\n')
                        .filter_map(|line| rlctl_agents::transcript(kind, line));
                    lines.map(|line| line + "\n").collect()
                }
                None => String::from_utf8_lossy(&bytes).into(),
            };
            let offset = offset + bytes.len() as u64;
            Ok((parts::LogPage { text, offset, running: grows }.into(), path, size))
        })
        .await
    }
}

async fn growth(path: &Path, size: u64) {
    while path.metadata().is_ok_and(|file| file.len() == size) {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// The offset of the first line that starts at or after `from`, which must not be 0.
fn line_start(path: &Path, from: u64) -> io::Result<u64> {
    let mut file = BufReader::new(File::open(path)?);
    let before = file.seek(SeekFrom::Start(from - 1))?;
    Ok(before + file.skip_until(b'\n')? as u64)
}

/// Reads whole lines, unless one line fills the page or ends a file that no longer `grows`.
fn page(path: &Path, offset: u64, grows: bool) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = Vec::new();
    let is_full = file.take(PAGE).read_to_end(&mut bytes)? as u64 == PAGE;
    if is_full || grows {
        let whole = bytes.iter().rposition(|&byte| byte == b'\n').map(|newline| newline + 1);
        bytes.truncate(whole.unwrap_or(if is_full { bytes.len() } else { 0 }));
    }
    Ok(bytes)
}
