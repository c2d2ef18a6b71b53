//! `schema --live`: the names that a project's definitions can refer to.

use std::time::Duration;

use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use super::Error;
use crate::datastore::{Access, Datastores, Limits};
use crate::definition::Definition;
use crate::definition::load::Definitions;
use crate::definition::schema::Names;

const TIMEOUT: Duration = Duration::from_secs(30);

/// The names, and for each Resource that could not list its tables, why.
pub async fn gather(
    definitions: &Definitions,
    access: Access,
    cancel: &CancellationToken,
) -> Result<(Names, Vec<String>), Error> {
    let datastores = Datastores::new(access);
    let limits = Limits::new(TIMEOUT, cancel);
    let listed = definitions.resources().iter().map(async |(name, resource)| {
        (name, if resource.spec.enabled { datastores.get(resource).tables(&limits).await } else { Ok(Vec::new()) })
    });
    let (mut names, mut faults) = (Names::default(), Vec::new());
    for (name, tables) in join_all(listed).await {
        faults.extend(tables.as_ref().err().map(|error| format!("the tables of `{name}` are left out: {error}")));
        names.resources.insert(name.clone(), tables.unwrap_or_default());
    }
    datastores.close().await;
    for definition in definitions.iter() {
        match definition {
            Definition::Template(it) => names.templates.push((it.metadata.name.clone(), it.spec.kind)),
            Definition::Notifier(it) => names.notifiers.push(it.name().to_owned()),
            _ => {}
        }
    }
    if cancel.is_cancelled() { Err(Error::Interrupted) } else { Ok((names, faults)) }
}
