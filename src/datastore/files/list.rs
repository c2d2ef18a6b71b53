//! The tables that a folder offers.

use std::collections::HashSet;

use itertools::Itertools;

use super::Folder;
use super::error::Result;
use super::file::split_extension;

/// The folder may be a whole project, so only its top is looked through.
const LEVELS: usize = 3;

impl Folder {
    /// The entries of `tables`, then each data file that none of them covers, by its stem where that is clear.
    pub(super) fn table_names(&self) -> Result<Vec<String>> {
        let (mut files, mut entries) = (Vec::new(), self.entries("")?);
        for level in 1..=LEVELS {
            let (folders, found): (Vec<_>, Vec<_>) = entries.into_iter().partition(|it| self.root.join(it).is_dir());
            files.extend(found);
            let deeper = folders.iter().filter(|_| level < LEVELS);
            entries = deeper.flat_map(|folder| self.entries(folder).unwrap_or_default()).collect();
        }
        let declared = self.tables.iter().map(|(key, settings)| settings.path.as_ref().unwrap_or(key));
        let covered: HashSet<String> = declared.flat_map(|path| self.names(path).unwrap_or_default()).collect();
        let stems = files.iter().filter_map(|file| Some((split_extension(file)?.0, file))).collect_vec();
        let spellings =
            stems.iter().map(|(stem, _)| *stem).chain(files.iter().chain(self.tables.keys()).map(|it| &**it));
        let uses = spellings.map(str::to_lowercase).counts();
        let offered = stems.iter().filter(|(_, file)| !covered.contains(*file) && self.confine(file).is_ok());
        let names = offered.map(|(stem, file)| {
            let is_clear = uses[&stem.to_lowercase()] == 1 && !super::locate::is_glob(stem);
            if is_clear { (*stem).to_owned() } else { (*file).clone() }
        });
        Ok(self.tables.keys().cloned().chain(names).collect())
    }
}
