//! What a schema can't check in Notifiers and `NOTIFY` handlers.

use std::collections::HashSet;

use super::fault::{Fault, error, unknown};
use super::meaning::check_url;
use crate::definition::secret::{is_reference, starts_with_one};
use crate::definition::{Channel, Notifier, Policy, Task};
use crate::value::Duration;

const REMEDY: &str = "write `${secret.NAME}` in its place, and change it if it was pushed";

pub fn check_notifier(notifier: &Notifier) -> Vec<Fault> {
    let spec = &notifier.spec;
    let mut faults = match spec.channel {
        Channel::Email => check_url(&spec.url, &["smtp://", "smtps://"]),
        _ if starts_with_one(&spec.url) => Vec::new(),
        _ => vec![error("/url", format!("whoever knows this `url` can post to it, so it must be a secret; {REMEDY}"))],
    };
    if spec.signing_secret.as_deref().is_some_and(|key| !is_reference(key)) {
        faults.push(error("/signingSecret", format!("the key must not be typed here; {REMEDY}")));
    }
    if let Some(audience) = &spec.audience {
        if audience.owners.is_empty() && audience.tags.is_empty() {
            faults.push(error("/match", "`match` fits no task: give it `owners` or `tags`"));
        }
        faults.extend(check_policy(&audience.policy, "/match"));
    }
    faults
}

pub fn check_handlers(task: &Task, notifiers: &HashSet<&str>) -> Vec<Fault> {
    let (mut named, mut faults) = (HashSet::new(), Vec::new());
    for (index, handler) in task.settings.handlers.iter().enumerate() {
        let Some(params) = &handler.params else { continue };
        let (name, at) = (params.notify_config_id.as_str(), format!("/handlers/{index}/params"));
        let name_at = format!("{at}/notifyConfigId");
        if !notifiers.contains(name) {
            faults.push(unknown(&name_at, "Notifier", name, notifiers.iter().copied()));
        } else if !named.insert(name) {
            faults.push(error(name_at, format!("two handlers notify `{name}`: merge them")));
        }
        faults.extend(check_policy(&params.policy, &at));
    }
    faults
}

fn check_policy(policy: &Policy, at: &str) -> Option<Fault> {
    let is_too_short = *policy.repeat_every < Duration::seconds(1);
    is_too_short.then(|| error(format!("{at}/repeatEvery"), "`repeatEvery` must be at least `1s`"))
}
