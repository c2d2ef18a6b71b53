//! `serve`: loops that meet in the store. Every controller runs tasks, and the one that came first also leads.

mod git;
mod leader;
mod notifications;
mod outbox;
mod pulls;
mod reconcile;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::datastore::{Access, Datastores};
use crate::forge::Forge;
use crate::operation::Error;
use crate::operation::deploy::Target;
use crate::operation::worker::{AFTER_STORE_FAULT, Worker};
use crate::outcome::status::Topic;
use crate::outcome::{Run, Verdict};
use crate::report::run::summary;
use crate::source::Repository;
use crate::store::{Outlook, Store, StoreError, WorkerId};

/// How long runs may go on after SIGTERM. Service managers wait 10 to 30 seconds before they kill.
const GRACE: Duration = Duration::from_secs(5);
const TOLERATED_CLOCK_SKEW: Duration = Duration::from_secs(5);

pub struct Controller {
    pub repository: Repository,
    /// Without one, the default branch at the start.
    pub branch: Option<String>,
    pub interval: Duration,
    /// Starts a pass before the interval is over.
    pub wake: Arc<Notify>,
    pub heals: bool,
    pub keep_details: Duration,
    pub target: Target,
    pub store: Store,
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

/// A controller's work under one lease.
struct Term<'a> {
    worker: Worker,
    /// The process is to end.
    stop: &'a CancellationToken,
    /// The process is to end, or the lease is lost.
    end: CancellationToken,
    work_is_done: CancellationToken,
    /// Starts a pass of the reconciler.
    look_again: Arc<Notify>,
}

impl Controller {
    /// Runs until `stop`, and then ends its work cleanly.
    pub async fn run(self, stop: &CancellationToken) -> Result<(), Error> {
        self.target.check_store(&self.store).await?;
        self.store.replace_lone_controller().await?;
        let branch = Arc::new(self.branch.clone().map(OnceLock::from).unwrap_or_default());
        let (mut adopts, mut last) = (self.target.adopt, None);
        loop {
            let id = WorkerId::controller();
            if stop.run_until_cancelled(self.join(&id, last.as_ref())).await.is_none() {
                return Ok(());
            }
            let term = self.term(id.clone(), stop);
            let working = async {
                let _then = (term.end.drop_guard_ref(), term.work_is_done.drop_guard_ref());
                term.worker.work(&term.end).await
            };
            let leading = async {
                let _then = term.end.drop_guard_ref();
                if term.end.run_until_cancelled(term.wait_to_lead()).await.is_none() {
                    return Ok(());
                }
                // The store is taken over once. If someone takes it back, two controllers must not fight for it.
                self.lead(&term, &branch, std::mem::take(&mut adopts)).await
            };
            let (worked, led, _) =
                tokio::join!(working, leading, term.end.run_until_cancelled(self.pass_on_wakes(&term)));
            match worked {
                Err(StoreError::LeaseLost) if led.is_ok() => tracing::warn!("{}", StoreError::LeaseLost),
                worked => {
                    let retired = timeout(GRACE, self.store.retire(&id)).await.unwrap_or(Ok(()));
                    led.and(Ok(worked.and(retired)?))?;
                    let crashed =
                        || Error::Environment("one of the controller's loops has crashed: see the log".to_owned());
                    return stop.is_cancelled().then_some(()).ok_or_else(crashed);
                }
            }
            last = Some(id);
        }
    }

    async fn join(&self, id: &WorkerId, last: Option<&WorkerId>) {
        let attempt = async || {
            if let Some(last) = last {
                self.store.retire(last).await?;
            }
            self.store.join(id).await
        };
        while let Err(error) = attempt().await {
            tracing::error!("{error}");
            sleep(AFTER_STORE_FAULT).await;
        }
    }

    fn term<'a>(&self, id: WorkerId, stop: &'a CancellationToken) -> Term<'a> {
        let (store, datastores) = (self.store.clone(), Arc::new(Datastores::rationed(self.access.clone())));
        let worker = Worker { id, store, datastores, grace: GRACE, on_recorded: log, outlook: Default::default() };
        Term {
            worker,
            stop,
            end: stop.child_token(),
            work_is_done: CancellationToken::new(),
            look_again: Arc::default(),
        }
    }

    /// A webhook may reach any controller, and is meant for the one that leads.
    async fn pass_on_wakes(&self, term: &Term<'_>) {
        let (mut outlook, mut wakes) = (term.worker.outlook.subscribe(), None);
        loop {
            tokio::select! {
                () = self.wake.notified() => {
                    term.look_again.notify_one();
                    let is_leader = outlook.borrow().as_ref().is_some_and(leads);
                    if !is_leader && let Err(error) = self.store.wake_leader().await {
                        tracing::error!("{error}");
                    }
                }
                _ = outlook.changed() => {
                    let seen = outlook.borrow_and_update().as_ref().map(|outlook| outlook.wakes);
                    if std::mem::replace(&mut wakes, seen).is_some_and(|before| Some(before) != seen) {
                        term.look_again.notify_one();
                    }
                }
            }
        }
    }
}

impl Term<'_> {
    /// A loop that panics ends the term, or its work would go undone while the controller seemed well.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> tokio::task::JoinHandle<()> {
        let then = self.end.clone().drop_guard();
        tokio::spawn(async move {
            work.await;
            drop(then);
        })
    }

    async fn wait_to_lead(&self) {
        let mut outlook = self.worker.outlook.subscribe();
        let first = outlook.wait_for(Option::is_some).await.ok().and_then(|first| first.clone());
        let skew = first.as_ref().map(|first| first.store_time.duration_since(Timestamp::now()).unsigned_abs());
        if let Some(skew) = skew.filter(|skew| *skew > TOLERATED_CLOCK_SKEW) {
            tracing::warn!(
                "this machine's clock is {} s off the state store's, so runs may start early or late",
                skew.as_secs()
            );
        }
        if !first.as_ref().is_some_and(leads) {
            tracing::info!("another controller leads; this one runs tasks, and stands by");
            let _ = outlook.wait_for(|seen| seen.as_ref().is_some_and(leads)).await;
            tracing::info!("this controller leads now");
        }
    }
}

fn leads(outlook: &Outlook) -> bool {
    outlook.place.rank == 0
}

/// A search for drift grows with the number of tasks, and must stay a small share of the work at any `--interval`.
fn rest_after(started: Instant, tasks: usize, per_task: Duration) -> Duration {
    let by_time = Duration::from_secs(600).min(started.elapsed() * 30);
    by_time.max(Duration::from_secs(3_600).min(per_task * tasks as u32))
}

fn log(run: &Run) {
    match run.result.verdict {
        Some(Verdict::Passed) => tracing::info!("{}", summary(run)),
        _ => tracing::warn!("{}", summary(run)),
    }
}
