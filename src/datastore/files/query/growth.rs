//! Holds back the functions that can make gigabytes of text from a few bytes, which no memory pool would see in time.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::{DFSchema, Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, cast,
};

use super::stand_in::StandIn;

/// The text that one call may make for one batch of rows.
const MOST_TEXT: usize = 128 << 20;
/// A file's own batch can be larger than that. It may still be copied, with this much added.
const LITTLE_MORE: usize = 1 << 20;
const LONG_TEXT: usize = 4 << 10;
/// `%+` in a format becomes a whole timestamp.
const FORMAT_GROWTH: usize = 18;

const GROWING: [&str; 10] = [
    "repeat",
    "lpad",
    "rpad",
    "replace",
    "regexp_replace",
    "regexp_match",
    "concat",
    "concat_ws",
    "overlay",
    "to_char",
];
/// These write a text out for each row, even if all rows share it.
const COPYING: [&str; 5] = ["upper", "lower", "initcap", "reverse", "translate"];
const COLLECTING: [&str; 2] = ["string_agg", "array_agg"];

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded(Arc<ScalarUDF>);

fn call_bounded(function: StandIn, arguments: Vec<Expr>) -> Expr {
    ScalarUDF::from(Bounded(Arc::new(function.into()))).call(arguments)
}

pub fn bound(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    match expr {
        Expr::ScalarFunction(call) if GROWING.contains(&call.name()) || COPYING.contains(&call.name()) => {
            call.func = Arc::new(Bounded(call.func.clone()).into());
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::StringConcat, right }) => {
            *expr = call_bounded(StandIn::Concatenation, vec![std::mem::take(left), std::mem::take(right)]);
        }
        // The memory pool counts what is collected, but only after each batch.
        Expr::AggregateFunction(call) if COLLECTING.contains(&call.func.name()) && !call.params.distinct => {
            let arguments = call.params.args.clone();
            if let Some(first) = call.params.args.first_mut()
                && first.get_type(schema).is_ok_and(|own| own.is_string())
            {
                *first = call_bounded(StandIn::InputOf(call.func.name().to_owned()), arguments);
            }
        }
        // Each row would get a copy of its whole window, and no pool counts those.
        Expr::WindowFunction(call) if COLLECTING.contains(&call.fun.name()) => {
            return plan_err!("on files, `{}` can't be used with OVER: use GROUP BY", call.fun.name());
        }
        _ => {}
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
    Ok(())
}

/// The bytes in an array once each row's are written out, and the bytes that it holds now.
fn measure(array: &ArrayRef) -> (usize, usize) {
    let views = array.as_string_view_opt().map(|it| (it.views(), &it.data_buffers()[..]));
    match views.or_else(|| array.as_binary_view_opt().map(|it| (it.views(), &it.data_buffers()[..]))) {
        // A view starts with its length.
        Some((views, buffers)) => {
            (views.iter().map(|view| *view as u32 as usize).sum(), buffers.iter().map(|it| it.len()).sum())
        }
        None => {
            let bytes = array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size());
            (bytes, bytes)
        }
    }
}

fn written_out(argument: &ColumnarValue, rows: usize) -> usize {
    match argument {
        ColumnarValue::Array(array) => measure(array).0,
        ColumnarValue::Scalar(scalar) => {
            scalar.try_as_str().map_or_else(|| scalar.size(), |text| text.map_or(0, str::len)).saturating_mul(rows)
        }
    }
}

fn held(argument: &ColumnarValue) -> usize {
    match argument {
        ColumnarValue::Array(array) => measure(array).1,
        ColumnarValue::Scalar(_) => written_out(argument, 1),
    }
}

/// What is made is given as views, so that a join doesn't copy it for each row.
fn as_views(data_type: &DataType) -> DataType {
    if data_type.is_string() { DataType::Utf8View } else { data_type.clone() }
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
    /// About the most text that a call makes.
    fn made(&self, arguments: &[ColumnarValue], rows: usize) -> usize {
        let whole = |index: usize| arguments.get(index).map_or(0, |argument| written_out(argument, rows));
        let all_from = |start| (start..arguments.len()).map(whole).fold(0, usize::saturating_add);
        let by_row = || (0..rows).map(|row| self.growth(arguments, row)).fold(0, usize::saturating_add);
        match self.name() {
            "repeat" | "lpad" | "rpad" | "regexp_match" => by_row(),
            "replace" | "regexp_replace" => whole(0).saturating_add(by_row()),
            "concat_ws" => whole(0).saturating_mul(arguments.len().saturating_sub(2)).saturating_add(all_from(1)),
            "to_char" => whole(1).saturating_mul(FORMAT_GROWTH),
            name if COPYING.contains(&name) => whole(0),
            _ => all_from(0),
        }
    }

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
            "regexp_match" => first.len().saturating_mul(second.matches('(').count().max(1)),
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
        self.0.return_type(types).map(|own| as_views(&own))
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        let field = self.0.return_field_from_args(arguments)?;
        Ok(Arc::new((*field).clone().with_data_type(as_views(field.data_type()))))
    }

    /// Worked out while planning, one long value would pass, and then be copied for each row.
    fn should_evaluate_const(&self, arguments: &[&ScalarValue]) -> bool {
        let arguments: Vec<_> = arguments.iter().map(|it| ColumnarValue::Scalar((*it).clone())).collect();
        self.made(&arguments, 1) <= LONG_TEXT
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let made = self.made(&call.args, call.number_rows);
        if made > MOST_TEXT && call.args.iter().all(|argument| made > held(argument) + LITTLE_MORE) {
            return exec_err!("`{}` would make more than {} MiB of text at once", self.name(), MOST_TEXT >> 20);
        }
        let wanted = call.return_field.data_type().clone();
        let scalar_arguments = vec![None; call.arg_fields.len()];
        call.return_field = (self.0).return_field_from_args(ReturnFieldArgs {
            arg_fields: &call.arg_fields,
            scalar_arguments: &scalar_arguments,
        })?;
        let result = self.0.invoke_with_args(call)?;
        if result.data_type() == wanted { Ok(result) } else { result.cast_to(&wanted, None) }
    }
}
