//! Tokens and the audit trail, as tables.

use super::history::when;
use super::style::{BOLD, DIM, PLAIN, listing};
use crate::definition::spelling;
use crate::store::{AuditRow, TokenRow};

pub fn tokens(tokens: &[TokenRow]) -> String {
    if tokens.is_empty() {
        return "No tokens. `tallyline token create NAME --role ROLE` makes one.\n".to_owned();
    }
    let row = |token: &TokenRow| {
        let made = format!("{} by {}", when(token.created_at), token.created_by);
        vec![
            (BOLD, token.name.clone()),
            (PLAIN, spelling(&token.role)),
            (PLAIN, token.forge_login.clone().unwrap_or_default()),
            (PLAIN, token.expires_at.map_or("never".to_owned(), when)),
            (DIM, made),
        ]
    };
    listing(["TOKEN", "ROLE", "FORGE LOGIN", "EXPIRES", "MADE"], tokens.iter().map(row))
}

pub fn audit(entries: &[AuditRow]) -> String {
    let row = |entry: &AuditRow| {
        let mut request = entry.request.clone();
        request
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !["null", "[]", "{}"].contains(&value.to_string().as_str())));
        let result = entry.result.clone().unwrap_or_else(|| "cut short".to_owned());
        vec![
            (PLAIN, when(entry.at)),
            (BOLD, entry.who.clone()),
            (PLAIN, entry.action.clone()),
            (DIM, request.to_string()),
            (PLAIN, result),
        ]
    };
    listing(["WHEN", "WHO", "ACTION", "REQUEST", "RESULT"], entries.iter().map(row))
}
