//! The SQL that differs between SQLite and PostgreSQL. All the rest of the store's SQL runs on both.

use super::Location;

/// A writer that has gone silent holds up the others for no longer than this.
const SILENT_WRITER_SECONDS: u32 = 10;

impl Location {
    /// Whether controllers on other machines may be using it.
    pub(super) fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres { .. })
    }

    pub(super) fn session_settings(&self) -> String {
        match self {
            Self::Sqlite(_) => "PRAGMA busy_timeout = 10000; PRAGMA synchronous = FULL".to_owned(),
            // The queue is empty one moment and long the next, so a plan from its statistics would scan it for each row.
            Self::Postgres { schema, .. } => format!(
                "SET search_path = \"{schema}\"; SET lock_timeout = '20s'; SET statement_timeout = '25s'; \
                 SET idle_in_transaction_session_timeout = '{SILENT_WRITER_SECONDS}s'; \
                 SET tcp_user_timeout = '{SILENT_WRITER_SECONDS}s'; SET client_min_messages = error; \
                 SET jit = off; SET enable_seqscan = off; SET enable_mergejoin = off"
            ),
        }
    }

    /// Starts a transaction that is the only writer.
    pub(super) fn begin_write(&self) -> String {
        match self {
            Self::Sqlite(_) => "BEGIN IMMEDIATE".to_owned(),
            Self::Postgres { schema, .. } => {
                format!("{BEGIN_BESIDE_WRITERS}; SELECT 1 FROM pg_advisory_xact_lock(7420, hashtext('{schema}'))")
            }
        }
    }

    /// Starts a transaction whose reads all see one moment.
    pub(super) fn begin_snapshot(&self) -> &'static str {
        if self.is_shared() { "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY" } else { "BEGIN" }
    }

    /// Ends a query whose rows are to be changed by us, or left to whoever is changing them.
    pub(super) fn skip_locked(&self) -> &'static str {
        if self.is_shared() { "FOR UPDATE SKIP LOCKED" } else { "" }
    }

    /// A query for the names of the tables.
    pub(super) fn tables(&self) -> &'static str {
        if self.is_shared() {
            "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1"
        } else {
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY 1"
        }
    }

    /// Text must sort by code point on both.
    pub(super) fn spell_migration(&self, migration: &str) -> String {
        if self.is_shared() {
            let now = "(EXTRACT(EPOCH FROM statement_timestamp()) * 1000)::BIGINT";
            migration.replace(" TEXT", " TEXT COLLATE \"C\"").replace("{now}", now)
        } else {
            migration.replace("{now}", "CAST(unixepoch('subsec') * 1000 AS BIGINT)")
        }
    }
}

/// On PostgreSQL, starts a transaction in which each statement sees what others have committed meanwhile.
pub(super) const BEGIN_BESIDE_WRITERS: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
