//! Fetches over HTTPS with a token, or over SSH with a verified host key.

use std::path::PathBuf;
use std::sync::{Arc, Once};

use git2::{AutotagOption, Cred, CredentialType, Direction, ErrorClass, ErrorCode, FetchOptions, FetchPrune};
use git2::{ProxyOptions, RemoteCallbacks, RemoteRedirect};
use tempfile::TempDir;

use super::SourceError;
use crate::definition::secret::MASK;

const CONNECT_MILLISECONDS: i32 = 15_000;
const SILENCE_MILLISECONDS: i32 = 60_000;

#[derive(Default, Clone)]
pub struct Credentials {
    pub token: Option<String>,
    /// Without one, the agent is asked, and then the usual files in `~/.ssh` are tried.
    pub ssh_key: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Remote {
    url: String,
    pub credentials: Credentials,
    /// A copy that starts empty can't hold a lock or half a pack from a crash.
    _copy: Arc<TempDir>,
}

impl Remote {
    pub fn is_url(location: &str) -> bool {
        let is_like_scp = location.split_once(':').is_some_and(|(host, _)| host.len() > 1 && !host.contains('/'));
        location.contains("://") || (is_like_scp && !std::path::Path::new(location).exists())
    }

    pub fn new(url: &str, credentials: Credentials) -> Result<(Self, git2::Repository), SourceError> {
        static TIMEOUTS: Once = Once::new();
        // SAFETY: these set two integers that libgit2 reads when it connects, and no connection is made before this.
        TIMEOUTS.call_once(|| unsafe {
            let _ = git2::opts::set_server_connect_timeout_in_milliseconds(CONNECT_MILLISECONDS);
            let _ = git2::opts::set_server_timeout_in_milliseconds(SILENCE_MILLISECONDS);
        });
        let copy = TempDir::with_prefix("tallyline-")
            .map_err(|cause| SourceError::Unreadable { path: "a temporary folder".into(), cause })?;
        let git = git2::Repository::init_bare(copy.path())?;
        Ok((Self { url: url.to_owned(), credentials, _copy: Arc::new(copy) }, git))
    }

    /// The URL without a user or password, and spelt one way.
    pub fn name(&self) -> String {
        let url = match self.url.split_once("://") {
            Some((scheme, rest)) => format!("{scheme}://{}", rest.rsplit_once('@').map_or(rest, |(_, host)| host)),
            None => self.url.clone(),
        };
        url.trim_end_matches('/').trim_end_matches(".git").to_owned()
    }

    pub fn default_branch(&self, git: &git2::Repository) -> Result<String, SourceError> {
        let mut remote = git.remote_anonymous(&self.url).map_err(|error| self.explain(&error))?;
        let connection = remote
            .connect_auth(Direction::Fetch, Some(self.callbacks()), Some(proxy()))
            .map_err(|error| self.explain(&error))?;
        let branch = connection.default_branch().map_err(|_| SourceError::NoCommit("HEAD".to_owned()))?;
        Ok(String::from_utf8_lossy(&branch).into_owned())
    }

    pub fn fetch(&self, git: &git2::Repository, refspecs: &[&str]) -> Result<(), SourceError> {
        let mut options = FetchOptions::new();
        options.remote_callbacks(self.callbacks()).proxy_options(proxy()).prune(FetchPrune::On);
        // A redirect to another host would be sent the token.
        options.download_tags(AutotagOption::None).follow_redirects(RemoteRedirect::None);
        // Two handles may fetch at once, and would meet at that file's lock.
        options.update_fetchhead(false);
        git.remote_anonymous(&self.url)
            .and_then(|mut remote| remote.fetch(refspecs, Some(&mut options), None))
            .map_err(|error| self.explain(&error))
    }

    /// No callback is set for certificates and host keys, so libgit2 checks them against the system's and `~/.ssh/known_hosts`.
    fn callbacks(&self) -> RemoteCallbacks<'_> {
        let usual =
            ["id_ed25519", "id_ecdsa", "id_rsa"].map(|name| Some(std::env::home_dir()?.join(".ssh").join(name)));
        let mut keys = match &self.credentials.ssh_key {
            Some(key) => vec![Some(key.clone())],
            None => {
                [None].into_iter().chain(usual.into_iter().flatten().filter(|key| key.exists()).map(Some)).collect()
            }
        }
        .into_iter();
        let mut token = self.credentials.token.as_deref();
        let mut callbacks = RemoteCallbacks::new();
        // libgit2 asks again after each refusal, so each credential is offered once.
        callbacks.credentials(move |url, user, allowed| {
            let refuse = |reason| Err(git2::Error::new(ErrorCode::Auth, ErrorClass::Callback, reason));
            let user = user.unwrap_or("git");
            if allowed.contains(CredentialType::USERNAME) {
                Cred::username(user)
            } else if allowed.contains(CredentialType::SSH_KEY) {
                match keys.next() {
                    Some(Some(key)) => Cred::ssh_key(user, None, &key, None),
                    Some(None) => Cred::ssh_key_from_agent(user),
                    None => refuse("the server took no SSH key: pass `--ssh-key FILE`, or add one to the agent"),
                }
            } else {
                match token.take().filter(|_| origin(url) == origin(&self.url)) {
                    Some(token) => Cred::userpass_plaintext("x-access-token", token),
                    None => refuse(
                        "the server wants a login: set TALLYLINE_FORGE_TOKEN to a token that can read the repository",
                    ),
                }
            }
        });
        callbacks
    }

    fn explain(&self, error: &git2::Error) -> SourceError {
        let mut reason = error.message().trim().to_owned();
        reason += match (error.code(), error.class()) {
            (ErrorCode::Certificate, ErrorClass::Ssh) => ": the host's key must be in ~/.ssh/known_hosts",
            (ErrorCode::Certificate, _) => ": to trust a private authority, name its certificate in SSL_CERT_FILE",
            // libgit2 reports a certificate for another host only by how the connection then ends.
            (_, ErrorClass::Ssl) => ": check that the server's certificate is for this host name",
            _ => "",
        };
        let in_url = url::Url::parse(&self.url).ok().and_then(|url| url.password().map(str::to_owned));
        let reason =
            self.credentials.token.iter().chain(&in_url).fold(reason, |reason, secret| reason.replace(secret, MASK));
        SourceError::Fetch { url: self.name(), reason }
    }
}

fn origin(url: &str) -> Option<url::Origin> {
    url::Url::parse(url).ok().map(|url| url.origin())
}

fn proxy() -> ProxyOptions<'static> {
    let mut proxy = ProxyOptions::new();
    proxy.auto();
    proxy
}
