//! Each kind of task on a folder of files.

use crate::support::{Output, Project};

fn project(files: &[(&str, &str)]) -> Project {
    let project = Project::new();
    project.define("Resource", "files", "{type: files, path: data}");
    files.iter().for_each(|(name, content)| project.write(&format!("data/{name}"), content));
    project
}

fn rules(project: &Project, table: &str, checks: &str) -> Output {
    project.run_task("TableCheck", &format!("resourceId: files\ntable: {table}\nchecks:{checks}"))
}

#[test]
fn every_rule_counts_the_rows_that_break_it() {
    let orders = "Id,Customer,Status,Zip,Total,Paid at\n1,1,open,01067,10.50,2031-07-09 12:00\n\
        2,9,Paid,1067,100.01,2031-07-09 11:00\n2,,paid,,-1,\n";
    let project = project(&[("orders.csv", orders), ("customers.jsonl", "{\"id\": 1}\n{\"id\": null}\n")]);
    let checks = "
- {name: missing, type: NOT_NULL, column: customer}
- {name: unique, type: UNIQUE, columns: [id]}
- {name: range, type: RANGE, column: total, minValue: 0, maxValue: 100}
- {name: times, type: RANGE, column: paid at, maxValue: '2031-07-09T11:30:00Z'}
- {name: values, type: ACCEPTED_VALUES, column: status, values: [open, paid]}
- {name: pattern, type: PATTERN, column: zip, pattern: '^[0-9]{5}$'}
- {name: length, type: LENGTH, column: zip, minValue: 5}
- {name: parent, type: REFERENCES, column: customer, to: {table: customers, column: id}}
- {name: text-parent, type: REFERENCES, column: status, to: {table: customers, column: id}}
- {name: expression, type: EXPRESSION, sql: total / id > 10}
- {name: rows, type: ROW_COUNT, expected: 3}
- {name: sum, type: METRIC, aggregation: SUM(total * id), expected: 208.52}";
    rules(&project, "orders", checks).exits(1).gives(&[
        "missing discrepancy 1",
        "unique discrepancy 1",
        "range discrepancy 2",
        "times discrepancy 1",
        "values discrepancy 1",
        "pattern discrepancy 1",
        "length discrepancy 1",
        "parent discrepancy 1",
        "text-parent discrepancy 3",
        "expression discrepancy 1",
        "rows match 3",
        "sum match 208.52",
    ]);
}

#[test]
fn a_pattern_and_a_length_see_a_cell_as_it_was_written() {
    let checks = "
- {name: day, type: PATTERN, column: day, pattern: '^[0-9]{4}-[0-9]{2}-[0-9]{2}$'}
- {name: code, type: PATTERN, column: code, pattern: '^[0-9]{6}$'}
- {name: length, type: LENGTH, column: code, minValue: 6}";
    let project = project(&[("t.csv", "Day,code\n2031-07-09,123456\n13/07/2031,1E5\n2031-07-10,  \n")]);
    let run = rules(&project, "t", checks).exits(1).gives(&[
        "day discrepancy 1",
        "code discrepancy 1",
        "length discrepancy 1",
    ]);
    assert!(run.stdout.contains("13/07/2031") && !run.stdout.contains("tallyline_written"), "{}", run.stdout);
}

#[test]
fn a_stray_word_spoils_only_the_checks_that_need_a_number() {
    let checks = "
- {name: most, type: METRIC, aggregation: MAX(n), compareType: LE, expected: 9}
- {name: range, type: RANGE, column: n, maxValue: 9}
- {name: filled, type: NOT_NULL, column: n}
- {name: ids, type: METRIC, aggregation: SUM(id), expected: 6}";
    rules(&project(&[("m.csv", "id,n\n1,9\n2,N/A\n3,10\n")]), "m", checks)
        .exits(3)
        .gives(&["most error null", "range error null", "filled match 0", "ids match 6"])
        .says("on line 3 of m.csv")
        .says("nullValues");
}

#[test]
fn a_column_without_values_passes_no_rule() {
    let checks = "
- {name: filled, type: NOT_NULL, column: n}
- {name: unique, type: UNIQUE, columns: [n]}
- {name: range, type: RANGE, column: n, maxValue: 9}
- {name: values, type: ACCEPTED_VALUES, column: n, values: [a]}
- {name: parent, type: REFERENCES, column: id, to: {table: m, column: n}}
- {name: sum, type: METRIC, aggregation: SUM(n), expected: 0}";
    let run = rules(&project(&[("m.csv", "id,n\n1,\n")]), "m", checks).exits(1).run("t");
    let outcomes: Vec<_> = run["checks"].as_array().unwrap().iter().map(|check| &check["outcome"]).collect();
    assert_eq!(outcomes, ["discrepancy", "unable", "unable", "unable", "discrepancy", "unable"]);
}

#[test]
fn a_spreadsheets_export_is_compared_to_the_cent() {
    let ledger = "\u{feff}Ledger for March;;\r\n;;\r\nId;Town;Amount\r\n1;Köln;10,50\r\n;;\r\n2;Åre;0,25\r\n\r\n";
    let project = project(&[("Ledger.csv", ledger), ("paid_1.csv", "n\n10.5\n"), ("paid_2.csv", "n\n0.25\n")]);
    let spec = "target: {resourceId: files, table: Ledger.csv, aggregation: SUM(amount)}\ncompareType: EQ\n\
        reference: {table: paid_*.csv, aggregation: SUM(n)}";
    project.run_task("AggregationComparison", spec).exits(0).gives(&["t match 10.75"]);
    project.edit("data/paid_2.csv", "0.25", "0.26");
    project.json("run").exits(1).gives(&["t discrepancy 10.75"]);
}

#[test]
fn live_validation_finds_an_unknown_column() {
    let project = project(&[("m.csv", "Amount\n1\n")]);
    let spec = "resourceId: files\nchecks: [{name: sum, sql: SELECT SUM(amount) FROM m.csv, expected: 1}]";
    project.run_task("DataCheck", spec).exits(0).gives(&["sum match 1"]);
    project.tallyline("validate --live").exits(0);
    project.edit("t.yaml", "amount", "amont");
    project.tallyline("validate --live").exits(2).says("did you mean `Amount`?");
}

#[test]
fn a_list_whose_last_cell_changes_its_type_is_read_again_without_a_retry() {
    let project = Project::new();
    project.define("Resource", "files", "{type: files, path: .}");
    let rows: String = (0..60_000).map(|id| format!("{id},{id}\n")).collect();
    project.write("a.csv", format!("id,n\n{rows}60000,0.25\n"));
    project.write("b.csv", format!("id,n\n{rows}60000,0\n"));
    let lists =
        "{left: {resourceId: files, table: a}, right: {resourceId: files, table: b}, keys: [id], compareAll: true}";
    let run = project.run_task("Checklist", &format!("{{lists: {lists}}}")).exits(1).run("t");
    assert_eq!(
        (&run["attempts"], &run["rows"]["paired"], &run["rows"]["differing"]),
        (&1.into(), &60_001.into(), &1.into())
    );
    assert_eq!(run["findings"][0]["differences"][0]["observed"].to_string(), "0.25");
}
