//! A private temporary folder for a clone. One that a killed process has left is removed by the next.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::{NamedTempFile, TempDir};

const PREFIX: &str = "tallyline-";
/// Locked for as long as the folder's owner lives.
const LOCK: &str = "tallyline.lock";

pub struct Scratch {
    folder: TempDir,
    /// A folder on a file system without locks has none, and is never swept.
    _lock: Option<File>,
}

impl Scratch {
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        sweep(parent);
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix(PREFIX).tempdir_in(parent)?;
        // It gets its name only once it is locked, or a sweep could come in between.
        let lock = NamedTempFile::new_in(&folder)?;
        let lock = lock.as_file().try_lock().is_ok().then(|| lock.persist(folder.path().join(LOCK))).transpose()?;
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn sweep(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let lock = entry.path().join(LOCK);
        let is_abandoned = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|it| it.is_dir())
            && lock.symlink_metadata().is_ok_and(|it| it.is_file())
            && File::open(&lock).is_ok_and(|lock| lock.try_lock().is_ok());
        if is_abandoned {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_a_folder_whose_owner_has_died_is_swept() {
        let parent = TempDir::new().unwrap();
        let [live, killed] = [(); 2].map(|()| Scratch::new_in(parent.path()).unwrap());
        let (left, someones) = (killed.folder.keep(), parent.path().join("tallyline-demo"));
        killed._lock.unwrap().unlock().unwrap();
        fs::create_dir(&someones).unwrap();
        assert!(left.exists());

        let next = Scratch::new_in(parent.path()).unwrap();
        assert_eq!([live.path(), &left, &someones].map(Path::exists), [true, false, true]);
        assert_eq!(next.path().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}
