//! The daemon's memory, and its stillness.

use std::thread::sleep;
use std::time::Duration;

use crate::Row;
use crate::gauge::{medians, ms, own_mb, peak_mb, resident_mb, sleeps, time};
use crate::pueue::Pueue;
use crate::scene::{Scene, Shape};
use crate::world::exit;

/// Long enough for the threads that served the last loop to have left.
const SETTLING: Duration = Duration::from_secs(12);
const WATCHED: Duration = Duration::from_secs(10);

pub fn idle() -> Vec<Row> {
    let scene = Scene::new(Shape { bugs: 2, ..Shape::SMALL });
    let pueue = Pueue::start(&scene);
    let daemons = [scene.daemon().unwrap(), pueue.pid()];
    (0..10).for_each(|_| scene.converge());
    sleep(SETTLING);
    let before = daemons.map(sleeps);
    sleep(WATCHED);
    let [ours, theirs] = [0, 1].map(|index| {
        let wake_ups = (sleeps(daemons[index]) - before[index]) / WATCHED.as_secs_f64();
        (wake_ups, resident_mb(daemons[index]), own_mb(daemons[index]))
    });
    let show = |(wake_ups, mb, own): (f64, f64, f64)| {
        format!(
            "{wake_ups:.1} wake-ups a second, {mb:.1} MB ({own:.1} of it not mapped from files)"
        )
    };
    vec![Row {
        measure: "The idle daemon, after 10 loops",
        ours: show(ours),
        beside: format!("pueue {}", show(theirs)),
        target: "no wake-ups",
        met: ours.0 == 0.0,
    }]
}

pub fn floods() -> Vec<Row> {
    let row = |measure, scene: &Scene, result: String| {
        let peak = peak_mb(scene.daemon().unwrap());
        let (ours, met) = (format!("{peak:.0} MB at the peak"), peak < 100.0);
        Row { measure, ours, beside: result, target: "100 MB", met }
    };
    let loud = Scene::new(Shape::SMALL).with_manner("flood");
    loud.rlctl(&["start", "--wait"]).exits(exit::FAILED).says("its output exceeded the limit");

    let wide = Scene::new(Shape::SMALL);
    for number in 0..500 {
        wide.write(format!("new/{number}.txt"), format!("{number:>99}\n").repeat(1000));
    }
    wide.commit("Add 50 MB");
    let left_out = wide.run(&[])["left_out"].as_array().unwrap().len();
    assert!((1..500).contains(&left_out), "some of the diff was reviewed");
    vec![
        row("An agent that prints 1 GB", &loud, "it is stopped at the output limit".into()),
        row("A 50 MB diff", &wide, format!("{left_out} of 503 files are past the diff limit")),
    ]
}

pub fn tenfold() -> Vec<Row> {
    let usual = Shape { files: 1000, changed: 30, bugs: 4 };
    let cases = [
        ("Ten times the files and the changes", Shape { files: 10_000, changed: 300, ..usual }),
        ("Ten times the findings", Shape { bugs: 40, ..usual }),
    ];
    let compare = |(measure, shape): (_, Shape)| {
        let scenes = [usual, shape].map(Scene::new);
        let run = |scene: &Scene, bugs: usize| {
            scene.amend_on_new_branch();
            let took = time(|| scene.converge());
            assert_eq!(scene.json(&["result"])["tally"]["fixes"], bugs);
            took
        };
        let [small, large] =
            medians(3, [&mut || run(&scenes[0], usual.bugs), &mut || run(&scenes[1], shape.bugs)]);
        let [little, much] = scenes.each_ref().map(|scene| peak_mb(scene.daemon().unwrap()));
        let (slower, larger) = (large.div_duration_f64(small), much / little);
        Row {
            measure,
            ours: format!("{slower:.1}× the time, {larger:.1}× the memory"),
            beside: format!("1,000 files, 30 changed, 4 findings: {}, {little:.0} MB", ms(small)),
            target: "10×",
            met: slower <= 10.0 && larger <= 10.0,
        }
    };
    cases.map(compare).into()
}
