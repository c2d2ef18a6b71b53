//! The form on a controller. It connects only to deployed Resources, and only for those whom their `access` lets in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use serde_json::{Value as Json, json};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::{Candidate, Catalog, Offers};
use crate::datastore::Access;
use crate::definition::form::{Form, Input, Known, Lookup};
use crate::definition::load::Files;
use crate::definition::{Definition, Family, Resource, to_yaml};
use crate::forge::{Forge, Opened, Proposal};
use crate::llm::Model;
use crate::operation::agenda::cancel_after;
use crate::operation::calls::Caller;
use crate::operation::deploy::Target;
use crate::operation::inputs::Inputs;
use crate::operation::pull::DAMAGED;
use crate::operation::suggest::Subject;
use crate::operation::{Error, ask};
use crate::outcome::{Role, Run};
use crate::plan::access::{self, Asker, FORM_BRANCHES, SavedForm};
use crate::plan::{Deployed, plan};
use crate::store::Store;

pub const ROLE: Role = Role::Admin;
const TRIALS_AT_ONCE: usize = 2;
/// A form sets its own time-outs, so they are not what ends a trial.
const LONGEST_TRIAL: Duration = Duration::from_secs(120);

pub struct Site {
    store: Store,
    target: Target,
    access: Access,
    forge: Option<Arc<dyn Forge>>,
    /// The branch that is followed, unless that is the forge's default.
    branch: Option<String>,
    model: Option<Model>,
    catalog: Catalog,
    trials: Semaphore,
    /// With the store's serial.
    known: Mutex<(i64, Arc<Known>)>,
}

impl Site {
    pub fn new(
        store: Store,
        target: Target,
        access: Access,
        forge: Option<Arc<dyn Forge>>,
        branch: Option<String>,
        model: Option<Model>,
    ) -> Self {
        let (catalog, trials) = (Catalog::new(access.clone()), Semaphore::new(TRIALS_AT_ONCE));
        Self { store, target, access, forge, branch, model, catalog, trials, known: Mutex::default() }
    }

    pub fn has_forge(&self) -> bool {
        self.forge.is_some()
    }

    pub fn has_model(&self) -> bool {
        self.model.is_some()
    }

    pub async fn known(&self, caller: &Caller) -> Result<Arc<Known>, Error> {
        caller.require(ROLE)?;
        let mut known = self.known.lock().await;
        if known.0 != self.store.serial().await? {
            let deployed = self.store.deployed().await?;
            let live = deployed.current.iter().filter(|(_, current)| !current.is_archived && current.is_intact);
            let (tasks, others): (Vec<_>, Vec<_>) = live.partition(|(key, _)| key.family == Family::Task);
            let others: Vec<_> = others.iter().filter_map(|(_, it)| Definition::from_json(&it.json).ok()).collect();
            *known = (deployed.serial, Known::of(&others).with_tasks(tasks.iter().map(|(key, _)| &key.name)).into());
        }
        Ok(known.1.clone())
    }

    /// A deployed Resource whose names the caller may see.
    async fn resource(&self, caller: &Caller, name: &str) -> Result<Arc<Resource>, Error> {
        let resource = self.known(caller).await?.resources.get(name).cloned();
        let resource = resource.ok_or_else(|| Error::NotFound(format!("no Resource `{name}` is deployed")))?;
        match asker(caller).may_draft_on(&resource) {
            true => Ok(resource),
            false => Err(Error::Forbidden(format!("the `access` of `{name}` doesn't list {}", asker(caller)))),
        }
    }

    /// The tables and columns for each field that takes some.
    pub async fn offers(&self, caller: &Caller, form: &Form) -> BTreeMap<Lookup, Offers> {
        const MOST_LOOKUPS: usize = 16;
        let lookup = |input: &Input| if let Input::Names { lookup, .. } = input { Some(lookup.clone()) } else { None };
        let lookups: BTreeSet<Lookup> = form.fields().into_iter().filter_map(|field| lookup(&field.input)).collect();
        let look_up = |lookup: Lookup| async move {
            let offers = match self.resource(caller, &lookup.resource).await {
                Ok(resource) => {
                    self.catalog.offers(&resource, lookup.table.as_deref(), &CancellationToken::new()).await
                }
                Err(error) => Err(error.to_string()),
            };
            (lookup, offers)
        };
        join_all(lookups.into_iter().take(MOST_LOOKUPS).map(look_up)).await.into_iter().collect()
    }

    /// Has the model propose a task on a Resource whose names the caller may see.
    pub async fn ask(
        &self,
        caller: &Caller,
        resource: &str,
        tables: Vec<String>,
        question: &str,
    ) -> Result<ask::Proposal, Error> {
        let known = self.known(caller).await?;
        let model =
            self.model.as_ref().ok_or_else(|| Error::Usage("this controller has no language model".to_owned()))?;
        let request = json!({"resource": resource, "tables": tables, "question": question});
        let asking = async {
            self.resource(caller, resource).await?;
            let subject = Subject::new(resource, tables, &known.resources, known.task_names())?;
            let _turn = self.turn()?;
            ask::propose(model, question, &subject, self.access.clone(), &CancellationToken::new()).boxed().await
        };
        caller.audited(&self.store, "form ask", &request, asking).await
    }

    fn turn(&self) -> Result<SemaphorePermit<'_>, Error> {
        let busy = |_| Error::Environment("other definitions are being tried: try again in a moment".to_owned());
        self.trials.try_acquire().map_err(busy)
    }

    /// Valid among what is deployed, whoever asks.
    pub async fn file(&self, caller: &Caller, form: &Form) -> Result<Candidate, Error> {
        caller.require(ROLE)?;
        self.among(form, &self.store.deployed().await?)
    }

    fn among(&self, form: &Form, deployed: &Deployed) -> Result<Candidate, Error> {
        let live = deployed.current.iter().filter(|(_, current)| !current.is_archived);
        if live.clone().any(|(_, current)| !current.is_intact) {
            return Err(Error::Environment(DAMAGED.to_owned()));
        }
        let file = [&*self.target.home.path, &form.file()].join("/").trim_start_matches('/').to_owned();
        tokio::task::block_in_place(|| {
            let contents = live.map(|(key, current)| {
                let in_git = current.hold.as_ref().map_or(&current.json, |hold| &hold.in_git);
                let mut document: Json = serde_json::from_str(in_git).unwrap_or_default();
                // It holds its template's properties already.
                document.get_mut("spec").and_then(Json::as_object_mut).map(|spec| spec.shift_remove("template"));
                (format!("the deployed {} {}", current.kind, key.name), to_yaml(&document).into_bytes())
            });
            let others = Files { contents: contents.collect(), ..Files::default() };
            Candidate::new(form, file, "", others, &self.target.load_options())
        })
    }

    /// Valid, and a change that the caller's own pull request could make.
    async fn admit(&self, caller: &Caller, form: &Form) -> Result<Candidate, Error> {
        let deployed = self.store.deployed().await?;
        let candidate = self.among(form, &deployed)?;
        let mut changes = plan(&candidate.all, &deployed, true)?.changes;
        changes.retain(|change| change.key() == candidate.definition.key());
        if changes.is_empty() {
            return Err(Error::Usage(format!("the name `{}` is taken", form.name())));
        }
        let mut guards = candidate.all.resources().clone();
        guards.retain(|name, _| candidate.definition.as_resource().is_none_or(|new| new.name() != name));
        match access::refusals(asker(caller), &changes, &deployed, &guards).pop() {
            Some((_, reason)) => Err(Error::Forbidden(reason)),
            None => Ok(candidate),
        }
    }

    /// Runs a task. A Resource is never connected to: it could name any secret and any host.
    pub async fn validate(&self, caller: &Caller, form: &Form) -> Result<(Candidate, Option<Run>), Error> {
        caller.require(ROLE)?;
        let trial = async {
            let candidate = self.admit(caller, form).await?;
            let _turn = self.turn()?;
            let (limit, inputs) = (CancellationToken::new(), Inputs::default());
            let run = cancel_after(LONGEST_TRIAL, &limit, candidate.run(&inputs, self.access.clone(), &limit)).await;
            match run {
                Err(Error::Interrupted) => {
                    Err(Error::Usage(format!("a trial is stopped after {} s", LONGEST_TRIAL.as_secs())))
                }
                run => Ok((candidate, run?)),
            }
        };
        caller.audited(&self.store, "form validate", &form.document, trial).await
    }

    /// Opens a pull request, under the controller's login, and notes whose it is.
    pub async fn save(&self, caller: &Caller, form: &Form) -> Result<Opened, Error> {
        caller.require(ROLE)?;
        let forge = self.forge.as_deref().ok_or_else(|| Error::Usage("this controller has no forge".to_owned()))?;
        let saving = async {
            let Candidate { file, yaml, definition, .. } = self.admit(caller, form).await?;
            let base = match &self.branch {
                Some(branch) => branch.clone(),
                None => forge.default_branch().await?,
            };
            let (name, id) = (form.name(), uuid::Uuid::new_v4().simple().to_string());
            let branch = format!("{FORM_BRANCHES}{:.60}-{id:.12}", name.replace('.', "-"));
            let title = format!("Add the {} {name}", definition.kind());
            let login = caller.forge_login.as_ref().map(|login| format!(", as `{login}`")).unwrap_or_default();
            let body = format!("Saved in Tallyline's form with the token `{}`{login}.", caller.name);

            let saved = SavedForm { hash: definition.content().hash, forge_login: caller.forge_login.clone() };
            self.store.note_saved_form(&forge.name(), &branch, &saved).await?;
            let proposal =
                Proposal { base: &base, branch: &branch, file: &file, content: &yaml, title: &title, body: &body };
            let opened = proposal.open(forge).await;
            self.store.settle_saved_form(&branch, opened.as_ref().ok().map(|opened| opened.number)).await?;
            opened.map_err(|error| {
                let causes = "the file may be there already, or the controller's token may not write to the repository";
                Error::Environment(format!("the forge did not take {file}: {error}. If it refused, {causes}"))
            })
        };
        caller.audited(&self.store, "form save", &form.document, saving).await
    }
}

fn asker(caller: &Caller) -> Asker<'_> {
    Asker::of_token(caller.forge_login.as_deref())
}
