//! Measures what an agent's run costs, while it runs and when it has ended.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rlctl_agents::{Agent, Reader, Report};
use rlctl_engine::{Cost, Role, StepKey, Tokens, Usd};
use rlctl_process::{End, Exit, RunDir, State, StopReason};
use rlctl_store::RunEnd;

use super::{Context, StepTask};
use crate::check::tail;
use crate::error::At;
use crate::{Result, blocking};

/// How long an agent's process may keep running after its answer.
const LINGER: Duration = Duration::from_secs(3);

/// Follows a run's output as it grows.
pub(super) struct Meter {
    context: Arc<Context>,
    agent: Agent,
    dir: RunDir,
    reader: Reader,
    stdout: Option<File>,
    last_output: Instant,
}

#[derive(Default)]
pub(super) struct Reading {
    /// `None` until a response has begun, and for an agent that reports no tokens while it runs.
    pub spent: Option<Usd>,
    pub has_answered: bool,
    /// Whether the agent has answered, but its process has not exited.
    pub is_lingering: bool,
}

impl Meter {
    pub fn new(task: &StepTask, agent: &Agent) -> Self {
        Self {
            context: task.context.clone(),
            agent: agent.clone(),
            dir: task.dir(),
            reader: task.context.reader(agent, &task.dir()),
            stdout: None,
            last_output: Instant::now(),
        }
    }

    /// A failure to read gives an empty reading, and the next call tries again.
    pub async fn read(slot: &mut Option<Self>) -> Reading {
        let Some(mut meter) = slot.take() else { return Reading::default() };
        let Ok((reading, meter)) = blocking(move || Ok((meter.catch_up(), meter))).await else {
            return Reading::default();
        };
        *slot = Some(meter);
        reading.unwrap_or_default()
    }

    fn catch_up(&mut self) -> io::Result<Reading> {
        let stdout = match &mut self.stdout {
            Some(stdout) => stdout,
            empty => empty.insert(File::open(self.dir.stdout_path())?),
        };
        // `> /dev/stdout` in a script truncates the file.
        if stdout.metadata()?.len() < stdout.stream_position()? {
            stdout.rewind()?;
        }
        if feed(&mut self.reader, stdout)? > 0 {
            self.last_output = Instant::now();
        }
        let progress = self.reader.progress();
        let priced = |tokens| price(&self.context, &self.agent, progress.model.as_deref(), tokens);
        let spent = progress.usd.or(progress.tokens.map(priced));
        let is_lingering = progress.answered && self.last_output.elapsed() >= LINGER;
        Ok(Reading { spent, has_answered: progress.answered, is_lingering })
    }
}

/// Reads a finished run's whole output, and records its cost and tokens in `run`.
pub(super) fn bill(
    context: &Context,
    agent: &Agent,
    role: Role,
    dir: &RunDir,
    exit: Option<&Exit>,
    run: &mut RunEnd,
) -> Result<Report> {
    let mut reader = context.reader(agent, dir);
    let path = dir.stdout_path();
    match File::open(&path).and_then(|mut stdout| feed(&mut reader, &mut stdout)).at(&path) {
        Err(error) if error.is_temporary() => return Err(error),
        // If the output cannot be read, no final event is seen, which fails the run.
        Err(_) | Ok(_) => {}
    }
    let code = exit.filter(|exit| exit.end == End::Exited).and_then(|exit| exit.code);
    let report = reader.finish(role, code, &tail(&dir.stderr_path()));

    let never_ran = exit.is_some_and(|exit| exit.code.is_none() && exit.signal.is_none());
    run.cost = match (report.usd, report.tokens) {
        (Some(usd), _) => Cost::exact(usd),
        (None, Some(tokens)) => {
            Cost::estimate(price(context, agent, report.model.as_deref(), tokens))
        }
        (None, None) if never_ran => Cost::ZERO,
        (None, None) => Cost::estimate(context.spec.settings.limits.unknown_run_cost),
    };
    run.tokens = report.tokens;
    run.model = report.model.as_deref().map(|model| rlctl_engine::clip(model, 100));
    Ok(report)
}

/// Stops a run whose step was lost with an unreadable checkpoint, and returns what it cost.
pub(crate) fn abandon(context: &Context, key: StepKey, agent: Option<&str>) -> Result<RunEnd> {
    let dir = context.folders.run(key);
    dir.stop(StopReason::Requested)?;
    let exit = match dir.wait()? {
        State::Finished(exit) => Some(exit),
        _ => dir.end_leftovers().map(|()| None)?,
    };
    let mut run = RunEnd::default();
    if let Some(agent) = agent.and_then(|name| context.spec.agents.get(name)) {
        // Only the cost is used, and that does not depend on the role.
        bill(context, agent, Role::Review, &dir, exit.as_ref(), &mut run)?;
    }
    Ok(run)
}

fn price(context: &Context, agent: &Agent, model: Option<&str>, tokens: Tokens) -> Usd {
    let (price, _) = context.spec.price(agent, model);
    price.cost(tokens)
}

fn feed(reader: &mut Reader, stdout: &mut File) -> io::Result<usize> {
    let mut buffer = vec![0; 64 << 10];
    let mut total = 0;
    loop {
        match stdout.read(&mut buffer)? {
            0 => return Ok(total),
            read => {
                reader.feed(&buffer[..read]);
                total += read;
            }
        }
    }
}
