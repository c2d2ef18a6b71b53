//! `serve` on a local repository.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::support::controller::Controller;
use crate::support::{Engine, Project, block_on, eventually};

fn ended(runs: &[Json]) -> Vec<&Json> {
    runs.iter().filter(|run| !run["verdict"].is_null()).collect()
}

fn time(text: &Json) -> jiff::Timestamp {
    text.as_str().unwrap().parse().unwrap()
}

#[test]
fn the_demo_shows_a_pass_a_failure_and_after_a_commit_version_2() {
    let project = Project::new();
    let controller = Controller::start(&project, "demo");
    controller.logs("orders passed (version 1");
    controller.logs("three-orders: found 2, expected 3");
    controller.logs("failure: 1 of 4 tasks failed: orders-short");

    project.edit("tallyline-demo/checks/orders-short.yaml", "expected: 3", "expected: 2");
    project.git("-C tallyline-demo commit -qam two");
    controller.logs("orders-short passed (version 2");
    controller.logs("ledger awaiting review");
    project.tallyline("review approve ledger --state sqlite://tallyline-demo/.tallyline/state.db").exits(0);
    controller.logs("of 4 tasks passed");
    controller.stop();
    assert_eq!(project.git("-C tallyline-demo status --short"), "", "the store is ignored by Git");
}

#[test]
fn a_commit_wakes_the_loop_but_another_branch_is_not_followed() {
    let project = Project::starter();
    let controller = Controller::start(&project, "serve --interval 1d");
    controller.logs("published commit");
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    assert_eq!(
        block_on(async { client.get(format!("{}/healthz", controller.url())).send().await.unwrap().status() }),
        200
    );

    project.git("switch -q -c feature");
    project.git("rm -q checks/orders-short.yaml");
    project.commit();
    project.git("switch -q main");
    project.edit("checks/orders.yaml", "expected: 3", "expected: 4");
    controller.logs(&format!("published commit {:.7}: 1 change", project.commit()));
    assert_eq!(project.versions(), ["orders 2", "orders-short 1"]);
    controller.stop();
}

#[test]
fn results_go_on_the_newest_commit_that_touches_the_definitions() {
    let project = Project::new();
    project.tallyline("init quality").exits(0);
    std::fs::remove_dir_all(project.path("quality/.git")).unwrap();
    let touching = project.commit();
    project.write("app.txt", "elsewhere");
    let head = project.commit();
    let controller = Controller::start(&project, "serve --path quality");
    controller.logs(&format!("tallyline/sync on {head:.7}: success"));
    controller.logs(&format!("tallyline/results on {touching:.7}: failure"));
}

#[test]
fn every_slot_is_recorded_once_across_a_stop_and_a_kill() {
    let (project, _database) = Engine::Sqlite.project("");
    project.define(
        "DataCheck",
        "t",
        "{resourceId: db, schedule: every 1s, runOnPublish: false, checks: [{name: c, sql: SELECT 1, expected: 1}]}",
    );
    project.commit();
    let more_runs = || {
        let before = project.runs("t").len();
        eventually("two more runs", || project.runs("t"), |runs| ended(runs).len() >= before + 2);
    };
    let outage = || std::thread::sleep(std::time::Duration::from_millis(2100));

    let controller = Controller::start(&project, "serve");
    more_runs();
    controller.stop();
    outage();
    let controller = Controller::start(&project, "serve");
    more_runs();
    drop(controller);
    outage();
    let controller = Controller::start(&project, "serve");
    more_runs();
    controller.stop();

    let runs = project.runs("t");
    assert!(
        runs.iter().filter(|run| run["covers"].as_i64() > Some(1)).count() >= 2,
        "each outage gives a catch-up run"
    );
    for pair in runs.windows(2) {
        let gap = time(&pair[0]["scheduledFor"]).as_second() - time(&pair[1]["scheduledFor"]).as_second();
        assert_eq!(pair[0]["covers"], gap, "{runs:#?}");
        assert_eq!(pair[1]["verdict"], "passed");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn tasks_run_side_by_side_within_max_connections_and_never_overlap_themselves() {
    let (project, database) = Engine::Postgres.project("");
    project.edit("db.yaml", "type:", "maxConnections: 2\n  type:");
    let busy = "SELECT (SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND state = ''active'') FROM pg_sleep(0.6)";
    for name in ["a", "b", "c", "d"] {
        project.define("DataCheck", name, &format!("{{resourceId: db, schedule: every 1s, checks: [{{name: c, sql: '{busy}', compareType: LE, expected: 2}}]}}"));
    }
    project.commit();
    let controller = Controller::start(&project, "serve");
    eventually("two queries at once", || database.running("pg_sleep"), |running| *running == 2);
    eventually("three runs", || project.runs("d"), |runs| ended(runs).len() >= 3);
    let mut clients = BTreeSet::new();
    for _ in 0..20 {
        clients.insert(database.count("SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'tallyline'"));
    }
    assert_eq!(clients, [2].into());
    controller.stop();
    let runs = project.runs("d");
    for pair in ended(&runs).windows(2) {
        assert!(time(&pair[0]["startedAt"]) >= time(&pair[1]["finishedAt"]), "{pair:#?}");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn sigterm_stops_a_long_query_and_its_run_is_made_again_after_the_restart() {
    let (project, database) = Engine::Postgres.project("CREATE TABLE pause AS SELECT 3000 AS seconds");
    project.define("DataCheck", "t", "{resourceId: db, queryTimeoutSeconds: 3600, checks: [{name: c, sql: 'SELECT 1 FROM pause, pg_sleep(seconds)', expected: 1}]}");
    project.commit();
    let controller = Controller::start(&project, "serve");
    controller.logs("pending");
    eventually("the query start", || database.running("pg_sleep"), |running| *running == 1);
    controller.stop();
    eventually("the query end", || database.running("pg_sleep"), |running| *running == 0);
    assert_eq!(project.runs("t")[0]["state"], "queued");

    database.execute("UPDATE pause SET seconds = 0");
    let controller = Controller::start(&project, "serve");
    controller.logs("success: 1 of 1 task passed");
    assert_eq!(project.runs("t").len(), 1);
}

#[test]
fn a_live_controller_executes_what_is_triggered_with_its_own_data_root() {
    let project = Project::starter();
    let controller = Controller::start(&project, "serve");
    controller.logs("orders-short failed");
    // This root has no database, so the run can pass only in the controller.
    let run = project.json("trigger orders --data-root checks").exits(0).run("orders");
    assert_eq!((&run["trigger"], &run["verdict"]), (&"manual".into(), &"passed".into()));
    controller.stop();
    project.tallyline("trigger orders --data-root checks").exits(3).says("shop.db");
}

#[test]
fn a_task_runs_after_the_one_whose_variable_it_reads() {
    let (project, _database) = Engine::Sqlite.project("");
    let check = "{name: c, sql: 'SELECT 7', expected: 7, variable: n}";
    project.define("DataCheck", "z", &format!("{{resourceId: db, handlers: [{{type: VARIABLE}}], checks: [{check}]}}"));
    project.define(
        "DataCheck",
        "a",
        "{resourceId: db, checks: [{name: c, sql: 'SELECT ${tasks.z.n} + 1', expected: 8}]}",
    );
    project.define(
        "DataCheck",
        "draft",
        "{resourceId: db, status: DRAFT, schedule: every 1s, checks: [{name: c, sql: SELECT 1, expected: 2}]}",
    );
    project.commit();
    let controller = Controller::start(&project, "serve");
    controller.logs("success: 2 of 2 tasks passed");
    controller.stop();
    assert_eq!(project.runs("a")[0]["inputs"]["tasks.z.n"], 7);
    assert!(project.runs("draft").is_empty());
    assert_eq!(project.json("trigger draft").exits(1).run("draft")["draft"], true);
}
