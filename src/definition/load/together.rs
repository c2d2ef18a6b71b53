//! Holds the definitions against each other.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rayon::prelude::*;

use super::fault::Fault;
use super::known::Knots;
use super::meaning::{self, Neighbours};
use super::pass::{Entry, named};
use super::text::Text;
use super::{Options, cycles, notifying};
use crate::definition::diagnostic::MOST_REPORTED;
use crate::definition::{Definition, Diagnostic, Family, Key, Resources, Severity};

/// Unless the files were read whole (`is_complete`), no name is reported as unknown.
pub fn check(
    entries: &[Entry],
    texts: &[Text],
    options: &Options,
    is_complete: bool,
    knots: &mut Knots,
) -> Vec<Diagnostic> {
    let neighbours = Neighbours {
        resources: named(entries, Family::Resource, |entry| entry.definition.as_ref()?.as_resource()),
        tasks: named(entries, Family::Task, |entry| entry.definition.as_ref()?.as_task()),
        notifiers: named(entries, Family::Notifier, |_| Some(())).into_keys().collect(),
        supplied: &options.supplied_variables,
    };
    let diagnose = |entry: &Entry, fault: &Fault| fault.located(&entry.root, entry.start, texts);
    let found = entries.par_iter().flat_map_iter(|entry| {
        let faults = faults_of(entry, &neighbours).into_iter().filter(|fault| is_complete || !fault.is_unknown_name);
        faults.take(MOST_REPORTED).map(|fault| (entry.start.file, diagnose(entry, &fault)))
    });
    let (warned, mut diagnostics): (Vec<usize>, Vec<Diagnostic>) = found.unzip();
    // A task's warning may lie in its Template's file.
    knots.tied.extend(warned);

    let mut first: HashMap<&Key, &Entry> = HashMap::new();
    for (key, entry) in entries.iter().filter_map(|entry| Some((entry.key.as_ref()?, entry))) {
        let earlier = *first.entry(key).or_insert(entry);
        diagnostics.extend((!std::ptr::eq(earlier, entry)).then(|| name_taken(key, earlier, entry, texts)));
    }

    let readers = readers(&neighbours, &resources_of(entries));
    for entry in entries {
        match entry.definition.as_ref().and_then(Definition::as_task) {
            None => knots.context.insert(entry.start.file),
            Some(task) if readers.contains_key(task.name()) || !task.exports().is_empty() => {
                knots.tied.insert(entry.start.file)
            }
            Some(_) => continue,
        };
    }
    for (name, fault) in cycles::find(readers) {
        diagnostics.extend(first.get(&Key::new(Family::Task, &name)).map(|entry| diagnose(entry, &fault)));
    }
    diagnostics
}

fn faults_of(entry: &Entry, neighbours: &Neighbours) -> Vec<Fault> {
    match &entry.definition {
        Some(Definition::Resource(resource)) => meaning::check_resource(resource),
        Some(Definition::Notifier(notifier)) => notifying::check_notifier(notifier),
        Some(Definition::Task(task)) => meaning::check_task(task, neighbours),
        Some(Definition::Template(_)) | None => Vec::new(),
    }
}

fn name_taken(key: &Key, earlier: &Entry, entry: &Entry, texts: &[Text]) -> Diagnostic {
    let other = &texts[earlier.start.file];
    let line = other.line_of(earlier.start.offset).0;
    let message = format!("the name `{}` is already taken, at {}:{line}: rename one", key.name, other.path);
    let at = entry.root.locate("/metadata/name", true).unwrap_or(entry.start);
    texts[at.file].diagnostic(Severity::Error, at.offset, message)
}

/// Each task that reads what others export, with those others.
fn readers<'a>(neighbours: &Neighbours<'a>, resources: &Resources) -> BTreeMap<&'a str, BTreeSet<String>> {
    let tasks = neighbours.tasks.par_iter().filter_map(|(name, task)| Some((*name, (*task)?.upstream(resources))));
    tasks.filter(|(_, upstream)| !upstream.is_empty()).collect()
}

pub fn resources_of(entries: &[Entry]) -> Resources {
    let resources = entries.iter().filter_map(|entry| entry.definition.as_ref()?.as_resource());
    resources.map(|resource| (resource.name().to_owned(), resource.clone())).collect()
}
