//! Enums that are sent as strings. Each keeps a string that it does not know as `Other`.

macro_rules! open_enum {
    ($(#[doc = $doc:literal])* $name:ident { $($(#[$meta:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[doc = $doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(from = "String", into = "String")]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$meta])* #[doc = concat!("In JSON: `\"", $word, "\"`.")] $variant,)*
            /// A value that this version does not know, such as one from a newer daemon.
            Other(String),
        }

        impl $name {
            /// The string that stands for this value in JSON.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $word,)*
                    Self::Other(word) => word,
                }
            }
        }

        impl From<String> for $name {
            fn from(word: String) -> Self {
                match word.as_str() {
                    $($word => Self::$variant,)*
                    _ => Self::Other(word),
                }
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.as_str().to_owned()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            // Not `enum`, which would make a validator refuse a later word.
            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                let description = concat!($($doc),*).trim();
                schemars::json_schema!({"type": "string", "description": description, "examples": [$($word),*]})
            }
        }
    };
}
pub(crate) use open_enum;

open_enum! {
    /// What a loop does.
    Kind {
        /// Reviews a change and fixes the findings, until the reviews are clean.
        Fix = "fix",
        /// Reviews a change once, and edits nothing.
        Review = "review",
        /// Repeats a prompt until a check passes or a condition holds.
        Until = "until",
        /// Repeats a prompt at an interval.
        Every = "every",
        /// Runs a list of prompts in order.
        Queue = "queue",
    }
}

open_enum! {
    /// Where a loop stands.
    State {
        /// Its next run waits for a free slot, or for its turn at the check.
        Queued = "queued",
        Running = "running",
        /// It waits for a timer or a usage limit, and goes on by itself.
        Waiting = "waiting",
        /// It needs the user.
        Paused = "paused",
        Done = "done",
        /// Never from the daemon: a client has lost contact with the loop's host.
        Unverifiable = "unverifiable",
    }
}

open_enum! {
    /// What a running loop is busy with.
    Phase {
        Setup = "setup",
        Check = "check",
        Review = "review",
        Triage = "triage",
        Reproduce = "reproduce",
        Fix = "fix",
        Work = "work",
        Verify = "verify",
        Commit = "commit",
        Deliver = "deliver",
        /// It reads the pull request's review threads or its CI jobs.
        Poll = "poll",
        Cleanup = "cleanup",
    }
}

open_enum! {
    /// How a loop ended.
    Outcome {
        /// A fix loop's reviews left nothing to fix.
        Converged = "converged",
        /// A review found nothing that blocks.
        Approved = "approved",
        /// A prompt loop finished its work, or a fix loop made the fixes that the user asked for.
        Completed = "completed",
        /// A review found something that blocks.
        ChangesRequested = "changes_requested",
        /// The loop could not finish its work, such as fixing a blocking finding.
        Unresolved = "unresolved",
        /// The loop stopped making progress.
        Stalled = "stalled",
        /// The loop reached `max_rounds` or `max_pushes`.
        RoundCap = "round_cap",
        /// The loop reached its spending limit.
        CostCap = "cost_cap",
        /// The loop reached its time limit.
        TimeCap = "time_cap",
        Failed = "failed",
        /// No reviewer could be run.
        Unavailable = "unavailable",
        /// The reviewer's answer could not be trusted.
        InvalidReviewEvidence = "invalid_review_evidence",
        Cancelled = "cancelled",
    }
}

open_enum! {
    /// Why a loop is paused.
    Pause {
        User = "user",
        NeedsLogin = "needs_login",
        /// The check or the setup command does not work.
        CheckBroken = "check_broken",
        /// The agent's rounds have stopped making progress.
        NoProgress = "no_progress",
        /// The agent edited a protected file, and the user must accept or revert that.
        ProtectedPath = "protected_path",
        /// The agent cannot continue without the user.
        AgentBlocked = "agent_blocked",
        /// The loop was told to pause between rounds.
        Ask = "ask",
        /// The work of an `every` loop does not fit on the branch's new tip.
        Conflict = "conflict",
        /// A commit could not be signed.
        Signing = "signing",
    }
}

open_enum! {
    /// The result of one round of a prompt loop.
    Verdict {
        Done = "done",
        NotDone = "not_done",
        /// The agent edited what decides whether it is done.
        Rejected = "rejected",
        /// The agent cannot continue without the user.
        Blocked = "blocked",
        Failed = "failed",
    }
}

open_enum! {
    /// The result of the check on a loop's latest commit.
    CheckStatus {
        /// The check has not run on it yet.
        Pending = "pending",
        /// The loop has no check, or its check fails in a way that may hide a new failure.
        Unchecked = "unchecked",
        Passed = "passed",
        /// It failed, then passed.
        Flaky = "flaky",
        Failed = "failed",
        /// Only tests fail that fail on the base too.
        NoNewFailures = "no_new_failures",
    }
}

open_enum! {
    /// What a loop works on.
    Scope {
        Branch = "branch",
        WorkingTree = "working-tree",
        /// A review of files, with no diff.
        None = "none",
        /// Asks a review to choose.
        Auto = "auto",
    }
}

open_enum! {
    /// What was decided about a finding.
    FindingStatus {
        /// It is waiting for triage or for its fix.
        Open = "open",
        Fixed = "fixed",
        /// It is real and blocks, and the loop could not fix it.
        Unresolved = "unresolved",
        /// It is real, but outside this change.
        Deferred = "deferred",
        /// It is real, but an acceptable trade-off.
        Skipped = "skipped",
        /// Triage found it to be false.
        Rejected = "rejected",
        /// It does not block.
        Suggestion = "suggestion",
        Dismissed = "dismissed",
        /// The same defect as the finding that its `same_as` names.
        Duplicate = "duplicate",
        /// The fix of another finding removed it.
        FixedIndirectly = "fixed_indirectly",
        /// It was gone from the branch when a later loop looked.
        FixedByHand = "fixed_by_hand",
        /// A review thread holds a question or an objection, which only the user can answer.
        NeedsYou = "needs_you",
    }
}

open_enum! {
    /// What reported a finding.
    SourceKind {
        /// One of the loop's agents.
        Reviewer = "reviewer",
        User = "user",
        /// A tool, in a SARIF file.
        File = "file",
        /// A person or a bot, in a review thread of the pull request.
        Thread = "thread",
        /// A CI job that failed.
        Job = "job",
    }
}

impl FindingStatus {
    /// Whether it was real and is gone, by its own fix or otherwise.
    pub fn is_fixed(&self) -> bool {
        matches!(self, Self::Fixed | Self::FixedIndirectly | Self::FixedByHand)
    }
}

open_enum! {
    /// How bad a finding is.
    Severity { Info = "info", Low = "low", Medium = "medium", High = "high", Critical = "critical", }
}

open_enum! {
    /// What a finding is about.
    Category {
        Correctness = "correctness",
        Security = "security",
        Performance = "performance",
        Hardening = "hardening",
        Tests = "tests",
        Docs = "docs",
        Style = "style",
    }
}

open_enum! {
    /// What a run is for: an agent's role, or one of the project's commands.
    Role {
        Review = "review",
        Triage = "triage",
        Reproduce = "reproduce",
        Fix = "fix",
        Verify = "verify",
        Ask = "ask",
        Work = "work",
        Setup = "setup",
        Check = "check",
        Commit = "commit",
        Push = "push",
    }
}

open_enum! {
    /// Where a cost forecast's prices come from.
    Basis {
        /// List prices, corrected by what the repository's earlier runs cost.
        EarlierRuns = "earlier_runs",
        ListPrice = "list_price",
        /// No price is known for one of the agents.
        Guess = "guess",
    }
}

open_enum! {
    /// How a run went.
    RunStatus { Running = "running", Succeeded = "succeeded", Failed = "failed", Stopped = "stopped", }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_word_survives_a_round_trip() {
        let outcome: Outcome = serde_json::from_str(r#""teleported""#).unwrap();
        assert_eq!(outcome, Outcome::Other("teleported".into()));
        assert_eq!(serde_json::to_string(&outcome).unwrap(), r#""teleported""#);
    }
}
