//! Who saved what through the form. The forge knows only that the controller opened the pull request.

use sqlx::{query, query_as};

use super::{Store, StoreError};
use crate::plan::access::SavedForm;

impl Store {
    /// Comes before the branch is made, so that its pull request is never seen without this.
    pub async fn note_saved_form(&self, forge: &str, branch: &str, saved: &SavedForm) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        let insert = query("INSERT INTO saved_forms (branch, forge, hash, forge_login) VALUES ($1, $2, $3, $4)");
        insert.bind(branch).bind(forge).bind(&saved.hash).bind(&saved.forge_login).execute(&mut *write).await?;
        write.commit().await
    }

    /// From here on the note goes with this pull request alone, whatever its branch is called. Without one, it is void.
    pub async fn settle_saved_form(&self, branch: &str, pull: Option<i64>) -> Result<(), StoreError> {
        let mut write = self.write().await?;
        let change = match pull {
            Some(pull) => query("UPDATE saved_forms SET pull = $2 WHERE branch = $1").bind(branch).bind(pull),
            None => query("DELETE FROM saved_forms WHERE branch = $1").bind(branch),
        };
        change.execute(&mut *write).await?;
        write.commit().await
    }

    pub async fn saved_form(&self, forge: &str, pull: i64, branch: &str) -> Result<Option<SavedForm>, StoreError> {
        let sql = "SELECT hash, forge_login FROM saved_forms WHERE forge = $1 AND (pull = $2 OR (pull IS NULL AND branch = $3))";
        let row: Option<(String, Option<String>)> =
            query_as(sql).bind(forge).bind(pull).bind(branch).fetch_optional(&mut self.read().await?).await?;
        Ok(row.map(|(hash, forge_login)| SavedForm { hash, forge_login }))
    }
}
