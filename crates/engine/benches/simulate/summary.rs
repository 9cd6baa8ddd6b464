//! The figures of one policy over many branches.

use std::fmt;

use crate::world::{Edit, Parameters, World};

const BRANCHES: u32 = 10_000;

/// How one loop went.
#[derive(Clone, Debug)]
pub struct Run {
    pub end: End,
    pub rounds: u32,
    pub cents: u64,
    pub code: Vec<Edit>,
}

#[derive(Clone, Copy, Debug)]
pub enum End {
    Converged,
    Unresolved,
    Stalled,
    Capped,
}

/// Means per branch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    ends: [f64; 4],
    rounds: f64,
    pub dollars: f64,
    /// The serious bugs at the end.
    pub bugs_left: f64,
    bugs_at_start: f64,
    pub needless_edits: f64,
}

impl Summary {
    pub const HEADER: &str = "converged | unresolved | stalled | hit a cap | rounds | cost | \
        real bugs left | needless edits";

    /// A branch's number is its seed, so every policy meets the same branches.
    pub fn of(parameters: Parameters, policy: impl Fn(&mut World) -> Run) -> Self {
        let mut summary = Self::default();
        let share = 1.0 / f64::from(BRANCHES);
        for branch in 0..BRANCHES {
            let mut world = World::new(parameters, branch.into());
            let run = policy(&mut world);
            summary.ends[run.end as usize] += share;
            summary.rounds += share * f64::from(run.rounds);
            summary.dollars += share * run.cents as f64 / 100.0;
            summary.bugs_left += share * world.serious_bugs(&run.code) as f64;
            summary.bugs_at_start += share * world.serious_bugs(&[]) as f64;
            summary.needless_edits += share * World::needless_edits(&run.code) as f64;
        }
        summary
    }

    pub fn capped(&self) -> f64 {
        self.ends[End::Capped as usize]
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for share in self.ends {
            write!(f, "{:.1}% | ", share * 100.0)?;
        }
        let left = self.bugs_left / self.bugs_at_start * 100.0;
        let Self { rounds, dollars, needless_edits, .. } = self;
        write!(f, "{rounds:.1} | ${dollars:.2} | {left:.1}% | {needless_edits:.2}")
    }
}
