//! `suggest --ask`, against a scripted model.

use serde_json::{Value as Json, json};

use crate::support::model::{KEY, ScriptedModel, Step, proposes, refuses, says};
use crate::support::{Engine, Output, Project};

on_every_engine!(errors_go_back_until_the_task_is_valid);

const SHOP: &str = "CREATE TABLE orders (id INTEGER, buyer VARCHAR(40), total DECIMAL(9, 2));
    CREATE TABLE items (order_id INTEGER, amount DECIMAL(9, 2));
    INSERT INTO orders VALUES (1, 'Ada Kingfisher', 7331.25); INSERT INTO items VALUES (1, 7331), (1, 0.25)";

fn ask(project: &Project, tables: &[&str]) -> Output {
    Output::of(project.binary().args(["suggest", "db", "--ask", "totals must match the items"]).args(tables))
}

fn query(sql: &str) -> Step {
    proposes("DataCheck", json!({"checks": [{"type": "EMPTY", "name": "none", "sql": sql}]}))
}

fn roll_up() -> Step {
    let side = |table, sum| json!({"table": table, "aggregation": sum, "filter": null});
    let (target, reference) = (side("orders", "SUM(total)"), side("items", "SUM(amount)"));
    proposes(
        "AggregationComparison",
        json!({"target": target, "compareType": null, "reference": reference, "tolerance": 0.01}),
    )
}

fn errors_go_back_until_the_task_is_valid(engine: Engine) {
    let (mut project, database) = engine.project(SHOP);
    let model =
        ScriptedModel::start(&mut project, [query("DELETE FROM orders"), query("SELECT totl FROM orders"), roll_up()]);
    let output = ask(&project, &[]).exits(0).says("status: DRAFT").hides(KEY);

    let heard = model.heard();
    assert!(
        heard[0].to_lowercase().contains("items: order_id int") && heard[0].ends_with("match the items"),
        "{heard:?}"
    );
    assert!(heard[1].contains("a check only reads"), "{heard:?}");
    assert!(heard[2].contains("no such column") && heard[2].contains("see `totl`"), "{heard:?}");
    let requests = model.requests();
    let sent = Json::from(requests.clone()).to_string();
    for private in ["Kingfisher", "7331", "127.0.0.1", "db.db", &database.name] {
        assert!(!sent.contains(private), "{private} was sent");
    }
    let answer = serde_json::from_str(roll_up().1["choices"][0]["message"]["content"].as_str().unwrap()).unwrap();
    assert!(jsonschema::is_valid(&requests[0]["response_format"]["json_schema"]["schema"], &answer));

    project.write("asked.yaml", output.stdout);
    project.tallyline("run --tag suggested").exits(0);
    database.execute("UPDATE orders SET total = 1");
    project.tallyline("run --tag suggested").exits(1);
}

#[test]
fn repairs_are_bounded_and_a_cell_in_an_error_is_shown_only_to_the_person() {
    let mut project = Project::new();
    project.define("Resource", "db", "{type: files, path: .}");
    project.write("orders.csv", format!("total\n{}Kingfisher\n", "1.5\n".repeat(50)));
    let range = || {
        proposes(
            "TableCheck",
            json!({"table": "orders", "checks": [{"type": "RANGE", "column": "total", "minValue": 0}]}),
        )
    };
    let model = ScriptedModel::start(&mut project, [range(), range(), range(), range()]);
    let output = ask(&project, &[]).exits(3).says("no valid task in 3 tries").says("Kingfisher");
    assert_eq!((output.stdout.as_str(), model.requests().len()), ("", 3));
    assert!(!Json::from(model.requests()).to_string().contains("Kingfisher"));
}

#[test]
fn a_proposal_is_planned_but_not_run_and_takes_a_free_name() {
    let (mut project, _) = Engine::Sqlite.project(SHOP);
    project.define("TableCheck", "asked", "{resourceId: db, table: orders, checks: [{type: NOT_NULL, column: id}]}");
    let overflows = "SELECT id FROM orders WHERE ABS(-9223372036854775807 - id) = 0";
    let model =
        ScriptedModel::start(&mut project, [query("SELECT 1 FROM orders WHERE id > ${least}"), query(overflows)]);
    let output = ask(&project, &["orders"]).exits(0).says("name: asked-2");
    assert!(!model.heard()[0].contains("amount") && model.heard()[1].contains("has no value"));
    project.write("new.yaml", output.stdout);
    project.tallyline("run --task asked-2").exits(3).says("overflow");
}

#[test]
fn a_server_that_knows_no_schemas_is_asked_without_one() {
    let (mut project, _) = Engine::Sqlite.project(SHOP);
    let mut cut = says(r#"{"task": {"kind": "DataCheck", "name": "aaaa"#);
    cut.1["choices"][0]["finish_reason"] = "length".into();
    let model = ScriptedModel::start(&mut project, [cut, refuses(400, "response_format is unavailable"), roll_up()]);
    project.set("TALLYLINE_LLM_URL", format!("{}/chat/completions/", model.url));
    ask(&project, &[]).exits(0).says("kind: AggregationComparison").says("without a schema");
    let has_schema: Vec<bool> = model.requests().iter().map(|request| request["response_format"].is_object()).collect();
    assert_eq!(has_schema, [true, true, false]);
    assert!(model.heard()[1].contains("cut short"));
}

#[test]
fn each_way_of_getting_no_proposal_names_its_cause() {
    let (mut project, _) = Engine::Sqlite.project(SHOP);
    ask(&project, &[]).exits(2).says("set TALLYLINE_LLM_URL");
    let mut declined = says("");
    declined.1["choices"][0]["message"]["refusal"] = "Not today.".into();
    let cases = [
        (says(r#"{"task": {"kind": "Impossible", "reason": "No refunds here."}}"#), 2, "No refunds here."),
        (declined, 3, "declined: Not today"),
        (refuses(429, "Rate limit reached"), 3, "429 Too Many Requests: Rate limit reached"),
        ((200, json!(["hello"])), 3, "not a chat completion"),
        (says(&"a".repeat(2 << 20)), 3, "larger than the limit of 1 MiB"),
    ];
    let model = ScriptedModel::start(&mut project, cases.iter().map(|(step, ..)| step.clone()));
    ask(&project, &["ordrs"]).exits(2).says("did you mean `orders`?");
    project.tallyline("suggest db --ask=").exits(2).says("say what must be true");
    for (_, code, cause) in cases {
        assert_eq!(ask(&project, &[]).exits(code).says(cause).stdout, "");
    }
    project.set("TALLYLINE_LLM_KEY", "sk-grey-egret");
    ask(&project, &[]).exits(3).says("check TALLYLINE_LLM_KEY").hides("egret");
    project.set("TALLYLINE_LLM_URL", format!("{}/egret", model.url));
    ask(&project, &[]).exits(3).says("404").says("ends in `/v1`").hides("egret");
    project.set("TALLYLINE_LLM_MODEL", "");
    ask(&project, &[]).exits(2).says("TALLYLINE_LLM_MODEL must name");
}

#[test]
fn a_catalog_beyond_the_limit_is_not_sent() {
    let tables: String = (0..201).map(|number| format!("CREATE TABLE t{number} (id INTEGER);")).collect();
    let (mut project, _) = Engine::Sqlite.project(&format!("BEGIN; {tables} COMMIT"));
    let model = ScriptedModel::start(&mut project, [query("SELECT id FROM t7")]);
    ask(&project, &[]).exits(2).says("at most 200 tables: name the tables");
    assert_eq!(model.requests().len(), 0);
    ask(&project, &["t7"]).exits(0);
}
