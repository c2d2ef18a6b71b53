//! Fetches over HTTPS with a token, or over SSH with a verified host key.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::{Arc, Once};

use git2::{AutotagOption, Cred, CredentialType, Direction, ErrorClass, ErrorCode, FetchOptions, FetchPrune};
use git2::{ProxyOptions, RemoteCallbacks, RemoteRedirect};

use super::SourceError;
use super::scratch::Scratch;
use crate::definition::secret::MASK;

const CONNECT_MILLISECONDS: i32 = 15_000;
const SILENCE_MILLISECONDS: i32 = 60_000;

/// In bytes, once it is unpacked. Git loads a whole object to apply a delta to it.
const LARGEST_OBJECT: usize = 256 << 20;

/// The most that one fetch may bring.
#[derive(Clone, Copy)]
pub struct Allowance {
    bytes: usize,
    objects: usize,
}

/// Anyone may open one, from a fork.
pub const PULL_REQUEST: Allowance = Allowance { bytes: 256 << 20, objects: 500_000 };

impl Allowance {
    /// A pack says at its start how many objects it has.
    fn excess(self, bytes: usize, objects: usize) -> Option<String> {
        match () {
            () if objects > self.objects => {
                Some(format!("it brings more than the limit of {} Git objects", self.objects))
            }
            () if bytes > self.bytes => Some(format!("it brings more than the limit of {} MiB", self.bytes >> 20)),
            () => None,
        }
    }
}

#[derive(Default, Clone)]
pub struct Credentials {
    pub token: Option<String>,
    /// Without one, the agent is asked, and then the usual files in `~/.ssh` are tried.
    pub ssh_key: Option<PathBuf>,
}

enum SshKey {
    Agent,
    File(PathBuf),
}

impl Credentials {
    fn ssh_keys(&self) -> Vec<SshKey> {
        if let Some(key) = &self.ssh_key {
            return vec![SshKey::File(key.clone())];
        }
        let usual =
            ["id_ed25519", "id_ecdsa", "id_rsa"].map(|name| Some(std::env::home_dir()?.join(".ssh").join(name)));
        let files = usual.into_iter().flatten().filter(|key| key.exists()).map(SshKey::File);
        [SshKey::Agent].into_iter().chain(files).collect()
    }
}

#[derive(Clone)]
pub struct Remote {
    url: String,
    pub credentials: Credentials,
    /// A copy that starts empty can't hold a lock or half a pack from a crash.
    _copy: Arc<Scratch>,
}

impl Remote {
    pub fn is_url(location: &str) -> bool {
        let is_like_scp = location.split_once(':').is_some_and(|(host, _)| host.len() > 1 && !host.contains('/'));
        location.contains("://") || (is_like_scp && !std::path::Path::new(location).exists())
    }

    pub fn new(url: &str, credentials: Credentials) -> Result<(Self, git2::Repository), SourceError> {
        static SETTINGS: Once = Once::new();
        // SAFETY: these set three integers that libgit2 reads when it connects, and no connection is made before this.
        SETTINGS.call_once(|| unsafe {
            let _ = git2::opts::set_server_connect_timeout_in_milliseconds(CONNECT_MILLISECONDS);
            let _ = git2::opts::set_server_timeout_in_milliseconds(SILENCE_MILLISECONDS);
            libgit2_sys::git_libgit2_opts(libgit2_sys::GIT_OPT_SET_PACK_MAX_OBJECT_SIZE as _, LARGEST_OBJECT);
        });
        let copy = Scratch::new_in(&std::env::temp_dir())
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
        self.fetch_within(git, refspecs, Allowance { bytes: usize::MAX, objects: usize::MAX })
    }

    pub fn fetch_within(&self, git: &git2::Repository, refspecs: &[&str], most: Allowance) -> Result<(), SourceError> {
        let excess = Cell::new(None);
        let mut callbacks = self.callbacks();
        callbacks.transfer_progress(|so_far| {
            most.excess(so_far.received_bytes(), so_far.total_objects()).map(|why| excess.set(Some(why))).is_none()
        });
        let mut options = FetchOptions::new();
        options.remote_callbacks(callbacks).proxy_options(proxy()).prune(FetchPrune::On);
        // A redirect to another host would be sent the token.
        options.download_tags(AutotagOption::None).follow_redirects(RemoteRedirect::None);
        // Two handles may fetch at once, and would meet at that file's lock.
        options.update_fetchhead(false);
        let fetched =
            git.remote_anonymous(&self.url).and_then(|mut remote| remote.fetch(refspecs, Some(&mut options), None));
        fetched.map_err(|error| match excess.take() {
            Some(why) => SourceError::TooLarge(why),
            // libgit2 has no code for it.
            None if ["object too large", "overly large object"].iter().any(|it| error.message().contains(it)) => {
                SourceError::TooLarge(format!("it holds a file past the limit of {} MiB", LARGEST_OBJECT >> 20))
            }
            None => self.explain(&error),
        })
    }

    /// No callback is set for certificates and host keys, so libgit2 checks them against the system's and `~/.ssh/known_hosts`.
    fn callbacks(&self) -> RemoteCallbacks<'_> {
        let mut keys = self.credentials.ssh_keys().into_iter();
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
                    Some(SshKey::File(key)) => Cred::ssh_key(user, None, &key, None),
                    Some(SshKey::Agent) => Cred::ssh_key_from_agent(user),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pull_request_may_bring_its_allowance_and_no_more() {
        assert_eq!(PULL_REQUEST.excess(256 << 20, 500_000), None);
        assert!(PULL_REQUEST.excess((256 << 20) + 1, 1).unwrap().contains("256 MiB"));
        assert!(PULL_REQUEST.excess(1, 500_001).unwrap().contains("500000 Git objects"));
    }

    #[test]
    fn a_fetch_past_its_allowance_is_stopped_and_keeps_nothing() {
        let (origin, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(3 << 19).collect();
        std::fs::write(origin.path().join("noise"), noise).unwrap();
        crate::source::commit_files(origin.path(), &["noise"], "Add noise").unwrap();
        let fetch = |bytes, objects| {
            let (remote, git) =
                Remote::new(&format!("file://{}", origin.path().display()), Credentials::default()).unwrap();
            let fetched =
                remote.fetch_within(&git, &["+refs/heads/main:refs/heads/main"], Allowance { bytes, objects });
            let kept = std::fs::read_dir(git.path().join("objects/pack")).unwrap().count();
            assert_eq!(kept > 0, fetched.is_ok());
            fetched.map_err(|error| error.to_string())
        };
        assert_eq!(fetch(2 << 20, 3), Ok(()));
        assert!(fetch(2 << 20, 2).unwrap_err().contains("limit of 2 Git objects"));
        assert!(fetch(1 << 20, 3).unwrap_err().contains("limit of 1 MiB"));
    }

    #[test]
    fn an_object_may_have_256_mebibytes() {
        use std::io::Write;
        let (_remote, git) = Remote::new("file:///unused", Credentials::default()).unwrap();
        // A pack gives an object's size before its content, so its start is enough.
        let receive = |lowest_bits: u8| {
            let blob_of_256_mebibytes = [0xb0 | lowest_bits, 0x80, 0x80, 0x80, 0x08];
            let stored_block = b"\x78\x01\0\xff\xff\0\0";
            let pack = [&b"PACK\0\0\0\x02\0\0\0\x01"[..], &blob_of_256_mebibytes, stored_block, &[0; 1_000]].concat();
            git2::Indexer::new(None, git.path(), 0, false).unwrap().write_all(&pack).map_err(|error| error.to_string())
        };
        assert_eq!(receive(0), Ok(()));
        assert!(receive(1).unwrap_err().contains("object too large"));
    }
}
