//! Checks the table of keys against docs/config.md and the engine's types.

use std::path::Path;
use std::{env, fs};

use rlctl_config::{Layer, reference};
use rlctl_engine::{Limits, Policy};
use serde_json::json;

use crate::{load, refusal};

#[test]
fn the_page_is_up_to_date() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/config.md");
    let page = fs::read_to_string(&path).unwrap();
    let start = page.find("<!-- Generated").unwrap();
    let start = start + page[start..].find('\n').unwrap();
    let end = page.find("<!-- End of the generated").unwrap();
    let fresh = format!("{}\n\n{}{}", &page[..start], reference(), &page[end..]);
    if env::var_os("RLCTL_BLESS").is_some_and(|bless| bless == "1") {
        fs::write(&path, &fresh).unwrap();
    } else {
        assert!(page == fresh, "docs/config.md is stale: run this test with RLCTL_BLESS=1");
    }
    let example = fresh.split("```").find_map(|block| block.strip_prefix("toml\n"));
    load(example.unwrap()).unwrap();
}

#[test]
fn every_limit_and_policy_field_has_a_key() {
    for (table, fields) in
        [("limits", json!(Limits::default())), ("policy", json!(Policy::default()))]
    {
        for field in fields.as_object().unwrap().keys() {
            let message = refusal(Layer::flags(&json!({table: {field: []}})));
            assert!(!message.contains("unknown key"), "{message}");
        }
    }
}
