//! From the text of files to valid definitions, or to every error in them.

mod checklist;
mod expand;
mod known;
mod limits;
mod meaning;
mod node;
mod notifying;
mod recognize;
mod survey;
mod text;
mod valid;
mod yaml;

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use rayon::prelude::*;

use self::expand::Templates;
use self::known::Knots;
pub use self::known::{Index, Known};
pub use self::limits::LARGEST_FILE;
use self::limits::{Budget, MOST_DEFINITIONS, MOST_ENVIRONMENTS, Spent};
use self::meaning::{Fault, Neighbours};
use self::node::{Node, Position};
use self::text::{Report, Text};
pub use self::valid::{Definitions, Valid};
use super::diagnostic::MOST_REPORTED;
use super::{Definition, Diagnostic, Family, Key, Kind, Resources, Severity, schema};
use crate::words::{closest, did_you_mean};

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

/// One of our documents, as it was written.
struct Written {
    kind: Kind,
    root: Node,
    start: Position,
}

#[derive(Debug)]
struct Entry {
    key: Option<Key>,
    /// The expanded document, kept for its positions.
    root: Node,
    start: Position,
    definition: Option<Definition>,
}

pub fn load(files: Files, options: &Options) -> Loaded {
    load_within_limits(files, options, Spent::default()).unwrap_or_else(|excess| {
        let message = format!("{excess}: split them between paths, or use .tallylineignore");
        Loaded {
            documents: 0,
            diagnostics: vec![Diagnostic::of_file(Severity::Error, ".", message)],
            definitions: None,
        }
    })
}

/// Fails with the limit that the files pass together. What else is wrong with them would depend on where reading stopped.
fn load_within_limits(files: Files, options: &Options, before: Spent) -> Result<Loaded, String> {
    let Files { contents, mut diagnostics, mut ids, .. } = files;
    let ids: Vec<Option<String>> = contents.iter().map(|(path, _)| ids.remove(path)).collect();
    let (texts, undecodable): (Vec<Text>, Vec<_>) =
        contents.into_par_iter().map(|(path, bytes)| decode(path, &bytes)).unzip();
    diagnostics.extend(undecodable.into_iter().flatten());

    let budget = Budget::default();
    budget.spend(before.values);
    let (written, faults): (Vec<_>, Vec<_>) =
        (0..texts.len()).into_par_iter().map(|file| read(&texts, file, &budget)).unzip();
    budget.excess().map_or(Ok(()), Err)?;
    let written: Vec<Written> = written.into_iter().flatten().collect();
    diagnostics.extend(faults.into_iter().flatten());
    // A definition that can't be read would also be reported by each task that refers to it.
    let is_complete = !diagnostics.iter().any(|diagnostic| diagnostic.message.starts_with(yaml::INVALID));

    let environments =
        written.iter().filter_map(|document| document.root.find("/spec/environments")).flat_map(Node::entries);
    let mut others: BTreeSet<Option<String>> = environments.map(|(name, _)| Some(name.clone())).chain([None]).collect();
    let documents = written.len();
    let mut spent =
        Spent { values: 0, environments: &before.environments | &others.iter().flatten().cloned().collect() };
    if documents > MOST_DEFINITIONS {
        return Err(format!("there are more than the limit of {MOST_DEFINITIONS} definitions"));
    } else if spent.environments.len() > MOST_ENVIRONMENTS {
        return Err(format!("the definitions name more than the limit of {MOST_ENVIRONMENTS} environments"));
    }
    if !others.remove(&options.environment) && !spent.environments.is_empty() {
        diagnostics.push(without_overlays(options.environment.as_deref().unwrap_or_default(), &spent.environments));
    }
    let mut knots = Knots::default();
    let mut pass = |written, environment: Option<&str>, diagnostics: &mut Vec<Diagnostic>| {
        let pass = Pass { texts: &texts, options, is_complete, budget: budget.copy() };
        let entries = pass.expand_all(written, environment, diagnostics, &mut knots);
        spent.values = spent.values.max(pass.budget.spent());
        entries
    };
    for environment in &others {
        let copies = written.iter().map(|document| Written { root: document.root.clone(), ..*document }).collect();
        pass(copies, environment.as_deref(), &mut diagnostics)?;
        // Most errors are the same in every environment.
        diagnostics.sort();
        diagnostics.dedup();
    }
    let entries = pass(written, options.environment.as_deref(), &mut diagnostics)?;

    diagnostics.sort();
    diagnostics.dedup();
    if diagnostics.iter().any(Diagnostic::is_error) {
        return Ok(Loaded { documents, diagnostics, definitions: None });
    }
    let warned: HashSet<&str> = diagnostics.iter().map(|warning| warning.file.as_str()).collect();
    knots.tied.extend((0..texts.len()).filter(|file| warned.contains(texts[*file].path.as_str())));
    let keys = entries.iter().filter_map(|entry| Some((entry.start.file, entry.key.as_ref()?)));
    let (ties, resources) = (knots.ties(&ids, keys, options, spent), resources_of(&entries));
    let valid =
        entries.into_iter().filter_map(|entry| Some(Valid::written(entry.definition?, entry.root, entry.start)));
    let mut valid: Vec<Valid> = valid.collect();
    valid.par_sort_unstable_by(|a, b| a.key.cmp(&b.key));
    Ok(Loaded { documents, diagnostics, definitions: Some(Definitions { valid, resources, texts, ties }) })
}

/// One YAML value, read as it would be in a file.
pub fn read_value(text: &str) -> Result<serde_json::Value, String> {
    match yaml::parse(text, 0, &Budget::default()) {
        (_, Some(error)) => Err(error.message),
        (documents, None) => match &documents[..] {
            [only] => only.faults.first().map_or_else(|| Ok(only.root.to_json()), |(_, fault)| Err(fault.clone())),
            _ => Err("this takes one YAML value".to_owned()),
        },
    }
}

/// An environment may be the base as it stands, but a near miss of another's name would check the wrong database.
fn without_overlays(name: &str, known: &BTreeSet<String>) -> Diagnostic {
    let starts_alike = |other: &String| name.bytes().zip(other.bytes()).all(|(a, b)| a.eq_ignore_ascii_case(&b));
    let is_near = known.iter().any(starts_alike) || closest(name, known.iter().map(String::as_str)).is_some();
    let message = format!(
        "no definition has the environment `{name}`, only {}; if it needs no overlay, give one of them `environments: {{{name}: {{}}}}`",
        known.iter().take(20).join(", ")
    );
    Diagnostic::of_file(if is_near { Severity::Error } else { Severity::Warning }, ".", message)
}

fn decode(path: String, bytes: &[u8]) -> (Text, Option<Diagnostic>) {
    let (content, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    let text = Text::new(path, content.into_owned());
    let offset = had_errors.then(|| text.content.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
    let diagnostic =
        offset.map(|offset| text.diagnostic(Severity::Error, offset, "this is not UTF-8: save the file as UTF-8"));
    (text, diagnostic)
}

fn read(texts: &[Text], file: usize, budget: &Budget) -> (Vec<Written>, Vec<Diagnostic>) {
    let (documents, syntax_error) = yaml::parse(&texts[file].content, file, budget);
    let mut report = Report { texts, start: Position { file, offset: 0 }, diagnostics: Vec::new() };
    if let Some(error) = syntax_error {
        let is_ours = texts[file].content.contains("tallyline");
        let aside = if is_ours { "" } else { "; if this is another tool's file, list it in .tallylineignore" };
        report.error(Some(Position { file, offset: error.offset }), format!("{}{aside}", error.message));
    }
    let mut written = Vec::new();
    for yaml::Document { root, faults } in documents {
        report.start = root.at.unwrap_or(report.start);
        if let Some(kind) = recognize::kind_of(&root, &mut report) {
            faults.into_iter().for_each(|(at, message)| report.error(at, message));
            written.push(Written { kind, root, start: report.start });
        }
    }
    (written, report.diagnostics)
}

/// Expands and checks every document for one environment.
struct Pass<'a> {
    texts: &'a [Text],
    options: &'a Options,
    is_complete: bool,
    budget: Budget,
}

impl Pass<'_> {
    fn report(&self, start: Position) -> Report<'_> {
        Report { texts: self.texts, start, diagnostics: Vec::new() }
    }

    fn expand_all(
        &self,
        written: Vec<Written>,
        environment: Option<&str>,
        diagnostics: &mut Vec<Diagnostic>,
        knots: &mut Knots,
    ) -> Result<Vec<Entry>, String> {
        let mut expand = |documents: Vec<Written>, templates: &Templates| {
            let (entries, found): (Vec<Entry>, Vec<_>) =
                documents.into_par_iter().map(|document| self.expand(document, environment, templates)).unzip();
            diagnostics.extend(found.into_iter().flatten());
            entries
        };
        let (templates, others) = written.into_iter().partition(|document| document.kind == Kind::Template);
        let mut entries = expand(templates, &Templates::new());
        let templates =
            named(&entries, Family::Template, |entry| entry.definition.as_ref().and(entry.root.get("spec")));
        let others = expand(others, &templates);
        entries.extend(others);
        self.budget.excess().map_or(Ok(()), Err)?;
        diagnostics.extend(self.check_together(&entries, knots));
        Ok(entries)
    }

    fn expand(&self, written: Written, environment: Option<&str>, templates: &Templates) -> (Entry, Vec<Diagnostic>) {
        let Written { kind, mut root, start } = written;
        let mut report = self.report(start);
        let key = root.find("/metadata/name").and_then(Node::as_str).map(|name| Key::new(kind.family(), name));
        let mut json = validate(kind, &mut root, false, &mut report);
        let mut is_expanded = true;
        if ["/spec/environments", "/spec/template"].iter().any(|pointer| root.find(pointer).is_some()) {
            let was_valid = report.diagnostics.is_empty();
            expand::apply_environment(&mut root, environment);
            is_expanded = was_valid && expand::apply_template(&mut root, kind, templates, &self.budget, &mut report);
            if is_expanded {
                json = validate(kind, &mut root, true, &mut report);
            }
        }
        if let Some(spec) = root.get("spec").filter(|_| kind == Kind::Template) {
            expand::check_template(spec, &mut report);
            is_expanded = report.diagnostics.is_empty();
        }
        // What the schema refused has been removed, so the rest can still be checked for meaning.
        let typed = is_expanded.then(|| Definition::from_json(&json.to_string()));
        if let Some(Err(error)) = typed.as_ref().filter(|_| report.diagnostics.is_empty()) {
            report.error(None, error);
        }
        (Entry { key, root, start, definition: typed.and_then(Result::ok) }, report.diagnostics)
    }

    fn check_together(&self, entries: &[Entry], knots: &mut Knots) -> Vec<Diagnostic> {
        let neighbours = Neighbours {
            resources: named(entries, Family::Resource, |entry| entry.definition.as_ref()?.as_resource()),
            tasks: named(entries, Family::Task, |entry| entry.definition.as_ref()?.as_task()),
            supplied: &self.options.supplied_variables,
        };
        let notifiers: HashSet<&str> = named(entries, Family::Notifier, |_| Some(())).into_keys().collect();
        let check = |entry: &Entry| match &entry.definition {
            Some(Definition::Resource(resource)) => meaning::check_resource(resource),
            Some(Definition::Notifier(notifier)) => notifying::check_notifier(notifier),
            Some(Definition::Task(task)) => {
                let mut faults = meaning::check_task(task, &neighbours);
                faults.extend(notifying::check_handlers(task, &notifiers));
                faults
            }
            _ => Vec::new(),
        };
        let faults = entries.par_iter().flat_map_iter(|entry| {
            check(entry)
                .into_iter()
                .take(MOST_REPORTED)
                .map(|fault| (entry.start.file, entry.diagnose(self.texts, &fault)))
        });
        let (warned, mut diagnostics): (Vec<usize>, Vec<Diagnostic>) =
            faults.filter(|(_, diagnostic)| self.is_complete || !diagnostic.message.starts_with(UNKNOWN)).unzip();
        // A task's warning may lie in its Template's file.
        knots.tied.extend(warned);

        let mut first: HashMap<&Key, &Entry> = HashMap::new();
        for (key, entry) in entries.iter().filter_map(|entry| Some((entry.key.as_ref()?, entry))) {
            let earlier = *first.entry(key).or_insert(entry);
            if !std::ptr::eq(earlier, entry) {
                let place = self.texts[earlier.start.file].diagnostic(Severity::Error, earlier.start.offset, "");
                let mut report = self.report(entry.start);
                let message =
                    format!("the name `{}` is already taken, at {}:{}: rename one", key.name, place.file, place.line);
                report.error(entry.root.locate("/metadata/name", true), message);
                diagnostics.extend(report.diagnostics);
            }
        }

        let resources = resources_of(entries);
        let tasks = neighbours.tasks.par_iter().filter_map(|(name, task)| Some((*name, (*task)?.upstream(&resources))));
        let readers: Vec<_> = tasks.filter(|(_, upstream)| !upstream.is_empty()).collect();
        let reader_names: HashSet<&str> = readers.iter().map(|(name, _)| *name).collect();
        for entry in entries {
            match entry.definition.as_ref().and_then(Definition::as_task) {
                None => knots.context.insert(entry.start.file),
                Some(task) if reader_names.contains(task.name()) || !task.exports().is_empty() => {
                    knots.tied.insert(entry.start.file)
                }
                Some(_) => continue,
            };
        }
        for (name, fault) in meaning::cycles(readers.into_iter().collect()) {
            diagnostics
                .extend(first.get(&Key::new(Family::Task, &name)).map(|entry| entry.diagnose(self.texts, &fault)));
        }
        diagnostics
    }
}

/// Reports what the schema refuses, removes it from the document, and returns what is left.
fn validate(kind: Kind, root: &mut Node, is_expanded: bool, report: &mut Report) -> serde_json::Value {
    let mut json = root.to_json();
    // Without its `template`, the schema asks an expanded task for every key.
    let link = json
        .get_mut("spec")
        .and_then(|spec| spec.as_object_mut())
        .filter(|_| is_expanded)
        .and_then(|spec| spec.shift_remove("template"));
    let violations = schema::violations(kind, &json);
    if violations.is_empty() && link.is_none() {
        return json;
    }
    for violation in &violations {
        report.error(root.locate(&violation.at, violation.is_value), &violation.message);
    }
    violations.iter().for_each(|violation| root.remove_at(&violation.at));
    root.to_json()
}

fn named<'a, T>(
    entries: &'a [Entry],
    family: Family,
    pick: impl Fn(&'a Entry) -> Option<T>,
) -> HashMap<&'a str, Option<T>> {
    let name = |entry: &'a Entry| entry.key.as_ref().filter(|key| key.family == family).map(|key| key.name.as_str());
    entries.iter().filter_map(|entry| Some((name(entry)?, pick(entry)))).collect()
}

fn resources_of(entries: &[Entry]) -> Resources {
    let resources = entries.iter().filter_map(|entry| entry.definition.as_ref()?.as_resource());
    resources.map(|resource| (resource.name().to_owned(), resource.clone())).collect()
}

const UNKNOWN: &str = "there is no ";

fn unknown_name<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    // Each wrong name is held against all the right ones, and both can be many.
    const MOST_COMPARED: usize = 1_000;
    let known = known.into_iter();
    let known: BTreeSet<&str> = if known.size_hint().0 > MOST_COMPARED { BTreeSet::new() } else { known.collect() };
    let remedy = match closest(name, known.iter().copied()) {
        meant @ Some(_) => did_you_mean(meant),
        None if (1..=5).contains(&known.len()) => format!("; use {}, or define it", Vec::from_iter(known).join(" or ")),
        None => ": define it, or correct the name".to_owned(),
    };
    format!("{UNKNOWN}{what} `{name}`{remedy}")
}

impl Entry {
    fn diagnose(&self, texts: &[Text], fault: &Fault) -> Diagnostic {
        diagnose(&self.root, self.start, texts, fault)
    }
}

fn diagnose(root: &Node, start: Position, texts: &[Text], fault: &Fault) -> Diagnostic {
    let at = root.locate(&format!("/spec{}", fault.at), true).unwrap_or(start);
    texts[at.file].diagnostic(fault.severity, at.offset, &fault.message)
}
