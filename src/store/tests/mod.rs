//! The store, on both back ends, on a clock that the tests own.

macro_rules! on_both_backends {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn sqlite() {
                super::$name(super::Backend::Sqlite).await;
            }

            #[tokio::test]
            #[ignore = "needs tests/run"]
            async fn postgres() {
                super::$name(super::Backend::Postgres).await;
            }
        }
    )+};
}

mod alerts;
mod formats;
mod replicas;
mod retention;

use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

use super::*;
use crate::definition::Level;
use crate::definition::load::{Files, Options, load};
use crate::outcome::status::{CommitStatus, Light, Topic};
use crate::outcome::{CheckResult, Fault, Outcome, Request, Run, RunResult, Trigger};
use crate::plan::plan;

#[derive(Clone, Copy)]
enum Backend {
    Sqlite,
    Postgres,
}

impl Backend {
    fn new_location(self, folder: &TempDir) -> Location {
        let name = format!("test_{}", uuid::Uuid::new_v4().simple());
        match self {
            Self::Sqlite => Location::Sqlite(folder.path().join(name)),
            Self::Postgres => {
                let server = std::env::var("TEST_POSTGRES_URL").expect("run this test through tests/run");
                // Not `postgres`, in which other tests have their Resources.
                format!("{server}/stores?schema={name}").parse().unwrap()
            }
        }
    }
}

struct Fixture {
    store: Store,
    now: Timestamp,
    worker: WorkerId,
    commits: usize,
    _folder: TempDir,
}

fn task(name: &str, settings: &str) -> String {
    let spec = format!("{{resourceId: db, {settings}, checks: [{{name: c, sql: SELECT 1, expected: 1}}]}}");
    format!("---\n{{apiVersion: tallyline/v1, kind: DataCheck, metadata: {{name: {name}}}, spec: {spec}}}\n")
}

impl Fixture {
    async fn with(backend: Backend, tasks: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let store = Store::create(&backend.new_location(&folder)).await.unwrap();
        let now = "2031-03-01T05:00:00Z".parse().unwrap();
        let mut fixture = Self { store, now, worker: WorkerId::controller(), commits: 0, _folder: folder };
        fixture.store.join(&fixture.worker).await.unwrap();
        fixture.publish(tasks, "a.db", 0).await.unwrap();
        fixture
    }

    /// Publishes the commit "cN", from a plan that is `stale_by` publications old.
    async fn publish(&mut self, tasks: &str, database: &str, stale_by: i64) -> Result<i64, StoreError> {
        let yaml = format!(
            "{{apiVersion: tallyline/v1, kind: Resource, metadata: {{name: db}}, spec: {{type: sqlite, path: {database}}}}}\n{tasks}"
        );
        let files = Files { contents: vec![("a.yaml".into(), yaml.into())], ..Files::default() };
        let definitions = load(files, &Options::default()).definitions.unwrap();
        let mut plan = plan(&definitions, &self.store.deployed().await.unwrap(), true).unwrap();
        plan.serial -= stale_by;
        self.commits += 1;
        let (commit, home) = (
            format!("c{}", self.commits),
            Home { repository: ".".into(), path: String::new(), environment: None, is_inside: false },
        );
        let (plan, definitions, home, commit) = (&plan, &definitions, &home, commit.as_str());
        let publication = Publication {
            plan,
            definitions,
            home,
            adopt: false,
            branch_head: Some(commit),
            commit,
            author: "a",
            results_commit: commit,
            data_root: None,
        };
        self.store.publish(&publication, self.now).await
    }

    fn pass(&mut self, time: SignedDuration) {
        self.now += time;
    }

    async fn claim(&self) -> Vec<Run> {
        self.claim_as(&self.worker, Place { rank: 0, controllers: 1 }, Room::Free).await
    }

    async fn claim_as(&self, worker: &WorkerId, place: Place, room: Room) -> Vec<Run> {
        self.store.enqueue_due(self.now).await.unwrap();
        let rooms = Rooms { place, by_resource: [("db".to_owned(), room)].into(), serial: None };
        self.store.claim(worker, &rooms, self.now).await.unwrap().runs.into_iter().map(|(run, _)| run).collect()
    }

    async fn another_worker(&self) -> WorkerId {
        let worker = WorkerId::controller();
        self.store.join(&worker).await.unwrap();
        worker
    }

    /// Leases are on the store's own clock, which can't be wound on.
    async fn lapse(&self, worker: &WorkerId) {
        self.execute(&format!("UPDATE workers SET alive_until = (SELECT now FROM clock) WHERE id = '{}'", worker.id))
            .await;
    }

    async fn execute(&self, sql: &str) {
        sqlx::Executor::execute(&mut self.store.read().await.unwrap(), sqlx::AssertSqlSafe(sql)).await.unwrap();
    }

    async fn outgoing(&self) -> Vec<Outgoing> {
        self.store.next_round(true, self.now).await.unwrap().statuses
    }

    async fn post(&self, status: &Outgoing) {
        let mark = self.store.begin_post(status).await.unwrap().unwrap();
        self.store.posted(status, &mark, self.now).await.unwrap();
    }

    async fn end(&self, runs: Vec<Run>, outcome: Outcome) {
        let check = CheckResult {
            fault: (outcome == Outcome::Error).then_some(Fault::Failed),
            ..CheckResult::new("c", Level::Error, outcome)
        };
        let runs: Vec<Run> =
            runs.into_iter().map(|run| Run { result: RunResult::of(vec![check.clone()]), ..run }).collect();
        self.store.record(&self.worker, &runs, self.now).await.unwrap();
    }

    async fn work(&self, outcome: Outcome) {
        self.end(self.claim().await, outcome).await;
    }

    async fn rerun(&self, at: &str, outcome: Outcome) {
        let deployment = self.store.deployment().await.unwrap();
        let request = Request { backdated: true, ..Request::new(Trigger::Manual, at.parse().unwrap()) };
        self.store.enqueue(vec![deployment.tasks["t"].run(request, &deployment)], self.now).await.unwrap();
        self.work(outcome).await;
    }

    async fn exports(&self) -> crate::sql::variable::Exports {
        let mut link = self.store.read().await.unwrap();
        standing::exports(&mut link, ["t"].into(), self.now).await.unwrap().remove("t").unwrap()
    }

    /// What `tallyline/results` should say on a commit.
    async fn results(&self, commit: &str) -> Light {
        let outgoing = self.outgoing().await;
        outgoing.iter().find(|status| status.commit == commit && status.topic == Topic::Results).unwrap().status.light
    }
}

async fn a_stale_plan_is_refused(backend: Backend) {
    let mut fixture = Fixture::with(backend, &task("t", "retries: 1")).await;
    assert!(matches!(fixture.publish(&task("t", "retries: 2"), "a.db", 1).await, Err(StoreError::StalePlan)));
    assert_eq!(fixture.store.versions("t", i64::MAX, 9).await.unwrap().len(), 1);
}

async fn a_pass_of_the_old_version_or_on_the_old_database_never_turns_a_new_commit_green(backend: Backend) {
    let mut fixture = Fixture::with(backend, &task("t", "retries: 1")).await;
    let of_version_1 = fixture.claim().await;
    fixture.publish(&task("t", "retries: 2"), "a.db", 0).await.unwrap();
    assert!(fixture.claim().await.is_empty(), "a task never overlaps itself");
    fixture.end(of_version_1, Outcome::Match).await;
    assert_eq!((fixture.results("c1").await, fixture.results("c2").await), (Light::Error, Light::Pending));
    fixture.work(Outcome::Match).await;
    assert_eq!(fixture.results("c2").await, Light::Success);

    fixture.publish(&task("t", "retries: 2"), "b.db", 0).await.unwrap();
    assert_eq!(fixture.results("c3").await, Light::Pending);
    fixture.work(Outcome::Error).await;
    assert_eq!(fixture.results("c3").await, Light::Error);
}

async fn a_slot_that_is_five_minutes_past_is_an_error_and_makes_exports_stale(backend: Backend) {
    let reader = task("reader", "runOnPublish: false").replace("SELECT 1", "'SELECT ${tasks.t.n}'");
    let source = task("t", "schedule: every 1h, handlers: [{type: VARIABLE}]")
        .replace("expected: 1", "expected: 1, variable: n");
    let mut fixture = Fixture::with(backend, &(source + &reader)).await;
    fixture.work(Outcome::Match).await;
    for (minutes, light) in [(65, Light::Success), (1, Light::Error)] {
        fixture.pass(SignedDuration::from_mins(minutes));
        fixture.store.catch_up_with_clock(fixture.now).await.unwrap();
        assert_eq!(fixture.results("c1").await, light);
        let exports = fixture.exports().await;
        assert_eq!(exports.is_ok(), light == Light::Success);
    }
    fixture.work(Outcome::Match).await;
    assert_eq!(fixture.results("c1").await, Light::Success);
}

async fn a_task_that_has_become_a_draft_exports_nothing(backend: Backend) {
    let mut fixture = Fixture::with(backend, &task("t", "schedule: every 1h")).await;
    fixture.work(Outcome::Match).await;
    assert!(fixture.exports().await.is_ok());
    fixture.publish(&task("t", "schedule: every 1h, status: DRAFT"), "a.db", 0).await.unwrap();
    assert_eq!(fixture.exports().await.unwrap_err(), "`t` is a draft, so what it exported is stale");
}

async fn a_damaged_task_is_an_error_though_no_commit_is_held_against_it(backend: Backend) {
    let mut fixture = Fixture::with(backend, &task("t", "retries: 1")).await;
    fixture.work(Outcome::Match).await;
    fixture.execute("UPDATE versions SET hash = 'edited' WHERE name = 't'").await;
    fixture.store = Store::open(&fixture.store.location).await.unwrap().unwrap();
    fixture.store.catch_up_with_clock(fixture.now).await.unwrap();
    assert_eq!(fixture.results("c1").await, Light::Error);
    assert!(!fixture.store.sync().await.unwrap().is_fine());
}

async fn each_missed_period_is_run_and_a_clean_tuesday_does_not_clear_monday(backend: Backend) {
    let mut fixture =
        Fixture::with(backend, &task("t", "schedule: '0 6 * * *', period: DAY, runOnPublish: false")).await;
    fixture.pass(SignedDuration::from_hours(50));
    for (day, outcome) in [("02-28", Outcome::Discrepancy), ("03-01", Outcome::Match), ("03-02", Outcome::Match)] {
        let runs = fixture.claim().await;
        assert_eq!(
            runs.iter().map(|run| run.period.unwrap().start.to_string()).collect::<Vec<_>>(),
            [format!("2031-{day}T00:00:00Z")]
        );
        fixture.end(runs, outcome).await;
    }
    assert!(fixture.claim().await.is_empty());
    assert_eq!(fixture.results("c1").await, Light::Failure);
    fixture.rerun("2031-03-01T12:00:00Z", Outcome::Error).await;
    assert_eq!(fixture.results("c1").await, Light::Failure);
    fixture.rerun("2031-03-01T12:00:00Z", Outcome::Match).await;
    assert_eq!(fixture.results("c1").await, Light::Success);
}

async fn a_status_that_changes_while_it_is_posted_stays_in_the_outbox(backend: Backend) {
    let fixture = Fixture::with(backend, &task("t", "retries: 1")).await;
    let sent = fixture.outgoing().await;
    let mut marks = Vec::new();
    for status in &sent {
        marks.push(fixture.store.begin_post(status).await.unwrap().unwrap());
    }
    fixture.work(Outcome::Match).await;
    for (status, mark) in sent.iter().zip(marks) {
        fixture.store.posted(status, &mark, fixture.now).await.unwrap();
    }
    let left = fixture.outgoing().await;
    assert_eq!(
        left.iter().map(|status| (status.topic, status.status.light)).collect::<Vec<_>>(),
        [(Topic::Results, Light::Success)]
    );
    fixture.post(&left[0]).await;
    fixture.rerun("2031-03-01T00:00:00Z", Outcome::Discrepancy).await;
    assert_eq!(fixture.outgoing().await, [], "a trial changes no status");
}

async fn the_branch_and_then_the_newest_push_go_before_a_backlog(backend: Backend) {
    let fixture = Fixture::with(backend, &task("t", "retries: 1")).await;
    // The push is reported amid the others, which are redone before and after it.
    for (number, age) in [(1, 60), (2, 0), (3, 60)] {
        let report = PullReport {
            number,
            head: &format!("head{number}"),
            pushed_at: fixture.now - SignedDuration::from_secs(age),
            branch: None,
            basis: None,
            statuses: &[(Topic::Plan, CommitStatus::new(Light::Success, "fine"))],
            comment: Some("text"),
            starts_comment: true,
        };
        fixture.store.report_pull(&report, fixture.now).await.unwrap();
    }
    for wanted in ["c1 c1 head2", "head1", "head3"] {
        let Round { statuses, comment, .. } = fixture.store.next_round(true, fixture.now).await.unwrap();
        assert_eq!(statuses.iter().map(|status| &*status.commit).collect::<Vec<_>>().join(" "), wanted);
        for status in &statuses {
            fixture.post(status).await;
        }
        fixture.store.comment_posted(&comment.unwrap(), 7).await.unwrap();
    }
    assert_eq!(fixture.store.next_round(true, fixture.now).await.unwrap().pull, None);
}

async fn an_hour_of_unchanged_results_posts_nothing(backend: Backend) {
    let mut fixture = Fixture::with(backend, &task("t", "schedule: every 1m")).await;
    fixture.work(Outcome::Match).await;
    for outgoing in fixture.outgoing().await {
        fixture.post(&outgoing).await;
    }
    for _ in 0..60 {
        fixture.pass(SignedDuration::from_mins(1));
        fixture.store.catch_up_with_clock(fixture.now).await.unwrap();
        fixture.work(Outcome::Match).await;
        let serial = fixture.store.serial().await.unwrap();
        fixture.store.note_missing(serial, &[], &Default::default(), fixture.now).await.unwrap();
        assert_eq!(fixture.outgoing().await, []);
    }
    assert_eq!(fixture.store.runs(Some("t"), i64::MAX, 100).await.unwrap().len(), 61);
    fixture.pass(SignedDuration::from_mins(1));
    fixture.work(Outcome::Discrepancy).await;
    assert_eq!(fixture.results("c1").await, Light::Failure);
}

on_both_backends!(
    a_stale_plan_is_refused,
    the_branch_and_then_the_newest_push_go_before_a_backlog,
    a_damaged_task_is_an_error_though_no_commit_is_held_against_it,
    a_task_that_has_become_a_draft_exports_nothing,
    a_pass_of_the_old_version_or_on_the_old_database_never_turns_a_new_commit_green,
    a_slot_that_is_five_minutes_past_is_an_error_and_makes_exports_stale,
    each_missed_period_is_run_and_a_clean_tuesday_does_not_clear_monday,
    a_status_that_changes_while_it_is_posted_stays_in_the_outbox,
    an_hour_of_unchanged_results_posts_nothing,
);
