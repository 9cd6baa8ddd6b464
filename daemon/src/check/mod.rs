//! One run of `setup` or the check, which may be several commands: the root's and the packages'.

mod known;
mod reports;
mod worktree_hint;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rlctl_config::{ShellCommand, stops_at_a_failure};
use rlctl_engine::{Cause, FailedTests, Sha, script_texts};
use rlctl_git::Worktree;
use rlctl_process::{RunDir, Spec};
use rlctl_testlog::TestRun;

pub(crate) use self::known::WorkingCheck;
use self::reports::xml_reports;
pub(crate) use self::worktree_hint::WorktreeHint;
use crate::Result;
use crate::error::At;

/// The most that one run may print.
pub(crate) const OUTPUT_LIMIT: u64 = 256 << 20;
/// How much of the end of a run's output is searched for its tests.
const SEARCHED_BYTES: u64 = 16 << 20;
/// How much of the end of a run's output is shown.
const SHOWN_BYTES: usize = 6000;
/// More failures than this are not compared by name, since the loop's state holds each name.
const MAX_FAILURES: usize = 1000;
const MAX_SCRIPT_BYTES: usize = 1 << 20;
/// An empty file in the run's folder, whose time is that of the run's start.
const BEGAN: &str = "began";
/// In the run's folder, with a line for each command's exit status.
const STATUSES: &str = "statuses";

/// Runs all of its arguments but the first, even after a failure. Prints each before its output.
const RUN_EACH: &str = r#"statuses=$1; shift; result=0
for line do
    printf '\n$ %s\n' "$line"
    /bin/sh -c "$line"
    status=$?
    echo "$status" >>"$statuses"
    [ "$status" = 0 ] || result=$status
done
exit "$result""#;

pub(crate) struct Commands<'a> {
    pub list: Vec<ShellCommand>,
    pub dir: &'a RunDir,
}

/// What one command printed, and how it exited.
struct Section<'a> {
    command: &'a ShellCommand,
    output: String,
    status: Option<i32>,
}

/// What a finished run shows.
pub(crate) struct Reading {
    /// The end of the output of the commands that failed, or of all if none did.
    pub output: String,
    pub cause: Cause,
    pub tests: TestRun,
}

/// The worktree in which a run has happened.
pub(crate) struct Place<'a> {
    pub worktree: &'a Worktree,
    pub commit: &'a Sha,
    /// `None` if the user has removed their checkout.
    pub hint: Option<WorktreeHint<'a>>,
}

impl Commands<'_> {
    pub fn launch_spec(&self, cwd: PathBuf, timeout: Duration) -> Result<Spec> {
        let statuses = self.dir.path().join(STATUSES);
        for file in [&statuses, &self.dir.path().join(BEGAN)] {
            fs::write(file, "").at(file)?;
        }
        if let [only] = &self.list[..] {
            return Ok(shell(&only.line, cwd, timeout));
        }
        let mut spec = shell(RUN_EACH, cwd, timeout);
        spec.args.extend(["sh".into(), statuses.to_string_lossy().into()]);
        spec.args.extend(self.list.iter().map(|command| command.line.clone()));
        Ok(spec)
    }

    /// The output to show of a run that has exited with `status`.
    pub fn output(&self, status: Option<i32>) -> String {
        shown_output(&self.sections(status))
    }

    /// Like [`Self::output`], and also finds the run's tests and why it failed.
    pub fn read(&self, status: Option<i32>, place: &Place) -> Result<Reading> {
        let sections = self.sections(status);
        let mut output = shown_output(&sections);
        let mut tests = self.tests(&sections, place)?;
        let mut failed = sections.iter().filter(|section| section.status != Some(0));
        if let Some(hint) =
            failed.find_map(|section| place.hint.as_ref()?.for_output(&section.output))
        {
            output += &hint;
            // Such a test may well pass in the user's checkout, so it is no old failure.
            tests.has_unnamed_failure = true;
        }
        Ok(Reading { output, cause: cause(&sections, &tests, status), tests })
    }

    fn sections(&self, status: Option<i32>) -> Vec<Section<'_>> {
        let mut output = read_end(&self.dir.stdout_path(), SEARCHED_BYTES).unwrap_or_default();
        if let [command] = &self.list[..] {
            return vec![Section { command, output, status }];
        }
        let statuses = fs::read_to_string(self.dir.path().join(STATUSES)).unwrap_or_default();
        let mut sections = Vec::new();
        for (index, command) in self.list.iter().enumerate().rev() {
            let start = output.rfind(&format!("\n$ {}\n", command.line)).unwrap_or(output.len());
            let status = statuses.lines().nth(index).and_then(|line| line.parse().ok());
            sections.insert(0, Section { command, output: output.split_off(start), status });
        }
        sections
    }

    /// The tests of all `sections` together.
    fn tests(
        &self,
        sections: &[Section],
        Place { worktree, commit, .. }: &Place,
    ) -> Result<TestRun> {
        let began = self.dir.path().join(BEGAN).metadata().and_then(|file| file.modified());
        let untracked = worktree.untracked(commit, &[])?;
        let mut reports =
            began.map_or(Vec::new(), |began| xml_reports(worktree.path(), &untracked, began));
        let read_file = |path: &str| {
            let bytes = worktree.repo().read_file(commit, path, MAX_SCRIPT_BYTES).ok()??;
            String::from_utf8(bytes).ok()
        };
        let mut all = TestRun::default();
        // A package comes after the folders around it, and takes its own reports first.
        for Section { command, output, status } in sections.iter().rev() {
            let own = reports.extract_if(.., |(path, _)| path.starts_with(&command.folder));
            let own: Vec<_> = own.map(|(_, xml)| xml).collect();
            let mut run = rlctl_testlog::read(output, &own).unwrap_or_default();
            if *status == Some(0) {
                run = TestRun { passed: run.passed, ..TestRun::default() };
            } else {
                // If no test passes, the code may not even have been loaded.
                run.has_unnamed_failure |= run.failed.is_empty() || run.passed == Some(0);
                let scripts = script_texts(&command.line, &read_file);
                run.stopped_early |=
                    scripts.iter().chain([&command.line]).any(|script| stops_at_a_failure(script));
            }
            for name in run.failed.iter_mut().filter(|_| !command.folder.is_empty()) {
                name.insert_str(0, &format!("{}: ", command.folder));
            }
            all = all.and(run);
        }
        Ok(all)
    }
}

/// Why a check with these `sections` and `tests` failed.
fn cause(sections: &[Section], tests: &TestRun, status: Option<i32>) -> Cause {
    // The shell's statuses for a program that cannot be run, or cannot be found.
    if sections.iter().any(|section| matches!(section.status, Some(126 | 127))) {
        return Cause::NotFound;
    }
    if tests.has_unnamed_failure || tests.failed.len() > MAX_FAILURES {
        return Cause::Unknown;
    }
    let mut names = BTreeSet::new();
    for name in &tests.failed {
        let name = rlctl_engine::clip(name, 300);
        // Two tests may have one name, and a second failure must not hide behind the first.
        let numbered = (2..).map(|number| format!("{name} ({number})"));
        let mut choices = std::iter::once(name.clone()).chain(numbered);
        names.extend(choices.find(|choice| !names.contains(choice)));
    }
    let passed = tests.passed.unwrap_or(0);
    Cause::Tests(FailedTests { names, passed, status, stopped_early: tests.stopped_early })
}

fn shown_output(sections: &[Section]) -> String {
    let has_failure = sections.iter().any(|section| section.status != Some(0));
    let shown: Vec<_> =
        sections.iter().filter(|section| !has_failure || section.status != Some(0)).collect();
    let share = SHOWN_BYTES / shown.len().max(1);
    let ends: Vec<_> = shown.iter().map(|section| last_lines(&section.output, share)).collect();
    ends.join("\n")
}

/// One of the project's commands. It has no idle limit, since a quiet build is not idle.
pub(crate) fn shell(line: &str, cwd: PathBuf, timeout: Duration) -> Spec {
    Spec {
        program: "/bin/sh".into(),
        args: vec!["-c".into(), line.into()],
        cwd,
        timeout,
        idle_timeout: None,
        output_limit: OUTPUT_LIMIT,
        stop: Vec::new(),
        merge_output: true,
    }
}

/// The end of a run's output, or nothing if that cannot be read.
pub(crate) fn tail(path: &Path) -> String {
    last_lines(&read_end(path, 2 * SHOWN_BYTES as u64).unwrap_or_default(), SHOWN_BYTES).into()
}

fn read_end(path: &Path, max_bytes: u64) -> io::Result<String> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(max_bytes)))?;
    let mut bytes = Vec::new();
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// At most `max_bytes` from the end of `text`, in whole lines unless the last one is longer.
fn last_lines(text: &str, max_bytes: usize) -> &str {
    let text = text.trim_end();
    let Some(start) = text.len().checked_sub(max_bytes) else { return text };
    let end = (start..).find_map(|start| text.get(start..)).unwrap_or_default();
    end.split_once('\n').map_or(end, |(_, whole_lines)| whole_lines)
}
