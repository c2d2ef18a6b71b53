//! A repository, and the commits whose definitions are read.

use std::cell::Cell;
use std::path::{Component, Path, PathBuf};

use git2::{ErrorCode, IndexAddOption, Oid, RepositoryInitOptions, Signature, StatusOptions};
use itertools::Itertools;

use super::merge::{self, Merge};
use super::remote::{Credentials, PULL_REQUEST, Remote};
use super::{SourceError, tree};
use crate::definition::load::{Files, Known};

/// A Git repository on disk, or a private copy of a remote one.
pub struct Repository {
    git: git2::Repository,
    remote: Option<Remote>,
    /// The definitions path, from the repository's root, with no `/` at either end.
    pub path: String,
    /// The commit that was last looked up, and its `last_touch`, which may lie thousands of commits back.
    last_walk: Cell<Option<(Oid, Oid)>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Commit {
    pub id: String,
    pub author: String,
    /// The newest commit, this one or an ancestor, that touches the definitions path.
    pub last_touch: String,
}

impl Repository {
    /// `location` is a URL, or a folder in a repository. `path` starts at that folder.
    pub fn open(location: &str, path: &Path, credentials: Credentials) -> Result<Self, SourceError> {
        if Remote::is_url(location) {
            let (remote, git) = Remote::new(location, credentials)?;
            return Ok(Self { git, remote: Some(remote), path: normalize(path)?, last_walk: Cell::default() });
        }
        let folder = Path::new(location)
            .canonicalize()
            .map_err(|cause| SourceError::Unreadable { path: location.to_owned(), cause })?;
        let git = git2::Repository::discover(&folder).map_err(|error| match error.code() {
            ErrorCode::NotFound => SourceError::NotARepository(folder.display().to_string()),
            _ => error.into(),
        })?;
        let root = git.workdir().and_then(|root| root.canonicalize().ok());
        let inside = root.and_then(|root| folder.strip_prefix(root).ok().map(Path::to_owned)).unwrap_or_default();
        Ok(Self { path: normalize(&inside.join(path))?, git, remote: None, last_walk: Cell::default() })
    }

    /// The same repository, for use on another thread.
    pub fn second_handle(&self) -> Result<Self, SourceError> {
        Ok(Self {
            git: git2::Repository::open(self.git.path())?,
            remote: self.remote.clone(),
            path: self.path.clone(),
            last_walk: self.last_walk.clone(),
        })
    }

    /// Replaces a token that will expire.
    pub fn set_token(&mut self, token: String) {
        if let Some(remote) = &mut self.remote {
            remote.credentials.token = Some(token);
        }
    }

    /// The URL without credentials, or the folder.
    pub fn name(&self) -> String {
        match &self.remote {
            Some(remote) => remote.name(),
            None => self.git.workdir().unwrap_or(self.git.path()).components().as_path().display().to_string(),
        }
    }

    /// The definitions folder on disk, if the repository is checked out here.
    pub fn folder(&self) -> Option<PathBuf> {
        self.git.workdir().map(|root| root.join(&self.path))
    }

    /// The folder whose changes show a new commit, for a local repository.
    pub fn git_folder(&self) -> Option<PathBuf> {
        self.remote.is_none().then(|| self.git.commondir().to_owned())
    }

    /// The branch that is checked out, or the remote's default.
    pub fn default_branch(&self) -> Result<String, SourceError> {
        let full = match &self.remote {
            Some(remote) => remote.default_branch(&self.git)?,
            None => {
                String::from_utf8_lossy(self.git.find_reference("HEAD")?.symbolic_target_bytes().unwrap_or(b"HEAD"))
                    .into_owned()
            }
        };
        Ok(full.strip_prefix("refs/heads/").unwrap_or(&full).to_owned())
    }

    /// The commit at the head of a branch, fetched anew.
    pub fn head_of(&self, branch: &str) -> Result<Commit, SourceError> {
        let name = if branch == "HEAD" { branch.to_owned() } else { format!("refs/heads/{branch}") };
        self.remote.iter().try_for_each(|remote| remote.fetch(&self.git, &[&format!("+{name}:{name}")]))?;
        self.commit(&name, branch)
    }

    /// The commit that a branch, tag or id names, or the default branch's head.
    pub fn resolve(&self, reference: Option<&str>) -> Result<Commit, SourceError> {
        let Some(reference) = reference else { return self.head_of(&self.default_branch()?) };
        self.remote.iter().try_for_each(|remote| {
            remote.fetch(&self.git, &["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])
        })?;
        self.commit(reference, reference)
    }

    fn commit(&self, revision: &str, shown: &str) -> Result<Commit, SourceError> {
        let found = self.git.revparse_single(revision).and_then(|object| object.peel_to_commit());
        let commit = found.map_err(|error| match error.code() {
            ErrorCode::NotFound | ErrorCode::UnbornBranch | ErrorCode::InvalidSpec => {
                SourceError::NoCommit(shown.to_owned())
            }
            _ => error.into(),
        })?;
        let last_touch = self.last_touch(&commit)?;
        let author = String::from_utf8_lossy(last_touch.author().name_bytes()).into_owned();
        Ok(Commit { id: commit.id().to_string(), author, last_touch: last_touch.id().to_string() })
    }

    fn last_touch<'a>(&'a self, commit: &git2::Commit<'a>) -> Result<git2::Commit<'a>, git2::Error> {
        let folder = tree::folder_id(&commit.tree()?, &self.path)?;
        let mut last_touch = commit.clone();
        while let Ok(parent) = last_touch.parent(0)
            && tree::folder_id(&parent.tree()?, &self.path)? == folder
        {
            last_touch = match self.last_walk.get() {
                Some((walked, found)) if [last_touch.id(), parent.id()].contains(&walked) => {
                    self.git.find_commit(found)?
                }
                _ => parent,
            };
        }
        self.last_walk.set(Some((commit.id(), last_touch.id())));
        Ok(last_touch)
    }

    /// The commit at which what is checked out left `base`. A shallow clone may lack it, and then `base` stands in.
    pub fn merge_base(&self, base: &str) -> Result<String, SourceError> {
        let id = |revision| self.git.revparse_single(revision).map(|object| object.id());
        Ok(self.git.merge_base(id(base)?, id("HEAD")?).map_or(base.to_owned(), |common| common.to_string()))
    }

    /// Those that are `known` are only listed.
    pub fn files(&self, commit: &Commit, known: &Known) -> Result<Files, SourceError> {
        tree::read(&self.git, &self.git.revparse_single(&commit.id)?.peel_to_tree()?, &self.path, known)
    }

    /// The result of merging the commit `head` into `base`. If `head` is not here yet, `reference` is fetched for it.
    pub fn merge(&self, base: &str, head: &str, reference: &str, known: &Known) -> Result<Merge, SourceError> {
        let is_here = || self.git.revparse_single(head).is_ok();
        if let Some(remote) = self.remote.as_ref().filter(|_| !is_here()) {
            match remote.fetch_within(&self.git, &[&format!("+{reference}:{reference}")], PULL_REQUEST) {
                Err(SourceError::TooLarge(why)) => return Ok(Merge::TooLarge(why)),
                fetched => fetched?,
            }
        }
        if is_here() {
            merge::merge(&self.git, base, head, &self.path, known)
        } else {
            Err(SourceError::NoCommit(head.to_owned()))
        }
    }

    /// Whether a YAML file on disk differs from the last commit.
    pub fn has_uncommitted_yaml(&self) -> bool {
        let mut options = StatusOptions::new();
        options.include_untracked(true).recurse_untracked_dirs(true);
        let below = if self.path.is_empty() { String::new() } else { format!("{}/", self.path) };
        let options =
            options.pathspec(format!("{below}*.yaml")).and_then(|options| options.pathspec(format!("{below}*.yml")));
        options.and_then(|options| self.git.statuses(Some(options))).is_ok_and(|changed| !changed.is_empty())
    }
}

fn normalize(path: &Path) -> Result<String, SourceError> {
    let part = |component| match component {
        Component::CurDir => None,
        Component::Normal(name) => Some(Ok(name.to_string_lossy())),
        _ => Some(Err(SourceError::BadPath(path.display().to_string()))),
    };
    path.components().filter_map(part).process_results(|mut parts| parts.join("/"))
}

/// The name that a commit made in this folder would bear.
pub fn git_user(folder: &Path) -> Option<String> {
    let config =
        git2::Repository::discover(folder).and_then(|git| git.config()).or_else(|_| git2::Config::open_default());
    std::env::var("GIT_AUTHOR_NAME").ok().or(config.and_then(|config| config.get_string("user.name")).ok())
}

/// Commits `files`, in a new repository if the folder is none.
pub fn commit_files(folder: &Path, files: &[&str], message: &str) -> Result<(), SourceError> {
    let git = git2::Repository::init_opts(folder, RepositoryInitOptions::new().initial_head("main")?)?;
    let mut index = git.index()?;
    index.add_all(files, IndexAddOption::FORCE, None)?;
    index.write()?;
    let author = git.signature().or_else(|_| Signature::now("Tallyline", "tallyline@localhost"))?;
    let parent = git.head().and_then(|head| head.peel_to_commit()).ok();
    git.commit(
        Some("HEAD"),
        &author,
        &author,
        message,
        &git.find_tree(index.write_tree()?)?,
        &parent.iter().collect_vec(),
    )?;
    Ok(())
}
