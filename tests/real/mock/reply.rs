//! What a script tells the mock to answer.

use std::time::Duration;

use serde_json::Value;

/// What a complete reply is said to have used, unless it is a [`BilledReply`].
pub const INPUT_TOKENS: u64 = 1000;
pub const OUTPUT_TOKENS: u64 = 100;

#[derive(Clone, Debug)]
pub enum Reply {
    Say(String),
    /// Text that ends because the model has reached its limit of output tokens.
    CutOff(String),
    /// Calls a tool by its name. A string is the input of a free-form tool.
    Call(String, Value),
    /// An HTTP error with this status.
    Fail(u16),
    /// Refuses the request as invalid, with this message.
    Invalid(String),
    /// The error for a prompt that does not fit in the model's context window.
    TooLong,
    /// A subscription's limit, which ends at this Unix time.
    UsageLimit(i64),
    /// Begins a response, and then is silent until the client hangs up.
    Stall,
}

/// A reply with its own token counts and delay.
#[derive(Clone, Debug)]
pub struct BilledReply {
    pub reply: Reply,
    pub usage: Usage,
    /// How long the mock waits before it sends the first byte.
    pub delay: Duration,
}

/// Token counts that do not overlap: `input` leaves out the two counts of the prompt cache.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub input: u64,
    pub cache_write: u64,
    pub cache_read: u64,
    pub output: u64,
}

impl From<Reply> for BilledReply {
    fn from(reply: Reply) -> Self {
        let usage = Usage { input: INPUT_TOKENS, output: OUTPUT_TOKENS, ..Usage::default() };
        Self { reply, usage, delay: Duration::ZERO }
    }
}
