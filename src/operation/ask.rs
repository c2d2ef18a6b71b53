//! `suggest --ask`: a language model drafts a task, and mends it until it is valid.

use serde_json::Value as Json;
use tokio_util::sync::CancellationToken;

use super::agenda::Agenda;
use super::inputs::{Inputs, Selection};
use super::local::try_live;
use super::suggest::{Subject, Survey};
use super::{Error, valid};
use crate::datastore::{Access, Typed};
use crate::definition::load::{self, Files};
use crate::definition::{Definition, Diagnostic, to_yaml};
use crate::llm::{Message, Model, Reply};
use crate::suggest::ask::{self, Answer};

const MOST_REPAIRS: u32 = 2;
const LONGEST_QUESTION: usize = 4_000;
const MOST_TABLES: usize = 200;
/// In bytes.
const LARGEST_CATALOG: usize = 60_000;
const MOST_FAULTS: usize = 10;

/// A `DRAFT` task that is valid, and whose queries the datastore has planned. It has not been run.
#[derive(Debug, Clone)]
pub struct Proposal {
    pub document: Json,
    /// The document, after a comment on where it came from.
    pub yaml: String,
}

/// What is wrong with an answer.
struct Fault {
    for_person: String,
    for_model: String,
}

/// The model that the environment sets up, if any.
pub fn model() -> Result<Option<Model>, Error> {
    Model::from_environment().map_err(|error| Error::Usage(error.to_string()))
}

pub async fn propose(
    model: &Model,
    question: &str,
    subject: &Subject,
    access: Access,
    cancel: &CancellationToken,
) -> Result<Proposal, Error> {
    let question = question.trim();
    if question.is_empty() || question.chars().count() > LONGEST_QUESTION {
        return Err(Error::Usage(format!("say what must be true of the data, in 1 to {LONGEST_QUESTION} characters")));
    }
    let catalog = catalog(subject, &access, cancel).await?;
    let mut messages = vec![
        Message::System(ask::instructions()),
        Message::User(ask::question(subject.resource.spec.engine, &catalog, question)),
    ];
    let mut faults = Vec::new();
    for _ in 0..=MOST_REPAIRS {
        let reply = cancel.run_until_cancelled(model.reply(&messages, &ask::SCHEMA)).await.ok_or(Error::Interrupted)?;
        let reply = reply.map_err(|error| Error::Environment(error.to_string()))?;
        faults = match judge(&reply, subject, &access, cancel).await? {
            Ok(document) => {
                let note = "# Written by a language model. It is valid, but has not been run: read it before you do.";
                return Ok(Proposal { yaml: format!("{note}\n{}", to_yaml(&document)), document });
            }
            Err(faults) => faults,
        };
        faults.truncate(MOST_FAULTS);
        let told: Vec<String> = faults.iter().map(|fault| fault.for_model.clone()).collect();
        tracing::debug!("the model's answer is not valid: {}", told.join("; "));
        // An answer that filled the model's context would leave no room for the next.
        let said =
            if reply.is_cut_short || reply.text.is_empty() { "(no whole answer)".to_owned() } else { reply.text };
        messages.extend([Message::Assistant(said), Message::User(ask::repair(&told))]);
    }
    let faults: Vec<String> = faults.into_iter().map(|fault| fault.for_person).collect();
    Err(Error::Environment(format!(
        "the model wrote no valid task in {} tries: reword the question, or use a stronger model. Its last had: {}",
        MOST_REPAIRS + 1,
        faults.join("; ")
    )))
}

async fn catalog(subject: &Subject, access: &Access, cancel: &CancellationToken) -> Result<String, Error> {
    let too_many = |limit| Error::Usage(format!("a model is told of at most {limit}: name the tables that matter"));
    let mut survey = Survey::open(subject, Access { typed: Typed::ByTheStart, ..access.clone() }, cancel).await?;
    if survey.chosen.len() > MOST_TABLES {
        return Err(too_many(format!("{MOST_TABLES} tables")));
    }
    let tables = survey.describe().await;
    survey.close().await;
    let catalog = ask::catalog(&tables?);
    if catalog.len() > LARGEST_CATALOG {
        return Err(too_many(format!("{} kB of names and types", LARGEST_CATALOG / 1000)));
    }
    Ok(catalog)
}

/// The valid document in a reply, or its faults.
async fn judge(
    reply: &Reply,
    subject: &Subject,
    access: &Access,
    cancel: &CancellationToken,
) -> Result<Result<Json, Vec<Fault>>, Error> {
    let plain = |message: String| Ok(Err(vec![Fault { for_person: message.clone(), for_model: message }]));
    let document = match ask::read(&reply.text, subject.resource.name(), &subject.taken) {
        Ok(Answer::Draft(document)) => document,
        Ok(Answer::Impossible(reason)) => {
            return Err(Error::Usage(format!("the model found no way to check that on these tables: {reason}")));
        }
        Err(_) if reply.is_cut_short => return plain("the answer was too long, and was cut short".to_owned()),
        Err(message) => return plain(message),
    };
    let resource = Definition::Resource(subject.resource.clone()).content().json;
    let resource = to_yaml(&serde_json::from_str(&resource).unwrap_or_default());
    let contents = [("proposal.yaml", to_yaml(&document)), ("resource.yaml", resource)];
    let contents = contents.map(|(name, text)| (name.to_owned(), text.into_bytes())).into();
    let (definitions, validation) = match valid(load::load(Files { contents, ..Files::default() }, &Default::default()))
    {
        Err(Error::Invalid(found)) => return Ok(Err(faults(&found.diagnostics, str::to_owned))),
        other => other?,
    };
    let inputs = Inputs::default();
    if Agenda::new(&definitions, &Selection::default(), &inputs).is_err() {
        return plain("a `${variable}` has no value: write the value itself".to_owned());
    }
    match try_live(&definitions, validation, &inputs, true, access.clone(), cancel).await {
        Err(Error::Invalid(found)) => Ok(Err(faults(&found.diagnostics, |said| ask::without_data(said, &reply.text)))),
        other => other.map(|_| Ok(document)),
    }
}

fn faults(diagnostics: &[Diagnostic], for_model: impl Fn(&str) -> String) -> Vec<Fault> {
    let fault = |diagnostic: &Diagnostic| {
        let source = diagnostic.source.as_ref().filter(|_| diagnostic.file == "proposal.yaml");
        let place = source.map(|line| format!(" (at: {})", line.trim())).unwrap_or_default();
        Fault { for_person: diagnostic.message.clone() + &place, for_model: for_model(&diagnostic.message) + &place }
    };
    diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).map(fault).collect()
}
