use itertools::Itertools;

use super::csv;
use crate::datastore::ColumnKind;

#[test]
fn zeros_words_and_long_numbers_are_kept() {
    let files = csv("code,land,n,ok,phone\n042,NA,9223372036854775807,true,+4915112345678\n42,,1,FALSE,\n");
    assert_eq!(files.all(), r#""042" "NA" 9223372036854775807 true "+4915112345678"; "42" NULL 1 false NULL"#);
    files.refuses("SELECT * FROM t WHERE code = 42", &["\"042\" on line 2", "columns: {code: NUMBER}"]);
    assert_eq!(files.set("columns: {Code: NUMBER}").ask("SELECT SUM(code) FROM t"), "84");

    let long = "-123456789012345678901234567890123456789012345.000000001";
    assert_eq!(csv(format!("n\n{long}\n")).all(), long);
    csv("n\n1e-90\n1\n").refuses("SELECT MAX(n) FROM t", &["76 digits"]);
}

#[test]
fn the_last_row_counts_towards_the_type_as_much_as_the_first() {
    let ending_in = |last: &str| csv(format!("id,n\n{}0,{last}\n", (1..9_000).map(|id| format!("{id},1\n")).join("")));
    assert_eq!(ending_in("0.125").ask("SELECT SUM(n) FROM t"), "8999.125");
    assert_eq!(ending_in("07").ask("SELECT n FROM t LIMIT 1"), "\"1\"");
    ending_in("?").refuses("SELECT SUM(n) FROM t", &["\"?\" on line 9001 of t.csv"]);
}

#[test]
fn a_stray_word_never_turns_numbers_into_text_comparisons() {
    let files = csv("id,n\n1,9\n2,N/A\n3,10\n");
    for sql in [
        "SELECT MAX(n) FROM t",
        "SELECT SUM(n) FROM t",
        "SELECT AVG(n) FROM t",
        "SELECT n + 1 FROM t",
        "SELECT ABS(n) FROM t",
        "SELECT id FROM t WHERE n > 9",
        "SELECT id FROM t WHERE n < '9'",
        "SELECT id FROM t WHERE n = 9 LIMIT 1",
        "SELECT id FROM t WHERE n IN (9, 10)",
        "SELECT id FROM t WHERE n BETWEEN '1' AND '9'",
        "SELECT id FROM t ORDER BY n",
        "SELECT RANK() OVER (ORDER BY n) FROM t",
        "SELECT MIN(n) OVER () FROM t",
        "SELECT GREATEST(n, '5') FROM t",
        "SELECT MAX(x) FROM (SELECT NULLIF(TRIM(n), 'N/A') AS x FROM t) AS s",
        "SELECT MAX(x) FROM (SELECT '1' AS x UNION ALL SELECT n FROM t) AS s",
        "SELECT MAX(x) FROM (SELECT id AS x FROM t UNION ALL SELECT n FROM t) AS s",
        "WITH s(x) AS (SELECT n FROM t GROUP BY n) SELECT MAX(x) FROM s",
        "SELECT (SELECT MAX(n) FROM t)",
        "SELECT id FROM t WHERE id IN (SELECT n FROM t)",
        "SELECT 1 FROM t a JOIN t b ON a.id = b.n",
    ] {
        files.refuses(sql, &["\"N/A\" on line 3 of t.csv", "`nullValues`"]);
    }
    files.gives(&[
        ("SELECT COUNT(n), COUNT(DISTINCT n), MAX(id), MAX(LENGTH(n)) FROM t WHERE n IS NOT NULL", "3 3 3 3"),
        ("SELECT id FROM t WHERE n = 'N/A' OR n ~ '^1' ORDER BY id", "2; 3"),
        ("SELECT MAX(CAST(NULLIF(n, 'N/A') AS INT)) FROM t", "10"),
    ]);
    let column = &files.table("t").columns[1];
    assert!(column.kind == ColumnKind::Text && column.why_text.as_ref().unwrap().contains("line 3"));
    let files = files.set("nullValues: [N/A]");
    files.gives(&[("SELECT MAX(n), COUNT(n) FROM t", "10 2"), ("SELECT MAX(n) FROM t.csv", "10")]);
    assert_eq!(files.set("columns: {n: TEXT}").ask("SELECT MAX(n) FROM t"), "\"N/A\"");
}

#[test]
fn a_column_that_breaks_its_declared_type_can_only_be_shown() {
    let files = csv("id,n,day\n1,N/A,2031-02-30\n2,5,2031-02-03\n").set("columns: {n: NUMBER, day: DATE}");
    files.refuses("SELECT COUNT(*) FROM t WHERE n IS NULL", &["\"N/A\" on line 2"]);
    files.refuses("SELECT COUNT(day) FROM t", &["\"2031-02-30\" on line 2"]);
    assert_eq!(files.ask("SELECT * FROM t WHERE id = 1"), r#"1 "N/A" "2031-02-30""#);
}

#[test]
fn what_only_looks_like_numbers_or_dates_is_not_ordered_as_text() {
    csv("p\n$9\n$10\n").refuses("SELECT MAX(p) FROM t", &["\"$9\" on line 2"]);
    csv("p\n9 kg\n10 kg\n").refuses("SELECT MAX(p) FROM t", &["\"9 kg\""]);
    csv("d\n9/1/31\n10/1/31\n").refuses("SELECT MAX(d) FROM t", &["`dateFormat`"]);
    csv("d\n2031-02-28\n2031-02-30\n").refuses("SELECT MAX(d) FROM t", &["\"2031-02-30\" on line 3"]);
    csv(format!("n\n{}9\n10\n", "-\n".repeat(100))).refuses("SELECT MAX(n) FROM t", &["`nullValues`"]);
    let names_then_numbers =
        (0..1_500).map(|row| if row < 200 { format!("w{row}") } else { row.to_string() }).join("\n");
    csv(format!("n\n{names_then_numbers}")).refuses("SELECT MAX(n) FROM t", &["\"w0\" on line 2"]);
    let titles = (b'a'..=b'z').map(char::from).join("\n");
    assert_eq!(csv(format!("title\n1984\n{titles}")).ask("SELECT MAX(title) FROM t"), "\"z\"");
}

#[test]
fn an_ambiguous_number_needs_a_setting_or_other_evidence() {
    let files = csv("id;n\n1;1.234\n2;2.500\n");
    files.refuses("SELECT SUM(n) FROM t", &["\"1.234\" on line 2", "`decimal`"]);
    assert_eq!(files.ask("SELECT SUM(id), COUNT(n) FROM t"), "3 2");
    assert_eq!(files.set("decimal: ','").ask("SELECT SUM(n) FROM t"), "3734");

    assert_eq!(csv("id,n\n1,1.234\n").all(), "1 1.234");
    assert_eq!(csv("id;n\n1;1.234\n2;0,5\n").all(), "1 1234.0; 2 0.5");
    assert_eq!(csv("price;n\n0,5;1.234\n").all(), "0.5 1234");
    csv("id,n\n1,\"1,234\"\n").refuses("SELECT SUM(n) FROM t", &["`decimal`"]);
    csv("id,n\n1,1.234\n2,\"2,5\"\n").refuses("SELECT SUM(n) FROM t", &["`decimal`"]);
    csv("id;n\n1;1.5\n2;2,5\n").refuses("SELECT SUM(n) FROM t", &["line 2", "line 3", "two ways"]);
}

#[test]
fn an_ambiguous_date_needs_a_setting_or_other_evidence() {
    let files = csv("d\n01/02/2031\n");
    for sql in ["SELECT MAX(d) FROM t", "SELECT 1 FROM t WHERE d = '2031-02-01'", "SELECT d = CURRENT_DATE FROM t"] {
        files.refuses(sql, &["\"01/02/2031\" on line 2", "`dateFormat`"]);
    }
    assert_eq!(files.set("dateFormat: '%m/%d/%Y'").all(), "2031-01-02");
    assert_eq!(csv("d\n01/02/2031\n13/02/2031\n").all(), "2031-02-01; 2031-02-13");
    assert_eq!(csv("d\n\"Mar 5, 2031\"\n6 March 2031\n").all(), "2031-03-05; 2031-03-06");
    assert_eq!(
        csv("d,n\n20310201,20310201\n20310202,7\n").set("dateFormat: '%Y%m%d'").all(),
        "2031-02-01 20310201; 2031-02-02 7"
    );
}

#[test]
fn a_time_without_a_zone_is_in_the_resources() {
    let files = csv("at\n2031-07-09 14:00\n2031-07-09T12:00:00Z\n2031-03-30 02:30\n9999-12-31\n");
    files.with("timezone", "Europe/Berlin").gives(&[
        ("SELECT * FROM t", "2031-07-09T12:00:00Z; 2031-07-09T12:00:00Z; 2031-03-30T01:30:00Z; 9999-12-30T23:00:00Z"),
        ("SELECT COUNT(*) FROM t WHERE t.at = '2031-07-09 14:00:00'", "2"),
        ("SELECT COUNT(*) FROM t WHERE t.at = TIMESTAMP '2031-07-09 14:00:00'", "2"),
        ("SELECT COUNT(*) FROM t WHERE t.at = CAST('2031-07-09T12:00:00Z' AS TIMESTAMP(6) WITH TIME ZONE)", "2"),
        ("SELECT COUNT(*) FROM t WHERE t.at = DATE '9999-12-31'", "1"),
        ("SELECT COUNT(*) FROM t WHERE t.at > NOW() + INTERVAL '100 years'", "1"),
        ("SELECT MAX(CAST(t.at AS DATE)) FROM t", "9999-12-31"),
    ]);
    assert_eq!(csv("at\n2031-07-09T12:00:00.000000001Z\n").all(), "2031-07-09T12:00:00.000000001Z");
}

#[test]
fn a_column_without_values_serves_as_any_type() {
    for content in ["id,n\n", "id,n\n1,\n"] {
        csv(content).gives(&[
            ("SELECT COUNT(n), COUNT(DISTINCT n), SUM(n), AVG(n), MAX(n) FROM t", "0 0 NULL NULL NULL"),
            ("SELECT COUNT(*) FROM t WHERE n > 1.5 OR n IN ('a') OR n < DATE '2031-01-01' OR n + 1 = 2", "0"),
            ("SELECT COUNT(*) FROM t WHERE n LIKE 'a%' OR CAST(n AS VARCHAR) ~ 'a' OR n IS NOT NULL", "0"),
            ("SELECT n FROM t GROUP BY n HAVING COUNT(n) > 0", ""),
        ]);
    }
}

#[test]
fn a_tenth_of_numbers_or_four_other_words_make_a_column_spoilt() {
    let is_spoilt = |cells: usize, words: usize| {
        let rest = (1..cells).map(|row| format!("word{}", row % words)).join("\n");
        csv(format!("n\n7\n{rest}\n")).ask("SELECT MAX(n) FROM t").contains("`nullValues`")
    };
    assert_eq!([is_spoilt(10, 9), is_spoilt(11, 9), is_spoilt(50, 4), is_spoilt(50, 5)], [true, false, true, false]);
}
