//! Tells a forge's delivery from anyone else's request.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::HeaderMap;

use crate::http;

/// Whether the delivery proves, in any forge's way, that its sender knows the secret.
pub fn is_authentic(secret: &str, headers: &HeaderMap, body: &[u8]) -> bool {
    let header = |name: &str| http::header(headers, name);
    let signs = |key: &[u8], message: &[u8], signature: &[u8]| {
        hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, key), message, signature).is_ok()
    };
    let by_hub = || {
        let signature = header("x-gitea-signature").or_else(|| header("x-hub-signature-256")?.strip_prefix("sha256="));
        Some(signs(secret.as_bytes(), body, &hex::decode(signature?).ok()?))
    };
    let by_gitlab_token =
        || Some(verify_slices_are_equal(header("x-gitlab-token")?.as_bytes(), secret.as_bytes()).is_ok());
    let by_gitlab_signature = || {
        let key = STANDARD.decode(secret.strip_prefix("whsec_")?).ok()?;
        let message =
            [format!("{}.{}.", header("webhook-id")?, header("webhook-timestamp")?).as_bytes(), body].concat();
        let signatures = header("webhook-signature")?.split(' ').take(4);
        let mut signatures = signatures.filter_map(|signature| STANDARD.decode(signature.strip_prefix("v1,")?).ok());
        Some(signatures.any(|signature| signs(&key, &message, &signature)))
    };
    !secret.is_empty() && [by_hub(), by_gitlab_token(), by_gitlab_signature()].contains(&Some(true))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(secret: &str, headers: &[(&str, &str)], body: &str) -> bool {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        is_authentic(secret, &headers, body.as_bytes())
    }

    #[test]
    fn the_example_in_githubs_documentation_verifies() {
        let (secret, body) = ("It's a Secret to Everybody", "Hello, World!");
        let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        assert!(accepts(secret, &[("x-hub-signature-256", signature)], body));
        assert!(accepts(secret, &[("x-gitea-signature", &signature[7..])], body));
        assert!(!accepts(secret, &[("x-hub-signature-256", signature)], "Hello, World?"));
        assert!(!accepts(secret, &[("x-hub-signature-256", "sha256=")], body));
        assert!(!accepts(secret, &[], body));
    }

    #[test]
    fn gitlab_sends_the_secret_or_signs_with_it() {
        assert!(accepts("heron", &[("x-gitlab-token", "heron")], ""));
        assert!(!accepts("heron", &[("x-gitlab-token", "hero")], ""));
        assert!(!accepts("", &[("x-gitlab-token", "")], ""));

        // printf '7.1700000000.{}' | openssl dgst -sha256 -hmac heron -binary | base64
        let signature = "v1,AAAA v1,BYiqeBxwlTb3uHB1o31QqpbndSjCPXKAYV71BEkEyGU=";
        let headers = [("webhook-id", "7"), ("webhook-timestamp", "1700000000"), ("webhook-signature", signature)];
        assert!(accepts("whsec_aGVyb24=", &headers, "{}"));
        assert!(!accepts("whsec_aGVyb24=", &headers, "[]"));
    }
}
