//! Follows a branch, and publishes each commit that is valid.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::definition::spelling;
use crate::operation::Error;
use crate::operation::deploy::{Desired, Target};
use crate::outcome::status::count;
use crate::plan::Plan;
use crate::source::{self, Commit, Repository};
use crate::store::Store;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const MOST_LOGGED: usize = 20;

pub struct Reconciler {
    repository: Arc<Mutex<Repository>>,
    branch: Option<String>,
    target: Target,
    store: Arc<Store>,
    /// The commit that was last published or rejected, and the store's serial then.
    settled: Option<(String, i64)>,
}

impl Reconciler {
    pub fn new(repository: Repository, branch: Option<String>, target: Target, store: Arc<Store>) -> Self {
        Self { repository: Arc::new(Mutex::new(repository)), branch, target, store, settled: None }
    }

    pub async fn run(mut self, interval: Duration, stop: CancellationToken) {
        let moved = Arc::new(Notify::new());
        let wake = moved.clone();
        let folder = self.repository.lock().unwrap_or_else(PoisonError::into_inner).git_folder();
        let watch = folder.map(|folder| source::watch(&folder, move || wake.notify_one())).transpose();
        let _watch = watch.inspect_err(|error| tracing::warn!("commits are noticed only at each interval: {error}"));

        let mut retry = FIRST_RETRY;
        while let Some(passed) = stop.run_until_cancelled(self.pass()).await {
            // A bad commit waits for the next one. Anything else may cure itself, and is tried again sooner.
            let pause = match passed {
                Ok(()) => {
                    retry = FIRST_RETRY;
                    interval
                }
                Err(error) => {
                    tracing::error!("{error}; what is published keeps running");
                    let pause = retry.min(interval);
                    retry = pause * 2;
                    pause
                }
            };
            stop.run_until_cancelled(tokio::time::timeout(pause, moved.notified())).await;
        }
    }

    async fn pass(&mut self) -> Result<(), Error> {
        let branch = match self.branch.clone() {
            Some(branch) => branch,
            None => self.in_repository(|repository| Ok(repository.default_branch()?)).await?,
        };
        self.branch = Some(branch.clone());
        let commit = self.in_repository(move |repository| Ok(repository.head_of(&branch)?)).await?;
        let serial = self.store.serial().await?;
        if self.settled == Some((commit.id.clone(), serial)) {
            return Ok(());
        }
        let reason = match self.publish(commit.clone()).await {
            Ok(plan) => {
                self.settled = Some((commit.id, plan.serial));
                return Ok(());
            }
            Err(Error::Invalid(validation)) => {
                let errors = validation.diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).collect_vec();
                errors.iter().take(MOST_LOGGED).for_each(|error| tracing::error!("{error}"));
                let more =
                    if errors.len() > 1 { format!(" ({})", count(errors.len(), "error")) } else { String::new() };
                format!("Rejected{more}: {}", errors.iter().take(1).join(""))
            }
            Err(Error::Refused(refusal)) => format!("Rejected: {refusal}"),
            Err(other) => return Err(other),
        };
        self.store.reject(&commit.id, &reason, Timestamp::now()).await?;
        tracing::error!("commit {:.7} was not published; what is published keeps running. {reason}", commit.id);
        self.settled = Some((commit.id, serial));
        Ok(())
    }

    async fn publish(&mut self, commit: Commit) -> Result<Plan, Error> {
        let target = self.target.clone();
        let desired: Desired = self.in_repository(move |repository| target.read(repository, commit)).await?;
        let plan = self.target.apply(&desired, &self.store).await?;
        // The store is taken over once. If someone takes it back, two controllers must not fight for it.
        self.target.adopt = false;
        desired.warnings.iter().take(MOST_LOGGED).for_each(|warning| tracing::warn!("{warning}"));
        tracing::info!("published commit {:.7}: {}", desired.commit.id, count(plan.changes.len(), "change"));
        for change in plan.changes.iter().take(MOST_LOGGED) {
            tracing::info!("{} {} {}, version {}", spelling(&change.action), change.kind, change.name, change.version);
        }
        Ok(plan)
    }

    /// Git blocks, for as long as a fetch takes.
    async fn in_repository<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Repository) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let repository = self.repository.clone();
        let work = move || work(&repository.lock().unwrap_or_else(PoisonError::into_inner));
        tokio::task::spawn_blocking(work).await.map_err(|error| Error::Environment(error.to_string()))?
    }
}
