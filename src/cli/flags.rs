//! The flags that several commands share, so that each has one name, variable and meaning.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{NonEmptyStringValueParser, RangedI64ValueParser};

use super::Session;
use crate::datastore::Access;
use crate::definition::load::{self, Definitions};
use crate::operation::inputs::{Inputs, Selection};
use crate::operation::{Error, Validation, local};
use crate::value::{Time, parse_time};

#[derive(Args)]
pub struct Folder {
    /// The folder of definitions
    #[arg(env = "TALLYLINE_PATH", default_value = ".")]
    pub path: PathBuf,
    #[command(flatten)]
    pub environment: Environment,
    #[command(flatten)]
    pub data: Data,
}

#[derive(Args, Default)]
pub struct Environment {
    /// Merge this environment's overlays
    // An empty one is a variable that a pipeline forgot to set, and would check the base's database.
    #[arg(id = "env", long, env = "TALLYLINE_ENV", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub name: Option<String>,
}

#[derive(Args, Default)]
pub struct Data {
    /// Where a Resource's relative `path` starts [default: the folder of definitions]
    #[arg(long, env = "TALLYLINE_DATA_ROOT", value_name = "DIR")]
    pub data_root: Option<PathBuf>,
    /// A folder with a file for each secret
    #[arg(long, env = "TALLYLINE_SECRETS_DIR", value_name = "DIR")]
    pub secrets_dir: Option<PathBuf>,
    /// Print each query as it is sent
    #[arg(long, env = "TALLYLINE_SHOW_SQL")]
    pub show_sql: bool,
}

#[derive(Args)]
pub struct Filters {
    /// The tasks with this tag
    #[arg(long = "tag", env = "TALLYLINE_TAG", value_name = "TAG")]
    pub tags: Vec<String>,
    /// Only the tasks of this owner
    #[arg(long = "owner", env = "TALLYLINE_OWNER", value_name = "OWNER")]
    pub owners: Vec<String>,
}

#[derive(Args)]
pub struct Variables {
    /// Give a variable a value
    #[arg(id = "var", long, env = "TALLYLINE_VAR", value_name = "NAME=VALUE", value_parser = assignment)]
    pub given: Vec<(String, String)>,
}

#[derive(Args)]
pub struct InputFlags {
    #[command(flatten)]
    pub variables: Variables,
    /// Run as if it were this date or time. Without an offset, it is in the task's zone
    #[arg(long, env = "TALLYLINE_AT", value_name = "TIME", value_parser = time)]
    pub at: Option<Time>,
}

#[derive(Args)]
pub struct Actor {
    /// Who asks [default: the user's login name]
    #[arg(long, env = "TALLYLINE_BY", value_name = "NAME")]
    pub by: Option<String>,
}

impl Folder {
    pub fn options(&self, inputs: &Inputs) -> load::Options {
        load::Options { supplied_variables: inputs.variables.keys().cloned().collect(), ..self.environment.options() }
    }

    pub fn load(&self, inputs: &Inputs) -> Result<(Definitions, Validation), Error> {
        local::load(&self.path, &self.options(inputs))
    }

    pub(super) fn access(&self, session: &Session) -> Access {
        session.access(&self.data, local::data_root(&self.path, self.data.data_root.clone()))
    }
}

impl Environment {
    pub fn options(&self) -> load::Options {
        load::Options { environment: self.name.clone(), ..load::Options::default() }
    }
}

impl Filters {
    pub fn with_tasks(self, tasks: Vec<String>) -> Selection {
        Selection { tasks, tags: self.tags, owners: self.owners }
    }
}

impl Variables {
    pub fn inputs(&self) -> Inputs {
        Inputs { variables: self.given.iter().cloned().collect(), at: None }
    }
}

impl InputFlags {
    pub fn inputs(&self) -> Inputs {
        Inputs { at: self.at, ..self.variables.inputs() }
    }
}

/// A list of none would read as if there were none.
pub fn limit() -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..)
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write NAME=VALUE")
}

fn time(text: &str) -> Result<Time, &'static str> {
    parse_time(text).ok_or("write a date or time such as 2031-03-01 or 2031-03-01T06:00:00Z")
}
