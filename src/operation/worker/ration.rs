//! Holds a controller to its share of each Resource's connections.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{Held, InHand, Worker};
use crate::datastore::Datastores;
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
            let is_needed = wanted == 0 && in_hand.lock().values().any(|held| held.resources.contains(name));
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
pub(super) async fn tend<T>(worker: &Worker, in_hand: &InHand) -> T {
    let mut noted = Some(BTreeSet::new());
    loop {
        sleep(TEND_EVERY).await;
        worker.datastores.close_unused().await;
        let stuck = stuck(&worker.datastores, in_hand, BEHIND_AFTER.unsigned_abs());
        if noted.as_ref() != Some(&stuck) {
            // The other loops report a store that fails.
            noted = worker.store.note_stuck(&worker.id, &stuck, Timestamp::now()).await.ok().map(|()| stuck);
        }
    }
}

/// The runs that have no connection, on a Resource that has had a line for longer than `patience`.
fn stuck(datastores: &Datastores, in_hand: &InHand, patience: Duration) -> BTreeSet<i64> {
    let is_jammed = |name: &String| datastores.occupancy(name).crowded_for.is_some_and(|time| time > patience);
    let is_stuck = |held: &Held| !held.activity.is_executing() && held.resources.iter().any(is_jammed);
    in_hand.lock().iter().filter(|(_, held)| is_stuck(held)).map(|(id, _)| *id).collect()
}

#[cfg(test)]
mod tests {
    use super::super::execute::Executor;
    use super::*;
    use crate::datastore::{Access, DataRoot, create_sample_database};
    use crate::definition::load::{Files, Options, load};
    use crate::outcome::{Request, Run, Trigger};
    use crate::store::{Claimed, Published};

    #[tokio::test(flavor = "multi_thread")]
    async fn runs_that_wait_for_the_connection_are_stuck_but_not_those_whose_shared_scan_has_it() {
        let folder = tempfile::tempdir().unwrap();
        let endless =
            "CREATE VIEW endless AS WITH RECURSIVE n(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM n) SELECT k FROM n";
        std::fs::write(folder.path().join("a.db"), "").unwrap();
        create_sample_database(&folder.path().join("a.db"), endless).await.unwrap();
        let mut yaml = "{apiVersion: tallyline/v1, kind: Resource, metadata: {name: db}, spec: {type: sqlite, path: a.db, maxConnections: 1}}".to_owned();
        for (name, sql) in [("a", "SELECT MIN(k) FROM endless"), ("b", "SELECT MAX(k) FROM endless"), ("c", "SELECT 1")]
        {
            let spec =
                format!("{{resourceId: db, queryTimeoutSeconds: 600, checks: [{{name: c, sql: {sql}, expected: 1}}]}}");
            yaml += &format!(
                "\n---\n{{apiVersion: tallyline/v1, kind: DataCheck, metadata: {{name: {name}}}, spec: {spec}}}"
            );
        }
        let files = Files { contents: vec![("a.yaml".into(), yaml.into())], ..Files::default() };
        let definitions = load(files, &Options::default()).definitions.unwrap();
        let tasks = definitions.tasks().map(|task| {
            let (commit, owner, upstream, resources) = Default::default();
            (task.name().to_owned(), Published { task: task.clone(), version: 1, commit, owner, upstream, resources })
        });
        let resources = definitions.resources().clone().into();
        let deployment = Arc::new(Deployment { tasks: tasks.collect(), resources, ..Deployment::default() });

        let datastores =
            Arc::new(Datastores::new(Access { root: DataRoot::Open(folder.path().into()), ..Access::default() }));
        let (executor, in_hand) = (Executor::new(datastores.clone()), InHand::default());
        let (ended, _results) = tokio::sync::mpsc::unbounded_channel();
        let start = |names: &[(i64, &str)]| {
            let runs = names.iter().map(|&(id, name)| {
                let run = Run::new(&deployment.tasks[name].task, Request::new(Trigger::Manual, Timestamp::now()));
                (Run { id: Some(id), resources: [("db".to_owned(), 1)].into(), ..run }, Default::default())
            });
            let claimed = Claimed { deployment: deployment.clone(), runs: runs.collect(), given_up: Vec::new() };
            executor.start(claimed, &in_hand, &ended);
        };
        let until = async |holds: &dyn Fn() -> bool| {
            let deadline = Instant::now() + Duration::from_secs(60);
            while !holds() && Instant::now() < deadline {
                sleep(Duration::from_millis(10)).await;
            }
        };
        start(&[(1, "a"), (2, "b")]);
        until(&|| in_hand.lock()[&1].activity.is_executing()).await;
        start(&[(3, "c")]);
        until(&|| datastores.occupancy("db").crowded_for.is_some()).await;
        let found = [Duration::ZERO, Duration::MAX].map(|patience| stuck(&datastores, &in_hand, patience));
        executor.abort().await;
        assert_eq!(found, [[3].into(), BTreeSet::new()]);
    }
}
