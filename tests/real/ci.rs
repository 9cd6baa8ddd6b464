//! What a CI job is given, read by the programs that would read it.

use serde_json::{Value, json};

use crate::forge::{Mock, Pull, TOKEN};
use crate::tools;
use crate::world::{Ran, World, exit};

const ACTION: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/client/plugins/github-action");

/// The YAML blocks of the CI page: the workflow, then GitLab's job.
fn examples() -> Vec<&'static str> {
    let blocks = include_str!("../../docs/ci.md").split("```yaml\n").skip(1);
    blocks.map(|block| block.split_once("```").unwrap().0).collect()
}

#[test]
fn actionlint_passes_the_workflow_with_its_action() {
    let world = World::new();
    let action = std::fs::read(format!("{ACTION}/action.yml")).unwrap();
    world.write(".github/actions/rlctl/action.yml", action);
    let lint = |workflow: &str| {
        world.write(".github/workflows/rlctl.yml", workflow);
        Ran::of(&mut world.command(tools::actionlint()))
    };
    lint(examples()[0]).exits(0);
    lint(&examples()[0].replace("check:", "other:")).exits(exit::FINDINGS_REMAIN);
}

#[test]
fn actionlint_passes_the_projects_own_workflows() {
    let world = World::new();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/.github/workflows");
    let files = ["test.yml", "release.yml"].map(|name| format!("{folder}/{name}"));
    Ran::of(world.command(tools::actionlint()).args(files)).exits(0);
}

#[test]
fn the_action_pushes_a_fix_and_then_skips_its_own_commit() {
    let mut world = World::new();
    let mock = Mock::new([Pull::new("team/shop", "feat")]);
    let url = "https://forge.test/team/shop.git";
    world.git(&["clone", "-q", "--bare", ".", "../origin.git"]);
    world.git(&["-C", "../origin.git", "update-ref", "refs/pull/1/head", "feat"]);
    world.git(&["config", &format!("url.{}/origin.git.insteadOf", world.root.display()), url]);
    world.git(&["remote", "add", "origin", url]);
    for (name, program) in [("jq", tools::utility("jq")), ("rlctl", world.binary.clone())] {
        std::os::unix::fs::symlink(program, world.root.join("bin").join(name)).unwrap();
    }
    let variables = [
        ("GITHUB_ACTIONS", "true"),
        ("GITHUB_SERVER_URL", "https://forge.test"),
        ("GITHUB_API_URL", &mock.api_url("github")),
        ("GITHUB_TOKEN", TOKEN),
        ("GITHUB_OUTPUT", "../output"),
        ("GITHUB_STEP_SUMMARY", "../summary"),
        ("CHECK", "sh check.sh"),
        ("FLAGS", "--push --comment"),
        ("PR", "1"),
        ("ID", "1"),
    ];
    variables.into_iter().for_each(|(name, value)| world.set_env(name, value));
    let run = |script: &str| {
        let head = world.git(&["-C", "../origin.git", "rev-parse", "feat"]);
        Ran::of(world.command("sh").arg(format!("{ACTION}/{script}")).env("HEAD_SHA", head))
            .exits(0)
    };

    run("start.sh").says("pushed to origin/feat");
    run("stop.sh");
    assert!(world.read("../summary").contains("rlctl: converged") && mock.bodies().len() == 1);
    run("start.sh").says("rlctl's own");
    assert_eq!(world.read("../output"), "id=1\n");
}

fn gitlab_script(world: &World) -> Vec<String> {
    world.write("job.yml", examples()[1]);
    let to_json = "import json, yaml; print(json.dumps(yaml.safe_load(open('job.yml'))))";
    let job = Ran::of(world.command(tools::sarif_python()).args(["-c", to_json])).exits(0).json();
    serde_json::from_value(job["rlctl"]["script"].clone()).unwrap()
}

#[test]
fn the_gitlab_job_is_yaml_whose_script_is_shell() {
    let world = World::new();
    Ran::of(world.command("sh").args(["-nc", &gitlab_script(&world).join("\n")])).exits(0);
}

#[test]
fn the_gitlab_job_pushes_with_its_own_token_though_the_runner_rewrites_the_url() {
    let mut world = World::new();
    let project = "https://forge.test/team/shop";
    world.set_env("CI_PROJECT_URL", project);
    world.set_env("CI_SERVER_PROTOCOL", "https");
    world.set_env("GITLAB_TOKEN", "project-token");
    let rewrite =
        "[url \"https://gitlab-ci-token:job-token@forge.test\"]\ninsteadOf = https://forge.test\n";
    world.write("../runner.conf", rewrite);
    world.git(&["config", "include.path", &format!("{}/runner.conf", world.root.display())]);
    world.git(&["remote", "add", "origin", &format!("{project}.git")]);
    let credentials_after = |commands: &[String]| {
        let ask = "echo \"url=$(git remote get-url --push origin)\" | git credential fill";
        let script = [commands, &[ask.to_owned()]].concat().join("\n");
        Ran::of(world.command("sh").args(["-ec", &script])).exits(0)
    };
    credentials_after(&[]).says("password=job-token");

    let mut commands = gitlab_script(&world);
    commands.retain(|command| command.starts_with("git "));
    credentials_after(&commands).says("username=rlctl\npassword=project-token");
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

    // The loop's triage skips one of the three.
    for (output, findings) in [(reviewed, 3), (result.exits(exit::FINDINGS_REMAIN), 2), (failed, 0)]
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
