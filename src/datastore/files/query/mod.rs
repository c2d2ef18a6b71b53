//! Runs SQL over a folder's tables.

mod arithmetic;
mod depth;
mod growth;
mod memory;
mod names;
mod provider;
mod rewrite;
mod stand_in;
mod text_guard;

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::TableReference;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result as EngineResult;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::{SQLOptions, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use futures::stream::{self, StreamExt, TryStreamExt};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use self::memory::{MOST_RUNS_AT_ONCE, SharedMemory};
use self::names::Query;
use self::provider::Provider;
use self::text_guard::TextGuard;
use super::dataset::zone_name;
use super::error::{FileError, Result};
use super::{Folder, cores};
use crate::datastore::Shape;

/// A scan keeps its threads while it waits for its reader, so they must not run out.
const MOST_READING_THREADS: usize = 4096;
/// Planning recurses through expressions.
const STACK_BYTES: usize = 16 << 20;

/// Queries have threads of their own, so that a busy one can't hold up the timer that is to stop it.
struct Engine {
    threads: Runtime,
    memory: Arc<RuntimeEnv>,
}

static ENGINE: LazyLock<Result<Engine>> = LazyLock::new(|| {
    let mut threads = tokio::runtime::Builder::new_multi_thread();
    let threads = threads
        .worker_threads(cores())
        .max_blocking_threads(MOST_READING_THREADS)
        .thread_name("files")
        .thread_stack_size(STACK_BYTES)
        .build();
    Ok(Engine {
        threads: threads.map_err(|error| FileError::Query(format!("no thread could be started: {error}")))?,
        memory: RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(SharedMemory::default()))
            .with_max_spill_merge_fan_in(MOST_RUNS_AT_ONCE)
            .build_arc()?,
    })
});

/// How a query is to be carried out.
#[derive(Clone, Copy)]
struct Strategy {
    partitions: usize,
    /// A hash join is the faster, and a merge join the one that can spill.
    hashes_joins: bool,
}

struct Planned {
    query: Query,
    logical: LogicalPlan,
    zone: Arc<str>,
    /// A column that can't be handed on for comparing, and why.
    doubt: Option<(usize, String)>,
}

/// Which of a query's results will be compared with other values, and not only shown.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Compared {
    FirstColumn,
    EveryColumn,
}

impl Folder {
    /// Plans a query, and no more.
    pub(super) async fn shape(self: &Arc<Self>, sql: &str) -> Result<Shape> {
        let (folder, sql) = (self.clone(), sql.to_owned());
        let planned =
            AbortOnDropHandle::new(engine()?.threads.spawn(async move { Planned::new(&folder, &sql).await })).await??;
        Ok(Shape {
            columns: planned.schema().fields().iter().map(|field| field.name().clone()).collect(),
            reads_text_file: planned.query.tables.values().any(|dataset| dataset.is_text),
        })
    }

    /// Runs a query. One that only picks rows and columns gives them in the order of the files.
    ///
    /// The work is done on other threads, and ends when the stream is dropped.
    pub(super) async fn batches(self: &Arc<Self>, sql: &str, compared: Compared) -> Result<SendableRecordBatchStream> {
        let (schema_sender, schema) = oneshot::channel();
        let (sender, mut batches) = mpsc::channel(2);
        let (folder, sql) = (self.clone(), sql.to_owned());
        let work = AbortOnDropHandle::new(engine()?.threads.spawn(async move {
            let mut planned = Planned::new(&folder, &sql).await?;
            let schema = planned.schema();
            planned.doubt.take_if(|(column, _)| compared == Compared::FirstColumn && *column > 0);
            let _ = schema_sender.send(schema.clone());
            planned.run(&schema, &sender).await
        }));
        let ending = async { work.await? };
        let Ok(schema) = schema.await else {
            return Err(ending.await.err().unwrap_or(FileError::EndedEarly));
        };
        let failure = stream::once(ending).filter_map(|ending| async { ending.err().map(Err) });
        let stream = stream::poll_fn(move |context| batches.poll_recv(context)).map(Ok).chain(failure);
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, stream.err_into())))
    }
}

fn engine() -> Result<&'static Engine> {
    ENGINE.as_ref().map_err(Clone::clone)
}

fn session(zone: &str, strategy: Strategy) -> Result<SessionContext> {
    let mut config = SessionConfig::new().with_target_partitions(strategy.partitions);
    let options = config.options_mut();
    options.sql_parser.parse_float_as_decimal = true;
    options.sql_parser.enable_ident_normalization = false;
    options.optimizer.prefer_hash_join = strategy.hashes_joins;
    options.set("datafusion.execution.time_zone", zone)?;
    Ok(SessionContext::new_with_config_rt(config, engine()?.memory.clone()))
}

/// A query can be stopped only where it yields. Scans do, but a join can make any number of rows between two reads.
fn make_stoppable(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let plan = plan.transform_up(|node| match node.children().len() {
        0 | 1 => Ok(Transformed::no(node)),
        _ => Ok(Transformed::yes(Arc::new(CooperativeExec::new(node)) as Arc<dyn ExecutionPlan>)),
    });
    Ok(plan?.data)
}

impl Planned {
    async fn new(folder: &Arc<Folder>, sql: &str) -> Result<Self> {
        let (query, statement) = Query::read(folder, sql).await?;
        let zone = zone_name(&folder.zone);
        // A column without values serves as any type, but to SUM and its like only as a number.
        let (logical, doubt) = match Self::plan(&query, statement.clone(), &zone, &DataType::Null).await {
            Ok(planned) => planned,
            Err(error) => {
                Self::plan(&query, statement, &zone, &DataType::Int64).await.map_err(|_| query.explain(error))?
            }
        };
        Ok(Self { query, logical, zone, doubt })
    }

    async fn plan(
        query: &Query,
        statement: Statement,
        zone: &str,
        if_empty: &DataType,
    ) -> EngineResult<(LogicalPlan, Option<(usize, String)>)> {
        let session = session(zone, Strategy { partitions: 1, hashes_joins: true })?;
        for (name, dataset) in &query.tables {
            let provider = Provider::new(dataset.clone(), query, if_empty);
            session.register_table(TableReference::bare(name.as_str()), Arc::new(provider))?;
        }
        let state = session.state();
        let logical = state.statement_to_plan(statement).await?;
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        read_only.verify_plan(&logical)?;
        let mut guard = TextGuard::default();
        let exact = rewrite::make_exact(logical, &mut guard)?;
        Ok((state.optimize(&exact)?, guard.doubtful_column(&exact)))
    }

    fn schema(&self) -> SchemaRef {
        let fields = self.logical.schema().fields().iter();
        let fields = fields.map(|it| (**it).clone().with_name(self.query.spelling(it.name())).with_nullable(true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    async fn run(&self, schema: &SchemaRef, sender: &mpsc::Sender<RecordBatch>) -> Result<()> {
        let combines_rows = self.logical.exists(|node| {
            use LogicalPlan::{Filter, Limit, Projection, SubqueryAlias, TableScan};
            Ok(!matches!(node, TableScan(_) | Filter(_) | Projection(_) | Limit(_) | SubqueryAlias(_)))
        })?;
        // Only a plain scan reads every row, and gives the same values whatever room its numbers have.
        if self.query.tables.values().any(|it| it.rows.is_none()) && !matches!(self.logical, LogicalPlan::TableScan(_))
        {
            return Err(FileError::Presumption);
        }
        let mut strategy = Strategy { partitions: if combines_rows { cores() } else { 1 }, hashes_joins: true };
        let mut has_sent = false;
        loop {
            match self.attempt(strategy, schema, sender, &mut has_sent).await {
                // DataFusion merges only where it has several partitions.
                Err(FileError::OutOfMemory(_)) if strategy.hashes_joins && !has_sent => {
                    strategy = Strategy { partitions: 2, hashes_joins: false };
                }
                ending => return ending,
            }
        }
    }

    async fn attempt(
        &self,
        strategy: Strategy,
        schema: &SchemaRef,
        sender: &mpsc::Sender<RecordBatch>,
        has_sent: &mut bool,
    ) -> Result<()> {
        let state = session(&self.zone, strategy)?.state();
        let plan: Arc<dyn ExecutionPlan> = state.query_planner().create_physical_plan(&self.logical, &state).await?;
        if self.query.is_explain {
            return Ok(());
        }
        let mut batches = execute_stream(make_stoppable(plan)?, state.task_ctx())?;
        while let Some(batch) = batches.try_next().await? {
            if let Some((_, doubt)) = self.doubt.as_ref().filter(|_| batch.num_rows() > 0) {
                return Err(FileError::Query(doubt.clone()));
            }
            let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            let batch = RecordBatch::try_new_with_options(schema.clone(), batch.columns().to_vec(), &rows)?;
            *has_sent |= batch.num_rows() > 0;
            if sender.send(batch).await.is_err() {
                break;
            }
        }
        Ok(())
    }
}
