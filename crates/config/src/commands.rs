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
pub fn programs(command: &str) -> BTreeSet<&str> {
    const SHELL_WORDS: &str = "! . : [ [[ case cd command do done echo elif else esac eval exec \
        exit export false fi for if printf set source test then trap true ulimit unset until while";

    // Inside quotes or a substitution, a separator starts no command.
    let plain = command.split(['\'', '"', '`', '$', '#']).next().unwrap_or_default();
    let is_on_path = |word: &&str| {
        word.starts_with(char::is_alphabetic)
            && !word.contains('/')
            && SHELL_WORDS.split_whitespace().all(|own| own != *word)
    };
    plain
        .split(['\n', ';', '&', '|', '(', ')'])
        .filter_map(|part| part.split_whitespace().find(|word| !word.contains('=')))
        .filter(is_on_path)
        .collect()
}

/// Whether a failing test would keep the rest of `command` from running, as in `pytest && mypy`.
pub fn stops_after_tests(command: &str) -> bool {
    const RUNNERS: &str =
        "check ctest jest mocha nextest pytest rspec test tests unittest verify vitest";

    let runs_tests = |part: &str| {
        let words: Vec<_> = part.split(|letter: char| !letter.is_alphanumeric()).collect();
        let first = part.trim_start_matches([' ', '(']).split_whitespace().next();
        !matches!(first, Some("cd" | "test" | "cmake"))
            && RUNNERS.split(' ').any(|runner| words.contains(&runner))
    };
    command.rsplit("&&").skip(1).any(runs_tests)
}
