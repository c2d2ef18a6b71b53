//! Judges a pull request by the result of merging it, and against what is deployed.

use std::sync::Arc;

use itertools::Itertools;

use super::Error;
use super::deploy::Target;
use super::preview::Rehearsal;
use crate::definition::load::{Known, Loaded};
use crate::forge::PullRequest;
use crate::plan::access::{Asker, SavedForm};
use crate::plan::assessment::{Assessment, Preview};
use crate::plan::{Deployed, access, plan};
use crate::source::{Merge, Repository, SourceError};
use crate::store::{Deployment, Store};

pub(super) const DAMAGED: &str = "A deployed version is damaged, so nothing can be held against it";

/// What every pull request is held against.
pub struct Baseline {
    target: Target,
    deployed: Deployed,
    deployment: Arc<Deployment>,
    known: Known,
}

impl Baseline {
    pub async fn read(target: &Target, store: &Store) -> Result<Self, Error> {
        target.check_store(store).await?;
        let deployed = store.deployed().await?;
        let (known, deployment) = (store.known_files(&deployed).await?, store.deployment().await?);
        Ok(Self { target: target.clone(), deployed, deployment, known })
    }

    /// All that can be said without data, and the preview that is still to be run.
    pub fn assess(
        &self,
        repository: &Repository,
        base: &str,
        pull: &PullRequest,
        saved: Option<&SavedForm>,
    ) -> Result<(Assessment, Option<Rehearsal>), Error> {
        // Without files, there is either an assessment of why, or a fault.
        let merge = |known: &Known| {
            let why = match repository.merge(base, &pull.head, &pull.reference, known).map_err(Err)? {
                Merge::Clean(files) => return Ok(files),
                Merge::TooLarge(why) => format!("It is too large to be checked: {why}"),
                Merge::Conflict(paths) => {
                    format!("It has a conflict with the base branch, in {}", paths.iter().take(20).join(", "))
                }
            };
            Err(Ok::<_, SourceError>(Assessment::Refused(why)))
        };
        Ok(match self.target.load(&self.known, merge) {
            Ok(loaded) => self.try_assess(pull, saved, loaded).unwrap_or_else(|ended| (ended, None)),
            Err(unmerged) => (unmerged?, None),
        })
    }

    fn try_assess(
        &self,
        pull: &PullRequest,
        saved: Option<&SavedForm>,
        Loaded { documents, mut diagnostics, definitions }: Loaded,
    ) -> Result<(Assessment, Option<Rehearsal>), Assessment> {
        let Self { target, deployed, deployment, .. } = self;
        // A damaged Resource may have lost its access rules, and a damaged task its Resource.
        if deployed.current.values().any(|current| !current.is_intact && !current.is_archived) {
            return Err(Assessment::Unknown(DAMAGED));
        }
        let Some(definitions) = definitions else { return Err(Assessment::Invalid(diagnostics)) };
        let changes = plan(&definitions, deployed, target.allow_empty || deployed.current.is_empty())
            .map_err(|refusal| Assessment::Refused(format!("It would not be published: {refusal}")))?
            .changes;

        let judge = |change| {
            let asker = Asker::of_pull(&pull.author, pull.branch.as_deref().unwrap_or_default(), saved, change);
            access::refusals(asker, std::slice::from_ref(change), deployed, &deployment.resources)
        };
        let refusals: Vec<_> = changes.iter().flat_map(judge).collect();
        let rehearsal = match () {
            () if changes.is_empty() => Err("no definition changes"),
            () if pull.is_from_fork() => Err("SQL from a fork is never run"),
            () if !refusals.is_empty() => Err("its author may not make these changes"),
            () => Rehearsal::new(&changes, &definitions, deployment).ok_or("no check changes"),
        };
        diagnostics.extend(refusals.iter().map(|(key, reason)| definitions.error_at(key, "", reason)));
        let preview = rehearsal.as_ref().map_or_else(|reason| Preview::LeftOut(reason), |_| Preview::Running);
        Ok((Assessment::Planned { definitions: documents, diagnostics, changes, preview }, rehearsal.ok()))
    }
}
