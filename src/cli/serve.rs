//! `serve` and `demo`.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clap::ValueEnum;
use itertools::Itertools;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::args::{ForgeFlags, RepositoryFlags, Serve};
use super::notifier::Site;
use super::output::print_aside;
use super::state::{forge_token, secret_variable};
use super::{Exit, Session, on_signal};
use crate::controller::{Controller, Posting};
use crate::datastore::DataRoot;
use crate::operation::{Error, ask, demo, form};
use crate::outcome::status::Topic;
use crate::store::{Location, Store};
use crate::{forge, web};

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
    let (repository, target) = flags.repository.open(session)?;
    let posting = flags.forge.connect(&repository.name(), session.publishes_values)?;
    let model = ask::model()?;
    let cannot_listen =
        |error| Error::Environment(format!("can't listen on {}: {error}; choose another `--listen`", flags.listen));
    let listener = TcpListener::bind(flags.listen).await.map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    let store = Arc::new(Store::create(&session.state).await?);

    let statuses = posting.forge.as_ref().map_or("this log".to_owned(), |forge| forge.name());
    tracing::info!("following {}; statuses go to {statuses}; listening on http://{address}", repository.name());
    let access =
        session.access(&flags.repository.data, target.data_root.clone().map_or(DataRoot::None, DataRoot::Confined));
    on_listening(address);
    // Without `--branch`, a URL's is the forge's default, and a folder's the one that is checked out.
    let checked_out = || repository.git_folder().and_then(|_| repository.default_branch().ok());
    let branch = flags.branch.clone().or_else(checked_out);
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
    let serving = tokio::spawn(web::serve(
        listener,
        app,
        web::Hook { secret: secret_variable("TALLYLINE_WEBHOOK_SECRET"), wake },
    ));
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
    let store = Arc::new(Store::create(&session.state).await?);
    if is_new {
        let (opened, target) = repository.open(&session)?;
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
