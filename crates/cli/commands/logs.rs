use std::collections::HashSet;

use console::style;
use rlctl_protocol::method::{self, LogStream};
use rlctl_protocol::{Error, ErrorKind, LoopId, LoopResult, Method, Run, RunStatus};
use serde::Serialize;
use serde_json::json;

use crate::flags::Which;
use crate::terminal::{self, Format, Page};
use crate::{Result, Session, follow, show};

/// Print the output of the agents and commands that a loop ran
///
/// With --json, prints one `{"run", "text"}` line for each piece of output.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// List the runs, with their status and cost
    #[arg(long)]
    list: bool,
    /// Keep printing new output until the loop ends or pauses
    #[arg(long, short, conflicts_with = "list")]
    follow: bool,
    /// Only this run
    #[arg(long, value_name = "N")]
    run: Option<u32>,
    /// Only the runs in this role, such as review or check
    #[arg(long)]
    role: Option<String>,
    /// Print what a run was given, or its raw output, in place of its transcript
    #[arg(long, value_enum, conflicts_with = "list")]
    stream: Option<Stream>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Stream {
    Stdin,
    Stdout,
    Stderr,
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let id = session.id(args.which).await?;
    let mut printed = HashSet::new();
    loop {
        let result = ask(session, id, &args, &method::GetResult::new(id)).await?;
        let LoopResult { summary, mut runs, .. } = result;
        runs.retain(|run| args.run.is_none_or(|wanted| run.id == wanted));
        runs.retain(|run| args.role.as_ref().is_none_or(|wanted| run.role.as_str() == wanted));
        let is_last = !args.follow
            || follow::is_stopped(&summary.state)
            || (args.run.is_some() && !runs.is_empty());
        if is_last && runs.is_empty() && (args.run.is_some() || args.role.is_some()) {
            return Err(Error::new(ErrorKind::NotFound, format!("loop {id} has no such run"))
                .hint(format!("`rlctl logs {id} --list` lists its runs")));
        }
        if args.list {
            return session.print(&json!({ "runs": runs }), |page| list(page, &runs));
        }
        for run in runs.iter().filter(|run| printed.insert(run.id) && !terminal::is_closed()) {
            if args.run.is_none() {
                session
                    .say(|page| page.line(style(format!("== {}", show::run_name(run))).bold()))?;
            }
            print(session, id, run, &args).await?;
        }
        if is_last || terminal::is_closed() {
            return Ok(());
        }
        // Also returns if the connection is lost. The next call then waits for it to come back.
        session.client().await?.events(Some(id), summary.seq).next_update().await?;
    }
}

/// Calls the daemon. With `--follow`, waits for a lost remote connection to come back.
async fn ask<M: Method + Serialize + Sync>(
    session: &Session,
    id: LoopId,
    args: &Args,
    params: &M,
) -> Result<M::Output> {
    let client = session.client().await?;
    match (session.ask(params).await, session.connector.host()) {
        (Err(error), Some(host)) if args.follow && error.kind == ErrorKind::Unverifiable => {
            follow::report_disconnect(host, id);
            let reply = client.call_patiently(params).await?;
            follow::report_reconnect(host);
            session.received(reply)
        }
        (reply, _) => reply,
    }
}

async fn print(session: &Session, id: LoopId, run: &Run, args: &Args) -> Result<()> {
    let mut logs = method::Logs::new(id, run.id);
    logs.stream = args.stream.map(|stream| match stream {
        Stream::Stdin => LogStream::Stdin,
        Stream::Stdout => LogStream::Stdout,
        Stream::Stderr => LogStream::Stderr,
    });
    logs.offset = Some(0);
    logs.wait = args.follow.then_some(true);
    let mut ends_line = true;
    while !terminal::is_closed() {
        let page = ask(session, id, args, &logs).await?;
        if logs.offset.replace(page.offset) == Some(page.offset) {
            if args.follow && page.running {
                continue;
            }
            break;
        }
        ends_line = page.text.is_empty() || page.text.ends_with('\n');
        match session.format {
            Format::Json => terminal::print_json(&json!({"run": run.id, "text": page.text}))?,
            Format::Text => terminal::print(page.text.as_bytes())?,
        }
    }
    let mut run = run.clone();
    if args.follow && run.status == RunStatus::Running {
        let runs = ask(session, id, args, &method::GetResult::new(id)).await?.runs;
        run = runs.into_iter().find(|ended| ended.id == run.id).unwrap_or(run);
    }
    session.say(|page| {
        if !ends_line {
            page.blank();
        }
        if let Some(error) = run.error.as_ref().filter(|_| args.stream.is_none()) {
            page.line(style(format!("[{}: {error}]", run.status)).yellow());
        }
    })
}

fn list(page: &mut Page, runs: &[Run]) {
    let row = |run: &Run| {
        vec![
            run.id.to_string(),
            run.round.to_string(),
            run.role.to_string(),
            run.finding.clone().unwrap_or_default(),
            run.agent.clone().unwrap_or_default(),
            run.status.to_string(),
            run.seconds.map(show::duration).unwrap_or_default(),
            run.cost.filter(|_| run.agent.is_some()).map(show::cost).unwrap_or_default(),
        ]
    };
    let header = ["RUN", "ROUND", "ROLE", "FINDING", "AGENT", "STATUS", "TIME", "COST"];
    page.table(&header, &["TIME", "AGENT"], runs.iter().map(row).collect());
}
