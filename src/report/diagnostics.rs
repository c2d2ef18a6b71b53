use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::style::{GREEN, RED, YELLOW, inert, paint};
use crate::definition::Diagnostic;
use crate::words::count;

/// Each diagnostic, with its line of source.
pub fn list(diagnostics: &[Diagnostic]) -> String {
    diagnostics.iter().map(|diagnostic| draw(diagnostic) + "\n\n").collect()
}

pub fn tally(definitions: usize, diagnostics: &[Diagnostic]) -> String {
    let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
    let definitions = count(definitions, "definition");
    let warnings = Some(diagnostics.len() - errors)
        .filter(|n| *n > 0)
        .map(|n| format!(", {}", count(n, "warning")))
        .unwrap_or_default();
    match errors {
        0 => paint(GREEN, format!("{definitions}, no errors{warnings}")) + "\n",
        _ => paint(RED, format!("{definitions}, {}{warnings}", count(errors, "error"))) + "\n",
    }
}

fn draw(diagnostic: &Diagnostic) -> String {
    let level = if diagnostic.is_error() { Level::ERROR } else { Level::WARNING };
    let (title, file) = (level.primary_title(inert(&diagnostic.message)), inert(&diagnostic.file));
    let start = diagnostic
        .source
        .as_ref()
        .and_then(|source| Some((source, source.char_indices().nth(diagnostic.column - 1)?.0)));
    let group = match start {
        Some((source, start)) => {
            let word = source[start..].find([':', ',', '}', ']']).unwrap_or(source.len() - start);
            let marked = AnnotationKind::Primary.span(start..start + word);
            title.element(Snippet::source(source).path(file).line_start(diagnostic.line).annotation(marked))
        }
        None if diagnostic.place().is_none() => Group::with_title(title),
        None => title.element(Origin::path(file).line(diagnostic.line).char_column(diagnostic.column)),
    };
    Renderer::styled().render(&[group])
}

/// An error that belongs to no file.
pub fn error(error: &impl std::fmt::Display) -> String {
    format!("{}: {}\n", paint(RED.bold(), "error"), inert(&error.to_string()))
}

pub fn warning(message: &str) -> String {
    format!("{}: {}\n", paint(YELLOW.bold(), "warning"), inert(message))
}
