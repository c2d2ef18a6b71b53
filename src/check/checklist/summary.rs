//! From the tally of two lists to the results of their checks.

use itertools::Itertools;

use super::fingerprint;
use super::plan::{COLUMNS_CHECK, KEYS_CHECK, ListPlan, SIDES};
use super::settle::{RuleTally, Tally};
use crate::definition::{Level, Unmatched};
use crate::outcome::{CheckResult, Finding, FindingKind, Outcome, RowCounts};
use crate::value::Value;
use crate::words::count;

const NO_PARTNERS: &str = "no row has a partner, so nothing was compared: set `allowEmpty: true` if that is fine";
const BOTH_EMPTY: &str = "both lists are empty: set `allowEmpty: true` if that is fine";

/// A result for the keys, one for the columns if a side lacks any, and one for each rule.
pub fn checks(plan: &ListPlan, tally: &Tally) -> Vec<CheckResult> {
    let level = plan.lists.level;
    let lacking = missing_columns(plan).map(|(_, message)| message).collect_vec();
    let columns = (!lacking.is_empty()).then(|| CheckResult {
        message: Some(lacking.join(", and ")),
        ..counted(COLUMNS_CHECK, level, Outcome::Discrepancy, lacking.len() as u64)
    });
    let rules = tally.by_rule.iter().enumerate().map(|(rule, own)| of_rule(plan, rule, own, tally.rows.paired));
    let mut checks = [of_keys(plan, tally.rows)].into_iter().chain(columns).chain(rules).collect_vec();
    if let Some(why) = nothing_compared(plan, tally) {
        for check in checks.iter_mut().filter(|check| check.outcome == Outcome::Match) {
            (check.outcome, check.message) = (Outcome::Unable, Some(why.to_owned()));
        }
    }
    checks
}

/// The findings that are about no one row.
pub fn general_findings(plan: &ListPlan, tally: &Tally) -> Vec<Finding> {
    let finding = |row: String, kind, level: Level, message: String| Finding {
        row,
        key: Vec::new(),
        kind,
        level,
        fingerprint: fingerprint(&(
            &message,
            level,
            plan.lists.sides().map(|(_, it)| (&it.resource_id, &it.table, &it.sql)),
        )),
        message: Some(message),
        differences: Vec::new(),
        resolution: None,
    };
    let level = plan.lists.level;
    let worst = if plan.rules.iter().any(|rule| rule.check.level == Level::Error) { Level::Error } else { level };
    let empty =
        nothing_compared(plan, tally).map(|why| finding("(empty)".into(), FindingKind::Empty, worst, why.into()));
    let columns = missing_columns(plan)
        .map(|(name, message)| finding(format!("({name})"), FindingKind::MissingColumn, level, message));
    empty.into_iter().chain(columns).collect()
}

fn nothing_compared(plan: &ListPlan, tally: &Tally) -> Option<&'static str> {
    let why = match tally.rows {
        rows if rows == RowCounts::default() => BOTH_EMPTY,
        RowCounts { paired: 0, .. } if plan.lists.unmatched == Unmatched::Note => NO_PARTNERS,
        _ => return None,
    };
    (!plan.lists.allow_empty).then_some(why)
}

fn missing_columns(plan: &ListPlan) -> impl Iterator<Item = (&String, String)> {
    plan.missing_columns.iter().map(|(name, side)| (name, format!("the {} list has no column `{name}`", SIDES[*side])))
}

fn counted(name: &str, level: Level, outcome: Outcome, findings: u64) -> CheckResult {
    CheckResult { expected: 0.into(), ..CheckResult::new(name, level, outcome).with_actual(&Value::integer(findings)) }
}

fn of_keys(plan: &ListPlan, rows: RowCounts) -> CheckResult {
    let unmatched = if plan.lists.unmatched == Unmatched::Finding { rows.left_only + rows.right_only } else { 0 };
    let findings = unmatched + rows.duplicate_keys + rows.blank_keys;
    let parts = [
        (rows.left_only, "row", " only on the left"),
        (rows.right_only, "row", " only on the right"),
        (rows.duplicate_keys, "repeated key", ""),
        (rows.blank_keys, "blank key", ""),
    ];
    let parts = parts.iter().filter(|(number, ..)| *number > 0).map(|(number, noun, rest)| count(*number, noun) + rest);
    let outcome = if findings == 0 { Outcome::Match } else { Outcome::Discrepancy };
    CheckResult {
        message: Some(parts.collect_vec().join(", ")).filter(|message| !message.is_empty()),
        rows_in_scope: Some(rows.paired + rows.left_only + rows.right_only + rows.duplicate_keys + rows.blank_keys),
        ..counted(KEYS_CHECK, plan.lists.level, outcome, findings)
    }
}

fn of_rule(plan: &ListPlan, rule: usize, tally: &RuleTally, paired: u64) -> CheckResult {
    let check = &plan.rules[rule].check;
    let worst_first = [
        (Outcome::Error, tally.errors, "with an error"),
        (Outcome::Discrepancy, tally.discrepancies, "differing"),
        (Outcome::Unable, tally.unable, "not comparable"),
    ];
    let found = worst_first.into_iter().filter(|(_, number, _)| *number > 0).collect_vec();
    let message = (!found.is_empty()).then(|| {
        let numbers = found.iter().map(|(_, number, what)| format!("{number} {what}")).join(", ");
        let example = tally.undecided.as_ref().and_then(|item| {
            let finding = item.finding(plan);
            let difference = finding.differences.iter().find(|difference| difference.check == *check.name)?;
            Some(format!("in row {:.80}, {}", finding.row, difference.message))
        });
        [format!("{numbers} of {}", count(paired, "pair"))]
            .into_iter()
            .chain(example)
            .chain(plan.why_text(rule).map(Into::into))
            .join("; ")
    });
    let outcome = found.first().map_or(Outcome::Match, |(outcome, ..)| *outcome);
    let findings = tally.errors + tally.discrepancies + tally.unable;
    CheckResult { message, rows_in_scope: Some(paired), ..counted(&check.name, check.level, outcome, findings) }
}
