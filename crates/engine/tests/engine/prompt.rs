//! The prompt machine: what counts as done, when a round starts, and that it ends.

use std::time::Duration;

use rlctl_engine::*;
use serde_json::json;

use crate::repo::{Files, Repo};

/// What happens in one round.
#[derive(Clone, Copy, Debug, Default)]
struct Scene {
    edits: bool,
    claims: bool,
    fails: bool,
    passes: bool,
    met: bool,
    tampers: bool,
    seconds: Time,
}

struct Play {
    engine: Loop,
    repo: Repo,
    now: Time,
    /// When each `work` run started.
    starts: Vec<Time>,
    /// How much longer than asked the next sleep lasts.
    oversleep: Time,
}

impl Play {
    fn new(pace: Pace, has_check: bool, limits: Limits) -> Self {
        let mut repo = Repo::default();
        let start = repo.commit(Files::new(), None);
        let agenda = Some(Agenda::new(pace, vec!["Go".into()], start.clone()));
        let brief = PromptBrief {
            has_setup: false,
            has_check,
            checkpoint: false,
            ask: false,
            converse: false,
            in_place: false,
            apply: false,
        };
        let book = Book { agenda, ..Book::new(start, Ledger::default()) };
        let engine = Loop::new(Brief::Prompt(brief), limits, 0, book);
        Self { engine, repo, now: 1000, starts: Vec::new(), oversleep: 0 }
    }

    /// Plays until the loop rests. Round 0 is the check before any work. Each run costs a cent.
    fn run(mut self, scene: impl Fn(u32) -> Scene) -> Self {
        while let [step] = &self.engine.next(self.now)[..] {
            let (scene, head) = (scene(step.round), self.engine.book().head.clone());
            let output = match &step.action {
                Action::Agent { job: Job::Work { .. }, .. } => {
                    self.starts.push(self.now);
                    self.now += scene.seconds;
                    let failure = Failure::new(FailureKind::Other, "made up");
                    let message = if scene.claims { "LOOP_DONE" } else { "Working." };
                    let message = if scene.fails { Err(failure) } else { Ok(message.into()) };
                    let sight = self.sight(head, scene, step.round);
                    Output::Worked(Worked { message, sight, session: None, denied: vec![] }.into())
                }
                Action::Agent { .. } => {
                    Output::Verification(Verification { passed: scene.met, reason: "Read.".into() })
                }
                Action::Check { .. } => Output::Ran { passed: scene.passes, output: String::new() },
                Action::Gather { .. } => {
                    Output::Sight(self.sight(head, Scene::default(), 0).into())
                }
                Action::Sleep { until } => {
                    assert_eq!(self.engine.status().waiting_until, Some(*until));
                    self.now = until + std::mem::take(&mut self.oversleep);
                    Output::Done
                }
                _ => Output::Done,
            };
            let cost = Cost::exact(Usd::from_cents(step.action.role().is_some().into()));
            self.engine = serde_json::from_value(json!(self.engine)).unwrap();
            let result =
                StepResult { key: step.key, took: Duration::ZERO, cost, output: Ok(output) };
            self.engine.record(self.now, result);
        }
        self
    }

    fn sight(&mut self, mut head: Revision, scene: Scene, round: u32) -> Sight {
        if scene.edits {
            head =
                self.repo.commit(Files::from([(format!("{round}.rs"), Default::default())]), None);
        }
        let Agenda { origin, committed, .. } = self.engine.book().agenda.clone().unwrap();
        let script = scene.tampers.then(|| "test.sh".into());
        Sight { head, committed, origin, files: vec![], protected: vec![], script }
    }
}

fn rounds(max_prompt_rounds: u32) -> Limits {
    Limits { max_prompt_rounds, ..Limits::default() }
}

fn until(is_evaluated: bool) -> Pace {
    Pace::Until { criteria: is_evaluated.then(|| "It is good.".into()) }
}

#[test]
fn a_round_completes_the_loop_exactly_when_all_its_evidence_holds() {
    for bits in 0..256 {
        let [has_check, is_evaluated, passed_before, claims, fails, passes, met, tampers] =
            std::array::from_fn(|bit| bits >> bit & 1 == 1);
        if !has_check && !is_evaluated {
            continue;
        }
        let round = Scene { edits: true, claims, fails, passes, met, tampers, seconds: 0 };
        let before = Scene { passes: passed_before, ..Scene::default() };
        let play = Play::new(until(is_evaluated), has_check, rounds(1));
        let play = play.run(|number| if number == 0 { before } else { round });

        let checked = !has_check || (passes && !tampers && (claims || !passed_before));
        let is_done = !fails && checked && (met || !is_evaluated);
        let outcome = if is_done { Outcome::Completed } else { Outcome::RoundCap };
        assert_eq!(play.engine.status().outcome, Some(outcome), "{bits:08b}");
    }
}

#[test]
fn rounds_start_after_the_last_end_or_on_the_clock_and_never_in_a_burst() {
    const NIGHT: Time = 8 * 3600;
    let cases = [
        (false, 10, 0, [0, 70, 140, 210]),
        (true, 10, 0, [0, 60, 120, 180]),
        (true, 150, 0, [0, 150, 300, 450]),
        (true, 10, NIGHT + 20, [0, NIGHT + 80, NIGHT + 120, NIGHT + 180]),
        (false, 10, NIGHT, [0, NIGHT + 70, NIGHT + 140, NIGHT + 210]),
    ];
    for (fixed, seconds, oversleep, starts) in cases {
        let pace = Pace::Every { interval: Duration::from_secs(60), fixed };
        let play = Play { oversleep, ..Play::new(pace, false, rounds(4)) };
        let play = play.run(|_| Scene { seconds, ..Scene::default() });
        assert_eq!(play.starts, starts.map(|start| start + 1000), "{fixed} {seconds} {oversleep}");
        let status = play.engine.status();
        assert_eq!(
            (status.outcome, status.running_time),
            (Some(Outcome::RoundCap), Duration::ZERO)
        );
    }
}

#[test]
fn three_rounds_in_a_row_that_change_nothing_or_fail_stop_it() {
    let edits_once = |round| Scene { edits: round == 3, ..Scene::default() };
    let play = Play::new(until(false), true, rounds(20)).run(edits_once);
    assert_eq!((play.engine.status().pause, play.starts.len()), (Some(Pause::NoProgress), 6));

    let fails = |_| Scene { edits: true, fails: true, ..Scene::default() };
    let play = Play::new(until(false), true, rounds(20)).run(fails);
    assert_eq!((play.engine.status().outcome, play.starts.len()), (Some(Outcome::Failed), 3));
}

#[test]
fn whatever_happens_it_comes_to_rest_within_its_caps() {
    let every = Pace::Every { interval: Duration::from_secs(5), fixed: true };
    let paces = [until(false), until(true), every, Pace::Queue { repeat: true }];
    for seed in 0..400_u64 {
        let scene = |round: u32| {
            let dice = (seed << 8 | u64::from(round)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
            let one_in = |sides: u64, die: u64| (dice >> (die * 4) & 15).is_multiple_of(sides);
            let [claims, fails, passes, met, tampers] =
                std::array::from_fn(|die| one_in(5, die as u64));
            Scene { edits: !one_in(4, 5), claims, fails, passes, met, tampers, seconds: 3 }
        };
        let limits = Limits { max_cost: Usd::from_cents(1 + seed % 15), ..rounds(12) };
        let play = Play::new(paces[seed as usize % 4].clone(), true, limits.clone()).run(scene);
        let status = play.engine.status();
        assert!(matches!(status.state, State::Done | State::Paused), "{seed}");
        // The first run in each role has a cost that nothing foretold.
        assert!(status.cost.amount <= limits.max_cost + Usd::from_cents(1), "{seed}");
        assert!(play.starts.len() <= 12, "{seed}");
    }
}
