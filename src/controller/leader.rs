//! What only one controller does at a time: following Git, looking at pull requests and drift, posting, and tidying.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::git::Git;
use super::notifications::Courier;
use super::outbox::Outbox;
use super::pulls::{Pulls, Setting};
use super::reconcile::Reconciler;
use super::{Controller, Term, rest_after};
use crate::datastore::Datastores;
use crate::forge::repository_page;
use crate::notifier::Links;
use crate::operation::deploy::Target;
use crate::operation::{Error, drift};
use crate::report::comment::CommentStyle;
use crate::source;
use crate::store::{Store, StoreError};
use crate::words::count;

const OVERDUE_REVIEW: Duration = Duration::from_secs(20);
const SEARCH_REST_PER_TASK: Duration = Duration::from_millis(200);
const LONGEST_BETWEEN_EXPIRIES: Duration = Duration::from_secs(600);

impl Controller {
    /// Leads until the term ends. `store` takes no write after that, even from a loop that was frozen halfway.
    pub(super) async fn lead(
        &self,
        term: &Term<'_>,
        branch: &Arc<OnceLock<String>>,
        adopts: bool,
    ) -> Result<(), Error> {
        let Self { repository, interval, posting, public_url, access, .. } = self;
        let (store, end) = (self.store.held_by(&term.worker.id), &term.end);
        let target = Target { adopt: adopts, ..self.target.clone() };
        let environment = target.home.environment.clone();
        let (for_branch, for_pulls) = (repository.second_handle()?, repository.second_handle()?);
        let (announce, base) = watch::channel(None);

        let wants_pulls = posting.topics.iter().any(|topic| topic.is_of_pull_request());
        let assessing = posting.forge.clone().filter(|_| wants_pulls).map(|forge| {
            let style = CommentStyle { environment: environment.clone(), publishes_values: posting.publishes_values };
            let setting = Setting { target: target.clone(), store: store.clone(), access: access.clone(), style };
            term.spawn(Pulls::new(Git::new(for_pulls, Some(forge.clone())), forge, setting, end.clone()).run(base))
        });
        let links = Links { public_url: public_url.clone(), repository: repository_page(&repository.name()) };
        let secrets = access.secrets.clone();
        let courier = Courier { store: self.store.clone(), secrets, environment: environment.clone(), links };
        let notifying = term.spawn(courier.run(end.clone()));
        let moved = term.look_again.clone();
        let watch =
            repository.git_folder().map(|folder| source::watch(&folder, move || moved.notify_one())).transpose();
        let _watch = watch.inspect_err(|error| tracing::warn!("commits are noticed only at each interval: {error}"));
        let git = Git::new(for_branch, posting.forge.clone());
        let reconciler = Reconciler::new(git, branch.clone(), target, store.clone(), self.heals, announce);
        let reconciling = term.spawn(reconciler.run(*interval, term.look_again.clone(), end.clone()));
        let datastores = term.worker.datastores.clone();
        let inspecting = term.spawn(watch_for_missing_names(store.clone(), datastores, *interval, end.clone()));

        let outbox = Outbox {
            store: &store,
            receipts: &self.store,
            posting,
            environment: environment.as_deref(),
            public_url: public_url.as_deref(),
            branch,
        };
        let results_are_in = CancellationToken::new();
        let working = async {
            let _then = results_are_in.drop_guard_ref();
            term.work_is_done.cancelled().await;
            futures::future::join_all(assessing).await;
        };
        let tidying = async { tokio::join!(watch_for_overdue(&store), expire_details(&store, self.keep_details)) };
        let delivering = outbox.deliver(&results_are_in, term.stop);
        let _ = tokio::join!(working, delivering, end.run_until_cancelled(tidying), reconciling, inspecting, notifying);
        Ok(())
    }
}

async fn watch_for_overdue(store: &Store) {
    let mut was_behind = false;
    loop {
        sleep(OVERDUE_REVIEW).await;
        let review =
            async { store.catch_up_with_clock(Timestamp::now()).await.and(store.load(Timestamp::now()).await) };
        match review.await {
            Err(error) => tracing::error!("{error}"),
            Ok(load) => match (std::mem::replace(&mut was_behind, load.late_tasks > 0), load.late_tasks) {
                (false, late @ 1..) => {
                    tracing::warn!("falling behind: {} late, first `{}`", count(late, "task"), load.latest[0])
                }
                (true, 0) => tracing::info!("caught up"),
                _ => {}
            },
        }
    }
}

async fn expire_details(store: &Store, keep: Duration) {
    loop {
        match store.expire_details(Timestamp::now().checked_sub(keep).unwrap_or(Timestamp::MIN)).await {
            Ok(0) => {}
            Ok(runs) => tracing::info!("the failing rows and logs of {} have expired", count(runs, "run")),
            Err(error) => tracing::error!("{error}"),
        }
        sleep(keep.clamp(Duration::from_secs(1), LONGEST_BETWEEN_EXPIRIES)).await;
    }
}

/// Apart from the reconciler, so that a slow datastore holds up no commit.
async fn watch_for_missing_names(
    store: Store,
    datastores: Arc<Datastores>,
    interval: Duration,
    stop: CancellationToken,
) {
    let look = async || -> Result<usize, StoreError> {
        let deployment = store.deployment().await?;
        let found = drift::missing_names(&deployment, &datastores, &stop).await;
        let unchecked = found.unchecked.iter().map(|task| task.name.as_str()).collect();
        store.note_missing(deployment.serial, &found.drift, &unchecked, Timestamp::now()).await?;
        Ok(deployment.tasks.len())
    };
    let mut pause = interval;
    while stop.run_until_cancelled(sleep(pause)).await.is_some() {
        let started = Instant::now();
        let tasks = look().await.inspect_err(|error| tracing::error!("{error}")).unwrap_or(0);
        pause = interval.max(rest_after(started, tasks, SEARCH_REST_PER_TASK));
    }
}
