//! Finds tables. Trino keeps every name in lower case, and a list of all tables can take minutes, so one is asked by name.

use std::time::Duration;

use async_trait::async_trait;
use itertools::Itertools;

use super::Trino;
use super::row::kind_of;
use crate::datastore::catalog::fetch;
use crate::datastore::{Column, DatastoreError, Table, Tables};
use crate::sql::{Dialect, NameError, TableName, resolve_name};
use crate::value::Value;

const DIALECT: Dialect = Dialect::Trino;

fn unset(what: &str, name: &str) -> DatastoreError {
    DatastoreError::Query(format!("the Resource names no `{what}`: set it, or write `CATALOG.SCHEMA.{name}`"))
}

#[async_trait]
impl Tables for Trino {
    async fn table(&mut self, name: &str, backstop: Duration) -> Result<Table, DatastoreError> {
        let wanted: TableName = name.to_lowercase().parse()?;
        let catalog = wanted.catalog.clone().or(self.client.catalog.clone());
        let catalog = catalog.ok_or_else(|| unset("catalog", &wanted.name))?;
        let schema = wanted.schema.clone().or(self.client.schema.clone());
        let schema = schema.ok_or_else(|| unset("schema", &wanted.name))?;
        let about = format!("{}.information_schema", DIALECT.quote(&catalog));
        let in_schema = format!("table_schema = {}", DIALECT.text(&schema));
        let columns = format!(
            "SELECT column_name, data_type FROM {about}.columns WHERE {in_schema} AND table_name = {} \
             ORDER BY ordinal_position",
            DIALECT.text(&wanted.name)
        );
        let columns: Vec<Column> = (fetch(self, &columns, backstop).await?.iter())
            .filter_map(|row| Some((row.first()?.to_string(), row.get(1)?.to_string())))
            .map(|(name, type_name)| Column::new(name, type_name.clone(), kind_of(&type_name)))
            .collect();
        let path = wanted.catalog.iter().chain(&wanted.schema).chain([&wanted.name]);
        let sql = path.map(|part| DIALECT.quote(part)).join(".");
        if !columns.is_empty() {
            return Ok(Table { sql, columns });
        }
        let schemas = self.names(&format!("SELECT schema_name FROM {about}.schemata"), backstop).await?;
        resolve_name("schema", &schema, schemas)?;
        let tables = self.names(&format!("SELECT table_name FROM {about}.tables WHERE {in_schema}"), backstop).await?;
        resolve_name("table", &wanted.name, tables)?;
        // The catalog passes over a table that it can't read, and a query says why.
        fetch(self, &DIALECT.explain(&format!("SELECT * FROM {sql}")), backstop).await?;
        Err(NameError::Unknown { what: "table", name: wanted.name, closest: None }.into())
    }

    /// The tables of the Resource's schema, else of its catalog.
    async fn table_names(&mut self, backstop: Duration) -> Result<Vec<String>, DatastoreError> {
        let catalog = self.client.catalog.as_ref().ok_or_else(|| unset("catalog", "TABLE"))?;
        let own = self.client.schema.clone();
        let sql = format!(
            "SELECT table_schema, table_name FROM {}.information_schema.tables WHERE table_schema {} ORDER BY 1, 2",
            DIALECT.quote(catalog),
            own.as_ref().map_or("<> 'information_schema'".to_owned(), |own| format!("= {}", DIALECT.text(own))),
        );
        let tables = fetch(self, &sql, backstop).await?;
        let name = |row: &Vec<Value>| {
            let [schema, name] = &row[..] else { return None };
            let schema = own.is_none().then(|| schema.to_string());
            Some(TableName { catalog: None, schema, name: name.to_string() }.spelt())
        };
        Ok(tables.iter().filter_map(name).collect())
    }
}

impl Trino {
    async fn names(&mut self, sql: &str, backstop: Duration) -> Result<Vec<String>, DatastoreError> {
        Ok(fetch(self, sql, backstop).await?.iter().flatten().map(ToString::to_string).collect())
    }
}
