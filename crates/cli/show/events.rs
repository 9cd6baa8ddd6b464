//! Prints a loop's events as they happen.

use std::collections::HashMap;

use console::style;
use rlctl_engine::clip;
use rlctl_protocol::{
    EventData, Finding, FindingStatus, Phase, Plan, Progress, Role, Run, RunStatus, State,
};

use super::words::{clock, cost, decision, dollars, duration, job, place, short};
use crate::terminal::{Page, one_line};

#[derive(Debug, Default)]
pub struct EventPrinter {
    round: u32,
    /// The reason of the last wait that was printed, unless a run has come since.
    waiting_for: Option<String>,
    /// The status last printed for each finding, by id.
    findings: HashMap<String, String>,
}

impl EventPrinter {
    pub fn print(&mut self, page: &mut Page, event: &EventData) {
        match event {
            EventData::Progress(now) => self.progress(page, now),
            EventData::Finding(finding) => self.finding(page, finding),
            EventData::Run(run) => {
                self.waiting_for = None;
                print_run(page, run);
            }
            EventData::Round(round) => {
                if let Some(turn) = &round.turn {
                    page.hang("  ", super::rounds::verdict(round, turn));
                }
            }
            _ => {}
        }
    }

    fn progress(&mut self, page: &mut Page, now: &Progress) {
        if now.round > self.round {
            self.round = now.round;
            page.line(style(format!("Round {}", now.round)).bold());
        }
        // A loop that polls waits again and again for the same thing.
        if let Some(until) = now.waiting_until.filter(|_| self.waiting_for != now.reason) {
            let why = one_line(now.reason.as_deref().unwrap_or_default());
            page.hang("  ", style(format!("waiting until {}: {why}", clock(until))).yellow());
            self.waiting_for.clone_from(&now.reason);
        }
    }

    fn finding(&mut self, page: &mut Page, finding: &Finding) {
        let status = decision(&finding.status);
        let reason = clip(&one_line(&finding.reason), 160);
        let news = match (&finding.status, &finding.commit) {
            (FindingStatus::Fixed, Some(commit)) => format!("{status} in {}", short(commit)),
            (FindingStatus::Open, _) => String::new(),
            _ => format!("{status}: {reason}"),
        };
        let id = format!("  {} ", style(&finding.id).bold());
        let before = self.findings.insert(finding.id.clone(), news.clone());
        if before.as_ref().is_none_or(|before| news.is_empty() && !before.is_empty()) {
            let place = style(format!("({})", place(finding))).dim();
            page.hang(&id, format!("{} {place}", one_line(&finding.title)));
        }
        if !news.is_empty() && before != Some(news.clone()) {
            page.hang(&id, news);
        }
    }
}

pub(super) fn print_run(page: &mut Page, run: &Run) {
    let what = job(run);
    let mut figures: Vec<_> = run.seconds.map(duration).into_iter().collect();
    figures.extend(run.cost.filter(|_| run.agent.is_some()).map(cost));
    let figures = figures.join(", ");
    match (&run.status, &run.role) {
        (RunStatus::Running, _) | (RunStatus::Succeeded, Role::Commit | Role::Push) => {}
        (RunStatus::Succeeded, role) => {
            let passed = if *role == Role::Check { " passed" } else { "" };
            page.hang("  ", style(format!("{what}{passed} ({figures})")).dim());
        }
        (status, _) => {
            let error = run.error.as_deref().and_then(|error| error.lines().last());
            let error = error.map(|error| format!(": {}", clip(error, 200))).unwrap_or_default();
            page.hang("  ", style(format!("{what} {status} ({figures}){error}")).yellow());
        }
    }
}

/// The live status line below the events.
pub fn progress(now: &Progress, plan: &Plan) -> String {
    let doing = match (&now.state, &now.phase, now.waiting_until) {
        (State::Queued, ..) => now.reason.as_deref().map_or("waiting for a turn".into(), one_line),
        (_, Some(Phase::Setup), _) => "setting up".into(),
        (_, Some(phase), _) => phase.to_string(),
        (_, None, Some(until)) => format!("waiting until {}", clock(until)),
        (state, None, None) => state.to_string(),
    };
    let spent = format!("{} of {}", cost(now.cost), dollars(plan.max_cost));
    match now.round {
        0 => format!("{doing} · {spent}"),
        round => format!("round {round} of {} · {doing} · {spent}", plan.max_rounds),
    }
}
