//! The commands that only read the state: `tasks`, `versions`, `runs` and `show`.

use std::path::Path;

use super::flags::Filters;
use super::output::{Output, print_aside};
use super::session::gather;
use super::{Exit, Session};
use crate::operation::Error;
use crate::operation::calls::runs::{GetResults, GetRun, ListRuns};
use crate::operation::calls::tasks::{ListTasks, ListVersions};
use crate::report;

pub async fn tasks(filters: Filters, session: &Session) -> Result<Exit, Error> {
    let is_filtered = !filters.tags.is_empty() || !filters.owners.is_empty();
    let tasks = session
        .call(ListTasks { tag: filters.tags, owner: filters.owners, limit: Some(u32::MAX), ..ListTasks::default() })
        .await?
        .tasks;
    Output::Tasks { tasks: &tasks }.print(session.format, || report::history::tasks(&tasks, is_filtered));
    Ok(Exit::Fine)
}

pub async fn versions(name: &str, session: &Session) -> Result<Exit, Error> {
    let mut overrides = Vec::new();
    let versions = gather(u32::MAX, async |cursor, limit| {
        let page = session.call(ListVersions { task: name.to_owned(), cursor, limit }).await?;
        overrides = page.overrides;
        Ok((page.versions, page.next))
    });
    let versions = versions.await?;
    Output::Versions { versions: &versions, overrides: &overrides }
        .print(session.format, || report::history::versions(&versions, &overrides));
    Ok(Exit::Fine)
}

pub async fn runs(task: Option<&str>, limit: u32, session: &Session) -> Result<Exit, Error> {
    let list = |cursor, limit| ListRuns { task: task.map(Into::into), cursor, limit };
    let runs =
        gather(limit, async |cursor, limit| session.call(list(cursor, limit)).await.map(|page| (page.runs, page.next)))
            .await?;
    Output::Runs { runs: &runs }.print(session.format, || report::history::runs(&runs));
    Ok(Exit::Fine)
}

pub async fn show(id: i64, results: Option<&Path>, session: &Session) -> Result<Exit, Error> {
    let runs = session.call(GetRun { id }).await?.runs;
    if let Some(path) = results {
        let found = session.call(GetResults { id }).await?;
        let written = std::fs::write(path, report::csv::whole(&found.lines));
        written.map_err(|error| Error::Environment(format!("{} could not be written: {error}", path.display())))?;
        print_aside(&format!(
            "{} holds {}.\n",
            path.display(),
            found.kept.map_or("the samples of failing rows", report::checklist::kept)
        ));
    }
    Output::Runs { runs: &runs }.print(session.format, || runs.iter().map(report::history::run).collect());
    Ok(Exit::Fine)
}
