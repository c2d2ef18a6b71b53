use itertools::Itertools;
use serde_json::Value as Json;
use similar::{ChangeTag, TextDiff};

use super::style::{BOLD, DIM, GREEN, PLAIN, RED, YELLOW, paint};
use crate::definition::{spelling, to_yaml};
use crate::plan::{Action, Change, tally};

/// The changes as a coloured diff, and their tally. `is_applied` words it in the past.
pub fn text(changes: &[Change], revision: &str, is_applied: bool) -> String {
    let mut out: String = changes.iter().map(change).collect();
    let tally = tally(changes, is_applied);
    out += &paint(BOLD, format!("{} {revision:.7}: {tally}", if is_applied { "Published" } else { "Plan for" }));
    out + "\n"
}

fn change(change: &Change) -> String {
    let (sign, style) = match change.action {
        Action::Create | Action::Restore => ('+', GREEN),
        Action::Update => ('~', YELLOW),
        Action::Archive => ('-', RED),
    };
    let title =
        format!("{sign} {} {} {}, version {}", spelling(&change.action), change.kind, change.name, change.version);
    let body = change.after.as_ref().map(|after| diff(change.before.as_deref(), &after.json)).unwrap_or_default();
    format!("{}\n{body}\n", paint(style.bold(), title))
}

/// The difference between two stored definitions, as YAML.
pub fn diff(before: Option<&str>, after: &str) -> String {
    let (before, after) = (before.map(yaml).unwrap_or_default(), yaml(after));
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(&before, &after);
    let line = |change: similar::Change<&str>| {
        let (sign, style) = match change.tag() {
            ChangeTag::Insert => ('+', GREEN),
            ChangeTag::Delete => ('-', RED),
            ChangeTag::Equal => (' ', PLAIN),
        };
        format!("  {}\n", paint(style, format!("{sign} {}", change.value().trim_end_matches('\n'))))
    };
    let hunks = diff
        .grouped_ops(3)
        .into_iter()
        .map(|hunk| hunk.iter().flat_map(|op| diff.iter_changes(op)).map(line).collect::<String>());
    hunks.collect_vec().join(&format!("  {}\n", paint(DIM, "  ...")))
}

fn yaml(json: &str) -> String {
    let mut document = serde_json::from_str(json).unwrap_or_else(|_| Json::from(json));
    document.as_object_mut().map(|keys| keys.shift_remove("apiVersion"));
    to_yaml(&document)
}
