//! The messages to a model.

use itertools::Itertools;
use serde_json::Value as Json;

use super::schema::{DEFINITIONS, IMPOSSIBLE, SCHEMA};
use crate::datastore::Table;
use crate::definition::{Engine, Kind, spelling};

/// Most servers apply the schema without showing it to the model, so the keys are explained here too.
/// A weak model copies the examples, so their tables are ones that no datastore is likely to have.
pub fn instructions() -> String {
    format!(
        r#"You write one data-quality task for the user's request. It passes while the data is right, and fails when the data is wrong.
Answer with one JSON object and nothing else: {{"task": {{"kind": ..., "name": "short-name", "description": "One sentence.", "spec": ...}}}}
Use only the tables and columns that are listed. SQL only reads. Give null for a key that you don't need.

kind "DataCheck" runs your own queries. To compare row by row, select the rows that are wrong, with type EMPTY.
spec: {{"checks": [{{"type": "EMPTY", "name": "none-too-light", "sql": "SELECT id FROM gizmos WHERE grams < 0"}}]}}
{}

kind "TableCheck" has rules for one table. Prefer it where a rule fits.
spec: {{"table": "gizmos", "checks": [{{"type": "REFERENCES", "column": "maker_id", "to": {{"table": "gizmo_makers", "column": "id"}}}}]}}
{}

kind "AggregationComparison" compares two grand totals. Allow for rounding with a tolerance.
spec: {{"target": {{"table": "gizmos", "aggregation": "SUM(grams)"}}, "compareType": "EQ", "reference": {{"table": "gizmo_parts", "aggregation": "SUM(grams)"}}, "tolerance": 0.01}}

compareType is EQ, NE, GT, GE, LT or LE with expected, or BETWEEN with minValue and maxValue. A filter is an SQL condition. maxAge is like "6h" or "2d".
If these tables can't answer the request: {{"task": {{"kind": "{IMPOSSIBLE}", "reason": "Why."}}}}"#,
        check_types(Kind::DataCheck),
        check_types(Kind::TableCheck),
    )
}

/// A line for each type of check, with its own keys and its meaning.
fn check_types(kind: Kind) -> String {
    let list = |json: &'static Json| json.as_array().into_iter().flatten();
    let meanings = &DEFINITIONS["definitions"][format!("{kind}Item")]["properties"]["type"];
    let tasks = list(&SCHEMA["properties"]["task"]["anyOf"]).map(|task| &task["properties"]);
    let variants = tasks
        .filter(|task| task["kind"]["enum"][0] == kind.as_str())
        .flat_map(|task| list(&task["spec"]["properties"]["checks"]["items"]["anyOf"]));
    let line = |(variant, meaning): (&'static Json, &Json)| {
        let keys = list(&variant["required"]).filter_map(Json::as_str);
        let keys = keys.filter(|key| !matches!(*key, "type" | "name" | "filter" | "coverage")).join(", ");
        let name = variant["properties"]["type"]["enum"][0].as_str().unwrap_or_default();
        format!("- {name} ({keys}): {}", meaning.as_str().unwrap_or_default())
    };
    variants.zip(list(&meanings["enumDescriptions"])).map(line).join("\n")
}

/// All that a model learns of a datastore: names and types.
pub fn catalog(tables: &[(String, Table)]) -> String {
    let line = |(name, table): &(String, Table)| {
        let columns = table.columns.iter().map(|column| format!("{} {}", column.name, column.type_name));
        format!("{name}: {}", columns.format(", "))
    };
    tables.iter().map(line).join("\n")
}

pub fn question(engine: Engine, catalog: &str, request: &str) -> String {
    let dialect = if engine == Engine::Files { "Apache DataFusion".to_owned() } else { spelling(&engine) };
    let quoted = engine.dialect().quote("Unit Price");
    format!(
        "SQL dialect: {dialect}. In SQL, quote a name that has capitals or symbols, as in {quoted}.\n\
         Tables and their columns:\n{catalog}\n\nRequest: {request}"
    )
}

pub fn repair(faults: &[String]) -> String {
    format!("That task is not valid:\n- {}\nAnswer again with the whole task, corrected.", faults.join("\n- "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_of_check_is_explained_with_its_keys() {
        let said = instructions();
        assert!(said.contains("- EMPTY (sql): No row may come back."), "{said}");
        assert!(said.contains("- FRESHNESS (column, maxAge): The column's newest time is recent."), "{said}");
    }
}
