//! The real yaml-language-server, driven as an editor drives it.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::{Project, server_setting};

pub struct LanguageServer {
    process: Child,
    messages: Receiver<Json>,
    settings: Json,
    root: url::Url,
    last_id: u64,
}

#[derive(Debug)]
pub struct Squiggle {
    /// Counted from 1.
    pub line: usize,
    /// The first line of what is underlined.
    pub text: String,
    pub message: String,
}

impl LanguageServer {
    /// Opens the project, with its `.vscode/settings.json` if it has one.
    pub fn start(project: &Project) -> Self {
        let mut command = project.command(&server_setting("TEST_YAML_LANGUAGE_SERVER"));
        let mut process = command.arg("--stdio").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut replies, (sender, messages)) = (BufReader::new(process.stdout.take().unwrap()), channel());
        std::thread::spawn(move || while read_message(&mut replies).is_some_and(|it| sender.send(it).is_ok()) {});
        let own = std::fs::read(project.path(".vscode/settings.json")).unwrap_or(b"{}".into());
        let settings = json!({
            "validate": true, "completion": true, "hover": true,
            "schemas": serde_json::from_slice::<Json>(&own).unwrap()["yaml.schemas"],
            // Both would download schemas.
            "schemaStore": {"enable": false}, "kubernetesCRDStore": {"enable": false},
        });
        let root = url::Url::from_directory_path(project.path("")).unwrap();
        let mut server = Self { process, messages, settings, root, last_id: 0 };
        let capabilities = json!({
            "workspace": {"configuration": true},
            "textDocument": {"completion": {"completionItem": {"snippetSupport": true, "documentationFormat": ["markdown"]}}},
        });
        let root = server.root.as_str();
        let folders = json!([{"uri": root, "name": "project"}]);
        server.ask("initialize", json!({"rootUri": root, "workspaceFolders": folders, "capabilities": capabilities}));
        server.send(json!({"method": "initialized", "params": {}}));
        server.wait_for(|message| message["method"] == "workspace/configuration");
        server
    }

    fn send(&mut self, mut message: Json) {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        write!(self.process.stdin.as_mut().unwrap(), "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    }

    /// Answers the server's own requests on the way.
    fn wait_for(&mut self, is_it: impl Fn(&Json) -> bool) -> Json {
        loop {
            let message = self.messages.recv_timeout(Duration::from_secs(90)).expect("the language server answers");
            if message["method"].is_string() && !message["id"].is_null() {
                let sections = message["params"]["items"].as_array().into_iter().flatten();
                let result: Json = sections
                    .map(|it| if it["section"] == "yaml" { self.settings.clone() } else { json!({}) })
                    .collect();
                self.send(json!({"id": message["id"], "result": result}));
            }
            if is_it(&message) {
                return message;
            }
        }
    }

    fn ask(&mut self, method: &str, params: Json) -> Json {
        self.last_id += 1;
        let id = self.last_id;
        self.send(json!({"id": id, "method": method, "params": params}));
        self.wait_for(|message| message["id"] == id && message["method"].is_null())["result"].take()
    }

    fn open(&mut self, name: &str, text: &str) -> String {
        let uri = self.root.join(name).unwrap().to_string();
        let document = json!({"uri": uri, "languageId": "yaml", "version": 1, "text": text});
        self.send(json!({"method": "textDocument/didOpen", "params": {"textDocument": document}}));
        uri
    }

    /// What is underlined in each (name, text). A name can be opened once.
    pub fn squiggles(&mut self, files: &[(String, String)]) -> Vec<Vec<Squiggle>> {
        let uris: Vec<String> = files.iter().map(|(name, text)| self.open(name, text)).collect();
        let mut found: Vec<Option<Vec<Squiggle>>> = files.iter().map(|_| None).collect();
        while found.iter().any(Option::is_none) {
            let published = &self.wait_for(|message| message["method"] == "textDocument/publishDiagnostics")["params"];
            if let Some(index) = uris.iter().position(|uri| published["uri"] == *uri) {
                let all = published["diagnostics"].as_array().unwrap().iter();
                found[index] = Some(all.map(|it| Squiggle::new(it, &files[index].1)).collect());
            }
        }
        found.into_iter().flatten().collect()
    }

    /// Asks about the place in a new file that `‸` marks.
    fn ask_at_caret(&mut self, method: &str, text: &str) -> Json {
        let before = text.split_once('‸').unwrap().0;
        let position =
            json!({"line": before.matches('\n').count(), "character": before.rsplit('\n').next().unwrap().len()});
        let uri = self.open(&format!("checks/new-{}.yaml", self.last_id), &text.replace('‸', ""));
        self.ask(method, json!({"textDocument": {"uri": uri}, "position": position}))
    }

    /// Each offer's label, and the text that it inserts.
    pub fn complete(&mut self, text: &str) -> Vec<(String, String)> {
        let list = self.ask_at_caret("textDocument/completion", text);
        let field = |item: &Json, name: &str| item[name].as_str().unwrap().to_owned();
        list["items"].as_array().unwrap().iter().map(|item| (field(item, "label"), field(item, "insertText"))).collect()
    }

    pub fn hover(&mut self, text: &str) -> String {
        self.ask_at_caret("textDocument/hover", text)["contents"]["value"].as_str().unwrap_or_default().to_owned()
    }
}

impl Squiggle {
    fn new(diagnostic: &Json, text: &str) -> Self {
        let [(line, from), (last_line, to)] = ["start", "end"].map(|end| {
            let at = |unit: &str| diagnostic["range"][end][unit].as_u64().unwrap() as usize;
            (at("line"), at("character"))
        });
        let length = if line == last_line { to - from } else { usize::MAX };
        let text = text.lines().nth(line).unwrap_or_default().chars().skip(from).take(length).collect();
        Self { line: line + 1, text, message: diagnostic["message"].as_str().unwrap().to_owned() }
    }
}

fn read_message(stream: &mut impl BufRead) -> Option<Json> {
    let headers: Vec<String> = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = headers.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok())?;
    serde_json::from_reader(stream.take(length)).ok()
}

impl Drop for LanguageServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
