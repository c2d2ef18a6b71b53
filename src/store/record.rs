//! A run's result is recorded once, by the worker that holds it, with all that follows from it.

use std::collections::HashMap;

use jiff::Timestamp;

use super::bulk::{cells, column};
use super::{Link, Store, StoreError, WorkerId, anomalies, review, standing};
use crate::definition::spelling;
use crate::outcome::Run;

impl Store {
    /// Records runs that have ended, except those that the worker no longer holds. It returns them as they were
    /// stored, since earlier decisions can settle a Checklist's findings at once.
    pub async fn record(&self, worker: &WorkerId, runs: &[Run], now: Timestamp) -> Result<Vec<Run>, StoreError> {
        let mut write = self.write().await?;
        worker.check_lease(&mut write).await?;
        // The `||` keeps the planner from the index of workers, by which it would read all their runs for each few.
        let sql = "DELETE FROM queue WHERE run IN ({rows}) AND worker || '' = $1 RETURNING run, claimed_in";
        let ids = column(runs.iter().map(|run| run.id));
        let held: HashMap<i64, i64> = write.bulk(sql, &[worker.id.as_str().into()], ids).await?.into_iter().collect();
        let (mut ended, mut logs) = (Vec::new(), Vec::new());
        for run in runs {
            let Some(&claimed_in) = run.id.and_then(|id| held.get(&id)) else { continue };
            let mut run = run.clone();
            let sent: Vec<_> = run.result.checks.iter().flat_map(|check| &check.sent).collect();
            logs.push(cells![run.id, serde_json::to_string(&sent)?]);
            review::take_in(&mut write, &mut run, claimed_in, now).await?;
            ended.push((run, claimed_in));
        }
        write.write_all("INSERT INTO run_logs {rows}", &[], logs).await?;
        let runs: Vec<&Run> = ended.iter().map(|(run, _)| run).collect();
        anomalies::open_for_missed_periods(&mut write, &runs, now).await?;
        save(&mut write, runs, now).await?;
        standing::count_in(&mut write, &ended, now).await?;
        standing::report(&mut write, now).await?;
        write.commit().await?;
        Ok(ended.into_iter().map(|(run, _)| run).collect())
    }
}

pub(super) async fn save(write: &mut Link, runs: Vec<&Run>, now: Timestamp) -> Result<(), StoreError> {
    let mut rows = Vec::new();
    for run in runs {
        let (state, verdict) = (run.result.state, run.result.verdict.as_ref().map(spelling));
        let details_since = (state.has_ended() && !run.details_expired).then(|| now.as_millisecond());
        rows.push(cells![run.id, spelling(&state), verdict, serde_json::to_string(run)?, details_since]);
    }
    let sql = "UPDATE runs SET state = v.column2, verdict = v.column3, document = v.column4, details_since = v.column5 \
               FROM ({rows}) AS v WHERE id = v.column1";
    write.write_all(sql, &[], rows).await
}
