//! Posts findings as inline comments, unless a thread already says the same.

use rlctl_engine::{Claim, is_repeat};
use rlctl_protocol::review::sha256;

use crate::report::MARKER_START;
use crate::sanitize::Sanitizer;
use crate::{Body, Forge, Pull, Redactor, Result, Thread};

/// The most in one review. The summary comment lists every finding.
const MAX_COMMENTS: usize = 30;

/// A finding on a line that the pull request adds.
#[derive(Clone, Debug)]
pub struct InlineFinding {
    pub claim: Claim,
    pub path: String,
    /// The file's path before the change.
    pub old_path: String,
    pub line: u32,
    /// The text of that line.
    pub code: String,
}

#[derive(Clone, Debug)]
pub struct InlineComment {
    pub path: String,
    pub old_path: String,
    pub line: u32,
    pub body: Body,
}

/// Safe to repeat, however an earlier call ended.
pub fn post_inline(
    forge: &dyn Forge,
    pull: &Pull,
    mut findings: Vec<InlineFinding>,
    redactor: &Redactor,
) -> Result<()> {
    if findings.is_empty() {
        return Ok(());
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.claim.severity));
    findings.truncate(MAX_COMMENTS);
    let threads = forge.threads(pull)?;
    findings.retain(|finding| !threads.iter().any(|thread| finding.is_said_in(thread)));
    let comments: Vec<_> =
        findings.iter().map(|finding| finding.comment(Sanitizer(redactor))).collect();
    if comments.is_empty() { Ok(()) } else { forge.review(pull, &comments) }
}

impl InlineFinding {
    /// It names the code and not the words, which differ from one review to the next.
    fn marker(&self) -> String {
        let digest =
            sha256(format!("{}\n{}\n{}", self.path, self.code.trim(), self.claim.category));
        format!("{MARKER_START}finding {} -->", &digest[..16])
    }

    fn is_said_in(&self, thread: &Thread) -> bool {
        let Some(first) = thread.comments.first() else { return false };
        let said = Claim {
            title: String::new(),
            body: first.body.clone(),
            file: thread.path.clone(),
            line: thread.line,
            ..self.claim.clone()
        };
        first.body.starts_with(&self.marker()) || is_repeat(&self.claim, &said)
    }

    fn comment(&self, sanitizer: Sanitizer<'_>) -> InlineComment {
        let Claim { title, body, severity, failure_scenario, .. } = &self.claim;
        let title = sanitizer.prose(title, 200);
        // Each paragraph starts with a word of rlctl's, so that none can be a list or a command.
        let mut text =
            format!("**rlctl, {severity}:** {title}\n\nWhy: {}", sanitizer.prose(body, 1500));
        if let Some(scenario) = failure_scenario {
            text += &format!("\n\nScenario: {}", sanitizer.prose(scenario, 1000));
        }
        let body = Body::new(&self.marker(), &text);
        InlineComment {
            path: self.path.clone(),
            old_path: self.old_path.clone(),
            line: self.line,
            body,
        }
    }
}
