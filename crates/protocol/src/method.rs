//! The methods. Each is the struct of its named params, and knows its name and its result.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sent::sent;
use crate::{
    Command, Env, FixOptions, Kind, Kinded, LimitOptions, Loop, LoopId, LoopResult, Ulimits,
};

pub trait Method {
    const NAME: &'static str;
    type Output: Serialize + DeserializeOwned;
}

/// The method of the notifications that [`Subscribe`] brings.
pub const EVENT: &str = "loop.event";
/// Ends a subscription. Its one param is positional: `[subscription]`.
pub const UNSUBSCRIBE: &str = "loop.unsubscribe";

/// Declares methods: the required params in parentheses, which `new` takes, then the optional ones.
macro_rules! methods {
    ($(
        $(#[$meta:meta])* $wire:literal
        $name:ident($($(#[$doc:meta])* $field:ident: $type:ty),*) -> $output:ty {
            $($(#[$option_doc:meta])* $option:ident: $option_type:ty,)*
        }
    )*) => {
        $(
            $(#[$meta])*
            #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
            #[serde(deny_unknown_fields)]
            #[non_exhaustive]
            pub struct $name {
                $($(#[$doc])* pub $field: $type,)*
                $(
                    $(#[$option_doc])*
                    #[serde(skip_serializing_if = "Option::is_none")]
                    pub $option: Option<$option_type>,
                )*
            }

            impl $name {
                #[allow(clippy::new_without_default)]
                pub fn new($($field: $type),*) -> Self {
                    Self { $($field,)* $($option: None,)* }
                }
            }

            impl Method for $name {
                const NAME: &'static str = $wire;
                type Output = $output;
            }
        )*

        /// Whether the method of this name has that param.
        pub fn takes(method: &str, param: &str) -> bool {
            let params: &[&str] = match method {
                Start::<()>::NAME => &["cwd", "env", "kind", "options", "request_id", "ulimits"],
                $($wire => &[$(stringify!($field),)* $(stringify!($option),)*],)*
                _ => &[],
            };
            params.contains(&param)
        }

        pub(crate) fn describe_all(document: &mut crate::discover::Document) {
            document.add::<Start>();
            $(document.add::<$name>();)*
        }
    };
}

/// Starts a loop, and returns it at once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Start<O = FixOptions> {
    /// An absolute path inside the repository.
    pub cwd: PathBuf,
    /// The environment of everything that the loop runs.
    pub env: Env,
    /// The default is `fix`.
    pub kind: Option<Kind>,
    /// By the kind: FixOptions, ReviewOptions or PromptOptions.
    pub options: Option<O>,
    /// Any unique text. A repeat returns the same loop.
    pub request_id: Option<String>,
    /// The resource limits of the loop's runs. The default is those that the daemon started with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ulimits: Option<Ulimits>,
}

impl<O: Kinded> Start<O> {
    pub fn new(cwd: PathBuf, env: Env, options: O) -> Self {
        Self {
            cwd,
            env,
            kind: Some(options.kind()),
            options: Some(options),
            request_id: None,
            ulimits: None,
        }
    }
}

impl<O> Method for Start<O> {
    const NAME: &'static str = "loop.start";
    type Output = Loop;
}

methods! {
    /// Returns one loop.
    "loop.status" Status(id: LoopId) -> Loop {}

    /// Returns one loop with its findings, rounds and runs.
    "loop.result" GetResult(id: LoopId) -> LoopResult {}

    /// Lists loops, newest first.
    "loop.list" List() -> Listing {
        /// Only the loops of the repository at this path.
        cwd: PathBuf,
        /// With `cwd`: only those of the branch, or the detached worktree, at that path.
        here: bool,
        /// Only those on this branch.
        branch: String,
        /// Only those of these kinds.
        kinds: Vec<Kind>,
        /// Only those that are done, or only those that are not.
        done: bool,
        /// Leave out the ended reviews that a later review of their branch has superseded.
        current: bool,
        /// The default is 50, and the most is 1000.
        limit: u32,
        /// From the previous page.
        cursor: String,
        /// For finding git and its config.
        env: Env,
    }

    /// Follows events as `loop.event` notifications, and returns the subscription's id.
    "loop.subscribe" Subscribe() -> u64 {
        /// The default is every loop.
        id: LoopId,
        /// The default is all of one loop's events, or with no `id` only new ones.
        after_seq: u64,
    }

    /// Ends a loop and its runs, and returns once they are gone. Accepted fixes are kept.
    "loop.cancel" Cancel(id: LoopId) -> Loop {}

    /// Pauses a loop once its runs in flight have ended, or a prompt loop after its round.
    "loop.pause" PauseLoop(id: LoopId) -> Loop {
        /// Stop those runs. They are repeated on resume.
        now: bool,
    }

    /// Continues a loop that is paused or waiting, or that ended on a cap or `failed`.
    "loop.resume" Resume(id: LoopId, /** Replaces the loop's environment. */ env: Env) -> Loop {
        check: Command,
        setup: Command,
        /// More that the agent may run.
        allow: Vec<String>,
        limits: LimitOptions,
        /// Let an edit to a protected path or to the check's scripts stand.
        accept: bool,
        /// Put the protected paths back, or after a conflict, set the work aside.
        revert: bool,
        /// Replaces the resource limits of the loop's runs.
        ulimits: Ulimits,
    }

    /// Changes a loop without stopping or resuming it. It keeps its environment.
    "loop.edit" Edit(id: LoopId, env: Env) -> Loop {
        check: Command,
        setup: Command,
        /// More that the agent may run.
        allow: Vec<String>,
        limits: LimitOptions,
        prompt: String,
        interval: String,
        /// Replaces the prompts of a queue that have not been started.
        queue: Vec<String>,
        /// Prompts for the end of a queue.
        add: Vec<String>,
    }

    /// Has the next round told something as the user's own words.
    "loop.steer" Steer(id: LoopId, text: String) -> Loop {}

    /// Hands a paused prompt loop's files to the caller, who runs the conversation.
    "loop.attach" Attach(id: LoopId, env: Env) -> Attachment {}

    /// Records what was changed since `loop.attach` as the user's. The loop stays paused.
    "loop.detach" Detach(id: LoopId, env: Env) -> Loop {}

    /// Brings the work of a loop that has ended, or of a paused prompt loop, to the user's branch or files.
    "loop.apply" Apply(id: LoopId, env: Env) -> Delivered {
        /// Replaces the resource limits of the loop's runs.
        ulimits: Ulimits,
    }

    /// Does as `loop.apply`, then pushes. The push is never forced.
    "loop.push" Push(id: LoopId, env: Env) -> Loop {
        /// Replaces the resource limits of the loop's runs.
        ulimits: Ulimits,
    }

    /// Writes the branch's account as the one comment on its open pull request.
    "loop.comment" Comment(id: LoopId, env: Env) -> Commented {
        /// Only return the text, which any loop has at any time.
        dry_run: bool,
    }

    /// Takes back the last `loop.apply`.
    "loop.undo" Undo(id: LoopId, env: Env) -> Delivered {}

    /// Removes one finding's fix, and runs the check on what remains.
    "loop.drop" DropFix(id: LoopId, finding: String, env: Env) -> Loop {
        /// Replaces the resource limits of the loop's runs.
        ulimits: Ulimits,
    }

    /// Silences a finding on this branch until its code changes.
    "loop.dismiss" Dismiss(id: LoopId, finding: String, why: String) -> Loop {}

    /// Returns what the loop changed.
    "loop.diff" Diff(id: LoopId) -> Patch {
        /// Only this finding's fix.
        finding: String,
        /// Only what this round of a prompt loop changed.
        round: u32,
        /// For finding git and its config.
        env: Env,
    }

    /// Returns a page of one run's transcript.
    "loop.logs" Logs(id: LoopId, run: u32) -> LogPage {
        /// From the previous page.
        offset: u64,
        /// The default is `transcript`.
        stream: LogStream,
        /// Skip whole lines, so as to start within this many bytes of the end.
        tail: u64,
        /// If there is nothing more yet, answer when there is, when the run ends, or after 30 seconds.
        wait: bool,
    }

    /// Adds up the last days' loops by day, repository and agent.
    "loop.report" GetReport() -> crate::Report {
        /// How many, today included. The default is 7.
        days: u32,
    }

    /// Notes the state of a checkout as an agent's conversation begins.
    "gate.begin" GateBegin(cwd: PathBuf, env: Env, conversation: String) -> () {}

    /// Reviews what a conversation has changed, and says whether its agent may stop.
    "gate.stop" GateStop(cwd: PathBuf, env: Env, conversation: String) -> Ruling {
        /// `claude` or `codex`. The default comes from `env`.
        host: String,
        /// A duration, after which the review is cancelled. The default is `9m`.
        timeout: String,
        /// Block when no review can be had.
        block_unreviewed: bool,
        /// The resource limits of the review's runs.
        ulimits: Ulimits,
    }

    /// Says what the daemon can do. The shape of its result never changes.
    "daemon.hello" Hello() -> Greeting {}

    /// Returns the daemon's process id and load.
    "daemon.status" DaemonStatus() -> DaemonInfo {}

    /// Stops the daemon and its runs. The loops go on at its next start.
    "daemon.stop" Stop() -> DaemonInfo {
        /// Leave the runs alive, for a daemon that is about to take over.
        keep_runs: bool,
    }

    /// Deletes old transcripts and idle worktrees. Fixes, ledgers and spend totals stay.
    "daemon.gc" Gc() -> Swept {
        /// A duration. The default is the config's `keep_for`.
        older_than: String,
    }

    /// Returns the OpenRPC document.
    "rpc.discover" Discover() -> serde_json::Value {}
}

/// One of a run's texts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LogStream {
    Transcript,
    Stdin,
    Stdout,
    Stderr,
}

sent! {
    /// A page of loops.
    pub struct Listing {
        pub loops: Vec<Loop>,
        /// Null on the last page.
        pub cursor: Option<String>,
        /// The daemon's latest event before the page was read. Subscribe after it to miss nothing.
        #[serde(default)]
        pub seq: u64,
    }

    /// A loop whose fixes were applied.
    pub struct Delivered {
        #[serde(flatten)]
        pub summary: Loop,
        /// The branch had moved, so the fixes were committed anew on top, where no check has run.
        pub replayed: bool,
        /// False if the branch or the files were already as asked.
        pub moved: bool,
    }

    /// A loop's account, as it is posted.
    pub struct Commented {
        /// Markdown.
        pub body: String,
        /// Null after a dry run.
        pub url: Option<String>,
    }

    /// How to open a loop's conversation.
    pub struct Attachment {
        /// A program and its arguments.
        pub command: Vec<String>,
        pub cwd: PathBuf,
        pub env: Env,
        /// While the caller holds an `flock` on this file, the loop cannot be resumed or ended.
        pub lock: PathBuf,
    }

    /// A unified diff.
    pub struct Patch {
        pub diff: String,
        /// The exact bytes, when they are not UTF-8.
        pub base64: Option<String>,
    }

    /// A piece of a run's text.
    pub struct LogPage {
        pub text: String,
        /// Where the next page starts. It stays the same when there is nothing more yet.
        pub offset: u64,
        /// The run may print more.
        #[serde(default)]
        pub running: bool,
    }

    /// What the Stop gate says.
    pub struct Ruling {
        pub block: bool,
        /// There is cause to block, and the gate has done so often enough.
        pub let_go: bool,
        /// The loop that has the findings.
        pub review: Option<LoopId>,
        /// Why no review could be had.
        pub unreviewed: Option<String>,
        /// The changed files that an approval does not cover, other than excluded ones.
        pub unseen: Vec<String>,
    }

    /// What a daemon is.
    pub struct Greeting {
        pub version: String,
        pub protocol: u32,
        pub capabilities: Vec<String>,
    }

    /// A daemon's state.
    pub struct DaemonInfo {
        pub pid: u32,
        pub version: String,
        /// The loops that are queued, running or waiting.
        pub loops: u32,
    }

    /// What a clean-up removed.
    pub struct Swept {
        /// Loops whose transcripts went.
        pub transcripts: u32,
        pub worktrees: u32,
        pub bytes: u64,
    }
}
