//! Disables all of codex's tools. Codex has no single setting for that.

use std::time::Duration;

use rlctl_engine::Failure;
use serde_json::{Value, json};

use crate::agent::other_failure;
use crate::prober::Prober;
use crate::text::with_detail;
use crate::{Agent, Invocation, Request};

const OVERRIDES: &[&str] = &[
    "features.shell_tool=false",
    "features.unified_exec=false",
    "features.view_image=false",
    "features.goals=false",
    "features.sleep_tool=false",
    "features.tool_suggest=false",
    "tools.experimental_request_user_input.enabled=false",
    "tools.update_plan.enabled=false",
];

const LISTING_TIME: Duration = Duration::from_secs(20);

/// `apply_patch`, `exec` and a few more come with the model's entry in codex's catalogue, and no
/// setting turns them off. So the run gets a copy of the catalogue that grants none.
pub(super) fn prepare(
    agent: &Agent,
    request: &Request,
    run: &mut Invocation,
) -> Result<(), Failure> {
    let prober = Prober::new(agent, run.env.clone(), &run.program, LISTING_TIME);
    let listed = prober.start(&["debug", "models", "--bundled"]).wait();
    let catalogue = without_tools(&listed.stdout).ok_or_else(|| {
        let message = "cannot turn codex's tools off: `codex debug models --bundled` gave no list";
        other_failure(with_detail(message, &listed.stderr_summary()))
    })?;
    let path = request.write_file("models.json", &catalogue.to_string())?;
    run.push(OVERRIDES.iter().flat_map(|setting| ["-c", setting]));
    super::set(run, "model_catalog_json", path.as_str());
    // The file is not secret. It is listed so that it is deleted after the run, since it is large.
    run.secrets.push(path.into());
    Ok(())
}

fn without_tools(catalogue: &str) -> Option<Value> {
    let mut catalogue: Value = serde_json::from_str(catalogue).ok()?;
    for model in catalogue.get_mut("models")?.as_array_mut()? {
        let model = model.as_object_mut()?;
        model.remove("tool_mode");
        model.insert("apply_patch_tool_type".into(), Value::Null);
        model.insert("experimental_supported_tools".into(), json!([]));
        model.insert("supports_search_tool".into(), false.into());
    }
    Some(catalogue)
}
