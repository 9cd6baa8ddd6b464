//! No output makes a reader panic, or pass a run that gave no answer.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use rlctl_agents::{Kind, Report, transcript};
use rlctl_engine::Role;
use serde_json::{Value, json};

use crate::fixture::{agent, env, recording};

const KINDS: &[Kind] = &[Kind::Claude, Kind::Codex, Kind::Command];

/// Real streams in which no answer is valid.
const FAILED_RUNS: &[(Kind, &str)] = &[
    (Kind::Claude, "claude/killed"),
    (Kind::Claude, "claude/limit_oauth_five_hour"),
    (Kind::Claude, "claude/limit_oauth_warning"),
    (Kind::Codex, "codex/err_401"),
    (Kind::Codex, "codex/err_usage_limit_later_day"),
    (Kind::Codex, "codex/sandbox_cannot_start"),
];

fn read(kind: Kind, stdout: &[u8], chunk_size: usize) -> Report {
    let mut reader = agent(kind).reader(&env(&[("TZ", "UTC0")]));
    for chunk in stdout.chunks(chunk_size) {
        reader.feed(chunk);
        reader.progress();
    }
    for line in stdout.split(|&byte| byte == b'\n') {
        transcript(kind, line);
    }
    reader.finish(Role::Review, Some(0), &String::from_utf8_lossy(stdout))
}

/// Random bytes, mixed with JSON fragments that exercise more of the parser.
fn bytes() -> impl Strategy<Value = Vec<u8>> {
    let fragments = &["\n", "{\"a\":\"", "\"}", "\\", "\\u", "\\ud83d", "\\ude00", "é", "😀", "["];
    let piece = prop_oneof![
        prop::collection::vec(any::<u8>(), 0..16),
        select(fragments).prop_map(|fragment| fragment.as_bytes().to_vec()),
    ];
    prop::collection::vec(piece, 0..64).prop_map(|pieces| pieces.concat())
}

/// Replaces one value, at whatever depth `path` leads to.
fn replace(value: &mut Value, path: &[Index], replacement: Value) {
    let children: Vec<&mut Value> = match (&mut *value, path) {
        (Value::Object(fields), [_, ..]) => fields.values_mut().collect(),
        (Value::Array(items), [_, ..]) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    match children.len() {
        0 => *value = replacement,
        count => {
            let child = children.into_iter().nth(path[0].index(count)).unwrap();
            replace(child, &path[1..], replacement);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn arbitrary_bytes_are_no_answer(stdout in bytes(), chunk_size in 1..64usize) {
        for &kind in KINDS {
            let report = read(kind, &stdout, chunk_size);
            prop_assert!(report.answer.is_err());
            prop_assert_eq!(report, read(kind, &stdout, usize::MAX));
        }
    }

    #[test]
    fn odd_values_in_real_events_are_no_answer(
        (kind, name) in select(FAILED_RUNS),
        edits in prop::collection::vec(
            (any::<Index>(), prop::collection::vec(any::<Index>(), 1..5), select(vec![
                json!(null), json!(-1), json!(u64::MAX), json!(1e308), json!("é😀"), json!([[]]), json!({}),
            ])),
            1..24,
        ),
    ) {
        let mut events: Vec<Value> =
            recording(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        for (event, path, replacement) in edits {
            replace(event.get_mut(&mut events), &path, replacement);
        }
        let stdout: String = events.iter().map(|event| format!("{event}\n")).collect();
        prop_assert!(read(kind, stdout.as_bytes(), 4093).answer.is_err());
    }
}
