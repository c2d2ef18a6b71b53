//! Opens a store, or makes one.

use std::fs;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor};

use super::link::{Link, Returning, patiently};
use super::migrate::MIGRATIONS;
use super::{Location, Store, StoreError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DOUBT_AFTER: Duration = Duration::from_millis(300);
/// A firewall or a restart may have ended a connection that has lain idle for longer.
const TRUSTED_IDLE: Duration = Duration::from_secs(5);

impl Store {
    /// Opens a store, and makes it if there is none.
    pub async fn create(location: &Location) -> Result<Self, StoreError> {
        let (store, format) = Self::make(location).await?;
        store.brought_up_from(format).await
    }

    /// Opens a store if there is one.
    pub async fn open(location: &Location) -> Result<Option<Self>, StoreError> {
        let Some((store, format)) = Self::find(location).await? else { return Ok(None) };
        store.brought_up_from(format).await.map(Some)
    }

    pub(super) async fn make(location: &Location) -> Result<(Self, usize), StoreError> {
        if let Some(file) = location.file() {
            make_private(file).map_err(|error| StoreError::Unusable(format!("{location}: {error}")))?;
        }
        Self::connect(location).await
    }

    pub(super) async fn find(location: &Location) -> Result<Option<(Self, usize)>, StoreError> {
        let exists = location.file().map_or(Ok(true), Path::try_exists);
        if !exists.map_err(|error| StoreError::Unusable(format!("{location}: {error}")))? {
            return Ok(None);
        }
        let (store, format) = Self::connect(location).await?;
        if format == 0 {
            store.close().await;
        }
        Ok((format > 0).then_some((store, format)))
    }

    async fn brought_up_from(self, format: usize) -> Result<Self, StoreError> {
        if format < MIGRATIONS.len() {
            self.migrate(MIGRATIONS).await?;
        }
        Ok(self)
    }

    /// Gives the store's format too, and changes nothing.
    async fn connect(location: &Location) -> Result<(Self, usize), StoreError> {
        sqlx::any::install_default_drivers();
        let url = match location {
            Location::Sqlite(file) => {
                format!("sqlite:{}", utf8_percent_encode(&file.to_string_lossy(), NON_ALPHANUMERIC))
            }
            Location::Postgres { url, .. } => url.to_string(),
        };
        let options = AnyConnectOptions::from_str(&url)?.disable_statement_logging();
        let settings = location.session_settings();
        let mut pool =
            AnyPoolOptions::new().max_connections(4).test_before_acquire(false).after_connect(move |link, _| {
                let settings = AssertSqlSafe(settings.clone());
                Box::pin(async { link.execute(settings).await.map(drop) })
            });
        if location.is_shared() {
            pool = pool.max_connections(8).acquire_timeout(CONNECT_TIMEOUT).before_acquire(|link, about| {
                Box::pin(async move { Ok(about.idle_for < TRUSTED_IDLE || link.ping().await.is_ok()) })
            });
        }
        let store = Self {
            beats: pool.clone().max_connections(2).connect_lazy_with(options.clone()),
            pool: pool.connect_lazy_with(options.clone()),
            returning: Returning::default(),
            location: Arc::new(location.clone()),
            writing: Arc::default(),
            deployment: Arc::default(),
            changed: Arc::default(),
            holder: None,
        };
        let mut link = store.reach(&options).await.map_err(|error| error.at(location))?;
        let format = store.format(&mut link).await?;
        Ok((store, format))
    }

    /// The pool keeps trying a store that refuses it, and then hides the cause. A connection of our own tells it.
    async fn reach(&self, options: &AnyConnectOptions) -> Result<Link, StoreError> {
        let probe = async {
            let mut connection = options.connect().await?;
            connection.execute(AssertSqlSafe(self.location.session_settings())).await?;
            connection.close().await
        };
        if !self.location.is_shared() {
            patiently(probe).await.flatten()?;
            return self.read().await;
        }
        // A connection to a server is dear, so only a pool that is slow to get one is doubted.
        tokio::select! {
            link = self.read() => link,
            Err(cause) = tokio::time::sleep(DOUBT_AFTER).then(|()| probe) => Err(cause.into()),
        }
    }
}

/// Results hold users' data, so only the store's owner may read it, and Git must not pick it up.
pub fn make_private(file: &Path) -> std::io::Result<()> {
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
