//! A long loop keeps its whole history in the tables, and none of it in what each step saves.

use super::{run, turns, world};
use crate::world::{World, column, exit};

fn checkpoint_bytes(world: &World) -> usize {
    let sql = "SELECT length(state) FROM checkpoints";
    world.database().query_row(sql, [], |row| row.get(0)).unwrap()
}

#[test]
fn a_step_saves_no_more_as_rounds_add_up_and_the_result_has_them_all() {
    let world = world();
    world.script("work", "echo $round >result.txt; say \"Round $round $(seq -s . 500)\"");
    run(&world, &[&["queue", "One", "Two", "--repeat", "--max-rounds", "4"]]);
    let after_four = checkpoint_bytes(&world);

    world.rlctl(&["steer", "1", "Gently"]).exits(0);
    world.rlctl(&["resume", "1", "--max-rounds", "9"]).exits(0);
    world.finish("1");
    world.rlctl(&["steer", "1", "Boldly"]).exits(0);
    world.rlctl(&["resume", "1", "--max-rounds", "12"]).exits(0);
    let result = world.finish("1");

    // One more round in the checkpoint would add about 2,000 bytes.
    assert!(checkpoint_bytes(&world) < after_four + 500);
    assert_eq!(turns(&result, "prompt"), ["One", "Two"].repeat(6));
    assert_eq!(turns(&result, "verdict"), ["done"; 12]);
    assert_eq!(column(&result["steering"], "text"), ["Gently", "Boldly"]);
    world.rlctl(&["diff", "1", "--round", "2"]).exits(0).says("-1\n+2");
}

#[test]
fn every_note_is_kept() {
    let world = world();
    world.script("work", "echo $round >result.txt");
    world.write_program(".git/hooks/pre-commit", "exit 1");
    let result = run(&world, &[&["queue", "Go", "--repeat", "--checkpoint", "--max-rounds", "23"]]);

    let notes = result["notes"].as_array().unwrap();
    assert_eq!(notes.len(), 23, "{notes:#?}");
    for (round, note) in (1..).zip(notes) {
        assert!(note.as_str().unwrap().starts_with(&format!("Round {round} was not committed")));
    }
}

#[test]
fn max_rounds_has_the_range_of_max_prompt_rounds() {
    let world = world();
    let started = world.json(&["every", "1h", "Go", "--max-rounds", "2000"]);
    assert_eq!(started["plan"]["max_rounds"], 2000, "{started}");
    assert_eq!(world.json(&["edit", "1", "--max-rounds", "100000"])["plan"]["max_rounds"], 100_000);
    for command in [&["edit", "1"][..], &["every", "1h", "Go"]] {
        let refused = world.rlctl(&[command, &["--max-rounds", "100001"]].concat());
        refused.exits(exit::BAD_INPUT).says("--max-rounds").says("from 1 to 100000");
    }
}
