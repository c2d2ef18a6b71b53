//! Follows a branch, publishes each commit that is valid, and holds the store to the last one.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::git::{Base, Git};
use super::rest_after;
use crate::definition::spelling;
use crate::operation::Error;
use crate::operation::deploy::{Desired, Followed, Target};
use crate::plan::Deployed;
use crate::source::Commit;
use crate::store::Store;
use crate::words::count;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const AUDIT_REST_PER_TASK: Duration = Duration::from_millis(30);
const MOST_LOGGED: usize = 20;

pub struct Reconciler {
    git: Git,
    branch: Arc<OnceLock<String>>,
    target: Target,
    store: Store,
    heals: bool,
    announce: watch::Sender<Option<Base>>,
    /// The commit that was last published or rejected, and the store's serial then.
    settled: Option<(String, i64)>,
    last_good: Option<Arc<Desired>>,
    /// When the store is next searched for edits that its serial doesn't show.
    next_audit: Instant,
}

impl Reconciler {
    pub fn new(
        git: Git,
        branch: Arc<OnceLock<String>>,
        target: Target,
        store: Store,
        heals: bool,
        announce: watch::Sender<Option<Base>>,
    ) -> Self {
        Self { git, branch, target, store, heals, announce, settled: None, last_good: None, next_audit: Instant::now() }
    }

    pub async fn run(mut self, interval: Duration, wake: Arc<Notify>, stop: CancellationToken) {
        let (mut retry, mut noted) = (FIRST_RETRY, None);
        while let Some(passed) = stop.run_until_cancelled(self.pass()).await {
            let fault = passed.as_ref().err().map(ToString::to_string);
            if noted.as_ref() != Some(&fault) && self.store.note_fetch_error(fault.as_deref()).await.is_ok() {
                noted = Some(fault);
            }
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
            stop.run_until_cancelled(tokio::time::timeout(pause, wake.notified())).await;
        }
    }

    async fn pass(&mut self) -> Result<(), Error> {
        let branch = match self.branch.get().cloned() {
            Some(branch) => branch,
            None => self.git.with(|repository| Ok(repository.default_branch()?)).await?,
        };
        let followed = self.branch.get_or_init(|| branch.clone()).clone();
        let commit = self.git.with(move |repository| Ok(repository.head_of(&followed)?)).await?;
        let head = commit.id.clone();
        let serial = self.store.serial().await?;
        let is_settled = self.settled == Some((commit.id.clone(), serial));
        if !is_settled {
            self.settle(commit, serial).await?;
        }
        self.announce.send_replace(Some(Base { branch, commit: head.clone() }));

        if let Some(desired) = self.last_good.clone().filter(|_| is_settled && Instant::now() >= self.next_audit)
            // Another controller may have published a later commit than the last good one that we saw.
            && self.store.commits().await?.contains(&desired.commit.id)
        {
            let started = Instant::now();
            self.follow(&desired, self.target.deployed(Some(&self.store)).await?, &head).await?;
            self.next_audit =
                Instant::now() + rest_after(started, desired.definitions.all().len(), AUDIT_REST_PER_TASK);
        }
        Ok(())
    }

    /// Publishes the head, or rejects it.
    async fn settle(&mut self, commit: Commit, serial: i64) -> Result<(), Error> {
        let reason = match self.publish(commit.clone()).await {
            Ok(serial) => {
                self.settled = Some((commit.id, serial));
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

    async fn publish(&mut self, commit: Commit) -> Result<i64, Error> {
        let deployed = self.target.deployed(Some(&self.store)).await?;
        let desired = match self.last_good.clone().filter(|desired| desired.commit == commit) {
            Some(desired) => desired,
            None => {
                let (target, known) = (self.target.clone(), self.store.known_files(&deployed).await?);
                let mut desired = self.git.with(move |repository| target.read(repository, commit, &known)).await?;
                desired.definitions.forget_positions();
                Arc::new(desired)
            }
        };
        self.follow(&desired, deployed, &desired.commit.id).await
    }

    /// Returns the store's serial afterwards.
    async fn follow(&mut self, desired: &Arc<Desired>, deployed: Deployed, head: &str) -> Result<i64, Error> {
        let followed = self.target.follow(desired, deployed, head, &self.store, self.heals).await?;
        let is_new = self.last_good.replace(desired.clone()).is_none_or(|last| last.commit != desired.commit);
        let plan = match followed {
            Followed::Published(plan) => plan,
            Followed::Unhealed { serial } => return Ok(serial),
        };
        // The store is ours now.
        self.target.adopt = false;
        if is_new {
            desired.warnings.iter().take(MOST_LOGGED).for_each(|warning| tracing::warn!("{warning}"));
            tracing::info!("published commit {:.7}: {}", desired.commit.id, count(plan.changes.len(), "change"));
        }
        for drift in plan.healed.iter().take(MOST_LOGGED) {
            tracing::warn!("drift in {} {} is healed: {}", drift.kind, drift.name, drift.reason);
        }
        for change in plan.changes.iter().take(MOST_LOGGED) {
            tracing::info!("{} {} {}, version {}", spelling(&change.action), change.kind, change.name, change.version);
        }
        Ok(plan.serial)
    }
}
