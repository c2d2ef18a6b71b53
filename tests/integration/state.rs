//! The state store as a whole: where it is, copying it, and what expires in it.

use crate::support::controller::Controller;
use crate::support::project::postgres_state;
use crate::support::{Database, Engine, Project, eventually, server_setting};

/// Something of everything. Run 1 has failing rows and is resolved, and run 2's review has ended with a decision.
fn with_history() -> Project {
    let (project, database) = Engine::Sqlite.project(
        "CREATE TABLE a (k INT, v TEXT); INSERT INTO a VALUES (1, 'héron 🦆'), (2, NULL); \
         CREATE TABLE b (k INT, v TEXT); INSERT INTO b VALUES (1, 'egret'), (2, 'stork');",
    );
    project.define("TableCheck", "filled", "{resourceId: db, table: a, checks: [{type: NOT_NULL, column: v}]}");
    let lists = "{left: {resourceId: db, table: a}, right: {resourceId: db, table: b}, keys: [k], compareAll: true}";
    for name in ["ledger", "open"] {
        project.define("Checklist", name, &format!("{{lists: {lists}, review: {{timeout: 1h}}}}"));
    }
    project.commit();
    project.tallyline("apply").exits(0);
    project.tallyline("trigger").exits(1);
    project.tallyline("review accept ledger --row 1").exits(0);
    database.execute("UPDATE a SET v = 'stork' WHERE k = 2");
    project.tallyline("trigger filled ledger").exits(0);
    project.tallyline("mute --task filled --until 1h --reason moving").exits(0);
    project.tallyline("suspend filled").exits(0);
    project.token("VIEWER");
    project
}

fn contents(store: &Database, tables: &[String]) -> Vec<Vec<String>> {
    let sorted = |table| itertools::sorted(store.lines(&format!("SELECT * FROM {table}"))).collect();
    tables.iter().map(sorted).collect()
}

#[test]
#[ignore = "needs tests/run"]
fn a_copy_there_and_back_has_equal_contents_and_works_on() {
    let project = with_history();
    let (there, back) = (postgres_state(), format!("sqlite://{}", project.path(".tallyline/back.db").display()));
    project.tallyline(&format!("state copy --to {there}")).exits(0).says("4 versions, 5 runs");
    project.tallyline(&format!("state copy --state {there} --to {back}")).exits(0);
    let original = Database::store_of(&project);
    let tables = original.lines("SELECT name FROM sqlite_master WHERE type = 'table'");
    for copy in [&there, &back] {
        assert_eq!(contents(&Database::store_at(copy), &tables), contents(&original, &tables));
        for command in ["tasks", "runs", "review list", "anomalies list --all", "audit", "token list"] {
            assert_eq!(
                project.json(&format!("{command} --state {copy}")).exits(0).json(),
                project.json(command).json()
            );
        }
    }
    project.tallyline(&format!("state copy --to {there}")).exits(2).says("in use as a state store already");
    project.tallyline(&format!("plan --state {there}")).exits(0);
    project.tallyline(&format!("review approve open --state {there}")).exits(0);
    assert_eq!(project.json(&format!("trigger ledger --state {there}")).exits(0).run("ledger")["id"], 6);
}

#[test]
fn a_backup_is_private_and_never_overwrites() {
    let project = with_history();
    project.tallyline("state copy --to backups/monday.db").exits(0);
    let mode = std::os::unix::fs::MetadataExt::mode(&project.path("backups/monday.db").metadata().unwrap());
    assert_eq!(mode & 0o077, 0);
    assert_eq!(project.json("runs --state backups/monday.db").json(), project.json("runs").json());
    for taken in ["backups/monday.db", ".tallyline/state.db"] {
        project.tallyline(&format!("state copy --to {taken}")).exits(2).says("in use");
    }
    project.tallyline("state copy --to db.db").exits(3).says("some other database");
    project.tallyline("state copy --state none.db --to new.db").exits(2).says("nothing is published");
    assert!(!project.path("new.db").exists());
}

#[test]
fn a_store_that_refuses_connections_says_so() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let output = Project::new().tallyline(&format!("tasks --state postgres://a@{closed}/b"));
    output.exits(3).says(&format!("postgres://{closed}/b")).says("refused");
}

#[test]
fn a_store_from_a_newer_release_is_refused_untouched() {
    let project = Project::starter();
    project.tallyline("apply").exits(0);
    let store = Database::store_of(&project);
    store.execute("INSERT INTO tallyline_format VALUES (999)");
    let tables = ["store", "versions", "runs", "workers", "audit", "tallyline_format"].map(String::from);
    let before = contents(&store, &tables);
    for command in ["apply", "tasks", "trigger", "serve --listen 127.0.0.1:0", "state copy --to copy.db"] {
        project.tallyline(command).exits(3).says("newer release");
    }
    assert_eq!(contents(&store, &tables), before);
}

#[test]
fn failing_rows_and_logs_expire_but_not_outcomes_decisions_or_what_is_open() {
    let project = with_history();
    let decided = project.json("review show ledger").json()["reviews"][0]["decisions"].take();
    let open = project.json("review show open").json();
    project.tallyline("show 1 --results rows.csv").exits(0).hides("expired");

    let controller = Controller::start(&project, "serve --keep-details 1s");
    let expired = || {
        project.json("runs").json()["runs"]
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .map(|run| run["detailsExpired"] == true)
            .collect()
    };
    eventually("the details expire", expired, |expired: &Vec<bool>| *expired == [true, true, false, true, true]);
    controller.stop();

    let run = project.json("show 1").run("filled");
    assert_eq!((&run["verdict"], &run["checks"][0]["actual"]), (&"failed".into(), &1.into()));
    assert!(run["checks"][0]["sample"].is_null());
    project.tallyline("show 2").says("have expired").hides("egret");
    project.tallyline("show 2 --results rows.csv").exits(2).says("expired");
    project.tallyline("show 3 --results rows.csv").exits(0).says("egret");
    let ended = project.json("review show ledger").json()["reviews"][0].take();
    assert_eq!((&ended["decisions"], &ended["findings"]), (&decided, &serde_json::json!([])));
    assert_eq!(project.json("review show open").json(), open);
    assert_eq!(
        Database::store_of(&project).lines("SELECT run FROM run_logs UNION SELECT run FROM result_lines"),
        ["3"]
    );
}

also_with_postgres_state!(
    a_store_from_a_newer_release_is_refused_untouched,
    failing_rows_and_logs_expire_but_not_outcomes_decisions_or_what_is_open,
);

#[test]
#[ignore = "needs tests/run"]
fn a_user_who_owns_only_its_schema_is_enough_and_its_password_is_never_shown() {
    let (project, data) = Engine::Postgres.project("");
    let user = &data.name;
    data.execute(&format!("CREATE USER {user} PASSWORD 'heron'; CREATE SCHEMA tallyline AUTHORIZATION {user}"));
    project.define(
        "DataCheck",
        "t",
        "{resourceId: db, checks: [{name: c, sql: SELECT COUNT(*) FROM tallyline.runs, expected: 1}]}",
    );
    project.commit();
    let authority = format!("{}/ca.pem", server_setting("TEST_CERTIFICATES"));
    let state = data.url.replace("postgres@", &format!("{user}:heron@")) + "?sslrootcert=" + &authority;
    let with = |command: &str, state: &str| project.tallyline(&format!("{command} --state {state}")).hides("heron");
    with("trigger", &state).exits(2).says("nothing is published");
    assert_eq!(
        data.count("SELECT COUNT(*) FROM pg_tables WHERE schemaname = 'tallyline'"),
        0,
        "reading makes no store"
    );
    with("apply", &state).exits(0);
    with("trigger", &state).exits(3).says("own state");

    with("tasks", &state.replace("heron", "heron2")).exits(3).says("password authentication failed");
    with("tasks", &state.replace("heron", "heron/1")).exits(2).says("percent-encode");
    with("tasks", &state.replace("ca.pem", "stranger.pem")).exits(3).says("certificate");
    with("tasks", &format!("{state}&sslmod=verify-full")).exits(2).says("unknown parameter");
    with("apply", &format!("{state}&schema=other")).exits(3).says("permission denied");
    with("apply", &format!("{state}&schema=a\"b")).exits(2).says("lowercase letters");
}
