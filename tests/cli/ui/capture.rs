//! The README's picture of the dashboard.

use super::tty::Tty;
use crate::world::World;

const REVIEW: &str = r#"cost=0.31
if git grep -q waits; then hold review; fi
if git grep -q login; then fail auth; fi
if git grep -q '/ 10$'; then
    report "$(
        finding 'A discount takes off ten times too much' price.txt 1
        finding 'An empty cart breaks the arithmetic' price.txt 2 medium
        finding 'The name p says little' price.txt 1 low style
    )"
fi"#;

const TRIAGE: &str = r#"cost=0.06
case $title in
*empty*) why='The subtotal starts at 0, so an empty cart costs 0.' what=reject ;;
*) why='The percentage is divided by 10.' what=fix ;;
esac
answer "{\"decision\":\"$what\",\"reason\":\"$why\",\"severity\":\"high\",\"regression\":false}""#;

const FIX: &str = r#"cost=0.19
echo 'off = p * percent / 100' >price.txt
answer '{"status":"done","summary":"Divide the percentage by 100"}'"#;

#[test]
#[ignore = "rewrites the README: cargo test --test cli capture -- --ignored"]
fn the_readme_shows_the_real_dashboard() {
    let world = World::new();
    world.script("review", REVIEW).script("triage", TRIAGE).script("fix", FIX);
    world.git(&["branch", "-qm", "unused"]);
    let branches = [
        ("feat/discounts", "off = p * percent / 10\ntotal = subtotal - off\n"),
        ("fix/sessions", "login\n"),
        ("feat/retry", "waits\n"),
    ];
    for (branch, text) in branches {
        world.git(&["switch", "-qc", branch, "main"]);
        world.write("price.txt", text).commit("Work");
        let id = world.start(&[]);
        if branch != "feat/retry" {
            world.finish(&id);
        }
    }
    world.held("review", 2);

    let mut tty = Tty::open(&world, 80, 20);
    tty.shows("today $").press("jj2").shows("a apply").shows("o open").shows("F3 suggestion");
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/README.md");
    let readme = std::fs::read_to_string(path).unwrap();
    let (before, rest) = readme.split_once("```text\n").unwrap();
    let (_, after) = rest.split_once("```\n").unwrap();
    std::fs::write(path, format!("{before}```text\n{}```\n{after}", tty.text())).unwrap();
}
