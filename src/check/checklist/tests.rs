//! The fast paths agree with the plain ones, on seeded random input, and what is kept stays within its limits.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::{Itertools, iproduct};
use jiff::tz::TimeZone;
use serde_json::{Value as Json, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::align::align;
use super::key::KeyMaker;
use super::lists::stored_lines;
use super::plan::{ListPlan, Side};
use super::rule::Rule;
use super::settle::{Settling, Tally};
use super::shelves::{Origin, Shelves};
use crate::datastore::batch::{Batch, BatchBuilder, Cell, Cells, Packer};
use crate::outcome::{FindingKind, Kept, Outcome, RowCounts, stored_size};
use crate::value::{Comparer, Value, parse_time};

fn number(text: &str) -> Value {
    Value::Number(text.parse().unwrap())
}

/// Values of every type, with many that are equal or nearly so.
fn values() -> Vec<Value> {
    let numbers = "0 0.00 1 1.0 1.01 -1 127 128 -128 -129 255 1e2 100.0 0.1 0.3 1e-300 1e39 9007199254740993 \
                   170141183460469231731687303715884105727 -170141183460469231731687303715884105728";
    let floats = [0.0, -0.0, 1.0, 0.1, 0.1 + 0.2, 1e39, 9007199254740992.0, f64::NAN, f64::INFINITY];
    let long = "x".repeat(255);
    let texts = [
        "",
        " ",
        "1",
        "01",
        "1.0",
        "true",
        "a",
        "A",
        "a ",
        "2031-07-09",
        "2031-07-09 00:00",
        "\\x01",
        &long,
        &long[1..],
    ];
    let times = ["2031-07-09", "2031-07-10", "1969-12-31", "9999-12-31", "2031-07-09T00:00Z", "2031-07-09T00:00:01Z"];
    let mut random = Rng::with_seed(1);
    let decimals = (0..15).map(|_| number(&format!("{}e-{}", random.i128(..) >> random.u8(..127), random.u8(..40))));
    [Value::Null, Value::Boolean(true), Value::Boolean(false), Value::Bytes(vec![]), Value::Bytes(vec![1])]
        .into_iter()
        .chain(numbers.split(' ').map(number))
        .chain(floats.map(Value::Float))
        .chain(texts.map(Value::text))
        .chain(times.map(|time| parse_time(time).unwrap().in_zone(&TimeZone::UTC)))
        .chain(decimals)
        .collect()
}

fn packed(value: &Value) -> Vec<u8> {
    let mut out = Packer::default();
    out.value(value);
    out.0
}

fn cell(packed: &[u8]) -> Cell<'_> {
    Cell::all(packed).exactly_one().ok().unwrap()
}

fn rule(mut check: Json, asks_only_sameness: bool, empty_is_null: bool) -> Rule {
    (check["name"], check["observed"], check["expected"]) = (json!("c"), json!({}), json!({}));
    let comparer = Comparer { allows_float_noise: false, ..Comparer::single_value(&TimeZone::UTC) };
    Rule { check: serde_json::from_value(check).unwrap(), comparer, asks_only_sameness, empty_is_null }
}

fn plan(rules: Vec<Rule>) -> ListPlan {
    let lists =
        json!({"left": {}, "right": {}, "keys": ["k"], "keySettings": {"ignoreCase": false, "trimSpaces": false}});
    let side = || {
        let mut side = Side::inline((0..=rules.len()).map(|index| index.to_string()).collect(), TimeZone::UTC);
        side.picks = (0..=rules.len()).collect();
        side
    };
    ListPlan {
        lists: serde_json::from_value(lists).unwrap(),
        sides: [side(), side()],
        rules,
        missing_columns: Vec::new(),
    }
}

#[test]
fn a_packed_value_comes_back_the_same() {
    for value in values() {
        let back = cell(&packed(&value)).value();
        assert_eq!((back.to_string(), back.value_type()), (value.to_string(), value.value_type()));
    }
}

#[test]
fn the_fast_path_agrees_with_the_single_value_path_on_every_pair() {
    let operators = ["EQ", "NE", "GT", "LE", "CONTAINS"].map(|operator| json!({"compareType": operator}));
    let tolerances = ["0.01", "1%", "1s"].map(|tolerance| json!({"tolerance": tolerance}));
    let values = values().into_iter().map(|value| (packed(&value), value)).collect_vec();
    let mut shortcuts = 0;
    for (check, both_missing, empty_is_null) in
        iproduct!(operators.iter().chain(&tolerances), ["UNABLE", "MATCH"], [false, true])
    {
        let mut check = check.clone();
        check["bothMissing"] = both_missing.into();
        let exact = rule(check, false, empty_is_null);
        let single = Rule { comparer: Comparer::single_value(&TimeZone::UTC), ..exact.clone() };
        for ((a_packed, a), (b_packed, b)) in iproduct!(&values, &values) {
            let Some(quick) = exact.quick(cell(a_packed), cell(b_packed)) else { continue };
            let outcome = single.tester().test(a, b).map_err(|mismatch| mismatch.outcome);
            assert_eq!(
                outcome,
                if quick { Ok(()) } else { Err(Outcome::Discrepancy) },
                "{a:?} {b:?} {:?}",
                exact.check
            );
            shortcuts += 1;
        }
        for (_, value) in values
            .iter()
            .filter(|(packed, value)| exact.trusts_sameness() && !(cell(packed).is_void() && *value != Value::text("")))
        {
            assert_eq!(single.tester().test(value, value), Ok(()), "{value:?}");
        }
    }
    assert!(shortcuts > 10_000);
}

#[test]
fn two_keys_pair_exactly_if_their_values_are_equal() {
    let plan = plan(Vec::new());
    let batch = |value: &Value| {
        let mut rows = BatchBuilder::default();
        rows.push(std::slice::from_ref(value));
        rows.take()
    };
    let comparer = rule(json!({}), false, false).comparer;
    for (a, b) in iproduct!(&values(), &values()) {
        let (left, right) = (batch(a), batch(b));
        let maker = KeyMaker::new(&plan, [Some(&left), Some(&right)]);
        let (left, right) = (maker.keys(&left, 0), maker.keys(&right, 1));
        let are_equal = comparer.order(a, b).is_ok_and(|order| order.is_eq());
        if !left.cell(0).is_null() && !right.cell(0).is_null() {
            // As a key, text such as `01` is read as the number that a boolean also is.
            let is_wider = matches!((a, b), (Value::Boolean(_), Value::Text(text)) | (Value::Text(text), Value::Boolean(_)) if ["01", "1.0"].contains(&&**text));
            assert!(is_wider || (left.cell(0) == right.cell(0)) == are_equal, "{a:?} {b:?}");
        }
    }
}

/// A key, a decimal in hundredths, and a text.
type Row = (Option<i64>, Option<i64>, Option<&'static str>);

fn random_lists(random: &mut Rng) -> [Vec<Row>; 2] {
    let texts = [
        None,
        Some(""),
        Some("short"),
        Some("a text that is too long to be inline"),
        Some("a text that is too long to be inlinE"),
    ];
    let size = random.choice([0, 5, 300, 2_000]).unwrap();
    let base = (0..size).map(|key| {
        (Some(key), random.choice([None, Some(0), Some(150), Some(-7)]).unwrap(), random.choice(texts).unwrap())
    });
    let base = base.collect_vec();
    [(); 2].map(|()| {
        let mut rows = base.clone();
        for _ in 0..random.usize(..12).min(rows.len()) {
            let (at, elsewhere) = (random.usize(..rows.len()), random.usize(..rows.len()));
            match random.u8(..7) {
                0 => drop(rows.remove(at)),
                1 => rows.insert(elsewhere, rows[at]),
                2 => rows.swap(at, elsewhere),
                3 => rows[at].0 = None,
                4 => rows[at].1 = random.choice([None, Some(0), Some(151)]).unwrap(),
                5 => rows[at].2 = random.choice(texts).unwrap(),
                _ => rows.push(rows[at]),
            }
        }
        match random.u8(..6) {
            0 => random.shuffle(&mut rows),
            1 => rows.reverse(),
            _ => {}
        }
        rows
    })
}

/// Batches of any length, each of them packed or in Arrow arrays of some scale.
fn stream(mut rows: &[Row], random: &mut Rng) -> mpsc::Receiver<Batch> {
    let (sender, receiver) = mpsc::channel(10_000);
    while let Some(part) =
        rows.split_off(..random.usize(..200).min(rows.len())).filter(|part| !(part.is_empty() && rows.is_empty()))
    {
        let (scale, factor) = random.choice([(2, 1), (2, 1), (3, 10)]).unwrap();
        let digits = part.iter().map(|row| row.1.map(|digits| digits * factor));
        let mut batch = Batch {
            rows: part.len(),
            columns: vec![
                Cells::Short(part.iter().map(|row| row.0).collect(), 0),
                match random.bool() {
                    true => Cells::Short(digits.collect(), scale),
                    false => Cells::Long(digits.map(|digits| digits.map(i128::from)).collect(), scale),
                },
                Cells::Texts(part.iter().map(|row| row.2).collect()),
            ],
        };
        if random.bool() {
            let mut builder = BatchBuilder::default();
            for row in 0..batch.rows {
                builder
                    .next_row(3)
                    .iter_mut()
                    .zip(&batch.columns)
                    .for_each(|(to, from)| to.push(|out| from.pack(row, out)));
            }
            batch = builder.take();
        }
        sender.try_send(batch).ok().unwrap();
    }
    receiver
}

/// The counts and the findings in key order, the slow and obvious way.
fn by_definition(lists: &[Vec<Row>; 2], nulls_match: bool) -> (RowCounts, Vec<(Option<i64>, FindingKind)>) {
    let mut by_key: BTreeMap<Option<i64>, [Vec<&Row>; 2]> = BTreeMap::new();
    for (side, rows) in lists.iter().enumerate() {
        rows.iter().for_each(|row| by_key.entry(row.0).or_default()[side].push(row));
    }
    let (mut findings, mut paired) = (Vec::new(), 0);
    for (key, [left, right]) in by_key {
        match (&left[..], &right[..]) {
            _ if key.is_none() => findings.extend(vec![(key, FindingKind::BlankKey); left.len() + right.len()]),
            ([a], [b]) => {
                paired += 1;
                findings.extend((a != b || (!nulls_match && a.1.is_none())).then_some((key, FindingKind::Differing)));
            }
            ([_], []) => findings.push((key, FindingKind::LeftOnly)),
            ([], [_]) => findings.push((key, FindingKind::RightOnly)),
            _ => findings.push((key, FindingKind::DuplicateKey)),
        }
    }
    let count = |kind| findings.iter().filter(|finding| finding.1 == kind).count() as u64;
    let counts = RowCounts {
        paired,
        differing: count(FindingKind::Differing),
        left_only: count(FindingKind::LeftOnly),
        right_only: count(FindingKind::RightOnly),
        duplicate_keys: count(FindingKind::DuplicateKey),
        blank_keys: count(FindingKind::BlankKey),
    };
    (counts, findings)
}

#[test]
fn lists_give_what_the_definition_says_in_any_order_and_any_batches() {
    let mut random = Rng::with_seed(2);
    for round in 0..150 {
        let (lists, nulls_match) = (random_lists(&mut random), random.bool());
        let numbers = rule(json!({"bothMissing": if nulls_match { "MATCH" } else { "UNABLE" }}), false, false);
        let plan = plan(vec![numbers, rule(json!({"bothMissing": "MATCH"}), true, false)]);
        let streams = lists.each_ref().map(|rows| stream(rows, &mut random));
        let shelves = Shelves::new(random.usize(..50_000), random.usize(..400));
        let aligned = align(&plan, streams, random.choice([0, 0, 100]).unwrap(), shelves).unwrap();
        // It claims many rows, so that it is settled on several threads.
        let (shelves, stop) = (&aligned.shelves, &CancellationToken::new());
        let settling =
            Settling { plan: &plan, shelves, rows: u64::MAX, most_kept: 10, keeps_all: false, file: None, stop };
        let tally = settling.run().unwrap();

        let (counts, findings) = by_definition(&lists, nulls_match);
        assert_eq!((tally.rows, tally.findings), (counts, findings.len() as u64), "round {round}");
        let first = tally.kept.iter().map(|item| item.finding(&plan)).map(|it| (it.key[0].as_i64(), it.kind));
        assert_eq!(first.collect_vec(), findings[..findings.len().min(10)], "round {round}");
    }
}

/// Settles rows that only the left list has, each with a text of its length.
fn unpaired(plan: &ListPlan, lengths: &[usize]) -> Tally {
    let mut shelves = Shelves::new(usize::MAX, 64);
    for (index, length) in lengths.iter().enumerate() {
        let key = Value::Text(format!("{index:05}"));
        let values = |out: &mut Packer| {
            out.value(&key);
            out.text(&vec![b'x'; *length]);
        };
        shelves.put(Origin::Left, &packed(&key), values).unwrap();
    }
    let (shelves, stop) = (&shelves, &CancellationToken::new());
    Settling { plan, shelves, rows: 0, most_kept: usize::MAX, keeps_all: false, file: None, stop }.run().unwrap()
}

#[test]
fn the_last_row_held_is_the_one_that_reaches_64_mebibytes() {
    let plan = plan(vec![rule(json!({}), true, false)]);
    let besides_text = unpaired(&plan, &[1_000]).kept[0].size() - 1_000;
    let held = |short_by: usize| {
        let mut lengths = [(1 << 20) - besides_text; 66];
        lengths[0] -= short_by;
        let tally = unpaired(&plan, &lengths);
        (tally.kept.len(), tally.findings)
    };
    assert_eq!([1, 0].map(held), [(65, 66), (64, 66)]);
}

#[test]
fn a_stored_results_file_has_10_000_lines_and_16_mebibytes() {
    let plan = plan(vec![rule(json!({}), true, false)]);
    let stored = |lengths: &[usize]| stored_lines(&plan, &unpaired(&plan, lengths), true);
    let counted = |lengths: &[usize]| {
        let (kept, lines) = stored(lengths);
        (kept, lines.len() - 1)
    };
    assert_eq!(counted(&[1; 10_000]), (Kept::EveryItem, 10_000));
    assert_eq!(counted(&[1; 10_001]), (Kept::FirstFindings, 10_000));

    let besides_text = stored_size(&stored(&[1]).1[1]) - 1;
    let mut lengths = [(8 << 10) - besides_text; 2_048];
    assert_eq!(counted(&lengths), (Kept::EveryItem, 2_048));
    lengths[0] += 1;
    assert_eq!(counted(&lengths), (Kept::FirstFindings, 2_047));
}

#[test]
fn a_review_takes_10_000_findings_and_10_mebibytes() {
    let plan = plan(vec![rule(json!({}), true, false)]);
    let finding = unpaired(&plan, &[1]).kept[0].finding(&plan);
    assert_eq!([10_000, 10_001].map(|count| super::fits_a_review(&vec![finding.clone(); count])), [true, false]);
    let fits = |bytes: usize| {
        let mut findings = [finding.clone()];
        let more = bytes - stored_size(&findings);
        findings[0].row += &"x".repeat(more);
        super::fits_a_review(&findings)
    };
    assert_eq!([10 << 20, (10 << 20) + 1].map(fits), [true, false]);
}
