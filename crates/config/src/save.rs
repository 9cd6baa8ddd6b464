//! Writes settings into a file that a person also edits.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item, Key, Table, TableLike, Value};

use crate::tree::parse_toml;
use crate::user::{UserFile, is_path_of_repo, read_if_present};
use crate::{Error, Layer, decode};

const BOM: &str = "\u{FEFF}";

/// Sets dotted keys under `[projects."PATH"]` of the user's file, making either if need be.
///
/// Comments, layout, mode and a symlink are kept. The file is replaced atomically, and only by
/// one that is valid.
pub fn save_project(
    user_config: &Path,
    repo: &Path,
    values: &[(impl AsRef<str>, Value)],
) -> Result<(), Error> {
    let Some(repo_name) = repo.to_str() else {
        let source = io::Error::other(format!("{} is not UTF-8, which TOML needs", repo.display()));
        return Err(Error::Write { path: user_config.into(), source });
    };
    // Private, since the user's file is where an agent's secrets go.
    rewrite(user_config, 0o600, |name, text| {
        UserFile::parse(name, text)?;
        let mut document = parse_toml(name, text)?.into_mut();
        let projects = document.get("projects").and_then(Item::as_table_like);
        let keys = projects.into_iter().flat_map(|projects| projects.iter().map(|(key, _)| key));
        let key = keys.filter(|key| is_path_of_repo(key, repo)).last().map(String::from);
        if key.is_none() {
            document = with_project(text, repo_name).unwrap_or(document);
        }
        let projects = subtable(document.as_table_mut(), "projects");
        set_all(subtable(projects, key.as_deref().unwrap_or(repo_name)), values);
        let text = document.to_string();
        UserFile::parse(name, &text)?;
        Ok(text)
    })
}

/// Sets dotted keys in a project's `.review-loop/config.toml`, as [`save_project`] does.
pub fn save_shared(
    project_config: &Path,
    values: &[(impl AsRef<str>, Value)],
) -> Result<(), Error> {
    rewrite(project_config, 0o644, |name, text| {
        Layer::project(name, text.as_bytes())?;
        let mut document = parse_toml(name, text)?.into_mut();
        // In a file with only comments, toml_edit would put the new keys above the comments.
        let mut heading = String::new();
        if document.is_empty() {
            heading = text.lines().flat_map(|line| [line, "\n"]).collect();
            document = DocumentMut::new();
        }
        set_all(document.as_table_mut(), values);
        let text = format!("{heading}{document}");
        Layer::project(name, text.as_bytes())?;
        Ok(text)
    })
}

/// Appends the header as text, which leaves closing comments with the table that they are about.
/// `None` if `projects` is an inline table, which a header cannot extend.
fn with_project(text: &str, repo: &str) -> Option<DocumentMut> {
    let gap = match text {
        _ if text.is_empty() || text.ends_with("\n\n") => "",
        _ if text.ends_with('\n') => "\n",
        _ => "\n\n",
    };
    format!("{text}{gap}[projects.{}]\n", Key::new(repo)).parse().ok()
}

fn set_all(table: &mut dyn TableLike, values: &[(impl AsRef<str>, Value)]) {
    for (key, value) in values {
        set(table, &Key::parse(key.as_ref()).unwrap_or_default(), value.clone());
    }
}

fn set(table: &mut dyn TableLike, path: &[Key], mut value: Value) {
    match path {
        [] => {}
        [key] => match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            None => drop(table.insert(key, Item::Value(value))),
        },
        [name, rest @ ..] => set(subtable(table, name), rest, value),
    }
}

fn subtable<'a>(parent: &'a mut dyn TableLike, name: &str) -> &'a mut dyn TableLike {
    if !parent.get(name).is_some_and(Item::is_table_like) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(name, Item::Table(table));
    }
    parent.get_mut(name).and_then(Item::as_table_like_mut).expect("found or inserted above")
}

/// Replaces the file's text with `edit(name, text)`. A new file gets `mode`.
fn rewrite(
    path: &Path,
    mode: u32,
    edit: impl FnOnce(&str, &str) -> Result<String, Error>,
) -> Result<(), Error> {
    let failed = |source| Error::Write { path: path.into(), source };
    let target = follow_links(path).map_err(failed)?;
    let folder = target.parent().unwrap_or(&target);
    fs::create_dir_all(folder).map_err(failed)?;
    // Keeps two saves from losing each other's keys. The lock is on the folder because the file
    // is replaced, and it is optional because some network file systems have none.
    let _lock = File::open(folder).and_then(|folder| folder.lock().map(|()| folder));

    let name = path.display().to_string();
    let old = read_if_present(&target)?;
    let mut text = edit(&name, &decode(&name, &old)?)?;
    if old.contains(&b'\r') {
        text = text.replace('\n', "\r\n");
    }
    if old.starts_with(BOM.as_bytes()) {
        text.insert_str(0, BOM);
    }
    let permissions =
        fs::metadata(&target).map_or(Permissions::from_mode(mode), |m| m.permissions());
    let replace = || {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().set_permissions(permissions)?;
        file.as_file().sync_all()?;
        file.persist(&target)?;
        Ok(())
    };
    replace().map_err(failed)
}

/// The file that a write to `path` reaches. Unlike with `canonicalize`, it need not exist.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    // Linux has the same limit on symlinks.
    for _ in 0..40 {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}
