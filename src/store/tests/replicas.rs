//! Several workers on one store.

use itertools::Itertools;

use super::*;
use crate::outcome::State;
use crate::plan::drift::{Override, OverrideAction};

const SECOND: SignedDuration = SignedDuration::from_secs(1);
const ALONE: Place = Place { rank: 0, controllers: 1 };

fn many_tasks(count: usize) -> String {
    (0..count).map(|n| task(&format!("t{n}"), "retries: 1")).collect()
}

impl Fixture {
    async fn state_of(&self, run: &Run) -> State {
        self.store.run(run.id.unwrap()).await.unwrap().unwrap().result.state
    }

    /// The worker's lease runs out, and another takes its place. It returns the first.
    async fn replace_worker(&mut self) -> WorkerId {
        let heir = self.another_worker().await;
        self.lapse(&self.worker).await;
        assert_eq!(self.store.outlook(&heir).await.unwrap().place, ALONE);
        std::mem::replace(&mut self.worker, heir)
    }
}

async fn a_worker_that_lost_its_lease_can_write_nothing_and_its_run_is_made_again(backend: Backend) {
    let mut fixture = Fixture::with(backend, &task("t", "retries: 1")).await;
    let lost = fixture.claim().await;
    assert_eq!(fixture.state_of(&lost[0]).await, State::Running);
    fixture.lapse(&fixture.worker).await;
    assert_eq!(fixture.state_of(&lost[0]).await, State::Queued, "nobody need be alive to say so");
    let dead = fixture.replace_worker().await;

    let passed = Run { result: RunResult::of(Vec::new()), ..lost[0].clone() };
    let Fixture { store, now, .. } = &fixture;
    assert!(matches!(store.record(&dead, &[passed], *now).await, Err(StoreError::LeaseLost)));
    assert!(matches!(store.renew(&dead).await, Err(StoreError::LeaseLost)));
    assert!(matches!(store.outlook(&dead).await, Err(StoreError::LeaseLost)));
    let alive = fixture.store.clone();
    fixture.store = alive.held_by(&dead);
    assert!(matches!(fixture.publish(&task("t", "retries: 2"), "a.db", 0).await, Err(StoreError::LeaseLost)));
    fixture.store = alive;

    let again = fixture.claim().await;
    assert_eq!((again[0].id, again[0].version), (lost[0].id, Some(1)));
    fixture.end(again, Outcome::Discrepancy).await;
    assert_eq!(fixture.results("c1").await, Light::Failure);
}

async fn a_run_that_outlives_five_workers_is_given_up(backend: Backend) {
    let mut fixture = Fixture::with(backend, &task("t", "retries: 1")).await;
    for _ in 0..5 {
        assert_eq!(fixture.claim().await.len(), 1);
        fixture.replace_worker().await;
    }
    let rooms = Rooms { place: ALONE, by_resource: Default::default(), serial: None };
    let claimed = fixture.store.claim(&fixture.worker, &rooms, fixture.now).await.unwrap();
    assert!(claimed.runs.is_empty());
    fixture.store.record(&fixture.worker, &claimed.given_up, fixture.now).await.unwrap();
    assert_eq!(fixture.results("c1").await, Light::Error);
}

async fn a_claim_whose_answer_was_lost_is_handed_back(backend: Backend) {
    let fixture = Fixture::with(backend, &many_tasks(2)).await;
    let ids = fixture.claim().await.iter().map(|run| run.id.unwrap()).collect_vec();
    assert_eq!(fixture.store.outlook(&fixture.worker).await.unwrap().held, 2);
    fixture.store.release_all_but(&fixture.worker, &[ids[0]].into()).await.unwrap();
    assert_eq!(fixture.claim().await.iter().map(|run| run.id.unwrap()).collect_vec(), [ids[1]]);
}

async fn workers_that_claim_at_once_get_each_run_once(backend: Backend) {
    let fixture = Fixture::with(backend, &many_tasks(300)).await;
    let mut workers = Vec::new();
    for _ in 0..4 {
        workers.push(fixture.another_worker().await);
    }
    let claims = futures::future::join_all(workers.iter().map(|worker| fixture.claim_as(worker, ALONE, Room::Free)));
    let ids = claims.await.concat().iter().map(|run| run.id.unwrap()).sorted().collect_vec();
    assert_eq!(ids, (1..=300).collect_vec());
}

async fn runs_are_spread_and_then_taken_by_whoever_has_room(backend: Backend) {
    let mut fixture = Fixture::with(backend, &many_tasks(60)).await;
    let other = fixture.another_worker().await;
    let second = fixture.store.outlook(&other).await.unwrap().place;
    assert_eq!(second, Place { rank: 1, controllers: 2 });
    assert!(fixture.claim_as(&other, second, Room::Busy).await.is_empty());
    let own = fixture.claim_as(&other, second, Room::Free).await.len();
    assert!((15..45).contains(&own), "{own}");
    fixture.pass(SECOND * 10);
    assert!(fixture.claim_as(&other, second, Room::NoSeat).await.is_empty());
    assert_eq!(fixture.claim_as(&other, second, Room::Free).await.len(), 60 - own);
}

async fn a_seat_is_taken_only_after_it_is_given_up(backend: Backend) {
    let fixture = Fixture::with(backend, &task("t", "retries: 1")).await;
    let (first, second) = (&fixture.worker, &fixture.another_worker().await);
    let take = async |worker, wanted, in_use| {
        let seating = Seating { resource: "db".into(), max_connections: 4, wanted, in_use };
        fixture.store.take_seats(worker, &[seating]).await.unwrap()[0]
    };
    assert_eq!([take(first, 4, 0).await, take(second, 2, 0).await], [4, 0]);
    assert_eq!([take(first, 2, 3).await, take(second, 2, 0).await], [3, 1]);
    assert_eq!([take(first, 2, 2).await, take(second, 2, 1).await], [2, 2]);
    fixture.lapse(first).await;
    fixture.store.outlook(second).await.unwrap();
    assert_eq!(take(second, 4, 2).await, 4);
}

#[test]
fn the_shares_add_up_and_the_leader_always_has_one() {
    for (most, controllers) in (1..20).cartesian_product(1..7) {
        let shares = (0..controllers).map(|rank| Place { rank, controllers }.share_of(most)).collect_vec();
        assert!(shares.iter().sum::<u32>() == most && shares[0] > 0 && shares[0] - shares[shares.len() - 1] <= 1);
    }
}

async fn a_status_is_posted_again_after_a_late_or_unnoted_post(backend: Backend) {
    let fixture = Fixture::with(backend, &task("t", "retries: 1")).await;
    let waiting = async || fixture.outgoing().await.into_iter().find(|it| it.topic == Topic::Results);
    let pending = waiting().await.unwrap();
    let frozen = fixture.store.begin_post(&pending).await.unwrap().unwrap();
    fixture.work(Outcome::Discrepancy).await;
    let failure = waiting().await.unwrap();
    let mark = fixture.store.begin_post(&failure).await.unwrap().unwrap();
    fixture.store.posted(&pending, &frozen, fixture.now).await.unwrap();
    fixture.store.posted(&failure, &mark, fixture.now).await.unwrap();
    fixture.post(&waiting().await.expect("either post may have come last")).await;
    assert_eq!(waiting().await, None);

    // The controller dies while it posts a success, and the status turns back to what the forge was known to have.
    for outcome in [Outcome::Match, Outcome::Discrepancy] {
        let deployment = fixture.store.deployment().await.unwrap();
        let run = deployment.tasks["t"].run(Request::new(Trigger::Manual, fixture.now), &deployment);
        fixture.store.enqueue(vec![run], fixture.now).await.unwrap();
        fixture.work(outcome).await;
        fixture.store.begin_post(&waiting().await.unwrap()).await.unwrap().unwrap();
    }
    assert_eq!(waiting().await.unwrap().status, failure.status);
}

async fn a_run_that_nobody_executes_is_late_and_then_overdue(backend: Backend) {
    let mut fixture = Fixture::with(backend, &task("t", "schedule: every 1h")).await;
    fixture.work(Outcome::Match).await;
    fixture.pass(SignedDuration::from_hours(1));
    assert_eq!(fixture.claim().await.len(), 1);
    fixture.pass(SECOND * 301);
    let Fixture { store, worker, now, .. } = &fixture;
    let seen = async || {
        let load = store.load(*now).await.unwrap();
        (load.lag_seconds, load.latest.concat(), store.tasks(None, *now).await.unwrap()[0].condition())
    };
    let (fine, stale) = ((0, String::new(), Condition::Passed), (301, "t".to_owned(), Condition::Overdue));
    assert_eq!(seen().await, fine);
    // The first time it is freed within its five minutes, and the second time after them.
    for (freed_at, condition) in [(*now - SECOND * 2, Condition::Passed), (*now, Condition::Overdue)] {
        store.note_stuck(worker, &[2].into(), *now).await.unwrap();
        assert_eq!(seen().await, stale);
        store.note_stuck(worker, &[].into(), freed_at).await.unwrap();
        assert_eq!(seen().await, (0, String::new(), condition));
    }
    fixture.lapse(worker).await;
    assert_eq!(seen().await, stale);
}

async fn an_old_pass_stays_overdue_until_the_catch_up_run_has_ended(backend: Backend) {
    let mut fixture = Fixture::with(backend, &task("t", "schedule: every 1m")).await;
    fixture.work(Outcome::Match).await;
    fixture.pass(SignedDuration::from_hours(100));
    let condition = async || fixture.store.tasks(None, fixture.now).await.unwrap()[0].condition();
    fixture.store.enqueue_due(fixture.now).await.unwrap();
    assert_eq!(condition().await, Condition::Overdue);
    let runs = fixture.claim().await;
    assert_eq!(condition().await, Condition::Overdue);
    fixture.end(runs, Outcome::Match).await;
    assert_eq!(condition().await, Condition::Passed);
}

async fn periods_that_are_queued_at_a_suspension_are_checked_after_it(backend: Backend) {
    let mut fixture =
        Fixture::with(backend, &task("t", "schedule: '0 6 * * *', period: DAY, runOnPublish: false")).await;
    fixture.pass(SignedDuration::from_hours(50));
    fixture.work(Outcome::Match).await;
    for action in [OverrideAction::Suspend, OverrideAction::Resume] {
        let wanted = Override { action, version: None, by: "a".into(), reason: None, at: fixture.now };
        assert!(action == OverrideAction::Suspend || fixture.claim().await.is_empty());
        fixture.store.override_task("t", &wanted, None, fixture.store.serial().await.unwrap()).await.unwrap();
    }
    assert_eq!(fixture.results("c1").await, Light::Error);
    fixture.work(Outcome::Match).await;
    fixture.work(Outcome::Match).await;
    let runs = fixture.store.runs(None, i64::MAX, 9).await.unwrap();
    let days = runs.iter().map(|run| format!("{:.10} {:?}", run.period.unwrap().start.to_string(), run.result.state));
    assert_eq!(days.collect_vec(), ["2031-03-02 Succeeded", "2031-03-01 Succeeded", "2031-02-28 Succeeded"]);
}

on_both_backends!(
    an_old_pass_stays_overdue_until_the_catch_up_run_has_ended,
    periods_that_are_queued_at_a_suspension_are_checked_after_it,
    a_worker_that_lost_its_lease_can_write_nothing_and_its_run_is_made_again,
    a_run_that_outlives_five_workers_is_given_up,
    a_claim_whose_answer_was_lost_is_handed_back,
    workers_that_claim_at_once_get_each_run_once,
    runs_are_spread_and_then_taken_by_whoever_has_room,
    a_seat_is_taken_only_after_it_is_given_up,
    a_status_is_posted_again_after_a_late_or_unnoted_post,
    a_run_that_nobody_executes_is_late_and_then_overdue,
);
