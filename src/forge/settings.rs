//! From flags and the repository's URL to a forge.

use std::path::PathBuf;

use url::Url;

use super::Forge;
use super::api::Login;
use super::gitea::Gitea;
use super::github::GitHub;
use super::github_app::Installation;
use super::gitlab::GitLab;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ForgeKind {
    Github,
    Gitlab,
    Gitea,
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("`--forge` needs a token in TALLYLINE_FORGE_TOKEN")]
    NoToken,
    #[error("name the kind of forge with `--forge github`, `gitlab` or `gitea`")]
    NoKind,
    #[error("`--forge` needs `--forge-url`, the http(s) address of its API")]
    NoUrl,
    #[error("`--forge` needs `--forge-repo OWNER/NAME`")]
    NoRepository,
    #[error("`--github-app-id` goes with `--forge github` alone")]
    AppElsewhere,
    #[error("`--github-app-key` must name the App's private key, an RSA key in PEM: {0}")]
    AppKey(String),
    #[error("no HTTP client could be made: {0}")]
    Client(#[from] reqwest::Error),
}

/// What the command line says of the forge. What it leaves out is taken from the repository's URL.
#[derive(Default)]
pub struct Settings {
    pub kind: Option<ForgeKind>,
    pub api: Option<String>,
    pub repository: Option<String>,
    pub token: Option<String>,
    pub app: Option<App>,
}

/// A GitHub App that is installed on the repository.
pub struct App {
    pub id: String,
    pub key_file: PathBuf,
}

#[derive(Debug, PartialEq)]
struct Address {
    kind: ForgeKind,
    api: String,
    repository: String,
}

/// There is no forge if none is named, and none can be both inferred and logged in to.
pub fn connect(settings: Settings, clone_url: &str) -> Result<Option<Box<dyn Forge>>, SettingsError> {
    let Some(Address { kind, api, repository }) = locate(&settings, clone_url)? else { return Ok(None) };
    let login = match settings.app {
        Some(_) if kind != ForgeKind::Github => return Err(SettingsError::AppElsewhere),
        Some(App { id, key_file }) => {
            let pem = std::fs::read(key_file).map_err(|error| SettingsError::AppKey(error.kind().to_string()))?;
            let installation = Installation::new(id, &pem).map(Box::new);
            Login::App(installation.ok_or_else(|| SettingsError::AppKey("this file holds none".to_owned()))?)
        }
        None => Login::Token(settings.token.ok_or(SettingsError::NoToken)?),
    };
    Ok(Some(match kind {
        ForgeKind::Github => Box::new(GitHub::new(&api, &repository, login)?),
        ForgeKind::Gitlab => Box::new(GitLab::new(&api, &repository, login)?),
        ForgeKind::Gitea => Box::new(Gitea::new(&api, &repository, login)?),
    }))
}

fn locate(settings: &Settings, clone_url: &str) -> Result<Option<Address>, SettingsError> {
    let (site, path) = split_clone_url(clone_url).unzip();
    let site = site.flatten();
    let is_asked_for = settings.api.is_some() || settings.repository.is_some() || settings.app.is_some();
    let kind = match (settings.kind, site.as_deref().and_then(known_kind)) {
        (Some(kind), _) => kind,
        (None, Some(kind)) if is_asked_for || settings.token.is_some() => kind,
        (None, None) if is_asked_for => return Err(SettingsError::NoKind),
        (None, _) => return Ok(None),
    };
    // GitLab's groups nest. On the others, what comes before the owner is part of the site.
    let path = path.unwrap_or_default();
    let owner_at = path.rmatch_indices('/').nth(1).filter(|_| kind != ForgeKind::Gitlab).map_or(0, |(at, _)| at);
    let (folder, repository) = path.split_at(owner_at);
    let site = site.map(|site| format!("{site}{folder}"));
    let inferred = site.map(|site| if kind == ForgeKind::Github { GitHub::api_of(&site) } else { site });
    let api = settings.api.clone().or(inferred).and_then(|url| Url::parse(&url).ok());
    let mut api = api.filter(|url| url.scheme().starts_with("http")).ok_or(SettingsError::NoUrl)?;
    let _ = (api.set_username(""), api.set_password(None));
    let repository = settings.repository.as_deref().unwrap_or(repository).trim_matches('/').to_owned();
    if !repository.contains('/') {
        return Err(SettingsError::NoRepository);
    }
    Ok(Some(Address { kind, api: api.as_str().trim_end_matches('/').to_owned(), repository }))
}

/// Where people browse the repository, if its clone URL tells.
pub fn repository_page(clone_url: &str) -> Option<String> {
    let (site, path) = split_clone_url(clone_url)?;
    Some(format!("{}{}", site?, path.trim_end_matches('/').trim_end_matches(".git")))
}

fn known_kind(site: &str) -> Option<ForgeKind> {
    match site {
        "https://github.com" => Some(ForgeKind::Github),
        "https://gitlab.com" => Some(ForgeKind::Gitlab),
        _ => None,
    }
}

/// The site, and the path with its leading `/`. SSH says nothing of where a site is, unless the host is a known one.
fn split_clone_url(url: &str) -> Option<(Option<String>, String)> {
    let url = match url.split_once(':')? {
        (host, path) if !path.starts_with("//") => Url::parse(&format!("ssh://{host}/{path}")),
        _ => Url::parse(url),
    };
    let url = url.ok()?;
    let on_https = format!("https://{}", url.host_str()?.to_lowercase());
    let site = match known_kind(&on_https) {
        Some(_) => Some(on_https),
        None => url.scheme().starts_with("http").then(|| url.origin().ascii_serialization()),
    };
    Some((site, url.path().to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn located(kind: Option<ForgeKind>, clone_url: &str) -> String {
        match locate(&Settings { kind, token: Some("t".into()), ..Settings::default() }, clone_url) {
            Ok(Some(Address { kind, api, repository })) => format!("{kind:?} {api} {repository}"),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn the_forge_and_repository_follow_from_a_clone_url() {
        use ForgeKind::{Gitea, Github, Gitlab};
        for (kind, url, wanted) in [
            (None, "https://github.com/data/checks", "Github https://api.github.com data/checks"),
            (None, "git@github.com:data/checks", "Github https://api.github.com data/checks"),
            (None, "ssh://gitlab.com/a/b/checks", "Gitlab https://gitlab.com a/b/checks"),
            (None, "https://github.com.example.com/data/checks", "Ok(None)"),
            (None, "/srv/data/checks", "Ok(None)"),
            (Some(Github), "https://example.com/data/checks", "Github https://example.com/api/v3 data/checks"),
            (Some(Github), "https://acme.ghe.com/data/checks", "Github https://api.acme.ghe.com data/checks"),
            (Some(Gitlab), "https://example.com/a/b/checks", "Gitlab https://example.com a/b/checks"),
            (Some(Gitea), "http://example.com:3000/git/data/checks", "Gitea http://example.com:3000/git data/checks"),
            (Some(Gitea), "git@example.com:data/checks", "Err(NoUrl)"),
            (Some(Gitea), "/srv/data/checks", "Err(NoUrl)"),
        ] {
            assert_eq!(located(kind, url), wanted, "{url}");
        }
    }

    #[test]
    fn a_public_repository_is_followed_without_a_login() {
        assert_eq!(locate(&Settings::default(), "https://github.com/data/checks").unwrap(), None);
    }
}
