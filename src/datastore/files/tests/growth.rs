use itertools::Itertools;

use super::csv;

const TOO_MUCH: &str = "more than 128 MiB of text";

#[test]
fn what_is_held_back_gives_the_same_answers() {
    csv("k,s,d\n1,ab,2031-07-09\n2,,2031-07-10\n3,ab,2031-07-11\n").gives(&[
        ("SELECT s || '-' || k || d FROM t WHERE k < 3", r#""ab-12031-07-09"; NULL"#),
        ("SELECT s || NULL, 'a' || 1.50, CONCAT(s, NULL, k) FROM t WHERE k = 1", r#"NULL "a1.50" "ab1""#),
        ("SELECT CONCAT_WS('-', s, k), CONCAT_WS(NULL, s, k), CONCAT(s) FROM t WHERE k = 2", r#""2" NULL """#),
        (
            "SELECT UPPER(s), LOWER('É'), INITCAP(s), REVERSE(s), UPPER(NULL) FROM t LIMIT 1",
            r#""AB" "é" "Ab" "ba" NULL"#,
        ),
        ("SELECT TRANSLATE(s, 'a', 'é'), OVERLAY(s PLACING 'x' FROM 2) FROM t LIMIT 1", r#""éb" "ax""#),
        ("SELECT TO_CHAR(d, '%d.%m.') FROM t WHERE REGEXP_MATCH(s, '(a)') IS NOT NULL", r#""09.07."; "11.07.""#),
        ("SELECT STRING_AGG(s || k, ',' || ' ' ORDER BY k DESC) FROM t", r#""ab3, ab1""#),
        ("SELECT STRING_AGG(DISTINCT s, ',' ORDER BY s), STRING_AGG(s, NULL) FROM t", r#""ab" "abab""#),
        ("SELECT s || 'x', COUNT(*) FROM t GROUP BY s || 'x' HAVING s || 'x' LIKE 'a' || '%'", r#""abx" 2"#),
        ("SELECT COUNT(*) FROM t JOIN t AS u ON t.s || t.k = u.s || u.k", "2"),
        ("SELECT COUNT(*) FROM t WHERE d = '2031-07' || '-09'", "1"),
        ("SELECT UPPER('a') AS v UNION ALL SELECT 'b' ORDER BY v", r#""A"; "b""#),
        (
            "WITH RECURSIVE r(s) AS (SELECT 'a' UNION ALL SELECT s || s FROM r WHERE s < 'aaa') SELECT MAX(s) FROM r",
            r#""aaaa""#,
        ),
    ]);
}

#[test]
fn a_call_may_make_128_mebibytes() {
    // With 1,024 rows, each may have 128 KiB.
    let files = csv(format!("s\n{}", "x\n".repeat(1024)));
    for made in [
        "REPEAT(s, 131072 + MORE)",
        "REPEAT(s, 65536) || REPEAT(s, 65536 + MORE)",
        "CONCAT(REPEAT(s, 65536), s, REPEAT(s, 65535 + MORE))",
        "CONCAT_WS(REPEAT(s, 65534), s, s, REPEAT(s, 2 + MORE))",
        "REPLACE(REPEAT(s, 2), s, REPEAT(s, 65536 + MORE))",
    ] {
        let sql = |more| format!("SELECT SUM(OCTET_LENGTH({})) FROM t", made.replace("MORE", more));
        files.gives(&[(&sql("0"), "134217728")]);
        files.refuses(&sql("1"), &[TOO_MUCH]);
    }
}

#[test]
fn text_cannot_be_doubled_again_and_again() {
    let files = csv("s\nx\n");
    for doubled in ["s || s", "CONCAT(s, s)", "CONCAT_WS(s, s, '')"] {
        let double = |inner, _| format!("SELECT {doubled} AS s FROM ({inner}) AS q");
        let nested = (0..6).fold("SELECT REPEAT(s, 20000000) AS s FROM t".to_owned(), double);
        files.refuses(&nested, &[TOO_MUCH]);
    }
    let endless = "WITH RECURSIVE r(s) AS (SELECT 'x' UNION ALL SELECT s || s || s || s || s FROM r) SELECT MAX(OCTET_LENGTH(s)) FROM r";
    files.refuses(endless, &[TOO_MUCH]);
}

#[test]
fn a_text_that_rows_share_is_not_copied_for_each() {
    let files = csv(format!("k\n{}", (0..2_000).join("\n")));
    let joined = |what: &str| format!("SELECT {what} FROM (SELECT REPEAT('x', 100000) AS s) AS long, t");
    files.gives(&[(&joined("SUM(OCTET_LENGTH(s))"), "200000000")]);
    let each_row = "CASE WHEN k >= 0 THEN s END";
    for copy in [
        "UPPER(?)",
        "LOWER(?)",
        "INITCAP(?)",
        "REVERSE(?)",
        "TRANSLATE(?, 'x', 'y')",
        "REPLACE(?, 'x', 'y')",
        "REGEXP_REPLACE(?, 'x', '')",
        "REGEXP_MATCH(?, '(.*)')",
        "OVERLAY('a' PLACING ? FROM 1)",
        "TO_CHAR(DATE '2031-07-09', ?)",
        "? || k",
        "STRING_AGG(?, ',')",
        "ARRAY_AGG(?)",
    ] {
        files.refuses(&joined(&copy.replace('?', each_row)), &[TOO_MUCH]);
    }
    files.refuses("SELECT STRING_AGG(CAST(k AS VARCHAR), ',') OVER (ORDER BY k) FROM t", &["use GROUP BY"]);
    files.refuses("SELECT ARRAY_AGG(k) OVER () FROM t", &["use GROUP BY"]);
}

#[test]
fn a_full_batch_may_still_be_copied_with_a_little_more() {
    let files = csv("s\nx\n");
    let sql = |more: usize| format!("SELECT OCTET_LENGTH(REPEAT(s, 134217728) || REPEAT(s, {more})) FROM t");
    files.gives(&[(&sql(1 << 20), "135266304")]);
    files.refuses(&sql((1 << 20) + 1), &[TOO_MUCH]);
}
