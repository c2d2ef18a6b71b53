//! Reads the state. Where there is no store yet, there is nothing in it.

use std::path::Path;

use jiff::Timestamp;

use super::inputs::Selection;
use super::{Error, unknown_task};
use crate::outcome::{Kept, Run};
use crate::plan::drift::Override;
use crate::report::csv::write_whole;
use crate::store::{Store, TaskRow, VersionRow};
use crate::value::Value;

pub async fn tasks(store: Option<&Store>, selection: &Selection) -> Result<Vec<TaskRow>, Error> {
    let Some(store) = store else { return Ok(Vec::new()) };
    let mut tasks = store.tasks(Timestamp::now()).await?;
    tasks.retain(|task| selection.takes(&task.name, &task.tags, Some(&task.owner)));
    Ok(tasks)
}

pub async fn versions(store: Option<&Store>, name: &str) -> Result<(Vec<VersionRow>, Vec<Override>), Error> {
    let store = store.ok_or_else(|| unknown_task(name, []))?;
    let versions = store.versions(name).await?;
    if versions.is_empty() {
        require_task(store, name).await?;
    }
    Ok((versions, store.overrides(name).await?))
}

pub async fn runs(store: Option<&Store>, task: Option<&str>, limit: u32) -> Result<Vec<Run>, Error> {
    let Some(store) = store else { return task.map_or(Ok(Vec::new()), |name| Err(unknown_task(name, []))) };
    let runs = store.runs(task, limit).await?;
    if let Some(name) = task.filter(|_| runs.is_empty()) {
        require_task(store, name).await?;
    }
    Ok(runs)
}

pub async fn run(store: Option<&Store>, id: i64) -> Result<Run, Error> {
    let unknown = || Error::Usage(format!("there is no run {id}: `tallyline runs` lists them"));
    store.ok_or_else(unknown)?.run(id).await?.ok_or_else(unknown)
}

/// Writes the items that a stored run of a Checklist has kept, and says which those are.
pub async fn write_results(store: Option<&Store>, run: &Run, path: &Path) -> Result<Kept, Error> {
    let none = || Error::Usage("the run has kept no results: only a Checklist that compared its items does".to_owned());
    let ((store, id), kept) = store.zip(run.id).zip(run.result.kept).ok_or_else(none)?;
    let lines = store.result_lines(id).await?.ok_or_else(none)?;
    let lines: Vec<Vec<Value>> = lines.iter().map(|line| line.iter().map(Value::from_json).collect()).collect();
    write_whole(path, &lines)
        .map_err(|error| Error::Environment(format!("{} could not be written: {error}", path.display())))?;
    Ok(kept)
}

pub(super) async fn require_task(store: &Store, name: &str) -> Result<(), Error> {
    let known = store.task_names().await?;
    if known.iter().any(|task| task == name) {
        Ok(())
    } else {
        Err(unknown_task(name, known.iter().map(String::as_str)))
    }
}
