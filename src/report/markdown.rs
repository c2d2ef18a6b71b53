//! Markdown for a forge. Whoever opens a pull request writes the text in it, so none of that text may act.

use itertools::Itertools;

use super::{plan, style};
use crate::definition::{Diagnostic, spelling};
use crate::plan::Change;

/// The most bytes in one list, table or plan. Three of them fit in a comment on any forge.
const SECTION: usize = 20_000;
const LONGEST_TEXT: usize = 1_000;
const LONGEST_DIFF: usize = 6_000;
/// Forges look for mentions and references after they have undone escapes, so an invisible character must part them.
const JOINER: char = '\u{2060}';

/// Users' text for one line or table cell: no mention, reference, HTML, link or quick action is left in it.
pub fn inert(text: &str) -> String {
    let characters = style::inert(text.trim()).chars().collect_vec();
    let mut out = String::new();
    for (index, &character) in characters.iter().enumerate().take(LONGEST_TEXT) {
        let (before, after) = (&characters[..index], characters.get(index + 1).copied().unwrap_or(' '));
        let is_in_word = before.last().is_some_and(|last| last.is_alphanumeric()) && after.is_alphanumeric();
        let starts_block = before.iter().all(char::is_ascii_digit) && "/-+=.)".contains(character);
        match character {
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '&' => out.extend("&amp;".chars().chain([JOINER])),
            '_' if is_in_word => out.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' => out.extend(['\\', character]),
            '#' | '~' | '$' => out.extend(['\\', character, JOINER]),
            '@' | '!' | '%' => out.extend([character, JOINER]),
            ':' if after == '/' || after.is_alphabetic() => out.extend([':', JOINER]),
            '.' if out.get(out.len().saturating_sub(3)..).is_some_and(|end| end.eq_ignore_ascii_case("www")) => {
                out.extend([JOINER, '.'])
            }
            _ if starts_block && (index == 0 || after == ' ') => out.extend([JOINER, character]),
            _ => out.push(character),
        }
    }
    if characters.len() > LONGEST_TEXT { out + "…" } else { out }
}

/// As many whole items as fit in a section, and the number of the rest.
pub fn within_limit(mut items: impl ExactSizeIterator<Item = String>) -> String {
    let mut out = String::new();
    while let Some(item) = items.next() {
        if out.len() + item.len() > SECTION {
            return format!("{out}\n…and {} more.\n", items.len() + 1);
        }
        out += &item;
    }
    out
}

/// A list by file and line, errors first.
pub fn diagnostics(diagnostics: &[Diagnostic]) -> String {
    let item = |found: &Diagnostic| {
        let place = found.place().map(|(file, line)| format!("{}:{line}: ", inert(file))).unwrap_or_default();
        format!("- **{}** {place}{}\n", spelling(&found.severity), inert(&found.message))
    };
    within_limit(diagnostics.iter().sorted_by_key(|found| found.severity).map(item))
}

/// Each change, with its diff.
pub fn changes(changes: &[Change]) -> String {
    let item = |change: &Change| {
        let Change { action, kind, name, version, before, after } = change;
        let diff = after.as_ref().map(|after| fenced_diff(before.as_deref(), &after.json)).unwrap_or_default();
        format!("**{}** {kind} {}, version {version}\n\n{diff}", spelling(action), inert(name))
    };
    within_limit(changes.iter().map(item))
}

/// Each line starts with a sign or a space, so none is a quick action, and no line can close the fence.
fn fenced_diff(before: Option<&str>, after: &str) -> String {
    let coloured = plan::diff(before, after);
    let plain = anstream::adapter::strip_str(&coloured).to_string();
    let mut body = plain.lines().map(|line| line.strip_prefix("  ").unwrap_or(line)).join("\n");
    if body.len() > LONGEST_DIFF {
        body.truncate(body.floor_char_boundary(LONGEST_DIFF));
        body += "\n  … (cut short)";
    }
    let longest_run = body.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}diff\n{body}\n{fence}\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::definition::Severity;

    #[test]
    fn users_text_cannot_act() {
        let hostile = "/merge @all #12 <img src=x> [a](https://example.com) www.example.com a|b\r\n/close &#64;all";
        let safe = inert(hostile);
        for active in ["@a", "#1", "<", "[a]", "://", "www.", "a|b", "\n", "\r", "&#"] {
            assert!(!safe.contains(active), "{active:?} in {safe}");
        }
        assert!(!safe.starts_with('/'));
        assert_eq!(inert("checks/not-null-customer_id.yaml"), "checks/not-null-customer_id.yaml");
        assert_eq!(inert("1.50"), "1.50");
    }

    #[test]
    fn no_line_of_a_diff_leaves_its_fence() {
        let diff = fenced_diff(None, r#"{"sql": "a\n````\n/merge\r/close"}"#);
        assert_eq!(diff, "`````diff\n+ sql: \"a\\n````\\n/merge\\r/close\"\n`````\n\n");
        let diff = fenced_diff(None, r#"{"sql": "a\n````\n/merge"}"#);
        assert_eq!(diff, "`````diff\n+ sql: |-\n+   a\n+   ````\n+   /merge\n`````\n\n");
    }

    #[test]
    fn a_long_list_says_how_much_is_left_out() {
        let list = diagnostics(&vec![Diagnostic::of_file(Severity::Error, "a.yaml", "x".repeat(977)); 50]);
        assert!(list.ends_with("\n…and 30 more.\n"), "{list}");
    }

    #[test]
    fn a_section_may_have_20_000_bytes() {
        let section = |last| within_limit(["x".repeat(19_000), "x".repeat(last)].into_iter());
        assert_eq!((section(1_000), section(1_001)), ("x".repeat(20_000), "x".repeat(19_000) + "\n…and 1 more.\n"));
    }
}
