//! Refuses a query that would treat text as the numbers or dates that it only looks like.

use std::collections::HashMap;

use bigdecimal::ToPrimitive;
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan, Operator, SortExpr, lit};

use super::super::dataset::{Cause, WhyText};
use super::super::error::FileError;
use super::provider::Provider;
use super::rewrite::{aggregate_call, peers};
use crate::value::{parse_number, parse_time};

/// Follows the columns that are text for a reason through a plan, by their names.
#[derive(Default)]
pub struct TextGuard {
    reasons: HashMap<String, WhyText>,
}

fn is_text(expr: &Expr, schema: &DFSchema) -> bool {
    expr.get_type(schema).is_ok_and(|data_type| data_type.is_string())
}

fn is_ordering(operator: Operator) -> bool {
    matches!(operator, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq)
}

fn text_literal(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

fn refuse<T>(message: &str) -> Result<T> {
    Err(FileError::Query(message.to_owned()).into())
}

impl TextGuard {
    /// Checks what a node does besides its expressions, and notes which of its columns come from doubtful text.
    pub fn visit_plan(&mut self, plan: &LogicalPlan, inputs: &DFSchema) -> Result<()> {
        self.expect_no_use_of_broken(plan)?;
        let outputs: &[Expr] = match plan {
            LogicalPlan::TableScan(scan) => {
                let provider = source_as_provider(&scan.source)?;
                let columns = provider.downcast_ref::<Provider>().into_iter().flat_map(|it| &it.dataset.columns);
                for (column, field) in columns.zip(provider.schema().fields()) {
                    self.reasons.extend(column.why_text.clone().map(|why| (field.name().clone(), why)));
                }
                &[]
            }
            LogicalPlan::Sort(sort) => return self.check_order(&sort.expr, inputs),
            LogicalPlan::Join(join) => {
                let mut keys = join.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
                return keys.try_for_each(|mut equality| self.check(&mut equality, inputs));
            }
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                self.check_order(distinct.sort_expr.as_deref().unwrap_or_default(), inputs)?;
                &distinct.select_expr
            }
            LogicalPlan::Projection(projection) => &projection.expr,
            LogicalPlan::Aggregate(groups) => &[&groups.group_expr[..], &groups.aggr_expr].concat(),
            LogicalPlan::Window(window) => &window.window_expr,
            _ => &[],
        };
        for output in outputs {
            let reason = self.reason(output, inputs).cloned();
            self.reasons.extend(reason.map(|reason| (output.qualified_name().1, reason)));
        }
        Ok(())
    }

    fn expect_no_use_of_broken(&self, plan: &LogicalPlan) -> Result<()> {
        let only_shows = |expr: &Expr| {
            matches!(plan, LogicalPlan::Projection(_)) && matches!(expr.clone().unalias(), Expr::Column(_))
        };
        if !self.reasons.values().any(|why| why.cause == Cause::Broken) {
            return Ok(());
        }
        let expressions = plan.expressions();
        let used = expressions.iter().filter(|expr| !only_shows(expr)).flat_map(Expr::column_refs);
        let broken = used.filter_map(|column| self.reasons.get(&column.name)).filter(|why| why.cause == Cause::Broken);
        broken.map(|why| &why.message).min().map_or(Ok(()), |message| refuse(message))
    }

    /// The first column of `plan` that is text which must not be compared, and why.
    pub fn doubtful_column(&self, plan: &LogicalPlan) -> Option<(usize, String)> {
        let mut texts = plan.schema().fields().iter().enumerate().filter(|(_, field)| field.data_type().is_string());
        texts.find_map(|(column, field)| {
            let why =
                self.reasons.get(field.name()).filter(|why| matches!(why.cause, Cause::DecimalMark | Cause::Broken))?;
            Some((column, why.message.clone()))
        })
    }

    /// A union of text and numbers is text.
    pub fn check_union(&mut self, union: &LogicalPlan) -> Result<()> {
        for (index, output) in union.schema().fields().iter().enumerate() {
            let inputs = union.inputs();
            let fields = inputs.iter().filter_map(|input| input.schema().fields().get(index));
            let (texts, others): (Vec<_>, Vec<_>) = fields.partition(|field| field.data_type().is_string());
            let Some(reason) = texts.iter().find_map(|field| self.reasons.get(field.name())).cloned() else { continue };
            if others.iter().any(|field| !field.data_type().is_null()) {
                return refuse(&reason.message);
            }
            self.reasons.insert(output.name().clone(), reason);
        }
        Ok(())
    }

    /// Checks the top of `expr`. Beside a number, a number in quotes is made one.
    pub fn check(&self, expr: &mut Expr, schema: &DFSchema) -> Result<()> {
        let orders = match &*expr {
            Expr::BinaryExpr(binary) => is_ordering(binary.op),
            Expr::Between(_) => true,
            Expr::ScalarFunction(call) => matches!(call.name(), "greatest" | "least"),
            Expr::InSubquery(within) => {
                return self
                    .check(&mut (*within.expr).clone().eq(Expr::ScalarSubquery(within.subquery.clone())), schema);
            }
            Expr::SetComparison(set) => {
                let values = Expr::ScalarSubquery(set.subquery.clone());
                return self
                    .check(&mut datafusion::logical_expr::binary_expr(*set.expr.clone(), set.op, values), schema);
            }
            Expr::AggregateFunction(call) => self.check_order(&call.params.order_by, schema).map(|()| false)?,
            Expr::WindowFunction(call) => self.check_order(&call.params.order_by, schema).map(|()| false)?,
            _ => false,
        };
        if let Some(("min" | "max", arguments)) = aggregate_call(expr) {
            arguments.iter().try_for_each(|argument| self.expect_orderable(argument, schema))?;
        }
        for mut operands in peers(expr) {
            if orders {
                operands.iter().try_for_each(|operand| self.expect_orderable(operand, schema))?;
            }
            self.check_peers(&mut operands, schema)?;
        }
        Ok(())
    }

    fn check_peers(&self, operands: &mut [&mut Expr], schema: &DFSchema) -> Result<()> {
        let types: Vec<DataType> = operands.iter().filter_map(|operand| operand.get_type(schema).ok()).collect();
        let has_number = types.iter().any(DataType::is_numeric);
        let has_other_type = types.iter().any(|data_type| !data_type.is_string() && !data_type.is_null());
        let has_date_in_quotes = operands.iter().any(|operand| text_literal(operand).and_then(parse_time).is_some());
        for operand in operands.iter_mut().filter(|operand| is_text(operand, schema)) {
            match (self.reason(operand, schema), text_literal(operand)) {
                (Some(why), _) if has_other_type || has_date_in_quotes && why.cause == Cause::Ambiguity => {
                    return refuse(&why.message);
                }
                (_, Some(text)) if has_number => **operand = number_literal(text).unwrap_or_else(|| operand.clone()),
                _ if has_number => {
                    let name =
                        operand.try_as_col().map_or_else(|| operand.schema_name().to_string(), |it| it.name.clone());
                    return refuse(&format!("`{name}` is text, and is used with a number: CAST one of them"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_order(&self, keys: &[SortExpr], schema: &DFSchema) -> Result<()> {
        keys.iter().try_for_each(|key| self.expect_orderable(&key.expr, schema))
    }

    fn expect_orderable(&self, expr: &Expr, schema: &DFSchema) -> Result<()> {
        self.reason(expr, schema).filter(|why| why.cause != Cause::Codes).map_or(Ok(()), |why| refuse(&why.message))
    }

    /// Why `expr` is text, if it is made from a column that has such a reason.
    fn reason(&self, expr: &Expr, schema: &DFSchema) -> Option<&WhyText> {
        let mut found: Vec<&WhyText> = Vec::new();
        let search = |part: &Expr| {
            if self.reasons.is_empty() || !is_text(part, schema) {
                return Ok(TreeNodeRecursion::Jump);
            }
            found.extend(match part {
                Expr::Column(column) | Expr::OuterReferenceColumn(_, column) => self.reasons.get(&column.name),
                Expr::ScalarSubquery(inner) => {
                    inner.subquery.schema().fields().first().and_then(|field| self.reasons.get(field.name()))
                }
                _ => None,
            });
            Ok(TreeNodeRecursion::Continue)
        };
        expr.apply(search).ok()?;
        found.into_iter().min_by_key(|why| why.cause == Cause::Codes)
    }
}

/// DataFusion would round `'1.005'` to the places of whatever it is compared with.
fn number_literal(text: &str) -> Option<Expr> {
    let number = parse_number(text)?;
    let (digits, scale) = number.with_scale(number.fractional_digit_count().max(0)).into_bigint_and_scale();
    let precision = u8::try_from(digits.magnitude().to_string().len().max(scale as usize)).ok()?;
    let value = ScalarValue::Decimal128(Some(digits.to_i128()?), precision, scale as i8);
    (precision <= DECIMAL128_MAX_PRECISION).then(|| lit(value))
}
