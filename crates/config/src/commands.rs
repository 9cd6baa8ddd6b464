//! Which of a project's commands are to run: those of its root, and those of its packages.

use std::collections::BTreeSet;
use std::path::Path;

use crate::{PackageSettings, Settings, globs};

/// The folders of some of the packages.
pub type Packages = BTreeSet<String>;

/// The `setup` or the check of the root, or of one package.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShellCommand {
    /// Empty for the root.
    pub folder: String,
    /// To be run from the root. It changes to `folder` by itself.
    pub line: String,
}

impl Settings {
    pub fn has_setup(&self) -> bool {
        !self.setups(&self.all_packages()).is_empty()
    }

    pub fn has_check(&self) -> bool {
        !self.checks(&self.all_packages()).is_empty()
    }

    pub fn all_packages(&self) -> Packages {
        self.packages.keys().cloned().collect()
    }

    /// The packages whose commands a change to these files calls for. If that would leave no check
    /// to run, it is all of them.
    pub fn packages_for(&self, changed: &[&String]) -> Packages {
        let is_due = |(folder, package): &(&String, &PackageSettings)| {
            let also = globs(&package.paths).unwrap_or_default();
            let touches =
                |path: &&String| Path::new(path).starts_with(folder) || also.is_match(path);
            // Without a check of its own, a package is set up for the root's.
            package.check.is_none() || changed.iter().any(touches)
        };
        let due = self.packages.iter().filter(is_due).map(|(folder, _)| folder.clone()).collect();
        if self.checks(&due).is_empty() { self.all_packages() } else { due }
    }

    /// The root's `setup` and those of `packages`.
    pub fn setups(&self, packages: &Packages) -> Vec<ShellCommand> {
        self.commands(&self.setup, packages, |package| &package.setup)
    }

    /// The root's check and those of `packages`.
    pub fn checks(&self, packages: &Packages) -> Vec<ShellCommand> {
        self.commands(&self.check, packages, |package| &package.check)
    }

    fn commands(
        &self,
        of_root: &Option<String>,
        packages: &Packages,
        of_package: fn(&PackageSettings) -> &Option<String>,
    ) -> Vec<ShellCommand> {
        let in_folder = |folder: &String| {
            let command = of_package(self.packages.get(folder)?).as_ref()?;
            let line = format!("cd ./{} && {command}", shlex::try_quote(folder).ok()?);
            Some(ShellCommand { folder: folder.clone(), line })
        };
        let of_root = of_root.clone().map(|line| ShellCommand { folder: String::new(), line });
        of_root.into_iter().chain(packages.iter().filter_map(in_folder)).collect()
    }
}

/// Several commands as one, for people and agents to read. `None` if there are none.
pub fn as_one_command(commands: &[ShellCommand]) -> Option<String> {
    let lines: Vec<_> = commands.iter().map(|command| command.line.as_str()).collect();
    match lines[..] {
        [] => None,
        [only] => Some(only.into()),
        _ => Some(format!("({})", lines.join(") && ("))),
    }
}

/// The programs that a shell command looks up on `PATH`, as far as its first words tell.
pub fn programs(command: &str) -> BTreeSet<String> {
    const SHELL_WORDS: &str = "! . : [ [[ case cd command do done echo elif else esac eval exec \
        exit export false fi for if printf set source test then trap true ulimit unset until while";

    // Inside quotes, a separator starts no command.
    let outside_quotes: String = command.split(['\'', '"', '`']).step_by(2).collect();
    let plain = outside_quotes.split('#').next().unwrap_or_default();
    let is_on_path = |word: &&str| {
        word.starts_with(char::is_alphabetic)
            && !word.contains('/')
            && SHELL_WORDS.split_whitespace().all(|own| own != *word)
    };
    plain
        .split(['\n', ';', '&', '|', '(', ')'])
        .filter_map(|part| part.split_whitespace().find(|word| !word.contains('=')))
        .filter(is_on_path)
        .map(String::from)
        .collect()
}

/// Whether a failing test would keep the rest of a command or a script from running, as in
/// `pytest && mypy` or `mocha --bail`.
pub fn stops_at_a_failure(script: &str) -> bool {
    const FLAGS: [&str; 6] =
        ["--bail", "--exitfirst", "--fail-fast", "--failfast", "--stop-on-failure", "-failfast"];
    const RUNNERS: &str =
        "check ctest jest mocha nextest pytest rspec test tests unittest verify vitest";

    let runs_tests = |part: &str| {
        let words: Vec<_> = part.split(|letter: char| !letter.is_alphanumeric()).collect();
        let first = part.trim_start_matches([' ', '(']).split_whitespace().next();
        !matches!(first, Some("cd" | "test" | "cmake"))
            && RUNNERS.split(' ').any(|runner| words.contains(&runner))
    };
    let flags = script.split(|letter: char| letter.is_whitespace() || letter == '=');
    let has_short_flag = [("mocha", " -b"), ("unittest", " -f")].iter().any(|(runner, flag)| {
        script.split_once(runner).is_some_and(|(_, rest)| rest.contains(flag))
    });
    // In a Makefile's recipe, and after `set -e`, each line must succeed for the next to run.
    let recipe: Vec<_> = script.lines().filter(|line| line.starts_with('\t')).collect();
    let lines = if script.contains("set -e") { script.trim().lines().collect() } else { recipe };
    let is_code = |line: &&str| !line.trim_start().starts_with('#');
    let lines: Vec<_> = lines.into_iter().filter(is_code).collect();
    has_short_flag
        || flags.into_iter().any(|flag| FLAGS.contains(&flag))
        || script.rsplit("&&").skip(1).any(runs_tests)
        || lines.into_iter().rev().skip(1).any(runs_tests)
}
