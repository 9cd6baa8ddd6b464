//! The user's own config file, with its `[projects."PATH"]` tables.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::keys::{Key, path};
use crate::layer::{Entry, Source};
use crate::tree::{self, Content, Node};
use crate::{Error, Layer, Problem, Resolved, decode, resolve};

/// The settings for `repo` from the user's file alone, which no branch can edit.
pub fn user_settings(path: &Path, repo: Option<&Path>) -> Result<Resolved, Error> {
    let (top, for_repo) = Layer::user(path, repo)?;
    resolve([top, for_repo])
}

impl Layer {
    /// Reads the user's file: its top level, and its `[projects."PATH"]` table for `repo`.
    ///
    /// An absent file is empty. Every project's table is validated, whether it matches or not.
    pub fn user(path: &Path, repo: Option<&Path>) -> Result<(Self, Self), Error> {
        let name = path.display().to_string();
        let file = UserFile::parse(&name, &decode(&name, &read_if_present(path)?)?)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut project = Self::default();
        for (key, layer) in file.projects {
            if repo.is_some_and(|repo| is_path_of_repo(&key, repo)) {
                project.entries.append(&mut layer.read_prompts(folder)?.entries);
            }
        }
        Ok((file.top.read_prompts(folder)?, project))
    }

    /// Turns each `prompt_file` into a `prompt`.
    fn read_prompts(&self, folder: &Path) -> Result<Self, Error> {
        let read = |entry: &Entry| {
            let prompt = path(&[&entry.path[0], "prompt"]);
            let (Some(key), "ROLE.prompt_file") = (Key::find(&prompt), entry.key.name) else {
                return Ok(entry.clone());
            };
            if self.sets(&prompt) {
                let problem = Problem::new("`prompt` is set too").hint("keep one of the two");
                return Err(entry.bad_value(problem));
            }
            let file = folder.join(expand_home(entry.value.as_str().unwrap_or_default().trim()));
            let name = file.display().to_string();
            let bytes = fs::read(&file).map_err(|error| {
                let problem = Problem::new(format!("cannot read {name}: {error}"));
                entry.bad_value(problem.hint("a relative path starts at the config file's folder"))
            })?;
            Ok(Entry { key, path: prompt, value: decode(&name, &bytes)?.into(), ..entry.clone() })
        };
        Ok(Self { entries: self.entries.iter().map(read).collect::<Result<_, _>>()? })
    }
}

pub(crate) struct UserFile {
    top: Layer,
    /// By `PATH`, in the file's order.
    projects: Vec<(String, Layer)>,
}

impl UserFile {
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        let (projects, top): (Vec<_>, Vec<_>) =
            tree::from_toml(name, text)?.into_iter().partition(|node| node.name == "projects");
        let mut file = Self { top: Layer::read(Source::User, &[], &top)?, projects: Vec::new() };
        for node in &projects {
            for project in table(node)? {
                let key = &project.name;
                if !(Path::new(key).is_absolute() || Path::new(key).starts_with("~")) {
                    return Err(not_a_project(project));
                }
                let layer = Layer::read(Source::UserProject, &[], table(project)?)?;
                file.projects.push((key.clone(), layer));
            }
        }
        Ok(file)
    }
}

/// Whether the `PATH` of a project's table is `repo`.
pub(crate) fn is_path_of_repo(key: &str, repo: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    real(&expand_home(key)) == real(repo)
}

pub(crate) fn read_if_present(path: &Path) -> Result<Vec<u8>, Error> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        result => result.map_err(|source| Error::Read { path: path.into(), source }),
    }
}

fn expand_home(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

fn table(node: &Node) -> Result<&[Node], Error> {
    match &node.content {
        Content::Table(nodes) => Ok(nodes),
        Content::Value(_) => Err(not_a_project(node)),
    }
}

fn not_a_project(node: &Node) -> Error {
    Problem::new(format!("{:?} is not a table named by a repository's full path", node.name))
        .hint(r#"write it like [projects."~/src/shop"]"#)
        .at(node.origin.clone())
}
