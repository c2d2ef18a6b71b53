//! A running `tallyline serve`.

use std::process::{Child, Command, Stdio};

use tempfile::NamedTempFile;

use super::{Project, eventually};

pub struct Controller {
    process: Child,
    log: NamedTempFile,
}

impl Controller {
    /// Starts `tallyline ARGUMENTS` on a free port, and waits until it listens.
    pub fn start(project: &Project, arguments: &str) -> Self {
        let mut command = project.binary();
        let controller = Self::spawn(
            command.args(arguments.split_whitespace()).args(["--listen", "127.0.0.1:0"]).stdout(Stdio::null()),
        );
        controller.logs("listening on");
        controller
    }

    /// Starts any command that runs until it is stopped.
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        Self { process: command.stderr(log.reopen().unwrap()).spawn().unwrap(), log }
    }

    /// The most memory that it has held so far.
    pub fn peak_megabytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_matches([' ', '\t', 'k', 'B']).parse::<u64>().unwrap() / 1000
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    /// Waits for a line that holds `text`, and returns it.
    #[track_caller]
    pub fn logs(&self, text: &str) -> String {
        let log = eventually(
            text,
            || self.log().lines().map(str::to_owned).collect::<Vec<_>>(),
            |log| log.iter().any(|line| line.contains(text)),
        );
        log.into_iter().find(|line| line.contains(text)).unwrap()
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        self.logs("listening on").rsplit(' ').next().unwrap().to_owned()
    }

    pub fn signal(&self, name: &str) {
        Command::new("sh").args(["-c", &format!("kill -{name} {}", self.process.id())]).status().unwrap();
    }

    /// Its exit code, if it has ended.
    pub fn ended(&mut self) -> Option<i32> {
        self.process.try_wait().unwrap().map(|status| status.code().unwrap_or(-1))
    }

    /// Sends SIGTERM, asserts a clean end, and returns the log.
    #[track_caller]
    pub fn stop(mut self) -> String {
        self.signal("TERM");
        let ended = eventually("the controller end", || self.process.try_wait().unwrap(), Option::is_some);
        assert_eq!(ended.unwrap().code(), Some(0), "{}", self.log());
        self.log()
    }
}

/// Dropping it is a SIGKILL.
impl Drop for Controller {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("the controller's log:\n{}", self.log());
        }
    }
}
