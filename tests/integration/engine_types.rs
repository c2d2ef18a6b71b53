//! The types and settings that one engine has of its own let no bad value pass.

use crate::support::{Engine, Output, Project};

on_every_engine!(a_length_of_time_is_not_ordered_as_text);

fn rules(project: &Project, checks: &str) -> Output {
    project.run_task("TableCheck", &format!("resourceId: db\ntable: t\nchecks:{checks}"))
}

fn a_length_of_time_is_not_ordered_as_text(engine: Engine) {
    let (ten_days, a_decade) = match engine {
        Engine::Sqlite => ("'10 days'", "'10 years'"),
        Engine::MySql => ("TIMEDIFF('2031-01-11 00:00', '2031-01-01 00:00')", "'10 years'"),
        Engine::Postgres | Engine::Trino => ("INTERVAL '10' DAY", "INTERVAL '10' YEAR"),
    };
    let spec = format!(
        "resourceId: db
checks:
  - {{name: below, sql: &q \"SELECT {ten_days}\", compareType: LT, expected: 6h}}
  - {{name: clock, sql: *q, compareType: LE, expected: '48:00:00'}}
  - {{name: other, sql: *q, compareType: NE, expected: 240h}}
  - {{name: years, sql: \"SELECT {a_decade}\", compareType: LE, expected: 2 years}}
  - {{name: between, sql: *q, compareType: BETWEEN, minValue: 9d, maxValue: 11d}}
  - {{name: near, sql: *q, expected: 239h, tolerance: 1h}}
  - {{name: word, sql: *q, compareType: LT, expected: a week}}"
    );
    let run = engine.project("").0.run_task("DataCheck", &spec).says("is not a length of time").run("t");
    let outcomes: Vec<_> = run["checks"].as_array().unwrap().iter().map(|check| &check["outcome"]).collect();
    assert_eq!(outcomes, ["discrepancy", "discrepancy", "discrepancy", "discrepancy", "match", "match", "unable"]);
}

#[test]
#[ignore = "needs tests/run"]
fn money_and_intervals_have_their_order_in_values_and_lists() {
    let (project, _database) = Engine::Postgres.project(
        "CREATE TABLE t (id INT, spent MONEY, took INTERVAL); INSERT INTO t VALUES (1, 1000.5, '10 days');
         DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET IntervalStyle = sql_standard', current_database()); END $$",
    );
    let checks = "
  - {name: sum, type: METRIC, aggregation: SUM(spent), compareType: LE, expected: '900.00'}
  - {name: debt, type: METRIC, aggregation: SUM(spent) * -1, expected: -1000.5}
  - {name: took, type: METRIC, aggregation: MAX(took), compareType: LE, expected: 2 days}";
    rules(&project, checks).gives(&["sum discrepancy 1000.50", "debt match -1000.50", "took discrepancy \"10 days\""]);
    let lists = "lists:
  left: {resourceId: db, table: t}
  right: {resourceId: db, sql: \"SELECT 1 AS id, 900::money AS spent, INTERVAL '2 days' AS took\"}
  keys: [id]
checks:
  - {name: spent, observed: {column: spent}, compareType: GT, expected: {column: spent}}
  - {name: took, observed: {column: took}, compareType: GT, expected: {column: took}}";
    project.run_task("Checklist", lists).exits(0);
    project.run_task("Checklist", &lists.replace("GT", "LE")).exits(1);
}

#[test]
#[ignore = "needs tests/run"]
fn postgres_rules_see_through_domains_records_and_spellings() {
    let (project, _database) = Engine::Postgres.project(
        r#"CREATE DOMAIN amount AS NUMERIC(9, 2); CREATE DOMAIN price AS amount; CREATE TYPE pair AS (x NUMERIC, y TEXT);
         CREATE TABLE parent (k pair);
         CREATE TABLE t (a amount, p price, k pair, j JSONB, took INTERVAL, list NUMERIC[], words TEXT[]);
         INSERT INTO t VALUES ('NaN', 'NaN', (1, NULL), '{"a": 1.0}', '1 day', '{1.0}', '{a}'),
           (1, 1, (1.0, NULL), '{"a": 1}', '24 hours', '{1}', '{A}')"#,
    );
    let checks = "
  - {type: RANGE, column: a, minValue: 0}
  - {type: RANGE, column: p, minValue: 0}
  - {type: UNIQUE, columns: [k]}
  - {type: UNIQUE, columns: [j]}
  - {type: UNIQUE, columns: [took]}
  - {type: UNIQUE, columns: [list]}
  - {type: UNIQUE, columns: [words]}
  - {type: PATTERN, column: k, pattern: x}
  - {type: REFERENCES, column: k, to: {table: parent, column: k}}";
    rules(&project, checks).gives(&[
        "range-a discrepancy 1",
        "range-p discrepancy 1",
        "unique-k discrepancy 1",
        "unique-j discrepancy 1",
        "unique-took discrepancy 1",
        "unique-list discrepancy 1",
        "unique-words match 0",
        "pattern-k discrepancy 2",
        "references-k discrepancy 2",
    ]);
}

#[test]
#[ignore = "needs tests/run"]
fn a_schema_keeps_extensions_but_takes_no_table_from_elsewhere() {
    let (project, database) = Engine::Postgres.project(
        "CREATE EXTENSION citext; CREATE SCHEMA app; CREATE SCHEMA bare; CREATE TABLE t (status citext);
         CREATE TABLE app.t (status citext); INSERT INTO app.t VALUES ('BANNED')",
    );
    let with =
        |schema| project.define("Resource", "db", &format!("type: postgres\nurl: {}\nschema: {schema}", database.url));
    let check = "\n  - {name: c, type: EXPRESSION, sql: status <> 'banned'}";
    with("app");
    rules(&project, check).gives(&["c discrepancy 1"]);
    with("bare");
    rules(&project, check).says("no table `t`").gives(&["c error null"]);
    let own_sql = "resourceId: db\nchecks: [{name: c, type: EMPTY, sql: SELECT * FROM t}]";
    project.run_task("DataCheck", own_sql).says("no table `t` in the schema `bare`").gives(&["c error null"]);
    project.run_task("DataCheck", &own_sql.replace("FROM t", "FROM public.t")).gives(&["c match 0"]);
    with("misspelt");
    project.run_task("DataCheck", own_sql).says("the schema `misspelt` does not exist").gives(&["c error null"]);
}

#[test]
#[ignore = "needs tests/run"]
fn a_policy_hides_rows_only_where_the_url_says_so() {
    let (project, database) = Engine::Postgres.project(
        "CREATE TABLE t (id INT); INSERT INTO t VALUES (1), (NULL);
         ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON t USING (id = 1)",
    );
    let role = &database.name;
    database.execute(&format!("CREATE ROLE {role}; GRANT SELECT ON t TO {role}"));
    database.execute(&format!("ALTER DATABASE {role} SET role = {role}"));
    let check = "\n  - {name: c, type: NOT_NULL, column: id}";
    rules(&project, check).says("BYPASSRLS").says("options=-crow_security=on").gives(&["c error null"]);
    project.define("Resource", "db", &format!("type: postgres\nurl: {}?options=-crow_security=on", database.url));
    rules(&project, check).gives(&["c match 0"]);
}

#[test]
fn sqlite_text_that_is_no_day_is_no_date() {
    let (project, _database) = Engine::Sqlite.project(
        "CREATE TABLE t (d DATE, s TEXT); INSERT INTO t VALUES ('2023-02-30', 'now'), ('2023-02-30 10:00', '2460000'),
           ('2023-03-02', '2024-02-29T23:00:00-05:00')",
    );
    let checks = "
  - {name: range, type: RANGE, column: d, minValue: 2023-01-01}
  - {name: values, type: ACCEPTED_VALUES, column: d, values: [2023-03-02]}
  - {name: text, type: RANGE, column: s, minValue: 2023-01-01}";
    rules(&project, checks).gives(&["range discrepancy 2", "values discrepancy 2", "text discrepancy 2"]);
}

#[test]
#[ignore = "needs tests/run"]
fn mysql_days_that_do_not_exist_and_bytes_that_are_no_text_break_rules() {
    let (project, _database) = Engine::MySql.project(
        "SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE t (d DATE NOT NULL, at DATETIME, raw BLOB, s TEXT);
         INSERT INTO t VALUES ('0000-00-00', '0000-00-00', x'ff', '?'), ('2020-00-00', NULL, NULL, NULL),
           ('2023-02-30', '2020-01-00', NULL, NULL), ('2024-02-29', '2024-02-29 23:59:59', 'a', 'a')",
    );
    let checks = "
  - {type: RANGE, column: d, maxValue: 2030-01-01}
  - {type: RANGE, column: at, maxValue: 2030-01-01}
  - {type: PATTERN, column: raw, pattern: '^[ -~]+$'}
  - {type: REFERENCES, column: raw, to: {table: t, column: s}}
  - {type: REFERENCES, column: s, to: {table: t, column: raw}}";
    rules(&project, checks).gives(&[
        "range-d discrepancy 3",
        "range-at discrepancy 2",
        "pattern-raw discrepancy 1",
        "references-raw discrepancy 1",
        "references-s discrepancy 1",
    ]);
}

#[test]
#[ignore = "needs tests/run"]
fn mysql_enums_sets_and_zero_dates_give_the_same_in_a_shared_scan() {
    let (project, _database) = Engine::MySql.project(
        "CREATE TABLE t (k INT, stars ENUM('0', '3', '5'), tags SET('a', 'b'), z DATE NOT NULL);
         INSERT INTO t VALUES (1, '5', 'a,b', '0000-00-00'), (1, '3', 'a', '2031-01-01'), (2, '0', 'b', '2031-01-01')",
    );
    let queries = [
        "AVG(stars) FROM t WHERE k = 1",
        "SUM(tags) FROM t WHERE k < 2",
        "COUNT(*) FROM t WHERE NOT z IS NOT NULL",
        "COUNT(*) FROM t WHERE ISNULL(z)",
        "COUNT(*) FROM t",
    ];
    let actuals = |queries: &[&str]| {
        let check = |(nth, sql)| format!("\n  - {{name: c{nth}, sql: SELECT {sql}, expected: 0}}");
        let checks: String = queries.iter().enumerate().map(check).collect();
        let run = project.run_task("DataCheck", &format!("resourceId: db\nchecks:{checks}")).exits(1).run("t");
        run["checks"].as_array().unwrap().iter().map(|check| check["actual"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(actuals(&queries), queries.map(|query| actuals(&[query])).concat());
}
