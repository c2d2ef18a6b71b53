//! One suite of behaviour for every engine.

use serde_json::json;

use crate::support::{Engine, Output, eventually};

const ORDERS: &str = "CREATE TABLE orders (id INT); INSERT INTO orders VALUES (1), (2), (3);";
/// Far more rows than any time-out allows for, from standard SQL alone.
const ENDLESS: &str = "WITH d AS (SELECT a.id FROM orders a, orders b, orders c, orders e) \
    SELECT SUM(a.id * b.id + c.id * e.id + f.id * g.id) AS endless FROM d a, d b, d c, d e, d f, d g";

on_every_engine!(
    the_four_types_compare_what_they_say,
    zero_null_and_no_row_differ,
    values_keep_their_type_and_every_digit,
    comments_and_semicolons_change_nothing,
    one_broken_query_spoils_only_itself,
    a_slow_query_is_stopped_on_the_server,
    a_run_has_a_time_limit_of_its_own,
    only_the_first_row_of_a_huge_result_is_read,
    any_text_in_a_variable_stays_one_value,
    variables_are_exported_with_their_types,
    times_without_a_zone_are_in_the_zone_of_the_resource,
);

fn run(engine: Engine, sql: &str, checks: &str) -> Output {
    engine.project(sql).0.run_task("DataCheck", &format!("resourceId: db\nchecks:{checks}"))
}

fn the_four_types_compare_what_they_say(engine: Engine) {
    let checks = "
- {name: normal, sql: 'SELECT id, 9 FROM orders ORDER BY id DESC', compareType: GT, expected: 2}
- {name: count-of-count, sql: SELECT COUNT(*) FROM orders, type: COUNT, expected: 1}
- {name: count, sql: 'SELECT id, id FROM orders', type: COUNT, compareType: BETWEEN, minValue: 3, maxValue: 3}
- {name: exists, sql: SELECT 0 FROM orders, type: EXISTS, expected: true}
- {name: absent, sql: SELECT 1 FROM orders WHERE id > 9, type: EXISTS, compareType: NE, expected: true}
- {name: empty, sql: SELECT * FROM orders WHERE id > 9, type: EMPTY}
- {name: rows, sql: SELECT id FROM orders WHERE id > 1 ORDER BY id LIMIT 5, type: EMPTY, level: WARN}";
    let wanted = [
        "normal match 3",
        "count-of-count match 1",
        "count match 3",
        "exists match true",
        "absent match false",
        "empty match 0",
        "rows discrepancy 2",
    ];
    let run = run(engine, ORDERS, checks).exits(0).gives(&wanted).run("t");
    assert_eq!((&run["state"], &run["verdict"]), (&json!("succeeded"), &json!("warned")));
    assert_eq!(run["checks"][6]["sample"], json!({"columns": ["id"], "rows": [[2], [3]]}));
}

fn zero_null_and_no_row_differ(engine: Engine) {
    let checks = "
- {name: zero, sql: SELECT COUNT(*) FROM bills, compareType: LE, expected: 3}
- {name: nothing, sql: SELECT SUM(amount) FROM bills, compareType: NE, expected: 5}
- {name: no-row, sql: SELECT amount FROM bills, compareType: LT, expected: 5}
- {name: word, sql: \"SELECT 'five'\", compareType: NE, expected: 5}";
    let wanted = ["zero match 0", "nothing unable null", "no-row unable null", "word unable \"five\""];
    run(engine, "CREATE TABLE bills (amount INT)", checks).exits(1).gives(&wanted);
}

fn values_keep_their_type_and_every_digit(engine: Engine) {
    let stamp = if engine == Engine::MySql { "DATETIME(6)" } else { "TIMESTAMP" };
    let sql = format!(
        "CREATE TABLE v (big BIGINT, price DECIMAL(9, 2), f DOUBLE PRECISION, day DATE, at {stamp}, code CHAR(5), ok BOOLEAN);
         INSERT INTO v VALUES (9007199254740993, -1.25, 0.1, '2031-07-09', '9999-12-31 23:59:59.5', 'é😀', TRUE);"
    );
    let checks = "
- {name: big, sql: SELECT big FROM v, expected: 9007199254740992}
- {name: price, sql: SELECT price FROM v, expected: -1.250}
- {name: float, sql: SELECT f + 0.2 FROM v, expected: 0.3}
- {name: day, sql: SELECT MAX(day) FROM v, expected: '2031-07-09T00:00:00Z'}
- {name: at, sql: SELECT at FROM v, compareType: GT, expected: 9999-12-31}
- {name: code, sql: SELECT code FROM v, expected: É😀}
- {name: ok, sql: SELECT ok FROM v, expected: true}";
    let ok = if matches!(engine, Engine::Postgres | Engine::Trino) { "ok match true" } else { "ok match 1" };
    run(engine, &sql, checks).exits(1).gives(&[
        "big discrepancy 9007199254740993",
        "price match -1.25",
        "float match 0.30000000000000004",
        "day match \"2031-07-09\"",
        "at match \"9999-12-31T23:59:59.5Z\"",
        "code discrepancy \"é😀\"",
        ok,
    ]);
}

fn comments_and_semicolons_change_nothing(engine: Engine) {
    let checks = r#"
- {name: last-comment, sql: "SELECT * FROM notes -- all; of them", type: COUNT, expected: 2}
- {name: closing, sql: "SELECT * FROM notes;  ", type: COUNT, expected: 2}
- {name: in-text, sql: "/* drop; */ SELECT COUNT(*) FROM notes WHERE body IN ('a;b', 'delete', '--')", expected: 2}"#;
    run(engine, "CREATE TABLE notes (body VARCHAR(9)); INSERT INTO notes VALUES ('a;b'), ('delete');", checks).exits(0);
}

fn one_broken_query_spoils_only_itself(engine: Engine) {
    let checks = "
- {name: before, sql: SELECT MIN(id) FROM orders, expected: 1}
- {name: column, sql: SELECT MAX(idd) FROM orders, expected: 2}
- {name: table, sql: SELECT * FROM ordres, type: EMPTY, level: WARN}
- {name: after, sql: SELECT SUM(id) FROM orders, expected: 6}";
    let wanted = ["before match 1", "column error null", "table error null", "after match 6"];
    let run = run(engine, ORDERS, checks).exits(3).gives(&wanted).says("idd").says("ordres").run("t");
    assert_eq!((&run["state"], &run["verdict"]), (&json!("failed"), &json!("unknown")));
}

fn a_slow_query_is_stopped_on_the_server(engine: Engine) {
    let (project, database) = engine.project(ORDERS);
    // With one connection, the quick query can run only once the slow one has let go.
    project.edit("db.yaml", "type:", "maxConnections: 1\n  type:");
    let checks =
        format!("[{{name: endless, sql: '{ENDLESS}', expected: 1}}, {{name: quick, sql: SELECT 1, expected: 1}}]");
    let seconds = if engine == Engine::Trino { 10 } else { 1 };
    let output =
        project.run_task("DataCheck", &format!("{{resourceId: db, queryTimeoutSeconds: {seconds}, checks: {checks}}}"));
    let run = output.exits(3).gives(&["endless error null", "quick match 1"]).says("queryTimeoutSeconds").run("t");
    assert_eq!(run["state"], "timed_out");
    if engine != Engine::Sqlite {
        eventually("the query end", || database.running("endless"), |running| *running == 0);
    }
}

fn a_run_has_a_time_limit_of_its_own(engine: Engine) {
    let (project, database) = engine.project(ORDERS);
    // The server's own limit is an hour away, so only our cancellation can end the query.
    let limits = "queryTimeoutSeconds: 3600, timeoutSeconds: 1, retries: 5, retryDelaySeconds: 600";
    let output = project.run_task(
        "DataCheck",
        &format!("{{resourceId: db, {limits}, checks: [{{name: c, sql: '{ENDLESS}', expected: 1}}]}}"),
    );
    assert_eq!(output.exits(3).says("`timeoutSeconds`").run("t")["state"], "timed_out");
    if engine != Engine::Sqlite {
        eventually("the query end", || database.running("endless"), |running| *running == 0);
    }
}

fn only_the_first_row_of_a_huge_result_is_read(engine: Engine) {
    let huge = ENDLESS.replace("SUM(a.id * b.id + c.id * e.id + f.id * g.id)", "7");
    let checks = format!(
        "\n- {{name: first, sql: '{huge}', expected: 7}}\n- {{name: any, sql: '{huge}', type: EXISTS, expected: true}}"
    );
    run(engine, ORDERS, &checks).exits(0).gives(&["first match 7", "any match true"]);
}

fn any_text_in_a_variable_stays_one_value(engine: Engine) {
    let mut random = fastrand::Rng::with_seed(3);
    let pieces =
        ["'", "\"", "\\", "`", "--", "/*", "*/", ";", " OR 1=1 ", "$$", "?", "%", "\n", "é", "#", "x", "[", ":a", "@b"];
    let texts: Vec<String> =
        (0..100).map(|_| (0..random.usize(..7)).map(|_| random.choice(pieces).unwrap()).collect()).collect();
    let variables: serde_json::Map<_, _> =
        texts.iter().enumerate().map(|(n, text)| (format!("v{n}"), json!(text))).collect();
    let checks: Vec<_> = (0..100)
        .map(|n| json!({"name": format!("c{n}"), "sql": format!("SELECT ${{v{n}}}"), "expected": texts[n]}))
        .collect();
    let spec = json!({"resourceId": "db", "variables": variables, "checks": checks});
    engine.project("").0.run_task("DataCheck", &spec.to_string()).exits(0);
}

fn variables_are_exported_with_their_types(engine: Engine) {
    let (project, _database) =
        engine.project("CREATE TABLE loads (day DATE); INSERT INTO loads VALUES ('2031-07-09'), ('2031-07-08')");
    let source = "
resourceId: db
handlers: [{type: VARIABLE}]
checks:
  - {name: n, sql: SELECT 7, expected: 7, variable: total}
  - {name: any, sql: SELECT 7, type: EXISTS, expected: true, variable: found}
  - {name: day, sql: SELECT MAX(day) FROM loads, compareType: GT, expected: 2000-01-01, variable: latest}
  - {name: none, sql: SELECT NULL, expected: 1, level: WARN, variable: nothing}";
    project.define("DataCheck", "z-source", source);
    let reader = "
resourceId: db
checks:
  - {name: day, sql: 'SELECT COUNT(*) * 7 FROM loads WHERE day = ${tasks.z-source.latest}', expected: '${tasks.z-source.total}'}
  - {name: none, sql: 'SELECT 1 FROM loads WHERE day = ${tasks.z-source.nothing}', type: EMPTY}";
    project.define("DataCheck", "t", reader);
    let output =
        project.json("run --task t").exits(3).gives(&["day match 7", "none error null"]).says("did not export it");
    assert_eq!(output.run("z-source")["variables"], json!({"total": 7, "found": true, "latest": "2031-07-09"}));
}

fn times_without_a_zone_are_in_the_zone_of_the_resource(engine: Engine) {
    let stamp = if engine == Engine::MySql { "DATETIME" } else { "TIMESTAMP" };
    let rows = "('2031-02-28 08:59:59'), ('2031-02-28 09:00:00'), ('2031-03-01 08:59:59'), ('2031-03-01 09:00:00')";
    let (project, _database) =
        engine.project(&format!("CREATE TABLE sales (at {stamp}); INSERT INTO sales VALUES {rows}"));
    project.edit("db.yaml", "type:", "timezone: Asia/Tokyo\n  type:");
    let spec = "
resourceId: db
period: DAY
checks:
  - {name: day, sql: 'SELECT COUNT(*) FROM sales WHERE at >= ${period.start} AND at < ${period.end}', expected: 2}
  - {name: last, sql: SELECT MAX(at) FROM sales, expected: '${period.end}'}";
    project.define("DataCheck", "t", spec);
    project
        .json("run --at 2031-03-01T06:00:00Z")
        .exits(0)
        .gives(&["day match 2", "last match \"2031-03-01T00:00:00Z\""]);
}

#[test]
fn sqlite_compares_a_time_variable_as_a_time_however_the_rows_spell_it() {
    // Berlin's clocks show 02:00 to 03:00 twice on this day, and the period is the second time.
    let (project, _database) = Engine::Sqlite.project(
        "CREATE TABLE e (n INT, at TEXT, unix DATETIME); CREATE INDEX by_time ON e (at); INSERT INTO e VALUES
         (1, '2031-10-26T01:00:00Z', 1950742800), (2, '2031-10-25 20:15-05:00', NULL), (4, '2031-10-26T02:30:00', NULL),
         (8, '2031-10-26 03:00:00.000', NULL), (16, '2031-10-26T00:00:00', NULL), (32, '2031-10-25', NULL), (64, '', NULL)",
    );
    project.edit("db.yaml", "type:", "timezone: Europe/Berlin\n  type:");
    for (filter, rows) in [
        ("at >= ${period.start} AND at < ${period.end}", Some(3)),
        ("e.at BETWEEN ${period.start} AND ${period.end}", Some(11)),
        ("${period.start-1h}<=[at]AND COALESCE(at, '') < ${period.start}", Some(4)),
        ("at IN (${period.end}, ${run.date}, ${run.date-1d})", Some(56)),
        ("at <= ${run.date} AND at <> ''", Some(48)),
        ("date(at) = date(${run.date}, '-1 day')", Some(32)),
        ("unix >= CAST(${period.start:%s} AS INTEGER)", Some(1)),
        ("unix >= ${period.start}", None),
    ] {
        let check =
            json!({"name": "c", "sql": format!("SELECT SUM(n) FROM e WHERE {filter}"), "expected": rows.unwrap_or(0)});
        project.define(
            "DataCheck",
            "t",
            &format!("resourceId: db\ntimezone: Europe/Berlin\nperiod: HOUR\nchecks: [{check}]"),
        );
        let output = project.json("run --at 2031-10-26T02:30:00Z");
        match rows {
            Some(rows) => output.gives(&[&format!("c match {rows}")]),
            None => output.gives(&["c error null"]).says("Unix seconds"),
        };
    }
}
