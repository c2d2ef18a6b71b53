//! A table's settings, checked and ready for use.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

use super::super::error::{FileError, Result};
use super::number::Mark;
use crate::definition::FileTable;

#[derive(Debug, Default)]
pub struct Settings {
    pub given: FileTable,
    pub delimiter: Option<u8>,
    pub decimal: Option<Mark>,
    /// Left out for UTF-8, so that a wrong byte is reported instead of being replaced.
    pub encoding: Option<&'static Encoding>,
}

impl Settings {
    pub fn new(given: FileTable) -> Result<Self> {
        let encoding = given.encoding.as_deref().map(|label| {
            let label_or_alias = if label.eq_ignore_ascii_case("latin-1") { "latin1" } else { label };
            Encoding::for_label_no_replacement(label_or_alias.as_bytes())
                .ok_or_else(|| FileError::Setting { key: "encoding", reason: format!("`{label}` is not known") })
        });
        Ok(Self {
            encoding: encoding.transpose()?.filter(|encoding| *encoding != UTF_8),
            delimiter: given.delimiter.as_ref().and_then(|delimiter| delimiter.bytes().next()),
            decimal: given.decimal.as_ref().map(|mark| if mark == "," { Mark::Comma } else { Mark::Point }),
            given,
        })
    }

    pub fn date_format(&self) -> Option<&str> {
        self.given.date_format.as_deref()
    }

    /// Whether a plain number might be a date, as under `%Y%m%d`.
    pub fn has_numeric_dates(&self) -> bool {
        self.date_format()
            .is_some_and(|format| !format.contains(['/', ' ', ':']) && format.matches(['.', '-']).count() < 2)
    }

    #[inline(always)]
    pub fn is_null(&self, cell: &str) -> bool {
        cell.is_empty() || !self.given.null_values.is_empty() && self.is_listed_as_null(cell)
    }

    fn is_listed_as_null(&self, cell: &str) -> bool {
        self.given.null_values.iter().any(|null| null == cell || null == cell.trim())
    }

    /// A number that its file stores as a number, spelt as the cells around it are read.
    pub fn spell_number<'a>(&self, plain: &'a str) -> Cow<'a, str> {
        if self.decimal == Some(Mark::Comma) { plain.replace('.', ",").into() } else { plain.into() }
    }
}
