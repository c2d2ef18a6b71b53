//! An AggregationComparison: two aggregates, from one datastore or two.

use std::sync::Arc;

use super::ask::{Ask, Wanted};
use super::expected::Expected;
use super::judge::Judge;
use super::prepared::{Context, Obstacle, Plan};
use crate::definition::{AggregateSide, AggregationComparison};

pub async fn plan(task: &AggregationComparison, context: &Context<'_>) -> Result<Plan, Obstacle> {
    let (target, reference) =
        tokio::join!(side(&task.target, "/target", context), side(&task.reference, "/reference", context));
    let (target, reference) = (target?, reference?);
    let expected = Expected::between_sides(task, target.datastore.resource.zone(), reference.datastore.resource.zone());
    let asks = if Arc::ptr_eq(&target.datastore, &reference.datastore) {
        vec![in_one_snapshot(target, reference)]
    } else {
        vec![target, reference]
    };
    Ok(Plan { asks, judge: Judge::Pair(expected) })
}

async fn side(side: &AggregateSide, at: &str, context: &Context<'_>) -> Result<Ask, Obstacle> {
    let datastore = context.datastore(&side.resource_id)?;
    let table = context.table(&side.table, &format!("{at}/table"), &datastore).await?;
    let render = |sql: &str| context.render(sql, &datastore, Some(&table));
    let filter = side.filter.as_deref().map(render).transpose()?;
    let ask = Ask::aggregation(&datastore, &table.sql, filter.as_deref(), &render(&side.aggregation)?);
    Ok(Ask { at: at.to_owned(), ..ask })
}

/// One statement for both sides, so that a write between them can't make equal totals differ.
fn in_one_snapshot(target: Ask, reference: Ask) -> Ask {
    let dialect = target.datastore.dialect();
    let sql = format!(
        "SELECT * FROM ({}) AS tallyline_target CROSS JOIN ({}) AS tallyline_reference",
        target.sql, reference.sql
    );
    let measures = match (&target.measures[..], &reference.measures[..]) {
        ([a], [b])
            if a.from == b.from
                && (a.filter == b.filter || (a.filter_can_move(dialect) && b.filter_can_move(dialect))) =>
        {
            vec![a.clone(), b.clone()]
        }
        _ => Vec::new(),
    };
    let both = Ask::alone(&target.datastore, sql, Wanted::OnlyRow);
    Ask { measures, sides: vec![target, reference], ..both }
}
