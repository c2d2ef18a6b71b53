//! Any value and any name, as a dialect spells it, comes back from the engine as it was, and is one token to the gate.

use fastrand::Rng;
use itertools::Itertools;
use jiff::civil::Date;
use tallyline::sql::TableName;
use tallyline::sql::gate::{Role, admit};
use tallyline::value::{Comparer, Moment, Value};

use crate::catalog::open;
use crate::support::{Engine, Project, block_on};

on_every_engine!(literals_come_back_as_they_were, names_come_back_as_they_were);

const AWKWARD: &[&str] = &[
    "'", "''", "\"", "\\", "\\'", "`", "--", "/*", "*/", ";", " OR 1=1 ", "$$", "$1", "${x}", "?", "%", "_", "\n",
    "\r", "\t", "é", "ß", "#", "x", "[", "]", ":a", "@b", ".", " ", "E'", "U&", "\\u0041", "select", "0", "\u{1a}",
    "’",
];

#[test]
fn literals_come_back_from_files_as_they_were() {
    let project = Project::new();
    project.define("Resource", "db", "type: files\npath: .");
    assert_literals_come_back(&project, None);
}

#[test]
fn the_names_in_a_file_come_back_as_they_were() {
    let project = Project::new();
    project.define("Resource", "db", "type: files\npath: .");
    let names = random_names(&mut Rng::with_seed(8), 60);
    let row: serde_json::Map<_, _> = names.iter().cloned().zip((0..).map(Into::into)).collect();
    project.write("t.jsonl", serde_json::to_string(&row).unwrap());
    assert_names_come_back(&project, "t", &names);
}

fn literals_come_back_as_they_were(engine: Engine) {
    assert_literals_come_back(&engine.project("").0, Some(engine));
}

fn random_text(random: &mut Rng, more: &[&str]) -> String {
    (0..random.usize(..7)).map(|_| *random.choice(AWKWARD.iter().chain(more).collect_vec()).unwrap()).collect()
}

/// A value that the engine has a type for.
fn random_value(random: &mut Rng, engine: Option<Engine>) -> Value {
    let digits = |random: &mut Rng, most| (0..random.usize(1..=most)).map(|_| random.digit(10)).collect::<String>();
    // SQLite has only floats for what is no integer, and PostgreSQL's text has no NUL.
    let (whole, fraction) = if engine == Some(Engine::Sqlite) { (8, 7) } else { (24, 14) };
    let more: &[&str] = if engine == Some(Engine::Postgres) { &["😀"] } else { &["😀", "\0"] };
    let sign = ["", "-"][random.usize(..2)];
    match random.u8(..12) {
        0 => [Value::Null, Value::Boolean(true), Value::Boolean(false)][random.usize(..3)].clone(),
        1 => Value::integer([i64::MIN, i64::MAX, 0, -1, random.i64(..)][random.usize(..5)]),
        2 => Value::Number(format!("{sign}{}", digits(random, whole)).parse().unwrap()),
        3 => Value::Number(format!("{sign}{}.{}", digits(random, whole), digits(random, fraction)).parse().unwrap()),
        4 => Value::Float(f64::from(random.i32(..)) / f64::from(1 << random.u8(..12))),
        5 => Value::Date(Date::new(random.i16(1000..=9999), random.i8(1..=12), random.i8(1..=28)).unwrap()),
        // Microseconds from 1970 to 2200.
        6 => Value::Timestamp(Moment(i128::from(random.i64(0..7_258_000_000_000_000)) * 1000)),
        7 => Value::Bytes((0..random.usize(..5)).map(|_| random.u8(..)).collect()),
        _ => Value::Text(random_text(random, more)),
    }
}

fn assert_literals_come_back(project: &Project, engine: Option<Engine>) {
    project.edit("db.yaml", "type:", "timezone: Asia/Kolkata\n  type:");
    let (datastore, limits) = open(project);
    let (dialect, zone) = (datastore.dialect(), datastore.resource.zone());
    let comparer = Comparer { allows_float_noise: false, ..Comparer::single_value(zone) };
    for seed in 0..8 {
        let mut random = Rng::with_seed(seed);
        let values: Vec<Value> = (0..100).map(|_| random_value(&mut random, engine)).collect();
        let literals: Vec<String> = values.iter().map(|value| dialect.literal(value, zone)).collect();
        let columns = literals.iter().enumerate().map(|(index, literal)| format!("{literal} AS c{index}"));
        let sql = format!("SELECT {}", columns.format(", "));
        assert_eq!(admit(&sql, Role::Query, dialect), Ok(()), "{sql}");
        let found = block_on(datastore.first_rows(&sql, &limits, 2)).unwrap_or_else(|error| panic!("{error}: {sql}"));
        for ((value, literal), found) in values.iter().zip(&literals).zip_eq(found.rows.concat()) {
            // Engines without booleans give 0 and 1, and a float comes back as its decimal.
            let has_kept_type = value.value_type() == found.value_type() || matches!(value, Value::Boolean(_));
            let is_same = *value == found || comparer.order(&found, value).is_ok_and(|order| order.is_eq());
            assert!(has_kept_type && is_same, "seed {seed}: {literal} gave {found:?}, not {value:?}");
        }
    }
}

/// Each starts with a letter and ends in its number, since engines refuse or trim spaces there.
fn random_names(random: &mut Rng, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("n{}{number:02}", random_text(random, &[]).to_lowercase())).collect()
}

fn names_come_back_as_they_were(engine: Engine) {
    let (project, database) = engine.project("");
    let mut random = Rng::with_seed(5);
    let standard = |name: &String| format!("\"{}\"", name.replace('"', "\"\""));
    for table in random_names(&mut random, 6) {
        let columns = random_names(&mut random, 40);
        database.execute(&format!(
            "CREATE TABLE {0} ({1}); INSERT INTO {0} VALUES ({2})",
            standard(&table),
            columns.iter().map(|name| format!("{} INT", standard(name))).format(", "),
            (0..columns.len()).format(", ")
        ));
        assert_names_come_back(&project, &TableName { catalog: None, schema: None, name: table }.spelt(), &columns);
    }
}

/// The table has one row, in which each column holds its own position.
fn assert_names_come_back(project: &Project, table: &str, columns: &[String]) {
    let (datastore, limits) = open(project);
    let table = block_on(datastore.table(table, &limits)).unwrap();
    assert_eq!(table.columns.iter().map(|column| &column.name).collect_vec(), columns.iter().collect_vec());
    let dialect = datastore.dialect();
    let sql = format!("SELECT {} FROM {}", columns.iter().map(|name| dialect.quote(name)).format(", "), table.sql);
    assert_eq!(admit(&sql, Role::Query, dialect), Ok(()), "{sql}");
    let found = block_on(datastore.first_rows(&sql, &limits, 2)).unwrap_or_else(|error| panic!("{error}: {sql}"));
    assert_eq!(found.columns, columns);
    assert_eq!(found.rows, [(0..columns.len() as u64).map(Value::integer).collect_vec()]);
}
