//! One compared item, as a finding and as a line of the results file.

use std::borrow::Cow;
use std::cmp::Ordering;

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::plan::{ListPlan, SIDES};
use super::rule::Mismatch;
use super::{fingerprint, key};
use crate::datastore::batch::Cell;
use crate::definition::{Level, Unmatched, spelling};
use crate::outcome::{Difference, Finding, FindingKind};
use crate::value::Value;
use crate::words::count;

/// A pair, a row without a partner, or all the rows of a repeated key.
#[derive(Debug, Clone)]
pub struct Item<'a> {
    pub key: Cow<'a, [u8]>,
    /// A pair that matches has none.
    pub kind: Option<FindingKind>,
    /// The number of rows on each side, and the packed values of the first.
    pub rows: [u64; 2],
    pub values: [Cow<'a, [u8]>; 2],
    /// For a repeated key, the sum of a digest of each row, which doesn't depend on their order.
    pub digest: u64,
    /// By the number of their rule.
    pub mismatches: Cow<'a, [(usize, Mismatch)]>,
}

pub fn header(plan: &ListPlan) -> Vec<Value> {
    let keys = plan.lists.keys.iter().map(|key| key.left.clone());
    let checks = plan
        .rules
        .iter()
        .flat_map(|rule| ["observed", "expected", "outcome"].map(|it| format!("{} {it}", &*rule.check.name)));
    keys.chain(["result".to_owned()]).chain(checks).chain(["message".to_owned()]).map(Value::Text).collect()
}

pub fn digest(side: usize, values: &[u8]) -> u64 {
    let hash = Sha256::new().chain_update([side as u8]).chain_update(values).finalize();
    hash[..8].iter().fold(0, |digest, byte| digest << 8 | u64::from(*byte))
}

impl Item<'_> {
    pub fn is_finding(&self, plan: &ListPlan) -> bool {
        match self.kind {
            Some(FindingKind::LeftOnly | FindingKind::RightOnly) => plan.lists.unmatched == Unmatched::Finding,
            kind => kind.is_some(),
        }
    }

    pub fn owned(&self) -> Item<'static> {
        Item {
            key: self.key.to_vec().into(),
            kind: self.kind,
            rows: self.rows,
            digest: self.digest,
            values: self.values.each_ref().map(|values| values.to_vec().into()),
            mismatches: self.mismatches.to_vec().into(),
        }
    }

    /// About what it takes in memory.
    pub fn size(&self) -> usize {
        self.key.len() + self.values[0].len() + self.values[1].len() + size_of_val(&*self.mismatches)
    }

    /// Key order. Rows with blank keys are told apart by their values, so that each run lists them alike.
    pub fn order(&self, other: &Item) -> Ordering {
        key::order(&self.key, &other.key).then_with(|| self.values.cmp(&other.values))
    }

    /// The key as a list has it, and the values of each side that is compared.
    fn unpack(&self, plan: &ListPlan) -> (Vec<Value>, [Vec<Value>; 2]) {
        let written = self.values.iter().find(|values| !values.is_empty()).unwrap_or(&self.key);
        let key = Cell::all(written).take(plan.key_count()).map(Cell::value).collect();
        let compared = self.values.each_ref().map(|values| match self.kind {
            Some(FindingKind::DuplicateKey) => Vec::new(),
            _ => Cell::all(values).skip(plan.key_count()).map(Cell::value).collect(),
        });
        (key, compared)
    }

    fn differences(&self, plan: &ListPlan, [observed, expected]: &[Vec<Value>; 2]) -> Vec<Difference> {
        let describe = |(rule, mismatch): &(usize, Mismatch)| {
            plan.rules[*rule].difference(mismatch, &observed[*rule], &expected[*rule])
        };
        self.mismatches.iter().map(describe).collect()
    }

    fn message(&self) -> Option<String> {
        let [left, right] = self.rows;
        let side = SIDES[usize::from(left == 0)];
        match self.kind? {
            FindingKind::LeftOnly | FindingKind::RightOnly => Some(format!("only the {side} list has this key")),
            FindingKind::BlankKey => Some(format!("a row of the {side} list has a blank key")),
            FindingKind::DuplicateKey => {
                Some(format!("the key is repeated: {} on the left, {right} on the right", count(left, "row")))
            }
            _ => None,
        }
    }

    pub fn finding(&self, plan: &ListPlan) -> Finding {
        let (key, values) = self.unpack(plan);
        let checks = self.mismatches.iter().map(|(rule, _)| &plan.rules[*rule].check).collect_vec();
        let level = match checks.is_empty() {
            true => plan.lists.level,
            false if checks.iter().any(|check| check.level == Level::Error) => Level::Error,
            false => Level::Warn,
        };
        let lists = &plan.lists;
        let sources = lists.sides().map(|(_, list)| (&list.resource_id, &list.table, &list.filter, &list.sql));
        let mut texts = values.each_ref().map(|side| side.iter().map(Value::to_json).collect_vec());
        texts[0].extend((self.kind == Some(FindingKind::DuplicateKey)).then(|| self.digest.into()));
        Finding {
            row: row_name(&key),
            key: key.iter().map(Value::to_json).collect(),
            kind: self.kind.unwrap_or(FindingKind::Differing),
            level,
            message: self.message(),
            differences: self.differences(plan, &values),
            fingerprint: fingerprint(&(sources, &lists.keys, &self.key, self.rows, texts, checks, level)),
            resolution: None,
        }
    }

    pub fn line(&self, plan: &ListPlan) -> Vec<Value> {
        let (mut line, values) = self.unpack(plan);
        let differences = self.differences(plan, &values);
        let problems = differences.iter().map(|it| format!("{}: {}", it.check, it.message));
        let message = self.message().into_iter().chain(problems).join("; ");
        line.push(Value::Text(self.kind.map_or("match".to_owned(), |kind| spelling(&kind))));
        let is_pair = matches!(self.kind, None | Some(FindingKind::Differing));
        let mut values = values.map(Vec::into_iter);
        for rule in 0..plan.rules.len() {
            line.extend(values.iter_mut().map(|side| side.next().unwrap_or(Value::Null)));
            line.push(match self.mismatches.iter().find(|(own, _)| *own == rule) {
                Some((_, mismatch)) => Value::Text(spelling(&mismatch.outcome)),
                None if is_pair => Value::text("match"),
                None => Value::Null,
            });
        }
        line.push(Value::Text(message));
        line
    }
}

/// The parts with commas between them. One that could be mistaken for something else is in quotes.
fn row_name(key: &[Value]) -> String {
    let part = |value: &Value| match value {
        Value::Null => "(blank)".to_owned(),
        Value::Text(text) if text.trim().is_empty() => "(blank)".to_owned(),
        Value::Text(text)
            if text.starts_with(['"', '(']) || text.trim() != text || (key.len() > 1 && text.contains(',')) =>
        {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        other => other.to_string(),
    };
    key.iter().map(part).join(",")
}
