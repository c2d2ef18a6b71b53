//! Anomalies and mutes from the command line.

use itertools::Itertools;
use serde_json::json;

use crate::support::Project;

/// Each anomaly, newest first, as "CHECK KIND STATUS OCCURRENCES".
fn listed(project: &Project, flags: &str) -> Vec<String> {
    let listed = project.json(&format!("anomalies list {flags}")).exits(0).json();
    let line = |it: &serde_json::Value| ["check", "kind", "status", "occurrences"].map(|key| &it[key]).iter().join(" ");
    listed["anomalies"].as_array().unwrap().iter().map(|it| line(it).replace('"', "")).collect()
}

fn published(kind: &str, spec: &str) -> Project {
    let project = Project::new();
    project.write("files/rows.csv", "id,total\n1,\n2,5\n");
    project.write(".gitignore", "files");
    project.define("Resource", "files", "{type: files, path: files}");
    project.define(kind, "t", spec);
    project.commit();
    project.tallyline("apply").exits(0);
    project
}

const RULES: &str = "{resourceId: files, table: rows, variables: {rows: 3}, checks: [
    {name: filled, type: NOT_NULL, column: total, anomalyDescription: Ask billing.},
    {name: count, type: ROW_COUNT, expected: '${rows}'}]}";

#[test]
fn a_finding_opens_an_anomaly_which_repeats_update_and_a_match_resolves() {
    let project = published("TableCheck", RULES);
    project.tallyline("trigger t --var rows=9").exits(1);
    assert!(listed(&project, "--all").is_empty(), "a trial opens none");
    project.tallyline("trigger t").exits(1);
    project.tallyline("anomalies ack 1 --by on-call --comment looking").exits(0);
    project.tallyline("anomalies invalid 2").exits(0);
    project.tallyline("trigger t").exits(1);
    assert_eq!(listed(&project, ""), ["filled record acknowledged 2"]);
    assert_eq!(listed(&project, "t --all --limit 1"), ["count shape invalid 2"]);
    assert_eq!(listed(&project, "--all --before 2"), ["filled record acknowledged 2"]);

    let assigned = &project.json("anomalies assign 1 billing").exits(0).json()["anomalies"][0];
    let (first, second) = (&assigned["acts"][0], &assigned["acts"][1]);
    assert_eq!(json!([assigned["assignee"], assigned["message"]]), json!(["billing", "Ask billing."]));
    assert_eq!(json!([first["action"], first["by"], first["comment"]]), json!(["acknowledge", "on-call", "looking"]));
    assert_eq!(json!([second["action"], second["assignee"]]), json!(["assign", "billing"]));

    std::fs::remove_file(project.path("files/rows.csv")).unwrap();
    project.tallyline("trigger t").exits(3);
    assert_eq!(listed(&project, ""), ["filled record acknowledged 2"], "a run that did not execute resolves nothing");
    project.write("files/rows.csv", "id,total\n1,4\n2,5\n3,6\n");
    project.tallyline("trigger t").exits(0);
    project.write("files/rows.csv", "id,total\n1,4\n2,5\n");
    project.tallyline("trigger t").exits(1);
    assert_eq!(listed(&project, "--all"), ["count shape open 1", "count shape invalid 2", "filled record resolved 2"]);
    project.tallyline("anomalies list").says("Test Author");
    project.tallyline("anomalies ack 1").exits(2).says("has ended");
    project.tallyline("anomalies ack 9").exits(2).says("there is no anomaly 9");
    project.tallyline("anomalies list u").exits(2).says("there is no task `u`");

    project.edit("t.yaml", "table: rows", "table: rows, status: DRAFT");
    project.commit();
    project.tallyline("apply").exits(0);
    project.tallyline("trigger t").exits(1);
    assert!(listed(&project, "").is_empty(), "a draft keeps none, and opens none");
}

pub const REVIEWED: &str = "{review: {}, lists: {keys: [id], compareAll: true,
    left: {records: [{id: 1}, {id: 2}]}, right: {records: [{id: 1}]}}}";

#[test]
fn a_finding_about_keys_lasts_through_a_rejection_and_ends_when_it_is_accepted() {
    let project = published("Checklist", REVIEWED);
    let only = |flags| listed(&project, flags).into_iter().exactly_one().unwrap();
    project.tallyline("trigger t").exits(4);
    project.tallyline("trigger t").exits(4);
    project.tallyline("review reject t").exits(0);
    assert!(only("").ends_with("record open 2"), "{}", only(""));
    project.tallyline("trigger t").exits(4);
    project.tallyline("review accept t").exits(0);
    project.tallyline("trigger t").exits(0);
    assert!(only("--all").ends_with("record resolved 3"), "{}", only("--all"));
}

#[test]
fn a_mute_changes_no_verdict_is_no_drift_and_must_fit_something() {
    let project = published("TableCheck", RULES);
    project.tallyline("mute --until 1h --reason r").exits(2);
    project.tallyline("mute --task t --tag daily --until 1h --reason r").exits(2).says("the tag `daily` fits no");
    project.tallyline("mute --task t --until 2001-01-01 --reason r").exits(2).says("has not passed");
    project.tallyline("mute --task t --until soon --reason r").exits(2);
    project.tallyline("mutes").exits(0).says("Nothing is muted");

    project.tallyline("mute --resource files --until 2999-01-01T12:00:00+02:00 --reason moving --by on-call").exits(0);
    project.tallyline("mutes").says("the Resource `files` until 2999-01-01 10:00:00Z, by on-call: moving");
    project.tallyline("trigger t").exits(1);
    project.tallyline("drift").exits(0);
    assert_eq!(listed(&project, "").len(), 2);
    project.tallyline("unmute --task t").exits(2).says("no mute of its own");
    let lifted =
        &project.json("unmute --resource files --by admin --reason done").exits(0).json()["mutes"][0]["lifted"];
    assert_eq!(json!([lifted["by"], lifted["reason"]]), json!(["admin", "done"]));
    project.tallyline("mutes").says("Nothing is muted");
}

also_with_postgres_state!(
    a_finding_opens_an_anomaly_which_repeats_update_and_a_match_resolves,
    a_mute_changes_no_verdict_is_no_drift_and_must_fit_something,
);
