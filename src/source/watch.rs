use std::path::Path;

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};

/// Watches for as long as it is kept.
pub struct Watch {
    _watcher: RecommendedWatcher,
}

/// Calls `wake` whenever a branch of a local repository may have moved.
pub fn watch(git_folder: &Path, wake: impl Fn() + Send + 'static) -> notify::Result<Watch> {
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
        // Our own reading must not wake us.
        if !event.is_ok_and(|event| event.kind.is_access()) {
            wake();
        }
    })?;
    watcher.watch(git_folder, RecursiveMode::NonRecursive)?;
    watcher.watch(&git_folder.join("refs"), RecursiveMode::Recursive)?;
    Ok(Watch { _watcher: watcher })
}
