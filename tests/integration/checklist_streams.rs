//! Long lists, and what can go wrong while they stream.

use std::process::Stdio;

use itertools::Itertools;
use serde_json::Value as Json;

use crate::checklist::{counts, findings};
use crate::support::{Database, Engine, Project, eventually};

on_every_engine!(
    long_lists_give_exact_counts_on_one_connection_or_two,
    a_list_past_its_limit_fails_the_run,
    many_checklists_share_few_connections,
);

/// The table `a` has the keys 0 to 39,999.
pub const LONG: &str = "CREATE TABLE d (n INT); INSERT INTO d VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9); \
    CREATE TABLE a AS SELECT p.n * 10000 + q.n * 1000 + r.n * 100 + s.n * 10 + t.n AS k, t.n AS v \
    FROM d p, d q, d r, d s, d t WHERE p.n < 4;";

pub fn queries(left: &str, right: &str, rest: &str) -> String {
    format!(
        "lists: {{left: {{resourceId: db, sql: \"{left}\"}}, right: {{resourceId: db, sql: \"{right}\"}}, keys: [k], compareAll: true, {rest}}}\n"
    )
}

fn allow_connections(project: &Project, resource: &str, count: u32) {
    let file = format!("{resource}.yaml");
    project.write(&file, format!("{}  maxConnections: {count}\n", project.read(&file)));
}

fn long_lists_give_exact_counts_on_one_connection_or_two(engine: Engine) {
    let copy = "CREATE TABLE b AS SELECT * FROM a WHERE k <> 31000; UPDATE b SET v = -1 WHERE k IN (5, 39000); \
                INSERT INTO b VALUES (25000, 0), (50000, 0), (NULL, 0)";
    let (project, _database) = engine.project(&format!("{LONG} {copy}"));
    let wanted = [
        "(blank) blank_key",
        "5 differing",
        "25000 duplicate_key",
        "31000 left_only",
        "39000 differing",
        "50000 right_only",
    ];
    let compare = |order: &str| {
        let spec = queries("SELECT * FROM a ORDER BY k", &format!("SELECT * FROM b ORDER BY {order}"), "");
        let output = counts(project.run_task("Checklist", &spec).exits(1), [39_998, 2, 1, 1, 1, 1]);
        assert_eq!(findings(&output.run("t")), wanted);
    };
    compare("k");
    compare("v, k DESC");
    allow_connections(&project, "db", 1);
    compare("k");
    project.tallyline("run --results out").exits(1);
    assert_eq!(project.read("out/t.csv").lines().count(), 1 + 39_998 + 4);
}

fn a_list_past_its_limit_fails_the_run(engine: Engine) {
    let (project, _database) = engine.project(LONG);
    let endless = "SELECT x.k, y.v FROM a x, a y";
    let run = project
        .run_task("Checklist", &queries(endless, "SELECT * FROM a", "maxRows: 40000"))
        .exits(3)
        .says("lists.maxRows")
        .run("t");
    assert_eq!((&run["verdict"], &run["rows"]), (&Json::from("unknown"), &Json::Null));
    project.run_task("Checklist", &queries("SELECT * FROM a", "SELECT * FROM a", "maxRows: 40000")).exits(0);
}

fn many_checklists_share_few_connections(engine: Engine) {
    let project = Project::new();
    let _databases = [("one", 1), ("two", 2)].map(|(name, connections)| {
        let database = Database::create(engine, &project, name, LONG);
        allow_connections(&project, name, connections);
        database
    });
    for (index, (left, right)) in ["one", "two"].iter().cartesian_product(["one", "two"]).cycle().take(8).enumerate() {
        let sides = format!("left: {{resourceId: {left}, table: a}}, right: {{resourceId: {right}, table: a}}");
        project.define(
            "Checklist",
            &format!("t{index}"),
            &format!("timeoutSeconds: 300\nlists: {{{sides}, keys: [k], compareAll: true}}"),
        );
    }
    project.tallyline("run").exits(0).says("8 passed");
}

#[test]
fn a_long_stored_run_keeps_its_findings_and_says_so() {
    let (project, _database) = Engine::Sqlite.project(LONG);
    let changed = |condition| queries("SELECT * FROM a", &format!("SELECT k, v + ({condition}) AS v FROM a"), "");
    project.define("Checklist", "few", &changed("k % 1000 = 0"));
    project.define("Checklist", "many", &(changed("k % 2") + "review: {}"));
    project.commit();
    project.tallyline("apply").exits(0);
    project.tallyline("trigger few").exits(1).says("and 15 more findings");
    project.tallyline("show 1 --results few.csv").says("only the findings");
    assert_eq!(project.read("few.csv").lines().count(), 41);
    project.tallyline("trigger many").exits(3).says("20000 findings are past the limit of a review");
    project.tallyline("show 2 --results many.csv").says("only the first 10,000");
    assert!(project.read("many.csv").lines().last().unwrap().starts_with("19999,differing"));
}

#[test]
#[ignore = "needs tests/run"]
fn a_connection_that_drops_halfway_fails_the_run() {
    for (engine, pause, end) in [
        (
            Engine::Postgres,
            "LENGTH(pg_sleep(600)::text)",
            "SELECT pid::bigint FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'",
        ),
        (
            Engine::MySql,
            "SLEEP(600)",
            "SELECT CAST(id AS SIGNED) FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User sleep'",
        ),
    ] {
        let (project, database) = engine.project(&format!("{LONG} ALTER TABLE a ADD PRIMARY KEY (k)"));
        let stalling = format!("SELECT k, CASE WHEN k = 35000 THEN {pause} ELSE v END AS v FROM a");
        project.define(
            "Checklist",
            "t",
            &(queries("SELECT * FROM a", &stalling, "unmatched: NOTE") + "queryTimeoutSeconds: 600"),
        );
        let child = project
            .binary()
            .args(["run", "--format", "json", "--results", "out"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        eventually(
            "the pause",
            || database.count(&format!("SELECT COUNT(*) FROM ({end}) AS paused")),
            |count| *count == 1,
        );
        let id = database.count(end);
        database.execute(&if engine == Engine::Postgres {
            format!("SELECT pg_terminate_backend({id})")
        } else {
            format!("KILL {id}")
        });
        let output = child.wait_with_output().unwrap();
        let run = &serde_json::from_slice::<Json>(&output.stdout).unwrap()["runs"][0];
        assert_eq!(
            (output.status.code(), &run["state"], &run["rows"]),
            (Some(3), &Json::from("failed"), &Json::Null),
            "{run:#}"
        );
        assert!(!project.path("out/t.csv").exists());
    }
}

#[test]
#[ignore = "needs tests/run"]
fn the_time_out_holds_for_each_wait() {
    let (project, database) = Engine::Postgres.project("");
    // Each row is longer than the server's buffer, so it is sent at once.
    let rows = |pause| {
        format!("SELECT k, repeat('x', 20000) || pg_sleep({pause})::text AS slow_list FROM generate_series(1, 50) AS k")
    };
    let spec = |pause| queries(&rows(pause), &rows(0.0), "") + "queryTimeoutSeconds: 3";
    counts(project.run_task("Checklist", &spec(0.12)).exits(0), [50, 0, 0, 0, 0, 0]);
    assert_eq!(project.run_task("Checklist", &spec(600.0)).exits(3).run("t")["state"], "timed_out");
    eventually("the query end", || database.running("slow_list"), |count| *count == 0);
}

/// Lists come by binary `COPY`, and single values as text.
#[test]
#[ignore = "needs tests/run"]
fn postgres_gives_a_list_the_values_that_it_gives_one_by_one() {
    let fixed = "true|(-32768)::int2|2147483647|(-9223372036854775808)::int8|4000000000::oid|0.1::float4|1e300::float8|'NaN'::float8|\
        0::numeric|0.00::numeric|10000::numeric|1e40|-1e-40|'NaN'::numeric|'-Infinity'::numeric|1200::numeric(5,-2)|'a '::char(4)|'é '::text|\
        decode('00ff', 'hex')|date '1999-12-31'|date '9999-12-31'|date 'infinity'|timestamp '2031-10-26 02:30:00.000001'|\
        timestamptz '1969-12-31 23:59:59.5+00'|timestamp '-infinity'|time '01:02'|interval '1 day'|inet '10.0.0.1'|ARRAY[1, NULL]|\
        ROW(NULL, NULL)|'[1,  2]'::json|NULL::uuid|'a'::name|'sad'::mood|1.5::amount";
    let mut random = fastrand::Rng::with_seed(4);
    let mut digits =
        |most| (0..random.usize(1..most)).map(|_| random.choice(['0', '0', '1', '9']).unwrap()).collect::<String>();
    let numbers =
        (0..60).map(|index| format!("{}{}.{}", ["", "-"][index % 2], digits(index / 2 + 2), digits(index % 23 + 2)));
    let values = fixed.split('|').map(str::to_owned).chain(numbers).collect_vec();

    let (project, _database) =
        Engine::Postgres.project("CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN amount AS numeric(6, 2)");
    project.write("db.yaml", project.read("db.yaml") + "  timezone: Europe/Berlin\n");
    let checks = values
        .iter()
        .enumerate()
        .map(|(index, value)| format!("{{name: c{index}, sql: \"SELECT {value}\", expected: other, level: WARN}}"));
    project.define("DataCheck", "single", &format!("{{resourceId: db, checks: [{}]}}", checks.format(", ")));
    let columns = values.iter().enumerate().map(|(index, value)| format!("{value} AS c{index}")).join(", ");
    let others = (0..values.len()).map(|index| format!("'other' AS c{index}")).join(", ");
    let output = project
        .run_task("Checklist", &queries(&format!("SELECT 1 AS k, {columns}"), &format!("SELECT 1 AS k, {others}"), ""))
        .exits(1);
    let (single, list) = (output.run("single"), output.run("t"));
    let listed = list["findings"][0]["differences"].as_array().unwrap();
    for ((value, single), listed) in values.iter().zip(single["checks"].as_array().unwrap()).zip_eq(listed) {
        assert_eq!(
            (&listed["observed"], &listed["observedType"]),
            (&single["actual"], &single["actualType"]),
            "{value}"
        );
    }
}

/// The driver loses its place when a `COPY` is refused, and would give the next query the answer to the last.
#[test]
#[ignore = "needs tests/run"]
fn a_refused_copy_spoils_no_later_query() {
    let (project, _database) = Engine::Postgres.project("");
    allow_connections(&project, "db", 1);
    let spec = queries("SELECT 1 / 0 AS k", "SELECT 1 / 0 AS k", "") + "handlers: [{type: VARIABLE}]\n";
    project.define(
        "Checklist",
        "t",
        &(spec + "checks: [{name: c, observed: {column: k}, expected: {column: k}, variable: n}]"),
    );
    project.tallyline("validate --live").exits(2).says("division by zero");
    project.define("DataCheck", "later", "{resourceId: db, checks: [{name: rows, sql: SELECT 1, type: EMPTY}, {name: after, sql: SELECT 1, expected: '${tasks.t.n}'}]}");
    let output = project.json("run").exits(3).says("division by zero");
    assert_eq!(output.run("later")["checks"][0]["outcome"], "discrepancy", "{}", output.stdout);
}
