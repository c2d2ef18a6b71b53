//! Takes each document by itself, for one environment: holds it to the schema, expands it, and gives it its type.

use std::collections::HashMap;

use rayon::prelude::*;

use super::expand::{self, Templates};
use super::limits::{Budget, Excess};
use super::node::{Node, Position};
use super::read::Written;
use super::text::{Report, Text};
use crate::definition::diagnostic::MOST_REPORTED;
use crate::definition::{Definition, Diagnostic, Family, Key, Kind, schema};

pub struct Pass<'a> {
    pub texts: &'a [Text],
    pub environment: Option<&'a str>,
    pub budget: Budget,
}

/// As much of a document as could be made out.
pub struct Entry {
    pub key: Option<Key>,
    /// The expanded document, kept for its positions.
    pub root: Node,
    pub start: Position,
    pub definition: Option<Definition>,
}

impl Pass<'_> {
    pub fn expand_all(&self, written: Vec<Written>, diagnostics: &mut Vec<Diagnostic>) -> Result<Vec<Entry>, Excess> {
        let mut expand = |documents: Vec<Written>, templates: &Templates| {
            let (entries, found): (Vec<Entry>, Vec<_>) =
                documents.into_par_iter().map(|document| self.expand(document, templates)).unzip();
            diagnostics.extend(found.into_iter().flatten());
            entries
        };
        let (templates, others) = written.into_iter().partition(|document| document.kind == Kind::Template);
        let mut entries = expand(templates, &Templates::new());
        let templates =
            named(&entries, Family::Template, |entry| entry.definition.as_ref().and(entry.root.get("spec")));
        let others = expand(others, &templates);
        entries.extend(others);
        self.budget.check().map(|()| entries)
    }

    fn expand(&self, written: Written, templates: &Templates) -> (Entry, Vec<Diagnostic>) {
        let Written { kind, mut root, start } = written;
        let mut report = Report { texts: self.texts, start, diagnostics: Vec::new() };
        let key = root.find("/metadata/name").and_then(Node::as_str).map(|name| Key::new(kind.family(), name));
        let mut json = validate(kind, &mut root, false, &mut report);
        let unused = if kind == Kind::Template { expand::unused_parameters(&root) } else { Vec::new() };
        let mut is_expanded = true;
        if ["/spec/environments", "/spec/template"].iter().any(|pointer| root.find(pointer).is_some()) {
            let was_valid = report.diagnostics.is_empty();
            expand::apply_environment(&mut root, self.environment);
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
        if report.diagnostics.is_empty() {
            report.diagnostics.extend(unused.iter().take(MOST_REPORTED).map(|it| it.located(&root, start, self.texts)));
        }
        (Entry { key, root, start, definition: typed.and_then(Result::ok) }, report.diagnostics)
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

/// Every name in a family. An entry that is invalid has one too, so that those who refer to it are not blamed.
pub fn named<'a, T>(
    entries: &'a [Entry],
    family: Family,
    pick: impl Fn(&'a Entry) -> Option<T>,
) -> HashMap<&'a str, Option<T>> {
    let name = |entry: &'a Entry| entry.key.as_ref().filter(|key| key.family == family).map(|key| key.name.as_str());
    entries.iter().filter_map(|entry| Some((name(entry)?, pick(entry)))).collect()
}
