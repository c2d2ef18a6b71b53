//! What a task refers to, whatever its kind: resources, tables, SQL and variables.

use std::collections::BTreeSet;

use super::{AggregateSide, Body, Checklist, Expectation, Level, Resources, Scalar, Task, Trimmed};
use crate::schedule::Period;
use crate::sql::gate::Role;
use crate::sql::variable::{self, Origin, Reference};
use crate::sql::{Dialect, SqlError};
use crate::value::Value;

#[derive(Debug)]
pub struct Usage<'a> {
    /// A JSON pointer from the task's `spec`.
    pub at: String,
    pub used: Used<'a>,
}

#[derive(Debug, Clone, Copy)]
pub enum Used<'a> {
    Resource(&'a str),
    Table {
        resource: &'a str,
        name: &'a str,
    },
    Sql {
        resource: &'a str,
        role: Role,
        text: &'a str,
    },
    /// A value that may hold variables.
    Text(&'a str),
}

/// What the checks of every kind have in common.
#[derive(Debug)]
pub struct CheckHead<'a> {
    /// A JSON pointer from the task's `spec`.
    pub at: String,
    pub name: &'a str,
    pub level: Level,
    pub variable: Option<&'a str>,
    pub expectation: Option<&'a Expectation>,
}

#[derive(Default)]
struct Usages<'a> {
    found: Vec<Usage<'a>>,
    /// The resource that the next tables and SQL belong to.
    resource: &'a str,
}

impl<'a> Usages<'a> {
    fn add(&mut self, parent: &str, key: &str, used: Used<'a>) {
        self.found.push(Usage { at: format!("{parent}/{key}"), used });
    }

    fn resource(&mut self, parent: &str, name: &'a str) {
        self.resource = name;
        self.add(parent, "resourceId", Used::Resource(name));
    }

    fn table(&mut self, parent: &str, name: &'a str) {
        self.add(parent, "table", Used::Table { resource: self.resource, name });
    }

    fn sql(&mut self, parent: &str, key: &str, role: Role, text: Option<&'a Trimmed>) {
        if let Some(text) = text {
            self.add(parent, key, Used::Sql { resource: self.resource, role, text });
        }
    }

    fn value(&mut self, parent: &str, key: &str, value: &'a Scalar) {
        if let Value::Text(text) = &value.0 {
            self.add(parent, key, Used::Text(text));
        }
    }

    fn side(&mut self, parent: &str, side: &'a AggregateSide) {
        self.resource(parent, &side.resource_id);
        self.table(parent, &side.table);
        self.sql(parent, "aggregation", Role::Aggregation, Some(&side.aggregation));
        self.sql(parent, "filter", Role::Expression, side.filter.as_ref());
    }

    fn checklist(&mut self, task: &'a Checklist) {
        for (at, list) in task.lists.iter().flat_map(|lists| lists.sides()) {
            let Some(resource) = &list.resource_id else { continue };
            self.resource(at, resource);
            list.table.iter().for_each(|table| self.table(at, table));
            self.sql(at, "filter", Role::Expression, list.filter.as_ref());
            self.sql(at, "sql", Role::Query, list.sql.as_ref());
        }
        for (index, check) in task.checks.iter().enumerate() {
            for (key, operand) in check.operands() {
                let at = format!("/checks/{index}/{key}");
                operand.value.iter().for_each(|value| self.value(&at, "value", value));
                if let Some(resource) = &operand.resource_id {
                    self.resource(&at, resource);
                    self.sql(&at, "sql", Role::Query, operand.sql.as_ref());
                }
            }
        }
    }
}

impl Task {
    pub fn check_heads(&self) -> Vec<CheckHead<'_>> {
        let head = |index: usize, name, level, variable: Option<_>, expectation| CheckHead {
            at: format!("/checks/{index}"),
            name,
            level,
            variable,
            expectation,
        };
        match &self.body {
            Body::DataCheck(task) => (task.checks.iter().enumerate())
                .map(|(index, check)| {
                    head(index, &*check.name, check.level, check.variable.as_deref(), Some(&check.expectation))
                })
                .collect(),
            Body::TableCheck(task) => (task.checks.iter().enumerate())
                .map(|(index, rule)| {
                    head(index, rule.name(), rule.level, rule.variable.as_deref(), Some(&rule.expectation))
                })
                .collect(),
            Body::Checklist(task) => (task.checks.iter().enumerate())
                .map(|(index, check)| head(index, &*check.name, check.level, check.variable.as_deref(), None))
                .collect(),
            Body::AggregationComparison(task) => {
                vec![CheckHead {
                    at: String::new(),
                    name: self.name(),
                    level: task.level,
                    variable: None,
                    expectation: None,
                }]
            }
        }
    }

    pub fn usages(&self) -> Vec<Usage<'_>> {
        let mut usages = Usages::default();
        match &self.body {
            Body::DataCheck(task) => {
                usages.resource("", &task.resource_id);
                for (index, check) in task.checks.iter().enumerate() {
                    usages.sql(&format!("/checks/{index}"), "sql", Role::Query, Some(&check.sql));
                }
            }
            Body::TableCheck(task) => {
                usages.resource("", &task.resource_id);
                usages.table("", &task.table);
                usages.sql("", "filter", Role::Expression, task.filter.as_ref());
                for (index, rule) in task.checks.iter().enumerate() {
                    let at = format!("/checks/{index}");
                    usages.sql(&at, "filter", Role::Expression, rule.filter.as_ref());
                    usages.sql(&at, "sql", Role::Expression, rule.sql.as_ref());
                    usages.sql(&at, "aggregation", Role::Aggregation, rule.aggregation.as_ref());
                    rule.to.iter().for_each(|parent| usages.table(&format!("{at}/to"), &parent.table));
                    rule.values.iter().for_each(|value| usages.value(&at, "values", value));
                }
            }
            Body::AggregationComparison(task) => {
                usages.side("/target", &task.target);
                usages.side("/reference", &task.reference);
            }
            Body::Checklist(task) => usages.checklist(task),
        }
        for check in self.check_heads() {
            for (key, value) in check.expectation.into_iter().flat_map(Expectation::values) {
                usages.value(&check.at, key, value);
            }
        }
        usages.found
    }

    pub fn resource_names(&self) -> BTreeSet<&str> {
        self.usages()
            .into_iter()
            .filter_map(|usage| if let Used::Resource(name) = usage.used { Some(name) } else { None })
            .collect()
    }

    /// Every variable that a valid task uses.
    pub fn references(&self, resources: &Resources) -> Vec<Reference> {
        let dialect = |name: &str| resources.get(name).map(|resource| resource.dialect());
        self.usages().iter().flat_map(|usage| usage.used.references(&dialect).unwrap_or_default()).collect()
    }

    /// The tasks whose exported variables it reads.
    pub fn upstream(&self, resources: &Resources) -> BTreeSet<String> {
        let task =
            |reference: Reference| if let Origin::Exported { task, .. } = reference.origin { Some(task) } else { None };
        self.references(resources).into_iter().filter_map(task).collect()
    }

    /// After an outage, the task runs once for each of these that was missed.
    pub fn catch_up_period(&self, resources: &Resources) -> Option<Period> {
        let uses_date = || self.references(resources).iter().any(|reference| reference.origin == Origin::RunDate);
        self.settings.period.or_else(|| uses_date().then_some(Period::Day))
    }
}

impl Used<'_> {
    pub(super) fn references(&self, dialect_of: &dyn Fn(&str) -> Option<Dialect>) -> Result<Vec<Reference>, SqlError> {
        match *self {
            Self::Resource(_) => Ok(Vec::new()),
            Self::Table { name: text, .. } | Self::Text(text) => Ok(variable::references_in_text(text)?),
            Self::Sql { resource, text, .. } => {
                dialect_of(resource).map_or(Ok(Vec::new()), |dialect| variable::references_in_sql(text, dialect))
            }
        }
    }
}
