//! From a commit to published versions: what `plan`, `apply` and the controller share.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{Error, valid};
use crate::definition::load::{self, Definitions, Files, Known, Loaded};
use crate::definition::{Diagnostic, Key};
use crate::plan::drift::{self, Drift};
use crate::plan::{Deployed, Plan, plan};
use crate::source::{Commit, Repository};
use crate::store::{Home, Location, Publication, Store, StoreError};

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

impl Desired {
    /// The versions that came from elsewhere or are damaged.
    fn astray(&self, deployed: &Deployed) -> Vec<Drift> {
        // Until a commit is published, its differences are its own, and only damage needs looking for.
        if !deployed.has_published(&self.commit.id) && deployed.current.values().all(|current| current.is_intact) {
            return Vec::new();
        }
        drift::find(&self.commit.id, &self.definitions, deployed).into_iter().filter(Drift::can_be_healed).collect()
    }
}

/// What came of holding the store to a commit.
pub enum Followed {
    Published(Plan),
    /// Versions have drifted, and were only reported.
    Unhealed {
        serial: i64,
    },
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
        let is_inside = state.file().is_some_and(|file| real(file).is_ok_and(|file| file.starts_with(&name)));
        let home = Home { repository: name, path: repository.path.clone(), environment, is_inside };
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

    pub(super) fn load_options(&self) -> load::Options {
        load::Options { environment: self.home.environment.clone(), ..load::Options::default() }
    }

    pub fn read(&self, repository: &Repository, commit: Commit, known: &Known) -> Result<Desired, Error> {
        let (definitions, validation) = valid(self.load(known, |known| repository.files(&commit, known))?)?;
        Ok(Desired { commit, definitions, warnings: validation.diagnostics })
    }

    /// Loads `files` without those that are known, or all of them if that leaves any doubt.
    pub(super) fn load<E>(&self, known: &Known, files: impl Fn(&Known) -> Result<Files, E>) -> Result<Loaded, E> {
        let options = self.load_options();
        match known.load(files(known)?, &options) {
            Some(loaded) => Ok(loaded),
            None => Ok(load::load(files(&Known::default())?, &options)),
        }
    }

    pub async fn check_store(&self, store: &Store) -> Result<(), Error> {
        if self.adopt { Ok(()) } else { Ok(store.check_home(&self.home).await?) }
    }

    /// What a commit is held against. Without a store, everything is new.
    pub async fn deployed(&self, store: Option<&Store>) -> Result<Deployed, Error> {
        let Some(store) = store else { return Ok(Deployed::default()) };
        let deployed = store.deployed().await?;
        match store.check_home(&self.home).await {
            // What was published from another path or environment has not drifted, even from the same commit.
            Err(StoreError::Foreign(_)) if self.adopt => Ok(Deployed { commits: Vec::new(), ..deployed }),
            checked => Ok(checked.map(|()| deployed)?),
        }
    }

    /// Reads a commit, and says what publishing it would change.
    pub async fn propose(
        &self,
        repository: &Repository,
        commit: Commit,
        store: Option<&Store>,
    ) -> Result<(Desired, Plan), Error> {
        let deployed = self.deployed(store).await?;
        let known = match store {
            Some(store) => store.known_files(&deployed).await?,
            None => Known::default(),
        };
        let desired = self.read(repository, commit, &known)?;
        self.plan(&desired, deployed).map(|plan| (desired, plan))
    }

    fn plan(&self, desired: &Desired, deployed: Deployed) -> Result<Plan, Error> {
        let astray = desired.astray(&deployed);
        Ok(drift::heal(&desired.definitions, deployed, astray, self.allow_empty)?)
    }

    /// What differs between two commits.
    pub fn compare(&self, repository: &Repository, commit: Commit, base: Commit) -> Result<(Desired, Plan), Error> {
        let desired = self.read(repository, commit, &Known::default())?;
        let proposed = |key: &Key| Some(desired.definitions.find(key)?.content().json.as_str());
        let base = self.read(repository, base, &Known::new(desired.definitions.index(), proposed))?;
        let plan = plan(&desired.definitions, &Deployed::of(&base.definitions), self.allow_empty)?;
        Ok((desired, plan))
    }

    /// Publishes the commit. Returns the plan that was applied, with the store's serial after it.
    pub async fn apply(&self, desired: &Desired, plan: Plan, store: &Store) -> Result<Plan, Error> {
        self.publish(plan, desired, store, None).await
    }

    /// Publishes the last valid commit of a controller's branch, which is at `head`. Once that is done, only healing can be left to do.
    pub async fn follow(
        &self,
        desired: &Desired,
        deployed: Deployed,
        head: &str,
        store: &Store,
        heals: bool,
    ) -> Result<Followed, Error> {
        let was_published = deployed.has_published(&desired.commit.id);
        let plan = self.plan(desired, deployed)?;
        if !heals && was_published && !plan.healed.is_empty() {
            store.note_unhealed(&desired.commit.id, desired.commit.id == head, &plan.healed, Timestamp::now()).await?;
            return Ok(Followed::Unhealed { serial: plan.serial });
        }
        self.publish(plan, desired, store, Some(head)).await.map(Followed::Published)
    }

    async fn publish(&self, plan: Plan, desired: &Desired, store: &Store, head: Option<&str>) -> Result<Plan, Error> {
        let data_root = self.data_root.as_ref().map(|root| root.to_string_lossy());
        let publication = Publication {
            plan: &plan,
            definitions: &desired.definitions,
            home: &self.home,
            adopt: self.adopt,
            branch_head: head,
            commit: &desired.commit.id,
            author: &desired.commit.author,
            results_commit: &desired.commit.last_touch,
            data_root: data_root.as_deref(),
        };
        let serial = store.publish(&publication, Timestamp::now()).await?;
        Ok(Plan { serial, ..plan })
    }
}
