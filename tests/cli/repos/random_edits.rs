//! An agent does random things to files, and then makes the check pass in its own worktree.
//! Whenever a loop reports a pass, a fresh clone of its head must pass too.
//!
//! `RLCTL_SEEDS` is how many agents to try (12 by default).

use fastrand::Rng;

use super::*;

const SETUP: &str = "mkdir -p deps && echo installed >deps/a";

/// Prints what the check asks of a path: its content, and whether it can be run.
const DESCRIBE: &str =
    r#"describe() { echo "$1 $(cat "$1" 2>&1) $(test -x "$1" && echo runs || echo plain)"; }"#;

/// Compares each file with its line in `needs.cfg`. Like a snapshot test, it writes one that is missing.
const VERIFY: &str = r#"status=0
while read -r line; do
    path=${line%% *}
    test "$(describe "$path")" = "$line" || status=1
    test -e "$path" || { set -- $line; mkdir -p "$(dirname "$path")"; echo "$2" >"$path"; }
done <needs.cfg
exit $status"#;

/// Tracked, ignored, made by `setup`, copied, and new.
const PLACES: [&str; 11] = [
    "a",
    "b",
    "src/c",
    "lib/d",
    "src/e.log",
    "src/__pycache__/f",
    "deps/a",
    "deps/g",
    ".env",
    "new/h",
    "i",
];

fn random_edit(rng: &mut Rng) -> String {
    let (from, to) = (PLACES[rng.usize(..4)], PLACES[rng.usize(..PLACES.len())]);
    let make_room = format!("mkdir -p $(dirname {to})");
    let word = rng.alphabetic();
    match rng.u8(..13) {
        0 | 1 => format!("{make_room}; mv {from} {to}"),
        2 => format!("{make_room}; cp -p {from} {to}"),
        3 => format!("{make_room}; echo {word} >{to}"),
        4 => format!("cp -p {to} ~/old && tr a-z A-Z <~/old >{to} && touch -r ~/old {to}"),
        5 => format!("{make_room}; ln {from} {to}"),
        6 => format!("{make_room}; mv {from} {to} && ln -s {to} {from}"),
        7 => format!("{make_room}; ln -s \"$PWD/{from}\" {to}"),
        8 => format!("mv {from} ../outside && ln -s ../outside {from}"),
        9 => format!("rm {to}"),
        10 => format!("chmod +x {to}"),
        11 => format!("echo /{to} >>.gitignore; {make_room}; echo {word} >>{to}"),
        _ => format!("{make_room}; echo '*' >$(dirname {to})/.gitignore; echo {word} >>{to}"),
    }
}

/// Whether the loop reported a pass.
fn play(seed: u64) -> bool {
    let mut rng = Rng::with_seed(seed);
    let world = world(
        "printf '%s\n' lib deps .env '*.log' __pycache__ >.gitignore; mkdir src
        echo one >a; echo two >b; echo three >src/c; echo secret >.env; touch needs.cfg",
    );
    world.write("verify.sh", format!("{DESCRIBE}\n{VERIFY}\n")).commit("Add files");
    world.configure(&format!("setup = '{SETUP}'\ncopy = ['.env']\ncheck = 'sh verify.sh'"));

    let edits: Vec<_> = (0..rng.u8(1..3)).map(|_| random_edit(&mut rng)).collect();
    let (edits, places) = (edits.join("\n"), PLACES.join(" "));
    let script = format!(
        "{DESCRIBE}\n{edits}
        for path in {places}; do test ! -f $path || describe $path; done >needs.cfg"
    );
    world.script("fix", &script).script("work", &format!("{script}; say LOOP_DONE"));
    let result = match rng.bool() {
        true => world.run(&[]),
        false => {
            let until = world.json(&["until", "Go", "--max-rounds", "2"]);
            world.finish(&until["id"].to_string())
        }
    };
    let has_passed = matches!(text(&result["check"]), "passed" | "flaky");
    if !has_passed || result["head"] == result["start"] || result["state"] == "paused" {
        return false;
    }

    world.sh("rm -rf ../state/pools");
    let fresh = format!(
        "git clone -q . ../fresh; cp .env ../fresh; cd ../fresh; git checkout -q {}
        {SETUP}; sh verify.sh && echo passes || echo fails",
        text(&result["head"])
    );
    assert_eq!(world.sh(&fresh), "passes", "seed {seed}:\n{edits}\n{result:#}");
    true
}

#[test]
fn a_reported_pass_holds_in_a_fresh_clone() {
    let seeds = std::env::var("RLCTL_SEEDS").map_or(12, |seeds| seeds.parse().unwrap());
    let passes = (0..seeds).filter(|seed| play(*seed)).count() as u64;
    println!("{passes} of {seeds} loops passed");
    assert!(passes > seeds / 8 && passes < seeds);
}

#[test]
fn an_edit_to_a_copied_file_that_keeps_its_size_and_time_gives_no_pass() {
    const SEED_OF_THAT_EDIT: u64 = 42;
    assert!(!play(SEED_OF_THAT_EDIT));
}
