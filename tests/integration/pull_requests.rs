//! Pull requests, against real Gitea and PostgreSQL.

use reqwest::Method;
use serde_json::json;

use crate::support::controller::Controller;
use crate::support::gitea::Gitea;
use crate::support::relay::{Relay, outage};
use crate::support::{Database, Engine, Project, eventually, unique};

const VALIDATE: &str = "tallyline/validate";
const PLAN: &str = "tallyline/plan";
const PREVIEW: &str = "tallyline/preview";
const SYNC: &str = "tallyline/sync";
const ORDERS: &str = "
resourceId: db
checks:
  - name: small-total
    sql: SELECT SUM(total) FROM orders
    compareType: LE
    expected: 900000
  - {name: untouched, sql: SELECT 1, expected: 1}";
/// A read-only query leaves no trace, so the tests look for one that is still running.
const SLOW: &str = "SELECT COUNT(*) AS slow_marker FROM pg_sleep(80)";

struct Shop {
    project: Project,
    database: Database,
    gitea: Gitea,
}

impl Shop {
    fn new() -> Self {
        let (mut project, database) =
            Engine::Postgres.project("CREATE TABLE orders (total INT); INSERT INTO orders VALUES (731137)");
        project.edit("db.yaml", "type:", "preview: true\n  type:");
        project.define("DataCheck", "orders", ORDERS);
        let gitea = Gitea::create(&mut project);
        Self { project, database, gitea }
    }

    /// Pushes `main`, and waits for a controller to publish it.
    fn serve(&self, arguments: &str) -> Controller {
        let main = self.gitea.push(&self.project);
        let controller = self.start(arguments);
        self.gitea.shows(&main, "tallyline/results", "success");
        controller
    }

    fn start(&self, arguments: &str) -> Controller {
        let interval = if arguments.contains("--interval") { "" } else { "--interval 300ms" };
        Controller::start(
            &self.project,
            &format!("serve {} --forge gitea {interval} {arguments}", self.gitea.clone_url),
        )
    }

    /// Opens a pull request from a new branch, and returns its number and head.
    fn propose(&self, login: &str, edit: impl FnOnce(&Project)) -> (u64, String) {
        let branch = unique("topic");
        self.project.git(&format!("checkout -q -b {branch} main"));
        edit(&self.project);
        let head = self.gitea.push(&self.project);
        (self.gitea.open_pull(login, &branch), head)
    }

    fn await_slow_queries(&self, wanted: i64) {
        eventually("the slow query", || self.database.running("slow_marker"), |running| *running == wanted);
    }
}

fn slow_down(project: &Project) {
    project.edit("orders.yaml", "SELECT SUM(total) FROM orders", SLOW);
    project.edit("orders.yaml", "resourceId: db", "resourceId: db\n  queryTimeoutSeconds: 100");
}

#[test]
#[ignore = "needs tests/run"]
fn a_tighter_threshold_is_previewed_backtested_merged_and_then_held_to_git() {
    let shop = Shop::new();
    let Shop { project, database, gitea } = &shop;
    let controller = shop.serve("");
    for total in [100, 950_000, 600_000, 731_137] {
        database.execute(&format!("UPDATE orders SET total = {total}"));
        project.tallyline("trigger orders");
    }

    let (pull, head) = shop.propose("tester", |project| project.edit("orders.yaml", "900000", "500000"));
    gitea.shows(&head, VALIDATE, "success");
    gitea.shows(&head, PLAN, "success: 1 to update: orders");
    gitea.shows(&head, PREVIEW, "success: Ran 1 changed check: 0 matched, 1 flipped");
    let comment = gitea.comment_with(pull, "| orders | small-total | match | **discrepancy** |");
    assert!(comment.contains("would have failed 4 of the last 5 runs; the deployed version failed 1."), "{comment}");
    assert!(comment.contains("-       expected: 900000\n+       expected: 500000"), "{comment}");
    assert!(!comment.contains("731137") && !comment.contains("| untouched"), "{comment}");
    let id = gitea.comments(pull)[0]["id"].clone();

    project.edit("orders.yaml", "500000", "700000");
    gitea.shows(&gitea.push(project), PREVIEW, "success");
    gitea.comment_with(pull, "would have failed 3 of the last 5 runs");
    assert_eq!(gitea.comments(pull).iter().map(|comment| &comment["id"]).collect::<Vec<_>>(), [&id]);

    gitea.call(Method::POST, &format!("pulls/{pull}/merge"), json!({"Do": "merge"}));
    let merged =
        gitea.call(Method::GET, &format!("pulls/{pull}"), json!(null))["merge_commit_sha"].as_str().unwrap().to_owned();
    gitea.shows(&merged, SYNC, "success");
    assert_eq!(project.versions(), ["orders 2"]);

    project.tallyline("rollback orders 1 --by on-call --reason too-tight").exits(0);
    gitea.shows(&merged, SYNC, "failure: Drifted: orders: rolled back to version 1 by on-call: too-tight");
    gitea.shows(&merged, "tallyline/results", "success");
    project.tallyline("resume orders").exits(0);
    gitea.shows(&merged, SYNC, "success");
    gitea.shows(&merged, "tallyline/results", "failure");
    assert_eq!(project.versions(), ["orders 4"]);

    Database::store_of(project)
        .execute("UPDATE versions SET content = REPLACE(content, '700000', '999999') WHERE version = 4");
    gitea.shows(
        &merged,
        SYNC,
        "success: Published: 1 task; healed orders: the stored content of version 4 fails its hash",
    );
    project.tallyline("trigger orders").exits(1).says("700000");
    assert_eq!(project.versions(), ["orders 5"]);

    database.execute("ALTER TABLE orders DROP COLUMN total");
    gitea.shows(&merged, SYNC, "failure: Drifted: orders: the datastore lacks the table or column `total`");
    database.execute("ALTER TABLE orders ADD COLUMN total INT");
    gitea.shows(&merged, SYNC, "success");
    controller.stop();
}

#[test]
#[ignore = "needs tests/run"]
fn a_slow_preview_runs_its_query_delays_no_run_and_ends_with_its_pull_request() {
    let shop = Shop::new();
    let Shop { project, gitea, .. } = &shop;
    project.edit("db.yaml", "type:", "maxConnections: 1\n  type:");
    project.define(
        "DataCheck",
        "often",
        "{resourceId: db, schedule: every 1s, checks: [{name: one, sql: SELECT 1, expected: 1}]}",
    );
    let _controller = shop.serve("");
    let (pull, first) = shop.propose("tester", slow_down);
    gitea.shows(&first, PREVIEW, "pending");
    shop.await_slow_queries(1);
    let passed = || project.runs("often").iter().filter(|run| run["verdict"] == "passed").count();
    let before = passed();
    eventually("scheduled runs", passed, |passed| *passed >= before + 2);
    let (_, other) = shop.propose("tester", |project| project.edit("orders.yaml", "900000", "5"));
    gitea.shows(&other, PREVIEW, "success: Ran");
    assert_eq!(shop.database.running("slow_marker"), 1);

    project.git("checkout -q -");
    let second = gitea.push(project);
    gitea.shows(&first, PREVIEW, "error: Closed or replaced");
    gitea.shows(&second, PREVIEW, "pending");
    gitea.call(Method::PATCH, &format!("pulls/{pull}"), json!({"state": "closed"}));
    gitea.shows(&second, PREVIEW, "error: Closed or replaced");
    assert_eq!(shop.database.running("slow_marker"), 0);
}

#[test]
#[ignore = "needs tests/run"]
fn a_pull_request_cannot_choose_where_it_is_previewed() {
    let shop = Shop::new();
    let Shop { project, database, gitea } = &shop;
    project.define("Resource", "closed", &format!("{{type: postgres, url: '{}'}}", database.url));
    let exporter = "handlers: [{type: VARIABLE}], checks: [{name: c, sql: SELECT 7, expected: 7, variable: seven}]";
    project.define("DataCheck", "private", &format!("{{resourceId: closed, {exporter}}}"));
    project.define("DataCheck", "public", &format!("{{resourceId: db, {exporter}}}"));
    let _controller = shop.serve("");
    let (listener, redirected) = Relay::to(&database.url);
    let preview_of = |edit: &dyn Fn(&Project)| gitea.shows(&shop.propose("tester", edit).1, PREVIEW, "success");
    let expect = |project: &Project, value| project.edit("orders.yaml", "SELECT 1, expected: 1", value);

    let status = preview_of(&|project| {
        project.edit("db.yaml", &database.url, &redirected);
        project.edit("orders.yaml", "900000", "731137");
    });
    assert_eq!(status, "success: Ran 1 changed check: 1 matched, 0 flipped");
    let status = preview_of(&|project| {
        project.define("Resource", "new", &format!("{{type: postgres, preview: true, url: '{redirected}'}}"));
        project.edit("orders.yaml", "resourceId: db", "resourceId: new");
    });
    assert_eq!(status, "success: Not previewed: the Resource `new` is not deployed yet");
    let status = preview_of(&|project| {
        project.edit("db.yaml", "postgres", "mysql");
        project.edit("orders.yaml", "900000", "5");
    });
    assert_eq!(status, "success: Not previewed: the Resource `db` is deployed with another `type`");
    let status = preview_of(&|project| {
        project.edit("closed.yaml", "type:", "preview: true, type:");
        expect(project, "SELECT 7, expected: '${tasks.private.seven}'");
    });
    assert_eq!(status, "success: Not previewed: the Resource `closed` is deployed without `preview: true`");
    let status = preview_of(&|project| expect(project, "SELECT 7, expected: '${tasks.public.seven}'"));
    assert_eq!(status, "success: Ran 1 changed check: 1 matched, 0 flipped");
    assert_eq!(listener.connections(), 0);
}

#[test]
#[ignore = "needs tests/run"]
fn a_webhook_brings_a_fork_its_statuses_but_its_sql_never_runs() {
    let mut shop = Shop::new();
    shop.project.set("TALLYLINE_WEBHOOK_SECRET", "heron");
    let Shop { project, database, gitea } = &shop;
    let (counter, url) = Relay::to(&database.url);
    project.edit("db.yaml", &database.url, &url);
    let controller = shop.serve("--interval 1d");
    let config = json!({"url": format!("{}/hooks/git", controller.url()), "content_type": "json", "secret": "heron"});
    gitea.call(
        Method::POST,
        "hooks",
        json!({"type": "gitea", "active": true, "events": ["pull_request"], "config": config}),
    );
    // A preview makes connections of its own, and nothing else is due.
    let connections = counter.connections();

    let stranger = gitea.collaborator("stranger");
    project.git("checkout -q -b forked");
    project.edit("orders.yaml", "900000", "5");
    let head = gitea.fork(&stranger).push(project);
    let pull = gitea.open_pull(&stranger, &format!("{stranger}:forked"));
    gitea.shows(&head, PLAN, "success: 1 to update: orders");
    gitea.shows(&head, PREVIEW, "success: Not previewed: SQL from a fork is never run");
    assert!(!gitea.comment_with(pull, "expected: 5").contains("would have failed"));
    assert_eq!(counter.connections(), connections);

    let (_, head) = shop.propose("tester", |project| project.edit("orders.yaml", "900000", "6"));
    gitea.shows(&head, PREVIEW, "success: Ran 1 changed check");
    assert!(counter.connections() > connections);
}

#[test]
#[ignore = "needs tests/run"]
fn a_drafter_may_touch_drafts_alone() {
    let shop = Shop::new();
    let Shop { project, gitea, .. } = &shop;
    let drafter = gitea.collaborator("drafter");
    project.edit("db.yaml", "type:", &format!("access: {{authors: [tester], drafters: [{drafter}]}}\n  type:"));
    let _controller = shop.serve("");

    let (_, draft) =
        shop.propose(&drafter, |project| project.define("DataCheck", "idea", &format!("status: DRAFT{ORDERS}")));
    gitea.shows(&draft, VALIDATE, "success");
    gitea.shows(&draft, PREVIEW, "success: Ran 2 changed checks");

    let (_, head) = shop.propose("tester", |project| project.edit("orders.yaml", "900000", "5"));
    gitea.shows(&head, VALIDATE, "success");
    // The same commit again: the author's pull request must not vouch for the drafter's.
    project.git("checkout -q -b copy");
    project.git(&format!("push -q {} HEAD", gitea.url_with_token()));
    let pull = gitea.open_pull(&drafter, "copy");
    assert!(gitea.shows(&head, VALIDATE, "failure").contains("may change only DRAFT tasks on `db`"));
    gitea.comment_with(pull, "Not previewed: its author may not make these changes");
    gitea.call(Method::PATCH, &format!("pulls/{pull}"), json!({"state": "closed"}));
    gitea.shows(&head, VALIDATE, "success");

    let (_, removal) = shop.propose(&drafter, |project| {
        project.git("rm -q orders.yaml");
        project.define("DataCheck", "sketch", &format!("status: DRAFT{ORDERS}"));
    });
    gitea.shows(&removal, VALIDATE, &format!("failure: {drafter} may change only DRAFT tasks"));
}

#[test]
#[ignore = "needs tests/run"]
fn statuses_are_for_the_merge_and_are_redone_when_the_base_moves() {
    let shop = Shop::new();
    let Shop { project, gitea, .. } = &shop;
    let _controller = shop.serve("");
    let (quiet, readme) = shop.propose("tester", |project| project.write("README.md", "Checks."));
    let (_, clashing) = shop.propose("tester", |project| project.edit("orders.yaml", "900000", "5"));
    let (doubled, twin) = shop.propose("tester", |project| project.define("DataCheck", "extra", ORDERS));
    let (_, apart) = shop.propose("tester", |project| project.edit("orders.yaml", "A test.", "Reworded."));
    gitea.shows(&readme, PLAN, "success: No changes");
    gitea.shows(&readme, PREVIEW, "success: Not previewed: no definition changes");
    gitea.shows(&apart, PREVIEW, "success: Not previewed: no check changes");
    gitea.shows(&clashing, PREVIEW, "success");
    gitea.shows(&twin, PLAN, "success: 1 to create: extra");

    project.git("checkout -q main");
    project.edit("orders.yaml", "900000", "800000");
    project.write("elsewhere.yaml", project.read("orders.yaml").replace("name: orders", "name: extra"));
    gitea.push(project);
    gitea.shows(&clashing, VALIDATE, "failure: It has a conflict with the base branch, in orders.yaml");
    gitea.shows(&clashing, PLAN, "failure");
    gitea.shows(&clashing, PREVIEW, "success: Not previewed");
    gitea.shows(&twin, VALIDATE, "failure: extra.yaml:3: the name `extra` is already taken");
    gitea.comment_with(doubled, "- **error** extra.yaml:3");
    gitea.shows(&apart, VALIDATE, "success: Valid: 3 definitions");
    assert_eq!(gitea.statuses(&apart, PLAN), ["success: 1 to update: orders"]);
    assert_eq!(gitea.comments(quiet).len(), 0);
}

#[test]
#[ignore = "needs tests/run"]
fn each_environment_has_its_own_statuses_and_comment() {
    let shop = Shop::new();
    let Shop { project, database, gitea } = &shop;
    let staging = Database::create(Engine::Postgres, &Project::new(), "db", "CREATE TABLE orders AS SELECT 4 AS total");
    project.edit(
        "db.yaml",
        &database.url,
        &format!("{}\n  environments: {{staging: {{url: '{}'}}}}", database.url, staging.url),
    );
    let main = gitea.push(project);
    let _controllers =
        ["staging", "production"].map(|name| shop.start(&format!("--env {name} --state .tallyline/{name}.db")));
    let (pull, head) = shop.propose("tester", |project| project.edit("orders.yaml", "900000", "5"));
    for (name, after) in [("staging", "match"), ("production", "**discrepancy**")] {
        gitea.shows(&main, &format!("tallyline/{name}/sync"), "success");
        gitea.shows(&head, &format!("tallyline/{name}/preview"), "success");
        assert!(gitea.comment_with(pull, &format!("Tallyline ({name})")).contains(&format!("| match | {after} |")));
    }
    assert_eq!((gitea.comments(pull).len(), gitea.statuses(&head, PREVIEW).len()), (2, 0));
}

#[test]
#[ignore = "needs tests/run"]
fn after_an_outage_every_status_arrives_and_none_stays_pending() {
    let shop = Shop::new();
    let Shop { project, database, gitea } = &shop;
    let main = gitea.push(project);
    let (relay, url) = Relay::to(&gitea.clone_url);
    let controller = Controller::start(project, &format!("serve {url} --forge gitea --interval 300ms"));
    let (_, before) = shop.propose("tester", slow_down);
    gitea.shows(&before, PREVIEW, "pending");
    shop.await_slow_queries(1);

    relay.set_cut(true);
    database.execute("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'");
    database.execute("UPDATE orders SET total = 999999");
    project.tallyline("trigger orders").exits(1);
    let (pull, during) = shop.propose("tester", |project| project.edit("orders.yaml", "900000", "5"));
    controller.logs("could not be posted");
    std::thread::sleep(outage());
    assert_eq!(gitea.statuses(&during, PLAN), [""; 0]);

    relay.set_cut(false);
    gitea.shows(&main, "tallyline/results", "failure");
    gitea.shows(&before, PREVIEW, "failure: 1 task could not execute: orders");
    for context in [VALIDATE, PLAN, PREVIEW] {
        gitea.shows(&during, context, "success");
    }
    gitea.comment_with(pull, "| discrepancy | discrepancy |");
}

also_with_postgres_state!(
    a_slow_preview_runs_its_query_delays_no_run_and_ends_with_its_pull_request,
    statuses_are_for_the_merge_and_are_redone_when_the_base_moves,
    after_an_outage_every_status_arrives_and_none_stays_pending,
);
