//! The result of merging a pull request, worked out in memory.

use std::collections::HashMap;

use git2::{IndexConflict, ObjectType, Oid, Repository};

use super::{SourceError, tree};
use crate::definition::load::Files;

/// A small commit can name one folder millions of times, and a merge lists every file.
const MOST_FILES: u64 = 2_000_000;
const DEEPEST: usize = 200;

pub enum Merge {
    /// The files below the definitions path.
    Clean(Files),
    /// The paths that conflict.
    Conflict(Vec<String>),
    TooLarge,
}

pub fn merge(git: &Repository, base: &str, head: &str, path: &str) -> Result<Merge, SourceError> {
    // On a handle of its own, whose writes stay in memory: the repository may be someone's working copy.
    let git = Repository::open(git.path())?;
    let objects = git.odb()?;
    let _memory = objects.add_new_mempack_backend(1_000)?;
    let commit = |id: &str| git.revparse_single(id)?.peel_to_commit();
    let (base, head) = (commit(base)?, commit(head)?);
    let merged = if git.graph_descendant_of(head.id(), base.id())? {
        head.tree()?
    } else if count_files(&git, head.tree_id(), DEEPEST, &mut HashMap::new())? > MOST_FILES {
        return Ok(Merge::TooLarge);
    } else {
        let mut index = git.merge_commits(&base, &head, None)?;
        if index.has_conflicts() {
            let path = |IndexConflict { our, their, ancestor }| our.or(their).or(ancestor).map(|entry| entry.path);
            let paths = index.conflicts()?.flatten().filter_map(path);
            return Ok(Merge::Conflict(paths.map(|path| String::from_utf8_lossy(&path).into_owned()).collect()));
        }
        git.find_tree(index.write_tree_to(&git)?)?
    };
    tree::read(&git, &merged, path).map(Merge::Clean)
}

fn count_files(git: &Repository, tree: Oid, depth: usize, known: &mut HashMap<Oid, u64>) -> Result<u64, git2::Error> {
    let Some(depth) = depth.checked_sub(1) else { return Ok(u64::MAX) };
    if let Some(files) = known.get(&tree) {
        return Ok(*files);
    }
    let mut files = 1_u64;
    for entry in &git.find_tree(tree)? {
        let is_folder = entry.kind() == Some(ObjectType::Tree);
        files = files.saturating_add(if is_folder { count_files(git, entry.id(), depth, known)? } else { 1 });
    }
    known.insert(tree, files);
    Ok(files)
}
