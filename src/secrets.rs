//! Reads `${secret.NAME}` for the adapters, at the moment when they connect.

use std::path::PathBuf;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::address::{decoded, has_cut_password};
use crate::definition::secret::{MASK, UrlPart, url_parts};

/// Where `${secret.NAME}` is looked up: `TALLYLINE_SECRET_NAME`, then the file `NAME` in a folder.
#[derive(Debug, Clone, Default)]
pub struct Secrets {
    pub folder: Option<PathBuf>,
}

/// A URL or a key with its secrets filled in. It has no `Debug`, so it can't slip into a log.
#[derive(Default)]
pub struct Revealed {
    pub text: String,
    hidden: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("the secret {0} is not set: set TALLYLINE_SECRET_{0}, or put the file {0} in `--secrets-dir`")]
    Unset(String),
    #[error("the secret {name} can't be read: {cause}")]
    Unreadable { name: String, cause: std::io::Error },
    #[error("{0}")]
    Malformed(String),
    #[error("the URL is not valid: percent-encode `/`, `?` and `#` in its password")]
    CutPassword,
}

impl Secrets {
    fn read(&self, name: &str) -> Result<String, SecretError> {
        if let Ok(value) = std::env::var(format!("TALLYLINE_SECRET_{name}")) {
            return Ok(value);
        }
        match self.folder.as_ref().map(|folder| std::fs::read_to_string(folder.join(name))) {
            // Editors and `echo` end a file with a line break that nobody means.
            Some(Ok(text)) => Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text).to_owned()),
            Some(Err(cause)) if cause.kind() != std::io::ErrorKind::NotFound => {
                Err(SecretError::Unreadable { name: name.to_owned(), cause })
            }
            _ => Err(SecretError::Unset(name.to_owned())),
        }
    }

    /// Fills in the secrets of any URL, or of a key.
    pub fn fill(&self, url: &str) -> Result<Revealed, SecretError> {
        let parts = url_parts(url).map_err(|error| SecretError::Malformed(error.to_string()))?;
        let mut revealed = Revealed::default();
        for (index, part) in parts.iter().enumerate() {
            let value = match part {
                UrlPart::Text(text) => (*text).to_owned(),
                UrlPart::Secret(name) => {
                    let secret = self.read(name)?;
                    let before_host =
                        parts[index..].iter().any(|part| matches!(part, UrlPart::Text(text) if text.contains('@')));
                    let is_password =
                        (before_host && revealed.text.contains("://")) || revealed.text.ends_with("password=");
                    revealed.hidden.push(secret.clone());
                    // Encoded, a password reaches the server as it is, whatever it holds.
                    if is_password { utf8_percent_encode(&secret, NON_ALPHANUMERIC).to_string() } else { secret }
                }
            };
            revealed.text += &value;
        }
        if let Ok(url) = url::Url::parse(&revealed.text) {
            let encoded = url.password().unwrap_or_default();
            revealed.hidden.extend([encoded.to_owned(), decoded(encoded)]);
            let in_query = url.query_pairs().filter(|(key, _)| key == "password" || key == "token");
            revealed.hidden.extend(in_query.map(|(_, value)| value.into_owned()));
        }
        revealed.hidden.retain(|secret| !secret.is_empty());
        // Were a short one masked first, the rest of a longer one that holds it would show.
        revealed.hidden.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Ok(revealed)
    }

    /// Fills in the secrets of a database's URL.
    pub fn reveal(&self, url: &str) -> Result<Revealed, SecretError> {
        let revealed = self.fill(url)?;
        if url::Url::parse(&revealed.text).is_ok_and(|url| has_cut_password(&url)) {
            return Err(SecretError::CutPassword);
        }
        Ok(revealed)
    }
}

impl Revealed {
    /// The message without any of the secrets.
    pub fn scrub(&self, message: &str) -> String {
        self.hidden.iter().fold(message.to_owned(), |message, secret| message.replace(secret, MASK))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reveal(url: &str, secret: &str) -> Result<Revealed, SecretError> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("X"), secret).unwrap();
        Secrets { folder: Some(folder.path().into()) }.reveal(url)
    }

    #[test]
    fn a_password_is_taken_verbatim() {
        let revealed = reveal("postgres://app:${secret.X}@db/shop", "a@b/%41#$\n").unwrap();
        let url = url::Url::parse(&revealed.text).unwrap();
        assert_eq!(decoded(url.password().unwrap()), "a@b/%41#$");
        assert_eq!(url.host_str(), Some("db"));
        assert_eq!(revealed.scrub("refused a@b/%41#$"), "refused ****");
    }

    #[test]
    fn a_secret_that_holds_another_is_scrubbed_whole() {
        let revealed = reveal("https://${secret.X}@db?token=blue-heron", "blue").unwrap();
        assert_eq!(revealed.scrub("blue may not use blue-heron"), "**** may not use ****");
    }

    #[test]
    fn the_password_inside_a_secret_url_is_scrubbed_too() {
        let revealed = reveal("${secret.X}", "postgres://app:blue%20heron@db/shop").unwrap();
        assert_eq!(revealed.scrub("blue heron, blue%20heron"), "****, ****");
        assert!(reveal("${secret.X}", "postgres://app:12/heron@db/shop").is_err());
        assert!(reveal("${secret.Y}", "").err().unwrap().to_string().contains("TALLYLINE_SECRET_Y"));
    }
}
