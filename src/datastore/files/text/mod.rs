//! Files whose columns have no declared types: delimited text, JSON Lines and xlsx.
//!
//! Each format gives a `Grid` of text cells, and all else is shared. A first pass over all cells decides the types,
//! so that no row is handed out under a type that a later cell disproves. Each query then decodes the columns it needs.
//! A reader that can start again is spared that pass by `presume`.

mod chunk;
mod decode;
mod delimiter;
mod evidence;
mod grid;
mod infer;
mod json;
mod layout;
mod number;
mod parallel;
mod presume;
mod settings;
mod source;
mod split;
mod time;
mod workbook;

use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use itertools::Itertools;
use jiff::tz::TimeZone;

use self::evidence::{Evidence, MOST_WORDS, Witness};
use self::grid::quoted;
use self::infer::{Reading, Typing};
use self::presume::Presumed;
use self::settings::Settings;
use self::source::Source;
use super::dataset::{Block, DataColumn, Dataset, Reader};
use super::error::{FileError, Result};
use super::file::Format;
use super::locate::Located;
use crate::datastore::Typed;
use crate::definition::ColumnType;
use crate::sql::resolve_name;

/// A file, and which column of its grid holds each column of the table.
#[derive(Clone)]
struct Member {
    source: Arc<Source>,
    positions: Vec<usize>,
}

struct TextTable {
    members: Vec<Member>,
    readings: Vec<Reading>,
    zone: TimeZone,
}

/// How much of a file is looked at.
#[derive(Clone, Copy)]
enum Extent {
    Start,
    Whole,
}

impl Extent {
    fn most_pieces(self) -> usize {
        match self {
            Self::Start => 1,
            Self::Whole => usize::MAX,
        }
    }
}

pub async fn load(located: Located, zone: TimeZone, typed: Typed) -> Result<Dataset> {
    // JSON Lines mostly show all their keys at the start, and a later one fails the reading. Planning reads no further,
    // so it would take such a column for missing.
    if typed != Typed::ByTheStart {
        let loaded = load_with(Extent::Start, located.clone(), zone.clone(), typed).await;
        if loaded.is_ok() || located.files.iter().all(|file| file.format() != Format::JsonLines) {
            return loaded;
        }
    }
    load_with(Extent::Whole, located, zone, typed).await
}

async fn load_with(keys_from: Extent, located: Located, zone: TimeZone, typed: Typed) -> Result<Dataset> {
    let types_from = if typed == Typed::ByEveryCell { Extent::Whole } else { Extent::Start };
    let settings = Arc::new(Settings::new(located.settings)?);
    let sources = stream::iter(located.files).then(|file| Source::open(file, settings.clone(), keys_from));
    let (names, members) = line_up(sources.try_collect().await?)?;
    let declared = declared_types(&names, &settings)?;

    let mut evidence = vec![Evidence::default(); names.len()];
    let mut rows = 0;
    for member in &members {
        rows += member.survey(&declared, types_from, &mut evidence).await?;
    }

    let presumes_point = settings.decimal.is_none() && members.iter().all(|it| it.source.presumes_decimal_point());
    let typing = Typing { names, declared, presumes_point };
    let (mut columns, mut readings) = (Vec::new(), Vec::new());
    for ((name, evidence), (reading, why_text)) in typing.names.iter().zip(&evidence).zip(typing.columns(&evidence)) {
        let reading = if typed == Typed::WhileRead { reading.roomy() } else { reading };
        let has_few_values = why_text.is_none() && (1..=MOST_WORDS).contains(&evidence.words.len());
        columns.push(DataColumn { name: name.clone(), data_type: reading.data_type(&zone), has_few_values, why_text });
        readings.push(reading);
    }
    let table = TextTable { members, readings, zone };
    Ok(match typed {
        Typed::WhileRead => {
            Dataset { columns, rows: None, is_text: true, reader: Arc::new(Presumed::new(table, typing, evidence)) }
        }
        _ => Dataset { columns, rows: Some(rows), is_text: true, reader: Arc::new(table) },
    })
}

/// Matches the files' columns by name. In JSON Lines, a key that a whole file lacks is NULL there.
fn line_up(sources: Vec<Source>) -> Result<(Vec<String>, Vec<Member>)> {
    let is_json = |source: &Source| source.file.format() == Format::JsonLines;
    let all_json = sources.iter().all(is_json);
    let named = sources.iter().take(if all_json { usize::MAX } else { 1 });
    let names = named.flat_map(|source| &source.layout.names).unique().cloned().collect_vec();
    let positions = sources.iter().map(|Source { file, layout, .. }| {
        if all_json {
            let position = |name| layout.names.iter().position(|own| own == name).unwrap_or(layout.names.len());
            return Ok(names.iter().map(position).collect());
        }
        let positions = sources[0].file.match_columns(&names, file, &layout.names)?;
        Ok(positions.into_iter().map(|position| layout.margin + position).collect())
    });
    let positions: Vec<Vec<usize>> = positions.collect::<Result<_>>()?;
    let members = sources.into_iter().zip(positions).map(|(it, positions)| Member { source: Arc::new(it), positions });
    Ok((names, members.collect()))
}

fn declared_types(names: &[String], settings: &Settings) -> Result<Vec<Option<ColumnType>>> {
    let mut declared = vec![None; names.len()];
    for (name, column_type) in &settings.given.columns {
        let index = resolve_name("column", name, names)
            .map_err(|error| FileError::Setting { key: "columns", reason: error.to_string() })?;
        declared[index] = Some(*column_type);
    }
    Ok(declared)
}

impl Member {
    /// Adds what this file's cells show to `evidence`, and gives its number of rows.
    async fn survey(
        &self,
        declared: &[Option<ColumnType>],
        extent: Extent,
        evidence: &mut [Evidence],
    ) -> Result<usize> {
        let columns = self.positions.iter().copied().zip(declared.iter().copied()).collect_vec();
        let file: Arc<str> = self.source.file.name.as_str().into();
        let pieces = self.source.clone().map_rows(move |Source { layout, settings, .. }, grid, rows| {
            let found = columns
                .iter()
                .map(|(position, declared)| Witness::new(&file, settings, *declared).examine(grid, rows, *position));
            Ok((found.collect_vec(), rows.len(), rows.last().map(|last| layout.totals(grid, last, settings))))
        });
        let mut pieces = pieces.take(extent.most_pieces());
        let (mut rows, mut totals) = (0, None);
        while let Some((found, more_rows, last_row)) = pieces.try_next().await? {
            evidence.iter_mut().zip(found).for_each(|(evidence, found)| evidence.merge(found));
            rows += more_rows;
            totals = last_row.unwrap_or(totals);
        }
        totals.map_or(Ok(rows), |flaw| Err(self.source.file.flawed(flaw)))
    }
}

impl Reader for TextTable {
    /// One part, which is itself decoded on all cores.
    fn parts(&self, _: usize) -> usize {
        1
    }

    fn read(self: Arc<Self>, columns: Vec<usize>, _: usize, _: usize) -> BoxStream<'static, Result<Block>> {
        let blocks = stream::iter(self.members.clone()).flat_map(move |Member { source, positions }| {
            let reading = |column: usize| self.readings.get(column).copied().unwrap_or(Reading::Text);
            let wanted = columns.iter().map(|at| (positions[at % positions.len()], reading(*at))).collect_vec();
            let zone = self.zone.clone();
            source.map_rows(move |Source { file, settings, .. }, grid, rows| {
                let arrays = wanted.iter().map(|(position, reading)| {
                    reading.decode(rows.iter().map(|row| grid.cell(row, *position)), settings, &zone).map_err(|cell| {
                        let misfit = file.unreadable(format!("{} doesn't fit the type of its column", quoted(cell)));
                        file.expect_unchanged().err().unwrap_or(misfit)
                    })
                });
                Ok(Block { columns: arrays.try_collect()?, rows: rows.len() })
            })
        });
        blocks.boxed()
    }
}
