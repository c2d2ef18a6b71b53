//! Looks for drift: in the state store against Git, and in the datastores against the checks.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use regex::Regex;
use tokio_util::sync::CancellationToken;

use super::Error;
use super::deploy::{Desired, Target};
use super::inputs::planning_job;
use crate::check;
use crate::datastore::{Access, DataRoot, Datastores, Typed};
use crate::definition::{Definition, Resources, Task, Used};
use crate::plan::Deployed;
use crate::plan::drift::{self, Cause, Drift, Findings, Unchecked};
use crate::store::{Deployment, Store};

/// More would share more plans, and raise a controller's peak of memory.
const TASKS_BESIDE_RUNS: usize = 250;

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
    let datastores = Datastores::new(Access { root, typed: Typed::ByTheStart, ..access });
    let in_datastores = plan_queries(&deployment, &datastores, usize::MAX, cancel).await;
    datastores.close().await;
    drift.extend(in_datastores.drift);
    if cancel.is_cancelled() { Err(Error::Interrupted) } else { Ok(Findings { drift, ..in_datastores }) }
}

/// Has the datastores plan the active tasks' queries beside the runs, on one connection each. Nothing is scanned.
pub async fn missing_names(deployment: &Deployment, datastores: &Datastores, cancel: &CancellationToken) -> Findings {
    plan_queries(deployment, &datastores.for_planning(), TASKS_BESIDE_RUNS, cancel).await
}

async fn plan_queries(
    deployment: &Deployment,
    datastores: &Datastores,
    tasks_at_once: usize,
    cancel: &CancellationToken,
) -> Findings {
    let resources = &deployment.resources;
    let tasks = deployment.tasks.values().map(|published| &published.task);
    // Each datastore goes at its own pace.
    let groups =
        tasks.filter(|task| should_have_its_tables(task, resources)).into_group_map_by(|task| task.resource_names());
    let tries = groups.into_values().map(async |tasks| {
        let mut faulty = Vec::new();
        for tasks in tasks.chunks(tasks_at_once) {
            let jobs = tasks.iter().map(|task| planning_job(task, resources, &BTreeMap::new())).collect_vec();
            let faults = check::try_queries(&jobs, datastores, cancel).await;
            faulty.extend(tasks.iter().copied().zip(faults).filter(|(_, faults)| !faults.is_empty()));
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
