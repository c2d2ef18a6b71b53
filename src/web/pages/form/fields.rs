//! A form's fields as HTML. Ids follow from paths, so the script can tell which elements stay.

use std::collections::BTreeMap;

use itertools::Itertools;
use maud::{Markup, html};

use super::ACTION;
use crate::definition::form::{Choice, Field, Form, Input, Lookup, Step};
use crate::operation::form::Offers;
use crate::web::pages::markdown;

const MOST_OFFERED: usize = 2_000;
const MOST_NAMED: usize = 30;

pub struct Drawing<'a> {
    pub form: &'a Form,
    pub offers: &'a BTreeMap<Lookup, Offers>,
    /// The path of the field at which the person goes on, after a button has changed the form.
    pub focus: Option<String>,
    /// An answer that is not there yet is no mistake until someone asks for the outcome.
    pub marks_missing: bool,
}

pub fn id(path: &str) -> String {
    format!("f-{path}")
}

/// One of our own sentences, whose backticks mark code.
pub fn prose(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

impl Drawing<'_> {
    pub fn step(&self, step: &Step) -> Markup {
        self.fields(&step.fields, &step.title.to_lowercase())
    }

    fn fields(&self, fields: &[Field], owner: &str) -> Markup {
        let has_main = fields.iter().any(|field| field.is_main);
        let (main, more): (Vec<&Field>, Vec<&Field>) = fields.iter().partition(|field| field.is_main || !has_main);
        let is_used = |field: &&Field| field.with_inner().iter().any(|it| !it.text.is_empty() || it.fault().is_some());
        html! {
            div.fields id={ "main-" (owner) } { @for field in main { (self.field(field)) } }
            @if !more.is_empty() {
                details id={ "more-" (owner) } open[more.iter().any(is_used)] {
                    summary { "More options" }
                    div.fields { @for field in more { (self.field(field)) } }
                }
            }
        }
    }

    fn field(&self, field: &Field) -> Markup {
        let id = id(&field.path);
        match &field.input {
            Input::Choice(choices) if field.path == "kind" => html! {
                fieldset.kinds id=(id) data-focus[self.is_focused(field)] {
                    legend.unseen { (field.label) }
                    @for Choice { value, help } in choices {
                        label { input type="radio" name="kind" value=(value) aria-label=(value) checked[*value == field.text]; strong { (value) } span { (help) } }
                    }
                }
            },
            Input::Group(inner) => html! {
                fieldset id=(id) { legend { (field.label) } p.hint { (prose(&field.help)) } (self.fields(inner, &field.path)) }
            },
            Input::List { noun, items, can_add } => html! {
                div.list id=(id) {
                    @for item in items { (self.item(item, items.len() > 1 || !field.is_required)) }
                    @if *can_add {
                        div.row id={ (id) "-end" } {
                            button id={ (id) "-add" } name=(ACTION) value={ "add:" (field.path) } data-focus[self.is_focused(field)] { "Add a " (noun) }
                            @if *noun != "check" { span.hint { (prose(&field.help)) } }
                        }
                    }
                }
            },
            _ => self.question(field),
        }
    }

    fn is_focused(&self, field: &Field) -> bool {
        self.focus.as_ref() == Some(&field.path)
    }

    fn item(&self, item: &Field, can_go: bool) -> Markup {
        html! {
            fieldset.item id=(id(&item.path)) data-focus[self.is_focused(item)] {
                legend { (item.label) }
                input type="hidden" name=(item.path);
                (self.fields(item.inner(), &item.path))
                @if can_go {
                    button.remove.danger id={ (id(&item.path)) "-remove" } name=(ACTION) value={ "remove:" (item.path) }
                        aria-label={ "Remove " (item.label.to_lowercase()) } { "Remove" }
                }
            }
        }
    }

    fn question(&self, field: &Field) -> Markup {
        let id = id(&field.path);
        let fault = if self.marks_missing { field.fault() } else { field.problem.as_deref() };
        let is_long = matches!(field.input, Input::Code | Input::Markdown) || field.text.contains('\n');
        let offers = if let Input::Names { lookup, .. } = &field.input { self.offers.get(lookup) } else { None };
        let names = offers.and_then(|offers| offers.as_ref().ok());
        let (notes, list) = (format!("{id}-notes"), format!("{id}-names"));
        let (invalid, required) = (fault.map(|_| "true"), field.is_required.then_some("true"));
        let example = match names {
            Some(names) => names.first().map(|first| &first.name),
            None => field.suggested.as_ref().filter(|_| !is_long).or(field.example.as_ref()),
        };
        let example = example.map(|example| format!("e.g. {example}"));
        let placeholder = field.default.clone().or(example);
        html! {
            div.field.whole[is_long || field.path == "url"] id={ (id) "-field" } {
                label for=(id) { (field.label) @if !field.is_required && field.default.is_none() { span.soft { " optional" } } }
                @match &field.input {
                    Input::Choice(choices) => {
                        select id=(id) name=(field.path) aria-describedby=(notes) aria-invalid=[invalid] aria-required=[required] { (options(field, choices)) }
                    },
                    _ if is_long => {
                        textarea.value[matches!(field.input, Input::Code)] id=(id) name=(field.path) rows="4" placeholder=[placeholder]
                            spellcheck=(matches!(field.input, Input::Markdown)) aria-describedby=(notes) aria-invalid=[invalid] aria-required=[required] { (field.text) }
                    },
                    _ => {
                        input id=(id) name=(field.path) value=(field.text) placeholder=[placeholder] list=[names.map(|_| &list)]
                            spellcheck="false" autocapitalize="off" aria-describedby=(notes) aria-invalid=[invalid] aria-required=[required];
                    },
                }
                div id=(notes) {
                    @if let Some(fault) = fault { p.hint.wrong { (prose(fault)) } }
                    @if let Some(Err(reason)) = offers { p.hint.doubt { "No names can be offered: " (prose(reason)) } }
                    (self.notes(field, offers))
                }
                @if let Some(names) = names {
                    datalist id=(list) { @for offer in names.iter().take(MOST_OFFERED) { option value=(offer.name) { (offer.note) } } }
                }
                @if let Input::Markdown = field.input { (description(field)) }
            }
        }
    }

    fn notes(&self, field: &Field, offers: Option<&Offers>) -> Markup {
        let chosen = Some(&field.text).filter(|text| !text.is_empty()).or(field.default.as_ref());
        let meaning = match &field.input {
            Input::Choice(choices) if field.path.rsplit('.').next() != Some("resourceId") => {
                choices.iter().find(|choice| Some(&choice.value) == chosen && !choice.help.is_empty())
            }
            _ => None,
        };
        html! {
            @if let Some(typed) = self.form.typed_password.as_ref().filter(|_| field.path == "url") {
                p.hint.doubt {
                    "The password was taken out, and is kept nowhere. Set " code { "TALLYLINE_SECRET_" (typed.secret) } " to it on the controller."
                }
            }
            p.hint {
                (prose(meaning.map_or(&field.help, |choice| &choice.help)))
                @if let (Input::Names { takes_several: true, .. }, Some(Ok(names))) = (&field.input, offers) {
                    " Put commas between them: " (names.iter().take(MOST_NAMED).map(|offer| &offer.name).join(", "))
                    @if names.len() > MOST_NAMED { ", …" }
                }
            }
        }
    }
}

fn options(field: &Field, choices: &[Choice]) -> Markup {
    let is_offered = |value: &String| Some(value) != field.default.as_ref() || *value == field.text;
    let unknown = Some(&field.text).filter(|text| !text.is_empty() && !choices.iter().any(|it| it.value == **text));
    html! {
        @match &field.default {
            Some(default) => option value="" { (default) " (default)" },
            None if !field.is_required => option value="" { "None" },
            None if field.text.is_empty() => option value="" { "Choose…" },
            None => {},
        }
        @for value in choices.iter().map(|choice| &choice.value).filter(|value| is_offered(value)).chain(unknown) {
            option value=(value) selected[*value == field.text] { (value) }
        }
    }
}

fn description(field: &Field) -> Markup {
    html! {
        @if !field.text.is_empty() { div #preview .aside { span.hint { "Preview" } (markdown::render(&field.text)) } }
        @if let Some(suggested) = &field.suggested {
            div #suggestion .aside[*suggested != field.text] {
                @if *suggested != field.text { span.hint { "Suggested from the checks" } div { (markdown::render(suggested)) } }
                button #describe name=(ACTION) value="describe" { "Apply suggested description" }
            }
        }
    }
}
