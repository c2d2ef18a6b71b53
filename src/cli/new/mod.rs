//! `new`. The comments on the flags are the help text.

mod guide;
mod terminal;

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use self::guide::Guide;
use super::flags::{Data, Environment, Variables, assignment};
use super::output::{Output, print_aside};
use super::progress::Progress;
use super::{Exit, Session, on_signal};
use crate::definition::form::{Answers, Form, TypedPassword};
use crate::operation::form::Candidate;
use crate::operation::form::folder::{Folder, Tried};
use crate::operation::inputs::Inputs;
use crate::operation::{Error, local};
use crate::report::style::{GREEN, RED, YELLOW, inert, paint};
use crate::report::{self, diagnostics};
use crate::words::count;

const EXAMPLES: &str = "\
Examples:
  tallyline new
  tallyline new Resource shop --set type=postgres --set 'url=${secret.SHOP_URL}' --yes
  tallyline new TableCheck --resource shop --table orders --check '{type: NOT_NULL, column: id}' --draft --yes";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct New {
    /// TableCheck, DataCheck, AggregationComparison, Checklist or Resource
    kind: Option<String>,
    /// What it is known by [default: after its table]
    name: Option<String>,
    /// The Resource that the task reads
    #[arg(long, value_name = "NAME")]
    resource: Option<String>,
    /// The table that the task reads
    #[arg(long)]
    table: Option<String>,
    /// The Template whose properties the task takes
    #[arg(long, value_name = "NAME")]
    template: Option<String>,
    /// Add a check, as in '{type: NOT_NULL, column: id}'
    #[arg(long = "check", value_name = "YAML")]
    checks: Vec<String>,
    /// Five cron fields, or an interval such as 'every 5m'
    #[arg(long)]
    schedule: Option<String>,
    /// In Markdown [default: suggested from the checks]
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Who answers for it [default: Git's user.name]
    #[arg(long)]
    owner: Option<String>,
    /// Save the task as a DRAFT
    #[arg(long)]
    draft: bool,
    /// Answer any question, by its path in `metadata` or `spec`, as in checks.0.level=WARN
    #[arg(long = "set", value_name = "PATH=ANSWER", value_parser = assignment)]
    answers: Vec<(String, String)>,
    /// Ask nothing, and take what is suggested. So it is without a terminal too
    #[arg(long, short)]
    yes: bool,
    /// Validate the definition, but don't try it on the data
    #[arg(long)]
    no_run: bool,
    #[command(flatten)]
    variables: Variables,
    /// The folder of definitions
    #[arg(long, env = "TALLYLINE_PATH", default_value = ".")]
    path: PathBuf,
    /// The new file, from that folder [default: checks/NAME.yaml, or NAME.yaml for a Resource]
    #[arg(long)]
    file: Option<PathBuf>,
    #[command(flatten)]
    environment: Environment,
    #[command(flatten)]
    pub data: Data,
}

/// The answers so far, and the folder that they are for.
struct Work {
    folder: Folder,
    answers: Answers,
    /// With the `url` that took its place.
    typed: Option<(TypedPassword, String)>,
    inputs: Inputs,
    runs: bool,
    cancel: CancellationToken,
}

pub async fn new(flags: New, session: &Session) -> Result<Exit, Error> {
    let options = flags.environment.options();
    let root = local::data_root(&flags.path, flags.data.data_root.clone());
    let folder = Folder::open(&flags.path, flags.file.clone(), options, session.access(&flags.data, root))?;
    let (answers, inputs) = (flags.to_answers(&folder), flags.variables.inputs());
    let mut work = Work { folder, answers, typed: None, inputs, runs: !flags.no_run, cancel: on_signal()? };
    let is_guided = !flags.yes && std::io::stdin().is_terminal();
    let saved = if is_guided { Guide::run(&mut work).await? } else { Some(work.without_questions().await?) };
    let Some((candidate, tried)) = saved else { return Ok(Exit::Interrupted) };

    let run = if let Some(Tried::Task(run)) = &tried { Some(&**run) } else { None };
    let (file, definition) = (&candidate.file, &candidate.definition);
    Output::New { file, kind: definition.kind(), name: &definition.metadata().name, run }.print(session.format, || {
        let next = if definition.as_task().is_some() {
            "Commit it to publish it."
        } else {
            "`tallyline new` again adds checks on it."
        };
        format!("Saved {}. {next}\n", inert(file))
    });
    Ok(Exit::Fine)
}

impl New {
    fn to_answers(&self, folder: &Folder) -> Answers {
        let named = [
            ("kind", &self.kind),
            ("name", &self.name),
            ("template", &self.template),
            ("schedule", &self.schedule),
            ("description", &self.description),
            ("owner", &self.owner),
            ("status", &self.draft.then(|| "DRAFT".to_owned())),
        ];
        let named = named.into_iter().filter_map(|(path, text)| Some((path.to_owned(), text.clone()?)));
        let mut answers: Answers = named.chain(self.answers.iter().cloned()).collect();
        // Each of these goes to the first question of its name, which in a comparison is the target's.
        let form = Form::new(answers.clone(), &folder.known);
        let path_of = |keys: &[&str]| {
            let paths = form.fields().into_iter().map(|field| &*field.path);
            paths
                .into_iter()
                .find(|path| keys.iter().any(|key| path.rsplit('.').next() == Some(key)))
                .unwrap_or(keys[0])
                .to_owned()
        };
        self.resource.iter().for_each(|name| answers.set(&path_of(&["resourceId"]), name));
        self.table.iter().for_each(|name| answers.set(&path_of(&["table"]), name));
        let list = path_of(&["checks", "extraChecks"]);
        let free =
            (0..).map(|index| format!("{list}.{index}")).filter(|path| self.answers.iter().all(|it| it.0 != *path));
        free.zip(&self.checks).for_each(|(path, check)| answers.set(&path, check));
        answers
    }
}

impl Work {
    fn form(&mut self) -> Form {
        let form = Form::new(self.answers.clone(), &self.folder.known);
        self.answers = form.answers.clone();
        if let Some((typed, url)) = form.typed_password.clone().zip(form.answers.get("url")) {
            let said = format!(
                "The password is not saved: the file names a secret in its place. Set TALLYLINE_SECRET_{} to it, \
                 without percent-encoding, wherever checks run.",
                typed.secret
            );
            print_aside(&format!("{}\n", paint(YELLOW, said)));
            self.typed = Some((typed, url.to_owned()));
        }
        form
    }

    fn suggested(&self, form: &Form, path: &str) -> Option<String> {
        if path == "owner" { self.folder.owner() } else { form.field(path)?.suggested.clone() }
    }

    /// Shows what the data says.
    async fn try_out(&self, candidate: &Candidate) -> Result<Option<Tried>, Error> {
        print_aside(&diagnostics::list(&candidate.warnings));
        if !self.runs {
            return Ok(None);
        }
        let typed = self.typed.as_ref().filter(|(_, url)| self.answers.get("url") == Some(url));
        let progress = Progress::start("Trying it", None);
        let tried = self.folder.try_out(candidate, typed.map(|(typed, _)| typed), &self.inputs, &self.cancel).await?;
        drop(progress);
        print_aside(&match &tried {
            Some(Tried::Task(run)) => report::run::details(run),
            Some(Tried::Resource(Ok(tables))) => {
                paint(GREEN, format!("Connected: {}", count(tables.len(), "table"))) + "\n"
            }
            Some(Tried::Resource(Err(reason))) => paint(RED, reason) + "\n",
            None => String::new(),
        });
        Ok(tried)
    }

    fn save(&self, candidate: &Candidate) -> Result<(), Error> {
        if !self.folder.save(candidate)? {
            let said = format!("{} will not be read: it is hidden, or .tallylineignore names it", candidate.file);
            print_aside(&format!("{}\n", paint(YELLOW, said)));
        }
        Ok(())
    }

    /// A check that finds something is saved, since it may be right. One that can't execute is not.
    async fn without_questions(&mut self) -> Result<(Candidate, Option<Tried>), Error> {
        let unanswered: Vec<_> =
            ["name", "description", "owner"].into_iter().filter(|it| !self.answers.paths().contains(it)).collect();
        let given = self.form();
        for path in unanswered {
            self.suggested(&given, path).into_iter().for_each(|text| self.answers.set(path, &text));
        }
        let form = self.form();
        // An answer with a password is not kept, so only the first form knows of it.
        let refused = given.faults().into_iter().filter(|(field, _)| field.problem.is_some());
        let faults =
            refused.chain(form.faults()).map(|(field, fault)| (&field.path, fault)).unique_by(|(path, _)| *path);
        let strays = form.strays.iter().filter(|_| form.kind.is_some()).map(|(path, reason)| (path, reason.as_str()));
        let wrong = strays.chain(faults).map(|(path, reason)| format!("`{path}`: {reason}")).join("; ");
        if !wrong.is_empty() {
            return Err(Error::Usage(format!(
                "{wrong}. Answer with `--set PATH=ANSWER`, or in a terminal without `--yes`"
            )));
        }
        let candidate = self.folder.validate(&form)?;
        let tried = self.try_out(&candidate).await?;
        if tried.as_ref().is_some_and(Tried::is_fault) {
            return Err(Error::Environment(
                "it did not execute, so nothing was saved: `--no-run` saves it untried".to_owned(),
            ));
        }
        self.save(&candidate).map(|()| (candidate, tried))
    }
}
