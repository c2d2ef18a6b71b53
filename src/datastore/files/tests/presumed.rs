//! A table that is read in one pass gives what a survey would, or fails.

use super::*;
use crate::datastore::Typed;

/// The usual cells of each kind of column.
const COLUMNS: [&[&str]; 11] = [
    &["1", "25", "-300", ""],
    &["1.5", "20.25", "3"],
    &["1,5", "20,25"],
    &["1.234", "5.678"],
    &["007", "120"],
    &["2031-03-01", "2031-12-24", ""],
    &["01/03/2031", "02/04/2031"],
    &["2031-03-01 05:00:00"],
    &["true", "false"],
    &["open", "paid"],
    &[""],
];
const LATE: [&str; 18] = [
    "7",
    "12345678901234",
    "1234567890123456789012",
    "0.5",
    "0,5",
    "1.125",
    "1,125",
    "1,234.5",
    "042",
    "N/A",
    " ",
    "2031-02-30",
    "24/12/2031",
    "12/24/2031",
    "2031-03-01T05:00:00.000000001Z",
    "true",
    "Total",
    "1;2",
];

/// The values, and why each column is text if it is.
fn read(files: &mut Fixture, typed: Typed) -> Result<(String, Vec<Option<String>>), String> {
    files.access.typed = typed;
    match files.all() {
        error if error.starts_with("error: ") => Err(error),
        values => Ok((values, files.table("t").columns.into_iter().map(|column| column.why_text).collect())),
    }
}

#[test]
fn a_late_cell_changes_nothing_or_fails_the_pass() {
    let (mut random, mut held) = (fastrand::Rng::with_seed(5), 0);
    let padding = "x".repeat(1_000);
    for (usual, late) in COLUMNS.iter().cartesian_product(LATE.iter().map(Some).chain([None])) {
        let neighbour = random.choice(COLUMNS).unwrap();
        let mut row = |first: Option<&&str>| {
            let [own, other] = [usual, &neighbour].map(|cells| *random.choice(*cells).unwrap());
            format!("{};{other};{padding}\n", first.unwrap_or(&own))
        };
        let rows: String = (0..40).map(|at| row(late.filter(|_| at == 39))).collect();
        let mut files = csv(format!("a;b;c\n{rows}"));
        let (presumed, surveyed) = (read(&mut files, Typed::WhileRead), read(&mut files, Typed::ByEveryCell));
        if presumed.is_ok() || late.is_none() {
            assert!(presumed == surveyed, "{late:?} after {usual:?}, beside {neighbour:?}: {:?}", presumed.err());
            held += 1;
        }
    }
    assert!((40..150).contains(&held), "{held}");
}

#[test]
fn only_a_plain_scan_may_presume() {
    let mut files = csv("a,b\n1,2\n");
    files.access.typed = Typed::WhileRead;
    files.gives(&[("SELECT \"a\", \"b\" FROM \"t\"", "1 2"), ("SELECT b FROM t", "2")]);
    for sql in ["SELECT a FROM t LIMIT 1", "SELECT COUNT(*) FROM t", "SELECT a FROM t WHERE false"] {
        files.refuses(sql, &["did not show its types"]);
    }
}
