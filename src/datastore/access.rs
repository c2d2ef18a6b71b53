use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::secrets::Secrets;

/// What definitions may reach on this machine.
#[derive(Debug, Clone, Default)]
pub struct Access {
    pub root: DataRoot,
    /// The state store's file, which no task may read. Without one, the store is in PostgreSQL.
    pub state_file: Option<PathBuf>,
    pub secrets: Secrets,
    pub typed: Typed,
    /// Counts the rows of lists as they come, for a progress bar.
    pub rows_read: Arc<AtomicU64>,
}

/// How the columns of a text file get their types.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Typed {
    #[default]
    ByEveryCell,
    /// For queries that are only planned.
    ByTheStart,
    /// For plain scans alone: by the start, and the scan fails if a later cell proves them wrong.
    WhileRead,
}

/// Where a relative `path` starts.
#[derive(Debug, Clone, Default)]
pub enum DataRoot {
    /// For tasks that a person runs from their own files, which may read whatever that person can.
    Open(PathBuf),
    /// For published tasks, which can read nothing outside it.
    Confined(PathBuf),
    /// For tasks from a remote repository, unless `--data-root` is given.
    #[default]
    None,
}

impl Access {
    /// The real path of a resource's file or folder, if it may be read.
    pub(super) fn resolve(&self, path: impl AsRef<Path>) -> Result<PathBuf, String> {
        let path = path.as_ref();
        let (DataRoot::Open(root) | DataRoot::Confined(root)) = &self.root else {
            return Err("it reads a `path`, but there is no data root: pass `--data-root DIR`".to_owned());
        };
        let real_root = root.canonicalize().map_err(|error| format!("the data root {}: {error}", root.display()))?;
        let is_confined = matches!(self.root, DataRoot::Confined(_));
        let outside = || format!("{} is outside the data root: move it there, or widen `--data-root`", path.display());
        let real = match real_root.join(path).canonicalize() {
            Ok(real) if is_confined && !real.starts_with(&real_root) => return Err(outside()),
            Ok(real) => real,
            // Whether a file exists outside the root is nothing that a published task should learn.
            Err(_)
                if is_confined
                    && (path.is_absolute() && !path.starts_with(&real_root)
                        || path.iter().any(|part| part == "..")) =>
            {
                return Err(outside());
            }
            Err(error) => return Err(format!("{}: {error}", real_root.join(path).display())),
        };
        if self.is_state(&real) {
            return Err(format!("{} is Tallyline's own state, which no task may read", path.display()));
        }
        Ok(real)
    }

    fn is_state(&self, real: &Path) -> bool {
        let store = self.state_file.as_ref().and_then(|file| file.canonicalize().ok());
        let is_store = |store: PathBuf| {
            ["", "-wal", "-shm", "-journal"].iter().any(|end| *real == *format!("{}{end}", store.display()))
        };
        real.iter().any(|part| part == ".tallyline") || store.is_some_and(is_store)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_published_task_reads_only_below_the_data_root_and_never_the_store() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("root");
        std::fs::create_dir(&root).unwrap();
        for file in ["root/shop.db", "root/state.db", "root/state.db-wal", "private.db"] {
            std::fs::write(folder.path().join(file), "").unwrap();
        }
        std::os::unix::fs::symlink(folder.path().join("private.db"), root.join("link.db")).unwrap();
        std::os::unix::fs::symlink(root.join("state.db"), root.join("alias.db")).unwrap();
        let access = Access {
            root: DataRoot::Confined(root.clone()),
            state_file: Some(root.join("state.db")),
            ..Access::default()
        };

        assert!(access.resolve("shop.db").is_ok());
        for path in ["../private.db", "../absent.db", "link.db", folder.path().join("private.db").to_str().unwrap()] {
            assert!(access.resolve(path).unwrap_err().contains("outside the data root"), "{path}");
        }
        for path in ["state.db", "state.db-wal", "alias.db"] {
            assert!(access.resolve(path).unwrap_err().contains("own state"), "{path}");
        }
        assert!(Access { root: DataRoot::Open(root), ..access }.resolve("../private.db").is_ok());
        assert!(Access::default().resolve("shop.db").unwrap_err().contains("--data-root"));
    }
}
