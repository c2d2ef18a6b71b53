//! Between a typed answer and the value that its field takes.

use itertools::Itertools;
use serde_json::Value as Json;

use super::rules::Rules;
use crate::definition::load::read_value;
use crate::definition::to_inline_yaml;
use crate::value::{has_leading_zero, parse_number};

/// A value of the wrong type is passed on, for the schema to say what is wrong with it.
pub fn read(text: &str, rules: &Rules) -> Result<Json, String> {
    let is_bracketed = |bracket, type_name| text.starts_with(bracket) && rules.takes(type_name);
    match rules.narrowest("type").as_str() {
        Some("string") => Ok(text.into()),
        Some("object") => read_value(text),
        _ if is_bracketed('[', "array") || is_bracketed('{', "object") => read_value(text),
        Some("array") if rules.of_items().narrowest("type") == "object" => read_value(text),
        Some("array")
            if text.contains(['"', '\''])
                && let Ok(list) = read_value(&format!("[{text}]")) =>
        {
            Ok(list)
        }
        Some("array") => {
            let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
            items.map(|item| read(item, &rules.of_items())).collect()
        }
        _ => Ok(scalar(text)),
    }
}

/// A code such as `007` stays text, and so does whatever stands in quotes.
fn scalar(text: &str) -> Json {
    let is_quoted = |quote| text.len() > 1 && text.starts_with(quote) && text.ends_with(quote);
    let is_number = parse_number(text).is_some()
        && !text.contains(['e', 'E', '+'])
        && !has_leading_zero(text.trim_start_matches('-').as_bytes());
    match is_number || is_quoted('"') || is_quoted('\'') || text == "true" || text == "false" {
        true => read_value(text).unwrap_or_else(|_| text.into()),
        false => text.into(),
    }
}

/// The plainest text that [`read`] takes for this value.
pub fn spell(value: &Json, rules: &Rules) -> String {
    let bare = |value: &Json| value.as_str().map_or_else(|| to_inline_yaml(value), Into::into);
    let plain = value.as_array().map_or_else(|| bare(value), |items| items.iter().map(bare).join(", "));
    let reads_back = !plain.is_empty() && read(plain.trim(), rules).as_ref() == Ok(value);
    if reads_back || rules.narrowest("type") == "string" { plain } else { to_inline_yaml(value) }
}
