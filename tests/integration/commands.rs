//! The commands, as a user types them.

use serde_json::{Value as Json, json};

use crate::support::{Engine, Output, Project};

fn changes(output: Output) -> Vec<String> {
    let line = |change: &Json| {
        format!("{} {} {}", change["action"].as_str().unwrap(), change["name"].as_str().unwrap(), change["version"])
    };
    output.exits(0).json()["changes"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn the_starter_shows_a_pass_and_a_failure() {
    let project = Project::starter();
    assert_eq!(project.tallyline("validate").exits(0).stdout, "3 definitions, no errors\n");
    let wanted = "\
orders passed (DataCheck)
  ✓  three-orders  3
  ✓  no-orphans    0

orders-short failed (DataCheck)
  ✗  three-orders  found 2, expected 3

2 tasks: 1 passed, 1 failed
";
    assert_eq!(project.tallyline("run").exits(1).stdout, wanted);
    project.tallyline("run --task orders").exits(0);
    project.tallyline("init").exits(2).says("already there");
}

#[test]
fn an_error_shows_its_line_and_its_remedy() {
    let project = Project::starter();
    project.edit("checks/orders.yaml", "expected: 3", "expected: 3\n      compareTyp: GT");
    let wanted = "\
error: unknown key `compareTyp`; did you mean `compareType`?
  --> checks/orders.yaml:14:7
   |
14 |       compareTyp: GT
   |       ^^^^^^^^^^

3 definitions, 1 error
";
    assert_eq!(project.tallyline("validate").exits(2).stdout, wanted);
    let found = project.json("run").exits(2).json();
    let diagnostic = &found["diagnostics"][0];
    assert_eq!(
        json!([diagnostic["severity"], diagnostic["file"], diagnostic["line"], diagnostic["column"]]),
        json!(["error", "checks/orders.yaml", 14, 7])
    );
}

#[test]
fn commits_become_versions_and_a_plan_shows_the_difference() {
    let project = Project::starter();
    assert_eq!(changes(project.json("plan")), ["create shop 1", "create orders 1", "create orders-short 1"]);
    project.tallyline("tasks").exits(0).says("No tasks");
    assert!(!project.path(".tallyline").exists(), "a command that only reads makes no store");
    project.tallyline("apply").exits(0).says("3 created");
    assert_eq!(changes(project.json("apply")), [""; 0]);

    project.edit("checks/orders.yaml", "expected: 3", "expected: 3.00000000000000000001");
    project.tallyline("plan").exits(0).says("no changes").says("not committed");
    project.git("rm -q checks/orders-short.yaml");
    let commit = project.commit();
    project.tallyline("plan").exits(0).says("  -       expected: 3\n  +       expected: 3.00000000000000000001\n");
    assert_eq!(changes(project.json("plan --base HEAD~1")), ["update orders 2", "archive orders-short 1"]);
    assert_eq!(project.json("apply").json()["revision"], commit);
    assert_eq!(project.versions(), ["orders 2"]);

    assert_eq!(changes(project.json("apply --ref HEAD~1")), ["update orders 3", "restore orders-short 2"]);
    let versions = project.json("versions orders").exits(0).json()["versions"].clone();
    assert_eq!(
        json!([versions[1]["version"], versions[1]["commit"], versions[1]["author"]]),
        json!([2, commit, "Test Author"])
    );
    assert_eq!(versions[0]["hash"], versions[2]["hash"]);
}

#[test]
fn triggered_runs_are_stored_newest_first() {
    let project = Project::starter();
    project.tallyline("trigger orders").exits(2).says("tallyline apply");
    project.tallyline("apply").exits(0);
    project.tallyline("trigger orders").exits(0);
    project.tallyline("trigger orders-short").exits(1).says("found 2, expected 3");
    let runs = project.json("runs").exits(0).json()["runs"].clone();
    let line = |run: &Json| json!([run["id"], run["task"], run["version"], run["verdict"], run["resources"]]);
    assert_eq!(
        json!([line(&runs[0]), line(&runs[1])]),
        json!([[2, "orders-short", 1, "failed", {"shop": 1}], [1, "orders", 1, "passed", {"shop": 1}]])
    );
    assert_eq!(project.json("runs --limit 1").json()["runs"], project.json("show 2").exits(0).json()["runs"]);
    project.tallyline("show 2").says("shop, version 1");
    for wrong in ["trigger ordres", "runs ordres", "versions ordres", "run --task ordres"] {
        project.tallyline(wrong).exits(2).says("did you mean `orders`?");
    }
    project.tallyline("show 9").exits(2).says("no run 9");
}

#[test]
fn tasks_are_selected_by_tag_and_owner_and_selecting_none_is_an_error() {
    let project = Project::starter();
    project.edit("checks/orders.yaml", "  name: orders\n", "  name: orders\n  owner: finance\n  tags: [billing]\n");
    project.commit();
    project.tallyline("apply").exits(0);
    for command in ["run", "trigger"] {
        project.tallyline(&format!("{command} --tag billing")).exits(0).says("1 task: 1 passed");
        project.tallyline(&format!("{command} --owner finance")).exits(0).says("1 task: 1 passed");
        project
            .tallyline(&format!("{command} --tag billing --tag biling"))
            .exits(2)
            .says("no task has the tag `biling`");
    }
    let owners = project.json("tasks").json()["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|task| task["owner"].clone())
        .collect::<Vec<_>>();
    assert_eq!(owners, ["finance", "Test Author"]);
    Project::new().tallyline("run").exits(2).says("no definition was found");
}

#[test]
fn a_store_belongs_to_one_repository_path_and_environment() {
    let (first, second, elsewhere) = (Project::starter(), Project::starter(), Project::new());
    let state = format!("--state sqlite://{}", elsewhere.path("a?b%20.db").display());
    first.tallyline(&format!("apply {state}")).exits(0);
    first.tallyline(&format!("apply {state} --env staging")).exits(2).says("--adopt");
    for command in ["plan", "apply", "serve --listen 127.0.0.1:0"] {
        second.tallyline(&format!("{command} {state}")).exits(2).says("--adopt");
    }
    second.tallyline(&format!("apply {state} --adopt")).exits(0);
    first.tallyline(&format!("apply {state}")).exits(2);
}

#[test]
fn a_disabled_resource_skips_its_tasks_and_says_why() {
    let project = Project::starter();
    project.edit("shop.yaml", "type: sqlite\n", "type: sqlite\n  enabled: false\n");
    let run = project.json("run").exits(3).says("`enabled: false`").run("orders");
    assert_eq!(json!([run["state"], run["verdict"]]), json!(["skipped", "unknown"]));
}

#[test]
fn variables_are_read_as_the_type_of_their_default_and_must_all_be_used() {
    let (project, _database) = Engine::Sqlite.project("");
    let checks =
        "[{name: n, sql: 'SELECT typeof(${n}) || typeof(${code}) || typeof(${free})', expected: integertextinteger}]";
    project.define(
        "DataCheck",
        "t",
        &format!("{{resourceId: db, runOnPublish: false, variables: {{n: 1, code: x}}, checks: {checks}}}"),
    );
    project.commit();
    project.tallyline("apply").exits(0);
    for command in ["run", "trigger t"] {
        project.tallyline(command).exits(2).says("`free` has no value");
        project.tallyline(&format!("{command} --var free=5 --var code=5 --var n=7")).exits(0);
        project.tallyline(&format!("{command} --var free=007")).exits(1).says("integertexttext");
        project.tallyline(&format!("{command} --var free=.5")).exits(2).says("a number or text");
        project.tallyline(&format!("{command} --var free=5 --var n=many")).exits(2).says("must be a number");
        project.tallyline(&format!("{command} --var free=5 --var m=7")).exits(2).says("has a variable `m`");
    }
    assert_eq!(project.runs("t")[0]["trial"], true);
    assert_eq!(project.json("tasks").json()["tasks"][0]["verdict"], Json::Null, "a trial changes no verdict");
}

#[test]
#[ignore = "needs tests/run"]
fn only_what_did_not_execute_is_retried() {
    // A setting that is made in a transaction is undone with it, but a session's advisory locks stay, and count the tries.
    let flaky = "CREATE FUNCTION tries(key INT) RETURNS BIGINT LANGUAGE plpgsql AS $$ DECLARE n INT; BEGIN
        SELECT COUNT(*) + 1 INTO n FROM pg_locks WHERE locktype = 'advisory' AND classid = key AND pid = pg_backend_pid();
        PERFORM pg_advisory_lock(key, n); RETURN n; END $$";
    let (project, _database) = Engine::Postgres.project(flaky);
    project.edit("db.yaml", "type:", "maxConnections: 1\n  type:");
    let checks = "[{name: fault, sql: 'SELECT 1 / (tries(1) / 3)', expected: 1}, {name: finding, sql: SELECT tries(2), expected: 2}]";
    let output = project
        .run_task("DataCheck", &format!("{{resourceId: db, retries: 5, retryDelaySeconds: 0, checks: {checks}}}"));
    assert_eq!(output.exits(1).gives(&["fault match 1", "finding discrepancy 1"]).run("t")["attempts"], 3);
}

#[test]
fn the_json_of_every_command_fits_the_output_schema() {
    let schema: Json = serde_json::from_str(include_str!("../../schemas/output.json")).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    let project = Project::new();
    for command in
        ["init", "validate", "run", "plan", "apply", "trigger", "tasks", "versions orders", "runs", "show 1", "show 99"]
    {
        let printed = project.json(command).json();
        assert!(validator.is_valid(&printed), "{command}: {printed:#}");
    }
    assert!(!validator.is_valid(&json!({"runs": [{"task": "t"}]})));
}

#[test]
fn what_would_check_something_else_than_was_meant_is_refused() {
    let project = Project::new();
    project.define(
        "Resource",
        "db",
        "{type: mysql, url: 'mysql://a@localhost/a', environments: {prod: {maxConnections: 9}}}",
    );
    project.define(
        "TableCheck",
        "t",
        "{resourceId: db, table: t, checks: [{type: EXPRESSION, sql: '`n` IS NOT NULL'}]}",
    );
    project.tallyline("validate --env prod").exits(0);
    project.tallyline("validate --env Prod").exits(2).says("no definition has the environment `Prod`, only prod");
    project.tallyline("validate --env production").exits(2);
    project.tallyline("validate --env staging").exits(0).says("no definition has the environment");
    project.edit("db.yaml", "prod:", "Prod: {}, prod:");
    project.tallyline("validate --env Prod").exits(0);
    project.edit("t.yaml", "`n`", "\"n\"");
    project.tallyline("validate").exits(2).says("as text");
    project.tallyline("anomalies list --state typo.db").says("no state store at typo.db");
}

#[test]
fn every_command_takes_the_same_variables() {
    let mut project = Project::starter();
    project.write("other/db.yaml", project.read("shop.yaml").replace("name: shop", "name: other"));
    project.set("TALLYLINE_PATH", "other");
    project.tallyline("validate").exits(0).says("1 definition,");
    project.tallyline("run").exits(2).says("no task was found");
    project.tallyline("validate .").exits(0).says("4 definitions,");
    project.set("TALLYLINE_PATH", "missing");
    project.tallyline("notifier test team").exits(2).says("missing");
    project.set("TALLYLINE_PATH", ".");

    project.set("TALLYLINE_BY", "on-call");
    project.tallyline("apply").exits(0);
    project.tallyline("trigger orders").exits(0);
    assert_eq!(project.json("audit").json()["audit"][0]["who"], "on-call");
    project.tallyline("runs --limit 0").exits(2);

    project.set("TALLYLINE_SHOW_SQL", "1");
    project.tallyline("run --task orders").exits(0).says("SELECT");
    project.set("TALLYLINE_SHOW_SQL", "no");
    project.tallyline("run --task orders").exits(0).hides("SELECT");
    project.set("TALLYLINE_FORGE_URL", "https://app:heron@forge.invalid");
    project.tallyline("serve --help").exits(0).says("TALLYLINE_FORGE_URL").hides("heron");
    project.set("TALLYLINE_ENV", "");
    project.tallyline("run --task orders").exits(2).says("--env");
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_is_lost_is_a_fault() {
    let project = Project::starter();
    for format in ["text", "json", "junit"] {
        let full = std::fs::File::create("/dev/full").unwrap();
        let run = Output::of(project.binary().args(["run", "--task", "orders", "--format", format]).stdout(full));
        run.exits(3).says("could not be written");
    }
}
