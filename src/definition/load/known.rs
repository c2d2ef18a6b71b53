//! Spares a commit the files that an earlier one has shown to be valid, so that a change costs what it changes.
//!
//! A file is *independent* if it has only tasks that neither export a variable nor read one, and no warning. What it
//! means follows from its own bytes and from the files of Resources, Notifiers and Templates. Every other file is
//! always read, and if anything is amiss the whole commit is, so that an error never comes from here.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::limits::{MOST_DEFINITIONS, Spent};
use super::valid::Valid;
use super::{Definitions, Files, Loaded, Options, load_within_limits};
use crate::definition::{Content, Definition, Family, Key};

/// What a valid commit leaves behind for the next. Files go by their ids in Git.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Index {
    context: Context,
    spent: Spent,
    /// The name and the hash of each task of each independent file.
    independent: BTreeMap<String, Vec<(String, String)>>,
}

/// All that the independent files depend on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Context {
    pub release: String,
    pub environment: Option<String>,
    pub files: BTreeSet<String>,
}

/// How the files of some definitions stand to each other.
#[derive(Debug, Default)]
pub(super) struct Ties {
    pub context: Context,
    pub spent: Spent,
    pub independent: Vec<(String, Vec<Key>)>,
}

/// The independent files of a commit, with their tasks.
#[derive(Debug, Default)]
pub struct Known {
    context: Context,
    spent: Spent,
    files: HashMap<String, Vec<(Definition, Arc<Content>)>>,
}

impl Definitions {
    pub fn index(&self) -> Index {
        let task = |key: &Key| Some((key.name.clone(), self.find(key)?.content().hash.clone()));
        let Ties { context, spent, independent } = &self.ties;
        let files = independent
            .par_iter()
            .filter_map(|(id, keys)| Some((id.clone(), keys.iter().map(task).collect::<Option<_>>()?)));
        Index { context: context.clone(), spent: spent.clone(), independent: files.collect() }
    }
}

impl Known {
    /// `deployed` gives a task's stored content. A file with a task that is no longer as it was is left unknown.
    pub fn new<'a>(index: Index, deployed: impl Fn(&Key) -> Option<&'a str> + Sync) -> Self {
        let task = |(name, hash): (String, String)| {
            let content = Content::new(deployed(&Key { family: Family::Task, name })?.to_owned());
            let definition = Definition::from_json(&content.json).ok().filter(|_| content.hash == hash)?;
            Some((definition, Arc::new(content)))
        };
        let files = index.independent.into_par_iter();
        let files = files.filter_map(|(id, tasks)| Some((id, tasks.into_iter().map(task).collect::<Option<_>>()?)));
        Self { context: index.context, spent: index.spent, files: files.collect() }
    }

    /// Whether this file need not be read.
    pub fn has(&self, id: &str) -> bool {
        self.files.contains_key(id)
    }

    /// Loads files from which the known ones were left out. Without a result, all must be read and loaded.
    pub fn load(&self, mut files: Files, options: &Options) -> Option<Loaded> {
        let spared = std::mem::take(&mut files.spared);
        if spared.is_empty() {
            return Some(super::load(files, options));
        }
        // What the replaced files cost is not taken off, so near a limit it comes to reading everything.
        let Loaded { documents, diagnostics, definitions } =
            load_within_limits(files, options, self.spent.clone()).ok()?;
        let mut definitions = definitions.filter(|found| found.ties.context == self.context)?;
        let read = definitions.valid.len();
        for id in spared {
            let tasks = self.files.get(&id)?;
            definitions.ties.independent.push((id, tasks.iter().map(|(task, _)| task.key()).collect()));
            definitions.valid.extend(tasks.iter().map(|(task, content)| Valid::known(task.clone(), content.clone())));
        }
        definitions.valid.par_sort_unstable_by(|a, b| a.key.cmp(&b.key));
        let documents = documents + definitions.valid.len() - read;
        let has_twins = definitions.valid.iter().tuple_windows().any(|(a, b)| a.key == b.key);
        (!has_twins && documents <= MOST_DEFINITIONS).then_some(Loaded {
            documents,
            diagnostics,
            definitions: Some(definitions),
        })
    }
}

/// Gathers, over every environment, which files others depend on or that depend on others.
#[derive(Default)]
pub(super) struct Knots {
    pub context: HashSet<usize>,
    pub tied: HashSet<usize>,
}

impl Knots {
    /// `ids` has each file's, if it has one, and `keys` the file of each definition.
    pub fn ties<'a>(
        self,
        ids: &[Option<String>],
        keys: impl Iterator<Item = (usize, &'a Key)>,
        options: &Options,
        spent: Spent,
    ) -> Ties {
        let mut keys = keys.map(|(file, key)| (file, key.clone())).into_group_map();
        let (mut files, mut independent) = (BTreeSet::new(), Vec::new());
        for (file, id) in ids.iter().enumerate().filter_map(|(file, id)| Some((file, id.clone()?))) {
            if self.context.contains(&file) {
                files.insert(id);
            } else if !self.tied.contains(&file) {
                independent.push((id, keys.remove(&file).unwrap_or_default()));
            }
        }
        let context =
            Context { release: env!("CARGO_PKG_VERSION").to_owned(), environment: options.environment.clone(), files };
        Ties { context, spent, independent }
    }
}
