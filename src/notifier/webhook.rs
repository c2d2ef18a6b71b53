//! JSON for a program, signed so that it can tell who sent it.

use aws_lc_rs::hmac;
use jiff::Timestamp;
use serde_json::json;
use url::Url;

use super::post::post;
use super::{Message, SendError, wording};
use crate::definition::NotifierSpec;
use crate::outcome::alert::Notice;
use crate::secrets::Secrets;

pub async fn send(url: &Url, spec: &NotifierSpec, secrets: &Secrets, message: &Message) -> Result<(), SendError> {
    let with_links = |notice: &Notice| {
        let mut entry = json!(notice);
        (entry["runUrl"], entry["commitUrl"]) = (message.links.run(notice).into(), message.links.commit(notice).into());
        entry
    };
    let body = json!({
        "id": message.id,
        "sentAt": Timestamp::now(),
        "environment": message.environment,
        "subject": wording::subject(message),
        "tasks": message.notices.iter().map(with_links).collect::<Vec<_>>(),
    })
    .to_string();
    let key = spec.signing_secret.as_ref().map(|key| secrets.fill(key)).transpose().map_err(SendError::new)?;
    if key.as_ref().is_some_and(|key| key.text.is_empty()) {
        return Err(SendError::new("its `signingSecret` is empty"));
    }
    let tag = key.map(|key| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.text.as_bytes()), body.as_bytes()));
    post(url, body, tag.map(|tag| format!("sha256={}", hex::encode(tag)))).await
}
