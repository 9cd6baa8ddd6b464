//! Path patterns in the manner of `.gitignore`.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::{Error, Problem};

/// globset recurses on nested braces, so a long pattern could overflow the stack.
pub(crate) const MAX_PATTERN_BYTES: usize = 1000;

/// Matches paths from the repository's root. A pattern with no slash matches at any depth, a
/// folder covers what is under it, and `*` stops at `/`.
///
/// The set's match indices are not indices into `patterns`.
pub fn globs(patterns: &[String]) -> Result<GlobSet, Error> {
    compile(patterns).map_err(|problem| Error::Glob { problem })
}

pub(crate) fn compile(patterns: &[String]) -> Result<GlobSet, Problem> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        for form in expand(pattern)? {
            let glob = GlobBuilder::new(&form).literal_separator(true).build();
            set.add(glob.map_err(|error| bad(pattern, &error.kind().to_string()))?);
        }
    }
    set.build().map_err(|error| Problem::new(format!("bad globs: {}", error.kind())))
}

/// Expands `pattern` into plain globs. A pattern that can never match is an error, since it would
/// silently protect nothing.
fn expand(pattern: &str) -> Result<Vec<String>, Problem> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Problem::new(format!("a glob is longer than {MAX_PATTERN_BYTES} bytes")));
    }
    if pattern.starts_with('!') {
        return Err(bad(pattern, "`!` is not supported").hint("list only what should match"));
    }
    if pattern.split('\\').skip(1).any(|rest| rest.starts_with(char::is_alphanumeric)) {
        return Err(bad(pattern, "it has a backslash").hint("separate folders with `/`"));
    }
    let body = pattern.trim_end_matches('/');
    let anchored = body.contains('/');
    let body = body.strip_prefix("./").or_else(|| body.strip_prefix('/')).unwrap_or(body);
    if body.split('/').any(|part| matches!(part.trim(), "" | "." | "..")) {
        return Err(bad(pattern, "it has an empty, `.` or `..` part")
            .hint("give a path from the repository's root, or `**` for everything"));
    }
    let itself = if anchored { body.into() } else { format!("**/{body}") };
    let contents = format!("{itself}/**");
    Ok(if pattern.ends_with('/') { vec![contents] } else { vec![itself, contents] })
}

fn bad(pattern: &str, why: &str) -> Problem {
    Problem::new(format!("bad glob {pattern:?}: {why}"))
}
