//! The schemas, the reference, the examples and the samples in the docs all stay true.

use std::fmt::Write;
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::Value as Json;
use tallyline::definition::Kind;
use tallyline::definition::schema::{described_properties, generate};

use crate::support::{Output, Project, source};

fn entries(folder: &str) -> Vec<PathBuf> {
    std::fs::read_dir(source(folder)).unwrap().map(|entry| entry.unwrap().path()).sorted().collect()
}

#[test]
fn generated_files_are_fresh() {
    let printed = |arguments| Project::new().tallyline(arguments).exits(0).stdout;
    let files = [
        ("schemas/definition.json", printed("schema")),
        ("src/definition/schema/rules.json", format!("{}\n", generate())),
        ("schemas/output.json", printed("schema --output")),
        ("docs/reference.md", reference()),
    ];
    for (path, fresh) in files {
        if std::env::var_os("UPDATE_GENERATED").is_some() {
            std::fs::write(source(path), &fresh).unwrap();
        }
        let committed = std::fs::read_to_string(source(path)).unwrap();
        let diff = similar::TextDiff::from_lines(&committed, &fresh).unified_diff().to_string();
        assert!(diff.is_empty(), "{path} is stale. Run `UPDATE_GENERATED=1 cargo test generated`.\n{diff}");
    }
}

#[test]
fn every_field_has_a_description_and_an_example() {
    fn check(schema: &Json, at: &str) {
        let described = described_properties(schema);
        let variants = schema["allOf"].as_array().into_iter().flatten().map(|condition| &condition["then"]);
        // A map that refuses other keys lists its own. Any other only adds a rule about them.
        let maps = [schema].into_iter().chain(variants).filter(|map| map["additionalProperties"].is_boolean());
        for key in maps.flat_map(|map| map["properties"].as_object().into_iter().flatten()).map(|(key, _)| key) {
            assert!(described.get(key).is_some_and(|field| field["examples"][0] != Json::Null), "{at}/{key} lacks one");
        }
        for (key, field) in &described {
            [field, &field["items"], &field["additionalProperties"]]
                .iter()
                .for_each(|inner| check(inner, &format!("{at}/{key}")));
        }
    }
    generate()["definitions"].as_object().unwrap().iter().for_each(|(name, definition)| check(definition, name));
}

#[test]
fn every_example_runs() {
    for folder in entries("examples").iter().filter(|path| path.is_dir() && !path.ends_with("starter")) {
        let output = Output::of(Project::new().binary().arg("run").arg(folder).args(["--format", "json"]));
        let runs = output.json()["runs"].as_array().cloned().unwrap_or_default();
        assert!(
            !runs.is_empty() && runs.iter().all(|run| run["checks"][0].is_object() && run["state"] != "failed"),
            "{folder:?}: {output:?}"
        );
        // The checklists are there to show differences.
        assert!(output.code == 0 || folder.ends_with("checklist"), "{folder:?}: {output:?}");
        Output::of(Project::new().binary().args(["validate", "--live"]).arg(folder)).exits(0);
    }
}

/// A page's samples may refer to each other, and to a Resource `shop` or `exports` that the page doesn't show.
#[test]
fn every_definition_in_the_docs_is_valid() {
    let mut samples = 0;
    let pages = entries("docs").into_iter().filter(|path| path.extension().is_some_and(|it| it == "md"));
    for page in pages.chain([source("README.md")]) {
        let text = std::fs::read_to_string(&page).unwrap();
        let blocks = text.split("```yaml\n").skip(1).map(|block| block.split("```").next().unwrap());
        let project = Project::new();
        for (index, block) in blocks.enumerate() {
            let parsed =
                serde_yaml::Deserializer::from_str(block).map(<serde_yaml::Value as serde::Deserialize>::deserialize);
            parsed
                .take(100)
                .for_each(|document| drop(document.unwrap_or_else(|error| panic!("{page:?}: {error}\n{block}"))));
            if block.contains("apiVersion:") {
                project.write(&format!("sample-{index}.yaml"), block);
                samples += 1;
            }
        }
        project.define("Resource", "any", "{type: sqlite, path: any.db}");
        for (name, spec) in
            [("shop", "{type: postgres, url: '${secret.SHOP}'}"), ("exports", "{type: files, path: exports}")]
        {
            if project.tallyline("validate").stdout.contains(&format!("there is no Resource `{name}`")) {
                project.define("Resource", name, spec);
            }
        }
        let output = project.tallyline("validate");
        assert_eq!(output.code, 0, "{page:?}\n{}", output.stdout);
    }
    assert!(samples >= 8);
}

/// `docs/reference.md`, from the schema.
fn reference() -> String {
    let schema = generate();
    let spec = |kind: Kind| &schema["definitions"][kind.as_str()]["properties"]["spec"];
    let mut page = "# Reference\n\n<!-- Generated from the types in src/definition/types. -->\n\n\
        Every key of every definition. A document has `apiVersion: tallyline/v1`, a `kind`, `metadata` and a `spec`.\n"
        .to_owned();
    let mut seen = Vec::new();
    section(&mut page, "## metadata", &schema["definitions"]["Metadata"], &schema, &[], &mut seen);

    let is_task = |kind: &Kind| kind.family() == tallyline::definition::Family::Task;
    let mut shared = described_properties(spec(Kind::DataCheck));
    shared.retain(|key, field| {
        Kind::ALL
            .into_iter()
            .filter(is_task)
            .all(|kind| spec(kind)["properties"][key]["description"] == field["description"])
    });
    let shared_keys: Vec<&str> = shared.keys().map(String::as_str).collect();
    section(&mut page, "## Every task's spec", &serde_json::json!({"properties": shared}), &schema, &[], &mut seen);
    for kind in Kind::ALL {
        section(
            &mut page,
            &format!("## {kind}"),
            spec(kind),
            &schema,
            if is_task(&kind) { &shared_keys } else { &[] },
            &mut seen,
        );
    }
    page
}

/// A table of one map's keys, and then one for each map inside it that has none yet.
fn section(page: &mut String, title: &str, map: &Json, schema: &Json, skipped: &[&str], seen: &mut Vec<Json>) {
    let mut fields = described_properties(map);
    fields.retain(|key, _| !skipped.contains(&key.as_str()));
    if fields.is_empty() || seen.contains(&Json::Object(fields.clone())) {
        return;
    }
    seen.push(fields.clone().into());
    let words =
        |list: &Json| list.as_array().into_iter().flatten().filter_map(Json::as_str).map(str::to_owned).collect_vec();
    let code = |value: &Json| {
        if value.is_null() {
            String::new()
        } else {
            format!("`{}`", value.as_str().map_or(value.to_string(), Into::into))
        }
    };
    let about = map["description"]
        .as_str()
        .filter(|_| title.starts_with("## "))
        .map(|text| format!("{text}\n\n"))
        .unwrap_or_default();
    write!(page, "\n{title}\n\n{about}| Key | Meaning | Default | Example |\n|---|---|---|---|\n").unwrap();
    let variants = map["allOf"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|rule| rule["then"]["additionalProperties"] == false)
        .collect_vec();
    for (key, field) in &fields {
        let mut meaning = field["description"].as_str().unwrap().to_owned();
        for (index, choice) in words(&field["enum"]).iter().enumerate() {
            write!(meaning, "<br>`{choice}` {}", field["enumDescriptions"][index].as_str().unwrap_or_default())
                .unwrap();
        }
        let takers = variants.iter().filter(|rule| rule["then"]["properties"][key].is_object());
        let takers = takers.map(|rule| code(&rule["if"]["properties"]["type"]["const"])).join(", ");
        meaning += &if takers.is_empty() { takers } else { format!("<br>For {takers}.") };
        let cells = [format!("`{key}`"), meaning, code(&field["default"]), code(&field["examples"][0])];
        writeln!(page, "| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | ")).unwrap();
    }
    for (key, field) in fields.iter().filter(|(key, _)| *key != "environments") {
        let referred =
            field["items"]["$ref"].as_str().and_then(|path| schema.pointer(&path[1..])).unwrap_or(&field["items"]);
        for inner in [field, referred, &field["additionalProperties"]] {
            let owner = title.trim_start_matches(['#', ' ']);
            section(page, &format!("### {owner} › `{key}`"), inner, schema, &[], seen);
        }
    }
}
