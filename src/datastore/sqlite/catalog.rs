//! SQLite's tables, columns and keys, from its pragmas.

use super::Sqlite;
use crate::datastore::catalog::Catalog;
use crate::datastore::{Column, ColumnKind};
use crate::sql::Dialect;
use crate::value::Value;

impl Catalog for Sqlite {
    const DIALECT: Dialect = Dialect::Sqlite;

    fn tables(_: bool) -> String {
        "SELECT 'main', 'main', name FROM sqlite_master WHERE type IN ('table', 'view')".to_owned()
    }

    fn offered_tables(is_qualified: bool) -> String {
        format!("{} AND name NOT GLOB 'sqlite_*'", Self::tables(is_qualified))
    }

    fn constraints_query(_: &str, table: &str) -> String {
        let table = Self::DIALECT.text(table);
        // A foreign key that names no columns refers to its parent's primary key.
        format!(
            "SELECT 'required', '', cid, CAST(name AS BLOB), NULL, NULL, NULL FROM pragma_table_xinfo({table}) \
               WHERE \"notnull\" \
             UNION ALL SELECT 'primary', '', pk, CAST(name AS BLOB), NULL, NULL, NULL FROM pragma_table_xinfo({table}) \
               WHERE pk > 0 \
             UNION ALL SELECT 'unique', i.seq, c.seqno, CAST(c.name AS BLOB), NULL, NULL, NULL \
               FROM pragma_index_list({table}) i, pragma_index_info(i.name) c WHERE i.\"unique\" AND NOT i.partial \
             UNION ALL SELECT 'foreign', f.id, f.seq, CAST(f.\"from\" AS BLOB), NULL, CAST(f.\"table\" AS BLOB), \
               CAST(COALESCE(f.\"to\", (SELECT name FROM pragma_table_info(f.\"table\") WHERE pk = f.seq + 1)) AS BLOB) \
               FROM pragma_foreign_key_list({table}) f \
             ORDER BY 1, 2, 3"
        )
    }

    fn columns(_: &str, table: &str) -> String {
        format!(
            "SELECT CAST(name AS BLOB), UPPER(type) FROM pragma_table_xinfo({}) WHERE hidden <> 1",
            Self::DIALECT.text(table)
        )
    }

    fn column(row: &[Value]) -> Option<Column> {
        let [Value::Bytes(name), Value::Text(declared)] = row else { return None };
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        let kind = match () {
            () if has(&["INT", "NUM", "DEC"]) => ColumnKind::Exact,
            () if has(&["CHAR", "CLOB", "TEXT"]) => ColumnKind::Text,
            () if has(&["REAL", "FLOA", "DOUB"]) => ColumnKind::Float64,
            () if has(&["BOOL"]) => ColumnKind::Boolean,
            () if has(&["DATETIME", "TIMESTAMP"]) => ColumnKind::Timestamp,
            () if has(&["DATE"]) => ColumnKind::Date,
            () => ColumnKind::Untyped,
        };
        Some(Column::new(String::from_utf8_lossy(name).into_owned(), declared.clone(), kind))
    }
}
