//! Git settings, attributes and variables that alter a diff, a status, a checkout or a commit.

use super::{has, lacks, text, world};

const HOSTILE: &str = "color.ui=always diff.external=false diff.noprefix=true diff.context=0
    diff.mnemonicPrefix=true diff.relative=true diff.renames=false diff.algorithm=patience
    diff.hide.textconv=true diff.hide.binary=true diff.orderFile=absent diff.ignoreSubmodules=all
    core.abbrev=4 core.quotePath=true core.pager=false core.editor=false core.commentChar=M
    core.fileMode=false core.ignoreStat=true core.splitIndex=true core.untrackedCache=true
    core.fsmonitor=true core.logAllRefUpdates=false core.bigFileThreshold=1 core.ignoreCase=true
    feature.manyFiles=true status.showUntrackedFiles=no status.branch=true status.showStash=true
    commit.cleanup=strip commit.template=absent commit.verbose=true format.pretty=oneline
    log.showSignature=true log.decorate=full log.follow=true i18n.logOutputEncoding=UTF-16
    i18n.commitEncoding=ISO-8859-1 merge.ff=false merge.conflictStyle=zdiff3 apply.whitespace=error
    clean.requireForce=true submodule.recurse=true safe.bareRepository=explicit
    worktree.guessRemote=true checkout.workers=2 branch.sort=-committerdate alias.diff-tree=!false";

/// From the first file's header to the planted line.
fn diff(prompt: &str) -> &str {
    &prompt[prompt.find("diff --git").unwrap()..prompt.rfind("+BUG alpha").unwrap()]
}

#[test]
fn hostile_settings_change_neither_the_diff_nor_the_commit() {
    let mut world = world("echo '*.txt diff=hide' >.git/info/attributes");
    world.run(&["--no-fix"]);
    for (key, value) in HOSTILE.split_whitespace().filter_map(|pair| pair.split_once('=')) {
        let (section, name) = key.rsplit_once('.').unwrap();
        let config = world.read("../home/.gitconfig");
        world.write("../home/.gitconfig", format!("{config}[{section}]\n{name} = {value}\n"));
    }
    // The scripted agent reads the files with `git grep`.
    world.sh("git config color.grep never; git config diff.hide.binary false
        git config core.fsmonitor false; git replace --graft feat
        echo '*.sh -diff' >>.git/info/attributes");
    for (name, value) in
        [("GIT_EXTERNAL_DIFF", "false"), ("GIT_DIFF_OPTS", "-u0"), ("GIT_NAMESPACE", "x")]
    {
        world.set_env(name, value);
    }
    world.script("fix", "echo new >new").fix(&["--apply", "--fresh"]);

    let reviews = world.calls("review");
    assert_eq!(diff(text(&reviews[1]["prompt"])), diff(text(&reviews[0]["prompt"])));
    has(text(&reviews[1]["prompt"]), "--- a/app.txt\n+++ b/app.txt\n@@ -1 +1,2 @@\n start\n");
    assert!(world.git(&["cat-file", "commit", "feat"]).ends_with("\n\nMend BUG alpha"));
    assert_eq!(world.sh("git ls-tree --name-only feat; cat new"), "app.txt\ncheck.sh\nnew\nnew");
    world.rlctl(&["diff"]).exits(0).says("-BUG alpha\n+ok alpha\n");
}

#[test]
fn line_ends_keywords_and_filters_round_trip() {
    let world = world(
        r#"printf 'old\r\n' >legacy.md; save Legacy
        git config core.autocrlf true; git config core.safecrlf false
        git config -f .shared filter.rot.clean 'tr a-mn-z n-za-m'
        git config -f .shared filter.rot.smudge 'tr a-mn-z n-za-m'
        git config include.path ../.shared; git config filter.rot.required true
        printf '*.id ident\n*.rot filter=rot -text\n*.md text\n' >.gitattributes
        echo '$Id$' >a.id; echo plain >a.rot; git add .shared .gitattributes a.*; git commit -qm More
        rm app.txt a.id; git checkout -q app.txt a.id; git config core.safecrlf true"#,
    );
    world.script("fix", "echo more >>a.rot; echo unix >new.md");
    let check = "grep -q plain a.rot && grep -q 'Id: ' a.id && git config filter.rot.clean";
    world.fix(&["--check", check]);
    world.sh("echo x >x; git -c core.safecrlf=false add x; git commit -qm Moved");
    world.rlctl(&["apply"]).exits(0).says("replayed");

    assert_eq!(world.sh("git show --format= --name-only"), "a.rot\napp.txt\nnew.md");
    assert_eq!(world.sh("git show feat:a.rot feat:app.txt"), "cynva\nzber\nstart\nok alpha");
    assert_eq!(world.read("app.txt") + &world.read("a.rot"), "start\r\nok alpha\r\nplain\nmore\n");
}

#[test]
fn a_filter_that_fails_is_named() {
    let world = world(
        "echo '*.txt filter=vault' >.gitattributes; save Attributes
        git config filter.vault.clean cat; git config filter.vault.smudge false
        git config filter.vault.required true",
    );
    let result = world.run(&[]);
    assert_eq!(result["outcome"], "failed", "{result:#}");
    has(&result["reason"], "filter vault failed");
    assert!(world.calls("review").is_empty());
    lacks(world.git(&["worktree", "list"]), "state");
}

#[test]
fn a_merge_driver_cannot_drop_a_replayed_fix() {
    let world = world(
        "(seq 9; echo BUG alpha) >app.txt; save Longer
        echo '*.txt merge=ours' >.git/info/attributes; git config merge.ours.driver true",
    );
    world.fix(&[]);
    world.sh("(seq 0 9; echo BUG alpha) >app.txt; save Moved");
    world.rlctl(&["apply"]).exits(0);
    assert_eq!(world.sh("sed -n '1p;$p' app.txt"), "0\nok alpha");
}
