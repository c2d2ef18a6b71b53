//! Failing rows and logs expire. Outcomes, values, versions, decisions and whatever is still open are kept.

use std::collections::HashSet;

use jiff::Timestamp;
use sqlx::{query_as, query_scalar};

use super::bulk::column;
use super::{Link, Store, StoreError, read_all, record, review};
use crate::outcome::Run;
use crate::outcome::anomaly::Anomaly;
use crate::outcome::review::Review;

/// Few enough that a result never waits long for its turn to be written.
const RUNS_AT_ONCE: i64 = 256;

impl Store {
    /// Drops the details of the runs that ended before `before`, and returns how many there were.
    pub async fn expire_details(&self, before: Timestamp) -> Result<usize, StoreError> {
        let sql = "SELECT details_since, id FROM runs WHERE details_since < $1 AND (details_since, id) > ($2, $3) \
                   ORDER BY details_since, id LIMIT $4";
        let (mut after, mut expired, mut known_open) = ((i64::MIN, 0), 0, None);
        loop {
            let old = query_as(sql).bind(before.as_millisecond()).bind(after.0).bind(after.1).bind(RUNS_AT_ONCE);
            let old: Vec<(i64, i64)> = old.fetch_all(&mut self.read().await?).await?;
            let Some(last) = old.last() else { return Ok(expired) };
            after = *last;
            // Only a run that ends later can become the basis of something open, so one look is enough.
            let open = match &known_open {
                Some(open) => open,
                None => known_open.insert(still_open(&mut self.snapshot().await?).await?),
            };
            expired += self
                .drop_details(old.iter().map(|(_, id)| *id).filter(|id| !open.contains(id)).collect(), before)
                .await?;
        }
    }

    async fn drop_details(&self, ids: Vec<i64>, before: Timestamp) -> Result<usize, StoreError> {
        let rows = column(ids.iter().copied());
        let mut write = self.write().await?;
        let mut runs: Vec<Run> =
            write.documents("SELECT document FROM runs WHERE id IN ({rows})", rows.clone()).await?;
        runs.iter_mut().for_each(Run::drop_details);
        record::save(&mut write, runs.iter().collect(), before).await?;
        for id in runs.iter().filter_map(|run| run.result.review).collect::<HashSet<_>>() {
            review::amend(&mut write, id, Review::drop_details).await?;
        }
        write.write_all("DELETE FROM run_logs WHERE run IN ({rows})", &[], rows.clone()).await?;
        write.write_all("DELETE FROM result_lines WHERE run IN ({rows})", &[], rows).await?;
        write.link.commit().await.map(|()| ids.len())
    }
}

/// The runs that an anomaly, a failed period or an unanswered fault rests on.
async fn still_open(snapshot: &mut Link) -> Result<HashSet<i64>, StoreError> {
    let sql = "SELECT document FROM anomalies WHERE is_closed = 0";
    let anomalies: Vec<Anomaly> = read_all(query_scalar(sql).fetch_all(&mut *snapshot).await?)?;
    let sql = "SELECT run FROM failed_periods UNION ALL SELECT latest_run FROM tasks WHERE latest_verdict IN ('failed', 'unknown')";
    let runs: Vec<i64> = query_scalar(sql).fetch_all(snapshot).await?;
    Ok(anomalies.iter().map(|anomaly| anomaly.latest_run).chain(runs).collect())
}
