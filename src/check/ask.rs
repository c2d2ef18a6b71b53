//! A question for a datastore, and how it is answered on its own.

use std::ops::ControlFlow;
use std::sync::Arc;

use itertools::Itertools;

use crate::datastore::{Datastore, DatastoreError, Limits, Row};
use crate::sql::fuse::{Fused, Measure, fuse};
use crate::sql::shareable;
use crate::value::Value;

/// The values that were asked for. There are none if no row came back.
pub type Answer = Result<Vec<Value>, DatastoreError>;

#[derive(Clone)]
pub struct Ask {
    pub datastore: Arc<Datastore>,
    /// The query that answers it alone.
    pub sql: String,
    pub wanted: Wanted,
    /// The same values as measures of one table, if a shared scan is certain to give them too.
    pub measures: Vec<Measure>,
    /// A JSON pointer from the task's `spec` to what is asked. Empty for the check itself.
    pub at: String,
    /// The questions that this one joins, which show where a fault in it lies.
    pub sides: Vec<Ask>,
}

#[derive(Debug, Clone)]
pub enum Wanted {
    FirstValue,
    /// The values of a query that must give exactly one row.
    OnlyRow,
    /// These columns of such a row.
    Columns(Vec<usize>),
    RowCount,
    AnyRow,
    /// No value: only that the engine can plan the query.
    Plan,
}

impl Ask {
    pub fn alone(datastore: &Arc<Datastore>, sql: String, wanted: Wanted) -> Self {
        Self { datastore: datastore.clone(), sql, wanted, measures: Vec::new(), at: String::new(), sides: Vec::new() }
    }

    /// Measures of one table, which are always read in one snapshot.
    pub fn measures(datastore: &Arc<Datastore>, measures: Vec<Measure>) -> Self {
        let Fused { sql, columns } = fuse(&measures.iter().collect_vec(), datastore.dialect());
        Self { measures, ..Self::alone(datastore, sql, Wanted::Columns(columns)) }
    }

    /// One aggregation over the rows of a table that pass a filter.
    pub fn aggregation(datastore: &Arc<Datastore>, table: &str, filter: Option<&str>, aggregation: &str) -> Self {
        let rows = filter.map(|filter| format!(" WHERE {filter}")).unwrap_or_default();
        let sql = format!("SELECT {aggregation} AS tallyline_value FROM {table}{rows}");
        let measures = shareable::aggregation(table, filter, aggregation, datastore.dialect()).into_iter().collect();
        Self { measures, ..Self::alone(datastore, sql, Wanted::OnlyRow) }
    }

    pub async fn answer(&self, limits: &Limits) -> Answer {
        let Self { datastore, sql, .. } = self;
        match &self.wanted {
            Wanted::FirstValue => {
                let rows = datastore.first_rows(sql, limits, 1).await?.rows;
                Ok(rows.into_iter().flatten().take(1).collect())
            }
            Wanted::OnlyRow => only_row(datastore, sql, limits).await,
            Wanted::Columns(columns) => only_row(datastore, sql, limits).await.map(|row| pick(&row, columns)),
            Wanted::AnyRow => Ok(vec![Value::Boolean(!datastore.first_rows(sql, limits, 1).await?.rows.is_empty())]),
            Wanted::Plan => {
                datastore.first_rows(&datastore.dialect().explain(sql), limits, usize::MAX).await.map(|_| Vec::new())
            }
            Wanted::RowCount if let Some(counting) = datastore.dialect().count_rows(sql) => {
                only_row(datastore, &counting, limits).await
            }
            Wanted::RowCount => {
                let mut rows = 0_u64;
                let mut count = |_: &dyn Row| {
                    rows += 1;
                    ControlFlow::Continue(())
                };
                datastore.query(sql, limits, &mut count).await.map(|()| vec![Value::integer(rows)])
            }
        }
    }
}

async fn only_row(datastore: &Datastore, sql: &str, limits: &Limits) -> Answer {
    let rows = datastore.first_rows(sql, limits, 2).await?.rows;
    let not_one = |_| {
        DatastoreError::Query("the aggregation must aggregate the rows to one value, as `SUM(total)` does".to_owned())
    };
    rows.into_iter().exactly_one().map_err(not_one)
}

pub fn pick(row: &[Value], columns: &[usize]) -> Vec<Value> {
    columns.iter().map(|column| row.get(*column).cloned().unwrap_or(Value::Null)).collect()
}
