//! How long a user waits for rlctl.

use std::time::Duration;

use crate::gauge::{medians, ms, time_command};
use crate::pueue::Pueue;
use crate::scene::{Scene, Shape, program};
use crate::world::{Ran, is_alive};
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
    let reviewed_scene = Scene::new(Shape::SMALL);
    let mut reviewed = || {
        reviewed_scene.amend();
        reviewed_scene.until_first_agent(|| reviewed_scene.converge())
    };
    let [cold, ours, reviewed, queued] =
        medians(21, [&mut cold, &mut || first_agent(&scene), &mut reviewed, &mut queued]);
    vec![Row {
        measure: "`start` to the first agent, 20 files",
        ours: format!(
            "{}; {} with no pooled worktree; {} on a branch with earlier reviews",
            ms(ours),
            ms(cold),
            ms(reviewed)
        ),
        beside: format!("pueue {}", ms(queued)),
        target: "half of pueue",
        met: ours < queued / 2,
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

fn first_agent(scene: &Scene) -> Duration {
    scene.amend_on_new_branch();
    scene.until_first_agent(|| scene.converge())
}
