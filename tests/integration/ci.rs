//! Pull requests without a controller.

use std::net::TcpListener;

use crate::support::{Engine, Output, Project};

/// One check of each ending. The data holds the word "heron", and so does an engine's error.
fn with_every_outcome() -> Project {
    let (project, _database) =
        Engine::Sqlite.project("CREATE TABLE birds (name TEXT); INSERT INTO birds VALUES ('heron'), (NULL)");
    let checks = r#"
- {name: fine, sql: SELECT MAX(name) FROM birds, compareType: NE, expected: crow}
- {name: "a, b: <c>\n::stop-commands::x", sql: SELECT MAX(name) FROM birds, expected: crow}
- {name: soft, sql: SELECT * FROM birds, type: EMPTY, level: WARN}
- {name: broken, sql: "SELECT json_extract('{}', name) FROM birds", expected: 1}"#;
    project.define("DataCheck", "t", &format!("resourceId: db\nchecks:{checks}"));
    project.define("TableCheck", "rules", "{resourceId: db, table: birds, checks: [{type: NOT_NULL, column: name}]}");
    project
}

#[test]
fn no_ci_format_holds_a_value_or_an_engines_words_unless_asked() {
    let project = with_every_outcome();
    for format in ["github", "markdown", "junit"] {
        project.tallyline(&format!("run --format {format}")).exits(3).hides("heron").says("1 of 2 rows");
        project.tallyline(&format!("run --format {format} --publish-values")).exits(3).says("heron").says("JSON path");
    }
    project.edit("t.yaml", "SELECT * FROM birds", "SELECT * FROM absent");
    project.tallyline("validate --live --format github").exits(2).says("file=t.yaml,line=9,").hides("no such table");
    project.tallyline("validate --live --format github --publish-values").exits(2).says("no such table");
    project.tallyline("tasks --format junit").exits(2).says("doesn&apos;t suit");
}

#[test]
fn annotations_point_at_the_check_and_no_text_starts_a_command() {
    let wanted = "\
::error file=rules.yaml,line=5,title=rules%3A not-null-name::discrepancy: 1 of 2 rows break the rule
::error file=t.yaml,line=8,title=t%3A a%2C b%3A <c>%0A%3A%3Astop-commands%3A%3Ax::discrepancy
::error file=t.yaml,line=10,title=t%3A broken::error
::warning file=t.yaml,line=9,title=t%3A soft::discrepancy
2 tasks; 1 failed; 1 failed, did not fully execute
";
    assert_eq!(with_every_outcome().tallyline("run --format github").stdout, wanted);
}

#[test]
fn junit_is_well_formed_and_counts_failures_apart_from_errors() {
    let report = with_every_outcome().tallyline("run --format junit").stdout;
    assert!(report.contains(r#"<testsuites name="tallyline" tests="5" failures="2" errors="1">"#), "{report}");
    let mut reader = quick_xml::Reader::from_str(&report);
    let events = std::iter::repeat_with(|| reader.read_event().unwrap())
        .take_while(|event| *event != quick_xml::events::Event::Eof);
    assert_eq!(events.filter(|event| matches!(event, quick_xml::events::Event::Start(_))).count(), 1 + 2 + 5 + 5);
}

#[test]
fn invalid_definitions_and_plans_are_drawn_for_ci_too() {
    let project = Project::starter();
    project.edit("checks/orders.yaml", "expected: 3", "expected: 4");
    project.commit();
    project.tallyline("plan --base HEAD~1 --format markdown").exits(0).says("```diff").says("+       expected: 4");
    project
        .tallyline("plan --base HEAD~1 --format github")
        .exits(0)
        .says("::notice title=orders%3A update::update DataCheck orders");
    project.tallyline("validate --format junit").exits(0).says("failures=\"0\"");
    project.edit("checks/orders.yaml", "expected: 4", "expectd: 4");
    project.tallyline("run --format github").exits(2).says("::error file=checks/orders.yaml,line=13,");
    project.tallyline("validate --format markdown").exits(2).says("checks/orders.yaml:13");
}

#[test]
fn only_what_a_branch_changed_runs_and_on_the_resources_of_its_base() {
    let project = Project::starter();
    project.git("switch -q -c branch");
    project.git("switch -q main");
    project.edit("checks/orders-short.yaml", "expected: 3", "expected: 9");
    project.commit();
    project.write("broken.yaml", "apiVersion: tallyline/v1");
    project.commit();
    project.git("switch -q branch");
    project.tallyline("run --changed-since main").exits(0).says("0 tasks");

    project.edit("checks/orders.yaml", "expected: 3", "compareType: GE\n      expected: 3");
    project.edit("shop.yaml", "data/shop.db", "elsewhere.db");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    project.define(
        "Resource",
        "mine",
        &format!("{{type: postgres, url: 'postgres://me@{}/x'}}", listener.local_addr().unwrap()),
    );
    project.define("DataCheck", "new", "{resourceId: mine, checks: [{name: c, sql: SELECT 1, expected: 1}]}");
    project.commit();
    project
        .tallyline("run --changed-since main")
        .exits(0)
        .says("orders passed")
        .says("1 task: 1 passed")
        .says("`new` is left out");
    let annotations = project.tallyline("run --changed-since main --format github").exits(0).stdout;
    assert!(annotations.contains("::warning file=new.yaml") && annotations.contains("::left out: "), "{annotations}");
    assert!(listener.accept().is_err(), "the branch's own Resource is never connected to");
    project.tallyline("run --changed-since absent").exits(3).says("no commit `absent`");
}

#[test]
fn a_workflow_is_added_to_a_new_repository_or_alone_to_an_old_one() {
    let project = Project::new();
    project.tallyline("init --ci gitlab").exits(0);
    project.tallyline("init --ci github").exits(0).says(".github/workflows/tallyline.yaml");
    assert_eq!(project.git("status --short"), "?? .github/");
    project.tallyline("init --ci gitlab").exits(2).says("already there");
    project.tallyline("validate").exits(0).says("3 definitions");

    let yaml = |name| serde_yaml::from_str::<serde_json::Value>(&project.read(name)).unwrap();
    let github = yaml(".github/workflows/tallyline.yaml");
    let steps = github["jobs"]["check"]["steps"].as_array().unwrap();
    let guards: Vec<_> =
        steps.iter().filter(|step| step.to_string().contains("secrets.")).map(|step| &step["if"]).collect();
    assert_eq!(guards, ["github.event.pull_request.head.repo.full_name == github.repository"]);
    let rule = yaml(".gitlab-ci.yml")["tallyline-run"]["rules"].to_string();
    assert!(rule.contains("$CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID"));
}

#[test]
#[ignore = "needs tests/run"]
fn the_github_workflow_passes_actionlint() {
    let project = Project::new();
    project.tallyline("init --ci github").exits(0);
    Output::of(project.command("actionlint").arg("-verbose")).exits(0).says("tallyline.yaml");
}

#[test]
fn the_pre_commit_hook_refuses_an_invalid_definition() {
    let hooks: serde_json::Value = serde_yaml::from_str(include_str!("../../.pre-commit-hooks.yaml")).unwrap();
    let arguments = hooks[0]["entry"].as_str().unwrap().strip_prefix("tallyline ").unwrap();
    let project = Project::starter();
    project.tallyline(arguments).exits(0);
    project.edit("shop.yaml", "path:", "pth:");
    project.tallyline(arguments).exits(2);
}
