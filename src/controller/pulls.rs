//! Keeps each open pull request's statuses and comment true to its head and to the base branch.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::git::{Base, Git};
use crate::datastore::Access;
use crate::forge::{Forge, PullRequest};
use crate::operation::Error;
use crate::operation::deploy::Target;
use crate::operation::preview::Rehearsal;
use crate::operation::pull::Baseline;
use crate::plan::assessment::{Assessment, Preview};
use crate::report::comment::CommentStyle;
use crate::store::{PullReport, Store, StoreError};

const PREVIEWS_AT_ONCE: usize = 4;
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// A forge may list a head a moment before it can be fetched.
const QUIET_FAILURES: u32 = 3;

pub struct Pulls {
    git: Git,
    forge: Arc<dyn Forge>,
    target: Target,
    reporter: Arc<Reporter>,
    previews: BTreeMap<i64, Previewing>,
    heads: HashMap<String, Head>,
}

/// What is known of the commit that an open pull request is at.
#[derive(Clone, Copy)]
struct Head {
    pushed_at: Timestamp,
    /// How often it could not be read.
    failures: u32,
}

/// What the loop shares with its previews.
struct Reporter {
    store: Store,
    access: Access,
    style: CommentStyle,
    turns: Semaphore,
    stop: CancellationToken,
}

struct Previewing {
    basis: String,
    cancel: CancellationToken,
    task: JoinHandle<()>,
}

/// One pull request as it is now.
struct Case {
    pull: PullRequest,
    pushed_at: Timestamp,
    /// When this changes, the work is done again.
    basis: String,
}

/// How far a report has come.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Nothing is left to do until its basis changes.
    Final,
    Interim,
    /// Interim, and the comment is left as it is.
    StatusesOnly,
}

pub struct Setting {
    pub target: Target,
    pub store: Store,
    pub access: Access,
    pub style: CommentStyle,
}

impl Pulls {
    pub fn new(git: Git, forge: Arc<dyn Forge>, setting: Setting, stop: CancellationToken) -> Self {
        let Setting { target, store, access, style } = setting;
        let reporter = Arc::new(Reporter { store, access, style, turns: Semaphore::new(PREVIEWS_AT_ONCE), stop });
        Self { git, forge, target, reporter, previews: BTreeMap::new(), heads: HashMap::new() }
    }

    /// Makes a pass after each of the reconciler's, so that the base is what is deployed.
    pub async fn run(mut self, mut base: watch::Receiver<Option<Base>>) {
        let stop = self.reporter.stop.clone();
        let passes = async {
            let mut retry = FIRST_RETRY;
            loop {
                let head = base.borrow_and_update().clone();
                let passed = match head {
                    Some(head) => self.pass(&head, &base).await,
                    None => Ok(()),
                };
                match passed {
                    Ok(()) if base.changed().await.is_err() => return,
                    Ok(()) => retry = FIRST_RETRY,
                    Err(error) => {
                        tracing::warn!("pull requests will be looked at again: {error}");
                        let asked = if let Error::Forge(error) = error { error.retry_after } else { None };
                        if let Ok(Err(_)) = tokio::time::timeout(asked.unwrap_or(retry), base.changed()).await {
                            return;
                        }
                        retry = LONGEST_RETRY.min(retry * 2);
                    }
                }
            }
        };
        stop.run_until_cancelled(passes).await;
        futures::future::join_all(self.previews.into_values().map(|previewing| previewing.task)).await;
    }

    /// It ends early on `news`, which may be a push that someone is waiting for.
    async fn pass(&mut self, base: &Base, news: &watch::Receiver<Option<Base>>) -> Result<(), Error> {
        let (store, started) = (self.reporter.store.clone(), Instant::now());
        let mut open = self.forge.pull_requests(&base.branch).await?;
        // Before the store is read, or a preview that ends in between would look undone.
        self.previews.retain(|_, previewing| !previewing.task.is_finished());
        let unseen = Head { pushed_at: Timestamp::now(), failures: 0 };
        self.heads =
            open.iter().map(|pull| (pull.head.clone(), *self.heads.get(&pull.head).unwrap_or(&unseen))).collect();
        let (known, serial) = (store.pulls().await?, store.serial().await?);
        for number in known.keys().filter(|number| !open.iter().any(|pull| pull.number == **number)) {
            self.end_preview(*number).await;
            store.close_pull(*number, Timestamp::now()).await?;
        }

        let is_known = |pull: &PullRequest| known.get(&pull.number).is_some_and(|known| known.head == pull.head);
        // Someone is waiting for a new push. Fewer wait for what a move of the base has outdated.
        open.sort_by_key(|pull| {
            let Head { pushed_at, failures } = self.heads[&pull.head];
            (failures > QUIET_FAILURES, is_known(pull), Reverse(pushed_at))
        });
        let (mut prepared, mut ending) = (None, Ok(()));
        for pull in open {
            let basis = format!("{pull:?} on {} at {serial} as {:?}", base.commit, self.reporter.style);
            let under_way = self.previews.get(&pull.number).map(|previewing| &previewing.basis);
            if under_way.or(known.get(&pull.number).and_then(|known| known.basis.as_ref())) == Some(&basis) {
                continue;
            }
            let (baseline, preparing) = match &prepared {
                Some(prepared) => prepared,
                None => prepared.insert((Arc::new(Baseline::read(&self.target, &store).await?), started.elapsed())),
            };
            let (is_new, pushed_at) = (!is_known(&pull), self.heads[&pull.head].pushed_at);
            ending = self.assess(Case { pull, pushed_at, basis }, is_new, base, baseline.clone()).await.and(ending);
            // However often news comes, at least half the time goes to the work.
            if news.has_changed().unwrap_or(false) && started.elapsed() > *preparing * 2 {
                break;
            }
        }
        ending
    }

    async fn assess(&mut self, case: Case, is_new: bool, base: &Base, baseline: Arc<Baseline>) -> Result<(), Error> {
        let (pull, base) = (case.pull.clone(), base.commit.clone());
        let branch = pull.branch.as_deref().unwrap_or_default();
        let saved = self.reporter.store.saved_form(&self.forge.name(), pull.number, branch).await?;
        let assessed = self.git.with(move |repository| baseline.assess(repository, &base, &pull, saved.as_ref())).await;
        self.end_preview(case.pull.number).await;
        let reporter = self.reporter.clone();
        let (assessment, rehearsal) = match assessed {
            Ok(assessed) => assessed,
            Err(error) => {
                let head =
                    self.heads.entry(case.pull.head.clone()).or_insert(Head { pushed_at: case.pushed_at, failures: 0 });
                head.failures += 1;
                if head.failures > QUIET_FAILURES {
                    let unknown =
                        Assessment::Unknown("Its commits could not be fetched or merged: see the controller's log");
                    reporter.report(&case, &unknown, Stage::Interim).await?;
                }
                return Err(error);
            }
        };
        match rehearsal {
            None => reporter.report(&case, &assessment, Stage::Final).await?,
            Some(rehearsal) if rehearsal.is_instant() => {
                reporter.preview(&case, assessment, rehearsal, &reporter.stop).await?
            }
            Some(rehearsal) => {
                // When only the base has moved, the comment may well come out the same, so it waits for the preview.
                reporter.report(&case, &assessment, if is_new { Stage::Interim } else { Stage::StatusesOnly }).await?;
                self.start_preview(case, assessment, rehearsal);
            }
        }
        Ok(())
    }

    fn start_preview(&mut self, case: Case, assessment: Assessment, rehearsal: Rehearsal) {
        let reporter = self.reporter.clone();
        let (number, basis, cancel) = (case.pull.number, case.basis.clone(), reporter.stop.child_token());
        let cancelled = cancel.clone();
        let task = tokio::spawn(async move {
            let _turn = cancelled.run_until_cancelled(reporter.turns.acquire()).await;
            if let Err(error) = reporter.preview(&case, assessment, rehearsal, &cancelled).await {
                tracing::error!("pull request {number} will be previewed again: {error}");
            }
        });
        self.previews.insert(number, Previewing { basis, cancel, task });
    }

    /// Waits, so that its queries are stopped and nothing that it reports can come after what replaces it.
    async fn end_preview(&mut self, number: i64) {
        if let Some(Previewing { cancel, task, .. }) = self.previews.remove(&number) {
            cancel.cancel();
            let _ = task.await;
        }
    }
}

impl Reporter {
    async fn preview(
        &self,
        case: &Case,
        assessment: Assessment,
        rehearsal: Rehearsal,
        cancel: &CancellationToken,
    ) -> Result<(), StoreError> {
        let tasks = rehearsal.run(&self.store, self.access.clone(), cancel).await?;
        if self.stop.is_cancelled() {
            return self.report(case, &assessment.with_preview(Preview::Interrupted), Stage::Interim).await;
        } else if cancel.is_cancelled() {
            return Ok(());
        }
        let results = tasks.iter().flat_map(|task| task.checks.iter().map(move |check| (&task.task, &check.after)));
        for (task, result) in results.filter(|(_, result)| result.fault.is_some()) {
            let (number, message) = (case.pull.number, result.message.as_deref().unwrap_or_default());
            tracing::warn!("pull request {number}: {task}, {:?}: {message:?}", result.name);
        }
        self.report(case, &assessment.with_preview(Preview::Done(tasks)), Stage::Final).await
    }

    async fn report(&self, case: &Case, assessment: &Assessment, stage: Stage) -> Result<(), StoreError> {
        let Case { pull, pushed_at, basis } = case;
        let comment = (stage != Stage::StatusesOnly).then(|| self.style.draw(&pull.head, assessment));
        let report = PullReport {
            number: pull.number,
            head: &pull.head,
            pushed_at: *pushed_at,
            branch: pull.branch.as_deref(),
            basis: (stage == Stage::Final).then_some(basis),
            statuses: &assessment.statuses(),
            comment: comment.as_deref(),
            starts_comment: assessment.has_news(),
        };
        self.store.report_pull(&report, Timestamp::now()).await
    }
}
