//! What must hold once the faults are over.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::Value as Json;

use super::{SCHEDULED, Witnessed, World};
use crate::support::gitea::Gitea;
use crate::support::{Database, Project, eventually};

pub(super) fn all(world: World) {
    let World { replicas, project, gitea, mut witnessed, .. } = world;
    let (store, (head, _)) = (Database::store_of(&project), witnessed.commits.last().unwrap());
    gitea.shows(head, "tallyline/sync", "success");
    let last = store.count("SELECT last_run FROM store");
    let unfinished = || store.lines(&format!("SELECT run, task, worker FROM queue WHERE run <= {last}"));
    eventually("every run end", unfinished, Vec::is_empty);
    // So that `wrong` is the only failure from here on.
    let approved = || project.tallyline("review show ledger").code + project.tallyline("review approve ledger").code;
    eventually("a review to approve", approved, |codes| *codes == 0);
    gitea.shows(head, "tallyline/results", "failure: 1 of 4 tasks failed: wrong");
    let unposted = || store.lines("SELECT * FROM statuses WHERE next_attempt IS NOT NULL");
    eventually("an empty outbox", unposted, Vec::is_empty);
    every_status_is_final(&store, &gitea, &witnessed);

    witnessed.logs.extend(replicas.into_iter().map(|replica| replica.controller.stop()));
    let all = project.json("runs --limit 1000000").json()["runs"].take();
    let runs: BTreeMap<i64, &Json> =
        all.as_array().unwrap().iter().map(|run| (run["id"].as_i64().unwrap(), run)).collect();
    let published = commits_are_published_whole(&project, &witnessed);
    every_slot_is_counted_once(&runs, last);
    nothing_is_lost(&store, &runs, &witnessed);
    eprintln!(
        "{} commits, {published} published, {} runs, {} catch-up runs, {} decisions, {} leases lost",
        witnessed.commits.len(),
        runs.len(),
        runs.values().filter(|run| run["covers"] != 1).count(),
        witnessed.decisions.len(),
        witnessed.logs.matches("WARN this process was silent").count(),
    );
}

/// Returns how many were published.
fn commits_are_published_whole(project: &Project, witnessed: &Witnessed) -> usize {
    let history = |(task, _): (&str, i64)| -> Vec<usize> {
        let versions = project.json(&format!("versions {task}")).json()["versions"].take();
        let number = |version: &Json| {
            let number = version["definition"]["spec"]["variables"]["commit"].as_u64().unwrap() as usize;
            assert_eq!(witnessed.commits[number], (version["commit"].as_str().unwrap().to_owned(), true));
            number
        };
        versions.as_array().unwrap().iter().rev().map(number).collect()
    };
    let published = SCHEDULED.into_iter().map(history).all_equal_value().unwrap();
    assert!(published.is_sorted_by(|a, b| a < b), "an old commit came back: {published:?}");
    assert_eq!(published.last(), Some(&(witnessed.commits.len() - 1)));
    published.len()
}

fn every_slot_is_counted_once(runs: &BTreeMap<i64, &Json>, last: i64) {
    let time = |text: &Json| text.as_str().unwrap().parse::<Timestamp>().unwrap();
    for (task, seconds) in SCHEDULED {
        let own = || runs.range(..=last).map(|(_, run)| run).filter(|run| run["task"] == task);
        let scheduled = own().filter(|run| run["trigger"] == "schedule").collect_vec();
        assert!(scheduled.len() > 2);
        for (before, after) in scheduled.into_iter().tuple_windows() {
            let gap = time(&after["scheduledFor"]).as_second() - time(&before["scheduledFor"]).as_second();
            assert_eq!(after["covers"].as_i64().unwrap() * seconds, gap, "{before:#}\n{after:#}");
        }
        // A run that was given up has no start.
        for (before, after) in own().filter(|run| !run["startedAt"].is_null()).tuple_windows() {
            assert!(time(&before["finishedAt"]) <= time(&after["startedAt"]), "{before:#}\n{after:#}");
        }
        for run in own() {
            assert!(!["queued", "running"].contains(&run["state"].as_str().unwrap()), "{run:#}");
            assert!(run["verdict"] != "passed" || ["quick", "slow"].contains(&task), "a false pass: {run:#}");
        }
    }
    assert!(runs.values().all(|run| run["state"] != "running"));
}

fn nothing_is_lost(store: &Database, runs: &BTreeMap<i64, &Json>, witnessed: &Witnessed) {
    assert!(!witnessed.ended_runs.is_empty());
    for (id, seen) in &witnessed.ended_runs {
        assert_eq!(runs[id], seen);
    }
    let (logged, mut recorded) = (regex::Regex::new(r"\(version \d+, run (\d+)").unwrap(), BTreeSet::new());
    for found in logged.captures_iter(&witnessed.logs) {
        let id: i64 = found[1].parse().unwrap();
        assert!(recorded.insert(id), "run {id} was recorded twice");
        assert!(!runs[&id]["finishedAt"].is_null(), "{:#}", runs[&id]);
    }
    assert!(!recorded.is_empty());
    let reviews = store.lines("SELECT document FROM reviews").concat();
    for comment in &witnessed.decisions {
        assert_eq!(reviews.matches(&format!("\"{comment}\"")).count(), 1, "{comment}");
    }
}

/// The forge has what the store meant it to have, and nothing is pending.
fn every_status_is_final(store: &Database, gitea: &Gitea, witnessed: &Witnessed) {
    let meant: BTreeSet<String> =
        store.lines("SELECT commit_id, topic, light || ': ' || description FROM statuses").into_iter().collect();
    let mut shown = BTreeSet::new();
    for ((commit, is_valid), topic) in witnessed.commits.iter().cartesian_product(["sync", "results"]) {
        let Some(status) = gitea.statuses(commit, &format!("tallyline/{topic}")).pop() else { continue };
        assert!(!status.starts_with("pending"), "{commit} {topic}: {status}");
        assert_eq!(status.starts_with("success"), *is_valid && topic == "sync", "{commit} {topic}: {status}");
        shown.insert(format!("{commit}|{topic}|{status}"));
    }
    assert_eq!(shown, meant);
}
