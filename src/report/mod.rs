//! Draws values for people. Nothing here decides anything, so no two views can disagree.

pub mod access;
pub mod anomalies;
pub mod checklist;
pub mod ci;
pub mod comment;
pub mod csv;
pub mod diagnostics;
pub mod drift;
pub mod history;
pub mod markdown;
pub mod plan;
pub mod review;
pub mod run;
pub mod style;
