//! Definitions as they are on disk, committed or not.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::SourceError;
use super::selection::{Entry, IGNORE_FILE, Selection};
use crate::definition::Severity;
use crate::definition::load::Files;

/// The files below a folder, or the one file that `path` names.
pub fn read(path: &Path) -> Result<Files, SourceError> {
    let unreadable = |cause| SourceError::Unreadable { path: path.display().to_string(), cause };
    let mut files = Vec::new();
    let selection = if path.metadata().map_err(unreadable)?.is_dir() {
        let prefix = if path == Path::new(".") { String::new() } else { path.display().to_string() };
        let mut selection = Selection::new(&prefix, &fs::read(path.join(IGNORE_FILE)).unwrap_or_default());
        let mut folders = vec![String::new()];
        while let Some(folder) = folders.pop() {
            if let Err(error) = list(path, &folder, &mut selection, &mut folders, &mut files) {
                selection.report(Severity::Error, &folder, format!("the folder can't be read: {error}"));
            }
        }
        selection
    } else {
        files.push((path.display().to_string(), path.to_owned()));
        Selection::new("", b"")
    };
    Ok(selection.read(files, |path, admit| {
        let cause = |error| format!("the file can't be read: {error}");
        let mut file = fs::File::open(path).map_err(cause)?;
        let size = file.metadata().map_err(cause)?.len();
        admit(size)?;
        let mut bytes = Vec::with_capacity(size as usize + 1);
        file.read_to_end(&mut bytes).map(|_| bytes).map_err(cause)
    }))
}

fn list(
    root: &Path,
    folder: &str,
    selection: &mut Selection,
    folders: &mut Vec<String>,
    files: &mut Vec<(String, PathBuf)>,
) -> std::io::Result<()> {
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
