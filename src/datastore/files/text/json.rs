//! JSON Lines: an object a line, and a column for each key.

use std::borrow::Cow;

use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::super::error::{Flaw, FlawAt};
use super::chunk::Chunk;
use super::grid::Grid;
use super::settings::Settings;

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

type Object<'a> = IndexMap<Text<'a>, &'a RawValue, foldhash::fast::RandomState>;

fn for_each_object(chunk: Chunk, mut each: impl FnMut(u64, Object) -> serde_json::Result<()>) -> Result<(), FlawAt> {
    let first_line = chunk.first_line;
    let text = chunk.into_text()?;
    let lines = text.lines().flat_map(|line| line.split('\r'));
    for (line, json) in (first_line..).zip(lines).filter(|(_, json)| !json.trim().is_empty()) {
        let read = serde_json::from_str(json).and_then(|object| each(line, object));
        read.map_err(|error| (line, Flaw::Json(error.to_string().replace("at line 1 column", "at column"))))?;
    }
    Ok(())
}

pub type Keys = IndexSet<String, foldhash::fast::RandomState>;

/// In the order in which they first come.
pub fn keys(chunk: Chunk) -> Result<Keys, FlawAt> {
    let mut keys = Keys::default();
    for_each_object(chunk, |_, object| {
        for Text(key) in object.into_keys() {
            if !keys.contains(&*key) {
                keys.insert(key.into_owned());
            }
        }
        Ok(())
    })?;
    Ok(keys)
}

/// Lists and objects stay JSON text.
pub fn split(chunk: Chunk, keys: &Keys, settings: &Settings) -> Result<Grid, FlawAt> {
    let mut grid = Grid::default();
    for_each_object(chunk, |line, object| {
        grid.start_row(line);
        for (Text(key), value) in object {
            let Some(column) = keys.get_index_of(&*key) else { continue };
            match value.get().as_bytes() {
                b"null" => {}
                [b'"', ..] => grid.set(column, &serde_json::from_str::<Text>(value.get())?.0),
                [b'-' | b'0'..=b'9', ..] => grid.set(column, &settings.spell_number(value.get())),
                _ => grid.set(column, value.get()),
            }
        }
        Ok(())
    })?;
    Ok(grid)
}
