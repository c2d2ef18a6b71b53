//! The URLs of servers, read the same way for a datastore and for the state store.

use percent_encoding::percent_decode_str;
use url::Url;

pub const POSTGRES_SCHEMES: &[&str] = &["postgres", "postgresql"];

const POSTGRES_PARAMETERS: &[&str] = &[
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "options",
    "application_name",
];

/// A misspelt parameter is refused, since ignoring `sslmod=verify-full` would turn a guard off.
pub fn server_url(address: &str, schemes: &[&str], parameters: &[&str]) -> Result<Url, String> {
    let url = Url::parse(address)
        .map_err(|error| format!("the URL is not valid ({error}); percent-encode a password in it"))?;
    if !schemes.contains(&url.scheme()) {
        return Err(format!("the URL must start with `{}://`", schemes[0]));
    }
    if url.query_pairs().any(|(key, _)| !parameters.contains(&&*key)) {
        // The name is not repeated, since it may be the tail of a password with a `?` in it.
        return Err(format!("the URL has an unknown parameter; the known ones are {}", parameters.join(", ")));
    }
    Ok(url)
}

/// A PostgreSQL URL with our defaults spelt out. It may have the parameters in `more` besides the driver's.
pub fn postgres_url(address: &str, more: &[&str], application: &str) -> Result<Url, String> {
    let mut url = server_url(address, POSTGRES_SCHEMES, &[POSTGRES_PARAMETERS, more].concat())?;
    // Whoever names an authority wants the certificate checked. Unlike libpq, the driver trusts the public ones too,
    // and anyone can get a certificate for some other name from those. So the name is checked as well.
    let mode = parameter(&url, "sslmode").unwrap_or_default().to_ascii_lowercase();
    if parameter(&url, "sslrootcert").is_some() && ["", "prefer", "require"].contains(&mode.as_str()) {
        url.query_pairs_mut().append_pair("sslmode", "verify-full");
    }
    if parameter(&url, "application_name").is_none() {
        url.query_pairs_mut().append_pair("application_name", application);
    }
    Ok(url)
}

/// Of a repeated parameter, the last counts.
pub fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().filter(|(key, _)| key == name).last().map(|(_, value)| value.into_owned())
}

pub fn decoded(percent_encoded: &str) -> String {
    percent_decode_str(percent_encoded).decode_utf8_lossy().into_owned()
}

/// An unencoded `/`, `?` or `#` cuts a password in two, and its halves would be sent as a port and a database.
pub fn has_cut_password(url: &Url) -> bool {
    url.password().is_none() && (url.path().contains('@') || url.fragment().is_some())
}
