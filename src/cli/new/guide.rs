//! Leads a person through the form: the questions in turn, then the outcome, then saving or changing.

use std::collections::BTreeSet;

use super::Work;
use super::terminal::{Terminal, complain};
use crate::cli::output::print_aside;
use crate::definition::form::{Field, Form, Input, Step};
use crate::operation::Error;
use crate::operation::form::folder::{Tried, Unfinished};
use crate::operation::form::{Candidate, Offer};
use crate::outcome::Verdict;
use crate::report::diagnostics;
use crate::report::style::{BOLD, DIM, PLAIN, YELLOW, clipped, paint};

const KEYS: &str =
    "Enter takes what is in brackets, `-` leaves it out, and `<` goes back. Ctrl-C stops, and keeps your answers.";

pub struct Guide<'a> {
    work: &'a mut Work,
    terminal: Terminal,
    unfinished: Unfinished,
    /// The questions that need not be asked again. That after a list's last item bears the list's path.
    done: BTreeSet<String>,
    /// The questions that were asked, each with the item that it added.
    trail: Vec<(String, Option<String>)>,
    /// The question that comes next, out of turn.
    wanted: Option<String>,
    step: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
enum Next {
    /// With this answer to `status`, if the form asks for one.
    Save(Option<&'static str>),
    Change,
    Retry,
    Stop,
}

type Saved = (Candidate, Option<Tried>);

fn offer(name: impl Into<String>, note: impl Into<String>) -> Offer {
    Offer { name: name.into(), note: note.into() }
}

impl<'a> Guide<'a> {
    /// Returns what was saved, unless the person stopped.
    pub async fn run(work: &'a mut Work) -> Result<Option<Saved>, Error> {
        let (terminal, unfinished) = (Terminal::open(work.cancel.clone()), work.folder.start_unfinished());
        let (done, trail, wanted, step) = Default::default();
        let mut guide = Self { work, terminal, unfinished, done, trail, wanted, step };
        let ended = guide.lead().await;
        if ended.is_ok() {
            guide.unfinished.discard();
        } else if guide.unfinished.exists() {
            print_aside("\nNo file was saved. Your answers are kept: `tallyline new` goes on from here.\n");
        }
        if let Err(Error::Interrupted) = ended { Ok(None) } else { ended.map(Some) }
    }

    async fn lead(&mut self) -> Result<Saved, Error> {
        print_aside(&format!("{}\n", paint(DIM, KEYS)));
        let is_resumed = self.work.answers.paths().next().is_none() && self.resume().await?;
        if self.work.folder.resources().is_empty() && self.work.answers.get("kind").is_none() {
            print_aside("There is no Resource here yet, and checks need one, so that comes first.\n");
            self.work.answers.set("kind", "Resource");
        }
        let form = self.work.form();
        let is_answered = |field: &&Field| field.with_inner().iter().any(|it| form.answers.get(&it.path).is_some());
        let answered = form.fields().into_iter().filter(is_answered).filter(|it| it.takes_text() || !is_resumed);
        self.done.extend(answered.map(|field| field.path.clone()).chain(["status".to_owned()]));
        // What was passed over on the way to the last answer has had its turn.
        let main: Vec<&Field> = form.fields().into_iter().filter(|field| is_resumed && field.is_main).collect();
        let last = main.iter().rposition(|field| form.answers.get(&field.path).is_some() && field.path != "status");
        self.done.extend(main[..last.unwrap_or(0)].iter().map(|field| field.path.clone()));

        let mut can_keep = true;
        loop {
            let form = self.work.form();
            if can_keep
                && form.answers.paths().any(|path| path != "kind")
                && let Err(error) = self.unfinished.keep(&form.answers)
            {
                complain(&format!("The answers can't be kept on disk until they are saved: {error}"));
                can_keep = false;
            }
            match self.next_question(&form) {
                Some((step, field)) => self.ask(&form, step, field).await?,
                None if let Some(saved) = self.review(&form).await? => return Ok(saved),
                None => {}
            }
        }
    }

    /// Offers what an earlier session left, and says whether one was taken up.
    async fn resume(&mut self) -> Result<bool, Error> {
        let mut earlier = self.work.folder.unfinished();
        while !earlier.is_empty() {
            let go_on = earlier.iter().map(|(_, answers)| {
                let said = ["kind", "name", "table"].into_iter().filter_map(|path| answers.get(path));
                offer("Go on with", said.collect::<Vec<_>>().join(" "))
            });
            let others =
                [offer("Start another", "and keep what is unfinished"), offer("Discard", "what is unfinished")];
            match self.terminal.menu("You have unfinished answers", &go_on.chain(others).collect::<Vec<_>>(), 0).await?
            {
                Some(index) if index < earlier.len() => {
                    (self.unfinished, self.work.answers) = earlier.swap_remove(index);
                    return Ok(true);
                }
                Some(index) if index == earlier.len() => break,
                Some(_) => earlier.drain(..).for_each(|(unfinished, _)| unfinished.discard()),
                None => {}
            }
        }
        Ok(false)
    }

    fn next_question<'f>(&mut self, form: &'f Form) -> Option<(&'f Step, &'f Field)> {
        fn first<'f>(fields: &'f [Field], is_main: bool, is_due: &impl Fn(&Field, bool) -> bool) -> Option<&'f Field> {
            fields.iter().find_map(|field| {
                let is_main = is_main && field.is_main;
                first(field.inner(), is_main, is_due).or(Some(field).filter(|field| is_due(field, is_main)))
            })
        }
        let wanted = self.wanted.take().filter(|path| form.field(path).is_some());
        let is_due = |field: &Field, is_main: bool| match (&wanted, &field.input) {
            (Some(wanted), _) => field.path == *wanted,
            (None, Input::Group(_) | Input::List { can_add: false, .. }) => false,
            _ => field.fault().is_some() || (is_main && !self.done.contains(&field.path)),
        };
        form.steps.iter().find_map(|step| Some((step, first(&step.fields, true, &is_due)?)))
    }

    async fn ask(&mut self, form: &Form, step: &Step, field: &Field) -> Result<(), Error> {
        if std::mem::replace(&mut self.step, step.title) != step.title {
            print_aside(&format!("\n{}\n{}\n", paint(BOLD.underline(), step.title), step.help));
        }
        let mut added = None;
        let is_answered = if let Input::List { noun, items, .. } = &field.input {
            let question = format!("Add {} {noun}?", if items.is_empty() { "a" } else { "another" });
            let agrees = self.terminal.agrees(&question).await?;
            added = (agrees == Some(true)).then(|| self.work.answers.add_item(&field.path));
            agrees.is_some()
        } else {
            let answer = self.answer(form, field).await?;
            answer.map(|answer| self.work.answers.set(&field.path, &answer)).is_some()
        };
        if !is_answered {
            self.go_back();
            return Ok(());
        } else if added.is_none() {
            self.done.insert(field.path.clone());
        }
        if self.trail.last().is_none_or(|(last, _)| *last != field.path) {
            self.trail.push((field.path.clone(), added));
        }
        Ok(())
    }

    async fn answer(&mut self, form: &Form, field: &Field) -> Result<Option<String>, Error> {
        field.problem.iter().for_each(|problem| complain(problem));
        let names = match &field.input {
            Input::Names { lookup, .. } => self.work.folder.offers(lookup, &self.work.cancel).await,
            Input::Choice(choices) if choices.is_empty() && field.is_required => {
                return Err(Error::Usage(format!("there is no {} to choose from: define one first", field.label)));
            }
            _ => Ok([].into()),
        };
        let names =
            names.inspect_err(|reason| complain(&format!("No names can be offered: {reason}"))).unwrap_or_default();
        let current = Some(field.text.clone()).filter(|text| !text.is_empty() && field.problem.is_none());
        let kept = current.or_else(|| self.work.suggested(form, &field.path));
        self.terminal.ask(field, &form.title_of(field), kept.as_deref(), &names).await
    }

    fn go_back(&mut self) {
        if let Some((path, added)) = self.trail.pop() {
            added.iter().for_each(|item| self.remove(item));
            self.done.remove(&path);
            self.wanted = Some(path);
        }
    }

    fn remove(&mut self, item: &str) {
        self.work.answers.remove(item);
        self.done.retain(|path| !path.starts_with(&format!("{item}.")));
    }

    /// Shows the file and what the data says of it, and does what the person then chooses.
    async fn review(&mut self, form: &Form) -> Result<Option<Saved>, Error> {
        self.step = "";
        print_aside(&format!("\n{}\n", paint(BOLD.underline(), "Try and save")));
        let candidate = survive(self.work.folder.validate(form))?;
        let mut tried = None;
        if let Some(candidate) = &candidate {
            let lines = candidate.yaml.lines().map(|line| format!("  {}\n", paint(PLAIN, line.replace('\t', " "))));
            print_aside(&format!("{}\n\n{}\n", paint(PLAIN, &candidate.file), lines.collect::<String>()));
            tried = survive(self.work.try_out(candidate).await)?.flatten();
        }
        for (path, reason) in &form.strays {
            print_aside(&format!("{}\n", paint(YELLOW, format!("The answer to `{path}` is left out: {reason}."))));
        }

        let saves = match form.field("status") {
            _ if candidate.is_none() => Vec::new(),
            None => vec![(Next::Save(None), offer("Save", ""))],
            Some(_) => vec![
                (Next::Save(Some("")), offer("Save as active", "once it is published, the controller runs it")),
                (Next::Save(Some("DRAFT")), offer("Save as a draft", "it runs only when someone asks")),
            ],
        };
        let has_findings = matches!(&tried, Some(Tried::Task(run)) if run.result.verdict != Some(Verdict::Passed));
        let usual = match () {
            () if tried.as_ref().map_or(self.work.runs, Tried::is_fault) => saves.len(),
            () if has_findings || form.answers.get("status") == Some("DRAFT") => saves.len().saturating_sub(1),
            () => 0,
        };
        let others = [
            (Next::Change, offer("Change", "an answer, a check, or one of the other options")),
            (Next::Retry, offer("Try again", "")),
            (Next::Stop, offer("Stop", "and keep the answers for later")),
        ];
        let (nexts, options): (Vec<Next>, Vec<Offer>) = saves.into_iter().chain(others).unzip();
        match self.terminal.menu("What now?", &options, usual).await?.map(|index| nexts[index]) {
            Some(Next::Save(status)) => {
                status.iter().for_each(|status| self.work.answers.set("status", status));
                let form = self.work.form();
                let saved = self.work.folder.validate(&form).and_then(|it| self.work.save(&it).map(|()| it));
                return Ok(survive(saved)?.map(|candidate| (candidate, tried)));
            }
            Some(Next::Change) => self.change(form).await?,
            Some(Next::Retry) => {}
            Some(Next::Stop) => return Err(Error::Interrupted),
            None => self.go_back(),
        }
        Ok(None)
    }

    async fn change(&mut self, form: &Form) -> Result<(), Error> {
        let is_item = |field: &Field| field.path.rsplit('.').next().is_some_and(|last| last.parse::<u32>().is_ok());
        let entry = |field: &'_ Field| match &field.input {
            Input::List { noun, can_add, .. } => can_add.then(|| offer(format!("Add a {noun}"), "")),
            Input::Group(_) => is_item(field).then(|| offer(format!("Remove {}", field.label.to_lowercase()), "")),
            _ => Some(offer(form.title_of(field), clipped(&field.text.replace('\n', " ")))),
        };
        let (fields, options): (Vec<&Field>, Vec<Offer>) =
            form.fields().into_iter().filter_map(|it| Some((it, entry(it)?))).unzip();
        let Some(index) = self.terminal.menu("Change", &options, usize::MAX).await? else { return Ok(()) };
        let Field { path, input, .. } = fields[index];
        match input {
            Input::List { .. } => drop(self.work.answers.add_item(path)),
            Input::Group(_) => self.remove(path),
            _ => self.wanted = Some(path.clone()),
        }
        // A description that was only suggested must not go on describing the old checks.
        if path != "description" && form.field("description").is_some_and(|it| it.suggested.as_ref() == Some(&it.text))
        {
            self.work.answers.remove("description");
            self.done.remove("description");
        }
        Ok(())
    }
}

/// Shows an error, so that the person can mend its cause and go on.
fn survive<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Ok(value) => return Ok(Some(value)),
        Err(Error::Interrupted) => return Err(Error::Interrupted),
        Err(Error::Invalid(validation)) => print_aside(&diagnostics::list(&validation.diagnostics)),
        Err(error) => print_aside(&diagnostics::error(&error)),
    }
    Ok(None)
}
