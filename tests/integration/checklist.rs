//! What a Checklist finds, in values and in lists.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Decimal128Array, Float32Array, Int32Array, RecordBatch, StringArray};
use datafusion::parquet::arrow::ArrowWriter;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::support::{Database, Engine, Output, Project};

on_every_engine!(
    an_absent_row_differs_from_a_row_of_nulls,
    an_empty_side_leaves_every_row_unmatched,
    a_failed_query_is_a_fault_and_spoils_only_its_check,
    a_table_is_held_against_its_export,
    live_validation_finds_wrong_names,
);

pub fn run(spec: &str) -> Output {
    Project::new().run_task("Checklist", spec)
}

/// Asserts the counts of `t`: paired, differing, left only, right only, repeated keys and blank keys.
#[track_caller]
pub fn counts(output: Output, wanted: [u64; 6]) -> Output {
    let run = output.run("t");
    let names = ["paired", "differing", "leftOnly", "rightOnly", "duplicateKeys", "blankKeys"];
    assert_eq!(json!(names.map(|name| &run["rows"][name])), json!(wanted), "{run:#}");
    output
}

/// Each finding, as "ROW KIND".
pub fn findings(holder: &Json) -> Vec<String> {
    let line = |it: &Json| format!("{} {}", it["row"].as_str().unwrap(), it["kind"].as_str().unwrap());
    holder["findings"].as_array().unwrap().iter().map(line).collect()
}

fn inline(left: &str, right: &str, rest: &str) -> String {
    format!("lists: {{left: {{records: [{left}]}}, right: {{records: [{right}]}}, keys: [k], {rest}}}\n")
}

#[test]
fn each_operator_suits_its_types() {
    let cases = [
        ("2.50", "2.5", "compareType: EQ", "match"),
        ("a", "A", "compareType: NE", "match"),
        ("'10'", "'9'", "compareType: GT", "match"),
        ("2031-01-02", "2031-01-01T23:00:00-02:00", "compareType: GE", "discrepancy"),
        ("1", "1", "compareType: LT", "discrepancy"),
        ("1", "1", "compareType: LE", "match"),
        ("pear", "apple", "compareType: GT", "unable"),
        ("true", "false", "compareType: GT", "unable"),
        ("harbour", "rbo", "compareType: CONTAINS", "match"),
        ("harbour", "Har", "compareType: STARTS_WITH", "discrepancy"),
        ("harbour", "our", "compareType: ENDS_WITH", "match"),
        ("A-17", "'^[A-Z]-\\d+$'", "compareType: MATCHES", "match"),
        ("123", "2", "compareType: CONTAINS", "unable"),
        ("202", "200", "tolerance: 1%", "match"),
        ("202.01", "200", "tolerance: 1%", "discrepancy"),
        ("2031-01-03", "2031-01-01", "tolerance: 1d", "discrepancy"),
        ("x", "x", "tolerance: 1", "unable"),
        ("3", "4", "script: 'observed + 1 === expected'", "match"),
        ("3", "4", "script: 'if (observed > 1) { return false } return true'", "discrepancy"),
        ("3", "4", "script: 'throw new Error(observed)'", "error"),
        ("3", "4", "script: '\"true\"'", "error"),
        ("3", "4", "script: 'for (;;);'", "error"),
    ];
    let checks = cases.iter().enumerate().map(|(index, (observed, expected, how, _))| {
        format!("\n- {{name: c{index}, observed: {{value: {observed}}}, expected: {{value: {expected}}}, {how}}}")
    });
    let run = run(&format!("checks:{}", checks.format(""))).exits(1).run("t");
    for (case, check) in cases.iter().zip_eq(run["checks"].as_array().unwrap()) {
        assert_eq!((&check["outcome"], &check["fault"]), (&json!(case.3), &Json::Null), "{case:?}: {check}");
    }
    assert_eq!((&run["state"], &run["port"], &run["rows"]), (&json!("succeeded"), &json!("rejected"), &Json::Null));
}

fn a_failed_query_is_a_fault_and_spoils_only_its_check(engine: Engine) {
    let spec = "
variables: {n: 7}
review: {}
checks:
- {name: broken, observed: {resourceId: db, sql: SELECT x FROM nowhere}, expected: {value: 1}}
- {name: sum, observed: {resourceId: db, sql: 'SELECT ${n} + 1 - 1'}, expected: {value: '${n}'}}
- {name: nulls, observed: &none {resourceId: db, sql: SELECT NULL}, expected: *none}
- {name: allowed, observed: *none, expected: *none, bothMissing: MATCH}
- {name: half, observed: *none, expected: {value: 1}, bothMissing: MATCH, script: 'true'}";
    let wanted = ["broken error null", "sum match 7", "nulls unable null", "allowed match null", "half unable null"];
    let run = engine.project("").0.run_task("Checklist", spec).exits(3).gives(&wanted).run("t");
    assert_eq!((&run["state"], &run["verdict"], &run["port"]), (&json!("failed"), &json!("failed"), &Json::Null));
}

#[test]
fn keys_are_paired_by_their_settings_and_faults_in_them_are_findings() {
    let left = "{k: ' Ünï', v: 1}, {k: b, v: 2}, {k: '  ', v: 3}, {k: x, v: 4}, {k: X, v: 5}, {k: l, v: 6}";
    let right = "{k: üNÏ, v: 1}, {k: b, v: 0}, {v: 3}, {k: x, v: 0}, {k: r, v: 6}, {k: y}, {k: y}, {k: y}";
    let output = counts(run(&inline(left, right, "compareAll: true")).exits(1), [2, 1, 1, 1, 2, 2]);
    let wanted = ["b differing", "l left_only", "r right_only", "x duplicate_key", "y duplicate_key"];
    assert_eq!(findings(&output.run("t")), [&["(blank) blank_key"; 2][..], &wanted].concat());
    let exact = "compareAll: true, keySettings: {ignoreCase: false, trimSpaces: false}";
    counts(run(&inline(left, right, exact)), [2, 2, 3, 2, 1, 2]);
}

#[test]
fn a_key_is_a_number_or_a_time_if_either_side_says_so() {
    counts(
        run(&inline("{k: 7}, {k: 1.50}, {k: 100}", "{k: '007'}, {k: '1.5'}, {k: '1e2'}", "compareAll: true")).exits(0),
        [3, 0, 0, 0, 0, 0],
    );
    counts(run(&inline("{k: '7'}", "{k: '007'}", "compareAll: true")).exits(1), [0, 0, 1, 1, 0, 0]);
    let (project, _database) = Engine::Sqlite.project("CREATE TABLE a (k DATE); INSERT INTO a VALUES ('2031-03-01')");
    let spec = "lists: {left: {resourceId: db, table: a}, right: {records: [{k: '2031-03-01T01:00+01:00'}]}, keys: [k], compareAll: true}";
    counts(project.run_task("Checklist", spec).exits(0), [1, 0, 0, 0, 0, 0]);
}

#[test]
fn the_parts_of_a_key_stay_apart() {
    let spec =
        inline("{k: 'a,b', j: c}, {k: a, j: null}", "{k: a, j: 'b,c'}", "compareAll: true").replace("[k]", "[k, j]");
    let run = run(&spec).exits(1).run("t");
    assert_eq!(findings(&run), ["a,(blank) blank_key", "a,\"b,c\" right_only", "\"a,b\",c left_only"]);
}

#[test]
fn unmatched_rows_may_be_notes_and_repeated_keys_may_fail_the_run() {
    let noted = counts(
        run(&inline("{k: 1}, {k: 2}", "{k: 2}, {k: 3}", "compareAll: true, unmatched: NOTE")),
        [1, 0, 1, 1, 0, 0],
    );
    assert_eq!(noted.exits(0).run("t")["port"], "approved");
    run(&inline("{k: 1}, {k: ''}", "{k: 1}", "compareAll: true, unmatched: NOTE")).exits(1);
    run(&inline("{k: 1}", "{k: 2}", "compareAll: true, unmatched: NOTE")).exits(1).says("nothing was compared");
    run(&inline("{k: 1}", "{k: 2}", "compareAll: true, unmatched: NOTE, allowEmpty: true")).exits(0);
    let failed = run(&inline("{k: 1}", "{k: 1}, {k: 1.0}", "compareAll: true, duplicates: FAIL")).exits(3);
    assert_eq!(failed.says("1 repeated key").run("t")["state"], "failed");
    let warned = run(&inline("{k: 1}", "{k: 2}", "compareAll: true, level: WARN")).exits(0).run("t");
    assert_eq!((&warned["verdict"], &warned["port"]), (&json!("warned"), &json!("rejected")));
}

#[test]
fn a_column_that_one_side_lacks_is_a_finding_unless_it_is_ignored() {
    let (left, right) = ("{k: 1, Net: 1, tax: 2}", "{k: 1, net: 1, vat: 2}");
    let output = run(&inline(left, right, "compareAll: true")).exits(1).says("the left list has no column `vat`");
    assert_eq!(findings(&output.run("t")), ["(tax) missing_column", "(vat) missing_column"]);
    run(&inline(left, right, "compareAll: true, ignoreColumns: [tax, VAT]")).exits(0);
    let check = "checks: [{name: tax, observed: {column: tax}, expected: {column: vat}}]";
    run(&(inline(left, right, "compareAll: true") + check)).exits(0).gives(&[
        "lists.keys match 0",
        "tax match 0",
        "Net match 0",
    ]);
    run(&(inline(left, left, "") + check)).exits(3).says("in the right list");
}

#[test]
fn two_empty_lists_prove_nothing() {
    run(&inline("", "", "compareAll: true")).exits(1).gives(&["lists.keys unable 0"]);
    run(&inline("", "", "compareAll: true, allowEmpty: true")).exits(0);
}

#[test]
fn a_check_of_lists_has_its_worst_outcome() {
    let lists =
        inline("{k: 1, v: 1}, {k: 2, v: null}, {k: 3, v: 3}", "{k: 1, v: 2}, {k: 2, v: null}, {k: 3, v: 3}", "");
    let checks = "checks:
- {name: plain, observed: &v {column: v}, expected: *v}
- {name: near, observed: *v, expected: *v, tolerance: 1}
- {name: lenient, observed: *v, expected: *v, tolerance: 1, bothMissing: MATCH}
- {name: script, observed: *v, expected: *v, script: 'observed === 3 ? nothing : false'}";
    let wanted = ["lists.keys match 0", "plain discrepancy 2", "near unable 1", "lenient match 0", "script error 3"];
    counts(run(&(lists + checks)).exits(1).gives(&wanted), [3, 3, 0, 0, 0, 0]);
}

#[test]
fn a_script_that_hangs_on_every_row_fails_the_run() {
    let rows = (0..500).map(|key| format!("{{k: {key}}}")).join(", ");
    let check = "checks: [{name: stuck, observed: {column: k}, expected: {column: k}, script: 'while (true);'}]";
    run(&(inline(&rows, &rows, "") + check)).exits(3).says("time limit on 5 rows");
}

const TABLES: &str = "lists: {left: {resourceId: db, table: a}, right: {resourceId: db, sql: SELECT * FROM b}, keys: [k], compareAll: true}";

fn an_absent_row_differs_from_a_row_of_nulls(engine: Engine) {
    let sql = "CREATE TABLE a (k INT, v TEXT); INSERT INTO a VALUES (1, NULL), (2, NULL), (3, ''), (10, NULL); \
               CREATE TABLE b (v TEXT, k INT); INSERT INTO b VALUES (NULL, 3), (NULL, 2), ('x', 10)";
    let output = counts(engine.project(sql).0.run_task("Checklist", TABLES).exits(1), [3, 2, 1, 0, 0, 0]);
    assert_eq!(findings(&output.run("t")), ["1 left_only", "3 differing", "10 differing"]);
}

fn an_empty_side_leaves_every_row_unmatched(engine: Engine) {
    let sql =
        "CREATE TABLE a (k INT, v INT); CREATE TABLE b (k INT, w INT); INSERT INTO a VALUES (1, 1), (2, 2), (3, 3)";
    counts(engine.project(sql).0.run_task("Checklist", TABLES).exits(1), [0, 0, 3, 0, 0, 0]).says("no column `w`");
}

fn live_validation_finds_wrong_names(engine: Engine) {
    let (project, _database) = engine.project("CREATE TABLE a (k INT, total INT); CREATE TABLE b (k INT)");
    project.define("Checklist", "t", TABLES);
    project.tallyline("validate --live").exits(0);
    project.define(
        "Checklist",
        "t",
        &format!("{TABLES}\nchecks: [{{name: c, observed: {{column: totl}}, expected: {{column: k}}}}]"),
    );
    project.tallyline("validate --live").exits(2).says("did you mean `total`").says("t.yaml:6");
    project.define("Checklist", "t", &TABLES.replace("FROM b", "FROM missing_list"));
    project.define(
        "Checklist",
        "u",
        "checks: [{name: c, observed: {value: 1}, expected: {resourceId: db, sql: SELECT lost FROM a}}]",
    );
    project.tallyline("validate --live").exits(2).says("t.yaml:5").says("u.yaml:5");
}

#[test]
#[ignore = "needs tests/run"]
fn engines_agree_whatever_their_types_and_order() {
    let project = Project::new();
    let _databases = [
        (
            Engine::Postgres,
            "pg",
            "CHAR(6), at TIMESTAMPTZ, n NUMERIC, ok BOOLEAN",
            "('_z', '2031-05-01 02:00+02', 0.10, true), ('é', NULL, 12000, false)",
        ),
        (
            Engine::MySql,
            "my",
            "VARCHAR(6), at DATETIME, n FLOAT, ok TINYINT(1)",
            "('é', NULL, 12000, 0), ('_z', '2031-05-01', 0.1, 1)",
        ),
        (
            Engine::Sqlite,
            "lite",
            "TEXT, at DATE, n NUMERIC, ok BOOLEAN",
            "('_Z', '2031-05-01', 0.1, TRUE), ('É', NULL, 12000, 0)",
        ),
    ]
    .map(|(engine, name, types, rows)| {
        Database::create(engine, &project, name, &format!("CREATE TABLE t (k {types}); INSERT INTO t VALUES {rows}"))
    });
    for (left, right) in [("pg", "my"), ("my", "lite"), ("lite", "pg")] {
        let spec = format!(
            "lists: {{left: {{resourceId: {left}, table: t}}, right: {{resourceId: {right}, table: t}}, keys: [k], compareAll: true}}"
        );
        counts(project.run_task("Checklist", &spec), [2, 0, 0, 0, 0, 0]).exits(0);
    }
}

#[test]
fn a_number_whose_decimal_mark_is_in_doubt_is_compared_with_nothing() {
    let project = Project::new();
    project.write("a.csv", "k;n\n1;1.000\n2;2.000\n");
    let list = |side: &str| {
        let ones = "{records: [{k: 1, n: 1}, {k: 2, n: 2}]}";
        format!("lists: {{left: {{resourceId: db, {side}}}, right: {ones}, keys: [k], compareAll: true}}")
    };
    let value = "resourceId: db\nchecks: [{name: c, sql: 'SELECT n, k FROM a WHERE k = 1', expected: 1}]";
    let tasks =
        [("Checklist", list("table: a")), ("Checklist", list("sql: SELECT * FROM a")), ("DataCheck", value.to_owned())];
    for (settings, code) in
        [("{}", 3), ("{a: {path: a.csv, decimal: ','}}", 1), ("{a: {path: a.csv, decimal: '.'}}", 0)]
    {
        project.define("Resource", "db", &format!("{{type: files, path: ., tables: {settings}}}"));
        for (kind, spec) in &tasks {
            let output = project.run_task(kind, spec).exits(code);
            assert_eq!(output.stdout.contains("set `decimal`"), code == 3, "{output:?}");
        }
    }
    project.write("a.csv", "k;n\n1;1.000\n2;N/A\n");
    for settings in ["{}", "{a: {path: a.csv, decimal: ','}}"] {
        project.define("Resource", "db", &format!("{{type: files, path: ., tables: {settings}}}"));
        tasks.iter().for_each(|(kind, spec)| drop(project.run_task(kind, spec).exits(3).says("nullValues")));
    }
}

fn a_table_is_held_against_its_export(engine: Engine) {
    let sql = "CREATE TABLE a (k INT, net DECIMAL(8, 3), due DATE, memo TEXT); \
               INSERT INTO a VALUES (7, 2.5, '2031-02-01', ''), (8, 4, NULL, NULL), (9, 0.001, '2031-02-03', 'x, y')";
    let (project, _database) = engine.project(sql);
    project.define("Resource", "exports", "{type: files, path: .}");
    let compare = |csv: &str, right: &str| {
        project.write("a.csv", format!("Memo,K,Net,Due\n,007,2.50,2031-02-01\n{csv}"));
        let sides = format!("left: {{resourceId: db, table: a}}, right: {{resourceId: exports, {right}}}");
        project.run_task("Checklist", &format!("lists: {{{sides}, keys: [k], compareAll: true}}"))
    };
    let same = "\"x, y\",009,0.001,2031-02-03\n,008,4,\n";
    counts(compare(same, "table: a.csv"), [3, 0, 0, 0, 0, 0]).exits(0);
    counts(compare(same, "sql: SELECT * FROM \"a.csv\" WHERE net < 3"), [2, 0, 1, 0, 0, 0]);
    counts(compare(same, "sql: SELECT k FROM \"a.csv\" WHERE net < 0"), [0, 0, 3, 0, 0, 0]).says("no column `net`");
    counts(compare("\"x, y\",009,0.0011,2031-02-03\n-,008,4,\n", "table: a.csv"), [3, 2, 0, 0, 0, 0]).exits(1);
    counts(compare(&same.replace(",4,", ",N/A,"), "table: a.csv"), [3, 1, 0, 0, 0, 0])
        .says("line 4")
        .says("nullValues");
    compare(",008\n\"", "table: a.csv").exits(3);
}

fn write_parquet<const N: usize>(project: &Project, name: &str, columns: [(&str, ArrayRef); N]) {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let file = std::fs::File::create(project.path(name)).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), None).unwrap();
    writer.write(&batch).and_then(|()| writer.close()).unwrap();
}

#[test]
fn parquet_decimals_of_any_width_are_compared_to_the_cent() {
    let project = Project::new();
    project.define("Resource", "exports", "{type: files, path: .}");
    // Each width is stored in another way, and the last row of each file is its own.
    for digits in [9, 15, 18, 30] {
        let cents = (-15_000..15_000).chain([digits.into()]);
        let cents = Decimal128Array::from_iter_values(cents).with_precision_and_scale(digits, 2).unwrap();
        let keys = Int32Array::from_iter_values(0..30_001);
        write_parquet(&project, &format!("d{digits}.parquet"), [("k", Arc::new(keys)), ("v", Arc::new(cents))]);
    }
    for other in ["d9", "d18", "d30"] {
        let sides =
            format!("left: {{resourceId: exports, table: d15}}, right: {{resourceId: exports, table: {other}}}");
        let output = project.run_task("Checklist", &format!("lists: {{{sides}, keys: [k], compareAll: true}}"));
        let run = counts(output.exits(1), [30_001, 1, 0, 0, 0, 0]).run("t");
        assert_eq!(run["findings"][0]["differences"][0]["observed"].to_string(), "0.15");
    }
}

#[test]
fn parquet_tells_empty_text_from_null() {
    let project = Project::new();
    let columns: [(&str, ArrayRef); 3] = [
        ("k", Arc::new(Int32Array::from(vec![1, 2, 3]))),
        ("memo", Arc::new(StringArray::from(vec![Some(""), None, None]))),
        ("share", Arc::new(Float32Array::from(vec![0.1, 0.2, f32::NAN]))),
    ];
    write_parquet(&project, "a.parquet", columns);
    project.define("Resource", "exports", "{type: files, path: .}");
    let spec = inline("", "{k: 1, share: 0.1}, {k: 2, memo: null, share: 0.2}, {k: 3, share: 0}", "compareAll: true");
    let output = project.run_task("Checklist", &spec.replace("records: []", "resourceId: exports, table: a"));
    output.exits(1).gives(&["lists.keys match 0", "memo discrepancy 1", "share unable 1"]);
}

#[test]
fn the_results_file_has_a_line_for_each_item() {
    let project = Project::new();
    project.define(
        "Checklist",
        "t",
        &inline("{k: 10, v: '=1'}, {k: 9, v: a}, {k: 2, v: b}", "{k: 9, v: a}, {k: 10, v: c}", "compareAll: true"),
    );
    project.tallyline("run --results out").exits(1).says("2 paired, 1 differing, 1 left only").says("OBSERVED");
    let wanted = "k,result,v observed,v expected,v outcome,message\n\
        2,left_only,b,,,only the left list has this key\n\
        9,match,a,a,match,\n\
        10,differing,'=1,c,discrepancy,\"v: found \"\"=1\"\", expected \"\"c\"\"\"\n";
    assert_eq!(project.read("out/t.csv"), wanted);
    project.commit();
    project.tallyline("apply").exits(0);
    project.tallyline("trigger").exits(1);
    project.tallyline("show 1 --results stored.csv").exits(0).says("every compared item");
    assert_eq!(project.read("stored.csv"), wanted);
}

#[test]
fn a_template_and_variables_serve_a_checklist() {
    let (project, _database) = Engine::Sqlite.project("CREATE TABLE a (id INT); INSERT INTO a VALUES (1), (2), (3)");
    let left = "{resourceId: db, table: a, filter: 'id <= ${last}'}";
    let properties = format!("{{lists: {{left: {left}, keys: ['${{param.key}}'], compareAll: true}}}}");
    project.define(
        "Template",
        "copy",
        &format!("{{kind: Checklist, parameters: {{key: }}, properties: {properties}}}"),
    );
    let spec = "{template: copy, with: {key: id}, variables: {last: 2}, lists: {right: {records: [{id: 1}, {id: 2}]}}}";
    project.run_task("Checklist", spec).exits(0);
    counts(project.json("run --var last=3").exits(1), [2, 0, 1, 0, 0, 0]);
}

#[test]
fn validation_refuses_what_could_not_work() {
    let values =
        |rest: &str| format!("checks: [{{name: c, observed: {{value: 1}}, expected: {{value: '('}}, {rest}}}]");
    let many =
        (0..21).map(|index| format!("{{name: c{index}, observed: {{column: k}}, expected: {{column: k}}}}")).join(", ");
    let rows = |count: usize| (0..count).map(|key| format!("{{k: {key}, a: 1, b: 2, c: 3}}")).join(", ");
    for (spec, message) in [
        (values("script: 'observed ==='"), "not valid JavaScript"),
        (values("script: 'true', tolerance: 1"), "decides alone"),
        (values("compareType: MATCHES"), "not a regular expression"),
        (values("compareType: GT, tolerance: 1"), "`compareType: EQ` alone"),
        (values("").replace("value: 1", "column: a"), "without `lists`"),
        (inline("", "", "") + &values(""), "with `lists`"),
        (inline("", "", ""), "needs `checks`"),
        (inline("", "", "") + &format!("checks: [{many}]"), "at most 20"),
        (inline("", "", "compareAll: true").replacen("records: []", "table: a", 1), "a list is"),
        (inline(&rows(10_001), "", "compareAll: true"), "at most 10,000 rows"),
        (TABLES.replace("SELECT * FROM", "DELETE FROM"), "only reads"),
    ] {
        Engine::Sqlite.project("").0.run_task("Checklist", &spec).exits(2).says(message);
    }
    run(&inline(&rows(10_000), &rows(10_000), "compareAll: true")).exits(0);
}
