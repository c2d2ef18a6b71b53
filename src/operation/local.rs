//! Loads and validates a folder, with no state.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use super::inputs::{Inputs, planning_job};
use super::{Error, Validation, valid};
use crate::check;
use crate::datastore::{Access, DataRoot, Datastores, Typed};
use crate::definition::load::{self, Definitions};
use crate::definition::{Family, Key, Task};
use crate::source::{Watch, folder, watch_definitions};

/// Valid definitions from a folder, and the warnings about them.
pub fn load(path: &Path, options: &load::Options) -> Result<(Definitions, Validation), Error> {
    let (definitions, validation) = valid(load::load(read(path)?, options))?;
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

pub(super) fn read(path: &Path) -> Result<load::Files, Error> {
    folder::read(path).map_err(|error| Error::Usage(error.to_string()))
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
    let jobs = definitions.tasks().filter(is_enabled).map(|task| planning_job(task, &resources, &inputs.variables));
    let jobs = jobs.collect_vec();
    let shown = |message| {
        if quotes_engines { message } else { "the datastore refused this: `--publish-values` shows why".to_owned() }
    };
    let mut found = Vec::new();
    for (job, faults) in jobs.iter().zip(check::try_queries(&jobs, &datastores, cancel).await) {
        let key = Key::new(Family::Task, job.task.name());
        found.extend(faults.into_iter().map(|(at, message)| definitions.error_at(&key, &at, shown(message))));
    }
    datastores.close().await;
    let is_valid = found.is_empty();
    validation.diagnostics = validation.diagnostics.into_iter().chain(found).sorted().dedup().collect();
    match is_valid {
        _ if cancel.is_cancelled() => Err(Error::Interrupted),
        true => Ok(validation),
        false => Err(Error::Invalid(validation)),
    }
}
