//! Reads the state. Where there is no store yet, there is nothing in it.

use jiff::Timestamp;

use super::inputs::Selection;
use super::{Error, unknown_task};
use crate::outcome::Run;
use crate::store::{Store, TaskRow, VersionRow};

pub async fn tasks(store: Option<&Store>, selection: &Selection) -> Result<Vec<TaskRow>, Error> {
    let Some(store) = store else { return Ok(Vec::new()) };
    let mut tasks = store.tasks(Timestamp::now()).await?;
    tasks.retain(|task| selection.takes(&task.name, &task.tags, Some(&task.owner)));
    Ok(tasks)
}

pub async fn versions(store: Option<&Store>, name: &str) -> Result<Vec<VersionRow>, Error> {
    let store = store.ok_or_else(|| unknown_task(name, []))?;
    let versions = store.versions(name).await?;
    if versions.is_empty() {
        require_task(store, name).await?;
    }
    Ok(versions)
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

async fn require_task(store: &Store, name: &str) -> Result<(), Error> {
    let known = store.task_names().await?;
    if known.iter().any(|task| task == name) {
        Ok(())
    } else {
        Err(unknown_task(name, known.iter().map(String::as_str)))
    }
}
