//! What a loop is expected to cost, worked out before it starts.

use std::collections::BTreeSet;

use rlctl_agents::{PriceSource, list_rate};
use rlctl_engine::{Basis, Mode, RESERVED_FIXES, Rate, Role, Usd, count};
use rlctl_protocol::parts;
use rlctl_store::{RecentRuns, Store};

use super::handover::Handover;
use super::pending::PendingLoop;
use crate::spec::{KindSettings, Spec};

impl PendingLoop {
    /// Gives the loop a rate for each of its agents, and the plan its forecast.
    pub(super) fn forecast(&mut self, store: &Store) -> rlctl_store::Result<()> {
        let guessed_prices = self.set_rates(store)?;
        let part_bytes = self.diff.part_bytes(None);
        let Some(Totals { without_findings, with_findings, findings }) =
            totals(&self.spec, &part_bytes, &self.handover)
        else {
            return Ok(());
        };

        let cap = self.spec.settings.limits.max_cost;
        if with_findings > cap {
            let work = match (&self.spec.kind_settings, findings) {
                (KindSettings::Fix(_), 0) => "the fixes and their reviews".into(),
                (_, 0) => "the review".into(),
                (KindSettings::Fix(fix), _) if fix.mode == Mode::NoFix => {
                    "the reviews and their triage".into()
                }
                _ => format!("the reviews and {}", count(findings as usize, "fix")),
            };
            let enough = with_findings.dollars().ceil();
            self.plan.warnings.push(format!(
                "the cap of {cap} may be too low: {work} would cost about {with_findings}, which \
                 `--max-cost {enough}` covers"
            ));
        }
        let forecast = parts::Forecast {
            clean_usd: without_findings.dollars(),
            usd: with_findings.dollars(),
            findings,
            basis: basis(&self.spec),
            guessed_prices: guessed_prices.into_iter().collect(),
        };
        self.plan.forecast = Some(forecast.into());
        Ok(())
    }

    /// Returns the names of the models whose price is a guess, with no earlier run to correct it.
    fn set_rates(&mut self, store: &Store) -> rlctl_store::Result<BTreeSet<String>> {
        let spec = &mut self.spec;
        let mut guessed_prices = BTreeSet::new();
        for (role, seats) in spec.seats.clone() {
            for seat in seats {
                let Some(agent) = spec.agents.get(&seat.agent) else { continue };
                let default = || {
                    self.environment
                        .with_private_settings(agent)
                        .default_model(&self.environment.caller)
                };
                let model = seat.model.clone().or_else(default);
                let (price, source) = spec.price(agent, model.as_deref());
                let listed = list_rate(agent.kind, role, price, source);
                let rate = corrected(listed, store.recent_runs(&spec.target.repo, &seat, role)?);
                if source != PriceSource::Listed && rate.basis != Basis::EarlierRuns {
                    guessed_prices.insert(model.unwrap_or(seat.agent));
                }
                spec.list_rates.entry(role).or_default().push(listed);
                spec.rates.entry(role).or_default().push(rate);
            }
        }
        Ok(guessed_prices)
    }
}

fn corrected(listed: Rate, recent: RecentRuns) -> Rate {
    let scale = |amount: Usd| amount.scaled(recent.cost, recent.list_cost);
    match (scale(listed.base), scale(listed.per_kib)) {
        // A rate is never zero, since the loop's own runs correct it by multiplication.
        (Some(base), Some(per_kib)) => {
            Rate { base: base.max(Usd::from_micros(1)), per_kib, basis: Basis::EarlierRuns }
        }
        _ => listed,
    }
}

struct Totals {
    without_findings: Usd,
    with_findings: Usd,
    findings: u32,
}

/// `None` for a prompt loop, whose task can be of any size.
fn totals(spec: &Spec, part_bytes: &[u64], handover: &Handover) -> Option<Totals> {
    let rates = |role| spec.rates.get(&role).map_or(&[][..], Vec::as_slice);
    let one_run = |role| rates(role).first().map_or(Usd::ZERO, |rate| rate.base);
    let review = |rate: &Rate, part_bytes: &[u64]| {
        part_bytes.iter().map(|bytes| rate.cost(*bytes)).sum::<Usd>()
    };
    let mode = match &spec.kind_settings {
        KindSettings::Prompt(_) => return None,
        KindSettings::Review(review_request) => {
            let rate =
                rates(if review_request.config.ask { Role::Ask } else { Role::Review }).first()?;
            let documents = review_request.artifacts.iter().chain(&review_request.context);
            let document_bytes = documents.map(|document| document.text.len() as u64).sum();
            let cost =
                review(rate, part_bytes).max(rate.base) + rate.cost(document_bytes) - rate.base;
            return Some(Totals { without_findings: cost, with_findings: cost, findings: 0 });
        }
        KindSettings::Fix(fix) => fix.mode,
    };

    let reviewer_rates = rates(Role::Review);
    let reviews = reviewer_rates.len().max(spec.settings.limits.reviews_needed() as usize);
    let reviewers = reviewer_rates.iter().cycle().take(reviews);
    let nth_review = |(number, rate): (u32, &Rate)| {
        let number = number.min(spec.settings.limits.reviews_needed());
        let earlier =
            handover.unreviewed_parts.iter().rfind(|parts| parts.earlier_reviews >= number);
        review(rate, earlier.map_or(part_bytes, |parts| &parts.bytes))
    };
    let without_findings = (1..).zip(reviewers.clone()).map(nth_review).sum();
    let fix: Usd = mode.fix_roles(spec.verifies()).into_iter().map(one_run).sum();
    let reviews_of_fixes: Usd = reviewers.map(|rate| rate.base).sum();
    if let Some(requests) = &handover.requests {
        let fixes = fix * u32::try_from(requests.findings.len()).unwrap_or(u32::MAX);
        let cost = without_findings + fixes + reviews_of_fixes;
        return Some(Totals { without_findings: cost, with_findings: cost, findings: 0 });
    }
    let mut with_findings = without_findings + (one_run(Role::Triage) + fix) * RESERVED_FIXES;
    if mode != Mode::NoFix {
        with_findings += reviews_of_fixes;
    }
    Some(Totals { without_findings, with_findings, findings: RESERVED_FIXES })
}

/// What the first reviewer's rate is based on. Its runs are most of the cost.
fn basis(spec: &Spec) -> rlctl_protocol::Basis {
    let rates = spec.rates.get(&Role::Review).or(spec.rates.get(&Role::Ask));
    match rates.and_then(|rates| rates.first()).map(|rate| rate.basis) {
        Some(Basis::EarlierRuns) => rlctl_protocol::Basis::EarlierRuns,
        Some(Basis::ListPrice) => rlctl_protocol::Basis::ListPrice,
        Some(Basis::Guess) | None => rlctl_protocol::Basis::Guess,
    }
}
