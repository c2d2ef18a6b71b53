//! Keys and references: those that are declared, and those that names suggest where none is.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::json;

use super::Idea;
use super::measure::{Figures, Profile};
use super::names::{Name, place, row_names};
use crate::datastore::{Constraints, Table};
use crate::sql::Dialect;

/// A table that may be referred to.
pub struct Parent {
    pub table: Table,
    pub constraints: Constraints,
}

/// The datastore's tables, by what one of their rows is called.
pub struct Parents {
    by_row_name: HashMap<String, Vec<(Option<String>, String)>>,
    /// Those that have been looked up, even if in vain.
    known: HashMap<String, Option<Parent>>,
}

impl Parents {
    pub fn new<'a>(tables: impl IntoIterator<Item = &'a String>, dialect: Dialect) -> Self {
        let entries = tables.into_iter().filter(|table| !table.contains("${")).flat_map(|table| {
            let (schema, name) = place(table, dialect);
            row_names(&name).into_iter().map(move |row| (row, (schema.clone(), table.clone())))
        });
        Self { by_row_name: entries.into_group_map(), known: HashMap::new() }
    }

    /// The tables that the profile's columns seem to refer to, and that [`Self::learn`] has yet to be told of.
    pub fn unknown(&self, profile: &Profile) -> Vec<String> {
        let named = profile.columns.iter().filter_map(|figures| self.named_by(figures, profile));
        named.filter(|table| !self.known.contains_key(*table)).unique().cloned().collect()
    }

    pub fn learn(&mut self, name: String, parent: Option<Parent>) {
        self.known.insert(name, parent);
    }

    /// The table that a column is named for. One in the same schema or folder goes first.
    fn named_by<'a>(&'a self, figures: &Figures, profile: &'a Profile) -> Option<&'a String> {
        if is_own_key(figures, profile) {
            return None;
        } else if figures.name.squashed() == "parentid" && !self.by_row_name.contains_key("parent") {
            return Some(&profile.name);
        }
        let tables = figures.name.owners().iter().find_map(|owner| self.by_row_name.get(owner))?;
        let schema = place(&profile.name, profile.dialect).0;
        let beside = tables.iter().find(|(other, _)| *other == schema);
        beside.or(tables.iter().exactly_one().ok()).map(|(_, table)| table)
    }

    /// The table and column that an undeclared reference leads to.
    fn target<'a>(&'a self, figures: &Figures, profile: &'a Profile) -> Option<(&'a String, &'a String)> {
        let name = self.named_by(figures, profile)?;
        let Parent { table, constraints } = self.known.get(name)?.as_ref()?;
        let own = figures.name.squashed();
        let ending = |column: &&String| {
            let column = Name::of(column);
            own.ends_with(&column.squashed()) && (column.is_key() || !column.owners().is_empty())
        };
        let others = table.columns.iter().map(|column| &column.name);
        let others = others.filter(|column| *name != profile.name || **column != figures.column.name);
        let key = others.filter(ending).max_by_key(|column| column.len());
        Some((name, key.or(constraints.primary_key.iter().exactly_one().ok())?))
    }
}

/// `id`, or `order_id` in `orders`.
fn is_own_key(figures: &Figures, profile: &Profile) -> bool {
    let name = figures.name.squashed();
    let row_names = row_names(&place(&profile.name, profile.dialect).1);
    matches!(&*name, "id" | "uuid" | "guid")
        || figures.name.owners().first().is_some_and(|owner| row_names.contains(owner) && name.len() > owner.len())
}

/// What ties a table's rows to each other and to other tables.
pub(super) struct Keys {
    pub ideas: Vec<Idea>,
    /// The columns that tell the rows apart.
    pub identity: Vec<String>,
    /// Every column of a key or a reference.
    pub columns: Vec<String>,
}

impl Keys {
    pub fn of(profile: &Profile, parents: &Parents) -> Self {
        let Constraints { primary_key, unique_keys, foreign_keys, .. } = &profile.constraints;
        let mut this = Self { ideas: Vec::new(), identity: primary_key.clone(), columns: Vec::new() };
        let unique = |columns: &[String]| json!({"type": "UNIQUE", "columns": columns});
        let reference = |column: &str, table: &str, key: &str| json!({"type": "REFERENCES", "column": column, "to": {"table": table, "column": key}});
        let declared = foreign_keys
            .iter()
            .flat_map(|key| key.columns.iter().zip(&key.parent_columns).map(move |pair| (key, pair)));
        let mut references = declared
            .filter(|(key, _)| !key.parent.contains("${"))
            .map(|(key, (column, parent))| {
                (column, Idea::expected(reference(column, &key.parent, parent), "Declared foreign keys."))
            })
            .collect_vec();
        for figures in profile.columns.iter().filter(|figures| figures.filled > 0) {
            let column = &figures.column.name;
            if let Some((table, key)) =
                parents.target(figures, profile).filter(|_| references.iter().all(|(it, _)| *it != column))
            {
                references.push((
                    column,
                    Idea::expected(reference(column, table, key), "Named like references, and none is an orphan."),
                ));
            }
        }

        if !primary_key.is_empty() {
            this.add(profile, primary_key, Idea::expected(unique(primary_key), "The primary key."));
        } else if let Some((key, is_sure)) =
            likely_key(profile, |column| references.iter().any(|(it, _)| *it == column))
        {
            let idea = Idea::guess(unique(&key), "Looks like the key, and no row repeats it.");
            this.add(profile, &key, Idea { is_expected: is_sure, ..idea });
            this.identity = if is_sure { key } else { Vec::new() };
        }
        for key in unique_keys {
            this.add(profile, key, Idea::expected(unique(key), "Declared unique."));
        }
        for (column, idea) in references {
            this.add(profile, std::slice::from_ref(column), idea);
        }
        this.ideas = this.ideas.into_iter().unique_by(|idea| idea.rule.to_string()).collect();
        this
    }

    fn add(&mut self, profile: &Profile, columns: &[String], idea: Idea) {
        let is_blank =
            profile.columns.iter().any(|figures| figures.filled == 0 && columns.contains(&figures.column.name));
        self.ideas.push(idea.with_if(is_blank, "allowEmpty", true));
        self.columns.extend_from_slice(columns);
    }
}

/// The columns that seem to tell the rows apart, and whether their names leave no doubt of it.
fn likely_key(profile: &Profile, is_reference: impl Fn(&String) -> bool) -> Option<(Vec<String>, bool)> {
    let names = |columns: &[&Figures]| columns.iter().map(|figures| figures.column.name.clone()).collect();
    let is_own = |figures: &&Figures| is_own_key(figures, profile);
    let own = profile.columns.iter().filter(is_own).min_by_key(|figures| !figures.name.squashed().ends_with("id"));
    let refers = |figures: &Figures| is_reference(&figures.column.name);
    match (own, &profile.columns[..]) {
        (Some(key), _) => Some((names(&[key]), key.name.squashed().ends_with("id"))),
        _ if profile.rows == 0 => None,
        (None, [first, ..]) if first.name.is_key() && !refers(first) => Some((names(&[first]), false)),
        // A link between two tables, or the lines of a document.
        (None, [first, second, ..])
            if refers(first) && (refers(second) || second.name.is_key() || second.name.is_line_number()) =>
        {
            Some((names(&[first, second]), false))
        }
        _ => None,
    }
}
