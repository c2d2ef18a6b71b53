//! `notifier` and its flags. The comments on them are the help text.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Subcommand};

use super::output::Output;
use super::state::with_store;
use super::{Exit, Session};
use crate::definition::{Definition, Notifier, load};
use crate::notifier::Links;
use crate::operation::{Error, local, notifiers};
use crate::secrets::Secrets;

#[derive(Subcommand)]
pub enum NotifierCommand {
    /// Send a trial message
    Test {
        /// The Notifier
        name: String,
        /// Read it from this folder of definitions [default: the published one, or without a state store, `.`]
        path: Option<PathBuf>,
        /// Merge this environment's overlays, when reading a folder
        #[arg(long, env = "TALLYLINE_ENV", value_name = "NAME")]
        env: Option<String>,
        /// A folder with a file for each secret
        #[arg(long, env = "TALLYLINE_SECRETS_DIR", value_name = "DIR")]
        secrets_dir: Option<PathBuf>,
        #[command(flatten)]
        site: Site,
    },
}

#[derive(Args, Default)]
pub struct Site {
    /// Where people reach the controller's pages. Notifications and statuses link there
    #[arg(long, env = "TALLYLINE_PUBLIC_URL", value_parser = public_url, value_name = "URL")]
    pub public_url: Option<String>,
}

fn public_url(text: &str) -> Result<String, &'static str> {
    let is_plain =
        |url: &url::Url| url.query().or(url.fragment()).or(url.password()).is_none() && url.username().is_empty();
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url));
    let url = url.ok_or("write an http(s) address with no login or query, such as https://tallyline.example.com")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

pub async fn notifier(command: NotifierCommand, session: &Session) -> Result<Exit, Error> {
    let NotifierCommand::Test { name, path, env, secrets_dir, site } = command;
    let known = with_store(session, async |store| -> Result<Vec<Arc<Notifier>>, Error> {
        if let Some(store) = store.filter(|_| path.is_none()) {
            return Ok(store.deployment().await?.notifiers.values().cloned().collect());
        }
        let options = load::Options { environment: env, ..load::Options::default() };
        let (definitions, _) = local::load(&path.unwrap_or_else(|| ".".into()), &options)?;
        Ok(definitions.iter().filter_map(Definition::as_notifier).cloned().collect())
    });
    let links = Links { public_url: site.public_url, repository: None };
    notifiers::send_trial(&name, &known.await?, &Secrets { folder: secrets_dir }, links).await?;
    Output::Trial { notifier: &name }.print(session.format, || format!("`{name}` was sent a trial message.\n"));
    Ok(Exit::Fine)
}
