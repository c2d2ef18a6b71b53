//! What a database declares about a table's rows.

use itertools::Itertools;

use super::catalog::text_of;
use crate::sql::TableName;
use crate::value::Value;

/// Empty for a view, a file, or an engine that declares nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Constraints {
    /// The columns that are `NOT NULL`.
    pub required: Vec<String>,
    pub primary_key: Vec<String>,
    /// Other columns that are unique together, among all rows.
    pub unique_keys: Vec<Vec<String>>,
    pub foreign_keys: Vec<ForeignKey>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ForeignKey {
    pub columns: Vec<String>,
    /// As a definition would name it.
    pub parent: String,
    pub parent_columns: Vec<String>,
}

impl Constraints {
    /// From rows of the form that [`super::catalog::Catalog::constraints_query`] describes.
    pub(super) fn from_rows(rows: &[Vec<Value>]) -> Self {
        let mut found = Self::default();
        for rows in rows.chunk_by(|one, next| one[..2] == next[..2]) {
            let names = |index: usize| rows.iter().map(|row| text_of(&row[index])).collect::<Option<Vec<_>>>();
            // A key with an expression in it says nothing about its plain columns.
            let Some(columns) = names(3) else { continue };
            match (text_of(&rows[0][0]).as_deref(), text_of(&rows[0][5]), names(6)) {
                (Some("required"), ..) => found.required = columns,
                (Some("primary"), ..) => found.primary_key = columns,
                (Some("unique"), ..) => found.unique_keys.push(columns),
                (Some("foreign"), Some(name), Some(parent_columns)) => {
                    let parent = TableName { catalog: None, schema: text_of(&rows[0][4]), name }.spelt();
                    found.foreign_keys.push(ForeignKey { columns, parent, parent_columns });
                }
                _ => {}
            }
        }
        found.unique_keys = found.unique_keys.into_iter().unique().filter(|key| *key != found.primary_key).collect();
        found
    }
}
