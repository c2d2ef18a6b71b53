//! Finds quotes, comments, words and variables where each engine finds them.
//!
//! The parser's tokenizer won't do: it fails on syntax that it doesn't know, and it expands executable comments.

use super::{Dialect, SqlError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Space,
    Comment,
    /// A keyword, a bare name or digits.
    Word,
    /// A string or a quoted name, with its quotes.
    Quoted,
    /// `${...}`, with its braces.
    Variable,
    /// Any other single character.
    Symbol,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
}

impl Token<'_> {
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn is_blank(&self) -> bool {
        matches!(self.kind, Kind::Space | Kind::Comment)
    }
}

pub(super) fn tokens(sql: &str, dialect: Dialect) -> Result<Vec<Token<'_>>, SqlError> {
    let mut tokens = Vec::new();
    let mut rest = sql;
    while !rest.is_empty() {
        let (kind, length) = next(rest, dialect)?;
        let (text, after) = rest.split_at(length);
        tokens.push(Token { kind, text });
        rest = after;
    }
    Ok(tokens)
}

/// The tokens as text, with a space for each comment.
pub(super) fn join(tokens: &[Token]) -> String {
    let text: String = tokens.iter().map(|token| if token.kind == Kind::Comment { " " } else { token.text }).collect();
    text.trim().to_owned()
}

pub(super) fn without_blanks<'t, 'a>(tokens: &'t [Token<'a>]) -> Vec<&'t Token<'a>> {
    tokens.iter().filter(|token| !token.is_blank()).collect()
}

/// Each token that is not blank, with its index and the number of parentheses that are open around it.
pub(super) fn with_depth<'t, 'a>(tokens: &'t [Token<'a>]) -> impl Iterator<Item = (usize, i64, &'t Token<'a>)> {
    let mut depth = 0;
    tokens.iter().enumerate().filter(|(_, token)| !token.is_blank()).map(move |(index, token)| {
        depth -= i64::from(token.is(")"));
        let around = depth;
        depth += i64::from(token.is("("));
        (index, around, token)
    })
}

fn next(rest: &str, dialect: Dialect) -> Result<(Kind, usize), SqlError> {
    let bytes = rest.as_bytes();
    let mysql = dialect == Dialect::MySql;
    let trino = dialect == Dialect::Trino;
    let like_postgres = matches!(dialect, Dialect::Postgres | Dialect::Files);
    let run_of = |belongs: &dyn Fn(usize) -> bool| (0..bytes.len()).find(|at| !belongs(*at)).unwrap_or(bytes.len());
    let line =
        || (Kind::Comment, run_of(&|at| bytes[at] != b'\n' && !((like_postgres || trino) && bytes[at] == b'\r')));
    Ok(match bytes {
        [first, ..] if first.is_ascii_whitespace() => (Kind::Space, run_of(&|at| bytes[at].is_ascii_whitespace())),
        // SQLite skips a byte order mark wherever a token could start.
        [0xef, 0xbb, 0xbf, ..] if dialect == Dialect::Sqlite => (Kind::Space, 3),
        [b'-', b'-', after @ ..] if !mysql || after.first().is_none_or(|byte| *byte <= b' ') => line(),
        [b'#', ..] if mysql => line(),
        [b'/', b'*', ..] => (Kind::Comment, block_comment(bytes, like_postgres)?),
        [b'$', b'{', ..] => (Kind::Variable, rest.find('}').ok_or(SqlError::Unclosed("a `${`"))? + 1),
        [b'$', ..]
            if (like_postgres || trino)
                && let Some(length) = dollar_quoted(rest)? =>
        {
            (Kind::Quoted, length)
        }
        [b'e' | b'E', b'\'', ..] if dialect == Dialect::Postgres => (Kind::Quoted, escape_string(rest)?),
        [b'e' | b'E', b'\'', ..] if like_postgres => (Kind::Quoted, 1 + quoted(&bytes[1..], true)?),
        [b'\'' | b'"', ..] => (Kind::Quoted, quoted(bytes, mysql)?),
        [b'`', ..] if dialect != Dialect::Postgres && !trino => (Kind::Quoted, quoted(bytes, false)?),
        [b'[', ..] if dialect == Dialect::Sqlite => {
            (Kind::Quoted, rest.find(']').ok_or(SqlError::Unclosed("a `[`"))? + 1)
        }
        [first, ..] if is_word_byte(*first) => (
            Kind::Word,
            run_of(&|at| is_word_byte(bytes[at]) || (bytes[at] == b'$' && bytes.get(at + 1) != Some(&b'{'))),
        ),
        _ => (Kind::Symbol, 1),
    })
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

fn quoted(bytes: &[u8], backslash_escapes: bool) -> Result<usize, SqlError> {
    let quote = bytes[0];
    let mut at = 1;
    while let Some(&byte) = bytes.get(at) {
        let is_doubled = byte == quote && bytes.get(at + 1) == Some(&quote);
        if byte == quote && !is_doubled {
            return Ok(at + 1);
        }
        at += if is_doubled || (backslash_escapes && byte == b'\\') { 2 } else { 1 };
    }
    Err(SqlError::Unclosed("a quote"))
}

/// The length of `E'...'`. PostgreSQL joins a string on a later line to it, and reads backslashes there the same way.
fn escape_string(rest: &str) -> Result<usize, SqlError> {
    let mut start = 1;
    loop {
        let end = start + quoted(&rest.as_bytes()[start..], true)?;
        let mut after = &rest[end..];
        while let Some(later) = (after.strip_prefix([' ', '\t', '\n', '\r', '\x0b', '\x0c']))
            .or_else(|| after.strip_prefix("--").map(|comment| comment.trim_start_matches(|c| c != '\n' && c != '\r')))
        {
            after = later;
        }
        start = rest.len() - after.len();
        if !after.starts_with('\'') || !rest[end..start].contains(['\n', '\r']) {
            return Ok(end);
        }
    }
}

fn block_comment(bytes: &[u8], nests: bool) -> Result<usize, SqlError> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        match bytes.get(at..at + 2).ok_or(SqlError::Unclosed("a comment"))? {
            b"*/" => (at, depth) = (at + 2, depth - 1),
            b"/*" if nests => (at, depth) = (at + 2, depth + 1),
            _ => at += 1,
        }
    }
    Ok(at)
}

/// The length of `$tag$...$tag$`, if one starts here.
fn dollar_quoted(rest: &str) -> Result<Option<usize>, SqlError> {
    let name = rest.bytes().skip(1).take_while(|byte| is_word_byte(*byte)).count();
    if rest.as_bytes().get(name + 1) != Some(&b'$') || rest.as_bytes()[1].is_ascii_digit() {
        return Ok(None);
    }
    let (tag, body) = rest.split_at(name + 2);
    body.find(tag).map(|end| Some(end + 2 * tag.len())).ok_or(SqlError::Unclosed("a dollar quote"))
}
