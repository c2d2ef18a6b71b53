use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Call, Caller, LARGEST_PAGE, cut, existing, page_size};
use crate::definition::Scalar;
use crate::operation::inputs::{Inputs, Selection};
use crate::operation::{Error, require_task, trigger, unknown_task};
use crate::outcome::{Kept, Role, Run, Sent};
use crate::store::Store;
use crate::value::parse_time;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Runs {
    pub runs: Vec<Run>,
    pub next: Option<i64>,
}

impl Runs {
    fn seen_by(caller: &Caller, runs: Vec<Run>, next: Option<i64>) -> Self {
        Self { runs: runs.into_iter().map(|run| caller.role.view_run(run)).collect(), next }
    }
}

async fn find(store: Option<&Store>, id: i64) -> Result<(&Store, Run), Error> {
    let unknown = || Error::NotFound(format!("there is no run {id}: `tallyline runs` lists them"));
    let store = store.ok_or_else(unknown)?;
    Ok((store, store.run(id).await?.ok_or_else(unknown)?))
}

/// List runs, newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListRuns {
    pub task: Option<String>,
    /// The `next` of the page before.
    pub cursor: Option<i64>,
    pub limit: Option<u32>,
}

impl Call for ListRuns {
    const ROLE: Role = Role::Viewer;
    type Reply = Runs;

    async fn answer(self, caller: &Caller, store: Option<&Store>) -> Result<Runs, Error> {
        let task = self.task.as_deref();
        let Some(store) = store else {
            return task.map_or(Ok(Runs { runs: Vec::new(), next: None }), |name| Err(unknown_task(name, [])));
        };
        let size = page_size(self.limit, LARGEST_PAGE);
        let mut runs = store.runs(task, self.cursor.unwrap_or(i64::MAX), size + 1).await?;
        if let Some(name) = task.filter(|_| runs.is_empty()) {
            require_task(store, name).await?;
        }
        let next = cut(&mut runs, size, |run| run.id).flatten();
        Ok(Runs::seen_by(caller, runs, next))
    }
}

/// Show one run.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GetRun {
    pub id: i64,
}

impl Call for GetRun {
    const ROLE: Role = Role::Viewer;
    type Reply = Runs;

    async fn answer(self, caller: &Caller, store: Option<&Store>) -> Result<Runs, Error> {
        Ok(Runs::seen_by(caller, vec![find(store, self.id).await?.1], None))
    }
}

/// Queue a run of each selected task. Ask for a run until its `state` is neither `queued` nor `running`.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Trigger {
    pub task: Option<String>,
    /// With no task and no tag, every task is selected.
    pub tasks: Vec<String>,
    pub tags: Vec<String>,
    /// Narrows the selection.
    pub owners: Vec<String>,
    /// Values for the tasks' variables. They make each run a trial.
    pub variables: BTreeMap<String, Scalar>,
    /// Run as if it were this date or time.
    pub at: Option<String>,
}

impl Call for Trigger {
    const ROLE: Role = Role::Operator;
    const CHANGE: Option<&str> = Some("trigger");
    type Reply = Runs;

    async fn answer(self, caller: &Caller, store: Option<&Store>) -> Result<Runs, Error> {
        let store = existing(store)?;
        let selection = Selection {
            tasks: self.task.into_iter().chain(self.tasks).collect(),
            tags: self.tags,
            owners: self.owners,
        };
        let at = self
            .at
            .map(|text| parse_time(&text).ok_or_else(|| Error::Usage(format!("`{text}` is not a date or time"))));
        let variables = self.variables.into_iter().map(|(name, value)| (name, value.0.to_string())).collect();
        let ids = trigger::enqueue(store, &selection, &Inputs { variables, at: at.transpose()? }).await?;
        Ok(Runs::seen_by(caller, store.these_runs(&ids).await?, None))
    }
}

/// Show the SQL that a run sent, with its variables filled in, and what the engines said.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GetLog {
    pub id: i64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Log {
    pub queries: Vec<Sent>,
}

impl Call for GetLog {
    const ROLE: Role = Role::Admin;
    type Reply = Log;

    async fn answer(self, _: &Caller, store: Option<&Store>) -> Result<Log, Error> {
        Ok(Log { queries: find(store, self.id).await?.0.run_log(self.id).await? })
    }
}

/// Give the rows that a run has kept: a Checklist's items, or the samples of other kinds. They come as CSV, unless
/// `Accept` is `application/json`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GetResults {
    pub id: i64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Results {
    pub run: i64,
    /// Which of a Checklist's items these are.
    pub kept: Option<Kept>,
    /// A header, and then the rows.
    pub lines: Vec<Vec<Json>>,
}

impl Call for GetResults {
    const ROLE: Role = Role::Operator;
    type Reply = Results;

    async fn answer(self, _: &Caller, store: Option<&Store>) -> Result<Results, Error> {
        let (store, run) = find(store, self.id).await?;
        if run.details_expired {
            return Err(Error::NotFound(format!(
                "the rows of run {} have expired, as `--keep-details` has them do",
                self.id
            )));
        }
        let lines = store.result_lines(self.id).await?.unwrap_or_else(|| sample_lines(&run));
        Ok(Results { run: self.id, kept: run.result.kept, lines })
    }
}

/// Each sampled row after its check's name: in its own columns if all have the same, else as one cell of JSON.
fn sample_lines(run: &Run) -> Vec<Vec<Json>> {
    let samples =
        run.result.checks.iter().filter_map(|check| Some((&check.name, check.sample.as_ref()?))).collect_vec();
    let shared = samples.iter().map(|(_, sample)| &sample.columns).all_equal_value().ok();
    let header =
        ["check"].into_iter().chain(shared.map_or(vec!["row"], |names| names.iter().map(String::as_str).collect()));
    let mut lines = vec![header.map(Json::from).collect_vec()];
    for (check, sample) in &samples {
        for row in &sample.rows {
            let cells = if shared.is_some() {
                row.clone()
            } else {
                vec![sample.columns.iter().cloned().zip(row.clone()).collect()]
            };
            lines.push([vec![check.as_str().into()], cells].concat());
        }
    }
    lines
}
