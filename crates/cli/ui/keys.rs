//! What each key does.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use rlctl_protocol::{Env, Finding, Kind, Loop, NextCommand, State, method};
use strum::VariantArray;

use super::dialog::{Dialog, Reply};
use super::message::{Action, Change, Effect, Place, Query};
use super::model::{Model, Tab};
use super::view;
use crate::show::{self, Group};
use crate::{Result, invalid};

pub const HELP: &[(&str, &str)] = &[
    ("↑ ↓  j k", "choose a loop; inside one, scroll or choose a finding"),
    ("enter  esc", "go inside the loop, or from a finding to its fix; go back"),
    ("← →  tab  1-5", "summary, findings, rounds, diff, log"),
    ("[ ]", "the previous or next finding, fix or run"),
    ("pgup pgdn  g G", "scroll by a page; to the top or the end"),
    ("", ""),
    ("s", "start a fix loop"),
    ("p  P", "pause once the runs have ended; pause now"),
    ("r", "resume"),
    ("t", "tell the agents something (steer)"),
    ("e", "edit the caps"),
    ("c  D", "cancel; discard the loop and its unapplied work"),
    ("a  u", "apply the work to its branch; undo that"),
    ("", ""),
    ("f  F", "fix the chosen finding; fix a problem that you describe"),
    ("d", "drop the chosen finding's fix"),
    ("x", "dismiss the chosen finding"),
    ("o", "open its file in $EDITOR"),
    ("", ""),
    ("ctrl-l", "repaint and look again, as after a commit of your own"),
    ("q", "quit; the loops go on"),
];

impl Model {
    pub fn press(&mut self, key: KeyEvent) -> Option<Effect> {
        self.notice = None;
        let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
        if is_control && key.code == KeyCode::Char('l') {
            self.refresh();
            return Some(Effect::Redraw);
        }
        if let Some(top) = self.scrolled_help(key.code) {
            self.dialog = Some(Dialog::Help(top));
            return None;
        }
        let pressed = match (self.dialog.take(), key.code) {
            (Some(dialog), _) => self.reply(dialog, key),
            (None, KeyCode::Char('c')) if is_control => Ok(Some(Effect::Quit)),
            (None, KeyCode::Char('z')) if is_control => Ok(Some(Effect::Suspend)),
            (None, _) if is_control || key.modifiers.contains(KeyModifiers::ALT) => Ok(None),
            (None, KeyCode::Char('q')) => Ok(Some(Effect::Quit)),
            (None, KeyCode::Char(letter)) if "spPrtecDaufFdxo?".contains(letter) => {
                self.command(letter)
            }
            (None, code) => {
                self.navigate(code);
                Ok(None)
            }
        };
        pressed.unwrap_or_else(|error| {
            self.notice = Some(Err(error));
            None
        })
    }

    /// The keys that matter most just now.
    pub fn hints(&self) -> Vec<&'static str> {
        let Some(summary) = self.current() else { return vec!["s start"] };
        let mut hints = vec![if self.inside { "esc back" } else { "enter inside" }, "← → tabs"];
        match (self.tab, self.target()) {
            (Tab::Diff, None) if self.detail.changes().len() > 1 => hints.push("[ ] parts"),
            (Tab::Log, _) => hints.push("[ ] runs"),
            (_, Some(finding)) => {
                hints.extend(finding.file.as_ref().map(|_| "o open"));
                match finding.commit {
                    Some(_) => hints.extend((!summary.applied).then_some("d drop")),
                    None => hints.extend(["f fix", "x dismiss"]),
                }
            }
            _ => {}
        }
        let advice = show::next_command(summary);
        let can_apply = summary.changed
            && summary.plan.in_place.is_none()
            && advice != Some(&NextCommand::Push);
        hints.extend((advice == Some(&NextCommand::Resume)).then_some("r resume"));
        hints.extend(match (&summary.state, Group::of(summary)) {
            (State::Done, _) if summary.following && can_apply && !summary.applied => {
                &["a apply", "c cancel"][..]
            }
            (State::Done, _) if summary.following => &["c cancel"],
            (State::Done, _) if summary.applied => &["u undo", "s start"],
            (State::Done, _) if can_apply => &["a apply", "s start"],
            (State::Done, _) => &["s start"],
            _ if summary.kind == Kind::Review => &["c cancel"],
            (_, Group::Running) => &["p pause", "c cancel", "t steer", "e caps"],
            _ => &["c cancel", "t steer", "e caps"],
        });
        hints
    }

    /// Where the help starts after this key, if it is open and the key scrolls.
    fn scrolled_help(&self, code: KeyCode) -> Option<usize> {
        let Some(Dialog::Help(_)) = self.dialog else { return None };
        let window = view::window(self);
        let by = match code {
            KeyCode::Up | KeyCode::Char('k') => -1,
            KeyCode::Down | KeyCode::Char('j') => 1,
            KeyCode::PageUp => -window.page(),
            KeyCode::PageDown => window.page(),
            KeyCode::Home | KeyCode::Char('g') => isize::MIN,
            KeyCode::End | KeyCode::Char('G') => isize::MAX,
            _ => return None,
        };
        Some(window.scrolled(by))
    }

    fn reply(&mut self, mut dialog: Dialog, key: KeyEvent) -> Result<Option<Effect>> {
        let acted = match dialog.press(key) {
            Ok(Reply::Closed) => return Ok(None),
            Ok(Reply::Open) => Ok(None),
            Ok(Reply::Act(action)) => self.act(action),
            Err(error) => Err(error),
        };
        // Keep the dialog open, so that the user can correct the input.
        if !matches!(acted, Ok(Some(_))) {
            self.dialog = Some(dialog);
        }
        acted
    }

    fn act(&mut self, action: Action) -> Result<Option<Effect>> {
        if self.lost {
            return Err(invalid("nothing was sent, since there is no contact with the daemon"));
        }
        self.notice = Some(Ok("Working…".into()));
        Ok(Some(Effect::Act(action)))
    }

    fn command(&mut self, letter: char) -> Result<Option<Effect>> {
        let summary = self.current().cloned();
        let summary = summary.ok_or_else(|| invalid("there is no loop yet").hint("`s` starts one"));
        self.dialog = Some(match letter {
            '?' => Dialog::Help(0),
            's' => {
                self.queries.due.insert(Query::Here);
                Dialog::start(&self.folder)
            }
            'p' | 'P' => {
                let mut pause = method::PauseLoop::new(summary?.id);
                pause.now = (letter == 'P').then_some(true);
                return self.act(Action::Pause(pause));
            }
            'r' => {
                let summary = summary?;
                let plain = Action::Resume(Box::new(method::Resume::new(summary.id, Env::new())));
                let Some(dialog) = Dialog::resume(&summary) else { return self.act(plain) };
                dialog
            }
            't' => Dialog::steer(&summary?)?,
            'e' => Dialog::edit(&summary?),
            'c' => Dialog::cancel(&summary?)?,
            'D' => Dialog::discard(&summary?),
            'F' => Dialog::fix_own(&summary?)?,
            'a' => Dialog::apply(&summary?)?,
            'u' => Dialog::undo(&summary?)?,
            _ => return self.on_finding(&summary?, letter),
        });
        Ok(None)
    }

    fn on_finding(&mut self, summary: &Loop, letter: char) -> Result<Option<Effect>> {
        if self.detail.findings().is_empty() {
            return Err(invalid(format!("loop {} has no findings", summary.id)));
        }
        let Some(finding) = self.target() else {
            self.tab = Tab::Findings;
            self.inside = true;
            self.detail.scroll = None;
            self.notice = Some(Ok(format!("Choose a finding, and press {letter} again.")));
            return Ok(None);
        };
        self.dialog = Some(match letter {
            'd' => Dialog::drop(summary, finding)?,
            'x' => Dialog::dismiss(summary, finding),
            'f' => Dialog::fix(summary, finding),
            _ => {
                let place = summary.checkout.clone().zip(finding.file.clone());
                let (checkout, file) =
                    place.ok_or_else(|| invalid(format!("{} names no file", finding.id)))?;
                let branch = summary.branch.clone();
                let line = finding.line;
                let unapplied = (summary.changed && !summary.applied).then_some(summary.id);
                return Ok(Some(Effect::Locate(Place { checkout, branch, file, line, unapplied })));
            }
        });
        Ok(None)
    }

    /// The finding that a key acts on, which must be the one on the screen.
    fn target(&self) -> Option<&Finding> {
        match (self.tab, self.detail.chosen_change()) {
            (Tab::Findings, _) => self.detail.chosen_finding(),
            (Tab::Diff, Change::Fix(id)) => {
                self.detail.findings().iter().find(|finding| finding.id == id)
            }
            _ => None,
        }
    }

    fn navigate(&mut self, code: KeyCode) {
        let tabs = Tab::VARIANTS;
        let tab = tabs.iter().position(|tab| *tab == self.tab).unwrap_or(0);
        match code {
            KeyCode::Up | KeyCode::Char('k') => self.step(-1),
            KeyCode::Down | KeyCode::Char('j') => self.step(1),
            KeyCode::Left | KeyCode::BackTab | KeyCode::Char('h') => {
                self.turn_to(tabs[(tab + tabs.len() - 1) % tabs.len()]);
            }
            KeyCode::Right | KeyCode::Tab | KeyCode::Char('l') => {
                self.turn_to(tabs[(tab + 1) % tabs.len()]);
            }
            KeyCode::Char(digit @ '1'..='5') => self.turn_to(tabs[digit as usize - '1' as usize]),
            KeyCode::Char('[') => self.pick(-1),
            KeyCode::Char(']') => self.pick(1),
            KeyCode::PageUp => self.scroll(|page| -page),
            KeyCode::PageDown | KeyCode::Char(' ') => self.scroll(|page| page),
            KeyCode::Home | KeyCode::Char('g') => self.scroll(|_| isize::MIN),
            KeyCode::End | KeyCode::Char('G') => self.scroll(|_| isize::MAX),
            KeyCode::Enter if self.inside && self.tab == Tab::Findings => {
                if let Some(finding) = self.target().filter(|finding| finding.commit.is_some()) {
                    self.detail.change = Change::Fix(finding.id.clone());
                    self.turn_to(Tab::Diff);
                }
            }
            KeyCode::Enter => self.inside = self.chosen.is_some(),
            KeyCode::Esc => self.inside = false,
            _ => {}
        }
    }

    fn turn_to(&mut self, tab: Tab) {
        self.tab = tab;
        self.detail.scroll = None;
    }

    fn step(&mut self, by: isize) {
        match (self.inside, self.tab) {
            (true, Tab::Findings) => self.pick(by),
            (true, _) => self.scroll(|_| by),
            (false, _) => {
                if let Some(summary) = beside(&self.loops, self.current(), by) {
                    self.choose(summary.id);
                }
            }
        }
    }

    fn pick(&mut self, by: isize) {
        let detail = &mut self.detail;
        match self.tab {
            Tab::Findings => {
                let finding = beside(detail.findings(), detail.chosen_finding(), by);
                detail.finding = finding.map(|finding| finding.id.clone());
            }
            Tab::Diff => {
                let change = beside(&detail.changes(), Some(&detail.chosen_change()), by).cloned();
                detail.change = change.unwrap_or_default();
            }
            Tab::Log => {
                let before = detail.chosen_run().map(|run| run.id);
                let run = beside(detail.runs(), detail.chosen_run(), by).map(|run| run.id);
                // A step past the last run follows the loop again.
                detail.run = run.filter(|_| by < 0 || run != before);
            }
            Tab::Summary | Tab::Rounds => return,
        }
        detail.scroll = None;
    }

    /// `by` is given the height of a page.
    fn scroll(&mut self, by: impl FnOnce(isize) -> isize) {
        let window = view::window(self);
        let top = window.scrolled(by(window.page()));
        let follows = self.tab == Tab::Log && top == window.last_top;
        self.detail.scroll = (!follows).then_some(top);
        if self.tab == Tab::Log && !follows {
            // Stay on this run, so that a new one does not replace what the user is reading.
            self.detail.run = self.detail.chosen_run().map(|run| run.id);
        }
    }
}

/// The item `by` places from `from`, or the one at that end.
fn beside<'a, T: PartialEq>(items: &'a [T], from: Option<&T>, by: isize) -> Option<&'a T> {
    let at = items.iter().position(|item| Some(item) == from)?;
    items.get(at.saturating_add_signed(by)).or(items.last())
}
