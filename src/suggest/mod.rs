//! Drafts of checks: from a profile of the data, or from a language model's answer to a question.

pub mod ask;
pub mod profile;

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::definition::{API_VERSION, Kind};

/// Leaves room for a number after it.
const LONGEST_NAME: usize = 120;

/// A task that runs only when it is asked to. `spec` is a map.
fn draft(kind: Kind, name: &str, description: &str, spec: Json) -> Json {
    let mut whole = json!({"status": "DRAFT"});
    spec.as_object().into_iter().flatten().for_each(|(key, value)| whole[key] = value.clone());
    let metadata = json!({"name": name, "description": description, "tags": ["suggested"]});
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": whole})
}

/// A name for a task that is like `wanted`, and not `taken`.
fn free_name(wanted: &str, taken: &BTreeSet<String>) -> String {
    let words = words(wanted).into_iter().map(|word| word.replace(|letter: char| !letter.is_ascii(), ""));
    let mut name = words.filter(|word| !word.is_empty()).join("-");
    name.truncate(LONGEST_NAME);
    unused(if name.is_empty() { "suggested" } else { &name }, taken)
}

/// `name`, with a number after it if it is `taken`.
fn unused(name: &str, taken: &BTreeSet<String>) -> String {
    let mut names = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
    names.find(|name| !taken.contains(name)).unwrap_or_default()
}

/// The words of `unit_price`, `UnitPrice` or `Unit price`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in [' '].into_iter().chain(name.chars()).tuple_windows() {
        if before.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_gives_a_valid_name_that_is_free() {
        let taken = ["shop-orders", "shop-orders-2"].map(String::from).into();
        for (wanted, name) in [
            ("shop InvoiceLine", "shop-invoice-line"),
            ("shop \"Orders\"", "shop-orders-3"),
            ("_größe 1", "gre-1"),
            ("注文", "suggested"),
        ] {
            assert_eq!(free_name(wanted, &taken), name);
        }
        assert_eq!(free_name(&"a".repeat(500), &taken).len(), LONGEST_NAME);
    }
}
