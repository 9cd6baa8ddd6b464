//! Enums of words, each open to words that a later daemon adds.

macro_rules! open_enum {
    ($(#[doc = $doc:literal])* $name:ident { $($(#[$meta:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[doc = $doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(from = "String", into = "String")]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$meta])* $variant,)*
            /// A word that this version does not know.
            Other(String),
        }

        impl $name {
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
    Kind { Fix = "fix", Review = "review", Until = "until", Every = "every", Queue = "queue", }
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
        Cleanup = "cleanup",
    }
}

open_enum! {
    /// How a loop ended.
    Outcome {
        Converged = "converged",
        Approved = "approved",
        Completed = "completed",
        ChangesRequested = "changes_requested",
        Unresolved = "unresolved",
        Stalled = "stalled",
        RoundCap = "round_cap",
        CostCap = "cost_cap",
        TimeCap = "time_cap",
        Failed = "failed",
        Unavailable = "unavailable",
        InvalidReviewEvidence = "invalid_review_evidence",
        Cancelled = "cancelled",
    }
}

open_enum! {
    /// Why a loop is paused.
    Pause {
        User = "user",
        NeedsLogin = "needs_login",
        CheckBroken = "check_broken",
        NoProgress = "no_progress",
        ProtectedPath = "protected_path",
        AgentBlocked = "agent_blocked",
        Ask = "ask",
        /// The work of an `every` loop does not fit on the branch's new tip.
        Conflict = "conflict",
    }
}

open_enum! {
    /// What a prompt loop's round came to.
    Verdict {
        Done = "done",
        NotDone = "not_done",
        /// The agent edited what decides whether it is done.
        Rejected = "rejected",
        Blocked = "blocked",
        Failed = "failed",
    }
}

open_enum! {
    /// What the check said of a loop's head.
    CheckStatus {
        Pending = "pending",
        Unchecked = "unchecked",
        Passed = "passed",
        /// It failed, then passed.
        Flaky = "flaky",
        Failed = "failed",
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
        Open = "open",
        Fixed = "fixed",
        Unresolved = "unresolved",
        Deferred = "deferred",
        Skipped = "skipped",
        Rejected = "rejected",
        Suggestion = "suggestion",
        Dismissed = "dismissed",
        /// The same defect as the finding that its `same_as` names.
        Duplicate = "duplicate",
        /// The fix of another finding removed it.
        FixedIndirectly = "fixed_indirectly",
        /// It was gone from the branch when a later loop looked.
        FixedByHand = "fixed_by_hand",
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
    /// What a forecast rests on.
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
