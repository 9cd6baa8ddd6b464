//! All output to stdout and stderr.

mod page;

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use console::{Term, style};
use rlctl_protocol::Error;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub use self::page::Page;
use crate::{Result, failed};

static CLOSED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

pub fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    written(stdout.write_all(bytes).and_then(|()| stdout.flush()))
}

/// Ignores a closed pipe, so the exit code still tells how the loop went.
pub fn written(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            CLOSED.store(true, Ordering::Relaxed);
            Ok(())
        }
        written => written.map_err(|error| failed(format!("cannot write the output: {error}"))),
    }
}

/// Whether a write to stdout has hit a closed pipe.
pub fn is_closed() -> bool {
    CLOSED.load(Ordering::Relaxed)
}

/// Resolves on Ctrl-C, SIGTERM or the terminal's closing. From now on none of them ends the process.
pub fn interruption() -> Result<impl Future<Output = ()>> {
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let mut hangup = listen(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

pub fn listen(kind: SignalKind) -> Result<Signal> {
    signal(kind).map_err(|error| failed(format!("cannot handle signals: {error}")))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    let mut line = String::new();
    // JSON allows DEL, C1 and bidi controls as they are, and a terminal acts on them.
    for c in json!(value).to_string().chars() {
        if is_unsafe(c) { line += &format!("\\u{:04x}", u32::from(c)) } else { line.push(c) }
    }
    print((line + "\n").as_bytes())
}

pub fn report(format: Format, error: &Error) {
    if format == Format::Json {
        print_json(&json!({ "error": error })).ok();
        return;
    }
    print_to_stderr(style("error:").red(), &error.message);
    if let Some(hint) = &error.hint {
        print_to_stderr(style("hint:").cyan(), hint);
    }
}

pub fn warn(message: &str) {
    print_to_stderr(style("warning:").yellow(), message);
}

pub fn note(message: &str) {
    print_to_stderr(style("note:").cyan(), message);
}

fn print_to_stderr(label: console::StyledObject<&str>, message: &str) {
    let label = format!("{} ", label.bold().for_stderr());
    let text = Page::on(&Term::stderr(), |page| page.hang(label, plain(message)));
    io::stderr().write_all(text.as_bytes()).ok();
}

/// `text` without anything that a terminal would act on.
pub fn plain(text: &str) -> String {
    console::strip_ansi_codes(text).chars().filter(|&c| !is_unsafe(c)).collect()
}

fn is_unsafe(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (c.is_control() && !matches!(c, '\n' | '\t'))
}

/// `value` with every string in it made [`plain`].
pub fn sanitized<T: Serialize + DeserializeOwned>(value: T) -> Result<T> {
    fn walk(value: &mut Value) {
        match value {
            Value::String(text) => *text = plain(text),
            Value::Array(items) => items.iter_mut().for_each(walk),
            Value::Object(fields) => fields.values_mut().for_each(walk),
            _ => {}
        }
    }
    let mut value = json!(value);
    walk(&mut value);
    serde_json::from_value(value).map_err(|error| failed(format!("malformed reply: {error}")))
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_terminal_acts_on_is_left() {
        let text = plain("a\x1b[2Jb\x1b]0;title\x07c\rd\u{9b}e\u{202e}f\n\tg");
        assert!(!text.chars().any(is_unsafe), "{text:?}");
        assert!(text.starts_with("ab") && text.ends_with("f\n\tg"), "{text:?}");
    }

    #[test]
    fn no_unsafe_character_passes_for_plain_in_a_reply() {
        for c in ('\0'..='\u{2100}').filter(|&c| is_unsafe(c)) {
            assert_eq!(sanitized([format!("a{c}")]).unwrap(), ["a"], "{c:?}");
        }
    }
}
