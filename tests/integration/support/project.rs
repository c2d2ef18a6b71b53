//! A user's folder, and the binary run in it.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value as Json;
use tempfile::TempDir;

thread_local! {
    /// Where the projects that this test makes keep their state.
    pub static STATE_IS_IN_POSTGRES: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// The URL of a state store that doesn't exist yet.
pub fn postgres_state() -> String {
    format!("{}/stores?schema={}", super::server_setting("TEST_POSTGRES_URL"), super::unique("test"))
}

/// Runs these tests a second time, with their state in PostgreSQL.
macro_rules! also_with_postgres_state {
    ($($name:ident),+ $(,)?) => {
        mod with_postgres_state {$(
            #[test]
            #[ignore = "needs tests/run"]
            fn $name() {
                crate::support::project::STATE_IS_IN_POSTGRES.set(true);
                super::$name();
            }
        )+}
    };
}

pub struct Project {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// One YAML document. `spec` is YAML, in flow style or as lines without indentation.
pub fn document(kind: &str, name: &str, spec: &str) -> String {
    let spec = spec.trim().replace('\n', "\n  ");
    format!(
        "apiVersion: tallyline/v1\nkind: {kind}\nmetadata: {{name: {name}, description: A test.}}\nspec:\n  {spec}\n"
    )
}

impl Project {
    pub fn new() -> Self {
        // The default name starts with a dot, and an editor's patterns don't reach into a hidden folder.
        let mut project = Self { folder: TempDir::with_prefix("project-").unwrap(), variables: Vec::new() };
        if STATE_IS_IN_POSTGRES.get() {
            project.set("TALLYLINE_STATE", postgres_state());
        }
        project
    }

    /// The last value that a variable was given.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().rev().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// The files of `tallyline init`, committed.
    pub fn starter() -> Self {
        let project = Self::new();
        project.tallyline("init").exits(0);
        project
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Sets a variable for every program that is run here.
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.variables.push((name.to_owned(), value.into()));
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "{name} lacks {from:?}");
        self.write(name, text.replace(from, to));
    }

    /// Writes `NAME.yaml`.
    pub fn define(&self, kind: &str, name: &str, spec: &str) {
        self.write(&format!("{name}.yaml"), document(kind, name, spec));
    }

    /// A program that sees none of the developer's own Tallyline and Git settings.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("TALLYLINE_") || name.starts_with("GIT_"))
        {
            command.env_remove(name);
        }
        command
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("NO_PROXY", "127.0.0.1,localhost")
            .env("no_proxy", "127.0.0.1,localhost");
        command.env("HOME", self.folder.path()).env_remove("XDG_CONFIG_HOME");
        command.current_dir(self.folder.path()).envs(self.variables.iter().cloned());
        command
    }

    pub fn binary(&self) -> Command {
        self.command(env!("CARGO_BIN_EXE_tallyline"))
    }

    /// Runs the binary with arguments that hold no spaces.
    pub fn tallyline(&self, arguments: &str) -> Output {
        Output::of(self.binary().args(arguments.split_whitespace()))
    }

    pub fn json(&self, arguments: &str) -> Output {
        self.tallyline(&format!("{arguments} --format json"))
    }

    /// Defines the task `t`, and runs everything.
    pub fn run_task(&self, kind: &str, spec: &str) -> Output {
        self.define(kind, "t", spec);
        self.json("run")
    }

    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        let identity = ["-c", "user.name=Test Author", "-c", "user.email=author@example.invalid"];
        Output::of(self.command("git").args(identity).args(arguments.split_whitespace()))
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    }

    /// Commits everything, in a new repository if need be, and returns the commit's id.
    pub fn commit(&self) -> String {
        if !self.path(".git").exists() {
            self.git("init -q -b main");
        }
        self.git("add -A");
        self.git("commit -q --allow-empty -m change");
        self.git("rev-parse HEAD")
    }

    /// Each published task, as "NAME VERSION".
    pub fn versions(&self) -> Vec<String> {
        let tasks = self.json("tasks").exits(0).json();
        tasks["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|task| format!("{} {}", task["name"].as_str().unwrap(), task["version"]))
            .collect()
    }

    /// All that the default state store holds, as text.
    pub fn stored_bytes(&self) -> String {
        let files = std::fs::read_dir(self.path(".tallyline"))
            .unwrap()
            .map(|file| std::fs::read(file.unwrap().path()).unwrap());
        String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into_owned()
    }

    /// A task's stored runs, newest first.
    pub fn runs(&self, task: &str) -> Vec<Json> {
        self.json(&format!("runs {task} --limit 1000")).json()["runs"].as_array().cloned().unwrap_or_default()
    }
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn hides(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "{text:?} shows in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Json {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }

    /// The run of this task.
    #[track_caller]
    pub fn run(&self, task: &str) -> Json {
        let runs = self.json()["runs"].as_array().cloned().unwrap_or_default();
        runs.into_iter()
            .find(|run| run["task"] == task)
            .unwrap_or_else(|| panic!("no run of {task}:\n{}\n{}", self.stdout, self.stderr))
    }

    /// Asserts each check of the task `t`, as "NAME OUTCOME ACTUAL".
    #[track_caller]
    pub fn gives(self, wanted: &[&str]) -> Self {
        let run = self.run("t");
        let line = |check: &Json| {
            format!("{} {} {}", check["name"].as_str().unwrap(), check["outcome"].as_str().unwrap(), check["actual"])
        };
        let found: Vec<String> = run["checks"].as_array().unwrap().iter().map(line).collect();
        let messages: Vec<&Json> = run["checks"].as_array().unwrap().iter().map(|check| &check["message"]).collect();
        assert_eq!(found, wanted, "{messages:#?}");
        self
    }
}
