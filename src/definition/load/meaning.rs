//! The checks that a schema can't make: names that must exist, SQL that must only read, variables that need a value.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::fault::{Fault, error, unknown, warning};
use super::{checklist, notifying};
use crate::definition::secret;
use crate::definition::{Body, Engine, Expectation, Resource, Scalar, TableCheck, Task, Usage, Used};
use crate::sql::pattern::Pattern;
use crate::sql::variable::{Origin, Reference, VariableError, references_in_text, refuse_as_name, untyped_bound};
use crate::sql::{Dialect, TableName, gate};
use crate::value::{Comparer, Value, parse_number};

/// What the other definitions offer. One that is invalid is known by its name alone.
pub struct Neighbours<'a> {
    pub resources: HashMap<&'a str, Option<&'a Arc<Resource>>>,
    pub tasks: HashMap<&'a str, Option<&'a Arc<Task>>>,
    pub notifiers: HashSet<&'a str>,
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
    if secret::has_typed_password(&parts) {
        vec![error(
            "/url",
            "a password must not be typed into a `url`: write `${secret.NAME}` in its place, and change it if it was pushed",
        )]
    } else if !secret::starts_with_one(url) && !schemes.iter().any(|scheme| url.starts_with(scheme)) {
        vec![error("/url", format!("the `url` must start with `{}`, or be a `${{secret.NAME}}`", schemes[0]))]
    } else {
        Vec::new()
    }
}

pub fn check_task(task: &Task, neighbours: &Neighbours) -> Vec<Fault> {
    let mut faults = check_names(task);
    faults.extend(task.usages().iter().flat_map(|usage| check_usage(usage, task, neighbours)));
    for check in task.check_heads().iter().filter(|check| check.expectation.is_some_and(has_crossed_bounds)) {
        let message = "`minValue` is above `maxValue`, so no value could match: swap them";
        faults.push(error(format!("{}/minValue", check.at), message));
    }
    for (name, value) in &task.settings.variables {
        faults.extend(unfilled_variable(value, task).map(|message| error(format!("/variables/{name}"), message)));
    }
    match &task.body {
        Body::Checklist(body) => faults.extend(checklist::check(body, task)),
        Body::TableCheck(body) => faults.extend(check_patterns(body)),
        Body::DataCheck(_) | Body::AggregationComparison(_) => {}
    }
    faults.extend(check_period(task, neighbours));
    faults.extend(notifying::check_handlers(task, &neighbours.notifiers));
    faults
}

fn check_usage(Usage { at, used }: &Usage, task: &Task, neighbours: &Neighbours) -> Vec<Fault> {
    let dialect = |resource: &str| neighbours.dialect(resource);
    let fault = match *used {
        Used::Resource(name) if !neighbours.resources.contains_key(name) => {
            Some(unknown(at, "Resource", name, neighbours.resources.keys().copied()))
        }
        Used::Sql { resource, role, text } if let Some(dialect) = dialect(resource) => {
            let names = || if text.contains("${") { refuse_as_name(text, dialect) } else { Ok(()) };
            gate::admit(text, role, dialect).and_then(|()| names()).err().map(|problem| error(at, problem))
        }
        Used::Table { resource, name }
            if dialect(resource).is_some_and(|it| it != Dialect::Files) && !name.contains("${") =>
        {
            name.parse::<TableName>().err().map(|problem| error(at, problem))
        }
        _ => None,
    };
    match (fault, used.references(&dialect)) {
        (Some(fault), _) => vec![fault],
        (None, Err(problem)) => vec![error(at, problem)],
        (None, Ok(references)) => references.iter().filter_map(|it| check_variable(it, at, task, neighbours)).collect(),
    }
}

/// Warns of periods that no run checks, and of bounds that would take the wrong day from a column of dates.
fn check_period(task: &Task, neighbours: &Neighbours) -> Vec<Fault> {
    let Some(period) = task.settings.period else { return Vec::new() };
    let gap = task.settings.schedule.as_ref().and_then(|schedule| schedule.never_checks(period)).map(|gap| {
        let remedy = "a run checks only the period before its own, so schedule one in every period";
        warning("/schedule", format!("this schedule never checks {gap}: {remedy}"))
    });
    let ambiguous = |Usage { at, used }| {
        let Used::Sql { resource, text, .. } = used else { return None };
        let resource = (*neighbours.resources.get(resource)?).filter(|resource| resource.zone() != task.zone())?;
        let bound = untyped_bound(text, resource.dialect())?;
        let name = bound.name();
        let message = format!(
            "the task's `timezone` is not the Resource's, so against a date `{bound}` can take the wrong day: \
             write `${{{name}:date}}` against dates, or `${{{name}:instant}}` against timestamps"
        );
        Some(warning(at, message))
    };
    gap.into_iter().chain(task.usages().into_iter().filter_map(ambiguous)).collect()
}

fn check_patterns(table: &TableCheck) -> impl Iterator<Item = Fault> {
    table.checks.iter().enumerate().filter_map(|(index, rule)| {
        Some(error(format!("/checks/{index}/pattern"), Pattern::parse(rule.pattern.as_ref()?).err()?))
    })
}

/// For a value that is taken as it stands. A variable in it would stay text, match no row, and so let a check pass.
/// What is no variable of this task may well be meant as text.
pub fn unfilled_variable(Scalar(value): &Scalar, task: &Task) -> Option<&'static str> {
    let Value::Text(text) = value else { return None };
    let is_known =
        |it: &Reference| !matches!(&it.origin, Origin::Own(name) if !task.settings.variables.contains_key(name));
    let has_one = match references_in_text(text) {
        Ok(references) => references.iter().any(is_known),
        Err(problem) => !matches!(problem, VariableError::Malformed(_) | VariableError::Unclosed),
    };
    has_one.then_some(
        "a variable is not filled in here, so it would stay text: use it in SQL, a filter or an expected value",
    )
}

fn check_names(task: &Task) -> Vec<Fault> {
    let (mut names, mut variables, mut faults) = (HashSet::new(), HashSet::new(), Vec::new());
    let exports_nothing = task.exports().is_empty();
    for check in task.check_heads() {
        if check.name.is_empty() {
            faults.push(error(format!("{}/name", check.at), "`name` must not be blank"));
        } else if !names.insert(check.name) {
            let message = format!("two checks are named `{}`: give each a `name` of its own", check.name);
            faults.push(error(format!("{}/name", check.at), message));
        }
        let Some(variable) = check.variable else { continue };
        let at = format!("{}/variable", check.at);
        if !variables.insert(variable) {
            faults.push(error(at, format!("two checks export `{variable}`: rename one")));
        } else if exports_nothing {
            let message = format!("`{variable}` is never exported: add `handlers: [{{type: VARIABLE}}]` to the task");
            faults.push(warning(at, message));
        }
    }
    faults
}

fn has_crossed_bounds(expectation: &Expectation) -> bool {
    let is_fixed =
        |value: &Value| !matches!(value, Value::Text(text) if text.contains("${") || parse_number(text).is_some());
    let (Some(Scalar(min)), Some(Scalar(max))) = (&expectation.min_value, &expectation.max_value) else { return false };
    let as_time = |value: &Value| value.moment(&TimeZone::UTC).map_or_else(|_| value.clone(), Value::Timestamp);
    is_fixed(min)
        && is_fixed(max)
        && Comparer::single_value(&TimeZone::UTC).rank(&as_time(min), &as_time(max)).is_ok_and(|order| order.is_gt())
}

fn check_variable(reference: &Reference, at: &str, task: &Task, neighbours: &Neighbours) -> Option<Fault> {
    let problem = match &reference.origin {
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
            None => return Some(unknown(at, "task", source, neighbours.tasks.keys().copied())),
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
    };
    problem.map(|problem| error(at, problem))
}
