//! Copies a store into a new one, on either back end.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::any::{AnyRow, AnyTypeInfoKind};
use sqlx::{AssertSqlSafe, Executor, Row, query, query_scalar};

use super::bulk::Cell;
use super::migrate::MIGRATIONS;
use super::{Link, Location, Store, StoreError};

/// Leases belong to the controllers of the first store. Without them, their runs are started again on the second.
const LEFT_BEHIND: [&str; 3] = ["tallyline_format", "workers", "seats"];
/// A row can be megabytes long, so this bounds the memory.
const ROWS_AT_ONCE: usize = 16;

/// The number of rows that were copied from each table.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Copied(pub BTreeMap<String, u64>);

impl Store {
    /// Copies one moment of a store, if there is one, whole or not at all. It is only read, and the copy has its format,
    /// so that a backup made by a newer release still serves the older.
    pub async fn copy(from: &Location, to: &Location) -> Result<Option<Copied>, StoreError> {
        let Some((source, format)) = Self::find(from).await? else { return Ok(None) };
        let (target, its_format) = Self::make(to).await?;
        let copied = async {
            if its_format == 0 {
                target.migrate(&MIGRATIONS[..format]).await?;
            } else if its_format != format {
                return Err(StoreError::NotEmpty(to.to_string()));
            }
            source.copy_to(&target).await
        };
        let copied = copied.await;
        target.close().await;
        source.close().await;
        copied.map(Some)
    }

    async fn copy_to(&self, target: &Self) -> Result<Copied, StoreError> {
        let (mut write, mut snapshot) = (target.write().await?, self.snapshot().await?);
        for (store, link) in [(self, &mut snapshot), (target, &mut *write)] {
            if store.location.is_shared() {
                link.execute("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL tcp_user_timeout = 0").await?;
            }
        }
        let mut tables: Vec<String> = query_scalar(target.location.tables()).fetch_all(&mut *write).await?;
        tables.retain(|table| !LEFT_BEHIND.contains(&table.as_str()));
        write.execute("DELETE FROM store WHERE serial = 0").await?;
        let mut copied = BTreeMap::new();
        for table in &tables {
            if write.fetch_optional(AssertSqlSafe(format!("SELECT 1 FROM {table} LIMIT 1"))).await?.is_some() {
                return Err(StoreError::NotEmpty(target.location.to_string()));
            }
        }
        for table in tables {
            copied.insert(table.clone(), copy_table(&table, &mut snapshot, &mut write).await?);
        }
        write.commit().await.map(|()| Copied(copied))
    }
}

async fn copy_table(table: &str, from: &mut Link, to: &mut Link) -> Result<u64, StoreError> {
    let (insert, mut count) = (format!("INSERT INTO {table} {{rows}}"), 0);
    let mut chunks =
        query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch(from).try_chunks(ROWS_AT_ONCE).boxed();
    while let Some(rows) = chunks.try_next().await.map_err(|failed| failed.1)? {
        count += rows.len() as u64;
        to.write_all(&insert, &[], rows.iter().map(cells).collect::<Result<_, _>>()?).await?;
    }
    Ok(count)
}

/// A NULL must have its column's type too, or PostgreSQL would refuse it.
fn cells(row: &AnyRow) -> Result<Vec<Cell>, sqlx::Error> {
    let cell = |index| match sqlx::Column::type_info(row.column(index)).kind() {
        AnyTypeInfoKind::Text => row.try_get(index).map(Cell::Text),
        _ => row.try_get(index).map(Cell::Number),
    };
    (0..row.len()).map(cell).collect()
}
