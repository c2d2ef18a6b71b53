//! `run --changed-since`: the tasks that a branch changed, on the Resources of the commit that it goes into.

use std::path::Path;

use super::{Error, valid};
use crate::definition::load::{self, Definitions};
use crate::definition::{Family, Resources, Task};
use crate::plan::{Action, Change, Deployed, plan};
use crate::source::{Credentials, Repository};

/// How far back to look for a valid commit.
const MOST_ANCESTORS: usize = 50;

pub struct Changed {
    pub tasks: Vec<String>,
    /// Those of the base. A branch must not send a secret to a server of its own choice.
    pub resources: Resources,
}

pub fn since(reference: &str, folder: &Path, current: &Definitions, options: &load::Options) -> Result<Changed, Error> {
    let repository = Repository::open(&folder.to_string_lossy(), Path::new("."), Credentials::default())?;
    let base = repository.resolve(Some(reference))?.id;
    // What the base has changed since the branch left it is not the branch's doing.
    let fork = newest_valid(&repository, &repository.merge_base(&base)?, options)?;
    let changes = plan(current, &Deployed::of(&fork), true)?.changes;
    let is_changed_task = |change: &Change| change.kind.family() == Family::Task && change.action != Action::Archive;
    let tasks = changes.into_iter().filter(is_changed_task).map(|change| change.name).collect();
    Ok(Changed { tasks, resources: newest_valid(&repository, &base, options)?.resources().clone() })
}

/// The commit's definitions or, if it is broken, those that a controller would still be running. So a fix can pass.
fn newest_valid(repository: &Repository, commit: &str, options: &load::Options) -> Result<Definitions, Error> {
    let ancestors = (0..MOST_ANCESTORS).map_while(|steps| repository.resolve(Some(&format!("{commit}~{steps}"))).ok());
    for ancestor in ancestors {
        if let Ok((definitions, _)) = valid(load::load(repository.files(&ancestor, &Default::default())?, options)) {
            return Ok(definitions);
        }
    }
    Err(Error::Usage(format!("the definitions of {commit:.7} are invalid, and so are those of the commits before it")))
}

impl Changed {
    /// Why a task can't run on the base's Resources. `own` are the branch's.
    pub fn obstacle(&self, task: &Task, own: &Resources) -> Option<String> {
        let engine = |resources: &Resources, name: &str| resources.get(name).map(|resource| resource.spec.engine);
        let missing =
            task.resource_names().into_iter().find(|name| engine(&self.resources, name) != engine(own, name))?;
        Some(format!("the Resource `{missing}` is new, or of another type, on this branch"))
    }
}
