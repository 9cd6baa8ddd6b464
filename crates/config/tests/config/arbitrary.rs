//! Property tests that no input causes a panic.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use rlctl_config::{Guidelines, Layer, detect, globs, parse_dollars, parse_duration, resolve};

use crate::{SAMPLE, load};

const GUIDELINES: &str = "# Rules\n\n> ```json review-loop\n> {\"block_on\": \"low\"}\n> ```\n";
const MANIFEST: &str = r#"{"workspaces": ["a"], "scripts": {"test": "x"}}"#;

/// Random bytes rarely get past a parser, so most cases are valid files with a few random edits.
fn bytes() -> impl Strategy<Value = Vec<u8>> {
    let pieces = ["\n", "\r", "\"", "[", "]", "{", "=", ".", "é", "“", "```", "-", "9999999999"];
    let piece = prop_oneof![vec(any::<u8>(), 0..3), select(pieces.to_vec()).prop_map(Vec::from)];
    let damage = vec((any::<Index>(), 0..4usize, piece), 1..4);
    let damaged =
        (select(vec![SAMPLE, GUIDELINES, MANIFEST]), damage).prop_map(|(text, damage)| {
            let mut bytes = Vec::from(text);
            for (index, length, piece) in damage {
                let start = index.index(bytes.len());
                bytes.splice(start..bytes.len().min(start + length), piece);
            }
            bytes
        });
    prop_oneof![1 => vec(any::<u8>(), 0..64), 4 => damaged]
}

proptest! {
    #![proptest_config(Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn files_never_panic(bytes in bytes()) {
        let _ = load(&bytes);
        let _ = Layer::project("p", &bytes).and_then(|layer| resolve([layer]));
        let _ = Guidelines::parse("g", &bytes).and_then(|rules| resolve([rules.layer()]));
        let files = ["package.json", "a/package.json", "pyproject.toml", "test_a.py", "Makefile"];
        let detected = detect(&|_| Some(bytes.clone()), &files.map(String::from), &[]);
        prop_assert!(resolve([detected.layer()]).is_ok());
    }

    #[test]
    fn values_never_panic(text in r"[-+$0-9.,:dehmswé*/{}\[\]\\ ]{0,24}") {
        let _ = (parse_duration(&text), parse_dollars(&text), globs(&[text]));
    }
}
