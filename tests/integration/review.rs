//! Escalations, down each path. Every command is a process of its own, so all that is asserted has been stored.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::checklist::findings;
use crate::support::controller::Controller;
use crate::support::{Database, Engine, Output, Project, eventually};

const DATA: &str = "CREATE TABLE a (k INT, v INT, w TEXT); INSERT INTO a VALUES (1, 10, 'x'), (2, 20, 'x'), (3, 30, 'x'); \
                    CREATE TABLE b (k INT, v INT, w TEXT); INSERT INTO b VALUES (1, 11, 'x'), (2, 22, 'x'), (3, 30, 'x');";
const LEDGER: &str = "
lists: {left: {resourceId: db, table: a}, right: {resourceId: db, table: b}, keys: [k], compareAll: true}
checks: [{name: v, observed: {column: v}, expected: {column: v}, allowCorrection: true}]
review: {timeout: 1h}";

/// The task `t` is published, with findings in the rows 1 and 2.
fn published(spec: &str) -> (Project, Database) {
    let (mut project, database) = Engine::Sqlite.project(DATA);
    project.set("TALLYLINE_REVIEWER", "first-reviewer");
    project.define("Checklist", "t", spec);
    publish(&project);
    (project, database)
}

fn publish(project: &Project) {
    project.commit();
    project.tallyline("apply").exits(0);
}

fn waiting() -> (Project, Database) {
    let (project, database) = published(LEDGER);
    project.tallyline("trigger").exits(4).says("awaiting review");
    (project, database)
}

/// Each run of `t`, oldest first, as "STATE VERDICT PORT".
fn endings(project: &Project) -> Vec<String> {
    let line = |run: &Json| ["state", "verdict", "port"].map(|key| run[key].as_str().unwrap_or("-")).join(" ");
    project.runs("t").iter().rev().map(line).collect()
}

fn review(output: Output) -> Json {
    output.exits(0).json()["reviews"][0].take()
}

#[test]
fn corrected_findings_are_approved_with_a_warning() {
    let (project, database) = waiting();
    project.tallyline("trigger").exits(4);
    assert_eq!(project.json("review list").json()["reviews"].as_array().unwrap().len(), 1);
    project.tallyline("review correct t --row 1 --check v --value 11 --comment typo").exits(0).says("10 → 11");
    project.tallyline("review correct t --row 2 --check v --value 21").exits(0).says("1 open finding");
    project.tallyline("trigger").exits(4);
    assert_eq!(endings(&project), ["awaiting_review - -"; 3]);
    project.tallyline("review correct t --row 2 --check v --value 22.0 --reviewer second-reviewer").exits(0);
    assert_eq!(endings(&project), ["succeeded warned approved"; 3]);

    let ended = review(project.json("review show t"));
    let decisions = ended["decisions"].as_array().unwrap();
    let said = decisions.iter().map(|it| json!([it["by"], it["comment"], it["findings"][0]["row"]])).collect_vec();
    assert_eq!(
        json!(said),
        json!([["first-reviewer", "typo", "1"], ["first-reviewer", null, "2"], ["second-reviewer", null, "2"]])
    );
    assert!(decisions[0]["at"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    assert_eq!(database.count("SELECT SUM(v) FROM a"), 60);
    // The source is still wrong.
    project.tallyline("trigger").exits(4);
}

#[test]
fn accepted_and_approved_findings_are_bypassed_and_only_the_accepted_stay_quiet() {
    let (project, _database) = waiting();
    project.tallyline("review accept t --row 1").exits(0);
    project.tallyline("review approve t").exits(0);
    assert_eq!(endings(&project), ["succeeded warned bypassed"]);
    project.tallyline("trigger").exits(4);
    let next = review(project.json("review show t"));
    assert_eq!(
        (&next["findings"][0]["resolution"], &next["findings"][1]["resolution"]),
        (&json!("accepted"), &Json::Null)
    );
}

#[test]
fn an_accepted_row_stays_quiet_until_its_values_or_its_check_change() {
    let (project, database) = waiting();
    let accept = |rows: &[u32]| {
        rows.iter().for_each(|row| drop(project.tallyline(&format!("review accept t --row {row}")).exits(0)));
        assert_eq!(project.json("trigger").exits(0).run("t")["port"], "bypassed");
        project.tallyline("review list").says("No review is open");
    };
    accept(&[1, 2]);
    for change in ["UPDATE b SET v = 12 WHERE k = 1", "UPDATE b SET v = 11 WHERE k = 1"] {
        database.execute(change);
        project.tallyline("trigger").exits(4);
        accept(&[1]);
    }
    project.edit("t.yaml", "timeout: 1h", "timeout: 2h");
    publish(&project);
    accept(&[]);
    project.edit("t.yaml", "allowCorrection: true", "tolerance: 0.5");
    publish(&project);
    project.tallyline("trigger").exits(4);
    accept(&[1, 2]);
}

#[test]
fn an_accepted_repeated_key_stays_quiet_in_any_order_until_one_of_its_rows_changes() {
    let (project, database) = published(LEDGER);
    database.execute("UPDATE b SET v = k * 10; INSERT INTO a VALUES (3, 31, 'x'), (3, 32, 'x')");
    project.tallyline("trigger").exits(4);
    project.tallyline("review accept t").exits(0);
    database.execute("UPDATE a SET v = 62 - v WHERE k = 3");
    project.tallyline("trigger").exits(0);
    database.execute("UPDATE a SET v = 9000 WHERE v = 31");
    project.tallyline("trigger").exits(4);
}

#[test]
fn a_clean_period_does_not_hide_a_review_and_accepted_rows_fail_no_job() {
    let (project, database) = published(&format!("{LEDGER}\nperiod: DAY"));
    database.execute("UPDATE b SET v = 20 WHERE k = 2");
    project.tallyline("trigger --at 2020-03-02 --format junit").exits(4).says("<failure");
    database.execute("UPDATE b SET v = 10 WHERE k = 1");
    project.tallyline("trigger --at 2020-03-03").exits(0);
    project.tallyline("tasks").says("awaiting review").hides("passed");

    project.tallyline("review accept t").exits(0);
    database.execute("UPDATE b SET v = 11 WHERE k = 1");
    project.tallyline("trigger --at 2020-03-02 --format junit").exits(0).says("discrepancy").hides("<failure");
}

#[test]
fn an_approval_of_what_is_already_accepted_is_kept_with_its_comment() {
    let (project, _database) = waiting();
    for command in ["accept t --row 1", "accept t --row 2", "approve t --comment agreed"] {
        project.tallyline(&format!("review {command}")).exits(0);
    }
    assert_eq!(review(project.json("review show t"))["decisions"][2]["comment"], "agreed");
    assert_eq!(endings(&project), ["succeeded warned bypassed"]);
}

#[test]
fn a_rejection_fails_at_any_level() {
    let (project, _database) = published(&LEDGER.replace("allowCorrection: true", "level: WARN"));
    project.tallyline("trigger").exits(4);
    project.tallyline("review reject t --comment wrong").exits(0);
    assert_eq!(endings(&project), ["succeeded failed rejected"]);
    assert_eq!(project.json("tasks").json()["tasks"][0]["verdict"], "failed");
    project.tallyline("review approve t").exits(2).says("has ended");
}

#[test]
fn a_review_times_out() {
    let (project, _database) = published(&LEDGER.replace("1h", "1s"));
    project.tallyline("trigger").exits(4);
    eventually("the time-out", || endings(&project), |endings| endings == &["review_timed_out failed -"]);
    project.tallyline("review approve t").exits(2).says("`timeout`");
}

#[test]
fn the_tenth_round_of_correction_is_the_last() {
    let (project, _database) = waiting();
    for round in 1..=10 {
        assert_eq!(endings(&project)[0], "awaiting_review - -");
        project.tallyline(&format!("review correct t --row 1 --check v --value -{round}")).exits(0);
        if round == 5 {
            project.tallyline("trigger").exits(4);
        }
    }
    assert_eq!(endings(&project), ["review_timed_out failed -"; 2]);
    project.tallyline("show 1").says("10 rounds");
}

#[test]
fn a_decision_about_findings_that_have_changed_is_refused() {
    let (project, database) = waiting();
    project.tallyline("review show t").exits(0);
    database.execute("DELETE FROM b WHERE k = 3");
    project.tallyline("trigger").exits(4);
    assert_eq!(findings(&project.json("review approve t").exits(2).json()), ["3 left_only"]);
    project.tallyline("review show t --reviewer second-reviewer").exits(0);
    project.tallyline("review accept t --row 1").exits(2).says("only the left list");
    project.tallyline("review show t").exits(0);
    project.tallyline("review approve t --revision 1").exits(2);
    project.tallyline("review reject t").exits(0);

    // What the second reviewer saw was another review.
    database.execute("DELETE FROM b WHERE k = 2");
    project.tallyline("trigger").exits(4);
    project.tallyline("review approve t --reviewer second-reviewer").exits(2);
    project.tallyline("review approve t").exits(0);
}

#[test]
fn a_wrong_correction_is_refused_and_costs_no_round() {
    let (project, database) = published(LEDGER);
    database.execute("UPDATE b SET w = 'y' WHERE k = 1");
    project.tallyline("trigger").exits(4);
    for (flags, message) in [
        ("--row 1 --check w --value y", "allowCorrection"),
        ("--row 3 --check v --value 1", "no open finding"),
        ("--row 2 --check w --value 1", "found nothing"),
        ("--row 1 --check v --value many", "must be a number"),
        ("--check v --value 1", "--row"),
    ] {
        project.tallyline(&format!("review correct t {flags}")).exits(2).says(message);
    }
    let corrected = review(project.json("review correct t --row 1 --check v --value 11"));
    assert_eq!((&corrected["rounds"], &corrected["findings"][0]["resolution"]), (&json!(1), &Json::Null));
}

#[test]
fn a_clean_run_ends_the_review_and_a_broken_one_does_not() {
    let (project, database) = waiting();
    database.execute("DROP TABLE b");
    project.tallyline("trigger").exits(3);
    assert_eq!(endings(&project), ["awaiting_review - -", "failed unknown -"]);
    database.execute("CREATE TABLE b AS SELECT * FROM a");
    project.tallyline("trigger").exits(0);
    assert_eq!(endings(&project), ["succeeded warned approved", "failed unknown -", "succeeded passed approved"]);
    assert_eq!(project.json("tasks").json()["tasks"][0]["verdict"], "passed");
}

#[test]
fn trials_and_drafts_open_no_review() {
    let (project, _database) = published(LEDGER);
    project.tallyline("run").exits(4);
    project.tallyline("trigger --at 2020-01-01").exits(1);
    project.define("Checklist", "t", &format!("{LEDGER}\nstatus: DRAFT"));
    publish(&project);
    project.tallyline("trigger").exits(1);
    project.tallyline("review list").says("No review is open");
}

#[test]
fn each_period_has_its_own_review_and_its_own_accepted_rows() {
    let (project, _database) =
        published("period: DAY\nreview: {}\nchecks: [{name: c, observed: {value: 1}, expected: {value: 2}}]");
    project.tallyline("trigger --at 2020-01-02").exits(4);
    project.tallyline("trigger --at 2020-01-03").exits(4);
    project.tallyline("review accept t").exits(2).says("`--id`");
    project.tallyline("review accept t --id 2").exits(0);
    project.tallyline("trigger --at 2020-01-03").exits(0);
    project.tallyline("trigger --at 2020-01-02").exits(4);
    project.tallyline("review reject t").exits(0);
    let task = &project.json("tasks").json()["tasks"][0];
    assert_eq!((&task["verdict"], &task["failedPeriodEnds"]), (&json!("warned"), &json!(["2020-01-02T00:00:00Z"])));
}

#[test]
fn the_schedule_goes_on_and_a_decision_updates_the_status() {
    let (project, _database) = published(&format!("{LEDGER}\nschedule: every 1s"));
    let controller = Controller::start(&project, "serve");
    controller.logs("pending: 1 of 1 task awaiting review: t");
    eventually(
        "more waiting runs",
        || endings(&project),
        |all| all.iter().filter(|it| it.starts_with("awaiting")).count() > 2,
    );
    project.tallyline("review accept t --row 1").exits(0);
    project.tallyline("review accept t --row 2").exits(0);
    controller.logs("success: 0 of 1 task passed, 1 warned: t");
    controller.stop();
    assert!(endings(&project).iter().all(|it| !it.starts_with("awaiting")));
}

also_with_postgres_state!(
    corrected_findings_are_approved_with_a_warning,
    an_accepted_row_stays_quiet_until_its_values_or_its_check_change,
    a_review_times_out,
    a_decision_about_findings_that_have_changed_is_refused,
    each_period_has_its_own_review_and_its_own_accepted_rows,
);
