//! `validate` and `run`: straight from files, with no state.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;
use itertools::Itertools;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::changed::Changed;
use super::inputs::{Inputs, Selection, job, stand_in_for_unknown_values};
use super::preview::{MOST_CONNECTIONS, narrowed};
use super::{Error, Validation, valid};
use crate::check::{self, Job};
use crate::datastore::{Access, DataRoot, Datastores, Typed};
use crate::definition::load::{self, Definitions};
use crate::definition::{Family, Key, Resources, Task};
use crate::outcome::{Request, Run, Trigger};
use crate::source::{Watch, folder, watch_definitions};

/// Valid definitions from a folder, and the warnings about them.
pub fn load(path: &Path, options: &load::Options) -> Result<(Definitions, Validation), Error> {
    let files = folder::read(path).map_err(|error| Error::Usage(error.to_string()))?;
    let (definitions, validation) = valid(load::load(files, options))?;
    if definitions.is_empty() {
        return Err(Error::Usage(format!(
            "no definition was found in {}: `tallyline init` makes some",
            path.display()
        )));
    }
    Ok((definitions, validation))
}

/// Unless one is given, a Resource's relative `path` starts where the definitions are.
pub fn data_root(path: &Path, given: Option<PathBuf>) -> DataRoot {
    DataRoot::Open(given.unwrap_or_else(|| folder::root_of(path)))
}

/// Calls `wake` whenever the definitions may have changed, for as long as the watch is kept.
pub fn watch(path: &Path, wake: impl Fn() + Send + 'static) -> Result<Watch, Error> {
    watch_definitions(path, wake)
        .map_err(|error| Error::Environment(format!("{} can't be watched: {error}", path.display())))
}

/// The runs that `run` will make, in waves: each task comes after those whose exports it reads.
pub struct Agenda {
    waves: Vec<Vec<(Arc<Task>, Request)>>,
    resources: Arc<Resources>,
}

impl Agenda {
    pub fn new(definitions: &Definitions, selection: &Selection, inputs: &Inputs) -> Result<Self, Error> {
        let resources = definitions.resources();
        let all: Vec<_> = definitions.tasks().map(|task| (task, task.metadata.owner.as_deref())).collect();
        let by_name: BTreeMap<&str, &Arc<Task>> = all.iter().map(|(task, _)| (task.name(), *task)).collect();
        let mut waiting = selection.pick(&all)?;
        let mut sources: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
        while let Some(task) = waiting.pop() {
            sources.entry(task.name()).or_insert_with(|| {
                let upstream = task.upstream(resources);
                waiting.extend(upstream.iter().filter_map(|name| by_name.get(name.as_str())));
                upstream
            });
        }

        let tasks: Vec<&Arc<Task>> = sources.keys().map(|name| by_name[name]).collect();
        let mut waiting: Vec<_> =
            tasks.iter().copied().cloned().zip(inputs.requests(&tasks, resources, Timestamp::now())?).collect();
        let mut waves = Vec::new();
        // Validation has refused cycles, so each wave takes at least one task.
        while !waiting.is_empty() {
            let unfinished: BTreeSet<String> = waiting.iter().map(|(task, _)| task.name().to_owned()).collect();
            waves.push(waiting.extract_if(.., |(task, _)| sources[task.name()].is_disjoint(&unfinished)).collect());
        }
        Ok(Self { waves, resources: Arc::new(resources.clone()) })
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
        Self { resources: narrowed(&self.resources, MOST_CONNECTIONS), ..self }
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
        let mut runs: BTreeMap<String, Run> = BTreeMap::new();
        for wave in self.waves {
            let jobs = wave.into_iter().map(|(task, request)| {
                let exported = |source: String| Some((source.clone(), Ok(runs.get(&source)?.result.exported())));
                let exports = task.upstream(&self.resources).into_iter().filter_map(exported).collect();
                let results_file = results.as_ref().map(|folder| folder.join(format!("{}.csv", task.name())));
                Job {
                    results_file,
                    ..job(Run { trial: false, ..Run::new(&task, request) }, &task, &self.resources, exports)
                }
            });
            let ended = check::run_together(jobs.collect(), &datastores, cancel).inspect(|_| on_end());
            runs.extend(ended.map(|run| (run.task.clone(), run)).collect::<Vec<_>>().await);
        }
        datastores.close().await;
        if cancel.is_cancelled() { Err(Error::Interrupted) } else { Ok(runs.into_values().collect()) }
    }
}

/// Has each datastore plan its tasks' queries, and adds what they refuse to the validation, with or without their words.
pub async fn try_live(
    definitions: &Definitions,
    mut validation: Validation,
    inputs: &Inputs,
    quotes_engines: bool,
    access: Access,
    cancel: &CancellationToken,
) -> Result<Validation, Error> {
    let datastores = Datastores::new(Access { typed: Typed::ByTheStart, ..access });
    let resources = Arc::new(definitions.resources().clone());
    let is_enabled = |task: &&Arc<Task>| task.resource_names().into_iter().all(|name| resources[name].spec.enabled);
    let tries = definitions.tasks().filter(is_enabled).map(async |task| {
        let request =
            Request { overrides: inputs.variables.clone(), ..Request::new(Trigger::Manual, Timestamp::now()) };
        let mut job = job(Run::new(task, request), task, &resources, BTreeMap::new());
        stand_in_for_unknown_values(&mut job);
        let key = Key::new(Family::Task, task.name());
        let faults = check::try_queries(&job, &datastores, cancel).await;
        let shown = |message| {
            if quotes_engines { message } else { "the datastore refused this: `--publish-values` shows why".to_owned() }
        };
        faults.into_iter().map(|(at, message)| definitions.error_at(&key, &at, shown(message))).collect::<Vec<_>>()
    });
    let found = join_all(tries).await.concat();
    datastores.close().await;
    let is_valid = found.is_empty();
    validation.diagnostics = validation.diagnostics.into_iter().chain(found).sorted().dedup().collect();
    match is_valid {
        _ if cancel.is_cancelled() => Err(Error::Interrupted),
        true => Ok(validation),
        false => Err(Error::Invalid(validation)),
    }
}
