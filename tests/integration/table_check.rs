//! Each rule gives the same verdict on every engine.

use serde_json::json;

use crate::support::{Engine, Output};

on_every_engine!(
    row_rules_count_the_rows_that_break_them,
    letter_case_and_spaces_count_whatever_the_collation,
    patterns_mean_the_same,
    ranges_hold_for_floats_dates_and_numbers_in_text,
    a_bound_is_not_rounded_to_a_float,
    a_period_takes_the_day_of_the_task_from_dates,
    no_row_in_scope_proves_nothing,
    coverage_is_never_rounded,
    odd_names_are_quoted_and_a_wrong_one_spoils_only_its_rule,
    filters_keep_their_parentheses,
    freshness_is_measured_from_the_moment_of_the_run,
    references_are_scanned_whatever_is_declared,
    failing_rows_are_sampled_and_streamed_to_csv,
    validate_live_points_at_the_unknown_name_and_scans_nothing,
);

fn run(engine: Engine, sql: &str, spec: &str) -> Output {
    engine.project(sql).0.run_task("TableCheck", &format!("resourceId: db\ntable: t\n{}", spec.trim()))
}

fn row_rules_count_the_rows_that_break_them(engine: Engine) {
    let sql = "CREATE TABLE bin (id INT); INSERT INTO bin VALUES (1), (NULL);
        CREATE TABLE t (id INT, bin INT, state VARCHAR(9), held INT, cap INT);
        INSERT INTO t VALUES (1, 1, 'new', 4, 9), (2, 2, 'NEW', 7, NULL), (2, NULL, NULL, 12, 9), (2, 1, 'gone', NULL, 9), (NULL, 1, 'gone', 0, 0);";
    let spec = "
checks:
  - {type: NOT_NULL, column: id}
  - {type: UNIQUE, columns: [id]}
  - {type: UNIQUE, columns: [id, bin]}
  - {type: RANGE, column: held, minValue: 0, maxValue: 7}
  - {type: RANGE, column: cap, minValue: 1}
  - {type: ACCEPTED_VALUES, column: state, values: [new, gone]}
  - {type: ACCEPTED_VALUES, column: bin, values: [1, '3']}
  - {type: PATTERN, column: state, pattern: '^[a-z]+$'}
  - {type: LENGTH, column: state, maxValue: 3}
  - {type: REFERENCES, column: bin, to: {table: bin, column: id}}
  - {type: EXPRESSION, sql: held <= cap}
  - {type: EXPRESSION, name: nested, sql: bin IN (SELECT id FROM bin)}
  - {type: ROW_COUNT, expected: 5}
  - {type: METRIC, aggregation: SUM(held) - MIN(held), compareType: BETWEEN, minValue: 20, maxValue: 23}
  - {type: SCHEMA, columns: [ID, weight]}";
    let output =
        run(engine, sql, spec).exits(1).says("no column `weight`").says("1 of 4 rows: `held` is below 0 or above 7");
    let output = output.gives(&[
        "not-null-id discrepancy 1",
        "unique-id discrepancy 2",
        "unique-id-bin match 0",
        "range-held discrepancy 1",
        "range-cap discrepancy 1",
        "accepted-values-state discrepancy 1",
        "accepted-values-bin discrepancy 1",
        "pattern-state discrepancy 1",
        "length-state discrepancy 2",
        "references-bin discrepancy 1",
        "expression-held-cap discrepancy 3",
        "nested discrepancy 2",
        "row-count match 5",
        "metric-sum-held-min-held match 23",
        "schema discrepancy 1",
    ]);
    let checks = output.run("t")["checks"].as_array().unwrap().clone();
    assert_eq!(
        json!(checks[..12].iter().map(|check| &check["rowsInScope"]).collect::<Vec<_>>()),
        json!([5, 4, 3, 4, 4, 4, 4, 4, 4, 4, 5, 5])
    );
    for check in checks[..12].iter().filter(|check| check["outcome"] == "discrepancy") {
        assert_eq!(json!(check["sample"]["rows"].as_array().unwrap().len()), check["actual"], "{check}");
    }
}

fn letter_case_and_spaces_count_whatever_the_collation(engine: Engine) {
    let (setup, loose) = match engine {
        Engine::Sqlite => ("", "TEXT COLLATE NOCASE"),
        Engine::Postgres | Engine::Trino => (
            "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false);",
            "TEXT COLLATE loose",
        ),
        Engine::MySql => ("", "TEXT CHARACTER SET latin1 COLLATE latin1_swedish_ci"),
    };
    let long = "x".repeat(2000);
    let sql = format!(
        "{setup} CREATE TABLE parent (s {loose}); INSERT INTO parent VALUES ('e');
         CREATE TABLE t (s {loose}, padded CHAR(5), wide TEXT);
         INSERT INTO t VALUES ('e', 'ab', '{long}1'), ('E', 'ab', '{long}2'), ('e ', NULL, NULL), ('é', NULL, NULL);"
    );
    let spec = "
checks:
  - {name: unique, type: UNIQUE, columns: [s]}
  - {name: long, type: UNIQUE, columns: [wide]}
  - {name: values, type: ACCEPTED_VALUES, column: s, values: [e, é]}
  - {name: pattern, type: PATTERN, column: s, pattern: '^e$'}
  - {name: length, type: LENGTH, column: s, minValue: 1, maxValue: 1}
  - {name: range, type: RANGE, column: s, minValue: a, maxValue: e}
  - {name: parent, type: REFERENCES, column: s, to: {table: parent, column: s}}
  - {name: padding, type: PATTERN, column: padded, pattern: '^ab$'}";
    run(engine, &sql, spec).exits(1).gives(&[
        "unique match 0",
        "long match 0",
        "values discrepancy 2",
        "pattern discrepancy 3",
        "length discrepancy 1",
        "range discrepancy 3",
        "parent discrepancy 3",
        "padding match 0",
    ]);
}

fn patterns_mean_the_same(engine: Engine) {
    let texts = ["12345", "12345\n", "١٢٣٤٥", "a.b", "a\nb", "Ärger", "ärger", "a\\b", "it's", "😀", "", "a-b]"];
    let patterns = [
        r"^\d{5}$",
        r"^a.b$",
        r"(?s)^a.b$",
        r"(?i)^ÄRGER$",
        r"^\w+$",
        r"\\|'",
        r"^.$",
        r"^(a[-\]b]+|)$",
        r"[^\x00-\x7F]",
        r"^[[:upper:]a]+?\S",
    ];
    let rows: Vec<String> = texts.iter().map(|text| format!("('{}')", text.replace('\'', "''"))).collect();
    let checks: Vec<_> = patterns
        .iter()
        .enumerate()
        .map(|(n, pattern)| json!({"name": n.to_string(), "type": "PATTERN", "column": "s", "pattern": pattern}))
        .collect();
    let wanted = patterns.iter().enumerate().map(|(n, pattern)| {
        let regex = regex::Regex::new(&pattern.replace(r"\d", "[0-9]")).unwrap();
        format!("{n} discrepancy {}", texts.iter().filter(|text| !regex.is_match(text)).count())
    });
    let wanted: Vec<String> = wanted.collect();
    let sql = format!("CREATE TABLE t (s VARCHAR(20)); INSERT INTO t VALUES {}", rows.join(", "));
    run(engine, &sql, &format!("checks: {}", json!(checks)))
        .gives(&wanted.iter().map(String::as_str).collect::<Vec<_>>());
}

fn ranges_hold_for_floats_dates_and_numbers_in_text(engine: Engine) {
    let (small, stamp, no_number) = match engine {
        Engine::Sqlite => ("REAL", "TIMESTAMP", "'n/a'"),
        Engine::Postgres | Engine::Trino => ("REAL", "TIMESTAMP", "'NaN'"),
        Engine::MySql => ("FLOAT", "DATETIME", "-1"),
    };
    let sql = format!(
        "CREATE TABLE t (f {small}, day DATE, at {stamp}, s VARCHAR(9), ok BOOLEAN); INSERT INTO t VALUES
         (0.1, '2031-07-09', '2031-07-09T00:00:00', '9', TRUE), ({no_number}, '2031-07-10', '2031-07-09 00:00:01', '10.5', FALSE),
         (NULL, NULL, NULL, 'abc', NULL)"
    );
    let spec = "
checks:
  - {name: float, type: RANGE, column: f, minValue: 0.1, maxValue: 0.1}
  - {name: no-number, type: RANGE, column: f, minValue: 0}
  - {name: day, type: RANGE, column: day, maxValue: 2031-07-09}
  - {name: at, type: RANGE, column: at, maxValue: 2031-07-09}
  - {name: text, type: RANGE, column: s, minValue: 0, maxValue: 10}
  - {name: flag, type: ACCEPTED_VALUES, column: ok, values: [true]}
  - {name: mismatch, type: RANGE, column: day, maxValue: 5}";
    run(engine, &sql, spec).exits(1).gives(&[
        "float discrepancy 1",
        "no-number discrepancy 1",
        "day discrepancy 1",
        "at discrepancy 1",
        "text discrepancy 2",
        "flag discrepancy 1",
        "mismatch unable null",
    ]);
}

fn a_bound_is_not_rounded_to_a_float(engine: Engine) {
    let small = if engine == Engine::MySql { "FLOAT" } else { "REAL" };
    let sql =
        format!("CREATE TABLE t (f {small}, d DOUBLE PRECISION); INSERT INTO t VALUES (16777216, 0.1), (NULL, NULL)");
    let spec = "
checks:
  - {name: above, type: RANGE, column: f, maxValue: 16777215.5}
  - {name: below, type: RANGE, column: f, minValue: 16777216.5}
  - {name: within, type: RANGE, column: f, minValue: 16777215.5, maxValue: 16777216.5}
  - {name: other, type: ACCEPTED_VALUES, column: f, values: [16777217]}
  - {name: same, type: ACCEPTED_VALUES, column: f, values: [16777217, 16777216]}
  - {name: double, type: RANGE, column: d, maxValue: 0.0999999999999999999}";
    run(engine, &sql, spec).exits(1).gives(&[
        "above discrepancy 1",
        "below discrepancy 1",
        "within match 0",
        "other discrepancy 1",
        "same match 0",
        "double discrepancy 1",
    ]);
}

fn a_period_takes_the_day_of_the_task_from_dates(engine: Engine) {
    let stamp = if engine == Engine::MySql { "DATETIME" } else { "TIMESTAMP" };
    let (project, _database) = engine.project(&format!(
        "CREATE TABLE t (n INT, day DATE, at {stamp}, s VARCHAR(10)); INSERT INTO t VALUES
         (1, '2031-12-02', '2031-12-03 04:59:59', '2031-12-02'), (2, '2031-12-03', '2031-12-04 04:59:59', '2031-12-03'),
         (4, '2031-12-04', '2031-12-04 05:00:00', '2031-12-04')"
    ));
    let run = |filters: &[&str]| {
        let rules = filters.iter().zip(0..).map(|(filter, name)| {
            json!({"name": format!("c{name}"), "type": "METRIC", "aggregation": "SUM(n)", "expected": 2, "filter": filter})
        });
        let spec = "resourceId: db\ntable: t\ntimezone: America/New_York\nperiod: DAY";
        project.define("TableCheck", "t", &format!("{spec}\nchecks: {}", json!(rules.collect::<Vec<_>>())));
        project.json("run --at 2031-12-04T12:00:00Z")
    };
    let filters = [
        "day >= ${period.start} AND ${period.end} > t.day",
        "day BETWEEN ${period.start} AND ${period.end-1s}",
        "at >= ${period.start} AND at < ${period.end}",
        "COALESCE(day, day) = ${period.start:date}",
    ];
    run(&filters).exits(0).gives(&["c0 match 2", "c1 match 2", "c2 match 2", "c3 match 2"]);
    if matches!(engine, Engine::Sqlite | Engine::MySql) {
        run(&["s >= ${period.start}", "s = ${period.start:date}"])
            .gives(&["c0 error null", "c1 match 2"])
            .says("`:date`");
    }
}

fn no_row_in_scope_proves_nothing(engine: Engine) {
    let sql = "CREATE TABLE t (id INT, loaded DATE); INSERT INTO t VALUES (NULL, NULL)";
    let rules = "
checks:
  - {name: fresh, type: FRESHNESS, column: loaded, maxAge: 6h}
  - {name: filtered, type: NOT_NULL, column: id, filter: id > 0}
  - {name: all-null, type: UNIQUE, columns: [id]}
  - {name: strict, type: RANGE, column: id, minValue: 0, allowEmpty: false}";
    run(engine, sql, rules).exits(1).says("allowEmpty").gives(&[
        "fresh unable null",
        "filtered unable 0",
        "all-null unable 0",
        "strict unable 0",
    ]);
    run(engine, sql, &format!("allowEmpty: true{rules}")).gives(&[
        "fresh unable null",
        "filtered match 0",
        "all-null match 0",
        "strict unable 0",
    ]);
}

fn coverage_is_never_rounded(engine: Engine) {
    let sql = "CREATE TABLE d (n INT); INSERT INTO d VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
        CREATE TABLE t AS SELECT NULLIF(a.n + b.n + c.n + e.n, 0) AS n FROM d a, d b, d c, d e";
    let spec = "
checks:
  - {name: exactly, type: NOT_NULL, column: n, coverage: 0.9999, anomalyDescription: Never shown.}
  - {name: above, type: NOT_NULL, column: n, coverage: 0.99990000000000000001, anomalyDescription: A number is lost.}";
    run(engine, sql, spec)
        .exits(1)
        .gives(&["exactly match 1", "above discrepancy 1"])
        .says("A number is lost.")
        .hides("Never shown.");
}

fn odd_names_are_quoted_and_a_wrong_one_spoils_only_its_rule(engine: Engine) {
    let sql = r#"CREATE TABLE "Order" ("group" INT, "unit ""price`" INT, "2031-01-01" INT); INSERT INTO "Order" VALUES (1, NULL, 1);"#;
    let (project, _database) = engine.project(sql);
    let checks = r#"
checks:
  - {name: a, type: NOT_NULL, column: GROUP}
  - {name: b, type: NOT_NULL, column: 'unit "price`'}
  - {name: c, type: NOT_NULL, column: grup}
  - {name: d, type: EXPRESSION, sql: grup > 0}
  - {name: e, type: NOT_NULL, column: 2031-01-01}"#;
    let output = project.run_task("TableCheck", &format!("resourceId: db\ntable: order{checks}"));
    output.exits(3).says("did you mean `group`?").gives(&[
        "a match 0",
        "b discrepancy 1",
        "c error null",
        "d error null",
        "e match 0",
    ]);
    project.run_task("TableCheck", &format!("resourceId: db\ntable: ordre{checks}")).exits(3).says(&format!(
        "no table `ordre`; did you mean `{}`?",
        if engine == Engine::Trino { "order" } else { "Order" }
    ));
}

fn filters_keep_their_parentheses(engine: Engine) {
    let sql = "CREATE TABLE t (yr INT, tier CHAR(1), price INT); INSERT INTO t VALUES (2030, 'a', NULL), (2029, 'b', NULL), (2030, 'c', NULL);";
    let spec = "
filter: yr = ${year} OR yr = 1 -- this year
variables: {year: 2030}
checks:
  - {name: priced, type: NOT_NULL, column: price, filter: \"tier = 'a' OR tier = 'b'\"}
  - {name: once, type: UNIQUE, columns: [yr], filter: \"tier = 'a' OR tier = 'b'\"}";
    run(engine, sql, spec).exits(1).gives(&["priced discrepancy 1", "once match 0"]);
}

fn freshness_is_measured_from_the_moment_of_the_run(engine: Engine) {
    let stamp = if engine == Engine::MySql { "DATETIME" } else { "TIMESTAMP" };
    let (project, _database) = engine.project(&format!(
        "CREATE TABLE t (at {stamp}); INSERT INTO t VALUES ('2020-01-01 12:00:00'), ('9000-01-01 00:00:00')"
    ));
    let checks = "[{name: past, type: FRESHNESS, column: at, maxAge: 6h, filter: \"at < '3000-01-01'\"}, {name: future, type: FRESHNESS, column: at, maxAge: 6h}]";
    let checks = checks.replace("at < ", &format!("at < {} ", engine.typed("TIMESTAMP")));
    project.define("TableCheck", "t", &format!("{{resourceId: db, table: t, checks: {checks}}}"));
    let future = "future unable \"9000-01-01T00:00:00Z\"";
    project
        .json("run --at 2020-01-01T18:00:00Z")
        .says("`timezone`")
        .gives(&["past match \"2020-01-01T12:00:00Z\"", future]);
    project
        .json("run --at 2020-01-01T18:00:01Z")
        .says("is 6h 1s old")
        .gives(&["past discrepancy \"2020-01-01T12:00:00Z\"", future]);
}

fn references_are_scanned_whatever_is_declared(engine: Engine) {
    let unchecked = match engine {
        Engine::Sqlite => "PRAGMA foreign_keys = OFF;",
        Engine::Postgres | Engine::Trino => "SET session_replication_role = replica;",
        Engine::MySql => "SET foreign_key_checks = 0;",
    };
    let sql = format!(
        "{unchecked} CREATE TABLE t (id INT PRIMARY KEY, boss INT, code VARCHAR(5), FOREIGN KEY (boss) REFERENCES t (id));
         INSERT INTO t VALUES (0, NULL, '01'), (1, 0, 'abc'), (2, 7, '9')"
    );
    let spec = "
checks:
  - {name: itself, type: REFERENCES, column: boss, to: {table: t, column: id}}
  - {name: text, type: REFERENCES, column: code, to: {table: t, column: id}}
  - {name: number, type: REFERENCES, column: id, to: {table: t, column: code}}";
    run(engine, &sql, spec).exits(1).gives(&["itself discrepancy 1", "text discrepancy 2", "number discrepancy 2"]);
}

fn failing_rows_are_sampled_and_streamed_to_csv(engine: Engine) {
    let rows: Vec<String> = (1..=30).map(|n| format!("(-{n}, '=1+{n}')")).collect();
    let (project, _database) = engine.project(&format!(
        "CREATE TABLE t (n INT, note VARCHAR(9)); INSERT INTO t VALUES {}, (5, NULL)",
        rows.join(", ")
    ));
    project.define(
        "TableCheck",
        "t",
        "{resourceId: db, table: t, checks: [{type: RANGE, column: n, minValue: 0}, {type: NOT_NULL, column: note}]}",
    );
    project
        .tallyline("run --results out --show-sql")
        .exits(1)
        .says("30 of 31 rows: `n` is below 0")
        .says("and 20 more rows")
        .says("SELECT COUNT(");
    let csv = project.read("out/t.csv");
    let lines: Vec<&str> = csv.lines().collect();
    assert_eq!(
        (lines.len(), lines[0], lines[1], lines[31]),
        (32, "check,n,note", "range-n,-1,'=1+1", "not-null-note,5,")
    );

    project.write("taken", "");
    project.tallyline("run --results taken").exits(3).says("could not be written");
}

fn validate_live_points_at_the_unknown_name_and_scans_nothing(engine: Engine) {
    let (project, _database) =
        engine.project("CREATE TABLE t (id INT); INSERT INTO t VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9)");
    let endless = format!("SELECT SUM(t.id) FROM t{}", (0..14).map(|n| format!(", t t{n}")).collect::<String>());
    project.define(
        "DataCheck",
        "slow",
        &format!("{{resourceId: db, queryTimeoutSeconds: 3600, checks: [{{name: c, sql: '{endless}', expected: 1}}]}}"),
    );
    project.tallyline("validate --live").exits(0);

    project.define(
        "DataCheck",
        "a",
        "resourceId: db\nchecks:\n  - name: c\n    sql: SELECT idd FROM t\n    expected: 1",
    );
    project.define(
        "TableCheck",
        "b",
        "resourceId: db\ntable: absent\nchecks: [{type: NOT_NULL, column: id}, {type: ROW_COUNT, expected: 1}]",
    );
    project.define("TableCheck", "c", "resourceId: db\ntable: t\nchecks:\n  - type: NOT_NULL\n    column: idd\n  - type: NOT_NULL\n    column: id\n    filter: price > 0");
    let sides =
        "target: {resourceId: db, table: t, aggregation: SUM(id)}\nreference:\n  table: t\n  aggregation: SUM(total)";
    project.define("AggregationComparison", "d", sides);
    project.tallyline("validate").exits(0);
    let found = project.json("validate --live").exits(2).json()["diagnostics"].as_array().unwrap().clone();
    let places: Vec<String> =
        found.iter().map(|found| format!("{}:{}", found["file"].as_str().unwrap(), found["line"])).collect();
    assert_eq!(places, ["a.yaml:8", "b.yaml:6", "c.yaml:9", "c.yaml:12", "d.yaml:8"], "{found:#?}");
    assert!(!project.path(".tallyline").exists());
}
