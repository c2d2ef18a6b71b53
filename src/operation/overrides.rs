//! `rollback`, `suspend` and `resume`: a person overrides Git for a while, and `tallyline/sync` says so.

use std::collections::BTreeSet;

use super::{Error, unknown_task};
use crate::definition::{Content, Definition, Family, Key, Task};
use crate::plan::drift::{Override, OverrideAction};
use crate::store::{Deployment, Store};

pub async fn apply(store: &Store, name: &str, wanted: &Override) -> Result<(), Error> {
    let (deployed, deployment) = (store.deployed().await?, store.deployment().await?);
    let current = deployed.current.get(&Key::new(Family::Task, name)).filter(|current| !current.is_archived);
    let current = current.ok_or_else(|| unknown_task(name, deployment.tasks.keys().map(String::as_str)))?;
    let refuse = |why: &str| Error::Usage(format!("`{name}` {why}"));
    let restored = match (wanted.action, &current.hold) {
        (OverrideAction::Suspend, _) => None,
        (OverrideAction::Resume, None) => return Err(refuse("is neither rolled back nor suspended")),
        (OverrideAction::Resume, Some(hold)) => Some(hold.in_git.clone()).filter(|json| *json != current.json),
        (OverrideAction::Rollback, _) => {
            let version = wanted.version.unwrap_or_default();
            let content = store.intact_content(name, version).await?;
            let json =
                content.ok_or_else(|| refuse(&format!("has no intact version {version}: see `tallyline versions`")))?;
            if json == current.json {
                return Err(refuse(&format!("already runs the content of version {version}")));
            }
            Some(json)
        }
    };
    let restored = restored.map(|json| {
        let task = Definition::from_json(&json).ok().and_then(|definition| definition.as_task().cloned());
        let task = task.ok_or_else(|| refuse("has a damaged version in the state store"))?;
        obstacle(&task, &deployment).map_or(Ok((task, Content::new(json))), |why| Err(refuse(&why)))
    });
    Ok(store.override_task(name, wanted, restored.transpose()?, deployed.serial).await?)
}

/// Why an earlier version could not run among today's definitions.
fn obstacle(task: &Task, deployment: &Deployment) -> Option<String> {
    if let Some(gone) = task.resource_names().into_iter().find(|name| !deployment.resources.contains_key(*name)) {
        return Some(format!("would need the Resource `{gone}`, which is no longer deployed"));
    }
    let (mut seen, mut waiting) = (BTreeSet::new(), Vec::from_iter(task.upstream(&deployment.resources)));
    while let Some(source) = waiting.pop() {
        match deployment.tasks.get(&source) {
            _ if source == task.name() => return Some("would read its own exports, through other tasks".to_owned()),
            None => return Some(format!("would need the task `{source}`, which is no longer deployed")),
            Some(published) if seen.insert(source) => waiting.extend(published.upstream.iter().cloned()),
            Some(_) => {}
        }
    }
    None
}
