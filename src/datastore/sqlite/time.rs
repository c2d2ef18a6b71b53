//! Makes SQLite, which has no type for times, compare a time variable as a time.

use std::cmp::Ordering;
use std::ffi::{CString, c_int};
use std::ptr;

use jiff::tz::TimeZone;
use libsqlite3_sys as ffi;

use crate::sql::cast::SQLITE_TIME;
use crate::value::parse_time;

/// The collation. Text that is no time is ordered by its bytes, as SQLite would.
pub fn order(left: &str, right: &str, zone: &TimeZone) -> Ordering {
    match (parse_time(left), parse_time(right)) {
        (Some(left), Some(right)) => left.moment(zone).cmp(&right.moment(zone)),
        _ => left.cmp(right),
    }
}

/// Adds the function that gives its argument back, unless that is a number. A number sorts below all text without
/// the collation being asked, so it would lie in no period.
///
/// # Safety
///
/// `database` is open, and nothing else is using it.
pub unsafe fn add_function(database: *mut ffi::sqlite3) {
    unsafe extern "C" fn call(context: *mut ffi::sqlite3_context, _: c_int, arguments: *mut *mut ffi::sqlite3_value) {
        let refusal = c"a time variable is compared with a number, which SQLite puts before every time: \
            give it the column's format, as in `${period.start:%s}` for Unix seconds, and CAST it AS INTEGER";
        // SAFETY: SQLite passes the one argument that the function is registered with, and copies either result.
        unsafe {
            match ffi::sqlite3_value_type(*arguments) {
                ffi::SQLITE_INTEGER | ffi::SQLITE_FLOAT => ffi::sqlite3_result_error(context, refusal.as_ptr(), -1),
                _ => ffi::sqlite3_result_value(context, *arguments),
            }
        }
    }
    let (name, flags) = (CString::new(SQLITE_TIME).unwrap_or_default(), ffi::SQLITE_UTF8 | ffi::SQLITE_DETERMINISTIC);
    // SAFETY: the caller vouches for `database`, and SQLite copies the name. If this fails, so does a query that needs it.
    unsafe {
        ffi::sqlite3_create_function_v2(
            database,
            name.as_ptr(),
            1,
            flags,
            ptr::null_mut(),
            Some(call),
            None,
            None,
            None,
        )
    };
}
