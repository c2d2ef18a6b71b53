//! Colours and tables for the terminal. The output stream drops the colours where there is none.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use crate::outcome::Verdict;
use crate::words::shortened;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();

const WIDEST_CELL: usize = 48;

pub fn of_verdict(verdict: Option<Verdict>) -> Style {
    match verdict {
        Some(Verdict::Passed) => GREEN,
        Some(Verdict::Warned) => YELLOW,
        Some(Verdict::Failed | Verdict::Unknown) => RED,
        None => DIM,
    }
}

/// Users' text on one line, with nothing in it that a terminal would obey.
pub fn inert(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", inert(&text.to_string()))
}

/// Cuts data short for a table.
pub fn clipped(text: &str) -> String {
    shortened(text, WIDEST_CELL)
}

/// Aligned columns, each line after `indent`.
pub fn table(indent: &str, rows: impl IntoIterator<Item = Vec<(Style, String)>>) -> String {
    let rows: Vec<Vec<(Style, String)>> =
        rows.into_iter().map(|row| row.into_iter().map(|(style, text)| (style, inert(&text))).collect()).collect();
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|(_, text): &(_, String)| text.width()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..columns).map(width).collect();
    let line = |row: &Vec<(Style, String)>| {
        let cell = |((style, text), width): (&(Style, String), &usize)| match text.is_empty() {
            true => " ".repeat(*width),
            false => format!("{style}{text}{style:#}{}", " ".repeat(width - text.width())),
        };
        format!("{indent}{}", row.iter().zip(&widths).map(cell).join("  ")).trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A table under the names of its columns.
pub fn listing<const N: usize>(names: [&str; N], rows: impl IntoIterator<Item = Vec<(Style, String)>>) -> String {
    table("", [header(names)].into_iter().chain(rows))
}

pub fn header(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<(Style, String)> {
    names.into_iter().map(|name| (DIM, name.into())).collect()
}
