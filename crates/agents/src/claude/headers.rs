//! Runs the user's `customHeadersHelper`. Claude takes that key only from a file that
//! `--restricted` hides, so the headers reach it in a variable.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use crate::prober::Prober;
use crate::{Agent, Env, Problem, ProblemKind};

const VARIABLE: &str = "ANTHROPIC_CUSTOM_HEADERS";
const TIME_LIMIT: Duration = Duration::from_secs(30);

pub(super) fn add(agent: &Agent, helper: &str, env: &mut Env) -> Result<(), Problem> {
    // Errors never quote the helper's output, since headers contain tokens.
    let problem = |what: &str| Problem {
        kind: ProblemKind::NotLoggedIn,
        message: format!("the `customHeadersHelper` in claude's settings {what}"),
        hint: "run that command yourself to see what is wrong".into(),
    };
    let shell = Prober::new(agent, env.clone(), Path::new("/bin/sh"), TIME_LIMIT);
    let output = shell.start(&["-c", helper]).wait();
    if output.code != Some(0) {
        return Err(problem("failed"));
    }
    let headers: BTreeMap<String, String> = serde_json::from_str(&output.stdout)
        .map_err(|_| problem("did not print a JSON object of strings"))?;
    let added: Vec<_> = headers.iter().map(|(name, value)| format!("{name}: {value}")).collect();
    if added.iter().any(|line| line.contains(['\r', '\n', '\0'])) {
        return Err(problem("printed a header of more than one line"));
    }
    let is_replaced = |line: &&str| {
        let name = line.split(':').next().unwrap_or_default().trim();
        headers.keys().any(|added| added.eq_ignore_ascii_case(name))
    };
    let inherited = env.remove(VARIABLE).unwrap_or_default();
    let kept = inherited.lines().filter(|line| !is_replaced(line)).map(str::to_owned);
    env.insert(VARIABLE.into(), kept.chain(added).collect::<Vec<_>>().join("\n"));
    Ok(())
}
