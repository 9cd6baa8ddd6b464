//! How long a user waits for rlctl.

use std::fs;
use std::time::Duration;

use crate::gauge::{medians, ms, time, time_command};
use crate::pueue::Pueue;
use crate::scene::{Scene, Shape, program};
use crate::world::{Ran, column, is_alive};
use crate::{Row, agent};

pub fn start() -> Vec<Row> {
    let scene = Scene::new(Shape::SMALL);
    let pueue = Pueue::start(&scene);
    let task = format!("'{}' {} </dev/null", program().display(), agent::ARGUMENT);
    let mut phases = (0..300).step_by(14).cycle().map(Duration::from_millis);
    let mut queued = || {
        // pueue starts tasks on a 300 ms tick, with which the turns would otherwise keep step.
        std::thread::sleep(phases.next().unwrap());
        let took =
            scene.until_first_agent(|| Ran::of(&mut pueue.command(&["add", &task])).exits(0));
        Ran::of(&mut pueue.command(&["wait", "--quiet"])).exits(0);
        took
    };
    let mut cold = || {
        scene.rlctl(&["gc"]).exits(0);
        first_agent(&scene)
    };
    let [cold, ours, bare, queued] = medians(
        21,
        [
            &mut cold,
            &mut || first_agent(&scene),
            &mut || scene.until_first_agent(|| time_command(&mut scene.bare(0))),
            &mut queued,
        ],
    );
    vec![Row {
        measure: "`start` to the first agent, 20 files",
        ours: format!("{}, or {} with no pooled worktree", ms(ours), ms(cold)),
        beside: format!("script {}, pueue {}", ms(bare), ms(queued)),
        target: "script + 25 ms, and half of pueue",
        met: ours <= bare + Duration::from_millis(25) && ours < queued / 2,
    }]
}

pub fn three_rounds() -> Vec<Row> {
    let scene = Scene::new(Shape { bugs: 2, ..Shape::SMALL }).with_manner("1");
    let mut ours = || {
        scene.revise();
        let took = time(|| scene.converge());
        let result = scene.json(&["result"]);
        let runs = column(&result["runs"], "agent");
        assert_eq!(
            runs.iter().filter(|agent| *agent == "instant").count(),
            10,
            "as the script has"
        );
        took
    };
    let [ours, bare] = medians(15, [&mut ours, &mut || time_command(&mut scene.bare(2))]);
    vec![Row {
        measure: "Two rounds with a fix and a clean one: 10 agent runs",
        ours: format!("{} ({:.1}×)", ms(ours), ours.div_duration_f64(bare)),
        beside: format!("script {}", ms(bare)),
        target: "1.5× the script",
        met: ours <= bare.mul_f64(1.5),
    }]
}

pub fn cancel() -> Vec<Row> {
    let scene = Scene::new(Shape::SMALL).with_manner("hang");
    let mut cancel = || {
        let id = scene.start(&[]);
        let agents = [scene.next_agent(), scene.next_agent()];
        let took = time_command(&mut scene.rlctl_command(&["cancel", &id]));
        assert!(!agents.iter().any(|agent| is_alive(agent.pid)));
        took
    };
    let [ours] = medians(21, [&mut cancel]);
    vec![Row {
        measure: "`cancel`, which returns after the last process has gone",
        ours: ms(ours),
        beside: String::new(),
        target: "100 ms",
        met: ours < Duration::from_millis(100),
    }]
}

pub fn large_repository() -> Vec<Row> {
    let scene = Scene::new(Shape { files: 50_000, changed: 30, bugs: 0 });
    let mut add = || {
        let path = scene.root.join("added");
        let took = time_command(scene.command("git").args(["worktree", "add", "-qd"]).arg(&path));
        fs::remove_dir_all(path).unwrap();
        scene.git(&["worktree", "prune"]);
        took
    };
    let [ours, add] = medians(5, [&mut || first_agent(&scene), &mut add]);
    vec![Row {
        measure: "`start` to the first agent, 50,000 files, a later loop",
        ours: ms(ours),
        beside: format!("`git worktree add` {}", ms(add)),
        target: "a third of that",
        met: ours <= add / 3,
    }]
}

fn first_agent(scene: &Scene) -> Duration {
    scene.revise();
    scene.until_first_agent(|| scene.converge())
}
