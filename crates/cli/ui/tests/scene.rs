//! A model with a loop of each kind, and a stand-in for the daemon that answers its queries.

use crossterm::event::KeyCode;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::ui::message::{Answer, Effect, Message, Query};
use crate::ui::model::Model;
use crate::ui::view;

const PATCH: &str = "diff --git a/cart.rs b/cart.rs\nindex 1..2 100644\n--- a/cart.rs\n\
    +++ b/cart.rs\n@@ -1,2 +1,2 @@\n fn off(p: u32, percent: u32) -> u32 {\n\
    -\tp * percent / 10\n+\tp * percent / 100\n";

pub fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn with(mut base: Value, more: Value) -> Value {
    for (key, value) in more.as_object().unwrap() {
        base[key] = match base[key].take() {
            old @ Value::Object(_) => with(old, value.clone()),
            _ => value.clone(),
        };
    }
    base
}

fn usd(usd: f64) -> Value {
    json!({"usd": usd, "estimated": false})
}

pub fn summary(id: u64) -> Value {
    let base = json!({
        "id": id, "kind": "fix", "state": "done", "repo": "/srv/shop", "checkout": "/srv/shop",
        "branch": "main", "head": "9f3c2aa0", "round": 2, "cost": usd(1.34), "check": "passed",
        "tally": {"fixes": 0, "blocking": 0, "suggestions": 0}, "changed": false, "applied": false,
        "stale": false, "created_at": 0, "running_seconds": 95, "seq": 10,
        "plan": {"max_rounds": 5, "max_cost": 5, "max_time": "2h", "check": "cargo test",
            "agents": {"review": [{"agent": "codex"}], "fix": [{"agent": "claude"}]}},
    });
    let next = |command: &str| json!({"command": command, "loop_id": id, "flags": []});
    let own = match id {
        1 => json!({"kind": "queue", "outcome": "completed", "changed": true, "applied": true}),
        2 => json!({"branch": "feat/discounts", "outcome": "converged", "next": "rlctl apply 2",
            "next_action": next("apply"),
            "reason": "2 reviews of 9f3c2aa left nothing to fix", "changed": true,
            "tally": {"fixes": 1}}),
        3 => json!({"kind": "until", "branch": "feat/retry", "state": "running", "phase": "work",
            "changed": true, "cost": {"usd": 4.2, "estimated": true},
            "plan": {"prompt": "Make the retry test pass", "max_rounds": 20}}),
        4 => json!({"kind": "every", "state": "queued", "plan": {"prompt": "Tidy"}}),
        5 => json!({"branch": "fix/sessions", "outcome": "cost_cap", "cost": usd(5.0),
            "reason": "the budget is used up", "next": "rlctl resume 5 --max-cost 10",
            "next_action": with(next("resume"), json!({"flags": ["--max-cost"], "value": "10"}))}),
        6 => json!({"kind": "review", "branch": "機能/とても長いブランチの名前", "round": 1,
            "outcome": "changes_requested", "next": "rlctl result 6", "tally": {"blocking": 1},
            "next_action": next("result")}),
        _ => json!({"branch": "feat/search", "state": "paused", "pause": "needs_login", "round": 1,
            "reason": "codex is not logged in", "next": format!("rlctl resume {id}"), "cost": usd(0.0),
            "next_action": next("resume")}),
    };
    with(base, own)
}

fn finding(id: &str, title: &str, status: &str, reason: &str) -> Value {
    json!({"id": id, "title": title, "body": "See `percent / 10`.", "file": "cart.rs", "line": 2,
        "severity": "high", "category": "correctness", "status": status, "reason": reason,
        "failure_scenario": "10% off 1000 gives 0.", "proven": false, "round": 1, "reported_by": [],
        "commit": (status == "fixed").then_some("9f3c2aa0")})
}

fn loop_result(id: u64) -> Value {
    let run = |id: u32, round: u32, role: &str, status: &str| {
        json!({"id": id, "round": round, "role": role, "agent": "claude", "status": status,
            "cost": usd(0.4), "started_at": 0, "seconds": 31})
    };
    let round = |number: u32, summary: &str| json!({"number": number, "commit": "5be11a70", "reviews": 1, "summary": summary, "cost": usd(0.8)});
    let empty = json!({"findings": [], "fixes": [], "rounds": [], "runs": [], "left_out": [],
        "notes": [], "queue": [], "steering": []});
    let own = match id {
        2 => json!({
            "findings": [
                finding("F1", "A discount takes off ten times too much", "fixed", "It is divided by 10."),
                finding("F2", "An empty cart breaks the sum", "rejected", "The sum starts at 0."),
                finding("F3", &"名前が短すぎる👩\u{200d}💻".repeat(6), "suggestion", "A matter of style."),
            ],
            "fixes": [{"finding": "F1", "round": 1, "commit": "9f3c2aa0", "proven": false,
                "message": "Divide the percentage by 100"}],
            "rounds": [round(1, "One real bug."), round(2, "Nothing left.")],
            "runs": [run(1, 1, "review", "succeeded"), run(2, 1, "fix", "succeeded"),
                run(3, 2, "review", "succeeded")],
        }),
        3 => json!({
            "rounds": [with(round(1, ""), json!({"turn": {"prompt": "Make the retry test pass",
                "message": "Added a back-off.", "end": "9f3c2aa0", "files": ["cart.rs"],
                "users_files": [], "denied": [], "verdict": "not_done", "reason": "the check fails"}}))],
            "runs": [run(1, 1, "work", "succeeded"), run(2, 2, "work", "running")],
        }),
        _ => json!({}),
    };
    with(with(summary(id), empty), own)
}

pub struct Scene {
    pub model: Model,
    pub loops: u64,
}

impl Scene {
    /// With the loops from 1 to `loops`.
    pub fn new(loops: u64, width: u16, height: u16) -> Self {
        let mut scene = Self { model: Model::default(), loops };
        scene.send(Message::Resize(width, height));
        scene.send(Message::Refresh);
        scene
    }

    /// At 80x24, with this loop chosen.
    pub fn on(id: u64) -> Self {
        let mut scene = Self::new(7, 80, 24);
        scene.model.choose(id);
        scene.send(Message::Refresh);
        scene
    }

    /// Returns the effects that are left when every query that has an answer has had it.
    pub fn send(&mut self, message: Message) -> Vec<Effect> {
        let mut left = Vec::new();
        for effect in self.model.update([message]) {
            match &effect {
                Effect::Ask(query) if self.answer(query).is_some() => {
                    let answer = Ok(self.answer(query).unwrap());
                    left.extend(self.send(Message::Answer(query.clone(), answer)));
                }
                _ => left.push(effect),
            }
        }
        left
    }

    pub fn press(&mut self, keys: &str) -> Vec<Effect> {
        let code = |key| match key {
            '\n' => KeyCode::Enter,
            '\x1b' => KeyCode::Esc,
            key => KeyCode::Char(key),
        };
        keys.chars().flat_map(|key| self.send(Message::Key(code(key).into()))).collect()
    }

    fn answer(&self, query: &Query) -> Option<Answer> {
        Some(match query {
            Query::Loops => Answer::Loops((1..=self.loops).map(summary).map(parse).collect()),
            Query::Today => Answer::Today(parse(usd(12.5))),
            Query::Here => Answer::Here(Some("main in shop".into())),
            Query::Status(id) => Answer::Status(parse(summary(*id))),
            Query::LoopResult(id) => Answer::LoopResult(parse(loop_result(*id))),
            Query::Diff { .. } => Answer::Diff(PATCH.into()),
            Query::Log { offset: None, .. } => {
                let text: String = (1..=30).map(|line| format!("line {line}\n")).collect();
                Answer::Log(parse(json!({"text": text, "offset": 300, "running": true})))
            }
            Query::Log { .. } => return None,
        })
    }

    pub fn screen(&self) -> String {
        let (width, height) = self.model.size;
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| view::draw(frame, &self.model)).unwrap();
        terminal.backend().to_string()
    }

    /// The screen after these keys.
    pub fn after(mut self, keys: &str) -> String {
        self.press(keys);
        self.screen()
    }
}
