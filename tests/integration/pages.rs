//! The pages, in Chromium, by keyboard alone.

use serde_json::json;

use crate::support::browser::{Browser, ENTER, TAB};
use crate::support::controller::Controller;
use crate::support::{Engine, Project, eventually};

#[test]
#[ignore = "needs tests/run"]
fn someone_on_call_signs_in_finds_a_failure_reads_a_chart_and_finishes_a_review() {
    let mut project = Project::new();
    let controller = Controller::start(&project, "demo");
    controller.logs("ledger awaiting review");
    controller.logs("orders-short failed");
    project.set("TALLYLINE_STATE", "sqlite://tallyline-demo/.tallyline/state.db");
    let browser = Browser::open();
    browser.go(&format!("{}/?verdict=failed", controller.url()));
    browser.audit("sign-in");
    browser.press("Token", &format!("wrong{ENTER}"));
    browser.shows("That token is wrong");
    browser.press("Token", &format!("{}{ENTER}", project.token("OPERATOR")));
    browser.shows("1 task");
    browser.console();

    browser.press("orders-short", ENTER);
    browser.shows("did not match");
    browser.press("Run now", ENTER);
    browser.shows("found 2, expected 3");
    browser.shows("SELECT COUNT(*) FROM orders_short");
    browser.audit("run");

    browser.press("Overview", ENTER);
    browser.shows("4 tasks");
    assert_eq!(
        browser.evaluate("document.querySelector('tbody a').textContent"),
        "orders-short",
        "what is wrong comes first"
    );
    browser.audit("overview");
    browser.press("Search", &format!("SALES{ENTER}"));
    browser.shows("1 task");
    browser.press("daily-sales", ENTER);
    browser.shows("Checks over time");
    let chart = "document.querySelector('svg[aria-label^=\"Chart of revenue\"]')";
    let drawn =
        |selector: &str| browser.evaluate(&format!("{chart}.querySelectorAll('{selector}').length")).as_u64().unwrap();
    assert!(drawn("circle, rect") >= 29 && drawn("rect") >= 1);
    assert_eq!((drawn(".bound"), drawn(".version")), (2, 1));
    assert_eq!(browser.evaluate("document.querySelector('main strong').textContent"), "yesterday's sales");
    browser.audit("task");
    browser.press("Latest values of revenue", ENTER);
    browser.shows("between 2500 and 6000");

    browser.press("Anomalies", ENTER);
    browser.shows("three-orders");
    browser.audit("anomalies");
    browser.press("Acknowledge orders-short, three-orders", ENTER);
    browser.shows("acknowledged");

    browser.press("Overview", ENTER);
    browser.shows("Waiting for review");
    browser.press("Review ledger", ENTER);
    browser.shows("2 open findings");
    browser.audit("review");
    browser.press("Right value for total", &format!("99.9{TAB}A slipped point{ENTER}"));
    browser.shows("1 open finding");
    browser.press("Comment", &format!("A refund{ENTER}"));
    browser.press("Accept 4", ENTER);
    browser.shows("It has ended: the findings were accepted or approved");
    let decisions = project.json("review show ledger").json()["reviews"][0]["decisions"].clone();
    assert_eq!(
        json!([decisions[0]["by"], decisions[0]["comment"], decisions[1]["action"]]),
        json!(["operator", "A slipped point", "accept"])
    );
    assert_eq!(browser.console(), json!([]));

    // Nobody touches the page from here on.
    browser.go(&format!("{}/tasks/orders-short", controller.url()));
    project.edit("tallyline-demo/checks/orders-short.yaml", "expected: 3", "expected: 2");
    project.git("-C tallyline-demo commit -qam two");
    browser.shows("Version 2");
    project.tallyline("token revoke operator").exits(0);
    browser.shows("Whoever runs the controller makes a token");

    browser.go(controller.logs("/sign-in?ticket=").trim());
    browser.shows("demo ADMIN");
    browser.go(&format!("{}/tasks/orders-short", controller.url()));
    browser.press("Suspend", ENTER);
    browser.shows("suspended by demo");
    browser.audit("task-admin");
    browser.go(&format!("{}/runs/1", controller.url()));
    browser.audit("run-admin");
    browser.go(&format!("{}/runs/999999", controller.url()));
    browser.audit("error");
    browser.go(&controller.url());
    browser.shows("not in sync");
    drop(controller);
    browser.shows("The controller is not answering");
}

#[test]
#[ignore = "needs tests/run"]
fn hostile_text_stays_text_and_new_findings_never_slip_in_under_the_buttons() {
    let hostile = "<img src=x onerror=document.title=1><script>document.title=1</script>\"&amp;\n[a](javascript:1)";
    let (project, database) = Engine::Sqlite
        .project(&format!("CREATE TABLE t (k TEXT, \"<b>\" TEXT); INSERT INTO t VALUES ('{hostile}', '{hostile}')"));
    let task = |kind: &str, name: &str, spec| {
        let metadata = json!({"name": name, "description": hostile, "owner": hostile, "tags": [hostile]});
        project.write(
            &format!("{name}.yaml"),
            json!({"apiVersion": "tallyline/v1", "kind": kind, "metadata": metadata, "spec": spec}).to_string(),
        );
    };
    task(
        "DataCheck",
        "rows",
        json!({"resourceId": "db", "checks": [{"name": hostile, "type": "EMPTY", "sql": "SELECT * FROM t -- <script>"}]}),
    );
    let lists = json!({"left": {"resourceId": "db", "table": "t"}, "right": {"records": [{"k": hostile, "<b>": "other"}]}, "keys": ["k"], "compareAll": true});
    task("Checklist", "list", json!({"lists": lists, "review": {}}));
    project.commit();
    let controller = Controller::start(&project, "serve");
    controller.logs("list awaiting review");
    controller.logs("rows failed");
    let browser = Browser::open();
    browser.go(&controller.url());
    browser.press("Token", &format!("{}{ENTER}", project.token("ADMIN")));
    browser.shows("2 tasks");
    for path in
        ["/", "/?q=%22%3E%3Cimg%20src=x%3E", "/tasks/rows", "/runs/1", "/runs/2", "/anomalies", "/tasks/list/review"]
    {
        browser.go(&format!("{}{path}", controller.url()));
        assert_eq!(
            browser.evaluate("document.querySelectorAll('main img, main script, main b, [href^=javascript]').length"),
            0,
            "{path}"
        );
        assert_eq!(
            browser.evaluate("document.querySelector('main').textContent.includes('<img src=x')"),
            true,
            "{path}"
        );
    }

    database.execute("INSERT INTO t VALUES ('new', 'row')");
    project.tallyline("trigger list").exits(4);
    browser.shows("A later run has changed these findings");
    browser.press("Approve", ENTER);
    browser.shows("nothing was decided");
    browser.press("Look at them again", ENTER);
    browser.shows("2 open findings");
    browser.evaluate(
        "[...document.querySelectorAll('button')].find((it) => it.ariaLabel?.startsWith('Accept <img')).click()",
    );
    browser.shows("1 open finding");
    browser.press("Reject", ENTER);
    eventually("the rejection", || project.runs("list")[0]["verdict"].clone(), |verdict| verdict == "failed");
}
