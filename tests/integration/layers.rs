//! The layers of `docs/architecture.md`.

use std::path::Path;

/// In an order in which each module may import only those before it, which rules out cycles.
const MODULES: &[&str] = &[
    "words",
    "value",
    "schedule",
    "sql",
    "definition",
    "outcome",
    "plan",
    "address",
    "http",
    "secrets",
    "source",
    "datastore",
    "store",
    "forge",
    "notifier",
    "llm",
    "report",
    "check",
    "suggest",
    "operation",
    "controller",
    "web",
    "cli",
];
const ADAPTERS: [&str; 6] = ["source", "datastore", "store", "forge", "notifier", "llm"];
const PURE: [&str; 7] = ["words", "value", "schedule", "sql", "definition", "outcome", "plan"];
const ENTRY_POINTS: [&str; 2] = ["web", "cli"];

/// What is wrong with the imports in a file of `module`.
fn breaches(module: &str, code: &str) -> Vec<String> {
    let code: String = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let rank = |name: &str| MODULES.iter().position(|known| *known == name);
    let own = rank(module).unwrap_or_else(|| panic!("`{module}` is in no layer"));
    let paths = regex::Regex::new(r"crate::(\w+|\{[^}]*\})").unwrap();
    let imported =
        paths.captures_iter(&code).flat_map(|path| path.get(1).unwrap().as_str().split(|c: char| !c.is_alphanumeric()));
    let is_forbidden = |other: &&str| {
        rank(other) > Some(own) || (*other != module && ADAPTERS.contains(&module) && ADAPTERS.contains(other))
    };
    let unknown_to_it: &[&str] = match module {
        _ if PURE.contains(&module) => &["std::fs", "std::net", "tokio", "sqlx", "git2", "reqwest", "::now()"],
        _ if ENTRY_POINTS.contains(&module) => &["sqlx", "git2", "crate::sql", "crate::source"],
        _ => &[],
    };
    imported
        .filter(is_forbidden)
        .chain(unknown_to_it.iter().copied().filter(|name| code.contains(name)))
        .map(Into::into)
        .collect()
}

#[test]
fn no_module_imports_from_below() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for entry in ignore::Walk::new(&root).map(Result::unwrap).filter(|entry| entry.path().is_file()) {
        let module = entry.path().strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap();
        let module = module.trim_end_matches(".rs");
        if matches!(module, "lib" | "main") {
            continue;
        }
        // So many steps up lead to the crate's root too.
        let steps_to_root = "super::".repeat(entry.depth() - usize::from(entry.file_name() == "mod.rs"));
        let code = std::fs::read_to_string(entry.path()).unwrap().replace(&steps_to_root, "crate::");
        let found = breaches(module, &code);
        assert!(found.is_empty(), "{} uses {found:?}", entry.path().display());
    }
}

#[test]
fn a_planted_import_is_found() {
    assert_eq!(breaches("plan", "use crate::store::Store; use crate::value::Value;"), ["store"]);
    assert_eq!(breaches("store", "use crate::{datastore, value};"), ["datastore"]);
    assert_eq!(breaches("schedule", "let now = Timestamp::now();"), ["::now()"]);
    assert_eq!(breaches("cli", "use git2::Repository;"), ["git2"]);
    assert_eq!(breaches("web", "use crate::source::Repository;"), ["crate::source"]);
}
