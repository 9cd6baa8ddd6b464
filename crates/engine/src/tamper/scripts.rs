//! Finds the scripts that a check command invokes: files, make targets and package.json entries.

use std::collections::{BTreeMap, BTreeSet};

use super::{Read, suite};
use crate::FileChange;

/// Programs that run whatever follows them.
const WRAPPERS: [&str; 14] = [
    "!", "command", "do", "else", "env", "exec", "if", "nice", "npx", "then", "time", "timeout",
    "uv", "poetry",
];
const SHELLS: [&str; 6] = [".", "bash", "dash", "sh", "source", "zsh"];
const INTERPRETERS: [&str; 7] = ["deno", "node", "perl", "php", "python", "ruby", "tsx"];
const PACKAGE_MANAGERS: [&str; 7] = ["bun", "lerna", "npm", "nx", "pnpm", "turbo", "yarn"];
/// Scripts call scripts. This bounds the work, and the stack, on a hostile tree.
const MAX_DEPTH: u32 = 8;
const MAX_SCRIPTS: usize = 200;

/// The first script of `check` that differs between the two trees.
pub(super) fn altered(
    check: &str,
    changes: &[FileChange],
    before: Read,
    after: Read,
) -> Option<String> {
    // In a workspace any package's entry may be run, so those of the changed packages count too.
    let packages: Vec<_> = changes
        .iter()
        .filter(|change| before(change.old_path()).is_some())
        .filter_map(|change| change.old_path().strip_suffix("/package.json"))
        .collect();
    let [old, new] = [before, after].map(|read| {
        let mut walk = Walk { read, packages: &packages, scripts: BTreeMap::new() };
        walk.shell(check, "", 0);
        walk.scripts
    });
    let differs = |name: &&String| match (old.get(*name), new.get(*name)) {
        (Some(old), Some(new)) => old != new && !suite::only_adds_tests(old, new),
        _ => true,
    };
    old.keys().chain(new.keys()).find(differs).cloned()
}

struct Walk<'a> {
    read: Read<'a>,
    packages: &'a [&'a str],
    /// The text of each script, by a name that is fit to show.
    scripts: BTreeMap<String, String>,
}

impl Walk<'_> {
    fn shell(&mut self, script: &str, dir: &str, depth: u32) {
        if depth > MAX_DEPTH {
            return;
        }
        let mut dir = dir.to_owned();
        for command in script.replace("\\\n", " ").split(['\n', ';', '&', '|', '(', ')']) {
            let words = command.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
            let words: Vec<_> = words.take_while(|word| !word.starts_with('#')).collect();
            let is_prefix = |word: &str| {
                WRAPPERS.contains(&word)
                    || word == "run"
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
        }
    }

    fn command(&mut self, program: &str, args: &[&str], dir: &str, depth: u32) {
        let name = program.rsplit('/').next().unwrap_or(program);
        let operand = args.iter().find(|arg| !arg.starts_with('-'));
        if program.contains('/') {
            self.file(&join(dir, program), dir, depth, false);
        }
        if SHELLS.contains(&name) {
            match args.iter().position(|arg| arg.starts_with('-') && arg.ends_with('c')) {
                Some(flag) => self.shell(&args[flag + 1..].join(" "), dir, depth),
                None => {
                    operand.iter().for_each(|file| self.file(&join(dir, file), dir, depth, true))
                }
            }
        } else if INTERPRETERS.iter().any(|interpreter| name.starts_with(interpreter)) {
            operand.iter().for_each(|file| self.file(&join(dir, file), dir, depth, false));
        } else if matches!(name, "make" | "gmake" | "$MAKE") {
            self.make(args, dir, depth);
        } else if PACKAGE_MANAGERS.contains(&name) {
            let dirs = self.packages.iter().copied();
            for dir in dirs.chain([dir]) {
                self.package(args, dir, depth);
            }
        }
    }

    fn file(&mut self, path: &str, dir: &str, depth: u32, is_shell: bool) {
        let Some(text) = (self.read)(path) else { return };
        let shebang = text.lines().next().filter(|line| line.starts_with("#!"));
        let is_shell =
            is_shell || shebang.is_none_or(|line| line.contains("sh")) && !path.contains(".py");
        // Only a script's own commands are followed: what an interpreter imports is the product.
        if self.keep(path.into(), &text) && is_shell {
            self.shell(&text, dir, depth);
        }
    }

    fn package(&mut self, args: &[&str], dir: &str, depth: u32) {
        let path = join(dir, "package.json");
        let manifest = (self.read)(&path).and_then(|text| serde_json::from_str(&text).ok());
        let manifest: serde_json::Value = manifest.unwrap_or_default();
        let names = args.iter().map(|arg| if *arg == "t" { "test" } else { arg });
        for name in names.flat_map(|name| ["pre", "", "post"].map(|hook| format!("{hook}{name}"))) {
            if let Some(script) = manifest["scripts"][&name].as_str()
                && self.keep(format!("the \"{name}\" script in {path}"), script)
            {
                self.shell(script, dir, depth);
            }
        }
    }

    fn make(&mut self, args: &[&str], dir: &str, depth: u32) {
        let value_of = |flag| args.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1]);
        let dir = join(dir, value_of("-C").unwrap_or("."));
        let names =
            value_of("-f").map_or(vec!["GNUmakefile", "makefile", "Makefile"], |name| vec![name]);
        let mut files = names.into_iter().map(|name| join(&dir, name));
        let Some((text, path)) = files.find_map(|path| Some(((self.read)(&path)?, path))) else {
            return;
        };
        let makefile = Makefile::parse(&text);
        let mut targets: Vec<_> =
            args.iter().copied().filter(|arg| makefile.rules.contains_key(*arg)).collect();
        if targets.is_empty() {
            targets.extend(makefile.first.as_deref());
        }
        targets.extend([".IGNORE", "SHELL", "MAKEFLAGS"]);
        let mut seen = BTreeSet::new();
        while let Some(target) = targets.pop() {
            let Some(rule) = makefile.rules.get(target).filter(|_| seen.insert(target)) else {
                continue;
            };
            // Its prerequisites and its variables, and harmlessly whatever else shares a name.
            targets.extend(rule.split(|c: char| c.is_whitespace() || "$(){}:".contains(c)));
            if self.keep(format!("`{target}` in {path}"), rule) {
                let recipe = rule.lines().filter_map(|line| line.strip_prefix('\t'));
                for line in recipe.map(|line| line.trim_start_matches(['@', '-', '+'])) {
                    self.shell(&line.replace("$(MAKE)", "make"), &dir, depth);
                }
            }
        }
    }

    /// Returns whether the script is new to the walk.
    fn keep(&mut self, name: String, text: &str) -> bool {
        self.scripts.len() < MAX_SCRIPTS && self.scripts.insert(name, text.into()).is_none()
    }
}

/// The text that defines each target and each variable.
#[derive(Default)]
struct Makefile {
    rules: BTreeMap<String, String>,
    first: Option<String>,
}

impl Makefile {
    fn parse(text: &str) -> Self {
        let mut makefile = Self::default();
        let mut names = Vec::new();
        let text = text.replace("\\\n", " ");
        for line in text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')) {
            if !line.starts_with('\t') {
                let (head, rest) = line.split_at(line.find([':', '=']).unwrap_or(0));
                names = head.trim_end_matches(['?', '+', '!']).split_whitespace().collect();
                if !rest.trim_start_matches(':').starts_with('=') && makefile.first.is_none() {
                    let target = names.iter().find(|name| !name.starts_with('.'));
                    makefile.first = target.map(|name| (*name).into());
                }
            }
            for name in &names {
                let rule = makefile.rules.entry((*name).into()).or_default();
                rule.extend([line, "\n"]);
            }
        }
        makefile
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
