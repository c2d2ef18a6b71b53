//! A datastore that is dead or slow delays only its own tasks, and the delay shows.

use reqwest::Method;

use crate::support::controller::Controller;
use crate::support::relay::Relay;
use crate::support::{Database, Engine, Project, eventually, http};

const FOR_AN_HOUR: &str = "schedule: every 1s, queryTimeoutSeconds: 3600";

fn passes(project: &Project, task: &str) -> usize {
    project.runs(task).iter().filter(|run| run["verdict"] == "passed").count()
}

#[test]
#[ignore = "needs tests/run"]
fn a_slow_or_silent_datastore_delays_only_its_own_tasks() {
    let (project, _healthy) = Engine::Postgres.project("CREATE TABLE many AS SELECT generate_series(1, 500000) AS k");
    let slow = Database::create(Engine::Postgres, &project, "slow", "");
    let dead = Database::create(Engine::Postgres, &project, "dead", "");
    let (relay, silent) = Relay::to(&dead.url);
    relay.set_silent(true);
    project.edit("dead.yaml", &dead.url, &silent);
    for n in 0..8 {
        let check = "{name: c, sql: SELECT 1, expected: 1}";
        project.define(
            "DataCheck",
            &format!("dead{n}"),
            &format!("{{resourceId: dead, {FOR_AN_HOUR}, checks: [{check}]}}"),
        );
        // Each of these would hold a connection to the healthy one too.
        let lists =
            "left: {resourceId: db, table: many}, right: {resourceId: slow, sql: SELECT 1 AS k FROM pg_sleep(600)}";
        project.define(
            "Checklist",
            &format!("both{n}"),
            &format!("{{{FOR_AN_HOUR}, lists: {{{lists}, keys: [k], compareAll: true}}}}"),
        );
    }
    project.define(
        "DataCheck",
        "t",
        "{resourceId: db, schedule: every 1s, checks: [{name: c, sql: SELECT 1, expected: 1}]}",
    );
    project.commit();
    let controller = Controller::start(&project, "serve");
    eventually("the slow queries start", || slow.running("pg_sleep"), |running| *running >= 3);
    let before = passes(&project, "t");
    eventually("five more passes", || passes(&project, "t"), |passes| *passes >= before + 5);
    assert_eq!(project.runs("both0")[0]["state"], "running");
    controller.stop();
}

#[test]
#[ignore = "needs tests/run"]
fn a_controller_that_falls_behind_says_so_and_shows_no_stale_pass() {
    let (project, database) = Engine::Postgres.project("CREATE TABLE pause AS SELECT 0 AS seconds");
    let check = "{name: c, sql: 'SELECT 1 FROM pause, pg_sleep(seconds)', expected: 1}";
    project.define("DataCheck", "t", &format!("{{resourceId: db, {FOR_AN_HOUR}, checks: [{check}]}}"));
    project.commit();
    let (token, controller) = (project.token("VIEWER"), Controller::start(&project, "serve"));
    controller.logs("success: 1 of 1 task passed");
    let url = controller.url();
    let signed_in = http::send(
        http::request(Method::POST, &format!("{url}/sign-in"))
            .header("origin", &url)
            .header("content-type", "application/x-www-form-urlencoded")
            .body(format!("token={token}")),
    );
    let cookie = signed_in.header("set-cookie").split(';').next().unwrap();
    let page =
        |path: &str| http::send(http::request(Method::GET, &format!("{url}{path}")).header("cookie", cookie)).text;
    let metrics = || http::get(&format!("{url}/metrics"), &token).text;
    assert!(!page("/").contains("Falling behind") && metrics().contains("tallyline_tasks_late 0\n"));

    database.execute("UPDATE pause SET seconds = 600");
    let sleeping =
        "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    eventually("the query hang", || database.count(sleeping), |sleeping| *sleeping == 1);
    // As if it had hung for six minutes.
    Database::store_of(&project).execute("UPDATE tasks SET next_slot = next_slot - 360000");
    assert!(page("/").contains("Falling behind"));
    for wanted in [
        "tallyline_tasks_late 1\n",
        "tallyline_lag_seconds 3",
        "tallyline_controllers 1\n",
        "{task=\"t\",condition=\"overdue\"}",
    ] {
        assert!(metrics().contains(wanted), "{wanted}");
    }
    assert!(page("/tasks/t").contains(">overdue<"));
    project.tallyline("tasks").says("overdue").hides("passed");
    controller.logs("error: 1 of 1 task overdue");
}
