//! Tells when a repository or a folder of definitions may have changed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use notify::{ErrorKind, Event, RecommendedWatcher, RecursiveMode, Watcher};

use super::folder;
use super::selection::{IGNORE_FILE, is_yaml};

/// Watches for as long as it is kept.
pub struct Watch {
    _watcher: RecommendedWatcher,
}

/// Calls `wake` whenever a branch of a local repository may have moved.
pub fn watch(git_folder: &Path, wake: impl Fn() + Send + 'static) -> notify::Result<Watch> {
    let mut watcher = watcher(|_| true, wake)?;
    watcher.watch(git_folder, RecursiveMode::NonRecursive)?;
    watcher.watch(&git_folder.join("refs"), RecursiveMode::Recursive)?;
    Ok(Watch { _watcher: watcher })
}

/// Calls `wake` whenever the definitions at `path` may have changed. A folder that is made later needs a new watch.
pub fn watch_definitions(path: &Path, wake: impl Fn() + Send + 'static) -> notify::Result<Watch> {
    // Hidden and ignored folders can be huge, and the system has only so many watches to give.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(notify::Error::io)?;
    let folders = if path.is_dir() { folder::folders(&path) } else { vec![folder::root_of(&path)] };
    let known: HashSet<PathBuf> = folders.iter().cloned().chain([path]).collect();
    let matters = move |changed: &Path| {
        let name = changed.file_name().unwrap_or_default().to_string_lossy();
        is_yaml(&name) || name == IGNORE_FILE || known.contains(changed) || (!name.starts_with('.') && changed.is_dir())
    };
    let mut watcher = watcher(matters, wake)?;
    for (index, folder) in folders.iter().enumerate() {
        match watcher.watch(folder, RecursiveMode::NonRecursive) {
            // One that is gone or can't be read is for validation to report.
            Err(error) if index > 0 && !matches!(error.kind, ErrorKind::MaxFilesWatch) => {}
            watched => watched?,
        }
    }
    Ok(Watch { _watcher: watcher })
}

fn watcher(
    matters: impl Fn(&Path) -> bool + Send + 'static,
    wake: impl Fn() + Send + 'static,
) -> notify::Result<RecommendedWatcher> {
    notify::recommended_watcher(move |event: notify::Result<Event>| {
        // Our own reading must not wake us. An event without a path says that some were lost.
        let is_idle = |event: Event| {
            event.kind.is_access() || (!event.paths.is_empty() && !event.paths.iter().any(|path| matters(path)))
        };
        if !event.is_ok_and(is_idle) {
            wake();
        }
    })
}
