//! What a person chose: which tasks, which variables, which moment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Error, unknown_task};
use crate::check::Job;
use crate::definition::{Resources, Task};
use crate::outcome::{Request, Run, Trigger};
use crate::sql::variable::{Exports, Origin, Scope, VariableError};
use crate::value::{Time, Value, ValueType, has_leading_zero, parse_number};

/// The tasks that are named or have one of the tags, narrowed to the owners. With none of these, all tasks.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub tasks: Vec<String>,
    pub tags: Vec<String>,
    pub owners: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Inputs {
    pub variables: BTreeMap<String, String>,
    /// A time without a zone is read in each task's.
    pub at: Option<Time>,
}

impl Selection {
    pub fn takes(&self, name: &str, tags: impl IntoIterator<Item = impl AsRef<str>>, owner: Option<&str>) -> bool {
        let is_tagged = tags.into_iter().any(|tag| self.tags.iter().any(|wanted| wanted == tag.as_ref()));
        let is_chosen =
            (self.tasks.is_empty() && self.tags.is_empty()) || is_tagged || self.tasks.iter().any(|task| task == name);
        is_chosen && (self.owners.is_empty() || self.owners.iter().any(|wanted| Some(wanted.as_str()) == owner))
    }

    /// Whether it could take a task of which only the name is known.
    pub(super) fn might_take(&self, name: &str) -> bool {
        self.tasks.is_empty() || !self.tags.is_empty() || self.tasks.iter().any(|task| task == name)
    }

    /// A name, tag or owner that fits no task is an error, since a slip in it would leave checks out unnoticed.
    pub fn pick<'a>(&self, tasks: &[(&'a Arc<Task>, Option<&str>)]) -> Result<Vec<&'a Arc<Task>>, Error> {
        let names = || tasks.iter().map(|(task, _)| task.name());
        if let Some(name) = self.tasks.iter().find(|name| !names().any(|known| known == *name)) {
            return Err(unknown_task(name, names()));
        } else if let Some(tag) =
            self.tags.iter().find(|tag| !tasks.iter().any(|(task, _)| task.metadata.tags.contains(*tag)))
        {
            return Err(Error::Usage(format!("no task has the tag `{tag}`")));
        } else if let Some(wanted) =
            self.owners.iter().find(|wanted| !tasks.iter().any(|(_, owner)| *owner == Some(wanted.as_str())))
        {
            return Err(Error::Usage(format!("no task has the owner `{wanted}`")));
        }
        let picked: Vec<_> = tasks
            .iter()
            .filter(|(task, owner)| self.takes(task.name(), &task.metadata.tags, *owner))
            .map(|(task, _)| *task)
            .collect();
        if picked.is_empty() { Err(Error::Usage("no task was found to run".to_owned())) } else { Ok(picked) }
    }
}

/// The names that a task takes from `--var`.
fn own_variables(task: &Task, resources: &Resources) -> BTreeSet<String> {
    let own = |origin| if let Origin::Own(name) = origin { Some(name) } else { None };
    task.references(resources).into_iter().filter_map(|reference| own(reference.origin)).collect()
}

impl Inputs {
    /// A request for each task, once it is clear that every variable has a value and every value a variable.
    pub fn requests(&self, tasks: &[&Arc<Task>], resources: &Resources, now: Timestamp) -> Result<Vec<Request>, Error> {
        let mut unused: BTreeSet<&String> = self.variables.keys().collect();
        let mut requests = Vec::new();
        for task in tasks {
            let used = own_variables(task, resources);
            let refuse = |reason: String| Error::Usage(format!("task `{}`: {reason}", task.name()));
            if let Some(name) = used
                .iter()
                .find(|name| !self.variables.contains_key(*name) && !task.settings.variables.contains_key(*name))
            {
                return Err(refuse(VariableError::Unset(name.clone()).to_string()));
            }
            unused.retain(|name| !used.contains(*name) && !task.settings.variables.contains_key(*name));
            let at = self.at.map(|time| Timestamp::from_nanosecond(time.moment(task.zone()).0)).transpose();
            let at = at.map_err(|_| Error::Usage("`--at` is out of range".to_owned()))?;
            let request = Request {
                backdated: at.is_some(),
                overrides: self.variables.clone(),
                ..Request::new(Trigger::Manual, at.unwrap_or(now))
            };
            variables(task, &request).map_err(refuse)?;
            requests.push(request);
        }
        match unused.first() {
            Some(name) => Err(Error::Usage(format!("none of the tasks has a variable `{name}`: check `--var`"))),
            None => Ok(requests),
        }
    }
}

/// The task's variables, with each override read as the type of its default.
fn variables(task: &Task, request: &Request) -> Result<BTreeMap<String, Value>, String> {
    let mut values: BTreeMap<String, Value> =
        task.settings.variables.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect();
    for (name, text) in &request.overrides {
        let wanted = values.get(name).and_then(Value::value_type).or_else(|| guess_type(text)).ok_or_else(|| {
            format!("`--var {name}` could be a number or text: write it as plain digits, or give it a default")
        })?;
        let value = Value::parse(text, wanted, task.zone())
            .ok_or_else(|| format!("`--var {name}` must be {wanted}, like its default"))?;
        values.insert(name.clone(), value);
    }
    Ok(values)
}

/// Nothing for the likes of `.5`, `+49` and `1e3`: as text, SQLite would put them above every number.
fn guess_type(text: &str) -> Option<ValueType> {
    match parse_number(text) {
        _ if matches!(text, "true" | "false") => Some(ValueType::Boolean),
        Some(number) if !has_leading_zero(text.as_bytes()) => {
            (number.to_plain_string() == text).then_some(ValueType::Number)
        }
        _ => Some(ValueType::Text),
    }
}

/// All that a run needs. An override that no longer fits the task leaves its variables without values.
pub fn job(run: Run, task: &Arc<Task>, resources: &Arc<Resources>, exports: BTreeMap<String, Exports>) -> Job {
    let moment = run.request.scheduled_for.to_zoned_datetime(task.zone().clone());
    let period = task.settings.period.and_then(|period| period.last_before(&moment));
    let scope = Scope { own: variables(task, &run.request).unwrap_or_default(), moment, period, exports };
    Job { run, task: task.clone(), resources: resources.clone(), scope, results_file: None, askers: Default::default() }
}

/// A job whose queries are only to be planned. NULL stands in for each value that only a run would know.
pub(super) fn planning_job(task: &Arc<Task>, resources: &Arc<Resources>, overrides: &BTreeMap<String, String>) -> Job {
    let request = Request { overrides: overrides.clone(), ..Request::new(Trigger::Manual, Timestamp::now()) };
    let mut job = job(Run::new(task, request), task, resources, BTreeMap::new());
    for reference in task.references(resources) {
        match reference.origin {
            Origin::Own(name) => drop(job.scope.own.entry(name).or_insert(Value::Null)),
            Origin::Exported { task, name } => {
                let exports: &mut Exports = job.scope.exports.entry(task).or_insert_with(|| Ok(BTreeMap::new()));
                exports.iter_mut().for_each(|values| drop(values.insert(name.clone(), Value::Null)));
            }
            _ => {}
        }
    }
    job
}
