//! `notifier` and its flags. The comments on them are the help text.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Subcommand;

use super::flags::Environment;
use super::output::Output;
use super::serve::Site;
use super::session::variable;
use super::{Exit, Session};
use crate::definition::{Definition, Notifier};
use crate::notifier::Links;
use crate::operation::{Error, local, notifiers};
use crate::secrets::Secrets;

#[derive(Subcommand)]
pub enum NotifierCommand {
    /// Send a trial message
    Test {
        /// The Notifier
        name: String,
        /// Read it from this folder of definitions [default: the published one, or without a state store, TALLYLINE_PATH or `.`]
        path: Option<PathBuf>,
        #[command(flatten)]
        environment: Environment,
        /// A folder with a file for each secret
        #[arg(long, env = "TALLYLINE_SECRETS_DIR", value_name = "DIR")]
        secrets_dir: Option<PathBuf>,
        #[command(flatten)]
        site: Site,
    },
}

pub async fn notifier(command: NotifierCommand, session: &Session) -> Result<Exit, Error> {
    let NotifierCommand::Test { name, path, environment, secrets_dir, site } = command;
    let known = session.with_store(async |store| -> Result<Vec<Arc<Notifier>>, Error> {
        if let Some(store) = store.filter(|_| path.is_none()) {
            return Ok(store.deployment().await?.notifiers.values().cloned().collect());
        }
        let path = path.or_else(|| variable("TALLYLINE_PATH").map(Into::into)).unwrap_or_else(|| ".".into());
        let (definitions, _) = local::load(&path, &environment.options())?;
        Ok(definitions.iter().filter_map(Definition::as_notifier).cloned().collect())
    });
    let links = Links { public_url: site.public_url, repository: None };
    notifiers::send_trial(&name, &known.await?, &Secrets { folder: secrets_dir }, links).await?;
    Output::Trial { notifier: &name }.print(session.format, || format!("`{name}` was sent a trial message.\n"));
    Ok(Exit::Fine)
}
