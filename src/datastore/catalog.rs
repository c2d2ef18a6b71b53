//! Finds tables, their columns and their keys in a database's catalog.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::time::Duration;

use async_trait::async_trait;
use itertools::Itertools;

use super::{Connection, Constraints, DatastoreError, Row, Tables};
use crate::sql::{Dialect, NameError, TableName, resolve_name};
use crate::value::Value;

#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    /// Its name in SQL, quoted.
    pub sql: String,
    pub columns: Vec<Column>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: String,
    /// The engine's name for its type.
    pub type_name: String,
    pub kind: ColumnKind,
    /// Whether the engine's own `=` on it is by code point, so that it needs no cast to be exact.
    pub compares_exactly: bool,
    /// Whether it holds PostgreSQL's arrays, records or JSON.
    pub is_structured: bool,
    /// Whether the engine's statistics show few distinct values. This guides speed, never a result.
    pub has_few_values: bool,
    /// For a file's column that is text because of some cells: which, and what to do about them.
    pub why_text: Option<String>,
    /// For a column of a text file that is read as a type: the name under which a query gets its cells as written.
    pub as_written: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnKind {
    Boolean,
    /// Integers and decimals.
    Exact,
    Float32,
    Float64,
    Text,
    Date,
    Timestamp,
    /// Any other type. Rules treat it as its text.
    Other,
    /// The column has no type, so each value has its own.
    Untyped,
}

impl Table {
    pub fn column(&self, name: &str) -> Result<&Column, NameError> {
        resolve_name("column", name, self.columns.iter().map(|column| &column.name)).map(|index| &self.columns[index])
    }
}

impl Column {
    pub fn new(name: String, type_name: String, kind: ColumnKind) -> Self {
        Self {
            name,
            type_name,
            kind,
            compares_exactly: false,
            is_structured: false,
            has_few_values: false,
            why_text: None,
            as_written: None,
        }
    }
}

/// The queries with which an engine describes itself.
pub(super) trait Catalog: Connection {
    const DIALECT: Dialect;

    /// A query for the `catalog`, `schema` and `name` of tables: all of them, or those that a bare name can reach.
    fn tables(is_qualified: bool) -> String;

    /// Like [`Self::tables`], without those that nobody would check, such as the engine's own.
    fn offered_tables(is_qualified: bool) -> String;

    /// A query with a row for each column of each constraint, in order: `required`, `primary`, `unique` or `foreign`;
    /// the constraint's name; the position; the column; and the schema, table and column that it refers to. That schema
    /// is NULL where a bare name reaches the table.
    fn constraints_query(schema: &str, table: &str) -> String;

    fn columns(schema: &str, table: &str) -> String;

    fn column(row: &[Value]) -> Option<Column>;
}

#[async_trait]
impl<C: Catalog> Tables for C {
    async fn table(&mut self, name: &str, backstop: Duration) -> Result<Table, DatastoreError> {
        let wanted: TableName = name.parse()?;
        let (schema, table) = locate(self, &wanted, backstop).await?;
        let columns = fetch(self, &C::columns(&schema, &table), backstop).await?;
        let path = wanted.schema.is_some().then_some(&schema).into_iter().chain([&table]);
        Ok(Table {
            sql: path.map(|part| C::DIALECT.quote(part)).join("."),
            columns: columns.iter().filter_map(|row| C::column(row)).collect(),
        })
    }

    async fn table_names(&mut self, backstop: Duration) -> Result<Vec<String>, DatastoreError> {
        let bare = fetch(self, &C::offered_tables(false), backstop).await?;
        let all = fetch(self, &C::offered_tables(true), backstop).await?;
        let path = |row: &Vec<Value>| (row[1].to_string(), row[2].to_string());
        let bare: HashSet<_> = bare.iter().map(path).collect();
        let tables = all.iter().map(path).filter(|(schema, _)| !schema.eq_ignore_ascii_case("information_schema"));
        let names = tables.map(|path| {
            let schema = (!bare.contains(&path)).then_some(path.0);
            TableName { catalog: None, schema, name: path.1 }
        });
        let names = names.sorted_by_cached_key(|it| (it.schema.clone(), it.name.to_lowercase(), it.name.clone()));
        Ok(names.map(|name| name.spelt()).collect())
    }

    async fn constraints(&mut self, name: &str, backstop: Duration) -> Result<Constraints, DatastoreError> {
        let (schema, table) = locate(self, &name.parse()?, backstop).await?;
        Ok(Constraints::from_rows(&fetch(self, &C::constraints_query(&schema, &table), backstop).await?))
    }
}

/// A name from the catalog. SQLite's come as bytes, so that none is taken for a date.
pub(super) fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Bytes(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
        other => Some(other.to_string()),
    }
}

/// The schema and the name of a table, as the catalog spells them.
async fn locate<C: Catalog>(
    connection: &mut C,
    wanted: &TableName,
    backstop: Duration,
) -> Result<(String, String), DatastoreError> {
    let all = format!("SELECT * FROM ({}) AS t", C::tables(wanted.schema.is_some()));
    let alike = format!("{all} WHERE LOWER(name) = LOWER({})", C::DIALECT.text(&wanted.name));
    Ok(match pick(wanted, &fetch(connection, &alike, backstop).await?) {
        // The whole list shows what was meant, and has the names whose case the engine can't fold.
        Err(NameError::Unknown { .. }) => pick(wanted, &fetch(connection, &all, backstop).await?)?,
        found => found?,
    })
}

fn pick(wanted: &TableName, tables: &[Vec<Value>]) -> Result<(String, String), NameError> {
    let mut tables: Vec<Vec<String>> = tables.iter().map(|row| row.iter().map(Value::to_string).collect()).collect();
    let steps =
        [("catalog", wanted.catalog.as_ref()), ("schema", wanted.schema.as_ref()), ("table", Some(&wanted.name))];
    for (index, (what, name)) in steps.into_iter().enumerate() {
        let Some(name) = name else { continue };
        let names: Vec<String> = tables.iter().map(|table| table[index].clone()).unique().collect();
        let found = &names[resolve_name(what, name, &names)?];
        tables.retain(|table| table[index] == *found);
    }
    Ok((tables[0][1].clone(), tables[0][2].clone()))
}

pub(super) async fn fetch(
    connection: &mut impl Connection,
    sql: &str,
    backstop: Duration,
) -> Result<Vec<Vec<Value>>, DatastoreError> {
    let mut rows = Vec::new();
    let mut keep = |row: &dyn Row| {
        rows.push(row.values());
        ControlFlow::Continue(())
    };
    connection.query(sql, backstop, &mut keep).await?;
    Ok(rows)
}
