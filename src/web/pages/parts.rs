//! What several pages draw.

use jiff::Timestamp;
use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;

use crate::definition::{Level, spelling};
use crate::outcome::{CheckResult, Outcome, Run, Span, Verdict};
use crate::report::run::standing;
use crate::store::Condition;
use crate::value::Value;

pub const GOOD: &str = "good";
pub const WARN: &str = "warn";
pub const BAD: &str = "bad";

pub fn badge(tone: &str, text: &str) -> Markup {
    html! { span class={ "badge " (tone) } { (text.replace('_', " ")) } }
}

pub fn condition_tone(condition: Condition) -> &'static str {
    match condition {
        Condition::Failed | Condition::Unknown | Condition::Overdue | Condition::Suspended => BAD,
        Condition::InReview | Condition::Warned => WARN,
        Condition::Passed => GOOD,
        Condition::NotRun | Condition::Draft => "",
    }
}

pub fn condition_badge(condition: Condition) -> Markup {
    badge(condition_tone(condition), condition.word())
}

pub fn run_badge(run: &Run) -> Markup {
    let tone = match run.result.verdict {
        Some(Verdict::Passed) => GOOD,
        Some(Verdict::Failed | Verdict::Unknown) => BAD,
        None if run.result.review.is_none() => "",
        Some(Verdict::Warned) | None => WARN,
    };
    badge(tone, &standing(run))
}

pub fn outcome_tone(check: &CheckResult) -> &'static str {
    match check.outcome {
        Outcome::Match => GOOD,
        _ if check.is_finding() && check.level == Level::Warn => WARN,
        _ => BAD,
    }
}

pub fn outcome_badge(check: &CheckResult) -> Markup {
    badge(outcome_tone(check), &spelling(&check.outcome))
}

pub fn when(time: Timestamp) -> Markup {
    html! { time datetime=(time.strftime("%Y-%m-%dT%H:%M:%SZ")) { (time.strftime("%Y-%m-%d %H:%M:%S UTC")) } }
}

pub fn period(span: Span) -> Markup {
    html! { (span.start.strftime("%Y-%m-%d %H:%M")) " to " (span.end.strftime("%Y-%m-%d %H:%M UTC")) }
}

/// A value that is missing or withheld is a dash.
pub fn value(json: &Json) -> Markup {
    if json.is_null() {
        html! { span.soft { "—" } }
    } else {
        cell(json)
    }
}

pub fn cell(json: &Json) -> Markup {
    html! { span.value.soft[json.is_null()] { (Value::from_json(json)) } }
}

pub fn expected(check: &CheckResult) -> Markup {
    html! {
        @if !check.expected.is_null() { (check.compare_type.map_or("", |compare| compare.phrase())) }
        @match check.expected.as_array().map(Vec::as_slice) {
            Some([lowest, highest]) => { (value(lowest)) " and " (value(highest)) }
            _ => (value(&check.expected)),
        }
    }
}

/// A table that scrolls by itself, also by keyboard. A header that starts with `~` is dropped on a phone.
pub fn table(label: &str, headers: &[&str], rows: Markup) -> Markup {
    let header = |name: &&str| html! { th.roomy[name.starts_with('~')] scope="col" { (name.trim_start_matches('~')) } };
    data_table(label, html! { @for name in headers { (header(name)) } }, rows)
}

pub fn data_table(label: &str, headers: Markup, rows: Markup) -> Markup {
    html! { div.table tabindex="0" role="group" aria-label=(label) { table { thead { tr { (headers) } } tbody { (rows) } } } }
}

/// Terms with their values. Those without a value are left out.
pub fn facts<const N: usize>(facts: [(&str, Option<Markup>); N]) -> Markup {
    html! { dl { @for (term, fact) in facts { @if let Some(fact) = fact { div { dt { (term) } dd { (fact) } } } } } }
}

pub fn text(text: impl maud::Render) -> Markup {
    html! { (text) }
}

pub fn task_link(task: &str) -> Markup {
    html! { a href={ "/tasks/" (task) } { (task) } }
}

pub fn run_link(id: i64) -> Markup {
    html! { a href={ "/runs/" (id) } { "Run " (id) } }
}

pub fn commit(id: &str) -> Markup {
    html! { code title=(id) { (id.get(..7).unwrap_or(id)) } }
}

/// A form for a call, after which the browser goes `back`.
pub fn form(path: &str, back: &str, fields: Markup) -> Markup {
    html! { form method="post" action={ "/do" (path) } { input type="hidden" name="back" value=(back); (fields) } }
}

pub fn comment_field(name: &str, label: &str) -> Markup {
    html! { label.wide { (label) input name=(name) autocomplete="off"; } }
}

/// Starts the name of a field that is percent-encoded once more.
pub const ENCODED: &str = "encoded-";

/// A hidden field for users' text, whose line breaks a browser would otherwise respell.
pub fn verbatim(name: &str, text: &str) -> Markup {
    html! { input type="hidden" name={ (ENCODED) (name) } value=(utf8_percent_encode(text, NON_ALPHANUMERIC)); }
}
