//! What a long history costs.

use rusqlite::Connection;

use crate::Row;
use crate::gauge::{medians, ms, percentile, time_command, written_mb};
use crate::pueue::Pueue;
use crate::scene::{Scene, Shape};

const LOOPS: usize = 10_000;
/// The branches of the latest loops, which `status` shows and so compares with their verdicts.
const BRANCHES: usize = 10;

pub fn status() -> Vec<Row> {
    let scene = Scene::new(Shape { bugs: 2, ..Shape::SMALL });
    scene.converge();
    scene.rlctl(&["daemon", "stop"]).exits(0);
    multiply(&Connection::open(scene.state().join("rlctl.db")).unwrap(), LOOPS - BRANCHES);
    for number in 0..BRANCHES {
        scene.git(&["switch", "-qc", &format!("feat-{number}")]);
        scene.converge();
    }
    assert_eq!(scene.json(&["status"])["loops"][0]["id"], LOOPS);

    let pueue = Pueue::start(&scene);
    let [ours, theirs] = medians(
        201,
        [&mut || time_command(&mut scene.rlctl_command(&["status"])), &mut || {
            time_command(&mut pueue.command(&["status"]))
        }],
    );
    vec![Row {
        measure: "`status`, the whole process, 10,000 loops stored",
        ours: ms(ours),
        beside: format!("`pueue status` with no task {}", ms(theirs)),
        target: "3× pueue",
        met: ours < theirs * 3,
    }]
}

/// Compares the first and the last rounds of a queue that repeats.
pub fn long_queue() -> Vec<Row> {
    const ROUNDS: usize = 1000;
    const COMPARED: usize = 100;

    let scene = Scene::new(Shape::SMALL);
    let daemon = scene.daemon().unwrap();
    // One round more, whose start is the end of the last that counts.
    let cap = (ROUNDS + 1).to_string();
    scene.rlctl(&["queue", "One", "Two", "--repeat", "--max-rounds", &cap, "--json"]).exits(0);
    let starts: Vec<_> =
        (0..=ROUNDS).map(|_| (scene.next_agent().at, written_mb(daemon))).collect();
    assert_eq!(scene.finish("1")["outcome"], "round_cap");

    let per_round = |first: usize| {
        let rounds = &starts[first..=first + COMPARED];
        let times = rounds.windows(2).map(|pair| pair[1].0.duration_since(pair[0].0).unwrap());
        let kilobytes = (rounds[COMPARED].1 - rounds[0].1) * 1000.0 / COMPARED as f64;
        (percentile(times.collect(), 50), kilobytes)
    };
    let (early, late) = (per_round(0), per_round(ROUNDS - COMPARED));
    let show = |(time, kilobytes)| format!("{} and {kilobytes:.0} kB written", ms(time));
    vec![Row {
        measure: "A round of a repeating queue, in rounds 901 to 1,000",
        ours: show(late),
        beside: format!("in rounds 1 to 100, {}", show(early)),
        target: "1.25× both",
        met: late.0 <= early.0.mul_f64(1.25) && late.1 <= early.1 * 1.25,
    }]
}

/// Copies the only loop, with all its rows, until there are `total`.
fn multiply(db: &Connection, total: usize) {
    let names = |sql: &str| -> Vec<String> {
        db.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().flatten().collect()
    };
    let owned = names(
        "SELECT t.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE c.name = 'loop_id'",
    );
    let tables = owned.into_iter().map(|table| (table, "loop_id"));
    for (table, key) in [("loops".into(), "id")].into_iter().chain(tables) {
        let columns = names(&format!("SELECT name FROM pragma_table_info('{table}')"));
        let copy = |column: &String| match column.as_str() {
            column if column == key => "n".into(),
            "uuid" | "request_id" => "'copy-' || n".into(),
            "seq" => "NULL".into(),
            // Long ago, so that they use up none of today's limits.
            "started_at" | "ended_at" => format!("{column} - 7 * 86400"),
            column => format!("\"{column}\""),
        };
        let values = columns.iter().map(copy).collect::<Vec<_>>().join(", ");
        let sql = format!(
            "WITH RECURSIVE ids (n) AS (VALUES (2) UNION ALL SELECT n + 1 FROM ids WHERE n < {total})
             INSERT INTO {table} SELECT {values} FROM ids CROSS JOIN {table} WHERE {key} = 1"
        );
        db.execute(&sql, []).unwrap();
    }
}
