//! Maven and Gradle. Each fetches its dependencies as it builds, so there is no `setup`.

use super::{Toolchain, Tree};

pub(super) fn maven(tree: &Tree) -> Option<Toolchain> {
    let source_file = tree.first_of(&["pom.xml"]).filter(|_| has_tests(tree))?;
    let program = if tree.has("mvnw") { "./mvnw" } else { "mvn" };
    let check = format!("{program} --batch-mode --fail-at-end test");
    Some(Toolchain { source_file: source_file.into(), setup: None, check: Some(check) })
}

/// A project that has both builds would run its tests twice.
pub(super) fn gradle(tree: &Tree) -> Option<Toolchain> {
    gradle_regardless_of_maven(tree).filter(|_| !tree.has("pom.xml"))
}

pub(super) fn gradle_regardless_of_maven(tree: &Tree) -> Option<Toolchain> {
    let manifests = ["settings.gradle.kts", "settings.gradle", "build.gradle.kts", "build.gradle"];
    let source_file = tree.first_of(&manifests).filter(|_| has_tests(tree))?;
    let program = if tree.has("gradlew") { "./gradlew" } else { "gradle" };
    // A daemon that the user's own shell started would outlive the run, and miss its time limit.
    let check = format!("{program} test --continue --no-daemon");
    Some(Toolchain { source_file: source_file.into(), setup: None, check: Some(check) })
}

fn has_tests(tree: &Tree) -> bool {
    let is_source = |path: &&str| {
        [".java", ".kt", ".groovy", ".scala"].iter().any(|extension| path.ends_with(extension))
    };
    tree.files().filter(is_source).any(|path| path.split('/').any(|folder| folder == "test"))
}
