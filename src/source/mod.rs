//! Where definitions come from: a folder as it is, or a commit of a Git repository.

pub mod folder;
mod git;
mod merge;
mod remote;
mod scratch;
mod selection;
mod tree;
mod watch;

pub use git::{Commit, Repository, commit_files, git_user};
pub use merge::Merge;
pub use remote::Credentials;
pub use watch::{Watch, watch, watch_definitions};

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("{path}: {cause}")]
    Unreadable { path: String, cause: std::io::Error },
    #[error("{0} is not in a Git repository: `git init` and commit it, or use `tallyline run`, which needs none")]
    NotARepository(String),
    #[error("the repository has no commit `{0}`: commit something, or name another branch or `--ref`")]
    NoCommit(String),
    #[error("`{0}` is not a path inside the repository")]
    BadPath(String),
    #[error("could not fetch {url}: {reason}")]
    Fetch { url: String, reason: String },
    #[error("the fetch was stopped: {0}")]
    TooLarge(String),
    #[error("the repository can't be read: {}", .0.message())]
    Git(#[from] git2::Error),
}
