use sqlx::{AnyConnection, Connection, Executor, query, query_scalar, raw_sql};

use super::StoreError;

/// A released migration is never edited: add another.
const MIGRATIONS: &[&str] =
    &[include_str!("migrations/1.sql"), include_str!("migrations/2.sql"), include_str!("migrations/3.sql")];

/// Brings a store up to the current format, in one transaction.
pub(super) async fn migrate(mut connection: AnyConnection) -> Result<(), StoreError> {
    connection.execute("PRAGMA busy_timeout = 10000").await?;
    if format(&mut connection).await? < MIGRATIONS.len() {
        connection.execute("PRAGMA journal_mode = WAL").await?;
        let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
        // Another process may have migrated it meanwhile.
        let done = format(&mut transaction).await?;
        transaction.execute("CREATE TABLE IF NOT EXISTS tallyline_format (version BIGINT PRIMARY KEY)").await?;
        for (index, migration) in MIGRATIONS.iter().enumerate().skip(done) {
            raw_sql(*migration).execute(&mut *transaction).await?;
            query("INSERT INTO tallyline_format VALUES ($1)").bind(index as i64 + 1).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
    }
    Ok(connection.close().await?)
}

/// The number of migrations that the store has had.
async fn format(connection: &mut AnyConnection) -> Result<usize, StoreError> {
    let tables: Vec<String> =
        query_scalar("SELECT name FROM sqlite_master WHERE type = 'table'").fetch_all(&mut *connection).await?;
    if tables.is_empty() {
        return Ok(0);
    } else if !tables.iter().any(|table| table == "tallyline_format") {
        return Err(StoreError::Unusable("the file is some other database: point `--state` at a new one".to_owned()));
    }
    let version: i64 =
        query_scalar("SELECT COALESCE(MAX(version), 0) FROM tallyline_format").fetch_one(connection).await?;
    usize::try_from(version).ok().filter(|known| *known <= MIGRATIONS.len()).ok_or(StoreError::Newer(version))
}
