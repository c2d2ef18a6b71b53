//! Rows by the hash of their key, in memory up to a budget and in a temporary file beyond it.
//!
//! All rows of one key are on one shelf, so each shelf can be settled alone. The hash picks the shelf and nothing else.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, Read, Seek, SeekFrom, Write};

use parking_lot::Mutex;

use super::key;
use crate::datastore::batch::Packer;

pub const SHELVES: usize = 256;
/// Past this, one shelf would no longer be small enough to settle in memory.
const MOST_BYTES: u64 = 64 << 30;
/// The origin, then the lengths of the key and of the values.
const HEAD_BYTES: usize = 9;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Left,
    Right,
    /// A row of each side, which are known to match. Only their key is kept, in case it comes again.
    MatchingPair,
}

pub struct Record<'a> {
    pub origin: Origin,
    pub key: &'a [u8],
    /// The key as it was written, then the value for each rule.
    pub values: &'a [u8],
}

#[derive(Default)]
struct Shelf {
    open: Packer,
    held: Vec<Vec<u8>>,
    /// Where in the file, and how long.
    spilled: Vec<(u64, usize)>,
}

pub struct Shelves {
    shelves: Vec<Shelf>,
    hasher: foldhash::quality::RandomState,
    /// How many more bytes may stay in memory.
    room: usize,
    /// A shelf's rows are put away in pieces of about this size.
    chunk_bytes: usize,
    /// It has no name, so it goes when the process does.
    file: Option<Mutex<File>>,
    file_length: u64,
    blanks: usize,
    bytes: u64,
}

impl Shelves {
    pub fn new(room: usize, chunk_bytes: usize) -> Self {
        let shelves = std::iter::repeat_with(Shelf::default).take(SHELVES).collect();
        Self { shelves, hasher: Default::default(), room, chunk_bytes, file: None, file_length: 0, blanks: 0, bytes: 0 }
    }

    /// The size of all keys and values.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    #[inline]
    pub fn put(&mut self, origin: Origin, key: &[u8], values: impl FnOnce(&mut Packer)) -> io::Result<()> {
        // Blank keys pair with nothing, so they are dealt out evenly.
        let index = if origin != Origin::MatchingPair && key::is_blank(key) {
            self.blanks += 1;
            self.blanks % SHELVES
        } else {
            self.hasher.hash_one(key) as usize % SHELVES
        };
        let length = |bytes: usize| u32::try_from(bytes).map_err(|_| io::Error::other("a row is longer than 4 GiB"));
        let open = &mut self.shelves[index].open;
        let start = open.0.len();
        let [a, b, c, d] = length(key.len())?.to_le_bytes();
        open.0.extend_from_slice(&[origin as u8, a, b, c, d, 0, 0, 0, 0]);
        open.0.extend_from_slice(key);
        values(open);
        let values_length = length(open.0.len() - start - HEAD_BYTES - key.len())?;
        open.0[start + 5..start + HEAD_BYTES].copy_from_slice(&values_length.to_le_bytes());
        self.bytes += key.len() as u64 + u64::from(values_length);
        if self.bytes > MOST_BYTES {
            return Err(io::Error::other(format!("the rows to pair are past the limit of {} GiB", MOST_BYTES >> 30)));
        }
        if open.0.len() >= self.chunk_bytes - self.chunk_bytes / 32 { self.seal(index) } else { Ok(()) }
    }

    fn seal(&mut self, index: usize) -> io::Result<()> {
        let shelf = &mut self.shelves[index];
        if let Some(room) = self.room.checked_sub(shelf.open.0.capacity()) {
            self.room = room;
            shelf.held.push(std::mem::replace(&mut shelf.open.0, Vec::with_capacity(self.chunk_bytes)));
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(Mutex::new(tempfile::tempfile()?)),
        };
        file.get_mut().write_all(&shelf.open.0)?;
        shelf.spilled.push((self.file_length, shelf.open.0.len()));
        self.file_length += shelf.open.0.len() as u64;
        shelf.open.0.clear();
        shelf.open.0.shrink_to(2 * self.chunk_bytes);
        Ok(())
    }

    /// Hands out the records of one shelf, with no more than one spilled chunk in memory.
    pub fn read<E: From<io::Error>>(
        &self,
        index: usize,
        mut each: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<(), E> {
        let shelf = &self.shelves[index];
        let mut read_chunk = |mut chunk: &[u8]| {
            while !chunk.is_empty() {
                each(take_record(&mut chunk).ok_or_else(|| io::Error::from(io::ErrorKind::InvalidData))?)?;
            }
            Ok::<_, E>(())
        };
        shelf.held.iter().try_for_each(|chunk| read_chunk(chunk))?;
        let mut chunk = Vec::new();
        for (file, (start, length)) in self.file.iter().cycle().zip(&shelf.spilled) {
            chunk.resize(*length, 0);
            let mut file = file.lock();
            file.seek(SeekFrom::Start(*start))?;
            file.read_exact(&mut chunk)?;
            drop(file);
            read_chunk(&chunk)?;
        }
        read_chunk(&shelf.open.0)
    }
}

#[inline]
fn take_record<'a>(chunk: &mut &'a [u8]) -> Option<Record<'a>> {
    let [origin, a, b, c, d, values_length @ ..]: [u8; HEAD_BYTES] = chunk.split_off(..HEAD_BYTES)?.try_into().ok()?;
    Some(Record {
        origin: *[Origin::Left, Origin::Right, Origin::MatchingPair].get(usize::from(origin))?,
        key: chunk.split_off(..u32::from_le_bytes([a, b, c, d]) as usize)?,
        values: chunk.split_off(..u32::from_le_bytes(values_length) as usize)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_past_the_limit_are_refused() {
        let mut shelves = Shelves { bytes: (64 << 30) - 10, ..Shelves::new(0, 64) };
        assert!(shelves.put(Origin::MatchingPair, b"0123456789", |_| {}).is_ok());
        assert!(shelves.put(Origin::MatchingPair, b"0", |_| {}).unwrap_err().to_string().contains("limit of 64 GiB"));
    }
}
