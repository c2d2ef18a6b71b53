//! The checks that a schema can't make: names that must exist, SQL that must only read, variables that need a value.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::unknown_name;
use crate::definition::secret::{self, UrlPart};
use crate::definition::{Body, Engine, Expectation, Resource, Scalar, Severity, Task, Used};
use crate::sql::pattern::Pattern;
use crate::sql::variable::{Origin, Reference, VariableError};
use crate::sql::{Dialect, TableName, gate};
use crate::value::{Comparer, Value};

/// A fault at a JSON pointer from the definition's `spec`.
pub struct Fault {
    pub severity: Severity,
    pub at: String,
    pub message: String,
}

pub(super) fn error(at: impl Into<String>, message: impl ToString) -> Fault {
    Fault { severity: Severity::Error, at: at.into(), message: message.to_string() }
}

/// What the other definitions offer. One that is invalid is known by its name alone.
pub struct Neighbours<'a> {
    pub resources: HashMap<&'a str, Option<&'a Arc<Resource>>>,
    pub tasks: HashMap<&'a str, Option<&'a Arc<Task>>>,
    /// The variables given on the command line.
    pub supplied: &'a BTreeSet<String>,
}

impl Neighbours<'_> {
    fn dialect(&self, resource: &str) -> Option<Dialect> {
        Some((*self.resources.get(resource)?)?.dialect())
    }
}

pub fn check_resource(resource: &Resource) -> Vec<Fault> {
    let Some(url) = &resource.spec.url else { return Vec::new() };
    let schemes: &[&str] = match resource.spec.engine {
        Engine::Mysql => &["mysql://", "mariadb://"],
        Engine::Trino => &["https://", "http://"],
        _ => &["postgres://", "postgresql://"],
    };
    let faults = check_url(url, schemes);
    if faults.is_empty() && url.starts_with("http://") && secret::has_password(url) {
        return vec![error("/url", "a password or a token needs TLS: start the `url` with `https://`")];
    }
    faults
}

/// A URL whose password alone must be a secret.
pub fn check_url(url: &str, schemes: &[&str]) -> Vec<Fault> {
    let parts = match secret::url_parts(url) {
        Ok(parts) => parts,
        Err(reason) => return vec![error("/url", reason)],
    };
    let starts_with_secret = matches!(parts[..], [UrlPart::Text(""), UrlPart::Secret(_), ..]);
    if secret::has_typed_password(&parts) {
        vec![error(
            "/url",
            "a password must not be typed into a `url`: write `${secret.NAME}` in its place, and change it if it was pushed",
        )]
    } else if !starts_with_secret && !schemes.iter().any(|scheme| url.starts_with(scheme)) {
        vec![error("/url", format!("the `url` must start with `{}`, or be a `${{secret.NAME}}`", schemes[0]))]
    } else {
        Vec::new()
    }
}

pub fn check_task(task: &Task, neighbours: &Neighbours) -> Vec<Fault> {
    let mut faults = check_names(task);
    for usage in task.usages() {
        let problem = match usage.used {
            Used::Resource(name) if !neighbours.resources.contains_key(name) => {
                Some(unknown_name("Resource", name, neighbours.resources.keys().copied()))
            }
            Used::Sql { resource, role, text } => neighbours
                .dialect(resource)
                .and_then(|dialect| gate::admit(text, role, dialect).err())
                .map(|e| e.to_string()),
            Used::Table { resource, name }
                if neighbours.dialect(resource).is_some_and(|dialect| dialect != Dialect::Files) =>
            {
                (!name.contains("${")).then(|| name.parse::<TableName>().err()).flatten().map(|e| e.to_string())
            }
            _ => None,
        };
        let problems = match (problem, usage.used.references(&|name| neighbours.dialect(name))) {
            (Some(problem), _) => vec![problem],
            (None, Err(problem)) => vec![problem.to_string()],
            (None, Ok(used)) => {
                used.iter().filter_map(|reference| check_variable(reference, task, neighbours)).collect()
            }
        };
        faults.extend(problems.into_iter().map(|problem| error(&usage.at, problem)));
    }
    for check in task.check_heads() {
        if check.expectation.is_some_and(has_crossed_bounds) {
            faults.push(error(
                format!("{}/minValue", check.at),
                "`minValue` is above `maxValue`, so no value could match: swap them",
            ));
        }
    }
    if let Body::Checklist(checklist) = &task.body {
        faults.extend(super::checklist::check(checklist));
    }
    if let Body::TableCheck(table) = &task.body {
        for (index, rule) in table.checks.iter().enumerate() {
            let problem = rule.pattern.as_deref().and_then(|pattern| Pattern::parse(pattern).err());
            faults.extend(problem.map(|problem| error(format!("/checks/{index}/pattern"), problem)));
        }
    }
    faults
}

fn check_names(task: &Task) -> Vec<Fault> {
    let (mut names, mut variables, mut faults) = (HashSet::new(), HashSet::new(), Vec::new());
    let exports_nothing = task.exports().is_empty();
    for check in task.check_heads() {
        if !names.insert(check.name) {
            let message = format!("two checks are named `{}`: give each a `name` of its own", check.name);
            faults.push(error(format!("{}/name", check.at), message));
        }
        let Some(variable) = check.variable else { continue };
        let at = format!("{}/variable", check.at);
        if !variables.insert(variable) {
            faults.push(error(at, format!("two checks export `{variable}`: rename one")));
        } else if exports_nothing {
            let message = format!("`{variable}` is never exported: add `handlers: [{{type: VARIABLE}}]` to the task");
            faults.push(Fault { severity: Severity::Warning, at, message });
        }
    }
    faults
}

fn has_crossed_bounds(expectation: &Expectation) -> bool {
    let is_fixed = |value: &Value| !matches!(value, Value::Text(text) if text.contains("${") || crate::value::parse_number(text).is_some());
    let (Some(Scalar(min)), Some(Scalar(max))) = (&expectation.min_value, &expectation.max_value) else { return false };
    let as_time =
        |value: &Value| value.moment(&jiff::tz::TimeZone::UTC).map_or_else(|_| value.clone(), Value::Timestamp);
    is_fixed(min)
        && is_fixed(max)
        && Comparer::single_value(&jiff::tz::TimeZone::UTC)
            .order(&as_time(min), &as_time(max))
            .is_ok_and(|order| order.is_gt())
}

fn check_variable(reference: &Reference, task: &Task, neighbours: &Neighbours) -> Option<String> {
    match &reference.origin {
        // A task that only runs when asked can be given its value then.
        Origin::Own(name) => (task.runs_by_itself()
            && !task.settings.variables.contains_key(name)
            && !neighbours.supplied.contains(name))
        .then(|| VariableError::Unset(name.clone()).to_string()),
        Origin::PeriodStart | Origin::PeriodEnd => task
            .settings
            .period
            .is_none()
            .then(|| format!("`{reference}` needs the task to have a `period`, such as `period: DAY`")),
        Origin::Exported { task: source, name } => match neighbours.tasks.get(source.as_str()) {
            None => Some(unknown_name("task", source, neighbours.tasks.keys().copied())),
            Some(Some(source)) if source.is_draft() => {
                Some(format!("`{}` is a draft, and a draft exports nothing", source.name()))
            }
            Some(Some(source)) if !source.exports().iter().any(|(variable, _)| variable == name) => Some(format!(
                "`{}` doesn't export `{name}`: give one of its checks `variable: {name}`, and the task a `VARIABLE` handler",
                source.name()
            )),
            Some(_) => None,
        },
        Origin::RunDate | Origin::RunTime => None,
    }
}

/// The tasks that wait on each other's exports, each with the fault to report.
pub fn cycles(mut upstream: BTreeMap<&str, BTreeSet<String>>) -> Vec<(String, Fault)> {
    // Peel off tasks that wait on none of the rest, or that none of the rest waits on. What remains is on a cycle.
    let (mut sources, mut readers): (Links, Links) = Default::default();
    for (task, source) in upstream.iter().flat_map(|(task, all)| all.iter().map(move |source| (*task, source))) {
        if let Some((source, _)) = upstream.get_key_value(source.as_str()) {
            sources.entry(task).or_default().insert(source);
            readers.entry(source).or_default().insert(task);
        }
    }
    let mut doubtful: Vec<&str> = upstream.keys().copied().collect();
    while let Some(task) = doubtful.pop() {
        let is_an_end = [&sources, &readers].iter().any(|links| links.get(task).is_none_or(HashSet::is_empty));
        if is_an_end && upstream.remove(task).is_some() {
            doubtful.extend(unlink(task, &mut sources, &mut readers));
            doubtful.extend(unlink(task, &mut readers, &mut sources));
        }
    }
    let names = upstream.keys().take(10).join("`, `");
    let fault = || {
        error("", format!("the variables of `{names}` form a cycle, so none can run first: remove one `${{tasks...}}`"))
    };
    upstream.keys().map(|task| ((*task).to_owned(), fault())).collect()
}

type Links<'a> = HashMap<&'a str, HashSet<&'a str>>;

/// Removes a task's links in one direction, and returns those that it was linked to.
fn unlink<'a>(task: &str, forth: &mut Links<'a>, back: &mut Links<'a>) -> HashSet<&'a str> {
    let others = forth.remove(task).unwrap_or_default();
    for other in &others {
        back.get_mut(other).map(|links| links.remove(task));
    }
    others
}
