use console::style;
use rlctl_protocol::method::{self, LogStream};
use rlctl_protocol::{Error, ErrorKind, LoopId, Run};
use serde_json::json;

use crate::exit::Exit;
use crate::flags::Which;
use crate::session::Session;
use crate::terminal::{self, Format, Page};
use crate::{Result, show};

/// Print the transcripts of a loop's runs
///
/// With --json, prints `{"run", "text"}` on a line for each piece of a transcript.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// List the runs, with their status and cost
    #[arg(long)]
    list: bool,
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

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    let id = session.id(args.which).await?;
    let mut runs = session.ask(&method::GetResult::new(id)).await?.runs;
    runs.retain(|run| args.run.is_none_or(|wanted| run.id == wanted));
    runs.retain(|run| args.role.as_ref().is_none_or(|wanted| run.role.as_str() == wanted));
    if runs.is_empty() && (args.run.is_some() || args.role.is_some()) {
        return Err(Error::new(ErrorKind::NotFound, format!("loop {id} has no such run"))
            .hint(format!("`rlctl logs {id} --list` lists its runs")));
    }
    if args.list {
        session.print(&json!({ "runs": runs }), |page| list(page, &runs))?;
        return Ok(Exit::Success);
    }
    let stream = args.stream.map(|stream| match stream {
        Stream::Stdin => LogStream::Stdin,
        Stream::Stdout => LogStream::Stdout,
        Stream::Stderr => LogStream::Stderr,
    });
    for run in runs.iter().take_while(|_| !terminal::is_closed()) {
        if args.run.is_none() {
            session.say(|page| page.line(style(heading(run)).bold()))?;
        }
        print(session, id, run, stream).await?;
    }
    Ok(Exit::Success)
}

async fn print(session: &Session, id: LoopId, run: &Run, stream: Option<LogStream>) -> Result<()> {
    let mut logs = method::Logs::new(id, run.id);
    (logs.stream, logs.offset) = (stream, Some(0));
    let mut ends_line = true;
    while !terminal::is_closed() {
        let page = session.ask(&logs).await?;
        if logs.offset.replace(page.offset) == Some(page.offset) {
            break;
        }
        ends_line = page.text.is_empty() || page.text.ends_with('\n');
        match session.format {
            Format::Json => terminal::print_json(&json!({"run": run.id, "text": page.text}))?,
            Format::Text => terminal::print(page.text.as_bytes())?,
        }
    }
    session.say(|page| {
        if !ends_line {
            page.blank();
        }
        if let Some(error) = run.error.as_ref().filter(|_| stream.is_none()) {
            page.line(style(format!("[{}: {error}]", run.status)).yellow());
        }
    })
}

fn heading(run: &Run) -> String {
    let mut heading = format!("== run {}: {}", run.id, run.role);
    heading.extend(run.finding.iter().map(|finding| format!(" of {finding}")));
    heading.extend(run.agent.iter().map(|agent| format!(" by {agent}")));
    format!("{heading}, round {}", run.round)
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
