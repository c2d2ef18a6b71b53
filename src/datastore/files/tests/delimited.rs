use std::io::Write;

use itertools::Itertools;

use super::{block_on, csv, folder};
use crate::value::Value;

const CLEAN: &str = r#"1 "Köln" 1210.50; 2 "Åre" 0.25"#;

#[test]
fn a_file_as_people_save_it_gives_the_clean_result() {
    for content in [
        "Id,Town,Amount\n1,Köln,1210.50\n2,Åre,0.25\n",
        "Id,Town,Amount\r1,Köln,1210.50\r2,Åre,0.25",
        "\u{feff}Ledger for March;;\r\n;;\r\nId;Town;Amount\r\n1;Köln;1210,50\r\n;;\r\n2;Åre;0,25\r\n\r\n",
        "Ledger, March\n\nId;Town;Amount\n1;Köln;1.210,50\n2;Åre;0,25\n",
        "sep=|\nId|Town|Amount\n1|Köln|1 210,50\n2|Åre|0,25\n",
        "# Exported: today\n# Source: shop\nId\tTown\tAmount\n1\tKöln\t1,210.50\n  \n2\tÅre\t0.25\n",
        "\"Id\",\"Town\",\"Amount\"\n\"1\",\"Köln\",\"1210,50\"\n\"2\",\"Åre\",\"0,25\"\n",
        "Id, Town, Amount\n1, Köln, 1210.50\n2, \"Åre\", 0.25\n",
        "Id ,Town ,Amount ,\n 1 ,Köln,1.21050e3,\n2,Åre,.25\n,,,\n",
        "Id,Town,Amount\n1,Köln,1210.50\n\u{feff}Id,Town,Amount\n2,Åre,0.25\n",
        "Where,,What\nId,Town,Amount\n1,Köln,1210.50\n2,Åre,0.25\n",
        ",,,\n,Id,Town,Amount\n,1,Köln,1210.50\n,2,Åre,0.25\n",
    ] {
        let files = csv(content);
        assert_eq!((&*files.all(), &*files.columns()), (CLEAN, "Id Town Amount"), "{content:?}");
    }
}

#[test]
fn bytes_become_text_by_their_mark_or_the_setting() {
    let text = "Id,Town,Amount\n1,Köln,1210.50\n2,Åre,0.25\n";
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    assert_eq!(csv(utf16(&format!("\u{feff}{text}"))).all(), CLEAN);
    csv(utf16("a,b\n1,2\n")).refuses("SELECT * FROM t", &["line 1", "`encoding`"]);

    let latin = csv(encoding_rs::WINDOWS_1252.encode(text).0);
    latin.refuses("SELECT COUNT(*) FROM t", &["t.csv, line 2", "`encoding`"]);
    assert_eq!(latin.set("encoding: windows-1252").all(), CLEAN);
}

#[test]
fn a_gzipped_file_is_read_to_its_end_or_not_at_all() {
    let gzip = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let whole = [gzip("a\tb\n1\t2\n"), gzip("3\t4\n")].concat();
    assert_eq!(folder().file("t.tsv.gz", &whole).all(), "1 2; 3 4");
    folder().file("t.tsv.gz", &whole[..whole.len() - 6]).refuses("SELECT COUNT(*) FROM t", &["t.tsv.gz"]);
}

#[test]
fn in_one_column_an_empty_line_between_rows_is_null() {
    assert_eq!(csv("n\n1\n\n2\n\n\n").all(), "1; NULL; 2");
    assert_eq!(csv("n\r\n\r\n1\r\n\"\"\r\n").all(), "NULL; 1; NULL");
    assert_eq!(csv("n\n10,50\n0,25\n").all(), "10.50; 0.25");
    assert_eq!(csv("name\nDoe, Jane\nRoe, Rick\n").all(), r#""Doe, Jane"; "Roe, Rick""#);
    let long = csv(format!("n\n1\n{}2\n{}", "\n".repeat(50_000), "\n".repeat(50_000)));
    assert_eq!(long.ask("SELECT COUNT(*), COUNT(n) FROM t"), "50002 2");
}

#[test]
fn a_row_that_does_not_fit_the_header_is_named() {
    csv("a,b\n1,\"x\ny\"\n2,y\n3,y,z\n").refuses("SELECT a FROM t", &["line 5", "\"z\"", "`delimiter`"]);
    let short = csv("a,b,c\n1,x,y\n2,x\n");
    short.refuses("SELECT a FROM t", &["line 3", "padShortRows"]);
    assert_eq!(short.set("padShortRows: true").all(), r#"1 "x" "y"; 2 "x" NULL"#);
}

#[test]
fn a_stray_quote_never_swallows_rows() {
    assert_eq!(csv("a,b\n1,5\" nail\n2,\"Best\" buy\n").all(), r#"1 "5\" nail"; 2 "\"Best\" buy""#);
    csv("a,b\n1,\"x\n2,y\n").refuses("SELECT COUNT(*) FROM t", &["line 2", "quote"]);
    csv("a,b\n1,\"x\n2,y\n3,\"z\"\n").refuses("SELECT COUNT(*) FROM t", &["line 2", "quote"]);
}

#[test]
fn a_row_of_totals_is_not_summed_unawares() {
    let content = "item,n\na,1\nb,2\nTotal,3\n";
    csv(content).refuses("SELECT SUM(n) FROM t", &["line 4", "totalRows"]);
    assert_eq!(csv(content).set("totalRows: SKIP").ask("SELECT SUM(n) FROM t"), "3");
    assert_eq!(csv(content).set("totalRows: KEEP").ask("SELECT SUM(n) FROM t"), "6");
}

#[test]
fn a_title_above_words_is_not_taken_for_the_name_of_one_column() {
    let content = "Sales report\nid,name\nx,y\nz,w\n";
    csv(content).refuses("SELECT COUNT(*) FROM t", &["line 2", "delimiter", "skipRows"]);
    assert_eq!(csv(content).set("skipRows: 1").columns(), "id name");
    assert_eq!(csv(content).set("delimiter: ';'").ask("SELECT COUNT(*) FROM t"), "3");
    assert_eq!(csv("name\nDoe, Jane\nRoe\n").ask("SELECT COUNT(*) FROM t"), "2");
    assert_eq!(csv("amount\n1,5\n2,5\n").ask("SELECT SUM(amount) FROM t"), "4.0");
}

#[test]
fn a_row_of_data_is_not_taken_for_the_header() {
    csv("1,x\n2,y\n").refuses("SELECT COUNT(*) FROM t", &["line 1", "skipRows"]);
    csv("").refuses("SELECT COUNT(*) FROM t", &["empty"]);
    assert_eq!(csv(",name\na,b\nc,d\n").columns(), "column_1 name");
    assert_eq!(csv("land,2030,2031\nx,1,2\n").columns(), "land 2030 2031");
    assert_eq!(csv("from,me\nto,you\na,b\nx,y\n").set("skipRows: 2").all(), r#""x" "y""#);
    assert_eq!(csv("a,b,a\n1,2,3\n").columns(), "a_1 b a_3");
}

#[test]
fn whatever_a_csv_writer_writes_is_read_back() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..12 {
        let pieces = ["\"", ",", ";", "\n", "\r\n", "\r", " ", "é", "word", "longer words"];
        let mut cell = || (0..random.usize(..5)).map(|_| pieces[random.usize(..pieces.len())]).join("");
        let rows = (0..2_500).map(|row| [row.to_string(), cell(), cell()]).collect_vec();
        let mut writer = csv::WriterBuilder::new();
        writer.delimiter([b',', b';', b'\t'][round % 3]);
        writer.terminator([csv::Terminator::CRLF, csv::Terminator::Any(b'\n')][round % 2]);
        writer.quote_style([csv::QuoteStyle::Necessary, csv::QuoteStyle::Always][round / 6]);
        let mut writer = writer.from_writer(Vec::new());
        writer.write_record(["id", "a", "b"]).unwrap();
        rows.iter().for_each(|row| writer.write_record(row).unwrap());

        let files = csv(writer.into_inner().unwrap());
        let read = block_on(files.datastore().first_rows("SELECT a, b FROM t", &files.limits, usize::MAX)).unwrap();
        let value = |cell: &String| if cell.is_empty() { Value::Null } else { Value::text(cell) };
        assert!(read.rows == rows.iter().map(|[_, a, b]| vec![value(a), value(b)]).collect_vec(), "round {round}");
    }
}

#[test]
fn stray_quotes_between_tabs_hide_no_row() {
    let files = csv("id\tname\tn\n1\t\"Big\t5\n2\tnail\t-7\n3\t6 in\"\t5\n");
    files.refuses("SELECT MIN(n) FROM t", &["line 2", "whole rows", "`delimiter`"]);
    assert_eq!(files.set(r#"delimiter: "\t""#).ask("SELECT COUNT(*) FROM t"), "1");
}

#[test]
fn a_row_may_be_longer_than_a_chunk() {
    let files = csv(format!("id,note\n1,\"{}\"\n2,x\n3,x,x\n", "a,\"\"b\"\"\n".repeat(9_000)));
    files.refuses("SELECT id FROM t", &["line 9004"]);
    let files = files.file("t.csv", format!("id,note\n1,\"{}\"\n2,x\n", "a,\"\"b\"\"\n".repeat(9_000)));
    assert_eq!(files.ask("SELECT id, LENGTH(note) FROM t"), "1 54000; 2 1");
}

#[test]
fn no_bytes_cause_a_panic() {
    let mut random = fastrand::Rng::with_seed(2);
    let pieces =
        ["\"", ",", ";", "\n", "\n", "\r", " ", "é", "a", "1", "0", ".", "-", "/", "2031", "Mar", ":", "e", "#"];
    for _ in 0..300 {
        let content = (0..random.usize(..40)).map(|_| pieces[random.usize(..pieces.len())]).join("");
        let answer = csv(&content).all();
        assert!(!answer.contains("ended early") && !answer.contains("doesn't fit"), "{content:?}: {answer}");
    }
}
