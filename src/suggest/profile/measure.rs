//! A table's figures: one scan for its counts and extremes, and one more if some columns have few values.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use itertools::Itertools;
use jiff::tz::TimeZone;

use super::names::Name;
use crate::datastore::{Column, ColumnKind, Constraints, Datastore, DatastoreError, Limits, Row, Table};
use crate::sql::Dialect;
use crate::value::Value;

/// PostgreSQL selects at most 1,664 values, and SQLite 2,000.
const COLUMNS_A_SCAN: usize = 400;
/// Each costs the engine a set of its values.
const MOST_CATEGORIES: usize = 24;
const MOST_VALUES: u64 = 12;
/// With fewer rows for each value, more values are likely to come.
const ROWS_A_VALUE: u64 = 10;

pub struct Profile {
    /// As a definition gives it.
    pub(super) name: String,
    pub(super) dialect: Dialect,
    pub(super) zone: TimeZone,
    pub(super) constraints: Constraints,
    pub(super) rows: u64,
    pub(super) columns: Vec<Figures>,
}

pub(super) struct Figures {
    pub column: Column,
    pub name: Name,
    /// The number of rows in which it is not NULL.
    pub filled: u64,
    /// NULL unless it holds numbers or times.
    pub lowest: Value,
    pub highest: Value,
    /// Counted only for a category.
    distinct: Option<u64>,
    /// A category's values by their text, with the number of rows of each, if they are few.
    pub values: BTreeMap<String, (Value, u64)>,
}

impl Profile {
    pub async fn read(
        datastore: &Datastore,
        name: &str,
        table: &Table,
        limits: &Limits,
    ) -> Result<Self, DatastoreError> {
        let mut this = Self {
            name: name.to_owned(),
            dialect: datastore.dialect(),
            zone: datastore.resource.zone().clone(),
            constraints: datastore.constraints(name, limits).await?,
            rows: 0,
            columns: blank_figures(table),
        };
        for columns in this.columns.chunks_mut(COLUMNS_A_SCAN) {
            let aggregates = columns.iter().flat_map(|figures| figures.aggregates(this.dialect));
            // DataFusion wants a name for each that no other has.
            let named = aggregates.enumerate().map(|(index, sql)| format!("{sql} AS tallyline_{index}")).join(", ");
            let sql = format!("SELECT COUNT(*), {named} FROM {}", table.sql);
            let mut values = datastore.first_rows(&sql, limits, 2).await?.rows.into_iter().flatten();
            this.rows = count(values.next());
            columns.iter_mut().for_each(|figures| figures.take(&mut values, this.dialect));
        }
        this.read_values(datastore, table, limits).await?;
        Ok(this)
    }

    async fn read_values(
        &mut self,
        datastore: &Datastore,
        table: &Table,
        limits: &Limits,
    ) -> Result<(), DatastoreError> {
        let has_few = |figures: &&mut Figures| {
            figures.distinct.is_some_and(|n| (2..=MOST_VALUES).contains(&n) && n * ROWS_A_VALUE <= figures.filled)
        };
        let mut categories = self.columns.iter_mut().filter(has_few).collect_vec();
        if categories.is_empty() {
            return Ok(());
        }
        let names = categories.iter().map(|figures| self.dialect.quote(&figures.column.name)).join(", ");
        let mut tally = |row: &dyn Row| {
            let mut values = row.values();
            let rows = count(values.pop());
            for (figures, value) in categories.iter_mut().zip(values).filter(|(_, value)| !value.is_null()) {
                figures.values.entry(value.to_string()).or_insert((value, 0)).1 += rows;
            }
            ControlFlow::Continue(())
        };
        datastore
            .query(&format!("SELECT {names}, COUNT(*) FROM {} GROUP BY {names}", table.sql), limits, &mut tally)
            .await
    }
}

fn count(value: Option<Value>) -> u64 {
    value.and_then(|value| value.as_count()).unwrap_or(0)
}

fn blank_figures(table: &Table) -> Vec<Figures> {
    let has_address = table.columns.iter().any(|column| Name::of(&column.name).is_address());
    let mut categories = 0;
    let blank = |column: &Column| {
        let name = Name::of(&column.name);
        let is_category = matches!(column.kind, ColumnKind::Text | ColumnKind::Exact) && name.is_category(has_address);
        categories += usize::from(is_category);
        let distinct = (is_category && categories <= MOST_CATEGORIES).then_some(0);
        let (lowest, highest) = (Value::Null, Value::Null);
        Figures { column: column.clone(), name, filled: 0, lowest, highest, distinct, values: BTreeMap::new() }
    };
    table.columns.iter().map(blank).collect()
}

impl Figures {
    fn has_order(&self, dialect: Dialect) -> bool {
        match self.column.kind {
            ColumnKind::Exact
            | ColumnKind::Float32
            | ColumnKind::Float64
            | ColumnKind::Date
            | ColumnKind::Timestamp => true,
            // SQLite keeps times as text, and has columns without a type.
            ColumnKind::Text => dialect == Dialect::Sqlite && self.name.is_time(),
            ColumnKind::Untyped => dialect == Dialect::Sqlite && self.column.type_name.is_empty(),
            ColumnKind::Boolean | ColumnKind::Other => false,
        }
    }

    fn aggregates(&self, dialect: Dialect) -> Vec<String> {
        let name = dialect.quote(&self.column.name);
        let extremes = self.has_order(dialect).then(|| [format!("MIN({name})"), format!("MAX({name})")]);
        let distinct = self.distinct.map(|_| format!("COUNT(DISTINCT {name})"));
        [format!("COUNT({name})")].into_iter().chain(extremes.into_iter().flatten()).chain(distinct).collect()
    }

    /// Takes the answers to [`Self::aggregates`].
    fn take(&mut self, values: &mut impl Iterator<Item = Value>, dialect: Dialect) {
        self.filled = count(values.next());
        if self.has_order(dialect) {
            (self.lowest, self.highest) = values.next_tuple().unwrap_or((Value::Null, Value::Null));
        }
        self.distinct = self.distinct.map(|_| count(values.next()));
    }
}
