//! `serve`: three loops that meet only in the store. One reconciles, one runs tasks, one posts statuses.

mod outbox;
mod reconcile;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use self::reconcile::Reconciler;
use crate::datastore::{Access, Datastores};
use crate::forge::Forge;
use crate::operation::Error;
use crate::operation::deploy::Target;
use crate::operation::worker::Worker;
use crate::outcome::{Run, Verdict};
use crate::report::run::summary;
use crate::source::Repository;
use crate::store::{Store, WorkerId};

/// How long runs may go on after SIGTERM. Service managers wait 10 to 30 seconds before they kill.
const GRACE: Duration = Duration::from_secs(5);
const OVERDUE_REVIEW: Duration = Duration::from_secs(20);

pub struct Controller {
    pub repository: Repository,
    /// Without one, the default branch at the start.
    pub branch: Option<String>,
    pub interval: Duration,
    pub target: Target,
    pub store: Arc<Store>,
    pub access: Access,
    pub forge: Option<Box<dyn Forge>>,
}

impl Controller {
    /// Runs until `stop`, and then ends its work cleanly.
    pub async fn run(self, stop: &CancellationToken) -> Result<(), Error> {
        let Self { repository, branch, interval, target, store, access, forge } = self;
        target.check_store(&store).await?;
        store
            .direct_statuses_to(&forge.as_ref().map(|forge| forge.name()).unwrap_or_default(), Timestamp::now())
            .await?;
        let environment = target.home.environment.clone();
        let datastores = Arc::new(Datastores::new(access));
        let worker =
            Worker { id: WorkerId::controller(), store: store.clone(), datastores, grace: GRACE, on_recorded: log };

        let reconciling =
            tokio::spawn(Reconciler::new(repository, branch, target, store.clone()).run(interval, stop.clone()));
        let results_are_in = CancellationToken::new();
        let working = async {
            let _then = results_are_in.drop_guard_ref();
            worker.work(stop).await
        };
        let posting = outbox::deliver(&store, forge.as_deref(), environment.as_deref(), &results_are_in);
        let (worked, (), _, _) =
            tokio::join!(working, posting, stop.run_until_cancelled(watch_for_overdue(&store)), reconciling);
        Ok(worked?)
    }
}

async fn watch_for_overdue(store: &Store) {
    loop {
        tokio::time::sleep(OVERDUE_REVIEW).await;
        if let Err(error) = store.review_results(Timestamp::now()).await {
            tracing::error!("{error}");
        }
    }
}

fn log(run: &Run) {
    match run.result.verdict {
        Some(Verdict::Passed) => tracing::info!("{}", summary(run)),
        _ => tracing::warn!("{}", summary(run)),
    }
}
