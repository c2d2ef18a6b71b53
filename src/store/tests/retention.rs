//! What expires, and what is kept.

use super::*;
use crate::outcome::{Sample, Sent};

const DAY: SignedDuration = SignedDuration::from_hours(24);

impl Fixture {
    /// Runs what is due, with a value, a row and a log.
    async fn work_in_detail(&self, outcome: Outcome) {
        let sent = Sent { resource: "db".into(), sql: "SELECT 1".into(), shared: false, milliseconds: 1, error: None };
        let check = CheckResult {
            actual: 7.into(),
            sample: Some(Sample { columns: vec!["id".into()], rows: vec![vec![1.into()]] }),
            sent: vec![sent],
            ..CheckResult::new("c", Level::Warn, outcome)
        };
        let with_result = |run| Run { result: RunResult::of(vec![check.clone()]), ..run };
        let runs: Vec<Run> = self.claim().await.into_iter().map(with_result).collect();
        self.store.record(&self.worker, &runs, self.now).await.unwrap();
    }

    /// The ids of the runs that still have their rows, and of those that have their logs.
    async fn detailed(&self) -> (Vec<i64>, Vec<i64>) {
        let (mut with_rows, mut with_log) = (Vec::new(), Vec::new());
        for run in self.store.runs(None, i64::MAX, 1_000).await.unwrap() {
            assert_eq!(run.details_expired, run.result.checks[0].sample.is_none());
            with_rows.extend(run.id.filter(|_| !run.details_expired));
            with_log.extend(self.store.run_log(run.id.unwrap()).await.unwrap().first().and(run.id));
        }
        (with_rows, with_log)
    }
}

async fn only_details_that_are_old_and_not_open_expire(backend: Backend) {
    let mut fixture = Fixture::with(backend, &task("t", "schedule: every 1d")).await;
    let start = fixture.now;
    for outcome in [Outcome::Discrepancy, Outcome::Match, Outcome::Discrepancy, Outcome::Discrepancy] {
        fixture.work_in_detail(outcome).await;
        fixture.pass(DAY);
    }
    let mut whole = fixture.store.runs(None, i64::MAX, 9).await.unwrap();
    assert_eq!(fixture.store.expire_details(start + DAY * 2).await.unwrap(), 2);
    assert_eq!(fixture.detailed().await, (vec![4, 3], vec![4, 3]));
    assert_eq!(fixture.store.expire_details(fixture.now).await.unwrap(), 1);
    assert_eq!(fixture.detailed().await, (vec![4], vec![4]), "its anomaly is open");
    for run in &mut whole[1..] {
        (run.result.checks[0].sample, run.details_expired) = (None, true);
    }
    assert_eq!(fixture.store.runs(None, i64::MAX, 9).await.unwrap(), whole);

    fixture.work_in_detail(Outcome::Match).await;
    assert_eq!(fixture.store.expire_details(fixture.now).await.unwrap(), 1);
    assert_eq!(fixture.detailed().await, (vec![5], vec![5]));
}

async fn open_runs_hold_up_no_others_however_many_they_are(backend: Backend) {
    let tasks: String = (0..300).map(|n| task(&format!("open{n}"), "retries: 1")).collect();
    let mut fixture = Fixture::with(backend, &(tasks + &task("t", "schedule: every 1d, runOnPublish: false"))).await;
    for outcome in [Outcome::Discrepancy, Outcome::Match] {
        fixture.work_in_detail(outcome).await;
        fixture.pass(DAY);
    }
    assert_eq!(fixture.store.expire_details(fixture.now).await.unwrap(), 1);
}

on_both_backends!(only_details_that_are_old_and_not_open_expire, open_runs_hold_up_no_others_however_many_they_are);
