//! The result of a one-shot review. Its names follow version 5 of the review-loop plugin's result,
//! so that callers of that can move over.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::sent::sent;
use crate::words::open_enum;
use crate::{Cost, Finding, LoopId, Seat};

/// The version of the result's format.
pub const SCHEMA_VERSION: &str = "5";

sent! {
    /// What `rlctl review --json` prints.
    pub struct Envelope {
        /// True only if the review approved.
        pub ok: bool,
        /// The loop. Null if none was started.
        pub id: Option<LoopId>,
        /// What the review cost.
        pub cost: Cost,
        /// The decision and the findings.
        pub result: Verdict,
        /// Which reviewers were tried, and how each attempt went.
        pub review_execution: Execution,
    }

    /// What was decided.
    pub struct Verdict {
        /// The version of this format.
        pub schema_version: String,
        /// How much of the change was reviewed.
        pub review_status: ReviewStatus,
        /// Whether the change was approved.
        pub decision: Decision,
        /// The reviewer's summary, or why there was no review.
        pub summary: String,
        /// The findings that must be fixed. With `invalid_review_evidence`, they come from an
        /// answer that could not be trusted.
        pub blocking_findings: Vec<Finding>,
        /// The findings that do not block.
        pub advisory_findings: Vec<Finding>,
        /// Remarks recovered from failed attempts.
        pub observations: Vec<Observation>,
        /// What the review could not cover.
        pub limitations: Vec<String>,
        /// The diff and the files that the reviewer was given.
        pub reviewed_inputs: Vec<Input>,
        /// Always true: the reviewer works on a copy, and its answer is discarded if it edits that.
        pub read_only: bool,
    }

    /// Something recovered from a failed attempt. It decides nothing.
    pub struct Observation {
        /// The attempt that it came from, counted from 1.
        pub attempt: u32,
        /// The agent of that attempt.
        pub origin: String,
        /// What the reviewer wrote.
        pub text: String,
        /// The path that it is about, if any.
        pub file: Option<String>,
        /// The line in that file, counted from 1.
        pub line: Option<u32>,
    }

    /// Something that the reviewer was given.
    pub struct Input {
        /// `diff`, `artifact`, `context` or `guidelines`.
        pub kind: String,
        /// As it was given. For the diff, the two commits.
        pub path: String,
        /// The hash of a file's bytes, or of the text of the diff or the guidelines.
        pub sha256: String,
    }

    /// How the review was carried out.
    pub struct Execution {
        /// Whether a usable decision was obtained.
        pub outcome: ExecutionOutcome,
        /// The agent, model and effort that were asked for.
        pub requested_route: Option<Seat>,
        /// The agent whose answer was used, with the model that answered if that is known.
        pub effective_route: Option<Seat>,
        /// Whether a second reviewer was tried because the first failed.
        pub fallback_used: bool,
        /// The first attempt's failure category.
        pub fallback_reason: Option<String>,
        /// Each try at the review. There are at most two.
        pub attempts: Vec<Attempt>,
        /// Who gave the answer that was used.
        pub reviewer_identity: Option<Identity>,
    }

    /// One reviewer's try.
    pub struct Attempt {
        /// The agent, model and effort that were tried.
        pub route: Seat,
        /// Null if it did not fail. Otherwise a word such as `bad_answer`, `unidentified`,
        /// `wrong_model`, `not_ready`, `usage_limit` or `timed_out`.
        pub failure_category: Option<String>,
        /// The failure in words for the user.
        pub diagnostic: Option<String>,
        /// What this attempt cost.
        pub cost: Cost,
    }

    /// The reviewer whose answer was used.
    pub struct Identity {
        /// The agent's name, such as `claude`.
        pub agent: String,
        /// The model that answered, if known.
        pub model: Option<String>,
        /// The hash of the provider's session id. The id itself is never shown.
        pub session_sha256: String,
    }
}

open_enum! {
    /// How much of the subject was reviewed.
    ReviewStatus { Performed = "performed", Partial = "partial", NotPerformed = "not_performed", }
}

open_enum! {
    /// A review's decision.
    Decision {
        Approved = "approved",
        ChangesRequested = "changes_requested",
        InvalidInput = "invalid_input",
        /// There is no decision that can be trusted.
        Blocked = "blocked",
    }
}

open_enum! {
    /// Whether a reviewer's decision was obtained.
    ExecutionOutcome {
        Decision = "decision",
        InvalidReviewEvidence = "invalid_review_evidence",
        Unavailable = "unavailable",
    }
}

impl Envelope {
    /// For a review that did not take place.
    pub fn not_performed(decision: Decision, summary: String) -> Self {
        let result = Verdict {
            schema_version: SCHEMA_VERSION.into(),
            review_status: ReviewStatus::NotPerformed,
            decision,
            summary,
            blocking_findings: Vec::new(),
            advisory_findings: Vec::new(),
            observations: Vec::new(),
            limitations: Vec::new(),
            reviewed_inputs: Vec::new(),
            read_only: true,
        };
        let review_execution = Execution {
            outcome: ExecutionOutcome::Unavailable,
            requested_route: None,
            effective_route: None,
            fallback_used: false,
            fallback_reason: None,
            attempts: Vec::new(),
            reviewer_identity: None,
        };
        Self { ok: false, id: None, cost: Cost::default(), result, review_execution }
    }

    /// The JSON Schema of this type.
    pub fn schema() -> Value {
        let settings = schemars::generate::SchemaSettings::draft07().for_serialize();
        let mut schema = settings.into_generator().into_root_schema_for::<Self>().to_value();
        leave_out_fix_loop_details(&mut schema["definitions"]);
        schema
    }

    /// A hash of the schema without its prose, for callers to pin.
    pub fn contract_digest() -> String {
        fn strip(value: &mut Value) {
            match value {
                Value::Object(fields) => {
                    fields.retain(|key, value| key != "description" || !value.is_string());
                    fields.sort_keys();
                    fields.values_mut().for_each(strip);
                    // To give a `$ref` a description, draft 7 wraps it in an `allOf`.
                    if fields.len() == 1
                        && let Some(reference) = value.pointer("/allOf/0")
                    {
                        *value = reference.clone();
                    }
                }
                Value::Array(items) => items.iter_mut().for_each(strip),
                _ => {}
            }
        }
        let mut schema = Self::schema();
        strip(&mut schema);
        sha256(schema.to_string())
    }
}

/// Callers pin the schema's hash, so it must not change when a finding gains something that only a
/// fix loop can give it.
fn leave_out_fix_loop_details(definitions: &mut Value) {
    use crate::FindingStatus::{Duplicate, FixedByHand, FixedIndirectly, NeedsYou};

    if let Some(definitions) = definitions.as_object_mut() {
        definitions
            .retain(|name, _| !matches!(name.as_str(), "Remainder" | "Source" | "SourceKind"));
    }
    if let Some(fields) = definitions["Finding"]["properties"].as_object_mut() {
        fields.retain(|name, _| !matches!(name.as_str(), "remainder" | "sources"));
    }
    if let Some(statuses) = definitions["FindingStatus"]["examples"].as_array_mut() {
        let later = [Duplicate, FixedIndirectly, FixedByHand, NeedsYou];
        statuses.retain(|status| later.iter().all(|later| status != later.as_str()));
    }
}

/// The SHA-256 hash of `bytes`, in lower-case hex.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
