//! GitHub, and its Enterprise editions.

mod jobs;
mod threads;

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use crate::http::{Http, escaped, if_accessible};
use crate::{Body, Comment, Forge, Pull, Result};

pub(crate) struct GitHub(pub Http);

#[derive(Deserialize)]
struct Repository {
    full_name: String,
    parent: Option<Box<Repository>>,
}

#[derive(Deserialize)]
struct PullRequest {
    number: u64,
    html_url: String,
    state: String,
    user: Option<Author>,
    title: String,
    body: Option<String>,
    #[serde(default)]
    labels: Vec<Label>,
    head: Side,
    base: Side,
}

#[derive(Deserialize)]
struct Author {
    login: String,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
struct Side {
    #[serde(rename = "ref")]
    branch: String,
    sha: Option<String>,
    repo: Option<Repository>,
}

#[derive(Deserialize)]
struct IssueComment {
    id: u64,
    user: Option<User>,
    body: Option<String>,
    html_url: String,
}

#[derive(Deserialize)]
struct User {
    id: u64,
}

impl Forge for GitHub {
    fn find(&self, head: &str, branch: &str, others: &[&str]) -> Result<Option<Pull>> {
        // Look up the current name: a remote's URL still works after a rename, but the `head`
        // filter does not.
        let head: Repository = self.0.get(self.0.url(&repository(head), &[]))?;
        let owner = head.full_name.split('/').next().unwrap_or_default();
        let query = [("state", "open"), ("head", &format!("{owner}:{branch}"))];
        let is_ours = |pull: &PullRequest| {
            pull.head.branch == branch
                && pull.head.repo.as_ref().is_some_and(|repo| repo.full_name == head.full_name)
        };
        let own = head.parent.as_deref().into_iter().chain([&head]).map(|repo| &*repo.full_name);
        let mut asked: Vec<&str> = Vec::new();
        for base in own.chain(others.iter().copied()) {
            if asked.iter().any(|name| base.eq_ignore_ascii_case(name)) {
                continue;
            }
            asked.push(base);
            let url = self.0.url(&format!("{}/pulls", repository(base)), &query);
            match self.0.list(url, is_ours).map(|found| found.into_iter().next()) {
                Ok(Some(pull)) => return Ok(Some(pull.into_pull(base))),
                Err(error) if !error.is_inaccessible() || base == head.full_name => {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn pull(&self, project: &str, number: u64) -> Result<Pull> {
        let url = self.0.url(&format!("{}/pulls/{number}", repository(project)), &[]);
        Ok(self.0.get::<PullRequest>(url)?.into_pull(project))
    }

    fn viewer(&self) -> Result<Option<u64>> {
        self.0.require_token()?;
        match self.0.get::<User>(self.0.url("/user", &[])) {
            // An App's token, such as that of Actions, has no `/user`.
            Err(error) if error.is_inaccessible() => {}
            user => return Ok(Some(user?.id)),
        }
        let query = include_str!("viewer.graphql");
        Ok(if_accessible(self.0.graphql(query, json!({}), "/viewer/databaseId"))?.flatten())
    }

    fn marked(&self, pull: &Pull, marker: &str) -> Result<Vec<Comment>> {
        let url = self.0.url(&format!("{}/issues/{}/comments", pull.api_path, pull.number), &[]);
        let is_marked = |comment: &IssueComment| {
            comment.body.as_ref().is_some_and(|body| body.starts_with(marker))
        };
        Ok(self.0.list(url, is_marked)?.into_iter().map(Into::into).collect())
    }

    fn write(&self, pull: &Pull, replacing: Option<u64>, body: &Body) -> Result<Comment> {
        let (method, path) = match replacing {
            Some(id) => (Method::PATCH, format!("{}/issues/comments/{id}", pull.api_path)),
            None => (Method::POST, format!("{}/issues/{}/comments", pull.api_path, pull.number)),
        };
        let body = json!({"body": body.as_str()});
        self.0.send::<IssueComment>(method, self.0.url(&path, &[]), &body).map(Into::into)
    }

    fn delete(&self, pull: &Pull, id: u64) -> Result<()> {
        self.0.command(
            Method::DELETE,
            self.0.url(&format!("{}/issues/comments/{id}", pull.api_path), &[]),
        )
    }

    fn back_off(&self, tries: u32) -> bool {
        self.0.back_off(tries)
    }
}

impl PullRequest {
    fn into_pull(self, asked: &str) -> Pull {
        let project = self.base.repo.map_or_else(|| asked.into(), |repo| repo.full_name);
        Pull {
            number: self.number,
            url: self.html_url,
            is_open: self.state == "open",
            author: self.user.map(|user| user.login),
            title: self.title,
            description: self.body.unwrap_or_default(),
            labels: self.labels.into_iter().map(|label| label.name).collect(),
            base_branch: self.base.branch,
            head_project: self.head.repo.map(|repo| repo.full_name),
            head_branch: self.head.branch,
            head_commit: self.head.sha,
            head_ref: format!("refs/pull/{}/head", self.number),
            api_path: repository(&project),
            project,
        }
    }
}

impl From<IssueComment> for Comment {
    fn from(IssueComment { id, user, body, html_url }: IssueComment) -> Self {
        Self { id, author: user.map(|user| user.id), body: body.unwrap_or_default(), url: html_url }
    }
}

fn repository(project: &str) -> String {
    format!("/repos/{}", project.split('/').map(escaped).collect::<Vec<_>>().join("/"))
}
