//! From the text of files to valid definitions, or to every error in them.

mod checklist;
mod cycles;
mod expand;
mod fault;
mod folded;
mod known;
mod limits;
mod meaning;
mod node;
mod notifying;
mod pass;
mod read;
mod recognize;
mod survey;
mod text;
mod together;
mod valid;
mod yaml;

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use rayon::prelude::*;

use self::known::Knots;
pub use self::known::{Index, Known};
pub use self::limits::LARGEST_FILE;
use self::limits::{Budget, Excess, MOST_DEFINITIONS, MOST_ENVIRONMENTS, Spent};
use self::node::Node;
use self::pass::{Entry, Pass};
pub use self::read::read_value;
use self::read::{Read, Written};
use self::text::Text;
pub use self::valid::{Definitions, Valid};
use super::{Diagnostic, Severity};
use crate::words::closest;

/// The files below a definitions path, as a source found them.
#[derive(Debug, Default)]
pub struct Files {
    /// Each file's path, as people should see it, and its bytes.
    pub contents: Vec<(String, Vec<u8>)>,
    /// About files that could not be read.
    pub diagnostics: Vec<Diagnostic>,
    /// For a commit, the id of each of these files, by its path.
    pub ids: HashMap<String, String>,
    /// The ids of the files that were not read, since they are [`Known`].
    pub spared: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub environment: Option<String>,
    /// The variables that the command line gives a value.
    pub supplied_variables: BTreeSet<String>,
}

/// The outcome of loading: every diagnostic, and the definitions only if none of them is an error.
#[derive(Debug)]
pub struct Loaded {
    /// The number of our documents, valid or not.
    pub documents: usize,
    pub diagnostics: Vec<Diagnostic>,
    pub definitions: Option<Definitions>,
}

pub fn load(files: Files, options: &Options) -> Loaded {
    load_within_limits(files, options, Spent::default()).unwrap_or_else(|excess| {
        let message = format!("{excess}: split them between paths, or use .tallylineignore");
        Loaded { documents: 0, diagnostics: vec![Diagnostic::general(Severity::Error, message)], definitions: None }
    })
}

/// Fails with the limit that the files pass together. What else is wrong with them would depend on where reading stopped.
fn load_within_limits(files: Files, options: &Options, before: Spent) -> Result<Loaded, Excess> {
    let Files { contents, mut diagnostics, mut ids, .. } = files;
    let ids: Vec<Option<String>> = contents.iter().map(|(path, _)| ids.remove(path)).collect();
    let budget = Budget::default();
    budget.spend(before.values);
    let Read { texts, written, is_complete } = read::all(contents, &budget, &mut diagnostics)?;

    let (documents, own) = (written.len(), environments_of(&written));
    let mut spent = Spent { values: 0, environments: &before.environments | &own };
    if documents > MOST_DEFINITIONS {
        return Err(Excess::Definitions);
    } else if spent.environments.len() > MOST_ENVIRONMENTS {
        return Err(Excess::Environments);
    }
    let chosen = options.environment.as_deref();
    if let Some(name) = chosen.filter(|name| !own.contains(*name) && !spent.environments.is_empty()) {
        diagnostics.push(without_overlays(name, &spent.environments));
    }

    let mut knots = Knots::default();
    let mut pass = |written, environment| {
        let pass = Pass { texts: &texts, environment, budget: budget.copy() };
        let entries = pass.expand_all(written, &mut diagnostics)?;
        spent.values = spent.values.max(pass.budget.spent());
        diagnostics.extend(together::check(&entries, &texts, options, is_complete, &mut knots));
        // Most errors are the same in every environment.
        diagnostics.sort();
        diagnostics.dedup();
        Ok(entries)
    };
    for other in own.iter().map(|name| Some(name.as_str())).chain([None]).filter(|other| *other != chosen) {
        pass(written.clone(), other)?;
    }
    let entries = pass(written, chosen)?;

    let is_valid = !diagnostics.iter().any(Diagnostic::is_error);
    let definitions = is_valid.then(|| {
        let warned: HashSet<&str> = diagnostics.iter().map(|warning| warning.file.as_str()).collect();
        knots.tied.extend(texts.iter().positions(|text| warned.contains(text.path.as_str())));
        let keys = entries.iter().filter_map(|entry| Some((entry.start.file, entry.key.as_ref()?)));
        let ties = knots.ties(&ids, keys, options, spent);
        gathered(entries, texts, ties)
    });
    Ok(Loaded { documents, diagnostics, definitions })
}

fn environments_of(written: &[Written]) -> BTreeSet<String> {
    let overlays = written.iter().filter_map(|document| document.root.find("/spec/environments"));
    overlays.flat_map(Node::entries).map(|(name, _)| name.clone()).collect()
}

/// An environment may be the base as it stands, but a near miss of another's name would check the wrong database.
fn without_overlays(name: &str, known: &BTreeSet<String>) -> Diagnostic {
    let starts_alike = |other: &String| name.bytes().zip(other.bytes()).all(|(a, b)| a.eq_ignore_ascii_case(&b));
    let is_near = known.iter().any(starts_alike) || closest(name, known.iter().map(String::as_str)).is_some();
    let message = format!(
        "no definition has the environment `{name}`, only {}; if it needs no overlay, give one of them `environments: {{{name}: {{}}}}`",
        known.iter().take(20).join(", ")
    );
    Diagnostic::general(if is_near { Severity::Error } else { Severity::Warning }, message)
}

fn gathered(entries: Vec<Entry>, texts: Vec<Text>, ties: known::Ties) -> Definitions {
    let resources = together::resources_of(&entries);
    let valid = |entry: Entry| Some(Valid::written(entry.definition?, entry.root, entry.start));
    let mut valid: Vec<Valid> = entries.into_iter().filter_map(valid).collect();
    valid.par_sort_unstable_by(|a, b| a.key.cmp(&b.key));
    Definitions { valid, resources, texts, ties }
}
