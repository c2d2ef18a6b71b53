//! One regular expression syntax for every engine.
//!
//! Engines differ on `$`, `.`, `\d`, letter case and more. So a pattern is parsed once, and each engine gets it spelt
//! with nothing but explicit ranges, groups and repetitions.

use std::fmt::Write;

use regex_syntax::ast::{self, Ast, ClassPerl, ClassPerlKind, ClassSetItem};
use regex_syntax::hir::{Class, Hir, HirKind, Look};

use super::Dialect;

/// PostgreSQL refuses a larger count in `{n}`.
const MOST_REPEATS: u32 = 255;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum PatternError {
    #[error("this is not a regular expression: {0}")]
    Syntax(String),
    #[error("a pattern can't use {0}, because engines don't agree on it")]
    NotPortable(&'static str),
    #[error("the pattern is too large: write `+` for a high count and add a LENGTH rule, or `[A-Za-z0-9_]` for `\\w`")]
    TooLarge,
}

#[derive(Debug, Clone)]
pub struct Pattern {
    /// In the `regex` crate's syntax.
    source: String,
    parsed: Hir,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, PatternError> {
        let tree = ast::parse::Parser::new().parse(text).map_err(|e| PatternError::Syntax(e.kind().to_string()))?;
        let mut source = text.to_owned();
        let Ok(digits) = ast::visit(&tree, Digits(Vec::new()));
        for class in digits.iter().rev() {
            source.replace_range(
                class.span.start.offset..class.span.end.offset,
                if class.negated { "[^0-9]" } else { "[0-9]" },
            );
        }
        let parsed = regex_syntax::parse(&source).map_err(|error| match error {
            regex_syntax::Error::Translate(error) => PatternError::Syntax(error.kind().to_string()),
            other => PatternError::Syntax(other.to_string()),
        })?;
        let pattern = Self { source, parsed };
        spell(&pattern.parsed, Dialect::Postgres, &mut String::new())?;
        Ok(pattern)
    }

    pub fn for_dialect(&self, dialect: Dialect) -> Result<String, PatternError> {
        if matches!(dialect, Dialect::Sqlite | Dialect::Files) {
            // Counts can make it too large to compile, of which SQLite would say only "constraint failed".
            if self.source.contains('{') {
                self.compile()?;
            }
            return Ok(self.source.clone());
        }
        let mut spelt = String::new();
        spell(&self.parsed, dialect, &mut spelt).map(|()| spelt)
    }

    pub fn compile(&self) -> Result<regex::Regex, PatternError> {
        regex::Regex::new(&self.source).map_err(|error| match error {
            regex::Error::CompiledTooBig(_) => PatternError::TooLarge,
            other => PatternError::Syntax(other.to_string()),
        })
    }
}

/// Finds each `\d`, which people write for 0 to 9 and Unicode reads as the digits of every script.
struct Digits(Vec<ClassPerl>);

impl Digits {
    fn note(&mut self, class: &ClassPerl) {
        self.0.extend((class.kind == ClassPerlKind::Digit).then(|| class.clone()));
    }
}

impl ast::Visitor for Digits {
    type Output = Vec<ClassPerl>;
    type Err = std::convert::Infallible;

    fn finish(self) -> Result<Self::Output, Self::Err> {
        Ok(self.0)
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Self::Err> {
        if let Ast::ClassPerl(class) = node {
            self.note(class);
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Self::Err> {
        if let ClassSetItem::Perl(class) = item {
            self.note(class);
        }
        Ok(())
    }
}

fn spell(node: &Hir, dialect: Dialect, out: &mut String) -> Result<(), PatternError> {
    match node.kind() {
        HirKind::Empty => {}
        HirKind::Literal(text) => String::from_utf8_lossy(&text.0).chars().for_each(|c| character(c, dialect, out)),
        HirKind::Class(class) => {
            let ranges: Vec<(char, char)> = match class {
                Class::Unicode(class) => class.iter().map(|range| (range.start(), range.end())).collect(),
                Class::Bytes(class) => class.iter().map(|range| (range.start().into(), range.end().into())).collect(),
            };
            if ranges.is_empty() {
                return Err(PatternError::NotPortable("a class that matches nothing"));
            }
            out.push('[');
            for (first, last) in ranges {
                character(first, dialect, out);
                if last != first {
                    out.push('-');
                    character(last, dialect, out);
                }
            }
            out.push(']');
        }
        HirKind::Look(Look::Start) => out.push('^'),
        // MySQL's and Trino's `$` also matches before a closing line break.
        HirKind::Look(Look::End) => out.push_str(if dialect == Dialect::Postgres { "$" } else { "\\z" }),
        HirKind::Look(_) => return Err(PatternError::NotPortable("a word boundary or `(?m)`")),
        HirKind::Repetition(repeat) => {
            if repeat.max.unwrap_or(repeat.min) > MOST_REPEATS {
                return Err(PatternError::NotPortable("a count above 255 (use a LENGTH rule)"));
            }
            let is_atom = matches!(repeat.sub.kind(), HirKind::Class(_));
            out.push_str(if is_atom { "" } else { "(?:" });
            spell(&repeat.sub, dialect, out)?;
            out.push_str(if is_atom { "" } else { ")" });
            let _ = write!(out, "{{{},{}}}", repeat.min, repeat.max.map(|max| max.to_string()).unwrap_or_default());
        }
        HirKind::Capture(group) => spell(&group.sub, dialect, out)?,
        HirKind::Concat(parts) => parts.iter().try_for_each(|part| spell(part, dialect, out))?,
        HirKind::Alternation(branches) => {
            for (index, branch) in branches.iter().enumerate() {
                out.push_str(if index == 0 { "(?:" } else { "|" });
                spell(branch, dialect, out)?;
            }
            out.push(')');
        }
    }
    Ok(())
}

fn character(character: char, dialect: Dialect, out: &mut String) {
    let code = u32::from(character);
    let _ = match dialect {
        _ if character.is_ascii_alphanumeric() => out.write_char(character),
        Dialect::MySql | Dialect::Trino => write!(out, "\\x{{{code:X}}}"),
        _ if code <= 0xFFFF => write!(out, "\\u{code:04X}"),
        _ => write!(out, "\\U{code:08X}"),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn engines_get_explicit_ranges() {
        let pattern = Pattern::parse(r"(?i)^a-[\dé]+$").unwrap();
        assert_eq!(pattern.for_dialect(Dialect::Postgres).unwrap(), r"^[Aa]\u002D[0-9\u00C9\u00E9]{1,}$");
        assert_eq!(pattern.for_dialect(Dialect::MySql).unwrap(), r"^[Aa]\x{2D}[0-9\x{C9}\x{E9}]{1,}\z");
        assert!(!pattern.compile().unwrap().is_match("a-٣"));
    }

    #[test]
    fn a_pattern_that_is_too_large_says_so() {
        let pattern = Pattern::parse("([a-zé]{255}){255}{9}").unwrap();
        assert_eq!(pattern.for_dialect(Dialect::Sqlite), Err(PatternError::TooLarge));
    }

    #[test]
    fn what_engines_disagree_on_is_refused() {
        for text in [r"\bword", "(?m)^a", "a{300}", "(?=a)", r"(a)\1", "[a"] {
            assert!(Pattern::parse(text).is_err(), "{text}");
        }
    }
}
