//! Agents that speak the Agent Client Protocol (ACP): JSON-RPC over their stdin and stdout.
//!
//! A run's stdin and stdout are files, so that it outlives the daemon. The process under the shim is
//! therefore a [bridge](bridge), which starts the agent and holds the conversation.

pub mod bridge;
pub(crate) mod stream;

use std::time::Duration;

use rlctl_engine::Failure;
use rlctl_process::{Shim, Signal, StopSignal};
use serde_json::{Value, json};

use self::bridge::{Grant, Task};
use crate::adapter::Adapter;
use crate::agent::{other_failure, path_argument};
use crate::answer::format_instructions;
use crate::prober::Prober;
use crate::reader::Stream;
use crate::{Agent, Env, Invocation, Probe, Request};

/// An agent that the user defines with `acp`. rlctl knows only that it speaks the protocol.
pub(crate) struct Acp;

impl Adapter for Acp {
    fn prepare(
        &self,
        agent: &Agent,
        request: &Request,
        run: &mut Invocation,
    ) -> Result<(), Failure> {
        run.args.clone_from(&agent.args);
        let grant = if request.role.may_edit() { Grant::Everything } else { Grant::Reading };
        // Not every agent can load a session.
        run_through_bridge(&Request { resume: None, ..*request }, "", grant, run)
    }

    fn stream(&self, _: &Env) -> Box<dyn Stream> {
        Box::new(stream::Events::new(NoProfile))
    }

    fn describe(&self, event: &Value) -> Option<String> {
        stream::describe(event)
    }

    fn probe(&self, prober: &Prober) -> Probe {
        let warning = format!(
            "{} is an unconfined ACP agent: it may load the branch's plugins and write outside the \
             worktree in any role, and a run for which it reports no dollars counts as \
             unknown_run_cost",
            prober.agent.name
        );
        Probe { warnings: vec![warning], ..Probe::default() }
    }
}

/// Agents differ in what their token counts include, so without a profile those are not used.
#[derive(Debug)]
struct NoProfile;

impl stream::Profile for NoProfile {}

/// Turns `run`, which starts the agent, into one that starts the bridge. `instructions` are added
/// to the prompt.
pub(crate) fn run_through_bridge(
    request: &Request,
    instructions: &str,
    grant: Grant,
    run: &mut Invocation,
) -> Result<(), Failure> {
    let task = Task {
        prompt: [request.prompt, instructions, &format_instructions(request.role)].concat(),
        session: request.resume.map(String::from),
        grant,
    };
    let bridge = Shim::current_exe(&[bridge::ARGUMENT, &path_argument(&run.program)?])
        .map_err(|error| other_failure(format!("cannot find rlctl's own program: {error}")))?;
    run.program = bridge.program;
    run.args.splice(0..0, bridge.args);
    run.stdin = json!(task).to_string().into();
    run.stop = vec![StopSignal { signal: Signal::Term, grace: Duration::from_secs(2) }];
    Ok(())
}
