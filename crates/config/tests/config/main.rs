#![allow(clippy::unwrap_used, reason = "clippy does not count helper functions as tests")]

mod arbitrary;
mod commands;
mod conventions;
mod detect;
mod files;
mod guidelines;
mod layers;
mod reference;
mod save;
mod values;

use std::fmt::Debug;
use std::fs;
use std::path::Path;

use rlctl_config::{Error, Layer, Resolved, resolve};
use serde_json::Value as Json;

const SAMPLE: &str = include_str!("sample.toml");
const REPO: &str = "/src/shop";

/// The two layers of a user's file, for [`REPO`].
fn user(bytes: impl AsRef<[u8]>) -> Result<(Layer, Layer), Error> {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("config.toml");
    fs::write(&path, bytes).unwrap();
    Layer::user(&path, Some(Path::new(REPO)))
}

fn load(bytes: impl AsRef<[u8]>) -> Result<Resolved, Error> {
    resolve(<[Layer; 2]>::from(user(bytes)?))
}

fn project(text: &str) -> Layer {
    Layer::project("project.toml", text.as_bytes()).unwrap()
}

fn value<'a>(resolved: &'a Resolved, key: &str) -> &'a Json {
    &resolved.values.iter().find(|value| value.key == key).unwrap().value
}

/// The cause and the hint.
#[track_caller]
fn refusal(result: Result<impl Debug, Error>) -> String {
    let error = result.unwrap_err();
    format!("{error} | {}", error.hint().unwrap_or_default())
}

#[track_caller]
fn assert_refused(result: Result<impl Debug, Error>, expected: &str) {
    let message = refusal(result);
    assert!(message.contains(expected), "expected {expected:?} in {message:?}");
}
