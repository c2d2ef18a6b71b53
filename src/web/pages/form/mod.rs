//! The form for a new definition. Every button posts all answers and gets the whole page, so the controller keeps none.

mod ask;
mod fields;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use itertools::Itertools;
use maud::{Markup, html};

use self::ask::Panel;
use self::fields::Drawing;
use super::parts::run_badge;
use super::{Failure, Visitor, frame, run};
use crate::definition::form::{Answers, Form, KINDS, Known, Step};
use crate::definition::{Diagnostic, to_yaml};
use crate::forge::Opened;
use crate::operation::Error;
use crate::operation::form::Candidate;
use crate::outcome::Run;

pub const TITLE: &str = "New";
/// The name of every button. No field's path starts with `_`.
const ACTION: &str = "_do";
const MOST_ANSWERS: usize = 20_000;

/// What came of the button that was pressed.
enum Outcome {
    Incomplete,
    Tried(Box<(Candidate, Option<Run>)>),
    Offered(Box<Candidate>),
    Opened(Opened),
    Failed(Error),
}

pub async fn page(visitor: Visitor) -> Result<Response, Failure> {
    let owner = visitor.caller.forge_login.as_ref().unwrap_or(&visitor.caller.name);
    let answers = vec![("kind".to_owned(), KINDS[0].to_string()), ("owner".to_owned(), owner.clone())];
    respond(visitor, answers).await
}

/// On a task of its own, so that a browser that leaves can't cut a save in two.
pub async fn post(
    visitor: Visitor,
    axum::Form(posted): axum::Form<Vec<(String, String)>>,
) -> Result<Response, Failure> {
    let caller = visitor.caller.clone();
    tokio::spawn(respond(visitor, posted))
        .await
        .map_err(|error| Failure(caller.into(), Error::Environment(error.to_string())))?
}

async fn respond(visitor: Visitor, posted: Vec<(String, String)>) -> Result<Response, Failure> {
    let (site, caller) = (&visitor.app.site, &visitor.caller);
    let known = site.known(caller).await.map_err(|error| visitor.fail(error))?;
    if posted.len() > MOST_ANSWERS {
        return Err(visitor.fail(Error::Usage(format!("a form takes at most {MOST_ANSWERS} answers"))));
    }
    let (own, answers): (Vec<_>, Vec<_>) = posted.into_iter().partition(|(name, _)| name.starts_with('_'));
    let own: Answers = own.into_iter().collect();
    let action = own.get(ACTION).unwrap_or_default();
    let mut panel = Panel::of(own.clone());
    if action == "ask" {
        panel.ask(&visitor).await;
    }
    let (form, focus) = edit(answers.into_iter().collect(), action, &mut panel, &known);
    let outcome = conclude(&form, action, &visitor).await;
    if let (Some(Outcome::Offered(candidate)), "download") = (&outcome, action) {
        let disposition = format!("attachment; filename=\"{}.yaml\"", form.name());
        let headers = [(header::CONTENT_TYPE, "application/yaml"), (header::CONTENT_DISPOSITION, &disposition)];
        return Ok((headers, candidate.yaml.clone()).into_response());
    }
    let offers = site.offers(caller, &form).await;
    let drawing = Drawing { form: &form, offers: &offers, focus, marks_missing: outcome.is_some() };
    let panel = site.has_model().then(|| panel.draw(&known));
    Ok(frame(Some(caller), TITLE, false, body(&drawing, panel, outcome.as_ref(), site.has_forge())).into_response())
}

/// The form after a button that changes it, and the path of the field at which the person goes on.
fn edit(mut answers: Answers, action: &str, panel: &mut Panel, known: &Known) -> (Form, Option<String>) {
    let mut focus = None;
    if let Some(list) = action.strip_prefix("add:") {
        focus = Some(answers.add_item(list));
    } else if let Some(item) = action.strip_prefix("remove:") {
        answers.remove(item);
        focus = item.rsplit_once('.').map(|(list, _)| list.to_owned());
    } else if let Some(proposal) = panel.proposal.take_if(|_| action == "apply") {
        let owner = answers.get("owner").unwrap_or_default().to_owned();
        answers = Form::of_document(&proposal, known).answers;
        answers.set("owner", &owner);
        focus = Some("kind".to_owned());
    }
    let mut form = Form::new(answers, known);
    if action == "describe"
        && let Some(text) = form.field("description").and_then(|field| field.suggested.clone())
    {
        form.answers.set("description", &text);
        form = Form { typed_password: form.typed_password, ..Form::new(form.answers, known) };
    }
    (form, focus)
}

/// What comes of a button that tries or saves the form.
async fn conclude(form: &Form, action: &str, visitor: &Visitor) -> Option<Outcome> {
    let (site, caller) = (&visitor.app.site, &visitor.caller);
    let outcome = match action {
        "validate" | "save" | "download" if !form.faults().is_empty() => Ok(Outcome::Incomplete),
        "validate" => site.validate(caller, form).await.map(|tried| Outcome::Tried(tried.into())),
        "save" if site.has_forge() => site.save(caller, form).await.map(Outcome::Opened),
        "save" | "download" => site.file(caller, form).await.map(|file| Outcome::Offered(file.into())),
        _ => return None,
    };
    Some(outcome.unwrap_or_else(Outcome::Failed))
}

fn body(drawing: &Drawing, panel: Option<Markup>, outcome: Option<&Outcome>, has_forge: bool) -> Markup {
    let form = drawing.form;
    html! {
        link rel="stylesheet" href="/assets/form.css";
        script src="/assets/form.js" defer {}
        div.row {
            h1 { "New definition" }
            button #show-me .push type="button" hidden aria-keyshortcuts="H" { "Show me how" }
        }
        p.soft { "This writes one YAML file for Git. Nothing changes until that is merged." }
        form #definition method="post" action="/new" novalidate autocomplete="off" {
            div #steps {
                // Enter in a field presses a form's first button.
                button #update .unseen tabindex="-1" name=(ACTION) value="update" { "Update the form" }
                @if let Some(panel) = panel { (panel) }
                @for (index, step) in form.steps.iter().enumerate() {
                    (section(index + 1, step.title, step.help, &guidance(form, step), drawing.step(step)))
                }
                (last_step(form, outcome, has_forge))
                div #kept hidden { @for path in form.strays.keys() { input type="hidden" name=(path) value=[form.answers.get(path)]; } }
            }
            section #file .card aria-labelledby="file-title" {
                h2 #file-title .plain { @if form.name().is_empty() { "The file" } @else { (form.file()) } }
                pre tabindex="0" { (to_yaml(&form.document)) }
            }
        }
        div #busy role="status" {}
        div #tour .card role="region" aria-label="How to fill in the form" hidden {
            div aria-live="polite" { strong #tour-title {} p #tour-text {} }
            div.row {
                button #tour-back type="button" { "Back" }
                button #tour-next .primary type="button" { "Next" }
                button #tour-close .push type="button" { "Close" }
            }
        }
    }
}

fn section(number: usize, title: &str, help: &str, guidance: &str, content: Markup) -> Markup {
    let id = format!("step-{}", title.to_lowercase().replace(' ', "-"));
    html! {
        section.card.step id=(id) aria-labelledby={ (id) "-title" } data-title=(title) data-how={ (help) " " (guidance) } {
            h2.plain id={ (id) "-title" } { span.number aria-hidden="true" { (number) } (title) }
            p.soft { (help) }
            (content)
        }
    }
}

/// What "Show me how" adds to a step's own words.
fn guidance(form: &Form, step: &Step) -> String {
    let open = step.fields.iter().flat_map(|field| field.with_inner()).filter(|field| field.fault().is_some());
    match open.take(6).map(|field| form.title_of(field)).join(", ") {
        open if open.is_empty() => "Nothing more is needed here.".to_owned(),
        open => format!("Still to answer: {open}."),
    }
}

fn last_step(form: &Form, outcome: Option<&Outcome>, has_forge: bool) -> Markup {
    let saving = if has_forge {
        "Save opens a pull request."
    } else {
        "Save offers the file, since this controller has no forge."
    };
    let content = html! {
        div.row #buttons {
            noscript { button name=(ACTION) value="update" { "Show the fields for these answers" } }
            button #validate name=(ACTION) value="validate" data-busy="Trying it…" { "Validate" }
            @if !matches!(outcome, Some(Outcome::Opened(_))) {
                button #save .primary name=(ACTION) value="save" data-busy="Saving…" { "Save" }
            }
        }
        @if let Some(outcome) = outcome { div #outcome tabindex="-1" data-focus { (draw_outcome(form, outcome)) } }
    };
    let help = format!("Validate tries it without saving. {saving}");
    section(
        form.steps.len() + 1,
        "Try and save",
        &help,
        "To keep a task from running by itself, set its status to DRAFT.",
        content,
    )
}

fn draw_outcome(form: &Form, outcome: &Outcome) -> Markup {
    html! {
        @match outcome {
            Outcome::Incomplete => div.card.bad {
                h3 { "Some answers are missing or wrong" }
                ul { @for (field, fault) in form.faults() { li { a href={ "#" (fields::id(&field.path)) } { (form.title_of(field)) } ": " (fields::prose(fault)) } } }
            },
            Outcome::Tried(tried) => (draw_trial(&tried.0, tried.1.as_ref())),
            Outcome::Offered(candidate) => div.card.good {
                h3 { "The file is valid" }
                p { "Commit it to your repository as " code { (candidate.file) } "." }
                button #download .primary name=(ACTION) value="download" { "Download the file" }
            },
            Outcome::Opened(opened) => div.card.good {
                h3 { "Pull request " (opened.number) " is open" }
                p { "It is published once it is merged. " @if opened.page.starts_with("http") { a href=(opened.page) { "Go to the pull request" } } }
            },
            Outcome::Failed(Error::Invalid(validation)) => div.card.bad { h3 { "It is not valid" } (problems(&validation.diagnostics)) },
            Outcome::Failed(error) => div.card.bad { h3 { "That can't be done" } p { (fields::prose(&error.to_string())) } },
        }
    }
}

fn draw_trial(candidate: &Candidate, run: Option<&Run>) -> Markup {
    html! {
        @if !candidate.warnings.is_empty() { div.card.warn { (problems(&candidate.warnings)) } }
        @if let Some(run) = run {
            div.row.verdict { h3 { "It is valid. On today's data:" } (run_badge(run)) }
            @if let Some(message) = &run.result.message { p { (message) } }
            (run::results(run, None))
        } @else {
            div.card.good { h3 { "It is valid" } p { "No connection was tried: the controller connects only to Resources that are merged." } }
        }
    }
}

fn problems(diagnostics: &[Diagnostic]) -> Markup {
    html! {
        @for found in diagnostics.iter().take(20) {
            p { (fields::prose(&found.message)) " " span.soft { "(" (found.file) ", line " (found.line) ")" } }
            @if let Some(source) = &found.source { pre { (source.trim()) } }
        }
    }
}
