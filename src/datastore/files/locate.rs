//! Finds the files that a table's name stands for, and never leaves the resource's folder.

use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use globset::Glob;
use itertools::Itertools;
use regex::{Captures, Regex};

use super::Folder;
use super::error::{FileError, Result};
use super::file::{DataFile, split_extension};
use crate::definition::{FileTable, Pick};
use crate::sql::{NameError, resolve_name};

/// A table's files, at least one, and how to read them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Located {
    pub files: Vec<DataFile>,
    pub settings: FileTable,
}

/// How deep `**` goes, so that a link to a folder's own parent ends.
const DEEPEST: usize = 16;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9]+").expect("the pattern is valid"));
/// A date with one kind of separator, whose year is either `first` or `last`.
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let (year, part) = (r"(?:19|20)\d\d", r"\d\d?");
    let joined = |parts: [&str; 3]| ["-", "_", r"\.", "/"].map(|mark| parts.join(mark)).join("|");
    let (first, last) = (joined([year, part, part]), joined([part, part, year]));
    Regex::new(&format!(r"(?:^|\D)(?:(?<first>{first})|(?<last>{last}))(?:\D|$)")).expect("the pattern is valid")
});

impl Folder {
    pub(super) fn locate(&self, name: &str) -> Result<Located> {
        let declared = self.tables.iter().collect_vec();
        let (mut names, settings) = match resolve_name("table", name, self.tables.keys()) {
            Ok(index) => {
                let (key, settings) = declared[index];
                (self.names(settings.path.as_ref().unwrap_or(key))?, settings.clone())
            }
            Err(NameError::Unknown { closest, .. }) => {
                let names = self.names(name).map_err(|error| or_suggest(error, closest))?;
                let settings = self.settings_that_cover(&names);
                (names, settings)
            }
            Err(error) => return Err(error.into()),
        };
        if settings.pick == Pick::Latest {
            names = vec![latest(names)?];
        }
        let files = names.into_iter().map(|name| self.confine(&name).and_then(|path| DataFile::new(name, path)));
        Ok(Located { files: files.try_collect()?, settings })
    }

    /// A file that is asked for by its own name is still read as the one entry of `tables` that covers it says.
    fn settings_that_cover(&self, names: &[String]) -> FileTable {
        let covering = self.tables.iter().filter(|(key, settings)| {
            let covered = self.names(settings.path.as_ref().unwrap_or(key));
            covered.is_ok_and(|covered| names.iter().all(|name| covered.binary_search(name).is_ok()))
        });
        let readings = covering.map(|(_, settings)| FileTable { path: None, pick: Pick::All, ..settings.clone() });
        readings.unique().exactly_one().unwrap_or_default()
    }

    /// The sorted paths that a file's name, its stem or a glob stands for.
    pub(super) fn names(&self, wanted: &str) -> Result<Vec<String>> {
        let parts = Path::new(wanted).components().filter(|part| *part != Component::CurDir).map(|part| match part {
            Component::Normal(part) => Ok(part.to_string_lossy().into_owned()),
            _ => Err(FileError::Outside(wanted.to_owned())),
        });
        let parts: Vec<String> = parts.try_collect()?;
        if self.root.join(wanted).is_file() {
            return Ok(vec![parts.join("/")]);
        }
        if !is_glob(wanted) {
            if split_extension(wanted).is_some() && self.root.join(wanted).is_dir() {
                return Err(FileError::Folder(wanted.to_owned()));
            }
            return self.by_name(&parts).map(|name| vec![name]);
        }
        let mut found = Vec::new();
        self.expand("", &parts, &mut found)?;
        // `paid_*` means the data, not the checksums beside it.
        if found.iter().any(|name| split_extension(name).is_some()) {
            found.retain(|name| split_extension(name).is_some());
        }
        if found.is_empty() {
            return Err(FileError::NoMatch(wanted.to_owned()));
        }
        Ok(found.into_iter().sorted().dedup().collect())
    }

    fn by_name(&self, parts: &[String]) -> Result<String> {
        let folder = parts[..parts.len().saturating_sub(1)].join("/");
        let mut files = self.entries(&folder)?;
        files.retain(|name| !self.root.join(name).is_dir());
        let stems = files.iter().filter_map(|name| Some((split_extension(name)?.0, name)));
        let spellings = files.iter().map(|name| (name.as_str(), name)).chain(stems).collect_vec();
        match resolve_name("table", &parts.join("/"), spellings.iter().map(|(spelling, _)| spelling)) {
            Ok(index) => Ok(spellings[index].1.clone()),
            Err(NameError::Ambiguous { what, name, candidates }) => {
                let meant = spellings.iter().filter(|(spelling, _)| candidates.iter().any(|it| it == spelling));
                let candidates = meant.map(|(_, file)| (*file).clone()).collect();
                Err(NameError::Ambiguous { what, name, candidates }.into())
            }
            Err(error) => Err(error.into()),
        }
    }

    fn expand(&self, at: &str, parts: &[String], found: &mut Vec<String>) -> Result<()> {
        let Some((part, rest)) = parts.split_first() else {
            found.extend((!self.root.join(at).is_dir()).then(|| at.to_owned()));
            return Ok(());
        };
        if part == "**" {
            self.expand(at, rest, found)?;
            if at.matches('/').count() >= DEEPEST {
                return Err(FileError::Unreadable { file: at.to_owned(), reason: "folders nest too deep".to_owned() });
            }
            return self.entries(at)?.iter().try_for_each(|entry| self.expand(entry, parts, found));
        }
        let glob = Glob::new(part).map_err(|error| FileError::Query(error.to_string()))?.compile_matcher();
        let fits = |entry: &&String| entry.rsplit('/').next().is_some_and(|name| glob.is_match(name));
        self.entries(at)?.iter().filter(fits).try_for_each(|entry| self.expand(entry, rest, found))
    }

    /// What a subfolder holds, without hidden files and the locks that Excel leaves.
    pub(super) fn entries(&self, folder: &str) -> Result<Vec<String>> {
        if !self.root.join(folder).is_dir() {
            return Ok(Vec::new());
        }
        let names = self.confine(folder)?.read_dir().and_then(|entries| {
            entries.map_ok(|entry| entry.file_name().to_string_lossy().into_owned()).try_collect::<_, Vec<_>, _>()
        });
        let names =
            names.map_err(|error| FileError::Unreadable { file: format!("{folder}/"), reason: error.to_string() })?;
        let shown = names.into_iter().filter(|name| !name.starts_with('.') && !name.starts_with("~$"));
        Ok(shown.map(|name| if folder.is_empty() { name } else { format!("{folder}/{name}") }).sorted().collect())
    }

    pub(super) fn confine(&self, name: &str) -> Result<PathBuf> {
        let real = self.access.resolve(self.root.join(name)).map_err(FileError::Refused)?;
        if real.starts_with(&self.root) { Ok(real) } else { Err(FileError::Outside(name.to_owned())) }
    }
}

/// The last by name, where 10 comes after 9.
fn latest(names: Vec<String>) -> Result<String> {
    let unordered_dates = names.iter().filter_map(|name| Some(DATE.captures(name)?.name("last")?.as_str()));
    if let Some((date, _)) = unordered_dates.dedup().next_tuple() {
        return Err(FileError::YearLast(date.to_owned()));
    }
    let last_when_padded_to = |width: usize| {
        let pad = |digits: &Captures| format!("{:0>width$}", &digits[0]);
        names.iter().max_by_key(|name| NUMBER.replace_all(name, pad)).cloned().unwrap_or_default()
    };
    // Long numbers of different lengths may be counts, or times that show more or less of a clock.
    match (last_when_padded_to(4), last_when_padded_to(20)) {
        (as_times, as_counts) if as_times == as_counts => Ok(as_times),
        (as_times, as_counts) => Err(FileError::NoLatest(as_times, as_counts)),
    }
}

pub(super) fn is_glob(name: &str) -> bool {
    name.contains(['*', '?', '[', '{'])
}

fn or_suggest(error: FileError, key: Option<String>) -> FileError {
    match error {
        FileError::Name(NameError::Unknown { what, name, closest }) => {
            NameError::Unknown { what, name, closest: closest.or(key) }.into()
        }
        other => other,
    }
}
