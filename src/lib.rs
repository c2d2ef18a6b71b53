//! Tallyline keeps data checks in Git. `docs/architecture.md` maps these modules to their layers.

// Proving that the controller's nested futures are `Send` takes more than the default.
#![recursion_limit = "256"]

pub mod address;
pub mod check;
pub mod cli;
pub mod controller;
pub mod datastore;
pub mod definition;
pub mod forge;
mod http;
pub mod llm;
pub mod notifier;
pub mod operation;
pub mod outcome;
pub mod plan;
pub mod report;
pub mod schedule;
pub mod secrets;
pub mod source;
pub mod sql;
pub mod store;
pub mod suggest;
pub mod value;
pub mod web;
pub mod words;
