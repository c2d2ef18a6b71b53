//! Reads `${secret.NAME}` for the adapters, at the moment when they connect.

use std::path::PathBuf;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::address::has_cut_password;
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

impl Secrets {
    fn read(&self, name: &str) -> Result<String, String> {
        if let Ok(value) = std::env::var(format!("TALLYLINE_SECRET_{name}")) {
            return Ok(value);
        }
        let unset = format!(
            "the secret {name} is not set: set TALLYLINE_SECRET_{name}, or put the file {name} in `--secrets-dir`"
        );
        match self.folder.as_ref().map(|folder| std::fs::read_to_string(folder.join(name))) {
            // Editors and `echo` end a file with a line break that nobody means.
            Some(Ok(text)) => Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text).to_owned()),
            Some(Err(error)) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(format!("the secret {name} can't be read: {error}"))
            }
            _ => Err(unset),
        }
    }

    /// Fills in the secrets of any URL, or of a key.
    pub fn fill(&self, url: &str) -> Result<Revealed, String> {
        let parts = url_parts(url).map_err(|error| error.to_string())?;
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
            revealed.hidden.extend([encoded.to_owned(), percent_decode_str(encoded).decode_utf8_lossy().into_owned()]);
            let in_query = url.query_pairs().filter(|(key, _)| key == "password" || key == "token");
            revealed.hidden.extend(in_query.map(|(_, value)| value.into_owned()));
        }
        revealed.hidden.retain(|secret| !secret.is_empty());
        Ok(revealed)
    }

    /// Fills in the secrets of a database's URL.
    pub fn reveal(&self, url: &str) -> Result<Revealed, String> {
        let revealed = self.fill(url)?;
        if url::Url::parse(&revealed.text).is_ok_and(|url| has_cut_password(&url)) {
            return Err("the URL is not valid: percent-encode `/`, `?` and `#` in its password".to_owned());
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

    fn reveal(url: &str, secret: &str) -> Result<Revealed, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("X"), secret).unwrap();
        Secrets { folder: Some(folder.path().into()) }.reveal(url)
    }

    #[test]
    fn a_password_is_taken_verbatim() {
        let revealed = reveal("postgres://app:${secret.X}@db/shop", "a@b/%41#$\n").unwrap();
        let url = url::Url::parse(&revealed.text).unwrap();
        assert_eq!(percent_decode_str(url.password().unwrap()).decode_utf8().unwrap(), "a@b/%41#$");
        assert_eq!(url.host_str(), Some("db"));
        assert_eq!(revealed.scrub("refused a@b/%41#$"), "refused ****");
    }

    #[test]
    fn the_password_inside_a_secret_url_is_scrubbed_too() {
        let revealed = reveal("${secret.X}", "postgres://app:blue%20heron@db/shop").unwrap();
        assert_eq!(revealed.scrub("blue heron, blue%20heron"), "****, ****");
        assert!(reveal("${secret.X}", "postgres://app:12/heron@db/shop").is_err());
        assert!(reveal("${secret.Y}", "").err().unwrap().contains("TALLYLINE_SECRET_Y"));
    }
}
