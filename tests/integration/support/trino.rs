//! The test server's Trino, reached without Tallyline.

use std::sync::LazyLock;

use reqwest::Method;
use serde_json::Value as Json;

use super::http::request;
use super::{block_on, eventually, server_setting};

/// The URL that needs no password. Trino starts while other tests run, so the first to need it waits.
pub fn url() -> &'static str {
    static URL: LazyLock<String> = LazyLock::new(|| {
        let url = server_setting("TEST_TRINO_URL");
        let scan = "SELECT MAX(name), (SELECT COUNT(*) FROM pg.information_schema.schemata) FROM tpch.tiny.region";
        eventually(
            "Trino scan a table; its log is trino.log in TEST_CERTIFICATES",
            || try_at(&url, scan),
            Result::is_ok,
        )
        .unwrap();
        url
    });
    &URL
}

#[track_caller]
pub fn query(sql: &str) -> Vec<Json> {
    try_at(url(), sql).unwrap_or_else(|error| panic!("{error}: {sql}"))
}

fn try_at(url: &str, sql: &str) -> Result<Vec<Json>, String> {
    let mut next = request(Method::POST, &format!("{url}/v1/statement")).body(sql.to_owned());
    let mut rows = Vec::new();
    loop {
        let page = block_on(async { next.header("x-trino-user", "tests").send().await?.json().await });
        let page: Json = page.map_err(|error| error.to_string())?;
        rows.extend(page["data"].as_array().into_iter().flatten().cloned());
        match (page["nextUri"].as_str(), &page["error"]) {
            (Some(uri), _) => next = request(Method::GET, uri),
            (None, Json::Null) => return Ok(rows),
            (None, error) => return Err(error["message"].to_string()),
        }
    }
}

/// For each query of `user` whose text holds `marker`: the name of its error, else its state.
pub fn states(user: &str, marker: &str) -> Vec<String> {
    let sql = format!(
        "SELECT COALESCE(error_code, state) FROM system.runtime.queries \
         WHERE \"user\" = '{user}' AND query LIKE '%{marker}%' ORDER BY created"
    );
    query(&sql).iter().map(|row| row[0].as_str().unwrap().to_owned()).collect()
}
