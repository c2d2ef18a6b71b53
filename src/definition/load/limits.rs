//! What one set of definitions may cost. `docs/limits.md` states these.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The largest definitions file, in bytes.
pub const LARGEST_FILE: u64 = 32 << 20;
pub const MOST_DEFINITIONS: usize = 50_000;
/// Every definition is validated once for each.
pub const MOST_ENVIRONMENTS: usize = 100;
/// Of maps and lists. The YAML library has the same limit.
pub const DEEPEST: usize = 128;
const MOST_VALUES: usize = 5_000_000;
const TEXT_PER_VALUE: usize = 25;

/// A limit that the files pass together.
#[derive(Debug, thiserror::Error)]
pub enum Excess {
    #[error("there are more than the limit of {MOST_DEFINITIONS} definitions")]
    Definitions,
    #[error("the definitions name more than the limit of {MOST_ENVIRONMENTS} environments")]
    Environments,
    #[error("with their aliases and templates, the files hold more than the limit of {MOST_VALUES} keys and values")]
    Values,
}

/// How much of the limits some definitions take up.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Spent {
    pub values: usize,
    pub environments: BTreeSet<String>,
}

/// Counts the keys and values of all files together, those that aliases and templates repeat included.
#[derive(Default)]
pub struct Budget {
    spent: AtomicUsize,
}

impl Budget {
    /// What a key or a value with this much text counts as.
    pub fn cost(text: usize) -> usize {
        1 + text / TEXT_PER_VALUE
    }

    /// Whether there was that much left. Once there was not, there never is.
    pub fn spend(&self, values: usize) -> bool {
        self.spent.fetch_add(values, Ordering::Relaxed) + values <= MOST_VALUES
    }

    pub fn copy(&self) -> Self {
        Self { spent: self.spent().into() }
    }

    pub fn spent(&self) -> usize {
        self.spent.load(Ordering::Relaxed)
    }

    pub fn check(&self) -> Result<(), Excess> {
        if self.spend(0) { Ok(()) } else { Err(Excess::Values) }
    }
}
