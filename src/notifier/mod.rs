//! Sends a message to a Notifier's receiver: a file for each channel.

mod email;
mod message;
mod post;
mod slack;
mod webhook;
mod wording;

use std::time::Duration;

pub use message::{Links, Message};

use self::post::post;
use crate::definition::secret::MASK;
use crate::definition::{Channel, NotifierSpec};
use crate::secrets::Secrets;

/// How long one attempt may take.
pub const TIMEOUT: Duration = Duration::from_secs(15);

/// It holds no part of a secret.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct SendError {
    reason: String,
    /// How long the receiver asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl SendError {
    fn new(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), retry_after: None }
    }
}

/// Makes one attempt. Secrets are read now, so one that was changed or added since is used.
pub async fn send(spec: &NotifierSpec, secrets: &Secrets, message: Message) -> Result<(), SendError> {
    let message = if spec.include_values { message } else { message.without_values() };
    let receiver = secrets.fill(&spec.url).map_err(SendError::new)?;
    let url = url::Url::parse(receiver.text.trim())
        .map_err(|error| SendError::new(format!("its `url` is not valid: {error}")))?;
    let attempt = async {
        match spec.channel {
            Channel::Slack => post(&url, slack::body(&message).to_string(), None).await,
            Channel::Webhook => webhook::send(&url, spec, secrets, &message).await,
            Channel::Email => email::send(&url, spec, &message).await,
        }
    };
    let silent = |_| Err(SendError::new(format!("it did not answer within {} seconds", TIMEOUT.as_secs())));
    tokio::time::timeout(TIMEOUT, attempt).await.unwrap_or_else(silent).map_err(|error| {
        // A certificate's error names the host, which may be part of the secret.
        let (reason, host) = (receiver.scrub(&error.reason), url.host_str().filter(|host| !spec.url.contains(host)));
        let reason = host.map(|host| reason.replace(host, MASK)).unwrap_or(reason);
        SendError { reason, ..error }
    })
}
