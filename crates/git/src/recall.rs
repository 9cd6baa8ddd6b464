//! The answers of commands that name objects by id only, and so can never change.
//!
//! A process costs far more than the lookup that it makes, and a loop asks the same few things of
//! the same few commits at every step.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Repo, Result};

const MAX_BYTES: usize = 1 << 20;
pub(crate) const MAX_ANSWER_BYTES: usize = MAX_BYTES / 8;
/// What a map's entry costs besides its bytes.
const OVERHEAD: usize = 100;

/// One for the process, so that its size does not grow with the number of loops.
static MEMORY: Mutex<Memory> = Mutex::new(Memory { answers: BTreeMap::new(), bytes: 0 });

struct Memory {
    answers: BTreeMap<String, Vec<u8>>,
    bytes: usize,
}

impl Repo {
    /// The output of the command, which runs only if it has not before. A remembered answer does
    /// not show that the objects are still there.
    pub(crate) fn recall(&self, name: &'static str, args: &[&str]) -> Result<Vec<u8>> {
        if let Some(answer) = self.remembered(name, args) {
            return Ok(answer);
        }
        let answer = self.command(name).args(args).run()?;
        self.remember(name, args, &answer);
        Ok(answer)
    }

    pub(crate) fn remembered(&self, name: &str, args: &[&str]) -> Option<Vec<u8>> {
        memory().answers.get(&self.question(name, args)).cloned()
    }

    pub(crate) fn remember(&self, name: &str, args: &[&str], answer: &[u8]) {
        let question = self.question(name, args);
        let size = question.len() + answer.len() + OVERHEAD;
        if size > MAX_ANSWER_BYTES {
            return;
        }
        let mut memory = memory();
        if memory.bytes + size > MAX_BYTES {
            memory.answers.clear();
            memory.bytes = 0;
        }
        memory.bytes += size;
        memory.answers.insert(question, answer.to_owned());
    }

    fn question(&self, name: &str, args: &[&str]) -> String {
        format!("{}\0{name}\0{}", self.common_dir().display(), args.join("\0"))
    }
}

fn memory() -> MutexGuard<'static, Memory> {
    MEMORY.lock().unwrap_or_else(PoisonError::into_inner)
}
