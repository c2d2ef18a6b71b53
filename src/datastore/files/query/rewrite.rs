//! Walks a plan from its tables up, so that each expression is made exact and checked with its final types.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::{NamePreserver, coerce_plan_expr_for_schema};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;

use super::text_guard::TextGuard;
use super::{arithmetic, growth};

pub fn make_exact(plan: LogicalPlan, guard: &mut TextGuard) -> Result<LogicalPlan> {
    rewrite_plan(plan, &DFSchema::empty(), guard)
}

/// `outer` has the columns of the queries around a subquery.
fn rewrite_plan(plan: LogicalPlan, outer: &DFSchema, guard: &mut TextGuard) -> Result<LogicalPlan> {
    let plan = plan.map_children(|input| rewrite_plan(input, outer, guard).map(Transformed::yes))?.data;
    let mut schema = merge_schema(&plan.inputs());
    schema.merge(outer);
    let plan = match plan {
        LogicalPlan::Limit(_) => plan,
        // Its type is the common one of its inputs, which may have changed.
        LogicalPlan::Union(_) => {
            guard.check_union(&plan)?;
            TypeCoercion::new().analyze(plan, &ConfigOptions::default())?
        }
        LogicalPlan::RecursiveQuery(mut query) => {
            let step = Arc::unwrap_or_clone(query.recursive_term);
            query.recursive_term = Arc::new(coerce_plan_expr_for_schema(step, query.static_term.schema())?);
            LogicalPlan::RecursiveQuery(query)
        }
        _ => {
            let names = NamePreserver::new(&plan);
            let mut rewrite = |expr: Expr| {
                let name = names.save(&expr);
                let expr = expr.transform_up(|expr| rewrite_expr(expr, &schema, outer, guard).map(Transformed::yes))?;
                Ok(expr.update_data(|expr| name.restore(expr)))
            };
            let plan = plan.map_expressions(|expr| match expr {
                Expr::GroupingSet(_) => expr.map_children(&mut rewrite),
                _ => rewrite(expr),
            });
            plan?.data.recompute_schema()?
        }
    };
    guard.visit_plan(&plan, &schema)?;
    Ok(plan)
}

fn rewrite_expr(mut expr: Expr, schema: &DFSchema, outer: &DFSchema, guard: &mut TextGuard) -> Result<Expr> {
    if let Some(Subquery { subquery, outer_ref_columns, .. }) = subquery_of(&mut expr) {
        *subquery = Arc::new(rewrite_plan((**subquery).clone(), schema, guard)?);
        *outer_ref_columns = subquery.all_out_ref_exprs();
    }
    if let Expr::OuterReferenceColumn(field, column) = &mut expr
        && let Ok((_, now)) = outer.qualified_field_from_column(column)
    {
        *field = now.clone();
    }
    guard.check(&mut expr, schema)?;
    growth::bound(&mut expr, schema)?;
    arithmetic::make_exact(expr, schema)
}

fn subquery_of(expr: &mut Expr) -> Option<&mut Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::Exists(exists) => Some(&mut exists.subquery),
        Expr::InSubquery(within) => Some(&mut within.subquery),
        Expr::SetComparison(comparison) => Some(&mut comparison.subquery),
        _ => None,
    }
}

/// The sets of operands in `expr` that DataFusion would bring to one type.
pub fn peers(expr: &mut Expr) -> Vec<Vec<&mut Expr>> {
    match expr {
        Expr::BinaryExpr(binary) if binary.op.supports_propagation() || binary.op.is_numerical_operators() => {
            vec![vec![&mut binary.left, &mut binary.right]]
        }
        Expr::Between(between) => vec![vec![&mut between.expr, &mut between.low, &mut between.high]],
        Expr::InList(within) => vec![std::iter::once(&mut *within.expr).chain(&mut within.list).collect()],
        Expr::Case(case) => {
            let (tests, results): (Vec<_>, Vec<_>) =
                case.when_then_expr.iter_mut().map(|(test, result)| (&mut **test, &mut **result)).unzip();
            let tested = case.expr.as_deref_mut().map(|tested| std::iter::once(tested).chain(tests).collect());
            tested.into_iter().chain([results.into_iter().chain(case.else_expr.as_deref_mut()).collect()]).collect()
        }
        Expr::ScalarFunction(call) if matches!(call.name(), "coalesce" | "nvl" | "nullif" | "greatest" | "least") => {
            vec![call.args.iter_mut().collect()]
        }
        _ => Vec::new(),
    }
}

/// The name and arguments of a call of an aggregate, over a group or a window.
pub fn aggregate_call(expr: &mut Expr) -> Option<(&str, &mut Vec<Expr>)> {
    match expr {
        Expr::AggregateFunction(call) => Some((call.func.name(), &mut call.params.args)),
        Expr::WindowFunction(call) => Some((call.fun.name(), &mut call.params.args)),
        _ => None,
    }
}
