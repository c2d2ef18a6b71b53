//! Holds a controller to its share of each Resource's connections.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{InHand, Worker};
use crate::store::{BEHIND_AFTER, Deployment, Outlook, Place, Room, Rooms, Seating, StoreError};

const RETRY: Duration = Duration::from_millis(500);
const TEND_EVERY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Ration {
    deployment: Arc<Deployment>,
    /// What the shares follow from, and when to ask again if we don't hold exactly ours.
    asked: Option<(i64, Place, Option<Instant>)>,
}

impl Ration {
    /// Gives up connections before the store is told, and takes them only after it has agreed.
    pub async fn follow(&mut self, worker: &Worker, outlook: &Outlook, in_hand: &InHand) -> Result<(), StoreError> {
        let Worker { id, store, datastores, .. } = worker;
        if let Some((serial, place, again)) = self.asked
            && (serial, place) == (outlook.serial, outlook.place)
            && again.is_none_or(|again| Instant::now() < again)
        {
            return Ok(());
        }
        self.asked = None;
        self.deployment = store.deployment().await?;
        let mut seatings = Vec::new();
        for (name, resource) in &*self.deployment.resources {
            let max_connections = resource.spec.max_connections;
            let wanted = outlook.place.share_of(max_connections);
            // Runs that are under way could never end without a connection.
            let is_needed = wanted == 0 && in_hand.lock().values().any(|resources| resources.contains(name));
            let kept = datastores.occupancy(name).limit.min(wanted.max(is_needed.into()));
            datastores.allow(name, kept);
            let in_use = datastores.occupancy(name).taken.max(kept);
            seatings.push(Seating { resource: name.clone(), max_connections, wanted, in_use });
        }
        let mut is_settled = true;
        for (seating, held) in seatings.iter().zip(store.take_seats(id, &seatings).await?) {
            datastores
                .allow(&seating.resource, held.min(seating.wanted).max(datastores.occupancy(&seating.resource).limit));
            is_settled &= held == seating.wanted;
        }
        self.asked = Some((self.deployment.serial, outlook.place, (!is_settled).then(|| Instant::now() + RETRY)));
        Ok(())
    }

    pub fn rooms(&self, worker: &Worker, place: Place) -> Rooms {
        let room = |name: &String, most| match worker.datastores.occupancy(name) {
            seats if seats.limit == 0 || place.share_of(most) == 0 => Room::NoSeat,
            seats if seats.taken < seats.limit => Room::Free,
            seats if seats.crowded_for.is_some() => Room::Crowded,
            _ => Room::Busy,
        };
        let by_resource = self
            .deployment
            .resources
            .iter()
            .map(|(name, it)| (name.clone(), room(name, it.spec.max_connections)))
            .collect();
        Rooms { place, by_resource, serial: worker.id.is_controller().then_some(self.deployment.serial) }
    }
}

/// Closes idle connections, and tells the store which runs have long been waiting for one.
pub(super) async fn tend<T>(worker: &Worker) -> T {
    let mut had_stuck = false;
    loop {
        sleep(TEND_EVERY).await;
        worker.datastores.close_unused().await;
        // The other loops report a store that fails.
        had_stuck = note_stuck(worker, had_stuck).await.unwrap_or(true);
    }
}

async fn note_stuck(worker: &Worker, had_stuck: bool) -> Result<bool, StoreError> {
    let deployment = worker.store.deployment().await?;
    let is_jammed = |name: &&String| {
        worker.datastores.occupancy(name).crowded_for.is_some_and(|time| time > BEHIND_AFTER.unsigned_abs())
    };
    let jammed: Vec<&String> = deployment.resources.keys().filter(is_jammed).collect();
    if had_stuck || !jammed.is_empty() {
        let stuck =
            deployment.tasks.iter().filter(|(_, task)| task.resources.iter().any(|name| jammed.contains(&name)));
        worker.store.note_stuck(&worker.id, &stuck.map(|(name, _)| name.as_str()).collect::<Vec<_>>()).await?;
    }
    Ok(!jammed.is_empty())
}
