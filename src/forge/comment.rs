//! Keeps one comment on a pull request, on any forge.

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, parse};
use super::{Comment, ForgeError, unless_refused};

/// Where a forge has the comments of one pull request.
pub struct Thread {
    pub path: String,
    pub is_paged: bool,
    /// How a comment is edited: the method, and the path that its id follows.
    pub edit: (Method, String),
    /// The field of `GET /user` that holds a login.
    pub login_field: &'static str,
}

#[derive(Deserialize)]
struct Posted {
    id: i64,
    body: Option<String>,
    #[serde(alias = "author")]
    user: Option<serde_json::Value>,
}

impl Thread {
    pub async fn put(&self, api: &Api, comment: Comment<'_>) -> Result<i64, ForgeError> {
        let body = json!({"body": format!("{}\n{}", comment.marker, comment.body)});
        let edit = async |id: Option<i64>| {
            let Some(id) = id else { return Ok(None) };
            let (method, path) = &self.edit;
            // Someone may have deleted it.
            Ok::<_, ForgeError>(
                unless_refused(api.write(method.clone(), &format!("{path}/{id}"), &body).await)?.map(|_| id),
            )
        };
        if let Some(id) = edit(comment.id).await? {
            return Ok(id);
        }
        match edit(self.find(api, comment.marker).await?).await? {
            Some(id) => Ok(id),
            None => parse(&api.write(Method::POST, &self.path, &body).await?["id"]),
        }
    }

    /// Anyone can write the marker, and could go on editing a comment of theirs that we had taken for ours.
    async fn find(&self, api: &Api, marker: &str) -> Result<Option<i64>, ForgeError> {
        let mut marked: Vec<Posted> = match self.is_paged {
            true => api.list(&format!("{}?per_page=100", self.path)).await?,
            false => api.get(&self.path).await?,
        };
        marked.retain(|posted| posted.body.as_ref().is_some_and(|body| body.starts_with(marker)));
        if marked.is_empty() {
            return Ok(None);
        }
        let Some(login) = unless_refused(api.own_login(self.login_field).await)? else { return Ok(None) };
        let is_ours = |posted: &&Posted| posted.user.as_ref().is_some_and(|user| user[self.login_field] == *login);
        Ok(marked.iter().find(is_ours).map(|posted| posted.id))
    }
}
