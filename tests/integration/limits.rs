//! The limits of `docs/limits.md`: what is at one works, and what is past it is refused under a cap on memory and time.

use std::io::Write;
use std::process::Stdio;

use itertools::Itertools;
use reqwest::Method;
use tallyline::source::{Credentials, Merge, Repository};

use crate::support::controller::Controller;
use crate::support::http::{request, send};
use crate::support::project::document;
use crate::support::{Output, Project};

/// Runs the binary with 2 GB of memory and two minutes of CPU, which is generous for a build without optimisation.
fn capped(project: &Project, arguments: &str) -> Output {
    let script = format!("ulimit -d 2000000; ulimit -t 120; exec {} {arguments}", env!("CARGO_BIN_EXE_tallyline"));
    let threads = [("RAYON_NUM_THREADS", "2"), ("TOKIO_WORKER_THREADS", "2")];
    Output::of(project.command("sh").args(["-c", &script]).envs(threads))
}

/// `write` adds to a starter something of the size that it is given.
#[track_caller]
fn holds_at(limit: usize, reason: &str, write: impl Fn(&Project, usize)) {
    let project = Project::starter();
    write(&project, limit);
    capped(&project, "validate").exits(0);
    write(&project, limit + 1);
    capped(&project, "validate").exits(2).says(reason).says(", 1 error");
}

#[test]
fn the_size_of_a_file() {
    holds_at(32 << 20, "limit of 32 MiB", |project, size| project.write("a.yaml", "#".repeat(size)));
    holds_at(256 << 10, "limit of 256 KiB", |project, size| project.write(".tallylineignore", "#".repeat(size)));
}

#[test]
fn nesting() {
    let reason = "nested deeper than the limit of 128";
    holds_at(128, reason, |project, depth| project.write("a.yaml", "[".repeat(depth) + &"]".repeat(depth)));
    holds_at(128, reason, |project, depth| project.write("a.yaml", "- ".repeat(depth) + "x"));
    let project = Project::starter();
    // Brackets in text neither hide real ones nor count as such.
    project.write("a.yaml", "[']',".repeat(2_000_000));
    capped(&project, "validate").exits(2).says(reason);
    project.write("a.yaml", "- '['\n".repeat(2_000));
    capped(&project, "validate").exits(0);
}

#[test]
fn the_number_of_definitions() {
    let resource = |index| {
        format!(
            "{{apiVersion: tallyline/v1, kind: Resource, metadata: {{name: r{index}}}, spec: {{type: sqlite, path: a}}}}"
        )
    };
    holds_at(50_000, "limit of 50000 definitions", |project, count| {
        project.write("a.yaml", (3..count).map(resource).join("\n---\n"))
    });
}

#[test]
fn the_number_of_environments() {
    holds_at(100, "limit of 100 environments", |project, count| {
        let overlays = (0..count).map(|index| format!("e{index}: {{}}")).join(", ");
        project.define("Resource", "r", &format!("{{type: sqlite, path: a, environments: {{{overlays}}}}}"));
    });
}

#[test]
fn the_number_of_values() {
    let project = Project::new();
    // 17 keys and values.
    project.define("Resource", "r", "{type: sqlite, path: a}");
    // A list of 4,000 texts that count as 25 each.
    let hundred_thousand = format!("[&a {}{}]", "x".repeat(600), ",*a".repeat(3_999));
    (0..49).for_each(|index| project.write(&format!("{index}.yaml"), &hundred_thousand));
    let rest = 5_000_000 - 17 - 49 * 100_001 - 1;
    project.write("rest.yaml", "- 1\n".repeat(rest));
    capped(&project, "validate").exits(0);
    project.write("rest.yaml", "- 1\n".repeat(rest + 1));
    capped(&project, "validate").exits(2).says("limit of 5000000 keys and values");
}

#[test]
fn a_small_input_cannot_grow_past_the_number_of_values() {
    let dense = Project::starter();
    dense.write("a.yaml", format!("[{}]", "1,".repeat(16_000_000)));
    let templated = Project::starter();
    let text = "x".repeat(1_000_000);
    templated.define("Template", "big", &format!("{{kind: DataCheck, properties: {{variables: {{a: {text}}}}}}}"));
    let task = "{template: big, resourceId: shop, checks: [{name: c, sql: SELECT 1, type: EMPTY}]}";
    templated.write("a.yaml", (0..5_000).map(|index| document("DataCheck", &format!("t{index}"), task)).join("---\n"));
    let parameters = Project::starter();
    let uses = (0..20_000).map(|index| format!("v{index}: '${{param.p}}'")).join(", ");
    parameters.define(
        "Template",
        "big",
        &format!("{{kind: DataCheck, parameters: {{p: {text}}}, properties: {{variables: {{{uses}}}}}}}"),
    );
    parameters.define("DataCheck", "t", task);
    for project in [dense, templated, parameters] {
        capped(&project, "validate").exits(2).says("limit of 5000000 keys and values");
    }
}

#[test]
fn what_aliases_may_add_to_a_file() {
    // Each of 200 texts costs its length and 16, and the list 16. The file is 602 bytes longer than the text.
    let longest = ((4 << 20) + 32 * 602 - 201 * 16) / (200 - 32);
    holds_at(longest, "aliases expand", |project, length| {
        project.write("a.yaml", format!("[&a {}{}]", "x".repeat(length), ",*a".repeat(199)));
    });
}

#[test]
fn the_length_of_sql_and_the_number_of_checks() {
    let define = |project: &Project, kind, checks: String| {
        let table = if kind == "TableCheck" { "table: a, " } else { "" };
        project.define(kind, "t", &format!("{{resourceId: shop, {table}checks: [{checks}]}}"));
    };
    holds_at(200_000, "limit of 200000 characters", |project, length| {
        define(project, "DataCheck", format!("{{name: c, type: EMPTY, sql: SELECT '{}'}}", "é".repeat(length - 9)));
    });
    holds_at(100, "limit of 100 items", |project, count| {
        define(
            project,
            "DataCheck",
            (0..count).map(|n| format!("{{name: c{n}, type: EMPTY, sql: SELECT 1}}")).join(","),
        );
    });
    holds_at(1_000, "limit of 1000 items", |project, count| {
        define(project, "TableCheck", (0..count).map(|n| format!("{{type: NOT_NULL, column: c{n}}}")).join(","));
    });
}

#[test]
fn the_length_of_a_script_and_the_size_of_records() {
    holds_at(65_536, "limit of 65536 characters", |project, length| {
        let check = format!(
            "name: c, observed: {{value: 1}}, expected: {{value: 1}}, script: true//{}",
            "é".repeat(length - 6)
        );
        project.define("Checklist", "t", &format!("checks: [{{{check}}}]"));
    });
    holds_at(10 << 20, "10,000 rows and 10 MiB", |project, size| {
        let left = format!("{{records: [{{k: {}}}]}}", "x".repeat(size - r#"[{"k":""}]"#.len()));
        let lists = format!("lists: {{left: {left}, right: {{records: []}}, keys: [k], compareAll: true}}");
        project.define("Checklist", "t", &lists);
    });
}

#[test]
fn a_name_is_suggested_among_a_thousand() {
    let project = Project::new();
    project.define("DataCheck", "t", "{resourceId: warehose, checks: [{name: c, sql: SELECT 1, type: EMPTY}]}");
    project.define("Resource", "warehouse", "{type: sqlite, path: a}");
    for (count, words) in [(1_000, "did you mean `warehouse`"), (1_001, "define it, or correct the name")] {
        let resource = |index| document("Resource", &format!("r{index}"), "{type: sqlite, path: a}");
        project.write("a.yaml", (1..count).map(resource).join("---\n"));
        capped(&project, "validate").exits(2).says(words);
    }
}

#[test]
fn a_flood_of_errors_is_cut_short() {
    let project = Project::starter();
    project.define(
        "Resource",
        "r",
        &format!("{{type: sqlite, path: a, {}}}", (0..200_000).map(|n| format!("k{n}: 1")).join(",")),
    );
    capped(&project, "validate").exits(2).says("1000 errors");
}

#[test]
fn the_size_of_a_request() {
    let mut project = Project::starter();
    project.set("TALLYLINE_WEBHOOK_SECRET", "heron");
    let controller = Controller::start(&project, "serve");
    let (url, token) = (controller.url(), project.token("ADMIN"));
    for (path, mebibytes, answer) in [("/api/v1/mutes", 2, 400), ("/sign-in", 2, 401), ("/hooks/git", 25, 401)] {
        let post = |size: usize| {
            let post = request(Method::POST, &format!("{url}{path}")).bearer_auth(&token).header("origin", &url);
            send(
                post.header("content-type", "application/x-www-form-urlencoded")
                    .body("token=".to_owned() + &"x".repeat(size - 6)),
            )
        };
        assert_eq!(post(mebibytes << 20).status, answer, "{path}");
        let refused = post((mebibytes << 20) + 1);
        assert!(
            refused.status == 413 && refused.text.contains(&format!("limit of {mebibytes} MiB")),
            "{path}: {refused:?}"
        );
    }
    controller.stop();
}

/// Gives Git its input, and returns the id of the object that it makes.
fn make(project: &Project, arguments: &str, input: &[u8]) -> String {
    let mut git = project.command("git");
    let mut git = git.args(arguments.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    git.stdin.take().unwrap().write_all(input).unwrap();
    String::from_utf8(git.wait_with_output().unwrap().stdout).unwrap().trim().to_owned()
}

/// A tree's line for a file of zeros, without its name.
fn file(project: &Project, size: usize) -> String {
    format!("100644 blob {}", make(project, "-c core.compression=1 hash-object -w --stdin", &vec![0; size]))
}

/// A tree's line for a folder that has `entry` this many times.
fn folder(project: &Project, entry: &str, times: usize, ending: &str) -> String {
    let lines: String = (0..times).map(|index| format!("{entry}\t{index}{ending}\n")).collect();
    format!("040000 tree {}", make(project, "mktree", lines.as_bytes()))
}

/// Points a reference at a child of `parent` that has one more entry.
fn commit(project: &Project, reference: &str, parent: &str, entry: &str, name: &str) -> String {
    let tree =
        make(project, "mktree", format!("{}\n{entry}\t{name}\n", project.git(&format!("ls-tree {parent}"))).as_bytes());
    let id = project.git(&format!("commit-tree {tree} -p {parent} -m more"));
    project.git(&format!("update-ref {reference} {id}"));
    id
}

#[test]
fn a_commit_is_refused_before_its_files_are_loaded() {
    let project = Project::starter();
    let (empty, large) = (file(&project, 0), file(&project, 32 << 20));
    let nest = |inner: String, levels, times| {
        (0..levels).fold(inner, |inner, _| folder(&project, &inner, times, &"d".repeat(99)))
    };
    for (entry, name, reason) in [
        (file(&project, (32 << 20) + 1), "a.yaml", "limit of 32 MiB"),
        (large.clone(), ".tallylineignore", "limit of 256 KiB"),
        (folder(&project, &large, 1_000, ".yaml"), "a", "limit of 512 MiB"),
        (nest(folder(&project, &empty, 1_000, ".yaml"), 3, 1_000), "a", "limit of 200000 YAML files"),
        (
            folder(&project, &folder(&project, &folder(&project, &empty, 5_000, ".txt"), 5_000, ""), 5_000, ""),
            "a",
            "limit of 5000000 files",
        ),
        (nest(empty.clone(), 41, 1), "a", "limit of 4096 bytes"),
    ] {
        commit(&project, "refs/heads/huge", "main", &entry, name);
        capped(&project, "plan --ref huge").exits(2).says(reason);
    }
}

#[test]
fn a_pull_request_is_refused_before_it_is_merged() {
    let project = Project::starter();
    let (empty, parting) = (file(&project, 0), project.git("rev-parse main"));
    let base = commit(&project, "refs/heads/main", "main", &empty, "both");
    let merge = |entry: &str, name: &str| {
        let head = commit(&project, "refs/pull/1/head", &parting, entry, name);
        let repository =
            Repository::open(project.path("").to_str().unwrap(), ".".as_ref(), Credentials::default()).unwrap();
        match repository.merge(&base, &head, "refs/pull/1/head", &Default::default()).unwrap() {
            Merge::Clean(_) => "clean".to_owned(),
            Merge::Conflict(_) => "conflict".to_owned(),
            Merge::TooLarge(why) => why,
        }
    };
    let past = file(&project, (32 << 20) + 1);
    assert_eq!(merge(&past, "data.bin"), "clean");
    assert_eq!(merge(&file(&project, 32 << 20), "both"), "conflict");
    assert!(merge(&past, "both").contains("both, which passes the limit of 32 MiB"));
    let wide = folder(&project, &folder(&project, &empty, 1_999, ""), 1_000, "");
    assert!(merge(&wide, "a").contains("limit of 2000000 files"));
    let deep = |levels| (0..levels).fold(empty.clone(), |inner, _| folder(&project, &inner, 1, ""));
    assert_eq!(merge(&deep(199), "a"), "clean");
    assert!(merge(&deep(200), "a").contains("200 deep"));
}

#[test]
fn a_fetch_stops_at_a_file_that_is_huge_once_unpacked() {
    let project = Project::starter();
    let url = format!("file://{}", project.path("").display());
    let repository = Repository::open(&url, ".".as_ref(), Credentials::default()).unwrap();
    let base = repository.head_of("main").unwrap().id;
    let head = commit(&project, "refs/pull/1/head", "main", &file(&project, (256 << 20) + 1), "zeros.bin");
    let merge = repository.merge(&base, &head, "refs/pull/1/head", &Default::default()).unwrap();
    assert!(matches!(merge, Merge::TooLarge(why) if why.contains("limit of 256 MiB")));
    project.git(&format!("update-ref refs/heads/main {head}"));
    capped(&project, &format!("plan {url}")).exits(3).says("limit of 256 MiB");
}
