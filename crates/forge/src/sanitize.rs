//! Turns untrusted text into markdown without side effects: no mentions, issue references, slash
//! commands, images or HTML. Forges ignore these inside code spans, but a bot may respond to a
//! mention even there, so mentions also get a space after the `@`.

use std::sync::LazyLock;

use regex::Regex;
use rlctl_engine::clip;

use crate::Redactor;

/// A run of text up to a space that is outside backticks.
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(`[^`]+`|\S)+"));
/// What either forge could read as markup, an address, or a reference such as `GH-12`.
static MARKUP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[[:punct:]&&[^-.,'/]]|^/|[wW]{3}\.|[A-Za-z]-[0-9]"));

/// Also matches inside a word, since a bot may simply search the text for its name.
static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"@([[:word:]])"));

/// Redacts, truncates and then escapes text. In that order, truncating cannot leave half of a
/// secret or an unclosed code fence.
#[derive(Clone, Copy)]
pub(crate) struct Sanitizer<'a>(pub &'a Redactor);

impl Sanitizer<'_> {
    /// Formats text for use within a line. Each word that could be read as markup becomes code.
    pub fn prose(self, text: &str, max: usize) -> String {
        let line = self.one_line(text, max);
        let word = |word: regex::Match<'_>| {
            let rest = word.as_str().trim_start_matches(['(', '"', '\'']);
            let core = rest.trim_end_matches(['.', ',', ':', ';', '!', '?', ')', '"', '\'']);
            // Keeps a call's own parenthesis with it.
            let closes = core.contains('(') && rest[core.len()..].starts_with(')');
            let (core, after) = rest.split_at(core.len() + usize::from(closes));
            let before = &word.as_str()[..word.len() - rest.len()];
            if !MARKUP.is_match(core) {
                return word.as_str().to_owned();
            }
            let quoted = core.strip_prefix('`').and_then(|core| core.strip_suffix('`'));
            let code = quoted.filter(|inner| !inner.contains('`') && !inner.trim().is_empty());
            format!("{before}{}{after}", span(code.unwrap_or(core)))
        };
        WORD.find_iter(&line).map(word).collect::<Vec<_>>().join(" ")
    }

    pub fn code(self, text: &str, max: usize) -> String {
        span(&self.one_line(text, max))
    }

    /// Formats text as a fenced block inside a list item. The indent also disables GitLab's slash
    /// commands, which must start a line.
    pub fn block(self, text: &str, max: usize) -> String {
        let text = clip(self.clean(text).trim(), max);
        let fence = "`".repeat((longest_backtick_run(&text) + 1).max(3));
        let block = format!("{fence}text\n{text}\n{fence}");
        block.lines().map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect()
    }

    fn one_line(self, text: &str, max: usize) -> String {
        clip(&self.clean(text).split_whitespace().collect::<Vec<_>>().join(" "), max)
    }

    fn clean(self, text: &str) -> String {
        break_mentions(&self.0.redact(text))
    }
}

/// `@name` becomes `@ name`.
pub(crate) fn break_mentions(text: &str) -> String {
    MENTION.replace_all(text, "@ $1").into_owned()
}

fn span(code: &str) -> String {
    let run = longest_backtick_run(code);
    let fence = "`".repeat(run + 1);
    let pad = if run > 0 || code.is_empty() { " " } else { "" };
    format!("{fence}{pad}{code}{pad}{fence}")
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

pub(crate) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}
