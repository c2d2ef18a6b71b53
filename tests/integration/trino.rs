//! What is Trino's own. The suites that every engine passes read a PostgreSQL schema through it.

use std::net::SocketAddr;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::checklist::counts;
use crate::support::gitea::certificate;
use crate::support::{Engine, Output, Project, block_on, eventually, server_setting, trino, unique};

const ONE: &str = "{resourceId: db, checks: [{name: one, sql: SELECT 1, expected: 1, level: WARN}]}";

/// A project whose Resource `db` has this `url`, and `more` keys.
fn at(url: &str, more: &str) -> Project {
    let project = Project::new();
    project.define("Resource", "db", &format!("{{type: trino, url: '{url}', {more}}}"));
    project
}

fn as_user(user: &str, path: &str) -> String {
    trino::url().replace("://", &format!("://{user}@")) + path
}

/// A project on a new schema of the `memory` catalog, whose table `t` holds what `query` gives.
fn in_memory(query: &str) -> Project {
    let schema = unique("test");
    trino::query(&format!("CREATE SCHEMA memory.{schema}"));
    trino::query(&format!("CREATE TABLE memory.{schema}.t AS {query}"));
    at(&as_user(&schema, ""), &format!("catalog: Memory, schema: {}", schema.to_uppercase()))
}

#[test]
#[ignore = "needs tests/run"]
fn one_task_of_each_kind_is_published_and_passes() {
    let project = at(&as_user("each", "/tpch/tiny"), "");
    project.define(
        "DataCheck",
        "a",
        "{resourceId: db, checks: [{name: n, sql: SELECT COUNT(*) FROM orders, expected: 15000}]}",
    );
    let rules = "[{type: UNIQUE, columns: [orderkey]}, {type: PATTERN, column: clerk, pattern: '^Clerk#\\d{9}$'}, \
        {type: REFERENCES, column: custkey, to: {table: tpch.tiny.Customer, column: custkey}}]";
    project.define("TableCheck", "b", &format!("{{resourceId: db, table: orders, checks: {rules}}}"));
    let sides = "target: {resourceId: db, table: tiny.orders, aggregation: COUNT(*)}\n\
        reference: {table: lineitem, aggregation: COUNT(DISTINCT orderkey)}";
    project.define("AggregationComparison", "c", sides);
    let lists = "left: {resourceId: db, table: lineitem}, keys: [orderkey, linenumber], compareAll: true, \
        right: {resourceId: db, sql: SELECT * FROM lineitem ORDER BY shipdate}";
    project.define("Checklist", "t", &format!("lists: {{{lists}}}"));
    project.tallyline("validate --live").exits(0);
    project.commit();
    project.tallyline("apply").exits(0);
    counts(project.json("trigger").exits(0), [60_175, 0, 0, 0, 0, 0]);
    project.tallyline("drift").exits(0);
}

#[test]
#[ignore = "needs tests/run"]
fn a_name_that_is_wrong_or_incomplete_is_explained() {
    let rule = |table| format!("{{resourceId: db, table: {table}, checks: [{{type: ROW_COUNT, expected: 5}}]}}");
    let project = at(&as_user("names", ""), "");
    for (table, said) in [
        ("region", "names no `catalog`"),
        ("tpc.tiny.region", "Catalog 'tpc'"),
        ("tpch.tinny.region", "no schema `tinny`; did you mean `tiny`?"),
        ("tpch.tiny.regoin", "no table `regoin`; did you mean `region`?"),
    ] {
        project.run_task("TableCheck", &rule(table)).exits(3).says(said);
    }
    project.run_task("TableCheck", &rule("TPCH.tiny.region")).exits(0);
    at(&as_user("names", "/memory/tiny"), "catalog: tpch").run_task("TableCheck", &rule("region")).exits(0);
    at(&as_user("names", "/tpch"), "").run_task("TableCheck", &rule("region")).exits(3).says("names no `schema`");
    at(&as_user("names", ""), "schema: tiny").run_task("DataCheck", ONE).exits(3).says("needs a `catalog`");
}

#[test]
#[ignore = "needs tests/run"]
fn every_type_is_read_exactly() {
    let cases = [
        ("BIGINT '-9223372036854775808'", "-9223372036854775808"),
        ("DECIMAL '1.0000000000000000000000000000000000001'", "1.0000000000000000000000000000000000001"),
        ("REAL '0.1'", "0.1"),
        ("NAN()", r#""NaN""#),
        ("-INFINITY()", r#""-inf""#),
        ("CAST('ab' AS CHAR(5))", r#""ab""#),
        ("'null'", r#""null""#),
        ("'ab '", r#""ab ""#),
        ("X'FF00'", r#""\\xff00""#),
        ("TIMESTAMP '2031-07-09 14:00:00.123456789000'", r#""2031-07-09T12:00:00.123456789Z""#),
        ("TIMESTAMP '2031-07-09 14:00 -03:30'", r#""2031-07-09T17:30:00Z""#),
        ("TIMESTAMP '2031-07-09 14:00 Asia/Tokyo'", r#""2031-07-09T05:00:00Z""#),
        ("CAST(TIMESTAMP '2031-01-09 14:00' AS TIMESTAMP WITH TIME ZONE)", r#""2031-01-09T13:00:00Z""#),
        // What no instant of ours stands for stays text.
        ("TIMESTAMP '2031-07-09 14:00:00.000000000001 UTC'", r#""2031-07-09 14:00:00.000000000001 UTC""#),
        ("TIMESTAMP '2031-10-26 01:30 UTC' AT TIME ZONE 'Europe/Berlin'", r#""2031-10-26 02:30:00 Europe/Berlin""#),
        ("TIME '01:02:03.5'", r#""01:02:03.5""#),
        ("ARRAY[1, NULL]", r#""[1,null]""#),
        ("NULL", "null"),
    ];
    let sql = format!("SELECT {}", cases.map(|(sql, _)| sql).join(", "));
    let spec = json!({"resourceId": "db", "checks": [{"name": "c", "type": "EMPTY", "sql": sql}]});
    let output = at(&as_user("types", ""), "timezone: Europe/Berlin").run_task("DataCheck", &spec.to_string());
    let row = output.exits(1).run("t")["checks"][0]["sample"]["rows"][0].clone();
    let found: Vec<String> = row.as_array().unwrap().iter().map(ToString::to_string).collect();
    assert_eq!(found, cases.map(|(_, json)| json));
}

#[test]
#[ignore = "needs tests/run"]
fn rules_hold_for_its_own_types() {
    let project = in_memory(
        "SELECT * FROM (VALUES
           (CAST('ab' AS CHAR(5)), 'ab', X'FF', ARRAY['a'], JSON '{}', NAN(), DECIMAL '99999999999999999999.5', '1e2'),
           (CAST('ab' AS CHAR(5)), 'ab ', X'FE', ARRAY['a'], JSON '[]', 1e300, DECIMAL '100000000000000000000.5', ' 7 ')
         ) AS v (code, word, raw, tags, doc, f, big, digits)",
    );
    let spec = r"
resourceId: db
table: t
checks:
  - {name: padding, type: LENGTH, column: code, maxValue: 2}
  - {name: codes, type: ACCEPTED_VALUES, column: code, values: [ab]}
  - {name: spaces, type: REFERENCES, column: word, to: {table: t, column: code}}
  - {name: bytes, type: UNIQUE, columns: [raw]}
  - {name: hex, type: ACCEPTED_VALUES, column: raw, values: ['\xff']}
  - {name: arrays, type: UNIQUE, columns: [tags]}
  - {name: json, type: PATTERN, column: doc, pattern: '^\{'}
  - {name: nan, type: RANGE, column: f, maxValue: 1e300}
  - {name: long, type: RANGE, column: big, maxValue: 100000000000000000000}
  - {name: digits, type: RANGE, column: digits, minValue: 7, maxValue: 99}";
    project.run_task("TableCheck", spec).exits(1).gives(&[
        "padding match 0",
        "codes match 0",
        "spaces discrepancy 1",
        "bytes match 0",
        "hex discrepancy 1",
        "arrays discrepancy 1",
        "json discrepancy 1",
        "nan discrepancy 1",
        "long discrepancy 1",
        "digits discrepancy 1",
    ]);
}

#[test]
#[ignore = "needs tests/run"]
fn a_write_that_got_past_the_gate_is_refused_by_the_server() {
    let (datastore, limits) = crate::catalog::open(&in_memory("SELECT 1 AS n"));
    let rows = |sql| block_on(datastore.first_rows(sql, &limits, 1)).map(|found| found.rows[0][0].to_string());
    for sql in ["INSERT INTO t VALUES (2)", "CREATE TABLE u AS SELECT 1 AS n", "DROP TABLE t"] {
        assert!(rows(sql).unwrap_err().to_string().contains("read-only"), "{sql}");
    }
    assert_eq!(rows("SELECT SUM(n) FROM t").unwrap(), "1");
}

#[test]
#[ignore = "needs tests/run"]
fn a_password_or_a_token_goes_over_tls_and_shows_nowhere() {
    trino::url();
    let server = server_setting("TEST_TRINO_TLS_URL");
    let (password, token) = (server_setting("TEST_TRINO_PASSWORD"), server_setting("TEST_TRINO_TOKEN"));
    let trusted = format!("sslrootcert={}", certificate("ca.pem"));
    let with_password = server.replace("://", "://tester:${secret.S}@");
    let run = |url: &str, secret: &str| {
        let mut project = at(url, "");
        project.set("TALLYLINE_SECRET_S", secret);
        project.set("TALLYLINE_LOG", "trace");
        let who = "{resourceId: db, checks: [{name: who, sql: SELECT current_user, expected: tester}]}";
        project
            .run_task("DataCheck", who)
            .hides("her@n")
            .hides("her%40n")
            .hides(&token[token.len() - 20..token.len() - 9])
    };
    run(&format!("{with_password}?{trusted}"), &password).exits(0);
    run(&format!("{with_password}?{trusted}"), "wrong-her@n").exits(3).says("refused the password of `tester`");
    let with_token = format!("{server}?{trusted}&token=${{secret.S}}");
    run(&with_token, &token).exits(0);
    run(&with_token, &token[..token.len() - 4]).exits(3).says("refused the token");
    run("${secret.S}", &with_token.replace("${secret.S}", &token)).exits(0);
    run(&format!("{}?{trusted}", server.replace("://", "://tester@")), "").exits(3).says("wants a password or a token");

    for untrusted in [
        with_password.clone(),
        format!("{with_password}?sslrootcert={}", certificate("stranger.pem")),
        format!("{}?{trusted}", with_password.replace("127.0.0.1", "localhost")),
    ] {
        run(&untrusted, &password).exits(3).says("certificate");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_user_who_may_set_no_session_property_is_served() {
    at(&as_user("restricted", ""), "").run_task("DataCheck", ONE).exits(0);
    assert!(trino::states("restricted", "SELECT 1").ends_with(&["PERMISSION_DENIED", "FINISHED"].map(String::from)));
}

/// Runs a query that never ends, as a new user.
fn start_endless(timeout: u32) -> (Project, String, Child) {
    let user = unique("user");
    let project = at(&as_user(&user, "/tpch/sf100000"), "");
    let endless = "{name: c, sql: SELECT SUM(quantity) AS endless FROM lineitem, expected: 1}";
    project.define(
        "DataCheck",
        "t",
        &format!("{{resourceId: db, queryTimeoutSeconds: {timeout}, checks: [{endless}]}}"),
    );
    let child = project.binary().arg("run").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    (project, user, child)
}

#[test]
#[ignore = "needs tests/run"]
fn an_interrupt_stops_the_query() {
    let (project, user, mut child) = start_endless(3600);
    eventually("the query run", || trino::states(&user, "endless"), |states| states == &["RUNNING"]);
    Output::of(project.command("kill").args(["-INT", &child.id().to_string()])).exits(0);
    assert!(!child.wait().unwrap().success());
    eventually("its end", || trino::states(&user, "endless"), |states| states == &["USER_CANCELED"]);
}

#[test]
#[ignore = "needs tests/run"]
fn the_server_ends_a_query_whose_client_is_killed() {
    let (_project, user, mut child) = start_endless(10);
    eventually("the query", || trino::states(&user, "endless"), |states| !states.is_empty());
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually("its end", || trino::states(&user, "endless"), |states| states == &["EXCEEDED_TIME_LIMIT"]);
}

#[test]
#[ignore = "needs tests/run"]
fn a_list_that_fails_halfway_gives_no_counts() {
    let side = |value| format!("{{resourceId: db, sql: 'SELECT orderkey AS k, {value} AS v, comment FROM orders'}}");
    let lists = format!("left: {}, right: {}", side("1"), side("1 + 0 / (orderkey - 60000)"));
    let spec = format!("lists: {{{lists}, keys: [k], compareAll: true, unmatched: NOTE}}");
    let output = at(&as_user("lists", "/tpch/tiny"), "").run_task("Checklist", &spec);
    assert_eq!(output.exits(3).says("Division by zero").run("t")["rows"], json!(null));
}

#[test]
#[ignore = "needs tests/run"]
fn each_query_sees_the_data_as_it_is_now_and_its_transaction_is_ended() {
    let (project, database) = Engine::Trino.project("CREATE TABLE t (n INT)");
    let (datastore, limits) = crate::catalog::open(&project);
    let count = || block_on(datastore.first_rows("SELECT COUNT(*) FROM t", &limits, 2)).unwrap().rows[0][0].as_count();
    assert_eq!(count(), Some(0));
    database.execute("INSERT INTO t VALUES (1)");
    assert_eq!(count(), Some(1));
    assert_eq!(trino::states(&database.name, "ROLLBACK"), ["FINISHED"; 2]);
}

/// Stands in for a proxy or a gateway, which can do what the server itself never does. It notes each request.
struct Gateway {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Gateway {
    /// `answer` gets the gateway's own URL, and the request as "METHOD PATH BODY" with the number of times it came before.
    fn start(answer: impl Fn(&str, &str, usize) -> Response + Clone + Send + Sync + 'static) -> Self {
        let listener = block_on(tokio::net::TcpListener::bind(SocketAddr::from(([127, 0, 0, 1], 0)))).unwrap();
        let gateway = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (url, requests) = (gateway.url.clone(), gateway.requests.clone());
        let serve = async move |method: Method, uri: axum::http::Uri, body: String| {
            let (request, mut requests) = (format!("{method} {uri} {body}"), requests.lock().unwrap());
            let before = requests.iter().filter(|earlier| **earlier == request).count();
            requests.push(request.clone());
            answer(&url, request.trim(), before)
        };
        let handler = move |method, uri, body| {
            let serve = serve.clone();
            async move { serve(method, uri, body).await }
        };
        block_on(async {
            drop(tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future()))
        });
        gateway
    }

    /// Runs a check that passes if no row comes.
    fn check(&self) -> Output {
        let spec = "{resourceId: db, checks: [{name: c, sql: SELECT 1, type: EXISTS, expected: false}]}";
        at(&self.url.replace("://", "://app@"), "").run_task("DataCheck", spec)
    }
}

fn finished() -> Response {
    ([("x-trino-started-transaction-id", "1")], json!({"stats": {"state": "FINISHED"}}).to_string()).into_response()
}

fn goes_on_at(url: &str) -> Response {
    json!({"stats": {"state": "QUEUED"}, "nextUri": format!("{url}/next")}).to_string().into_response()
}

#[test]
fn nothing_is_sent_to_another_origin() {
    let other = Gateway::start(|_, _, _| finished());
    let url = other.url.clone();
    let pages_elsewhere =
        Gateway::start(move |_, request, _| if request.ends_with("SELECT 1") { goes_on_at(&url) } else { finished() });
    pages_elsewhere.check().exits(3).says("another address");
    let url = other.url.clone();
    let redirects = Gateway::start(move |_, _, _| axum::response::Redirect::temporary(&url).into_response());
    redirects.check().exits(3).says("no redirect is followed");
    assert_eq!(*other.requests.lock().unwrap(), [""; 0]);
}

#[test]
fn credentials_never_go_over_plain_http() {
    let server = Gateway::start(|_, _, _| finished());
    for url in [server.url.replace("://", "://app:${secret.S}@"), format!("{}?token=${{secret.S}}", server.url)] {
        at(&url, "").tallyline("validate").exits(2).says("needs TLS");
        let mut project = at("${secret.URL}", "");
        project.set("TALLYLINE_SECRET_URL", url.replace("${secret.S}", "heron"));
        project.run_task("DataCheck", ONE).exits(3).says("needs TLS").hides("heron");
    }
    at("https://db.invalid?token=heron", "").tallyline("validate").exits(2).says("must not be typed").hides("heron");
    assert_eq!(*server.requests.lock().unwrap(), [""; 0]);
}

#[test]
fn a_busy_gateway_is_asked_again_and_an_answer_that_proves_nothing_is_no_pass() {
    let after_the_query = |last: fn(usize) -> Response| {
        let answer = move |url: &str, request: &str, before| match request {
            "POST /v1/statement SELECT 1" => goes_on_at(url),
            "GET /next" => last(before),
            _ => finished(),
        };
        Gateway::start(answer).check()
    };
    after_the_query(|before| match before {
        0 => StatusCode::BAD_GATEWAY.into_response(),
        1 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]).into_response(),
        _ => finished(),
    })
    .exits(0);
    after_the_query(|_| (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "0")]).into_response()).exits(3).says("503");
    after_the_query(|_| StatusCode::GONE.into_response()).exits(3).says("410");
    after_the_query(|_| "{}".into_response()).exits(3).says("not Trino's");
    after_the_query(|_| r#"{"stats": {"state": "RUNNING"}}"#.into_response())
        .exits(3)
        .says("before the query had finished");

    let drops_headers = Gateway::start(|_, _, _| r#"{"stats": {"state": "FINISHED"}}"#.into_response());
    drops_headers.check().exits(3).says("no read-only transaction");
    assert_eq!(*drops_headers.requests.lock().unwrap(), ["POST /v1/statement START TRANSACTION READ ONLY"]);
}

#[test]
fn a_page_may_have_128_mebibytes() {
    let page_of = |bytes: usize| {
        let page = r#"{"stats": {"state": "FINISHED"}}"#;
        let answer = move |_: &str, request: &str, _| match request.ends_with("SELECT 1") {
            true => (page.to_owned() + &" ".repeat(bytes - page.len())).into_response(),
            false => finished(),
        };
        Gateway::start(answer).check()
    };
    page_of(128 << 20).exits(0);
    page_of((128 << 20) + 1).exits(3).says("limit of 128 MiB");
}
