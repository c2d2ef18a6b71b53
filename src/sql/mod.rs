//! SQL as text: the read-only gate, dialects, variables, and the merging of aggregates into one scan.

pub mod cast;
mod dialect;
pub mod fuse;
pub mod gate;
mod lexer;
mod name;
mod operand;
pub mod pattern;
pub mod shareable;
mod tables;
pub mod variable;

pub use dialect::Dialect;
pub use name::{NameError, TableName, resolve_name};
pub use tables::bare_tables;

/// What is wrong with a piece of SQL, before any engine sees it.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum SqlError {
    #[error("the SQL is empty")]
    Empty,
    #[error("the SQL is longer than the limit of {} characters", gate::LONGEST_SQL)]
    TooLong,
    #[error("{0} is never closed")]
    Unclosed(&'static str),
    #[error("the parentheses don't pair up")]
    Unbalanced,
    #[error("a check is one statement, and this has more after a `;`")]
    SeveralStatements,
    #[error("a check only reads, so it starts with SELECT, WITH, VALUES or TABLE, not `{0}`")]
    NotAQuery(String),
    #[error("a check only reads, so it can't use {0}")]
    Writes(&'static str),
    #[error("an executable comment (`/*! */`) is not allowed: write its SQL plainly")]
    ExecutableComment,
    #[error("MySQL reads \"x\" as text, and other engines as a name: write 'x' for text, or `x` for a name")]
    DoubleQuotes,
    #[error("`{0}` is a parameter that nothing sets, so it would be NULL: write a variable as `${{name}}`")]
    UnsetParameter(String),
    #[error("this must be one expression, but `{0}` follows it")]
    NotOneExpression(String),
    #[error("this must aggregate the rows to one value, as `SUM(total)` does")]
    NotAnAggregate,
    #[error("the variable `{0}` is inside SQL quotes: remove them, since a variable is quoted for you")]
    QuotedVariable(String),
    #[error(
        "`{0}` is sent as a value, never as a column's name, so {1} would not read any column: write the name itself. \
         A Template can take it as a rule's `column`, or take the whole SQL as a parameter"
    )]
    VariableAsName(String, String),
    #[error(
        "`{0}` is compared with the text column `{1}`, and the task's `timezone` is not the Resource's: \
         add `:date` to the variable if the column holds days, or `:instant` if it holds times"
    )]
    DayOrInstant(String, String),
    #[error(transparent)]
    Variable(#[from] variable::VariableError),
}
