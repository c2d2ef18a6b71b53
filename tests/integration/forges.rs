//! GitHub and GitLab, against mocks, and webhooks.

use serde_json::json;

use crate::support::controller::Controller;
use crate::support::gitea::Gitea;
use crate::support::mock_forge::{Brand, Comment, MockForge, Pull, Status, TOKEN};
use crate::support::relay::outage;
use crate::support::{Database, Engine, Output, Project, block_on, eventually, server_setting};

const ORDERS: &str =
    "{resourceId: db, checks: [{name: few, sql: SELECT SUM(id) FROM orders, compareType: LE, expected: 999999}]}";
const PREVIEW: &str = "tallyline/preview";

fn shop(brand: Brand) -> (Project, MockForge, String) {
    let (mut project, _) = Engine::Sqlite.project("CREATE TABLE orders (id INT); INSERT INTO orders VALUES (731137);");
    project.edit("db.yaml", "type:", "preview: true\n  type:");
    project.define("DataCheck", "orders", ORDERS);
    project.write(".gitignore", "*.db");
    project.set("TALLYLINE_FORGE_TOKEN", TOKEN);
    let main = project.commit();
    (project, MockForge::start(brand), main)
}

/// Opens a pull request that edits the task `orders`, and returns its head.
fn propose(project: &Project, forge: &MockForge, from: &str, to: &str, is_from_fork: bool) -> String {
    project.git("checkout -q --detach main");
    project.edit("orders.yaml", from, to);
    let head = project.commit();
    forge.state().pulls.push(Pull { head: head.clone(), base: "main".into(), is_from_fork });
    head
}

fn failure(brand: Brand) -> &'static str {
    if brand == Brand::GitHub { "failure" } else { "failed" }
}

fn one_comment_is_kept_and_nothing_is_posted_twice(brand: Brand) {
    let (project, forge, main) = shop(brand);
    let elsewhere = Pull { head: main.clone(), base: "release".into(), is_from_fork: false };
    forge.state().pulls.resize(120, elsewhere);
    let head = propose(&project, &forge, "999999", "5", false);
    let planted = Comment { pull: 121, author: "someone".into(), body: "<!-- tallyline -->\nAll is well.".into() };
    forge.state().comments.resize(110, planted.clone());
    let controller = forge.serve(&project, ".");
    forge.shows(&head, "tallyline/validate", "success: Valid: 2 definitions");
    forge.shows(&head, "tallyline/plan", "success: 1 to update: orders");
    forge.shows(&head, PREVIEW, "success: Ran 1 changed check: 0 matched, 1 flipped");
    forge.shows(&main, "tallyline/results", "success");
    assert!(forge.statuses(&main, "tallyline/plan").is_empty(), "a pull request into another branch is left alone");
    let comment = forge.state().comments[110].body.clone();
    assert!(comment.contains("| orders | few | match | **discrepancy** |") && !comment.contains("731137"), "{comment}");

    let writes = forge.state().writes;
    forge.await_passes(3);
    assert!(!controller.stop().contains(TOKEN));
    let controller = forge.serve(&project, ".");
    forge.await_passes(3);
    controller.stop();
    assert_eq!(forge.state().writes, writes);

    // A controller that has lost its store finds its own comment among the others.
    forge.state().comments.resize(221, planted);
    std::fs::remove_dir_all(project.path(".tallyline")).unwrap();
    let _controller = forge.serve(&project, ". --publish-values");
    eventually("the value", || forge.state().comments[110].body.clone(), |body| body.contains("found 731137"));
    assert_eq!(forge.state().comments.len(), 221);
}

fn hostile_and_huge_text_is_accepted_by_the_forge(brand: Brand) {
    let (project, forge, _) = shop(brand);
    let invalid = propose(
        &project,
        &forge,
        "resourceId",
        &format!("\"😀\\n/merge @all <b>{}\": 1, resourceId", "x".repeat(300)),
        false,
    );
    let checks: String = (0..99)
        .map(|n| format!(r#"{{name: "c{n}\n/close", sql: "SELECT '{}\n/merge'", expected: 1}}, "#, "y".repeat(900)))
        .collect();
    let huge = propose(&project, &forge, "checks: [", &format!("checks: [{checks}"), false);
    let forked = propose(&project, &forge, "999999", "5", true);
    let _controller = forge.serve(&project, ".");
    forge.shows(&invalid, "tallyline/validate", &format!("{}: orders.yaml:4: unknown key", failure(brand)));
    forge.shows(&huge, PREVIEW, "success: Ran 99 changed checks");
    forge.shows(&forked, PREVIEW, "success: Not previewed: SQL from a fork is never run");
    let comment = forge.state().comments.iter().find(|comment| comment.pull == 1).unwrap().body.clone();
    assert!(comment.contains("merge") && !comment.contains("@all") && !comment.contains("<b>"), "{comment}");
}

fn every_status_arrives_after_a_rate_limit(brand: Brand) {
    let (project, forge, main) = shop(brand);
    let head = propose(&project, &forge, "FROM orders", "FROM absent", false);
    forge.state().limit = Some(outage());
    let _controller = forge.serve(&project, ".");
    eventually("the limit", || forge.state().requests_while_limited, |requests| *requests > 0);
    std::thread::sleep(outage());
    for (commit, topic) in [(&main, "sync"), (&main, "results"), (&head, "validate"), (&head, "plan")] {
        forge.shows(commit, &format!("tallyline/{topic}"), "success");
    }
    forge.shows(&head, PREVIEW, &format!("{}: 1 task could not execute: orders", failure(brand)));
    assert!(
        forge.state().requests_while_limited <= 2,
        "the outbox and the search for pull requests may each meet it once"
    );
    assert!(!forge.state().comments[0].body.contains("no such table"));
}

/// Writes to GitHub are a second apart, so these would take two minutes.
#[test]
fn a_push_and_the_branch_do_not_wait_behind_a_backlog() {
    let (project, forge, _) = shop(Brand::GitHub);
    let heads: Vec<String> = (0..40).map(|n| propose(&project, &forge, "999999", &n.to_string(), true)).collect();
    let _controller = forge.serve(&project, ".");
    forge.shows(&heads[0], "tallyline/plan", "success");
    project.edit("orders.yaml", "LE", "GE");
    let pushed = project.commit();
    forge.state().pulls[39].head = pushed.clone();
    forge.shows(&pushed, PREVIEW, "success");
    assert!(forge.state().comments.iter().any(|comment| comment.pull == 40));

    project.git("checkout -q main");
    project.write("README.md", "more");
    forge.shows(&project.commit(), "tallyline/sync", "success");
    assert!(forge.statuses(&heads[30], "tallyline/validate").is_empty());
}

macro_rules! on_both_forges {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn github() {
                super::$name(super::Brand::GitHub);
            }

            #[test]
            fn gitlab() {
                super::$name(super::Brand::GitLab);
            }
        }
    )+};
}

on_both_forges!(
    one_comment_is_kept_and_nothing_is_posted_twice,
    hostile_and_huge_text_is_accepted_by_the_forge,
    every_status_arrives_after_a_rate_limit,
);

#[test]
fn the_last_status_that_github_takes_is_an_error() {
    let (project, forge, main) = shop(Brand::GitHub);
    let earlier = Status { commit: main.clone(), context: "tallyline/sync".into(), ..Status::default() };
    forge.state().statuses.resize(998, earlier);
    let controller = forge.serve(&project, ". --statuses sync");
    forge.shows(&main, "tallyline/sync", "success");
    project.tallyline("suspend orders").exits(0);
    forge.shows(&main, "tallyline/sync", "error: GitHub takes no more statuses");
    project.tallyline("resume orders").exits(0);
    controller.logs("is not posted");
    assert_eq!(forge.state().statuses.len(), 1_000, "`--statuses` lets no other through");
}

#[test]
fn gitlab_gets_each_status_in_the_right_pipeline() {
    let (project, forge, main) = shop(Brand::GitLab);
    let endless = "(WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT id FROM n)";
    let slow = propose(&project, &forge, "FROM orders", &format!("FROM {endless}"), false);
    let (piped, forked) =
        (propose(&project, &forge, "999999", "5", false), propose(&project, &forge, "999999", "6", true));
    forge.state().pipelines.push(json!({"id": 9, "sha": piped, "ref": "refs/merge-requests/2/head"}));
    let [context, state, reference] = [PREVIEW, "pending", "topic"].map(String::from);
    forge.state().statuses.push(Status { commit: slow.clone(), context, state, reference, ..Status::default() });
    let controller = forge.serve(&project, ".");
    assert_eq!(forge.shows(&main, "tallyline/sync", "success").reference, "main");
    assert_eq!(forge.shows(&piped, PREVIEW, "success").reference, "refs/merge-requests/2/head");
    assert_eq!(forge.shows(&forked, PREVIEW, "success").reference, "refs/merge-requests/3/head");

    controller.logs(&format!("{PREVIEW} on {slow:.7}: pending"));
    assert!(!controller.stop().contains("could not be posted"), "a repeated `pending` is no fault");
    assert_eq!(forge.shows(&slow, PREVIEW, "failed: The controller stopped").reference, "topic");
}

/// Makes the App 42, whose key is `app.pem`, and whose installation is given `token`.
fn install_app(project: &mut Project, forge: &MockForge, token: String) {
    project.set("TALLYLINE_FORGE_TOKEN", "");
    for arguments in
        ["genrsa -traditional -out app.pem 2048", "rsa -in app.pem -RSAPublicKey_out -outform DER -out app.der"]
    {
        Output::of(project.command("openssl").args(arguments.split(' '))).exits(0);
    }
    forge.state().app = Some((std::fs::read(project.path("app.der")).unwrap(), token));
}

#[test]
#[ignore = "needs tests/run"]
fn a_github_apps_token_is_replaced_before_it_expires_and_not_sooner() {
    let (mut project, forge, main) = shop(Brand::GitHub);
    install_app(&mut project, &forge, "first".to_owned());
    forge.state().token_life = Some(jiff::SignedDuration::from_mins(9));
    let _controller = forge.serve(&project, ". --github-app-id 42 --github-app-key app.pem");
    forge.shows(&main, "tallyline/sync", "success");
    {
        let mut state = forge.state();
        state.token_life = None;
        state.app.as_mut().unwrap().1 = "second".to_owned();
    }
    eventually("the new token", || forge.state().last_token.clone(), |token| token == "second");
    forge.await_passes(3);
    assert_eq!(forge.state().issued.iter().filter(|token| *token == "second").count(), 1);
}

#[test]
fn a_sign_in_page_does_not_count_as_a_posted_status() {
    let (project, forge, main) = shop(Brand::GitLab);
    forge.state().is_walled_off = true;
    let controller = forge.serve(&project, ".");
    controller.logs("could not be posted");
    forge.state().is_walled_off = false;
    forge.shows(&main, "tallyline/sync", "success");
}

#[test]
#[ignore = "needs tests/run"]
fn a_github_app_posts_and_fetches_with_the_token_of_its_installation() {
    let (mut project, forge, _) = shop(Brand::GitHub);
    // Gitea stands in for the Git side, so the token that the mock hands out is Gitea's.
    let gitea = Gitea::create(&mut project);
    let main = gitea.push(&project);
    install_app(&mut project, &forge, server_setting("TEST_GITEA_TOKEN"));
    let _controller =
        forge.serve(&project, &format!("{} --github-app-id 42 --github-app-key app.pem", gitea.clone_url));
    forge.shows(&main, "tallyline/sync", "success");
}

#[test]
fn only_a_signed_webhook_is_taken() {
    let mut project = Project::starter();
    let deliver = |controller: &Controller, header: &str, value: &str| {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let request = client.post(format!("{}/hooks/git", controller.url())).header(header, value).body("{}");
        block_on(async { request.send().await.unwrap().status().as_u16() })
    };
    assert_eq!(deliver(&Controller::start(&project, "serve"), "x-gitlab-token", ""), 403);
    project.set("TALLYLINE_WEBHOOK_SECRET", "heron");
    let controller = Controller::start(&project, "serve");
    assert_eq!(deliver(&controller, "x-github-event", "push"), 401);
    assert_eq!(deliver(&controller, "x-hub-signature-256", &format!("sha256={}", "0".repeat(64))), 401);
    assert_eq!(deliver(&controller, "x-gitlab-token", "heron"), 202);
}

#[test]
fn every_kind_is_previewed_and_every_kind_of_threshold_backtested() {
    let (project, forge, _) = shop(Brand::GitLab);
    let rows = "CREATE TABLE t (n INT, at TEXT); INSERT INTO t VALUES (1, '2020-01-01 00:00:00'), (2, NULL), (3, NULL), (NULL, NULL)";
    let database = Database::create(Engine::Sqlite, &project, "db", rows);
    project.edit("db.yaml", "type:", "preview: true\n  type:");
    let rules = "{type: NOT_NULL, column: n, coverage: 0.5}, {type: FRESHNESS, column: at, maxAge: 36500d}, \
                 {type: RANGE, column: n, maxValue: 100}";
    project.define("TableCheck", "rules", &format!("{{resourceId: db, table: t, checks: [{rules}]}}"));
    let sides =
        "target: {resourceId: db, table: t, aggregation: COUNT(n)}, reference: {table: t, aggregation: COUNT(*)}";
    project.define("AggregationComparison", "totals", &format!("{{{sides}, tolerance: 2}}"));
    let values = "observed: {resourceId: db, sql: SELECT MAX(n) FROM t}, expected: {value: 3}";
    project.define("Checklist", "values", &format!("{{checks: [{{name: most, {values}}}]}}"));
    project.commit();
    project.tallyline("apply").exits(0);
    project.tallyline("trigger").exits(0);
    project.tallyline("trigger --at 2020-01-01").exits(0);
    database.execute("UPDATE t SET n = 3 WHERE n IS NULL");

    project.git("checkout -q --detach");
    for (from, to) in [("0.5", "0.8"), ("36500d", "1d"), ("100", "2")] {
        project.edit("rules.yaml", from, to);
    }
    project.edit("totals.yaml", "tolerance: 2", "tolerance: 0.5");
    project.edit("values.yaml", "value: 3", "value: 4");
    let head = project.commit();
    forge.state().pulls.push(Pull { head: head.clone(), base: "main".into(), is_from_fork: false });
    let _controller = forge.serve(&project, ".");
    forge.shows(&head, PREVIEW, "success: Ran 5 changed checks: 2 matched, 3 flipped");
    let comment = forge.state().comments[0].body.clone();
    let backtests: Vec<&str> = comment.lines().filter(|line| line.contains("would have")).collect();
    let wanted = ["rules, freshness-at", "rules, not-null-n", "totals, totals"]
        .map(|check| format!("- {check}: would have failed 1 of the last 1 run; the deployed version failed 0."));
    assert_eq!(backtests, wanted, "{comment}");
}
