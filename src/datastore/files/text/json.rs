//! JSON Lines: an object a line, and a column for each key.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexSet;
use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer as _};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Error};

use super::super::error::{Flaw, FlawAt};
use super::chunk::Chunk;
use super::grid::Grid;
use super::settings::Settings;

pub type Keys = IndexSet<String, foldhash::fast::RandomState>;

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Takes an object's keys, each with its value as it is written.
struct Entries<F>(F);

impl<'a, F: FnMut(&str, &str) -> Result<(), Error>> Visitor<'a> for Entries<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut object: A) -> Result<(), A::Error> {
        while let Some((Text(key), value)) = object.next_entry::<_, &RawValue>()? {
            self.0(&key, value.get()).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}

fn for_each_entry(json: &str, each: impl FnMut(&str, &str) -> Result<(), Error>) -> Result<(), Error> {
    let mut parser = Deserializer::from_str(json);
    parser.deserialize_map(Entries(each))?;
    parser.end()
}

fn for_each_line(chunk: Chunk, mut each: impl FnMut(u64, &str) -> Result<(), Error>) -> Result<(), FlawAt> {
    let first_line = chunk.first_line;
    let text = chunk.into_text()?;
    let lines = text.lines().flat_map(|line| line.split('\r'));
    for (line, json) in (first_line..).zip(lines).filter(|(_, json)| !json.trim().is_empty()) {
        each(line, json).map_err(|why| match json.trim_start().starts_with('[') {
            true => (line, Flaw::JsonList),
            false => (line, Flaw::Json(why.to_string().replace("at line 1 column", "at column"))),
        })?;
    }
    Ok(())
}

/// Most objects have their keys in one order, so the `likely` column is tried before the key is hashed.
#[inline]
fn column_of(key: &str, keys: &Keys, likely: usize) -> Option<usize> {
    if keys.get_index(likely).is_some_and(|known| known == key) { Some(likely) } else { keys.get_index_of(key) }
}

/// In the order in which they first come.
pub fn keys(chunk: Chunk) -> Result<Keys, FlawAt> {
    let mut keys = Keys::default();
    for_each_line(chunk, |_, json| {
        let mut next = 0;
        for_each_entry(json, |key, _| {
            next = 1 + column_of(key, &keys, next).unwrap_or_else(|| keys.insert_full(key.to_owned()).0);
            Ok(())
        })
    })?;
    Ok(keys)
}

/// Lists and objects stay JSON text. It fails at a key that is not among `keys`.
pub fn split(chunk: Chunk, keys: &Keys, settings: &Settings) -> Result<Grid, FlawAt> {
    let mut grid = Grid { text: String::with_capacity(chunk.bytes.len()), ..Grid::default() };
    for_each_line(chunk, |line, json| {
        grid.start_row(line);
        let mut next = 0;
        for_each_entry(json, |key, value| {
            let column = column_of(key, keys, next).ok_or_else(|| Error::custom("it has a new key"))?;
            next = column + 1;
            match value.as_bytes() {
                b"null" => grid.set(column, ""),
                [b'"', text @ .., _] if memchr::memchr(b'\\', text).is_none() => {
                    grid.set(column, &value[1..=text.len()])
                }
                [b'"', ..] => grid.set(column, &serde_json::from_str::<String>(value)?),
                [b'-' | b'0'..=b'9', ..] => grid.set(column, &settings.spell_number(value)),
                _ => grid.set(column, value),
            }
            Ok(())
        })
    })?;
    Ok(grid)
}
