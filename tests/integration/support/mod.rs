pub mod browser;
pub mod controller;
#[macro_use]
pub mod database;
pub mod gitea;
pub mod http;
pub mod language_server;
pub mod mock_forge;
pub mod model;
#[macro_use]
pub mod project;
pub mod receiver;
pub mod relay;
#[cfg(unix)]
pub mod terminal;
pub mod trino;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use database::{Database, Engine};
pub use project::{Output, Project};

/// A variable that `tests/servers` sets.
pub fn server_setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run this test through tests/run"))
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

pub fn unique(prefix: &str) -> String {
    format!("{prefix}_{}", &uuid::Uuid::new_v4().simple().to_string()[..12])
}

/// Looks again and again until `is_done`. The limit only ends a test that would hang.
#[track_caller]
pub fn eventually<T: Debug>(what: &str, mut look: impl FnMut() -> T, is_done: impl Fn(&T) -> bool) -> T {
    let started = Instant::now();
    loop {
        let seen = look();
        if is_done(&seen) {
            return seen;
        }
        assert!(started.elapsed() < Duration::from_secs(90), "never saw {what}; last saw {seen:#?}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// A path in this repository.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The text of each YAML file below `examples`, by its path from there.
pub fn example_files() -> BTreeMap<String, String> {
    let root = source("examples");
    let paths = ignore::Walk::new(&root).map(|entry| entry.unwrap().into_path());
    let read = |path: PathBuf| {
        (path.strip_prefix(&root).unwrap().display().to_string(), std::fs::read_to_string(&path).unwrap())
    };
    paths.filter(|path| path.extension().is_some_and(|it| it == "yaml")).map(read).collect()
}
