//! Refuses SQL whose tree could be too deep. The engine recurses through it, and a full stack ends the process.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use super::super::error::{FileError, Result};

const DEEPEST: usize = 1_000;

/// What is known of the part of a query inside one pair of brackets.
#[derive(Default, Clone, Copy)]
struct Level {
    /// Queries and tables that are joined, across any commas.
    joined: usize,
    lists_tables: bool,
    /// The operators since the last comma, and the deepest operand in brackets.
    operators: usize,
    deepest_operand: usize,
    deepest_before: usize,
}

impl Level {
    fn depth(&self) -> usize {
        self.joined + self.deepest_before.max(self.operators + self.deepest_operand)
    }

    fn closed_in(self, outer: Option<Self>) -> Self {
        let outer = outer.unwrap_or_default();
        Self { deepest_operand: outer.deepest_operand.max(self.depth()), ..outer }
    }

    fn start_item(&mut self) {
        *self = Self { deepest_before: self.depth() - self.joined, operators: 0, deepest_operand: 0, ..*self };
    }
}

/// The parser limits brackets, but builds `a + b + c` and `... UNION ...` in a loop, a level for each.
pub fn refuse_deep(tokens: &[Token]) -> Result<()> {
    let (mut level, mut outer) = (Level::default(), Vec::new());
    for token in tokens {
        match token {
            Token::LParen | Token::LBracket => outer.push(std::mem::take(&mut level)),
            Token::RParen | Token::RBracket => {
                level = level.closed_in(outer.pop());
                level.operators += usize::from(*token == Token::RBracket);
            }
            Token::Comma => {
                level.joined += usize::from(level.lists_tables);
                level.start_item();
            }
            Token::Word(word) => match word.keyword {
                Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::MINUS | Keyword::JOIN => {
                    level.joined += 1
                }
                Keyword::FROM | Keyword::WITH => level.lists_tables = true,
                Keyword::SELECT => {
                    level.lists_tables = false;
                    level.start_item();
                }
                Keyword::CASE => outer.push(std::mem::take(&mut level)),
                Keyword::END if !outer.is_empty() => level = level.closed_in(outer.pop()),
                Keyword::WHEN => level.start_item(),
                Keyword::NoKeyword | Keyword::THEN | Keyword::NULL | Keyword::AS | Keyword::ALL => {}
                _ => level.operators += 1,
            },
            Token::Whitespace(_) | Token::Number(..) | Token::SingleQuotedString(_) | Token::Period => {}
            _ => level.operators += 1,
        }
        if level.depth() > DEEPEST {
            return Err(FileError::Query(format!(
                "the query chains more than the limit of {DEEPEST} operators, keywords or tables"
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use sqlparser::dialect::GenericDialect;
    use sqlparser::tokenizer::Tokenizer;

    use super::*;

    #[test]
    fn a_chain_is_taken_at_the_limit_and_refused_past_it() {
        let is_taken = |sql: String| refuse_deep(&Tokenizer::new(&GenericDialect, &sql).tokenize().unwrap()).is_ok();
        for link in [" + n", " OR n", " UNION ALL SELECT n, n FROM t", ", t", "[1]", " + CASE WHEN n THEN 1 END"] {
            let chain = |links: usize| format!("SELECT n FROM t{}", link.repeat(links));
            assert_eq!([is_taken(chain(1_000)), is_taken(chain(1_001))], [true, false], "{link}");
        }
        assert!(!is_taken(format!("SELECT (n{0}){0}", " + n".repeat(501))));
        assert!(is_taken(format!(
            "SELECT n IN (1{}), CASE{} END",
            ", 1 + 1".repeat(5_000),
            " WHEN n = 1 THEN 2".repeat(5_000)
        )));
    }
}
