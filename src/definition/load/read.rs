//! From bytes to our documents, as they were written.

use rayon::prelude::*;

use super::limits::{Budget, Excess};
use super::node::{Node, Position};
use super::text::{Report, Text};
use super::{recognize, yaml};
use crate::definition::{Diagnostic, Kind, Severity};

pub struct Read {
    pub texts: Vec<Text>,
    pub written: Vec<Written>,
    /// Whether every file parsed to its end. If not, a name that seems unknown may be defined past the error.
    pub is_complete: bool,
}

#[derive(Clone)]
pub struct Written {
    pub kind: Kind,
    pub root: Node,
    pub start: Position,
}

pub fn all(
    contents: Vec<(String, Vec<u8>)>,
    budget: &Budget,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<Read, Excess> {
    let (texts, undecodable): (Vec<Text>, Vec<_>) =
        contents.into_par_iter().map(|(path, bytes)| decode(path, &bytes)).unzip();
    diagnostics.extend(undecodable.into_iter().flatten());
    let files: Vec<_> = (0..texts.len()).into_par_iter().map(|file| one_file(&texts, file, budget)).collect();
    budget.check()?;
    let mut read = Read { texts, written: Vec::new(), is_complete: true };
    for (written, found, has_parsed) in files {
        read.written.extend(written);
        read.is_complete &= has_parsed;
        diagnostics.extend(found);
    }
    Ok(read)
}

fn decode(path: String, bytes: &[u8]) -> (Text, Option<Diagnostic>) {
    let (content, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    let text = Text::new(path, content.into_owned());
    let offset = had_errors.then(|| text.content.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
    let diagnostic =
        offset.map(|offset| text.diagnostic(Severity::Error, offset, "this is not UTF-8: save the file as UTF-8"));
    (text, diagnostic)
}

/// Our documents in one file, what is wrong with them, and whether the file parsed to its end.
fn one_file(texts: &[Text], file: usize, budget: &Budget) -> (Vec<Written>, Vec<Diagnostic>, bool) {
    let (documents, syntax_error) = yaml::parse(&texts[file].content, file, budget);
    let mut report = Report { texts, start: Position { file, offset: 0 }, diagnostics: Vec::new() };
    if let Some(error) = &syntax_error {
        let is_ours = texts[file].content.contains("tallyline");
        let aside = if is_ours { "" } else { "; if this is another tool's file, list it in .tallylineignore" };
        report.error(Some(Position { file, offset: error.offset }), format!("{}{aside}", error.message));
    }
    let mut written = Vec::new();
    for yaml::Document { root, faults } in documents {
        report.start = root.at.unwrap_or(report.start);
        if let Some(kind) = recognize::kind_of(&root, &mut report) {
            faults.into_iter().for_each(|(at, message)| report.error(at, message));
            written.push(Written { kind, root, start: report.start });
        }
    }
    (written, report.diagnostics, syntax_error.is_none())
}

/// One YAML value, read as it would be in a file.
pub fn read_value(text: &str) -> Result<serde_json::Value, String> {
    match yaml::parse(text, 0, &Budget::default()) {
        (_, Some(error)) => Err(error.message),
        (documents, None) => match &documents[..] {
            [only] => only.faults.first().map_or_else(|| Ok(only.root.to_json()), |(_, fault)| Err(fault.clone())),
            _ => Err("this takes one YAML value".to_owned()),
        },
    }
}
