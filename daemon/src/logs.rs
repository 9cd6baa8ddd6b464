//! Pages of a run's output.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use rlctl_engine::StepKey;
use rlctl_protocol::method::{self, LogPage, LogStream};
use rlctl_protocol::{ErrorKind, RunStatus, parts};

use crate::error::At;
use crate::folders::Folders;
use crate::spec::Spec;
use crate::{Daemon, Error, Result, blocking};

const PAGE: u64 = 1 << 20;

impl Daemon {
    pub async fn logs(&self, params: method::Logs) -> Result<LogPage> {
        let (id, key) = (params.id, StepKey(params.run));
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
        let offset = params.offset.unwrap_or(0);

        blocking(move || {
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
            Ok(parts::LogPage { text, offset: offset + bytes.len() as u64 }.into())
        })
        .await
    }
}

/// Whole lines, unless one line fills the page or ends a file that no longer `grows`.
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
