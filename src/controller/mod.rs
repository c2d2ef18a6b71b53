//! `serve`: loops that meet in the store. They reconcile, run tasks, look at pull requests and datastores, and post.

mod git;
mod notifications;
mod outbox;
mod pulls;
mod reconcile;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use self::git::Git;
use self::notifications::Courier;
use self::outbox::Outbox;
use self::pulls::{Pulls, Setting};
use self::reconcile::Reconciler;
use crate::datastore::{Access, Datastores};
use crate::forge::{Forge, repository_page};
use crate::notifier::Links;
use crate::operation::deploy::Target;
use crate::operation::worker::Worker;
use crate::operation::{Error, drift};
use crate::outcome::status::Topic;
use crate::outcome::{Run, Verdict};
use crate::report::comment::CommentStyle;
use crate::report::run::summary;
use crate::source::{self, Repository};
use crate::store::{Store, StoreError, WorkerId};

/// How long runs may go on after SIGTERM. Service managers wait 10 to 30 seconds before they kill.
const GRACE: Duration = Duration::from_secs(5);
const OVERDUE_REVIEW: Duration = Duration::from_secs(20);

pub struct Controller {
    pub repository: Repository,
    /// Without one, the default branch at the start.
    pub branch: Option<String>,
    pub interval: Duration,
    /// Starts a pass before the interval is over.
    pub wake: Arc<Notify>,
    pub heals: bool,
    pub target: Target,
    pub store: Arc<Store>,
    pub access: Access,
    pub posting: Posting,
    /// Where people reach the pages, without a closing `/`.
    pub public_url: Option<String>,
}

/// What is posted, and where.
pub struct Posting {
    pub forge: Option<Arc<dyn Forge>>,
    pub topics: Vec<Topic>,
    pub publishes_values: bool,
}

impl Controller {
    /// Runs until `stop`, and then ends its work cleanly.
    pub async fn run(self, stop: &CancellationToken) -> Result<(), Error> {
        let Self { repository, branch, interval, wake, heals, target, store, access, posting, public_url } = self;
        target.check_store(&store).await?;
        let branch = Arc::new(branch.map(OnceLock::from).unwrap_or_default());
        let (announce, base) = watch::channel(None);
        let environment = target.home.environment.clone();
        let outbox = Outbox {
            store: &store,
            posting: &posting,
            environment: environment.as_deref(),
            public_url: public_url.as_deref(),
            branch: &branch,
        };
        store.direct_statuses_to(&outbox.address(), Timestamp::now()).await?;

        let wants_pulls = posting.topics.iter().any(|topic| topic.is_of_pull_request());
        let assessing = match posting.forge.clone().filter(|_| wants_pulls) {
            Some(forge) => {
                let style =
                    CommentStyle { environment: environment.clone(), publishes_values: posting.publishes_values };
                let setting = Setting { target: target.clone(), store: store.clone(), access: access.clone(), style };
                let git = Git::new(repository.second_handle()?, Some(forge.clone()));
                Some(tokio::spawn(Pulls::new(git, forge, setting, stop.clone()).run(base)))
            }
            None => None,
        };
        let links = Links { public_url: public_url.clone(), repository: repository_page(&repository.name()) };
        let courier =
            Courier { store: store.clone(), secrets: access.secrets.clone(), environment: environment.clone(), links };
        let notifying = tokio::spawn(courier.run(stop.clone()));
        let moved = wake.clone();
        let watch =
            repository.git_folder().map(|folder| source::watch(&folder, move || moved.notify_one())).transpose();
        let _watch = watch.inspect_err(|error| tracing::warn!("commits are noticed only at each interval: {error}"));
        let git = Git::new(repository, posting.forge.clone());
        let reconciler = Reconciler::new(git, branch.clone(), target, store.clone(), heals, announce);
        let reconciling = tokio::spawn(reconciler.run(interval, wake, stop.clone()));
        let inspecting = tokio::spawn(watch_for_missing_names(store.clone(), access.clone(), interval, stop.clone()));

        let datastores = Arc::new(Datastores::new(access));
        let worker =
            Worker { id: WorkerId::controller(), store: store.clone(), datastores, grace: GRACE, on_recorded: log };
        let results_are_in = CancellationToken::new();
        let working = async {
            let _then = results_are_in.drop_guard_ref();
            let worked = worker.work(stop).await;
            futures::future::join_all(assessing).await;
            worked
        };
        let overdue = stop.run_until_cancelled(watch_for_overdue(&store));
        let (worked, ..) =
            tokio::join!(working, outbox.deliver(&results_are_in), overdue, reconciling, inspecting, notifying);
        Ok(worked?)
    }
}

async fn watch_for_overdue(store: &Store) {
    loop {
        sleep(OVERDUE_REVIEW).await;
        if let Err(error) = store.review_results(Timestamp::now()).await {
            tracing::error!("{error}");
        }
    }
}

/// Apart from the reconciler, so that a slow datastore holds up no commit.
async fn watch_for_missing_names(store: Arc<Store>, access: Access, interval: Duration, stop: CancellationToken) {
    let look = async || -> Result<(), StoreError> {
        let deployment = store.deployment().await?;
        let found = drift::missing_names(&deployment, access.clone(), &stop).await;
        let unchecked: Vec<&str> = found.unchecked.iter().map(|task| task.name.as_str()).collect();
        store.note_missing(deployment.serial, &found.drift, &unchecked, Timestamp::now()).await
    };
    let mut pause = interval;
    while stop.run_until_cancelled(sleep(pause)).await.is_some() {
        let started = Instant::now();
        if let Err(error) = look().await {
            tracing::error!("{error}");
        }
        pause = interval.max(rest_after(started));
    }
}

/// A search for drift grows with the number of tasks, and must stay a small share of the work at any `--interval`.
fn rest_after(started: Instant) -> Duration {
    Duration::from_secs(600).min(started.elapsed() * 30)
}

fn log(run: &Run) {
    match run.result.verdict {
        Some(Verdict::Passed) => tracing::info!("{}", summary(run)),
        _ => tracing::warn!("{}", summary(run)),
    }
}
