//! One file of delimited text, JSON Lines or xlsx, opened as far as its header.

use std::sync::Arc;

use futures::stream::BoxStream;
use itertools::Itertools;
use rayon::prelude::*;
use tokio_util::sync::CancellationToken;

use super::super::error::{FlawAt, Result};
use super::super::file::{DataFile, Format};
use super::super::{blocking, cores};
use super::chunk::{Chunk, Chunks};
use super::grid::{Grid, GridRow};
use super::layout::Layout;
use super::parallel::map_in_order;
use super::settings::Settings;
use super::split::{Syntax, split};
use super::{Extent, delimiter, json, workbook};

pub struct Source {
    pub file: DataFile,
    pub layout: Layout,
    pub settings: Arc<Settings>,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Delimited(Syntax),
    JsonLines(Arc<json::Keys>),
    Sheet(Vec<Arc<Grid>>),
}

/// Splits some rows into cells. That is left undone while the file is read, so that any core can do it.
type Piece = Box<dyn FnOnce() -> Result<Arc<Grid>, FlawAt> + Send>;
type Pieces = Box<dyn Iterator<Item = Result<Piece>> + Send>;

impl Source {
    /// `keys_from` is for JSON Lines, where the names of the columns are spread over the whole file.
    pub(super) async fn open(file: DataFile, settings: Arc<Settings>, keys_from: Extent) -> Result<Self> {
        let stop = CancellationToken::new();
        let _stop_on_drop = stop.clone().drop_guard();
        blocking(move || {
            let (content, layout) = match file.format() {
                Format::JsonLines => open_json(&file, &settings, keys_from, &stop)?,
                Format::Workbook => open_sheet(&file, &settings, &stop)?,
                Format::Delimited | Format::Parquet => open_delimited(&file, &settings)?,
            };
            let layout = layout.ok_or_else(|| file.unreadable("it is empty, or has no header"))?;
            Ok(Self { file, layout, settings, content })
        })
        .await
    }

    /// Whether `1.234` is a fraction here unless a cell says otherwise. Beside semicolons or tabs it may not be.
    pub fn presumes_decimal_point(&self) -> bool {
        matches!(self.content, Content::Delimited(Syntax { delimiter: b',', .. }) | Content::JsonLines(_))
    }

    /// Does `work` on the rows of data, a piece at a time and on all cores, and gives the results in the file's order.
    pub fn map_rows<T: Send + 'static>(
        self: Arc<Self>,
        work: impl Fn(&Self, &Grid, &[GridRow]) -> Result<T> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let pieces = self.pieces().unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
        let is_sheet = matches!(self.content, Content::Sheet(_));
        map_in_order(pieces, move |piece| {
            let grid = piece().map_err(|flaw| self.file.flawed(flaw))?;
            let rows = self.layout.data_rows(&grid, &self.settings, is_sheet).map_err(|flaw| self.file.flawed(flaw))?;
            work(&self, &grid, &rows)
        })
    }

    fn pieces(&self) -> Result<Pieces> {
        let chunks = |delimiter| Chunks::open(&self.file, self.settings.encoding, delimiter);
        Ok(match self.content.clone() {
            Content::Sheet(grids) => Box::new(grids.into_iter().map(|grid| Ok(Box::new(|| Ok(grid)) as Piece))),
            Content::Delimited(syntax) => Box::new(
                chunks(Some(syntax.delimiter))?
                    .map_ok(move |chunk| Box::new(move || split(chunk, syntax).map(Arc::new)) as Piece),
            ),
            Content::JsonLines(keys) => {
                let settings = self.settings.clone();
                Box::new(chunks(None)?.map_ok(move |chunk| {
                    let (keys, settings) = (keys.clone(), settings.clone());
                    Box::new(move || json::split(chunk, &keys, &settings).map(Arc::new)) as Piece
                }))
            }
        })
    }
}

fn open_delimited(file: &DataFile, settings: &Settings) -> Result<(Content, Option<Layout>)> {
    // The chunks up to the one with the header, as one.
    let head = |delimiter| -> Result<Chunk> {
        let mut head = Chunk { bytes: Vec::new(), first_line: 1 };
        for chunk in Chunks::open(file, settings.encoding, delimiter)? {
            let Chunk { bytes, first_line } = chunk?;
            head.bytes.extend(bytes);
            if first_line > settings.given.skip_rows.map_or(0, |rows| u64::from(rows) + 1) {
                break;
            }
        }
        Ok(head)
    };
    let (syntax, first_line) = delimiter::detect(&head(None)?, settings);
    let layout =
        split(head(Some(syntax.delimiter))?, syntax).and_then(|grid| Layout::find(&grid, first_line, settings));
    Ok((Content::Delimited(syntax), layout.map_err(|flaw| file.flawed(flaw))?))
}

fn open_json(
    file: &DataFile,
    settings: &Settings,
    extent: Extent,
    stop: &CancellationToken,
) -> Result<(Content, Option<Layout>)> {
    let mut keys = json::Keys::default();
    let chunks =
        Chunks::open(file, settings.encoding, None)?.take(extent.most_pieces()).take_while(|_| !stop.is_cancelled());
    for some in &chunks.chunks(cores() * 4) {
        let found: Vec<_> = some.collect::<Result<Vec<_>>>()?.into_par_iter().map(json::keys).collect();
        for more in found {
            keys.extend(more.map_err(|flaw| file.flawed(flaw))?);
        }
    }
    let layout = Layout::of_names(keys.iter().cloned().collect());
    Ok((Content::JsonLines(Arc::new(keys)), Some(layout)))
}

fn open_sheet(file: &DataFile, settings: &Settings, stop: &CancellationToken) -> Result<(Content, Option<Layout>)> {
    let grids = workbook::read(file, settings, stop)?;
    let first_line = 1 + u64::from(settings.given.skip_rows.unwrap_or_default());
    let layout = grids.iter().find_map(|grid| Layout::find(grid, first_line, settings).transpose());
    let layout = layout.transpose().map_err(|flaw| file.flawed(flaw))?;
    Ok((Content::Sheet(grids), layout))
}
