//! Sharing a scan never changes a result.

use fastrand::Rng;
use serde_json::{Value as Json, json};

use crate::support::{Engine, Output, Project};

on_every_engine!(random_checks_give_the_same_shared_as_alone, all_kinds_and_tasks_on_one_table_are_one_query);

/// The queries that were sent, as `--show-sql` prints them.
pub fn queries(output: &Output) -> Vec<&str> {
    output.stderr.lines().filter(|line| line.contains("SELECT")).collect()
}

fn pick(random: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[random.usize(..choices.len())]
}

/// Each cell as SQL. The columns are a, b, x, s and day.
pub fn random_rows(random: &mut Rng) -> Vec<[&'static str; 5]> {
    let mut row = || {
        [
            pick(random, &["NULL", "-3", "0", "1", "2", "7", "100"]),
            pick(random, &["NULL", "0", "0", "1", "5"]),
            pick(random, &["NULL", "0.25", "-1.50", "99.75"]),
            pick(random, &["NULL", "'ab'", "'Cd'", "'c d'", "'it''s'"]),
            pick(random, &["NULL", "'2031-01-01'", "'2031-06-30'"]),
        ]
    };
    (0..60).map(|_| row()).collect()
}

fn random_filter(random: &mut Rng) -> Option<String> {
    let simple = [
        "b <> 0",
        "a > 1",
        "a IS NULL",
        "s = 'ab'",
        "s LIKE 'c%'",
        "x BETWEEN -2 AND 1",
        "day >= '2031-02-01'",
        "a > 1000",
        "a IN (1, 2)",
        "LENGTH(s) = 2",
        "a IN (SELECT b FROM t)",
        "NOT (a < b)",
    ];
    match random.u8(..5) {
        0 => None,
        1 => Some(format!("{} OR {}", pick(random, &simple), pick(random, &simple))),
        2 => Some(format!("{} AND {}", pick(random, &simple), pick(random, &simple))),
        _ => Some(pick(random, &simple).to_owned()),
    }
}

fn random_aggregation(random: &mut Rng) -> &'static str {
    let choices = [
        "COUNT(*)",
        "count(s)",
        "COUNT(DISTINCT s)",
        "SUM(a)",
        "SUM(x * a)",
        "AVG(x)",
        "MIN(day)",
        "MAX(s)",
        "MIN(x)",
        "MAX(a) - MIN(b)",
        "COALESCE(SUM(a), 0) + COUNT(b)",
        "SUM(DISTINCT a)",
        "SUM(CASE WHEN s = 'ab' THEN 1 ELSE 0 END)",
        "SUM(10 / NULLIF(b, 0))",
    ];
    pick(random, &choices)
}

/// A task of any kind with one check, as (kind, spec).
fn random_task(random: &mut Rng, has_faults: bool) -> (&'static str, Json) {
    let faulty = (has_faults && random.u8(..8) == 0).then(|| pick(random, &["SUM(absent)", "SUM(a / b)"]));
    let aggregation = faulty.unwrap_or_else(|| random_aggregation(random));
    let filtered = |mut map: Json, random: &mut Rng| {
        if let Some(filter) = random_filter(random) {
            map["filter"] = filter.into();
        }
        map
    };
    match random.u8(..5) {
        0 | 1 => {
            let filter = random_filter(random).map(|filter| format!(" WHERE {filter}")).unwrap_or_default();
            let ending = pick(random, &["", "", "", "", ";", " LIMIT 0", " HAVING COUNT(*) > 30"]);
            let sql = format!("SELECT {aggregation}{} FROM t{filter}{ending}", pick(random, &["", " AS n"]));
            (
                "DataCheck",
                json!({"resourceId": "db", "checks": [{"name": "c", "sql": sql, "compareType": "GT", "expected": 3}]}),
            )
        }
        2 => {
            let target = filtered(json!({"resourceId": "db", "table": "t", "aggregation": aggregation}), random);
            let reference = filtered(json!({"table": "t", "aggregation": random_aggregation(random)}), random);
            ("AggregationComparison", json!({"target": target, "compareType": "LE", "reference": reference}))
        }
        _ => {
            let rules = [
                json!({"type": "NOT_NULL", "column": "x"}),
                json!({"type": "UNIQUE", "columns": ["a", "s"]}),
                json!({"type": "RANGE", "column": "a", "minValue": 0, "maxValue": 7}),
                json!({"type": "ACCEPTED_VALUES", "column": "s", "values": ["ab", "cd"]}),
                json!({"type": "PATTERN", "column": "s", "pattern": "^[a-z]+$"}),
                json!({"type": "LENGTH", "column": "s", "maxValue": 2}),
                json!({"type": "REFERENCES", "column": "a", "to": {"table": "t", "column": "b"}}),
                json!({"type": "EXPRESSION", "sql": "a > b OR x > 0"}),
                json!({"type": "METRIC", "aggregation": aggregation, "compareType": "GT", "expected": 3}),
            ];
            let rule = filtered(random.choice(rules).unwrap(), random);
            ("TableCheck", filtered(json!({"resourceId": "db", "table": "t", "checks": [rule]}), random))
        }
    }
}

/// Runs random tasks on the table `t` of the Resource `db` together, and then each on a copy of that Resource.
pub fn assert_shared_equals_alone(project: &Project, random: &mut Rng, has_faults: bool) {
    let tasks: Vec<(&str, Json)> = (0..60).map(|_| random_task(random, has_faults)).collect();
    let resource = project.read("db.yaml");
    let results = |is_alone: bool| {
        let mut yaml = String::new();
        let day = if resource.contains("type: trino") { "day >= DATE" } else { "day >=" };
        for (index, (kind, spec)) in tasks.iter().enumerate() {
            let own = if is_alone { format!("db{index}") } else { "db".to_owned() };
            let spec = spec.to_string().replace("\"db\"", &format!("\"{own}\"")).replace("day >=", day);
            yaml += &format!(
                "---\n{{apiVersion: tallyline/v1, kind: {kind}, metadata: {{name: t{index}, description: d, tags: [g{}]}}, spec: {spec}}}\n",
                index / 15
            );
            if is_alone {
                yaml += &format!("---\n{}", resource.replace("name: db,", &format!("name: {own},")));
            }
        }
        project.write("tasks.yaml", yaml);
        // A server takes only so many clients at once.
        let selections =
            if is_alone { (0..4).map(|group| format!("--tag g{group}")).collect() } else { vec![String::new()] };
        let outputs: Vec<Output> =
            selections.iter().map(|selection| project.json(&format!("run --show-sql {selection}"))).collect();
        let result = |index: usize| {
            let check = outputs[if is_alone { index / 15 } else { 0 }].run(&format!("t{index}"))["checks"][0].clone();
            json!([check["outcome"], check["actual"], check["expected"], check["rowsInScope"]])
        };
        (
            (0..tasks.len()).map(result).collect::<Vec<_>>(),
            outputs.iter().map(|output| queries(output).len()).sum::<usize>(),
        )
    };
    let ((shared, shared_queries), (alone, alone_queries)) = (results(false), results(true));
    for ((task, shared), alone) in tasks.iter().zip(&shared).zip(&alone) {
        assert_eq!(shared, alone, "{}", task.1);
    }
    if !has_faults {
        assert!(shared.iter().all(|result| result[0] != "error"), "{shared:?}");
        assert!(shared_queries + 15 < alone_queries, "{shared_queries} shared queries against {alone_queries}");
    }
}

fn random_checks_give_the_same_shared_as_alone(engine: Engine) {
    // Trino takes far longer over each of the hundreds of queries.
    for seed in if engine == Engine::Trino { 2..4 } else { 0..4 } {
        let mut random = Rng::with_seed(seed);
        let rows: Vec<String> = random_rows(&mut random).iter().map(|row| format!("({})", row.join(", "))).collect();
        let analyze = if engine == Engine::Postgres { "ANALYZE t" } else { "" };
        let sql = format!(
            "CREATE TABLE t (a INT, b INT, x DECIMAL(6, 2), s VARCHAR(9), day DATE); INSERT INTO t VALUES {}; {analyze}",
            rows.join(", ")
        );
        assert_shared_equals_alone(&engine.project(&sql).0, &mut random, seed == 3);
    }
}

fn all_kinds_and_tasks_on_one_table_are_one_query(engine: Engine) {
    let (project, _database) =
        engine.project("CREATE TABLE m (a INT, b INT); INSERT INTO m VALUES (10, 2), (10, 0), (NULL, 5);");
    project.define(
        "TableCheck",
        "rules",
        "{resourceId: db, table: m, checks: [{type: NOT_NULL, column: b}, {type: RANGE, column: a, maxValue: 10}]}",
    );
    project.define(
        "AggregationComparison",
        "sides",
        "{target: {resourceId: db, table: m, aggregation: SUM(a)}, reference: {table: m, aggregation: SUM(b) + 13}}",
    );
    let checks = "
- {name: guarded, sql: SELECT SUM(a / b) FROM m WHERE b <> 0, expected: 5}
- {name: none, sql: SELECT COUNT(*) FROM m WHERE b > 9, expected: 0}";
    project.define("DataCheck", "t", &format!("resourceId: db\nchecks:{checks}"));
    let output = project.json("run --show-sql").exits(0);
    assert_eq!(queries(&output).len(), 1, "{}", output.stderr);
}

#[test]
#[ignore = "needs tests/run"]
fn a_pattern_on_few_values_is_tested_once_for_each_and_counts_every_row() {
    let (project, _database) = Engine::Postgres.project("CREATE TABLE t AS SELECT n, (ARRAY['ab', 'Ab', NULL])[n % 3 + 1] AS s FROM generate_series(1, 300) n; ANALYZE t");
    let checks = "[{type: PATTERN, column: s, pattern: '^a'}, {type: NOT_NULL, column: s}, {type: RANGE, column: n, maxValue: 290}, {type: ROW_COUNT, expected: 300}]";
    project.define("TableCheck", "t", &format!("{{resourceId: db, table: t, checks: {checks}}}"));
    let wanted =
        ["pattern-s discrepancy 100", "not-null-s discrepancy 100", "range-n discrepancy 10", "row-count match 300"];
    project.json("run --show-sql").says("GROUP BY \"s\"").gives(&wanted);
}

#[test]
#[ignore = "needs tests/run"]
fn when_a_shared_query_times_out_its_checks_are_tried_apart() {
    // A stable function is called only if its column is read.
    let (project, _database) = Engine::Postgres.project(
        "CREATE FUNCTION nap(n INT) RETURNS INT STABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(n); RETURN n; END';
         CREATE TABLE t AS SELECT 3000 AS n; CREATE VIEW w AS SELECT n, nap(n) AS slow FROM t",
    );
    let checks = "[{name: slow, sql: SELECT MAX(slow) FROM w, expected: 1}, {name: quick, sql: SELECT MAX(n) FROM w, expected: 3000}]";
    project.define("DataCheck", "t", &format!("{{resourceId: db, queryTimeoutSeconds: 2, checks: {checks}}}"));
    let output = project.json("run --show-sql").exits(3).gives(&["slow error null", "quick match 3000"]);
    assert_eq!(queries(&output).len(), 3);
}

#[test]
#[ignore = "needs tests/run"]
fn a_filter_that_finds_zero_dates_only_in_where_stays_there() {
    let (project, _database) = Engine::MySql
        .project("CREATE TABLE t (day DATE NOT NULL); INSERT INTO t VALUES ('0000-00-00'), ('2031-01-01')");
    let checks = "[{name: zero, sql: SELECT COUNT(*) FROM t WHERE day IS NULL, expected: 0}, {name: all, sql: SELECT COUNT(*) FROM t, expected: 2}]";
    project
        .run_task("DataCheck", &format!("{{resourceId: db, checks: {checks}}}"))
        .gives(&["zero discrepancy 1", "all match 2"]);
}
