//! `/metrics`, in Prometheus's text format. Every label is a definition's name or a word of ours, so none needs escaping.

use std::fmt::{Display, Write};

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use itertools::Itertools;
use jiff::Timestamp;

use super::{App, api};
use crate::operation::Error;
use crate::store::{Condition, Store};

pub(super) async fn answer(State(app): State<App>) -> Response {
    match measure(&app.store).await {
        Ok(text) => ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response(),
        Err(error) => api::failure(&error),
    }
}

async fn measure(store: &Store) -> Result<String, Error> {
    let (tasks, load, sync) =
        (store.tasks(None, Timestamp::now()).await?, store.load(Timestamp::now()).await?, store.sync().await?);
    let conditions = tasks.iter().map(|task| (task, task.condition())).collect_vec();
    let tally = conditions.iter().counts_by(|(_, condition)| *condition);
    let by_condition =
        Condition::ALL.map(|it| (format!("{{condition=\"{}\"}}", it.word()), tally.get(&it).copied().unwrap_or(0)));
    let each_task =
        conditions.iter().map(|(task, it)| (format!("{{task=\"{}\",condition=\"{}\"}}", task.name, it.word()), 1));

    let mut out = String::new();
    family(&mut out, "tasks", "The number of tasks in each condition.", by_condition);
    family(&mut out, "task_condition", "1 for the condition that a task is in.", each_task);
    for (name, help, value) in [
        ("in_sync", "1 if the branch's head is published and nothing has drifted.", i64::from(sync.is_fine())),
        ("controllers", "The number of controllers whose leases hold.", load.controllers),
        ("lag_seconds", "How long the run that has waited longest to start has waited.", load.lag_seconds),
        (
            "tasks_late",
            "The number of tasks that have waited over 30 seconds for a run to start.",
            load.late_tasks as i64,
        ),
        ("runs_total", "The number of runs that were ever queued.", load.runs),
        ("runs_queued", "The number of runs that wait to start.", load.queued),
        ("runs_running", "The number of runs under way.", load.running),
        ("reviews_open", "The number of reviews that wait for a person.", load.open_reviews),
        ("statuses_unposted", "The number of statuses that the forge does not have yet.", load.unposted_statuses),
    ] {
        family(&mut out, name, help, [(String::new(), value)]);
    }
    Ok(out)
}

fn family(out: &mut String, name: &str, help: &str, samples: impl IntoIterator<Item = (String, impl Display)>) {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let _ = writeln!(out, "# HELP tallyline_{name} {help}\n# TYPE tallyline_{name} {kind}");
    for (labels, value) in samples {
        let _ = writeln!(out, "tallyline_{name}{labels} {value}");
    }
}
