//! What the daemon's other clients run on.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::{cached, npm_install, run};

pub fn neovim() -> PathBuf {
    conda_prefix("nvim=0.12.2").join("bin/nvim")
}

/// The folder that holds its `bin`.
pub fn helix() -> PathBuf {
    conda_prefix("helix=25.07.1")
}

/// The folder that holds its `bin`.
pub fn code_server() -> PathBuf {
    conda_prefix("code-server=4.114.0")
}

/// Packages the extension, and returns its folder.
pub fn vscode_extension() -> PathBuf {
    let folder = PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/client/plugins/vscode"));
    let install =
        ["install", "--include=dev", "--include=optional", "--ignore-scripts", "--no-audit"];
    run(Command::new("npm").args(install).current_dir(&folder));
    run(Command::new("npm").args(["run", "package"]).current_dir(&folder));
    folder
}

fn conda_prefix(package: &str) -> PathBuf {
    // A conda prefix holds its own path, so a copy of `target/` needs its own.
    let place = rlctl_protocol::review::sha256(env!("CARGO_TARGET_TMPDIR").as_bytes());
    let folder = cached(&format!("{package} {}", &place[..8]), |folder| {
        let args = ["create", "-qy", "--override-channels", "-c", "conda-forge", package, "-p"];
        run(Command::new("micromamba").args(args).arg(folder.join("prefix")));
    });
    folder.join("prefix")
}

/// A `node_modules` with the version of `vscode-jsonrpc` that the example names.
pub fn jsonrpc_modules() -> PathBuf {
    let manifest = include_str!("../../../client/examples/node/package.json");
    let manifest: Value = serde_json::from_str(manifest).unwrap();
    let version = manifest["dependencies"]["vscode-jsonrpc"].as_str().unwrap();
    let package = format!("vscode-jsonrpc@{version}");
    cached(&package, |folder| npm_install(folder, &package)).join("node_modules")
}

#[test]
fn every_pinned_tool_installs() {
    for path in [neovim(), jsonrpc_modules()] {
        assert!(path.exists(), "{} is missing", path.display());
    }
}
