//! The roles that an agent can fill, and what each one answers.
//!
//! The doc comments on these types become the descriptions in the schemas that models read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::string_enum;

string_enum! {
    pub enum Role { Review, Triage, Verify, Ask, Fix, Reproduce, Work }
}

impl Role {
    pub fn may_edit(self) -> bool {
        matches!(self, Self::Fix | Self::Reproduce | Self::Work)
    }

    /// Whether the role answers in free text, and has no schema.
    pub fn answers_freely(self) -> bool {
        matches!(self, Self::Ask | Self::Work)
    }
}

string_enum! {
    #[derive(JsonSchema)]
    pub enum Severity { Info, Low, Medium, High, Critical }
}

string_enum! {
    #[derive(JsonSchema)]
    pub enum Category { Correctness, Security, Performance, Hardening, Tests, Docs, Style }
}

impl Category {
    /// Whether it is about what the code does, as against how it is written or tested.
    pub(crate) fn is_defect(self) -> bool {
        !matches!(self, Self::Style | Self::Docs | Self::Tests)
    }
}

/// A validated answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Review(Review),
    Triage(Triage),
    Edit(Edit),
    Verification(Verification),
    Text(String),
}

impl Answer {
    /// Validates `value` as the answer of `role`. The error is worded for the agent's second try.
    pub fn parse(role: Role, value: &serde_json::Value) -> Result<Self, String> {
        // Serde would also read a struct from an array of its fields.
        if !value.is_object() && !role.answers_freely() {
            return Err("the answer is not a JSON object".into());
        }
        let answer = match role {
            Role::Review => Review::deserialize(value).map(Self::Review),
            Role::Triage => Triage::deserialize(value).map(Self::Triage),
            Role::Verify => Verification::deserialize(value).map(Self::Verification),
            Role::Fix | Role::Reproduce => Edit::deserialize(value).map(Self::Edit),
            Role::Ask | Role::Work => String::deserialize(value).map(Self::Text),
        };
        answer.map_err(|error| error.to_string())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    /// False if you could not read some part of the change.
    pub reviewed: bool,
    pub decision: ReviewDecision,
    /// One or two sentences on the change and your verdict.
    pub summary: String,
    pub findings: Vec<Claim>,
    /// What you could not check.
    pub limitations: Vec<String>,
}

string_enum! {
    #[derive(JsonSchema)]
    pub enum ReviewDecision { Approved, ChangesRequested }
}

// `deserialize_with` makes a nullable key a required one: without it serde takes absence for null.
/// One claimed defect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    /// The defect in one line.
    pub title: String,
    /// Why the code is wrong.
    pub body: String,
    /// The path from the repository's root.
    #[serde(deserialize_with = "Option::deserialize")]
    pub file: Option<String>,
    /// The line in the file as it is now, counted from 1.
    #[serde(deserialize_with = "Option::deserialize")]
    pub line: Option<u32>,
    pub severity: Severity,
    pub category: Category,
    /// The input or state, then the wrong outcome. Null if you have none.
    #[serde(deserialize_with = "Option::deserialize")]
    pub failure_scenario: Option<String>,
    /// The ledger's id for this defect, such as F3, if it has one.
    #[serde(deserialize_with = "Option::deserialize")]
    pub same_as: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Triage {
    pub decision: TriageDecision,
    /// The evidence for the decision.
    pub reason: String,
    pub severity: Severity,
    /// True if one of the loop's own fixes introduced the defect.
    pub regression: bool,
    /// The id of another listed finding with the same cause, so that one edit fixes both.
    #[serde(default)]
    pub duplicate_of: Option<String>,
}

string_enum! {
    #[derive(JsonSchema)]
    pub enum TriageDecision { Fix, Skip, Defer, Reject, AlreadyFixed, NeedsUser }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Edit {
    pub status: EditStatus,
    /// If done, a commit message in the repository's style. Otherwise, what stands in the way.
    pub summary: String,
}

string_enum! {
    #[derive(JsonSchema)]
    pub enum EditStatus { Done, Cannot }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verification {
    pub passed: bool,
    /// The evidence for the verdict.
    pub reason: String,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_is_an_object_unless_its_role_answers_freely() {
        let cases = [
            (Role::Verify, json!({"passed": true, "reason": "It is gone."}), true),
            (Role::Verify, json!([true, "It is gone."]), false),
            (Role::Verify, json!("It is gone."), false),
            (Role::Work, json!("It is gone."), true),
        ];
        for (role, value, is_valid) in cases {
            assert_eq!(Answer::parse(role, &value).is_ok(), is_valid, "{role}: {value}");
        }
    }
}
