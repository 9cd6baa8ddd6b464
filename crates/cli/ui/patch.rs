//! Maps a line number in the loop's latest commit to the user's files, which lack its fixes.

/// The number that a line of `file` had before `patch`. An added line maps to the one it replaced.
pub fn line_before(patch: &str, file: &str, line: u32) -> u32 {
    let line = i64::from(line);
    let mut in_header = true;
    let mut is_ours = false;
    let mut old = 1;
    let mut new = 1;
    // Counts for the current block of changed lines.
    let mut removed = 0;
    let mut added = 0;
    for text in patch.lines() {
        match text.bytes().next() {
            Some(b'd') if is_ours => break,
            Some(b'd') => in_header = true,
            Some(b'@') if is_ours => {
                let Some(starts) = starts(text).filter(|(_, new)| *new <= line) else { break };
                in_header = false;
                (old, new) = starts;
                removed = 0;
                added = 0;
            }
            Some(b'@') => in_header = false,
            // A name with a space in it has a tab after it.
            _ if in_header => {
                is_ours |= text.trim_end_matches('\t').strip_prefix("+++ b/") == Some(file);
            }
            _ if !is_ours => {}
            Some(b'\\') => {}
            Some(b'-') => {
                old += 1;
                removed += 1;
            }
            Some(b'+') if new == line => {
                old += i64::min(added, i64::max(removed - 1, 0)) - removed;
                break;
            }
            Some(b'+') => {
                new += 1;
                added += 1;
            }
            _ if new == line => break,
            _ => {
                old += 1;
                new += 1;
                removed = 0;
                added = 0;
            }
        }
    }
    u32::try_from(line + old - new).unwrap_or(1).max(1)
}

/// The first line on each side of a hunk.
fn starts(header: &str) -> Option<(i64, i64)> {
    let start = |range: &str| range.split([',', ' ']).next()?.parse::<u32>().ok().map(i64::from);
    let (old, new) = header.strip_prefix("@@ -")?.split_once(" +")?;
    start(old).zip(start(new))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_traced_back_through_its_own_files_hunks() {
        let patch = "diff --git a/other b/other\n--- a/other\n+++ b/other\n@@ -1 +1,2 @@\n\
            +++ b/a b\n x\n\
            diff --git a/a b b/a b\n--- a/a b\t\n+++ b/a b\t\n\
            @@ -2,3 +2,5 @@ fn f\n two\n-three\n+3a\n+3b\n+3c\n four\n\
            @@ -10,5 +12,3 @@\n ten\n-eleven\n-twelve\n-thirteen\n+11\n fourteen\n\
            diff --git a/z b/z\n--- a/z\n+++ b/z\n@@ -1 +1,2 @@\n+y\n z\n";
        let lines = [1, 2, 3, 5, 6, 9, 12, 13, 14, 30];
        let before = lines.map(|line| line_before(patch, "a b", line));
        assert_eq!(before, [1, 2, 3, 3, 4, 7, 10, 11, 14, 30]);
        assert_eq!([1, 2, 9].map(|line| line_before(patch, "z", line)), [1, 1, 8]);
        assert_eq!(line_before(patch, "untouched", 9), 9);
    }
}
