//! Several controllers on one PostgreSQL store.

use itertools::Itertools;
use reqwest::Method;

use crate::support::controller::Controller;
use crate::support::project::postgres_state;
use crate::support::relay::Relay;
use crate::support::{Database, Engine, Project, eventually, http};

fn shared(sql: &str) -> (Project, Database) {
    let (mut project, database) = Engine::Postgres.project(sql);
    project.set("TALLYLINE_STATE", postgres_state());
    (project, database)
}

#[test]
#[ignore = "needs tests/run"]
fn one_publishes_all_run_and_max_connections_holds_across_them_as_they_come_and_go() {
    let (project, database) = shared("");
    project.edit("db.yaml", "type:", "maxConnections: 3\n  type:");
    // Each run counts the connections itself, those of the search for drift among them.
    let others = "SELECT (SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND client_port > 0) FROM pg_sleep(0.1)";
    for n in 0..12 {
        let check = format!("{{name: c, sql: '{others}', compareType: LE, expected: 3}}");
        project.define(
            "DataCheck",
            &format!("t{n}"),
            &format!("{{resourceId: db, schedule: every 1s, checks: [{check}]}}"),
        );
    }
    project.commit();
    let start = || {
        let controller = Controller::start(&project, "serve --interval 1s");
        controller.logs(" passed (version 1");
        controller
    };
    let (first, second, third) = (start(), start(), start());
    let logs = [first.log(), second.log(), third.log()];
    assert_eq!(logs.each_ref().map(|log| log.contains("published commit")), [true, false, false]);
    first.stop();
    second.logs("this controller leads now");
    project.edit("t0.yaml", "1s", "2s");
    second.logs(&format!("published commit {:.7}", project.commit()));
    assert!(!third.stop().contains("published commit"));
    second.stop();
    let store = Database::store_of(&project);
    assert_eq!(store.lines("SELECT DISTINCT verdict FROM runs WHERE verdict IS NOT NULL"), ["passed"]);
    drop(database);
}

#[test]
#[ignore = "needs tests/run"]
fn a_webhook_to_any_controller_wakes_the_one_that_leads() {
    let mut project = Project::starter();
    project.set("TALLYLINE_STATE", postgres_state());
    project.set("TALLYLINE_WEBHOOK_SECRET", "heron");
    // A URL is not watched, as a folder is.
    let serve = format!("serve file://{} --data-root . --interval 1d", project.path("").display());
    let leader = Controller::start(&project, &serve);
    leader.logs("published commit");
    let follower = Controller::start(&project, &serve);
    follower.logs("another controller leads");
    project.edit("checks/orders.yaml", "expected: 3", "expected: 4");
    let commit = project.commit();
    let delivery =
        http::request(Method::POST, &format!("{}/hooks/git", follower.url())).header("x-gitlab-token", "heron");
    assert_eq!(http::send(delivery).status, 202);
    leader.logs(&format!("published commit {commit:.7}"));
}

#[test]
#[ignore = "needs tests/run"]
fn runs_end_on_a_controller_whose_share_of_the_connections_falls_to_none() {
    let (project, database) = shared("");
    project.edit("db.yaml", "type:", "maxConnections: 2\n  type:");
    for n in 0..16 {
        let check = "{name: c, sql: SELECT 1 FROM pg_sleep(0.5), expected: 1}";
        project.define(
            "DataCheck",
            &format!("t{n}"),
            &format!("{{resourceId: db, runOnPublish: false, checks: [{check}]}}"),
        );
    }
    project.commit();
    let controllers = [(); 2].map(|()| Controller::start(&project, "serve"));
    let store = Database::store_of(&project);
    eventually("a seat for each", || store.lines("SELECT held FROM seats"), |held| *held == ["1", "1"]);
    std::thread::scope(|scope| {
        scope.spawn(|| project.tallyline("trigger").exits(0));
        eventually("both at work", || database.running("pg_sleep"), |running| *running == 2);
        project.edit("db.yaml", "maxConnections: 2", "maxConnections: 1");
        project.commit();
        eventually("every run end", || store.count("SELECT COUNT(*) FROM queue"), |left| *left == 0);
    });
    eventually("the seat given up", || store.lines("SELECT held FROM seats ORDER BY held"), |held| *held == ["0", "1"]);
    drop(controllers);
}

/// A task whose one run takes as long as the table says, and finds that number.
fn pausing() -> (Project, Database) {
    let (project, database) = shared("CREATE TABLE pause AS SELECT 3000 AS seconds");
    let check = "{name: c, sql: 'SELECT seconds FROM pause, pg_sleep(seconds)', expected: 0}";
    project.define("DataCheck", "t", &format!("{{resourceId: db, queryTimeoutSeconds: 3600, checks: [{check}]}}"));
    project.commit();
    (project, database)
}

fn results(project: &Project) -> Vec<String> {
    project.runs("t").iter().map(|run| format!("{} {}", run["state"], run["checks"][0]["actual"])).collect_vec()
}

#[test]
#[ignore = "needs tests/run"]
fn a_controller_that_was_frozen_past_its_lease_records_nothing_and_then_works_on() {
    let (project, database) = pausing();
    let frozen = Controller::start(&project, "serve");
    eventually("the query start", || database.running("pg_sleep"), |running| *running == 1);
    frozen.signal("STOP");
    // The frozen one's query now ends, with an answer that waits for it.
    database.execute("UPDATE pause SET seconds = 0; SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'");
    let heir = Controller::start(&project, "serve");
    heir.logs("t passed");
    frozen.signal("CONT");
    frozen.logs("silent for longer than its lease");
    frozen.logs("another controller leads");
    assert_eq!(results(&project), ["\"succeeded\" 0"]);
    heir.stop();
    frozen.logs("this controller leads now");
    project.tallyline("trigger").exits(0);
    assert_eq!(frozen.stop().matches("(version 1, run").count(), 1);
}

#[test]
#[ignore = "needs tests/run"]
fn a_controller_whose_store_goes_silent_stops_its_queries_and_comes_back() {
    let (project, database) = pausing();
    let (relay, state) = Relay::to(project.variable("TALLYLINE_STATE").unwrap());
    let controller = Controller::start(&project, &format!("serve --state {state}"));
    eventually("the query start", || database.running("pg_sleep"), |running| *running == 1);
    relay.set_silent(true);
    eventually("the query end", || database.running("pg_sleep"), |running| *running == 0);
    database.execute("UPDATE pause SET seconds = 0");
    relay.set_silent(false);
    controller.logs("success: 1 of 1 task passed");
    assert_eq!(results(&project), ["\"succeeded\" 0"]);
}
