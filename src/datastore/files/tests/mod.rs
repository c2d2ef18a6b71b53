//! Files go in, and what a query gives comes out.

mod delimited;
mod formats;
mod growth;
mod names;
mod presumed;
mod sql;
mod types;

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use serde_json::json;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use crate::datastore::{Access, DataRoot, Datastore, Datastores, Limits, Table};
use crate::definition::Resource;

/// A resource on the subfolder `data` of a temporary one.
struct Fixture {
    folder: TempDir,
    spec: serde_json::Value,
    access: Access,
    limits: Limits,
}

/// A folder with the one file `t.csv`.
fn csv(content: impl AsRef<[u8]>) -> Fixture {
    folder().file("t.csv", content)
}

fn folder() -> Fixture {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("data")).unwrap();
    Fixture {
        access: Access { root: DataRoot::Open(folder.path().to_owned()), ..Access::default() },
        spec: json!({"type": "files", "path": "data"}),
        limits: Limits::new(Duration::from_secs(20), &CancellationToken::new()),
        folder,
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
}

impl Fixture {
    fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.folder.path().join("data").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    /// Sets a key of the resource's spec, in YAML.
    fn with(mut self, key: &str, yaml: &str) -> Self {
        self.spec[key] = serde_yaml::from_str(yaml).unwrap();
        self
    }

    /// Gives the table `t` these settings.
    fn set(self, yaml: &str) -> Self {
        self.with("tables", &format!("{{t: {{{yaml}}}}}"))
    }

    fn datastore(&self) -> Arc<Datastore> {
        let metadata = serde_json::from_value(json!({"name": "files"})).unwrap();
        let resource = Resource { metadata, spec: serde_json::from_str(&self.spec.to_string()).unwrap() };
        Datastores::new(self.access.clone()).get(&Arc::new(resource))
    }

    fn table(&self, name: &str) -> Table {
        block_on(self.datastore().table(name, &self.limits)).unwrap()
    }

    /// The rows, as in `1 "a"; 2 NULL`, or `error: ` and a message.
    fn ask(&self, sql: &str) -> String {
        match block_on(self.datastore().first_rows(sql, &self.limits, usize::MAX)) {
            Ok(found) => found.rows.iter().map(|row| row.iter().map(|value| value.quoted()).join(" ")).join("; "),
            Err(error) => format!("error: {error}"),
        }
    }

    fn all(&self) -> String {
        self.ask("SELECT * FROM t")
    }

    fn columns(&self) -> String {
        self.table("t").columns.iter().map(|column| &column.name).join(" ")
    }

    #[track_caller]
    fn gives(&self, cases: &[(&str, &str)]) {
        let answers = cases.iter().map(|(sql, wanted)| (sql, wanted, self.ask(sql)));
        let wrong = answers.filter(|(_, wanted, got)| got != *wanted).collect_vec();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    #[track_caller]
    fn refuses(&self, sql: &str, words: &[&str]) {
        let answer = self.ask(sql);
        assert!(answer.starts_with("error: ") && words.iter().all(|word| answer.contains(word)), "{sql}: {answer}");
    }
}
