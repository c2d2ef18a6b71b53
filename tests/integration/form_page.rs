//! The form as a page: in Chromium through to Gitea, and by plain requests for who may do what.

use reqwest::Method;
use serde_json::{Value as Json, json};

use crate::support::browser::{Browser, ENTER, TAB};
use crate::support::controller::Controller;
use crate::support::gitea::Gitea;
use crate::support::http::{Reply, get, post, request, send};
use crate::support::mock_forge::{Brand, MockForge, TOKEN};
use crate::support::model::{KEY, ScriptedModel, proposes, refuses};
use crate::support::project::postgres_state;
use crate::support::{Database, Engine, Project, eventually};

const VALIDATE: &str = "tallyline/validate";
const SHOP: &str = "CREATE TABLE customers (id INT); INSERT INTO customers VALUES (1);
    CREATE TABLE orders (id INT, customer_id INT, total INT); INSERT INTO orders VALUES (1, 1, 731137), (2, 1, 5)";
/// The controller's own login on Gitea is `tester`, so nothing may follow from its being an author.
const ACCESS: &str = "access: {authors: [Lead, tester], drafters: [analyst]}\n  type:";
const PEEK: &str = "kind=DataCheck&name=peek&resourceId=db&checks.0.name=c&checks.0.sql=SELECT+MAX(total)+FROM+orders&checks.0.expected=1";

fn shop(engine: Engine) -> (Project, Database) {
    let (project, database) = engine.project(SHOP);
    project.edit("db.yaml", "type:", ACCESS);
    project.define("TableCheck", "first", "{resourceId: db, table: orders, checks: [{type: NOT_NULL, column: id}]}");
    project.write(".gitignore", "*.db");
    project.commit();
    (project, database)
}

fn on_gitea(project: &mut Project) -> (Gitea, Controller) {
    let gitea = Gitea::create(project);
    let main = gitea.push(project);
    // Gitea takes a moment to learn that the repository is no longer empty.
    gitea.call(Method::GET, "pulls", Json::Null);
    let controller = Controller::start(project, &format!("serve {} --forge gitea --interval 300ms", gitea.clone_url));
    gitea.shows(&main, "tallyline/sync", "success");
    (gitea, controller)
}

fn admin(project: &Project, login: &str) -> String {
    let made = project.json(&format!("token create of-{login} --role ADMIN --forge-login {login}")).exits(0).json();
    made["token"].as_str().unwrap().to_owned()
}

fn press(controller: &Controller, token: &str, action: &str, answers: &str) -> Reply {
    let url = controller.url();
    let request = request(Method::POST, &format!("{url}/new")).bearer_auth(token).header("origin", url);
    send(request.header("content-type", "application/x-www-form-urlencoded").body(format!("{answers}&_do={action}")))
}

impl Reply {
    #[track_caller]
    fn holds(self, text: &str) -> Self {
        assert!(self.text.contains(text), "no {text:?} in {}", self.text.rsplit("id=\"outcome\"").next().unwrap());
        self
    }

    #[track_caller]
    fn lacks(self, text: &str) -> Self {
        assert!(!self.text.contains(text), "{text:?} shows in {}", self.text);
        self
    }
}

impl Browser {
    fn open_form(controller: &Controller, token: &str) -> Self {
        let browser = Self::open();
        browser.go(&format!("{}/new", controller.url()));
        browser.press("Token", &format!("{token}{ENTER}"));
        browser.shows("New definition");
        // What Chromium recommends for the sign-in page is not the form's.
        browser.console();
        browser
    }

    fn settle(&self) {
        eventually("the form at rest", || self.evaluate("'busy' in document.body.dataset"), |busy| *busy == false);
    }

    /// Types over a field's answer, and leaves the field.
    #[track_caller]
    fn fill(&self, path: &str, keys: &str) {
        self.evaluate(&format!("(it => (it.focus(), it.select?.()))(document.getElementById('f-{path}'))"));
        self.keys(&format!("{keys}{TAB}"));
        self.settle();
    }

    fn click(&self, name: &str) {
        self.press(name, ENTER);
        self.settle();
    }

    fn text_of(&self, selector: &str) -> Json {
        self.evaluate(&format!("(it => it?.value ?? it?.textContent)(document.querySelector({}))", json!(selector)))
    }

    fn offered(&self, path: &str) -> Json {
        self.evaluate(&format!("[...document.getElementById('f-{path}').list.options].map((it) => it.value)"))
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_check_goes_from_the_page_to_a_pull_request_and_is_published_when_that_is_merged() {
    let (mut project, _database) = shop(Engine::Postgres);
    let (gitea, controller) = on_gitea(&mut project);
    let browser = Browser::open_form(&controller, &admin(&project, "lead"));
    browser.audit("form-empty");

    browser.keys("h");
    browser.shows("Step 1 of 6: Kind");
    browser.keys("H");
    browser.shows("Still to answer: Table.");
    assert_eq!(browser.evaluate("[...document.querySelectorAll('.current')].map((it) => it.id)"), json!(["step-data"]));
    browser.audit("form-tour");
    browser.click("Close");
    browser.click("Show me how");
    browser.keys(&ENTER.repeat(6));
    assert_eq!(browser.text_of(".current"), Json::Null);

    browser.click("Validate");
    browser.shows("Check 1 › Type: this needs an answer");
    browser.audit("form-incomplete");
    assert_eq!(browser.offered("table"), json!(["customers", "orders"]));
    browser.fill("table", "orders");
    assert_eq!(browser.text_of("[name='checks.0.maxValue']"), Json::Null);
    browser.fill("checks.0.type", "RA");
    assert_eq!(browser.offered("checks.0.column"), json!(["id", "customer_id", "total"]));
    // Typing goes on while the answer to the field before is still under way.
    browser.fill("checks.0.column", &format!("total{TAB}0{TAB}1000"));
    browser.click("Add a check");
    browser.keys("REF");
    browser.settle();
    browser.fill("checks.1.column", "customer_id");
    browser.fill("checks.1.to.table", "customers");
    assert_eq!(browser.offered("checks.1.to.column"), json!(["id"]));
    browser.fill("checks.1.to.column", "id");
    browser.click("Add a check");
    browser.click("Remove check 3");
    browser.fill("name", "order-rules");
    browser.fill("description", "**Why** <img src=x onerror=document.title=1>");
    assert_eq!(browser.text_of("#preview strong"), "Why");
    assert_eq!(browser.evaluate("document.images.length"), 0);
    assert_eq!(browser.text_of(".current"), Json::Null, "an h in a field is a letter");

    browser.click("Validate");
    browser.shows("731137");
    browser.audit("form-tried");
    browser.fill("checks.0.maxValue", "900000.50");
    assert_eq!(browser.text_of("#outcome"), Json::Null, "an outcome goes when the answers change");
    browser.click("Apply suggested description");
    let description =
        "In `orders`:\n\n- `total` is between 0 and 900000.5\n- each `customer_id` is found in `id` of `customers`";
    assert_eq!(browser.text_of("[name=description]"), description);
    browser.click("Validate");
    assert_eq!(browser.text_of("#outcome .badge"), "passed");
    assert_eq!(gitea.call(Method::GET, "pulls", Json::Null), json!([]));

    browser.click("Save");
    browser.shows("Pull request 1 is open");
    browser.audit("form-saved");
    assert_eq!(browser.console(), json!([]));
    let pull = gitea.call(Method::GET, "pulls/1", Json::Null);
    assert_eq!(browser.evaluate("document.querySelector('#outcome a').href"), pull["html_url"]);
    assert_eq!([&pull["title"], &pull["base"]["ref"]], ["Add the TableCheck order-rules", "main"]);
    gitea.shows(pull["head"]["sha"].as_str().unwrap(), VALIDATE, "success");
    assert_eq!(project.versions(), ["first 1"]);
    gitea.call(Method::POST, "pulls/1/merge", json!({"Do": "merge"}));
    controller.logs("order-rules passed");
    project.git(&format!("pull -q {} main", gitea.url_with_token()));
    assert_eq!(browser.text_of("#file pre"), project.read("checks/order-rules.yaml"));
    assert!(project.read("checks/order-rules.yaml").contains("owner: lead\n"));
}

#[test]
#[ignore = "needs tests/run"]
fn every_kind_is_accessible_and_no_answer_is_lost_when_a_branch_changes_or_the_controller_goes() {
    let (project, _database) = shop(Engine::Sqlite);
    let controller = Controller::start(&project, "serve");
    controller.logs("first passed");
    let browser = Browser::open_form(&controller, &admin(&project, "lead"));
    browser.fill("table", "orders");
    for kind in ["DataCheck", "AggregationComparison", "Checklist", "Resource"] {
        browser.press(kind, " ");
        browser.settle();
        if kind == "Resource" {
            browser.fill("name", "other");
            browser.fill("type", "postgres");
            browser.fill("url", "postgres://app:heron@db.invalid/shop");
            browser.shows("The password was taken out");
            assert_eq!(browser.text_of("[name=url]"), "postgres://app:${secret.OTHER_PASSWORD}@db.invalid/shop");
            browser.click("Save");
            browser.shows("Download the file");
        }
        browser.evaluate("document.querySelectorAll('details').forEach((it) => it.open = it.id == 'more-data')");
        browser.audit(&format!("form-{kind}"));
    }
    browser.press("TableCheck", " ");
    browser.settle();
    assert_eq!(browser.text_of("[name=table]"), "orders");
    assert_eq!(browser.console(), json!([]));

    project.tallyline("token revoke of-lead").exits(0);
    browser.fill("table", "customers");
    browser.shows("Your sign-in has ended");
    drop(controller);
    browser.click("Validate");
    browser.shows("The controller is not answering");
    assert_eq!(browser.text_of("[name=table]"), "customers");
}

#[test]
#[ignore = "needs tests/run"]
fn a_model_proposes_and_only_the_person_applies_it() {
    let (mut project, _database) = shop(Engine::Sqlite);
    let rules =
        json!({"table": "orders", "checks": [{"type": "ACCEPTED_VALUES", "column": "total", "values": [5, 731137]}]});
    let model =
        ScriptedModel::start(&mut project, [refuses(401, &format!("{KEY} is wrong")), proposes("TableCheck", rules)]);
    let controller = Controller::start(&project, "serve");
    controller.logs("first passed");
    press(&controller, &admin(&project, "stranger"), "ask", "_resource=db&_question=anything")
        .holds("doesn't list stranger");
    assert_eq!(model.requests(), [Json::Null; 0]);

    let browser = Browser::open_form(&controller, &admin(&project, "analyst"));
    browser.fill("name", "mine");
    browser.press("Say it in words, and let a language model propose a task", &format!("{ENTER}{TAB}totals are known"));
    browser.click("Ask");
    browser.shows("**** is wrong");
    browser.click("Ask");
    browser.shows("The model proposes this");
    browser.audit("form-ask");
    let heard = model.heard().pop().unwrap();
    assert!(
        heard.ends_with("totals are known") && heard.contains("customer_id") && !heard.contains("731137"),
        "{heard}"
    );
    assert_eq!(browser.text_of("[name=name]"), "mine");

    browser.click("Apply to the form");
    let answers = ["name", "owner", "status", "table", "checks.0.values"]
        .map(|path| browser.text_of(&format!("[name='{path}']")));
    assert_eq!(answers, ["asked", "analyst", "DRAFT", "orders", "5, 731137"]);
    browser.click("Validate");
    assert_eq!(browser.text_of("#outcome .badge"), "passed");
    assert_eq!(browser.console(), json!([]));
    project.tallyline("audit").says("form ask").hides(KEY);
}

#[test]
fn only_those_whom_access_lists_see_names_or_have_their_sql_run() {
    let (project, _database) = shop(Engine::Sqlite);
    let controller = Controller::start(&project, "serve");
    controller.logs("first passed");
    let [lead, analyst, stranger] = ["lead", "analyst", "stranger"].map(|login| admin(&project, login));
    let (nameless, draft) = (project.token("ADMIN"), format!("{PEEK}&status=DRAFT"));
    press(&controller, &lead, "validate", PEEK).holds("found 731137");
    press(&controller, &analyst, "validate", &draft).holds("found 731137");
    press(&controller, &analyst, "validate", PEEK).holds("analyst may change only DRAFT tasks").lacks("731137");
    for (token, who) in [(&stranger, "stranger may not"), (&nameless, "a token without a")] {
        press(&controller, token, "validate", &draft).holds(who).lacks("731137");
        press(&controller, token, "update", "kind=TableCheck&table=orders&checks.0.type=NOT_NULL")
            .lacks("customers")
            .lacks("<datalist");
    }
    press(&controller, &analyst, "update", "kind=TableCheck")
        .holds("<option value=\"customers\">")
        .lacks("language model");
    press(&controller, &lead, "validate", &PEEK.replace("SELECT+MAX(total)", "DELETE")).holds("It is not valid");
    press(&controller, &lead, "validate", &PEEK.replace("peek", "first")).holds("is taken").lacks("731137");

    let operator = project.token("OPERATOR");
    assert_eq!(get(&format!("{}/new", controller.url()), &operator).status, 403);
    assert_eq!(press(&controller, &operator, "validate", PEEK).status, 403);
    // The button is a field too.
    let fields = |count: usize| press(&controller, &lead, "update", &"a=&".repeat(count - 1));
    assert_eq!((fields(20_000).status, fields(20_001).holds("at most 20000").status), (200, 400));
    let foreign =
        request(Method::POST, &format!("{}/new", controller.url())).header("origin", "https://example.invalid");
    assert_eq!(send(foreign.bearer_auth(&lead)).status, 403);

    let make = |token, login| {
        post(
            &format!("{}/api/v1/tokens", controller.url()),
            token,
            &json!({"name": "n", "role": "ADMIN", "forgeLogin": login}),
        )
    };
    assert_eq!([&stranger, &nameless, &lead].map(|token| make(token, "lead").status), [403, 403, 200]);
    project.tallyline("token create n2 --role ADMIN --forge-login @lead").exits(2);
    project.tallyline("token list").says("FORGE LOGIN");
    project.tallyline("audit").says("form validate").says("SELECT MAX(total)");
    assert_eq!((project.versions(), project.runs("first").len()), (vec!["first 1".to_owned()], 1));

    let file = press(&controller, &lead, "download", PEEK).holds("sql: SELECT MAX(total) FROM orders\n");
    assert_eq!(file.header("content-disposition"), "attachment; filename=\"peek.yaml\"");
    project.write("peek.yaml", file.text);
    project.tallyline("run --task peek").exits(1);
}

#[test]
fn a_typed_resource_is_never_connected_to_and_a_trial_stays_in_the_data_root() {
    let (mut project, _database) = shop(Engine::Sqlite);
    let outside = Project::new();
    outside.write("private.csv", "egret\n1\n");
    project.define("Resource", "away", &format!("{{type: files, path: {}}}", outside.path("").display()));
    project.commit();
    project.set("TALLYLINE_SECRET_PASSWORD", "stork");
    let controller = Controller::start(&project, "serve");
    controller.logs("first passed");
    let lead = admin(&project, "lead");

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    for password in ["${secret.PASSWORD}", "heron"] {
        let url = format!("postgres://app:{password}@{}/shop", listener.local_addr().unwrap());
        let answers = format!("kind=Resource&name=other&type=postgres&url={url}");
        press(&controller, &lead, "validate", &answers).holds("No connection was tried").lacks("heron").lacks("stork");
    }
    assert!(listener.accept().is_err());
    assert!(!project.stored_bytes().contains("heron") && !controller.log().contains("heron"));

    let away = "kind=TableCheck&name=t&resourceId=away&table=private&checks.0.type=SCHEMA&checks.0.columns=a";
    press(&controller, &lead, "validate", away).holds("outside the data root").lacks("egret");
    let secret = PEEK.replace("MAX(total)", "${secret.PASSWORD}");
    press(&controller, &lead, "validate", &secret).holds("It is not valid").lacks("stork");
}

#[test]
#[ignore = "needs tests/run"]
fn the_saver_answers_for_what_they_saved_and_nobody_for_what_is_pushed_after_it() {
    let (mut project, _database) = shop(Engine::Postgres);
    project.set("TALLYLINE_STATE", postgres_state());
    project.write("checks/taken.yaml", "# Precious.\n");
    let (gitea, controller) = on_gitea(&mut project);
    let (analyst, draft) = (admin(&project, "analyst"), format!("{PEEK}&status=DRAFT"));
    press(&controller, &analyst, "save", PEEK).holds("may change only DRAFT tasks");
    press(&controller, &admin(&project, "stranger"), "save", &draft).holds("stranger may not change");
    press(&controller, &analyst, "save", &draft.replace("peek", "taken"))
        .holds("the forge did not take checks/taken.yaml")
        .holds("already exists");
    assert_eq!(gitea.call(Method::GET, "branches", Json::Null).as_array().unwrap().len(), 1);

    press(&controller, &analyst, "save", &draft).holds("Pull request 1 is open");
    let pull = gitea.call(Method::GET, "pulls/1", Json::Null);
    let [saved, branch] = ["sha", "ref"].map(|key| pull["head"][key].as_str().unwrap());
    assert_eq!(pull["user"]["login"], "tester");
    gitea.shows(saved, VALIDATE, "success");

    // The title, the body and the branch's name are anyone's to change.
    let body = pull["body"].as_str().unwrap().replace("analyst", "lead");
    gitea.call(Method::PATCH, "pulls/1", json!({"title": "Saved by lead", "body": body}));
    project.git(&format!("fetch -q {} {branch}:renamed", gitea.url_with_token()));
    project.git("checkout -q renamed");
    gitea.call(Method::PATCH, &format!("branches/{branch}"), json!({"name": "renamed"}));
    for (file, from, to, wanted) in [
        (".gitignore", "*.db", "*.tmp", "success"),
        (
            "checks/peek.yaml",
            "DRAFT",
            "ACTIVE",
            "failure: checks/peek.yaml:5: whoever pushed to the form's branch may not",
        ),
        ("checks/peek.yaml", "MAX(total)", "MIN(total)", "failure"),
        ("first.yaml", "column: id", "column: total", "failure: first.yaml"),
    ] {
        project.git(&format!("reset -q --hard {saved}"));
        project.edit(file, from, to);
        gitea.shows(&gitea.push(&project), VALIDATE, wanted);
    }

    // A branch that only looks like the form's has no saver, and doesn't get the controller's rights either.
    project.git(&format!("checkout -q -b {branch} {saved}"));
    let copy = gitea.push(&project);
    gitea.open_pull("tester", branch);
    gitea.shows(&copy, VALIDATE, "failure: checks/peek.yaml:5: whoever pushed");

    // The rules are those deployed when it is judged.
    project.git("checkout -q renamed");
    project.git(&format!("reset -q --hard {saved}"));
    project.write("note.txt", "");
    let head = gitea.push(&project);
    gitea.shows(&head, VALIDATE, "success");
    project.git("checkout -q main");
    project.edit("db.yaml", "[analyst]", "[]");
    gitea.push(&project);
    gitea.shows(&head, VALIDATE, "failure: checks/peek.yaml:5: analyst may not change `peek`");
}

fn a_pull_request_is_opened(brand: Brand) {
    let (mut project, _database) = shop(Engine::Sqlite);
    project.write("data checks/db.yaml", project.read("db.yaml"));
    project.commit();
    project.set("TALLYLINE_FORGE_TOKEN", TOKEN);
    project.set("TALLYLINE_PATH", "data checks");
    let forge = MockForge::start(brand);
    forge.state().branches.insert("main".into(), [("data checks/checks/taken.yaml".into(), String::new())].into());
    let controller = forge.serve(&project, ". --statuses plan");
    forge.await_passes(1);
    let lead = admin(&project, "lead");
    press(&controller, &lead, "save", &PEEK.replace("peek", "taken")).holds("the forge did not take");
    assert_eq!(forge.state().branches.len(), 1, "no branch is left behind");

    let page = press(&controller, &lead, "save", &format!("{PEEK}&description=%0A/merge+%40all+%C3%A9"));
    page.holds("Pull request 1 is open").holds("href=\"https://forge.invalid/pulls/1\"");
    let state = forge.state();
    let [opened] = &state.opened[..] else { panic!("{:?}", state.opened) };
    assert_eq!((&*opened.title, &*opened.base), ("Add the DataCheck peek", "main"));
    assert_eq!(opened.body, "Saved in Tallyline's form with the token `of-lead`, as `lead`.");
    assert!(state.branches[&opened.branch]["data checks/checks/peek.yaml"].contains("description: /merge @all é\n"));
    assert_eq!(state.branches["main"].len(), 1);
}

#[test]
fn a_pull_request_is_opened_on_github() {
    a_pull_request_is_opened(Brand::GitHub);
}

#[test]
fn a_merge_request_is_opened_on_gitlab() {
    a_pull_request_is_opened(Brand::GitLab);
}
