//! Reads the results of another tool. Only the parts of the format that a finding needs are checked.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use rlctl_engine::{Category, Severity};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::sanitize::pattern;

/// A base may name another base. This ends a circle of them.
const MAX_BASES: usize = 8;

/// `{0}` stands for an argument, and doubled braces for single ones.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{|\}\}|\{([0-9]+)\}"));

/// A problem that a tool reports.
#[derive(Clone, Debug, PartialEq)]
pub struct SarifResult {
    pub tool: String,
    pub rule: Option<String>,
    pub message: String,
    /// What the tool says of the rule.
    pub explanation: Option<String>,
    pub severity: Severity,
    pub category: Category,
    /// As the tool saw it: absolute, or relative to the folder that it ran in.
    pub path: Option<String>,
    /// The first and the last.
    pub lines: Option<(u32, u32)>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SarifError {
    /// `cause` ends with the line and the column.
    #[error("at {place}: {cause}")]
    Malformed { place: String, cause: String },
    #[error("its version is {0:?}, and only 2.1.0 is read")]
    Version(String),
    #[error("runs[{0}] has no results, because its tool did not finish")]
    Unfinished(usize),
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `version` and `runs`")]
struct Header {
    version: String,
}

#[derive(Deserialize)]
struct Log {
    runs: Vec<Run>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an invocation")]
struct Invocation {
    execution_successful: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a run")]
struct Run {
    tool: Tool,
    results: Option<Vec<Entry>>,
    #[serde(default)]
    invocations: Vec<Invocation>,
    #[serde(default)]
    artifacts: Vec<Artifact>,
    #[serde(default)]
    original_uri_base_ids: BTreeMap<String, ArtifactLocation>,
}

#[derive(Deserialize)]
#[serde(expecting = "a tool")]
struct Tool {
    driver: Component,
    #[serde(default)]
    extensions: Vec<Component>,
}

#[derive(Deserialize)]
#[serde(expecting = "a tool's description")]
struct Component {
    name: String,
    rules: Option<Vec<Rule>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a rule")]
struct Rule {
    id: String,
    short_description: Option<Message>,
    full_description: Option<Message>,
    default_configuration: Option<Configuration>,
    message_strings: BTreeMap<String, Message>,
    properties: serde_json::Value,
}

#[derive(Deserialize)]
#[serde(expecting = "a rule's configuration")]
struct Configuration {
    level: Option<Level>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    None,
    Note,
    Warning,
    Error,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a result")]
struct Entry {
    rule_id: Option<String>,
    /// The format writes -1 for no index.
    rule_index: Option<i64>,
    kind: Option<String>,
    level: Option<Level>,
    message: Message,
    locations: Option<Vec<Location>>,
    suppressions: Option<Vec<Suppression>>,
    baseline_state: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a `text`")]
struct Message {
    text: Option<String>,
    markdown: Option<String>,
    id: Option<String>,
    arguments: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a suppression")]
struct Suppression {
    status: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a location")]
struct Location {
    physical_location: Option<PhysicalLocation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a physical location")]
struct PhysicalLocation {
    artifact_location: Option<ArtifactLocation>,
    region: Option<Region>,
}

#[derive(Deserialize)]
#[serde(expecting = "an artifact")]
struct Artifact {
    location: Option<ArtifactLocation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an artifact's location")]
struct ArtifactLocation {
    uri: Option<String>,
    uri_base_id: Option<String>,
    index: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a region")]
struct Region {
    start_line: Option<u32>,
    end_line: Option<u32>,
}

/// The problems in a SARIF log, without those that are suppressed or gone.
pub fn read_sarif(text: &str) -> Result<Vec<SarifResult>, SarifError> {
    // Read by itself first, since another version's runs would only be reported as malformed.
    let Header { version } = parse(text)?;
    if version != "2.1.0" {
        return Err(SarifError::Version(version));
    }
    let Log { runs } = parse(text)?;
    let mut results = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        let has_failed =
            run.invocations.iter().any(|invocation| invocation.execution_successful == Some(false));
        // Some tools count a run that found problems as a failed one.
        let entries = run.results.as_ref().filter(|entries| !(has_failed && entries.is_empty()));
        let entries = entries.ok_or(SarifError::Unfinished(index))?;
        results.extend(
            entries.iter().filter(|entry| entry.is_problem()).map(|entry| run.result(entry)),
        );
    }
    Ok(results)
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, SarifError> {
    let malformed = |place: String, cause: &serde_json::Error| SarifError::Malformed {
        place: if matches!(place.as_str(), "." | "?") { "the top level".into() } else { place },
        cause: cause.to_string(),
    };
    let mut json = serde_json::Deserializer::from_str(text);
    let parsed = serde_path_to_error::deserialize(&mut json)
        .map_err(|error| malformed(error.path().to_string(), error.inner()))?;
    json.end().map_err(|error| malformed(".".into(), &error))?;
    Ok(parsed)
}

impl Entry {
    fn is_problem(&self) -> bool {
        let is_suppressed = self.suppressions.iter().flatten().any(|suppression| {
            suppression.status.as_deref().is_none_or(|status| status == "accepted")
        });
        let is_failure = matches!(self.kind.as_deref(), None | Some("fail" | "open" | "review"));
        is_failure && !is_suppressed && self.baseline_state.as_deref() != Some("absent")
    }
}

impl Run {
    fn result(&self, entry: &Entry) -> SarifResult {
        let rule = self.rule(entry);
        let default_level = rule.and_then(|rule| rule.default_configuration.as_ref()?.level);
        let severity = match entry.level.or(default_level).unwrap_or(Level::Warning) {
            Level::Error | Level::Warning => Severity::Medium,
            Level::Note | Level::None => Severity::Low,
        };
        let is_security = rule.is_some_and(|rule| {
            let mut tags = rule.properties["tags"].as_array().into_iter().flatten();
            tags.any(|tag| tag == "security")
        });
        let description = rule
            .and_then(|rule| rule.full_description.as_ref().or(rule.short_description.as_ref()));
        let place = entry.locations.iter().flatten().find_map(|at| at.physical_location.as_ref());
        let region = place.and_then(|place| place.region.as_ref());
        let first_line = region.and_then(|region| region.start_line).filter(|line| *line > 0);
        let last_line = region.and_then(|region| region.end_line).unwrap_or(0);
        SarifResult {
            tool: self.tool.driver.name.clone(),
            rule: entry.rule_id.clone().or_else(|| Some(rule?.id.clone())),
            message: message(&entry.message, rule),
            explanation: description.and_then(|description| description.text.clone()),
            severity,
            category: if is_security { Category::Security } else { Category::Correctness },
            path: place.and_then(|place| self.path(place.artifact_location.as_ref()?)),
            lines: first_line.map(|first| (first, last_line.max(first))),
        }
    }

    fn rule(&self, entry: &Entry) -> Option<&Rule> {
        let Some(id) = &entry.rule_id else {
            return self.tool.driver.rules.as_ref()?.get(usize::try_from(entry.rule_index?).ok()?);
        };
        let components = [&self.tool.driver].into_iter().chain(&self.tool.extensions);
        components
            .flat_map(|component| component.rules.iter().flatten())
            .find(|rule| rule.id == *id)
    }

    fn path(&self, location: &ArtifactLocation) -> Option<String> {
        let listed =
            || self.artifacts.get(usize::try_from(location.index?).ok()?)?.location.as_ref();
        let mut location = if location.uri.is_some() { location } else { listed()? };
        let mut uri = location.uri.clone()?;
        for _ in 0..MAX_BASES {
            let base =
                location.uri_base_id.as_ref().and_then(|id| self.original_uri_base_ids.get(id));
            let Some(base) = base.filter(|_| !uri.starts_with("file:") && !uri.starts_with('/'))
            else {
                break;
            };
            if let Some(folder) = &base.uri {
                uri = format!("{}/{uri}", folder.trim_end_matches('/'));
            }
            location = base;
        }
        let path = uri.strip_prefix("file://").or(uri.strip_prefix("file:")).unwrap_or(&uri);
        Some(percent_decode_str(path).decode_utf8_lossy().replace('\\', "/"))
    }
}

fn message(message: &Message, rule: Option<&Rule>) -> String {
    let of_rule = || rule?.message_strings.get(message.id.as_ref()?)?.text.as_ref();
    let text = message.text.as_ref().or(message.markdown.as_ref()).or_else(of_rule);
    let text = text.map_or("", String::as_str);
    // Most tools do not double their braces, so a text with no arguments is taken as it is.
    let Some(arguments) = &message.arguments else { return text.into() };
    let fill = |found: &Captures<'_>| match found.get(1) {
        Some(index) => {
            let argument =
                index.as_str().parse().ok().and_then(|index: usize| arguments.get(index));
            // An argument could otherwise be repeated until memory runs out.
            rlctl_engine::clip(argument.map_or(&found[0], String::as_str), 200)
        }
        None => found[0][..1].to_owned(),
    };
    PLACEHOLDER.replace_all(&rlctl_engine::clip(text, 4000), fill).into_owned()
}
