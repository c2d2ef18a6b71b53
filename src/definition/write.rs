//! Definitions as YAML text that reads back as the same values. The YAML library would round a long number.

use itertools::Itertools;
use serde_json::Value as Json;

/// A document in block style, with a closing line break. Keys keep their order.
pub fn to_yaml(document: &Json) -> String {
    let mut out = String::new();
    write_block(document, "", false, &mut out);
    out.trim_start_matches(['\n', ' ']).to_owned() + "\n"
}

/// A value on one line, as in `{type: UNIQUE, columns: [id]}`.
pub fn to_inline_yaml(value: &Json) -> String {
    match value {
        Json::Object(map) => {
            let entry = |(key, value): (&String, _)| format!("{}: {}", one_line(key, true), to_inline_yaml(value));
            format!("{{{}}}", map.iter().map(entry).join(", "))
        }
        Json::Array(items) => format!("[{}]", items.iter().map(to_inline_yaml).join(", ")),
        Json::String(text) => one_line(text, true),
        other => other.to_string(),
    }
}

/// Writes what follows a key's `:`, or an item's `-`.
fn write_block(value: &Json, indent: &str, is_item: bool, out: &mut String) {
    let deeper = format!("{indent}  ");
    match value {
        Json::Object(map) if !map.is_empty() => {
            for (index, (key, value)) in map.iter().enumerate() {
                *out += &if index == 0 && is_item { " ".to_owned() } else { format!("\n{indent}") };
                *out += &format!("{}:", one_line(key, false));
                write_block(value, &deeper, false, out);
            }
        }
        Json::Array(items) if items.iter().any(|item| item.is_object() || item.is_array()) => {
            for item in items {
                *out += &format!("\n{indent}-");
                write_block(item, &deeper, true, out);
            }
        }
        Json::String(text) if !indent.is_empty() && suits_a_block(text) => {
            *out += if text.ends_with('\n') { " |" } else { " |-" };
            for line in text.lines() {
                *out += &format!("\n{}{line}", if line.is_empty() { "" } else { indent });
            }
        }
        Json::String(text) => *out += &format!(" {}", one_line(text, false)),
        other => *out += &format!(" {}", to_inline_yaml(other)),
    }
}

fn suits_a_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.strip_suffix('\n').unwrap_or(text).ends_with(char::is_whitespace)
        && !text.contains(|character| needs_escape(character) && !matches!(character, '\n' | '\t'))
}

/// Controls, and what some version of YAML takes for a line break or refuses.
fn needs_escape(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn one_line(text: &str, is_in_brackets: bool) -> String {
    if !text.contains(needs_escape) {
        if can_go_bare(text, is_in_brackets) {
            return text.to_owned();
        } else if text.contains(['"', '\\']) {
            return format!("'{}'", text.replace('\'', "''"));
        }
    }
    let escaped = |character| match character {
        _ if needs_escape(character) => format!("\\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    };
    Json::from(text).to_string().chars().map(escaped).collect()
}

/// Whether every reader of YAML, old or new, takes the text for text without quotes.
fn can_go_bare(text: &str, is_in_brackets: bool) -> bool {
    const OTHER_TYPES: [&str; 11] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n", "nan", "inf"];
    let is_amount = |number: &str| !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
    let starts_well = text.starts_with(|first: char| first.is_alphabetic() || matches!(first, '$' | '/'))
        || text.strip_suffix(['s', 'm', 'h', 'd', '%']).is_some_and(is_amount);
    let is_syntax = text.ends_with(|last: char| last.is_whitespace() || last == ':')
        || text.contains(": ")
        || text.contains(" #")
        || (is_in_brackets && text.contains([',', '[', ']', '{', '}', ':', '?']));
    starts_well && !is_syntax && !OTHER_TYPES.iter().any(|word| text.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_document_looks_as_a_person_would_write_it() {
        let long: Json = serde_json::from_str("12345678901234567890.123456789").unwrap();
        let document = json!({"spec": {
            "schedule": "*/5 * * * *",
            "checks": [
                {"sql": "SELECT 1\n\n  FROM t", "expected": long},
                {"pattern": "^\\d+$", "values": ["open", "no", "007", "a, b", 1], "maxAge": "6h", "to": {}},
            ],
        }});
        let wanted = r#"spec:
  schedule: "*/5 * * * *"
  checks:
    - sql: |-
        SELECT 1

          FROM t
      expected: 12345678901234567890.123456789
    - pattern: '^\d+$'
      values: [open, "no", "007", "a, b", 1]
      maxAge: 6h
      to: {}
"#;
        assert_eq!(to_yaml(&document), wanted);
        assert_eq!(to_inline_yaml(&json!({"type": "UNIQUE", "columns": ["id"]})), "{type: UNIQUE, columns: [id]}");
    }

    #[test]
    fn any_text_reads_back_as_itself() {
        let pieces: Vec<&str> =
            "a|a|é|1|e|0x|.|null|true|~| | |\n|\n|\t|\r|:|#|-|---|?|,|[|]|{|}|'|\"|\\|&|*|!|%|@|`|>|$|h\
             |\0|\u{7f}|\u{85}|\u{a0}|\u{2028}|\u{feff}|\u{ffff}|🙂"
                .split('|')
                .chain(["|"])
                .collect();
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..5_000 {
            let text: String = (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let document = json!({"a": text, "b": [text], "c": [{&text: text}, text, [[text]]], "d": text});
            for yaml in [to_yaml(&document), to_inline_yaml(&document)] {
                assert_eq!(serde_yaml::from_str::<Json>(&yaml).ok().as_ref(), Some(&document), "{yaml}");
            }
        }
    }
}
