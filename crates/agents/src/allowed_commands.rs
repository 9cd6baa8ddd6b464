//! The commands that an editing role may run, for a CLI whose rules match plain words only.
//!
//! A command with shell syntax is saved as a script, and the agent may run that script. Allowing its
//! parts would allow too much: from `fetch | sh`, any `sh`.

use rlctl_engine::Failure;

use crate::Request;
use crate::agent::other_failure;

#[derive(Debug, Default)]
pub(crate) struct AllowedCommands {
    /// Each may be followed by more arguments.
    pub prefixes: Vec<String>,
    /// An addition to the prompt, so that the agent does not spend turns on refused commands.
    pub instructions: String,
}

impl AllowedCommands {
    /// Writes the scripts into the run's folder.
    pub fn of(request: &Request) -> Result<Self, Failure> {
        let mut allowed = Self::default();
        let commands = request.allow.iter().chain(request.test_runners).map(|line| line.trim());
        for command in commands.filter(|command| !command.is_empty()) {
            if allowed.prefixes.iter().any(|known| known == command) {
                continue;
            }
            if allowed.prefixes.is_empty() {
                allowed.instructions +=
                    "\n\nThe shell may run only these commands, with any further arguments:\n";
            }
            if is_plain_words(command) {
                allowed.instructions += &format!("\n{command}\n");
                allowed.prefixes.push(command.into());
                continue;
            }
            let name = format!("command-{}.sh", allowed.prefixes.len() + 1);
            let script = request.write_file(&name, command)?;
            let script =
                shlex::try_quote(&script).map_err(|error| other_failure(error.to_string()))?;
            allowed.instructions += &format!("\nsh {script}\n(that script runs: {command})\n");
            allowed.prefixes.push(format!("sh {script}"));
        }
        Ok(allowed)
    }
}

fn is_plain_words(command: &str) -> bool {
    command.chars().all(|c| c.is_ascii_alphanumeric() || " _-./:@,+".contains(c))
}
