//! Finds the scripts that a check command invokes: files, make and just targets, and
//! package.json entries.

use std::collections::BTreeMap;

use super::makefile::Makefile;
use super::{Read, suite};
use crate::FileChange;
use crate::text::pattern;

/// Programs that run whatever follows them.
const WRAPPERS: [&str; 17] = [
    "!", "command", "do", "else", "env", "exec", "if", "nice", "npx", "then", "time", "timeout",
    "bundle", "pipenv", "poetry", "run", "uv",
];
const SHELLS: [&str; 6] = [".", "bash", "dash", "sh", "source", "zsh"];
const INTERPRETERS: [&str; 7] = ["deno", "node", "perl", "php", "python", "ruby", "tsx"];
const PACKAGE_MANAGERS: [&str; 7] = ["bun", "lerna", "npm", "nx", "pnpm", "turbo", "yarn"];
const SEPARATORS: [char; 6] = ['\n', ';', '&', '|', '(', ')'];
/// Pairs of shell syntax and the simpler text that replaces it before a command is split into
/// words.
const SHELL_REPLACEMENTS: [(&str, &str); 5] =
    [("\\\n", " "), ("$PWD/", "./"), ("${PWD}/", "./"), ("<", " "), (">", " >")];
/// How deep calls from script to script are followed, which bounds the work on a hostile
/// repository.
const MAX_DEPTH: u32 = 8;
const MAX_SCRIPTS: usize = 200;

// Names that mark a file as part of the build or test tooling, and not of the product.
pattern!(
    HARNESS,
    r"(?x) (^|[/._-]) (test(s|ing)?|specs?|checks?|lint|verify|ci|run(ner|tests)?|build) ([/._-]|$)
         | (^|/) (scripts?|tools|hack|\.github) /"
);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Script {
    /// Its name in messages.
    pub name: String,
    /// The file that holds it.
    pub path: String,
}

/// The scripts of `check` that differ between the two trees.
pub(super) fn changed(
    check: &str,
    changes: &[FileChange],
    before: Read,
    after: Read,
) -> Vec<Script> {
    // In a workspace any package's entry may be run, so those of the changed packages count too.
    let packages: Vec<_> = changes
        .iter()
        .filter(|change| before(change.old_path()).is_some())
        .filter_map(|change| change.old_path().strip_suffix("/package.json"))
        .collect();
    let [old, new] = [before, after].map(|read| walk(check, read, &packages));
    let differs = |script: &&Script| match (old.get(*script), new.get(*script)) {
        (Some(old), Some(new)) => old != new && !suite::only_adds_tests(old, new),
        _ => true,
    };
    let all = old.keys().chain(new.keys().filter(|script| !old.contains_key(*script)));
    // Report the scripts whose files were edited. If there are none, report those that the check
    // has started or stopped calling.
    let (edited, others): (Vec<_>, Vec<_>) = all.filter(differs).cloned().partition(|script| {
        changes
            .iter()
            .any(|change| [change.old_path(), &change.path].contains(&script.path.as_str()))
    });
    if edited.is_empty() { others } else { edited }
}

pub(super) fn files(check: &str, read: Read) -> Vec<String> {
    walk(check, read, &[]).into_keys().map(|script| script.path).collect()
}

/// The text of each script that `command` runs.
pub fn script_texts(command: &str, read: Read) -> Vec<String> {
    walk(command, read, &[]).into_values().collect()
}

/// The script files that the check runs, excluding Makefile targets and package.json entries.
pub(super) fn standalone_scripts(check: &str, read: Read) -> Vec<String> {
    let scripts = walk(check, read, &[]).into_keys();
    scripts.filter(|script| script.name == script.path).map(|script| script.path).collect()
}

fn walk(check: &str, read: Read, packages: &[&str]) -> BTreeMap<Script, String> {
    let mut walk = Walk { read, packages, scripts: BTreeMap::new(), direct: true };
    walk.shell(check, "", 0);
    walk.scripts
}

struct Walk<'a> {
    read: Read<'a>,
    packages: &'a [&'a str],
    /// The text of each script.
    scripts: BTreeMap<Script, String>,
    /// The commands being read come from the check's command line, and not from a script that it
    /// calls.
    direct: bool,
}

impl Walk<'_> {
    fn shell(&mut self, script: &str, dir: &str, depth: u32) {
        if depth > MAX_DEPTH {
            return;
        }
        let mut dir = dir.to_owned();
        // The folders to return to as each subshell ends.
        let mut outer = Vec::new();
        let script =
            SHELL_REPLACEMENTS.iter().fold(script.to_owned(), |text, (a, b)| text.replace(a, b));
        for piece in script.split_inclusive(SEPARATORS) {
            let command = piece.trim_end_matches(SEPARATORS);
            let words = command.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
            let words: Vec<_> = words.take_while(|word| !word.starts_with('#')).collect();
            let is_prefix = |word: &str| {
                WRAPPERS.contains(&word)
                    || word.contains('=')
                    || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            };
            let start = words.iter().position(|word| !is_prefix(word)).unwrap_or(words.len());
            if let [program, args @ ..] = &words[start..] {
                if *program == "cd" {
                    dir = join(&dir, args.first().unwrap_or(&"."));
                } else {
                    self.command(program, args, &dir, depth + 1);
                }
            }
            if piece.ends_with('(') {
                outer.push(dir.clone());
            } else if piece.ends_with(')') {
                dir = outer.pop().unwrap_or(dir);
            }
        }
    }

    fn script(&mut self, text: &str, dir: &str, depth: u32) {
        let direct = std::mem::replace(&mut self.direct, false);
        self.shell(text, dir, depth);
        self.direct = direct;
    }

    fn command(&mut self, program: &str, args: &[&str], dir: &str, depth: u32) {
        let name = program.rsplit('/').next().unwrap_or(program);
        let mut operands = args.iter().filter(|arg| !arg.starts_with('-'));
        if program.contains('/')
            && let Some(text) = self.file(&join(dir, program))
        {
            let shebang = text.lines().next().filter(|line| line.starts_with("#!"));
            if shebang.is_none_or(|line| line.split(['/', ' ']).any(|word| SHELLS.contains(&word)))
            {
                self.script(&text, dir, depth);
            }
        }
        if SHELLS.contains(&name) {
            let mut flags = args.iter().take_while(|arg| arg.starts_with('-'));
            if let Some(flag) =
                flags.position(|flag| !flag.starts_with("--") && flag.ends_with('c'))
            {
                self.shell(&args[flag + 1..].join(" "), dir, depth);
            } else if let Some(operand) = operands.find(|arg| **arg != "pipefail")
                && let Some(text) = self.file(&join(dir, operand))
            {
                self.script(&text, dir, depth);
            }
        } else if INTERPRETERS.iter().any(|interpreter| name.starts_with(interpreter)) {
            // Do not look inside this file: what it imports is product code.
            if let Some(operand) = operands.next() {
                self.file(&join(dir, operand));
            }
        } else if matches!(name, "make" | "gmake" | "$MAKE") {
            self.make(args, &["GNUmakefile", "makefile", "Makefile"], dir, depth);
        } else if name == "just" {
            self.make(args, &["justfile", "Justfile", ".justfile"], dir, depth);
        } else if PACKAGE_MANAGERS.contains(&name) {
            let dirs = self.packages.iter().copied();
            for dir in dirs.chain([dir]) {
                self.package(args, dir, depth);
            }
        }
    }

    /// Records the file as a script and returns its text, unless it is known already.
    fn file(&mut self, path: &str) -> Option<String> {
        // A file that another script calls may be the program under test, which a fix must be free
        // to change. So it counts only if its name looks like tooling or a test.
        let counts = self.direct || HARNESS.is_match(path) || suite::is_test_path(path);
        let text = counts.then(|| (self.read)(path))??;
        self.keep(path.into(), path, &text).then_some(text)
    }

    fn package(&mut self, args: &[&str], dir: &str, depth: u32) {
        let path = join(dir, "package.json");
        let manifest = (self.read)(&path).and_then(|text| serde_json::from_str(&text).ok());
        let manifest: serde_json::Value = manifest.unwrap_or_default();
        let names = args.iter().map(|arg| if *arg == "t" { "test" } else { arg });
        for name in names.flat_map(|name| ["pre", "", "post"].map(|hook| format!("{hook}{name}"))) {
            if let Some(script) = manifest["scripts"][&name].as_str()
                && self.keep(format!("the \"{name}\" script in {path}"), &path, script)
            {
                self.script(script, dir, depth);
            }
        }
    }

    fn make(&mut self, args: &[&str], names: &[&str], dir: &str, depth: u32) {
        let value_of = |flag| args.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1]);
        let dir = join(dir, value_of("-C").unwrap_or("."));
        let names = value_of("-f").map_or(names.to_vec(), |name| vec![name]);
        let mut files = names.into_iter().map(|name| join(&dir, name));
        let Some((text, path)) = files.find_map(|path| Some(((self.read)(&path)?, path))) else {
            return;
        };
        for (target, rule) in Makefile::parse(&text, &path).needed_for(args) {
            if self.keep(format!("`{target}` in {path}"), &path, rule) {
                let recipe = rule.lines().filter_map(|line| line.strip_prefix('\t'));
                for line in recipe.map(|line| line.trim_start_matches(['@', '-', '+'])) {
                    self.script(&line.replace("$(MAKE)", "make"), &dir, depth);
                }
            }
        }
    }

    /// Records a script, and returns whether it was not known yet.
    fn keep(&mut self, name: String, path: &str, text: &str) -> bool {
        let script = Script { name, path: path.into() };
        self.scripts.len() < MAX_SCRIPTS && self.scripts.insert(script, text.into()).is_none()
    }
}

fn join(dir: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in dir.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    parts.join("/")
}
