use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::{ConnectOptions, Executor};

use super::{Store, StoreError};

/// Where a store is: `sqlite://PATH`.
#[derive(Debug, Clone)]
pub struct Location {
    pub file: PathBuf,
}

impl FromStr for Location {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_prefix("sqlite://").or(text.strip_prefix("sqlite:")) {
            None if text.contains("://") => Err("the state store must be `sqlite://PATH`"),
            path => match path.unwrap_or(text) {
                "" => Err("the state store needs a path"),
                path => Ok(Self { file: path.into() }),
            },
        }
    }
}

impl Store {
    /// Opens a store, and makes it if there is none.
    pub async fn create(location: &Location) -> Result<Self, StoreError> {
        make_private(&location.file)
            .map_err(|error| StoreError::Unusable(format!("{}: {error}", location.file.display())))?;
        Self::connect(location).await
    }

    /// Opens a store if there is one.
    pub async fn open(location: &Location) -> Result<Option<Self>, StoreError> {
        match location.file.try_exists() {
            Ok(true) => Self::connect(location).await.map(Some),
            Ok(false) => Ok(None),
            Err(error) => Err(StoreError::Unusable(format!("{}: {error}", location.file.display()))),
        }
    }

    async fn connect(location: &Location) -> Result<Self, StoreError> {
        sqlx::any::install_default_drivers();
        let path = location.file.to_string_lossy();
        let options = AnyConnectOptions::from_str(&format!("sqlite:{}", utf8_percent_encode(&path, NON_ALPHANUMERIC)))?;
        let pool =
            AnyPoolOptions::new().max_connections(4).test_before_acquire(false).after_connect(|connection, _| {
                Box::pin(async {
                    connection.execute("PRAGMA busy_timeout = 10000; PRAGMA synchronous = FULL").await.map(drop)
                })
            });
        // The pool would retry a file that it can't open for half a minute, and then hide the cause.
        let options = options.disable_statement_logging();
        super::migrate::migrate(options.connect().await?).await?;
        Ok(Self {
            pool: pool.connect_lazy_with(options),
            writing: Default::default(),
            deployment: Default::default(),
            changed: Default::default(),
        })
    }
}

/// Results hold users' data, so only the store's owner may read it, and Git must not pick it up.
fn make_private(file: &Path) -> std::io::Result<()> {
    let (mut folders, mut files) = (fs::DirBuilder::new(), fs::OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut files, 0o600);
    }
    let folder = file.parent().unwrap_or(Path::new(""));
    folders.recursive(true).create(folder)?;
    if folder.ends_with(".tallyline") && !folder.join(".gitignore").exists() {
        fs::write(folder.join(".gitignore"), "*\n")?;
    }
    // Closing any handle to an open store would drop this process's locks on it.
    if file.exists() { Ok(()) } else { files.create(true).append(true).open(file).map(drop) }
}
