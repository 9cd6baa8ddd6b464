//! The simpler ways of working that rlctl is compared with.
//!
//! None has a ledger, a threshold, a review of fixes or a way for a stuck fixer to give up. One
//! run fixes all of a round's findings, in the last round too, and an edit that fails the tests is
//! taken back at no cost.

use crate::summary::{End, Run};
use crate::world::{
    FIX_CENTS, FURTHER_FIX_CENTS, GivingUp, Kind, REVIEW_CENTS, TRIAGE_CENTS, World,
};

#[derive(Clone, Copy, Debug)]
pub struct Baseline {
    triages: bool,
    clean_rounds: u32,
    max_rounds: u32,
}

impl Baseline {
    /// Fixes everything until a review finds nothing but plain nits.
    pub const UNTIL_APPROVED: Self = Self { triages: false, clean_rounds: 1, max_rounds: 70 };
    /// Fixes what triage accepts, until two rounds in a row have nothing to fix.
    pub const TRIAGE_ONLY: Self = Self { triages: true, clean_rounds: 2, max_rounds: 5 };

    pub fn run(self, world: &mut World) -> Run {
        let mut run = Run { end: End::Capped, rounds: 0, cents: 0, code: Vec::new() };
        let mut clean = 0;
        let mut reviewed = 0;
        while run.rounds < self.max_rounds && clean < self.clean_rounds {
            run.rounds += 1;
            run.cents += REVIEW_CENTS;
            let mut reports = world.review(&run.code, &run.code[reviewed..]);
            reviewed = run.code.len();
            if self.triages {
                run.cents += TRIAGE_CENTS * reports.len() as u64;
                reports.retain(|report| world.triage(&run.code, report.issue));
            } else if reports.iter().all(|report| world.issue(report.issue).kind == Kind::Nit) {
                reports.clear();
            }
            clean = if reports.is_empty() { clean + 1 } else { 0 };
            for (done, report) in reports.iter().enumerate() {
                run.cents += if done == 0 { FIX_CENTS } else { FURTHER_FIX_CENTS };
                let edit = world.fix(&run.code, report.issue, GivingUp::Forbidden);
                run.code.extend((!edit.breaks_tests).then_some(edit));
            }
        }
        if clean == self.clean_rounds {
            run.end = End::Converged;
        }
        run
    }
}

/// One agent is told to review the branch and fix it. It leaves plain nits alone.
pub fn one_run(world: &mut World) -> Run {
    let mut run = Run { end: End::Converged, rounds: 1, cents: REVIEW_CENTS, code: Vec::new() };
    for report in world.review(&[], &[]) {
        if world.issue(report.issue).kind != Kind::Nit {
            run.cents += FURTHER_FIX_CENTS;
            let edit = world.fix(&run.code, report.issue, GivingUp::Forbidden);
            run.code.extend((!edit.breaks_tests).then_some(edit));
        }
    }
    run
}
