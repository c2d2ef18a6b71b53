//! The repository, for loops that must not block.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::forge::Forge;
use crate::operation::Error;
use crate::source::Repository;

/// The head of the branch that is followed, once it has been published or rejected.
#[derive(Debug, Clone)]
pub struct Base {
    pub branch: String,
    pub commit: String,
}

pub struct Git {
    repository: Arc<Mutex<Repository>>,
    forge: Option<Arc<dyn Forge>>,
}

impl Git {
    pub fn new(repository: Repository, forge: Option<Arc<dyn Forge>>) -> Self {
        Self { repository: Arc::new(Mutex::new(repository)), forge }
    }

    /// Git blocks, for as long as a fetch takes.
    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Repository) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let token = match &self.forge {
            Some(forge) => forge.git_token().await?,
            None => None,
        };
        let repository = self.repository.clone();
        let work = move || {
            let mut repository = repository.lock();
            token.into_iter().for_each(|token| repository.set_token(token));
            work(&repository)
        };
        tokio::task::spawn_blocking(work).await.map_err(|error| Error::Environment(error.to_string()))?
    }
}
