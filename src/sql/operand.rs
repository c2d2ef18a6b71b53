//! What stands around a variable in SQL: the column that it is compared with, or a place that needs a name.

use std::ops::Range;

use super::lexer::{Kind, Token};

/// No operator binds across one of these, so what stands between two of them is a whole expression.
#[rustfmt::skip]
const BOUNDARIES: &[&str] = &[
    ",", ";", "and", "or", "not", "select", "from", "where", "on", "when", "then", "else", "end", "as", "group", "by",
    "having", "window", "order", "limit", "union", "intersect", "except", "join", "inner", "left", "right", "full",
    "cross",
];

#[rustfmt::skip]
const AGGREGATES: &[&str] = &[
    "count", "sum", "total", "avg", "min", "max", "median", "stddev", "stddev_pop", "stddev_samp", "variance",
    "var_pop", "var_samp", "bool_and", "bool_or", "every", "array_agg", "group_concat", "approx_distinct",
];

/// A column that a variable is compared with, with nothing done to either.
#[derive(Debug, Clone)]
pub(super) struct Compared {
    /// Without its qualifier and quotes.
    pub name: String,
    pub tokens: Range<usize>,
}

/// A variable, and its place.
pub(super) struct Operand {
    /// Among the tokens.
    pub index: usize,
    pub column: Option<Compared>,
    /// What it is the whole operand of, if that is pointless for a constant.
    pub needs_name: Option<String>,
}

/// The tokens that are not blank, each with its index.
struct Words<'t, 'a>(Vec<(usize, &'t Token<'a>)>);

/// Positions among the words, at one depth of parentheses.
#[derive(Default)]
struct Level {
    opening: Option<usize>,
    /// The latest BETWEEN, and the AND that belongs to it.
    between: Option<(usize, Option<usize>)>,
    is_grouping: bool,
}

pub(super) fn operands(tokens: &[Token]) -> Vec<Operand> {
    if !tokens.iter().any(|token| token.kind == Kind::Variable) {
        return Vec::new();
    }
    let words = Words(tokens.iter().enumerate().filter(|(_, token)| !token.is_blank()).collect());
    let (mut level, mut outer, mut found) = (Level::default(), Vec::new(), Vec::new());
    for (at, &(index, token)) in words.0.iter().enumerate() {
        match () {
            () if token.kind == Kind::Variable => found.push(Operand {
                index,
                column: words.compared(at, &level),
                needs_name: words.needs_name(at, &level),
            }),
            () if token.is("(") => {
                outer.push(std::mem::replace(&mut level, Level { opening: Some(at), ..Level::default() }))
            }
            () if token.is(")") => level = outer.pop().unwrap_or_default(),
            () if token.is("between") => level.between = Some((at, None)),
            () if token.is("and") => {
                level.between = level.between.filter(|it| it.1.is_none()).map(|it| (it.0, Some(at)))
            }
            () if token.is("by") => level.is_grouping = words.before(at, 1, &["group", "partition"]),
            () if token.is_any(&["select", "limit"]) => level.is_grouping = false,
            () => {}
        }
    }
    found
}

impl Words<'_, '_> {
    fn is(&self, at: usize, words: &[&str]) -> bool {
        self.0.get(at).is_some_and(|(_, token)| token.is_any(words))
    }

    fn before(&self, at: usize, distance: usize, words: &[&str]) -> bool {
        at >= distance && self.is(at - distance, words)
    }

    fn starts_at(&self, at: usize) -> bool {
        at == 0 || self.before(at, 1, &["("]) || self.before(at, 1, BOUNDARIES)
    }

    fn ends_at(&self, at: usize) -> bool {
        at + 1 == self.0.len() || self.is(at + 1, &[")"]) || self.is(at + 1, BOUNDARIES)
    }

    fn needs_name(&self, at: usize, level: &Level) -> Option<String> {
        let call = at.saturating_sub(1 + usize::from(self.before(at, 1, &["distinct", "all"])));
        let null = at + 2 + usize::from(self.is(at + 2, &["not"]));
        let tests_null =
            (self.is(at + 1, &["is"]) && self.is(null, &["null"])) || self.is(at + 1, &["isnull", "notnull"]);
        if tests_null && self.starts_at(at) {
            Some("a test for NULL".to_owned())
        } else if self.is(call, &["("]) && self.before(call, 1, AGGREGATES) && self.is(at + 1, &[")"]) {
            Some(self.0[call - 1].1.text.to_uppercase())
        } else {
            (level.is_grouping && self.before(at, 1, &["by", ","]) && self.ends_at(at)).then(|| "grouping".to_owned())
        }
    }

    fn compared(&self, at: usize, level: &Level) -> Option<Compared> {
        const SIGNS: &[&str] = &["<", ">", "=", "!"];
        if self.is(at + 1, SIGNS) {
            let first = at + 2 + usize::from(self.is(at + 2, SIGNS));
            let last = (first..).step_by(2).find(|part| !self.is(part + 1, &["."]))?;
            return self.column(first, last).filter(|_| self.starts_at(at) && self.ends_at(last));
        }
        let is_list = |opening: &usize| self.before(*opening, 1, &["in"]) && !self.is(opening + 1, &["select", "with"]);
        let operator = match level.between {
            _ if !self.ends_at(at) => return None,
            _ if self.before(at, 1, SIGNS) => at - 1 - usize::from(self.before(at, 2, SIGNS)),
            Some((between, and)) if and.unwrap_or(between) + 1 == at => between,
            _ => level.opening.filter(|opening| is_list(opening) && self.before(at, 1, &["(", ","]))? - 1,
        };
        let last = operator.checked_sub(1 + usize::from(self.before(operator, 1, &["not"])))?;
        let first = (0..=last).rev().step_by(2).find(|part| !self.before(*part, 1, &["."]))?;
        self.column(first, last).filter(|_| self.starts_at(first))
    }

    fn column(&self, first: usize, last: usize) -> Option<Compared> {
        let &(end, token) = self.0.get(last)?;
        let name = match (token.kind, token.text.as_bytes()[0]) {
            (Kind::Word, start) if !start.is_ascii_digit() && !token.is_any(BOUNDARIES) && !token.is("case") => {
                token.text.to_owned()
            }
            (Kind::Quoted, quote @ (b'"' | b'`' | b'[')) => {
                let quote = char::from(quote).to_string();
                token.text[1..token.text.len() - 1].replace(&quote.repeat(2), &quote)
            }
            _ => return None,
        };
        Some(Compared { name, tokens: self.0[first].0..end + 1 })
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::sql::{Dialect, lexer};

    fn each(sql: &str, pick: fn(Operand) -> Option<String>) -> String {
        let found = operands(&lexer::tokens(sql, Dialect::Sqlite).unwrap());
        found.into_iter().map(|operand| pick(operand).unwrap_or("-".to_owned())).join(" ")
    }

    #[test]
    fn only_a_bare_column_against_a_bare_variable_is_found() {
        for (sql, columns) in [
            ("a>=${x} AND ${x} <> t.\"b \"\"c\" OR NOT (s.t.d = ${x})", "a b \"c d"),
            ("a NOT BETWEEN ${x} AND ${x} AND ${x} AND b BETWEEN f(1 AND 2) AND ${x}", "a a - b"),
            ("a IN (${x}, f(${x}), ${x}) AND b NOT IN (${x}) AND (c, d) IN (SELECT 1, ${x})", "a - a b -"),
            ("a + b < ${x} OR date(a) = ${x} OR a = ${x} || 'z' OR ${x} < f(a) OR ${x} = a - 1", "- - - - -"),
            ("${x} < CASE WHEN a THEN b END OR CASE WHEN a THEN b END > ${x} OR 'a' = ${x} OR ${x} <", "- - - -"),
        ] {
            assert_eq!(each(sql, |operand| Some(operand.column?.name)), columns, "{sql}");
        }
    }

    #[test]
    fn a_place_for_a_name_is_told_from_one_for_a_value() {
        for (sql, places) in [
            ("${x} IS NULL OR ${x} is not null", "a test for NULL a test for NULL"),
            (
                "SELECT count(DISTINCT ${x}), MIN(${x}) FROM t GROUP BY ${x}, f(a, ${x}), ${x}",
                "COUNT MIN grouping - grouping",
            ),
            ("SELECT MAX(${x}, a), SUM(${x} * a), ABS(${x}) FROM t WHERE a + ${x} IS NULL OR ${x} IS a", "- - - - -"),
            ("SELECT a FROM t GROUP BY a / ${x}, ${x} * a HAVING a IN (1, ${x}) LIMIT 1, ${x}", "- - - -"),
        ] {
            assert_eq!(each(sql, |operand| operand.needs_name), places, "{sql}");
        }
    }
}
