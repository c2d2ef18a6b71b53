//! Streams a run's failing rows to a CSV file.

use std::ops::ControlFlow;
use std::path::Path;

use super::judge::{Judged, WrongRows};
use super::prepared::Context;
use crate::datastore::{DatastoreError, Row};
use crate::definition::{Body, spelling};
use crate::report::csv::CsvFile;
use crate::value::Value;

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error(transparent)]
    Query(#[from] DatastoreError),
}

pub async fn write(path: &Path, checks: &[Judged], context: &Context<'_>) -> Result<(), WriteError> {
    let mut file = CsvFile::create(path)?;
    match context.job.task.body {
        Body::TableCheck(_) => table_rows(&mut file, checks, context).await?,
        _ => check_rows(&mut file, checks, context).await?,
    }
    Ok(file.finish()?)
}

/// A line for each row that breaks a rule: the check's name, then the table's columns.
async fn table_rows(file: &mut CsvFile, checks: &[Judged], context: &Context<'_>) -> Result<(), WriteError> {
    let header =
        |names: Vec<String>| ["check".to_owned()].into_iter().chain(names).map(Value::Text).collect::<Vec<_>>();
    let mut has_header = false;
    for Judged { result, wrong_rows } in checks {
        let mut write = |row: &dyn Row| {
            if !std::mem::replace(&mut has_header, true) {
                file.write(&header(row.names()))?;
            }
            file.write(&[vec![Value::text(&result.name)], row.values()].concat())
        };
        stream(wrong_rows.as_ref(), context, &mut write).await?;
    }
    if has_header { Ok(()) } else { Ok(file.write(&header(Vec::new()))?) }
}

/// A line for each check, or for each row that it returned. Those differ in their columns, so a row is one cell of JSON.
async fn check_rows(file: &mut CsvFile, checks: &[Judged], context: &Context<'_>) -> Result<(), WriteError> {
    file.write(&["check", "outcome", "actual", "expected", "message", "row"].map(Value::text))?;
    for Judged { result, wrong_rows } in checks {
        let message = result.message.clone().map_or(Value::Null, Value::Text);
        let (actual, expected) = (Value::from_json(&result.actual), Value::from_json(&result.expected));
        let mut line =
            [Value::text(&result.name), Value::Text(spelling(&result.outcome)), actual, expected, message, Value::Null];
        if wrong_rows.is_none() {
            file.write(&line)?;
        }
        let mut write = |row: &dyn Row| {
            line[5] = Value::from_json(&row.names().into_iter().zip(row.values().iter().map(Value::to_json)).collect());
            file.write(&line)
        };
        stream(wrong_rows.as_ref(), context, &mut write).await?;
    }
    Ok(())
}

async fn stream(
    rows: Option<&WrongRows>,
    context: &Context<'_>,
    write: &mut (dyn FnMut(&dyn Row) -> std::io::Result<()> + Send),
) -> Result<(), WriteError> {
    let Some(rows) = rows else { return Ok(()) };
    let mut written = Ok(());
    let mut sink = |row: &dyn Row| {
        written = write(row);
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    rows.datastore.query(&rows.sql, &context.limits, &mut sink).await?;
    Ok(written?)
}
