//! A connection to the store that can't hang: a server that has gone silent is an error like any other.

use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, stream};
use sqlx::any::{AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyPool, AssertSqlSafe, Either, Execute, Executor, SqlStr};
use tokio_util::task::TaskTracker;

use super::StoreError;

/// Longer than the server's own time-outs, which give a better message.
const PATIENCE: Duration = Duration::from_secs(30);

/// About what it takes to open a connection.
const WORTH_WAITING: Duration = Duration::from_millis(40);

/// The connections that are on their way back to a pool, which takes each a round trip.
#[derive(Debug, Clone, Default)]
pub(super) struct Returning(TaskTracker);

#[derive(Debug)]
pub(super) struct Link {
    returning: Returning,
    /// Taken only when the link is dropped.
    connection: Option<PoolConnection<Any>>,
    is_in_transaction: bool,
    /// Set while a statement is under way, and left set by one that fails or is given up.
    is_in_doubt: bool,
}

pub(super) async fn patiently<T>(step: impl Future<Output = T>) -> Result<T, sqlx::Error> {
    let silent = |_| std::io::Error::other(format!("no answer in {} s", PATIENCE.as_secs())).into();
    tokio::time::timeout(PATIENCE, step).await.map_err(silent)
}

impl Link {
    /// Waits for a connection that is coming back, where the pool would open another for each step of a command.
    pub async fn acquire(pool: &AnyPool, returning: &Returning) -> Result<Self, StoreError> {
        if pool.num_idle() == 0 {
            returning.0.close();
            let _ = tokio::time::timeout(WORTH_WAITING, returning.0.wait()).await;
        }
        let connection = Some(pool.acquire().await?);
        Ok(Self { returning: returning.clone(), connection, is_in_transaction: false, is_in_doubt: false })
    }

    pub async fn begin(mut self, statement: &str) -> Result<Self, StoreError> {
        self.is_in_transaction = true;
        self.execute(AssertSqlSafe(statement)).await?;
        Ok(self)
    }

    pub async fn commit(mut self) -> Result<(), StoreError> {
        self.execute("COMMIT").await?;
        self.is_in_transaction = false;
        Ok(())
    }

    fn start(&mut self) -> (&mut sqlx::AnyConnection, &mut bool) {
        self.is_in_doubt = true;
        (self.connection.as_mut().expect("it is there until the drop"), &mut self.is_in_doubt)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let Some(mut connection) = self.connection.take() else { return };
        if self.is_in_doubt {
            return connection.close_on_drop();
        }
        let is_in_transaction = self.is_in_transaction;
        self.returning.0.spawn(async move {
            if is_in_transaction && !matches!(patiently(connection.execute("ROLLBACK")).await, Ok(Ok(_))) {
                return connection.close_on_drop();
            }
            let _ = patiently(connection.return_to_pool()).await;
        });
    }
}

impl<'c> Executor<'c> for &'c mut Link {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, Result<Either<AnyQueryResult, AnyRow>, sqlx::Error>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        let (connection, is_in_doubt) = self.start();
        watched(connection.fetch_many(query), is_in_doubt)
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, Result<Option<AnyRow>, sqlx::Error>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        // The driver's own would return at the first row, and leave a later error to the next statement.
        self.fetch_all(query).map(|rows| Ok(rows?.into_iter().next())).boxed()
    }

    fn prepare_with<'e>(self, sql: SqlStr, types: &'e [AnyTypeInfo]) -> BoxFuture<'e, Result<AnyStatement, sqlx::Error>>
    where
        'c: 'e,
    {
        self.start().0.prepare_with(sql, types)
    }
}

fn watched<'e, T: Send + 'e>(
    steps: BoxStream<'e, Result<T, sqlx::Error>>,
    is_in_doubt: &'e mut bool,
) -> BoxStream<'e, Result<T, sqlx::Error>> {
    let next = |(mut steps, is_in_doubt): (BoxStream<'e, Result<T, sqlx::Error>>, &'e mut bool)| async move {
        let step = patiently(steps.next()).await?.transpose()?;
        *is_in_doubt = step.is_some();
        Ok(step.map(|step| (step, (steps, is_in_doubt))))
    };
    stream::try_unfold((steps, is_in_doubt), next).boxed()
}
