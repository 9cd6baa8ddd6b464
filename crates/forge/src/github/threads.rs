//! GitHub's review threads. Only its GraphQL API knows whether one is resolved.

use reqwest::Method;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::GitHub;
use crate::http::{MAX_PAGES, escaped, if_accessible};
use crate::threads::BOT_SUFFIX;
use crate::{
    Account, Body, Error, InlineComment, Pull, Result, Standing, Thread, ThreadComment, Threads,
};

const THREADS: &str =
    concat!(include_str!("threads.graphql"), include_str!("comments_fragment.graphql"));
const MORE_COMMENTS: &str =
    concat!(include_str!("more_comments.graphql"), include_str!("comments_fragment.graphql"));

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    page_info: PageInfo,
    nodes: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewThread {
    id: String,
    is_resolved: bool,
    viewer_can_reply: bool,
    viewer_can_resolve: bool,
    path: String,
    /// Null once the thread is outdated.
    line: Option<u32>,
    original_line: Option<u32>,
    diff_side: Option<String>,
    comments: Page<ReviewComment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewComment {
    /// A number, written as a string.
    full_database_id: String,
    url: String,
    body: String,
    state: String,
    is_minimized: bool,
    viewer_did_author: bool,
    author: Option<Actor>,
    original_commit: Option<Commit>,
}

#[derive(Deserialize)]
struct Actor {
    #[serde(rename = "__typename")]
    kind: String,
    login: String,
}

#[derive(Deserialize)]
struct Commit {
    oid: String,
}

#[derive(Deserialize)]
struct Permission {
    permission: String,
}

impl Threads for GitHub {
    fn threads(&self, pull: &Pull) -> Result<Vec<Thread>> {
        let (owner, name) = pull.project.split_once('/').unwrap_or_default();
        let variables = json!({"owner": owner, "name": name, "number": pull.number});
        let at = "/repository/pullRequest/reviewThreads";
        let first = self.0.graphql(THREADS, variables.clone(), at)?;
        let threads = self.with_later_pages(first, THREADS, variables, at)?;
        threads.into_iter().map(|thread| self.complete(thread, pull)).collect()
    }

    fn standing(&self, pull: &Pull, account: &Account) -> Result<Standing> {
        // No person's login can have brackets.
        if account.login.ends_with(BOT_SUFFIX) {
            return Ok(Standing { is_bot: true, can_write: false });
        }
        // A comment's `authorAssociation` would not do: any member of the organisation is `MEMBER`.
        let path =
            format!("{}/collaborators/{}/permission", pull.api_path, escaped(&account.login));
        let found: Option<Permission> = if_accessible(self.0.get(self.0.url(&path, &[])))?;
        let can_write = found.is_some_and(|found| matches!(&*found.permission, "admin" | "write"));
        Ok(Standing { is_bot: false, can_write })
    }

    fn reply(&self, _: &Pull, thread: &Thread, body: &Body) -> Result<()> {
        let variables = json!({"id": thread.id, "body": body.as_str()});
        let at = "/addPullRequestReviewThreadReply/comment/state";
        let state: String = self.0.graphql(include_str!("reply.graphql"), variables, at)?;
        if state == "PENDING" { Err(Error::PendingReview) } else { Ok(()) }
    }

    fn resolve(&self, _: &Pull, thread: &Thread) -> Result<()> {
        let query = include_str!("resolve.graphql");
        self.0.graphql::<IgnoredAny>(query, json!({"id": thread.id}), "").map(drop)
    }

    fn review(&self, pull: &Pull, comments: &[InlineComment]) -> Result<()> {
        let entry = |comment: &InlineComment| json!({"path": comment.path, "line": comment.line, "side": "RIGHT", "body": comment.body.as_str()});
        let review = json!({
            "commit_id": pull.head_commit,
            "event": "COMMENT",
            "body": format!("rlctl reports {}.", rlctl_engine::count(comments.len(), "new finding")),
            "comments": comments.iter().map(entry).collect::<Vec<_>>(),
        });
        let url = self.0.url(&format!("{}/pulls/{}/reviews", pull.api_path, pull.number), &[]);
        self.0.send::<IgnoredAny>(Method::POST, url, &review).map(drop)
    }
}

impl GitHub {
    /// The items of `page`, and of the pages after it, which `query` gives.
    fn with_later_pages<T: DeserializeOwned>(
        &self,
        mut page: Page<T>,
        query: &str,
        mut variables: Value,
        at: &str,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            items.extend(page.nodes);
            if !page.page_info.has_next_page {
                return Ok(items);
            }
            variables["after"] = json!(page.page_info.end_cursor);
            page = self.0.graphql(query, variables.clone(), at)?;
        }
        Err(self.0.unexpected(format!("a list has more than {MAX_PAGES} pages")))
    }

    fn complete(&self, thread: ReviewThread, pull: &Pull) -> Result<Thread> {
        let variables = json!({"id": thread.id});
        let comments =
            self.with_later_pages(thread.comments, MORE_COMMENTS, variables, "/node/comments")?;
        let first_commit = comments.first().and_then(|first| first.original_commit.as_ref());
        let (line, commit) = match thread.line {
            // That line was deleted.
            _ if thread.diff_side.as_deref() == Some("LEFT") => (None, pull.head_commit.clone()),
            Some(line) => (Some(line), pull.head_commit.clone()),
            None => (thread.original_line, first_commit.map(|commit| commit.oid.clone())),
        };
        Ok(Thread {
            id: thread.id,
            is_resolved: thread.is_resolved,
            can_reply: thread.viewer_can_reply,
            can_resolve: thread.viewer_can_resolve,
            path: Some(thread.path),
            line,
            commit,
            comments: comments
                .into_iter()
                .map(|comment| self.convert(comment))
                .collect::<Result<_>>()?,
        })
    }

    fn convert(&self, comment: ReviewComment) -> Result<ThreadComment> {
        let id = comment.full_database_id.parse();
        let account = |Actor { kind, login }| {
            // As in the REST API.
            let suffix =
                if kind == "Bot" && !login.ends_with(BOT_SUFFIX) { BOT_SUFFIX } else { "" };
            Account { login: login + suffix, id: None }
        };
        Ok(ThreadComment {
            id: id.map_err(|_| self.0.unexpected("a comment's id is not a number".into()))?,
            url: comment.url,
            author: comment.author.map(account),
            body: comment.body,
            is_own: comment.viewer_did_author,
            is_hidden: comment.is_minimized || comment.state == "PENDING",
        })
    }
}
