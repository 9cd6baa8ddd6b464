//! Packages in subfolders, each with its own `setup` and check.

use super::{has, text, world};
use crate::world::{World, column};

/// The branch changes `api` only. Each command writes its name and its folder's to `~/ran`.
fn with_packages(api_check: &str) -> World {
    let world = world(
        "git switch -q main; mkdir api web; echo start >api/a.txt; echo start >web/w.txt
         echo installed >.gitignore; save Packages
         git switch -qC feat; echo 'BUG alpha' >>api/a.txt; save Feature",
    );
    let commands = |check: &str| {
        let setup = "touch installed; echo setup ${PWD##*/} >>~/ran";
        let check = format!("echo check ${{PWD##*/}} >>~/ran; test -e installed && {check}");
        format!("{{ setup = {setup:?}, check = {check:?} }}")
    };
    let (api, web) = (commands(api_check), commands("! grep BROKEN w.txt"));
    world.configure(&format!("check = false\npackages.api = {api}\npackages.web = {web}"));
    world
}

#[test]
fn only_the_packages_that_the_change_touches_are_set_up_and_checked() {
    let world = with_packages("true");
    let result = world.fix(&[]);
    assert_eq!(world.sh("cat ~/ran"), "setup api\ncheck api\ncheck api");
    assert!(text(&result["plan"]["check"]).starts_with("cd ./api && "), "{result:#}");
}

#[test]
fn a_fix_that_touches_another_package_has_to_pass_its_check_too() {
    let world = with_packages("true");
    world.script("fix", "if first try; then echo BROKEN; else echo fine; fi >>web/w.txt");
    let result = world.fix(&[]);
    assert_eq!(text(&result["check"]), "passed");
    has(world.last_prompt("fix"), "$ cd ./web && ");
    assert_eq!(world.calls("fix").len(), 2);
}

#[test]
fn a_fix_takes_no_package_out_of_the_check() {
    let world = with_packages("true");
    world.sh("git reset -q --hard main; echo 'BUG alpha' >shared.txt; save Shared");
    world.script("fix", "echo more >>api/a.txt").fix(&[]);
    assert_eq!(world.sh("grep -c 'check web' ~/ran"), "2");
}

#[test]
fn an_old_failure_in_one_package_does_not_hide_a_new_one_in_another() {
    let report = "<testsuite><testcase/><testcase name='old'><failure/></testcase></testsuite>";
    let world = with_packages(&format!("echo \"{report}\" >report.xml && false"));
    world.script("fix", "echo BROKEN >>web/w.txt");
    let result = world.run(&[]);
    assert_eq!(result["old_failures"][0], "api: old");
    assert_eq!(column(&result["findings"], "status"), ["unresolved"], "{result:#}");
}

#[test]
fn doctor_names_a_tool_that_is_not_installed() {
    let world = world("");
    world.configure("check = false\npackages.api.check = 'poetry run pytest'");
    world.rlctl(&["doctor"]).exits(0).says("poetry is not installed");
}

#[test]
fn a_detected_package_keeps_its_setup_beside_the_users_one_for_the_root() {
    let world = world(
        r#"mkdir web; echo '{"scripts": {"test": "jest"}}' >web/package.json
           touch web/package-lock.json; save Web"#,
    );
    let agent = format!("agent = 'scripted'\nagents.scripted.command = {}", world.agent());
    world.write("../state/config.toml", agent);
    assert_eq!(world.plan(&["--setup", "true"])["setup"], "(true) && (cd ./web && npm ci)");
    let plan = world.plan(&["--no-setup"]);
    assert_eq!((plan["setup"].as_str(), text(&plan["check"])), (None, "cd ./web && npm test"));
}
