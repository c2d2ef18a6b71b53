//! Passwords, TLS, and the read-only guards of each engine.

use std::net::TcpListener;
use std::time::Duration;

use jiff::tz::TimeZone;
use tallyline::datastore::{Access, DataRoot, Datastores, Limits};
use tallyline::definition::Definition;

use crate::support::gitea::certificate;
use crate::support::{Database, Engine, Output, Project, block_on, server_setting, unique};

const SERVERS: [Engine; 2] = [Engine::Postgres, Engine::MySql];
const PASSWORD: &str = "blue$her@n/#%41";

fn select_one(project: &Project) -> Output {
    project.run_task("DataCheck", "{resourceId: db, checks: [{name: one, sql: SELECT 1, expected: 1, level: WARN}]}")
}

/// Points the Resource at a new user who has a password, and returns that user's name.
fn log_in_as_new_user(engine: Engine, project: &Project, database: &Database, password: &str) -> String {
    let user = unique("app");
    database.execute(&match engine {
        Engine::Postgres => format!("CREATE USER {user} PASSWORD '{PASSWORD}'"),
        _ => format!(
            "CREATE USER {user}@localhost IDENTIFIED BY '{PASSWORD}'; GRANT SELECT ON {}.* TO {user}@localhost",
            database.name
        ),
    });
    project.edit(
        "db.yaml",
        if engine == Engine::Postgres { "postgres@" } else { "root@" },
        &format!("{user}{password}@"),
    );
    user
}

#[test]
#[ignore = "needs tests/run"]
fn a_password_comes_from_a_secret_and_shows_nowhere() {
    for engine in SERVERS {
        let (mut project, database) = engine.project("");
        let user = log_in_as_new_user(engine, &project, &database, ":${secret.PW}");
        select_one(&project).exits(3).says("TALLYLINE_SECRET_PW");
        let secrets = Project::new();
        secrets.write("PW", format!("{PASSWORD}\n"));
        project.set("TALLYLINE_SECRETS_DIR", secrets.path("").display().to_string());
        project.set("TALLYLINE_LOG", "trace");
        project.commit();
        project.tallyline("apply").exits(0).hides("her@n");
        project.tallyline("trigger").exits(0).hides("her@n");

        project.set("TALLYLINE_SECRET_PW", "wrong-her@n");
        let refused = project.json("trigger").exits(3).says(&user).says("password").hides("her@n").hides("her%40n");
        assert_eq!(refused.run("t")["verdict"], "unknown");
        assert!(!project.stored_bytes().contains("her@n") && !project.stored_bytes().contains("her%40n"));
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_definition_cannot_borrow_the_environments_password() {
    let (mut project, database) = Engine::Postgres.project("");
    log_in_as_new_user(Engine::Postgres, &project, &database, "");
    project.write(".pgpass", format!("*:*:*:*:{PASSWORD}\n"));
    Output::of(project.command("chmod").args(["600", ".pgpass"])).exits(0);
    project.set("HOME", project.path("").display().to_string());
    project.set("PGPASSWORD", PASSWORD);
    select_one(&project).exits(3).says("password");
}

#[test]
fn an_unreachable_database_is_no_pass() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for scheme in ["postgres", "mysql"] {
        let mut project = Project::new();
        project.define("Resource", "db", &format!("{{type: {scheme}, url: '${{secret.DB}}'}}"));
        project.set("TALLYLINE_SECRET_DB", format!("{scheme}://app:blue$heron@{closed}/shop"));
        assert_eq!(
            select_one(&project).exits(3).says("could not connect to `db`").hides("heron").run("t")["verdict"],
            "unknown"
        );
    }
}

#[test]
#[ignore = "needs tests/run"]
fn tls_needs_the_right_certificate() {
    for (engine, mode, authority, is_encrypted) in [
        (
            Engine::Postgres,
            "sslmode=verify-full",
            "sslrootcert",
            "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
        ),
        (
            Engine::MySql,
            "ssl-mode=VERIFY_IDENTITY",
            "ssl-ca",
            "SELECT variable_value <> '' FROM information_schema.session_status WHERE variable_name = 'ssl_cipher'",
        ),
    ] {
        let (project, database) = engine.project("");
        let plain = project.read("db.yaml");
        let connect = |host: &str, parameters: &str| {
            project.write(
                "db.yaml",
                plain.replace(&database.url, &format!("{}?{parameters}", database.url.replace("127.0.0.1", host))),
            );
            project.run_task(
                "DataCheck",
                &format!("{{resourceId: db, checks: [{{name: tls, sql: \"{is_encrypted}\", expected: true}}]}}"),
            )
        };
        let (right, wrong) =
            (format!("{authority}={}", certificate("ca.pem")), format!("{authority}={}", certificate("stranger.pem")));
        connect("127.0.0.1", &format!("{mode}&{right}")).exits(0);
        connect("127.0.0.1", &format!("{mode}&{wrong}")).exits(3).says("certificate");
        connect("localhost", &format!("{mode}&{right}")).exits(3).says("certificate");
        connect("127.0.0.1", &right).exits(0);
        connect("127.0.0.1", &wrong).exits(3).says("certificate");
        connect("127.0.0.1", &mode.replace("mode", "mod")).exits(3).says("unknown parameter");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn naming_an_authority_admits_no_public_certificate_for_another_host() {
    for (engine, authority) in SERVERS.into_iter().zip(["sslrootcert", "ssl-ca"]) {
        let (mut project, database) = engine.project("");
        project.set("SSL_CERT_FILE", certificate("ca.pem"));
        let url = format!("{}?{authority}={}", database.url, certificate("stranger.pem"));
        project.edit("db.yaml", &database.url, &url.replace("127.0.0.1", "localhost"));
        select_one(&project).exits(3).says("not valid for name");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn mysql_without_zone_tables_filters_by_the_right_offset_or_refuses() {
    let (project, _database) = Engine::MySql.project(
        "SET time_zone = '+00:00'; CREATE TABLE t (at TIMESTAMP NULL);
         INSERT INTO t VALUES ('2024-01-09 12:00:00'), ('2024-07-09 12:00:00')",
    );
    let plain = project.read("db.yaml");
    let count_in = |zone: &str| {
        project.write("db.yaml", format!("{plain}  timezone: {zone}\n"));
        let shown = |noon: &str| TimeZone::get(zone).unwrap().to_datetime(noon.parse().unwrap()).strftime("%F %T");
        let (winter, summer) = (shown("2024-01-09T12:00Z"), shown("2024-07-09T12:00Z"));
        let check =
            format!("{{name: c, sql: \"SELECT COUNT(*) FROM t WHERE at IN ('{winter}', '{summer}')\", expected: 2}}");
        project.run_task("DataCheck", &format!("{{resourceId: db, checks: [{check}]}}"))
    };
    count_in("Asia/Shanghai").exits(0);
    count_in(&std::env::var("TEST_MYSQL_ZONE").unwrap_or("UTC".to_owned())).exits(0);
    // New York changes its clocks on the same days as the server's machine.
    for zone in ["Europe/London", "America/New_York"] {
        count_in(zone).exits(3).says("mysql_tzinfo_to_sql");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn mysql_checksums_cover_the_last_row_of_a_long_concatenation() {
    let (project, _database) = Engine::MySql.project(
        "CREATE TABLE a (id INT, note LONGTEXT); INSERT INTO a VALUES (1, REPEAT('x', 1100000)), (2, 'paid');
         CREATE TABLE b SELECT * FROM a; UPDATE b SET note = 'open' WHERE id = 2",
    );
    let side = |table| format!("{{resourceId: db, table: {table}, aggregation: MD5(GROUP_CONCAT(note ORDER BY id))}}");
    let spec = format!("{{target: {}, reference: {}}}", side("a"), side("b"));
    project.run_task("AggregationComparison", &spec).exits(1).says("discrepancy");
}

#[test]
#[ignore = "needs tests/run"]
fn a_function_cannot_write_nor_lift_the_guard_for_a_later_check() {
    let postgres = "CREATE FUNCTION note() RETURNS INT LANGUAGE sql AS 'INSERT INTO log VALUES (1) RETURNING n';
        CREATE FUNCTION lift() RETURNS INT LANGUAGE sql AS $$ SET default_transaction_read_only = off; SELECT 1 $$";
    let mysql = "CREATE FUNCTION note() RETURNS INT BEGIN INSERT INTO log VALUES (1); RETURN 1; END;
        CREATE FUNCTION lift() RETURNS INT BEGIN SET SESSION tx_read_only = 0; RETURN 1; END";
    for (engine, functions) in SERVERS.into_iter().zip([postgres, mysql]) {
        let (project, database) = engine.project(&format!("CREATE TABLE log (n INT); {functions}"));
        project.edit("db.yaml", "type:", "maxConnections: 1\n  type:");
        let checks = "[{name: lift, sql: SELECT lift(), expected: 1}, {name: write, sql: SELECT note(), expected: 1}]";
        project
            .run_task("DataCheck", &format!("{{resourceId: db, checks: {checks}}}"))
            .exits(3)
            .gives(&["lift match 1", "write error null"]);
        assert_eq!(database.count("SELECT COUNT(*) FROM log"), 0);
    }
}

#[test]
fn sqlite_refuses_a_write_that_the_parser_missed_and_a_misspelt_quoted_name() {
    let (project, database) =
        Engine::Sqlite.project("CREATE TABLE log (n INT); CREATE INDEX by_n ON log (n); INSERT INTO log VALUES (NULL)");
    let check = r#"{name: name, sql: 'SELECT * FROM log WHERE "m" IS NULL', type: EMPTY}"#;
    project
        .run_task("DataCheck", &format!("{{resourceId: db, checks: [{check}]}}"))
        .exits(3)
        .gives(&["name error null"]);
    // No write is known to get past the gate, so this one goes round it.
    let resource = r#"{"apiVersion": "", "kind": "Resource", "metadata": {"name": "db"}, "spec": {"type": "sqlite", "path": "db.db"}}"#;
    let resource = Definition::from_json(resource).unwrap().as_resource().unwrap().clone();
    let datastores = Datastores::new(Access { root: DataRoot::Open(project.path("")), ..Access::default() });
    let limits = Limits::new(Duration::from_secs(60), &Default::default());
    let refusal = block_on(datastores.get(&resource).first_rows("UPDATE log SET n = 1", &limits, 1)).unwrap_err();
    assert!(refusal.to_string().contains("readonly"), "{refusal}");
    assert_eq!(database.count("SELECT COUNT(n) FROM log"), 0);
}

#[test]
#[ignore = "needs tests/run"]
fn each_engines_odd_types_are_read_exactly() {
    let (project, _database) = Engine::MySql.project(
        "CREATE TABLE v (u BIGINT UNSIGNED, flag TINYINT(1), low TINYINT, high TINYINT(1) UNSIGNED, mid MEDIUMINT, f FLOAT, bits BIT(10), zero DATE,
           span TIME(3), fine DECIMAL(38, 20), code VARCHAR(5) COLLATE utf8mb4_bin, raw VARBINARY(2), y YEAR, at TIMESTAMP NULL);
         SET time_zone = '+02:00';
         INSERT INTO v VALUES (18446744073709551615, 5, -128, 200, -8388608, 1234567, b'1000000001', '0000-00-00', '-30:01:02.5',
           1.00000000000000000001, 'Ab', X'FF00', 2031, '2031-07-09 14:00:00')",
    );
    let row = |project: &Project, sql: &str| {
        let output = project
            .run_task("DataCheck", &format!("resourceId: db\nchecks: [{{name: c, type: EMPTY, sql: \"{sql}\"}}]"));
        output.exits(1).run("t")["checks"][0]["sample"]["rows"][0].to_string()
    };
    assert_eq!(
        row(&project, "SELECT * FROM v"),
        r#"[18446744073709551615,5,-128,200,-8388608,1234567,513,"0000-00-00","-30:01:02.5",1.00000000000000000001,"Ab","\\xff00",2031,"2031-07-09T12:00:00Z"]"#
    );
    let values = "1.00000000000000000001, 'NaN'::numeric AS b, 0.1::real AS c, 'ab'::char(5) AS d, 'infinity'::date AS e, \
        decode('ff00', 'hex') AS f, '2031-07-09 14:00+02'::timestamptz AS g, ARRAY[1, 2] AS h, 'v'::name AS i";
    assert_eq!(
        row(&Engine::Postgres.project("").0, &format!("SELECT {values}")),
        r#"[1.00000000000000000001,"NaN",0.1,"ab","infinity","\\xff00","2031-07-09T12:00:00Z","{1,2}","v"]"#
    );
}

#[test]
#[ignore = "needs tests/run"]
fn a_server_is_reached_by_its_socket_file_or_address_and_without_a_temporary_folder() {
    let folder = server_setting("TEST_CERTIFICATES");
    let reach = |engine: Engine, parameters: &str, has_folder: bool| {
        let (mut project, database) = engine.project("");
        project.edit("db.yaml", &database.url, &format!("{}?{parameters}", database.url));
        if !has_folder {
            project.set("TMPDIR", project.path("absent").display().to_string());
        }
        select_one(&project)
    };
    reach(Engine::MySql, &format!("socket={folder}/mariadb.sock"), true).exits(0);
    // The server lets nobody in by its socket file, and offers no TLS there.
    reach(Engine::Postgres, &format!("host={folder}"), true).exits(3).says("pg_hba.conf");
    reach(Engine::Postgres, &format!("host={folder}&sslmode=require"), true).exits(3).says("not offer TLS");
    // The certificate is held against the name, which is not looked up.
    let by_address = format!("host=db.invalid&hostaddr=127.0.0.1&sslrootcert={}", certificate("ca.pem"));
    reach(Engine::Postgres, &format!("{by_address}&sslmode=verify-ca"), true).exits(0).hides("TMPDIR");
    reach(Engine::Postgres, &by_address, true).exits(3).says("certificate");
    for engine in SERVERS {
        reach(engine, "", false).exits(0).says("TMPDIR");
    }
}
