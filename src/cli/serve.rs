//! `serve` and `demo`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, ValueEnum};
use itertools::Itertools;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::deploy::RepositoryFlags;
use super::output::print_aside;
use super::session::{forge_token, variable};
use super::{Exit, Session, on_signal};
use crate::controller::{Controller, Posting};
use crate::datastore::DataRoot;
use crate::forge::ForgeKind;
use crate::operation::project::Project;
use crate::operation::{Error, ask, demo, form};
use crate::outcome::status::Topic;
use crate::store::{Location, Store};
use crate::{forge, web};

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    pub repository: RepositoryFlags,
    /// The branch to follow [default: the current or default branch]
    #[arg(long, env = "TALLYLINE_BRANCH")]
    branch: Option<String>,
    /// How often to look for a new commit
    #[arg(long, env = "TALLYLINE_INTERVAL", default_value = "60s", value_parser = interval, value_name = "DURATION")]
    interval: Duration,
    /// Where to answer HTTP
    #[arg(long, env = "TALLYLINE_LISTEN", default_value = "127.0.0.1:7420", value_name = "ADDRESS")]
    listen: SocketAddr,
    /// Report versions that came from elsewhere or are damaged, but leave them
    #[arg(long, env = "TALLYLINE_NO_HEAL")]
    no_heal: bool,
    /// How long failing rows and logs are kept. Outcomes, values, versions, decisions and what is open stay
    #[arg(long, env = "TALLYLINE_KEEP_DETAILS", default_value = "30d", value_parser = interval, value_name = "DURATION")]
    keep_details: Duration,
    #[command(flatten)]
    site: Site,
    #[command(flatten)]
    forge: ForgeFlags,
}

#[derive(Args, Default)]
pub struct Site {
    /// Where people reach the controller's pages. Notifications and statuses link there
    #[arg(long, env = "TALLYLINE_PUBLIC_URL", value_parser = public_url, value_name = "URL")]
    pub public_url: Option<String>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Options for the forge")]
struct ForgeFlags {
    /// Post to this kind of forge, with the token in TALLYLINE_FORGE_TOKEN [default: for github.com and gitlab.com, from the URL]
    #[arg(long, env = "TALLYLINE_FORGE")]
    forge: Option<ForgeKind>,
    /// The forge's API [default: from the repository's URL]
    #[arg(long, env = "TALLYLINE_FORGE_URL", value_name = "API")]
    forge_url: Option<String>,
    /// The repository on the forge [default: from the repository's URL]
    #[arg(long, env = "TALLYLINE_FORGE_REPO", value_name = "OWNER/NAME")]
    forge_repo: Option<String>,
    /// Log in as this GitHub App, in place of a token
    #[arg(long, env = "TALLYLINE_GITHUB_APP_ID", requires = "github_app_key", value_name = "ID")]
    github_app_id: Option<String>,
    /// The App's private key
    #[arg(long, env = "TALLYLINE_GITHUB_APP_KEY", requires = "github_app_id", value_name = "FILE")]
    github_app_key: Option<PathBuf>,
    /// The statuses to post, with commas between them [default: all]
    #[arg(long, env = "TALLYLINE_STATUSES", value_delimiter = ',', value_name = "NAMES")]
    statuses: Vec<Topic>,
}

fn public_url(text: &str) -> Result<String, &'static str> {
    let is_plain =
        |url: &url::Url| url.query().or(url.fragment()).or(url.password()).is_none() && url.username().is_empty();
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url));
    let url = url.ok_or("write an http(s) address with no login or query, such as https://tallyline.example.com")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

fn interval(text: &str) -> Result<Duration, String> {
    let crate::value::Duration(length) = text.parse().map_err(|error| format!("{error}"))?;
    if length.is_zero() { Err("it must be longer than 0s".to_owned()) } else { Ok(length) }
}

impl ForgeFlags {
    fn connect(self, clone_url: &str, publishes_values: bool) -> Result<Posting, Error> {
        let app = self.github_app_id.zip(self.github_app_key).map(|(id, key_file)| forge::App { id, key_file });
        let settings = forge::Settings {
            kind: self.forge,
            api: self.forge_url,
            repository: self.forge_repo,
            token: forge_token(),
            app,
        };
        let forge = forge::connect(settings, clone_url).map_err(|error| Error::Usage(error.to_string()))?;
        let topics = if self.statuses.is_empty() { Topic::value_variants() } else { &self.statuses };
        let topics = topics.iter().copied().sorted().dedup().collect();
        Ok(Posting { forge: forge.map(Arc::from), topics, publishes_values })
    }
}

pub async fn serve(flags: Serve, session: &Session) -> Result<Exit, Error> {
    serve_until(flags, session, &on_signal()?, |_| {}).await
}

async fn serve_until(
    flags: Serve,
    session: &Session,
    stop: &CancellationToken,
    on_listening: impl FnOnce(SocketAddr),
) -> Result<Exit, Error> {
    let project = flags.repository.open(session)?;
    let branch = flags.branch.clone().or_else(|| project.branch_at_hand());
    let Project { repository, target } = project;
    let posting = flags.forge.connect(&repository.name(), session.publishes_values)?;
    let model = ask::model()?;
    let cannot_listen =
        |error| Error::Environment(format!("can't listen on {}: {error}; choose another `--listen`", flags.listen));
    let listener = TcpListener::bind(flags.listen).await.map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    let store = Store::create(&session.state).await?;

    let statuses = posting.forge.as_ref().map_or("this log".to_owned(), |forge| forge.name());
    tracing::info!("following {}; statuses go to {statuses}; listening on http://{address}", repository.name());
    let access =
        session.access(&flags.repository.data, target.data_root.clone().map_or(DataRoot::None, DataRoot::Confined));
    on_listening(address);
    let site = Arc::new(form::site::Site::new(
        store.clone(),
        target.clone(),
        access.clone(),
        posting.forge.clone(),
        branch,
        model,
    ));
    let app = web::App {
        store: store.clone(),
        site,
        public_url: flags.site.public_url.as_ref().and_then(|url| url.parse().ok()),
    };
    let wake = Arc::new(Notify::new());
    let controller = Controller {
        repository,
        branch: flags.branch,
        interval: flags.interval,
        wake: wake.clone(),
        heals: !flags.no_heal,
        keep_details: flags.keep_details,
        target,
        store: store.clone(),
        access,
        posting,
        public_url: flags.site.public_url,
    };
    let serving =
        tokio::spawn(web::serve(listener, app, web::Hook { secret: variable("TALLYLINE_WEBHOOK_SECRET"), wake }));
    let ended = controller.run(stop).await;
    serving.abort();
    store.close().await;
    ended.map(|()| Exit::Fine).inspect(|_| tracing::info!("stopped"))
}

pub async fn demo(folder: &Path, listen: SocketAddr, mut session: Session) -> Result<Exit, Error> {
    let (stop, is_new) = (on_signal()?, demo::create(folder).await?);
    // The demo makes an ADMIN token, which must never land in a store that is in real use.
    session.state = Location::Sqlite(folder.join(".tallyline/state.db"));
    let name = folder.display().to_string();
    let repository = RepositoryFlags { repo: name.clone(), ..RepositoryFlags::default() };
    let store = Store::create(&session.state).await?;
    if is_new {
        let Project { repository: opened, target } = repository.open(&session)?;
        demo::make_history(folder, &opened, &target, &store, &session.access(&repository.data, DataRoot::None), &stop)
            .await?;
    }
    let ticket = demo::sign_in(&store).await?;
    store.close().await;
    let (interval, site, forge) = (Duration::from_secs(60), Site::default(), ForgeFlags::default());
    let greet = |address| {
        print_aside(&format!(
            "\nThis link signs you in:\n\n  http://{address}/sign-in?ticket={ticket}\n\n\
             The sample repository is in {name}. `orders` passes, `orders-short` fails, and `ledger` waits for your review.\n\
             To publish version 2, set `expected: 2` in checks/orders-short.yaml there, and in another terminal run:\n\n  \
             git -C {name} commit -am \"Expect two orders\"\n\nCtrl-C stops the demo.\n\n"
        ));
    };
    serve_until(
        Serve { repository, branch: None, interval, listen, no_heal: false, keep_details: Duration::MAX, site, forge },
        &session,
        &stop,
        greet,
    )
    .await
}
