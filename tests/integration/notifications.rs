//! Notifications, from a failing check to a receiver. The store's own tests cover when one is due.

use aws_lc_rs::hmac;
use itertools::Itertools;
use reqwest::Method;
use serde_json::{Value as Json, json};

use crate::support::controller::Controller;
use crate::support::gitea::{Gitea, api};
use crate::support::project::document;
use crate::support::receiver::{MailServer, Manner, Receiver};
use crate::support::{Project, eventually};

const HOSTILE: &str = "<!channel> *b* <script>&\r\nBcc: x@example.com\r\n.\r\né";
const HOSTILE_AS_ONE_LINE: &str = "<!channel> *b* <script>& Bcc: x@example.com . é";

/// A task that fails on the value `kingfisher`, with a hostile owner, check name and value.
fn failing() -> Project {
    let project = Project::new();
    project.write("files/rows.csv", format!("name,n\n\"kingfisher {HOSTILE}\",1\n"));
    project.define("Resource", "files", "{type: files, path: files}");
    let check = json!({"name": "is *ok* <@U1>", "sql": "SELECT name FROM rows", "expected": "ok"});
    let metadata = json!({"name": "t", "owner": HOSTILE, "tags": ["daily"]});
    let spec = json!({"resourceId": "files", "checks": [check]});
    let task = json!({"apiVersion": "tallyline/v1", "kind": "DataCheck", "metadata": metadata, "spec": spec});
    project.write("t.yaml", task.to_string());
    project
}

/// Defines a Notifier for the tag `daily`, whose URL is the secret of its name.
fn notifier(project: &mut Project, name: &str, url: &str, keys: &str) {
    project.set(&format!("TALLYLINE_SECRET_{name}"), url);
    project.define("Notifier", name, &format!("{{url: '${{secret.{name}}}', match: {{tags: [daily]}}, {keys}}}"));
}

#[test]
fn a_webhook_is_signed_links_to_the_run_and_holds_values_only_if_asked() {
    let (mut project, [plain, full]) = (failing(), [Manner::Takes; 2].map(Receiver::start));
    project.set("TALLYLINE_SECRET_KEY", "egret");
    notifier(&mut project, "plain", &plain.url, "type: webhook, signingSecret: '${secret.KEY}'");
    notifier(&mut project, "full", &full.url, "type: webhook, includeValues: true");
    let commit = project.commit();
    let _controller = Controller::start(&project, "serve --public-url https://checks.example.com/x/");

    let post = &plain.awaits(1, Manner::Takes)[0];
    let signature = post.headers["x-tallyline-signature-256"].to_str().unwrap().strip_prefix("sha256=").unwrap();
    let key = hmac::Key::new(hmac::HMAC_SHA256, b"egret");
    hmac::verify(&key, post.body.as_bytes(), &hex::decode(signature).unwrap()).unwrap();
    let task = &post.json()["tasks"][0];
    let said = json!([task["event"], task["owner"], task["commit"], task["runUrl"], task["problems"][0]["checks"]]);
    assert_eq!(said, json!(["problem", HOSTILE, commit, "https://checks.example.com/x/runs/1", ["is *ok* <@U1>"]]));
    assert_eq!(task["problems"][0]["since"], project.json("anomalies list").json()["anomalies"][0]["firstSeen"]);
    assert!(!post.body.contains("kingfisher"));
    assert!(full.awaits(1, Manner::Takes)[0].body.contains("kingfisher"));
}

#[test]
fn users_text_stays_text_in_slack() {
    let (mut project, slack) = (failing(), Receiver::start(Manner::Takes));
    notifier(&mut project, "slack", &slack.url, "type: slack, includeValues: true");
    let commit = project.commit();
    let _controller = Controller::start(&project, "serve --public-url https://checks.example.com");

    let body = slack.awaits(1, Manner::Takes)[0].json();
    let [_, section, links] = &body["blocks"].as_array().unwrap()[..] else { panic!("{body:#}") };
    let text = section["text"]["text"].as_str().unwrap();
    assert_eq!(json!([body["text"], section["text"]["type"]]), json!(["Tallyline: t needs attention", "plain_text"]));
    assert!(text.contains("&lt;!channel&gt; *b*") && text.contains("kingfisher"), "{text}");
    assert!(text.lines().count() == 2 && !text.contains(['<', '>', '\r']), "{text}");
    let links = links["elements"].as_array().unwrap().iter().map(|link| link["text"].as_str().unwrap()).join(" ");
    assert_eq!(links, format!("<https://checks.example.com/runs/1|Run 1> Commit {commit:.7}"));
}

#[test]
fn a_message_outlasts_its_receiver_and_its_controller_and_delays_no_other() {
    let mut project = failing();
    let [hung, down, well] = [Manner::Hangs, Manner::Refuses, Manner::Takes].map(Receiver::start);
    for (name, receiver) in [("a", &hung), ("b", &down), ("c", &well)] {
        notifier(&mut project, name, &receiver.url, "type: webhook");
    }
    project.commit();
    let controller = Controller::start(&project, "serve");
    controller.logs("`c` was sent");
    let (refused, unanswered) = (down.awaits(2, Manner::Refuses), hung.awaits(1, Manner::Hangs));
    let log = controller.log();
    assert!(log.split("`c` was sent").next().is_some_and(|before| !before.contains("`a` could not")), "{log}");
    assert!(log.contains("it answered 503") && !log.contains("heron"), "{log}");
    drop(controller);

    [&hung, &down].iter().for_each(|receiver| receiver.set(Manner::Takes));
    let controller = Controller::start(&project, "serve");
    for (receiver, earlier) in [(&down, refused), (&hung, unanswered)] {
        let (arrived, earlier) = (receiver.awaits(1, Manner::Takes)[0].json(), earlier[0].json());
        assert_eq!((&arrived["id"], &arrived["tasks"]), (&earlier["id"], &earlier["tasks"]));
    }
    controller.stop();
    assert!(!project.stored_bytes().contains("heron"));
}

#[test]
fn a_receiver_is_left_alone_for_as_long_as_it_asks() {
    let (mut project, [busy, down]) = (failing(), [Manner::IsBusy, Manner::Refuses].map(Receiver::start));
    notifier(&mut project, "busy", &busy.url, "type: webhook");
    notifier(&mut project, "down", &down.url, "type: webhook");
    project.commit();
    let _controller = Controller::start(&project, "serve");
    busy.awaits(1, Manner::IsBusy);
    down.awaits(3, Manner::Refuses);
    assert_eq!(busy.posts(Manner::IsBusy).len(), 1);
}

#[test]
fn an_outage_of_sixty_tasks_is_one_message_without_the_engines_words() {
    let (mut project, [hook, slack]) = (Project::new(), [Manner::Takes; 2].map(Receiver::start));
    notifier(&mut project, "hook", &hook.url, "type: webhook");
    notifier(&mut project, "slack", &slack.url, "type: slack");
    project.define("Resource", "db", "{type: sqlite, path: kingfisher.db}");
    let spec = "{resourceId: db, checks: [{name: c, sql: SELECT 1, expected: 1}],
        handlers: [{type: NOTIFY, params: {notifyConfigId: hook}}, {type: NOTIFY, params: {notifyConfigId: slack}}]}";
    project.write("tasks.yaml", (10..70).map(|n| document("DataCheck", &format!("t{n}"), spec)).join("---\n"));
    project.commit();
    let controller = Controller::start(&project, "serve");
    controller.logs("kingfisher");

    let [hook, slack] = [hook, slack].map(|receiver| receiver.awaits(1, Manner::Takes).remove(0));
    assert_eq!(hook.json()["tasks"].as_array().unwrap().len(), 60);
    assert!((10..70).all(|n| slack.body.contains(&format!("t{n} needs attention"))), "{}", slack.body);
    assert!(slack.json()["blocks"].as_array().unwrap().len() <= 50);
    assert!(!hook.body.contains("kingfisher") && !slack.body.contains("kingfisher"));
}

#[test]
fn a_waiting_review_is_sent_and_so_is_its_end() {
    let (mut project, hook) = (Project::new(), Receiver::start(Manner::Takes));
    notifier(&mut project, "hook", &hook.url, "type: webhook");
    project.edit("hook.yaml", "tags: [daily]", "owners: [Test Author], notifyOnRecovery: true");
    project.define("Checklist", "t", crate::anomalies::REVIEWED);
    project.commit();
    let _controller = Controller::start(&project, "serve");
    let problems = hook.awaits(1, Manner::Takes)[0].json()["tasks"][0]["problems"].take();
    assert_eq!([&problems[0]["kind"], &problems[1]["kind"]], ["review", "anomaly"]);
    project.tallyline("trigger t").exits(4);
    project.tallyline("review approve t").exits(0);
    let tasks = hook.awaits(2, Manner::Takes)[1].json()["tasks"].take();
    assert_eq!(tasks.as_array().unwrap().iter().map(|task| &task["event"]).collect_vec(), ["recovered"]);
}

#[test]
fn a_trial_is_sent_from_files_or_the_store_and_says_why_it_was_not() {
    let (mut project, hook) = (failing(), Receiver::start(Manner::Refuses));
    notifier(&mut project, "hook", &hook.url, "type: webhook");
    project.define("Notifier", "unset", "{type: slack, url: '${secret.UNSET}'}");
    project.tallyline("notifier test hook").exits(3).says("it answered 503").hides("heron");
    project.tallyline("notifier test unset").exits(3).says("TALLYLINE_SECRET_UNSET");
    project.tallyline("notifier test other").exits(2);
    project.tallyline("notifier test hook --public-url checks.example.com").exits(2);
    project.commit();
    project.tallyline("apply").exits(0);
    std::fs::remove_file(project.path("hook.yaml")).unwrap();
    hook.set(Manner::Takes);
    project.tallyline("notifier test hook").exits(0);
    assert_eq!(hook.posts(Manner::Takes)[0].json()["subject"], "Tallyline: a trial message");
}

#[test]
fn a_typed_url_or_key_is_refused_and_masked() {
    let email = "type: email, from: a@example.com";
    for (spec, wanted) in [
        ("{type: slack, url: 'https://hooks.example.com/heron'}", "must be a secret"),
        ("type: slack\nurl: hooks.example.com/heron", "must be a secret"),
        ("type: webhook\nurl: >-\n  https://heron.example.com/${secret.A}", "must be a secret"),
        ("{type: slack, ulr: 'https://hooks.example.com/heron'}", "did you mean `url`"),
        ("{type: slack, url: [https://hooks.example.com/heron]}", "n.yaml"),
        ("{type: slack, url: 'https://hooks.example.com/heron}", "n.yaml"),
        ("{type: webhook, url: '${secret.A}', signingSecret: heron}", "must not be typed"),
        ("{type: slack, url: '${secret.A}', match: {}}", "fits no task"),
        ("{type: slack, url: '${secret.A}', match: {tags: [a], repeatEvery: 0s}}", "at least `1s`"),
        (&format!("{{{email}, to: b@example.com, url: 'smtp://a:heron@example.com'}}"), "password must not be typed"),
        (&format!("{{{email}, url: 'smtp://example.com'}}"), "needs `to`"),
        (&format!("{{{email}, url: 'smtp://example.com', to: \"b@example.com\\nBcc: c\"}}"), "one bare address"),
        (&format!("{{{email}, url: 'smtp://example.com', to: [\"b@example.com\\n\"]}}"), "one bare address"),
    ] {
        let project = Project::new();
        project.define("Notifier", "n", spec);
        project.tallyline("validate").exits(2).says(wanted).hides("heron");
        project.json("validate").exits(2).hides("heron");
    }
}

#[test]
fn a_handler_must_name_a_notifier() {
    let project = Project::new();
    project.define("Notifier", "team", "{type: slack, url: '${secret.A}'}");
    for (handler, wanted) in [
        ("{type: NOTIFY}", "needs `params`"),
        ("{type: NOTIFY, params: {notifyConfigId: taem}}", "did you mean `team`"),
        ("{type: NOTIFY, params: {notifyConfigId: team, notifyOnRecovry: true}}", "did you mean `notifyOnRecovery`"),
    ] {
        let check = "{name: c, observed: {value: 1}, expected: {value: 1}}";
        project.define("Checklist", "t", &format!("{{checks: [{check}], handlers: [{handler}]}}"));
        project.tallyline("validate").exits(2).says(wanted);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_status_links_to_the_pages_and_a_message_to_the_commit() {
    let (mut project, hook) = (Project::new(), Receiver::start(Manner::Takes));
    notifier(&mut project, "hook", &hook.url, "type: webhook");
    project.edit("hook.yaml", "tags: [daily]", "owners: [Test Author]");
    project.define("Checklist", "t", crate::anomalies::REVIEWED);
    let gitea = Gitea::create(&mut project);
    let commit = gitea.push(&project);
    let arguments = format!("serve {} --forge gitea --public-url https://checks.example.com", gitea.clone_url);
    let _controller = Controller::start(&project, &arguments);

    gitea.shows(&commit, "tallyline/sync", "success");
    assert_eq!(gitea.whole_statuses(&commit, "tallyline/sync")[0]["target_url"], "https://checks.example.com/");
    let on_forge = api(Method::GET, &format!("/repos/{}/git/commits/{commit}", gitea.repository), Json::Null);
    assert_eq!(
        hook.awaits(1, Manner::Takes)[0].json()["tasks"][0]["commitUrl"],
        on_forge["html_url"].as_str().unwrap()
    );
}

#[test]
#[ignore = "needs tests/run"]
fn a_mail_reaches_every_mailbox_that_exists_and_users_text_adds_no_header() {
    let (mut project, server) = (failing(), MailServer::start(false));
    let keys = "type: email, from: checks@example.com, to: [gone@example.com, team@example.com], includeValues: true";
    notifier(&mut project, "mail", &format!("smtp://127.0.0.1:{}", server.port), keys);
    project.commit();
    let _controller = Controller::start(&project, "serve --public-url https://checks.example.com");

    let mail: Json = eventually("a mail", || server.mails(), |mails| !mails.is_empty()).remove(0);
    assert_eq!(
        json!([mail["to"], mail["headers"]["Subject"]]),
        json!([["team@example.com"], "Tallyline: t needs attention"])
    );
    assert!(!mail["headers"].to_string().contains("x@example.com"), "{mail:#}");
    let lines = mail["text"].as_str().unwrap().lines().collect_vec();
    assert_eq!(lines[0], format!("t needs attention (owner: {HOSTILE_AS_ONE_LINE})"));
    assert!(lines[1].starts_with("- is *ok* <@U1> has failed since 2") && lines[1].contains("kingfisher"), "{lines:?}");
    assert_eq!(lines[2], "Run 1: https://checks.example.com/runs/1");
}

#[test]
#[ignore = "needs tests/run"]
fn mail_over_tls_needs_a_trusted_certificate_and_the_password() {
    let (mut project, [secure, plain]) = (Project::new(), [true, false].map(MailServer::start));
    let upgraded = |port| format!("smtp://app:${{secret.PW}}@127.0.0.1:{port}?tls=required");
    for (name, url, to) in [
        ("secure", upgraded(secure.port), "team"),
        ("smtps", format!("smtps://app:${{secret.PW}}@127.0.0.1:{}", secure.smtps_port), "team"),
        ("plain", upgraded(plain.port), "team"),
        ("gone", upgraded(secure.port), "gone"),
    ] {
        project.define(
            "Notifier",
            name,
            &format!("{{type: email, url: '{url}', from: a@example.com, to: {to}@example.com}}"),
        );
    }
    project.set("TALLYLINE_SECRET_PW", "blue/heron@1");
    project.tallyline("notifier test plain").exits(3).says("STARTTLS");
    project.tallyline("notifier test secure").exits(3).says("certificate");
    project.tallyline("notifier test smtps").exits(3).says("certificate");
    project.set("SSL_CERT_FILE", secure.folder.path().join("cert.pem").to_str().unwrap());
    project.tallyline("notifier test gone").exits(3).says("No such mailbox");
    project.tallyline("notifier test secure").exits(0);
    project.tallyline("notifier test smtps").exits(0);
    project.set("TALLYLINE_SECRET_PW", "grey-heron");
    project.tallyline("notifier test secure").exits(3).hides("heron");
    assert_eq!((secure.mails().len(), plain.mails().len()), (2, 0));
}
