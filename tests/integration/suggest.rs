//! `suggest`: its drafts pass as they are, catch faults, and let the data grow.

use itertools::Itertools;
use jiff::{Timestamp, ToSpan};
use serde_json::{Value as Json, json};

use crate::support::{Database, Engine, Project};

on_every_engine!(
    drafts_catch_five_faults_and_allow_growth,
    declared_keys_are_used_whatever_their_names,
    odd_names_and_empty_tables_give_valid_drafts,
    a_wide_table_takes_few_scans,
);

type Rows = Vec<Vec<String>>;

/// Each table's name, its columns with their types, and its rows. An empty cell is NULL.
#[derive(Clone)]
struct Shop([(&'static str, &'static str, Rows); 3]);

const CUSTOMERS: usize = 0;
const INVOICES: usize = 1;
const LINES: usize = 2;

impl Shop {
    fn new(invoices: usize) -> Self {
        let row = |cells: String| cells.split('|').map(String::from).collect();
        let customers = (1..=invoices / 2).map(|id| {
            let (name, gender) = (["Ada Heron", "Bo Egret"][id % 2], ["female", "male"][id % 2]);
            row(format!("{id}|{name}|c{id}@example.invalid|{gender}|{}", if id % 3 == 0 { "" } else { "Wren Ltd" }))
        });
        let bills = (1..=invoices).map(|id| {
            let issued = (Timestamp::now() - ((invoices - id) as i64 * 6 + 1).hours()).strftime("%F %T");
            row(format!("{id}|{}|{}|{issued}|{}", id.div_ceil(2), ["open", "paid", "void"][id % 3], id * id))
        });
        let lines = (1..=invoices * 2).map(|id| row(format!("{id}|{}|{}.99|{}", id.div_ceil(2), id % 9, id % 3 + 1)));
        Self([
            (
                "customers",
                "id INTEGER;name VARCHAR(40);email VARCHAR(40);gender VARCHAR(9);company VARCHAR(40)",
                customers.collect(),
            ),
            (
                "invoices",
                "id INTEGER;customer_id INTEGER;status VARCHAR(9);issued_at TIMESTAMP NULL;ticket INTEGER",
                bills.collect(),
            ),
            (
                "invoice_lines",
                "id INTEGER;invoice_id INTEGER;unit_price DECIMAL(9,2);quantity INTEGER",
                lines.collect(),
            ),
        ])
    }

    fn with(mut self, table: usize, column: usize, cell: &str) -> Self {
        self.0[table].2.last_mut().unwrap()[column] = cell.to_owned();
        self
    }

    fn fill(&self, database: &Database) {
        for (table, columns, rows) in &self.0 {
            let cell = |cell: &String| if cell.is_empty() { "NULL".to_owned() } else { format!("'{cell}'") };
            let rows = rows.iter().map(|row| format!("({})", row.iter().map(cell).join(", "))).join(", ");
            let insert = if rows.is_empty() { String::new() } else { format!("; INSERT INTO {table} VALUES {rows}") };
            let columns = columns.replace(';', ", ");
            database.execute(&format!("DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns}){insert}"));
        }
    }

    fn export(&self, project: &Project) {
        for (table, columns, rows) in &self.0 {
            let header = columns.split(';').filter_map(|column| column.split(' ').next()).join(",");
            let lines: String = rows.iter().map(|row| row.join(",") + "\n").collect();
            project.write(&format!("data/{table}.csv"), format!("{header}\n{lines}"));
        }
    }
}

/// Saves what is suggested, and sees that it is valid and passes without a warning.
#[track_caller]
fn adopt(project: &Project) -> String {
    let yaml = project.tallyline("suggest db").exits(0).stdout;
    project.write("suggested.yaml", &yaml);
    project.tallyline("validate --live").exits(0).hides("warning");
    assert_eq!(findings(project, "--tag suggested", 0), [""; 0], "{yaml}");
    yaml
}

/// Each check that doesn't match, as "TASK CHECK".
#[track_caller]
fn findings(project: &Project, tasks: &str, code: i32) -> Vec<String> {
    let output = project.json(&format!("run {tasks}")).exits(code).json();
    let of_run = |run: &Json| {
        assert_eq!(run["draft"], true);
        let found = run["checks"].as_array().unwrap().iter().filter(|check| check["outcome"] != "match");
        found
            .map(|check| format!("{} {}", run["task"].as_str().unwrap(), check["name"].as_str().unwrap()))
            .collect_vec()
    };
    output["runs"].as_array().unwrap().iter().flat_map(of_run).collect()
}

fn five_faults(project: &Project, load: impl Fn(&Shop)) {
    let shop = Shop::new(60);
    load(&shop);
    let yaml = adopt(project);
    assert!(yaml.contains("values: [open, paid, void]") && yaml.contains("column: issued_at, maxAge: 4d}"), "{yaml}");
    for personal in ["Heron", "Wren", "example.invalid", "female", "Left out"] {
        assert!(!yaml.contains(personal), "{personal} is in {yaml}");
    }
    for (faulty, caught) in [
        (shop.clone().with(INVOICES, 1, ""), "db-invoices not-null-customer_id"),
        (shop.clone().with(LINES, 1, "999"), "db-invoice-lines references-invoice_id"),
        (shop.clone().with(LINES, 0, "1"), "db-invoice-lines unique-id"),
        (shop.clone().with(LINES, 2, "99"), "db-invoice-lines range-unit_price"),
        (shop.clone().with(INVOICES, 2, "Paid"), "db-invoices accepted-values-status"),
        (shop.clone().with(INVOICES, 3, "1970-01-02 00:00:00"), "db-invoices range-issued_at"),
    ] {
        load(&faulty);
        let task = caught.split(' ').next().unwrap();
        assert_eq!(findings(project, &format!("--task {task}"), 1), [caught]);
    }
    let mut emptied = shop;
    emptied.0[LINES].2.clear();
    load(&emptied);
    assert!(findings(project, "--task db-invoice-lines", 1).contains(&"db-invoice-lines row-count".to_owned()));

    load(&Shop::new(600).with(CUSTOMERS, 1, "Cy Stork").with(LINES, 2, "19.99"));
    assert_eq!(findings(project, "--tag suggested", 0), [""; 0]);
}

fn drafts_catch_five_faults_and_allow_growth(engine: Engine) {
    let (project, database) = engine.project("");
    five_faults(&project, |shop| shop.fill(&database));
}

fn folder() -> Project {
    let project = Project::new();
    project.define("Resource", "db", "{type: files, path: data}");
    project
}

#[test]
fn drafts_for_files_catch_five_faults_and_allow_growth() {
    let project = folder();
    five_faults(&project, |shop| shop.export(&project));
}

fn rules(project: &Project, table: &str) -> Vec<Json> {
    project.json(&format!("suggest db {table}")).exits(0).json()["drafts"][0]["spec"]["checks"]
        .as_array()
        .unwrap()
        .clone()
}

fn declared_keys_are_used_whatever_their_names(engine: Engine) {
    let (project, _database) = engine.project(
        "CREATE TABLE kunde (kennung INTEGER NOT NULL PRIMARY KEY);
         CREATE TABLE beleg (lauf INTEGER NOT NULL PRIMARY KEY, zeichen VARCHAR(9) NOT NULL UNIQUE, notiz VARCHAR(9),
           an INTEGER, FOREIGN KEY (an) REFERENCES kunde (kennung));
         INSERT INTO kunde VALUES (1); INSERT INTO beleg VALUES (1, 'a', 'b', 1)",
    );
    let wanted = [
        json!({"type": "ROW_COUNT", "compareType": "GE", "expected": 1}),
        json!({"type": "SCHEMA", "columns": ["lauf", "zeichen", "notiz", "an"]}),
        json!({"type": "UNIQUE", "columns": ["lauf"]}),
        json!({"type": "UNIQUE", "columns": ["zeichen"]}),
        json!({"type": "REFERENCES", "column": "an", "to": {"table": "kunde", "column": "kennung"}}),
        json!({"type": "NOT_NULL", "column": "lauf"}),
        json!({"type": "NOT_NULL", "column": "zeichen"}),
    ];
    let found = rules(&project, "beleg");
    match engine {
        // It knows of no keys, and these names give none away.
        Engine::Trino => assert!(found.starts_with(&wanted[..2]) && !found.iter().any(|it| wanted[2..5].contains(it))),
        _ => assert_eq!(found, wanted),
    }
}

fn odd_names_and_empty_tables_give_valid_drafts(engine: Engine) {
    let (project, _database) = engine.project(
        "CREATE TABLE \"a.b: #c\" (\"select\" INTEGER, \"a b\" INTEGER, \"a-b\" INTEGER, \"it's \"\"é\"\"\" INTEGER,
           \"x\n- y\" INTEGER, \"${v}\" INTEGER, \"null\" VARCHAR(9), \"2024\" DATE);
         INSERT INTO \"a.b: #c\" VALUES (1, 2, 3, 4, 5, 6, NULL, '2024-03-01');
         CREATE TABLE \"注文\" (id INTEGER NOT NULL PRIMARY KEY); CREATE TABLE \"顧客\" (note VARCHAR(9));
         CREATE TABLE \"${run.date}\" (id INTEGER); CREATE VIEW db AS SELECT \"select\" + 1 AS n FROM \"a.b: #c\"",
    );
    let yaml = adopt(&project);
    assert_eq!(yaml.matches("kind: TableCheck").count(), 4, "{yaml}");
    assert_eq!(yaml.matches("type: NOT_NULL").count(), 9, "{yaml}");
    assert!(yaml.contains("{type: UNIQUE, columns: [id], allowEmpty: true}") && !yaml.contains("Left out"), "{yaml}");
    // Asked again, it takes names that are still free.
    project.write("again.yaml", project.tallyline("suggest db").exits(0).says("${run.date}\"` is left out").stdout);
    project.tallyline("validate").exits(0);
}

fn a_wide_table_takes_few_scans(engine: Engine) {
    // Trino compiles each query, which at that width takes minutes.
    let width = if engine == Engine::Trino { 20 } else { 700 };
    let columns = (0..width).map(|number| format!("c{number} SMALLINT")).join(", ");
    let (project, _database) = engine
        .project(&format!("CREATE TABLE wide ({columns}); INSERT INTO wide VALUES ({})", vec!["1"; width].join(", ")));
    let output = project.tallyline("suggest db --show-sql").exits(0);
    let scans = output.stderr.lines().filter(|line| line.contains("wide")).count();
    assert!(if engine == Engine::Trino { scans == 2 } else { (3..=12).contains(&scans) }, "{scans} scans");
    assert_eq!(adopt(&project).matches("\n    - {type: ").count(), 2 + 2 * width);
}

#[test]
fn a_rule_that_should_hold_and_does_not_is_shown_without_its_data() {
    let project = folder();
    Shop::new(60).with(LINES, 1, "987654").with(LINES, 0, "1").with(CUSTOMERS, 2, "nobody").export(&project);
    project.write("data/links.csv", "invoice_id,customer_id\n1,1\n1,2\n2,1\n");
    project.write("data/visits.csv", "invoice_id,customer_id\n1,1\n1,1\n");
    let yaml = adopt(&project);
    let left_out = "# Left out, since it fails on 1 row today:\n    # - {type: ";
    assert!(yaml.contains(&format!("{left_out}UNIQUE, columns: [id]}}")), "{yaml}");
    assert!(yaml.contains(&format!("{left_out}REFERENCES, column: invoice_id")), "{yaml}");
    assert_eq!(yaml.matches("columns: [invoice_id, customer_id]}").count(), 3, "{yaml}");
    assert!(yaml.matches("Left out").count() == 2 && !yaml.contains("987654") && !yaml.contains("PATTERN"), "{yaml}");
}

#[test]
fn a_table_that_cannot_be_read_is_passed_over_unless_it_was_named() {
    let project = folder();
    project.write("data/notes.md", "");
    project.tallyline("suggest db").exits(2).says("has no table");
    project.write("data/broken.parquet", "no");
    project.tallyline("suggest db").exits(3).says("no table could be read");
    project.write("data/orders.csv", "id\n1\n");
    let found = project.json("suggest db").exits(0).says("`broken` is left out").json();
    assert!(found["skipped"]["broken"].is_string() && found["drafts"][0]["metadata"]["name"] == "db-orders");
    assert_eq!(project.tallyline("suggest db orders broken").exits(3).stdout, "");
    project.tallyline("suggest db ordrs").exits(2).says("did you mean `orders`?");
    project.tallyline("suggest shop").exits(2).says("there is no Resource `shop`; did you mean `db`?");
}

#[test]
fn a_table_that_takes_too_long_is_passed_over() {
    let (project, _database) = Engine::Sqlite.project(
        "CREATE VIEW endless AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n",
    );
    project
        .tallyline("suggest db --timeout 1")
        .exits(3)
        .says("`endless`: a query was stopped after 1 s: raise `--timeout`");
}
