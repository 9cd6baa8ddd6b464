//! CLAUDE.md, AGENTS.md and the like, as each CLI's model receives them.

use crate::mock::Reply;
use crate::model::diligent;
use crate::planted::SHELL;
use crate::rig::{Cli, Rig, with_claude_and_codex};

with_claude_and_codex!(an_until_loop_gets_each_rule_once, a_reviewer_gets_each_rule_once);

/// Writes the project's rules to the base, and the user's own for both CLIs.
fn write_rules(rig: &Rig) {
    rig.sh("git branch -m work && git switch -q main");
    rig.write("CLAUDE.md", "claude-rule @docs/money.md").write("docs/money.md", "money-rule");
    rig.write("AGENTS.md", "agents-rule").write(".gitignore", "CLAUDE.local.md\n").commit("Rules");
    rig.sh("git rebase -q main work");
    rig.write("../home/.claude/CLAUDE.md", "own-rule-for-claude");
    rig.write("../home/.codex/AGENTS.md", "own-rule-for-codex");
    rig.write("CLAUDE.local.md", "local-rule");
}

#[track_caller]
fn assert_each_rule_arrived_once(rig: &Rig, cli: Cli) {
    let request = rig.mock.requests()[0].body.to_string();
    let for_claude = usize::from(cli == Cli::Claude);
    let expected = [
        ("claude-rule", 1),
        ("money-rule", 1),
        ("agents-rule", 1),
        ("local-rule", for_claude),
        ("own-rule-for-claude", for_claude),
        ("own-rule-for-codex", 1 - for_claude),
    ];
    assert_eq!(expected.map(|(rule, _)| (rule, request.matches(rule).count())), expected);
}

fn an_until_loop_gets_each_rule_once(cli: Cli) {
    let rig = Rig::new(cli, |_| Reply::Say("Done.\nLOOP_DONE".into()));
    write_rules(&rig);
    rig.rlctl(&["until", "Look around", "--check", "true", "--wait"]).exits(0);
    assert_each_rule_arrived_once(&rig, cli);
}

fn a_reviewer_gets_each_rule_once(cli: Cli) {
    let rig = Rig::new(cli, |request| diligent(&SHELL, request));
    write_rules(&rig);
    rig.run(&["--no-fix", "--clean-reviews", "1"]);
    assert_each_rule_arrived_once(&rig, cli);
}
