//! Tallyline keeps data checks in Git. `docs/architecture.md` maps these modules to their layers.

pub mod datastore;
pub mod definition;
pub mod schedule;
pub mod sql;
pub mod value;
