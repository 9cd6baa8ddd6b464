//! Prints the status of one loop in a few lines, or of many in a table.

use console::style;
use rlctl_protocol::method::Delivered;
use rlctl_protocol::{CheckStatus, Kind, Loop, Outcome, Pause, Scope, State};

use super::words::{
    age, caveats, clock, coloured, cost, count, dollars, duration, folder,
    leaves_branch_unreviewed, name, short, subject, work,
};
use crate::remote::with_host;
use crate::terminal::Page;

pub fn brief(page: &mut Page, summary: &Loop) {
    headline(page, summary);
    page.gap();
    figures(page, summary);
    next(page, summary);
}

/// Prints the loop's outcome or state in a sentence, with the reason.
pub(super) fn headline(page: &mut Page, summary: &Loop) {
    let what = match (&summary.outcome, &summary.state) {
        (Some(Outcome::Converged), _) => "converged".into(),
        (Some(Outcome::Approved), _) => "approved".into(),
        (Some(Outcome::Completed), _) => "completed".into(),
        (Some(Outcome::ChangesRequested), _) => "requests changes".into(),
        (Some(Outcome::InvalidReviewEvidence), _) => "has no valid decision".into(),
        (Some(Outcome::Unresolved), _) => "ended unresolved".into(),
        (Some(Outcome::Stalled), _) => "stalled".into(),
        (Some(Outcome::RoundCap), _) => "hit its round cap".into(),
        (Some(Outcome::CostCap), _) => "hit its cost cap".into(),
        (Some(Outcome::TimeCap), _) => "hit its time cap".into(),
        (Some(Outcome::Failed | Outcome::Unavailable), _) => "failed".into(),
        (Some(Outcome::Cancelled), _) => "was cancelled".into(),
        (Some(other), _) => format!("ended as {other}"),
        (None, State::Running) => match (&summary.phase, summary.round) {
            (Some(phase), 0) => format!("is running ({phase})"),
            (Some(phase), round) => format!("is running (round {round}, {phase})"),
            (None, _) => "is running".into(),
        },
        (None, state) => match summary.waiting_until {
            Some(time) => format!("is waiting until {}", clock(time)),
            None => format!("is {state}"),
        },
    };
    let is_by_user =
        summary.outcome == Some(Outcome::Cancelled) || summary.pause == Some(Pause::User);
    let reason = if is_by_user { "" } else { summary.reason.as_deref().unwrap_or_default() };
    let (reason, evidence) = reason.split_once('\n').unwrap_or((reason, ""));
    let colon = if reason.is_empty() { "" } else { ": " };
    let stop = if reason.ends_with(['.', ':', '!', '?', '…']) { "" } else { "." };
    let what = coloured(summary, what).bold();
    page.line(format!("{} {what}{colon}{reason}{stop}", name(summary)));
    if !evidence.is_empty() {
        page.hang("    ", style(evidence).dim());
    }
    if summary.stale {
        let stale = style("This verdict is stale:").yellow();
        page.line(format!(
            "{stale} the code or the loop's fixes have changed since it was reached."
        ));
    }
    if summary.outcome == Some(Outcome::Completed) && summary.plan.only_requested {
        if summary.tally.blocking > 0 {
            page.line(format!(
                "The branch still has {}.",
                count(summary.tally.blocking, "blocking finding")
            ));
        }
        if leaves_branch_unreviewed(summary) {
            page.line("The rest of the branch has not been reviewed. `rlctl start` reviews it.");
        }
    }
    if let threads @ 1.. = summary.tally.needs_you {
        page.line(format!("It leaves {} for you to answer.", count(threads, "review thread")));
    }
    if summary.following && summary.state == State::Done {
        let id = summary.id;
        page.line(format!(
            "It follows the branch, and reviews each new commit. `rlctl cancel {id}` ends that."
        ));
    }
}

pub(super) fn figures(page: &mut Page, summary: &Loop) {
    let is_fetched = summary.plan.pull_request.as_ref().is_some_and(|pull| pull.fetched);
    let delivery = match (summary.applied, &summary.pushed_to) {
        (_, Some(to)) => format!("pushed to {to}"),
        (true, None) => "applied".into(),
        (false, None) if summary.discarded => "discarded".into(),
        (false, None) if is_fetched => "not pushed yet".into(),
        (false, None) => "not applied yet".into(),
    };
    if summary.tally.fixes > 0 {
        page.field("fixes", format!("{}, {delivery}", count(summary.tally.fixes, "commit")));
    }
    match &summary.plan.in_place {
        _ if !summary.changed || summary.kind == Kind::Fix => {}
        Some(folder) => page.field("work", format!("in {folder}")),
        None => page.field("work", delivery),
    }
    if let Some(url) = &summary.comment_url {
        page.field("comment", url);
    }
    let head =
        summary.head.as_deref().filter(|_| summary.kind == Kind::Fix).map_or("the work", short);
    let verdict = match summary.check {
        CheckStatus::Passed => format!("passed on {head}"),
        CheckStatus::Flaky => format!("is flaky: on {head} it failed, then passed"),
        CheckStatus::Failed => format!("fails on {head}"),
        CheckStatus::NoNewFailures => format!("has no new failures on {head}"),
        CheckStatus::Unchecked => "fails on the base too, so the result is unchecked".into(),
        _ => format!("has not run on {head}"),
    };
    match &summary.plan.check {
        Some(check) => page.field("check", format!("`{check}` {verdict}")),
        None if summary.kind == Kind::Review => {}
        None => page.field("check", "none, so the result is unchecked"),
    }
    let mut spent = format!("{} of {}", cost(summary.cost), dollars(summary.plan.max_cost));
    if summary.cost.estimated {
        spent += ", estimated";
    }
    if summary.plan.subscription {
        spent += ", at API prices (not a bill)";
    }
    let rounds = count(summary.round, "round");
    let time = duration(summary.running_seconds);
    let took = if summary.kind == Kind::Review { time } else { format!("{rounds}, {time}") };
    page.field("cost", format!("{spent}; {took}"));
    if let Some(time) = summary.last_output_at {
        page.field("output", format!("last seen {} ago", age(time)));
    }
}

pub fn next(page: &mut Page, summary: &Loop) {
    if let Some(next) = &summary.next {
        page.field("next", style(with_host(next)).cyan());
    }
}

pub fn detached(page: &mut Page, summary: &Loop) {
    let id = summary.id;
    if summary.state == State::Unverifiable {
        headline(page, summary);
    }
    page.line(format!(
        "Detached. Loop {id} goes on: `rlctl watch {id}` follows it, and `rlctl cancel {id}` ends it."
    ));
}

/// Where its work is applied.
pub fn destination(summary: &Loop) -> &str {
    match summary.plan.scope {
        Some(Scope::WorkingTree) => "your files, uncommitted",
        _ => summary.branch.as_deref().unwrap_or("HEAD"),
    }
}

pub fn applied(page: &mut Page, delivered: &Delivered) {
    let summary = &delivered.summary;
    let id = summary.id;
    let fixes = work(summary);
    let place = destination(summary);
    if !delivered.moved {
        return page.line(format!("Nothing changed: {fixes} had already reached {place}."));
    }
    page.line(format!("Applied {fixes} to {place}. `rlctl undo {id}` reverses this."));
    if summary.plan.scope == Some(Scope::WorkingTree) {
        page.line("Copies of the files as they were are in the git folder, under rlctl-replaced.");
    }
    if delivered.replayed {
        page.line(
            "The branch had moved, so the changes were replayed on top, where no check has run.",
        );
    }
}

pub fn undone(page: &mut Page, delivered: &Delivered) {
    let id = delivered.summary.id;
    let fixes = work(&delivered.summary);
    if !delivered.moved {
        return page.line(format!("Nothing changed: loop {id} had no applied changes to undo."));
    }
    page.line(format!("Took back {fixes}. `rlctl apply {id}` reverses this."));
}

pub fn table(page: &mut Page, loops: &[Loop], with_repo: bool) {
    let mut header = vec!["ID", "KIND", "BRANCH", "STATE", "ROUND", "COST", "AGE", "NEXT"];
    if with_repo {
        header.insert(2, "REPOSITORY");
    }
    let row = |summary: &Loop| {
        let mut row = vec![
            summary.id.to_string(),
            summary.kind.to_string(),
            subject(summary),
            coloured(summary, state(summary)).to_string(),
            format!("{}/{}", summary.round, summary.plan.max_rounds),
            cost(summary.cost),
            age(summary.created_at),
            summary.next.as_deref().map(with_host).unwrap_or_default(),
        ];
        if with_repo {
            row.insert(2, folder(summary.repo.as_deref().unwrap_or_default()).into());
        }
        row
    };
    page.table(&header, &["AGE", "ROUND", "COST"], loops.iter().map(row).collect());
}

fn state(summary: &Loop) -> String {
    let state = &summary.state;
    match (&summary.outcome, &summary.pause, &summary.phase, summary.waiting_until) {
        (Some(outcome), ..) => {
            let applied = summary.applied.then_some("applied");
            let following = summary.following.then_some("following");
            let remarks: Vec<_> =
                applied.into_iter().chain(caveats(summary)).chain(following).collect();
            match remarks.is_empty() {
                true => outcome.to_string(),
                false => format!("{outcome} ({})", remarks.join(", ")),
            }
        }
        (_, Some(pause), ..) => format!("{state} ({pause})"),
        (_, _, Some(phase), _) => format!("{state} ({phase})"),
        (.., Some(time)) => format!("{state} (until {})", clock(time)),
        (.., None) => state.to_string(),
    }
}
