//! A new database for each test.

use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row, raw_sql};

use super::{Project, block_on, server_setting, trino, unique};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Engine {
    Sqlite,
    Postgres,
    MySql,
    /// It reads a schema that is filled in PostgreSQL, and hands as much of each query on to it as it can.
    Trino,
}

pub struct Database {
    pub name: String,
    pub url: String,
    engine: Engine,
}

/// Makes a test for each engine of each `fn NAME(engine: Engine)`.
macro_rules! on_every_engine {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use crate::support::Engine;

            #[test]
            fn sqlite() {
                super::$name(Engine::Sqlite);
            }

            #[test]
            #[ignore = "needs tests/run"]
            fn postgres() {
                super::$name(Engine::Postgres);
            }

            #[test]
            #[ignore = "needs tests/run"]
            fn mysql() {
                super::$name(Engine::MySql);
            }

            #[test]
            #[ignore = "needs tests/run"]
            fn trino() {
                super::$name(Engine::Trino);
            }
        }
    )+};
}

impl Engine {
    /// What makes a literal of this type from the quoted text after it. The others read the text alone as the type.
    pub fn typed(self, type_name: &str) -> &str {
        if self == Self::Trino { type_name } else { "" }
    }

    /// A project whose Resource `db` is a new database, filled by `sql`.
    pub fn project(self, sql: &str) -> (Project, Database) {
        let project = Project::new();
        let database = Database::create(self, &project, "db", sql);
        (project, database)
    }
}

impl Database {
    /// Makes a database, and defines a Resource for it in `RESOURCE.yaml`.
    pub fn create(engine: Engine, project: &Project, resource: &str, sql: &str) -> Self {
        let name = unique("test");
        let on_server = |setting, administrative: &str, kind: &str| {
            let server = server_setting(setting);
            Self { name: String::new(), url: format!("{server}/{administrative}"), engine }
                .execute(&format!("CREATE DATABASE {name}"));
            (format!("{server}/{name}"), format!("type: {kind}\nurl: {server}/{name}"))
        };
        let (url, spec) = match engine {
            Engine::Postgres => on_server("TEST_POSTGRES_URL", "postgres", "postgres"),
            Engine::MySql => on_server("TEST_MYSQL_URL", "mysql", "mysql"),
            Engine::Trino => {
                let url = format!("{}/postgres?options=-csearch_path%3D{name}", server_setting("TEST_POSTGRES_URL"));
                Self { name: String::new(), url: url.clone(), engine }.execute(&format!("CREATE SCHEMA {name}"));
                let as_own_user = trino::url().replace("://", &format!("://{name}@"));
                (url, format!("type: trino\nurl: {as_own_user}/pg/{name}"))
            }
            Engine::Sqlite => (
                format!("sqlite://{}/{resource}.db?mode=rwc", project.path("").display()),
                format!("type: sqlite\npath: {resource}.db"),
            ),
        };
        project.define("Resource", resource, &spec);
        let database = Self { name, url, engine };
        database.execute(if sql.is_empty() { "SELECT 1" } else { sql });
        database
    }

    /// A project's state store, for edits behind Tallyline's back.
    pub fn store_of(project: &Project) -> Self {
        let default = format!("sqlite://{}", project.path(".tallyline/state.db").display());
        Self::store_at(project.variable("TALLYLINE_STATE").unwrap_or(&default))
    }

    pub fn store_at(url: &str) -> Self {
        let engine = if url.starts_with("sqlite") { Engine::Sqlite } else { Engine::Postgres };
        Self { name: String::new(), url: url.replace("?schema=", "?options=-csearch_path%3D"), engine }
    }

    /// Each row, with `|` between its cells, which are numbers or text.
    pub fn lines(&self, sql: &str) -> Vec<String> {
        let cell = |row: &sqlx::any::AnyRow, index| match row.try_get::<Option<i64>, _>(index) {
            Ok(number) => number.map_or("NULL".to_owned(), |number| number.to_string()),
            Err(_) => row.get::<Option<String>, _>(index).unwrap_or("NULL".to_owned()),
        };
        block_on(async {
            let mut connection = self.connect().await;
            let rows = sqlx::query(AssertSqlSafe(sql)).fetch_all(&mut connection).await.unwrap();
            connection.close().await.unwrap();
            rows.iter().map(|row| (0..row.len()).map(|index| cell(row, index)).collect::<Vec<_>>().join("|")).collect()
        })
    }

    /// Runs `sql`, which starts a transaction, and leaves that open while `meanwhile` runs.
    pub fn holding(&self, sql: &'static str, meanwhile: impl FnOnce()) {
        let mut connection = block_on(self.connect());
        block_on(raw_sql(sql).execute(&mut connection)).unwrap();
        meanwhile();
        block_on(connection.close()).unwrap();
    }

    async fn connect(&self) -> AnyConnection {
        sqlx::any::install_default_drivers();
        let mut connection = AnyConnection::connect(&self.url).await.unwrap();
        if self.engine == Engine::MySql {
            raw_sql("SET SESSION sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'")
                .execute(&mut connection)
                .await
                .unwrap();
        }
        connection
    }

    /// Runs standard SQL: on every engine, double quotes make a name and a backslash is a backslash.
    pub fn execute(&self, sql: &str) {
        block_on(async {
            let mut connection = self.connect().await;
            raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.unwrap_or_else(|error| panic!("{error}: {sql}"));
            connection.close().await.unwrap();
        });
    }

    pub fn count(&self, sql: &str) -> i64 {
        block_on(async {
            let mut connection = self.connect().await;
            let count = sqlx::query(AssertSqlSafe(sql)).fetch_one(&mut connection).await.unwrap().get(0);
            connection.close().await.unwrap();
            count
        })
    }

    /// The number of queries that the server is running in this database, and whose text holds `marker`.
    pub fn running(&self, marker: &str) -> i64 {
        if self.engine == Engine::Trino {
            let states = trino::states(&self.name, marker);
            return states.iter().filter(|state| state.ends_with("ING") || *state == "QUEUED").count() as i64;
        }
        self.count(&match self.engine {
            Engine::Postgres => format!(
                "SELECT COUNT(*) FROM pg_stat_activity \
                 WHERE datname = current_database() AND state = 'active' AND pid <> pg_backend_pid() AND query LIKE '%{marker}%'"
            ),
            _ => format!(
                "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID() AND info LIKE '%{marker}%'"
            ),
        })
    }
}
