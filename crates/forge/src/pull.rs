//! A pull request (on GitLab, a merge request), and the maturity that it declares.

use rlctl_engine::Maturity;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pull {
    pub number: u64,
    pub url: String,
    pub is_open: bool,
    /// The login of who opened it.
    pub author: Option<String>,
    pub title: String,
    pub description: String,
    pub labels: Vec<String>,
    /// The project that it merges into.
    pub project: String,
    pub base_branch: String,
    /// `None` once the fork is deleted or hidden.
    pub head_project: Option<String>,
    pub head_branch: String,
    pub head_commit: Option<String>,
    /// The ref in `project` that points to the head commit, even if that comes from a fork.
    pub head_ref: String,
    /// The path of `project`, relative to the API's URL.
    pub(crate) api_path: String,
}

impl Pull {
    pub fn is_from_fork(&self) -> bool {
        !self.head_project.as_ref().is_some_and(|head| head.eq_ignore_ascii_case(&self.project))
    }

    /// The maturity that it declares, and where.
    pub fn maturity(&self) -> Option<(Maturity, &'static str)> {
        let is_prototype = |word: &str| maturity(word) == Some(Maturity::Prototype);
        // Labels are often scoped, as in `status: prototype`.
        let mut labels = self.labels.iter().filter_map(|label| label.rsplit([':', '/']).next());
        if let Some(declared) = self.description.lines().find_map(marker) {
            Some((declared, "description"))
        } else if labels.any(is_prototype) {
            Some((Maturity::Prototype, "label"))
        } else {
            tags(&self.title).any(is_prototype).then_some((Maturity::Prototype, "title"))
        }
    }
}

fn maturity(word: &str) -> Option<Maturity> {
    match word.trim().to_lowercase().as_str() {
        "experimental" | "prototype" | "rfc" => Some(Maturity::Prototype),
        "production" => Some(Maturity::Production),
        _ => None,
    }
}

/// `Maturity: prototype` on a line of its own, perhaps in bold or in an HTML comment.
fn marker(line: &str) -> Option<Maturity> {
    let line = line.to_lowercase().replace(['*', '`'], "");
    let line = line.trim().trim_start_matches("<!--").trim_end_matches("-->");
    let (key, value) = line.split_once([':', '='])?;
    maturity(value).filter(|_| key.trim() == "maturity")
}

/// What a title has in brackets, or before its first colon.
fn tags(title: &str) -> impl Iterator<Item = &str> {
    let bracketed = title.split(['[', '(']).skip(1).filter_map(|rest| rest.split_once([']', ')']));
    let draftless = title.strip_prefix("Draft:").unwrap_or(title);
    bracketed.chain(draftless.split_once(':')).map(|(tag, _)| tag)
}
