//! `schema`.

use std::path::PathBuf;

use clap::Args;

use super::flags::Folder;
use super::output::{Output, print, print_aside};
use super::{Exit, Session, on_signal};
use crate::definition::schema::{add_names, for_editors};
use crate::operation::inputs::Inputs;
use crate::operation::{Error, names, starter};
use crate::report::diagnostics;

#[derive(Args)]
pub struct SchemaFlags {
    /// Add the names of the Resources, Templates, Notifiers and tables in PATH, for an editor to offer
    #[arg(long, conflicts_with = "output")]
    live: bool,
    /// Print the schema of `--format json` output instead
    #[arg(long)]
    output: bool,
    /// Write it to this file, which stays as it is if the definitions are invalid
    #[arg(long, value_name = "FILE")]
    to: Option<PathBuf>,
    #[command(flatten)]
    folder: Folder,
}

pub async fn schema(flags: SchemaFlags, session: &Session) -> Result<Exit, Error> {
    let mut schema = if flags.output { Output::schema() } else { for_editors() };
    let mut exit = Exit::Fine;
    if flags.live {
        let (definitions, _) = flags.folder.load(&Inputs::default())?;
        let (names, faults) = names::gather(&definitions, flags.folder.access(session), &on_signal()?).await?;
        add_names(&mut schema, &names);
        for fault in faults {
            print_aside(&diagnostics::error(&fault));
            exit = Exit::Fault;
        }
    }
    let text = format!("{schema:#}\n");
    match flags.to {
        Some(file) => starter::write(&file, &text)?,
        None => print(&text),
    }
    Ok(exit)
}
