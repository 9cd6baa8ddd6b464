//! Every GraphQL document that rlctl sends, checked against GitHub's published schema.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rlctl_forge::{Answer, Host, Hosts, Kind, Redactor, RetryPolicy, hear, reply};

use crate::forge::{Mock, Pull, TOKEN};
use crate::tools;
use crate::world::{Ran, World};

/// The documents that reach the mock while each of rlctl's GraphQL calls is made.
fn documents_sent() -> BTreeSet<String> {
    let mock = Mock::new([Pull::new("team/shop", "feat")]);
    let sent = Arc::new(Mutex::new(BTreeSet::new()));
    let shared = sent.clone();
    let mut state = mock.state();
    state.after = Some(Box::new(move |state, _| {
        shared.lock().unwrap().extend(state.body["query"].as_str().map(String::from));
    }));
    state.hides_user = true;
    let thread = state.open_thread("lintbot", "a.rs", 1, "It leaks");
    (0..5).for_each(|_| state.answer(thread, "lintbot", "Enough for a second page"));
    drop(state);

    let env = [("GH_ENTERPRISE_TOKEN".to_owned(), TOKEN.to_owned())].into();
    let host = Host { kind: Some(Kind::GitHub), api_url: Some(mock.api_url("github")) };
    let project =
        Hosts::new([("forge.test".into(), host)], &env).project("git@forge.test:team/shop");
    let policy = RetryPolicy { deadline: Instant::now() + Duration::from_secs(100), pause: None };
    let forge = project.unwrap().site.connect(&env, policy).unwrap();
    let pull = forge.pull("team/shop", 1).unwrap();
    forge.viewer().unwrap();
    let heard = hear(&*forge, &pull, &["lintbot".into()]).unwrap();
    let answer = (&heard.threads[0].source, Answer::Gone { commit: "abc".into() });
    reply(&*forge, &pull, &[answer], &Redactor::default()).unwrap();
    sent.lock().unwrap().clone()
}

#[test]
fn every_query_is_valid_in_githubs_schema() {
    let world = World::new();
    let validate = |document: &str| {
        let script =
            "const errors = (await import('@octokit/graphql-schema')).validate(process.argv[1]);
            console.log(errors.join());
            process.exit(errors.length);";
        let mut node = world.command(tools::node());
        Ran::of(node.current_dir(tools::github_schema()).args([
            "--input-type=module",
            "-e",
            script,
            document,
        ]))
    };
    let documents = documents_sent();
    assert_eq!(documents.len(), 5, "{documents:#?}");
    for document in &documents {
        validate(document).exits(0);
    }
    validate("query { viewer { madeUp } }").exits(1).says("madeUp");
}
