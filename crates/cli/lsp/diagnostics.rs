//! A loop's findings as diagnostics, placed in the text that the user has now.

use std::collections::HashMap;

use gen_lsp_types::{Code, Diagnostic, DiagnosticSeverity, Message, Uri};
use rlctl_protocol::{Finding, FindingStatus, Loop, Severity};

use super::branch::Shown;
use super::documents::Documents;
use super::lines::LineMap;
use crate::terminal::one_line;

pub const SOURCE: &str = "rlctl";

pub type Diagnostics = HashMap<Uri, Vec<Diagnostic>>;

pub fn of(Shown { result, files }: &Shown, documents: &Documents) -> Diagnostics {
    let mut diagnostics = Diagnostics::new();
    for (name, file) in files {
        let in_file = result.findings.iter().filter(|finding| finding.file.as_ref() == Some(name));
        let with_level = |finding| Some((finding, level(finding, &result.summary)?));
        let findings: Vec<_> = in_file.filter_map(with_level).collect();
        if !findings.is_empty()
            && let Some((uri, text)) = documents.get(&file.real_path)
        {
            let lines = LineMap::new(file.reviewed_text.as_deref().unwrap_or(&text), &text);
            let placed =
                findings.iter().map(|(finding, level)| diagnostic(finding, *level, &lines));
            diagnostics.entry(uri).or_default().extend(placed);
        }
    }
    diagnostics
}

/// `None` for a finding that no longer concerns the user's code.
pub fn level(finding: &Finding, summary: &Loop) -> Option<DiagnosticSeverity> {
    let is_grave = matches!(finding.severity, Severity::High | Severity::Critical);
    match finding.status {
        _ if summary.discarded => None,
        FindingStatus::Open | FindingStatus::Unresolved if is_grave => {
            Some(DiagnosticSeverity::Error)
        }
        FindingStatus::Open | FindingStatus::Unresolved => Some(DiagnosticSeverity::Warning),
        FindingStatus::Deferred | FindingStatus::NeedsYou => Some(DiagnosticSeverity::Information),
        FindingStatus::Suggestion => Some(DiagnosticSeverity::Hint),
        _ if is_fixed_by_loop(finding) && !summary.applied => Some(DiagnosticSeverity::Information),
        _ => None,
    }
}

pub fn is_fixed_by_loop(finding: &Finding) -> bool {
    matches!(finding.status, FindingStatus::Fixed | FindingStatus::FixedIndirectly)
}

fn diagnostic(finding: &Finding, level: DiagnosticSeverity, lines: &LineMap) -> Diagnostic {
    let Finding { id, title, body, severity, status, line, .. } = finding;
    let status = if is_fixed_by_loop(finding) { "fix not applied" } else { status.as_str() };
    Diagnostic {
        range: lines.range(line.unwrap_or(1)),
        severity: Some(level),
        code: Some(Code::String(id.clone())),
        code_description: None,
        source: Some(SOURCE.into()),
        message: Message::String(format!("{} ({severity}, {status})\n{body}", one_line(title))),
        tags: None,
        related_information: None,
        data: None,
    }
}
