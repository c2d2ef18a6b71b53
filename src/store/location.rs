//! Where a store is.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use url::Url;

use crate::address::{POSTGRES_SCHEMES, has_cut_password, parameter, postgres_url};

/// It has no `Debug`, and its `Display` leaves the password out.
#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres { url: Url, schema: String },
}

impl Location {
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Sqlite(file) => Some(file),
            Self::Postgres { .. } => None,
        }
    }

    fn postgres(text: &str) -> Result<Self, String> {
        let url = postgres_url(text, &["schema"], "tallyline-state")?;
        if has_cut_password(&url) {
            return Err("percent-encode the password in the URL".to_owned());
        }
        let schema = parameter(&url, "schema").unwrap_or_else(|| "tallyline".to_owned());
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
        if !(1..=63).contains(&schema.len()) || !schema.bytes().all(is_plain) {
            return Err("`schema` takes 1 to 63 lowercase letters, digits and `_`".to_owned());
        }
        Ok(Self::Postgres { url, schema })
    }
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = match text.split_once(':') {
            Some(("sqlite", path)) => path.strip_prefix("//").unwrap_or(path),
            Some((scheme, _)) if POSTGRES_SCHEMES.contains(&scheme) => {
                return Self::postgres(text).map_err(|reason| format!("the state store: {reason}"));
            }
            _ if text.contains("://") => {
                return Err("the state store must be `sqlite://PATH` or `postgres://USER@HOST/DATABASE`".to_owned());
            }
            _ => text,
        };
        if path.is_empty() { Err("the state store needs a path".to_owned()) } else { Ok(Self::Sqlite(path.into())) }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(file) => file.display().fmt(f),
            Self::Postgres { url, schema } => {
                write!(f, "postgres://{}?schema={schema}", &url[url::Position::BeforeHost..url::Position::AfterPath])
            }
        }
    }
}
