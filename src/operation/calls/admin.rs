//! Tokens and the audit trail.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Caller, LARGEST_PAGE, cut, existing, page_size};
use crate::definition::Parsed;
use crate::operation::Error;
use crate::outcome::Role;
use crate::store::{AuditRow, Store, TokenRow};
use crate::value::Duration;

/// Make a token. Its secret is given once, and only its hash is stored.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CreateToken {
    /// It stands for its holder in reviews and in the audit trail.
    pub name: String,
    pub role: Role,
    /// How long it lasts, as in `90d`. Without this, until it is revoked.
    pub expires: Option<Parsed<Duration>>,
    /// Who its holder is to a Resource's `access`. A token can pass on only its own.
    pub forge_login: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    pub token: String,
    #[serde(flatten)]
    pub row: TokenRow,
}

impl Call for CreateToken {
    const ROLE: Role = Role::Admin;
    const CHANGE: Option<&str> = Some("token create");
    type Reply = NewToken;

    async fn answer(self, caller: &Caller, store: Option<&Store>) -> Result<NewToken, Error> {
        let Self { name, role, expires, forge_login } = self;
        let is_plain =
            name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "._-@".contains(c));
        if !is_plain || name.len() > 128 {
            return Err(Error::Usage("a token's name is up to 128 letters, digits, `.`, `_`, `-` or `@`".to_owned()));
        }
        forge_login.iter().try_for_each(|login| check_forge_login(login, caller))?;
        let created_at = Timestamp::now();
        let expires_at = expires.map(|lasts| created_at.checked_add(lasts.0.0).unwrap_or(Timestamp::MAX));
        let row = TokenRow { name, role, forge_login, created_by: caller.name.clone(), created_at, expires_at };
        let taken =
            || Error::Usage(format!("there is a token `{}` already: revoke it, or choose another name", row.name));
        Ok(NewToken { token: existing(store)?.create_token(&row).await?.ok_or_else(taken)?, row })
    }
}

/// If a token could give any login, every `ADMIN` would be an author of every Resource.
fn check_forge_login(login: &str, caller: &Caller) -> Result<(), Error> {
    if !(1..=255).contains(&login.len()) || !login.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        return Err(Error::Usage(
            "a forge login is letters, digits, `.`, `_` or `-`, with no `@` before it".to_owned(),
        ));
    } else if !caller.has_store && !caller.forge_login.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(login)) {
        let reason =
            "a token can pass on only its own forge login: make this one on the state store, without `--server`";
        return Err(Error::Forbidden(reason.to_owned()));
    }
    Ok(())
}

/// List the tokens, without their secrets.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListTokens {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Tokens {
    pub tokens: Vec<TokenRow>,
}

impl Call for ListTokens {
    const ROLE: Role = Role::Admin;
    type Reply = Tokens;

    async fn answer(self, _: &Caller, store: Option<&Store>) -> Result<Tokens, Error> {
        let Some(store) = store else { return Ok(Tokens { tokens: Vec::new() }) };
        Ok(Tokens { tokens: store.tokens().await? })
    }
}

/// Revoke a token, and end its sign-ins. The reply lists those that are left.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RevokeToken {
    pub name: String,
}

impl Call for RevokeToken {
    const ROLE: Role = Role::Admin;
    const CHANGE: Option<&str> = Some("token revoke");
    type Reply = Tokens;

    async fn answer(self, caller: &Caller, store: Option<&Store>) -> Result<Tokens, Error> {
        if !existing(store)?.revoke_token(&self.name).await? {
            return Err(Error::NotFound(format!(
                "there is no token `{}`: `tallyline token list` shows them",
                self.name
            )));
        }
        ListTokens {}.answer(caller, store).await
    }
}

/// List every change, newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListAudit {
    /// The `next` of the page before.
    pub cursor: Option<i64>,
    pub limit: Option<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Audit {
    pub audit: Vec<AuditRow>,
    pub next: Option<i64>,
}

impl Call for ListAudit {
    const ROLE: Role = Role::Admin;
    type Reply = Audit;

    async fn answer(self, _: &Caller, store: Option<&Store>) -> Result<Audit, Error> {
        let Some(store) = store else { return Ok(Audit { audit: Vec::new(), next: None }) };
        let size = page_size(self.limit, LARGEST_PAGE);
        let mut audit = store.audit(self.cursor.unwrap_or(i64::MAX), size + 1).await?;
        Ok(Audit { next: cut(&mut audit, size, |entry| entry.id), audit })
    }
}
