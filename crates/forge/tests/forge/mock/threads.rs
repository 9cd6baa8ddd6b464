//! The mock's review threads, and its accounts.

use serde_json::{Value, json};

use super::{Reply, State, US, ok, page};

/// Small, so that tests cross the end of a page.
const GRAPHQL_PAGE: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Rights {
    Read,
    Write,
    Bot,
}

/// `author` has the token and has opened the pull request, from outside the team. `machine` is an
/// ordinary account that a program uses.
const ACCOUNTS: [(u64, &str, Rights); 6] = [
    (US, "author", Rights::Read),
    (8, "colleague", Rights::Write),
    (9, "stranger", Rights::Read),
    (10, "lintbot", Rights::Bot),
    (11, "otherbot", Rights::Bot),
    (12, "machine", Rights::Write),
];

#[derive(Clone, Debug, Default)]
pub struct Thread {
    pub path: String,
    pub line: u64,
    pub is_resolved: bool,
    /// The older commit that it was written on, if its line has changed since.
    pub outdated_since: Option<String>,
    /// Each with its id, its author and its text.
    pub comments: Vec<(u64, &'static str, String)>,
}

impl State {
    /// Returns the new thread's index.
    pub fn open_thread(
        &mut self,
        author: &'static str,
        path: &str,
        line: u64,
        body: &str,
    ) -> usize {
        self.threads.push(Thread { path: path.into(), line, ..Thread::default() });
        self.answer(self.threads.len() - 1, author, body);
        self.threads.len() - 1
    }

    pub fn answer(&mut self, thread: usize, author: &'static str, body: &str) {
        let id = self.new_id();
        self.threads[thread].comments.push((id, author, body.into()));
    }

    /// rlctl's replies in a thread, without their markers.
    pub fn replies(&self, thread: usize) -> Vec<String> {
        let later = self.threads[thread].comments.iter().skip(1);
        later
            .filter_map(|(_, _, body)| Some(body.split_once("-->\n**rlctl:** ")?.1.into()))
            .collect()
    }

    pub(super) fn route_threads(
        &mut self,
        method: &str,
        path: &[&str],
        query: &str,
        body: &Value,
    ) -> Option<Reply> {
        let text = body["body"].as_str().unwrap_or_default();
        let by_id = |id: &str| ACCOUNTS.into_iter().find(|account| account.0.to_string() == id);
        match (method, path) {
            ("POST", ["graphql"]) => ok(json!({"data": self.graphql(body)?})),
            ("GET", ["v3", "repos", "team", "shop", "collaborators", login, "permission"]) => {
                let can_write = account(login).2 == Rights::Write;
                ok(json!({"permission": if can_write { "write" } else { "read" }}))
            }
            ("POST", ["v3", "repos", "team", "shop", "pulls", _, "reviews"]) => {
                assert_eq!(
                    (&body["event"], &body["commit_id"]),
                    (&json!("COMMENT"), &json!(self.head()))
                );
                self.reviews += 1;
                for comment in body["comments"].as_array()? {
                    let (path, line) = (comment["path"].as_str()?, comment["line"].as_u64()?);
                    self.open_thread("author", path, line, comment["body"].as_str()?);
                }
                ok(json!({}))
            }
            ("GET", ["v4", "users", id]) => ok(json!({"bot": by_id(id)?.2 == Rights::Bot})),
            // A project's bot is one of its Developers.
            ("GET", ["v4", "projects", "0", "members", "all", id])
                if by_id(id)?.2 != Rights::Read =>
            {
                ok(json!({"access_level": 30}))
            }
            (_, ["v4", "projects", "0", "merge_requests", _, "discussions", rest @ ..]) => {
                match (method, rest) {
                    ("GET", []) => {
                        let all = (0..self.threads.len()).map(|index| self.discussion(index));
                        Some(page(all.collect(), query, false))
                    }
                    ("POST", []) => {
                        let position = &body["position"];
                        assert_eq!(position["head_sha"], self.head());
                        let (path, line) =
                            (position["new_path"].as_str()?, position["new_line"].as_u64()?);
                        self.open_thread("author", path, line, text);
                        ok(json!({}))
                    }
                    ("POST", [id, "notes"]) => {
                        self.answer(id.parse().ok()?, "author", text);
                        ok(json!({}))
                    }
                    ("PUT", [id]) => {
                        self.threads[id.parse::<usize>().ok()?].is_resolved =
                            query == "resolved=true";
                        ok(json!({}))
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn graphql(&mut self, request: &Value) -> Option<Value> {
        let variables = &request["variables"];
        let name = request["query"].as_str()?.split([' ', '(']).nth(1)?;
        let thread: usize = variables["id"].as_str().map_or(0, |id| id.parse().unwrap());
        let after = variables["after"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
        Some(match name {
            "Threads" => {
                let all = (0..self.threads.len()).map(|index| self.review_thread(index));
                json!({"repository": {"pullRequest": {"reviewThreads": connection(all.collect(), after)}}})
            }
            "MoreComments" => json!({"node": {"comments": self.review_comments(thread, after)}}),
            "Reply" => {
                self.answer(thread, "author", variables["body"].as_str()?);
                json!({"addPullRequestReviewThreadReply": {"comment": {"state": "SUBMITTED"}}})
            }
            "Resolve" => {
                self.threads[thread].is_resolved = true;
                json!({"resolveReviewThread": {"thread": {"isResolved": true}}})
            }
            _ => return None,
        })
    }

    fn review_thread(&self, index: usize) -> Value {
        let Thread { path, line, is_resolved, outdated_since, .. } = &self.threads[index];
        json!({
            "id": index.to_string(), "isResolved": is_resolved, "viewerCanReply": true,
            "viewerCanResolve": true, "path": path, "line": outdated_since.is_none().then_some(line),
            "originalLine": line, "diffSide": "RIGHT", "comments": self.review_comments(index, 0),
        })
    }

    fn review_comments(&self, index: usize, after: usize) -> Value {
        let thread = &self.threads[index];
        let comment = |(id, login, body): &(u64, &str, String)| {
            let kind = if account(login).2 == Rights::Bot { "Bot" } else { "User" };
            json!({
                "fullDatabaseId": id.to_string(), "url": format!("https://forge.test/t/{id}"),
                "body": body, "state": "SUBMITTED", "isMinimized": false,
                "viewerDidAuthor": *login == "author", "author": {"__typename": kind, "login": login},
                "originalCommit": {"oid": thread.outdated_since.clone().unwrap_or(self.head())},
            })
        };
        connection(thread.comments.iter().map(comment).collect(), after)
    }

    fn discussion(&self, index: usize) -> Value {
        let Thread { path, line, is_resolved, outdated_since, comments } = &self.threads[index];
        let commit = outdated_since.clone().unwrap_or(self.head());
        let note = |(id, login, body): &(u64, &str, String)| {
            json!({
                "id": id, "author": {"id": account(login).0, "username": login}, "body": body,
                "system": false, "resolvable": true, "resolved": is_resolved,
                "position": {"head_sha": commit, "new_path": path, "new_line": line},
            })
        };
        json!({"id": index.to_string(), "notes": comments.iter().map(note).collect::<Vec<_>>()})
    }
}

fn account(login: &str) -> (u64, &'static str, Rights) {
    ACCOUNTS.into_iter().find(|account| account.1 == login).unwrap()
}

/// One page of a GraphQL list.
fn connection(items: Vec<Value>, after: usize) -> Value {
    let end = after + GRAPHQL_PAGE;
    let page_info = json!({"hasNextPage": end < items.len(), "endCursor": end.to_string()});
    json!({"pageInfo": page_info, "nodes": items[after..end.min(items.len())]})
}
