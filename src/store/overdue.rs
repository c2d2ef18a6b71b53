//! Which tasks have missed a slot, so that their last verdict no longer stands.

use std::collections::HashSet;

use jiff::Timestamp;
use sqlx::{AssertSqlSafe, query_scalar};

use super::{Link, StoreError};
use crate::schedule::OVERDUE_AFTER;

/// A query for the tasks with a slot before `$1` for which no run has started, or one is under way that started only
/// after it was overdue. `$1` is the [`threshold`].
pub(super) fn sql() -> String {
    format!(
        "SELECT name FROM tasks WHERE next_slot < $1 UNION ALL SELECT task FROM unstarted WHERE slot < $1 \
         UNION ALL SELECT task FROM queue WHERE slot < $1 AND slot < started_at - {}",
        OVERDUE_AFTER.as_millis()
    )
}

pub(super) fn threshold(now: Timestamp) -> i64 {
    (now - OVERDUE_AFTER).as_millisecond()
}

pub(super) async fn tasks(connection: &mut Link, now: Timestamp) -> Result<HashSet<String>, StoreError> {
    Ok(query_scalar(AssertSqlSafe(sql())).bind(threshold(now)).fetch_all(connection).await?.into_iter().collect())
}
