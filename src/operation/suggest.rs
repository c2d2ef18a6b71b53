//! `suggest`: profiles tables, and keeps the checks that pass when they are run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use itertools::Itertools;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value as Json;
use tokio_util::sync::CancellationToken;

use super::Error;
use super::inputs::job;
use crate::check;
use crate::datastore::{Access, Datastore, DatastoreError, Datastores, Limits, Table};
use crate::definition::{Definition, Resource, Resources};
use crate::outcome::{Request, Run, Trigger};
use crate::suggest::profile::{self, Draft, Parent, Parents, Profile};
use crate::words::{closest, did_you_mean};

/// What checks are wanted for.
#[derive(Debug, Clone)]
pub struct Subject {
    pub resource: Arc<Resource>,
    /// With none, every table that a bare name reaches.
    pub tables: Vec<String>,
    /// The names that tasks already have.
    pub taken: BTreeSet<String>,
    /// Of each query.
    pub timeout: Duration,
}

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct Suggestions {
    /// The drafts as one file, with comments.
    pub yaml: String,
    pub drafts: Vec<Json>,
    /// Why each of these tables has none.
    pub skipped: BTreeMap<String, String>,
}

impl Subject {
    pub fn new<'a>(
        resource: &str,
        tables: Vec<String>,
        resources: &Resources,
        tasks: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self, Error> {
        let Some(found) = resources.get(resource) else {
            let names = || resources.keys().map(String::as_str);
            let hint = closest(resource, names()).or(names().exactly_one().ok());
            let hint = did_you_mean(hint);
            return Err(Error::NotFound(format!("there is no Resource `{resource}`{hint}")));
        };
        if !found.spec.enabled {
            return Err(Error::Usage(format!("the resource `{resource}` has `enabled: false`")));
        }
        let taken = tasks.into_iter().map(Into::into).collect();
        Ok(Self { resource: found.clone(), tables, taken, timeout: Duration::from_secs(30) })
    }
}

/// An open datastore, and the tables that are wanted of it.
pub(super) struct Survey {
    datastores: Datastores,
    datastore: Arc<Datastore>,
    limits: Limits,
    all: Vec<String>,
    pub chosen: Vec<String>,
    /// Whether a person named the tables, so that none may be passed over.
    is_named: bool,
    skipped: BTreeMap<String, String>,
}

impl Survey {
    pub async fn open(subject: &Subject, access: Access, cancel: &CancellationToken) -> Result<Self, Error> {
        let datastores = Datastores::new(access);
        let datastore = datastores.get(&subject.resource);
        let limits = Limits::new(subject.timeout, cancel);
        let all = datastore.tables(&limits).await.map_err(failure)?;
        let is_bare = |name: &&String| profile::place(name, datastore.dialect()).0.is_none();
        let bare = all.iter().filter(is_bare).cloned().collect();
        let chosen = [subject.tables.iter().unique().cloned().collect(), bare, all.clone()];
        let Some(chosen) = chosen.into_iter().find(|names: &Vec<_>| !names.is_empty()) else {
            return Err(Error::Usage(format!("`{}` has no table that can be read", subject.resource.name())));
        };
        let is_named = !subject.tables.is_empty();
        Ok(Self { datastores, datastore, limits, all, chosen, is_named, skipped: BTreeMap::new() })
    }

    /// The chosen tables that can be read, which are at least one.
    pub async fn describe(&mut self) -> Result<Vec<(String, Table)>, Error> {
        let mut tables = Vec::new();
        for name in self.chosen.clone() {
            match self.datastore.table(&name, &self.limits).await {
                Ok(table) => tables.push((name, table)),
                Err(error) => self.skip(&name, error)?,
            }
        }
        if tables.is_empty() { Err(self.nothing_read()) } else { Ok(tables) }
    }

    fn skip(&mut self, table: &str, error: DatastoreError) -> Result<(), Error> {
        let reason = match error {
            DatastoreError::Cancelled | DatastoreError::Connect { .. } => return Err(failure(error)),
            DatastoreError::Name(_) if self.is_named => return Err(failure(error)),
            DatastoreError::TimedOut(after) => {
                format!("a query was stopped after {} s: raise `--timeout`", after.as_secs())
            }
            other => other.to_string(),
        };
        if self.is_named {
            return Err(Error::Environment(format!("`{table}` can't be read: {reason}")));
        }
        self.skipped.insert(table.to_owned(), reason);
        Ok(())
    }

    fn nothing_read(&self) -> Error {
        let reasons = self.skipped.iter().take(3).map(|(table, reason)| format!("`{table}`: {reason}"));
        Error::Environment(format!("no table could be read. {}", reasons.format("; ")))
    }

    pub async fn close(&self) {
        self.datastores.close().await;
    }
}

fn failure(error: DatastoreError) -> Error {
    match error {
        DatastoreError::Cancelled => Error::Interrupted,
        DatastoreError::Name(error) => Error::NotFound(error.to_string()),
        other => Error::Environment(other.to_string()),
    }
}

/// Reads one table at a time, so that a database in use is not swamped. `on_table` gets the number done, and of all.
pub async fn suggest(
    subject: &Subject,
    access: Access,
    cancel: &CancellationToken,
    on_table: impl Fn(usize, usize),
) -> Result<Suggestions, Error> {
    let mut survey = Survey::open(subject, access, cancel).await?;
    let drafts = survey.drafts(subject, on_table).await;
    survey.close().await;
    let drafts = drafts?;
    Ok(Suggestions {
        yaml: profile::file(&drafts),
        drafts: drafts.iter().map(Draft::document).collect(),
        skipped: survey.skipped,
    })
}

impl Survey {
    async fn drafts(&mut self, subject: &Subject, on_table: impl Fn(usize, usize)) -> Result<Vec<Draft>, Error> {
        let tables = self.describe().await?;
        let mut parents = Parents::new(self.all.iter().chain(&self.chosen), self.datastore.dialect());
        let (mut drafts, mut taken) = (Vec::new(), subject.taken.clone());
        for (done, (name, table)) in tables.iter().enumerate() {
            on_table(done, tables.len());
            match self.drafts_for(name, table, &mut parents, &mut taken).await {
                Ok(found) => drafts.extend(found),
                Err(error) => self.skip(name, error)?,
            }
        }
        if drafts.is_empty() { Err(self.nothing_read()) } else { Ok(drafts) }
    }

    async fn drafts_for(
        &self,
        name: &str,
        table: &Table,
        parents: &mut Parents,
        taken: &mut BTreeSet<String>,
    ) -> Result<Vec<Draft>, DatastoreError> {
        let Self { datastore, limits, .. } = self;
        if name.contains("${") {
            return Err(DatastoreError::Query("its name would be read as a variable".to_owned()));
        } else if table.columns.is_empty() {
            return Err(DatastoreError::Query("it has no column".to_owned()));
        }
        let profile = Profile::read(datastore, name, table, limits).await?;
        for parent in parents.unknown(&profile) {
            let found = async {
                let table = datastore.table(&parent, limits).await.ok()?;
                Some(Parent { table, constraints: datastore.constraints(&parent, limits).await.ok()? })
            };
            let found = found.await;
            parents.learn(parent, found);
        }
        let ideas = profile::ideas(&profile, parents, Timestamp::now());
        let mut drafts = Draft::all(&datastore.resource, &profile, ideas, taken);
        for draft in &mut drafts {
            self.try_out(draft).await?;
        }
        drafts.retain(Draft::has_checks);
        if drafts.is_empty() {
            Err(DatastoreError::Query("none of its rules could be run".to_owned()))
        } else {
            Ok(drafts)
        }
    }

    /// Runs the draft as `run` would, so that what is kept is known to pass.
    async fn try_out(&self, draft: &mut Draft) -> Result<(), DatastoreError> {
        let mut document = draft.document();
        document["spec"]["queryTimeoutSeconds"] = self.limits.timeout.as_secs().into();
        let Ok(Definition::Task(task)) = Definition::from_json(&document.to_string()) else {
            return Err(DatastoreError::Query("its names can't be written in a definition".to_owned()));
        };
        let resource = &self.datastore.resource;
        let resources = Arc::new(Resources::from([(resource.name().to_owned(), resource.clone())]));
        let (run, started) = (Run::new(&task, Request::new(Trigger::Manual, Timestamp::now())), Instant::now());
        let jobs = vec![job(run, &task, &resources, BTreeMap::new())];
        let runs: Vec<Run> = check::run_together(jobs, &self.datastores, &self.limits.cancel).collect().await;
        if self.limits.cancel.is_cancelled() {
            return Err(DatastoreError::Cancelled);
        }
        draft.settle(runs.first().map_or(&[], |run| &run.result.checks), started.elapsed());
        Ok(())
    }
}
