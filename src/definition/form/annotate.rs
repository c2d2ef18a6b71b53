//! Adds what takes the whole document: the schema's objections, and suggestions.

use std::collections::BTreeMap;

use super::{Field, Form, Input, Known, describe, password};
use crate::definition::{Key, schema};

pub fn annotate(form: &mut Form, known: &Known, has_lost_url: bool) {
    fn visit(fields: &mut [Field], each: &mut impl FnMut(&mut Field)) {
        for field in fields {
            each(field);
            if let Input::Group(inner) | Input::List { items: inner, .. } = &mut field.input {
                visit(inner, each);
            }
        }
    }
    let Some(kind) = form.kind else { return };
    let violations = schema::violations(kind, &form.document);
    let objections: BTreeMap<String, String> = violations.into_iter().map(|it| (it.at, it.message)).collect();
    let is_taken = |name: &str| known.keys.contains(&Key::new(kind.family(), name));
    let is_whole = form.faults().iter().all(|(field, _)| !field.pointer.starts_with("/spec"));
    let (name, description) =
        (describe::name(form, is_taken), describe::description(&form.document).filter(|_| is_whole));
    let mut each = |field: &mut Field| {
        let inside = objections.range(format!("{}/", field.pointer)..format!("{}0", field.pointer)).next();
        let objection = objections.get(&field.pointer).or(inside.map(|(_, message)| message));
        if !field.text.is_empty() && !field.pointer.is_empty() && field.problem.is_none() {
            field.problem = objection.cloned();
        }
        match field.path.as_str() {
            "name" if is_taken(&field.text) => field.problem = Some(format!("the name `{}` is taken", field.text)),
            "name" => field.suggested.clone_from(&name),
            "description" => field.suggested.clone_from(&description),
            // Without an answer there is no review at all, so its default would mislead.
            "review.timeout" => field.example = field.default.take(),
            "url" if has_lost_url => field.problem = Some(password::REFUSAL.to_owned()),
            _ => {}
        }
    };
    form.steps.iter_mut().for_each(|step| visit(&mut step.fields, &mut each));
}
