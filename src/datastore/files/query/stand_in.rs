//! Functions that stand where a query has none, so that the text which passes there can be measured.

use std::sync::LazyLock;

use datafusion::arrow::compute::kernels::concat_elements::concat_elements_dyn;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{ColumnarValue, Operator, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum StandIn {
    /// The operator `||`, with its own rules for types.
    Concatenation,
    /// Takes the arguments of the aggregate with this name, and hands on the first.
    InputOf(String),
}

fn concatenation(types: &[DataType]) -> Result<BinaryTypeCoercer<'_>> {
    let [left, right] = take_function_args("||", types)?;
    Ok(BinaryTypeCoercer::new(left, &Operator::StringConcat, right))
}

fn first<T: Clone>(arguments: &[T]) -> Result<T> {
    arguments.first().cloned().ok_or_else(|| internal_datafusion_err!("an aggregate has no argument"))
}

impl ScalarUDFImpl for StandIn {
    fn name(&self) -> &str {
        match self {
            Self::Concatenation => "||",
            Self::InputOf(aggregate) => aggregate,
        }
    }

    fn signature(&self) -> &Signature {
        static SIGNATURE: LazyLock<Signature> = LazyLock::new(|| Signature::user_defined(Volatility::Immutable));
        &SIGNATURE
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        match self {
            Self::Concatenation => concatenation(types)?.get_input_types().map(|(left, right)| vec![left, right]),
            Self::InputOf(_) => Ok(types.to_vec()),
        }
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match self {
            Self::Concatenation => concatenation(types)?.get_result_type(),
            Self::InputOf(_) => first(types),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match self {
            Self::Concatenation => {
                let [left, right] = take_function_args("||", call.args)?.map(|it| it.into_array(call.number_rows));
                Ok(ColumnarValue::Array(concat_elements_dyn(&left?, &right?)?))
            }
            Self::InputOf(_) => first(&call.args),
        }
    }
}
