//! Does the reference job with one plain run or with a loop, and measures what that took.

use std::fs::{self, File};
use std::path::Path;

use rlctl_protocol::{Role, Run};
use serde_json::Value;

use super::meter::Meter;
use super::{branch, model};
use crate::rig::{Cli, Rig};
use crate::world::Ran;

const PLAIN_TASK: &str = "review this branch and fix the real bugs";
/// The tools of a fix run. Claude's other default tools would make the plain run cost a tenth more,
/// and so make a loop look cheaper beside it.
const PLAIN_TOOLS: &str = "Read,Grep,Glob,Edit,Write,Bash";

/// Only turns a hang into a failure.
const LOOP_TIMEOUT: &str = "15m";

/// The CLIs that are installed, from which rlctl chooses by its defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agents {
    ClaudeOnly,
    /// Codex reviews, and claude does the rest.
    CodexAndClaude,
}

#[derive(Debug)]
pub struct Figures {
    pub outcome: String,
    pub bugs_left: usize,
    pub usd: f64,
    pub agent_runs: usize,
    /// The longest chain of agent runs, in which each has to wait for the one before.
    pub runs_in_a_row: usize,
    /// The total size of the prompts, as a multiple of the size of the branch's diff.
    pub prompt_diffs: f64,
}

#[derive(Debug)]
pub struct LoopMeasurement {
    pub figures: Figures,
    /// Oldest first.
    pub agent_runs: Vec<Run>,
    /// What `rlctl result --json` printed.
    pub result: Value,
}

/// One `claude -p` run with the diff in its prompt, and no rlctl.
pub fn measure_plain_run() -> Figures {
    let rig = prepare_rig(Agents::ClaudeOnly);
    let diff = branch::diff(&rig);
    let prompt = format!("{PLAIN_TASK}\n\n{diff}");
    let prompt_path = rig.root.join("prompt.txt");
    rig.write(&prompt_path, &prompt);

    let mut claude = rig.command("claude");
    claude.args(["-p", "--output-format", "json", "--permission-mode", "acceptEdits"]);
    claude.args(["--tools", PLAIN_TOOLS]);
    claude.stdin(File::open(prompt_path).unwrap());
    let result = Ran::of(&mut claude).exits(0).json();
    Figures {
        outcome: result["subtype"].as_str().unwrap().into(),
        bugs_left: branch::bugs_left(|file| rig.read(file)),
        usd: result["total_cost_usd"].as_f64().unwrap(),
        agent_runs: 1,
        runs_in_a_row: 1,
        prompt_diffs: prompt.len() as f64 / diff.len() as f64,
    }
}

/// `rlctl start` with default settings, by the build of rlctl at `binary`.
pub fn measure_loop(binary: &Path, agents: Agents) -> LoopMeasurement {
    let mut rig = prepare_rig(agents);
    rig.binary = binary.into();
    let id = rig.start(&[]);
    let waited = rig.rlctl(&["wait", &id, "--timeout", LOOP_TIMEOUT]);
    let result = rig.json(&["result", &id]);

    let outcome = match result["state"].as_str().unwrap() {
        "done" => result["outcome"].as_str().unwrap().to_owned(),
        "paused" => format!("paused ({})", result["pause"].as_str().unwrap()),
        _ => panic!("the loop did not end\n{waited}"),
    };
    let mut agent_runs: Vec<Run> = serde_json::from_value(result["runs"].clone()).unwrap();
    agent_runs.retain(|run| run.agent.is_some());
    let head = result["head"].as_str().unwrap();
    let prompt_bytes: usize = agent_runs.iter().map(|run| prompt_size(&rig, run)).sum();
    let figures = Figures {
        outcome,
        bugs_left: branch::bugs_left(|file| rig.git(&["show", &format!("{head}:{file}")])),
        usd: result["cost"]["usd"].as_f64().unwrap(),
        agent_runs: agent_runs.len(),
        runs_in_a_row: runs_in_a_row(&agent_runs),
        prompt_diffs: prompt_bytes as f64 / branch::diff(&rig).len() as f64,
    };
    LoopMeasurement { figures, agent_runs, result }
}

/// Each rig has a meter of its own, and so starts with an empty prompt cache.
fn prepare_rig(agents: Agents) -> Rig {
    let meter = Meter::default();
    let mut rig = Rig::empty(move |request| {
        let step = model::next_step(request);
        meter.bill(request, step.reply, step.output_tokens)
    });
    rig.install(Cli::Claude).log_in(Cli::Claude);
    if agents == Agents::CodexAndClaude {
        rig.install(Cli::Codex).log_in(Cli::Codex);
    }
    branch::create(&rig);
    rig
}

/// Goes by the loop's structure and not by the clock. Within a round, all reviews count as one and
/// so do consecutive triages, since none of them needs another's answer.
fn runs_in_a_row(agent_runs: &[Run]) -> usize {
    let mut count = 0;
    for round in agent_runs.chunk_by(|run, next| run.round == next.round) {
        if round.iter().any(|run| run.role == Role::Review) {
            count += 1;
        }
        let mut other_roles: Vec<&Role> = round.iter().map(|run| &run.role).collect();
        other_roles.retain(|role| **role != Role::Review);
        other_roles.dedup_by(|role, previous| **role == Role::Triage && **previous == Role::Triage);
        count += other_roles.len();
    }
    count
}

/// The bytes of text that rlctl gave the run on standard input. For a run that resumes a
/// conversation, that is only the new message.
fn prompt_size(rig: &Rig, run: &Run) -> usize {
    let mut loop_folders = fs::read_dir(rig.state().join("runs")).unwrap();
    let only_loop = loop_folders.next().unwrap().unwrap().path();
    let stdin = rig.read(only_loop.join(run.id.to_string()).join("stdin"));
    match serde_json::from_str::<Value>(&stdin) {
        // Claude's `--input-format stream-json`: one message, made of text blocks.
        Ok(event) => {
            let blocks = event["message"]["content"].as_array().unwrap();
            blocks.iter().map(|block| block["text"].as_str().unwrap().len()).sum()
        }
        Err(_) => stdin.len(),
    }
}
