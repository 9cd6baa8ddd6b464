//! What a CLI sent to its model, and the replies that depend on which CLI it is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Reply;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Anthropic,
    OpenAi,
    /// Chat Completions, which only OpenCode uses here.
    Chat,
    Gemini,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub api: Api,
    /// The names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

/// One prompt of a conversation, and the work done on it so far.
#[derive(Debug, Default)]
pub struct Task {
    pub prompt: String,
    pub tool_results: Vec<String>,
}

impl Request {
    /// All that was said in the user's name, which includes what the CLI adds.
    pub fn prompt(&self) -> String {
        let said = self.items().filter(|item| item["role"] == "user");
        said.map(|item| text(content(item))).collect::<Vec<_>>().join("\n")
    }

    /// What each tool call so far gave, oldest first.
    pub fn tool_results(&self) -> Vec<String> {
        self.items().flat_map(tool_results_in).collect()
    }

    /// The last of the user's messages whose text passes `is_prompt`, and the tool results since.
    /// A conversation that was resumed has several prompts.
    pub fn current_task(&self, is_prompt: impl Fn(&str) -> bool) -> Task {
        let mut task = Task::default();
        for item in self.items() {
            task.tool_results.extend(tool_results_in(item));
            let message = text(content(item));
            if item["role"] == "user" && is_prompt(&message) {
                task = Task { prompt: message, tool_results: Vec::new() };
            }
        }
        task
    }

    /// The JSON schema that the final answer must follow, if the run has one.
    pub fn answer_schema(&self) -> Option<&Value> {
        match self.api {
            Api::Anthropic => list(&self.body["tools"])
                .find(|tool| tool["name"] == "StructuredOutput")
                .map(|tool| &tool["input_schema"]),
            Api::OpenAi => self.body.pointer("/text/format/schema"),
            Api::Chat | Api::Gemini => None,
        }
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<&str> {
        // Codex offers them in an item of the conversation too, and grouped in namespaces.
        let groups = self.items().chain([&self.body]).flat_map(|holder| list(&holder["tools"]));
        let tools = groups.flat_map(|group| {
            let grouped = list(&group["tools"]).chain(list(&group["functionDeclarations"]));
            grouped.chain([group, &group["function"]])
        });
        tools.filter_map(|tool| tool["name"].as_str()).collect()
    }

    /// The API key or the token.
    pub fn credential(&self) -> Option<&str> {
        let header = self.headers.get("x-api-key").or(self.headers.get("authorization"))?;
        Some(header.trim_start_matches("Bearer "))
    }

    /// The final answer of a run that has a schema.
    pub fn answer(&self, answer: Value) -> Reply {
        match self.api {
            Api::Anthropic => Reply::Call("StructuredOutput".into(), answer),
            Api::OpenAi | Api::Chat | Api::Gemini => Reply::Say(answer.to_string()),
        }
    }

    pub fn shell(&self, command: &str) -> Reply {
        match self.api {
            Api::Anthropic => self.call("Bash", json!({"command": command})),
            Api::OpenAi => {
                self.call("exec_command", json!({"cmd": command, "yield_time_ms": 30_000}))
            }
            Api::Chat => self.call(
                "bash",
                json!({"command": command, "workdir": self.in_checkout(""), "description": "Run"}),
            ),
            Api::Gemini => self.call("run_shell_command", json!({"command": command})),
        }
    }

    pub fn read(&self, path: &str) -> Reply {
        match self.api {
            Api::Anthropic => self.call("Read", json!({"file_path": path})),
            Api::OpenAi => self.shell(&format!("cat '{path}'")),
            Api::Chat => self.call("read", json!({"filePath": self.in_checkout(path)})),
            Api::Gemini => self.call("read_file", json!({"file_path": path})),
        }
    }

    /// Replaces one whole line. Claude edits only a file that the run has read.
    pub fn edit(&self, path: &str, old: &str, new: &str) -> Reply {
        match self.api {
            Api::Anthropic => {
                self.call("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
            }
            Api::OpenAi => self.patch(&format!("*** Update File: {path}\n@@\n-{old}\n+{new}")),
            Api::Chat => self.call(
                "edit",
                json!({"filePath": self.in_checkout(path), "oldString": old, "newString": new}),
            ),
            Api::Gemini => self.call(
                "replace",
                json!({"file_path": path, "old_string": old, "new_string": new, "instruction": "Fix"}),
            ),
        }
    }

    /// Makes a file of one line.
    pub fn create(&self, path: &str, line: &str) -> Reply {
        match self.api {
            Api::Anthropic => self.call("Write", json!({"file_path": path, "content": line})),
            Api::OpenAi => self.patch(&format!("*** Add File: {path}\n+{line}")),
            Api::Chat => {
                self.call("write", json!({"filePath": self.in_checkout(path), "content": line}))
            }
            Api::Gemini => self.call("write_file", json!({"file_path": path, "content": line})),
        }
    }

    /// OpenCode does not start in the checkout, so its prompt says where that is.
    fn in_checkout(&self, path: &str) -> PathBuf {
        let prompt = self.prompt();
        let (_, rest) = prompt.rsplit_once("The checkout is at ").unwrap();
        Path::new(rest.split_once(", and not").unwrap().0).join(path)
    }

    /// Calls a tool as this model would. Codex's default one has only `exec`, which runs JavaScript.
    pub fn call(&self, name: &str, input: Value) -> Reply {
        if !self.tools().contains(&"exec") {
            return Reply::Call(name.into(), input);
        }
        let pragma = r#"// @exec: {"yield_time_ms": 60000}"#;
        let code = format!("{pragma}\nconst r = await tools.{name}({input}); text(r.output ?? r);");
        Reply::Call("exec".into(), code.into())
    }

    fn patch(&self, body: &str) -> Reply {
        let patch = format!("*** Begin Patch\n{body}\n*** End Patch\n");
        if self.tools().iter().any(|tool| ["apply_patch", "exec"].contains(tool)) {
            return self.call("apply_patch", patch.into());
        }
        // A model that codex does not know gets the tool as a shell command.
        self.shell(&format!("apply_patch <<'END'\n{patch}END"))
    }

    fn items(&self) -> impl Iterator<Item = &Value> {
        list(match self.api {
            Api::Anthropic | Api::Chat => &self.body["messages"],
            Api::OpenAi => &self.body["input"],
            Api::Gemini => &self.body["contents"],
        })
    }
}

fn content(item: &Value) -> &Value {
    item.get("parts").unwrap_or(&item["content"])
}

fn tool_results_in(item: &Value) -> impl Iterator<Item = String> {
    let parts = list(content(item)).chain([item]);
    parts.filter_map(|part| match part["type"].as_str() {
        Some("tool_result") => Some(text(&part["content"])),
        Some("function_call_output" | "custom_tool_call_output") => Some(text(&part["output"])),
        _ if part["role"] == "tool" => Some(text(&part["content"])),
        _ => {
            let response = &part.get("functionResponse")?["response"];
            Some(text(response.get("output").unwrap_or(&response["error"])))
        }
    })
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Content is a string, or a list of parts.
fn text(content: &Value) -> String {
    let parts = list(content).filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts).collect::<Vec<_>>().join("\n")
}
