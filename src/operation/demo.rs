//! What `demo` adds to the starter: a month of real runs, a change of version, and a review that waits.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use tokio_util::sync::CancellationToken;

use super::deploy::Target;
use super::inputs::{Inputs, Selection};
use super::{Error, starter, trigger};
use crate::datastore::Access;
use crate::outcome::Role;
use crate::source::{Repository, commit_files};
use crate::store::{Store, TokenRow};
use crate::value::Time;

const SALES_FILE: &str = "checks/daily-sales.yaml";
const SALES: &str = include_str!("../../examples/starter/demo/daily-sales.yaml");
const TOKEN: &str = "demo";

/// Makes the repository, unless it is there from an earlier demo. Says whether it did.
pub async fn create(folder: &Path) -> Result<bool, Error> {
    if folder.join(".git").exists() {
        // Nothing may be committed to a repository that is someone's own.
        let taken = || Error::Usage(format!("{} is another repository: choose a new folder", folder.display()));
        return if folder.join(SALES_FILE).exists() { Ok(false) } else { Err(taken()) };
    }
    let ledger = ("checks/ledger.yaml", include_str!("../../examples/starter/demo/ledger.yaml"));
    starter::create(folder, &[(SALES_FILE, SALES), ledger], include_str!("../../examples/starter/demo/more.sql")).await
}

/// Checks each of the last thirty days, and tightens a bound on the way.
pub async fn make_history(
    folder: &Path,
    repository: &Repository,
    target: &Target,
    store: &Store,
    access: &Access,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let selection = Selection { tasks: vec!["daily-sales".to_owned()], ..Selection::default() };
    for (days_ago, definition) in [(12..30, None), (1..12, Some(SALES.replace("minValue: 1500", "minValue: 2500")))] {
        if let Some(definition) = definition {
            starter::write(&folder.join(SALES_FILE), &definition)?;
            commit_files(folder, &[SALES_FILE], "Expect more revenue")?;
        }
        let (desired, plan) = target.propose(repository, repository.resolve(None)?, Some(store)).await?;
        target.apply(&desired, plan, store).await?;
        let mut ids = Vec::new();
        for days in days_ago.rev() {
            let at = Time::Instant((Timestamp::now() - SignedDuration::from_hours(24 * days)).into());
            ids.extend(trigger::enqueue(store, &selection, &Inputs { at: Some(at), ..Inputs::default() }).await?);
        }
        trigger::wait(store, &ids, access.clone(), stop, |_| {}).await?;
    }
    // The statuses of the first commit would only clutter the log.
    let live = repository.resolve(None)?.id;
    for status in
        store.next_round(false, Timestamp::now()).await?.statuses.iter().filter(|status| status.commit != live)
    {
        store.posted(status, &store.begin_post(status).await?.unwrap_or_default(), Timestamp::now()).await?;
    }
    Ok(())
}

/// The secret of a sign-in that lasts a day, and ends those of earlier demos.
pub async fn sign_in(store: &Store) -> Result<String, Error> {
    let now = Timestamp::now();
    let expires_at = Some(now + SignedDuration::from_hours(24));
    let token = TokenRow {
        name: TOKEN.to_owned(),
        role: Role::Admin,
        forge_login: None,
        created_by: TOKEN.to_owned(),
        created_at: now,
        expires_at,
    };
    store.revoke_token(TOKEN).await?;
    let secret = store.create_token(&token).await?.unwrap_or_default();
    store.sign_in(&secret, now).await?.ok_or_else(|| Error::Environment("another demo is using this store".to_owned()))
}
