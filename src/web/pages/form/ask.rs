//! The panel in which a language model is asked for a proposal. Only the person puts it into the form.

use maud::{Markup, html};
use serde_json::Value as Json;

use super::ACTION;
use super::fields::prose;
use crate::definition::form::{Answers, Known};
use crate::definition::to_yaml;
use crate::operation::Error;
use crate::web::pages::Visitor;

const RESOURCE: &str = "_resource";
const TABLES: &str = "_tables";
const QUESTION: &str = "_question";
const PROPOSAL: &str = "_proposal";

pub struct Panel {
    /// What the panel's own fields hold.
    typed: Answers,
    pub proposal: Option<Json>,
    error: Option<Error>,
    was_asked: bool,
}

impl Panel {
    pub fn of(typed: Answers) -> Self {
        let proposal = typed.get(PROPOSAL).and_then(|json| serde_json::from_str(json).ok());
        Self { typed, proposal, error: None, was_asked: false }
    }

    pub async fn ask(&mut self, visitor: &Visitor) {
        let [resource, tables, question] =
            [RESOURCE, TABLES, QUESTION].map(|name| self.typed.get(name).unwrap_or_default());
        let tables = tables.split(',').map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect();
        (self.proposal, self.error) = match visitor.app.site.ask(&visitor.caller, resource, tables, question).await {
            Ok(proposal) => (Some(proposal.document), None),
            Err(error) => (None, Some(error)),
        };
        self.was_asked = true;
    }

    pub fn draw(&self, known: &Known) -> Markup {
        let typed = |name| self.typed.get(name);
        html! {
            details #ask .card open[typed(QUESTION).is_some() || self.was_asked] {
                summary { "Say it in words, and let a language model propose a task" }
                div.fields {
                    div.field.whole {
                        label for="ask-question" { "What must be true" }
                        textarea #ask-question name=(QUESTION) rows="2" placeholder="e.g. order totals must match the line-item roll-up" { (typed(QUESTION).unwrap_or_default()) }
                        p.hint { "The model is sent this, and the names and types of tables and columns. It is never sent rows." }
                    }
                    div.field {
                        label for="ask-resource" { "On the Resource" }
                        select #ask-resource name=(RESOURCE) {
                            @for name in known.resources.keys() { option selected[typed(RESOURCE) == Some(name)] { (name) } }
                        }
                    }
                    div.field {
                        label for="ask-tables" { "Only these tables" span.soft { " optional" } }
                        input #ask-tables name=(TABLES) value=[typed(TABLES)] placeholder="e.g. orders, order_lines";
                    }
                }
                p { button #ask-now name=(ACTION) value="ask" data-busy="Asking the model…" { "Ask" } }
                @if let Some(error) = &self.error {
                    div #ask-error .card.bad tabindex="-1" data-focus { p { (prose(&error.to_string())) } }
                }
                @if let Some(proposal) = &self.proposal {
                    div #proposal .aside tabindex="-1" data-focus[self.was_asked] {
                        p { "The model proposes this. It is valid, but has not been run: read it first." }
                        pre { (to_yaml(proposal)) }
                        input type="hidden" name=(PROPOSAL) value=(proposal);
                        p.row { button #apply .primary name=(ACTION) value="apply" { "Apply to the form" } span.hint { "It replaces the answers below." } }
                    }
                }
            }
        }
    }
}
