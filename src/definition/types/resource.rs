use std::collections::{BTreeMap, BTreeSet};

use jiff::tz::TimeZone;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use super::{Metadata, Parsed, Zone, is_default, is_number, is_yes, number, yes};
use crate::definition::schema::{Variant, by_type};
use crate::sql::Dialect;

#[derive(Debug, Clone)]
pub struct Resource {
    pub metadata: Metadata,
    pub spec: ResourceSpec,
}

/// A database or a folder of files that tasks read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = keys_by_engine)]
pub struct ResourceSpec {
    /// The engine.
    ///
    /// Example: `postgres`
    #[serde(rename = "type")]
    pub engine: Engine,

    /// Where the server is. A password or token must come from `${secret.NAME}`, which may also hold the whole URL.
    ///
    /// Example: `${secret.SHOP_URL}`
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<String>,

    /// The database file or the folder. A relative path starts at the data root.
    ///
    /// Example: `data/shop.db`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1))]
    pub path: Option<String>,

    /// Tasks on a disabled resource are skipped, and say why.
    ///
    /// Example: `false`. Default: `true`
    #[serde(default = "yes", skip_serializing_if = "is_yes")]
    pub enabled: bool,

    /// The zone of timestamps that carry none.
    ///
    /// Example: `Europe/Berlin`. Default: `UTC`
    #[serde(default, skip_serializing_if = "is_default")]
    pub timezone: Parsed<Zone>,

    /// The schema in which a bare table name is looked up. On MySQL a schema is a database.
    ///
    /// Example: `sales`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1))]
    pub schema: Option<String>,

    /// The database to use, or on Trino the catalog, in place of the one in the URL.
    ///
    /// Example: `shop`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(min = 1))]
    pub catalog: Option<String>,

    /// How many queries may run here at once.
    ///
    /// Example: `8`. Default: `4`
    #[serde(default = "number::<4>", skip_serializing_if = "is_number::<4>")]
    #[schemars(range(min = 1, max = 256))]
    pub max_connections: u32,

    /// Lets pull requests try their changed checks here. It counts only once it is deployed.
    ///
    /// Example: `true`. Default: `false`
    #[serde(default, skip_serializing_if = "is_default")]
    pub preview: bool,

    /// Whose pull requests may change this Resource and the tasks that use it. Without it, anyone's.
    ///
    /// Example: `{authors: [data-lead], drafters: [analyst]}`
    #[serde(default, skip_serializing_if = "is_default")]
    pub access: Option<AccessRules>,

    /// Named tables, and settings for files that are ambiguous.
    ///
    /// Example: `{ledger: {path: "ledger_*.csv", pick: LATEST}}`
    #[serde(default, skip_serializing_if = "is_default")]
    pub tables: BTreeMap<String, FileTable>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// PostgreSQL.
    Postgres,
    /// MySQL or MariaDB.
    Mysql,
    /// Trino, and through it Iceberg, Hive, Snowflake, BigQuery and more.
    Trino,
    /// An SQLite database file.
    Sqlite,
    /// A folder of CSV, TSV, Parquet, JSON Lines or xlsx files.
    Files,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AccessRules {
    /// The forge logins that may change the Resource and any task that uses it.
    ///
    /// Example: `[data-lead]`
    #[serde(skip_serializing_if = "is_default")]
    pub authors: BTreeSet<String>,

    /// The forge logins that may change its tasks that are `DRAFT` before and after.
    ///
    /// Example: `[analyst]`
    #[serde(skip_serializing_if = "is_default")]
    pub drafters: BTreeSet<String>,
}

/// How one table of a `files` resource is read. What is left out is worked out from the file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct FileTable {
    /// The file or glob, inside the resource's folder. Without it, the table's own name is used.
    ///
    /// Example: `exports/ledger_*.csv`
    #[serde(skip_serializing_if = "is_default")]
    pub path: Option<String>,

    /// Which of a glob's files to read.
    ///
    /// Example: `LATEST`. Default: `ALL`
    #[serde(skip_serializing_if = "is_default")]
    pub pick: Pick,

    /// The character between cells.
    ///
    /// Example: `;`
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("pattern" = "^[\\t !#-~]$", "patternErrorMessage" = "a delimiter is one ASCII character; write a tab as \"\\t\""))]
    pub delimiter: Option<String>,

    /// The decimal mark. The other of the two then groups thousands.
    ///
    /// Example: `","`
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("enum" = [".", ","]))]
    pub decimal: Option<String>,

    /// Cells that mean NULL, as an empty cell always does.
    ///
    /// Example: `[N/A, "-"]`
    #[serde(skip_serializing_if = "is_default")]
    pub null_values: Vec<String>,

    /// The number of lines, or sheet rows, above the header.
    ///
    /// Example: `2`
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(max = 1_000_000))]
    pub skip_rows: Option<u32>,

    /// Reads the cells that a row lacks at its end as NULL. Otherwise such a row is an error.
    ///
    /// Example: `true`. Default: `false`
    #[serde(skip_serializing_if = "is_default")]
    pub pad_short_rows: bool,

    /// What a row is that starts with a word such as `Total`. Without this, a file that ends in one is an error.
    ///
    /// Example: `SKIP`
    #[serde(skip_serializing_if = "is_default")]
    pub total_rows: Option<TotalRows>,

    /// The sheet of a workbook.
    ///
    /// Example: `March`
    #[serde(skip_serializing_if = "is_default")]
    pub sheet: Option<String>,

    /// The encoding of a text file that has no byte order mark.
    ///
    /// Example: `windows-1252`. Default: `utf-8`
    #[serde(skip_serializing_if = "is_default")]
    pub encoding: Option<String>,

    /// How dates are spelt, in strftime notation.
    ///
    /// Example: `"%d/%m/%Y"`
    #[serde(skip_serializing_if = "is_default")]
    pub date_format: Option<String>,

    /// The types of columns, in place of the ones that their cells suggest.
    ///
    /// Example: `{zip: TEXT, total: NUMBER}`
    #[serde(skip_serializing_if = "is_default")]
    pub columns: BTreeMap<String, ColumnType>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Pick {
    /// Every file, as one table.
    #[default]
    All,
    /// The last file by name.
    Latest,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum TotalRows {
    /// A sum of other rows, which is left out.
    Skip,
    /// A row like any other.
    Keep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ColumnType {
    Text,
    Number,
    Boolean,
    Date,
    Timestamp,
}

fn keys_by_engine(schema: &mut Schema) {
    let variants = [
        Variant::new("postgres", &["url"], &["schema", "catalog"]),
        Variant::new("mysql", &["url"], &["schema"]),
        Variant::new("trino", &["url"], &["schema", "catalog"]),
        Variant::new("sqlite", &["path"], &[]),
        Variant::new("files", &["path"], &["tables"]),
    ];
    by_type(schema, "a Resource", None, variants);
}

impl Engine {
    pub fn dialect(self) -> Dialect {
        match self {
            Self::Postgres => Dialect::Postgres,
            Self::Mysql => Dialect::MySql,
            Self::Trino => Dialect::Trino,
            Self::Sqlite => Dialect::Sqlite,
            Self::Files => Dialect::Files,
        }
    }
}

impl Resource {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn dialect(&self) -> Dialect {
        self.spec.engine.dialect()
    }

    pub fn zone(&self) -> &TimeZone {
        &self.spec.timezone.0.0
    }
}
