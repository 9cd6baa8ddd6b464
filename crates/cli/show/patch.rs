//! A patch in colour, or as a list of its files.

use console::{Style, style};
use rlctl_engine::count;
use rlctl_protocol::method::FileStat;

use crate::terminal::{Page, one_line};

pub fn stat(page: &mut Page, files: &[FileStat]) {
    let paths: Vec<_> = files.iter().map(|file| one_line(&file.path)).collect();
    let width = paths.iter().map(|path| path.chars().count()).max().unwrap_or(0);
    for (path, file) in paths.iter().zip(files) {
        let added = style(format!("+{}", file.added)).green();
        let removed = style(format!("-{}", file.removed)).red();
        page.hang(format!("{path:<width$} | "), format!("{added} {removed}"));
    }
    let total =
        |lines: fn(&FileStat) -> u32| files.iter().map(|file| lines(file) as usize).sum::<usize>();
    page.line(format!(
        "{} changed, {} added, {} removed",
        count(files.len(), "file"),
        count(total(|file| file.added), "line"),
        total(|file| file.removed),
    ));
}

/// Each line with its newline.
pub fn patch<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    styled(lines).map(|(style, line)| format!("{}\n", style.apply_to(line))).collect()
}

fn styled<'a>(lines: impl Iterator<Item = &'a str>) -> impl Iterator<Item = (Style, &'a str)> {
    // Only its place tells a file's name from a removed line that starts with `-- `.
    let mut in_hunk = false;
    // The blobs' ids are only for `git apply`.
    lines.filter(|line| !line.starts_with("index ")).map(move |line| {
        in_hunk = line.starts_with('@') || (in_hunk && !line.starts_with("diff "));
        let style = match line.bytes().next() {
            Some(b'@') => Style::new().cyan(),
            Some(b'+') if in_hunk => Style::new().green(),
            Some(b'-') if in_hunk => Style::new().red(),
            Some(b' ' | b'\\') | None => Style::new(),
            Some(_) => Style::new().bold(),
        };
        (style, line)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_line_is_not_taken_for_a_files_name() {
        let file = [
            (Style::new().bold(), "diff --git a/a.sql b/a.sql"),
            (Style::new().bold(), "--- a/a.sql"),
            (Style::new().bold(), "+++ b/a.sql"),
            (Style::new().cyan(), "@@ -1,2 +1,2 @@"),
            (Style::new().red(), "--- a comment"),
            (Style::new().green(), "+++ more"),
            (Style::new(), " SELECT 1"),
        ];
        let two = [file.clone(), file].concat();
        assert_eq!(styled(two.iter().map(|(_, line)| *line)).collect::<Vec<_>>(), two);
    }
}
