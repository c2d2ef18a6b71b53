use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

use crate::words::{closest, did_you_mean};

/// `[catalog.][schema.]name`, where double quotes protect a dot.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TableName {
    pub catalog: Option<String>,
    pub schema: Option<String>,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum NameError {
    #[error(
        "`{0}` is not a table name: write [catalog.][schema.]name, with double quotes around a part that holds a dot"
    )]
    Malformed(String),
    #[error("there is no {what} `{name}`{}", did_you_mean(.closest.as_deref()))]
    Unknown { what: &'static str, name: String, closest: Option<String> },
    #[error("the {what} `{name}` could be `{}`: spell it exactly", .candidates.join("` or `"))]
    Ambiguous { what: &'static str, name: String, candidates: Vec<String> },
}

impl FromStr for TableName {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let mut parts = Vec::new();
        let mut part = String::new();
        let mut in_quotes = false;
        let mut characters = text.trim().chars().peekable();
        while let Some(character) = characters.next() {
            match character {
                '"' if in_quotes && characters.next_if_eq(&'"').is_some() => part.push('"'),
                '"' => in_quotes = !in_quotes,
                '.' if !in_quotes => parts.push(std::mem::take(&mut part)),
                other => part.push(other),
            }
        }
        if in_quotes || parts.len() > 2 || part.is_empty() || parts.iter().any(String::is_empty) {
            return Err(NameError::Malformed(text.to_owned()));
        }
        let schema = parts.pop();
        Ok(Self { catalog: parts.pop(), schema, name: part })
    }
}

impl TableName {
    /// The text that is read back as this name.
    pub fn spelt(&self) -> String {
        let spell = |part: &String| match part.contains(['.', '"']) || part.trim() != part {
            true => format!("\"{}\"", part.replace('"', "\"\"")),
            false => part.clone(),
        };
        self.catalog.iter().chain(&self.schema).chain([&self.name]).map(spell).join(".")
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.catalog.iter().chain(&self.schema).chain([&self.name]).format("."))
    }
}

/// The index of the name that is spelt exactly like `wanted`, else of the only one that differs by letter case.
pub fn resolve_name<S: AsRef<str>>(
    what: &'static str,
    wanted: &str,
    names: impl IntoIterator<Item = S>,
) -> Result<usize, NameError> {
    let names: Vec<S> = names.into_iter().collect();
    let names = || names.iter().map(S::as_ref);
    let mut fitting: Vec<usize> = names().positions(|name| name == wanted).collect();
    if fitting.is_empty() {
        let lower = wanted.to_lowercase();
        fitting = names().positions(|name| name.to_lowercase() == lower).collect();
    }
    match fitting[..] {
        [index] => Ok(index),
        [] => {
            Err(NameError::Unknown { what, name: wanted.to_owned(), closest: closest(wanted, names()).map(Into::into) })
        }
        _ => {
            let candidates = fitting.iter().filter_map(|index| names().nth(*index)).map(Into::into).collect();
            Err(NameError::Ambiguous { what, name: wanted.to_owned(), candidates })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn double_quotes_protect_a_dot() {
        let name: TableName = r#"shop.sales."b.""c""#.parse().unwrap();
        assert_eq!(
            (name.catalog.unwrap(), name.schema.unwrap(), name.name),
            ("shop".into(), "sales".into(), "b.\"c".into())
        );
        for text in ["", "a.", "a..b", "a.b.c.d", "\"open"] {
            assert!(text.parse::<TableName>().is_err(), "{text}");
        }
    }

    #[test]
    fn names_match_exactly_else_by_case_where_one_fits() {
        let resolve = |wanted| resolve_name("column", wanted, ["Id", "ID", "Total"]).map_err(|e| e.to_string());
        assert_eq!(resolve("ID"), Ok(1));
        assert_eq!(resolve("total"), Ok(2));
        assert_eq!(resolve("id").unwrap_err(), "the column `id` could be `Id` or `ID`: spell it exactly");
        assert_eq!(resolve("totl").unwrap_err(), "there is no column `totl`; did you mean `Total`?");
    }
}
