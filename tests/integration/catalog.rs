//! What each engine says about itself.

use std::sync::Arc;
use std::time::Duration;

use tallyline::datastore::{Access, Constraints, DataRoot, Datastore, Datastores, ForeignKey, Limits};
use tallyline::operation::local;

use crate::support::{Engine, Project, block_on};

on_every_engine!(every_listed_table_is_found_by_its_name, keys_are_read_as_declared);

pub fn open(project: &Project) -> (Arc<Datastore>, Limits) {
    let (definitions, _) = local::load(&project.path(""), &Default::default()).unwrap();
    let datastores = Datastores::new(Access { root: DataRoot::Open(project.path("")), ..Access::default() });
    let limits = Limits::new(Duration::from_secs(90), &Default::default());
    (datastores.get(&definitions.resources()["db"]), limits)
}

fn listed(project: &Project) -> Vec<String> {
    let (datastore, limits) = open(project);
    let names = block_on(datastore.tables(&limits)).unwrap();
    for name in &names {
        block_on(datastore.table(name, &limits)).unwrap();
    }
    names
}

fn every_listed_table_is_found_by_its_name(engine: Engine) {
    let (project, database) = engine.project(
        r#"CREATE TABLE orders (id INTEGER); CREATE TABLE "a.b" (id INTEGER); CREATE TABLE "Say ""hé""" (id INTEGER);
           CREATE VIEW recent AS SELECT id FROM orders"#,
    );
    let mut wanted = vec![r#""a.b""#, "orders", "recent", r#""Say ""hé""""#];
    match engine {
        Engine::Postgres => {
            database.execute(
                "CREATE SCHEMA archive; CREATE TABLE archive.orders (id INTEGER) PARTITION BY RANGE (id);
                 CREATE TABLE archive.orders_1 PARTITION OF archive.orders DEFAULT",
            );
            wanted.push("archive.orders");
        }
        Engine::Sqlite => database.execute("ANALYZE"),
        Engine::Trino => wanted[3] = r#""say ""hé""""#,
        Engine::MySql => {}
    }
    assert_eq!(listed(&project), wanted);
}

#[test]
fn files_are_listed_by_the_shortest_name_that_is_clear() {
    let project = Project::new();
    project.define("Resource", "db", "{type: files, path: data, tables: {ledger: {path: 'ledger_*.csv'}}}");
    for name in ["orders.csv", "twin.csv", "twin.tsv", "ledger_1.csv", "ledger.csv", "old/a[1].csv", ".x.csv", "a.md"] {
        project.write(&format!("data/{name}"), "id\n1\n");
    }
    assert_eq!(listed(&project), ["ledger", "ledger.csv", "orders", "twin.csv", "twin.tsv", "old/a[1].csv"]);
}

fn keys_are_read_as_declared(engine: Engine) {
    let (project, database) = engine.project(
        r#"CREATE TABLE "p.q" (a INTEGER NOT NULL, b INTEGER NOT NULL, PRIMARY KEY (b, a));
           CREATE TABLE one (id INTEGER NOT NULL PRIMARY KEY);
           CREATE TABLE child (id INTEGER NOT NULL PRIMARY KEY, code VARCHAR(9) NOT NULL UNIQUE, x INTEGER, y INTEGER,
             z INTEGER, FOREIGN KEY (y, x) REFERENCES "p.q" (b, a));
           CREATE INDEX plain ON child (z); CREATE VIEW v AS SELECT x FROM child"#,
    );
    if engine != Engine::MySql {
        database.execute(
            "CREATE UNIQUE INDEX partial ON child (x) WHERE z > 0; CREATE UNIQUE INDEX computed ON child (y, (z + 1));
             CREATE TABLE implied (one_id INTEGER REFERENCES one)",
        );
    }
    let (datastore, limits) = open(&project);
    let of = |table| block_on(datastore.constraints(table, &limits)).unwrap();
    if engine == Engine::Trino {
        return assert_eq!(of("child"), Constraints::default(), "Trino knows of no keys");
    }
    let names = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>();
    let to_pair =
        ForeignKey { columns: names(&["y", "x"]), parent: r#""p.q""#.to_owned(), parent_columns: names(&["b", "a"]) };
    let wanted = Constraints {
        required: names(&["id", "code"]),
        primary_key: names(&["id"]),
        unique_keys: vec![names(&["code"])],
        foreign_keys: vec![to_pair],
    };
    assert_eq!(of("CHILD"), wanted);
    assert_eq!(of(r#""p.q""#).primary_key, ["b", "a"]);
    assert_eq!(of("v"), Constraints::default());
    if engine != Engine::MySql {
        assert_eq!(of("implied").foreign_keys[0].parent_columns, ["id"]);
    }
}
