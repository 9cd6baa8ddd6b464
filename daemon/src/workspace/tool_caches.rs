//! Folders that tools rebuild from the sources, and that any run of the tests writes to.

use std::path::Path;

const NAMES: [&str; 7] =
    [".cache", ".gradle", ".turbo", ".vite", ".vite-temp", ".vitest", "__pycache__"];

/// uv tags a virtualenv as a cache too, but it is not one here: its packages affect the tests.
pub(crate) fn is_tool_cache(path: &Path) -> bool {
    let has = |name| path.join(name).exists();
    path.is_dir()
        && (NAMES.iter().any(|name| path.ends_with(name))
            || (has("CACHEDIR.TAG") && !has("pyvenv.cfg")))
}
