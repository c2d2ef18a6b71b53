//! Whose store it is.

use std::fmt;

use sqlx::query_as;

use super::{Link, Store, StoreError};

/// The one repository, path and environment that a store belongs to.
#[derive(Debug, Clone, PartialEq)]
pub struct Home {
    pub repository: String,
    pub path: String,
    pub environment: Option<String>,
    /// Whether the store's file lies inside the repository, so that the two move together.
    pub is_inside: bool,
}

impl fmt::Display for Home {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the repository {} (path `{}`",
            self.repository,
            if self.path.is_empty() { "." } else { &self.path }
        )?;
        match &self.environment {
            Some(name) => write!(f, ", environment `{name}`)"),
            None => f.write_str(", no environment)"),
        }
    }
}

pub(super) async fn check(connection: &mut Link, wanted: &Home) -> Result<(), StoreError> {
    let sql = "SELECT repository, path, environment, is_inside FROM store";
    let row: (_, _, _, i64) = query_as(sql).fetch_one(connection).await?;
    let (Some(repository), Some(path), environment, is_inside) = row else { return Ok(()) };
    let home = Home { repository, path, environment, is_inside: is_inside == 1 };
    let is_same_repository = home.repository == wanted.repository || (home.is_inside && wanted.is_inside);
    let is_same = is_same_repository && home.path == wanted.path && home.environment == wanted.environment;
    if is_same { Ok(()) } else { Err(StoreError::Foreign(home)) }
}

impl Store {
    /// Refuses a store that belongs elsewhere.
    pub async fn check_home(&self, home: &Home) -> Result<(), StoreError> {
        check(&mut self.read().await?, home).await
    }
}
