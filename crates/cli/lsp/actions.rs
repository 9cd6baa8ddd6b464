//! The code actions that are offered on a finding's line.

use gen_lsp_types::{Code, CodeAction, CodeActionKind, Command, Diagnostic, Range};
use rlctl_protocol::{LoopResult, State};
use serde_json::json;

use super::commands::Name;
use super::diagnostics::is_fixed_by_loop;
use crate::show;

/// `diagnostics` are those of one file, and `selection` is a range in it.
pub fn offered(
    result: &LoopResult,
    diagnostics: &[Diagnostic],
    selection: Range,
) -> Vec<CodeAction> {
    let summary = &result.summary;
    let lines = selection.start.line..=selection.end.line;
    let mut actions = Vec::new();
    for diagnostic in diagnostics.iter().filter(|found| lines.contains(&found.range.start.line)) {
        let Some(Code::String(id)) = &diagnostic.code else { continue };
        let Some(finding) = result.findings.iter().find(|finding| finding.id == *id) else {
            continue;
        };
        let mut offers = Vec::new();
        if finding.commit.is_some() {
            offers.push((Name::ShowFix, format!("Show the fix of {id}")));
        }
        if !is_fixed_by_loop(finding) {
            offers.push((Name::Fix, format!("Fix {id}")));
            offers.push((Name::Dismiss, format!("Dismiss {id}")));
        } else if summary.state == State::Done {
            offers.push((Name::Apply, format!("Apply {}", show::work(summary))));
        }
        for (name, title) in offers {
            let title = format!("rlctl: {title}");
            if actions.iter().any(|action: &CodeAction| action.title == title) {
                continue;
            }
            let arguments = Some(vec![json!({"loop": summary.id, "finding": id})]);
            let command = name.to_string();
            actions.push(CodeAction {
                command: Some(Command { title: title.clone(), tooltip: None, command, arguments }),
                title,
                kind: Some(CodeActionKind::QuickFix),
                diagnostics: Some(vec![diagnostic.clone()]),
                ..CodeAction::default()
            });
        }
    }
    actions
}
