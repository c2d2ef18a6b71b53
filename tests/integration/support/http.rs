//! Requests to a controller, with no redirect followed.

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value as Json;

use super::{Project, block_on};

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

pub fn request(method: Method, url: &str) -> RequestBuilder {
    static CLIENT: std::sync::LazyLock<Client> = std::sync::LazyLock::new(|| {
        Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap()
    });
    CLIENT.request(method, url)
}

pub fn send(request: RequestBuilder) -> Reply {
    block_on(async {
        let response = request.send().await.unwrap();
        Reply {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await.unwrap(),
        }
    })
}

pub fn get(url: &str, token: &str) -> Reply {
    send(request(Method::GET, url).bearer_auth(token))
}

pub fn post(url: &str, token: &str, body: &Json) -> Reply {
    send(request(Method::POST, url).bearer_auth(token).json(body))
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Json {
        assert_eq!(self.status, 200, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl Project {
    /// Makes a token that is named for its role.
    pub fn token(&self, role: &str) -> String {
        self.json(&format!("token create {} --role {role}", role.to_lowercase())).exits(0).json()["token"]
            .as_str()
            .unwrap()
            .to_owned()
    }
}
