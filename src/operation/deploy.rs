//! From a commit to published versions: what `plan`, `apply` and the controller share.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{Error, valid};
use crate::definition::Diagnostic;
use crate::definition::load::{self, Definitions};
use crate::plan::{Deployed, Plan, plan};
use crate::source::{Commit, Repository};
use crate::store::{Home, Location, Publication, Store};

/// How the commits of one repository are deployed.
#[derive(Debug, Clone)]
pub struct Target {
    pub home: Home,
    pub data_root: Option<PathBuf>,
    pub allow_empty: bool,
    pub adopt: bool,
}

/// A commit whose definitions are valid.
pub struct Desired {
    pub commit: Commit,
    pub definitions: Definitions,
    pub warnings: Vec<Diagnostic>,
}

impl Target {
    pub fn new(
        repository: &Repository,
        state: &Location,
        environment: Option<String>,
        data_root: Option<&Path>,
    ) -> Result<Self, Error> {
        let name = repository.name();
        let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path));
        // A store that lies inside its repository moves with it.
        let travels_along = real(&state.file).is_ok_and(|file| file.starts_with(&name));
        let home = Home {
            repository: if travels_along { ".".to_owned() } else { name },
            path: repository.path.clone(),
            environment,
        };
        let given = data_root.map(|root| {
            root.canonicalize().map_err(|error| Error::Usage(format!("--data-root {}: {error}", root.display())))
        });
        Ok(Self {
            home,
            data_root: given.transpose()?.or_else(|| repository.folder()),
            allow_empty: false,
            adopt: false,
        })
    }

    pub fn read(&self, repository: &Repository, commit: Commit) -> Result<Desired, Error> {
        let options = load::Options { environment: self.home.environment.clone(), ..load::Options::default() };
        let (definitions, validation) = valid(load::load(repository.files(&commit)?, &options))?;
        Ok(Desired { commit, definitions, warnings: validation.diagnostics })
    }

    pub async fn check_store(&self, store: &Store) -> Result<(), Error> {
        if self.adopt { Ok(()) } else { Ok(store.check_home(&self.home).await?) }
    }

    /// What publishing would change. Without a store, everything is new.
    pub async fn plan(&self, desired: &Desired, store: Option<&Store>) -> Result<Plan, Error> {
        let deployed = match store {
            Some(store) => {
                self.check_store(store).await?;
                store.deployed().await?
            }
            None => Deployed::default(),
        };
        Ok(plan(&desired.definitions, &deployed, self.allow_empty)?)
    }

    /// What differs between two commits.
    pub fn plan_against(&self, desired: &Desired, base: &Desired) -> Result<Plan, Error> {
        Ok(plan(&desired.definitions, &Deployed::of(&base.definitions), self.allow_empty)?)
    }

    /// Publishes the commit. Returns the plan that was applied, with the store's serial after it.
    pub async fn apply(&self, desired: &Desired, store: &Store) -> Result<Plan, Error> {
        let plan = self.plan(desired, Some(store)).await?;
        let data_root = self.data_root.as_ref().map(|root| root.to_string_lossy());
        let publication = Publication {
            plan: &plan,
            definitions: &desired.definitions,
            home: &self.home,
            adopt: self.adopt,
            commit: &desired.commit.id,
            author: &desired.commit.author,
            results_commit: &desired.commit.last_touch,
            data_root: data_root.as_deref(),
        };
        let serial = store.publish(&publication, Timestamp::now()).await?;
        Ok(Plan { serial, ..plan })
    }
}
