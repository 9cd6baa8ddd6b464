//! What a CI job is given, read by the programs that would read it.

use serde_json::{Value, json};

use crate::tools;
use crate::world::{Ran, World, exit};

/// The YAML blocks of the CI page: the workflow, then GitLab's job.
fn examples() -> Vec<&'static str> {
    let blocks = include_str!("../../docs/ci.md").split("```yaml\n").skip(1);
    blocks.map(|block| block.split_once("```").unwrap().0).collect()
}

#[test]
fn actionlint_passes_the_workflow() {
    let world = World::new();
    let lint = |workflow: &str| {
        world.write(".github/workflows/rlctl.yml", workflow);
        Ran::of(&mut world.command(tools::actionlint()))
    };
    lint(examples()[0]).exits(0);
    lint(&examples()[0].replace("steps.loop.", "steps.other.")).exits(exit::FINDINGS_REMAIN);
}

#[test]
fn the_gitlab_job_is_yaml_whose_script_is_shell() {
    let world = World::new();
    world.write("job.yml", examples()[1]);
    let to_json = "import json, yaml; print(json.dumps(yaml.safe_load(open('job.yml'))))";
    let job = Ran::of(world.command(tools::sarif_python()).args(["-c", to_json])).exits(0).json();
    let script: Vec<String> = serde_json::from_value(job["rlctl"]["script"].clone()).unwrap();
    Ran::of(world.command("sh").args(["-nc", &script.join("\n")])).exits(0);
}

#[test]
fn sarif_is_valid_and_sarif_tools_reads_it() {
    let schema = std::fs::read_to_string(tools::sarif_schema()).unwrap();
    // This edition's pattern for a language has a stray bracket, and does not compile.
    let schema: Value = serde_json::from_str(&schema.replace("{2}]?$", "{2}$")).unwrap();
    let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
    assert!(!validator.is_valid(&json!({"version": "2.1.0", "runs": [{}]})));

    let world = World::with_change("BUG alpha\n");
    world.write("a bé.txt", "BUG beta\n").commit("Add more");
    let review = "finding 'Loses {data}' app.txt 2; finding Naming 'a bé.txt' 1 low style; finding Slow /nowhere 1 medium";
    world.script("review", &format!("report \"$({review})\""));
    world.script("triage", "[ \"$title\" != Slow ] || decide skip medium");
    let reviewed = world.rlctl(&["review", "--format", "sarif"]).exits(exit::FINDINGS_REMAIN);
    let result =
        world.rlctl(&["result", &world.run(&["--no-fix"])["id"].to_string(), "--format", "sarif"]);
    world.script("review", "fail other");
    let failed = world.rlctl(&["review", "--format", "sarif"]).exits(exit::FAILED);

    for (output, findings) in [(reviewed, 3), (result.exits(exit::FINDINGS_REMAIN), 3), (failed, 0)]
    {
        validator.validate(&output.json()).unwrap_or_else(|error| panic!("{error}: {output}"));
        world.write("../out.sarif", &output.stdout);
        let args = ["-m", "sarif", "csv", "--output", "../out.csv", "../out.sarif"];
        Ran::of(world.command(tools::sarif_python()).args(args)).exits(0);
        let csv = world.read("../out.csv");
        assert_eq!(
            csv.lines().filter(|line| line.starts_with("rlctl,")).count(),
            findings,
            "{csv}"
        );
        assert_eq!(
            csv.contains("rlctl,error,correctness,") && csv.contains(",app.txt,2"),
            findings > 0,
            "{csv}"
        );
    }
}
