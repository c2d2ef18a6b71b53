//! Logs in as a GitHub App, whose private key buys tokens that last an hour.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::sync::Mutex;

use super::ForgeError;
use super::api::{Api, parse};

/// A token is replaced this long before it expires, so that it outlasts a slow fetch.
const MARGIN: SignedDuration = SignedDuration::from_mins(10);

pub struct Installation {
    app_id: String,
    key: RsaKeyPair,
    token: Mutex<Option<Token>>,
}

#[derive(Deserialize)]
struct Token {
    token: String,
    expires_at: Timestamp,
}

impl Installation {
    /// There is none unless `pem` holds an RSA private key.
    pub fn new(app_id: String, pem: &[u8]) -> Option<Self> {
        let key = match PrivateKeyDer::from_pem_slice(pem).ok()? {
            PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
            other => RsaKeyPair::from_pkcs8(other.secret_der()),
        };
        Some(Self { app_id, key: key.ok()?, token: Mutex::default() })
    }

    pub async fn token(&self, api: &Api) -> Result<String, ForgeError> {
        let mut cached = self.token.lock().await;
        if let Some(fresh) = cached.as_ref().filter(|token| token.expires_at > Timestamp::now() + MARGIN) {
            return Ok(fresh.token.clone());
        }
        let proof = self.proof()?;
        let found: Json = api.call_as(&proof, Method::GET, &format!("{}/installation", api.repository)).await?;
        let url = format!("{}/app/installations/{}/access_tokens", api.root, parse::<i64>(&found["id"])?);
        Ok(cached.insert(api.call_as(&proof, Method::POST, &url).await?).token.clone())
    }

    pub async fn login(&self, api: &Api) -> Result<String, ForgeError> {
        let app: Json = api.call_as(&self.proof()?, Method::GET, &format!("{}/app", api.root)).await?;
        Ok(format!("{}[bot]", parse::<String>(&app["slug"])?))
    }

    /// A JSON Web Token. Its times leave a minute for a clock that differs from GitHub's.
    fn proof(&self) -> Result<String, ForgeError> {
        let now = Timestamp::now().as_second();
        let parts =
            [json!({"alg": "RS256", "typ": "JWT"}), json!({"iss": self.app_id, "iat": now - 60, "exp": now + 540})];
        let message = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.key.public_modulus_len()];
        self.key
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature)
            .map_err(|_| ForgeError::new("the App's key can't sign"))?;
        Ok(format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}
