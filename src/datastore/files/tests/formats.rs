use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterProperties;
use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};

use super::folder;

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
}

#[test]
fn of_several_sheets_one_must_be_named() {
    let files = folder().file("t.xlsx", workbook(&["March", "April"]));
    files.refuses("SELECT * FROM t", &["`sheet`", "`March`, `April`"]);
    assert_eq!(files.set("sheet: april").ask("SELECT id FROM t"), "1; 7");
}
