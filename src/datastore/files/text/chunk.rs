//! Cuts a text file into chunks of whole rows, which can then be parsed side by side.

use std::io::Read;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::super::error::{Flaw, FlawAt, Result};
use super::super::file::DataFile;
use super::split::{enclosing_quote, is_line_break};

/// Small enough for a chunk and the bounds of its cells to stay in a core's cache.
const CHUNK_BYTES: usize = if cfg!(test) { 1 << 14 } else { 1 << 18 };
const LONGEST_ROW: usize = 1 << 27;

#[derive(Debug, Clone)]
pub struct Chunk {
    pub bytes: Vec<u8>,
    pub first_line: u64,
}

pub struct Chunks {
    file: DataFile,
    /// Gone once it has ended.
    text: Option<Box<dyn Read + Send>>,
    /// If there is one, a cell in quotes may hold line breaks.
    delimiter: Option<u8>,
    rest: Vec<u8>,
    line: u64,
}

impl Chunks {
    pub fn open(file: &DataFile, encoding: Option<&'static Encoding>, delimiter: Option<u8>) -> Result<Self> {
        let bytes: Box<dyn Read + Send> =
            if file.is_gzipped() { Box::new(MultiGzDecoder::new(file.open()?)) } else { Box::new(file.open()?) };
        let text = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .strip_bom(true)
            .utf8_passthru(true)
            .build(bytes);
        Ok(Self { file: file.clone(), text: Some(Box::new(text)), delimiter, rest: Vec::new(), line: 1 })
    }

    fn read(&mut self, mut text: Box<dyn Read + Send>) -> Result<Chunk> {
        let mut bytes = std::mem::take(&mut self.rest);
        let first_line = self.line;
        loop {
            let wanted = CHUNK_BYTES.max(bytes.len());
            bytes.reserve(wanted);
            let read = text.by_ref().take(wanted as u64).read_to_end(&mut bytes);
            if read.map_err(|error| self.file.unreadable(error))? < wanted {
                self.file.expect_unchanged()?;
                bytes.truncate(without_blank_lines(&bytes));
                return Ok(Chunk { bytes, first_line });
            }
            if let Some(end) = self.end_of_rows(&bytes) {
                self.rest = bytes.split_off(end);
                self.line += count_lines(&bytes);
                self.text = Some(text);
                return Ok(Chunk { bytes, first_line });
            }
            if bytes.len() > LONGEST_ROW {
                return Err(self.file.flawed((first_line, Flaw::Endless)));
            }
        }
    }

    /// Where the last whole row ends. Blank lines after it are held back, since at the file's end they are no rows.
    fn end_of_rows(&self, bytes: &[u8]) -> Option<usize> {
        // The very last byte may be the first half of a CRLF.
        let mut end = last_break(&bytes[..bytes.len() - 1])?;
        while let Some(opening) = self.delimiter.and_then(|delimiter| enclosing_quote(bytes, end, delimiter)) {
            end = last_break(&bytes[..opening])?;
        }
        let end = without_blank_lines(&bytes[..end]);
        (end > 0).then(|| end + if bytes[end..].starts_with(b"\r\n") { 2 } else { 1 })
    }
}

impl Iterator for Chunks {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        self.text.take().map(|text| self.read(text))
    }
}

fn last_break(bytes: &[u8]) -> Option<usize> {
    memchr::memrchr2(b'\n', b'\r', bytes)
}

/// The length of `bytes` up to the end of the last line that is not blank, without its line break.
fn without_blank_lines(bytes: &[u8]) -> usize {
    match bytes.trim_ascii_end().len() {
        0 => 0,
        filled => filled + bytes[filled..].iter().take_while(|byte| !is_line_break(**byte)).count(),
    }
}

/// Counts LF, CRLF and a lone CR.
pub fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

impl Chunk {
    pub fn into_text(self) -> Result<String, FlawAt> {
        match simdutf8::compat::from_utf8(&self.bytes) {
            // SAFETY: the bytes have just been found to be UTF-8.
            Ok(_) => Ok(unsafe { String::from_utf8_unchecked(self.bytes) }),
            Err(error) => Err((self.first_line + count_lines(&self.bytes[..error.valid_up_to()]), Flaw::Encoding)),
        }
    }
}
