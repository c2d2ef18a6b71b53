//! Tells our documents from other tools'. A near miss is an error, since skipping it would silently drop a check.

use super::node::{Node, Shape};
use super::text::Report;
use crate::definition::{API_VERSION, Kind};
use crate::words::closest;

/// The document's kind, if it is ours. If it is ours but of no known kind, that is reported.
pub fn kind_of(root: &Node, report: &mut Report) -> Option<Kind> {
    if matches!(&root.shape, Shape::List(items) if items.iter().any(is_ours)) {
        report.error(root.at, "definitions can't be items of a list: put a line `---` between them");
        return None;
    }
    // No-break spaces after the colons make a whole document one piece of text.
    if root.as_str().is_some_and(|text| text.contains(API_VERSION)) {
        report.error(root.at, "this definition reads as plain text: put an ordinary space after each `:`");
        return None;
    }
    if !is_ours(root) {
        return None;
    }
    let typed = root.get("kind").and_then(Node::as_str);
    let kind = typed.and_then(Kind::named);
    if kind.is_none() {
        let kinds = Kind::ALL.map(Kind::as_str);
        let remedy = match typed.and_then(|typed| closest(typed, kinds)) {
            Some(suggestion) => format!("did you mean `{suggestion}`?"),
            None => format!("the kinds are {}", kinds.join(", ")),
        };
        let cause = typed.map_or("a definition needs a `kind`".to_owned(), |typed| format!("unknown kind `{typed}`"));
        report.error(root.locate("/kind", true), format!("{cause}; {remedy}"));
    }
    kind
}

fn is_ours(root: &Node) -> bool {
    if root.get("apiVersion").and_then(Node::as_str) == Some(API_VERSION) {
        return true;
    }
    let is_our_version = |text: &str| {
        let group = text.split(['/', '.']).next().unwrap_or(text);
        closest(group, ["tallyline"]).is_some() || closest(text, [API_VERSION]).is_some()
    };
    let value_of = |wanted| root.entries().find(|(key, _)| closest(key, [wanted]).is_some()).map(|(_, value)| value);
    let kind = value_of("kind")
        .and_then(Node::as_str)
        .and_then(|typed| closest(typed, Kind::ALL.map(Kind::as_str)))
        .and_then(Kind::named);
    match root.get("apiVersion").or_else(|| value_of("apiVersion")).and_then(Node::as_str) {
        Some(version) if is_our_version(version) => true,
        // Other tools have a Resource or a Template, but a bare `v1` with another of our kinds is a slip.
        Some(version) => {
            !version.contains('/') && kind.is_some_and(|kind| !matches!(kind, Kind::Resource | Kind::Template))
        }
        None => kind.is_some() || root.entries().any(|(_, value)| value.as_str() == Some(API_VERSION)),
    }
}
