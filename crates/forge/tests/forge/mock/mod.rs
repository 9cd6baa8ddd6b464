//! A forge on loopback that speaks either API. The binary's tests use it too.
//!
//! The project `team/shop` has the forks `one/shop` and `two/shop`.

#![allow(dead_code, reason = "each test binary uses its own part")]

mod ci;
mod threads;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use self::ci::Job;
use self::threads::Thread;

pub const TOKEN: &str = "made-up-forge-token";
pub const US: u64 = 7;
const PROJECTS: [&str; 3] = ["team/shop", "one/shop", "two/shop"];

pub struct Mock {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// Numbered from 1. All go into `team/shop`.
    pub pulls: Vec<Pull>,
    pub comments: Vec<Comment>,
    /// Each is used once.
    pub faults: Vec<Fault>,
    pub hides_user: bool,
    pub hides_viewer: bool,
    /// `METHOD TARGET`, and the token.
    pub requests: Vec<(String, Option<String>)>,
    /// How many requests were answered with 304.
    pub unchanged: usize,
    pub threads: Vec<Thread>,
    /// How many reviews with inline comments were posted.
    pub reviews: usize,
    pub jobs: Vec<Job>,
    /// The names of the jobs that were run again.
    pub reruns: Vec<String>,
    /// Called before each request is served, with its line.
    pub before: Option<Hook>,
    /// Called once a request has been carried out, and before its reply is sent.
    pub after: Option<Hook>,
    /// The body of the request that is being served.
    pub body: Value,
    port: u16,
    last_id: u64,
}

pub type Hook = Box<dyn FnMut(&mut State, &str) + Send>;

#[derive(Clone, Default)]
pub struct Pull {
    pub from: &'static str,
    pub branch: &'static str,
    pub base: &'static str,
    pub description: &'static str,
    pub labels: Vec<&'static str>,
    pub is_closed: bool,
    pub head: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Comment {
    pub id: u64,
    pub author: u64,
    pub body: String,
}

/// Replaces the reply to the next request whose request line contains `on`.
#[derive(Default)]
pub struct Fault {
    pub on: &'static str,
    pub status: u16,
    pub headers: String,
    pub message: String,
    pub is_carried_out: bool,
    pub deletes_comments: bool,
    /// In place of a JSON object with the `message`.
    pub body: Option<Value>,
}

type Reply = (u16, String, Value);

impl Pull {
    pub fn new(from: &'static str, branch: &'static str) -> Self {
        Self { from, branch, base: "main", ..Self::default() }
    }
}

impl Fault {
    pub fn new(on: &'static str, status: u16, headers: &str) -> Self {
        Self { on, status, headers: headers.into(), ..Self::default() }
    }

    /// A successful reply with this body.
    pub fn answering(on: &'static str, body: Value) -> Self {
        Self { on, status: 200, body: Some(body), ..Self::default() }
    }
}

impl Mock {
    pub fn new(pulls: impl IntoIterator<Item = Pull>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        // Real ids are past 32 bits.
        let mut state =
            State { pulls: pulls.into_iter().collect(), last_id: 1 << 33, ..State::default() };
        state.port = listener.local_addr().unwrap().port();
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                serve(&stream, &shared);
            }
        });
        Self { url, state }
    }

    pub fn api_url(&self, kind: &str) -> String {
        format!("{}/api/{}", self.url, if kind == "github" { "v3" } else { "v4" })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn bodies(&self) -> Vec<String> {
        self.state().comments.iter().map(|comment| comment.body.clone()).collect()
    }

    pub fn count(&self, request: &str) -> usize {
        self.state().requests.iter().filter(|(line, _)| line.contains(request)).count()
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header =
        |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).map(String::from);
    let mut body = vec![0; header("content-length: ").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let line = head.first()?.rsplit_once(' ')?.0;
    let token = header("authorization: Bearer ");

    let mut state = state.lock().unwrap();
    state.requests.push((line.into(), token.clone()));
    state.body = serde_json::from_slice(&body).unwrap_or_default();
    state.call_hook(|state| &mut state.before, line);
    let fault = state.faults.iter().position(|fault| line.contains(fault.on));
    let fault = fault.map(|position| state.faults.remove(position));
    let mut reply = (401, String::new(), json!({"message": format!("Bad credentials: {token:?}")}));
    let is_allowed = token.map_or(line.starts_with("GET"), |token| token == TOKEN);
    if is_allowed
        && header("user-agent: ").is_some()
        && fault.as_ref().is_none_or(|fault| fault.is_carried_out)
    {
        let body = state.body.clone();
        reply = state.route(line, &body).unwrap_or((
            404,
            String::new(),
            json!({"message": "Not Found"}),
        ));
    }
    if let Some(fault) = fault {
        state.comments.retain(|_| !fault.deletes_comments);
        reply =
            (fault.status, fault.headers, fault.body.unwrap_or(json!({"message": fault.message})));
    }
    state.call_hook(|state| &mut state.after, line);
    let (mut status, mut headers, body) = reply;
    let mut body = body.as_str().map_or_else(|| body.to_string(), String::from);
    if status == 200 && line.starts_with("GET") {
        let mut hasher = DefaultHasher::new();
        (&headers, &body).hash(&mut hasher);
        let etag = format!("W/\"{:x}\"", hasher.finish());
        if header("if-none-match: ").as_ref() == Some(&etag) {
            state.unchanged += 1;
            (status, headers, body) = (304, String::new(), String::new());
        }
        headers = format!("etag: {etag}\n{headers}");
    }
    let headers: String = headers.lines().map(|line| format!("{line}\r\n")).collect();
    let length = body.len();
    let text = format!(
        "HTTP/1.1 {status} Mock\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n{body}"
    );
    stream.write_all(text.as_bytes()).ok()
}

impl State {
    pub fn add(&mut self, author: u64, body: &str) -> Comment {
        let id = self.new_id();
        self.comments.push(Comment { id, author, body: body.into() });
        self.comments.last().unwrap().clone()
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// The head of the first pull request, which has all the threads and the pipeline.
    pub fn head(&self) -> String {
        self.pulls.first().and_then(|pull| pull.head.clone()).unwrap_or_default()
    }

    fn call_hook(&mut self, slot: fn(&mut Self) -> &mut Option<Hook>, line: &str) {
        if let Some(mut hook) = slot(self).take() {
            hook(self, line);
            *slot(self) = Some(hook);
        }
    }

    /// Both lists of pull requests ignore their filters, as the real ones can.
    fn route(&mut self, line: &str, body: &Value) -> Option<Reply> {
        let (method, target) = line.split_once(' ')?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let path: Vec<_> = path.split_once("/api/")?.1.split('/').collect();
        let is_github = path[0] != "v4";
        let text = body["body"].as_str().unwrap_or_default();
        if let Some(reply) = self.route_threads(method, &path, query, body) {
            return Some(reply);
        }
        if let Some(reply) = self.route_ci(method, &path, query) {
            return Some(reply);
        }
        let pipeline = self.head_pipeline();
        let forbidden =
            Some((403, String::new(), json!({"message": "Not accessible by integration"})));
        let pulls = (1..)
            .zip(&self.pulls)
            .map(|(number, pull)| (pull.is_closed, pull.json(number, is_github, &pipeline)));
        match (method, &path[..]) {
            ("GET", [_, "user"]) if self.hides_user => forbidden,
            ("GET", [_, "user"]) => ok(json!({"id": US})),
            ("POST", ["graphql"]) if self.hides_viewer => forbidden,
            ("POST", ["graphql"]) => ok(json!({"data": {"viewer": {"databaseId": US}}})),
            ("GET", ["v3", "repos", owner, name]) => ok(project(&format!("{owner}/{name}"))?),
            ("GET", ["v4", "projects", name]) => ok(project(&name.replace("%2F", "/"))?),
            (
                "GET",
                ["v3", "repos", "team", "shop", "pulls"]
                | ["v4", "projects", "0", "merge_requests"],
            ) => {
                let open = pulls.filter(|(is_closed, _)| !is_closed).map(|(_, json)| json);
                Some(page(open.collect(), query, is_github))
            }
            ("GET", ["v3", "repos", _, _, "pulls"] | ["v4", "projects", _, "merge_requests"]) => {
                ok(json!([]))
            }
            (
                "GET",
                ["v3", "repos", "team", "shop", "pulls", n]
                | ["v4", "projects", "0", "merge_requests", n],
            ) => ok({ pulls }.nth(n.parse::<usize>().ok()?.checked_sub(1)?)?.1),
            (
                _,
                ["v3", "repos", "team", "shop", "issues", _, "comments"]
                | ["v4", "projects", "0", "merge_requests", _, "notes"],
            ) => match method {
                "GET" => {
                    Some(page(self.comments.iter().map(Comment::json).collect(), query, is_github))
                }
                "POST" if text.len() > 65_536 => {
                    Some((422, String::new(), json!({"message": "too long"})))
                }
                "POST" => ok(self.add(US, text.trim()).json()),
                _ => None,
            },
            // Whoever may write can edit anyone's comment.
            ("PATCH", ["v3", "repos", "team", "shop", "issues", "comments", id])
            | ("PUT", ["v4", "projects", "0", "merge_requests", _, "notes", id]) => {
                let comment =
                    self.comments.iter_mut().find(|comment| comment.id.to_string() == *id)?;
                comment.body = text.trim().into();
                ok(comment.json())
            }
            ("DELETE", ["v3", "repos", "team", "shop", "issues", "comments", id])
            | ("DELETE", ["v4", "projects", "0", "merge_requests", _, "notes", id]) => {
                self.comments.retain(|comment| comment.id.to_string() != *id);
                Some((204, String::new(), Value::Null))
            }
            _ => None,
        }
    }
}

impl Pull {
    fn json(&self, number: u64, is_github: bool, pipeline: &Value) -> Value {
        let Self { from, branch, base, description, labels, is_closed, head } = self;
        let url = format!("https://forge.test/team/shop/{number}");
        let title = "Add a feature";
        if is_github {
            let labels: Vec<_> = labels.iter().map(|name| json!({"name": name})).collect();
            return json!({
                "number": number, "html_url": url, "title": title, "body": description, "labels": labels,
                "user": {"login": "author"},
                "state": if *is_closed { "closed" } else { "open" },
                "head": {"ref": branch, "sha": head, "repo": project(from)}, "base": {"ref": base, "repo": project("0")},
            });
        }
        json!({
            "iid": number, "web_url": url, "title": title, "description": description, "labels": labels,
            "state": if *is_closed { "merged" } else { "opened" }, "target_branch": base, "sha": head,
            "author": {"id": US, "username": "author"}, "head_pipeline": pipeline,
            "diff_refs": {"base_sha": "b", "start_sha": "s", "head_sha": head},
            "source_branch": branch, "source_project_id": PROJECTS.iter().position(|path| path == from),
        })
    }
}

impl Comment {
    fn json(&self) -> Value {
        let author = json!({"id": self.author});
        let url = format!("https://forge.test/c/{}", self.id);
        json!({"id": self.id, "user": author, "author": author, "body": self.body, "html_url": url})
    }
}

fn ok(value: Value) -> Option<Reply> {
    Some((200, String::new(), value))
}

/// Looks up a project by path or by id. The JSON has the fields of both APIs.
fn project(name: &str) -> Option<Value> {
    let id = name.parse().ok().or(PROJECTS.iter().position(|path| *path == name))?;
    let path = PROJECTS.get(id)?;
    let parent = if id > 0 { project("0") } else { None };
    Some(
        json!({"id": id, "full_name": path, "path_with_namespace": path, "parent": parent, "forked_from_project": parent}),
    )
}

/// GitHub's link names an address at which nothing listens, which a client must not follow.
fn page(items: Vec<Value>, query: &str, is_github: bool) -> Reply {
    let number = |key| query.split('&').find_map(|pair| pair.strip_prefix(key)?.parse().ok());
    let size: usize = number("per_page=").unwrap_or(20);
    let page: usize = number("page=").unwrap_or(1);
    let headers = match page + 1 {
        _ if page * size >= items.len() => String::new(),
        next if is_github => {
            format!("link: <http://127.0.0.1:0/x?per_page={size}&page={next}>; rel=\"next\"")
        }
        next => format!("x-next-page: {next}"),
    };
    (200, headers, items.into_iter().skip((page - 1) * size).take(size).collect())
}
