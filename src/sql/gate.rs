//! The first of two guards against a check that writes. The second is the engine's own read-only mode.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Query, SetExpr, Statement, Visit, Visitor};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token as ParsedToken;

use super::lexer::{self, Kind, Token};
use super::{Dialect, SqlError};

pub const LONGEST_SQL: usize = 200_000;
/// A syntax tree is freed by recursion, and `1+1+1...` is as deep as it is long.
const MOST_TOKENS_TO_PARSE: usize = 4_000;

const WRITES: SqlError = SqlError::Writes("INSERT, UPDATE, DELETE or MERGE");

/// Words that end an expression and begin another part of a query.
const CLAUSES: &[&str] =
    &["select", "where", "having", "limit", "union", "intersect", "except", "qualify", "fetch", "for", "procedure"];

/// What a piece of SQL is used as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Query,
    Expression,
    /// An expression that gives one value for a whole table.
    Aggregation,
}

/// Refuses SQL that is not exactly one read-only `role`.
pub fn admit(sql: &str, role: Role, dialect: Dialect) -> Result<(), SqlError> {
    let tokens = statement(sql, dialect)?;
    refuse_dangerous_tokens(&tokens, dialect)?;
    match role {
        Role::Query => admit_query(&tokens, dialect),
        // `"n" IS NOT NULL` would hold for every row there, and test the column on every other engine.
        _ if dialect == Dialect::MySql && tokens.iter().any(|token| token.text.starts_with('"')) => {
            Err(SqlError::DoubleQuotes)
        }
        Role::Expression | Role::Aggregation => admit_expression(&tokens, role, dialect),
    }
}

/// The tokens of one statement, without its closing semicolons.
pub(super) fn statement(sql: &str, dialect: Dialect) -> Result<Vec<Token<'_>>, SqlError> {
    if sql.len() > LONGEST_SQL && sql.chars().count() > LONGEST_SQL {
        return Err(SqlError::TooLong);
    }
    let mut tokens = lexer::tokens(sql, dialect)?;
    if tokens.iter().any(|token| token.text.starts_with("/*!") || token.text.starts_with("/*M!")) {
        return Err(SqlError::ExecutableComment);
    }
    let last = tokens.iter().rposition(|token| !token.is_blank() && !token.is(";")).ok_or(SqlError::Empty)?;
    tokens.truncate(last + 1);
    if tokens.iter().any(|token| token.is(";")) {
        return Err(SqlError::SeveralStatements);
    }
    Ok(tokens)
}

/// A parser over the tokens, with a stand-in for each variable.
fn parser(tokens: &[Token], dialect: Dialect) -> Option<Parser<'static>> {
    if tokens.len() > MOST_TOKENS_TO_PARSE {
        return None;
    }
    let stand_in = |token: &_| if matches!(token, Token { kind: Kind::Variable, .. }) { " 0 " } else { token.text };
    let text: String = tokens.iter().map(|t| if t.kind == Kind::Comment { " " } else { stand_in(t) }).collect();
    Parser::new(dialect.grammar()).try_with_sql(&text).ok()
}

/// The one expression that the tokens make, if the parser knows it.
pub(super) fn expression(tokens: &[Token], dialect: Dialect) -> Option<Expr> {
    let mut parser = parser(tokens, dialect)?;
    parser.parse_expr().ok().filter(|_| parser.peek_token().token == ParsedToken::EOF)
}

fn refuse_dangerous_tokens(tokens: &[Token], dialect: Dialect) -> Result<(), SqlError> {
    let count = |symbol| tokens.iter().filter(|token| token.is(symbol)).count();
    if count("(") != count(")") || lexer::with_depth(tokens).any(|(_, depth, _)| depth < 0) {
        return Err(SqlError::Unbalanced);
    }
    if count("into") > 0 {
        return Err(SqlError::Writes("INTO"));
    }
    if dialect == Dialect::Trino && passes_sql_through(tokens) {
        return Err(SqlError::Writes("a table function that hands SQL to the source, past Trino's read-only mode"));
    }
    let assigns = tokens.windows(2).any(|pair| pair[0].is(":") && pair[1].is("="));
    for (index, token) in tokens.iter().enumerate() {
        let name = tokens.get(index + 1).filter(|next| next.kind == Kind::Word).map(|next| next.text);
        let is_unset = match dialect {
            Dialect::Sqlite => token.is_any(&["?", ":", "@", "$"]),
            Dialect::MySql => token.is("@") && name.is_some() && !assigns && !(index > 0 && tokens[index - 1].is("@")),
            // These engines refuse a parameter without a value.
            Dialect::Postgres | Dialect::Trino | Dialect::Files => false,
        };
        if is_unset {
            return Err(SqlError::UnsetParameter(format!("{}{}", token.text, name.unwrap_or_default())));
        }
    }
    Ok(())
}

/// Whether `TABLE(CATALOG.system.query(...))` or its like is called.
fn passes_sql_through(tokens: &[Token]) -> bool {
    let words: Vec<String> = tokens
        .iter()
        .filter(|token| !token.is_blank())
        .map(|token| token.text.trim_matches('"').to_lowercase())
        .collect();
    words.windows(4).any(|call| {
        let is_pass_through = ["query", "raw_query", "native_query", "procedure"].contains(&call[2].as_str());
        call[0] == "system" && call[1] == "." && is_pass_through && call[3] == "("
    })
}

fn admit_query(tokens: &[Token], dialect: Dialect) -> Result<(), SqlError> {
    let first = tokens.iter().find(|token| !token.is_blank() && !token.is("(")).ok_or(SqlError::Empty)?;
    if !first.is_any(&["select", "with", "values", "table"]) {
        return Err(SqlError::NotAQuery(first.text.chars().take(30).collect()));
    }
    // Without one of these words there is nothing for the parser to find.
    if !tokens.iter().any(|token| token.is_any(&["insert", "update", "delete", "merge", "replace", "share"])) {
        return Ok(());
    }
    match parser(tokens, dialect).and_then(|mut parser| parser.parse_statement().ok()) {
        Some(statement) => statement.visit(&mut FindWrite).break_value().map_or(Ok(()), Err),
        None if looks_like_a_write(tokens) => Err(WRITES),
        // The engine may know syntax that the parser doesn't, and it holds the connection read-only.
        None => Ok(()),
    }
}

/// Whether `DELETE FROM` or `UPDATE ... SET` follows a `WITH`. The other ways to write need an `INTO`.
fn looks_like_a_write(tokens: &[Token]) -> bool {
    let words: Vec<&Token> =
        tokens.iter().skip_while(|token| !token.is("with")).filter(|token| !token.is_blank()).collect();
    let last_set = words.iter().rposition(|word| word.is("set"));
    words.windows(3).enumerate().any(|(at, near)| {
        let is_name = near[0].is_any(&[".", "as", "select"]);
        !is_name && ((near[1].is("delete") && near[2].is("from")) || (near[1].is("update") && last_set > Some(at)))
    })
}

struct FindWrite;

impl Visitor for FindWrite {
    type Break = SqlError;

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<SqlError> {
        match statement {
            Statement::Query(_) => ControlFlow::Continue(()),
            _ => ControlFlow::Break(WRITES),
        }
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<SqlError> {
        if query.locks.is_empty() && !matches!(*query.body, SetExpr::Merge(_)) {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(SqlError::Writes("FOR UPDATE or FOR SHARE"))
        }
    }
}

fn admit_expression(tokens: &[Token], role: Role, dialect: Dialect) -> Result<(), SqlError> {
    let outer: Vec<&Token> = lexer::with_depth(tokens).filter(|(_, depth, _)| *depth == 0).map(|(.., t)| t).collect();
    let mut in_brackets = 0;
    for (index, token) in outer.iter().enumerate() {
        in_brackets += i32::from(token.is("[")) - i32::from(token.is("]"));
        let follows = |word| index > 0 && outer[index - 1].is(word);
        let is_clause = token.is_any(CLAUSES) || token.is("by") || (token.is("from") && !follows("distinct"));
        if (token.is(",") && in_brackets == 0) || (is_clause && !follows(".")) {
            return Err(SqlError::NotOneExpression(token.text.to_owned()));
        }
    }
    let parsed = expression(tokens, dialect);
    if let Some(write) = parsed.as_ref().and_then(|expression| expression.visit(&mut FindWrite).break_value()) {
        return Err(write);
    }
    if role == Role::Aggregation && parsed.is_some_and(|expression| !may_aggregate(&expression)) {
        return Err(SqlError::NotAnAggregate);
    }
    Ok(())
}

/// Whether the expression calls what may be an aggregate, and leaves no column outside such a call.
fn may_aggregate(expression: &Expr) -> bool {
    #[derive(Default)]
    struct Walk {
        /// Open aggregate calls and subqueries.
        depth: usize,
        aggregates: bool,
    }

    // A function that we don't know may be an engine's or a user's aggregate.
    fn is_candidate(expression: &Expr) -> bool {
        matches!(expression, Expr::Function(function) if function.over.is_none() && !super::shareable::is_scalar(function))
    }

    impl Visitor for Walk {
        type Break = ();

        fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
            self.depth += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
            self.depth -= 1;
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<()> {
            if self.depth == 0 && matches!(expression, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) {
                return ControlFlow::Break(());
            }
            self.aggregates |= self.depth == 0 && is_candidate(expression);
            self.depth += usize::from(is_candidate(expression));
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expression: &Expr) -> ControlFlow<()> {
            self.depth -= usize::from(is_candidate(expression));
            ControlFlow::Continue(())
        }
    }

    let mut walk = Walk::default();
    expression.visit(&mut walk).is_continue() && walk.aggregates
}

#[cfg(test)]
mod tests {
    use Dialect::{MySql, Postgres, Sqlite, Trino};

    use super::*;

    #[test]
    fn queries_pass_with_comments_semicolons_and_syntax_that_the_parser_lacks() {
        for (dialect, sql) in [
            (Sqlite, "SELECT * FROM notes -- all; of them"),
            (Sqlite, "/* drop; */ SELECT 'a;b', 'delete', [into] FROM notes;  ; -- done"),
            (Postgres, "(SELECT $x$;'$x$, E'\\';') /* a /* nested; */ comment */"),
            (Postgres, "WITH t AS (SELECT 1) SELECT replace('a', 'b', 'c') FROM t WHERE x @@@ ${y}"),
            (Postgres, "WITH t AS (SELECT delete FROM a) SELECT t.update, E'a'\n'\\';' FROM t ORDER BY 1 USING <"),
            (MySql, "SELECT 'a\\';b', `;`, @@version # ; more"),
            (Trino, r"SELECT E'\', query, reduce(a, 0, (s, x) -> s + x, s -> s) FROM system.runtime.queries"),
            (MySql, "SELECT @n := @n + 1 FROM t, (SELECT @n := 0) start"),
        ] {
            assert_eq!(admit(sql, Role::Query, dialect), Ok(()), "{sql}");
        }
    }

    #[test]
    fn anything_but_one_read_only_query_is_refused() {
        for (dialect, sql, reason) in [
            (Sqlite, "SELECT 1; DELETE FROM orders", "one statement"),
            (Sqlite, "SELECT '\\'; DELETE FROM orders --'", "one statement"),
            (Sqlite, "SELECT 1 /* /* */; DELETE FROM orders -- */", "one statement"),
            (MySql, "SELECT 1 --1; DELETE FROM orders", "one statement"),
            (Postgres, "SELECT 1 --\r; DELETE FROM orders", "one statement"),
            (Trino, "SELECT 1 /* /* */ --\r; DELETE FROM orders -- */", "one statement"),
            (Trino, r#"SELECT * FROM TABLE(pg."System" . /**/ QUERY(query => 'SELECT note()'))"#, "hands SQL"),
            (Postgres, "SELECT E'a' -- b\n'\\' AS a, '; DELETE FROM orders; --'", "one statement"),
            (Sqlite, "WITH t AS (SELECT 1) DELETE FROM orders NOT INDEXED WHERE id IS 1", "can't use INSERT"),
            (
                Postgres,
                "WITH t AS (UPDATE orders SET id = 1 RETURNING id) TABLE t ORDER BY 1 USING <",
                "can't use INSERT",
            ),
            (Sqlite, "WITH t AS (SELECT 1) DELETE \u{feff}FROM orders", "can't use INSERT"),
            (Sqlite, "ATTACH 'x' AS x", "not `ATTACH`"),
            (Sqlite, "WITH t AS (SELECT 1) DELETE FROM orders", "can't use INSERT"),
            (Postgres, "WITH t AS (UPDATE orders SET id = 1 RETURNING id) SELECT * FROM t", "can't use INSERT"),
            (Postgres, "SELECT * FROM orders FOR UPDATE", "FOR UPDATE"),
            (MySql, "SELECT 1 INTO OUTFILE '/tmp/x'", "INTO"),
            (MySql, "SELECT 1 /*!50000 , sleep(9) */", "executable comment"),
            (MySql, "SELECT 1; /*M! DELETE FROM orders */", "executable comment"),
            (Sqlite, "SELECT COUNT(*) FROM t WHERE day = :day", "`:day` is a parameter"),
            (MySql, "SELECT COUNT(*) FROM t WHERE day = @day", "`@day` is a parameter"),
            (Postgres, "SELECT 1) AS x, (SELECT 2", "parentheses"),
            (Postgres, "SELECT 'open", "never closed"),
            (Postgres, " -- nothing\n;", "empty"),
        ] {
            let error = admit(sql, Role::Query, dialect).expect_err(sql).to_string();
            assert!(error.contains(reason), "{sql}: {error}");
        }
    }

    #[test]
    fn a_filter_is_one_expression() {
        for sql in ["a = 1 OR b IS DISTINCT FROM c -- why", "id IN (SELECT id FROM t WHERE x)", "a = ANY(ARRAY[1, 2])"]
        {
            assert_eq!(admit(sql, Role::Expression, Postgres), Ok(()), "{sql}");
        }
        for sql in ["a = 1) OR (1 = 1", "a, b", "a = 1 UNION SELECT 1", "a GROUP BY a", "WHERE a = 1", "1 FROM other"] {
            assert!(admit(sql, Role::Expression, Postgres).is_err(), "{sql}");
        }
    }

    #[test]
    fn an_aggregation_must_aggregate() {
        for sql in ["COUNT(*)", "ROUND(SUM(a * b) / ${n}, 2)", "median(a)", "SUM(a) - (SELECT MAX(b) FROM t)"] {
            assert_eq!(admit(sql, Role::Aggregation, Postgres), Ok(()), "{sql}");
        }
        for sql in ["n", "1", "abs(n)", "SUM(a) + b", "SUM(a) OVER ()", "(SELECT MAX(b) FROM t)"] {
            assert_eq!(admit(sql, Role::Aggregation, Postgres), Err(SqlError::NotAnAggregate), "{sql}");
        }
        assert_eq!(admit("MAX(a, b)", Role::Aggregation, Sqlite), Err(SqlError::NotAnAggregate));
    }

    #[test]
    fn long_and_deep_sql_is_answered_without_a_crash() {
        let chain = format!("SELECT replace('a', 'b', 'c'){}", "+1".repeat(90_000));
        assert_eq!(admit(&chain, Role::Query, Postgres), Ok(()));
        let nested = format!("{}1{}", "(".repeat(1_500), ")".repeat(1_500));
        assert_eq!(admit(&nested, Role::Expression, Postgres), Ok(()));
        assert_eq!(admit(&"x".repeat(LONGEST_SQL + 1), Role::Query, Postgres), Err(SqlError::TooLong));
    }
}
