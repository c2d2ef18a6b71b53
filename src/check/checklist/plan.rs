//! Finds the columns of two lists, and makes a rule for each pair of them that is to be compared.

use std::sync::Arc;

use itertools::Itertools;
use jiff::tz::TimeZone;

use super::rule::Rule;
use crate::check::prepared::{Context, Obstacle};
use crate::datastore::batch::{Batch, BatchBuilder};
use crate::datastore::{Datastore, Shape, Table};
use crate::definition::{BothMissing, Checklist, Comparison, List, Lists, Operand, Operator};
use crate::sql::{NameError, resolve_name};
use crate::value::{Comparer, Value};

/// The checks that stand for the findings about keys, and about columns that one side lacks.
pub const KEYS_CHECK: &str = "lists.keys";
pub const COLUMNS_CHECK: &str = "lists.columns";
pub const SIDES: [&str; 2] = ["left", "right"];

pub struct ListPlan {
    pub lists: Lists,
    pub sides: [Side; 2],
    pub rules: Vec<Rule>,
    /// Under `compareAll`: a column, and the side that lacks it.
    pub missing_columns: Vec<(String, usize)>,
}

pub struct Side {
    /// Without one, the rows are inline.
    pub query: Option<(Arc<Datastore>, String)>,
    pub columns: Vec<String>,
    /// The column of each part of the key, then that of each rule.
    pub picks: Vec<usize>,
    pub zone: TimeZone,
    table: Option<(Table, String)>,
    reads_text_file: bool,
}

impl ListPlan {
    /// If it `presumes`, the types of files are taken from their starts.
    pub async fn new(
        task: &Checklist,
        lists: &Lists,
        presumes: bool,
        context: &Context<'_>,
    ) -> Result<Self, Vec<Obstacle>> {
        let [left, right] = lists.sides().map(|(at, list)| Side::open(at, list, presumes, context));
        let (left, right) = match tokio::join!(left, right) {
            (Ok(left), Ok(right)) => (left, right),
            (left, right) => return Err(left.err().into_iter().chain(right.err()).collect()),
        };
        let mut plan =
            Self { lists: lists.clone(), sides: [left, right], rules: Vec::new(), missing_columns: Vec::new() };
        // Inline times without an offset are in the zone of the list that they are held against.
        if let Some(zone) = plan.sides.iter().find(|side| side.query.is_some()).map(|side| side.zone.clone()) {
            plan.sides.iter_mut().filter(|side| side.query.is_none()).for_each(|side| side.zone = zone.clone());
        }
        let has_no_columns = plan.sides.each_ref().map(|side| side.columns.is_empty());
        let mut obstacles = Vec::new();
        let mut pick = |side: usize, name: &str, at: String| {
            let own = &mut plan.sides[side];
            // A list without records can't say which columns it has, so it has whichever are asked for.
            if has_no_columns[side] && !own.columns.iter().any(|column| column == name) {
                own.columns.push(name.to_owned());
            }
            match resolve_name("column", name, &own.columns) {
                Ok(column) => own.picks.push(column),
                Err(error) => obstacles.push(Obstacle::error(at, format!("in the {} list, {error}", SIDES[side]))),
            }
        };
        for (index, key) in lists.keys.iter().enumerate() {
            pick(0, &key.left, format!("/lists/keys/{index}"));
            pick(1, &key.right, format!("/lists/keys/{index}"));
        }
        for (index, check) in task.checks.iter().enumerate() {
            for (side, (key, operand)) in check.operands().into_iter().enumerate() {
                pick(side, operand.column.as_deref().unwrap_or_default(), format!("/checks/{index}/{key}/column"));
            }
        }
        if !obstacles.is_empty() {
            return Err(obstacles);
        }
        task.checks.iter().for_each(|check| plan.add_rule(check.clone(), false));
        if lists.compare_all {
            plan.compare_the_rest(has_no_columns).map_err(|error| vec![Obstacle::error("/lists/compareAll", error)])?;
        }
        plan.sides.iter_mut().for_each(Side::narrow);
        Ok(plan)
    }

    pub fn key_count(&self) -> usize {
        self.lists.keys.len()
    }

    /// Why a column of this rule is text, although it looks like something else.
    pub fn why_text(&self, rule: usize) -> Option<&str> {
        self.sides.iter().find_map(|side| {
            let name = &side.columns[side.picks[self.key_count() + rule]];
            side.table.as_ref()?.0.column(name).ok()?.why_text.as_deref()
        })
    }

    fn add_rule(&mut self, check: Comparison, asks_only_sameness: bool) {
        let [actual_zone, expected_zone] = self.sides.each_ref().map(|side| side.zone.clone());
        let comparer = Comparer { actual_zone, expected_zone, allows_float_noise: false };
        let empty_is_null = self.sides.iter().any(|side| side.reads_text_file);
        self.rules.push(Rule { check, comparer, asks_only_sameness, empty_is_null });
    }

    /// Pairs by name every column that no key or check has taken, from either side.
    fn compare_the_rest(&mut self, has_no_columns: [bool; 2]) -> Result<(), NameError> {
        for (own, other) in [(0, 1), (1, 0)] {
            let ignored = self.lists.ignore_columns.iter();
            let ignored =
                ignored.filter_map(|name| resolve_name("column", name, &self.sides[own].columns).ok()).collect_vec();
            for column in (0..self.sides[own].columns.len()).filter(|column| !ignored.contains(column)) {
                if self.sides[own].picks.contains(&column) {
                    continue;
                }
                let name = self.sides[own].columns[column].clone();
                // Of two columns with one name, nobody can say which is meant.
                resolve_name("column", &name, &self.sides[own].columns)?;
                if has_no_columns[other] && !self.sides[other].columns.contains(&name) {
                    self.sides[other].columns.push(name.clone());
                }
                match resolve_name("column", &name, &self.sides[other].columns) {
                    Ok(partner) => {
                        self.sides[own].picks.push(column);
                        self.sides[other].picks.push(partner);
                        self.add_rule(self.sameness(name), true);
                    }
                    Err(NameError::Unknown { .. }) => self.missing_columns.push((name, other)),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    fn sameness(&self, column: String) -> Comparison {
        let mut name = column.clone();
        while [KEYS_CHECK, COLUMNS_CHECK].contains(&&*name)
            || self.rules.iter().any(|rule| *rule.check.name == *name.trim())
        {
            name += " (column)";
        }
        let operand = Operand { column: Some(column), ..Operand::default() };
        Comparison {
            name: name.into(),
            observed: operand.clone(),
            expected: operand,
            compare_type: Operator::Eq,
            tolerance: None,
            script: None,
            both_missing: BothMissing::Match,
            allow_correction: false,
            level: self.lists.level,
            variable: None,
        }
    }
}

impl Side {
    pub fn inline(columns: Vec<String>, zone: TimeZone) -> Self {
        Self { query: None, columns, picks: Vec::new(), zone, table: None, reads_text_file: false }
    }

    async fn open(at: &str, list: &List, presumes: bool, context: &Context<'_>) -> Result<Self, Obstacle> {
        let located = |key: &str, obstacle: Obstacle| Obstacle { at: format!("{at}/{key}"), ..obstacle };
        let Some(resource) = &list.resource_id else {
            let columns = list.records.iter().flatten().flat_map(|record| record.keys()).unique().cloned().collect();
            return Ok(Self::inline(columns, context.job.task.zone().clone()));
        };
        let datastore = context.datastore(resource).map_err(|obstacle| located("resourceId", obstacle))?;
        let datastore = if presumes { context.datastores.presuming(&datastore.resource) } else { datastore };
        let key = if list.sql.is_some() {
            "sql"
        } else if list.filter.is_some() {
            "filter"
        } else {
            "table"
        };
        let written = |table: Option<&Table>| {
            let sql = list.sql.as_ref().or(list.filter.as_ref()).map(|sql| context.render(sql, &datastore, table));
            sql.transpose().map_err(|obstacle| located(key, obstacle))
        };
        let (table, sql) = match &list.table {
            Some(name) => {
                let table = context.table(name, &format!("{at}/table"), &datastore).await?;
                let filter = written(Some(&table))?.map(|it| format!(" WHERE {it}"));
                let rows = format!("{}{}", table.sql, filter.unwrap_or_default());
                let sql = format!("SELECT * FROM {rows}");
                (Some((table, rows)), sql)
            }
            None => (None, written(None)?.unwrap_or_default()),
        };
        let shape =
            datastore.shape(&sql, &context.limits).await.map_err(|error| located(key, Obstacle::of("", &error)));
        let Shape { columns, reads_text_file } = shape?;
        let columns =
            table.as_ref().map_or(columns, |(table, _)| table.columns.iter().map(|it| it.name.clone()).collect());
        let zone = datastore.resource.zone().clone();
        Ok(Self { query: Some((datastore, sql)), table, reads_text_file, ..Self::inline(columns, zone) })
    }

    /// Asks a table for no column that is not needed.
    fn narrow(&mut self) {
        let (Some((datastore, sql)), Some((_, rows))) = (&mut self.query, &self.table) else { return };
        let needed = self.picks.iter().copied().sorted().dedup().collect_vec();
        self.columns = needed.iter().map(|column| self.columns[*column].clone()).collect();
        self.picks.iter_mut().for_each(|pick| *pick = needed.partition_point(|column| column < pick));
        *sql = format!(
            "SELECT {} FROM {rows}",
            self.columns.iter().map(|name| datastore.dialect().quote(name)).join(", ")
        );
    }

    pub fn inline_rows(&self, list: &List) -> Batch {
        let mut rows = BatchBuilder::default();
        for record in list.records.iter().flatten() {
            let value = |column| record.get(column).and_then(Option::as_ref).map_or(Value::Null, |it| it.0.clone());
            rows.push(&self.columns.iter().map(value).collect_vec());
        }
        rows.take()
    }
}
