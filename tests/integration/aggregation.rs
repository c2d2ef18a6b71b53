use crate::support::{Database, Engine, Project};

on_every_engine!(two_sides_on_one_database_are_one_statement, two_null_aggregates_are_no_match);

fn two_sides_on_one_database_are_one_statement(engine: Engine) {
    let sql = "CREATE TABLE a (yr INT, n INT); CREATE TABLE b (yr INT, n INT); INSERT INTO a VALUES (1, 5), (2, 100); INSERT INTO b VALUES (2, 9), (3, 101);";
    let (project, _database) = engine.project(sql);
    let sides = "
target: {resourceId: db, table: a, aggregation: SUM(n), filter: yr = 2}
reference: {table: b, aggregation: SUM(n), filter: 'yr = ${year}'}
variables: {year: 3}";
    for (comparison, outcome) in [
        ("compareType: EQ", "discrepancy"),
        ("compareType: LT", "match"),
        ("compareType: GE", "discrepancy"),
        ("tolerance: 1", "match"),
        ("tolerance: 0.9%", "discrepancy"),
    ] {
        project
            .run_task("AggregationComparison", &format!("{sides}\n{comparison}"))
            .gives(&[&format!("t {outcome} 100")]);
    }
    assert_eq!(project.json("run --show-sql").stderr.lines().filter(|line| line.contains("SUM(n)")).count(), 1);
}

fn two_null_aggregates_are_no_match(engine: Engine) {
    let (project, _database) = engine.project("CREATE TABLE a (n INT); CREATE TABLE b (n INT);");
    let sides = "target: {resourceId: db, table: a, aggregation: SUM(n)}\nreference: {table: b, aggregation: SUM(n)}";
    project.run_task("AggregationComparison", sides).exits(1).gives(&["t unable null"]);
}

#[test]
fn an_aggregation_must_aggregate() {
    let (project, _database) = Engine::Sqlite.project("CREATE TABLE a (n INT); INSERT INTO a VALUES (1), (2);");
    let with = |aggregation: &str| {
        format!(
            "target: {{resourceId: db, table: a, aggregation: '{aggregation}'}}\nreference: {{table: a, aggregation: MIN(n)}}"
        )
    };
    project.run_task("AggregationComparison", &with("n")).exits(2).says("must aggregate");
    // Only the engine knows that this function is no aggregate.
    project.run_task("AggregationComparison", &with("likely(n)")).exits(3).says("must aggregate");
}

#[test]
#[ignore = "needs tests/run"]
fn a_total_equals_its_roll_up_in_another_engine_and_one_cent_is_caught() {
    let project = Project::new();
    let heads = r#"CREATE SCHEMA sales; CREATE TABLE sales."head.2031" (total NUMERIC(9, 2)); INSERT INTO sales."head.2031" VALUES (0.30), (1000000)"#;
    let _heads = Database::create(Engine::Postgres, &project, "heads", heads);
    let lines = Database::create(
        Engine::Sqlite,
        &project,
        "lines",
        "CREATE TABLE line (amount REAL); INSERT INTO line VALUES (0.1), (0.2), (1000000)",
    );
    let sides = r#"
target: {resourceId: heads, table: 'Sales."head.2031"', aggregation: SUM(total)}
reference: {resourceId: lines, table: line, aggregation: SUM(amount)}"#;
    project.run_task("AggregationComparison", sides).exits(0).gives(&["t match 1000000.30"]);
    lines.execute("UPDATE line SET amount = 0.21 WHERE amount = 0.2");
    project.json("run").exits(1).says("found 1000000.30, expected 1000000.31");

    project.edit("t.yaml", "Sales.", "");
    project.json("run").exits(3).says("there is no table");
    project.edit("heads.yaml", "type:", "schema: sales\n  type:");
    project.json("run").exits(1);
}

#[test]
fn the_target_is_locked_once_published_and_a_template_edit_reaches_its_tasks() {
    let (project, _database) = Engine::Sqlite.project(
        "CREATE TABLE a (n INT); INSERT INTO a VALUES (1), (2); CREATE TABLE b (n INT); INSERT INTO b VALUES (9);",
    );
    let properties = "{target: {aggregation: COUNT(*)}, compareType: GE, reference: {aggregation: COUNT(*)}}";
    project.define("Template", "no-fewer", &format!("{{kind: AggregationComparison, properties: {properties}}}"));
    project
        .run_task(
            "AggregationComparison",
            "{template: no-fewer, target: {resourceId: db, table: a}, reference: {table: b}}",
        )
        .gives(&["t match 2"]);
    project.commit();
    project.tallyline("apply").exits(0);

    project.edit("no-fewer.yaml", "GE", "LT");
    project.commit();
    project.tallyline("apply").exits(0).says("update Template no-fewer");
    assert_eq!(project.versions(), ["t 2"]);
    project.tallyline("trigger").exits(1).says("found 2, expected less than 1");

    project.edit("t.yaml", "table: a", "table: b");
    project.commit();
    project.tallyline("plan").exits(2).says("give the task a new name");
}
