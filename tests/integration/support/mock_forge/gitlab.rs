use axum::response::{IntoResponse, Response};
use serde_json::{Value as Json, json};

use super::{Pull, Refusal, Request, State, Status, TOKEN, decoded, reply, require};

pub fn answer(state: &mut State, request: &Request) -> Result<Response, Refusal> {
    require(request.bearer() == TOKEN, 401, "401 Unauthorized")?;
    let route = format!("{}{}", request.method, request.path.replace("/api/v4/projects/data%2Fteam%2Fchecks/", "/~/"));
    let note = || {
        let body = request.text("body");
        require(!body.lines().any(|line| line.starts_with('/')), 400, "a quick action would have run")?;
        require((1..=1_000_000).contains(&body.chars().count()), 400, "the note is empty or too long").map(|()| body)
    };
    match route.split('/').collect::<Vec<_>>()[..] {
        ["GET", "api", "v4", "user"] => Ok(reply(200, json!({"username": "bot"}))),
        ["POST", "~", "statuses", commit] => post_status(state, request, commit),
        ["GET", "~", "pipelines"] => {
            let pipelines =
                state.pipelines.iter().rev().filter(|found| request.asks("sha", found["sha"].as_str().unwrap()));
            Ok(page(request, pipelines.cloned()))
        }
        ["GET", "~", "merge_requests"] => {
            require(request.asks("state", "opened"), 400, "state does not have a valid value")?;
            state.listings += usize::from(request.asks("page", "1"));
            let pulls = (1..).zip(&state.pulls).filter(|(_, pull)| request.asks("target_branch", &pull.base));
            Ok(page(request, pulls.map(|(number, pull)| listed(number, pull))))
        }
        ["GET", "~", "merge_requests", pull, "notes"] => {
            let notes = state.thread(pull).collect::<Vec<_>>().into_iter().rev();
            Ok(page(
                request,
                notes.map(|(id, found)| json!({"id": id, "body": found.body, "author": {"username": found.author}})),
            ))
        }
        ["POST", "~", "merge_requests", pull, "notes"] => Ok(state.add_comment(pull, "bot", note()?)),
        ["PUT", "~", "merge_requests", _, "notes", id] => state.edit_comment(id, "bot", note()?),
        ["POST", "~", "repository", "commits"] => commit(state, request),
        // A client can't know whether a commit that failed has made its branch.
        ["DELETE", "~", "repository", "branches", name] => {
            Ok(reply(state.branches.remove(&decoded(name)).map_or(404, |_| 204), Json::Null))
        }
        ["POST", "~", "merge_requests"] => {
            let (number, page) = state.open(request, ["source_branch", "target_branch", "description"], 400)?;
            Ok(reply(201, json!({"id": number + 1_000, "iid": number, "web_url": page})))
        }
        _ => Err((404, "404 Not Found".to_owned())),
    }
}

fn commit(state: &mut State, request: &Request) -> Result<Response, Refusal> {
    let [branch, start, message] = ["branch", "start_branch", "commit_message"].map(|key| request.text(key));
    let action = &request.body["actions"][0];
    require(!message.is_empty() && action["action"] == "create", 400, "a message and an action are needed")?;
    let [path, content] = ["file_path", "content"].map(|key| action[key].as_str().unwrap().to_owned());
    if state.branches.get(&start).is_some_and(|files| files.contains_key(&path)) {
        return Ok(reply(400, json!({"message": "A file with this name already exists"})));
    }
    state.add_branch(&branch, &start, 400)?;
    state.branches.get_mut(&branch).unwrap().insert(path, content);
    Ok(reply(201, json!({})))
}

fn listed(number: usize, pull: &Pull) -> Json {
    json!({
        "id": number + 1_000, "iid": number, "author": {"username": "someone"}, "sha": pull.head, "source_branch": "topic",
        "target_branch": pull.base, "source_project_id": if pull.is_from_fork { 2 } else { 1 }, "target_project_id": 1,
    })
}

fn page(request: &Request, items: impl Iterator<Item = Json>) -> Response {
    let (response, next) = request.page(items, 20);
    ([("x-next-page", next.map(|next| next.to_string()).unwrap_or_default())], response).into_response()
}

fn post_status(state: &mut State, request: &Request, commit: &str) -> Result<Response, Refusal> {
    let [light, context, description, reference] = ["state", "name", "description", "ref"].map(|key| request.text(key));
    let states = ["pending", "running", "success", "failed", "canceled", "skipped"];
    require(states.contains(&light.as_str()), 400, "state does not have a valid value")?;
    require(description.chars().count() <= 255 && reference.chars().count() <= 255, 400, "a field is too long")?;
    require(!reference.is_empty(), 404, "404 References for commit Not Found")?;
    let is_same_job =
        |status: &&Status| (&*status.commit, &status.context, &status.reference) == (commit, &context, &reference);
    if light == "pending" && state.statuses.iter().rfind(is_same_job).is_some_and(|last| last.state == "pending") {
        // No fault of the client's, which can't know whether an earlier post arrived.
        return Ok(reply(400, json!({"message": "Cannot transition status via :enqueue from :pending"})));
    }
    state.statuses.push(Status { commit: commit.to_owned(), context, state: light, description, reference });
    Ok(reply(201, json!({})))
}
