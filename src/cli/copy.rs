//! `state copy`. The comments on the flags are the help text.

use clap::Subcommand;

use super::output::Output;
use super::progress::Progress;
use super::{Exit, Session};
use crate::operation::Error;
use crate::store::{Location, Store};
use crate::words::count;

#[derive(Subcommand)]
pub enum StateCommand {
    /// Copy all of `--state` to a new store, to move it or as a backup. Controllers may keep running
    Copy {
        /// A file or a PostgreSQL schema that holds no state yet
        #[arg(long, env = "TALLYLINE_TO", value_name = "URL")]
        to: String,
    },
}

pub async fn state(StateCommand::Copy { to }: StateCommand, session: &Session) -> Result<Exit, Error> {
    let to: Location = to.parse().map_err(Error::Usage)?;
    let progress = Progress::start("Copying", None);
    let copied = Store::copy(&session.state, &to).await?.ok_or_else(|| session.nothing_published())?;
    drop(progress);
    let rows = |table, noun| count(copied.0.get(table).copied().unwrap_or(0), noun);
    Output::Copy { to: &to.to_string(), rows: &copied }.print(session.format, || {
        format!(
            "Copied {}, {} and all that belongs to them to {to}.\n",
            rows("versions", "version"),
            rows("runs", "run")
        )
    });
    Ok(Exit::Fine)
}
