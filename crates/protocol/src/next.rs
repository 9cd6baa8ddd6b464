//! The command that the daemon suggests for a loop.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::LoopId;
use crate::words::open_enum;

open_enum! {
    /// A subcommand of `rlctl` that the daemon may suggest.
    NextCommand {
        /// Follow the loop, which is still going.
        Watch = "watch",
        /// Continue the loop.
        Resume = "resume",
        /// Bring its changes to the branch.
        Apply = "apply",
        /// Apply and push its changes.
        Push = "push",
        /// Read its changes before taking them.
        Diff = "diff",
        /// Read the findings that it left.
        Result = "result",
        /// Start a new loop.
        Start = "start",
    }
}

/// A suggested command. `Display` gives it as the user would type it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NextAction {
    /// The subcommand.
    pub command: NextCommand,
    /// The loop to run it on. Null for `start`.
    pub loop_id: Option<LoopId>,
    /// The flag to add, such as `--max-cost`. If there are several, the user chooses one.
    pub flags: Vec<String>,
    /// A suggested value for the flag.
    pub value: Option<String>,
    /// Set in place of `value` if only the user can supply it: what it stands for, such as `COMMAND`.
    pub placeholder: Option<String>,
}

impl NextAction {
    /// The command with no flags.
    pub fn new(command: NextCommand, loop_id: Option<LoopId>) -> Self {
        Self { command, loop_id, flags: Vec::new(), value: None, placeholder: None }
    }

    /// What follows the loop's id, such as `--max-cost 10`. Empty if there are no flags.
    pub fn arguments(&self) -> String {
        let flags = self.flags.join(" | ");
        match (&self.value, &self.placeholder) {
            (Some(value), _) => format!("{flags} {value}"),
            (None, Some(placeholder)) => format!("{flags} '{placeholder}'"),
            (None, None) => flags,
        }
    }
}

impl fmt::Display for NextAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rlctl {}", self.command)?;
        if let Some(id) = self.loop_id {
            write!(f, " {id}")?;
        }
        if !self.flags.is_empty() {
            write!(f, " {}", self.arguments())?;
        }
        Ok(())
    }
}
