//! A name and a description that follow from what a task checks.

use itertools::Itertools;
use serde_json::Value as Json;

use super::{Form, Input};
use crate::definition::{
    AggregateSide, Body, CheckType, Checklist, CompareType, Definition, Expectation, Kind, List, Operand, Rule,
    RuleType, Scalar, SqlCheck,
};

const MOST_LISTED: usize = 12;

/// After the first table, or else the first check.
pub fn name(form: &Form, is_taken: impl Fn(&str) -> bool) -> Option<String> {
    let fields = form.fields();
    let answer = |key: &str| fields.iter().find(|it| it.path.rsplit('.').next() == Some(key) && !it.text.is_empty());
    let looked_up = fields.iter().find_map(|field| match &field.input {
        Input::Names { lookup, .. } => lookup.table.as_ref(),
        _ => None,
    });
    let first_check = fields.iter().find(|field| field.path.ends_with(".name") && !field.text.is_empty());
    let subject = answer("table").or(first_check).map(|field| &field.text).or(looked_up)?.to_lowercase();
    let words = subject.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let stem: String = words.collect_vec().join("-").chars().take(100).collect();
    let ending = match form.kind {
        Some(Kind::AggregationComparison) => "-totals",
        _ => "",
    };
    let numbered = (2..).map(|number| format!("{stem}{ending}-{number}"));
    [format!("{stem}{ending}")].into_iter().chain(numbered).find(|name| !is_taken(name)).filter(|_| !stem.is_empty())
}

/// In Markdown.
pub fn description(document: &Json) -> Option<String> {
    if let Some(template) = document["spec"]["template"].as_str() {
        let on = document["spec"]["table"].as_str().map(|table| format!(", on {}", code(table)));
        return Some(format!("The checks of the template {}{}.", code(template), on.unwrap_or_default()));
    }
    let mut named = document.clone();
    named["metadata"] = serde_json::json!({"name": ""});
    let definition = Definition::from_json(&named.to_string()).ok()?;
    let (opening, claims): (String, Vec<String>) = match &definition.as_task()?.body {
        Body::TableCheck(task) => {
            let opening = format!("In {}{}", code(&task.table), scope(task.filter.as_deref()));
            (opening, task.checks.iter().map(rule).collect::<Option<_>>()?)
        }
        Body::DataCheck(task) => {
            (format!("On {}", code(&task.resource_id)), task.checks.iter().map(query).collect::<Option<_>>()?)
        }
        Body::AggregationComparison(task) => {
            let (target, reference) = (aggregate(&task.target), aggregate(&task.reference));
            let within = task.tolerance.as_ref().map(|it| format!(", within {}", it.0)).unwrap_or_default();
            return Some(format!("{target} {} {reference}{within}.", verb(task.compare_type.phrase())));
        }
        Body::Checklist(task) => checklist(task),
    };
    let more = claims.len().checked_sub(MOST_LISTED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    Some(match &claims[..] {
        [] => format!("{opening}."),
        [only] if opening.starts_with("The rows") => format!("{opening}, and {only}."),
        [only] => format!("{opening}, {only}."),
        _ => format!("{opening}:\n\n- {}", claims.iter().take(MOST_LISTED).chain(&more).join("\n- ")),
    })
}

fn code(text: &str) -> String {
    let text = text.split_whitespace().join(" ");
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{space}{text}{space}{fence}")
}

fn value(Scalar(value): &Scalar) -> String {
    if value.to_json().is_string() { code(&value.to_string()) } else { value.to_string() }
}

fn scope(filter: Option<&str>) -> String {
    filter.map(|filter| format!(" where {}", code(filter))).unwrap_or_default()
}

fn verb(phrase: &str) -> String {
    if phrase.is_empty() { "equals".to_owned() } else { format!("is {}", phrase.trim_end()) }
}

fn bounds(Expectation { min_value, max_value, .. }: &Expectation) -> Option<String> {
    Some(match (min_value, max_value) {
        (Some(min), Some(max)) => format!("between {} and {}", value(min), value(max)),
        (Some(min), None) => format!("at least {}", value(min)),
        (None, max) => format!("at most {}", value(max.as_ref()?)),
    })
}

fn wanted(expectation: &Expectation) -> Option<String> {
    if expectation.compare_type == CompareType::Between {
        return bounds(expectation);
    }
    let within = expectation.tolerance.as_ref().map(|it| format!(" within {}", it.0)).unwrap_or_default();
    Some(format!("{}{}{within}", expectation.compare_type.phrase(), value(expectation.expected.as_ref()?)))
}

fn rule(rule: &Rule) -> Option<String> {
    let column = || rule.column.as_deref().map(code);
    let columns = || (!rule.columns.is_empty()).then(|| rule.columns.iter().map(|name| code(name)).join(", "));
    let claim = match rule.rule_type {
        RuleType::NotNull => format!("{} is never NULL", column()?),
        RuleType::Unique => format!("no two rows have the same {}", columns()?),
        RuleType::Range => format!("{} is {}", column()?, bounds(&rule.expectation)?),
        RuleType::AcceptedValues if rule.values.len() > MOST_LISTED => {
            format!("{} is one of {} values", column()?, rule.values.len())
        }
        RuleType::AcceptedValues => format!("{} is one of {}", column()?, rule.values.iter().map(value).join(", ")),
        RuleType::Pattern => format!("{} matches {}", column()?, code(rule.pattern.as_ref()?)),
        RuleType::Length => format!("{} has {} characters", column()?, bounds(&rule.expectation)?),
        RuleType::References => {
            let parent = rule.to.as_ref()?;
            format!("each {} is found in {} of {}", column()?, code(&parent.column), code(&parent.table))
        }
        RuleType::Expression => format!("{} holds for each row", code(rule.sql.as_ref()?)),
        RuleType::RowCount => format!("the number of rows is {}", wanted(&rule.expectation)?),
        RuleType::Metric => format!("{} is {}", code(rule.aggregation.as_ref()?), wanted(&rule.expectation)?),
        RuleType::Freshness => format!("the newest {} is at most {} old", column()?, rule.max_age.as_ref()?.0),
        RuleType::Schema => format!("there are the columns {}", columns()?),
    };
    let percent = (rule.coverage() * bigdecimal::BigDecimal::from(100)).normalized().to_plain_string();
    let share = if percent == "100" { String::new() } else { format!(" (for at least {percent}% of the rows)") };
    Some(format!("{claim}{}{share}", scope(rule.filter.as_deref())))
}

fn query(check: &SqlCheck) -> Option<String> {
    let (subject, expectation) =
        (code(if check.sql.len() <= 100 { &check.sql } else { &check.name }), &check.expectation);
    Some(match check.check_type {
        CheckType::Normal => format!("{subject} gives {}", wanted(expectation)?),
        CheckType::Count => format!("the number of rows from {subject} is {}", wanted(expectation)?),
        CheckType::Exists => {
            let wants_row =
                expectation.expected.as_ref()?.0.to_json().as_bool()? == (expectation.compare_type == CompareType::Eq);
            format!("{subject} returns {} row", if wants_row { "a" } else { "no" })
        }
        CheckType::Empty => format!("{subject} returns no row"),
    })
}

fn aggregate(side: &AggregateSide) -> String {
    format!("{} of {}{}", code(&side.aggregation), code(&side.table), scope(side.filter.as_deref()))
}

fn checklist(task: &Checklist) -> (String, Vec<String>) {
    let operand = |it: &Operand| {
        let written = it.column.as_deref().or(it.sql.as_deref()).map(code);
        written.or(it.value.as_ref().map(value)).unwrap_or_default()
    };
    let claims = task.checks.iter().map(|check| {
        let verb =
            check.script.as_ref().map_or_else(|| verb(check.compare_type.phrase()), |_| "agrees with".to_owned());
        format!("{} {verb} {}", operand(&check.observed), operand(&check.expected))
    });
    let Some(lists) = &task.lists else { return ("At each run".to_owned(), claims.collect()) };
    let list = |list: &List| match (&list.table, &list.resource_id) {
        (Some(table), _) => format!("{}{}", code(table), scope(list.filter.as_deref())),
        (None, Some(resource)) => format!("a query on {}", code(resource)),
        (None, None) => "the listed records".to_owned(),
    };
    let keys = lists.keys.iter().map(|key| code(&key.left)).join(", ");
    let rest = lists.compare_all.then(|| "the columns of the same name are equal".to_owned());
    (
        format!("The rows of {} and {} pair up by {keys}", list(&lists.left), list(&lists.right)),
        claims.chain(rest).collect(),
    )
}
