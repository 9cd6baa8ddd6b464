//! Permission rules that let a fixer run the allowed commands, and nothing else.
//!
//! Each command is one prefix rule. Its parts get no rules of their own: from `fetch | sh`, that
//! would allow any `sh`. The prefix form is also the only one in which `*` is not a wildcard.
//! Claude never matches a pipeline or a subshell as a whole, so a command with shell syntax is
//! also allowed as the quoted argument of `sh -c`, and the agent is told to run it that way.

use std::borrow::Cow;

const SHELL_SYNTAX: &[char] = &['|', '&', ';', '(', ')', '<', '>', '$', '`', '{', '#', '!'];

pub(super) fn rules(commands: &[String]) -> Vec<String> {
    let mut rules: Vec<_> = non_blank(commands)
        .flat_map(|command| [rule(command), rule(&allowed_form(command))])
        .collect();
    rules.dedup();
    rules
}

/// An addition to the prompt, so that the agent does not spend turns on refused commands.
pub(super) fn instructions(commands: &[String], test_runners: &[String]) -> String {
    let mut commands: Vec<_> = non_blank(commands).map(allowed_form).collect();
    commands.dedup();
    let mut text = String::new();
    if !commands.is_empty() {
        text += "\n\nThe Bash tool is allowed to run these commands, spelled exactly so:\n\n";
        text += &(commands.join("\n\n") + "\n");
    }
    if !test_runners.is_empty() {
        text += "\nTo run one test, it may also run these, with any arguments and after a `cd`: ";
        text += &format!("`{}`\n", test_runners.join("`, `"));
    }
    text
}

fn non_blank(commands: &[String]) -> impl Iterator<Item = &str> {
    commands.iter().map(|command| command.trim()).filter(|command| !command.is_empty())
}

/// The form of `command` that its rule is sure to match.
fn allowed_form(command: &str) -> Cow<'_, str> {
    let quote = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    if command.contains('\n') {
        // No prefix rule matches across lines, nor with `$'...'` in it.
        let one_line = command.replace('\\', r"\\").replace('\n', r"\n");
        format!(r#"sh -c 'eval "$(printf %b "$0")"' {}"#, quote(&one_line)).into()
    } else if command.contains(SHELL_SYNTAX) {
        format!("sh -c {}", quote(command)).into()
    } else {
        command.into()
    }
}

fn rule(command: &str) -> String {
    let escaped = command.replace('\\', r"\\").replace('(', r"\(").replace(')', r"\)");
    format!("Bash({escaped}:*)")
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_rule_always_holds_the_whole_command() {
        let cases: [(&str, &[&str]); 6] = [
            (" ", &[]),
            ("cargo test\n", &["Bash(cargo test:*)"]),
            ("X=1 make --features a,b", &["Bash(X=1 make --features a,b:*)"]),
            ("a && b", &["Bash(a && b:*)", "Bash(sh -c 'a && b':*)"]),
            ("(cd x; y)", &[r"Bash(\(cd x; y\):*)", r"Bash(sh -c '\(cd x; y\)':*)"]),
            ("a 'b' | sh", &["Bash(a 'b' | sh:*)", r"Bash(sh -c 'a '\\''b'\\'' | sh':*)"]),
        ];
        for (command, expected) in cases {
            assert_eq!(rules(&[command.to_owned()]), expected);
        }
    }

    #[test]
    fn the_allowed_form_is_an_equivalent_one_line_command() {
        let run = |command: &str| Command::new("/bin/sh").args(["-c", command]).output().unwrap();
        for command in ["echo 'a  b' \"$((1 + 1))\"; exit 3", "printf '%s\\n' \\\n a # b\necho c"] {
            assert!(!allowed_form(command).contains('\n'));
            assert_eq!(run(&allowed_form(command)), run(command));
        }
    }
}
