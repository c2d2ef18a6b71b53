//! Definitions as they are on disk, committed or not.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::SourceError;
use super::selection::{Entry, IGNORE_FILE, Selection};
use crate::definition::Severity;
use crate::definition::load::{Files, LARGEST_FILE};

/// The files below a folder, or the one file that `path` names.
pub fn read(path: &Path) -> Result<Files, SourceError> {
    let unreadable = |cause| SourceError::Unreadable { path: path.display().to_string(), cause };
    let Listing { selection, files, .. } = if path.metadata().map_err(unreadable)?.is_dir() {
        walk(path)
    } else {
        let files = vec![(path.display().to_string(), path.to_owned())];
        Listing { selection: Selection::new("", 0, Vec::new), files, folders: Vec::new() }
    };
    let measure = |path: &PathBuf| path.metadata().map(|file| file.len()).map_err(|error| error.to_string());
    Ok(selection.read(files, measure, |path, size| {
        // A pipe has no size, and a file may have grown since it was measured.
        let mut bytes = Vec::with_capacity(size as usize + 1);
        match fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
            Ok(length) if length as u64 > LARGEST_FILE => {
                Err(format!("it passes the limit of {} MiB", LARGEST_FILE >> 20))
            }
            read => read.map(|_| bytes).map_err(|error| error.to_string()),
        }
    }))
}

/// The folders in which definitions are looked for, `root` first.
pub(super) fn folders(root: &Path) -> Vec<PathBuf> {
    walk(root).folders.iter().map(|folder| root.join(folder).components().collect()).collect()
}

struct Listing {
    selection: Selection,
    files: Vec<(String, PathBuf)>,
    folders: Vec<String>,
}

fn walk(root: &Path) -> Listing {
    let prefix = if root == Path::new(".") { String::new() } else { root.display().to_string() };
    let rules = root.join(IGNORE_FILE);
    let size = rules.metadata().ok().filter(fs::Metadata::is_file).map(|file| file.len());
    let read_rules = || size.and_then(|_| fs::read(&rules).ok()).unwrap_or_default();
    let selection = Selection::new(&prefix, size.unwrap_or(0), read_rules);
    let mut listing = Listing { selection, files: Vec::new(), folders: vec![String::new()] };
    let mut next = 0;
    while let Some(folder) = listing.folders.get(next).filter(|_| listing.selection.is_within_limits()).cloned() {
        if let Err(error) = list(root, &folder, &mut listing) {
            listing.selection.report(Severity::Error, &folder, format!("the folder can't be read: {error}"));
        }
        next += 1;
    }
    listing
}

fn list(root: &Path, folder: &str, Listing { selection, files, folders }: &mut Listing) -> std::io::Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let entry = entry?;
        let path = format!("{folder}{}", entry.file_name().to_string_lossy());
        let kind = match entry.file_type()? {
            kind if kind.is_dir() => Entry::Folder,
            kind if kind.is_file() => Entry::File,
            kind if kind.is_symlink() => Entry::Link,
            _ => continue,
        };
        match selection.takes(&path, kind) {
            true if kind == Entry::Folder => folders.push(path + "/"),
            true => files.push((path, entry.path())),
            false => {}
        }
    }
    Ok(())
}

/// The folder from which relative resource paths start.
pub fn root_of(path: &Path) -> PathBuf {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if path.is_dir() { path } else { parent }.to_owned()
}
