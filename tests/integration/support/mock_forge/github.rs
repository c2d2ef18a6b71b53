use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value as Json, json};

use super::{Pull, Refusal, Request, State, Status, TOKEN, reply, require};

pub fn answer(state: &mut State, request: &Request) -> Result<Response, Refusal> {
    require(request.headers.contains_key("user-agent"), 403, "a User-Agent is required")?;
    let route = format!("{}{}", request.method, request.path.replace("/repos/data/checks/", "/~/"));
    let route: Vec<&str> = route.split('/').collect();
    if let ["GET", "~", "installation"] | [_, "app", ..] = route[..] {
        return answer_app(state, request, &route);
    }
    let (token, login) = state.app.as_ref().map_or((TOKEN, "bot"), |(_, token)| (token, "checks[bot]"));
    require(request.bearer() == token, 401, "Bad credentials")?;
    let comment = || {
        let body = request.text("body");
        require((1..=65_536).contains(&body.chars().count()), 422, "the body is empty or too long").map(|()| body)
    };
    match route[..] {
        ["GET", "user"] if state.app.is_none() => Ok(reply(200, json!({"login": login}))),
        ["POST", "~", "statuses", commit] => post_status(state, request, commit),
        ["GET", "~", "commits", commit, "statuses"] => {
            let statuses = state.statuses.iter().rev().filter(|status| status.commit == commit);
            Ok(page(request, statuses.map(|status| json!({"context": status.context, "state": status.state}))))
        }
        ["GET", "~", "pulls"] => {
            state.listings += usize::from(request.asks("page", "1"));
            let pulls = (1..).zip(&state.pulls).filter(|(_, pull)| request.asks("base", &pull.base));
            Ok(page(request, pulls.map(|(number, pull)| listed(number, pull))))
        }
        ["GET", "~", "issues", pull, "comments"] => {
            let comments = state.thread(pull);
            Ok(page(
                request,
                comments.map(|(id, found)| json!({"id": id, "body": found.body, "user": {"login": found.author}})),
            ))
        }
        ["POST", "~", "issues", pull, "comments"] => Ok(state.add_comment(pull, login, comment()?)),
        ["PATCH", "~", "issues", "comments", id] => state.edit_comment(id, login, comment()?),
        _ => Err((404, "Not Found".to_owned())),
    }
}

/// A fork here is one that was deleted, which leaves the least to go by.
fn listed(number: usize, pull: &Pull) -> Json {
    let head = json!({"ref": "topic", "sha": pull.head, "repo": (!pull.is_from_fork).then(|| json!({"id": 1}))});
    json!({"number": number, "user": {"login": "someone"}, "head": head, "base": {"ref": pull.base, "sha": "", "repo": {"id": 1}}})
}

fn page(request: &Request, items: impl Iterator<Item = Json>) -> Response {
    match request.page(items, 30) {
        (response, Some(next)) => {
            ([("link", format!("<{}?page={next}>; rel=\"next\"", request.path))], response).into_response()
        }
        (response, None) => response,
    }
}

fn post_status(state: &mut State, request: &Request, commit: &str) -> Result<Response, Refusal> {
    let [light, context, description] = ["state", "context", "description"].map(|key| request.text(key));
    require(["pending", "success", "failure", "error"].contains(&light.as_str()), 422, "the state is unknown")?;
    require(description.chars().count() <= 140, 422, "the description is too long")?;
    require(description.chars().all(|character| character <= '\u{ffff}'), 422, "no 4-byte Unicode")?;
    let earlier =
        state.statuses.iter().filter(|status| status.commit == commit && status.context.eq_ignore_ascii_case(&context));
    require(earlier.count() < 1_000, 422, "the maximum number of statuses is reached")?;
    state.statuses.push(Status { commit: commit.to_owned(), context, state: light, description, ..Status::default() });
    Ok(reply(201, json!({})))
}

fn answer_app(state: &State, request: &Request, route: &[&str]) -> Result<Response, Refusal> {
    let (key, token) = state.app.as_ref().ok_or((401, "there is no App".to_owned()))?;
    let (message, signature) = request.bearer().rsplit_once('.').ok_or((401, "no JSON Web Token".to_owned()))?;
    let decoded = |part| URL_SAFE_NO_PAD.decode(part).unwrap();
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key);
    require(key.verify(message.as_bytes(), &decoded(signature)).is_ok(), 401, "the signature is wrong")?;
    let parts: Vec<Json> = message.split('.').map(|part| serde_json::from_slice(&decoded(part)).unwrap()).collect();
    let now = Timestamp::now();
    let ahead = |claim: &str| parts[1][claim].as_i64().unwrap() - now.as_second();
    require(parts[0]["alg"] == "RS256" && parts[1]["iss"] == "42", 401, "the algorithm or the issuer is wrong")?;
    require(ahead("iat") <= 0 && (1..=600).contains(&ahead("exp")), 401, "the times are wrong")?;
    match route {
        ["GET", "app"] => Ok(reply(200, json!({"slug": "checks"}))),
        ["GET", "~", "installation"] => Ok(reply(200, json!({"id": 7}))),
        ["POST", "app", "installations", "7", "access_tokens"] => {
            Ok(reply(201, json!({"token": token, "expires_at": now + SignedDuration::from_hours(1)})))
        }
        _ => Err((404, "Not Found".to_owned())),
    }
}
