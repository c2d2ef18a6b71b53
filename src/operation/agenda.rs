//! Runs tasks with no state, each after those whose exports it reads: for `run`, a preview, and a form's trial.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::Error;
use super::changed::Changed;
use super::inputs::{Inputs, Selection, job};
use crate::check::{self, Job};
use crate::datastore::{Access, Datastores};
use crate::definition::load::Definitions;
use crate::definition::{Resources, Task};
use crate::outcome::{Request, Run};

/// For each Resource, in a trial.
const MOST_CONNECTIONS: u32 = 2;

/// The runs to make, in waves.
pub struct Agenda {
    waves: Vec<Vec<(Arc<Task>, Request)>>,
    resources: Arc<Resources>,
}

impl Agenda {
    /// The selected tasks, and those whose exports they read.
    pub fn new(definitions: &Definitions, selection: &Selection, inputs: &Inputs) -> Result<Self, Error> {
        let resources = definitions.resources();
        let all: Vec<_> = definitions.tasks().map(|task| (task, task.metadata.owner.as_deref())).collect();
        let by_name: BTreeMap<&str, &Arc<Task>> = all.iter().map(|(task, _)| (task.name(), *task)).collect();
        let (mut waiting, mut needed) = (selection.pick(&all)?, BTreeMap::new());
        while let Some(task) = waiting.pop() {
            if needed.insert(task.name(), task).is_none() {
                waiting.extend(task.upstream(resources).iter().filter_map(|name| by_name.get(name.as_str())));
            }
        }
        let tasks: Vec<&Arc<Task>> = needed.into_values().collect();
        let requests = inputs.requests(&tasks, resources, Timestamp::now())?;
        Ok(Self::of(tasks.into_iter().cloned().zip(requests).collect(), resources))
    }

    /// No task is ever left out. One whose source is not among them runs without its exports, which is an error.
    pub(super) fn of(runs: Vec<(Arc<Task>, Request)>, resources: &Resources) -> Self {
        let mut waiting: Vec<_> = runs.into_iter().map(|run| (run.0.upstream(resources), run)).collect();
        let mut waves = Vec::new();
        while !waiting.is_empty() {
            let unfinished: BTreeSet<String> = waiting.iter().map(|(_, (task, _))| task.name().to_owned()).collect();
            let is_ready = |sources: &BTreeSet<String>| sources.is_disjoint(&unfinished);
            // Validation refuses a cycle, but one must not hang us.
            let is_cycle = !waiting.iter().any(|(sources, _)| is_ready(sources));
            waves.push(
                waiting.extract_if(.., |(sources, _)| is_cycle || is_ready(sources)).map(|(_, run)| run).collect(),
            );
        }
        Self { waves, resources: Arc::new(resources.clone()) }
    }

    /// Keeps the changed tasks and their sources, on the base's Resources. Returns those that must be left out, and why.
    pub fn narrow(&mut self, changed: Changed) -> Vec<(String, String)> {
        let mut obstacles: BTreeMap<String, String> = BTreeMap::new();
        for (task, _) in self.waves.iter().flatten() {
            let inherited = || task.upstream(&self.resources).iter().find_map(|source| obstacles.get(source)).cloned();
            let obstacle = changed.obstacle(task, &self.resources).or_else(inherited);
            obstacles.extend(obstacle.map(|why| (task.name().to_owned(), why)));
        }
        let mut wanted: BTreeSet<String> =
            changed.tasks.iter().filter(|name| !obstacles.contains_key(*name)).cloned().collect();
        for wave in self.waves.iter_mut().rev() {
            wave.retain(|(task, _)| wanted.contains(task.name()));
            wanted.extend(wave.iter().flat_map(|(task, _)| task.upstream(&self.resources)));
        }
        self.resources = Arc::new(changed.resources);
        obstacles.into_iter().filter(|(name, _)| changed.tasks.contains(name)).collect()
    }

    /// For someone who waits for the outcome, perhaps beside scheduled runs: no retries, and few connections.
    pub(super) fn into_trial(mut self) -> Self {
        self.waves.iter_mut().flatten().for_each(|(task, _)| Arc::make_mut(task).settings.retries = 0);
        for resource in Arc::make_mut(&mut self.resources).values_mut() {
            let spec = &mut Arc::make_mut(resource).spec;
            spec.max_connections = spec.max_connections.min(MOST_CONNECTIONS);
        }
        self
    }

    pub fn size(&self) -> usize {
        self.waves.iter().map(Vec::len).sum()
    }

    /// The runs, by task name. With `results`, each task's rows go to `TASK.csv` in that folder.
    pub async fn run(
        self,
        access: Access,
        results: Option<PathBuf>,
        cancel: &CancellationToken,
        on_end: impl Fn(),
    ) -> Result<Vec<Run>, Error> {
        let datastores = Datastores::new(access);
        let runs = self.run_on(&datastores, results.as_deref(), cancel, on_end).await;
        datastores.close().await;
        if cancel.is_cancelled() { Err(Error::Interrupted) } else { Ok(runs.into_values().collect()) }
    }

    pub(super) async fn run_on(
        self,
        datastores: &Datastores,
        results: Option<&Path>,
        cancel: &CancellationToken,
        on_end: impl Fn(),
    ) -> BTreeMap<String, Run> {
        let mut runs: BTreeMap<String, Run> = BTreeMap::new();
        for wave in self.waves {
            let jobs = wave.into_iter().map(|(task, request)| {
                let exported = |source: String| Some((source.clone(), Ok(runs.get(&source)?.result.exported())));
                let exports = task.upstream(&self.resources).into_iter().filter_map(exported).collect();
                let results_file = results.map(|folder| folder.join(format!("{}.csv", task.name())));
                Job {
                    results_file,
                    ..job(Run { trial: false, ..Run::new(&task, request) }, &task, &self.resources, exports)
                }
            });
            let ended = check::run_together(jobs.collect(), datastores, cancel).inspect(|_| on_end());
            runs.extend(ended.map(|run| (run.task.clone(), run)).collect::<Vec<_>>().await);
        }
        runs
    }
}

/// Cancels `limit` if `work` is not done in time, and still waits for it, so that its queries are stopped.
pub(super) async fn cancel_after<T>(longest: Duration, limit: &CancellationToken, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(done) = tokio::time::timeout(longest, &mut work).await {
        return done;
    }
    limit.cancel();
    work.await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::definition::load::{Files, Options, load};
    use crate::outcome::{Outcome, Trigger};

    #[tokio::test]
    async fn a_task_whose_source_is_missing_is_an_error_and_not_left_out() {
        let yaml = "
{apiVersion: tallyline/v1, kind: Resource, metadata: {name: db}, spec: {type: sqlite, path: a.db}}
---
{apiVersion: tallyline/v1, kind: DataCheck, metadata: {name: source},
 spec: {resourceId: db, handlers: [{type: VARIABLE}], checks: [{name: c, sql: SELECT 1, expected: 1, variable: n}]}}
---
{apiVersion: tallyline/v1, kind: DataCheck, metadata: {name: reader},
 spec: {resourceId: db, checks: [{name: c, sql: 'SELECT ${tasks.source.n}', expected: 1}]}}";
        let files = Files { contents: vec![("a.yaml".into(), yaml.into())], ..Files::default() };
        let definitions = load(files, &Options::default()).definitions.unwrap();
        let reader = definitions.tasks().find(|task| task.name() == "reader").unwrap().clone();
        let agenda =
            Agenda::of(vec![(reader, Request::new(Trigger::Manual, Timestamp::now()))], definitions.resources());
        let runs = agenda.run(Access::default(), None, &CancellationToken::new(), || {}).await.unwrap();
        let check = &runs[0].result.checks[0];
        assert_eq!(check.outcome, Outcome::Error);
        assert!(check.message.as_ref().unwrap().contains("source"), "{:?}", check.message);
    }
}
