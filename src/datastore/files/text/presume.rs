//! Reads a table in one pass, under the types that its start shows, and fails if the rest proves any of them wrong.
//!
//! Only for a reader that takes every row before it trusts any, and that can start again on a surveyed table.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use super::super::dataset::{Block, Reader, WhyText};
use super::super::error::{FileError, Result};
use super::evidence::{Digits, Evidence, Witness};
use super::grid::{Grid, GridRow};
use super::infer::{Reading, Typing};
use super::number::MOST_SHORT_DIGITS;
use super::source::Source;
use super::{Member, TextTable};

pub(super) struct Presumed {
    table: TextTable,
    typing: Typing,
    why_text: Vec<Option<WhyText>>,
    /// For a column of numbers or dates whose usual cells can add nothing to this evidence.
    settled: Vec<Option<Evidence>>,
}

impl Reading {
    /// With room for any short number.
    pub(super) fn roomy(self) -> Self {
        match self {
            Self::Number(mark, Digits { whole, scale }) if scale <= MOST_SHORT_DIGITS => {
                Self::Number(mark, Digits { whole: whole.max(MOST_SHORT_DIGITS), scale })
            }
            other => other,
        }
    }
}

impl Presumed {
    pub fn new(table: TextTable, typing: Typing, start: Vec<Evidence>) -> Self {
        let has_format = table.members.iter().any(|member| member.source.settings.date_format().is_some());
        let why_text = typing.columns(&start).into_iter().map(|(_, why_text)| why_text).collect();
        let settled = start.into_iter().zip(&table.readings).map(|(evidence, reading)| match reading {
            _ if has_format => None,
            Reading::Number(mark, Digits { scale: 1.., .. }) if evidence.marks.only[*mark as usize].is_none() => None,
            Reading::Number(..) | Reading::Date(_) => Some(evidence),
            _ => None,
        });
        Self { settled: settled.collect(), table, typing, why_text }
    }

    /// The wanted columns of some rows, and what the rows show about each column.
    fn piece(
        &self,
        member: &Member,
        wanted: &[usize],
        grid: &Grid,
        rows: &[GridRow],
    ) -> Result<(Block, Vec<Evidence>)> {
        let Source { file, layout, settings, .. } = &*member.source;
        if rows.last().is_some_and(|last| layout.totals(grid, last, settings).is_some()) {
            return Err(FileError::Presumption);
        }
        let (file, zone): (Arc<str>, _) = (file.name.as_str().into(), &self.table.zone);
        let mut arrays: Vec<Option<ArrayRef>> = vec![None; member.positions.len()];
        let mut found = vec![Evidence::default(); arrays.len()];
        for (column, (position, reading)) in member.positions.iter().zip(&self.table.readings).enumerate() {
            let (cells, is_wanted) = (rows.iter().map(|row| grid.cell(row, *position)), wanted.contains(&column));
            if is_wanted && self.settled[column].is_some() {
                arrays[column] = reading.decode_usual(cells.clone(), settings, zone);
            }
            if arrays[column].is_none() {
                found[column] =
                    Witness::new(&file, settings, self.typing.declared[column]).examine(grid, rows, *position);
                let decoded = is_wanted.then(|| reading.decode(cells, settings, zone)).transpose();
                arrays[column] = decoded.map_err(|_| FileError::Presumption)?;
            }
        }
        let columns = wanted.iter().filter_map(|column| arrays[*column].clone()).collect();
        Ok((Block { columns, rows: rows.len() }, found))
    }

    fn holds(&self, evidence: &[Evidence]) -> bool {
        let presumed = self.table.readings.iter().copied().zip(self.why_text.iter().cloned());
        self.typing.columns(evidence).into_iter().map(|(reading, why_text)| (reading.roomy(), why_text)).eq(presumed)
    }
}

impl Reader for Presumed {
    fn parts(&self, _: usize) -> usize {
        1
    }

    fn read(self: Arc<Self>, wanted: Vec<usize>, _: usize, _: usize) -> BoxStream<'static, Result<Block>> {
        let this = self.clone();
        let pieces = stream::iter(self.table.members.clone()).flat_map(move |member| {
            let (this, wanted) = (this.clone(), wanted.clone());
            member.source.clone().map_rows(move |_, grid, rows| this.piece(&member, &wanted, grid, rows))
        });
        let evidence: Vec<Evidence> = self.settled.iter().cloned().map(Option::unwrap_or_default).collect();
        let blocks = stream::try_unfold((self, pieces, evidence), |(this, mut pieces, mut evidence)| async move {
            let Some((block, found)) = pieces.try_next().await? else {
                return if this.holds(&evidence) { Ok(None) } else { Err(FileError::Presumption) };
            };
            evidence.iter_mut().zip(found).for_each(|(evidence, found)| evidence.merge(found));
            Ok(Some((block, (this, pieces, evidence))))
        });
        blocks.boxed()
    }
}
