//! GitLab's review threads, which its API calls discussions.

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Author, GitLab, request_path};
use crate::http::{escaped, if_accessible};
use crate::{
    Account, Body, Forge, InlineComment, Pull, Result, Standing, Thread, ThreadComment, Threads,
};

/// The access level of a Developer, who may push.
const DEVELOPER: u32 = 30;

#[derive(Deserialize)]
struct Discussion {
    id: String,
    notes: Vec<Note>,
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    author: Option<Author>,
    body: String,
    #[serde(default)]
    system: bool,
    #[serde(default)]
    resolvable: bool,
    resolved: Option<bool>,
    position: Option<Position>,
}

#[derive(Clone, Default, Deserialize)]
struct Position {
    head_sha: Option<String>,
    new_path: Option<String>,
    new_line: Option<u32>,
}

#[derive(Deserialize)]
struct Member {
    access_level: u32,
}

#[derive(Deserialize)]
struct Profile {
    #[serde(default)]
    bot: bool,
}

#[derive(Deserialize)]
struct Versioned {
    /// The three commits that a position in the diff has to name.
    diff_refs: serde_json::Map<String, Value>,
}

impl Threads for GitLab {
    fn threads(&self, pull: &Pull) -> Result<Vec<Thread>> {
        let viewer = self.viewer()?;
        let url = self.0.url(&request_path(pull, "/discussions"), &[]);
        let is_thread =
            |discussion: &Discussion| discussion.notes.iter().any(|note| note.resolvable);
        let discussions = self.0.list(url, is_thread)?;
        Ok(discussions.into_iter().map(|discussion| discussion.into_thread(pull, viewer)).collect())
    }

    fn standing(&self, pull: &Pull, account: &Account) -> Result<Standing> {
        let id = account.id.unwrap_or_default();
        let url = self.0.url(&format!("{}/members/all/{id}", pull.api_path), &[]);
        let member: Option<Member> = if_accessible(self.0.get(url))?;
        let url = self.0.url(&format!("/users/{id}"), &[]);
        let profile: Option<Profile> = if_accessible(self.0.get(url))?;
        Ok(Standing {
            is_bot: profile.is_some_and(|profile| profile.bot),
            can_write: member.is_some_and(|member| member.access_level >= DEVELOPER),
        })
    }

    fn reply(&self, pull: &Pull, thread: &Thread, body: &Body) -> Result<()> {
        let path = request_path(pull, &format!("/discussions/{}/notes", escaped(&thread.id)));
        let body = json!({"body": body.as_str()});
        self.0.send::<IgnoredAny>(Method::POST, self.0.url(&path, &[]), &body).map(drop)
    }

    fn resolve(&self, pull: &Pull, thread: &Thread) -> Result<()> {
        let path = request_path(pull, &format!("/discussions/{}", escaped(&thread.id)));
        self.0.command(Method::PUT, self.0.url(&path, &[("resolved", "true")]))
    }

    /// One thread at a time. A batch is made of drafts, and would publish the user's own drafts too.
    fn review(&self, pull: &Pull, comments: &[InlineComment]) -> Result<()> {
        let Versioned { diff_refs } = self.0.get(self.0.url(&request_path(pull, ""), &[]))?;
        for comment in comments {
            let mut position = Value::Object(diff_refs.clone());
            position["position_type"] = json!("text");
            position["old_path"] = json!(comment.old_path);
            position["new_path"] = json!(comment.path);
            position["new_line"] = json!(comment.line);
            let body = json!({"body": comment.body.as_str(), "position": position});
            let url = self.0.url(&request_path(pull, "/discussions"), &[]);
            self.0.send::<IgnoredAny>(Method::POST, url, &body)?;
        }
        Ok(())
    }
}

impl Discussion {
    fn into_thread(self, pull: &Pull, viewer: Option<u64>) -> Thread {
        let is_open = self.notes.iter().any(|note| note.resolvable && note.resolved != Some(true));
        let position =
            self.notes.first().and_then(|note| note.position.clone()).unwrap_or_default();
        let comment = |note: Note| ThreadComment {
            id: note.id,
            url: format!("{}#note_{}", pull.url, note.id),
            is_own: note.author.as_ref().is_some_and(|author| Some(author.id) == viewer),
            author: note
                .author
                .map(|author| Account { login: author.username, id: Some(author.id) }),
            body: note.body,
            is_hidden: false,
        };
        Thread {
            id: self.id,
            is_resolved: !is_open,
            // GitLab does not say beforehand.
            can_reply: true,
            can_resolve: true,
            path: position.new_path,
            line: position.new_line,
            commit: position.head_sha,
            comments: self.notes.into_iter().filter(|note| !note.system).map(comment).collect(),
        }
    }
}
