//! Recovers what can be read of an answer that breaks its schema.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Category, Claim, Review, Severity, clip};

const MAX_CLAIMS: usize = 1000;
/// A limit on the attempts to parse JSON, each of which may read to the end of the text.
const MAX_TRIES: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PartialReview {
    pub claims: Vec<Claim>,
    pub notes: Vec<String>,
}

impl PartialReview {
    /// A string is searched for JSON objects, so a review that was cut short keeps its findings.
    pub fn of(answer: &Value) -> Self {
        let mut partial_review = Self::default();
        let Some(text) = answer.as_str() else {
            partial_review.search(answer);
            return partial_review;
        };
        let mut rest = text;
        for _ in 0..MAX_TRIES {
            let Some(start) = rest.find('{') else { break };
            let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter();
            let length = match values.next() {
                Some(Ok(value)) => {
                    partial_review.search(&value);
                    values.byte_offset()
                }
                _ => 1,
            };
            rest = &rest[start + length..];
        }
        if partial_review.notes.is_empty() {
            partial_review.note(text);
        }
        partial_review
    }

    fn search(&mut self, value: &Value) {
        match value {
            Value::Object(fields) if fields.contains_key("severity") => {
                self.claims.extend(claim(value).filter(|_| self.claims.len() < MAX_CLAIMS));
            }
            Value::Object(fields) => {
                self.note(value["summary"].as_str().unwrap_or_default());
                fields.values().for_each(|value| self.search(value));
            }
            Value::Array(items) => items.iter().for_each(|value| self.search(value)),
            _ => {}
        }
    }

    fn note(&mut self, text: &str) {
        if !text.trim().is_empty() && self.notes.len() < 20 {
            self.notes.push(clip(text.trim(), 1000));
        }
    }
}

impl From<Review> for PartialReview {
    fn from(review: Review) -> Self {
        let mut partial_review = Self { claims: review.findings, notes: Vec::new() };
        std::iter::once(&review.summary)
            .chain(&review.limitations)
            .for_each(|text| partial_review.note(text));
        partial_review
    }
}

fn claim(value: &Value) -> Option<Claim> {
    let text = |keys: &[&str], most| {
        let mut texts = keys.iter().filter_map(|key| value[key].as_str());
        texts.find(|text| !text.trim().is_empty()).map(|text| clip(text, most))
    };
    let word = |key| text(&[key], 50).unwrap_or_default().trim().to_lowercase();
    let severity = match word("severity").as_str() {
        "blocker" | "blocking" | "error" | "major" | "p0" | "p1" => Severity::High,
        other => other.parse().unwrap_or(Severity::Info),
    };
    Some(Claim {
        title: text(&["title", "message", "body", "description"], 300)?,
        body: text(&["body", "description"], 8000).unwrap_or_default(),
        file: text(&["file", "path"], 1000),
        line: value["line"].as_u64().and_then(|line| line.try_into().ok()),
        severity,
        category: word("category").parse().unwrap_or(Category::Correctness),
        failure_scenario: text(&["failure_scenario"], 4000),
        same_as: None,
    })
}
