//! Holds back the functions that can make gigabytes of text from a few bytes, which no memory pool would see in time.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::{DFSchema, Result, ScalarValue, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, cast,
};

/// What one call may add to the text of one batch of rows.
const MOST_GROWTH: usize = 128 << 20;
const LONG_TEXT: usize = 4 << 10;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded(Arc<ScalarUDF>);

pub fn bound(expr: &mut Expr, schema: &DFSchema) {
    if let Expr::ScalarFunction(call) = expr
        && matches!(call.name(), "repeat" | "lpad" | "rpad" | "replace" | "regexp_replace")
    {
        call.func = Arc::new(Bounded(call.func.clone()).into());
    }
    // Views share their text, so a long one is not copied for each row that it is joined to.
    let may_be_long = match &*expr {
        Expr::Literal(ScalarValue::Utf8(Some(text)), _) => text.len() > LONG_TEXT,
        Expr::Column(column) => column.name.starts_with("string_agg("),
        _ => false,
    };
    if may_be_long && matches!(expr.get_type(schema), Ok(DataType::Utf8 | DataType::LargeUtf8)) {
        *expr = cast(std::mem::take(expr), DataType::Utf8View);
    }
}

fn text(argument: Option<&ColumnarValue>, row: usize) -> &str {
    let found = argument.and_then(|argument| match argument {
        ColumnarValue::Scalar(scalar) => scalar.try_as_str().flatten(),
        ColumnarValue::Array(array) if array.is_null(row) => None,
        ColumnarValue::Array(array) => (array.as_string_view_opt().map(|texts| texts.value(row)))
            .or_else(|| array.as_string_opt::<i32>().map(|texts| texts.value(row)))
            .or_else(|| array.as_string_opt::<i64>().map(|texts| texts.value(row))),
    });
    found.unwrap_or_default()
}

fn count(argument: Option<&ColumnarValue>, row: usize) -> usize {
    let found = argument.and_then(|argument| match argument {
        ColumnarValue::Scalar(ScalarValue::Int64(count)) => *count,
        ColumnarValue::Array(array) if array.is_valid(row) => Some(array.as_primitive_opt::<Int64Type>()?.value(row)),
        _ => None,
    });
    found.and_then(|count| count.try_into().ok()).unwrap_or_default()
}

impl Bounded {
    /// About the most that a call adds to one row.
    fn growth(&self, arguments: &[ColumnarValue], row: usize) -> usize {
        let [first, second, third, flags] = [0, 1, 2, 3].map(|index| text(arguments.get(index), row));
        match self.name() {
            "repeat" => first.len().saturating_mul(count(arguments.get(1), row)),
            "replace" if third.len() <= second.len() => 0,
            "replace" => first.matches(second).count().saturating_mul(third.len() - second.len()),
            "regexp_replace" if flags.contains('g') => (first.len() + 1).saturating_mul(third.len()),
            "regexp_replace" => {
                third.len().saturating_add(first.len().saturating_mul(third.matches(['\\', '$']).count()))
            }
            _ => count(arguments.get(1), row),
        }
    }
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.0.return_field_from_args(arguments)
    }

    /// Worked out while planning, one long value would pass, and then be copied for each row.
    fn should_evaluate_const(&self, _: &[&ScalarValue]) -> bool {
        false
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let fits = |sum: usize, row| sum.checked_add(self.growth(&call.args, row)).filter(|sum| *sum <= MOST_GROWTH);
        if (0..call.number_rows).try_fold(0, fits).is_none() {
            return exec_err!("`{}` would make more than {} MiB of text at once", self.name(), MOST_GROWTH >> 20);
        }
        self.0.invoke_with_args(call)
    }
}
