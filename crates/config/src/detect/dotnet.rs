//! .NET. `dotnet test` restores the packages itself, so there is no `setup`.

use super::{Toolchain, Tree, chain, file_name, quote};

pub(super) fn detect(tree: &Tree) -> Option<Toolchain> {
    let is_test_project = |path: &&str| {
        (path.ends_with(".csproj") || path.ends_with(".fsproj"))
            && file_name(path).to_lowercase().contains("test")
    };
    let test_projects: Vec<_> = tree.files().filter(is_test_project).collect();
    test_projects.first()?;
    let solutions: Vec<_> =
        tree.files().filter(|path| path.ends_with(".sln") || path.ends_with(".slnx")).collect();
    // A solution in a subfolder is a package of its own.
    let targets = match solutions.iter().find(|path| !path.contains('/')) {
        Some(solution) => vec![*solution],
        None if solutions.is_empty() => test_projects,
        None => return None,
    };
    let commands =
        targets.iter().filter_map(|path| Some(format!("dotnet test ./{}", quote(path)?)));
    Some(Toolchain { source_file: (*targets.first()?).into(), setup: None, check: chain(commands) })
}
