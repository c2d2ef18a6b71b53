//! How long a query may take, and how it is stopped on the server when its time is up.

use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::activity::Askers;
use super::{DatastoreError, Ending};

/// For a ping, and for asking the server to stop a query.
pub(super) const ERRAND_TIMEOUT: Duration = Duration::from_secs(3);

/// When a query must stop.
#[derive(Debug, Clone)]
pub struct Limits {
    /// Counted from when the query has its connection.
    pub timeout: Duration,
    /// The end of the whole run's time.
    pub deadline: Option<Instant>,
    pub cancel: CancellationToken,
    pub askers: Askers,
}

impl Limits {
    /// For queries that belong to no run.
    pub fn new(timeout: Duration, cancel: &CancellationToken) -> Self {
        Self { timeout, deadline: None, cancel: cancel.clone(), askers: Askers::default() }
    }

    /// Ends when the run does, whatever its queries are doing.
    pub async fn run_is_over(&self) -> DatastoreError {
        let deadline = async {
            match self.deadline {
                Some(deadline) => sleep_until(deadline).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = self.cancel.cancelled() => DatastoreError::Cancelled,
            () = deadline => DatastoreError::Deadline,
        }
    }

    /// Waits for `work`, unless the run ends first.
    pub(super) async fn within_run<T>(&self, work: impl Future<Output = T>) -> Result<T, DatastoreError> {
        tokio::select! {
            biased;
            reason = self.run_is_over() => Err(reason),
            done = work => Ok(done),
        }
    }

    /// When the server ends a query by itself: a little after we would, so that our message is the one given.
    pub(super) fn backstop(&self) -> Duration {
        self.timeout + Duration::from_secs(2)
    }

    /// Does `work`, and runs `stopper` if it doesn't end in time.
    pub(super) async fn bound<T>(
        &self,
        stopper: BoxFuture<'static, ()>,
        work: impl Future<Output = Result<(T, Ending), DatastoreError>>,
    ) -> Result<(T, Ending), DatastoreError> {
        self.bound_by(sleep(self.timeout), stopper, work).await
    }

    pub(super) async fn bound_by<T>(
        &self,
        time_is_up: impl Future<Output = ()>,
        stopper: BoxFuture<'static, ()>,
        work: impl Future<Output = Result<(T, Ending), DatastoreError>>,
    ) -> Result<(T, Ending), DatastoreError> {
        let _executing = self.askers.serve();
        let result = tokio::select! {
            // The clock goes first: MySQL lets a query that its backstop has cut short return a value.
            biased;
            () = time_is_up => Err(DatastoreError::TimedOut(self.timeout)),
            reason = self.run_is_over() => Err(reason),
            result = work => result,
        };
        if !is_at_rest(&result) {
            let _ = timeout(ERRAND_TIMEOUT, stopper).await;
        }
        result
    }
}

/// Whether the engine has finished with the query, well or badly.
pub(super) fn is_at_rest<T>(result: &Result<(T, Ending), DatastoreError>) -> bool {
    matches!(result, Ok((_, Ending::Complete)) | Err(DatastoreError::Query(_) | DatastoreError::Name(_)))
}
