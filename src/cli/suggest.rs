//! `suggest`: drafts go to standard output, and nothing is saved.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::flags::{Data, Environment, Folder};
use super::output::{Output, print_aside};
use super::progress::Progress;
use super::{Exit, Session, on_signal};
use crate::operation::inputs::Inputs;
use crate::operation::suggest::{self, Subject, Suggestions};
use crate::operation::{Error, ask};
use crate::report::diagnostics;
use crate::words::count;

const EXAMPLES: &str = "\
Examples:
  tallyline suggest shop > checks/suggested.yaml
  tallyline suggest shop orders customers
  tallyline suggest shop --ask \"order totals must match the line-item roll-up\"

--ask needs an OpenAI-compatible endpoint: set TALLYLINE_LLM_URL, TALLYLINE_LLM_MODEL and, if it has one,
TALLYLINE_LLM_KEY. It is sent the question and the names and types of tables and columns, never rows.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct SuggestFlags {
    /// The name of a Resource
    resource: String,
    /// Only these tables [default: all in the Resource's own schema or folder]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Have a language model write one task for this requirement, in place of profiling
    #[arg(long, value_name = "TEXT")]
    ask: Option<String>,
    /// The folder of definitions
    #[arg(long, env = "TALLYLINE_PATH", default_value = ".")]
    path: PathBuf,
    #[command(flatten)]
    environment: Environment,
    /// How long one query may take
    #[arg(long, default_value_t = 300, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
    #[command(flatten)]
    pub data: Data,
}

pub async fn suggest(flags: SuggestFlags, session: &Session) -> Result<Exit, Error> {
    let folder = Folder { path: flags.path, environment: flags.environment, data: flags.data };
    let (definitions, _) = folder.load(&Inputs::default())?;
    let tasks = definitions.tasks().map(|task| task.name());
    let subject = Subject::new(&flags.resource, flags.tables, definitions.resources(), tasks)?;
    let subject = Subject { timeout: Duration::from_secs(flags.timeout), ..subject };
    let (access, cancel) = (folder.access(session), on_signal()?);
    let found = match flags.ask {
        Some(question) => {
            let off = "`--ask` is off: set TALLYLINE_LLM_URL and TALLYLINE_LLM_MODEL to an OpenAI-compatible endpoint";
            let model = ask::model()?.ok_or_else(|| Error::Usage(off.to_owned()))?;
            let _progress = Progress::start("Asking the model", None);
            let proposal = ask::propose(&model, &question, &subject, access, &cancel).await?;
            Suggestions { yaml: proposal.yaml, drafts: vec![proposal.document], ..Suggestions::default() }
        }
        None => {
            let progress = Progress::start("Profiling", Some(0));
            suggest::suggest(&subject, access, &cancel, |done, all| progress.set_of(done, all)).await?
        }
    };
    Output::Suggestions(&found).print(session.format, || found.yaml.clone());
    for (table, reason) in &found.skipped {
        print_aside(&diagnostics::warning(&format!("`{table}` is left out: {reason}")));
    }
    print_aside(&format!(
        "Suggested {}. Save the output as a .yaml file here, and try it: tallyline run --tag suggested\n",
        count(found.drafts.len(), "draft")
    ));
    Ok(Exit::Fine)
}
