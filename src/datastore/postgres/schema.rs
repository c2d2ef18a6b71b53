//! A Resource's `schema`. It goes in front of the user's path, without which an extension's operators would be hidden,
//! and `citext` would quietly compare as text. But no table may come from the rest of the path.

use itertools::Itertools;
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::datastore::DatastoreError;
use crate::sql::Dialect::Postgres;
use crate::sql::bare_tables;

/// Tells the schema to the queries of the catalog.
pub const SCHEMA_SETTING: &str = "tallyline.schema";

pub fn put_first(schema: &str) -> String {
    let [name, first] = [schema, &Postgres.quote(schema)].map(|it| Postgres.text(it));
    format!(
        " SET LOCAL {SCHEMA_SETTING} = {name}; SELECT set_config('search_path', \
         concat_ws(', ', {first}, NULLIF(current_setting('search_path'), '')), true);"
    )
}

/// Two more values to select: the first schema of the path that is usable, and a table that `sql` would find elsewhere.
pub fn strays(schema: &str, sql: &str) -> String {
    let tables = bare_tables(sql, Postgres).into_iter().unique();
    let found = tables.map(|table| format!("to_regclass({}), ", Postgres.text(table))).join("");
    format!(
        ", current_schema()::text AS first, (SELECT MIN(relname::text) FROM pg_catalog.pg_class WHERE oid IN ({found}0) \
         AND relnamespace NOT IN (to_regnamespace({}), 'pg_catalog'::regnamespace)) AS stray",
        Postgres.text(&Postgres.quote(schema))
    )
}

pub fn expect_no_strays(schema: &str, row: &PgRow) -> Result<(), DatastoreError> {
    let complaint = match (row.try_get::<Option<&str>, _>("first")?, row.try_get::<Option<&str>, _>("stray")?) {
        (first, _) if first != Some(schema) => {
            format!("the schema `{schema}` does not exist, or the user lacks USAGE on it")
        }
        (_, Some(table)) => format!("there is no table `{table}` in the schema `{schema}`"),
        _ => return Ok(()),
    };
    Err(DatastoreError::Query(complaint))
}
