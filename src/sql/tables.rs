//! Finds the tables that a query names without a schema. It goes by tokens, so that it copes with any syntax and length.

use std::collections::HashSet;

use super::Dialect;
use super::lexer::{self, Kind};

const AFTER_FROM: &[&str] = &["where", "group", "having", "window", "order", "limit", "union", "intersect", "except"];

/// Where in its query, or in its parentheses, a token stands.
#[derive(Clone, Copy, PartialEq)]
enum Clause {
    With,
    Select,
    From,
    Other,
}

/// Each as it is written, with its quotes. Names that `WITH` defines are left out.
pub fn bare_tables(sql: &str, dialect: Dialect) -> Vec<&str> {
    let mut tokens = lexer::tokens(sql, dialect).unwrap_or_default();
    tokens.retain(|token| !token.is_blank());
    let (mut clause, mut outer, mut is_name_due) = (Clause::Other, Vec::new(), false);
    let (mut tables, mut defined) = (Vec::new(), Vec::new());
    for (index, token) in tokens.iter().enumerate() {
        let follows = |word| index > 0 && tokens[index - 1].is(word);
        let was_due = std::mem::take(&mut is_name_due);
        match () {
            () if follows(".") => {}
            () if token.is_any(&["(", "["]) => {
                is_name_due = was_due && clause == Clause::From;
                outer.push(std::mem::replace(&mut clause, if is_name_due { Clause::From } else { Clause::Other }));
            }
            () if token.is_any(&[")", "]"]) => clause = outer.pop().unwrap_or(Clause::Other),
            () if token.is("select") => clause = Clause::Select,
            () if token.is("with") && (clause == Clause::Other || was_due) => {
                (clause, is_name_due) = (Clause::With, true)
            }
            () if token.is_any(&["join", "table"])
                || token.is("from") && clause == Clause::Select && !follows("distinct") =>
            {
                (clause, is_name_due) = (Clause::From, true);
            }
            () if token.is(",") => is_name_due = matches!(clause, Clause::From | Clause::With),
            () if token.is_any(AFTER_FROM) && clause == Clause::From => clause = Clause::Other,
            () if token.is_any(&["lateral", "only", "recursive"]) => is_name_due = was_due,
            () if !was_due || !(token.kind == Kind::Word || token.text.starts_with('"')) => {}
            () if clause == Clause::With => defined.push(token.text),
            () if tokens.get(index + 1).is_none_or(|next| !next.is_any(&["(", "."])) => tables.push(token.text),
            () => {}
        }
    }
    let defined: HashSet<String> = defined.into_iter().map(folded).collect();
    tables.retain(|table| !defined.contains(&folded(table)));
    tables
}

fn folded(name: &str) -> String {
    name.trim_matches('"').to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tables_are_found_and_all_of_them() {
        for (sql, wanted) in [
            (
                r#"EXPLAIN SELECT x, y FROM a, ONLY "B" AS b JOIN (c JOIN s.z ON x IN (y, z)) ON TRUE, d ORDER BY x, y"#,
                r#"a "B" c d"#,
            ),
            (
                "SELECT EXTRACT(day FROM x), x IS DISTINCT FROM y, (SELECT 1 FROM a) FROM f(x, y), LATERAL (TABLE b) l",
                "a b",
            ),
            (
                "WITH RECURSIVE x(n) AS (SELECT 1 FROM a), Y AS (SELECT 2) SELECT * FROM x, y, (WITH z AS (TABLE b) TABLE z) w",
                "a b",
            ),
            ("SELECT x::timestamp with time zone, t.order FROM a WHERE 'from x' = y UNION SELECT 1, y FROM b", "a b"),
        ] {
            assert_eq!(bare_tables(sql, Dialect::Postgres).join(" "), wanted, "{sql}");
        }
    }
}
