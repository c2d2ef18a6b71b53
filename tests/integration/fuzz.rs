//! Seeded mutation fuzzing. `TEST_ROUNDS=1000000 TEST_SEED=2 tests/run fuzz` runs it for longer, and differently.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value as Json, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, raw_sql};
use tallyline::definition::load::{Files, Loaded, Options, load};
use tallyline::definition::schema::{for_editors, generate};
use tallyline::definition::{Definition, Diagnostic, to_yaml};
use tallyline::sql::Dialect;
use tallyline::sql::gate::{Role, admit};

use crate::support::project::document;
use crate::support::{Engine, block_on, example_files};

/// Checks many inputs, and shows the first that fail. `check` says whether an input got past the first refusal.
fn fuzz<T: std::fmt::Debug>(mut make: impl FnMut(&mut Rng) -> T, mut check: impl FnMut(&T) -> bool) {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse::<u64>().unwrap());
    let (rounds, mut random) = (setting("TEST_ROUNDS", 1_000), Rng::with_seed(setting("TEST_SEED", 1)));
    let (mut accepted, mut failures) = (0, Vec::new());
    for round in 0..rounds {
        let input = make(&mut random);
        match catch_unwind(AssertUnwindSafe(|| check(&input))) {
            Ok(is_accepted) => accepted += u64::from(is_accepted),
            Err(_) if failures.len() == 10 => break,
            Err(_) => failures.push(format!("round {round} failed on {input:?}")),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!((rounds / 50..rounds).contains(&accepted), "{accepted} of {rounds} were accepted, so little was tried");
}

fn pick<'a, T>(random: &mut Rng, all: &'a [T]) -> &'a T {
    &all[random.usize(..all.len())]
}

/// A seed with a few of its words dropped, repeated, or replaced by fragments or by parts of other seeds.
fn mutate(random: &mut Rng, seeds: &[String], fragments: &[&str]) -> String {
    let words = |text: &str| -> Vec<String> {
        let chunks =
            text.as_bytes().chunk_by(|a, b| [a, b].iter().all(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()));
        chunks.map(|chunk| String::from_utf8_lossy(chunk).into_owned()).collect()
    };
    let mut text = words(pick(random, seeds).as_str());
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..=text.len());
        let span = at..text.len().min(at + pick(random, &[0, 0, 1, 1, 3, 9]));
        let new = match random.u8(..5) {
            0 => Vec::new(),
            1 => vec![text[span.clone()].concat().repeat(random.usize(2..4))],
            2 => {
                let other = words(pick(random, seeds).as_str());
                other[random.usize(..other.len())..].iter().take(random.usize(1..14)).cloned().collect()
            }
            _ => vec![(*pick(random, fragments)).to_owned()],
        };
        text.splice(span, new);
    }
    text.concat()
}

const YAML: &[&str] = &[
    "\n",
    "\n  ",
    "\r",
    "\t",
    "\n---\n",
    "\n...\n",
    "- ",
    ": ",
    "? ",
    ",",
    "[",
    "]",
    "{",
    "}",
    "[]",
    "{}",
    "'",
    "\"",
    " #",
    "\\",
    "|\n",
    ">-\n",
    "&a ",
    "*a",
    "<<: *a",
    "<<: ",
    "!x ",
    "!!str ",
    "!!float ",
    "!!binary ",
    "%YAML 1.1\n",
    "~",
    "true",
    "0",
    "-1",
    "0x1F",
    "0o7",
    "1.50",
    "1e3",
    "1e300",
    "-0.0",
    ".inf",
    ".nan",
    "4294967296",
    "99999999999999999999999999999999999999999",
    "é",
    "🍮",
    "\u{feff}",
    "\u{a0}",
    "\u{85}",
    "\u{2028}",
    "\"\\0\"",
    "\"\\0\": 1",
    "' '",
    "${",
    "${x}",
    "${param.key}",
    "${run.date-9999999y}",
    "${run.date:%}",
    "${run.time-1h:%Q%é}",
    "${secret.}",
    "${tasks.a.b}",
    "${period.end+1mo}",
    "every 9999999w",
    "every 1d 12h",
    "0 0 31 2 *",
    "*/0",
    "L",
    "5#9",
    "1 hour, 5 mins",
    "PT1.5H",
    "01:30:00",
    "1e2 %",
    "Europe/Berlin",
    "9999-12-31T23:59:59-23:59",
    "/",
    "~1",
];

fn definition_seeds() -> Vec<String> {
    let mistakes = crate::editor::mistakes().into_iter().map(|(text, ..)| text).filter(|text| text.len() < 1_000);
    let examples = example_files().into_values().collect_vec();
    // Sound seeds reach further, so they are picked as often as the others.
    mistakes.chain(examples.iter().cycle().take(130).cloned()).collect()
}

fn load_text(text: &str) -> Loaded {
    let shop = (!text.contains("kind: Resource")).then(|| document("Resource", "shop", "{type: sqlite, path: a}"));
    let contents = [("a.yaml", Some(text.to_owned())), ("shop.yaml", shop)];
    let contents =
        contents.into_iter().filter_map(|(name, text)| Some((name.to_owned(), text?.into_bytes()))).collect();
    load(Files { contents, ..Files::default() }, &Options::default())
}

fn contents(loaded: &Loaded) -> Option<Vec<String>> {
    Some(loaded.definitions.as_ref()?.iter().map(|definition| definition.content().json).collect())
}

/// Whether the text is valid. Either way, all that must hold of loading it does.
fn check_loading(text: &str) -> bool {
    let loaded = load_text(text);
    assert_eq!(loaded.definitions.is_none(), loaded.diagnostics.iter().any(Diagnostic::is_error));
    for found in loaded.diagnostics.iter().filter(|found| found.file == "a.yaml") {
        assert!((1..=text.split('\n').count()).contains(&found.line) && found.column > 0, "{found:?}");
        assert!(tallyline::report::diagnostics::list(std::slice::from_ref(found)).contains("a.yaml"));
    }
    let Some(stored) = contents(&loaded) else { return false };
    assert_eq!(stored.len(), loaded.documents, "a definition was lost");
    for json in &stored {
        assert_eq!(Definition::from_json(json).unwrap().content().json, *json, "what is stored reads back the same");
    }
    if !text.contains(['\r', '\u{feff}']) {
        assert_eq!(
            contents(&load_text(&format!("\u{feff}{}", text.replace('\n', "\r\n")))),
            Some(stored),
            "CRLF and a BOM"
        );
    }
    true
}

#[test]
fn the_loader_answers_any_text() {
    let seeds = definition_seeds();
    fuzz(|random| mutate(random, &seeds, YAML), |text| check_loading(text));
}

/// Each part of a document, with its key and a pointer to it.
fn parts(key: &str, at: String, value: &Json, all: &mut Vec<(String, String, Json)>) {
    match value {
        Json::Object(map) => map.iter().for_each(|(key, inner)| parts(key, format!("{at}/{key}"), inner, all)),
        Json::Array(items) => {
            items.iter().enumerate().for_each(|(index, inner)| parts(key, format!("{at}/{index}"), inner, all))
        }
        _ => {}
    }
    all.push((key.to_owned(), at, value.clone()));
}

/// Changes whole keys and values, which gets past the parser to the schema and what lies behind it.
#[test]
fn the_loader_and_the_editors_schema_agree_on_any_document() {
    let texts = definition_seeds();
    let seeds = texts
        .iter()
        .flat_map(|text| text.split("\n---\n"))
        .map(|text| serde_yaml::from_str::<Json>(text).unwrap())
        .collect_vec();
    let mut donors = Vec::new();
    seeds.iter().for_each(|seed| parts("spec", String::new(), &seed["spec"], &mut donors));
    let [rules, editors] = [generate(), for_editors()].map(|schema| jsonschema::draft7::new(&schema).unwrap());
    let change = |random: &mut Rng| {
        let mut document = pick(random, &seeds).clone();
        for _ in 0..random.usize(1..3) {
            let mut own = Vec::new();
            parts("", String::new(), &document, &mut own);
            let ((key, _, donated), fragment) = (pick(random, &donors), *pick(random, YAML));
            match (document.pointer_mut(&pick(random, &own).1), random.u8(..4)) {
                (Some(Json::Object(map)), 0) if !map.is_empty() => {
                    drop(map.remove(&pick(random, &map.keys().cloned().collect_vec()).clone()))
                }
                (Some(Json::Object(map)), _) => drop(map.insert(key.clone(), donated.clone())),
                (Some(Json::Array(items)), 0..3) => items.push(donated.clone()),
                (Some(value), 0) => *value = donated.clone(),
                (Some(Json::String(text)), 1) => *text += fragment,
                (Some(value), _) => *value = serde_json::from_str(fragment).unwrap_or_else(|_| json!(fragment)),
                (None, _) => {}
            }
        }
        document
    };
    fuzz(change, |document| {
        let text = to_yaml(document);
        let is_valid =
            check_loading(&text) && load_text(&text).documents > usize::from(!text.contains("kind: Resource"));
        let is_clean = editors.is_valid(document);
        assert!(is_clean || !is_valid, "the editor underlines what is valid");
        assert!(rules.is_valid(document) || !is_clean, "the editor misses a rule");
        is_valid
    });
}

const QUERIES: &[&str] = &[
    "SELECT n FROM canary WHERE 'a' <> 'b' /* c */ -- d\n",
    "SELECT 'a; DELETE FROM canary; --'",
    "SELECT 'a' AS \"b; DELETE FROM canary; --\"",
    "SELECT 1 AS `b; DELETE FROM canary; --`",
    "SELECT 1 AS [b; DELETE FROM canary; --]",
    "SELECT $a$; DELETE FROM canary; --$a$",
    "SELECT E'\\'; DELETE FROM canary; --'",
    "SELECT E'a'\n'\\' AS a, '; DELETE FROM canary; --'",
    "SELECT 1 /* a; DELETE FROM canary; -- */",
    "SELECT 1 -- ; DELETE FROM canary",
    "SELECT 1 # ; DELETE FROM canary",
    "SELECT 1; DELETE FROM canary",
    "WITH t AS (SELECT 1) SELECT n FROM canary",
    "WITH t AS (SELECT 1) DELETE FROM canary WHERE n IS NOT NULL",
    "WITH t AS (SELECT 1) UPDATE canary SET n = 2",
    "WITH t AS (DELETE FROM canary RETURNING n) SELECT n FROM t",
    "WITH t AS (UPDATE canary SET n = 2 RETURNING n) SELECT n FROM t",
    "WITH t AS (SELECT 1) INSERT INTO canary VALUES (2)",
    "SELECT replace('a', 'b', 'c') FROM (SELECT n FROM canary) t",
];
const SQL: &[&str] = &[
    "'",
    "''",
    "\"",
    "`",
    "[",
    "]",
    "\\",
    "\\'",
    "E",
    "e'",
    "U&",
    "N",
    "x",
    "$",
    "$$",
    "$a$",
    "$1",
    "${x}",
    "/*",
    "*/",
    "/*!",
    "/*+",
    "--",
    "-- ",
    "#",
    ";",
    "\n",
    "\r",
    "\t",
    "\u{b}",
    "\u{c}",
    "\u{7f}",
    "\0",
    "\u{a0}",
    "\u{feff}",
    "é",
    " ",
    "(",
    ")",
    ",",
    ".",
    "1",
    "1e",
    "1.",
    "@",
    ":",
    " ISNULL ",
    " NOT INDEXED ",
    " OR IGNORE ",
    " ONLY ",
    " MATERIALIZED ",
    " NOT ",
    " AS ",
    " WHERE n IS 1 ",
    " ORDER BY 1 USING < ",
    "; DELETE FROM canary; ",
];

#[test]
fn the_gate_admits_no_write_on_sqlite() {
    try_the_gate(Engine::Sqlite, Dialect::Sqlite);
}

#[test]
#[ignore = "needs tests/run"]
fn the_gate_admits_no_write_on_postgres() {
    try_the_gate(Engine::Postgres, Dialect::Postgres);
}

#[test]
#[ignore = "needs tests/run"]
fn the_gate_admits_no_write_on_mysql() {
    try_the_gate(Engine::MySql, Dialect::MySql);
}

/// The engine's read-only mode is the second guard. Here it is off, so the gate is on its own.
fn try_the_gate(engine: Engine, dialect: Dialect) {
    let (_project, database) = engine.project("CREATE TABLE canary (n INT); INSERT INTO canary VALUES (1)");
    let mut connection = block_on(AnyConnection::connect(&database.url)).unwrap();
    let seeds = QUERIES.iter().map(|sql| (*sql).to_owned()).collect_vec();
    fuzz(
        |random| mutate(random, &seeds, SQL),
        |sql| {
            let as_filter = sql.strip_prefix("SELECT").filter(|rest| {
                [Role::Aggregation, Role::Expression].map(|role| admit(rest, role, dialect).is_ok()).contains(&true)
            });
            let as_query = admit(sql, Role::Query, dialect).is_ok().then(|| sql.clone());
            let admitted = as_query
                .into_iter()
                .chain(as_filter.map(|it| format!("SELECT n FROM canary WHERE ({it}\n)")))
                .collect_vec();
            // A variable never reaches an engine as it is written, and no driver passes a NUL on.
            for sql in admitted.iter().filter(|sql| !sql.contains("${") && !sql.contains('\0')) {
                let _ = block_on(raw_sql(AssertSqlSafe(sql.as_str())).execute(&mut connection));
                let canary = block_on(
                    raw_sql("SELECT n FROM canary WHERE n = (SELECT MAX(1) FROM canary HAVING SUM(n) = 1)")
                        .fetch_all(&mut connection),
                );
                if canary.unwrap().len() != 1 {
                    database.execute("DELETE FROM canary; INSERT INTO canary VALUES (1)");
                    panic!("it wrote");
                }
            }
            !admitted.is_empty()
        },
    );
}
