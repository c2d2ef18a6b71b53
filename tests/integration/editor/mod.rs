//! What an editor shows, through the real yaml-language-server, and that `validate` agrees with it.

use itertools::Itertools;
use serde_json::Value as Json;

use crate::support::language_server::LanguageServer;
use crate::support::project::document;
use crate::support::{Database, Engine, Project, example_files, source};

/// A document with one mistake, what is underlined, and part of the message.
pub fn mistakes() -> Vec<(String, &'static str, &'static str)> {
    let repeated = regex::Regex::new(r"(CHECKS|PAIRS) (\d+)").unwrap();
    let lines = include_str!("mistakes.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let in_specs = lines.map(|line| {
        let (kind, spec, underlined, message) = line.split(" | ").collect_tuple().unwrap();
        let spec = repeated.replace_all(spec, |found: &regex::Captures| {
            let rest = if &found[1] == "CHECKS" {
                "sql: SELECT 1, expected: 1"
            } else {
                "observed: {column: a}, expected: {column: a}"
            };
            (0..found[2].parse().unwrap()).map(|index: u32| format!("{{name: c{index}, {rest}}}")).join(", ")
        });
        let spec = spec.replace("SIDE", "table: a, aggregation: SUM(a)");
        let spec = spec.replace("LISTS", "left: {records: []}, right: {records: []}, keys: [k]");
        let around = match kind {
            _ if !spec.starts_with("- ") => "",
            "DataCheck" => "resourceId: shop\nchecks:\n",
            "TableCheck" => "resourceId: shop\ntable: a\nchecks:\n",
            _ => "checks:\n",
        };
        (document(kind, "t", &format!("{around}{spec}")), underlined, message)
    });
    let sides =
        "{target: {resourceId: shop, table: a, aggregation: SUM(a)}, reference: {table: a, aggregation: SUM(a)}}";
    let sound = document("AggregationComparison", "t", sides);
    let in_envelopes = [
        ("tallyline/v1", "tallyline/v2", "tallyline/v2", "tallyline/v1"),
        ("apiVersion: tallyline/v1\n", "", "k", "apiVersion"),
        ("AggregationComparison", "Aggregation", "Aggregation", "\"AggregationComparison\""),
        (&*format!("\n  {sides}"), " 5", "5", "type"),
        ("{name: t, description: A test.}", "5", "5", "type"),
        ("spec:", "spc:", "spc", "not allowed"),
        ("name: t", "name: a b", "a b", "a name is"),
        ("name: t", "nme: t", "nme", "not allowed"),
        (", description: A test.", "", "metadata", "description"),
        ("description:", "descripton:", "descripton", "not allowed"),
    ]
    .map(|(right, wrong, at, message)| (sound.replace(right, wrong), at, message));
    in_specs.chain(in_envelopes).collect()
}

fn errors(project: &Project) -> Vec<Json> {
    project.json("validate").json()["diagnostics"].as_array().unwrap().clone()
}

#[test]
#[ignore = "needs tests/run"]
fn each_mistake_is_one_squiggle_and_an_error_on_the_same_line() {
    let (project, mistakes) = (Project::starter(), mistakes());
    let named = |(index, (text, ..)): (usize, &(String, _, _))| {
        (format!("checks/{index}.yaml"), text.replace("name: t,", &format!("name: t{index},")))
    };
    let files = mistakes.iter().enumerate().map(named).collect_vec();
    files.iter().for_each(|(name, text)| project.write(name, text));
    let (squiggles, errors) = (LanguageServer::start(&project).squiggles(&files), errors(&project));

    let mut wrong = Vec::new();
    for (((name, text), (_, underlined, message)), squiggles) in files.iter().zip(&mistakes).zip(squiggles) {
        let errors =
            errors.iter().filter(|error| error["file"] == *name).map(|it| (&it["line"], &it["message"])).collect_vec();
        let is_right = match (&squiggles[..], &errors[..]) {
            // To `validate`, a key of another type may also leave one missing.
            ([squiggle], [(line, _)] | [_, (line, _)]) if errors.len() == 1 || *message == "not allowed" => {
                let is_there = squiggle.text == *underlined || (*underlined == "[" && squiggle.text.starts_with('['));
                is_there && squiggle.message.contains(message) && **line == squiggle.line
            }
            _ => false,
        };
        if !is_right {
            wrong.push(format!("{text}editor: {squiggles:?}\nvalidate: {errors:?}\n"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[ignore = "needs tests/run"]
fn every_example_is_clean_and_each_of_its_documents_finds_the_schema() {
    let project = Project::new();
    let schema = std::fs::read(source("schemas/definition.json")).unwrap();
    project.write("schemas/definition.json", &schema);
    // `init` writes it there.
    project.write("examples/starter/schemas/definition.json", &schema);
    let sound = example_files().into_iter().map(|(name, text)| (format!("examples/{name}"), text)).collect_vec();
    let spoilt =
        sound.iter().map(|(name, text)| (name.replace(".yaml", "-2.yaml"), text.replace("\nspec:", "\nspek:")));
    let mut editor = LanguageServer::start(&project);
    for ((name, text), squiggles) in sound.iter().zip(editor.squiggles(&sound)) {
        assert!(squiggles.is_empty(), "{name}: {squiggles:?}");
        project.write(name, text);
    }
    for ((name, text), squiggles) in sound.iter().zip(editor.squiggles(&spoilt.collect_vec())) {
        assert_eq!(squiggles.iter().filter(|it| it.text == "spek").count(), text.matches("\nspec:").count(), "{name}");
    }
    for folder in sound.iter().map(|(name, _)| name.split('/').nth(1).unwrap()).unique() {
        project.tallyline(&format!("validate examples/{folder}")).exits(0);
    }
}

fn begun(kind: &str, spec: &str) -> String {
    format!("apiVersion: tallyline/v1\nkind: {kind}\nmetadata:\n  name: t\nspec:\n  {}\n", spec.replace('\n', "\n  "))
}

fn labels(editor: &mut LanguageServer, text: &str) -> String {
    editor.complete(text).into_iter().map(|(label, _)| label).sorted().join(" ")
}

#[test]
#[ignore = "needs tests/run"]
fn completion_offers_only_what_is_allowed_there() {
    let project = Project::starter();
    let mut editor = LanguageServer::start(&project);
    let check = |lines: &str| format!("checks:\n  - {}", lines.replace('\n', "\n    "));
    let mut wrong = Vec::new();
    for (kind, spec, offered) in [
        ("DataCheck", check("name: c\nsql: x\n‸"), "compareType expected level tolerance type variable"),
        ("DataCheck", check("name: c\nsql: x\ncompareType: GT\n‸"), "expected level type variable"),
        ("DataCheck", check("name: c\nsql: x\ncompareType: BETWEEN\n‸"), "level maxValue minValue type variable"),
        ("DataCheck", check("name: c\nsql: x\ntype: EMPTY\n‸"), "level variable"),
        ("DataCheck", check("name: c\nsql: x\ntype: EXISTS\n‸"), "compareType expected level variable"),
        ("DataCheck", check("name: c\ntype: EXISTS\ncompareType: ‸"), "EQ NE"),
        ("DataCheck", check("name: c\ntype: EXISTS\nexpected: ‸"), "false true"),
        (
            "TableCheck",
            check("type: UNIQUE\n‸"),
            "allowEmpty anomalyDescription columns coverage filter level name variable",
        ),
        ("TableCheck", check("type: FRESHNESS\n‸"), "anomalyDescription column filter level maxAge name variable"),
        ("Checklist", check("name: c\nscript: x\n‸"), "allowCorrection bothMissing expected level observed variable"),
        ("Checklist", "lists:\n  left:\n    sql: x\n    ‸".to_owned(), "records resourceId"),
        ("Resource", "type: sqlite\n‸".to_owned(), "access enabled environments maxConnections path preview timezone"),
        ("Notifier", "type: webhook\n‸".to_owned(), "environments includeValues match signingSecret url"),
        (
            "Template",
            format!("kind: TableCheck\nproperties:\n  {}", check("type: SCHEMA\n‸").replace('\n', "\n  ")),
            "anomalyDescription columns filter level name variable",
        ),
    ] {
        let labels = labels(&mut editor, &begun(kind, &spec));
        if labels != offered {
            wrong.push(format!("{spec}\noffers {labels}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
    let plain = labels(&mut editor, &begun("DataCheck", "resourceId: shop\n‸"));
    assert!(plain.contains("schedule") && !plain.contains("table") && !plain.contains("extraChecks"), "{plain}");
    assert!(labels(&mut editor, &begun("DataCheck", "template: x\n‸")).contains("extraChecks"));
}

/// What is left once each tab stop has been passed over.
fn accepted(snippet: &str) -> String {
    let filled = regex::Regex::new(r"\$\{\d+:((?:\\.|[^\\}])*)\}").unwrap().replace_all(snippet, "$1").into_owned();
    regex::Regex::new(r"\\(.)").unwrap().replace_all(&filled, "$1").into_owned()
}

#[test]
#[ignore = "needs tests/run"]
fn each_snippet_is_valid_as_it_is_inserted() {
    let project = Project::starter();
    project.define("Resource", "exports", "{type: files, path: .}");
    let mut editor = LanguageServer::start(&project);
    let documents = editor.complete("‸").into_iter().filter(|(_, text)| text.contains("\nspec:")).collect_vec();
    for kind in tallyline::definition::Kind::ALL {
        assert!(documents.iter().any(|(label, _)| label.starts_with(kind.as_str())), "{kind}: {documents:#?}");
    }
    let mut files = documents.iter().map(|(_, text)| accepted(text)).collect_vec();
    for (kind, around, types) in [("DataCheck", "", 4), ("TableCheck", "table: a\n", 12)] {
        let text = begun(kind, &format!("resourceId: shop\n{around}checks:\n  - ‸"));
        let checks =
            editor.complete(&text).into_iter().filter(|(label, _)| *label == label.to_uppercase()).collect_vec();
        assert_eq!(checks.len(), types, "{checks:#?}");
        // An editor indents a snippet's later lines as far as the line that it starts on.
        files.extend(checks.iter().map(|(_, check)| text.replace('‸', &accepted(check).replace('\n', "\n    "))));
    }
    for (index, text) in files.iter().enumerate() {
        project.write(&format!("checks/{index}.yaml"), text.replacen("  name: ", &format!("  name: n{index}"), 1));
    }
    project.tallyline("validate").exits(0).says(&format!("{} definitions", files.len() + 4));
}

#[test]
#[ignore = "needs tests/run"]
fn hover_explains_a_key_and_its_values() {
    let project = Project::starter();
    let mut editor = LanguageServer::start(&project);
    for (kind, spec, said) in [
        ("DataCheck", "query‸TimeoutSeconds: 5", "stopped on the server.\n\nDefault: `30`"),
        ("DataCheck", "checks:\n  - ty‸pe: EMPTY", "`EMPTY`: No row may come back"),
        ("DataCheck", "checks:\n  - toler‸ance: 1", "a share (`1%`)"),
        ("TableCheck", "checks:\n  - type: FRESHNESS\n    max‸Age: 1h", "How old the newest value may be"),
        ("Resource", "type: postgres\nu‸rl: x", "`${secret.NAME}`"),
        ("Template", "kind: DataCheck\nproperties:\n  sche‸dule: every 1h", "five cron fields"),
    ] {
        let shown = editor.hover(&begun(kind, spec));
        assert!(shown.contains(said), "{spec}: {shown}");
    }
    assert!(editor.hover("ki‸nd: DataCheck\n").contains("`TableCheck`: Rules for one table"));
}

#[test]
#[ignore = "needs tests/run"]
fn the_live_schema_offers_a_projects_own_names_and_demands_none() {
    let project = Project::starter();
    let _database = Database::create(Engine::Postgres, &project, "warehouse", "CREATE TABLE facts (id INT)");
    project.define("Template", "keyed", "{kind: TableCheck, properties: {}}");
    project.define("Template", "counted", "{kind: DataCheck, properties: {}}");
    project.define("Notifier", "team", "{type: slack, url: '${secret.SLACK}'}");
    project.tallyline("schema --live --to schemas/definition.json").exits(0);
    let mut editor = LanguageServer::start(&project);
    for (kind, spec, offered) in [
        ("TableCheck", "resourceId: ‸", "shop warehouse"),
        ("TableCheck", "template: ‸", "keyed"),
        ("TableCheck", "resourceId: shop\ntable: ‸", "customers order_lines orders orders_short"),
        ("TableCheck", "template: keyed\ntable: ‸", "customers facts order_lines orders orders_short"),
        ("AggregationComparison", "target:\n  resourceId: warehouse\n  table: ‸", "facts"),
        ("Checklist", "lists:\n  left:\n    resourceId: warehouse\n    table: ‸", "facts"),
        ("DataCheck", "handlers:\n  - type: NOTIFY\n    params:\n      notifyConfigId: ‸", "team"),
    ] {
        assert_eq!(labels(&mut editor, &begun(kind, spec)), offered, "{spec}");
    }
    let newer = begun("TableCheck", "resourceId: shop\ntable: made_since\nchecks: [{type: NOT_NULL, column: a}]");
    let files =
        [("checks/a.yaml".to_owned(), newer.clone()), ("checks/b.yaml".to_owned(), newer.replace("made_since", "[]"))];
    assert_eq!(editor.squiggles(&files).iter().map(Vec::len).collect_vec(), [0, 1]);
}

#[test]
fn the_live_schema_survives_a_dead_resource_and_invalid_definitions() {
    let project = Project::starter();
    project.define("Resource", "gone", "{type: sqlite, path: gone.db}");
    project.define("Resource", "off", "{type: sqlite, path: off.db, enabled: false}");
    project.tallyline("schema --live --to live.json").exits(3).says("the tables of `gone`").hides("`off`");
    let written = project.read("live.json");
    assert!(written.contains("\"customers\"") && written.contains("\"gone\""));
    project.write("broken.yaml", "a: [");
    project.tallyline("schema --live --to live.json").exits(2);
    assert_eq!(project.read("live.json"), written);
}

#[test]
#[ignore = "needs tests/run"]
fn however_a_file_is_saved_it_means_the_same_and_is_clean_in_the_editor() {
    let task = |name: &str, checks: &str| {
        begun("DataCheck", &format!("resourceId: shop\nchecks:\n{checks}")).replacen(
            "name: t",
            &format!("name: {name}\n  description: |\n    Crème brûlée,\n    naïve 🍮"),
            1,
        )
    };
    let check = |name: &str| format!("  - name: {name}\n    sql: |\n      SELECT\n      'é'\n    expected: é\n");
    let plain = [task("a", &(check("café") + &check("thé"))), task("b", &check("café"))];
    let merged = [
        task("a", &(check("café").replace("- name", "- &first\n    name") + "  - <<: *first\n    name: thé")),
        plain[1].clone(),
    ];
    let escaped = plain.clone().map(|text| text.replace("name: café", r#"name: "caf\u00e9""#));
    let spellings: [Vec<String>; 7] = [
        plain.to_vec(),
        plain.clone().map(|text| text.replace('\n', "\r\n")).into(),
        plain.clone().map(|text| format!("\u{feff}{text}")).into(),
        escaped.into(),
        merged.to_vec(),
        vec![format!("---\n{}...\n---\n{}", plain[0], plain[1])],
        vec![format!("\u{feff}{}", merged.join("---\n").replace('\n', "\r\n"))],
    ];

    let project = Project::starter();
    let mut editor = LanguageServer::start(&project);
    for (round, texts) in spellings.iter().enumerate() {
        let files = texts
            .iter()
            .enumerate()
            .map(|(index, text)| (format!("checks/{round}-{index}.yaml"), text.clone()))
            .collect_vec();
        files.iter().for_each(|(name, text)| project.write(name, text));
        project.commit();
        project.tallyline("apply").exits(0).says(if round == 0 { "5 created" } else { "o changes" });
        project.tallyline("run --task a --task b").exits(0).says("thé");
        let squiggles = editor.squiggles(&files);
        assert!(squiggles.iter().all(Vec::is_empty), "{texts:?}: {squiggles:?}");
        files.iter().for_each(|(name, _)| std::fs::remove_file(project.path(name)).unwrap());
    }
}
