//! Recognises SQL that is certain to mean the same inside a shared scan. Anything in doubt runs alone.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Function, FunctionArguments, Visit, Visitor};

use super::fuse::{Aggregate, Measure, Part};
use super::lexer::{self, Kind, Token};
use super::{Dialect, gate};

const AGGREGATES: [&str; 5] = ["COUNT", "SUM", "AVG", "MIN", "MAX"];

/// Functions of one row that give the same answer however often a query calls them.
const SCALARS: &[&str] = &[
    "abs",
    "btrim",
    "ceiling",
    "char_length",
    "character_length",
    "coalesce",
    "concat",
    "current_date",
    "current_timestamp",
    "date",
    "date_part",
    "date_trunc",
    "datediff",
    "datetime",
    "day",
    "greatest",
    "if",
    "ifnull",
    "iif",
    "instr",
    "julianday",
    "least",
    "left",
    "length",
    "lower",
    "ltrim",
    "mod",
    "month",
    "now",
    "nullif",
    "power",
    "replace",
    "right",
    "round",
    "rtrim",
    "sign",
    "sqrt",
    "strftime",
    "substr",
    super::cast::SQLITE_TIME,
    "to_char",
    "trunc",
    "typeof",
    "upper",
    "year",
];

/// Words that make a query more than `SELECT value FROM table WHERE filter`.
const OTHER_CLAUSES: &[&str] = &[
    "group",
    "having",
    "order",
    "limit",
    "offset",
    "fetch",
    "window",
    "qualify",
    "union",
    "intersect",
    "except",
    "for",
    "lock",
    "join",
    "natural",
    "tablesample",
    "top",
    "all",
    "only",
    "lateral",
    "distinct",
];

/// The measure that a hand-written query stands for, if it is a plain aggregate over one table.
pub fn query(sql: &str, dialect: Dialect) -> Option<Measure> {
    let tokens = lexer::tokens(sql, dialect).ok()?;
    let outer: Vec<(usize, &Token)> = lexer::with_depth(&tokens)
        .filter(|(_, depth, _)| *depth == 0)
        .map(|(index, _, token)| (index, token))
        .collect();
    let (select, first) = *outer.first()?;
    let find = |word: &str| outer.iter().find(|(_, token)| token.is(word)).map(|(index, _)| *index);
    let (from, filter) = (find("from")?, find("where"));
    let table_end = filter.unwrap_or(tokens.len());
    // What follows WHERE must parse as one expression, which leaves no room for another clause.
    let has_other_clause = outer.iter().any(|(index, token)| *index < table_end && token.is_any(OTHER_CLAUSES));
    let table = tokens.get(from + 1..table_end)?;
    if !first.is("select") || has_other_clause || !is_one_table(table) {
        return None;
    }
    let filter = filter.map(|start| lexer::join(&tokens[start + 1..]));
    let alias = outer.iter().find(|(index, token)| *index < from && token.is("as")).map(|(index, _)| *index);
    if alias.is_some_and(|alias| tokens[alias + 1..from].iter().filter(|token| !token.is_blank()).count() != 1) {
        return None;
    }
    aggregation(
        &quoted_table(table, dialect)?,
        filter.as_deref(),
        &lexer::join(&tokens[select + 1..alias.unwrap_or(from)]),
        dialect,
    )
}

/// The measure for an aggregation over the rows of `from` that pass `filter`, if both are plain.
pub fn aggregation(from: &str, filter: Option<&str>, aggregation: &str, dialect: Dialect) -> Option<Measure> {
    if !filter.is_none_or(|filter| is_plain_condition(filter, dialect)) {
        return None;
    }
    let tokens = lexer::tokens(aggregation, dialect).ok()?;
    let calls = plain_aggregate_calls(&tokens, true, dialect).filter(|calls| *calls > 0)?;
    let parts = cut_at_aggregates(&tokens)?;
    (parts.iter().filter(|part| matches!(part, Part::Aggregate(_))).count() == calls).then(|| Measure {
        from: from.to_owned(),
        filter: filter.map(Into::into),
        parts,
    })
}

/// Whether a condition reads nothing but the row, through functions that are known to be repeatable.
pub fn is_plain_condition(condition: &str, dialect: Dialect) -> bool {
    lexer::tokens(condition, dialect).is_ok_and(|tokens| plain_aggregate_calls(&tokens, false, dialect) == Some(0))
}

pub(super) fn tests_for_null(condition: &str, dialect: Dialect) -> bool {
    let Ok(tokens) = lexer::tokens(condition, dialect) else { return true };
    tokens.iter().any(|token| token.is_any(&["null", "isnull", "unknown"]))
}

pub(super) fn is_scalar(function: &Function) -> bool {
    let name = function.name.to_string().to_lowercase();
    // With two arguments, SQLite's MIN and MAX pick between them.
    SCALARS.contains(&name.as_str()) || (matches!(name.as_str(), "min" | "max") && argument_count(function) > 1)
}

fn argument_count(function: &Function) -> usize {
    if let FunctionArguments::List(list) = &function.args { list.args.len() } else { 0 }
}

/// The table spelt as a TableCheck spells it, so that the two can share a scan.
fn quoted_table(tokens: &[Token], dialect: Dialect) -> Option<String> {
    let words = lexer::without_blanks(tokens);
    // Without quotes, these are no tables.
    if words[0].is_any(&["user", "dual", "session_user", "localtime", "localtimestamp"])
        || words[0].text.to_lowercase().starts_with("current_")
    {
        return None;
    }
    let spelt = match (&words[..], dialect) {
        ([name @ Token { kind: Kind::Word, .. }], Dialect::Postgres | Dialect::Trino) => {
            dialect.quote(&name.text.to_ascii_lowercase())
        }
        ([name @ Token { kind: Kind::Word, .. }], _) => dialect.quote(name.text),
        _ => lexer::join(tokens),
    };
    Some(spelt)
}

/// `[schema.]name [[AS] alias]`.
fn is_one_table(tokens: &[Token]) -> bool {
    let words = lexer::without_blanks(tokens);
    let is_name = |token: &&Token| matches!(token.kind, Kind::Word | Kind::Quoted);
    let mut rest = &words[..];
    while let [qualifier, dot, after @ ..] = rest
        && is_name(qualifier)
        && dot.is(".")
    {
        rest = after;
    }
    rest.iter().all(is_name) && (matches!(rest.len(), 1 | 2) || (rest.len() == 3 && rest[1].is("as")))
}

/// The number of aggregate calls in an expression that holds only what is known to be safe.
fn plain_aggregate_calls(tokens: &[Token], is_aggregation: bool, dialect: Dialect) -> Option<usize> {
    // Such a variable keeps state from row to row.
    if dialect == Dialect::MySql && tokens.iter().any(|token| token.is("@")) {
        return None;
    }
    let expression = gate::expression(tokens, dialect)?;
    let mut walk = Plain { is_aggregation, open_aggregates: 0, calls: 0 };
    expression.visit(&mut walk).is_continue().then_some(walk.calls)
}

struct Plain {
    is_aggregation: bool,
    open_aggregates: usize,
    calls: usize,
}

fn is_aggregate(expression: &Expr) -> bool {
    matches!(expression, Expr::Function(function)
        if AGGREGATES.iter().any(|name| name.eq_ignore_ascii_case(&function.name.to_string()))
            && matches!(&function.args, FunctionArguments::List(list) if list.args.len() == 1 && list.clauses.is_empty())
            && function.filter.is_none() && function.over.is_none() && function.within_group.is_empty())
}

impl Visitor for Plain {
    type Break = ();

    fn pre_visit_query(&mut self, _: &sqlparser::ast::Query) -> ControlFlow<()> {
        ControlFlow::Break(())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<()> {
        let is_plain = match expression {
            _ if is_aggregate(expression) => {
                self.open_aggregates += 1;
                self.calls += 1;
                self.open_aggregates == 1
            }
            // Beside an aggregate, SQLite and MySQL take a bare column from whichever row they like.
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => !self.is_aggregation || self.open_aggregates > 0,
            Expr::Function(function) => is_scalar(function) && function.over.is_none(),
            Expr::MatchAgainst { .. } => false,
            _ => true,
        };
        if is_plain { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    fn post_visit_expr(&mut self, expression: &Expr) -> ControlFlow<()> {
        self.open_aggregates -= usize::from(is_aggregate(expression));
        ControlFlow::Continue(())
    }
}

/// Cuts the user's own text, since printing a syntax tree doesn't always give back what was typed.
fn cut_at_aggregates(tokens: &[Token]) -> Option<Vec<Part>> {
    let solid: Vec<(usize, i64, &Token)> = lexer::with_depth(tokens).collect();
    let mut parts = Vec::new();
    let mut done = 0;
    let text =
        |tokens: &[Token]| (!tokens.is_empty()).then(|| Part::Text(tokens.iter().map(|token| token.text).collect()));
    for (position, window) in solid.windows(3).enumerate() {
        let [(start, depth, name), (_, _, open), (first, _, quantifier)] = *window else { continue };
        let Some(function) = AGGREGATES.into_iter().find(|function| name.is(function) && open.is("(")) else {
            continue;
        };
        if start < done {
            continue;
        }
        let (close, ..) = *solid[position + 2..].iter().find(|(_, around, _)| *around == depth)?;
        let argument = lexer::join(tokens.get(first + usize::from(quantifier.is_any(&["distinct", "all"]))..close)?);
        parts.extend(text(&tokens[done..start]));
        parts.push(Part::Aggregate(Aggregate {
            distinct: quantifier.is("distinct"),
            ..Aggregate::new(function, &argument)
        }));
        done = close + 1;
    }
    parts.extend(text(&tokens[done..]));
    Some(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_aggregate_is_cut_at_its_calls() {
        let measure =
            query("select count( DISTINCT x.a ) + 1 AS n FROM s.m x where x.b IS DISTINCT FROM 9", Dialect::Postgres);
        let count = Aggregate { distinct: true, ..Aggregate::new("COUNT", "x.a") };
        let parts = vec![Part::Aggregate(count), Part::Text(" + 1".into())];
        assert_eq!(
            measure,
            Some(Measure { from: "s.m x".into(), filter: Some("x.b IS DISTINCT FROM 9".into()), parts })
        );
    }

    #[test]
    fn anything_in_doubt_runs_alone() {
        for sql in [
            "SELECT COUNT(*) FROM m HAVING COUNT(*) > 9",
            "SELECT COUNT(*) FROM m WHERE a > 1 HAVING COUNT(*) > 9",
            "SELECT COUNT(*) FROM m LIMIT 0",
            "SELECT COUNT(*) FROM m WHERE a > 1 GROUP BY a",
            "SELECT COUNT(*) FROM m, n",
            "SELECT COUNT(*) FROM m NATURAL JOIN n",
            "SELECT COUNT(*) FROM (SELECT 1) m",
            "SELECT COUNT(*), 2 FROM m",
            "SELECT COUNT(*) AS n, 2 FROM m",
            "SELECT COUNT(*) OVER () FROM m",
            "SELECT COUNT(*) FILTER (WHERE a) FROM m",
            "SELECT a + COUNT(*) FROM m",
            "SELECT MAX(a, b) FROM m",
            "SELECT 1 FROM m",
            "SELECT COUNT(*) FROM m WHERE random() > 0",
            "SELECT COUNT(*) FROM m WHERE a IN (SELECT a FROM n)",
            "SELECT COUNT(*) FROM m UNION SELECT 1",
            "WITH m AS (SELECT 1) SELECT COUNT(*) FROM m",
        ] {
            assert_eq!(query(sql, Dialect::Sqlite), None, "{sql}");
        }
    }
}
