//! One statement for many rows, since each costs a round trip and thousands of runs can be due at once.

use itertools::Itertools;
use serde::de::DeserializeOwned;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, FromRow, query};

use super::{Link, StoreError, read_all};

/// Few sizes keep the prepared statements few.
const ROWS_AT_ONCE: [usize; 4] = [64, 16, 4, 1];

/// The store has no other types.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Cell {
    Number(Option<i64>),
    Text(Option<String>),
}

impl Link {
    /// Runs `sql` with a `VALUES` list in place of `{rows}`, and gives what it returns. `fixed` are `$1` and so on.
    pub async fn bulk<Returned: for<'r> FromRow<'r, AnyRow>>(
        &mut self,
        sql: &str,
        fixed: &[Cell],
        rows: Vec<Vec<Cell>>,
    ) -> Result<Vec<Returned>, StoreError> {
        let (width, mut rows, mut returned) = (rows.first().map_or(0, Vec::len), rows.into_iter(), Vec::new());
        while let Some(count) = ROWS_AT_ONCE.into_iter().find(|count| *count <= rows.len()) {
            let mut statement = query(AssertSqlSafe(sql.replace("{rows}", &values(fixed.len(), width, count))));
            for cell in fixed.iter().cloned().chain(rows.by_ref().take(count).flatten()) {
                statement = match cell {
                    Cell::Number(number) => statement.bind(number),
                    Cell::Text(text) => statement.bind(text),
                };
            }
            for row in statement.fetch_all(&mut *self).await? {
                returned.push(Returned::from_row(&row)?);
            }
        }
        Ok(returned)
    }

    /// The same, for a statement that returns nothing.
    pub async fn write_all(&mut self, sql: &str, fixed: &[Cell], rows: Vec<Vec<Cell>>) -> Result<(), StoreError> {
        self.bulk::<()>(sql, fixed, rows).await.map(drop)
    }

    /// The same, for a query of one column of JSON.
    pub async fn documents<T: DeserializeOwned>(
        &mut self,
        sql: &str,
        rows: Vec<Vec<Cell>>,
    ) -> Result<Vec<T>, StoreError> {
        let documents: Vec<(String,)> = self.bulk(sql, &[], rows).await?;
        read_all(documents.into_iter().map(|(document,)| document).collect())
    }
}

fn values(taken: usize, width: usize, count: usize) -> String {
    let row = |row| (1..=width).map(|column| format!("${}", taken + row * width + column)).join(",");
    format!("VALUES ({})", (0..count).map(row).join("),("))
}

/// Rows of one cell each, as for `IN ({rows})`.
pub(super) fn column(values: impl IntoIterator<Item = impl Into<Cell>>) -> Vec<Vec<Cell>> {
    values.into_iter().map(|value| vec![value.into()]).collect()
}

/// A row of cells.
macro_rules! cells {
    ($($value:expr),*) => { vec![$($crate::store::bulk::Cell::from($value)),*] };
}
pub(super) use cells;

impl From<Option<i64>> for Cell {
    fn from(number: Option<i64>) -> Self {
        Self::Number(number)
    }
}

impl From<i64> for Cell {
    fn from(number: i64) -> Self {
        Self::Number(Some(number))
    }
}

impl From<Option<String>> for Cell {
    fn from(text: Option<String>) -> Self {
        Self::Text(text)
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(Some(text))
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}
