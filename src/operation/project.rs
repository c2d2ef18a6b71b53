//! A repository as a person names it, and `plan` and `apply` on one of its commits.

use std::path::{Path, PathBuf};

use super::Error;
use super::deploy::{Desired, Target};
use crate::definition::Diagnostic;
use crate::definition::load::Known;
use crate::plan::{Change, Plan};
use crate::source::{Credentials, Repository};
use crate::store::{Location, Store};

pub struct Settings<'a> {
    /// A URL, or a folder in a repository.
    pub location: &'a str,
    pub path: &'a Path,
    pub token: Option<String>,
    pub ssh_key: Option<PathBuf>,
    pub environment: Option<String>,
    pub data_root: Option<&'a Path>,
    pub allow_empty: bool,
    pub adopt: bool,
}

pub struct Project {
    pub repository: Repository,
    pub target: Target,
}

/// What a commit would change, or has changed.
pub struct Planned {
    pub revision: String,
    pub changes: Vec<Change>,
    pub warnings: Vec<Diagnostic>,
    /// Whether there is no change, but some are still to be committed.
    pub misses_uncommitted: bool,
}

impl Project {
    pub fn open(settings: Settings, state: &Location) -> Result<Self, Error> {
        let Settings { location, path, token, ssh_key, environment, data_root, allow_empty, adopt } = settings;
        let repository = Repository::open(location, path, Credentials { token, ssh_key })?;
        let target = Target { allow_empty, adopt, ..Target::new(&repository, state, environment, data_root)? };
        Ok(Self { repository, target })
    }

    /// The branch that a folder has checked out. A URL has none.
    pub fn branch_at_hand(&self) -> Option<String> {
        self.repository.git_folder().and_then(|_| self.repository.default_branch().ok())
    }

    /// Without a reference, the head of the current or default branch.
    pub fn read(&self, reference: Option<&str>) -> Result<Desired, Error> {
        self.target.read(&self.repository, self.repository.resolve(reference)?, &Known::default())
    }

    pub async fn plan(&self, reference: Option<&str>, store: Option<&Store>) -> Result<Planned, Error> {
        let (desired, plan) = self.target.propose(&self.repository, self.repository.resolve(reference)?, store).await?;
        Ok(self.planned(desired, plan))
    }

    pub fn compare(&self, reference: Option<&str>, base: &str) -> Result<Planned, Error> {
        let (commit, base) = (self.repository.resolve(reference)?, self.repository.resolve(Some(base))?);
        let (desired, plan) = self.target.compare(&self.repository, commit, base)?;
        Ok(self.planned(desired, plan))
    }

    /// A commit that can't be published makes no store.
    pub async fn apply(&self, reference: Option<&str>, state: &Location) -> Result<Planned, Error> {
        let commit = self.repository.resolve(reference)?;
        let store = Store::open(state).await?;
        let (desired, plan) = self.target.propose(&self.repository, commit, store.as_ref()).await?;
        let store = match store {
            Some(store) => store,
            None => Store::create(state).await?,
        };
        let applied = self.target.apply(&desired, plan, &store).await;
        store.close().await;
        Ok(self.planned(desired, applied?))
    }

    fn planned(&self, desired: Desired, Plan { changes, .. }: Plan) -> Planned {
        let misses_uncommitted = changes.is_empty() && self.repository.has_uncommitted_yaml();
        Planned { revision: desired.commit.id, changes, warnings: desired.warnings, misses_uncommitted }
    }
}
