//! How a new threshold would have done on the values that earlier runs stored.

use std::collections::{BTreeMap, HashMap};

use super::inputs::job;
use super::preview::Changed;
use crate::check::would_fail;
use crate::outcome::Run;
use crate::plan::assessment::Backtest;
use crate::plan::checks::Checks;
use crate::store::{Deployment, Store, StoreError};

const RUNS: usize = 90;
/// More are read than are used, since some are trials or did not execute.
const RUNS_READ: u32 = 300;

/// One for each check that differs by its threshold alone, and has a history.
pub(super) async fn backtests(
    store: &Store,
    changed: &Changed,
    deployment: &Deployment,
) -> Result<Vec<Backtest>, StoreError> {
    let name = changed.task.name();
    let (Some(deployed), Some(_)) = (deployment.tasks.get(name), changed.thresholds().next()) else {
        return Ok(Vec::new());
    };
    let versions = store.versions(name, i64::MAX, u32::MAX).await?.into_iter();
    let versions: HashMap<i64, Checks> =
        versions.map(|row| (row.version, Checks::of(&row.definition.to_string()))).collect();
    let runs = store.runs(Some(name), i64::MAX, RUNS_READ).await?;

    let backtest = |check: &str| {
        let judge_twice = |run: &Run| {
            let is_alike = !run.trial && changed.after.measures_alike(check, versions.get(&run.version?)?);
            let stored = run.result.checks.iter().find(|stored| is_alike && stored.name == check)?;
            let fails = |task| would_fail(&job(run.clone(), task, &deployment.resources, BTreeMap::new()), stored);
            // The run knew whether its value was a binary float, which the stored number doesn't show.
            let deployed_fails =
                if run.version == Some(deployed.version) { stored.is_finding() } else { fails(&deployed.task)? };
            Some((fails(&changed.task)?, deployed_fails))
        };
        let judged: Vec<(bool, bool)> = runs.iter().filter_map(judge_twice).take(RUNS).collect();
        (!judged.is_empty()).then(|| Backtest {
            check: check.to_owned(),
            runs: judged.len(),
            would_fail: judged.iter().filter(|(new, _)| *new).count(),
            deployed_fails: judged.iter().filter(|(_, old)| *old).count(),
        })
    };
    Ok(changed.thresholds().filter_map(backtest).collect())
}
