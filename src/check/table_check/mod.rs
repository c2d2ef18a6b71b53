//! The twelve rules, as SQL that gives the same verdict on every engine.

mod comparable;
mod condition;

use std::sync::Arc;

use futures::future::join_all;
use itertools::Itertools;

pub use self::comparable::type_of;
use self::condition::{Conditions, Test};
use super::ask::{Ask, Wanted};
use super::judge::{Judge, RowRule, WrongRows};
use super::prepared::{Context, Obstacle, Plan};
use crate::datastore::{Column, Datastore, Table};
use crate::definition::{Rule, RuleType, Scalar, TableCheck, Trimmed};
use crate::sql::Dialect;
use crate::sql::fuse::{Aggregate, Measure};
use crate::sql::shareable::is_plain_condition;
use crate::value::{Duration, Value};

pub async fn plan(task: &TableCheck, context: &Context<'_>) -> Vec<Result<Plan, Obstacle>> {
    let found = async {
        let datastore = context.datastore(&task.resource_id)?;
        Ok::<_, Obstacle>((context.table(&task.table, "/table", &datastore).await?, datastore))
    };
    let found = found.await;
    let plans = task.checks.iter().enumerate().map(async |(index, rule)| {
        let (table, datastore) = found.as_ref().map_err(Clone::clone)?;
        let filters =
            task.filter.iter().chain(&rule.filter).map(|filter| context.render(filter, datastore, Some(table)));
        let filter = all_of(filters.collect::<Result<_, _>>()?);
        Planner { task, rule, at: format!("/checks/{index}"), table, datastore, filter, context }.plan().await
    });
    join_all(plans).await
}

fn all_of(mut conditions: Vec<String>) -> Option<String> {
    if conditions.len() > 1 { Some(format!("({})", conditions.join(") AND ("))) } else { conditions.pop() }
}

/// All rows, and those that a NULL puts out of scope. Counting the few is cheaper, and NOT_NULL often does it anyway.
fn scope_counts(columns: impl Iterator<Item = impl std::fmt::Display>) -> Vec<Aggregate> {
    let nulls = columns.map(|column| format!("{column} IS NULL")).join(" OR ");
    [Aggregate::new("COUNT", "*")]
        .into_iter()
        .chain((!nulls.is_empty()).then(|| Aggregate::count_where(nulls)))
        .collect()
}

/// Plans one rule.
struct Planner<'a> {
    task: &'a TableCheck,
    rule: &'a Rule,
    at: String,
    table: &'a Table,
    datastore: &'a Arc<Datastore>,
    /// The task's filter and the rule's.
    filter: Option<String>,
    context: &'a Context<'a>,
}

impl Planner<'_> {
    async fn plan(&self) -> Result<Plan, Obstacle> {
        let Self { rule, context, .. } = self;
        let conditions = self.conditions();
        let bound = |value: &Option<Scalar>| value.as_ref().map(|value| context.value(value)).transpose();
        let bounds = || Ok::<_, Obstacle>([bound(&rule.expectation.min_value)?, bound(&rule.expectation.max_value)?]);
        let test = match rule.rule_type {
            RuleType::NotNull => conditions.not_null(self.column()?),
            RuleType::Range => conditions.range(self.column()?, bounds()?)?,
            RuleType::Length => conditions.length(self.column()?, bounds()?)?,
            RuleType::Pattern => conditions.pattern(self.column()?, rule.pattern.as_deref().unwrap_or_default())?,
            RuleType::AcceptedValues => {
                let values: Vec<Value> =
                    rule.values.iter().map(|value| context.value(value)).collect::<Result<_, _>>()?;
                conditions.accepted(self.column()?, &values)?
            }
            RuleType::Expression => conditions.expression(&self.render(rule.sql.as_ref())?),
            RuleType::References => self.references().await?,
            RuleType::Unique => return self.unique(),
            RuleType::RowCount => return context.compare(self.aggregation("COUNT(*)"), &rule.expectation),
            RuleType::Metric => {
                return context.compare(self.aggregation(&self.render(rule.aggregation.as_ref())?), &rule.expectation);
            }
            RuleType::Freshness => return self.freshness(),
            RuleType::Schema => {
                let missing =
                    rule.columns.iter().filter_map(|name| self.table.column(name).err()).map(|error| error.to_string());
                return Ok(Plan { asks: Vec::new(), judge: Judge::Schema { missing: missing.collect() } });
            }
        };
        Ok(self.row_test(test))
    }

    fn conditions(&self) -> Conditions<'_> {
        Conditions { dialect: self.datastore.dialect(), zone: self.datastore.resource.zone(), at: &self.at }
    }

    fn render(&self, sql: Option<&Trimmed>) -> Result<String, Obstacle> {
        self.context.render(sql.map_or("", |sql| sql), self.datastore, Some(self.table))
    }

    fn column_of<'t>(&self, table: &'t Table, name: &str, key: &str) -> Result<&'t Column, Obstacle> {
        table.column(name).map_err(|error| Obstacle::error(format!("{}/{key}", self.at), error))
    }

    fn column(&self) -> Result<&Column, Obstacle> {
        self.column_of(self.table, self.rule.column.as_deref().unwrap_or_default(), "column")
    }

    fn aggregation(&self, aggregation: &str) -> Ask {
        Ask::aggregation(self.datastore, &self.table.sql, self.filter.as_deref(), aggregation)
    }

    /// `table WHERE` the filters and `condition`.
    fn rows_where(&self, condition: &str) -> String {
        let conditions = self.filter.iter().cloned().chain([condition.to_owned()]).collect();
        format!("{} WHERE {}", self.table.sql, all_of(conditions).unwrap_or_default())
    }

    /// Counts, in a shared scan if the filter allows one.
    fn counts(&self, counts: Vec<Aggregate>) -> Ask {
        let measures =
            counts.into_iter().map(|count| Measure::of(&self.table.sql, self.filter.as_deref(), count)).collect();
        let ask = Ask::measures(self.datastore, measures);
        let can_share = self.filter.as_ref().is_none_or(|filter| is_plain_condition(filter, self.datastore.dialect()));
        if can_share { ask } else { Ask { measures: Vec::new(), ..ask } }
    }

    fn row_test(&self, test: Test) -> Plan {
        let rows = self.rows_where(&test.breach);
        let scope = scope_counts(test.scope.iter());
        let shown = self.shown_columns(test.spelling_of.as_deref());
        let asks = if test.reads_only_its_row {
            let broken = Aggregate { few_values_in: test.few_values_in, ..Aggregate::count_where(test.breach) };
            vec![self.counts([vec![broken], scope].concat())]
        } else {
            vec![
                Ask::alone(self.datastore, format!("SELECT COUNT(*) FROM {rows}"), Wanted::OnlyRow),
                self.counts(scope),
            ]
        };
        self.row_rule(asks, test.description, format!("SELECT {shown} FROM {rows}"))
    }

    fn shown_columns(&self, spelling_of: Option<&str>) -> String {
        let dialect = self.datastore.dialect();
        let tested = self.table.columns.iter().find(|column| Some(&*column.name) == spelling_of);
        let Some(Column { name: tested, as_written: Some(written), .. }) = tested else { return "*".to_owned() };
        let show = |Column { name, .. }: &Column| match dialect.quote(name) {
            quoted if name == tested => format!("{} AS {quoted}", dialect.quote(written)),
            quoted => quoted,
        };
        self.table.columns.iter().map(show).join(", ")
    }

    fn row_rule(&self, asks: Vec<Ask>, breach: String, wrong_rows: String) -> Plan {
        let rule = RowRule {
            breach,
            coverage: self.rule.coverage(),
            allow_empty: self.rule.allow_empty.unwrap_or(self.task.allow_empty),
            anomaly_description: self.rule.anomaly_description.as_deref().map(Into::into),
            wrong_rows: WrongRows { datastore: self.datastore.clone(), sql: wrong_rows, takes_limit: true },
        };
        Plan { asks, judge: Judge::Rule(rule) }
    }

    async fn references(&self) -> Result<Test, Obstacle> {
        let to = self.rule.to.as_ref().ok_or_else(|| Obstacle::error("", "the rule needs `to`"))?;
        let parent = self.context.table(&to.table, &format!("{}/to/table", self.at), self.datastore).await?;
        let key = self.column_of(&parent, &to.column, "to/column")?;
        self.conditions().references((self.table, self.column()?), (&parent, key), &to.table)
    }

    fn unique(&self) -> Result<Plan, Obstacle> {
        let dialect = self.datastore.dialect();
        let columns: Vec<&Column> =
            self.rule.columns.iter().map(|name| self.column_of(self.table, name, "columns")).try_collect()?;
        let present = columns.iter().map(|it| self.conditions().is_present(it, &dialect.quote(&it.name))).join(" AND ");
        let keys = columns
            .iter()
            .map(|column| self.conditions().key(column, &dialect.quote(&column.name)))
            .unique()
            .join(", ");
        let rows = self.rows_where(&present);

        // MySQL would keep the groups in a table on disk, which is several times slower than sorting. But it sorts
        // bytes by their first kilobyte only.
        let sorts = dialect == Dialect::MySql && columns.iter().all(|column| !column.compares_exactly);
        let hint = if sorts { "SQL_BIG_RESULT " } else { "" };
        let repeated =
            format!("SELECT {hint}COUNT(*) AS tallyline_rows FROM {rows} GROUP BY {keys} HAVING COUNT(*) > 1");
        let beyond_first =
            format!("SELECT COALESCE(SUM(tallyline_rows - 1), 0) FROM ({repeated}) AS tallyline_repeated");
        let asks = vec![
            Ask::alone(self.datastore, beyond_first, Wanted::OnlyRow),
            self.counts(scope_counts(columns.iter().map(|column| dialect.quote(&column.name)))),
        ];

        let all = self.table.columns.iter().map(|column| dialect.quote(&column.name)).join(", ");
        let numbered = format!("SELECT {all}, ROW_NUMBER() OVER (PARTITION BY {keys}) AS tallyline_nth FROM {rows}");
        let wrong_rows = format!("SELECT {all} FROM ({numbered}) AS tallyline_numbered WHERE tallyline_nth > 1");
        Ok(self.row_rule(
            asks,
            format!("`{}` repeats another row", columns.iter().map(|column| &column.name).join("`, `")),
            wrong_rows,
        ))
    }

    fn freshness(&self) -> Result<Plan, Obstacle> {
        let column = self.column()?;
        self.conditions().refuse_spoilt(column)?;
        let newest = self.aggregation(&format!("MAX({})", self.datastore.dialect().quote(&column.name)));
        let max_age = self.rule.max_age.as_deref().copied().unwrap_or(Duration::seconds(0));
        Ok(Plan {
            asks: vec![newest],
            judge: Judge::Freshness { max_age, zone: self.datastore.resource.zone().clone() },
        })
    }
}
