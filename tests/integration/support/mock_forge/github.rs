use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value as Json, json};

use super::{Pull, Refusal, Request, State, Status, TOKEN, decoded, reply, require};

pub fn answer(state: &mut State, request: &Request) -> Result<Response, Refusal> {
    require(request.headers.contains_key("user-agent"), 403, "a User-Agent is required")?;
    let route = format!("{}{}", request.method, request.path.replace("/repos/data/checks/", "/~/"));
    let route: Vec<&str> = route.split('/').collect();
    if let ["GET", "~", "installation"] | [_, "app", ..] = route[..] {
        return answer_app(state, request, &route);
    }
    state.last_token = request.bearer().to_owned();
    let (is_known, login) = match state.app {
        Some(_) => (state.issued.contains(&state.last_token), "checks[bot]"),
        None => (state.last_token == TOKEN, "bot"),
    };
    require(is_known, 401, "Bad credentials")?;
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
        // A branch's name stands in for the id of its head.
        ["GET", "~", "git", "ref", "heads", branch] if state.branches.contains_key(branch) => {
            Ok(reply(200, json!({"object": {"sha": format!("head of {branch}")}})))
        }
        ["POST", "~", "git", "refs"] => {
            let (name, start) = (request.text("ref"), request.text("sha"));
            let ends = name.strip_prefix("refs/heads/").zip(start.strip_prefix("head of "));
            let (name, start) = ends.ok_or((422, "Reference update failed".to_owned()))?;
            state.add_branch(name, start, 422).map(|()| reply(201, json!({})))
        }
        ["DELETE", "~", "git", "refs", "heads", ref name @ ..] if state.branches.remove(&name.join("/")).is_some() => {
            Ok(reply(204, Json::Null))
        }
        ["PUT", "~", "contents", ref path @ ..] => add_file(state, request, decoded(&path.join("/"))),
        ["POST", "~", "pulls"] => {
            let (number, page) = state.open(request, ["head", "base", "body"], 422)?;
            Ok(reply(201, json!({"id": number + 1_000, "number": number, "html_url": page})))
        }
        _ => Err((404, "Not Found".to_owned())),
    }
}

fn add_file(state: &mut State, request: &Request, path: String) -> Result<Response, Refusal> {
    require(!request.text("message").is_empty(), 422, "\"message\" wasn't supplied")?;
    let content =
        STANDARD.decode(request.text("content")).map_err(|_| (422, "content is not valid Base64".to_owned()))?;
    let files = state.branches.get_mut(request.body["branch"].as_str().unwrap_or("main"));
    let files = files.ok_or((404, "Branch not found".to_owned()))?;
    if files.contains_key(&path) && request.body.get("sha").is_none() {
        // No fault of the client's, which counts on this.
        return Ok(reply(422, json!({"message": "Invalid request.\n\n\"sha\" wasn't supplied."})));
    }
    files.insert(path, String::from_utf8(content).unwrap());
    Ok(reply(201, json!({})))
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

fn answer_app(state: &mut State, request: &Request, route: &[&str]) -> Result<Response, Refusal> {
    let (key, token) = state.app.as_ref().ok_or((401, "there is no App".to_owned()))?;
    let (message, signature) = request.bearer().rsplit_once('.').ok_or((401, "no JSON Web Token".to_owned()))?;
    let bytes = |part| URL_SAFE_NO_PAD.decode(part).unwrap();
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key);
    require(key.verify(message.as_bytes(), &bytes(signature)).is_ok(), 401, "the signature is wrong")?;
    let parts: Vec<Json> = message.split('.').map(|part| serde_json::from_slice(&bytes(part)).unwrap()).collect();
    let now = Timestamp::now();
    let ahead = |claim: &str| parts[1][claim].as_i64().unwrap() - now.as_second();
    require(parts[0]["alg"] == "RS256" && parts[1]["iss"] == "42", 401, "the algorithm or the issuer is wrong")?;
    require(ahead("iat") <= 0 && (1..=600).contains(&ahead("exp")), 401, "the times are wrong")?;
    match route {
        ["GET", "app"] => Ok(reply(200, json!({"slug": "checks"}))),
        ["GET", "~", "installation"] => Ok(reply(200, json!({"id": 7}))),
        ["POST", "app", "installations", "7", "access_tokens"] => {
            state.issued.push(token.clone());
            let life = state.token_life.unwrap_or(SignedDuration::from_hours(1));
            Ok(reply(201, json!({"token": token, "expires_at": now + life})))
        }
        _ => Err((404, "Not Found".to_owned())),
    }
}
