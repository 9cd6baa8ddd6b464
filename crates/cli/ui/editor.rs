//! Opens a finding's file in the user's editor.

use std::path::Path;
use std::process::Command;

use rlctl_protocol::Env;

use super::message::Place;
use crate::{Result, failed, invalid, show};

pub fn command(env: &Env, Place { checkout, file, line, .. }: &Place) -> Result<Command> {
    // An agent supplied the path, so it may point outside the checkout.
    let path = Path::new(checkout).join(file).canonicalize().ok();
    let path = path.filter(|path| path.starts_with(checkout) && path.is_file());
    let path = path.ok_or_else(|| {
        invalid(format!("{checkout} has no file {file}"))
            .hint("if the loop added it, apply the loop first")
    })?;
    let named = ["VISUAL", "EDITOR"].iter().filter_map(|name| env.get(*name));
    let editor = named.map(|editor| editor.trim()).find(|name| !name.is_empty()).unwrap_or("vi");

    // As git does it, so that the variable may hold arguments.
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("{editor} \"$@\""), editor]).current_dir(checkout);
    command.args(arguments(editor, &path.to_string_lossy(), *line));
    Ok(command)
}

fn arguments(editor: &str, path: &str, line: Option<u32>) -> Vec<String> {
    let Some(line) = line else { return vec![path.into()] };
    let words = shlex::split(editor).unwrap_or_default();
    match words.first().map(|program| show::folder(program)) {
        Some("code" | "codium" | "cursor") => vec!["--goto".into(), format!("{path}:{line}")],
        Some("hx" | "subl" | "zed") => vec![format!("{path}:{line}")],
        _ => vec![format!("+{line}"), path.into()],
    }
}

pub fn run(mut command: Command) -> Result<()> {
    let cause = match command.status() {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    Err(failed(format!("the editor failed ({cause})")).hint("name one in $EDITOR"))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_file_of_the_checkout_is_opened() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let checkout = root.join("repo");
        fs::create_dir(&checkout).unwrap();
        fs::write(checkout.join("-c $(x)"), "").unwrap();
        fs::write(root.join("outside"), "").unwrap();
        std::os::unix::fs::symlink("../outside", checkout.join("link")).unwrap();

        let checkout = checkout.to_str().unwrap();
        let env = Env::from([("EDITOR".into(), "/opt/code -w".into())]);
        let open = |file: &str| {
            let checkout = checkout.into();
            let file = file.into();
            let place = Place { checkout, branch: None, file, line: Some(3), unapplied: None };
            command(&env, &place)
        };
        for file in ["../outside", root.join("outside").to_str().unwrap(), "link", "gone", "."] {
            assert!(open(file).is_err(), "{file}");
        }
        let command = open("-c $(x)").unwrap();
        let last: Vec<_> = command.get_args().skip(3).collect();
        assert_eq!(last, ["--goto", &format!("{checkout}/-c $(x):3")]);
    }
}
