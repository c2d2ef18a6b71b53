//! Bad input gets a clear error and the right exit code, and loses nothing.

use sqlx::{Connection, Executor, SqliteConnection};

use crate::support::{Engine, Output, Project, block_on};

/// Commits what `spoil` does to a published starter, and asserts that it is refused on disk and in Git alike.
#[track_caller]
fn assert_refused(spoil: impl Fn(&Project), reason: &str) {
    let project = Project::starter();
    project.tallyline("apply").exits(0);
    project.edit("checks/orders.yaml", "expected: 3", "expected: 4");
    spoil(&project);
    project.commit();
    for command in ["validate", "run", "apply"] {
        project.tallyline(command).exits(2).says(reason).hides("heron");
    }
    assert_eq!(project.versions(), ["orders 1", "orders-short 1"]);
}

#[test]
fn a_broken_file_never_reads_as_a_deleted_check() {
    assert_refused(
        |project| project.edit("checks/orders-short.yaml", "  checks:", "\tchecks:"),
        "checks/orders-short.yaml:10",
    );
    assert_refused(|project| project.write("checks/orders-short.yaml", [0xc3, 0x28, 0, 1]), "not UTF-8");
}

#[test]
fn a_huge_file_and_an_alias_bomb_are_refused() {
    assert_refused(|project| project.write("huge.yaml", "#".repeat((32 << 20) + 1)), "limit of 32 MiB");
    let levels: String = (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(20))).collect();
    assert_refused(|project| project.write("bomb.yaml", format!("a0: &a0 lol\n{levels}")), "bomb.yaml");
}

#[test]
#[cfg(unix)]
fn a_link_out_of_the_repository_is_not_followed() {
    let outside = Project::new();
    outside.write("private.yaml", "heron: [");
    assert_refused(
        |project| std::os::unix::fs::symlink(outside.path("private.yaml"), project.path("link.yaml")).unwrap(),
        "symbolic link",
    );

    let project = Project::starter();
    std::os::unix::fs::symlink(outside.path(""), project.path("more")).unwrap();
    project.commit();
    for command in ["validate", "plan"] {
        project.tallyline(command).exits(0).says("warning: a symbolic link").hides("heron");
    }
}

#[test]
fn hidden_folders_and_ignored_files_are_left_alone() {
    let project = Project::starter();
    for name in [".github/a.yaml", "charts/b.yaml", "checks/c.tpl.yml"] {
        project.write(name, "{{ not yaml");
    }
    project.write(".tallylineignore", "\u{feff}charts/\r\n*.tpl.yml\r\n");
    project.write("compose.yaml", "services: {}");
    project.commit();
    project.tallyline("validate").exits(0).says("3 definitions");
    project.tallyline("plan").exits(0).says("3 to create");
}

#[test]
fn a_published_task_reads_nothing_outside_the_data_root_nor_the_store() {
    let (outside, _database) = Engine::Sqlite.project("CREATE TABLE orders (id INT)");
    for (path, reason) in [
        (outside.path("db.db").display().to_string(), "outside the data root"),
        (".tallyline/state.db".into(), "own state"),
    ] {
        let project = Project::starter();
        project.edit("shop.yaml", "data/shop.db", &path);
        project.commit();
        project.tallyline("apply").exits(0);
        project.tallyline("trigger orders").exits(3).says(reason);
    }
}

#[test]
fn a_missing_repository_or_database_is_named_and_not_made() {
    let project = Project::starter();
    project.tallyline("plan --ref nowhere").exits(3).says("no commit `nowhere`");
    project.tallyline("plan --path ../up").exits(2).says("not a path inside");
    project.tallyline("plan --path chekcs").exits(2).says("no definition was found");
    project.tallyline("validate absent").exits(2).says("absent");
    std::fs::remove_file(project.path("data/shop.db")).unwrap();
    project.tallyline("run").exits(3).says("shop.db");
    assert!(!project.path("data/shop.db").exists());
    std::fs::remove_dir_all(project.path(".git")).unwrap();
    project.tallyline("apply").exits(3).says("not in a Git repository");
}

#[test]
fn a_store_that_is_not_ours_is_refused_untouched() {
    let project = Project::starter();
    project.write("notes.txt", "Not a database, but somebody's notes. ".repeat(10));
    for (file, reason) in [("data/shop.db", "some other database"), ("notes.txt", "not a database")] {
        let before = std::fs::read(project.path(file)).unwrap();
        project.tallyline(&format!("apply --state sqlite://{file}")).exits(3).says(reason);
        assert_eq!(std::fs::read(project.path(file)).unwrap(), before);
    }
    project.tallyline("tasks --state mysql://app:heron@db/state").exits(2).hides("heron");

    project.tallyline("apply").exits(0);
    block_on(async { store(&project).await.execute("INSERT INTO tallyline_format VALUES (999)").await.unwrap() });
    project.tallyline("tasks").exits(3).says("newer release");
}

async fn store(project: &Project) -> SqliteConnection {
    SqliteConnection::connect(&format!("sqlite://{}", project.path(".tallyline/state.db").display())).await.unwrap()
}

/// A published starter, with a commit that waits to be.
fn with_pending_commit() -> Project {
    let project = Project::starter();
    project.tallyline("apply").exits(0);
    project.edit("checks/orders.yaml", "expected: 3", "expected: 4");
    project.edit("checks/orders-short.yaml", "This one fails", &"Long. ".repeat(200_000));
    project.commit();
    project
}

#[test]
fn a_locked_store_is_named_and_loses_nothing() {
    let project = with_pending_commit();
    let mut other = block_on(store(&project));
    block_on(other.execute("BEGIN IMMEDIATE")).unwrap();
    project.tallyline("apply").exits(3).says("locked by another program");
    assert_eq!(project.versions(), ["orders 1", "orders-short 1"]);
    block_on(other.close()).unwrap();
    project.tallyline("apply").exits(0).says("2 updated");
}

#[test]
#[cfg(unix)]
fn a_store_that_cannot_grow_publishes_nothing_of_a_commit() {
    let project = with_pending_commit();
    // The limit on file size lets the first, small version through and stops the second.
    let limited = format!("trap '' XFSZ; ulimit -f 600; exec {} apply", env!("CARGO_BIN_EXE_tallyline"));
    Output::of(project.command("sh").args(["-c", &limited])).exits(3).says("the state store").says("full");
    assert_eq!(project.versions(), ["orders 1", "orders-short 1"]);
    project.tallyline("apply").exits(0).says("2 updated");
}

#[test]
#[cfg(unix)]
fn the_store_is_private_to_its_user() {
    use std::os::unix::fs::PermissionsExt;
    let project = Project::starter();
    project.tallyline("apply").exits(0);
    let mode = |name| project.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(".tallyline"), mode(".tallyline/state.db")), (0o700, 0o600));
}

#[test]
fn data_cannot_command_the_terminal() {
    let (project, _database) = Engine::Sqlite.project("");
    project.define(
        "DataCheck",
        "t",
        "{resourceId: db, checks: [{name: c, type: EMPTY, sql: \"SELECT char(27) || '[2J' || char(10)\"}]}",
    );
    Output::of(project.binary().arg("run").env("CLICOLOR_FORCE", "1"))
        .exits(1)
        .says("\\u{1b}[2J\\n")
        .hides("\u{1b}[2J");
}
