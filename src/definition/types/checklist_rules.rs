//! Which keys of a Checklist go together.

use schemars::Schema;
use serde_json::{Value as Json, json};

use super::{Checklist, Expectation};
use crate::definition::schema::forbidden;

const MOST_LIST_CHECKS: usize = 20;
const LIST: &str =
    "a list is `resourceId` with `table` (and perhaps `filter`), `resourceId` with `sql`, or `records` alone";

pub(super) fn for_comparison(schema: &mut Schema) {
    let reason = "a `script` decides alone, so it takes no `compareType` or `tolerance`";
    let script = excludes("script", &["compareType", "tolerance"], reason);
    schema.insert("allOf".to_owned(), json!([Expectation::tolerance_rule(), script]));
}

pub(super) fn for_list(schema: &mut Schema) {
    let records = excludes("records", &["resourceId", "table", "filter", "sql"], LIST);
    schema.insert("allOf".to_owned(), json!([records, excludes("sql", &["table", "filter"], LIST)]));
}

pub(super) fn for_operand(schema: &mut Schema) {
    let reason = "a value comes from one place: `column`, `value`, or `resourceId` with `sql`";
    let column = excludes("column", &["value", "resourceId", "sql"], reason);
    schema.insert("allOf".to_owned(), json!([column, excludes("value", &["resourceId", "sql"], reason)]));
}

fn excludes(key: &str, others: &[&str], reason: &str) -> Json {
    let others: Json = others.iter().map(|other| (*other, forbidden(reason))).collect();
    json!({"if": {"required": [key]}, "then": {"properties": others}})
}

fn one_of(choices: &[&[&str]], reason: &str) -> Json {
    json!({"anyOf": choices.iter().map(|keys| json!({"required": keys})).collect::<Json>(), "errorMessage": reason})
}

impl Checklist {
    /// The rules that hold only once nothing more can come from a template.
    pub(in crate::definition) fn rules_when_complete() -> Json {
        let list = one_of(&[&["records"], &["resourceId", "table"], &["resourceId", "sql"]], LIST);
        let column = json!({"required": ["column"], "errorMessage": "with `lists`, a value needs `column`"});
        let single = one_of(
            &[&["value"], &["resourceId", "sql"]],
            "without `lists`, a value is `{value: ...}` or `{resourceId: ..., sql: ...}`",
        );
        let each = |operand| json!({"properties": {"observed": operand, "expected": operand}});
        let too_many = format!("lists take at most {MOST_LIST_CHECKS} checks: use `compareAll`");
        let no_check = "a Checklist needs `checks`, or `lists` with `compareAll: true`";
        json!([
            {
                "if": {"required": ["lists"]},
                "then": {"properties": {
                    "lists": {"properties": {"left": list, "right": list}},
                    "checks": {"items": each(&column), "maxItems": MOST_LIST_CHECKS, "errorMessage": too_many},
                }},
                "else": {"properties": {"checks": {"items": each(&single)}}},
            },
            {
                "if": {
                    "required": ["lists"],
                    "properties": {"lists": {"required": ["compareAll"], "properties": {"compareAll": {"not": {"const": false}}}}},
                },
                "else": {
                    "required": ["checks"],
                    "errorMessage": no_check,
                    "properties": {
                        "checks": {"minItems": 1, "errorMessage": no_check},
                        "lists": {"properties": {"ignoreColumns": forbidden("`ignoreColumns` goes with `compareAll: true`")}},
                    },
                },
            },
        ])
    }
}
