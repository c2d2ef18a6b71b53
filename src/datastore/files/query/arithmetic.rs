//! Keeps arithmetic exact.
//!
//! Left alone, DataFusion lets integers and sums wrap, cuts quotients and averages short, and rounds a float to a
//! decimal to compare them. Operations on decimals fail where they overflow, so integers become decimals.

use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, cast};

use super::super::cell::QUOTIENT_SCALE;
use super::rewrite::{aggregate_call, peers};

/// Arrow gives a quotient, and DataFusion an average, four more places than its operand has.
const DIVIDEND_SCALE: i16 = QUOTIENT_SCALE as i16 - 4;
/// The digits that a sum of ten billion rows gains.
const SUM_HEADROOM: i16 = 10;
const NARROW: i16 = DECIMAL128_MAX_PRECISION as i16;
const WIDE: i16 = DECIMAL256_MAX_PRECISION as i16;

/// The digits that an exact number may have.
#[derive(Clone, Copy)]
struct Size {
    whole: i16,
    scale: i16,
}

impl Size {
    fn of(expr: &Expr, schema: &DFSchema) -> Option<Self> {
        let whole = match expr.get_type(schema).ok()? {
            DataType::Decimal32(digits, scale)
            | DataType::Decimal64(digits, scale)
            | DataType::Decimal128(digits, scale)
            | DataType::Decimal256(digits, scale) => {
                return Some(Self { whole: i16::from(digits) - i16::from(scale), scale: scale.max(0).into() });
            }
            other if !other.is_integer() => return None,
            _ if let Expr::Literal(value, _) = expr => value.to_string().len() as i16,
            DataType::Int64 => 19,
            DataType::UInt64 => 20,
            _ => 10,
        };
        Some(Self { whole, scale: 0 })
    }

    fn digits(self) -> i16 {
        self.whole + self.scale
    }

    fn for_division(self) -> Self {
        Self { scale: self.scale.max(DIVIDEND_SCALE), ..self }
    }

    /// Casts `expr` to this size, in a type that is wide enough for a result of `result_digits`.
    fn apply(self, expr: &mut Expr, result_digits: i16, schema: &DFSchema) {
        let (digits, scale) = (self.digits().clamp(1, WIDE) as u8, self.scale as i8);
        let is_narrow = result_digits.max(self.digits()) <= NARROW;
        convert(
            expr,
            if is_narrow { DataType::Decimal128(digits, scale) } else { DataType::Decimal256(digits, scale) },
            schema,
        );
    }
}

fn convert(expr: &mut Expr, wanted: DataType, schema: &DFSchema) {
    if expr.get_type(schema).is_ok_and(|own| own != wanted) {
        *expr = cast(std::mem::take(expr), wanted);
    }
}

/// Rewrites the top of `expr`, whose operands are exact already.
pub fn make_exact(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    for mut operands in peers(&mut expr) {
        meet_floats(&mut operands, schema);
    }
    if !matches!(&expr, Expr::BinaryExpr(binary) if binary.op.is_numerical_operators()) {
        peers(&mut expr).iter_mut().for_each(|operands| meet_timestamps(operands, schema));
    }
    match &mut expr {
        Expr::BinaryExpr(binary) => widen_operands(binary, schema),
        Expr::Negative(operand) => {
            Size::of(operand, schema).into_iter().for_each(|size| size.apply(operand, 0, schema))
        }
        Expr::Cast(cast) if cast.field.data_type().is_floating() => spell_if_decimal(&mut cast.expr, schema),
        other => widen_aggregate(other, schema),
    }
    restore_integers(expr, schema)
}

fn widen_operands(BinaryExpr { left, op, right }: &mut BinaryExpr, schema: &DFSchema) {
    let (Some(mut one), Some(other)) = (Size::of(left, schema), Size::of(right, schema)) else { return };
    let digits = match op {
        Operator::Plus | Operator::Minus => one.whole.max(other.whole) + one.scale.max(other.scale) + 1,
        Operator::Multiply => one.digits() + other.digits(),
        // Whether a file's column holds integers depends on its cells, so 1 / 2 must not depend on that.
        Operator::Divide => {
            one = one.for_division();
            WIDE
        }
        _ => return,
    };
    one.apply(left, digits, schema);
    other.apply(right, digits, schema);
}

fn widen_aggregate(expr: &mut Expr, schema: &DFSchema) {
    let Some((name, arguments)) = aggregate_call(expr) else { return };
    let [argument] = &mut arguments[..] else { return };
    let Some(size) = Size::of(argument, schema) else { return };
    let size = match name {
        "sum" => size,
        "avg" | "median" => size.for_division(),
        _ => return,
    };
    // A value too large to be summed safely fails in the cast.
    let size = Size { whole: size.whole.min(WIDE - SUM_HEADROOM - size.scale), ..size };
    size.apply(argument, size.digits() + SUM_HEADROOM, schema);
}

/// Beside a float, a decimal becomes the float that is spelt like it.
fn meet_floats(operands: &mut [&mut Expr], schema: &DFSchema) {
    let types = operands.iter().filter_map(|operand| operand.get_type(schema).ok());
    let Some(float) = types.filter(DataType::is_floating).max_by_key(DataType::primitive_width) else { return };
    for operand in operands.iter_mut().filter(|it| it.get_type(schema).is_ok_and(|own| own.is_decimal())) {
        spell_if_decimal(operand, schema);
        convert(operand, float.clone(), schema);
    }
}

/// Text is read as the nearest float, which Arrow's direct cast of a decimal can miss.
fn spell_if_decimal(expr: &mut Expr, schema: &DFSchema) {
    if expr.get_type(schema).is_ok_and(|own| own.is_decimal()) {
        convert(expr, DataType::Utf8, schema);
    }
}

/// Beside a timestamp, a date is its midnight in that zone. DataFusion would count nanoseconds, which end in 2262.
fn meet_timestamps(operands: &mut [&mut Expr], schema: &DFSchema) {
    let zone = operands.iter().find_map(|operand| match operand.get_type(schema) {
        Ok(DataType::Timestamp(_, zone)) => Some(zone),
        _ => None,
    });
    let Some(zone) = zone else { return };
    for operand in operands.iter_mut().filter(|it| it.get_type(schema).is_ok_and(|own| own == DataType::Date32)) {
        convert(operand, DataType::Timestamp(TimeUnit::Microsecond, zone.clone()), schema);
    }
}

/// Where only an integer will do, as in `SUBSTR(code, n + 1)`, a whole decimal is cast back. That cast is checked.
fn restore_integers(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    if !matches!(expr, Expr::ScalarFunction(_) | Expr::BinaryExpr(_)) || expr.get_type(schema).is_ok() {
        return Ok(expr);
    }
    let restored = expr.map_children(|mut operand| {
        if matches!(operand.get_type(schema), Ok(DataType::Decimal128(_, 0) | DataType::Decimal256(_, 0))) {
            convert(&mut operand, DataType::Int64, schema);
        }
        Ok(Transformed::yes(operand))
    });
    Ok(restored?.data)
}
