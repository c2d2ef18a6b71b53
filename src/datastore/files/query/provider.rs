//! Presents a dataset to DataFusion as a table.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, Partitioning};
use futures::StreamExt;

use super::super::dataset::{Block, DataColumn, Dataset};
use super::names::Query;

#[derive(Debug)]
pub struct Provider {
    pub dataset: Arc<Dataset>,
    schema: SchemaRef,
    /// For each field, its column of the dataset's reader.
    columns: Vec<usize>,
}

#[derive(Debug)]
struct Scan {
    dataset: Arc<Dataset>,
    columns: Vec<usize>,
    schema: SchemaRef,
    parts: usize,
}

impl Provider {
    /// A column without any value gets the type `if_empty`. Cells as they were written come only if the query asks.
    pub fn new(dataset: Arc<Dataset>, query: &Query, if_empty: &DataType) -> Self {
        let typed = dataset.columns.iter().map(|DataColumn { name, data_type, .. }| {
            Field::new(query.fold(name), if data_type.is_null() { if_empty } else { data_type }.clone(), true)
        });
        let width = dataset.columns.len();
        let written = (0..width).filter_map(|column| {
            let name = dataset.as_written(column).filter(|name| query.mentions(name))?;
            Some((width + column, Field::new(name, DataType::Utf8View, true)))
        });
        let (columns, fields): (_, Vec<_>) = typed.enumerate().chain(written).unzip();
        Self { schema: Arc::new(Schema::new(fields)), columns, dataset }
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let fields = projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[usize]>::to_vec);
        Ok(DataSourceExec::from_data_source(Scan {
            dataset: self.dataset.clone(),
            schema: Arc::new(self.schema.project(&fields)?),
            parts: self.dataset.reader.parts(session.config().target_partitions()),
            columns: fields.iter().map(|field| self.columns[*field]).collect(),
        }))
    }
}

impl DataSource for Scan {
    fn open(&self, part: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema.clone();
        let batches = self.dataset.reader.clone().read(self.columns.clone(), part, self.parts).map(move |block| {
            let Block { mut columns, rows } = block?;
            for (array, field) in columns.iter_mut().zip(schema.fields()).filter(|(it, _)| it.data_type().is_null()) {
                *array = new_null_array(field.data_type(), rows);
            }
            let rows = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &rows)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches)))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} columns", self.columns.len())
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.parts)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(self.schema.clone())
    }

    /// The number of rows answers a bare count, and has a join hold its smaller side in memory.
    fn partition_statistics(&self, part: Option<usize>) -> Result<Arc<Statistics>> {
        let rows = match (self.dataset.rows, part) {
            (None, _) => Precision::Absent,
            (Some(rows), Some(_)) if self.parts > 1 => Precision::Inexact(rows / self.parts),
            (Some(rows), _) => Precision::Exact(rows),
        };
        Ok(Arc::new(Statistics::new_unknown(&self.schema).with_num_rows(rows)))
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(&self, _: &ProjectionExprs) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
