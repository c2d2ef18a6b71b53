//! When anomalies clear a period, and when a notification is due.

use super::*;
use crate::definition::spelling;
use crate::outcome::anomaly::{Act, SignedAct};
use crate::outcome::mute::{Lifting, Mute, Target};
use crate::plan::drift::{Override, OverrideAction};

const MINUTE: SignedDuration = SignedDuration::from_mins(1);
const HOUR: SignedDuration = SignedDuration::from_hours(1);
const NOTIFIER: &str =
    "---\n{apiVersion: tallyline/v1, kind: Notifier, metadata: {name: n}, spec: {type: slack, url: '${secret.N}'}}\n";

fn notifying(name: &str, policy: &str) -> String {
    task(name, &format!("schedule: every 1m, handlers: [{{type: NOTIFY, params: {{notifyConfigId: n, {policy}}}}}]"))
}

impl Fixture {
    async fn notifying(backend: Backend, policy: &str) -> Self {
        Self::with(backend, &(notifying("t", policy) + NOTIFIER)).await
    }

    async fn daily(backend: Backend) -> Self {
        Self::with(
            backend,
            &(notifying("t", "notifyOnRecovery: true").replace("schedule: every 1m", "period: DAY") + NOTIFIER),
        )
        .await
    }

    /// Lets time pass, and delivers what is then due, as "TASK EVENT, TASK EVENT".
    async fn sent_after(&mut self, time: SignedDuration) -> String {
        self.pass(time);
        self.store.remind(self.now).await.unwrap();
        self.pass(SignedDuration::from_secs(5));
        let Some(batch) = self.store.claim_batch("n", self.now).await.unwrap() else { return String::new() };
        self.store.settle_batch(&batch, None).await.unwrap();
        batch.notices.iter().map(|it| format!("{} {}", it.task, spelling(&it.event))).collect::<Vec<_>>().join(", ")
    }

    async fn sent_for(&mut self, outcome: Outcome) -> String {
        let runs = self.claim().await;
        assert!(!runs.is_empty());
        self.end(runs, outcome).await;
        self.sent_after(MINUTE).await
    }

    async fn acknowledge(&self, id: i64) {
        let act = SignedAct { act: Act::Acknowledge, by: "a".into(), at: self.now, comment: None };
        assert!(matches!(self.store.act_on_anomaly(id, act).await, Ok(Acted::Done(_))));
    }

    async fn mute(&self, target: Target, length: SignedDuration) {
        let mute =
            Mute { target, until: self.now + length, reason: "r".into(), by: "a".into(), at: self.now, lifted: None };
        self.store.mute(&[mute], self.now).await.unwrap();
    }
}

async fn a_hundred_failures_are_one_message_and_a_recovery_one_more_where_it_is_asked_for(backend: Backend) {
    for (policy, first_pass, later_pass) in [
        ("", "", ""),
        ("notifyOnRecovery: true", "t recovered", ""),
        ("notifyOnSuccess: true", "t recovered", "t passed"),
    ] {
        let mut fixture = Fixture::notifying(backend, policy).await;
        assert_eq!(fixture.sent_for(Outcome::Match).await, later_pass);
        assert_eq!(fixture.sent_for(Outcome::Discrepancy).await, "t problem");
        for _ in 1..100 {
            assert_eq!(fixture.sent_for(Outcome::Discrepancy).await, "");
        }
        assert_eq!(fixture.sent_for(Outcome::Match).await, first_pass);
        assert_eq!(fixture.sent_for(Outcome::Match).await, later_pass);
        assert_eq!(fixture.sent_for(Outcome::Unable).await, "t problem");
    }
}

async fn a_failure_is_repeated_until_it_is_acknowledged_which_is_no_recovery(backend: Backend) {
    let mut fixture = Fixture::notifying(backend, "repeatEvery: 2h, notifyOnRecovery: true").await;
    assert_eq!(fixture.sent_for(Outcome::Discrepancy).await, "t problem");
    assert_eq!(fixture.sent_after(HOUR).await, "");
    assert_eq!(fixture.sent_after(HOUR).await, "t reminder");
    fixture.acknowledge(1).await;
    assert_eq!(fixture.sent_after(HOUR * 5).await, "");
    assert_eq!(fixture.sent_for(Outcome::Discrepancy).await, "");
    assert_eq!(fixture.sent_for(Outcome::Error).await, "t problem");
    assert_eq!(fixture.sent_for(Outcome::Error).await, "");
    assert_eq!(fixture.sent_for(Outcome::Discrepancy).await, "");
    assert_eq!(fixture.sent_for(Outcome::Match).await, "t recovered");
}

async fn an_acknowledged_warning_that_becomes_an_error_is_news(backend: Backend) {
    let mut fixture = Fixture::notifying(backend, "").await;
    let result = RunResult::of(vec![CheckResult::new("c", Level::Warn, Outcome::Discrepancy)]);
    let warned = Run { result, ..fixture.claim().await.remove(0) };
    fixture.store.record(&fixture.worker, &[warned], fixture.now).await.unwrap();
    assert_eq!(fixture.sent_after(MINUTE).await, "t problem");
    fixture.acknowledge(1).await;
    assert_eq!(fixture.sent_for(Outcome::Discrepancy).await, "t problem");
}

async fn what_still_fails_when_the_last_mute_ends_is_sent_then(backend: Backend) {
    let mut fixture = Fixture::notifying(backend, "notifyOnRecovery: true").await;
    fixture.mute(Target::Resource("db".into()), HOUR).await;
    fixture.mute(Target::Tag("other".into()), HOUR * 99).await;
    assert_eq!(fixture.sent_for(Outcome::Discrepancy).await, "");
    assert_eq!(fixture.sent_for(Outcome::Match).await, "");
    assert_eq!(fixture.sent_after(HOUR).await, "");

    fixture.mute(Target::Resource("db".into()), HOUR).await;
    assert_eq!(fixture.sent_for(Outcome::Discrepancy).await, "");
    fixture.mute(Target::Task("t".into()), HOUR * 2).await;
    assert_eq!(fixture.results("c1").await, Light::Failure);
    assert_eq!(fixture.sent_after(HOUR).await, "");
    assert_eq!(fixture.sent_after(HOUR).await, "t problem");

    fixture.mute(Target::Task("t".into()), HOUR * 99).await;
    assert_eq!(fixture.sent_after(HOUR).await, "");
    let lifting = Lifting { by: "a".into(), at: fixture.now, reason: None };
    fixture.store.unmute(&[Target::Task("t".into())], &lifting).await.unwrap();
    assert_eq!(fixture.sent_after(MINUTE).await, "t problem");
}

async fn a_message_waits_for_runs_that_began_with_its_own_but_not_for_ever(backend: Backend) {
    let mut fixture =
        Fixture::with(backend, &(["a", "b", "c"].map(|name| notifying(name, "")).concat() + NOTIFIER)).await;
    let mut runs = fixture.claim().await;
    for _ in 0..2 {
        fixture.end(vec![runs.remove(0)], Outcome::Error).await;
        assert_eq!(fixture.sent_after(SignedDuration::from_secs(5)).await, "");
    }
    assert_eq!(fixture.sent_after(MINUTE).await, "a problem, b problem");
}

async fn many_tasks_that_fail_at_once_each_get_their_anomaly_and_their_notice(backend: Backend) {
    let names: Vec<String> = (100..185).map(|n| format!("t{n}")).collect();
    let tasks: String = names.iter().map(|name| notifying(name, "notifyOnRecovery: true")).collect();
    let mut fixture = Fixture::with(backend, &(tasks + NOTIFIER)).await;
    let all = |event: &str| names[1..].iter().map(|name| format!("{name} {event}")).collect::<Vec<_>>().join(", ");
    fixture.mute(Target::Task("t100".into()), HOUR * 99).await;
    assert_eq!(fixture.sent_for(Outcome::Discrepancy).await, all("problem"));
    let filter = AnomalyFilter { task: None, includes_closed: false, before: None, limit: 999 };
    let open = fixture.store.anomalies(&filter).await.unwrap();
    assert!(open.iter().rev().map(|it| (it.id, &it.task)).eq((1..).zip(&names)));
    assert_eq!(fixture.sent_after(HOUR * 24).await, all("reminder"));
    assert_eq!(fixture.sent_for(Outcome::Match).await, all("recovered"));
    assert!(fixture.store.anomalies(&filter).await.unwrap().is_empty());
}

async fn an_overdue_task_is_told_of_once_and_recovers_only_by_a_run(backend: Backend) {
    for has_run in [true, false] {
        let mut fixture = Fixture::notifying(backend, "notifyOnRecovery: true").await;
        if has_run {
            assert_eq!(fixture.sent_for(Outcome::Match).await, "");
        }
        let hung = fixture.claim().await;
        for (minutes, sent) in [(4, ""), (3, "t problem"), (60, ""), (24 * 60, "t reminder")] {
            fixture.pass(MINUTE * minutes);
            fixture.store.catch_up_with_clock(fixture.now).await.unwrap();
            fixture.store.remind(fixture.now).await.unwrap();
            assert_eq!(fixture.sent_after(MINUTE).await, sent, "{has_run} {minutes}");
        }
        fixture.end(hung, Outcome::Match).await;
        assert_eq!(fixture.sent_after(MINUTE).await, "", "its slots are still owed");
        assert_eq!(fixture.sent_for(Outcome::Match).await, "t recovered");
    }
}

async fn a_suspended_task_is_not_told_of_as_overdue(backend: Backend) {
    for (before, sent) in [(MINUTE / 60, ""), (HOUR, "t problem")] {
        let mut fixture = Fixture::notifying(backend, "notifyOnRecovery: true").await;
        fixture.work(Outcome::Match).await;
        fixture.pass(before);
        fixture.store.catch_up_with_clock(fixture.now).await.unwrap();
        assert_eq!(fixture.sent_after(MINUTE).await, sent);
        let wanted =
            Override { action: OverrideAction::Suspend, version: None, by: "a".into(), reason: None, at: fixture.now };
        fixture.store.override_task("t", &wanted, None, fixture.store.serial().await.unwrap()).await.unwrap();
        fixture.pass(HOUR * 25);
        fixture.store.catch_up_with_clock(fixture.now).await.unwrap();
        fixture.store.remind(fixture.now).await.unwrap();
        assert_eq!(fixture.sent_after(MINUTE).await, "", "neither a reminder nor a recovery");
    }
}

async fn periods_that_are_too_far_back_are_an_anomaly_until_a_person_answers(backend: Backend) {
    let daily = notifying("t", "").replace("every 1m", "'0 6 * * *', runOnPublish: false");
    for task in [daily.replace("runOn", "period: DAY, runOn"), daily.replace("SELECT 1", "'SELECT ${run.date}'")] {
        let mut fixture = Fixture::with(backend, &(task + NOTIFIER)).await;
        fixture.pass(HOUR * 24 * 45);
        assert_eq!(fixture.sent_for(Outcome::Match).await, "t problem");
        assert_eq!(fixture.sent_for(Outcome::Match).await, "");
        let filter = AnomalyFilter { task: None, includes_closed: false, before: None, limit: 9 };
        let messages = async || {
            fixture.store.anomalies(&filter).await.unwrap().into_iter().flat_map(|it| it.message).collect::<Vec<_>>()
        };
        assert_eq!(
            messages().await,
            ["14 periods before the run for 2031-03-15T06:00:00Z went unchecked: `trigger --at` checks one"]
        );
        fixture.acknowledge(1).await;
        assert!(messages().await.is_empty());
        assert_eq!(fixture.sent_after(HOUR * 24).await, "");
    }
}

async fn a_message_whose_sender_died_is_sent_again_before_later_news(backend: Backend) {
    let mut fixture = Fixture::notifying(backend, "notifyOnRecovery: true").await;
    fixture.work(Outcome::Discrepancy).await;
    fixture.pass(MINUTE);
    let lost = fixture.store.claim_batch("n", fixture.now).await.unwrap().unwrap();
    fixture.work(Outcome::Match).await;
    assert_eq!(fixture.sent_after(MINUTE / 60).await, "");
    fixture.pass(SENDING_LEASE);
    let again = fixture.store.claim_batch("n", fixture.now).await.unwrap().unwrap();
    assert_eq!(again, Batch { attempts: 1, ..lost });
    fixture.store.settle_batch(&again, None).await.unwrap();
    assert_eq!(fixture.sent_after(MINUTE).await, "t recovered");
}

async fn an_earlier_period_counts_until_it_is_acknowledged_but_the_latest_always_does(backend: Backend) {
    let mut fixture = Fixture::daily(backend).await;
    assert_eq!(fixture.sent_for(Outcome::Discrepancy).await, "t problem");
    fixture.rerun("2031-03-02T05:00:00Z", Outcome::Match).await;
    assert_eq!((fixture.sent_after(MINUTE).await.as_str(), fixture.results("c1").await), ("", Light::Failure));
    fixture.acknowledge(1).await;
    assert_eq!(fixture.results("c1").await, Light::Success);
    fixture.rerun("2031-03-01T05:00:00Z", Outcome::Discrepancy).await;
    assert_eq!(fixture.results("c1").await, Light::Success);

    fixture.rerun("2031-03-03T05:00:00Z", Outcome::Discrepancy).await;
    fixture.acknowledge(2).await;
    assert_eq!(fixture.results("c1").await, Light::Failure);
}

async fn a_rerun_of_an_earlier_period_is_no_recovery_from_the_latest(backend: Backend) {
    let mut fixture = Fixture::daily(backend).await;
    assert_eq!(fixture.sent_for(Outcome::Error).await, "t problem");
    fixture.rerun("2031-02-27T05:00:00Z", Outcome::Match).await;
    assert_eq!(fixture.sent_after(MINUTE).await, "");
    fixture.rerun("2031-03-01T05:00:00Z", Outcome::Match).await;
    assert_eq!(fixture.sent_after(MINUTE).await, "t recovered");
}

async fn an_archived_task_is_not_repeated(backend: Backend) {
    let mut fixture = Fixture::notifying(backend, "").await;
    assert_eq!(fixture.sent_for(Outcome::Error).await, "t problem");
    assert_eq!(fixture.sent_after(HOUR * 24).await, "t reminder");
    fixture.publish(NOTIFIER, "a.db", 0).await.unwrap();
    assert_eq!(fixture.sent_after(HOUR * 24).await, "");
}

on_both_backends!(
    a_hundred_failures_are_one_message_and_a_recovery_one_more_where_it_is_asked_for,
    a_failure_is_repeated_until_it_is_acknowledged_which_is_no_recovery,
    an_acknowledged_warning_that_becomes_an_error_is_news,
    what_still_fails_when_the_last_mute_ends_is_sent_then,
    a_message_waits_for_runs_that_began_with_its_own_but_not_for_ever,
    a_message_whose_sender_died_is_sent_again_before_later_news,
    an_earlier_period_counts_until_it_is_acknowledged_but_the_latest_always_does,
    a_rerun_of_an_earlier_period_is_no_recovery_from_the_latest,
    an_archived_task_is_not_repeated,
    an_overdue_task_is_told_of_once_and_recovers_only_by_a_run,
    a_suspended_task_is_not_told_of_as_overdue,
    periods_that_are_too_far_back_are_an_anomaly_until_a_person_answers,
    many_tasks_that_fail_at_once_each_get_their_anomaly_and_their_notice,
);
