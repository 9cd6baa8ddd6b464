//! A lockfile of each format. Each has `left` 1.0.0 with the checksum `aaaa`, and `right` 2.0.0.

pub const CARGO: &str = r#"version = 4

[[package]]
name = "app"
version = "0.1.0"
dependencies = ["left"]

[[package]]
name = "left"
version = "1.0.0"
source = "registry+https://usual.example"
checksum = "aaaa"

[[package]]
name = "right"
version = "2.0.0"
source = "registry+https://usual.example"
checksum = "bbbb"
"#;

pub const NPM: &str = r#"{"lockfileVersion": 3, "packages": {
"": {"name": "app"},
"node_modules/left": {"version": "1.0.0", "integrity": "aaaa",
  "resolved": "https://usual.example/left/-/left-1.0.0.tgz"},
"node_modules/left/node_modules/@scope/right": {"version": "2.0.0", "integrity": "bbbb",
  "resolved": "https://usual.example/@scope/right/-/right-2.0.0.tgz"}
}}"#;

pub const NPM_1: &str = r#"{"lockfileVersion": 1, "dependencies": {
"right": {"version": "2.0.0", "integrity": "bbbb", "dependencies": {
  "left": {"version": "1.0.0", "integrity": "aaaa"}}}
}}"#;

pub const PNPM: &str = "lockfileVersion: '9.0'
importers:
  .:
    dependencies:
      right: {specifier: ^2, version: 2.0.0(peer@3.0.0)}
packages:
  left@1.0.0:
    resolution: {integrity: aaaa}
  right@2.0.0:
    resolution: {integrity: bbbb}
snapshots:
  left@1.0.0: {}
  right@2.0.0(peer@3.0.0):
    dependencies: {peer: 3.0.0}
";

pub const PNPM_6: &str = "lockfileVersion: '6.0'
packages:
  /left@1.0.0:
    resolution: {integrity: aaaa}
  /right@2.0.0(peer@3.0.0):
    resolution: {integrity: bbbb}
";

pub const YARN_1: &str = r#"# yarn lockfile v1

left@^1, "left@>= 1":
  version "1.0.0"
  resolved "https://usual.example/left/-/left-1.0.0.tgz#cccc"
  integrity aaaa
  dependencies:
    right "^2"

right@^2:
  version "2.0.0"
  resolved "https://usual.example/right/-/right-2.0.0.tgz#bbbb"
"#;

pub const YARN_BERRY: &str = r#"__metadata:
  version: 8

"left@npm:^1":
  version: 1.0.0
  resolution: "left@npm:1.0.0"
  checksum: aaaa

"right@npm:^2":
  version: 2.0.0
  resolution: "right@npm:2.0.0"
"#;

pub const POETRY: &str = r#"[[package]]
name = "left"
version = "1.0.0"
files = [{file = "left-1.0.0.tar.gz", hash = "aaaa"}]

[[package]]
name = "right"
version = "2.0.0"

[metadata]
lock-version = "2.0"
"#;

pub const OLD_PDM: &str = r#"[[package]]
name = "left"
version = "1.0.0"

[[package]]
name = "right"
version = "2.0.0"

[metadata.files]
"left 1.0.0" = [{url = "https://files.example/left-1.0.0.tar.gz", hash = "aaaa"}]
"right 2.0.0" = [{url = "https://files.example/right-2.0.0.tar.gz", hash = "bbbb"}]
"#;

pub const UV: &str = r#"version = 1

[[package]]
name = "left"
version = "1.0.0"
source = { registry = "https://usual.example" }
wheels = [{ url = "https://files.example/ab/left-1.0.0-py3-none-any.whl", hash = "aaaa" }]

[[package]]
name = "right"
version = "2.0.0"
source = { registry = "https://usual.example" }
sdist = { url = "https://files.example/cd/right-2.0.0.tar.gz", hash = "bbbb" }
"#;

pub const PIPENV: &str = r#"{
"_meta": {"sources": [{"name": "main", "url": "https://usual.example"}]},
"default": {"left": {"version": "==1.0.0", "hashes": ["aaaa"], "index": "main"}},
"develop": {"right": {"version": "==2.0.0", "hashes": ["bbbb"]}}
}"#;

pub const COMPOSER: &str = r#"{"content-hash": "cccc",
"packages": [{"name": "left", "version": "1.0.0", "type": "library",
  "dist": {"url": "https://usual.example/left/zipball/aaaa", "reference": "aaaa"}}],
"packages-dev": [{"name": "right", "version": "2.0.0",
  "dist": {"url": "https://usual.example/right/zipball/bbbb", "reference": "bbbb"}}]
}"#;

pub const BUNDLER: &str = "GEM
  remote: https://usual.example/
  specs:
    left (1.0.0)
      right (>= 2)
    right (2.0.0)

DEPENDENCIES
  left

CHECKSUMS
  left (1.0.0) sha256=aaaa
";

pub const GO: &str = "left v1.0.0 h1:aaaa\nright v2.0.0 h1:bbbb\n";

pub const ALL: [(&str, &str); 16] = [
    ("Cargo.lock", CARGO),
    ("package-lock.json", NPM),
    ("web/package-lock.json", NPM_1),
    ("npm-shrinkwrap.json", NPM),
    ("pnpm-lock.yaml", PNPM),
    ("web/pnpm-lock.yaml", PNPM_6),
    ("yarn.lock", YARN_1),
    ("web/yarn.lock", YARN_BERRY),
    ("poetry.lock", POETRY),
    ("pdm.lock", POETRY),
    ("old/pdm.lock", OLD_PDM),
    ("uv.lock", UV),
    ("Pipfile.lock", PIPENV),
    ("composer.lock", COMPOSER),
    ("Gemfile.lock", BUNDLER),
    ("go.sum", GO),
];
