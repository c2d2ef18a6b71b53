//! Deals out each Resource's `maxConnections` among the controllers.

use std::collections::HashMap;

use sqlx::{query, query_as};

use super::bulk::cells;
use super::{Place, Store, StoreError, WorkerId};

/// One controller's connections to one Resource.
#[derive(Debug, Clone, PartialEq)]
pub struct Seating {
    pub resource: String,
    pub max_connections: u32,
    /// Its share.
    pub wanted: u32,
    /// How many it is using, which it can't give up yet.
    pub in_use: u32,
}

impl Place {
    /// Seats are dealt like cards, from the leader on. So the leader has one at every Resource, and can run any task.
    pub fn share_of(self, max_connections: u32) -> u32 {
        (0..max_connections).filter(|seat| self.has_seat(*seat)).count() as u32
    }

    pub(super) fn has_seat(self, seat: u32) -> bool {
        seat % self.controllers.max(1) == self.rank
    }
}

impl Store {
    /// Gives up seats, and takes those that others have given up. It returns how many the worker then holds of each.
    pub async fn take_seats(&self, worker: &WorkerId, seatings: &[Seating]) -> Result<Vec<u32>, StoreError> {
        let mut write = self.write().await?;
        worker.check_lease(&mut write).await?;
        query("DELETE FROM seats WHERE worker = $1").bind(&worker.id).execute(&mut *write).await?;
        let sql = "SELECT resource, CAST(SUM(held) AS BIGINT) FROM seats GROUP BY resource";
        let of_others: HashMap<String, i64> = query_as(sql).fetch_all(&mut *write).await?.into_iter().collect();
        let (mut granted, mut rows) = (Vec::new(), Vec::new());
        for Seating { resource, max_connections, wanted, in_use } in seatings {
            let free = max_connections.saturating_sub(of_others.get(resource).map_or(0, |held| *held as u32));
            let held = free.min(*wanted).max(*in_use);
            granted.push(held);
            rows.push(cells![resource.as_str(), worker.id.as_str(), i64::from(held)]);
        }
        write.write_all("INSERT INTO seats {rows}", &[], rows).await?;
        write.link.commit().await.map(|()| granted)
    }
}
