//! What is done with a form's answers, in a folder or on a controller: look names up, validate, try and save.

mod catalog;
pub mod folder;
pub mod site;

use futures::FutureExt;
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

pub use self::catalog::{Catalog, Offer, Offers};
use super::agenda::Agenda;
use super::inputs::{Inputs, Selection};
use super::{Error, valid};
use crate::datastore::Access;
use crate::definition::form::Form;
use crate::definition::load::{self, Definitions, Files};
use crate::definition::{Definition, Diagnostic, Key, to_yaml};
use crate::outcome::Run;

/// A new definition that is valid among the others.
pub struct Candidate {
    pub file: String,
    pub yaml: String,
    pub definition: Definition,
    pub warnings: Vec<Diagnostic>,
    all: Definitions,
}

impl Candidate {
    /// `heading` goes above the document in its file.
    fn new(
        form: &Form,
        file: String,
        heading: &str,
        mut others: Files,
        options: &load::Options,
    ) -> Result<Self, Error> {
        let faults = form.faults();
        let Some(kind) = form.kind.filter(|_| faults.is_empty()) else {
            return Err(Error::Usage(
                faults.iter().map(|(field, fault)| format!("`{}`: {fault}", field.path)).join("; "),
            ));
        };
        let yaml = format!("{heading}{}", to_yaml(&form.document));
        others.contents.push((file.clone(), yaml.clone().into_bytes()));
        let mut loaded = load::load(others, options);
        loaded.diagnostics.retain(|diagnostic| diagnostic.is_error() || diagnostic.file == file);
        let (all, validation) = valid(loaded)?;
        let key = Key::new(kind.family(), form.name());
        let definition = all.iter().find(|definition| definition.key() == key).cloned();
        let definition = definition.ok_or_else(|| Error::Usage(format!("{file} would not be read as a definition")))?;
        Ok(Self { file, yaml, definition, warnings: validation.diagnostics, all })
    }

    /// Runs a task once, after those whose exports it reads. Nothing is recorded.
    async fn run(&self, inputs: &Inputs, access: Access, cancel: &CancellationToken) -> Result<Option<Run>, Error> {
        let Some(task) = self.definition.as_task() else { return Ok(None) };
        let selection = Selection { tasks: vec![task.name().to_owned()], ..Selection::default() };
        // Unboxed, the future is nested too deeply for the compiler to see that a page's handler may send it.
        let runs =
            Agenda::new(&self.all, &selection, inputs)?.into_trial().run(access, None, cancel, || {}).boxed().await?;
        Ok(runs.into_iter().find(|run| run.task == task.name()))
    }
}
