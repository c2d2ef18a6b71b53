//! `notifier test`: one message, sent at once and past the outbox.

use std::sync::Arc;

use super::Error;
use crate::definition::Notifier;
use crate::notifier::{self, Links, Message};
use crate::secrets::Secrets;

pub async fn send_trial(name: &str, known: &[Arc<Notifier>], secrets: &Secrets, links: Links) -> Result<(), Error> {
    let unknown =
        || Error::Usage(format!("there is no Notifier `{name}`: publish it, or name its folder of definitions"));
    let notifier = known.iter().find(|notifier| notifier.name() == name).ok_or_else(unknown)?;
    let message = Message { id: uuid::Uuid::new_v4().to_string(), environment: None, notices: Vec::new(), links };
    let sent = notifier::send(&notifier.spec, secrets, message).await;
    sent.map_err(|error| Error::Environment(format!("`{name}` could not be sent the trial: {error}")))
}
