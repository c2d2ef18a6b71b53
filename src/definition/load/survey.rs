//! A look at a file's depth and size that keeps nothing of it.
//!
//! The YAML library holds all of a document's events before it judges any, and its time grows with the square of the
//! depth of `[` and `{`. Only its own parser knows which brackets are inside quotes or comments.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use libyaml_rs as sys;

use super::limits::{Budget, DEEPEST};

/// A smaller file with few brackets can do no harm.
const SMALL_FILE: usize = 64 << 10;

/// The number of values that were paid for ahead, or the offset at which the file is nested too deep.
pub fn survey(text: &str, budget: &Budget) -> Result<usize, usize> {
    if text.len() <= SMALL_FILE && memchr::memchr2_iter(b'[', b'{', text.as_bytes()).nth(DEEPEST).is_none() {
        return Ok(0);
    }
    let (mut depth, mut values) = (0, 0);
    for (event, offset) in Events::new(text) {
        match event {
            sys::YAML_SEQUENCE_START_EVENT | sys::YAML_MAPPING_START_EVENT if depth == DEEPEST => return Err(offset),
            sys::YAML_SEQUENCE_START_EVENT | sys::YAML_MAPPING_START_EVENT => depth += 1,
            sys::YAML_SEQUENCE_END_EVENT | sys::YAML_MAPPING_END_EVENT => {
                depth -= 1;
                continue;
            }
            sys::YAML_SCALAR_EVENT | sys::YAML_ALIAS_EVENT => {}
            _ => continue,
        }
        values += 1;
        if !budget.spend(1) {
            break;
        }
    }
    Ok(values)
}

/// Each event's type and offset, up to the first syntax error.
struct Events<'t> {
    /// It points into itself, so it stays where it was allocated.
    parser: *mut sys::yaml_parser_t,
    text: PhantomData<&'t str>,
}

impl<'t> Events<'t> {
    fn new(text: &'t str) -> Self {
        let parser = Box::into_raw(Box::<sys::yaml_parser_t>::new_uninit()).cast();
        // SAFETY: the first call fills the new allocation, and can't fail: out of memory, it aborts. `text` outlives it.
        unsafe {
            let _ = sys::yaml_parser_initialize(parser);
            sys::yaml_parser_set_encoding(parser, sys::YAML_UTF8_ENCODING);
            sys::yaml_parser_set_input_string(parser, text.as_ptr(), text.len() as u64);
        }
        Self { parser, text: PhantomData }
    }
}

impl Iterator for Events<'_> {
    type Item = (sys::yaml_event_type_t, usize);

    fn next(&mut self) -> Option<Self::Item> {
        let mut event = MaybeUninit::<sys::yaml_event_t>::uninit();
        // SAFETY: the parser is initialised. The event is read only once it has been filled, and is freed once.
        let (kind, offset) = unsafe {
            if sys::yaml_parser_parse(self.parser, event.as_mut_ptr()).fail {
                return None;
            }
            let seen = ((*event.as_ptr()).type_, (*event.as_ptr()).start_mark.index);
            sys::yaml_event_delete(event.as_mut_ptr());
            seen
        };
        (kind != sys::YAML_STREAM_END_EVENT && kind != sys::YAML_NO_EVENT).then_some((kind, offset as usize))
    }
}

impl Drop for Events<'_> {
    fn drop(&mut self) {
        // SAFETY: `new` made and initialised the parser, and nothing uses it after this.
        unsafe {
            sys::yaml_parser_delete(self.parser);
            drop(Box::from_raw(self.parser.cast::<MaybeUninit<sys::yaml_parser_t>>()));
        }
    }
}
