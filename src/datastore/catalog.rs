//! Finds a table and its columns in a database's catalog.

use std::ops::ControlFlow;
use std::time::Duration;

use itertools::Itertools;

use super::{Connection, DatastoreError};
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
    /// Whether the engine's statistics show few distinct values. This guides speed, never a result.
    pub has_few_values: bool,
    /// For a file's column that is text because of some cells: which, and what to do about them.
    pub why_text: Option<String>,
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
        Self { name, type_name, kind, compares_exactly: false, has_few_values: false, why_text: None }
    }
}

/// The queries with which an engine describes itself.
pub(super) trait Catalog: Connection {
    const DIALECT: Dialect;

    /// A query for the `catalog`, `schema` and `name` of tables: all of them, or those that a bare name can reach.
    fn tables(is_qualified: bool) -> String;

    fn columns(schema: &str, table: &str) -> String;

    fn column(row: &[Value]) -> Option<Column>;
}

pub(super) async fn find<C: Catalog>(
    connection: &mut C,
    name: &str,
    backstop: Duration,
) -> Result<Table, DatastoreError> {
    let wanted: TableName = name.parse()?;
    let all = format!("SELECT * FROM ({}) AS t", C::tables(wanted.schema.is_some()));
    let alike = format!("{all} WHERE LOWER(name) = LOWER({})", C::DIALECT.text(&wanted.name));
    let (schema, table) = match pick(&wanted, &fetch(connection, &alike, backstop).await?) {
        // The whole list shows what was meant, and has the names whose case the engine can't fold.
        Err(NameError::Unknown { .. }) => pick(&wanted, &fetch(connection, &all, backstop).await?)?,
        found => found?,
    };
    let columns = fetch(connection, &C::columns(&schema, &table), backstop).await?;
    let path = wanted.schema.is_some().then_some(&schema).into_iter().chain([&table]);
    Ok(Table {
        sql: path.map(|part| C::DIALECT.quote(part)).join("."),
        columns: columns.iter().filter_map(|row| C::column(row)).collect(),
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

async fn fetch(
    connection: &mut impl Connection,
    sql: &str,
    backstop: Duration,
) -> Result<Vec<Vec<Value>>, DatastoreError> {
    let mut rows = Vec::new();
    let mut keep = |row: &dyn super::Row| {
        rows.push(row.values());
        ControlFlow::Continue(())
    };
    connection.query(sql, backstop, &mut keep).await?;
    Ok(rows)
}
