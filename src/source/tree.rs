//! Definitions as a commit has them.

use std::path::Path;

use git2::{ErrorCode, FileMode, ObjectType, Oid, Repository, Tree};

use super::SourceError;
use super::selection::{Entry, IGNORE_FILE, Selection};
use crate::definition::load::Files;

/// The id of the folder `path` in a tree, if it is there.
pub fn folder_id(tree: &Tree, path: &str) -> Result<Option<Oid>, git2::Error> {
    if path.is_empty() {
        return Ok(Some(tree.id()));
    }
    match tree.get_path(Path::new(path)) {
        Ok(entry) => Ok((entry.kind() == Some(ObjectType::Tree)).then(|| entry.id())),
        Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

pub fn read(git: &Repository, tree: &Tree, path: &str) -> Result<Files, SourceError> {
    let Some(root) = folder_id(tree, path)? else { return Ok(Files::default()) };
    let root = git.find_tree(root)?;
    let rules = root.get_name(IGNORE_FILE).and_then(|entry| git.find_blob(entry.id()).ok());
    let mut selection = Selection::new(path, rules.as_ref().map_or(b"", |blob| blob.content()));
    let mut files = Vec::new();
    let mut folders: Vec<(String, Tree)> = vec![(String::new(), root)];
    while let Some((folder, tree)) = folders.pop() {
        for entry in &tree {
            let path = format!("{folder}{}", String::from_utf8_lossy(entry.name_bytes()));
            let kind = match entry.kind() {
                Some(ObjectType::Tree) => Entry::Folder,
                Some(ObjectType::Blob) if entry.filemode() == i32::from(FileMode::Link) => Entry::Link,
                Some(ObjectType::Blob) => Entry::File,
                _ => Entry::Submodule,
            };
            match selection.takes(&path, kind) {
                true if kind == Entry::Folder => folders.push((path + "/", git.find_tree(entry.id())?)),
                true => files.push((path, entry.id())),
                false => {}
            }
        }
    }
    let objects = git.odb()?;
    Ok(selection.read(files, |id, admit| {
        let cause = |error: git2::Error| format!("the file can't be read: {}", error.message());
        admit(objects.read_header(*id).map_err(cause)?.0 as u64)?;
        objects.read(*id).map(|object| object.data().to_vec()).map_err(cause)
    }))
}
