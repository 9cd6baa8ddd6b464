//! The daemon's JSON-RPC methods. Each is a struct of its params that implements [`Method`].

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sent::sent;
use crate::{
    Command, Env, FixOptions, Kind, Kinded, LimitOptions, Loop, LoopId, LoopResult, Ulimits,
};

/// A JSON-RPC method, implemented by the struct that holds its params.
pub trait Method {
    /// The method's name in a request, such as `loop.start`.
    const NAME: &'static str;
    /// The type of its result.
    type Output: Serialize + DeserializeOwned;
}

/// The method of the notifications that [`Subscribe`] brings.
pub const EVENT: &str = "loop.event";
/// Ends a subscription. Its one param is positional: `[subscription]`.
pub const UNSUBSCRIBE: &str = "loop.unsubscribe";

/// The doc of a required param, which means the same in every method that has it.
#[rustfmt::skip]
macro_rules! required_param_doc {
    (id) => { "The loop's id." };
    (cwd) => { "An absolute path inside the repository." };
    (env) => { "The caller's environment variables." };
    (text) => { "The message for the agent." };
    (finding) => { "The finding's id, such as `F1`." };
    (why) => { "The user's reason, which is stored with the finding." };
    (run) => { "The run's id within the loop." };
    (conversation) => { "The id of the agent's conversation, the same in both `gate` calls." };
}

/// Declares methods: the required params in parentheses, which `new` takes, then the optional ones.
macro_rules! methods {
    ($(
        $(#[$meta:meta])* $wire:literal
        $name:ident($($field:ident: $type:ty),*) -> $output:ty {
            $($(#[$option_doc:meta])* $option:ident: $option_type:ty,)*
        }
    )*) => {
        $(
            $(#[$meta])*
            #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
            #[serde(deny_unknown_fields)]
            #[non_exhaustive]
            pub struct $name {
                $(#[doc = required_param_doc!($field)] pub $field: $type,)*
                $(
                    $(#[$option_doc])*
                    #[serde(skip_serializing_if = "Option::is_none")]
                    pub $option: Option<$option_type>,
                )*
            }

            impl $name {
                /// A request with every optional param unset.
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
    /// The kind of loop. The default is `fix`.
    pub kind: Option<Kind>,
    /// FixOptions, ReviewOptions or PromptOptions, to match `kind`.
    pub options: Option<O>,
    /// Any unique text. Repeating a call with it returns the same loop and starts no other.
    pub request_id: Option<String>,
    /// The resource limits of the loop's runs. The default is those that the daemon started with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ulimits: Option<Ulimits>,
}

impl<O: Kinded> Start<O> {
    /// A request for the kind of loop that `options` describes.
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
        /// Leave out the ended loops that need no more attention: those that a later loop has
        /// replaced, that were discarded, or whose branch was merged or deleted.
        current: bool,
        /// The most loops to return. The default is 50, and the maximum is 1000.
        limit: u32,
        /// The `cursor` of the previous page, to get the next one.
        cursor: String,
        /// The caller's environment variables, used to find git and its config.
        env: Env,
    }

    /// Follows events as `loop.event` notifications, and returns the subscription's id.
    "loop.subscribe" Subscribe() -> u64 {
        /// The loop to follow. The default is every loop.
        id: LoopId,
        /// Start after the event with this number. The default is all of one loop's events, or with
        /// no `id` only new ones.
        after_seq: u64,
    }

    /// Ends a loop and its runs, and returns once they are gone. Accepted fixes are kept. The loop
    /// stops following its branch.
    "loop.cancel" Cancel(id: LoopId) -> Loop {}

    /// Pauses a loop once its current runs have ended, or a prompt loop after its round.
    "loop.pause" PauseLoop(id: LoopId) -> Loop {
        /// Stop the current runs at once. They are repeated on resume.
        now: bool,
    }

    /// Continues a loop that is paused or waiting, or that reached a limit or `failed`. `env`
    /// replaces the loop's environment.
    "loop.resume" Resume(id: LoopId, env: Env) -> Loop {
        /// Replaces the check.
        check: Command,
        /// Replaces the setup command.
        setup: Command,
        /// More commands that the agent may run.
        allow: Vec<String>,
        /// Replaces the limits that it sets, and keeps the others.
        limits: LimitOptions,
        /// Keep the agent's edit to a protected path or to the check's scripts.
        accept: bool,
        /// Undo the edits to protected paths, or after a conflict, set the work aside.
        revert: bool,
        /// Replaces the resource limits of the loop's runs.
        ulimits: Ulimits,
    }

    /// Changes a loop without stopping or resuming it. It keeps its environment.
    "loop.edit" Edit(id: LoopId, env: Env) -> Loop {
        /// Replaces the check.
        check: Command,
        /// Replaces the setup command.
        setup: Command,
        /// More commands that the agent may run.
        allow: Vec<String>,
        /// Replaces the limits that it sets, and keeps the others.
        limits: LimitOptions,
        /// Replaces the prompt of an `until` or `every` loop.
        prompt: String,
        /// Replaces the interval of an `every` loop, with a duration such as `10m`.
        interval: String,
        /// Replaces the prompts of a queue that have not been started.
        queue: Vec<String>,
        /// Prompts to append to a queue.
        add: Vec<String>,
    }

    /// Sends a message from the user to the agent in the loop's next round.
    "loop.steer" Steer(id: LoopId, text: String) -> Loop {}

    /// Returns the command that opens a paused prompt loop's conversation for the user.
    "loop.attach" Attach(id: LoopId, env: Env) -> Attachment {}

    /// Ends a `loop.attach`, and records its changes as the user's. The loop stays paused.
    "loop.detach" Detach(id: LoopId, env: Env) -> Loop {}

    /// Brings the work of a loop that has ended, or of a paused prompt loop, to the user's branch or files.
    "loop.apply" Apply(id: LoopId, env: Env) -> Delivered {
        /// Replaces the resource limits of the loop's runs.
        ulimits: Ulimits,
        /// The message for the commit of a prompt loop's work, in place of the agent's.
        message: String,
    }

    /// Applies the work as `loop.apply` does, then pushes it. The push is never forced.
    "loop.push" Push(id: LoopId, env: Env) -> Loop {
        /// Replaces the resource limits of the loop's runs.
        ulimits: Ulimits,
    }

    /// Posts or updates rlctl's one comment on the branch's open pull request.
    "loop.comment" Comment(id: LoopId, env: Env) -> Commented {
        /// Return the text without posting it. This works for any loop at any time.
        dry_run: bool,
    }

    /// Reverses the last `loop.apply`.
    "loop.undo" Undo(id: LoopId, env: Env) -> Delivered {}

    /// Removes one finding's fix, and runs the check on what remains.
    "loop.drop" DropFix(id: LoopId, finding: String, env: Env) -> Loop {
        /// Replaces the resource limits of the loop's runs.
        ulimits: Ulimits,
    }

    /// Fixes the named findings, whatever triage or the rules said, or one that the user describes.
    /// Returns the loop that does it: the branch's fix loop if that has not ended or is following,
    /// and otherwise a new one.
    "loop.fix" FixFindings(cwd: PathBuf, env: Env) -> Loop {
        /// The fix loop or review that `findings` belong to. The default is the latest of the branch
        /// at `cwd`.
        id: LoopId,
        /// The ids of the findings, such as `F3`.
        findings: Vec<String>,
        /// A finding in the user's own words.
        text: String,
        /// The file that `text` is about, absolute or relative to `cwd`.
        file: PathBuf,
        /// The line in that file, counted from 1.
        line: u32,
        /// Apply the fixes when the loop ends.
        apply: bool,
        /// For a new loop: options that replace those of the loop `id`.
        options: FixOptions,
        /// Any unique text. Repeating a call with it starts no second loop.
        request_id: String,
        /// The resource limits of a new loop's runs.
        ulimits: Ulimits,
    }

    /// Has a loop that follows its branch take in any new commits now, without its short delay.
    "loop.catch_up" CatchUp(id: LoopId) -> Loop {}

    /// Ends a loop, and gives up its unapplied changes. No later loop starts from them.
    "loop.discard" Discard(id: LoopId) -> Loop {}

    /// Silences a finding of a fix loop or a review on this branch, until its code changes.
    "loop.dismiss" Dismiss(id: LoopId, finding: String, why: String) -> Loop {}

    /// Returns what the loop changed.
    "loop.diff" Diff(id: LoopId) -> Patch {
        /// Only this finding's fix.
        finding: String,
        /// Only what this round of a prompt loop changed.
        round: u32,
        /// Return `files`, and an empty `diff`.
        stat: bool,
        /// The caller's environment variables, used to find git and its config.
        env: Env,
    }

    /// Returns a page of one run's transcript.
    "loop.logs" Logs(id: LoopId, run: u32) -> LogPage {
        /// The `offset` of the previous page, to get the next one.
        offset: u64,
        /// Which text to read. The default is `transcript`.
        stream: LogStream,
        /// Skip whole lines, so as to start within this many bytes of the end.
        tail: u64,
        /// If there is nothing more yet, answer when there is, when the run ends, or after 30 seconds.
        wait: bool,
    }

    /// Adds up the last days' loops by day, repository and agent.
    "loop.report" GetReport() -> crate::Report {
        /// How many days, today included. The default is 7.
        days: u32,
    }

    /// Records a checkout's files as an agent's conversation begins, for `gate.stop` to compare.
    "gate.begin" GateBegin(cwd: PathBuf, env: Env, conversation: String) -> () {}

    /// Reviews what a conversation has changed, and says whether its agent may stop.
    "gate.stop" GateStop(cwd: PathBuf, env: Env, conversation: String) -> Ruling {
        /// The agent that is calling: `claude` or `codex`. The default comes from `env`.
        host: String,
        /// A duration, after which the review is cancelled. The default is `9m`.
        timeout: String,
        /// Keep the agent from stopping if the review fails.
        block_unreviewed: bool,
        /// The resource limits of the review's runs.
        ulimits: Ulimits,
    }

    /// Returns the daemon's version and capabilities. The shape of its result never changes.
    "daemon.hello" Hello() -> Greeting {}

    /// Returns the daemon's process id and load.
    "daemon.status" DaemonStatus() -> DaemonInfo {}

    /// Stops the daemon and its runs. The loops go on at its next start.
    "daemon.stop" Stop() -> DaemonInfo {
        /// Leave the runs alive, for a daemon that is about to take over.
        keep_runs: bool,
    }

    /// Deletes old transcripts and idle worktrees. Fixes, findings and spend totals stay.
    "daemon.gc" Gc() -> Swept {
        /// The age past which to delete, such as `7d`. The default is the config's `keep_for`.
        older_than: String,
    }

    /// Returns the OpenRPC document.
    "rpc.discover" Discover() -> serde_json::Value {}
}

/// Which of a run's logs to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LogStream {
    /// What the run did, as readable text.
    Transcript,
    /// What was sent to the process, such as the prompt.
    Stdin,
    /// The process's raw standard output.
    Stdout,
    /// The process's raw standard error.
    Stderr,
}

sent! {
    /// A page of loops.
    pub struct Listing {
        /// The loops, newest first.
        pub loops: Vec<Loop>,
        /// Pass this to `loop.list` for the next page. Null on the last page.
        pub cursor: Option<String>,
        /// The daemon's latest event before the page was read. Subscribe after it to miss nothing.
        #[serde(default)]
        pub seq: u64,
    }

    /// The result of applying a loop's fixes, or of undoing that.
    pub struct Delivered {
        /// The loop itself. In JSON, its fields are at the top level.
        #[serde(flatten)]
        pub summary: Loop,
        /// The branch had moved, so the fixes were rebased. No check has run on the result.
        pub replayed: bool,
        /// False if the branch or the files were already as asked.
        pub moved: bool,
    }

    /// The pull request comment that reports on a loop.
    pub struct Commented {
        /// The comment's text, in Markdown.
        pub body: String,
        /// The comment's address. Null after a dry run.
        pub url: Option<String>,
    }

    /// How to open a loop's conversation.
    pub struct Attachment {
        /// A program and its arguments.
        pub command: Vec<String>,
        /// The folder to run it in.
        pub cwd: PathBuf,
        /// The environment variables to run it with.
        pub env: Env,
        /// While the caller holds an `flock` on this file, the loop cannot be resumed or ended.
        pub lock: PathBuf,
    }

    /// A unified diff.
    pub struct Patch {
        /// The diff as text. Bytes that are not UTF-8 are replaced.
        pub diff: String,
        /// The exact bytes, when they are not UTF-8.
        pub base64: Option<String>,
        /// With `stat`: the changed files.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub files: Vec<FileStat>,
    }

    /// How much of a file has changed. Both counts are 0 for a binary file.
    pub struct FileStat {
        /// Its path in the repository.
        pub path: String,
        /// The number of lines added.
        pub added: u32,
        /// The number of lines removed.
        pub removed: u32,
    }

    /// A page of a run's log.
    pub struct LogPage {
        /// The page's content.
        pub text: String,
        /// Where the next page starts. It stays the same when there is nothing more yet.
        pub offset: u64,
        /// The run may print more.
        #[serde(default)]
        pub running: bool,
    }

    /// Whether an agent may end its turn, as its Stop hook asks.
    pub struct Ruling {
        /// The agent must keep working.
        pub block: bool,
        /// There is cause to block, but the agent may stop: it has been blocked too often.
        pub let_go: bool,
        /// The loop that has the findings.
        pub review: Option<LoopId>,
        /// Why the review failed, if it did.
        pub unreviewed: Option<String>,
        /// The changed files that an approval does not cover, other than excluded ones.
        pub unseen: Vec<String>,
    }

    /// A daemon's version and capabilities.
    pub struct Greeting {
        /// The version of rlctl that it runs.
        pub version: String,
        /// The protocol version, which changes only if a released client would break.
        pub protocol: u32,
        /// The names of the features that it supports, such as `loops.v1`.
        pub capabilities: Vec<String>,
    }

    /// A daemon's state.
    pub struct DaemonInfo {
        /// Its process id.
        pub pid: u32,
        /// The version of rlctl that it runs.
        pub version: String,
        /// The number of loops that are queued, running or waiting.
        pub loops: u32,
    }

    /// What a clean-up removed.
    pub struct Swept {
        /// The number of loops whose transcripts were deleted.
        pub transcripts: u32,
        /// The number of worktrees that were deleted.
        pub worktrees: u32,
        /// The disk space that was freed.
        pub bytes: u64,
    }
}
