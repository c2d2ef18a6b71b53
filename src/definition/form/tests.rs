//! Answers in; fields and a document out.

use itertools::Itertools;
use serde_json::json;

use super::*;
use crate::definition::load::{Files, Options, load, read_value};
use crate::definition::{schema, to_inline_yaml, to_yaml};

const NEIGHBOURS: &str = "
{apiVersion: tallyline/v1, kind: Resource, metadata: {name: shop}, spec: {type: sqlite, path: shop.db}}
---
{apiVersion: tallyline/v1, kind: Resource, metadata: {name: exports}, spec: {type: files, path: exports}}
---
{apiVersion: tallyline/v1, kind: Template, metadata: {name: keyed}, spec: {kind: TableCheck, parameters: {key: , rows: 0},
  properties: {resourceId: shop, schedule: every 5m,
    checks: [{type: UNIQUE, columns: ['${param.key}']}, {type: ROW_COUNT, compareType: GT, expected: '${param.rows}'}]}}}
---
{apiVersion: tallyline/v1, kind: TableCheck, metadata: {name: taken}, spec: {template: keyed, table: t, with: {key: id}}}
";

fn loaded(yaml: &str) -> Vec<Definition> {
    let contents = vec![("a.yaml".to_owned(), NEIGHBOURS.into()), ("b.yaml".to_owned(), yaml.into())];
    let loaded = load(Files { contents, ..Files::default() }, &Options::default());
    loaded.definitions.unwrap_or_else(|| panic!("{:#?}\n{yaml}", loaded.diagnostics)).iter().cloned().collect()
}

/// From `PATH=TEXT; PATH=TEXT`.
fn form(answers: &str) -> Form {
    let pairs = answers.split("; ").filter_map(|pair| pair.split_once('='));
    Form::new(pairs.map(|(path, text)| (path.to_owned(), text.to_owned())).collect(), &Known::of(&loaded("")))
}

/// The main questions whose paths start so, with `*` after those that need an answer.
fn asked(answers: &str, start: &str) -> String {
    let shown = |it: &Field| Some(format!("{}{}", it.path.strip_prefix(start)?, if it.is_required { "*" } else { "" }));
    let form = form(answers);
    let main = form.steps.iter().flat_map(|step| &step.fields).filter(|it| it.is_main).flat_map(Field::with_inner);
    main.filter(|it| it.is_main && it.takes_text()).filter_map(shown).join(" ")
}

#[test]
fn fields_appear_as_their_branch_is_chosen() {
    for (answers, start, wanted) in [
        ("", "", "kind*"),
        ("kind=resource", "", "kind* name* description owner type*"),
        ("kind=Resource; type=postgres", "", "kind* name* description owner type* url*"),
        ("kind=Resource; type=files", "", "kind* name* description owner type* path*"),
        (
            "kind=table-check",
            "",
            "kind* template resourceId* table* checks.0.type* schedule status name* description owner",
        ),
        ("kind=TableCheck; checks.0.type=range", "checks.0.", "type* column* minValue maxValue"),
        ("kind=TableCheck; checks.0.type=REFERENCES", "checks.0.", "type* column* to.table* to.column*"),
        ("kind=DataCheck", "checks.0.", "type name* sql* compareType expected*"),
        (
            "kind=DataCheck; checks.0.compareType=BETWEEN",
            "checks.0.",
            "type name* sql* compareType minValue* maxValue*",
        ),
        ("kind=DataCheck; checks.0.type=EMPTY", "checks.0.", "type name* sql*"),
        ("kind=AggregationComparison", "reference.", "resourceId table* aggregation*"),
        ("kind=AggregationComparison", "desc", "ription*"),
        ("kind=Checklist", "lists.left.", "source* resourceId* table*"),
        ("kind=Checklist; lists.left.sql=SELECT 1", "lists.left.", "source* resourceId* sql*"),
        ("kind=Checklist; mode=lists; checks.0=", "checks.0.", "name* observed.column* expected.column* compareType"),
        ("kind=Checklist; mode=values; checks.0.expected.source=value", "checks.0.expected.", "source* value*"),
        (
            "kind=TableCheck; template=keyed",
            "",
            "kind* template with.key* with.rows table* status name* description owner",
        ),
    ] {
        assert_eq!(asked(answers, start), wanted, "{answers}");
    }
}

#[test]
fn every_engine_and_rule_in_the_schema_is_offered_with_all_its_keys() {
    let definitions = &schema::committed()["definitions"];
    for (answers, start, map) in [
        ("kind=Resource", "", &definitions["Resource"]["properties"]["spec"]),
        ("kind=TableCheck", "checks.0.", &definitions["TableCheckItem"]),
        ("kind=DataCheck", "checks.0.", &definitions["DataCheckItem"]),
    ] {
        let mut offered = BTreeSet::from(["environments".to_owned()]);
        let Input::Choice(types) = form(answers).field(&format!("{start}type")).unwrap().input.clone() else {
            panic!()
        };
        for (choice, compare) in types.iter().cartesian_product(["EQ", "BETWEEN"]) {
            let form = form(&format!("{answers}; {start}type={}; {start}compareType={compare}", choice.value));
            offered.extend(form.fields().iter().filter_map(|field| field.path.strip_prefix(start)).map(Into::into));
            assert!(!choice.help.is_empty() && form.fields().iter().all(|it| !it.help.is_empty() || !it.takes_text()));
        }
        let described = schema::described_properties(map);
        assert!(described.len() > 5);
        assert_eq!(described.keys().filter(|key| !offered.contains(*key)).collect_vec(), [""; 0], "{answers}");
    }
}

#[test]
fn an_answer_is_read_as_the_type_of_its_field() {
    let read = |key: &str, text: &str| {
        let rule = if key == "values" { "ACCEPTED_VALUES" } else { "METRIC" };
        let form = form(&format!("kind=TableCheck; checks.0.type={rule}; checks.0.{key}={text}"));
        to_inline_yaml(&form.document["spec"]["checks"][0][key])
    };
    for (key, text, wanted) in [
        ("expected", " 12345678901234567890.000000000000000001 ", "12345678901234567890.000000000000000001"),
        ("expected", "007", "\"007\""),
        ("expected", "1e5", "\"1e5\""),
        ("expected", "'3'", "\"3\""),
        ("expected", "true", "true"),
        ("expected", "a: b # c", "\"a: b # c\""),
        ("name", "3", "\"3\""),
        ("values", "open, 2, 007, no,", "[open, 2, \"007\", \"no\"]"),
        ("values", "\"a, b\", c", "[\"a, b\", c]"),
        ("values", "it's, so", "[it's, so]"),
    ] {
        assert_eq!(read(key, text), wanted, "{text}");
    }
}

#[test]
fn a_definition_makes_a_form_whose_answers_give_it_again() {
    for (kind, spec) in [
        ("Resource", "{type: files, path: a, tables: {t: {decimal: ','}}, access: {authors: [a, '1']}, preview: true}"),
        ("TableCheck", "{template: keyed, table: t, with: {key: '7', rows: 5}, extraChecks: [{type: SCHEMA, columns: ['a,b']}]}"),
        ("TableCheck", "{resourceId: shop, table: t, variables: {a: 1.25}, checks: [{type: PATTERN, column: c, pattern: 'a '},
           {type: ACCEPTED_VALUES, column: c, values: ['1', 1, '', ' x', '[', true], coverage: 0.5}]}"),
        ("DataCheck", "{resourceId: shop, handlers: [{type: VARIABLE}], checks: [{name: c, sql: \"SELECT\\n 1\", expected: '1',
           variable: v}, {name: d, sql: SELECT 1, type: EXISTS, expected: false}, {name: e, sql: SELECT 1, expected: ''}]}"),
        ("AggregationComparison", "{target: {resourceId: shop, table: a, aggregation: SUM(n)}, tolerance: 1%,
           reference: {table: b, aggregation: SUM(n)}}"),
        ("Checklist", "{lists: {left: {resourceId: shop, sql: SELECT 1}, right: {records: [{id: 1}]}, compareAll: true,
           keys: [id, {left: a, right: b}], ignoreColumns: [c]}, review: {timeout: 4h}}"),
        ("Checklist", "{checks: [{name: c, observed: {resourceId: shop, sql: SELECT 1}, expected: {value: 1}, script: 'true'}]}"),
    ] {
        let yaml = format!("{{apiVersion: tallyline/v1, kind: {kind}, metadata: {{name: t, description: d}}, spec: {spec}}}");
        let known = Known::of(&loaded(""));
        let again = Form::new(Form::of_document(&read_value(&yaml).unwrap(), &known).answers, &known);
        assert!(again.faults().is_empty() && again.strays.is_empty(), "{spec}: {:?} {:?}", again.faults(), again.strays);
        let content = |yaml: &str| loaded(yaml).iter().find(|it| it.metadata().name == "t").unwrap().content().json;
        assert_eq!(content(&to_yaml(&again.document)), content(&yaml));
    }
}

#[test]
fn tables_and_columns_are_looked_up_where_their_field_points() {
    let lists = "kind=Checklist; lists.left={resourceId: shop, table: a}; lists.right={resourceId: exports, table: b}; checks.0=";
    let references = "kind=TableCheck; resourceId=shop; table=a; checks.0.type=REFERENCES";
    for (answers, path, wanted) in [
        (references, "table", Some("shop")),
        (references, "checks.0.column", Some("shop a")),
        (references, "checks.0.to.column", None),
        (&format!("{references}; checks.0.to.table=b"), "checks.0.to.column", Some("shop b")),
        ("kind=AggregationComparison; target.resourceId=exports", "reference.table", Some("exports")),
        (lists, "lists.keys.0.right", Some("exports b")),
        (lists, "checks.0.observed.column", Some("shop a")),
        (lists, "checks.0.expected.column", Some("exports b")),
        (
            "kind=TableCheck; template=keyed; table=a; extraChecks.0.type=UNIQUE",
            "extraChecks.0.columns",
            Some("shop a"),
        ),
    ] {
        let found = match form(answers).field(path).unwrap().input.clone() {
            Input::Names { lookup, .. } => Some([lookup.resource].into_iter().chain(lookup.table).join(" ")),
            _ => None,
        };
        assert_eq!(found.as_deref(), wanted, "{path}");
    }
}

#[test]
fn a_wrong_answer_is_named_at_its_field_and_none_is_dropped() {
    for (answer, wanted) in [
        ("name=taken", "is taken"),
        ("name=../x", "a name is"),
        ("resourceId=shoq", "choose one of exports, shop"),
        ("schedule=often", "often"),
        ("retries=many", "whole number"),
        ("variables={a: ", "invalid YAML"),
        ("variables={a: [1]}", "must be"),
    ] {
        let (path, text) = answer.split_once('=').unwrap();
        let form = form(&format!("kind=DataCheck; {answer}"));
        let problem = form.field(path).unwrap().problem.clone().unwrap_or_default();
        assert!(problem.contains(wanted), "{answer}: {problem}");
        assert_eq!(form.answers.get(path), Some(text.trim()));
    }
    let form = form("kind=TableCheck; checks.4={type: NOT_NULL, column: a, colour: b}; checks.4.pattern=x; checks.5={");
    assert_eq!(form.strays.keys().collect_vec(), ["checks.4.colour", "checks.4.pattern", "checks.5"]);
    assert_eq!(form.answers.get("checks.4.pattern"), Some("x"));
    assert_eq!(form.document["spec"]["checks"][0], json!({"type": "NOT_NULL", "column": "a"}));
    assert_eq!(form.title_of(form.field("checks.4.column").unwrap()), "Check 1 › Column");
}

#[test]
fn a_typed_password_reaches_neither_the_document_nor_the_kept_answers() {
    for (answer, url) in [
        ("url=postgres://app:heron@db/shop", Some("postgres://app:${secret.MY_DB_PASSWORD}@db/shop")),
        ("url=postgres://app:a@b/?#${heron@db/shop", Some("postgres://app:${secret.MY_DB_PASSWORD}@db/shop")),
        (
            "url=postgres://db/shop?password=heron&user=a",
            Some("postgres://db/shop?password=${secret.MY_DB_PASSWORD}&user=a"),
        ),
        ("url=postgres://db/shop?pwd=heron", None),
        ("url=host=db password=heron", None),
        ("url=app:heron@db/shop", None),
        ("path=postgres://app:heron@db/shop", None),
        ("description=It is at postgres://app:heron@db/shop now", None),
    ] {
        for engine in ["postgres", "sqlite"] {
            let form = form(&format!("kind=Resource; name=my-db; type={engine}; {answer}"));
            assert!(!format!("{form:?}").contains("heron"), "{answer}: {:?}", form.answers);
            assert_eq!(form.answers.get("url"), url);
        }
    }
    for url in ["${secret.URL}", "postgres://app:${secret.PW}@db:5432/shop", "mysql://app@db:3306/shop"] {
        let form = form(&format!("kind=Resource; type=postgres; url={url}"));
        assert!(form.typed_password.is_none() && form.document["spec"]["url"] == url);
    }
}

#[test]
fn a_name_and_a_description_are_suggested_from_the_rule() {
    let suggested = |answers: &str, path| form(answers).field(path).unwrap().suggested.clone();
    let table = "kind=TableCheck; resourceId=shop; table=Taken";
    assert_eq!(suggested(table, "name").as_deref(), Some("taken-2"));
    assert_eq!(suggested(table, "description"), None);
    for (answers, wanted) in [
        (
            &*format!("{table}; checks={{type: RANGE, column: a`b, minValue: 0, coverage: 0.995}}"),
            "In `Taken`, `` a`b `` is at least 0 (for at least 99.5% of the rows).",
        ),
        (
            &format!(
                "{table}; filter=n > 0; checks={{type: NOT_NULL, column: a}}, {{type: ROW_COUNT, compareType: GT, expected: 0}}"
            ),
            "In `Taken` where `n > 0`:\n\n- `a` is never NULL\n- the number of rows is more than 0",
        ),
        (
            "kind=DataCheck; resourceId=shop; checks={name: c, sql: SELECT 1, type: EXISTS, compareType: NE, expected: true}",
            "On `shop`, `SELECT 1` returns no row.",
        ),
        (
            "kind=AggregationComparison; target={resourceId: shop, table: a, aggregation: SUM(n)}; compareType=LE; \
          reference={table: b, aggregation: SUM(m)}",
            "`SUM(n)` of `a` is at most `SUM(m)` of `b`.",
        ),
        (
            "kind=Checklist; lists={left: {resourceId: shop, table: a}, right: {records: [{id: 1}]}, keys: [id], compareAll: true}",
            "The rows of `a` and the listed records pair up by `id`, and the columns of the same name are equal.",
        ),
    ] {
        assert_eq!(suggested(answers, "description").as_deref(), Some(wanted));
    }
}
