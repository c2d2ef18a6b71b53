//! `drift`, healing, `rollback`, `suspend` and `resume`.

use crate::support::controller::Controller;
use crate::support::{Database, Engine, Project, eventually};

const ORDERS: &str = "{resourceId: db, checks: [{name: rows, sql: SELECT COUNT(id) FROM orders, expected: 1}]}";

/// With version 1 of `orders` published.
fn shop(engine: Engine) -> (Project, Database) {
    let (project, database) =
        engine.project("CREATE TABLE orders (id INT, note TEXT); INSERT INTO orders VALUES (1, 'a');");
    project.write(".gitignore", "*.db");
    project.define("DataCheck", "orders", ORDERS);
    publish(&project);
    (project, database)
}

fn publish(project: &Project) {
    project.commit();
    project.tallyline("apply").exits(0);
}

/// Asserts what `drift` finds, as "NAME CAUSE", and its exit code.
#[track_caller]
fn drifts(project: &Project, wanted: &[&str]) {
    let found = project.json("drift").exits(i32::from(!wanted.is_empty())).json();
    let line =
        |drift: &serde_json::Value| format!("{} {}", drift["name"].as_str().unwrap(), drift["cause"].as_str().unwrap());
    assert_eq!(found["drift"].as_array().unwrap().iter().map(line).collect::<Vec<_>>(), wanted, "{found:#}");
}

fn a_dropped_column_or_table_is_drift(engine: Engine) {
    let (project, database) = shop(engine);
    project.define("TableCheck", "notes", "{resourceId: db, table: orders, checks: [{type: NOT_NULL, column: note}]}");
    project.define("DataCheck", "query", &ORDERS.replace("COUNT(id)", "COUNT(o.note)").replace("orders", "orders o"));
    project.define(
        "DataCheck",
        "sketch",
        &ORDERS.replace("orders", "absent").replace("checks", "status: DRAFT, checks"),
    );
    publish(&project);
    drifts(&project, &[]);
    database.execute("ALTER TABLE orders DROP COLUMN note");
    drifts(&project, &["notes missing", "query missing"]);
    project.tallyline("drift").says("lacks the table or column `note`");
    database.execute("DROP TABLE orders");
    drifts(&project, &["notes missing", "orders missing", "query missing"]);
}

on_every_engine!(a_dropped_column_or_table_is_drift);

#[test]
fn a_file_that_loses_a_column_is_drift_and_a_datastore_out_of_reach_is_no_pass() {
    let (project, _) = shop(Engine::Sqlite);
    project.define("Resource", "db", "{type: files, path: data}");
    project.write("data/orders.csv", "id,note\n1,a\n");
    publish(&project);
    drifts(&project, &[]);
    project.write("data/orders.csv", "key,note\n1,a\n");
    drifts(&project, &["orders missing"]);
    std::fs::remove_dir_all(project.path("data")).unwrap();
    project.tallyline("drift").exits(3).says("could not be checked").hides("No drift");
}

#[test]
fn a_commit_is_drift_until_it_is_published() {
    let (project, _) = shop(Engine::Sqlite);
    project.define("DataCheck", "extra", ORDERS);
    project.git("rm -q orders.yaml");
    project.commit();
    drifts(&project, &["extra unpublished", "orders unpublished"]);
    publish(&project);
    drifts(&project, &[]);
}

#[test]
fn foreign_and_damaged_versions_are_healed_unless_that_is_turned_off() {
    let (project, _) = shop(Engine::Sqlite);
    let main = project.git("rev-parse HEAD");
    project.git("checkout -q -b side");
    project.edit("orders.yaml", "expected: 1", "expected: 2");
    project.define("DataCheck", "smuggled", ORDERS);
    project.commit();
    project.git("checkout -q main");
    let sync = format!("tallyline/sync on {main:.7}");

    let controller = Controller::start(&project, "serve --interval 200ms --no-heal");
    controller.logs("published commit");
    project.tallyline("apply --ref side").exits(0);
    controller.logs(&format!("{sync}: failure: Drifted in 2 ways: orders (foreign), smuggled (foreign)"));
    Database::store_of(&project).execute("UPDATE versions SET hash = 'edited' WHERE name = 'db'");
    controller.logs(&format!("{sync}: failure: Drifted in 3 ways: db (damaged)"));
    controller.stop();
    drifts(&project, &["db damaged", "orders foreign", "smuggled foreign"]);

    let controller = Controller::start(&project, "serve");
    controller.logs(&format!("{sync}: success: Published: 1 task; healed db (damaged), orders (foreign), smuggled"));
    drifts(&project, &[]);
    assert_eq!(project.versions(), ["orders 3"]);
    project.tallyline("versions orders").says("healed: changed outside Git: version 2 is not what Git has");
}

#[test]
fn nothing_passes_by_leaving_a_damaged_task_out() {
    let (project, _) = shop(Engine::Sqlite);
    project.define("DataCheck", "other", ORDERS);
    project.commit();
    project.tallyline("apply").exits(0);
    project.tallyline("trigger").exits(0);
    Database::store_of(&project).execute("UPDATE versions SET hash = 'edited' WHERE name = 'other'");
    assert_eq!(project.json("tasks").json()["tasks"][1]["verdict"], "unknown");
    let controller = Controller::start(&project, "serve --no-heal");
    controller.logs("error: 1 of 2 tasks could not be checked: other");
    controller.stop();
    for command in ["trigger", "trigger other"] {
        project.tallyline(command).exits(3).says("`other` is damaged in the state store: `tallyline apply` heals it");
    }
    project.tallyline("trigger orders").exits(0);
    project.tallyline("apply").exits(0);
    project.tallyline("trigger").exits(0).says("other");
}

#[test]
fn the_last_good_commit_heals_while_the_head_is_rejected() {
    let (project, _) = shop(Engine::Sqlite);
    let controller = Controller::start(&project, "serve --interval 200ms");
    controller.logs("published commit");
    project.edit("orders.yaml", "expected", "expectd");
    project.commit();
    controller.logs("Rejected");
    Database::store_of(&project).execute("UPDATE versions SET content = 'gone' WHERE name = 'orders'");
    controller.logs("drift in DataCheck orders is healed");
    project.tallyline("trigger orders").exits(0);
}

#[test]
fn a_rejected_head_stays_out_of_sync_while_the_last_good_commit_is_held() {
    let project = Project::starter();
    let (token, controller) = (project.token("VIEWER"), Controller::start(&project, "serve --interval 200ms"));
    controller.logs("published commit");
    project.edit("checks/orders.yaml", "expected", "expcted");
    let rejected = project.commit();
    controller.logs("was not published");
    Database::store_of(&project).execute("UPDATE versions SET hash = 'edited' WHERE name = 'orders-short'");
    controller.logs("is healed");
    let sync = crate::support::http::get(&format!("{}/api/v1/drift", controller.url()), &token).json();
    assert_eq!((&sync["commit"], &sync["status"]["light"]), (&rejected.into(), &"failure".into()));
}

#[test]
fn a_rollback_lasts_until_git_changes_that_task() {
    let (project, _) = shop(Engine::Sqlite);
    project.edit("orders.yaml", "expected: 1", "expected: 2");
    publish(&project);
    project.tallyline("rollback orders 9").exits(2).says("no intact version 9");
    project.tallyline("rollback orders 2").exits(2).says("already runs");
    project.tallyline("rollback order 1").exits(2).says("did you mean `orders`");
    project.tallyline("resume orders").exits(2);
    project.tallyline("rollback orders 1 --by on-call --reason false-alarm").exits(0);

    project.define("DataCheck", "extra", ORDERS);
    publish(&project);
    project.tallyline("trigger orders").exits(0);
    drifts(&project, &["orders rollback"]);

    project.edit("orders.yaml", "expected: 2", "expected: 3");
    publish(&project);
    drifts(&project, &[]);
    assert_eq!(project.versions(), ["extra 1", "orders 4"]);
    let history = project.json("versions orders").json();
    assert_eq!(history["versions"][1]["note"], "rolled back to version 1 by on-call: false-alarm");
    assert_eq!(history["overrides"][0]["reason"], "false-alarm");
}

#[test]
fn a_suspended_task_does_not_run_and_is_no_pass() {
    let (project, _) = shop(Engine::Sqlite);
    project.edit("orders.yaml", "checks", "schedule: every 1s, checks");
    project.define("DataCheck", "clock", &ORDERS.replace("checks", "schedule: every 1s, checks"));
    publish(&project);
    project.tallyline("suspend orders --by on-call --reason migration").exits(0);
    let controller = Controller::start(&project, "serve --interval 200ms");
    controller.logs("error: 1 of 2 tasks suspended: orders");
    controller.logs("failure: Drifted: orders: suspended by on-call: migration");
    eventually("three slots", || project.runs("clock").len(), |runs| *runs >= 3);
    assert_eq!(project.runs("orders").len(), 0);
    project.tallyline("trigger orders").exits(3).says("suspended by on-call");
    project.tallyline("tasks").says("suspended");
    drifts(&project, &["orders suspended"]);

    project.tallyline("resume orders --by on-call").exits(0);
    controller.logs("success: 2 of 2 tasks passed");
    drifts(&project, &[]);
    project.tallyline("versions orders").says("suspended by on-call: migration").says("resumed by on-call");
    assert_eq!(project.versions(), ["clock 1", "orders 2"]);
}

#[test]
fn adopting_a_store_for_an_empty_path_is_no_healing() {
    let (project, _) = shop(Engine::Sqlite);
    project.tallyline("apply --adopt --path elsewhere").exits(2).says("--allow-empty");
}

#[test]
fn a_commit_that_stops_needing_a_lost_column_is_never_red_for_it() {
    let (project, database) = shop(Engine::Sqlite);
    let controller = Controller::start(&project, "serve --interval 200ms");
    database.execute("ALTER TABLE orders DROP COLUMN id");
    controller.logs("failure: Drifted: orders");
    project.edit("orders.yaml", "COUNT(id)", "COUNT(note)");
    assert!(controller.logs(&format!("tallyline/sync on {:.7}", project.commit())).contains("success"));
}

also_with_postgres_state!(
    foreign_and_damaged_versions_are_healed_unless_that_is_turned_off,
    a_rollback_lasts_until_git_changes_that_task,
    a_suspended_task_does_not_run_and_is_no_pass,
    a_commit_that_stops_needing_a_lost_column_is_never_red_for_it,
);
