//! `start --findings`, with the SARIF that real linters write.

use crate::tools;
use crate::world::{Ran, World, column};

const OLD_CODE: &str = "import os\n\neval(input())\n";

#[test]
fn the_results_of_ruff_and_bandit_on_the_change_become_findings() {
    let world = World::with_change("fine\n");
    world.git(&["switch", "-q", "main"]);
    world.write("my src/app.py", OLD_CODE).commit("Add old problems");
    world.git(&["rebase", "-q", "main", "feat"]);
    world.write("my src/app.py", format!("{OLD_CODE}exec(undefined)\n")).commit("Add new ones");

    let ruff = [
        "check",
        "--no-cache",
        "--select=F",
        "--output-format=sarif",
        "--output-file=../ruff.sarif",
    ];
    Ran::of(world.command(tools::ruff()).args(ruff)).exits(1);
    let bandit = ["-r", ".", "-f", "sarif", "-o", "../bandit.sarif"];
    Ran::of(world.command(tools::bandit()).args(bandit)).exits(1);

    let result =
        world.run(&["--no-fix", "--findings", "../ruff.sarif", "--findings", "../bandit.sarif"]);
    let findings = &result["findings"];
    assert_eq!(
        column(findings, "title"),
        ["Undefined name `undefined` (ruff F821)", "Use of exec detected. (Bandit B102)"]
    );
    assert_eq!(column(findings, "file"), ["my src/app.py"; 2]);
    assert_eq!(column(findings, "line"), ["4"; 2]);
    assert_eq!(column(findings, "category"), ["correctness", "security"]);
    assert_eq!(world.calls("triage").len(), 2);
}
