//! The generated parts of the docs. `RLCTL_BLESS=1` rewrites them.

use std::path::Path;

use serde_json::Value;

use crate::world::World;
use crate::world::rpc::Rpc;

/// Compares a file with `fresh`: the part between its markers, or all of it if it has none.
#[track_caller]
fn is_current(file: &str, fresh: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    let old = std::fs::read_to_string(&path).unwrap_or_default();
    let new = match old.find("<!-- Generated").zip(old.find("<!-- End of the generated")) {
        Some((start, end)) => {
            let start = start + old[start..].find('\n').unwrap();
            format!("{}\n\n{fresh}{}", &old[..start], &old[end..])
        }
        None => fresh.into(),
    };
    if std::env::var_os("RLCTL_BLESS").is_some_and(|bless| bless == "1") {
        std::fs::write(path, new).unwrap();
    } else {
        assert!(old == new, "{file} is stale: run this test with RLCTL_BLESS=1");
    }
}

#[test]
fn the_page_of_commands_is_current() {
    fn section(world: &World, path: &[&str], page: &mut String) {
        let help = world.rlctl(&[path, &["-h"]].concat()).exits(0).stdout;
        let paragraphs = help.trim_end().split("\n\n");
        let lists_commands = |text: &&str| text.to_lowercase().contains("commands:\n");
        let commands: Vec<_> = paragraphs.clone().filter(lists_commands).collect();
        let names = commands.iter().flat_map(|list| list.lines()).filter_map(|line| {
            line.strip_prefix("  ")?.split(' ').next().filter(|name| !matches!(*name, "" | "help"))
        });
        if commands.is_empty() || path == ["gate"] {
            let long = world.rlctl(&[path, &["--help"]].concat()).stdout;
            let about = long.split("\n\nUsage:").next().unwrap();
            let about = about
                .split_once("\n\n")
                .map_or(format!("{about}."), |(a, b)| format!("{a}.\n\n{b}"));
            let own =
                |text: &&str| !text.starts_with("Global options:") && text.trim() != "Options:";
            let usage: Vec<_> = paragraphs.skip(1).collect();
            let usage = usage.join("\n\n");
            let usage = usage.lines().filter(|line| !line.contains("-h, --help"));
            let usage = usage.collect::<Vec<_>>().join("\n");
            let usage = usage.split("\n\n").filter(own).collect::<Vec<_>>().join("\n\n");
            *page +=
                &format!("### `rlctl {}`\n\n{about}\n\n```text\n{usage}\n```\n\n", path.join(" "));
        }
        for name in names {
            section(world, &[path, &[name]].concat(), page);
        }
    }
    let mut page = String::new();
    section(&World::new(), &[], &mut page);
    assert!(page.contains("### `rlctl daemon stop`") && page.contains("--max-cost"), "{page}");
    is_current("docs/commands.md", &page);
}

#[test]
fn the_page_of_methods_and_the_openrpc_document_are_current() {
    let world = World::new();
    let mut rpc = Rpc::connect(&world);
    let document = rpc.call("rpc.discover", Value::Null)["result"].take();
    is_current("docs/openrpc.json", &format!("{document:#}\n"));

    let mut table = "| Method | Params | Result | Does |\n|---|---|---|---|\n".to_owned();
    for method in document["methods"].as_array().unwrap() {
        let text = |value: &Value| value.as_str().unwrap_or_default().replace('\n', " ");
        let param = |param: &Value| {
            format!(
                "`{}`{}",
                text(&param["name"]),
                if param["required"] == true { "" } else { "?" }
            )
        };
        let params: Vec<_> = method["params"].as_array().unwrap().iter().map(param).collect();
        let schema = &method["result"]["schema"];
        let result = text(schema.get("$ref").unwrap_or(&schema["type"]));
        let (name, result) = (text(&method["name"]), result.rsplit('/').next().unwrap());
        let does = text(&method["description"]);
        table += &format!("| `{name}` | {} | {result} | {does} |\n", params.join(", "));

        // Every method that is described is served.
        let reply = rpc.call(&name, serde_json::json!({"unknown": 1}));
        assert_eq!(reply["error"]["code"], -32602, "{name}");
    }
    is_current("docs/rpc.md", &(table + "\n"));
}

#[test]
fn the_schema_of_a_reviews_envelope_is_current() {
    let schema = rlctl_protocol::review::Envelope::schema();
    is_current("docs/review.schema.json", &format!("{schema:#}\n"));
}
