//! PostgreSQL's tables, columns and keys, from `pg_catalog`.

use super::schema::SCHEMA_SETTING;
use super::{Postgres, oid};
use crate::datastore::catalog::Catalog;
use crate::datastore::{Column, ColumnKind};
use crate::sql::Dialect;
use crate::value::Value;

/// A table's object id, in SQL.
fn relation(schema: &str, table: &str) -> String {
    let dialect = Dialect::Postgres;
    format!("{}::regclass", dialect.text(&format!("{}.{}", dialect.quote(schema), dialect.quote(table))))
}

/// Whether a bare name reaches `table`, whose schema is `n`. With a `schema`, the rest of the path is not for tables.
fn is_reached(table: &str) -> String {
    let schema = format!("COALESCE(NULLIF(current_setting('{SCHEMA_SETTING}', true), ''), n.nspname)");
    format!("(pg_catalog.pg_table_is_visible({table}.oid) AND n.nspname IN ({schema}, 'pg_catalog'))")
}

impl Catalog for Postgres {
    const DIALECT: Dialect = Dialect::Postgres;

    fn tables(is_qualified: bool) -> String {
        format!(
            "SELECT current_database() AS catalog, n.nspname AS schema, c.relname AS name FROM pg_catalog.pg_class c \
             JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace \
             WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND ({is_qualified} OR {})",
            is_reached("c")
        )
    }

    fn offered_tables(is_qualified: bool) -> String {
        format!(
            "{} AND n.nspname !~ '^pg_' AND NOT c.relispartition AND pg_catalog.has_schema_privilege(n.oid, 'USAGE') \
             AND pg_catalog.has_any_column_privilege(c.oid, 'SELECT')",
            Self::tables(is_qualified)
        )
    }

    fn constraints_query(schema: &str, table: &str) -> String {
        let relation = relation(schema, table);
        let column = |table: &str, number: &str| {
            format!("(SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = {table} AND attnum = {number})")
        };
        let is_reached = is_reached("p");
        let (own, referred) = (column(&relation, "k.own"), column("f.confrelid", "k.referred"));
        format!(
            "SELECT 'required', 0::oid, attnum::bigint, attname, NULL::name, NULL::name, NULL::name \
               FROM pg_catalog.pg_attribute WHERE attrelid = {relation} AND attnum > 0 AND attnotnull AND NOT attisdropped \
             UNION ALL SELECT CASE WHEN i.indisprimary THEN 'primary' ELSE 'unique' END, i.indexrelid, k.nth, {own}, \
               NULL, NULL, NULL FROM pg_catalog.pg_index i, unnest(i.indkey) WITH ORDINALITY AS k(own, nth) \
               WHERE i.indrelid = {relation} AND i.indisunique AND i.indisvalid AND i.indpred IS NULL \
                 AND k.nth <= i.indnkeyatts \
             UNION ALL SELECT 'foreign', f.oid, k.nth, {own}, \
               CASE WHEN NOT {is_reached} THEN n.nspname END, p.relname, {referred} \
               FROM pg_catalog.pg_constraint f JOIN pg_catalog.pg_class p ON p.oid = f.confrelid \
               JOIN pg_catalog.pg_namespace n ON n.oid = p.relnamespace, \
               unnest(f.conkey, f.confkey) WITH ORDINALITY AS k(own, referred, nth) \
               WHERE f.conrelid = {relation} AND f.contype = 'f' AND (f.conparentid = 0 OR NOT p.relispartition) \
             ORDER BY 1, 2, 3"
        )
    }

    fn columns(schema: &str, table: &str) -> String {
        let relation = relation(schema, table);
        // A domain counts as the type at its bottom.
        // pg_stats is a view of many joins, so it is read once and not for each column.
        format!(
            "SELECT a.attname, pg_catalog.format_type(base.id, base.modifier), base.id, \
               (SELECT t.typcategory IN ('A', 'C') OR t.typname IN ('json', 'jsonb') \
                 FROM pg_catalog.pg_type t WHERE t.oid = base.id), \
               (SELECT c.collisdeterministic FROM pg_catalog.pg_collation c WHERE c.oid = a.attcollation), \
               a.attname = ANY (ARRAY(SELECT s.attname FROM pg_catalog.pg_stats s \
                 WHERE s.schemaname = {} AND s.tablename = {} AND s.n_distinct BETWEEN 1 AND 2000)) \
             FROM pg_catalog.pg_attribute a, LATERAL (WITH RECURSIVE under (id, modifier, depth) AS ( \
                 SELECT a.atttypid, a.atttypmod, 0 UNION ALL SELECT t.typbasetype, t.typtypmod, depth + 1 \
                 FROM under JOIN pg_catalog.pg_type t ON t.oid = under.id WHERE t.typbasetype <> 0) \
               SELECT * FROM under ORDER BY depth DESC LIMIT 1) AS base \
             WHERE a.attrelid = {relation} AND a.attnum > 0 AND NOT a.attisdropped \
             ORDER BY a.attnum",
            Self::DIALECT.text(schema),
            Self::DIALECT.text(table),
        )
    }

    fn column(row: &[Value]) -> Option<Column> {
        let [name, type_name, base_type, is_structured, is_deterministic, has_few_values] = row else { return None };
        let base_type = u32::try_from(base_type.as_count()?).ok()?;
        let kind = match base_type {
            oid::BOOL => ColumnKind::Boolean,
            oid::INT2 | oid::INT4 | oid::INT8 | oid::NUMERIC => ColumnKind::Exact,
            oid::FLOAT4 => ColumnKind::Float32,
            oid::FLOAT8 => ColumnKind::Float64,
            oid::TEXT | oid::VARCHAR | oid::BPCHAR => ColumnKind::Text,
            oid::DATE => ColumnKind::Date,
            oid::TIMESTAMP | oid::TIMESTAMPTZ => ColumnKind::Timestamp,
            _ => ColumnKind::Other,
        };
        Some(Column {
            compares_exactly: matches!(base_type, oid::TEXT | oid::VARCHAR)
                && *is_deterministic == Value::Boolean(true),
            is_structured: *is_structured == Value::Boolean(true),
            has_few_values: *has_few_values == Value::Boolean(true),
            ..Column::new(name.to_string(), type_name.to_string(), kind)
        })
    }
}
