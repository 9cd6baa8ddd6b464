//! What a loop is about to do.

use std::collections::BTreeMap;

use console::style;
use rlctl_protocol::{Basis, Kind, Loop, Plan, Scope, Seat};

use super::words::{clock, count, dollars, duration, name, short};
use crate::terminal::{Page, one_line};

/// The roles, in the order in which a loop uses them.
const ROLES: [&str; 6] = ["review", "triage", "reproduce", "fix", "work", "verify"];

pub fn plan(page: &mut Page, summary: &Loop) {
    page.line(style(name(summary)).bold());
    terms(page, summary);
}

/// The plan, without the loop's name.
pub fn terms(page: &mut Page, summary: &Loop) {
    let plan = &summary.plan;
    if let Some(pull) = &plan.pull_request {
        page.field("request", format!("{} {}", one_line(&pull.title), style(&pull.url).dim()));
    }
    if let (Some(name), Some(why), Some(commit)) = (&plan.base, &plan.base_reason, &summary.base) {
        page.field("base", format!("{name} at {} ({why})", short(commit)));
    }
    let mut size = vec![count(plan.commits, "commit"), count(plan.files, "file")];
    if plan.scope == Some(Scope::WorkingTree) {
        size.drain(..usize::from(plan.commits == 0));
        size.push("uncommitted work included".into());
    }
    let by = plan.maturity_reason.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
    size.extend((plan.maturity == "prototype").then(|| format!("a prototype{by}")));
    if plan.base.is_some() {
        page.field("change", size.join(", "));
    }
    if summary.kind == Kind::Review {
        let routes: Vec<_> = plan.agents.values().flatten().map(route).collect();
        let again =
            if routes.len() == 2 && routes[0] == routes[1] { " in a new session" } else { "" };
        page.field("reviewer", routes.join(", and if that fails, ") + again);
        return forecast(page, plan);
    }
    requests_and_reuse(page, summary);
    assignment(page, summary);
    page.field("agents", agents(&plan.agents));
    if let Some(setup) = &plan.setup {
        page.field("setup", setup);
    }
    let none = (summary.kind == Kind::Fix).then_some("none; name one with `--check CMD`");
    if let Some(check) = plan.check.as_deref().or(none) {
        page.field("check", check);
    }
    if let Some(file) = &plan.detected_from {
        let origin = format!("guessed from {file}; `rlctl init` tries and saves it");
        page.field("", style(origin).dim());
    }
    let push = plan.push_to.as_ref().map_or("push".into(), |to| format!("push to {to}"));
    let sharing = [
        (plan.push, push.as_str()),
        (plan.max_pushes.is_some(), "wait for CI and fix what fails"),
        (plan.comment && !plan.inline, "comment"),
        (plan.inline, "comment, also inline"),
        (summary.following, "follow the branch, with these caps for each new commit"),
    ];
    let sharing: Vec<_> = sharing.iter().filter(|(on, _)| *on).map(|(_, what)| *what).collect();
    if !sharing.is_empty() {
        page.field("then", sharing.join(", "));
    }
    page.field("caps", caps(plan));
    forecast(page, plan);
    if let Some(interval) = plan.interval.filter(|_| summary.outcome.is_none()) {
        let span = interval * f64::from(plan.max_rounds.saturating_sub(summary.round.max(1)));
        let end = clock(jiff::Timestamp::now().as_second().saturating_add(span as i64));
        let slack = if plan.fixed { "" } else { ", plus the time that the rounds take" };
        let when = format!("in {}, at {end}{slack}", duration(span));
        page.field("ends", format!("by the round cap {when}; sooner if another cap is reached"));
    }
}

pub fn caps(plan: &Plan) -> String {
    let prices = if plan.subscription { " at API prices (not a bill)" } else { "" };
    let rounds = count(plan.max_rounds, "round");
    let pushes =
        plan.max_pushes.map(|pushes| format!(", {}", count(pushes, "push"))).unwrap_or_default();
    format!(
        "{rounds}{pushes}, {}{prices}, {} of running time",
        dollars(plan.max_cost),
        plan.max_time
    )
}

fn forecast(page: &mut Page, plan: &Plan) {
    let Some(forecast) = &plan.forecast else { return };
    let mut text = format!("about {}", dollars(forecast.clean_usd));
    if forecast.findings > 0 {
        let noun = if plan.agents.contains_key("fix") { "fix" } else { "finding" };
        let findings = count(forecast.findings, noun);
        text += &format!(" if nothing is found, {} with {findings}", dollars(forecast.usd));
    }
    match forecast.basis {
        Basis::EarlierRuns => text += " (from earlier runs here)",
        Basis::ListPrice => text += " (from list prices)",
        _ => {}
    }
    page.field("forecast", text);
    if !forecast.guessed_prices.is_empty() {
        let names = one_line(&forecast.guessed_prices.join(" and "));
        page.field("", style(format!("the price of {names} is a guess")).dim());
    }
}

/// What a fix loop is asked to fix, and the earlier work that it starts with.
fn requests_and_reuse(page: &mut Page, summary: &Loop) {
    let plan = &summary.plan;
    if !plan.requested.is_empty() {
        page.field("to fix", plan.requested.join(", "));
    }
    let results = plan.imported_findings.map(|results| count(results, "SARIF result"));
    let threads = plan.threads.then(|| "the unresolved review threads".to_owned());
    let others: Vec<_> = results.into_iter().chain(threads).collect();
    if !others.is_empty() {
        page.field("takes in", others.join(", "));
    }
    if !plan.context.is_empty() {
        page.field("context", one_line(&plan.context.join(", ")));
    }
    let Some(reuse) = &plan.reuse else { return };
    if let Some(id) = reuse.fixes_from {
        page.field(
            "fixes",
            format!("starts from loop {id}'s unapplied fixes of {}", reuse.fixes.join(", ")),
        );
    }
    let earlier = match reuse.reviews {
        _ if plan.only_requested => return,
        0 if !reuse.is_partly_reviewed => return,
        0 => "only what is new since the last review is read".into(),
        reviews => format!("this code has had {}", count(reviews, "review")),
    };
    page.field("reviews", format!("{earlier}; `--fresh` reviews it all again"));
}

/// What a prompt loop is to do.
fn assignment(page: &mut Page, summary: &Loop) {
    let plan = &summary.plan;
    if let Some(prompt) = &plan.prompt {
        page.field("prompt", one_line(prompt));
    }
    if let Some(criteria) = &plan.evaluate {
        page.field("criteria", one_line(criteria));
    }
    if let Some(interval) = plan.interval {
        let how = if plan.fixed { "on a fixed clock" } else { "after each round's end" };
        page.field("every", format!("{}, {how}", duration(interval)));
    }
    if summary.kind == Kind::Queue && summary.round <= 1 {
        let again = if plan.repeat { ", over and over" } else { "" };
        page.field("queue", format!("{}{again}", count(plan.prompts, "prompt")));
    }
    if let Some(folder) = &plan.in_place {
        page.field("in place", folder);
    }
}

/// `codex: review; claude: triage, fix`.
pub fn agents(seats: &BTreeMap<String, Vec<Seat>>) -> String {
    let mut roles: Vec<_> = seats.iter().collect();
    roles.sort_by_key(|(role, _)| {
        ROLES.iter().position(|known| known == role).unwrap_or(ROLES.len())
    });
    let mut groups: Vec<(&Seat, Vec<&str>)> = Vec::new();
    for (role, seats) in roles {
        for seat in seats {
            match groups.iter_mut().find(|(known, _)| *known == seat) {
                Some((_, roles)) => roles.push(role),
                None => groups.push((seat, vec![role])),
            }
        }
    }
    let group =
        |(seat, roles): &(&Seat, Vec<&str>)| format!("{}: {}", route(seat), roles.join(", "));
    groups.iter().map(group).collect::<Vec<_>>().join("; ")
}

fn route(seat: &Seat) -> String {
    let choices: Vec<_> = seat.model.iter().chain(&seat.effort).map(String::as_str).collect();
    match choices.join(", ").as_str() {
        "" => seat.agent.clone(),
        choices => format!("{} ({choices})", seat.agent),
    }
}
