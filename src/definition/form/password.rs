//! Keeps a password that was typed into a Resource out of its file, and out of every kept answer.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::Answers;
use crate::definition::secret::{UrlPart, has_typed_password, is_reference, mask, url_parts};

pub const REFUSAL: &str = "a password must not be typed here: write `${secret.NAME}` in its place";

/// A URL that was typed with its password. The form has a secret in that place.
#[derive(Clone)]
pub struct TypedPassword {
    /// The secret's name.
    pub secret: String,
    pub url: String,
}

impl std::fmt::Debug for TypedPassword {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.secret)
    }
}

/// Whether a URL with a password stands anywhere in the text.
pub fn is_in(text: &str) -> bool {
    let has_one = |url: &str| has_typed_password(&url_parts(url).unwrap_or_else(|_| vec![UrlPart::Text(url)]));
    text.split_whitespace().any(|word| word.contains("://") && has_one(word))
}

/// Takes the password out of the answer to `url`. An error means that it could not be told apart, so the answer is gone.
pub fn take_out(answers: &mut Answers) -> Result<Option<TypedPassword>, ()> {
    static PLACES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(^[\w+:]+://[^/:]*:)(.+)(@)|([?&]password=)([^&]+)()").expect("the pattern is valid")
    });
    let has_one = |url: &str| match url_parts(url) {
        Ok(parts) if url.contains("://") => has_typed_password(&parts),
        _ => mask(url) != url || has_typed_password(&[UrlPart::Text(url)]) && !url.contains("${secret."),
    };
    let Some(url) = answers.get("url").map(|url| url.trim().to_owned()).filter(|url| has_one(url)) else {
        return Ok(None);
    };
    let name = answers.get("name").unwrap_or_default().trim().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let prefix = if name.starts_with(char::is_alphabetic) { name.to_uppercase() } else { format!("DB{name}") };
    let secret = format!("{prefix}_PASSWORD");
    let mended = PLACES.replace_all(&url, |found: &Captures| {
        let (whole, [before, password, after]) = found.extract();
        if is_reference(password) { whole.to_owned() } else { format!("{before}${{secret.{secret}}}{after}") }
    });
    if has_one(&mended) {
        answers.remove("url");
        return Err(());
    }
    answers.set("url", &mended);
    Ok(Some(TypedPassword { secret, url }))
}
