//! Tokens, and the browser sign-ins that rest on them.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sqlx::{query, query_as};
use uuid::Uuid;

use super::{Store, StoreError, time, word};
use crate::definition::spelling;
use crate::outcome::Role;

pub const SIGN_IN_LASTS: SignedDuration = SignedDuration::from_hours(14 * 24);

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenRow {
    pub name: String,
    pub role: Role,
    /// Who its holder is to a Resource's `access`.
    pub forge_login: Option<String>,
    pub created_by: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Clone)]
pub struct Holder {
    pub name: String,
    pub role: Role,
    pub forge_login: Option<String>,
}

/// Name, role, forge login, creator, creation and expiry.
type Row = (String, String, Option<String>, String, i64, Option<i64>);

/// 244 bits from the system's random source. The prefix lets a scanner know a leaked one.
fn new_secret(prefix: &str) -> String {
    format!("{prefix}_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

impl Store {
    /// Returns the token's secret, or nothing if its name is taken.
    pub async fn create_token(&self, token: &TokenRow) -> Result<Option<String>, StoreError> {
        let secret = new_secret("tly");
        let mut write = self.write().await?;
        let inserted = query("INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (name) DO NOTHING")
            .bind(&token.name)
            .bind(hash(&secret))
            .bind(spelling(&token.role))
            .bind(&token.created_by)
            .bind(token.created_at.as_millisecond())
            .bind(token.expires_at.map(|at| at.as_millisecond()))
            .bind(&token.forge_login)
            .execute(&mut *write)
            .await?;
        write.commit().await.map(|()| (inserted.rows_affected() > 0).then_some(secret))
    }

    pub async fn tokens(&self) -> Result<Vec<TokenRow>, StoreError> {
        let sql = "SELECT name, role, forge_login, created_by, created_at, expires_at FROM tokens ORDER BY name";
        let rows: Vec<Row> = query_as(sql).fetch_all(&mut self.read().await?).await?;
        let tokens = rows.into_iter().map(|(name, role, forge_login, created_by, created_at, expires_at)| {
            Ok(TokenRow {
                name,
                role: word(role)?,
                forge_login,
                created_by,
                created_at: time(created_at),
                expires_at: expires_at.map(time),
            })
        });
        tokens.collect()
    }

    /// Says whether there was such a token.
    pub async fn revoke_token(&self, name: &str) -> Result<bool, StoreError> {
        let mut write = self.write().await?;
        let deleted = query("DELETE FROM tokens WHERE name = $1").bind(name).execute(&mut *write).await?;
        write.commit().await.map(|()| deleted.rows_affected() > 0)
    }

    /// The holder of a token that holds now. Nothing is cached, so that a revoked one is out at once.
    pub async fn token_holder(&self, secret: &str, now: Timestamp) -> Result<Option<Holder>, StoreError> {
        self.holder(
            "SELECT name, role, forge_login FROM tokens WHERE hash = $1 AND COALESCE(expires_at, $2 + 1) > $2",
            secret,
            now,
        )
        .await
    }

    pub async fn signed_in(&self, secret: &str, now: Timestamp) -> Result<Option<Holder>, StoreError> {
        let sql = "SELECT name, role, forge_login FROM sign_ins JOIN tokens ON tokens.hash = token_hash \
                   WHERE sign_ins.hash = $1 AND sign_ins.expires_at > $2 AND COALESCE(tokens.expires_at, $2 + 1) > $2";
        self.holder(sql, secret, now).await
    }

    async fn holder(&self, sql: &'static str, secret: &str, now: Timestamp) -> Result<Option<Holder>, StoreError> {
        let found: Option<(String, String, Option<String>)> =
            query_as(sql).bind(hash(secret)).bind(now.as_millisecond()).fetch_optional(&mut self.read().await?).await?;
        found.map(|(name, role, forge_login)| Ok(Holder { name, role: word(role)?, forge_login })).transpose()
    }

    /// Returns a secret for a cookie, so that the token itself never rests in a browser.
    pub async fn sign_in(&self, token: &str, now: Timestamp) -> Result<Option<String>, StoreError> {
        if self.token_holder(token, now).await?.is_none() {
            return Ok(None);
        }
        let secret = new_secret("tls");
        let mut write = self.write().await?;
        query("DELETE FROM sign_ins WHERE expires_at <= $1").bind(now.as_millisecond()).execute(&mut *write).await?;
        let insert = query("INSERT INTO sign_ins VALUES ($1, $2, $3)").bind(hash(&secret)).bind(hash(token));
        insert.bind((now + SIGN_IN_LASTS).as_millisecond()).execute(&mut *write).await?;
        write.commit().await.map(|()| Some(secret))
    }

    pub async fn sign_out(&self, secret: &str) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        query("DELETE FROM sign_ins WHERE hash = $1").bind(hash(secret)).execute(&mut *write).await?;
        write.commit().await
    }
}
