//! Definitions as a commit has them.

use std::path::Path;

use git2::{ErrorCode, FileMode, ObjectType, Oid, Repository, Tree};

use super::SourceError;
use super::selection::{Entry, IGNORE_FILE, Selection};
use crate::definition::load::{Files, Known};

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

pub fn read(git: &Repository, tree: &Tree, path: &str, known: &Known) -> Result<Files, SourceError> {
    let Some(root) = folder_id(tree, path)? else { return Ok(Files::default()) };
    let objects = git.odb()?;
    let size = |id: &Oid| objects.read_header(*id).map(|(size, _)| size as u64);
    let content = |id: &Oid| objects.read(*id).map(|object| object.data().to_vec());
    let rules =
        git.find_tree(root)?.get_name(IGNORE_FILE).filter(|it| it.kind() == Some(ObjectType::Blob)).map(|it| it.id());
    let read_rules = || rules.and_then(|id| content(&id).ok()).unwrap_or_default();
    let mut selection = Selection::new(path, rules.as_ref().map_or(Ok(0), size)?, read_rules);
    let (mut files, mut spared) = (Vec::new(), Vec::new());
    let mut folders = vec![(String::new(), root)];
    while let Some((folder, id)) = folders.pop().filter(|_| selection.is_within_limits()) {
        let tree = git.find_tree(id)?;
        for entry in &tree {
            let path = format!("{folder}{}", String::from_utf8_lossy(entry.name_bytes()));
            let kind = match entry.kind() {
                Some(ObjectType::Tree) => Entry::Folder,
                Some(ObjectType::Blob) if entry.filemode() == i32::from(FileMode::Link) => Entry::Link,
                Some(ObjectType::Blob) => Entry::File,
                _ => Entry::Submodule,
            };
            match selection.takes(&path, kind) {
                true if kind == Entry::Folder => folders.push((path + "/", entry.id())),
                true => match entry.id().to_string() {
                    id if known.has(&id) => spared.push(id),
                    _ => files.push((path, entry.id())),
                },
                false => {}
            }
        }
    }
    let cause = |error: git2::Error| error.message().to_owned();
    let ids = files.iter().map(|(path, id)| (selection.shown(path), id.to_string())).collect();
    Ok(Files { ids, spared, ..selection.read(files, |id| size(id).map_err(cause), |id, _| content(id).map_err(cause)) })
}
