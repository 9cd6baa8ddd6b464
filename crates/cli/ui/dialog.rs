//! The questions that come before an action. Each names its loop, which no later event can change.

use clap::Args;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use rlctl_protocol::{
    CheckStatus, Env, Finding, Kind, Loop, LoopId, NextCommand, Outcome, State, method,
};
use tui_input::{Input, InputRequest};

use super::message::Action;
use crate::commands::{edit, resume, start};
use crate::terminal::{one_line, plain};
use crate::{Result, invalid, show, usage};

#[derive(Debug)]
pub enum Dialog {
    /// With its first line in view.
    Help(usize),
    Confirm {
        question: String,
        action: Action,
    },
    Line {
        question: String,
        input: Input,
        purpose: Purpose,
    },
}

#[derive(Debug)]
pub enum Purpose {
    Start,
    Resume(LoopId),
    Edit(LoopId),
    Steer(LoopId),
    Dismiss(LoopId, String),
    FixOwn(LoopId),
}

#[derive(Debug)]
pub enum Reply {
    Open,
    Closed,
    Act(Action),
}

impl Dialog {
    pub fn start(folder: &str) -> Self {
        let question = start_question(&format!("the branch checked out in {folder}"));
        Self::line(question, "", Purpose::Start)
    }

    /// The branch is looked up while the question is open, since the user may have switched.
    pub fn name_start(&mut self, place: &str) {
        if let Self::Line { question, purpose: Purpose::Start, .. } = self {
            *question = start_question(place);
        }
    }

    /// `None` unless the daemon advises a flag, without which the loop would stop again.
    pub fn resume(summary: &Loop) -> Option<Self> {
        let action =
            summary.next_action.as_ref().filter(|action| action.command == NextCommand::Resume)?;
        let question = format!("Resume loop {} with", summary.id);
        let arguments = action.arguments();
        // A value or a choice of flag is left for the user to type.
        let (question, typed) = match action.flags.as_slice() {
            [] => return None,
            [flag] if action.placeholder.is_some() => {
                (format!("{question} {arguments}"), format!("{flag} "))
            }
            [_] => (question, arguments),
            _ => (format!("{question} {arguments}"), "--".into()),
        };
        Some(Self::line(question, &typed, Purpose::Resume(summary.id)))
    }

    pub fn edit(summary: &Loop) -> Self {
        let plan = &summary.plan;
        let caps = format!(
            "--max-rounds {} --max-time {} --max-cost {}",
            plan.max_rounds, plan.max_time, plan.max_cost
        );
        let question = format!("Edit loop {}. Flags as for `rlctl edit`.", summary.id);
        Self::line(question, &caps, Purpose::Edit(summary.id))
    }

    pub fn steer(summary: &Loop) -> Result<Self> {
        use Outcome::{CostCap, Failed, RoundCap, TimeCap};

        if summary.kind == Kind::Review {
            return Err(invalid("a review cannot be steered"));
        }
        // A loop with one of these outcomes can be resumed, and gets the message then.
        let can_go_on =
            matches!(summary.outcome, None | Some(RoundCap | CostCap | TimeCap | Failed));
        if !can_go_on && !summary.following {
            return Err(invalid(format!("loop {} has already ended", summary.id)));
        }
        let question = format!("What should the agents of loop {} be told?", summary.id);
        Ok(Self::line(question, "", Purpose::Steer(summary.id)))
    }

    pub fn dismiss(summary: &Loop, finding: &Finding) -> Self {
        let question = format!("Why dismiss {}? Later reviewers are told.", finding.id);
        Self::line(question, "", Purpose::Dismiss(summary.id, finding.id.clone()))
    }

    pub fn cancel(summary: &Loop) -> Result<Self> {
        if summary.state == State::Done && !summary.following {
            return Err(invalid(format!("loop {} has already ended", summary.id)));
        }
        let name = format!("loop {} on {}", summary.id, show::subject(summary));
        let question = format!("Cancel {name}? The work that it has accepted is kept.");
        Ok(Self::Confirm { question, action: Action::Cancel(summary.id) })
    }

    pub fn apply(summary: &Loop) -> Result<Self> {
        if !summary.changed {
            return Err(invalid(format!("loop {} has nothing to apply", summary.id)));
        }
        let mut verdict = show::label(summary);
        if summary.tally.blocking > 0 {
            verdict += &format!(", with {} still to fix", summary.tally.blocking);
        }
        let stale = if summary.stale { " That verdict is stale." } else { "" };
        let unchecked =
            if summary.check == CheckStatus::Unchecked { " It is unchecked." } else { "" };
        let work = show::work(summary);
        let place = show::destination(summary);
        let question =
            format!("Apply {work} to {place}? Loop {}: {verdict}.{stale}{unchecked}", summary.id);
        Ok(Self::Confirm { question, action: Action::Apply(summary.id) })
    }

    pub fn undo(summary: &Loop) -> Result<Self> {
        if !summary.applied {
            return Err(invalid(format!("the work of loop {} has not been applied", summary.id)));
        }
        let question =
            format!("Take back {} from {}?", show::work(summary), show::destination(summary));
        Ok(Self::Confirm { question, action: Action::Undo(summary.id) })
    }

    pub fn drop(summary: &Loop, Finding { id, commit, .. }: &Finding) -> Result<Self> {
        if commit.is_none() {
            return Err(invalid(format!("{id} has no fix to drop")).hint("`x` dismisses it"));
        }
        let question = format!("Drop the fix of {id}? The check runs on what remains.");
        Ok(Self::Confirm { question, action: Action::Drop(summary.id, id.clone()) })
    }

    pub fn fix(summary: &Loop, Finding { id, .. }: &Finding) -> Self {
        let question = format!("Have an agent fix {id}, whatever was decided about it?");
        Self::Confirm { question, action: Action::Fix(summary.id, id.clone()) }
    }

    pub fn fix_own(summary: &Loop) -> Result<Self> {
        if !matches!(summary.kind, Kind::Fix | Kind::Review) {
            return Err(invalid("choose a fix loop or a review first"));
        }
        let question = format!("What should an agent fix on {}?", show::subject(summary));
        Ok(Self::line(question, "", Purpose::FixOwn(summary.id)))
    }

    pub fn discard(summary: &Loop) -> Self {
        let name = format!("loop {} on {}", summary.id, show::subject(summary));
        let question = format!("Discard {name}, and whatever it has not applied?");
        Self::Confirm { question, action: Action::Discard(summary.id) }
    }

    fn line(question: String, text: &str, purpose: Purpose) -> Self {
        Self::Line { question, input: Input::new(text.into()), purpose }
    }

    pub fn press(&mut self, key: KeyEvent) -> Result<Reply> {
        let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
        Ok(match (self, key.code, is_control) {
            (Self::Confirm { action, .. }, KeyCode::Char('y' | 'Y'), false) => {
                Reply::Act(action.clone())
            }
            (Self::Help(_) | Self::Confirm { .. }, ..)
            | (_, KeyCode::Esc, _)
            | (_, KeyCode::Char('c'), true) => Reply::Closed,
            (Self::Line { input, purpose, .. }, KeyCode::Enter, _) => {
                Reply::Act(purpose.action(input.value().trim())?)
            }
            (Self::Line { input, .. }, code, _) => {
                editing(code, is_control).and_then(|request| input.handle(request));
                Reply::Open
            }
        })
    }

    /// Pasted text is never taken for keys.
    pub fn paste(&mut self, text: &str) {
        if let Self::Line { input, .. } = self {
            for letter in one_line(&plain(&text.replace('\r', "\n"))).chars() {
                input.handle(InputRequest::InsertChar(letter));
            }
        }
    }
}

fn start_question(place: &str) -> String {
    format!("Start a fix loop on {place}, or name another branch. Flags as for `rlctl start`.")
}

fn editing(code: KeyCode, is_control: bool) -> Option<InputRequest> {
    Some(match (code, is_control) {
        (KeyCode::Char(letter), false) => InputRequest::InsertChar(letter),
        (KeyCode::Backspace, _) | (KeyCode::Char('h'), _) => InputRequest::DeletePrevChar,
        (KeyCode::Delete, _) | (KeyCode::Char('d'), _) => InputRequest::DeleteNextChar,
        (KeyCode::Left, true) => InputRequest::GoToPrevWord,
        (KeyCode::Right, true) => InputRequest::GoToNextWord,
        (KeyCode::Left | KeyCode::Char('b'), _) => InputRequest::GoToPrevChar,
        (KeyCode::Right | KeyCode::Char('f'), _) => InputRequest::GoToNextChar,
        (KeyCode::Home | KeyCode::Char('a'), _) => InputRequest::GoToStart,
        (KeyCode::End | KeyCode::Char('e'), _) => InputRequest::GoToEnd,
        (KeyCode::Char('w'), _) => InputRequest::DeletePrevWord,
        (KeyCode::Char('u'), _) => InputRequest::DeleteFromStart,
        (KeyCode::Char('k'), _) => InputRequest::DeleteTillEnd,
        _ => return None,
    })
}

impl Purpose {
    fn action(&self, text: &str) -> Result<Action> {
        Ok(match self {
            Self::Start => Action::Start(Box::new(flags::<start::Args>(text)?.options())),
            Self::Resume(id) => {
                Action::Resume(Box::new(flags::<resume::Args>(text)?.params(*id, Env::new())))
            }
            Self::Edit(id) => {
                Action::Edit(Box::new(flags::<edit::Args>(text)?.params(*id, Env::new())?))
            }
            _ if text.is_empty() => return Err(invalid("type a few words, or press esc")),
            Self::Steer(id) => Action::Steer(method::Steer::new(*id, text.into())),
            Self::FixOwn(id) => Action::FixOwn(*id, text.into()),
            Self::Dismiss(id, finding) => {
                Action::Dismiss(method::Dismiss::new(*id, finding.clone(), text.into()))
            }
        })
    }
}

/// Reads a line as the command itself would.
fn flags<A: Args>(text: &str) -> Result<A> {
    let words = shlex::split(text).ok_or_else(|| invalid("a quote is not closed"))?;
    let command = clap::Command::new("rlctl").no_binary_name(true).disable_help_flag(true);
    let refusal = |error| invalid(usage(&error).message);
    let matches = A::augment_args(command).try_get_matches_from(words).map_err(refusal)?;
    if let Ok(Some(id)) = matches.try_get_one::<LoopId>("id") {
        return Err(invalid(format!("{id} needs a flag before it, such as --max-cost")));
    }
    A::from_arg_matches(&matches).map_err(refusal)
}
