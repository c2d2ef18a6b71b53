//! The result of merging a pull request, worked out in memory.

use std::collections::HashMap;

use git2::{Commit, IndexConflict, MergeOptions, ObjectType, Oid, Repository};

use super::{SourceError, tree};
use crate::definition::load::{Files, Known, LARGEST_FILE};

/// A small commit can name one folder millions of times, and a merge lists every file.
const MOST_FILES: u64 = 2_000_000;
const DEEPEST: usize = 200;

pub enum Merge {
    /// The files below the definitions path.
    Clean(Files),
    /// The paths that conflict.
    Conflict(Vec<String>),
    /// Which limit it passes.
    TooLarge(String),
}

pub fn merge(git: &Repository, base: &str, head: &str, path: &str, known: &Known) -> Result<Merge, SourceError> {
    // On a handle of its own, whose writes stay in memory: the repository may be someone's working copy.
    let git = Repository::open(git.path())?;
    let objects = git.odb()?;
    let _memory = objects.add_new_mempack_backend(1_000)?;
    let commit = |id: &str| git.revparse_single(id)?.peel_to_commit();
    let (base, head) = (commit(base)?, commit(head)?);
    let merged = if git.graph_descendant_of(head.id(), base.id())? {
        head.tree()?
    } else if is_too_wide(&git, &head)? {
        return Ok(Merge::TooLarge(format!("it passes the limit of {MOST_FILES} files and folders, {DEEPEST} deep")));
    } else {
        // To find a rename or to merge lines, libgit2 loads whole files.
        let (ours, theirs) = (changed_since_parting(&git, &base, &head)?, changed_since_parting(&git, &head, &base)?);
        let is_large =
            |(path, size): &(&Vec<u8>, &u64)| ours.get(*path).is_some_and(|own| own.max(size) > &LARGEST_FILE);
        if let Some((path, _)) = theirs.iter().find(is_large) {
            let (path, most) = (String::from_utf8_lossy(path), LARGEST_FILE >> 20);
            return Ok(Merge::TooLarge(format!("both branches change {path}, which passes the limit of {most} MiB")));
        }
        let mut options = MergeOptions::new();
        options.find_renames(theirs.values().sum::<u64>() <= LARGEST_FILE);
        let mut index = git.merge_commits(&base, &head, Some(&options))?;
        if index.has_conflicts() {
            let path = |IndexConflict { our, their, ancestor }| our.or(their).or(ancestor).map(|entry| entry.path);
            let paths = index.conflicts()?.flatten().filter_map(path);
            return Ok(Merge::Conflict(paths.map(|path| String::from_utf8_lossy(&path).into_owned()).collect()));
        }
        git.find_tree(index.write_tree_to(&git)?)?
    };
    tree::read(&git, &merged, path, known).map(Merge::Clean)
}

/// The size of each file that `side` has changed since it parted from `other`.
fn changed_since_parting(
    git: &Repository,
    side: &Commit,
    other: &Commit,
) -> Result<HashMap<Vec<u8>, u64>, git2::Error> {
    let parting = git.merge_base(side.id(), other.id()).ok().map(|id| git.find_commit(id)?.tree()).transpose()?;
    let (objects, diff) = (git.odb()?, git.diff_tree_to_tree(parting.as_ref(), Some(&side.tree()?), None)?);
    // A deleted file and a submodule have no object here.
    let size = |id| objects.read_header(id).map_or(0, |(size, _)| size as u64);
    Ok(diff.deltas().filter_map(|it| Some((it.new_file().path_bytes()?.to_vec(), size(it.new_file().id())))).collect())
}

fn is_too_wide(git: &Repository, commit: &Commit) -> Result<bool, git2::Error> {
    let extent = measure(git, commit.tree_id(), DEEPEST, &mut HashMap::new())?;
    Ok(extent.files > MOST_FILES || extent.levels > DEEPEST)
}

/// Both count folders too, the one at the top included.
#[derive(Clone, Copy)]
struct Extent {
    files: u64,
    levels: usize,
}

/// Looks no further down than `depth`. A folder that is known may come again further down, so its levels are kept.
fn measure(git: &Repository, tree: Oid, depth: usize, known: &mut HashMap<Oid, Extent>) -> Result<Extent, git2::Error> {
    let mut extent = Extent { files: 1, levels: 1 };
    let Some(depth) = depth.checked_sub(1) else { return Ok(extent) };
    if let Some(extent) = known.get(&tree) {
        return Ok(*extent);
    }
    for entry in &git.find_tree(tree)? {
        let inner = match entry.kind() {
            Some(ObjectType::Tree) => measure(git, entry.id(), depth, known)?,
            _ => Extent { files: 1, levels: 0 },
        };
        extent =
            Extent { files: extent.files.saturating_add(inner.files), levels: extent.levels.max(inner.levels + 1) };
    }
    known.insert(tree, extent);
    Ok(extent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_is_merged_at_each_limit_and_not_past_it() {
        let place = tempfile::tempdir().unwrap();
        let git = Repository::init_bare(place.path()).unwrap();
        let file = (git.blob(b"").unwrap(), 0o100_644);
        let folder = |entries: &[(Oid, i32)]| {
            let mut tree = git.treebuilder(None).unwrap();
            for (index, (id, mode)) in entries.iter().enumerate() {
                tree.insert(index.to_string(), *id, *mode).unwrap();
            }
            (tree.write().unwrap(), 0o040_000)
        };
        let is_refused = |entries: &[(Oid, i32)]| {
            let author = git2::Signature::now("test", "test@example.com").unwrap();
            let id = git.commit(None, &author, &author, "", &git.find_tree(folder(entries).0).unwrap(), &[]).unwrap();
            is_too_wide(&git, &git.find_commit(id).unwrap()).unwrap()
        };
        let thousand = folder(&[file; 999]);
        let with_files = |count| [vec![thousand; 1_999], vec![file; count]].concat();
        assert_eq!([999, 1_000].map(|count| is_refused(&with_files(count))), [false, true]);

        let below = |levels, inner| (0..levels).fold(inner, |inner, _| folder(&[inner]));
        assert_eq!([199, 200].map(|levels| is_refused(&[below(levels, file)])), [false, true]);
        let met_before = below(100, file);
        assert_eq!([99, 100].map(|levels| is_refused(&[met_before, below(levels, met_before)])), [false, true]);
    }
}
