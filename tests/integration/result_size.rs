//! No result is too large for the controller, and no value is compared in part.

use serde_json::{Value as Json, json};

use crate::checklist::counts;
use crate::checklist_streams::{LONG, queries};
use crate::support::controller::Controller;
use crate::support::{Engine, Project, eventually};

on_every_engine!(a_row_at_the_limit_is_compared_whole_and_one_past_it_is_refused, the_controller_outlives_huge_results);

const LIMIT: usize = 16 << 20;
const REFUSAL: &str = "longer than the limit of 16 MiB";

/// SQL for so many zeros. Without an engine it is for files.
fn zeros(engine: Option<Engine>, count: usize) -> String {
    match engine {
        Some(Engine::Sqlite) => format!("SUBSTR(HEX(ZEROBLOB({})), 1, {count})", count.div_ceil(2)),
        // Its other functions stop at a megabyte, and a constant of this size would be copied all over the plan.
        Some(Engine::Trino) => {
            format!("REPLACE(LPAD('', 1024, 'x'), 'x', LPAD('', {} + CAST(RANDOM() * 0 AS INT), '0'))", count / 1024)
        }
        _ => format!("REPEAT('0', {count})"),
    }
}

fn files() -> Project {
    let project = Project::new();
    project.define("Resource", "db", "type: files\npath: .");
    project.write("a.csv", format!("k\n{}", (0..20_000).map(|k| format!("{k}\n")).collect::<String>()));
    project
}

fn one_check(sql: &str) -> String {
    let check = json!({"name": "c", "sql": sql, "compareType": "NE", "expected": "x"});
    json!({"resourceId": "db", "queryTimeoutSeconds": 600, "checks": [check]}).to_string()
}

fn assert_the_limit_holds(project: &Project, engine: Option<Engine>) {
    // With a key of one byte, it is as long as a row may be.
    let row = |key: &str, last: &str| {
        let half = zeros(engine, LIMIT / 2);
        format!("SELECT '{key}' AS k, {half} AS v, SUBSTR({half}, 3) AS w, '{last}' AS z")
    };
    project.run_task("DataCheck", &one_check(&row("a", "z"))).exits(0);
    project.run_task("DataCheck", &one_check(&row("ab", "z"))).exits(3).says(REFUSAL).gives(&["c error null"]);
    let lists = |left: String, right: String| {
        project.run_task("Checklist", &(queries(&left, &right, "") + "queryTimeoutSeconds: 600"))
    };
    counts(lists(row("a", "z"), row("a", "y")).exits(1), [1, 1, 0, 0, 0, 0]);
    assert_eq!(lists(row("a", "z"), row("ab", "z")).exits(3).says(REFUSAL).run("t")["rows"], Json::Null);

    // These differ only in their last byte, and are kept alike.
    let side =
        |count| json!({"resourceId": "db", "sql": format!("SELECT SUBSTR({}, 1, {count})", zeros(engine, LIMIT))});
    let spec = json!({"queryTimeoutSeconds": 600, "checks": [{"name": "c", "observed": side(LIMIT), "expected": side(LIMIT - 1)}]});
    let output = project.run_task("Checklist", &spec.to_string()).exits(1);
    assert!(output.stdout.len() < 100_000);
    let check = &output.run("t")["checks"][0];
    assert_eq!((&check["outcome"], &check["actual"]), (&json!("discrepancy"), &check["expected"]));
}

fn a_row_at_the_limit_is_compared_whole_and_one_past_it_is_refused(engine: Engine) {
    assert_the_limit_holds(&engine.project("").0, Some(engine));
}

#[test]
fn a_row_from_files_has_the_same_limit() {
    assert_the_limit_holds(&files(), None);
}

/// Publishes a DataCheck for each query. Each must be refused with its words, in far less memory than its result takes.
fn assert_outlived(project: &Project, huge: &[(String, &str)]) {
    project.edit("db.yaml", "type:", "maxConnections: 1\n  type:");
    for (index, (sql, _)) in huge.iter().enumerate() {
        project.define("DataCheck", &format!("t{index}"), &one_check(sql));
    }
    project.commit();
    let controller = Controller::start(project, "serve --interval 1s");
    let ended = |task: &str| {
        let has_ended = |runs: &Vec<Json>| runs.first().is_some_and(|run| !run["verdict"].is_null());
        eventually("the run's end", || project.runs(task), has_ended).remove(0)
    };
    for (index, (sql, words)) in huge.iter().enumerate() {
        let run = ended(&format!("t{index}"));
        let is_refused = run["state"] == "failed" && run["checks"][0]["message"].as_str().unwrap().contains(words);
        assert!(is_refused && run.to_string().len() < 10_000, "{sql:.200}: {:.2000}", run.to_string());
    }
    project.define("DataCheck", "after", &one_check("SELECT 'y'"));
    project.commit();
    assert_eq!(ended("after")["verdict"], "passed");
    let peak = controller.peak_megabytes();
    assert!(peak < 550, "{peak} MB");
}

fn the_controller_outlives_huge_results(engine: Engine) {
    let (project, _database) = engine.project("");
    project.write(".gitignore", "*.db");
    let wide = |count| {
        format!("SELECT {}", (0..count).map(|n| zeros(Some(engine), 15_000_000 + n)).collect::<Vec<_>>().join(", "))
    };
    let huge = match engine {
        Engine::Postgres => vec![
            ("SELECT REPEAT('0', 600000000)".to_owned(), REFUSAL),
            ("SELECT (REPEAT('x', 100000000) || RANDOM())::INT".to_owned(), REFUSAL),
            ("SELECT (REPEAT('x', 10000000) || RANDOM())::INT".to_owned(), "invalid input"),
        ],
        Engine::MySql => vec![(wide(40), REFUSAL)],
        Engine::Sqlite => vec![
            (wide(40), "more memory than the 256 MiB"),
            ("SELECT HEX(ZEROBLOB(400000000))".to_owned(), "more memory than the 256 MiB"),
            ("SELECT HEX(ZEROBLOB(40000000))".to_owned(), REFUSAL),
        ],
        Engine::Trino => vec![(format!("SELECT {}", zeros(Some(engine), 20 << 20)), REFUSAL), (wide(3), "too large")],
    };
    assert_outlived(&project, &huge);
}

#[test]
#[ignore = "needs tests/run"]
fn the_controller_outlives_huge_results_from_files() {
    let too_much = "more than 128 MiB of text";
    let huge = [
        ("SELECT REPEAT('x', 1500000000)", too_much),
        ("SELECT REPEAT('x', 200000) FROM a", too_much),
        ("SELECT LPAD(CAST(k AS VARCHAR), 10000000, 'x') FROM a", too_much),
        ("SELECT REPLACE(REPEAT('x', 100000), 'x', REPEAT('y', 100000))", too_much),
        ("SELECT REGEXP_REPLACE(REPEAT('x', 100000), '.', REPEAT('y', 100000), 'g')", too_much),
        ("SELECT UPPER(REPEAT('x', 1000000)) || k FROM a", too_much),
        ("SELECT UPPER(REPEAT('x', 20000000)) FROM a", too_much),
        ("SELECT s FROM (SELECT REPEAT('x', 20000000) AS s) long, a", REFUSAL),
        ("SELECT STRING_AGG(REPEAT('x', 1000), ',') FROM a", REFUSAL),
        ("SELECT (SELECT STRING_AGG(REPEAT('x', 1000), ',') FROM a) FROM a", REFUSAL),
        ("SELECT s FROM (SELECT STRING_AGG(REPEAT('x', 1000), ',') AS s FROM a) long, a", REFUSAL),
        ("SELECT STRING_AGG(REPEAT('x', 1000), ',') FROM a, a b", "more memory than files are given"),
    ];
    assert_outlived(&files(), &huge.map(|(sql, words)| (sql.to_owned(), words)));
}

#[test]
fn text_may_grow_up_to_the_limit_of_files() {
    let project = files();
    let length = |bytes: usize| {
        project.run_task("DataCheck", &one_check(&format!("SELECT CAST(LENGTH(REPEAT('x', {bytes})) AS VARCHAR)")))
    };
    length(128 << 20).gives(&["c match \"134217728\""]);
    length((128 << 20) + 1).exits(3).says("128 MiB");
}

#[test]
fn sqlite_has_about_256_mebibytes() {
    let (project, _database) = Engine::Sqlite.project("");
    // To be read as text, the zeros must be in memory.
    let holding = |mebibytes: usize| {
        project
            .run_task("DataCheck", &one_check(&format!("SELECT TYPEOF(CAST(ZEROBLOB({}) AS TEXT))", mebibytes << 20)))
    };
    holding(100).gives(&["c match \"text\""]);
    holding(256).exits(3).says("more memory than the 256 MiB");
}

#[test]
fn an_error_is_cut_after_2_000_bytes() {
    let (project, _database) = Engine::Sqlite.project("");
    let error = |bytes: usize| format!("no such column: {}", "x".repeat(bytes - 16));
    let kept = |bytes| {
        let output = project.run_task("DataCheck", &one_check(&error(bytes).replace("no such column:", "SELECT")));
        output.exits(3).run("t")["checks"][0]["message"].as_str().unwrap().to_owned()
    };
    let (at, past) = (kept(2_000), kept(2_001));
    assert!(at.ends_with(&error(2_000)), "{at}");
    assert_eq!(past, at + "…");
}

#[test]
fn a_sample_of_wide_rows_is_bounded_and_one_that_is_too_long_leaves_the_finding() {
    let (project, _database) = Engine::Sqlite.project(LONG);
    let sample = |columns: usize, bytes| {
        let sql = format!("SELECT {} FROM d", vec![zeros(Some(Engine::Sqlite), bytes); columns].join(", "));
        let spec = json!({"resourceId": "db", "checks": [{"name": "c", "type": "EMPTY", "sql": sql}]});
        let output = project.run_task("DataCheck", &spec.to_string()).exits(1).gives(&["c discrepancy 10"]);
        output.run("t")["checks"][0]["sample"]["rows"].clone()
    };
    let [at, past] = [10_000, 10_001].map(|bytes| sample(1, bytes)[9][0].as_str().unwrap().to_owned());
    assert_eq!((at.len(), past), (10_000, at + "…"));
    let wide = sample(1000, 12_000);
    assert!(wide[0].as_array().unwrap().len() == 1000 && wide.to_string().len() < 256 << 10);
    assert_eq!(sample(1, LIMIT + 1), Json::Null);
}

#[test]
fn lists_of_long_rows_are_counted_exactly_and_kept_in_part() {
    let (project, _database) = Engine::Sqlite.project(LONG);
    let side = |rows: usize, bytes, flag| {
        format!("SELECT k, {} AS long, {flag} AS flag FROM a WHERE k < {rows}", zeros(Some(Engine::Sqlite), bytes))
    };
    let spec = |rows, bytes| queries(&side(rows, bytes, "1"), &side(rows, bytes, "2"), "");
    project.define("Checklist", "fits", &spec(800, 9_000));
    project.define("Checklist", "past", &spec(1_000, 9_000));
    // These findings would be small enough for a review, but not all of their rows can be held.
    project.define("Checklist", "review", &(spec(100, 1_000_000) + "review: {}"));
    project.commit();
    project.tallyline("apply").exits(0);
    let stored = |task: &str, code| {
        let run = project.json(&format!("trigger {task}")).exits(code).run(task);
        project.tallyline(&format!("show {} --results out.csv", run["id"]));
        (run["rows"]["differing"].clone(), run["kept"].clone(), project.read("out.csv").lines().count() - 1)
    };
    assert_eq!(stored("fits", 1), (json!(800), json!("every_item"), 800));
    // A line has a little more than twice 9,000 bytes.
    let (differing, kept, lines) = stored("past", 1);
    assert_eq!((differing, kept), (json!(1000), json!("first_findings")));
    assert!((LIMIT / 18_200..=LIMIT / 18_000).contains(&lines), "{lines}");
    assert_eq!(stored("review", 3), (json!(100), json!("first_findings"), 34));
    assert_eq!(project.json("review list").json()["reviews"], json!([]));
}

#[test]
fn no_review_opens_on_values_that_were_cut_short() {
    let (project, _database) = Engine::Sqlite.project("");
    let spec = |bytes| {
        let observed = json!({"resourceId": "db", "sql": format!("SELECT {}", zeros(Some(Engine::Sqlite), bytes))});
        json!({"review": {}, "checks": [{"name": "c", "observed": observed, "expected": {"value": "x"}}]}).to_string()
    };
    project.run_task("Checklist", &spec(10_000_000)).exits(4);
    project.run_task("Checklist", &spec(10 << 20)).exits(3).says("past the limit of a review");
}

#[test]
#[ignore = "needs tests/run"]
fn a_huge_row_spoils_neither_the_rows_before_it_nor_the_next_query() {
    let (project, _database) = Engine::Postgres.project("");
    project.edit("db.yaml", "type:", "maxConnections: 1\n  type:");
    let checks = "[{name: first, sql: \"VALUES ('a'), (REPEAT('x', 40000000))\", expected: a}, \
        {name: huge, sql: \"SELECT REPEAT('x', 40000000)\", expected: a}, {name: next, sql: SELECT 1, expected: 1}]";
    let output = project.run_task("DataCheck", &format!("{{resourceId: db, checks: {checks}}}"));
    output.gives(&["first match \"a\"", "huge error null", "next match 1"]);
}
