//! The binary on a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use super::{Project, eventually};

pub const CTRL_C: &str = "\u{3}";
pub const CTRL_D: &str = "\u{4}";

pub struct Terminal {
    process: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen has been looked at.
    seen: usize,
}

impl Terminal {
    pub fn start(project: &Project, arguments: &str) -> Self {
        let (mut ours, mut theirs) = (0, 0);
        // SAFETY: `openpty` fills in two new descriptors, which nothing else owns.
        let ends = unsafe {
            assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), null_mut()), 0);
            [ours, theirs].map(|end| OwnedFd::from_raw_fd(end))
        };
        // Unlike the originals, copies are closed in the programs that other tests start.
        let [keyboard, device] = ends.map(|end| File::from(end.try_clone().unwrap()));
        let mut command = project.binary();
        command.args(arguments.split_whitespace()).env("TERM", "xterm");
        command.stdin(device.try_clone().unwrap()).stdout(device.try_clone().unwrap()).stderr(device);
        // SAFETY: both calls may be made between `fork` and `exec`. They let Ctrl-C reach the program as a signal.
        unsafe {
            command.pre_exec(|| match libc::setsid() >= 0 && libc::ioctl(0, libc::TIOCSCTTY as _, 0) >= 0 {
                true => Ok(()),
                false => Err(std::io::Error::last_os_error()),
            });
        }
        let (screen, mut output) = (Arc::<Mutex<Vec<u8>>>::default(), keyboard.try_clone().unwrap());
        let shown = screen.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                shown.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { process: command.spawn().unwrap(), keyboard, screen, seen: 0 }
    }

    /// All that was shown, without colours.
    pub fn screen(&self) -> String {
        anstream::adapter::strip_str(&String::from_utf8_lossy(&self.screen.lock().unwrap()))
            .to_string()
            .replace('\r', "")
    }

    /// Waits for `text`, after whatever was waited for last.
    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        let rest = eventually(text, || self.screen()[self.seen..].to_owned(), |rest| rest.contains(text));
        self.seen += rest.find(text).unwrap() + text.len();
        self
    }

    pub fn types(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for the prompt that starts so, and types a line.
    #[track_caller]
    pub fn answers(&mut self, prompt: &str, line: &str) -> &mut Self {
        self.shows(&format!("\n{prompt}"));
        eventually("the prompt's end", || self.screen(), |screen| screen.ends_with(": "));
        self.types(&format!("{line}\r"))
    }

    #[track_caller]
    pub fn exits(&mut self, code: i32) {
        let ended = eventually("the end", || self.process.try_wait().unwrap(), Option::is_some);
        assert_eq!(ended.unwrap().code(), Some(code));
    }
}

/// Dropping it is a SIGKILL.
impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("the terminal:\n{}", self.screen());
        }
    }
}
