//! GitLab. Projects are addressed by id where possible, because GitLab does not redirect write
//! requests for a renamed project.

mod jobs;
mod threads;

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use crate::http::{Http, escaped};
use crate::{Body, Comment, Error, Forge, Pull, Result};

pub(crate) struct GitLab(pub Http);

#[derive(Clone, Deserialize)]
struct Project {
    id: u64,
    path_with_namespace: String,
    forked_from_project: Option<Box<Project>>,
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    web_url: String,
    state: String,
    author: Option<Author>,
    title: String,
    description: Option<String>,
    #[serde(default)]
    labels: Vec<String>,
    sha: Option<String>,
    source_branch: String,
    source_project_id: Option<u64>,
    target_branch: String,
}

#[derive(Deserialize)]
struct Author {
    id: u64,
    username: String,
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    author: Option<User>,
    body: String,
    #[serde(default)]
    system: bool,
}

#[derive(Deserialize)]
struct User {
    id: u64,
}

impl GitLab {
    fn project(&self, name: &str) -> Result<Project> {
        self.0.get(self.0.url(&format!("/projects/{}", escaped(name)), &[]))
    }

    fn find_open_request(
        &self,
        target: &Project,
        head: &Project,
        branch: &str,
    ) -> Result<Option<Pull>> {
        let query = [("state", "opened"), ("source_branch", branch)];
        let url = self.0.url(&format!("/projects/{}/merge_requests", target.id), &query);
        // The filter also matches every fork's branch of that name.
        let is_ours = |request: &MergeRequest| {
            request.source_branch == branch && request.source_project_id == Some(head.id)
        };
        Ok(self
            .0
            .list(url, is_ours)?
            .into_iter()
            .next()
            .map(|request| request.into_pull(target, Some(head))))
    }
}

impl Forge for GitLab {
    fn find(&self, head: &str, branch: &str, others: &[&str]) -> Result<Option<Pull>> {
        let head = self.project(head)?;
        let own: Vec<_> = head.forked_from_project.as_deref().into_iter().chain([&head]).collect();
        for target in &own {
            if let found @ Some(_) = self.find_open_request(target, &head, branch)? {
                return Ok(found);
            }
        }
        for name in others {
            if own.iter().any(|project| project.path_with_namespace.eq_ignore_ascii_case(name)) {
                continue;
            }
            match self
                .project(name)
                .and_then(|target| self.find_open_request(&target, &head, branch))
            {
                Ok(None) => {}
                Err(error) if error.is_inaccessible() => {}
                result => return result,
            }
        }
        Ok(None)
    }

    fn pull(&self, project: &str, number: u64) -> Result<Pull> {
        let target = self.project(project)?;
        let path = format!("/projects/{}/merge_requests/{number}", target.id);
        let request: MergeRequest = self.0.get(self.0.url(&path, &[]))?;
        let source = match request.source_project_id {
            None => None,
            Some(id) if id == target.id => Some(target.clone()),
            Some(id) => match self.project(&id.to_string()) {
                Err(Error::NotFound { .. } | Error::NoToken { .. }) => None,
                source => Some(source?),
            },
        };
        Ok(request.into_pull(&target, source.as_ref()))
    }

    fn viewer(&self) -> Result<Option<u64>> {
        self.0.require_token()?;
        match self.0.get::<User>(self.0.url("/user", &[])) {
            Err(error) if error.is_inaccessible() => Ok(None),
            user => Ok(Some(user?.id)),
        }
    }

    fn marked(&self, pull: &Pull, marker: &str) -> Result<Vec<Comment>> {
        let url = self
            .0
            .url(&request_path(pull, "/notes"), &[("order_by", "created_at"), ("sort", "asc")]);
        let notes =
            self.0.list(url, |note: &Note| !note.system && note.body.starts_with(marker))?;
        Ok(notes.into_iter().map(|note| note.into_comment(pull)).collect())
    }

    fn write(&self, pull: &Pull, replacing: Option<u64>, body: &Body) -> Result<Comment> {
        let (method, path) = match replacing {
            Some(id) => (Method::PUT, request_path(pull, &format!("/notes/{id}"))),
            None => (Method::POST, request_path(pull, "/notes")),
        };
        let body = json!({"body": body.as_str()});
        Ok(self.0.send::<Note>(method, self.0.url(&path, &[]), &body)?.into_comment(pull))
    }

    fn delete(&self, pull: &Pull, id: u64) -> Result<()> {
        self.0
            .command(Method::DELETE, self.0.url(&request_path(pull, &format!("/notes/{id}")), &[]))
    }

    fn back_off(&self, tries: u32) -> bool {
        self.0.back_off(tries)
    }
}

impl MergeRequest {
    fn into_pull(self, target: &Project, source: Option<&Project>) -> Pull {
        Pull {
            number: self.iid,
            url: self.web_url,
            is_open: self.state == "opened",
            author: self.author.map(|author| author.username),
            title: self.title,
            description: self.description.unwrap_or_default(),
            labels: self.labels,
            project: target.path_with_namespace.clone(),
            base_branch: self.target_branch,
            head_project: source.map(|source| source.path_with_namespace.clone()),
            head_branch: self.source_branch,
            head_commit: self.sha,
            head_ref: format!("refs/merge-requests/{}/head", self.iid),
            api_path: format!("/projects/{}", target.id),
        }
    }
}

impl Note {
    fn into_comment(self, pull: &Pull) -> Comment {
        let url = format!("{}#note_{}", pull.url, self.id);
        Comment { id: self.id, author: self.author.map(|user| user.id), body: self.body, url }
    }
}

/// The API path of the merge request, followed by `rest`.
fn request_path(pull: &Pull, rest: &str) -> String {
    format!("{}/merge_requests/{}{rest}", pull.api_path, pull.number)
}
