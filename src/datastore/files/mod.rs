//! A folder of files, queried with DataFusion.
//!
//! `locate` finds a table's files, `text` and `parquet` make a `Dataset` of them, and `query` runs SQL over datasets.

mod cell;
mod dataset;
mod error;
mod file;
mod list;
mod locate;
mod parquet;
mod query;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use jiff::tz::TimeZone;

use self::cell::{BatchRow, list_cells, size_of_rows};
use self::error::{FileError, Result};
use super::batch::Batch;
use super::cores;
use super::{
    Access, Connection, DatastoreError, Ending, LONGEST_ROW, Outlet, Shape, Sink, TRUSTED_IDLE, Table, Tables,
};
use crate::definition::{FileTable, Resource};
use crate::sql::Dialect;

struct Folder {
    /// Its real path.
    root: PathBuf,
    tables: BTreeMap<String, FileTable>,
    zone: TimeZone,
    access: Access,
}

struct Files {
    folder: Arc<Folder>,
    opened: std::time::Instant,
}

pub(super) fn connect(resource: &Resource, path: &str, access: &Access) -> Result<Box<dyn Connection>, String> {
    let root = access.resolve(path)?;
    if !root.is_dir() {
        return Err(format!("{path} is not a folder: give the folder as `path`, and the file as `table`"));
    }
    let folder =
        Folder { root, tables: resource.spec.tables.clone(), zone: resource.zone().clone(), access: access.clone() };
    Ok(Box::new(Files { folder: Arc::new(folder), opened: std::time::Instant::now() }))
}

#[async_trait]
impl Connection for Files {
    async fn query(&mut self, sql: &str, _: Duration, sink: &mut Sink<'_>) -> Result<Ending, DatastoreError> {
        let mut batches = self.folder.batches(sql, query::Compared::FirstColumn).await?.map_err(FileError::from);
        while let Some(batch) = batches.try_next().await? {
            let zone = &self.folder.zone;
            if (0..batch.num_rows()).any(|row| sink(&BatchRow { batch: &batch, row, zone }).is_break()) {
                break;
            }
        }
        Ok(Ending::Complete)
    }

    async fn shape(&mut self, sql: &str, _: Duration) -> Result<(Shape, Ending), DatastoreError> {
        Ok((self.folder.shape(sql).await?, Ending::Complete))
    }

    async fn stream(&mut self, sql: &str, outlet: &Outlet) -> Result<(), DatastoreError> {
        let mut batches = self.folder.batches(sql, query::Compared::EveryColumn).await?.map_err(FileError::from);
        while let Some(batch) = batches.try_next().await? {
            let mut pieces = vec![batch];
            while let Some(piece) = pieces.pop() {
                let rows = piece.num_rows();
                if size_of_rows(&piece, 0..rows) <= LONGEST_ROW {
                    let columns = piece.columns().iter().map(|array| list_cells(array, &self.folder.zone)).collect();
                    outlet.send(Batch { columns, rows }).await?;
                } else if rows > 1 {
                    pieces.extend([piece.slice(rows / 2, rows - rows / 2), piece.slice(0, rows / 2)]);
                } else {
                    return Err(DatastoreError::RowTooLong);
                }
            }
        }
        Ok(())
    }

    /// All work ends when the future of its query is dropped, so nothing is left to stop.
    fn stopper(&self) -> BoxFuture<'static, ()> {
        async {}.boxed()
    }

    /// The folder may be a link that has since been pointed at newer files.
    async fn is_usable(&mut self, _: Duration) -> bool {
        self.opened.elapsed() < TRUSTED_IDLE
    }
}

#[async_trait]
impl Tables for Files {
    async fn table(&mut self, name: &str, _: Duration) -> Result<Table, DatastoreError> {
        let columns = self.folder.dataset(name).await?.describe();
        Ok(Table { sql: Dialect::Files.quote(name), columns })
    }

    async fn table_names(&mut self, _: Duration) -> Result<Vec<String>, DatastoreError> {
        let folder = self.folder.clone();
        Ok(blocking(move || folder.table_names()).await?)
    }
}

/// Starts `work` at once, on a thread where it may block.
fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> impl Future<Output = Result<T>> {
    tokio::task::spawn_blocking(work).map(|joined| joined?)
}
