//! `${secret.NAME}`, and keeping what looks like a secret out of messages.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

pub const MASK: &str = "****";

/// A stretch of a `url`: as typed, or the name of a secret.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum UrlPart<'a> {
    Text(&'a str),
    Secret(&'a str),
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("a `url` can hold only `${{secret.NAME}}`, where NAME is letters, digits and `_`")]
pub struct NotASecret;

pub fn url_parts(mut url: &str) -> Result<Vec<UrlPart<'_>>, NotASecret> {
    let mut parts = Vec::new();
    while let Some((before, rest)) = url.split_once("${") {
        let (inside, after) = rest.split_once('}').ok_or(NotASecret)?;
        let name = inside.trim().strip_prefix("secret.").filter(|name| crate::sql::variable::is_name(name));
        parts.extend([UrlPart::Text(before), UrlPart::Secret(name.ok_or(NotASecret)?)]);
        url = after;
    }
    parts.push(UrlPart::Text(url));
    Ok(parts)
}

/// The password of a URL, up to its last `@`; or the value of a key that is named like a password.
static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    let in_url = r"(//[^/:\s]*:)([^\n]+)(@)";
    let by_key = r#"((?i-u:password|passwd|pwd|token|api_?key)["']?\s*[:=]\s*)([^\n&]+)()"#;
    Regex::new(&format!("{in_url}|{by_key}")).expect("the pattern is valid")
});

/// The text with every typed password masked.
pub fn mask(text: &str) -> Cow<'_, str> {
    // Most text has neither, and is not worth compiling the pattern for.
    if !text.contains([':', '=']) || !(text.contains('@') || names_a_password(text)) {
        return text.into();
    }
    PASSWORD.replace_all(text, |found: &Captures| {
        let (whole, [before, password, after]) = found.extract();
        if is_reference(password) { whole.to_owned() } else { format!("{before}{MASK}{after}") }
    })
}

/// Any web address; or the value of a key that is named like an address or a secret, unless it starts as a reference.
static RECEIVER: LazyLock<Regex> = LazyLock::new(|| {
    let by_key = r#"((?i-u:url|secret|[a-z_]key)["']?\s*:\s*["']?)[^\s$"'][^\n,}"']*"#;
    Regex::new(&format!(r#"((?i-u:https?)://)[^\s"'`]+|{by_key}"#)).expect("the pattern is valid")
});

/// For text near a Notifier, where a whole address is as good as a password.
pub fn mask_receivers(text: &str) -> Cow<'_, str> {
    RECEIVER.replace_all(text, |found: &Captures| format!("{}{MASK}", found.extract::<1>().1[0]))
}

/// Whether the text is one `${secret.NAME}`, and nothing else.
pub fn is_reference(text: &str) -> bool {
    matches!(url_parts(text).as_deref(), Ok([UrlPart::Text(""), UrlPart::Secret(_), UrlPart::Text("")]))
}

/// Whether a secret, and not what was typed, says where a `url` leads.
pub fn starts_with_one(url: &str) -> bool {
    matches!(url_parts(url).as_deref(), Ok([UrlPart::Text(""), UrlPart::Secret(_), ..]))
}

fn names_a_password(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    ["passw", "pwd", "token", "apikey", "api_key"].iter().any(|word| lower.contains(word))
}

/// Whether a `url` holds a password that is not a secret's.
pub fn has_typed_password(parts: &[UrlPart]) -> bool {
    let typed: String = parts.iter().map(|part| if let UrlPart::Text(text) = part { *text } else { "" }).collect();
    let after_scheme = typed.split_once("://").map_or(typed.as_str(), |(_, rest)| rest);
    let (address, query) = after_scheme.split_once('?').unwrap_or((after_scheme, ""));
    // A password may hold a `?`, but an `@` after a parameter's `=` belongs to that parameter.
    let with_user = if query.split('=').next().is_some_and(|key| key.contains('@')) { after_scheme } else { address };
    let in_user = with_user.rsplit_once('@').and_then(|(user, _)| user.split_once(':')).map(|(_, password)| password);
    let in_query = query.split('&').filter_map(|pair| pair.split_once('=')).filter(|(key, _)| names_a_password(key));
    in_user.into_iter().chain(in_query.map(|(_, value)| value)).any(|password| !password.is_empty())
}

/// Whether a `url` holds a password, typed or from a secret of its own.
pub fn has_password(url: &str) -> bool {
    has_typed_password(&[UrlPart::Text(url)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typed_password_is_found_and_masked() {
        for url in [
            "postgres://app:heron@db/shop",
            "postgres://app:blue@heron/#@db/shop",
            "postgres://app:blue?heron@db/shop",
            "postgres://db/shop?user=app&password=heron&sslmode=require",
            "postgres://app:heron@${secret.HOST}/shop",
        ] {
            assert!(has_typed_password(&url_parts(url).unwrap()), "{url}");
            assert!(!mask(&format!("  url: {url}")).contains("heron"), "{url}");
        }
        assert_eq!(mask("  password: blue heron"), "  password: ****");
    }

    #[test]
    fn a_secret_is_not_a_typed_password() {
        for url in ["${secret.URL}", "postgres://app:${secret.PW}@db:5432/shop", "mysql://app@db:3306/shop"] {
            assert!(!has_typed_password(&url_parts(url).unwrap()), "{url}");
            assert_eq!(mask(url), url);
        }
        assert_eq!(url_parts("${env.HOME}"), Err(NotASecret));
        assert_eq!(url_parts("${secret.../x}"), Err(NotASecret));
    }
}
