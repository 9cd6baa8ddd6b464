use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::thread;

use rlctl_config::{save_project, save_shared};

use crate::{REPO, assert_refused};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn the_rest_of_the_file_is_kept() {
    for (before, after) in [
        ("", "[projects.\"/src/shop\"]\ncheck = \"make\"\n"),
        (
            "[limits]\n# max_cost = 1",
            "[limits]\n# max_cost = 1\n\n[projects.\"/src/shop\"]\ncheck = \"make\"\n",
        ),
        (
            "\u{FEFF}[projects.'/src/shop/']\r\n# Slow.\r\ncheck  = 'x' # why\r\n\r\n[fix]\r\n",
            "\u{FEFF}[projects.'/src/shop/']\r\n# Slow.\r\ncheck  = \"make\" # why\r\n\r\n[fix]\r\n",
        ),
        ("projects = {}\n", "projects = { \"/src/shop\" = { check = \"make\" } }\n"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config.toml");
        fs::write(&path, before).unwrap();
        save_project(&path, Path::new(REPO), &[("check", "make".into())]).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), after);
    }
}

#[test]
fn a_symlink_and_a_mode_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("config.toml");
    let real = folder.path().join("dotfiles/a.toml");
    symlink("dotfiles/a.toml", &link).unwrap();
    save_project(&link, Path::new(REPO), &[("check", false.into())]).unwrap();
    assert_eq!(mode(&real), 0o600);

    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    save_project(&link, Path::new(REPO), &[("setup", false.into())]).unwrap();
    assert!(link.is_symlink());
    assert_eq!(mode(&real), 0o640);
}

#[test]
fn an_invalid_value_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.toml");
    fs::write(&path, "# Ours.").unwrap();
    save_shared(&path, &[("limits.max_rounds", 3.into()), ("check", "make".into())]).unwrap();
    assert_refused(save_shared(&path, &[("deliver", "apply".into())]), "your own config");
    assert_refused(save_project(&path, Path::new(REPO), &[("check", "".into())]), "blank");
    let saved = "# Ours.\ncheck = \"make\"\n\n[limits]\nmax_rounds = 3\n";
    assert_eq!(fs::read_to_string(&path).unwrap(), saved);
}

#[test]
fn concurrent_saves_lose_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("config.toml");
    thread::scope(|scope| {
        for repo in (0..8).map(|n| format!("/src/{n}")) {
            scope.spawn(move || {
                save_project(path, Path::new(&repo), &[("base", "a".into())]).unwrap()
            });
        }
    });
    assert_eq!(fs::read_to_string(path).unwrap().matches("base").count(), 8);
}
