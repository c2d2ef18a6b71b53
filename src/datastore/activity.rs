//! Tells a run that is executing from one that waits for a connection.

use std::sync::{Arc, Weak};

/// Whether any query has a connection for one run.
#[derive(Default)]
pub struct Activity(Arc<()>);

/// The runs that a query is made for. A shared scan has several, and most other work none that anyone watches.
#[derive(Debug, Clone, Default)]
pub struct Askers(Vec<Weak<()>>);

impl Activity {
    pub fn asker(&self) -> Askers {
        Askers(vec![Arc::downgrade(&self.0)])
    }

    pub fn is_executing(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl Askers {
    pub fn together<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        Self(all.flat_map(|askers| askers.0.iter().cloned()).collect())
    }

    /// They count as executing until this is dropped.
    pub(super) fn serve(&self) -> impl Send + use<> {
        self.0.iter().filter_map(Weak::upgrade).collect::<Vec<_>>()
    }
}
