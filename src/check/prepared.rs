//! A check that is ready to run, and what the kinds use to make one.

use std::fmt::Display;
use std::sync::Arc;

use jiff::Timestamp;

use super::Job;
use super::ask::Ask;
use super::expected::Expected;
use super::judge::Judge;
use super::table_check::type_of;
use crate::datastore::{Datastore, DatastoreError, Datastores, Limits, Table};
use crate::definition::{CheckHead, Expectation, Scalar};
use crate::outcome::Fault;
use crate::sql::variable::Scope;
use crate::value::Value;

pub struct Check<'a> {
    pub head: CheckHead<'a>,
    pub plan: Result<Plan, Obstacle>,
}

pub struct Plan {
    pub asks: Vec<Ask>,
    /// It gets the values of all the answers, in order.
    pub judge: Judge,
}

/// What keeps a check from getting to its comparison.
#[derive(Debug, Clone)]
pub struct Obstacle {
    /// A JSON pointer from the task's `spec` to the cause. Empty for the check itself.
    pub at: String,
    pub message: String,
    /// Without a fault, the check is `unable`.
    pub fault: Option<Fault>,
}

impl Obstacle {
    pub fn error(at: impl Into<String>, message: impl Display) -> Self {
        Self { at: at.into(), message: message.to_string(), fault: Some(Fault::Failed) }
    }

    pub fn unable(at: impl Into<String>, message: impl Display) -> Self {
        Self { fault: None, ..Self::error(at, message) }
    }

    pub fn of(at: impl Into<String>, error: &DatastoreError) -> Self {
        let timed_out = matches!(error, DatastoreError::TimedOut(_) | DatastoreError::Deadline);
        Self { fault: Some(if timed_out { Fault::TimedOut } else { Fault::Failed }), ..Self::error(at, error) }
    }
}

/// One run's view of the world.
pub struct Context<'a> {
    pub job: &'a Job,
    pub datastores: &'a Datastores,
    pub limits: Limits,
    pub started_at: Timestamp,
}

impl Context<'_> {
    pub fn datastore(&self, name: &str) -> Result<Arc<Datastore>, Obstacle> {
        let resource = self
            .job
            .resources
            .get(name)
            .ok_or_else(|| Obstacle::error("", format!("there is no Resource `{name}`")))?;
        Ok(self.datastores.get(resource))
    }

    /// Users' SQL, as it is sent. `table` is the one that a filter or an aggregation is about.
    pub fn render(&self, sql: &str, datastore: &Datastore, table: Option<&Table>) -> Result<String, Obstacle> {
        let column_type = |name: &str| Some(type_of(table?.column(name).ok()?.kind));
        self.job
            .scope
            .render(sql, datastore.dialect(), datastore.resource.zone(), &column_type)
            .map_err(|error| Obstacle::error("", error))
    }

    pub fn value(&self, scalar: &Scalar) -> Result<Value, Obstacle> {
        filled(scalar, &self.job.scope)
    }

    /// The table named at `at`, with its columns.
    pub async fn table(&self, name: &str, at: &str, datastore: &Datastore) -> Result<Table, Obstacle> {
        let name = self.job.scope.fill(name).map_err(|error| Obstacle::error(at, error))?;
        datastore.table(&name.to_string(), &self.limits).await.map_err(|error| Obstacle::of(at, &error))
    }

    /// Holds the one value that `ask` gives against an expectation.
    pub fn compare(&self, ask: Ask, expectation: &Expectation) -> Result<Plan, Obstacle> {
        let expected = Expected::of(expectation, &self.job.scope, ask.datastore.resource.zone())?;
        Ok(Plan { asks: vec![ask], judge: Judge::Value(expected) })
    }
}

/// A typed value, with its variables filled in.
pub fn filled(Scalar(value): &Scalar, scope: &Scope) -> Result<Value, Obstacle> {
    match value {
        Value::Text(text) => scope.fill(text).map_err(|error| Obstacle::error("", error)),
        other => Ok(other.clone()),
    }
}
