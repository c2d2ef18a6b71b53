//! Controllers are killed, frozen and cut off while commits arrive and people decide, and nothing may be lost.
//!
//! The suite makes each kind of fault once. `TEST_FAULTS=200 TEST_SEED=2 tests/run faults` makes more.

mod audit;

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value as Json;

use crate::support::controller::Controller;
use crate::support::gitea::Gitea;
use crate::support::project::postgres_state;
use crate::support::relay::Relay;
use crate::support::{Database, Engine, Project, server_setting};

const PAST_THE_LEASE: Duration = Duration::from_secs(14);

/// Each scheduled task, and the seconds between its slots.
const SCHEDULED: [(&str, i64); 4] = [("quick", 1), ("slow", 1), ("wrong", 2), ("ledger", 3)];

#[derive(Debug, Clone, Copy)]
enum Fault {
    Kill,
    Freeze,
    /// For one controller, and then for all.
    Partition,
    Store,
    Datastore,
    Git,
    Forge,
}

const FAULTS: [Fault; 7] =
    [Fault::Kill, Fault::Freeze, Fault::Partition, Fault::Store, Fault::Datastore, Fault::Git, Fault::Forge];

struct Replica {
    controller: Controller,
    arguments: String,
    /// None on SQLite.
    store: Option<Relay>,
}

struct World {
    replicas: Vec<Replica>,
    project: Project,
    gitea: Gitea,
    datastore: Relay,
    git: Relay,
    forge: Relay,
    random: fastrand::Rng,
    witnessed: Witnessed,
}

/// What was seen to happen, which must all still be so at the end.
#[derive(Default)]
struct Witnessed {
    /// Each commit, and whether it is valid.
    commits: Vec<(String, bool)>,
    ended_runs: BTreeMap<i64, Json>,
    /// The comments of the decisions that were taken.
    decisions: Vec<String>,
    logs: String,
}

fn setting(name: &str) -> Option<usize> {
    std::env::var(name).ok().map(|number| number.parse().unwrap())
}

impl World {
    fn new(controllers: usize) -> Self {
        let (mut project, database) = Engine::Postgres.project("");
        let (datastore, url) = Relay::to(&database.url);
        project.edit("db.yaml", &database.url, &url);
        // A controller that is killed leaves its copy of the repository behind.
        project.write(".tallyline/.gitignore", "*");
        project.set("TMPDIR", project.path(".tallyline").to_str().unwrap());
        if controllers > 1 {
            project.set("TALLYLINE_STATE", postgres_state());
        }
        let gitea = Gitea::create(&mut project);
        let ((git, clone_url), (forge, api)) =
            (Relay::to(&gitea.clone_url), Relay::to(&server_setting("TEST_GITEA_URL")));
        let serve = format!(
            "serve {clone_url} --branch main --interval 1s --forge gitea --forge-url {api} --forge-repo {}",
            gitea.repository
        );
        let random = fastrand::Rng::with_seed(setting("TEST_SEED").unwrap_or(1) as u64);
        let mut world = Self {
            replicas: Vec::new(),
            project,
            gitea,
            datastore,
            git,
            forge,
            random,
            witnessed: Witnessed::default(),
        };
        world.push(true);
        for _ in 0..controllers {
            let (store, state) = world.project.variable("TALLYLINE_STATE").map(Relay::to).unzip();
            let arguments = state.map_or(serve.clone(), |state| format!("{serve} --state {state}"));
            world.replicas.push(Replica {
                controller: Controller::start(&world.project, &arguments),
                arguments,
                store,
            });
        }
        world.replicas[0].controller.logs("published commit");
        world
    }

    /// Each commit changes every task. An invalid one breaks only the last.
    fn push(&mut self, is_valid: bool) {
        let number = self.witnessed.commits.len();
        let check = |sql: &str| format!("resourceId: db, checks: [{{name: c, sql: '{sql}', expected: 1}}]");
        let lists = "left: {resourceId: db, sql: 'SELECT 1 AS k, 1 AS v'}, right: {records: [{k: 1, v: 2}]}";
        let bodies = [
            ("DataCheck", check("SELECT 1")),
            ("DataCheck", check("SELECT 1 FROM pg_sleep(0.8)")),
            ("DataCheck", check("SELECT 2")),
            ("Checklist", format!("lists: {{{lists}, keys: [k], compareAll: true}}, review: {{timeout: 1d}}")),
        ];
        for ((name, seconds), (kind, body)) in SCHEDULED.into_iter().zip(bodies) {
            let key = if is_valid || name != "wrong" { "variables" } else { "varables" };
            self.project.define(
                kind,
                name,
                &format!("{{schedule: every {seconds}s, {key}: {{commit: {number}}}, {body}}}"),
            );
        }
        self.witnessed.commits.push((self.gitea.push(&self.project), is_valid));
    }

    /// Lets time pass, while people commit, decide and look.
    fn live_for(&mut self, time: Duration) {
        let end = Instant::now() + time;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            match self.random.u8(..4) {
                0 => {
                    let is_valid = self.random.u8(..5) > 0;
                    self.push(is_valid);
                }
                1 => self.decide(),
                _ => self.look(),
            }
            sleep(left.min(Duration::from_millis(self.random.u64(..1_000))));
        }
    }

    fn decide(&mut self) {
        let comment = format!("decision-{}", self.random.u64(..));
        let action = if self.random.bool() { "approve" } else { "reject" };
        self.project.tallyline("review show ledger");
        if self.project.tallyline(&format!("review {action} ledger --comment {comment}")).code == 0 {
            self.witnessed.decisions.push(comment);
        }
    }

    fn look(&mut self) {
        for run in self.project.json("runs --limit 60").json()["runs"].as_array().into_iter().flatten() {
            if !run["verdict"].is_null() {
                self.witnessed.ended_runs.entry(run["id"].as_i64().unwrap()).or_insert_with(|| run.clone());
            }
        }
    }

    fn suffer(&mut self, fault: Fault, is_long: bool) {
        let time = if is_long { PAST_THE_LEASE } else { Duration::from_millis(self.random.u64(200..2_500)) };
        let (victim, is_silent) = (self.random.usize(..self.replicas.len()), self.random.bool());
        eprintln!("{} {fault:?} of {victim} for {time:?}, silent: {is_silent}", jiff::Timestamp::now());
        let cut = |world: &Self, is_on: bool| {
            let stores = world.replicas.iter().filter_map(|replica| replica.store.as_ref());
            let relays: Vec<&Relay> = match fault {
                Fault::Partition => stores.skip(victim).take(1).collect(),
                Fault::Store => stores.collect(),
                Fault::Datastore => vec![&world.datastore],
                Fault::Git => vec![&world.git],
                _ => vec![&world.forge],
            };
            relays.iter().for_each(|relay| if is_silent { relay.set_silent(is_on) } else { relay.set_cut(is_on) });
        };
        match fault {
            Fault::Kill => {
                let replica = &mut self.replicas[victim];
                replica.controller.signal("KILL");
                let new = Controller::start(&self.project, &replica.arguments);
                self.witnessed.logs += &std::mem::replace(&mut replica.controller, new).log();
            }
            Fault::Freeze => {
                self.replicas[victim].controller.signal("STOP");
                self.live_for(PAST_THE_LEASE);
                self.replicas[victim].controller.signal("CONT");
            }
            Fault::Partition | Fault::Store if self.replicas.len() == 1 => {
                Database::store_of(&self.project)
                    .holding("PRAGMA busy_timeout = 60000; BEGIN IMMEDIATE", || sleep(time));
            }
            _ => {
                cut(self, true);
                self.live_for(time);
                cut(self, false);
            }
        }
        let calm = Duration::from_millis(self.random.u64(..2_000));
        self.live_for(calm);
        for replica in &mut self.replicas {
            assert_eq!(replica.controller.ended(), None, "a controller outlasts every fault");
        }
    }
}

fn survives(controllers: usize) {
    let mut world = World::new(controllers);
    let mut faults: Vec<Fault> =
        FAULTS.into_iter().cycle().take(setting("TEST_FAULTS").unwrap_or(FAULTS.len())).collect();
    world.random.shuffle(&mut faults);
    for fault in faults {
        let is_long = world.random.u8(..8) == 0;
        world.suffer(fault, is_long);
    }
    world.push(true);
    audit::all(world);
}

#[test]
#[ignore = "needs tests/run"]
fn three_controllers_on_postgres() {
    survives(3);
}

#[test]
#[ignore = "needs tests/run"]
fn one_controller_on_sqlite() {
    survives(1);
}
