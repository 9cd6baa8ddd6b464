//! Draws the model. Colour only repeats what a glyph or a word says, so `NO_COLOR` loses nothing.

mod bars;
mod detail;
mod list;
mod text;

use console::style;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::text::Text;
use rlctl_protocol::{Error, State};

use self::detail::Pane;
use self::text::Rows;
use super::dialog::Dialog;
use super::keys::HELP;
use super::model::Model;
use crate::show;
use crate::terminal::{Page, plain};

const LEAST: (u16, u16) = (40, 10);
/// From this width on, the chosen loop is beside the list and not under it.
const WIDE: u16 = 150;

struct Areas {
    header: Rect,
    body: Rect,
    list: Rect,
    tabs: Rect,
    pane: Rect,
    footer: Rect,
}

/// Which rows of a pane's body are in view.
#[derive(Debug, Default)]
pub struct Window {
    pub top: usize,
    pub last_top: usize,
    pub height: usize,
}

pub fn draw(frame: &mut Frame<'_>, model: &Model) {
    let screen = frame.area();
    if screen.width < LEAST.0 || screen.height < LEAST.1 {
        let plea = format!("The dashboard needs {}x{}. q quits.", LEAST.0, LEAST.1);
        return put(frame, screen, text::page(screen.width, |page| page.line(plea)));
    }
    let areas = areas(model, screen);
    put(frame, areas.header, vec![bars::header(model, areas.header.width)]);
    let (footer, cursor) = bars::footer(model, areas.footer.width);
    put(frame, areas.footer, footer);
    if let Some(column) = cursor {
        frame.set_cursor_position((areas.footer.x + column, areas.footer.bottom() - 2));
    }

    let summary = match (&model.dialog, model.current()) {
        (Some(Dialog::Help(top)), _) => {
            let (rows, window) = help_from(*top, areas.body);
            return put(frame, areas.body, rows.into_iter().skip(window.top).collect());
        }
        (_, None) => return put(frame, areas.body, text::page(areas.body.width, welcome)),
        (_, Some(summary)) => summary,
    };
    put(frame, areas.list, list::rows(model, areas.list.width, areas.list.height));
    let pane = detail::pane(model, summary, areas.pane.width);
    let window = Window::on(&pane, model, areas.pane);
    put(frame, areas.tabs, vec![bars::tabs(model, &window, areas.tabs.width)]);
    let body = pane.body.into_iter().skip(window.top).take(window.height);
    put(frame, areas.pane, pane.head.into_iter().chain(body).collect());
}

/// The visible rows of the help if it is open, and otherwise of the selected loop's tab.
pub fn window(model: &Model) -> Window {
    let Areas { body, pane: area, .. } = areas(model, Rect::new(0, 0, model.size.0, model.size.1));
    if let Some(Dialog::Help(top)) = model.dialog {
        return help_from(top, body).1;
    }
    let window = |summary| Window::on(&detail::pane(model, summary, area.width), model, area);
    model.current().map(window).unwrap_or_default()
}

impl Window {
    pub fn page(&self) -> isize {
        self.height.saturating_sub(1).max(1) as isize
    }

    /// The first visible row after scrolling by this many rows.
    pub fn scrolled(&self, by: isize) -> usize {
        self.top.saturating_add_signed(by).min(self.last_top)
    }

    fn on(pane: &Pane, model: &Model, area: Rect) -> Self {
        let height = usize::from(area.height).saturating_sub(pane.head.len());
        let last_top = pane.body.len().saturating_sub(height);
        // Two rows past the focus, so that what comes next can be seen.
        let natural = (pane.focus.end + 2).saturating_sub(height).min(pane.focus.start);
        Self { top: model.detail.scroll.unwrap_or(natural).min(last_top), last_top, height }
    }
}

fn areas(model: &Model, screen: Rect) -> Areas {
    let screen = screen.inner(Margin::new(1, 0));
    let footer = bars::footer(model, screen.width).0.len() as u16;
    let [header, body, footer] =
        Layout::vertical([Length(1), Fill(1), Length(footer)]).areas(screen);
    let [list, detail] = if screen.width >= WIDE {
        let body = Rect { y: body.y + 1, height: body.height.saturating_sub(1), ..body };
        Layout::horizontal([Length((screen.width / 2).clamp(80, 100)), Fill(1)])
            .spacing(2)
            .areas(body)
    } else {
        let height = if model.inside { 1 } else { list::height(model, screen.height) };
        Layout::vertical([Length(height), Fill(1)]).areas(body)
    };
    let [tabs, pane] = Layout::vertical([Length(1), Fill(1)]).areas(detail);
    Areas { header, body, list, tabs, pane, footer }
}

fn put(frame: &mut Frame<'_>, area: Rect, rows: Rows) {
    frame.render_widget(Text::from(rows), area);
}

fn help_from(top: usize, area: Rect) -> (Rows, Window) {
    let rows = text::page(area.width, help);
    let height = usize::from(area.height);
    let last_top = rows.len().saturating_sub(height);
    (rows, Window { top: top.min(last_top), last_top, height })
}

fn help(page: &mut Page) {
    page.blank();
    for (keys, meaning) in HELP {
        page.hang(format!(" {:<16}", style(keys).cyan()), meaning);
    }
}

fn welcome(page: &mut Page) {
    page.blank();
    page.line("No current loops.");
    page.blank();
    page.line("`s` starts one. Those that you start elsewhere appear here too.");
}

/// An error does not pass through the session, so it is sanitized here.
fn print_error(page: &mut Page, error: &Error) {
    page.hang(format!("{} ", style("error:").red().bold()), plain(&error.message));
    if let Some(hint) = &error.hint {
        page.hang(format!("{} ", style("hint:").cyan().bold()), plain(hint));
    }
}

/// What stays on the terminal after the dashboard.
pub fn exit_message(page: &mut Page, model: &Model) {
    let unfinished = model.loops.iter().filter(|summary| summary.state != State::Done);
    for summary in unfinished.clone() {
        let id = summary.id;
        let name = show::name(summary);
        page.line(match summary.state {
            _ if model.lost => format!("{name} is unverifiable: contact with the daemon is lost."),
            State::Paused => format!("{name} stays paused: `rlctl status {id}` says why."),
            _ => format!("{name} goes on: `rlctl watch {id}` follows it."),
        });
    }
    if unfinished.count() == 0 {
        page.line("No loop is running.");
    }
}
