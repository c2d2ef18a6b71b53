//! What is sent, whatever the channel.

use crate::outcome::alert::Notice;

#[derive(Debug, Clone)]
pub struct Message {
    /// The same in every attempt, so that a receiver can drop a repeat.
    pub id: String,
    pub environment: Option<String>,
    /// Oldest first. A trial has none.
    pub notices: Vec<Notice>,
    pub links: Links,
}

/// Addresses without a closing `/`.
#[derive(Debug, Clone, Default)]
pub struct Links {
    /// Where people reach the controller's pages.
    pub public_url: Option<String>,
    /// The repository's page on its forge.
    pub repository: Option<String>,
}

impl Message {
    pub(super) fn without_values(mut self) -> Self {
        self.notices.iter_mut().flat_map(|notice| &mut notice.problems).for_each(|problem| problem.message = None);
        self
    }
}

impl Links {
    pub(super) fn run(&self, notice: &Notice) -> Option<String> {
        Some(format!("{}/runs/{}", self.public_url.as_ref()?, notice.run))
    }

    pub(super) fn commit(&self, notice: &Notice) -> Option<String> {
        Some(format!("{}/commit/{}", self.repository.as_ref()?, notice.commit.as_ref()?))
    }
}
