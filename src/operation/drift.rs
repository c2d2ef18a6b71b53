//! Looks for drift: in the state store against Git, and in the datastores against the checks.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use jiff::Timestamp;
use regex::Regex;
use tokio_util::sync::CancellationToken;

use super::Error;
use super::deploy::{Desired, Target};
use super::inputs::{job, stand_in_for_unknown_values};
use crate::check::{self, Job};
use crate::datastore::{Access, DataRoot, Datastores};
use crate::definition::{Definition, Resources, Task, Used};
use crate::outcome::{Request, Run, Trigger};
use crate::plan::Deployed;
use crate::plan::drift::{self, Cause, Drift, Findings, Unchecked};
use crate::store::{Deployment, Store};

/// How our catalogs, PostgreSQL, SQLite, MySQL, Trino and a folder of files say that a name is unknown.
static UNKNOWN_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"^there is no (?:catalog|schema|table|column) `([^`]+)`",
        r#"^(?:relation|column) "?([^"]+?)"? does not exist"#,
        r#"^no such (?:table|column): "?([^"\s]+)"#,
        r"^Unknown column '([^']+)'",
        r"^Table '([^']+)' doesn't exist",
        r"^(?:Catalog|Schema|Table|Column) '([^']+)' (?:does not exist|not found|cannot be resolved)",
        r"^no file matches `([^`]+)`",
    ];
    Regex::new(&forms.join("|")).expect("the pattern is valid")
});

/// All drift from a commit. Nothing is changed.
pub async fn find(
    target: &Target,
    desired: &Desired,
    store: Option<&Store>,
    access: Access,
    cancel: &CancellationToken,
) -> Result<Findings, Error> {
    let against = |deployed: &Deployed| drift::find(&desired.commit.id, &desired.definitions, deployed);
    let Some(store) = store else {
        return Ok(Findings { drift: against(&Deployed::default()), ..Findings::default() });
    };
    target.check_store(store).await?;
    let (mut drift, deployment) = (against(&store.deployed().await?), store.deployment().await?);
    let root = target.data_root.clone().or(deployment.data_root.clone()).map_or(DataRoot::None, DataRoot::Confined);
    let datastores = Datastores::new(Access { root, ..access });
    let in_datastores = missing_names(&deployment, &datastores, cancel).await;
    datastores.close().await;
    drift.extend(in_datastores.drift);
    if cancel.is_cancelled() { Err(Error::Interrupted) } else { Ok(Findings { drift, ..in_datastores }) }
}

/// Has the datastores plan the active tasks' queries, on one connection each. Nothing is scanned.
pub async fn missing_names(deployment: &Deployment, datastores: &Datastores, cancel: &CancellationToken) -> Findings {
    let (datastores, resources) = (datastores.for_planning(), &deployment.resources);
    let tasks = deployment.tasks.values().map(|published| &published.task);
    // One task at a time on each, so that neither memory nor a slow datastore adds up.
    let groups =
        tasks.filter(|task| should_have_its_tables(task, resources)).into_group_map_by(|task| task.resource_names());
    let tries = groups.into_values().map(async |tasks| {
        let mut faulty = Vec::new();
        for task in tasks {
            let faults = check::try_queries(&planning_job(task, resources), &datastores, cancel).await;
            faulty.extend((!faults.is_empty()).then_some((task, faults)));
        }
        faulty
    });
    let mut findings = Findings::default();
    for (task, faults) in
        futures::future::join_all(tries).await.into_iter().flatten().sorted_by_key(|(task, _)| task.name())
    {
        let name = task.name().to_owned();
        let missing = faults.iter().filter_map(|(_, message)| unknown_name(message)).unique().collect_vec();
        if !missing.is_empty() {
            findings.drift.push(Drift {
                kind: task.kind(),
                name,
                cause: Cause::Missing,
                reason: lacks(task, &missing),
            });
        } else if let Some((_, message)) = faults.into_iter().next() {
            findings.unchecked.push(Unchecked { name, message });
        }
    }
    findings
}

/// A table whose name holds a variable may rightly not be there yet.
fn should_have_its_tables(task: &Task, resources: &Resources) -> bool {
    !task.is_draft()
        && task.usages().iter().all(|usage| match usage.used {
            Used::Resource(name) => resources.get(name).is_some_and(|resource| resource.spec.enabled),
            Used::Table { name, .. } => !name.contains("${"),
            _ => true,
        })
}

/// NULL stands in for each value that only a run would know.
fn planning_job(task: &Arc<Task>, resources: &Arc<Resources>) -> Job {
    let run = Run::new(task, Request::new(Trigger::Manual, Timestamp::now()));
    let mut job = job(run, task, resources, BTreeMap::new());
    stand_in_for_unknown_values(&mut job);
    job
}

fn unknown_name(message: &str) -> Option<&str> {
    Some(UNKNOWN_NAME.captures(message)?.iter().skip(1).flatten().next()?.as_str())
}

/// This reaches the forge, so a name is given only if the definition has it too.
fn lacks(task: &Arc<Task>, names: &[&str]) -> String {
    let written = Definition::Task(task.clone()).content().json.to_lowercase();
    let as_written = |name: &&str| {
        let spellings = [*name, name.rsplit('.').next()?];
        spellings.into_iter().find(|spelling| written.contains(&spelling.to_lowercase())).map(str::to_owned)
    };
    match names.iter().filter_map(as_written).join("`, `") {
        known if known.is_empty() => "the datastore lacks a table or column that it needs".to_owned(),
        known => format!("the datastore lacks the table or column `{known}`"),
    }
}
