//! The whole loop, against real Gitea and PostgreSQL.

use reqwest::Method;
use serde_json::json;

use crate::support::controller::Controller;
use crate::support::gitea::{Gitea, api, certificate};
use crate::support::{Database, Engine, Output, Project, eventually, server_setting, unique};

const SYNC: &str = "tallyline/sync";
const RESULTS: &str = "tallyline/results";
const ORDERS: &str = "
resourceId: db
schedule: every 1s
checks:
  - name: three-orders
    sql: SELECT COUNT(*) FROM orders
    expected: 3";

fn shop() -> (Project, Database, Gitea) {
    let (mut project, database) =
        Engine::Postgres.project("CREATE TABLE orders (id INT); INSERT INTO orders VALUES (1), (2), (3);");
    project.define("DataCheck", "orders", ORDERS);
    let gitea = Gitea::create(&mut project);
    (project, database, gitea)
}

fn serve(project: &Project, gitea: &Gitea) -> Controller {
    Controller::start(project, &format!("serve {} --interval 200ms --forge gitea", gitea.clone_url))
}

/// Waits until `orders` has had more runs than it has now, and returns the version that ran last.
fn next_run(project: &Project) -> serde_json::Value {
    let before = project.runs("orders").len();
    eventually("another run", || project.runs("orders"), |runs| runs.len() > before)[0]["version"].clone()
}

#[test]
#[ignore = "needs tests/run"]
fn a_pushed_check_is_published_run_and_reported_on_its_commit() {
    let (project, database, gitea) = shop();
    let controller = serve(&project, &gitea);
    let first = gitea.push(&project);
    gitea.shows(&first, SYNC, "success");
    gitea.shows(&first, RESULTS, "success: 1 of 1 task passed");
    assert_eq!(project.versions(), ["orders 1"]);

    database.execute("DELETE FROM orders WHERE id = 3");
    assert_eq!(gitea.shows(&first, RESULTS, "failure"), "failure: 1 of 1 task failed: orders");

    project.edit("orders.yaml", "expected", "expectd");
    let broken = gitea.push(&project);
    gitea.shows(&broken, SYNC, "failure: Rejected: orders.yaml:10: unknown key `expectd`; did you mean `expected`?");
    assert_eq!(next_run(&project), 1);
    database.execute("INSERT INTO orders VALUES (3)");
    gitea.shows(&first, RESULTS, "success");
    assert_eq!(gitea.statuses(&broken, RESULTS), [""; 0]);

    project.git("rm -q orders.yaml");
    let reformatted = "# Moved, and in another style.
        {kind: DataCheck, apiVersion: tallyline/v1, metadata: {description: A test., name: orders}, spec: {resourceId: db,
         schedule: every 1s, checks: [{sql: 'SELECT COUNT(*) FROM orders', name: three-orders, expected: 3.0, level: ERROR}]}}";
    project.write("moved/here.yml", reformatted);
    let moved = gitea.push(&project);
    gitea.shows(&moved, SYNC, "success");
    gitea.shows(&moved, RESULTS, "success");
    assert_eq!(project.versions(), ["orders 1"]);

    next_run(&project);
    next_run(&project);
    let log = controller.stop();
    assert_eq!(gitea.statuses(&moved, RESULTS).len(), 1, "an unchanged status is not posted again");
    assert!(!log.contains(&server_setting("TEST_GITEA_TOKEN")));
}

#[test]
#[ignore = "needs tests/run"]
fn a_force_push_converges_and_an_emptied_repository_is_refused() {
    let (project, _database, gitea) = shop();
    let first = gitea.push(&project);
    let controller = serve(&project, &gitea);
    gitea.shows(&first, SYNC, "success");
    project.define("DataCheck", "extra", ORDERS);
    gitea.shows(&gitea.push(&project), SYNC, "success: Published: 2 tasks");

    project.git(&format!("reset -q --hard {first}"));
    project.edit("orders.yaml", "expected: 3", "expected: 4");
    let rewritten = gitea.push(&project);
    gitea.shows(&rewritten, RESULTS, "failure: 1 of 1 task failed");
    assert_eq!(project.versions(), ["orders 2"]);

    project.git("rm -q orders.yaml db.yaml");
    let emptied = gitea.push(&project);
    assert!(gitea.shows(&emptied, SYNC, "failure").contains("--allow-empty"));
    assert_eq!(next_run(&project), 2);
    controller.stop();

    let controller = Controller::start(&project, &format!("serve {} --forge gitea --allow-empty", gitea.clone_url));
    gitea.shows(&emptied, SYNC, "success");
    assert_eq!(project.versions(), [""; 0]);
    assert!(!project.runs("orders").is_empty(), "an archived task keeps its history");
    controller.stop();
}

#[test]
#[ignore = "needs tests/run"]
fn a_restart_repeats_nothing_and_posts_what_the_forge_missed() {
    let (mut project, database, gitea) = shop();
    let commit = gitea.push(&project);
    let controller = serve(&project, &gitea);
    gitea.shows(&commit, RESULTS, "success");
    controller.stop();
    let posted = gitea.statuses(&commit, RESULTS);

    // With a wrong token, neither the fetch nor the post can succeed.
    project.set("TALLYLINE_FORGE_TOKEN", "wrong-heron");
    database.execute("DELETE FROM orders");
    let controller = serve(&project, &gitea);
    controller.logs("could not fetch");
    controller.logs("could not be posted");
    assert_eq!(next_run(&project), 1);
    assert!(!controller.stop().contains("heron"));
    assert_eq!(gitea.statuses(&commit, RESULTS), posted);

    project.set("TALLYLINE_FORGE_TOKEN", server_setting("TEST_GITEA_TOKEN"));
    let controller = serve(&project, &gitea);
    gitea.shows(&commit, RESULTS, "failure");
    controller.logs("0 changes");
    controller.stop();
    assert_eq!(gitea.statuses(&commit, RESULTS).len(), posted.len() + 1);
    assert_eq!(gitea.statuses(&commit, SYNC).len(), 1);
    assert_eq!(project.versions(), ["orders 1"]);
}

#[test]
#[ignore = "needs tests/run"]
fn https_needs_the_right_certificate() {
    let (mut project, _database, gitea) = shop();
    gitea.push(&project);
    project.tallyline(&format!("plan {}", gitea.clone_url)).exits(0).says("create DataCheck orders");
    project
        .tallyline(&format!("plan {}", gitea.clone_url.replace("127.0.0.1", "localhost")))
        .exits(3)
        .says("certificate");
    project.set("SSL_CERT_FILE", certificate("stranger.pem"));
    project.tallyline(&format!("plan {}", gitea.clone_url)).exits(3).says("SSL_CERT_FILE");

    let forge =
        format!("--forge gitea --forge-url {} --forge-repo {}", server_setting("TEST_GITEA_URL"), gitea.repository);
    let controller = Controller::start(&project, &format!("serve . {forge}"));
    assert!(controller.logs("could not be posted").contains("certificate"));
}

#[test]
#[ignore = "needs tests/run"]
fn a_password_in_a_repository_url_is_never_shown_or_stored() {
    let (mut project, _database, gitea) = shop();
    gitea.push(&project);
    project.set("TALLYLINE_FORGE_TOKEN", "");
    let with = |password: &str| gitea.clone_url.replace("://", &format!("://tester:{password}@"));
    project.tallyline(&format!("apply {}", with("heron"))).exits(3).says("could not fetch").hides("heron");
    let token = server_setting("TEST_GITEA_TOKEN");
    project.tallyline(&format!("apply {}", with(&token))).exits(0).hides(&token);
    assert!(!project.stored_bytes().contains(&token));
}

#[test]
#[ignore = "needs tests/run"]
fn ssh_takes_a_key_or_an_agent_and_needs_the_right_host_key() {
    let (mut project, _database, gitea) = shop();
    gitea.push(&project);
    let home = Project::new();
    project.set("HOME", home.path("").display().to_string());
    project.set("SSH_AUTH_SOCK", "");
    for name in ["key", "other"] {
        Output::of(home.command("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", name])).exits(0);
    }
    let key = json!({"title": unique("key"), "key": home.read("key.pub"), "read_only": true});
    api(Method::POST, &format!("/repos/{}/keys", gitea.repository), key);
    let port = server_setting("TEST_GITEA_SSH_PORT");
    let url = format!("ssh://git@127.0.0.1:{port}/{}.git", gitea.repository);
    let plan = |key: &str| project.tallyline(&format!("plan {url} --ssh-key {}", home.path(key).display()));

    plan("key").exits(3).says("known_hosts");
    let host_keys = Output::of(home.command("ssh-keyscan").args(["-p", &port, "127.0.0.1"])).exits(0).stdout;
    Output::of(home.command("ssh-keygen").args(["-q", "-t", "rsa", "-b", "2048", "-N", "", "-f", "impostor"])).exits(0);
    home.write(".ssh/known_hosts", format!("[127.0.0.1]:{port} {}", home.read("impostor.pub")));
    plan("key").exits(3).says("known_hosts");

    home.write(".ssh/known_hosts", host_keys);
    plan("key").exits(0).says("create DataCheck orders");
    plan("other").exits(3).says("--ssh-key");
    let with_agent =
        format!("ssh-add -q {} && {} plan {url}", home.path("key").display(), env!("CARGO_BIN_EXE_tallyline"));
    Output::of(project.command("ssh-agent").args([
        "-a",
        &home.path("agent").display().to_string(),
        "sh",
        "-c",
        &with_agent,
    ]))
    .exits(0);
}
