//! Who changed what. An entry is written before its change, so that no change can be without one.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use sqlx::{query, query_as, query_scalar};

use super::{Link, Store, StoreError, time};

pub const DONE: &str = "done";

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AuditRow {
    pub id: i64,
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub who: String,
    pub action: String,
    pub request: Json,
    /// `done`, or why it was refused. Null if the process ended before the change did.
    pub result: Option<String>,
}

pub(super) async fn add(
    write: &mut Link,
    who: &str,
    action: &str,
    request: &Json,
    result: Option<&str>,
    now: Timestamp,
) -> Result<i64, StoreError> {
    let sql = "INSERT INTO audit SELECT COALESCE(MAX(id), 0) + 1, $1, $2, $3, $4, $5 FROM audit RETURNING id";
    let insert =
        query_scalar(sql).bind(now.as_millisecond()).bind(who).bind(action).bind(request.to_string()).bind(result);
    Ok(insert.fetch_one(write).await?)
}

impl Store {
    pub async fn begin_audit(
        &self,
        who: &str,
        action: &str,
        request: &Json,
        now: Timestamp,
    ) -> Result<i64, StoreError> {
        let mut write = self.write().await?;
        let id = add(&mut write, who, action, request, None, now).await?;
        write.commit().await.map(|()| id)
    }

    pub async fn end_audit(&self, id: i64, result: &str) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        query("UPDATE audit SET result = $2 WHERE id = $1").bind(id).bind(result).execute(&mut *write).await?;
        write.commit().await
    }

    /// Newest first.
    pub async fn audit(&self, before: i64, limit: u32) -> Result<Vec<AuditRow>, StoreError> {
        let sql = "SELECT id, at, who, action, request, result FROM audit WHERE id < $1 ORDER BY id DESC LIMIT $2";
        let rows: Vec<(i64, i64, String, String, String, Option<String>)> =
            query_as(sql).bind(before).bind(i64::from(limit)).fetch_all(&mut self.read().await?).await?;
        let entries = rows.into_iter().map(|(id, at, who, action, request, result)| {
            Ok(AuditRow { id, at: time(at), who, action, request: serde_json::from_str(&request)?, result })
        });
        entries.collect()
    }
}
