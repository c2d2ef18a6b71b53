use sqlx::{AssertSqlSafe, Executor, query, query_scalar};

use super::{Link, Location, Store, StoreError};

/// A released migration is never edited: add another.
pub(super) const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
];

impl Store {
    /// The number of migrations that the store has had.
    pub(super) async fn format(&self, link: &mut Link) -> Result<usize, StoreError> {
        let tables: Vec<String> = query_scalar(self.location.tables()).fetch_all(&mut *link).await?;
        if tables.is_empty() {
            return Ok(0);
        } else if !tables.iter().any(|table| table == "tallyline_format") {
            return Err(StoreError::Unusable(format!("{} is some other database: name a new one", self.location)));
        }
        known_format(query_scalar("SELECT COALESCE(MAX(version), 0) FROM tallyline_format").fetch_one(link).await?)
    }

    /// Gives the store these migrations, in one transaction.
    pub(super) async fn migrate(&self, migrations: &[&str]) -> Result<(), StoreError> {
        if self.location.file().is_some() {
            self.read().await?.execute("PRAGMA journal_mode = WAL").await?;
        }
        let mut write = self.write().await?;
        if let Location::Postgres { schema, .. } = &*self.location {
            make_schema(&mut write, schema).await?;
        }
        // Another process may have migrated it meanwhile.
        let done = self.format(&mut write).await?;
        write.execute("CREATE TABLE IF NOT EXISTS tallyline_format (version BIGINT PRIMARY KEY)").await?;
        for (index, migration) in migrations.iter().enumerate().skip(done) {
            write.execute(AssertSqlSafe(self.location.spell_migration(migration))).await?;
            query("INSERT INTO tallyline_format VALUES ($1)").bind(index as i64 + 1).execute(&mut *write).await?;
        }
        write.commit().await
    }
}

pub(super) fn known_format(version: i64) -> Result<usize, StoreError> {
    usize::try_from(version).ok().filter(|known| *known <= MIGRATIONS.len()).ok_or(StoreError::Newer(version))
}

async fn make_schema(write: &mut Link, schema: &str) -> Result<(), StoreError> {
    let sql = "SELECT current_schema()::text, current_setting('server_encoding')";
    let (current, encoding): (Option<String>, String) = sqlx::query_as(sql).fetch_one(&mut *write).await?;
    if encoding != "UTF8" {
        return Err(StoreError::Unusable(format!("its database must have the encoding UTF8, and has {encoding}")));
    }
    // `IF NOT EXISTS` would need the right to make schemas, even where an administrator has made this one.
    if current.is_none() {
        write.execute(AssertSqlSafe(format!("CREATE SCHEMA \"{schema}\""))).await?;
    }
    Ok(())
}
