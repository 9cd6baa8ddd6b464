//! The terminal, which is given back as it was found however the dashboard ends.

use std::io::{self, BufWriter, Stdout};

use crossterm::event::{
    DisableBracketedPaste, DisableFocusChange, EnableBracketedPaste, EnableFocusChange, Event,
    EventStream, KeyEventKind,
};
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use futures_util::StreamExt;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use rlctl_protocol::Error;

use super::message::Message;
use super::model::Model;
use super::view;
use crate::{Result, failed};

#[derive(Debug)]
pub struct Screen {
    terminal: Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    /// Its thread reads the terminal for as long as it lives.
    input: Option<EventStream>,
}

impl Screen {
    pub fn enter() -> Result<Self> {
        // Restore the terminal first, or a panic's message would vanish with the alternate screen.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
        }));
        let backend = CrosstermBackend::new(BufWriter::new(io::stdout()));
        let screen = Self { terminal: Terminal::new(backend).map_err(broken)?, input: None };
        take().map_err(broken)?;
        Ok(screen)
    }

    pub fn size(&self) -> Result<Message> {
        self.terminal.size().map(|size| Message::Resize(size.width, size.height)).map_err(broken)
    }

    pub fn draw(&mut self, model: &Model) -> Result<()> {
        self.terminal.draw(|frame| view::draw(frame, model)).map(drop).map_err(broken)
    }

    pub async fn input(&mut self) -> Result<Message> {
        loop {
            let event = self.input.get_or_insert_default().next().await;
            let event = event.unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()));
            return Ok(match event.map_err(broken)? {
                Event::Key(key) if key.kind != KeyEventKind::Release => Message::Key(key),
                Event::Paste(text) => Message::Paste(text),
                Event::Resize(width, height) => Message::Resize(width, height),
                Event::FocusGained => Message::Refresh,
                _ => continue,
            });
        }
    }

    /// Restores the normal terminal while `work` runs.
    pub fn leave_while<T>(&mut self, work: impl FnOnce() -> T) -> Result<T> {
        self.input = None;
        give_back();
        let result = work();
        take().map_err(broken)?;
        self.wipe()?;
        Ok(result)
    }

    /// Has the next frame drawn in full, over whatever else has written to the terminal.
    pub fn wipe(&mut self) -> Result<()> {
        execute!(io::stdout(), Clear(ClearType::All)).map_err(broken)?;
        // The next frame must be compared with a blank one.
        self.terminal.swap_buffers();
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

/// Suspends the whole process group, as Ctrl-Z would outside raw mode.
pub fn suspend() {
    kill(Pid::from_raw(0), Signal::SIGTSTP).ok();
}

fn take() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    let blank = Clear(ClearType::All);
    execute!(io::stdout(), EnterAlternateScreen, blank, EnableBracketedPaste, EnableFocusChange)
}

/// Only once, since leaving the alternate screen again would move the cursor.
fn give_back() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        let mut out = io::stdout();
        execute!(
            out,
            DisableFocusChange,
            DisableBracketedPaste,
            LeaveAlternateScreen,
            cursor::Show
        )
        .ok();
        terminal::disable_raw_mode().ok();
    }
}

fn broken(error: io::Error) -> Error {
    failed(format!("cannot use the terminal: {error}"))
}
