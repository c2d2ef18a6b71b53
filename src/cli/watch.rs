//! `validate --watch`.

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::Notify;

use super::args::Format;
use super::files::{Validate, validate_once};
use super::output::print_aside;
use super::{Exit, Session, explain, on_signal};
use crate::operation::{Error, local};

/// An editor saves in several steps, and a look between them would find the file empty or gone.
const SETTLE: Duration = Duration::from_millis(15);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

pub async fn watch(flags: &Validate, session: &Session) -> Result<Exit, Error> {
    let (stop, changed, path) = (on_signal()?, Arc::new(Notify::new()), &flags.folder.path);
    path.metadata().map_err(|error| Error::Usage(format!("{}: {error}", path.display())))?;
    let start = || {
        let changed = changed.clone();
        local::watch(path, move || changed.notify_one())
    };
    let mut watch = start()?;
    loop {
        if session.format == Format::Text && std::io::stdout().is_terminal() {
            let _ = write!(std::io::stdout(), "{CLEAR_SCREEN}").and_then(|()| std::io::stdout().flush());
        }
        match validate_once(flags, session, &stop).await {
            Ok(_) | Err(Error::Interrupted) => {}
            Err(error) => drop(explain(&error, session.format)),
        }
        print_aside("Waiting for changes. Ctrl-C ends.\n");
        if stop.run_until_cancelled(changed.notified()).await.is_none() {
            return Ok(Exit::Fine);
        }
        // A folder that never comes to rest is still checked.
        for _ in 0..50 {
            tokio::time::sleep(SETTLE).await;
            if changed.notified().now_or_never().is_none() {
                break;
            }
        }
        // The new watch starts before the old one ends and before the files are read, so no save is missed.
        drop(std::mem::replace(&mut watch, start()?));
    }
}
