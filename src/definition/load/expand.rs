//! Applies an environment's overlay and a task's template to a document.

use std::collections::{HashMap, HashSet};

use super::fault::{Fault, unknown_name, warning};
use super::limits::Budget;
use super::node::{Node, Shape};
use super::text::Report;
use crate::definition::Kind;
use crate::definition::schema::{NOT_FOR_TEMPLATES, spec_keys};
use crate::words::{closest, did_you_mean};

/// Each Template's `spec`, by name. One that is invalid has none.
pub type Templates<'a> = HashMap<&'a str, Option<&'a Node>>;

pub fn apply_environment(root: &mut Node, environment: Option<&str>) {
    let Some(spec) = root.get_mut("spec") else { return };
    if let Some(overlays) = spec.remove("environments")
        && let Some(overlay) = environment.and_then(|name| overlays.get(name))
    {
        spec.merge(overlay, &mut |_, _| {});
    }
}

/// Merges the task's template into it, and says whether that could be done.
pub fn apply_template(
    root: &mut Node,
    kind: Kind,
    templates: &Templates,
    budget: &Budget,
    report: &mut Report,
) -> bool {
    let Some(spec) = root.get_mut("spec") else { return true };
    let Some(link) = spec.get("template").cloned() else { return true };
    let name = link.as_str().unwrap_or_default();
    let template = match templates.get(name) {
        Some(Some(template)) => template,
        Some(None) => return false,
        None => {
            report.error(link.at, unknown_name("Template", name, templates.keys().copied()));
            return false;
        }
    };
    if !(budget.spend(0) && budget.spend(template.cost())) {
        return false;
    }
    let made_for = template.get("kind").and_then(Node::as_str).unwrap_or_default();
    let Some(mut properties) = template.get("properties").cloned().filter(|_| made_for == kind.as_str()) else {
        report.error(link.at, format!("the Template `{name}` is for the kind {made_for}, not {kind}"));
        return false;
    };

    let errors = report.diagnostics.len();
    let with = spec.remove("with");
    let declared: Vec<(&String, &Node)> = template.get("parameters").into_iter().flat_map(Node::entries).collect();
    let mut values: HashMap<&str, &Node> = declared.iter().map(|(key, default)| (key.as_str(), *default)).collect();
    for (key, value) in with.iter().flat_map(Node::entries) {
        if values.insert(key, value).is_none() {
            report.error(value.key_at, unknown_name("parameter", key, declared.iter().map(|(key, _)| key.as_str())));
        }
    }
    for (key, _) in declared.iter().filter(|(key, _)| values[key.as_str()].is_null()) {
        report.error(link.at, format!("the Template `{name}` needs a value for `{key}`: set it under `with`"));
    }
    for_each_parameter(&mut properties, &mut |node, parameter| {
        if let Some(value) = values.get(parameter).filter(|value| budget.spend(0) && budget.spend(value.cost())) {
            *node = Node { key_at: value.key_at.or(node.key_at), ..(*value).clone() };
        }
    });

    if !budget.spend(0) {
        return false;
    }

    let extra = spec.remove("extraChecks");
    spec.merge(&properties, &mut |key, own| {
        let remedy = if key == "checks" { "put the task's own under `extraChecks`" } else { "remove it here" };
        report.error(own.key_at, format!("the Template `{name}` controls `{key}`: {remedy}"));
    });
    if let (Some(extra), Shape::Map(spec)) = (extra, &mut spec.shape) {
        match (spec.get_mut("checks").map(|checks| &mut checks.shape), extra.shape.clone()) {
            (Some(Shape::List(checks)), Shape::List(more)) => checks.extend(more),
            _ => drop(spec.entry("checks".to_owned()).or_insert(extra)),
        }
    }
    report.diagnostics.len() == errors
}

/// What the schema can't know of a Template: which keys its kind has, and which parameters it declares.
pub fn check_template(spec: &Node, report: &mut Report) {
    let (Some(kind), Some(properties)) =
        (spec.get("kind").and_then(Node::as_str).and_then(Kind::named), spec.get("properties"))
    else {
        return;
    };
    let mut keys = spec_keys(kind);
    keys.retain(|key| !NOT_FOR_TEMPLATES.contains(&key.as_str()));
    for (key, value) in properties.entries().filter(|(key, _)| !keys.contains(key)) {
        let hint = did_you_mean(closest(key, keys.iter().map(String::as_str)));
        report.error(value.key_at, format!("a Template can't set `{key}` of a {kind}{hint}"));
    }
    let declared: HashSet<&str> =
        spec.get("parameters").into_iter().flat_map(Node::entries).map(|(key, _)| key.as_str()).collect();
    for_each_parameter(&mut properties.clone(), &mut |node, parameter| {
        if !declared.contains(parameter) {
            report.error(node.at.or(node.key_at), unknown_name("parameter", parameter, declared.iter().copied()));
        }
    });
}

/// Warns of each parameter that a Template uses in no environment.
pub fn unused_parameters(root: &Node) -> Vec<Fault> {
    let mut used = HashSet::new();
    for_each_parameter(&mut root.clone(), &mut |_, parameter| used.extend([parameter.to_owned()]));
    let declared = root.find("/spec/parameters").into_iter().flat_map(Node::entries);
    let unused = |(name, _): (&String, _)| {
        let message = format!(
            "the parameter `{name}` is never used, so a value under `with` changes nothing: \
             write `${{param.{name}}}` as a whole value, or remove it"
        );
        warning(format!("/parameters/{name}"), message)
    };
    declared.filter(|(name, _)| !used.contains(*name)).map(unused).collect()
}

/// Visits each value that is exactly `${param.NAME}`.
fn for_each_parameter(node: &mut Node, visit: &mut dyn FnMut(&mut Node, &str)) {
    let name = node.as_str().and_then(|text| text.trim().strip_prefix("${param.")?.strip_suffix('}'));
    match name.filter(|name| !name.contains('}')).map(str::to_owned) {
        Some(name) => visit(node, &name),
        None => node.children_mut().into_iter().for_each(|child| for_each_parameter(child, visit)),
    }
}
