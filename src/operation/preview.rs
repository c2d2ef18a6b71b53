//! Runs a pull request's changed checks beside the deployed ones. Only deployed Resources are ever connected to.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::agenda::{Agenda, cancel_after};
use super::backtest::backtests;
use super::inputs::Inputs;
use crate::datastore::{Access, Datastores};
use crate::definition::load::Definitions;
use crate::definition::{Family, Resources, Task};
use crate::outcome::{Request, Run, Trigger};
use crate::plan::assessment::{CheckPreview, TaskPreview};
use crate::plan::checks::Checks;
use crate::plan::{Action, Change};
use crate::store::{Deployment, Store, StoreError};

/// A pull request sets its own time-outs, so they are not what ends a preview.
const LONGEST: Duration = Duration::from_secs(300);

type Tasks = BTreeMap<String, Arc<Task>>;

/// A preview that is ready to run.
pub struct Rehearsal {
    changed: Vec<Changed>,
    /// The tasks to run on each side, with those whose exports they read.
    before: Tasks,
    after: Tasks,
    deployment: Arc<Deployment>,
}

pub(super) struct Changed {
    pub task: Arc<Task>,
    pub before: Checks,
    pub after: Checks,
    left_out: Option<String>,
}

impl Rehearsal {
    /// There is none if no check changes.
    pub fn new(changes: &[Change], proposed: &Definitions, deployment: &Arc<Deployment>) -> Option<Self> {
        let proposed_tasks: HashMap<&str, &Arc<Task>> = proposed.tasks().map(|task| (task.name(), task)).collect();
        let deployed_task = |name: &str| deployment.tasks.get(name).map(|published| &published.task);
        let deployed = &*deployment.resources;
        let mut this =
            Self { changed: Vec::new(), before: Tasks::new(), after: Tasks::new(), deployment: deployment.clone() };
        for change in changes.iter().filter(|change| change.kind.family() == Family::Task) {
            let (Some(content), Some(task)) = (&change.after, proposed_tasks.get(change.name.as_str())) else {
                continue;
            };
            let before = change.before.as_deref().filter(|_| change.action == Action::Update);
            let (before, after) = (before.map(Checks::of).unwrap_or_default(), Checks::of(&content.json));
            if !after.has_any_changed(&before) {
                continue;
            }
            let needed = needed_by(task, |name| proposed_tasks.get(name).copied(), proposed.resources(), deployed);
            let left_out = needed.map(|tasks| this.after.extend(tasks)).err();
            if let Some(old) = deployed_task(&change.name).filter(|_| left_out.is_none()) {
                this.before.extend(needed_by(old, deployed_task, deployed, deployed).unwrap_or_default());
            }
            this.changed.push(Changed { task: Arc::clone(task), before, after, left_out });
        }
        (!this.changed.is_empty()).then_some(this)
    }

    /// Whether it has neither a query to run nor a history to read.
    pub fn is_instant(&self) -> bool {
        self.after.is_empty() && self.changed.iter().all(|changed| changed.thresholds().next().is_none())
    }

    /// On connections of its own, so that no scheduled run waits for it.
    pub async fn run(
        self,
        store: &Store,
        access: Access,
        cancel: &CancellationToken,
    ) -> Result<Vec<TaskPreview>, StoreError> {
        let (datastores, limit, now) = (Datastores::new(access), cancel.child_token(), Timestamp::now());
        let side = |tasks: Tasks| {
            let runs = tasks.into_values().map(|task| (task, Request::new(Trigger::Manual, now))).collect();
            Agenda::of(runs, &self.deployment.resources).into_trial().run_on(&datastores, None, &limit, || {})
        };
        let (after, before) = cancel_after(LONGEST, &limit, join(side(self.after), side(self.before))).await;
        datastores.close().await;

        let mut previews = Vec::new();
        for changed in self.changed.iter().take_while(|_| !cancel.is_cancelled()) {
            let name = changed.task.name();
            let backtests = backtests(store, changed, &self.deployment).await?;
            previews.push(TaskPreview { backtests, ..changed.compare(before.get(name), after.get(name)) });
        }
        Ok(previews)
    }
}

impl Changed {
    /// The checks that differ by their threshold alone.
    pub fn thresholds(&self) -> impl Iterator<Item = &str> {
        self.after.names().filter(|check| self.after.differs_by_threshold(check, &self.before))
    }

    fn compare(&self, before: Option<&Run>, after: Option<&Run>) -> TaskPreview {
        let earlier = |name: &str| before?.result.checks.iter().find(|check| check.name == name).cloned();
        let results = after.map_or(&[][..], |run| &run.result.checks);
        let checks: Vec<CheckPreview> = (results.iter())
            .filter(|result| self.after.has_changed(&result.name, &self.before))
            .map(|result| CheckPreview { before: earlier(&result.name), after: result.clone() })
            .collect();
        // A run can also fail as a whole, with no check to blame or before it gets to the changed ones.
        let is_unexplained = checks.is_empty() || results.iter().all(|result| result.fault.is_none());
        let has_failed_whole = after.is_none_or(|run| run.result.state.is_fault() && is_unexplained);
        TaskPreview {
            task: self.task.name().to_owned(),
            could_not_execute: self.left_out.is_none()
                && (has_failed_whole || checks.iter().any(|check| check.after.fault.is_some())),
            left_out: self.left_out.clone(),
            checks,
            backtests: Vec::new(),
        }
    }
}

/// The task and those whose exports it reads, or why one of them may not run. A stored export is never used: it may
/// come from a Resource that is closed to previews.
fn needed_by<'a>(
    task: &'a Arc<Task>,
    named: impl Fn(&str) -> Option<&'a Arc<Task>>,
    written_for: &Resources,
    deployed: &Resources,
) -> Result<Tasks, String> {
    let (mut needed, mut waiting) = (Tasks::new(), vec![task]);
    while let Some(task) = waiting.pop() {
        for name in task.resource_names() {
            let refuse = |why: &str| Err(format!("the Resource `{name}` {why}"));
            match deployed.get(name).map(|resource| &resource.spec) {
                None => return refuse("is not deployed yet"),
                Some(spec) if !spec.preview => return refuse("is deployed without `preview: true`"),
                Some(spec) if !spec.enabled => return refuse("is disabled"),
                // The SQL was found to be one read-only query in the other engine's dialect.
                Some(spec) if written_for.get(name).is_none_or(|new| new.spec.engine != spec.engine) => {
                    return refuse("is deployed with another `type`");
                }
                Some(_) => {}
            }
        }
        if Inputs::default().requests(&[task], deployed, Timestamp::now()).is_err() {
            return Err(format!("`{}` needs a `--var`", task.name()));
        }
        if needed.insert(task.name().to_owned(), task.clone()).is_none() {
            waiting.extend(task.upstream(deployed).iter().filter_map(|source| named(source)));
        }
    }
    Ok(needed)
}
