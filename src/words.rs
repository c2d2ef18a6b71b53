//! Names, numbers and users' text in a message.

use std::fmt::Display;

use itertools::Itertools;

/// "1 task", "2 tasks".
pub fn count<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    format!("{number} {noun}{}", if number == N::from(1) { "" } else { "s" })
}

/// The first names, with commas between them. No message that lists names has room for more.
pub fn listed(names: impl IntoIterator<Item = impl Display>) -> String {
    names.into_iter().take(50).join(", ")
}

/// At most `longest` characters, of which the last is `…` if there were more.
pub fn shortened(text: &str, longest: usize) -> String {
    match text.chars().nth(longest) {
        Some(_) => text.chars().take(longest - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// The text without line breaks or control characters, cut short to `longest` characters.
pub fn one_line(text: &str, longest: usize) -> String {
    let mut words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    shortened(&words.join(" "), longest)
}

/// The name that `typed` is most likely a misspelling of.
pub fn closest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let simplify = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "");
    let typed = simplify(typed);
    let most_edits = (typed.len() / 3).clamp(1, 3);
    names
        .into_iter()
        .map(|name| (simplify(name), name))
        .filter(|(simple, _)| simple.len().abs_diff(typed.len()) <= most_edits)
        .map(|(simple, name)| (strsim::osa_distance(&typed, &simple), name))
        .filter(|(edits, _)| *edits <= most_edits)
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, name)| name)
}

/// What ends a message about a wrong name, if there is one to suggest.
pub fn did_you_mean(name: Option<&str>) -> String {
    name.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}
