//! MySQL's tables, columns and keys, from `information_schema`.

use super::MySqlServer;
use crate::datastore::catalog::Catalog;
use crate::datastore::{Column, ColumnKind};
use crate::sql::Dialect;
use crate::value::Value;

impl Catalog for MySqlServer {
    const DIALECT: Dialect = Dialect::MySql;

    fn tables(is_qualified: bool) -> String {
        let reachable = if is_qualified { "" } else { " WHERE table_schema = DATABASE()" };
        format!(
            "SELECT CAST(table_catalog AS CHAR) AS c, CAST(table_schema AS CHAR) AS s, CAST(table_name AS CHAR) AS name \
             FROM information_schema.tables{reachable}"
        )
    }

    /// The server's other databases are offered only where none is chosen.
    fn offered_tables(is_qualified: bool) -> String {
        let own = Self::tables(false);
        let others = "DATABASE() IS NULL AND table_schema NOT IN ('mysql', 'performance_schema', 'sys')";
        if is_qualified { format!("{own} UNION ALL {} WHERE {others}", Self::tables(true)) } else { own }
    }

    fn constraints_query(schema: &str, table: &str) -> String {
        let (schema, table) = (Self::DIALECT.text(schema), Self::DIALECT.text(table));
        let here = format!("table_schema = {schema} AND table_name = {table}");
        let column = "CAST(column_name AS CHAR)";
        format!(
            "SELECT 'required', '', ordinal_position, {column}, NULL, NULL, NULL FROM information_schema.columns \
               WHERE {here} AND is_nullable = 'NO' \
             UNION ALL SELECT IF(index_name = 'PRIMARY', 'primary', 'unique'), CAST(index_name AS CHAR), seq_in_index, \
               {column}, NULL, NULL, NULL FROM information_schema.statistics WHERE {here} AND non_unique = 0 \
             UNION ALL SELECT 'foreign', CAST(constraint_name AS CHAR), ordinal_position, {column}, \
               NULLIF(CAST(referenced_table_schema AS CHAR), CAST(DATABASE() AS CHAR)), \
               CAST(referenced_table_name AS CHAR), CAST(referenced_column_name AS CHAR) \
               FROM information_schema.key_column_usage WHERE {here} AND referenced_table_name IS NOT NULL \
             ORDER BY 1, 2, 3"
        )
    }

    fn columns(schema: &str, table: &str) -> String {
        let (schema, table) = (Self::DIALECT.text(schema), Self::DIALECT.text(table));
        format!(
            "SELECT CAST(column_name AS CHAR), CAST(data_type AS CHAR) FROM information_schema.columns \
             WHERE table_schema = {schema} AND table_name = {table} ORDER BY ordinal_position"
        )
    }

    fn column(row: &[Value]) -> Option<Column> {
        let [name, Value::Text(type_name)] = row else { return None };
        let kind = match type_name.to_lowercase().as_str() {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "decimal" | "bit" | "year" => ColumnKind::Exact,
            "float" => ColumnKind::Float32,
            "double" => ColumnKind::Float64,
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" | "enum" | "set" => ColumnKind::Text,
            "date" => ColumnKind::Date,
            "datetime" | "timestamp" => ColumnKind::Timestamp,
            _ => ColumnKind::Other,
        };
        // Bytes must not pass through a character set, which would turn all that it can't read into `?`.
        let compares_exactly = type_name.contains("binary") || type_name.contains("blob");
        Some(Column { compares_exactly, ..Column::new(name.to_string(), type_name.clone(), kind) })
    }
}
