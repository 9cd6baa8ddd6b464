//! The result of a one-shot review. Its names follow version 5 of the review-loop plugin's result,
//! so that callers of that can move over.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::sent::sent;
use crate::words::open_enum;
use crate::{Cost, Finding, LoopId, Seat};

pub const SCHEMA_VERSION: &str = "5";

sent! {
    /// What `rlctl review --json` prints.
    pub struct Envelope {
        /// True only if the review approved.
        pub ok: bool,
        /// The loop. Null if none was started.
        pub id: Option<LoopId>,
        pub cost: Cost,
        pub result: Verdict,
        pub review_execution: Execution,
    }

    /// What was decided.
    pub struct Verdict {
        pub schema_version: String,
        pub review_status: ReviewStatus,
        pub decision: Decision,
        pub summary: String,
        /// With `invalid_review_evidence`, those of the answer that could not be trusted.
        pub blocking_findings: Vec<Finding>,
        pub advisory_findings: Vec<Finding>,
        pub observations: Vec<Observation>,
        pub limitations: Vec<String>,
        pub reviewed_inputs: Vec<Input>,
        /// Always true: the reviewer has a snapshot, and one that changes it is void.
        pub read_only: bool,
    }

    /// Something recovered from a failed attempt. It decides nothing.
    pub struct Observation {
        /// The attempt that it came from, counted from 1.
        pub attempt: u32,
        /// The agent of that attempt.
        pub origin: String,
        pub text: String,
        pub file: Option<String>,
        pub line: Option<u32>,
    }

    /// Something that the reviewer was given.
    pub struct Input {
        /// `diff`, `artifact`, `context` or `guidelines`.
        pub kind: String,
        /// As it was given. For the diff, the two commits.
        pub path: String,
        /// Of a file's bytes, or of the text of the diff or the guidelines.
        pub sha256: String,
    }

    /// How the review was carried out.
    pub struct Execution {
        pub outcome: ExecutionOutcome,
        pub requested_route: Option<Seat>,
        /// The route whose answer stands, with the model that answered where that is known.
        pub effective_route: Option<Seat>,
        pub fallback_used: bool,
        /// The first attempt's failure category.
        pub fallback_reason: Option<String>,
        /// At most two.
        pub attempts: Vec<Attempt>,
        pub reviewer_identity: Option<Identity>,
    }

    /// One reviewer's try.
    pub struct Attempt {
        pub route: Seat,
        /// Null if it did not fail. Otherwise a word such as `bad_answer`, `unidentified`,
        /// `wrong_model`, `not_ready`, `usage_limit` or `timed_out`.
        pub failure_category: Option<String>,
        pub diagnostic: Option<String>,
        pub cost: Cost,
    }

    /// Who gave the answer that stands.
    pub struct Identity {
        pub agent: String,
        pub model: Option<String>,
        /// Of the provider's session id, which is never shown.
        pub session_sha256: String,
    }
}

open_enum! {
    /// How much of the subject was reviewed.
    ReviewStatus { Performed = "performed", Partial = "partial", NotPerformed = "not_performed", }
}

open_enum! {
    /// What a review comes to.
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
    use crate::FindingStatus::{Duplicate, FixedByHand, FixedIndirectly};

    if let Some(definitions) = definitions.as_object_mut() {
        definitions.shift_remove("Remainder");
    }
    if let Some(fields) = definitions["Finding"]["properties"].as_object_mut() {
        fields.shift_remove("remainder");
    }
    if let Some(statuses) = definitions["FindingStatus"]["examples"].as_array_mut() {
        let later = [Duplicate, FixedIndirectly, FixedByHand];
        statuses.retain(|status| later.iter().all(|later| status != later.as_str()));
    }
}

/// In lower-case hex, as every hash here is.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
