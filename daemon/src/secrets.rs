//! Finds a loop's secrets, and removes them from its runs' output before that is stored. It cannot
//! be done later, because the client that asks for the result may not have those secrets in its
//! environment.

use std::path::Path;

use rlctl_agents::Report;
use rlctl_engine::{Answer, Claim, Edit, Failure, Review, Triage, Verification};
use rlctl_forge::{Redactor, Secrets};
use rlctl_protocol::{Env, Home};
use serde_json::Value;

use crate::spec::Spec;

const MAX_DOTENV_BYTES: u64 = 1 << 20;

/// The secrets in `envs`, and those that the files in `copy` assign, since agents can read a
/// `.env`.
pub(crate) fn known<'a>(spec: &Spec, envs: impl IntoIterator<Item = &'a Env>) -> Secrets {
    let paths = spec
        .settings
        .copy
        .iter()
        .flat_map(|path| spec.user_checkouts().map(|root| root.join(path)));
    let texts = paths
        .filter(|path| {
            path.metadata().is_ok_and(|file| file.is_file() && file.len() < MAX_DOTENV_BYTES)
        })
        .filter_map(|path| std::fs::read_to_string(path).ok());
    let secrets = Secrets::default().variables(envs.into_iter().flatten());
    texts.fold(secrets, |secrets, text| secrets.dotenv(&text))
}

/// The redactor for text that leaves the machine.
pub(crate) fn redactor(home: &Home, spec: &Spec, env: &Env, secrets: Secrets) -> Redactor {
    let redactor = Redactor::knowing(secrets, env).state(home.state());
    spec.user_checkouts().into_iter().fold(redactor, Redactor::checkout)
}

/// Replaces the secrets in an agent's report. Each answer is destructured without `..`, so that
/// adding a field is a compile error until it is handled here.
pub(crate) fn redact_report(secrets: &Secrets, report: &mut Report, worktree: &Path) {
    let Report { answer, raw_answer, denied, denied_edits, .. } = report;
    let mut texts: Vec<_> = denied.iter_mut().chain(denied_edits).collect();
    match answer {
        Ok(Answer::Review(Review { reviewed: _, decision: _, summary, findings, limitations })) => {
            texts.push(summary);
            texts.extend(limitations);
            texts.extend(findings.iter_mut().flat_map(|claim| claim_texts(claim, worktree)));
        }
        Ok(Answer::Triage(triage)) => {
            let Triage { decision: _, reason, severity: _, regression: _, duplicate_of } = triage;
            texts.extend(duplicate_of.iter_mut().chain([reason]));
        }
        Ok(Answer::Edit(Edit { status: _, summary })) => texts.push(summary),
        Ok(Answer::Verification(Verification { passed: _, reason })) => texts.push(reason),
        Ok(Answer::Text(text)) => texts.push(text),
        Err(Failure { kind: _, message, hint }) => texts.extend(hint.iter_mut().chain([message])),
    }
    texts.extend(raw_answer.iter_mut().flat_map(strings));
    for text in texts {
        *text = secrets.replace_in(text);
    }
}

fn claim_texts<'a>(claim: &'a mut Claim, worktree: &Path) -> Vec<&'a mut String> {
    let Claim { title, body, file, line: _, severity: _, category: _, failure_scenario, same_as } =
        claim;
    // The path of a real file is no secret, and a fix needs it.
    let file = file.as_mut().filter(|file| !worktree.join(file).exists());
    [title, body].into_iter().chain(file).chain(failure_scenario).chain(same_as).collect()
}

fn strings(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(strings).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
