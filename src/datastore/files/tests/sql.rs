use std::time::Duration;

use bigdecimal::BigDecimal;
use itertools::Itertools;

use super::{csv, folder};
use crate::value::parse_number;

#[test]
fn integers_never_wrap() {
    csv(format!("n\n{}", "999999999999999999\n".repeat(10))).gives(&[
        ("SELECT SUM(n) FROM t", "9999999999999999990"),
        ("SELECT MAX(s) FROM (SELECT SUM(n) OVER () AS s FROM t) AS w", "9999999999999999990"),
        ("SELECT MAX(n * n * n) FROM t", "999999999999999997000000000000000002999999999999999999"),
        ("SELECT SUM(x) FROM (SELECT n * 100 AS x FROM t UNION ALL SELECT 1 / 2) AS u", "999999999999999999000.5"),
        ("SELECT 9223372036854775807 + 1, -9223372036854775808 - 1", "9223372036854775808 -9223372036854775809"),
        ("SELECT -x FROM (VALUES (-9223372036854775808)) AS v(x)", "9223372036854775808"),
    ]);
    let nines = "9".repeat(38);
    assert_eq!(csv(format!("n\n{nines}\n{nines}\n2\n")).ask("SELECT SUM(n) FROM t"), format!("2{}", "0".repeat(38)));
}

#[test]
fn sums_products_and_comparisons_agree_with_exact_arithmetic() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..40 {
        let mut column = |rows| {
            let (largest, scale) = (10_i128.pow(random.u32(1..24)), random.i64(-4..8).max(0));
            (0..rows).map(|_| BigDecimal::new(random.i128(-largest..largest).into(), scale)).collect_vec()
        };
        let (a, b, k) = (column(30), column(30), column(1).remove(0));
        let rows = || a.iter().zip(&b);
        let lines = rows().map(|(a, b)| format!("{},{}\n", a.to_plain_string(), b.to_plain_string())).join("");
        let sql = "SELECT SUM(a * b - (?)), MAX(a + (?)), COUNT(*) FILTER (WHERE a > ? OR b <= a) FROM t";
        let found = csv(format!("a,b\n{lines}")).ask(&sql.replace('?', &k.to_plain_string()));
        let wanted = [
            rows().map(|(a, b)| a * b - &k).sum(),
            a.iter().max().unwrap() + &k,
            BigDecimal::from(rows().filter(|(a, b)| **a > k || b <= a).count() as u64),
        ];
        assert_eq!(found.split(' ').map(parse_number).collect_vec(), wanted.map(Some), "{found}");
    }
}

#[test]
fn quotients_and_averages_keep_twenty_places() {
    csv("n,x\n1,0.1\n0,0.2\n0,0.3\n").gives(&[
        ("SELECT AVG(n), AVG(x), MEDIAN(x) FROM t", "0.33333333333333333333 0.2 0.2000000000000000"),
        ("SELECT SUM(n) / COUNT(*), 0.3 / 0.1, 0.1 + 0.2, 7 % 2 FROM t", "0.33333333333333333333 3 0.3 1"),
        ("SELECT ROUND(100.0 * SUM(n) / COUNT(*), 2), ROUND(AVG(n), 1) FROM t", "33.33 0.3"),
        ("SELECT COUNT(*) FROM t WHERE x > (SELECT AVG(n) / 2 FROM t)", "2"),
        ("SELECT x FROM (SELECT x, n / 2 AS h FROM t) s WHERE EXISTS (SELECT 1 FROM t WHERE t.x + 0.4 = s.h)", "0.1"),
        ("SELECT x FROM t WHERE x = '0.14' OR x IN (0.24, 0.3)", "0.3"),
        ("SELECT 1 / 0", "error: Divide by zero error"),
    ]);
}

#[test]
fn sums_still_serve_where_an_integer_is_needed() {
    csv("n,s,d\n1,abc,2031-01-01\n").gives(&[
        (
            "SELECT SUBSTR(s, n + 1), LEFT(s, LENGTH(s) - 1), d + (n + 1), d - d FROM t LIMIT 1 + 1",
            r#""bc" "ab" 2031-01-03 0"#,
        ),
        ("SELECT ROUND(1.256, n + 1) = 1.26, n + 1 FROM t GROUP BY n + 1 ORDER BY n + 1", "true 2"),
        ("WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < 4) SELECT SUM(i) FROM c", "10"),
    ]);
}

#[test]
fn the_queries_of_rules_run() {
    let files = csv("id,kind,n\n1,a,5\n1,b,\n3,c,7.5\n").file("p.csv", "Id\n1\n2\n");
    files.gives(&[
        (
            r#"SELECT COUNT(*) FILTER (WHERE "n" IS NULL), COUNT(*) FILTER (WHERE "n" < 0 OR "n" > 7.49),
               COUNT(*) FILTER (WHERE NOT (CAST("kind" AS VARCHAR) ~ '^[ab]$')),
               COUNT(*) FILTER (WHERE "kind" NOT IN ('a', 'x')) FROM "t""#,
            "1 1 1 2",
        ),
        ("SELECT SUM(c - 1) FROM (SELECT COUNT(*) AS c FROM t GROUP BY id HAVING COUNT(*) > 1) AS r", "1"),
        (
            r#"SELECT * FROM t WHERE NOT EXISTS (SELECT 1 FROM "p.csv" WHERE "p.csv"."Id" = t.id) LIMIT 5"#,
            r#"3 "c" 7.5"#,
        ),
        ("SELECT COUNT(*) FROM (SELECT * FROM t WHERE id = 1) AS counted", "2"),
    ]);
    files.refuses("SELECT * FROM t WHERE kind > 5", &["`kind` is text"]);
}

#[test]
fn nothing_can_be_written() {
    let files = csv("n\n1\n");
    let target = files.folder.path().join("out.csv");
    for sql in [&format!("COPY t TO '{}'", target.display()), "INSERT INTO t VALUES (2)", "SELECT 1; SELECT 2"] {
        files.refuses(sql, &[]);
    }
    files.refuses("SELECT * INTO u FROM t", &["not supported"]);
    assert!(!target.exists());
}

#[test]
fn a_plan_reads_no_file_to_its_end() {
    let mut files = csv(format!("a,b\n{}1,2,3\n", "1,2\n".repeat(50_000)));
    files.refuses("EXPLAIN SELECT SUM(a) FROM t", &["line 50002"]);
    files.access.typed = crate::datastore::Typed::ByTheStart;
    assert_eq!(files.ask("EXPLAIN SELECT SUM(a) FROM t"), "");
    files.refuses("EXPLAIN SELECT SUM(c) FROM t", &["no column `c`"]);
    files.refuses("EXPLAIN SELECT a FROM t WHERE a AND b", &[]);
}

#[test]
fn a_query_that_times_out_leaves_the_threads_to_others() {
    let mut files = folder().file("t.csv", format!("n\n{}", (0..20_000).join("\n")));
    files.limits.timeout = Duration::from_millis(200);
    for _ in 0..=super::super::cores().min(4) {
        files.refuses("SELECT MAX(a.n % (b.n + c.n + 1)) FROM t a, t b, t c", &["stopped after"]);
        files.refuses(
            "WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i FROM c) SELECT MAX(i) FROM c",
            &["stopped after"],
        );
    }
    files.limits.timeout = Duration::from_secs(20);
    assert_eq!(files.ask("SELECT MAX(n) FROM t"), "19999");
}

#[test]
fn a_chain_that_would_overflow_the_stack_is_refused() {
    csv("n\n1\n").refuses(&format!("SELECT n{} FROM t", "+n".repeat(20_000)), &["limit of 1000 operators"]);
}
