use std::io::{Cursor, Write};
use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterProperties;
use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};

use super::{Fixture, folder};
use crate::datastore::Typed;

/// Each row gets a row group of its own.
fn parquet(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(1)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn parquet_keeps_its_types_and_stays_exact() {
    let in_a_skipped_hour = 1_932_604_200_000;
    let file = parquet(vec![
        ("N", Arc::new(Int64Array::from(vec![i64::MAX, 1]))),
        ("small", Arc::new(Int8Array::from(vec![127, 127]))),
        ("x", Arc::new(Float64Array::from(vec![1e-20, -0.0]))),
        ("y", Arc::new(Float32Array::from(vec![0.1, f32::NAN]))),
        ("s", Arc::new(StringArray::from(vec![Some(""), None]))),
        ("seen", Arc::new(TimestampMillisecondArray::from(vec![Some(in_a_skipped_hour), None]))),
    ]);
    folder().file("t.parquet", file).with("timezone", "Europe/Berlin").gives(&[
        ("SELECT seen, s, y, n FROM t", r#"2031-03-30T01:30:00Z "" 0.1 9223372036854775807; NULL NULL NaN 1"#),
        ("SELECT SUM(n), MAX(n + 1), MAX(small + small) FROM t", "9223372036854775808 9223372036854775808 254"),
        ("SELECT AVG(n), COUNT(*) FROM t", "4611686018427387904 2"),
        ("SELECT COUNT(*) FILTER (WHERE x > 0.0), COUNT(*) FILTER (WHERE x < 0) FROM t", "1 0"),
        ("SELECT COUNT(*) FILTER (WHERE y <= 0.1), COUNT(*) FILTER (WHERE y IN (0.1, 2)) FROM t", "1 1"),
        ("SELECT COUNT(CASE WHEN NOT ISNAN(y) THEN y END) FROM t", "1"),
        ("SELECT CAST(0.9007199254740993 AS DOUBLE), CAST(0.1 AS REAL)", "0.9007199254740993 0.1"),
        ("SELECT MAX(COALESCE(x, 0.5)) FROM t", "0.00000000000000000001"),
    ]);
}

#[test]
fn lists_and_structs_are_json_so_that_no_two_look_alike() {
    let mut lists = ListBuilder::new(StringBuilder::new());
    for list in [&[Some("a, b")][..], &[Some("a"), Some("b")], &[None], &[Some("")], &[]] {
        lists.append_value(list.iter().copied());
    }
    let structs = StructArray::try_from(vec![("a", Arc::new(lists.finish()) as ArrayRef)]).unwrap();
    let read = folder().file("t.parquet", parquet(vec![("s", Arc::new(structs))])).all().replace("\\\"", "'");
    assert_eq!(read, r#""{'a':['a, b']}"; "{'a':['a','b']}"; "{'a':[null]}"; "{'a':['']}"; "{'a':[]}""#);
}

#[test]
fn parquet_files_are_matched_by_name_and_type() {
    let number = |n| Arc::new(Int32Array::from(vec![n])) as ArrayRef;
    let files = folder()
        .file("a1.parquet", parquet(vec![("x", number(1)), ("y", number(2))]))
        .file("a2.parquet", parquet(vec![("y", number(4)), ("X", number(3))]))
        .file("b.parquet", parquet(vec![("x", number(1)), ("y", Arc::new(Float64Array::from(vec![0.5])))]))
        .file("cut.parquet", "PAR1");
    assert_eq!(files.ask(r#"SELECT * FROM "a*""#), "1 2; 3 4");
    files.refuses(r#"SELECT * FROM "[ab]*""#, &["b.parquet", "`y` is Int32, and then Float64"]);
    files.refuses("SELECT * FROM cut", &["cut.parquet"]);
}

#[test]
fn json_lines_have_a_column_for_each_key() {
    let lines = r#"{"n": 9007199254740993.1, "s": "a\tb", "d": "2031-07-09"}

        {"s": null, "n": 1.234, "more": {"a": [1]}}"#;
    let files = folder().file("t.jsonl", lines).file("u.jsonl", r#"{"n": 1}"#);
    assert_eq!(files.all(), r#"9007199254740993.100 "a\tb" 2031-07-09 NULL; 1.234 NULL NULL "{\"a\": [1]}""#);
    assert_eq!(files.ask(r#"SELECT COUNT(n), COUNT(s) FROM "*.jsonl""#), "3 1");
    files.file("t.jsonl", "{\"n\": 1}\n{\"n\": ").refuses("SELECT n FROM t", &["t.jsonl, line 2"]);
}

#[test]
fn a_key_that_first_comes_late_is_a_column_too() {
    let lines = "{\"n\": 1, \"n\": null}\n".repeat(5_000) + r#"{"l\u0061te": "\"x", "n": 2}"#;
    let mut files = folder().file("t.jsonl", lines).set("columns: {late: TEXT}");
    assert_eq!(files.ask("SELECT SUM(n), COUNT(*), MAX(late) FROM t"), r#"2 5001 "\"x""#);
    files.access.typed = Typed::ByTheStart;
    assert_eq!(files.set("").columns(), "n late");
}

#[test]
fn a_line_holds_exactly_one_object() {
    for line in [r#"{"n": 1} {"n": 2}"#, r#"{"n": 1,}"#, r#"{"n": 01}"#, r#"{"n": "\x"}"#] {
        folder()
            .file("t.jsonl", format!("{{\"n\": 1}}\n{line}"))
            .refuses("SELECT n FROM t", &["line 2", "one JSON object"]);
    }
    folder().file("t.json", "[\n{\"n\": 1}\n]").refuses("SELECT n FROM t", &["line 1", "a JSON list"]);
    let nested = folder().file("t.jsonl", r#"{"c": {"e": 1}}"#);
    ["SELECT c.e FROM t", "SELECT c['e'] FROM t"].iter().for_each(|sql| nested.refuses(sql, &["can't look inside"]));
}

fn workbook(sheets: &[&str]) -> Vec<u8> {
    let mut workbook = Workbook::new();
    let day = Format::new().set_num_format("dd/mm/yyyy");
    for (index, name) in sheets.iter().enumerate() {
        let sheet = workbook.add_worksheet().set_name(*name).unwrap();
        sheet.write(0, 1, "Ledger").unwrap();
        sheet.write_row(2, 1, ["Id", "Day", "Weight", "Typed", "Rate"]).unwrap();
        sheet.write_column(3, 1, [index as u32, 7]).unwrap();
        sheet.write_with_format(3, 2, ExcelDateTime::from_ymd(2031, 2, 1).unwrap(), &day).unwrap();
        sheet.write_column(3, 3, [1.234, 0.1 + 0.2]).unwrap();
        sheet.write(3, 4, "1.210,50").unwrap();
        sheet
            .write_column(3, 5, [Formula::new("1").set_result("1"), Formula::new("1/0").set_result("#DIV/0!")])
            .unwrap();
    }
    workbook.save_to_buffer().unwrap()
}

#[test]
fn a_sheet_is_read_like_its_export() {
    let files = folder().file("t.xlsx", workbook(&["March"]));
    assert_eq!(files.ask("SELECT id, day, weight, typed FROM t"), "0 2031-02-01 1.2340 1210.50; 7 NULL 0.3000 NULL");
    files.refuses("SELECT MAX(rate) FROM t", &["\"#DIV/0!\" on line 5"]);
    assert_eq!(files.set("decimal: ','").ask("SELECT SUM(weight) FROM t"), "1.5340");
    folder().file("t.xlsx", "").refuses("SELECT id FROM t", &["t.xlsx: it is empty"]);
}

/// A workbook whose cell B3 is written in XML.
fn with_cell(cell: &str) -> Fixture {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["id", "v"]).unwrap().write_row_matrix(1, 0, [[1, 5], [2, 6]]).unwrap();
    let mut parts = zip::ZipArchive::new(Cursor::new(workbook.save_to_buffer().unwrap())).unwrap();
    let mut edited = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..parts.len() {
        let part = parts.by_index(index).unwrap();
        edited.start_file(part.name().unwrap(), zip::write::SimpleFileOptions::default()).unwrap();
        let xml = std::io::read_to_string(part).unwrap().replace(r#"<c r="B3"><v>6</v></c>"#, cell);
        edited.write_all(xml.as_bytes()).unwrap();
    }
    folder().file("t.xlsx", edited.finish().unwrap().into_inner())
}

#[test]
fn a_formula_that_gave_no_value_passes_for_neither_a_value_nor_null() {
    let (error, unsaved) = (r#"<c t="e"><f>NA()</f><v>#N/A</v></c>"#, "<c><f>0-7</f><v/></c>");
    for (cell, words) in [(error, "\"#N/A\" on line 3 of t.xlsx is a formula's error"), (unsaved, "without a value")] {
        let files = with_cell(cell);
        for sql in [
            "SELECT COUNT(v) FROM t",
            "SELECT id FROM t WHERE v IS NULL",
            "SELECT v FROM t",
            "SELECT 1 FROM t GROUP BY v",
        ] {
            files.refuses(sql, &["`v` can't be checked", words]);
        }
        assert_eq!(files.ask("SELECT * FROM t WHERE id = 1"), "1 \"5\"");
    }
    assert_eq!(with_cell(error).set("nullValues: ['#N/A']").ask("SELECT COUNT(v) FROM t"), "1");
    assert_eq!(with_cell(error).set("columns: {v: TEXT}").ask("SELECT id FROM t WHERE v = '#N/A'"), "2");
    assert_eq!(with_cell(r#"<c t="str"><f>""</f><v></v></c>"#).all(), "1 5; 2 NULL");
}

#[test]
fn of_several_sheets_one_must_be_named() {
    let files = folder().file("t.xlsx", workbook(&["March", "April"]));
    files.refuses("SELECT * FROM t", &["`sheet`", "`March`, `April`"]);
    assert_eq!(files.set("sheet: april").ask("SELECT id FROM t"), "1; 7");
}
