//! Tokens, roles, the API, and the commands through `--server`.

use reqwest::Method;
use serde_json::{Value as Json, json};

use crate::support::controller::Controller;
use crate::support::http::{get, post, request, send};
use crate::support::{Engine, Output, Project};

const ROLES: [&str; 3] = ["VIEWER", "OPERATOR", "ADMIN"];

/// Every route that needs a token, with the least role that it answers.
const MATRIX: &str = "
    GET /metrics VIEWER
    GET /api/v1/openapi.json VIEWER
    GET /api/v1/tasks VIEWER
    GET /api/v1/tasks/{task}/versions VIEWER
    GET /api/v1/tasks/{task}/runs VIEWER
    GET /api/v1/runs VIEWER
    GET /api/v1/runs/{id} VIEWER
    GET /api/v1/drift VIEWER
    GET /api/v1/load VIEWER
    GET /api/v1/reviews VIEWER
    GET /api/v1/anomalies VIEWER
    GET /api/v1/mutes VIEWER
    GET /api/v1/runs/{id}/results OPERATOR
    GET /api/v1/tasks/{task}/review OPERATOR
    POST /api/v1/tasks/{task}/runs OPERATOR
    POST /api/v1/runs OPERATOR
    POST /api/v1/tasks/{task}/review/{action} OPERATOR
    POST /api/v1/anomalies/{id}/{action} OPERATOR
    POST /api/v1/mutes OPERATOR
    POST /api/v1/mutes/end OPERATOR
    GET /api/v1/runs/{id}/log ADMIN
    POST /api/v1/tasks/{task}/override/{action} ADMIN
    GET /api/v1/tokens ADMIN
    POST /api/v1/tokens ADMIN
    POST /api/v1/tokens/{name}/revoke ADMIN
    GET /api/v1/audit ADMIN
    GET / VIEWER
    GET /tasks/{task} VIEWER
    GET /runs/{id} VIEWER
    GET /anomalies VIEWER
    GET /runs/{id}/results OPERATOR
    GET /tasks/{task}/review OPERATOR";

/// Run 1 is of `list`, and run 2 of `t`. "heron" is data, "egret" is in an engine's error, and "stork" is a variable's value.
fn served() -> (Project, Controller) {
    let (project, _database) = Engine::Sqlite
        .project("CREATE TABLE birds (k INT, name TEXT, other TEXT); INSERT INTO birds VALUES (1, 'heron', 'egret')");
    let spec = r#"
resourceId: db
handlers: [{type: VARIABLE}]
variables: {bird: crow}
checks:
  - {name: value, sql: SELECT MAX(name) FROM birds, expected: crow}
  - {name: rows, sql: 'SELECT name FROM birds WHERE name <> ${bird}', type: EMPTY}
  - {name: broken, sql: "SELECT json_extract('{}', other) FROM birds", expected: 1}
  - {name: export, sql: SELECT 7, expected: 7, variable: exported_number}"#;
    project.define("DataCheck", "t", spec);
    let lists = "{left: {resourceId: db, table: birds}, right: {records: [{k: 1, name: crow}]}, keys: [k]}";
    project.define("Checklist", "list", &format!("{{lists: {lists}, checks: [{{name: n, observed: {{column: name}}, expected: {{column: name}}}}], review: {{}}}}"));
    project.commit();
    let controller = Controller::start(&project, "serve");
    controller.logs("list awaiting review");
    controller.logs("t failed");
    (project, controller)
}

fn routes() -> impl Iterator<Item = (Method, &'static str, &'static str)> {
    MATRIX
        .trim()
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .map(|words| (words[0].parse().unwrap(), words[1], words[2]))
}

fn filled(path: &str) -> String {
    path.replace("{task}", "list").replace("{id}", "1").replace("{name}", "nobody").replace("{action}", "nothing")
}

#[test]
fn each_route_answers_its_roles_and_no_others() {
    let (project, controller) = served();
    let (url, tokens) = (controller.url(), ROLES.map(|role| project.token(role)));
    let forms = routes()
        .filter(|(method, ..)| method == Method::POST)
        .map(|(method, path, role)| (method, path.replace("/api/v1", "/do"), role));
    for (method, path, least) in routes().map(|(method, path, role)| (method, path.to_owned(), role)).chain(forms) {
        let ask = |token: Option<&str>| {
            let request = request(method.clone(), &format!("{url}{}", filled(&path))).header("origin", &url);
            let request = request.header("content-type", "application/x-www-form-urlencoded");
            send(token.into_iter().fold(request, |request, token| request.bearer_auth(token)))
        };
        for refused in [ask(None), ask(Some("tly_wrong"))] {
            assert!(
                refused.status == 401 || refused.header("location").starts_with("/sign-in"),
                "{method} {path}: {refused:?}"
            );
        }
        for (rank, token) in tokens.iter().enumerate() {
            let (reply, may) = (ask(Some(token)), ROLES[..=rank].contains(&least));
            let allowed: &[u16] = if method == Method::GET { &[200] } else { &[200, 303, 400, 404] };
            assert!(
                if may { allowed.contains(&reply.status) } else { reply.status == 403 },
                "{method} {path} as {}: {reply:?}",
                ROLES[rank]
            );
        }
    }
    for open in ["/healthz", "/readyz", "/sign-in", "/assets/app.css", "/assets/app.js", "/assets/icon.svg"] {
        assert_eq!(send(request(Method::GET, &format!("{url}{open}"))).status, 200, "{open}");
    }
    assert_eq!(send(request(Method::GET, &format!("{url}/api/v1/absent"))).status, 401);

    let document = get(&format!("{url}/api/v1/openapi.json"), &tokens[0]).json();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let line = format!("{} {path} {}", method.to_uppercase(), operation["x-role"].as_str().unwrap());
            assert!(MATRIX.contains(&line), "the matrix lacks {line}");
            if method == "get" {
                let mut schema = operation["responses"]["200"]["content"]["application/json"]["schema"].clone();
                schema["components"] = document["components"].clone();
                let reply = send(
                    request(Method::GET, &format!("{url}{}", filled(path)))
                        .bearer_auth(&tokens[2])
                        .header("accept", "application/json"),
                );
                assert!(jsonschema::is_valid(&schema, &reply.json()), "{line}: {}", reply.text);
            }
        }
    }
}

#[test]
fn a_role_sees_no_more_than_its_share_on_any_route() {
    let (project, controller) = served();
    project.tallyline("trigger t --var bird=stork").exits(3);
    for (role, seen) in
        ROLES.into_iter().zip([&[][..], &["heron"], &["heron", "egret", "stork", "\"exported_number\":7"]])
    {
        let token = project.token(role);
        let paths = routes().filter(|(method, ..)| method == Method::GET).map(|(_, path, _)| path);
        let paths = paths.flat_map(|path| {
            [("list", "1"), ("t", "2"), ("t", "3")].map(|(task, id)| path.replace("{task}", task).replace("{id}", id))
        });
        let all: String = paths.map(|path| get(&format!("{}{path}", controller.url()), &token).text).collect();
        for word in ["heron", "egret", "stork", "\"exported_number\":7"] {
            assert_eq!(all.contains(word), seen.contains(&word), "{role} and {word}");
        }
        assert!(all.contains("name &lt;&gt; ${bird}"), "everyone sees SQL with its placeholders");
    }
}

#[test]
fn a_sign_in_is_guarded_and_ends_with_its_token() {
    let (project, controller) = served();
    let (url, token) = (controller.url(), project.token("OPERATOR"));
    let form = |path: &str, origin: &str, body: String| {
        request(Method::POST, &format!("{url}{path}"))
            .header("origin", origin)
            .header("content-type", "application/x-www-form-urlencoded")
            .body(body)
    };
    assert_eq!(send(form("/sign-in", "https://example.invalid", format!("token={token}"))).status, 403);
    let signed_in = send(
        form("/sign-in", &url, format!("token={token}&next=//example.invalid")).header("x-forwarded-proto", "https"),
    );
    assert_eq!(signed_in.header("location"), "/");
    let (cookie, attributes) = signed_in.header("set-cookie").split_once("; ").unwrap();
    assert_eq!(attributes, "Path=/; HttpOnly; SameSite=Lax; Max-Age=1209600; Secure");
    let browse = |path: &str| send(request(Method::GET, &format!("{url}{path}")).header("cookie", cookie));
    assert_eq!(browse("/").status, 200);
    assert!(browse("/").header("content-security-policy").starts_with("default-src 'none'"));
    assert_eq!(browse("/api/v1/tasks").status, 401, "the API takes no cookie");

    for origin in ["https://example.invalid", "null", "http://127.0.0.1:1"] {
        assert_eq!(send(form("/do/tasks/t/runs", origin, String::new()).header("cookie", cookie)).status, 403);
    }
    assert_eq!(project.runs("t").len(), 1);
    assert_eq!(
        send(form("/do/tasks/t/runs", &url, String::new()).header("cookie", cookie)).header("location"),
        "/runs/3"
    );

    let stored = project.stored_bytes() + &controller.log();
    assert!(!stored.contains(&token[4..]) && !stored.contains(cookie.rsplit('_').next().unwrap()));
    project.tallyline("token revoke operator").exits(0);
    project.token("OPERATOR");
    assert_eq!((browse("/").status, get(&format!("{url}/api/v1/tasks"), &token).status), (303, 401));
    let expired =
        project.json("token create brief --role ADMIN --expires 0s").json()["token"].as_str().unwrap().to_owned();
    assert_eq!(get(&format!("{url}/api/v1/tasks"), &expired).status, 401);
    project.tallyline("token create brief --role ADMIN").exits(2).says("already");
    project.tallyline("token list").exits(0).says("operator").hides("tly_");
}

#[test]
fn lists_are_paged_and_a_misspelt_field_is_refused() {
    let (project, controller) = served();
    let (api, token) = (format!("{}/api/v1", controller.url()), project.token("OPERATOR"));
    assert!(
        post(&format!("{api}/tasks/t/runs"), &token, &json!({"varibles": {"bird": "x"}}))
            .text
            .contains("unknown field `varibles`")
    );
    assert_eq!(
        post(&format!("{api}/tasks/t/runs"), &token, &json!({"variables": {"bird": "x"}})).json()["runs"][0]["trial"],
        true
    );
    assert_eq!(post(&format!("{api}/tasks/list/review/approve"), &token, &json!({"row": "1"})).status, 400);
    assert_eq!(get(&format!("{api}/tasks/absent/runs"), &token).status, 404);
    for (list, key, wanted) in [("runs", "id", json!([3, 2, 1])), ("tasks", "name", json!(["list", "t"]))] {
        let (mut all, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(after) = cursor {
            let page = get(&format!("{api}/{list}?limit=1{after}"), &token).json();
            all.extend(page[list].as_array().unwrap().iter().map(|item| item[key].clone()));
            cursor =
                (!page["next"].is_null()).then(|| format!("&cursor={}", page["next"].to_string().trim_matches('"')));
        }
        assert_eq!(json!(all), wanted);
    }
    assert_eq!(get(&format!("{api}/runs/2/results"), &token).text, "check,name\nrows,heron\n");
}

#[test]
fn commands_work_against_a_running_controller_and_every_change_is_audited() {
    let (project, controller) = served();
    let mut far = Project::new();
    far.set("TALLYLINE_SERVER", controller.url());
    far.tallyline("tasks").exits(2).says("TALLYLINE_TOKEN");
    far.set("TALLYLINE_TOKEN", project.token("VIEWER"));
    far.tallyline("trigger t").exits(3).says("needs the role OPERATOR");
    far.set("TALLYLINE_TOKEN", project.token("ADMIN"));
    for command in [
        "tasks",
        "tasks --owner nobody",
        "versions t",
        "runs",
        "runs t --limit 1",
        "show 2",
        "review list",
        "anomalies list",
        "token list",
    ] {
        assert_eq!(far.json(command).exits(0).json(), project.json(command).json(), "{command}");
        assert_eq!(far.tallyline(command).stdout, project.tallyline(command).stdout, "{command}");
    }
    far.tallyline("trigger t --var bird=stork").exits(3).says("found \"heron\"");
    far.tallyline("trigger list").exits(4);
    far.tallyline("trigger lst").exits(2).says("did you mean `list`?");
    far.tallyline("show 1 --results kept.csv").exits(0);
    assert!(far.read("kept.csv").contains("heron"));
    far.tallyline("review approve list --reviewer someone-else").exits(0);
    assert_eq!(project.json("review show list").json()["reviews"][0]["decisions"][0]["by"], "admin");
    far.tallyline("drift").exits(0);
    far.tallyline("suspend t --reason moving").exits(0);
    far.tallyline("drift").exits(1).says("suspended by admin: moving");
    project.tallyline("resume t --by local").exits(0);
    far.tallyline("mute --task t --until 1h --reason work").exits(0);
    far.tallyline("apply").exits(2).says("--server");
    assert!(!far.path(".tallyline").exists());

    let trail = far.json("audit").json()["audit"].as_array().unwrap().clone();
    let line = |entry: &Json| format!("{} {}", entry["action"].as_str().unwrap(), entry["result"] == "done");
    let wanted = "publish true, token create true, token create true, trigger true, trigger true, trigger false, review true, override true, override true, mute true";
    assert_eq!(trail.iter().rev().map(line).collect::<Vec<_>>().join(", "), wanted);
    assert_eq!(
        json!([trail[1]["who"], trail[2]["who"], trail[2]["request"]["reason"]]),
        json!(["local", "admin", "moving"])
    );
    drop(controller);
    far.tallyline("tasks").exits(3).says("can't be used");
}

#[test]
#[ignore = "needs tests/run"]
fn metrics_pass_promtool() {
    let (project, controller) = served();
    let metrics = get(&format!("{}/metrics", controller.url()), &project.token("VIEWER")).text;
    for line in [
        "tallyline_tasks{condition=\"failed\"} 1\n",
        "tallyline_task_condition{task=\"list\",condition=\"in_review\"} 1\n",
        "tallyline_in_sync 1\n",
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
    project.write("metrics.txt", metrics);
    Output::of(
        project
            .command("promtool")
            .args(["check", "metrics"])
            .stdin(std::fs::File::open(project.path("metrics.txt")).unwrap()),
    )
    .exits(0);
}

#[test]
fn a_failed_fetch_shows_as_out_of_sync_and_nothing_published_is_not_ready() {
    let project = Project::new();
    project.git("init -q -b main");
    let controller = Controller::start(&project, "serve");
    controller.logs("no commit `main`");
    assert_eq!(send(request(Method::GET, &format!("{}/readyz", controller.url()))).status, 503);
    let (token, drift) = (project.token("VIEWER"), format!("{}/api/v1/drift", controller.url()));
    crate::support::eventually("the fault", || get(&drift, &token).json(), |sync| sync["fetchError"].is_string());
    project.tallyline("init").exits(0);
    project.commit();
    crate::support::eventually(
        "the cure",
        || get(&drift, &token).json(),
        |sync| sync["fetchError"].is_null() && sync["status"]["light"] == "success",
    );
    assert_eq!(send(request(Method::GET, &format!("{}/readyz", controller.url()))).status, 200);
}

also_with_postgres_state!(
    each_route_answers_its_roles_and_no_others,
    commands_work_against_a_running_controller_and_every_change_is_audited,
    lists_are_paged_and_a_misspelt_field_is_refused,
    metrics_pass_promtool,
);
