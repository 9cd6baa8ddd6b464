//! The files as the user sees them: the editor's text if one is open, and otherwise the disk's.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gen_lsp_types::Uri;

use super::lines::lines;

#[derive(Default)]
pub struct Documents {
    /// By the file's real path.
    open: BTreeMap<PathBuf, Document>,
}

struct Document {
    /// As the editor spells it, which may be through a link.
    uri: Uri,
    text: String,
    has_changed_since_save: bool,
}

impl Documents {
    pub fn open(&mut self, uri: Uri, text: String) {
        if let Some(path) = real_path(&uri) {
            self.open.insert(path, Document { uri, text, has_changed_since_save: false });
        }
    }

    pub fn change(&mut self, uri: &Uri, text: String) {
        if let Some(document) = self.find(uri) {
            document.text = text;
            document.has_changed_since_save = true;
        }
    }

    pub fn save(&mut self, uri: &Uri) {
        if let Some(document) = self.find(uri) {
            document.has_changed_since_save = false;
        }
    }

    pub fn close(&mut self, uri: &Uri) {
        self.open.retain(|_, document| document.uri != *uri);
    }

    /// The file's address and text. `path` must be a real path.
    pub fn get(&self, path: &Path) -> Option<(Uri, Cow<'_, str>)> {
        match self.open.get(path) {
            Some(document) => Some((document.uri.clone(), document.text.as_str().into())),
            None => Some((Uri::from_file_path(path).ok()?, read(path)?.into())),
        }
    }

    /// The files in `folder` that have unsaved changes, as paths from there.
    pub fn unsaved(&self, folder: &Path) -> Vec<String> {
        // An editor reports it as a change when it reads a file again.
        let is_unsaved = |(path, document): &(&PathBuf, &Document)| {
            document.has_changed_since_save
                && read(path).is_none_or(|saved| lines(&saved) != lines(&document.text))
        };
        let paths = self.open.iter().filter(is_unsaved).map(|(path, _)| path);
        paths
            .filter_map(|path| Some(path.strip_prefix(folder).ok()?.display().to_string()))
            .collect()
    }

    fn find(&mut self, uri: &Uri) -> Option<&mut Document> {
        self.open.values_mut().find(|document| document.uri == *uri)
    }
}

pub fn real_path(uri: &Uri) -> Option<PathBuf> {
    let path = uri.to_file_path().ok()?;
    Some(path.canonicalize().unwrap_or(path))
}

fn read(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}
