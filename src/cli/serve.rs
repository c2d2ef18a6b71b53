//! `serve` and `demo`.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;

use super::args::{DEFAULT_STATE, RepositoryFlags, Serve};
use super::output::print_aside;
use super::state::forge_token;
use super::{Exit, Session, on_signal};
use crate::controller::Controller;
use crate::datastore::DataRoot;
use crate::operation::{Error, starter};
use crate::store::Store;
use crate::{forge, web};

pub async fn serve(flags: Serve, session: &Session) -> Result<Exit, Error> {
    let stop = on_signal()?;
    let (repository, target) = flags.repository.open(session)?;
    let settings = flags.forge.map(|kind| forge::Settings {
        kind,
        api: flags.forge_url,
        repository: flags.forge_repo,
        token: forge_token(),
    });
    let forge = settings.map(|settings| forge::connect(settings, &repository.name())).transpose();
    let forge = forge.map_err(|error| Error::Usage(error.to_string()))?;
    let cannot_listen =
        |error| Error::Environment(format!("can't listen on {}: {error}; choose another `--listen`", flags.listen));
    let listener = TcpListener::bind(flags.listen).await.map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    let store = Arc::new(Store::create(&session.state).await?);

    let statuses = forge.as_ref().map_or("this log".to_owned(), |forge| forge.name());
    tracing::info!("following {}; statuses go to {statuses}; listening on http://{address}", repository.name());
    let access =
        session.access(&flags.repository.data, target.data_root.clone().map_or(DataRoot::None, DataRoot::Confined));
    let controller = Controller {
        repository,
        branch: flags.branch,
        interval: flags.interval,
        target,
        store: store.clone(),
        access,
        forge,
    };
    let serving = tokio::spawn(web::serve(listener));
    let ended = controller.run(&stop).await;
    serving.abort();
    store.close().await;
    ended.map(|()| Exit::Fine).inspect(|_| tracing::info!("stopped"))
}

pub async fn demo(folder: &Path, listen: SocketAddr, mut session: Session) -> Result<Exit, Error> {
    if !(folder.join(".git").exists() && folder.join("shop.yaml").exists()) {
        starter::create(folder).await?;
    }
    if DEFAULT_STATE.ends_with(&*session.state.file.to_string_lossy()) {
        session.state.file = folder.join(&session.state.file);
    }
    let name = folder.display().to_string();
    print_aside(&format!(
        "\nThe sample repository is in {name}. Below, `orders` passes and `orders-short` fails.\n\
         To publish version 2, set `expected: 2` in checks/orders-short.yaml there, and in another terminal run:\n\n  \
         git -C {name} commit -am \"Expect two orders\"\n\nCtrl-C stops the demo.\n\n"
    ));
    let repository = RepositoryFlags { repo: name, ..RepositoryFlags::default() };
    let interval = Duration::from_secs(60);
    serve(
        Serve { repository, branch: None, interval, listen, forge: None, forge_url: None, forge_repo: None },
        &session,
    )
    .await
}
