//! A DataCheck: users' SQL, against an expected value.

use super::ask::{Ask, Wanted};
use super::judge::{Judge, WrongRows};
use super::prepared::{Context, Obstacle, Plan};
use crate::definition::{CheckType, DataCheck, SqlCheck};
use crate::sql::shareable;

pub fn plan(task: &DataCheck, context: &Context) -> Vec<Result<Plan, Obstacle>> {
    task.checks.iter().map(|check| plan_check(check, &task.resource_id, context)).collect()
}

fn plan_check(check: &SqlCheck, resource: &str, context: &Context) -> Result<Plan, Obstacle> {
    let datastore = context.datastore(resource)?;
    let sql = context.render(&check.sql, &datastore, None)?;
    let ask = |wanted| Ask::alone(&datastore, sql.clone(), wanted);
    let ask = match check.check_type {
        CheckType::Normal => Ask {
            measures: shareable::query(&sql, datastore.dialect()).into_iter().collect(),
            ..ask(Wanted::FirstValue)
        },
        CheckType::Count => ask(Wanted::RowCount),
        CheckType::Exists => ask(Wanted::AnyRow),
        CheckType::Empty => {
            let asks = vec![ask(Wanted::RowCount)];
            return Ok(Plan { asks, judge: Judge::NoRows(WrongRows { datastore, sql, takes_limit: false }) });
        }
    };
    context.compare(ask, &check.expectation)
}
