use serde_json::json;

use crate::world::{World, column, exit};

#[test]
fn a_report_adds_up_by_day_repository_and_agent_and_survives_a_clean_up() {
    let mut world = World::with_change("BUG alpha\nFALSE beta\n");
    world.set_env("TZ", "<+0545>-5:45");
    world.rlctl(&["report"]).exits(0).says("No loops in the last 7 days");
    world.rlctl(&["report", "--days", "0"]).exits(exit::BAD_INPUT).says("ask for 1 to");

    world.config(&format!("[agents.critic]\ncommand = {}", world.agent()));
    world.run(&["--reviewer", "critic", "--clean-reviews", "1"]);
    world.rlctl(&["apply"]).exits(0);
    // It meets the rejected finding again.
    world.run(&["--reviewer", "critic", "--clean-reviews", "2", "--max-rounds", "1"]);

    let before = world.json(&["report"]);
    world.rlctl(&["gc", "--older-than", "0"]).exits(0);
    assert_eq!(world.json(&["report"]), before);
    assert_eq!(before["total"]["outcomes"], json!({"converged": 2}));
    assert_eq!(before["repos"][0]["name"], json!(world.repo));

    // To either side of a midnight in that zone, so that the test's own time of day is no matter.
    let today: jiff::civil::Date = before["days"][6]["name"].as_str().unwrap().parse().unwrap();
    let zone = jiff::tz::Offset::from_seconds(5 * 3600 + 45 * 60).unwrap();
    let midnight = zone.to_timestamp(today.at(0, 0, 0, 0)).unwrap().as_second() - 2 * 86_400;
    let shift = format!(
        "UPDATE loops SET created_at = {midnight} + id - 2;
         UPDATE runs SET ended_at = {midnight} + loop_id - 2"
    );
    let db = rusqlite::Connection::open(world.state().join("rlctl.db")).unwrap();
    db.execute_batch(&shift).unwrap();
    let days = world.json(&["report"])["days"].take();
    let first = column(&days, "name").iter().position(|day| *day == today.to_string()).unwrap() - 3;
    assert_eq!(column(&days, "fixed")[first..first + 2], ["1", "0"]);
    assert_eq!(column(&days, "loops")[first..first + 2], ["1", "1"]);
    assert_eq!(world.json(&["report", "--days", "1"])["total"]["loops"], 0);

    let text = world.rlctl(&["report", "--days", "30"]).exits(0).stdout;
    let dates = regex::Regex::new(r"\d{4}-\d\d-\d\d").unwrap();
    insta::assert_snapshot!(dates.replace_all(&text, "YYYY-MM-DD"));
}
