//! Makes calls on a running controller, for `--server`.

use std::any::TypeId;
use std::time::Duration;

use reqwest::{Method, RequestBuilder, StatusCode, header};
use serde_json::Value as Json;
use url::Url;

use super::api::{ENDPOINTS, ROOT};
use super::endpoint::{Endpoint, Fields};
use crate::http;
use crate::operation::Error;
use crate::operation::calls::Call;
use crate::value::Value;

pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: String,
}

impl Client {
    pub fn new(server: &str, token: Option<String>) -> Result<Self, Error> {
        let base = Url::parse(server).ok().filter(|url| url.scheme().starts_with("http") && url.password().is_none());
        let base = base.ok_or_else(|| {
            Error::Usage("`--server` is the controller's http(s) address, without a password".to_owned())
        })?;
        let token = token.ok_or_else(|| Error::Usage("`--server` needs a token in TALLYLINE_TOKEN".to_owned()))?;
        let http = http::client().timeout(Duration::from_secs(60)).build();
        Ok(Self { http: http.map_err(|error| Error::Environment(error.to_string()))?, base, token })
    }

    pub async fn call<C: Call>(&self, call: C) -> Result<C::Reply, Error> {
        let failed = |reason: &dyn std::fmt::Display| {
            Error::Environment(format!("the controller at {} can't be used: {reason}", self.base))
        };
        let response = self.request(call)?.send().await.map_err(|error| failed(&http::cause(error)))?;
        let status = response.status();
        let body = response.bytes().await.map_err(|error| failed(&error))?;
        if status.is_success() {
            return serde_json::from_slice(&body)
                .map_err(|error| failed(&format_args!("its reply makes no sense ({error})")));
        }
        let said =
            serde_json::from_slice::<Json>(&body).ok().and_then(|reply| Some(reply["error"].as_str()?.to_owned()));
        Err(match (status, said) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, Some(said)) => Error::Forbidden(said),
            (_, Some(said)) if status.is_client_error() => Error::Usage(said),
            (_, said) => failed(&said.unwrap_or_else(|| format!("it answered {status}"))),
        })
    }

    /// The fields that the path has no place for go into the query, or the body.
    fn request<C: Call>(&self, call: C) -> Result<RequestBuilder, Error> {
        let mut fields = if let Ok(Json::Object(fields)) = serde_json::to_value(call) { fields } else { Fields::new() };
        fields.retain(|_, value| !value.is_null());
        let fits = |endpoint: &&Endpoint| {
            endpoint.call == TypeId::of::<C>() && endpoint.path_fields().all(|name| fields.contains_key(name))
        };
        let endpoint =
            ENDPOINTS.iter().find(fits).ok_or_else(|| Error::Usage("this can't be done with `--server`".to_owned()))?;
        let text = |value: &Json| Value::from_json(value).to_string();

        let mut url = self.base.clone();
        if let Ok(mut steps) = url.path_segments_mut() {
            steps.pop_if_empty();
            for step in ROOT.split('/').chain(endpoint.path.split('/')).filter(|step| !step.is_empty()) {
                let field = step.strip_prefix('{').and_then(|name| fields.shift_remove(name.trim_end_matches('}')));
                steps.push(&field.as_ref().map_or(step.to_owned(), text));
            }
        }
        let request = self
            .http
            .request(endpoint.method.clone(), url)
            .bearer_auth(&self.token)
            .header(header::ACCEPT, "application/json");
        Ok(if endpoint.method == Method::GET {
            let items = |value: &Json| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
            let pairs =
                fields.iter().flat_map(|(name, value)| items(value).into_iter().map(move |item| (name, text(&item))));
            request.query(&pairs.collect::<Vec<_>>())
        } else {
            request.json(&fields)
        })
    }
}
