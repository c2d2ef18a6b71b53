//! Tests of the real binary, linked as one program.
//!
//! Those that need a server are ignored by plain `cargo test`. `tests/run` starts the servers and runs them all.

#[macro_use]
mod support;

mod aggregation;
mod anomalies;
mod api;
mod ask;
mod bad_input;
mod catalog;
mod checklist;
mod checklist_streams;
mod ci;
mod commands;
mod connections;
mod controller;
mod data_check;
mod docs;
mod drift;
mod editor;
mod engine_types;
mod fairness;
mod faults;
mod files;
mod forges;
mod form_page;
mod fuzz;
mod gitea;
mod install;
mod layers;
mod limits;
mod literals;
#[cfg(unix)]
mod new;
mod notifications;
mod pages;
mod properties;
mod pull_requests;
mod replicas;
mod result_size;
mod review;
mod shared_scans;
mod state;
mod suggest;
mod table_check;
mod trino;
mod watch;
