//! Which entries below a definitions path are read. A folder and a commit give the same answer.

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rayon::prelude::*;

use crate::definition::load::{Files, LARGEST_FILE};
use crate::definition::{Diagnostic, Severity};

pub const IGNORE_FILE: &str = ".tallylineignore";
const MOST_FILES: usize = 200_000;
/// A small commit can name one folder millions of times.
const MOST_ENTRIES: usize = 5_000_000;
const MOST_WARNINGS: usize = 1_000;
const MOST_BYTES: u64 = 512 << 20;
/// In bytes. It also bounds how deep folders go.
const LONGEST_PATH: usize = 4_096;
/// Each of its lines is compiled, and tried on every entry.
const LARGEST_IGNORE_FILE: u64 = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Entry {
    Folder,
    File,
    Link,
    Submodule,
}

pub struct Selection {
    ignored: Gitignore,
    /// What goes before a path to show it to people.
    prefix: String,
    diagnostics: Vec<Diagnostic>,
    entries: usize,
    files: usize,
    longest_path: usize,
}

impl Selection {
    /// The ignore file is read only if its size is within the limit.
    pub fn new(prefix: &str, ignore_size: u64, read_ignore_file: impl FnOnce() -> Vec<u8>) -> Self {
        let prefix = if prefix.is_empty() || prefix.ends_with('/') { prefix.to_owned() } else { format!("{prefix}/") };
        let mut selection = Self {
            ignored: Gitignore::empty(),
            prefix,
            diagnostics: Vec::new(),
            entries: 0,
            files: 0,
            longest_path: 0,
        };
        if ignore_size > LARGEST_IGNORE_FILE {
            let message = format!("the file is larger than the limit of {} KiB", LARGEST_IGNORE_FILE >> 10);
            selection.report(Severity::Error, IGNORE_FILE, message);
            return selection;
        }
        let mut rules = GitignoreBuilder::new("");
        for (index, line) in encoding_rs::UTF_8.decode(&read_ignore_file()).0.lines().enumerate() {
            if let Err(error) = rules.add_line(None, line) {
                let fault = Diagnostic::of_file(Severity::Error, &selection.shown(IGNORE_FILE), error);
                selection.diagnostics.push(Diagnostic { line: index + 1, ..fault });
            }
        }
        match rules.build() {
            Ok(ignored) => selection.ignored = ignored,
            Err(error) => selection.report(Severity::Error, IGNORE_FILE, error),
        }
        selection
    }

    pub fn shown(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    pub fn report(&mut self, severity: Severity, path: &str, message: impl std::fmt::Display) {
        self.diagnostics.push(Diagnostic::of_file(severity, &self.shown(path), message));
    }

    /// Whether to enter this folder or read this file. `path` is relative to the definitions path.
    pub fn takes(&mut self, path: &str, entry: Entry) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_yaml = is_yaml(name);
        self.entries += 1;
        self.longest_path = self.longest_path.max(path.len());
        // An editor's lock file is a dangling link named like the file.
        let is_hidden = name.starts_with('.') && entry != Entry::File;
        if is_hidden || !self.is_within_limits() || self.ignored.matched(path, entry != Entry::File).is_ignore() {
            return false;
        }
        let remedy = "put the definitions here, or list it in .tallylineignore";
        self.files += usize::from(is_yaml && entry != Entry::Folder);
        match entry {
            Entry::Folder => return true,
            // A small commit could otherwise earn millions of warnings.
            _ if !is_yaml && self.diagnostics.len() >= MOST_WARNINGS => {}
            Entry::File => {}
            Entry::Link if is_yaml => {
                self.report(Severity::Error, path, format!("a symbolic link is never followed: {remedy}"))
            }
            Entry::Link if !name.contains('.') => {
                self.report(Severity::Warning, path, format!("a symbolic link is never followed: {remedy}"))
            }
            Entry::Submodule => self.report(Severity::Warning, path, format!("a submodule is never read: {remedy}")),
            Entry::Link => {}
        }
        entry == Entry::File && is_yaml
    }

    /// Once it is not, there is no point in looking further.
    pub fn is_within_limits(&self) -> bool {
        self.excess().is_none()
    }

    fn excess(&self) -> Option<String> {
        match () {
            () if self.files > MOST_FILES => Some(format!("there are more than the limit of {MOST_FILES} YAML files")),
            () if self.entries > MOST_ENTRIES => {
                Some(format!("there are more than the limit of {MOST_ENTRIES} files and folders"))
            }
            () if self.longest_path > LONGEST_PATH => {
                Some(format!("a path is longer than the limit of {LONGEST_PATH} bytes"))
            }
            () => None,
        }
    }

    /// Reads the files that were taken, in parallel. None is read until all are measured.
    pub fn read<T: Send + Sync>(
        mut self,
        files: Vec<(String, T)>,
        measure: impl Fn(&T) -> Result<u64, String> + Send + Sync,
        read: impl Fn(&T, u64) -> Result<Vec<u8>, String> + Send + Sync,
    ) -> Files {
        if let Some(excess) = self.excess() {
            return self.refuse(&excess);
        }
        let unreadable = |cause| format!("the file can't be read: {cause}");
        let admit = |file| match measure(file).map_err(unreadable)? {
            size if size > LARGEST_FILE => Err(format!(
                "the file is larger than the limit of {} MiB: split it, or list it in .tallylineignore",
                LARGEST_FILE >> 20
            )),
            size => Ok(size),
        };
        let sizes: Vec<Result<u64, String>> = files.par_iter().map(|(_, file)| admit(file)).collect();
        if sizes.iter().flatten().sum::<u64>() > MOST_BYTES {
            return self.refuse(&format!("the files together pass the limit of {} MiB", MOST_BYTES >> 20));
        }
        let results: Vec<_> = (files.par_iter().zip(sizes))
            .map(|((path, file), size)| (path, size.and_then(|size| read(file, size).map_err(unreadable))))
            .collect();
        let mut contents = Vec::new();
        for (path, result) in results {
            match result {
                Ok(bytes) => contents.push((self.shown(path), bytes)),
                Err(reason) => self.report(Severity::Error, path, reason),
            }
        }
        contents.sort_by(|a, b| a.0.cmp(&b.0));
        Files { contents, diagnostics: self.diagnostics, ..Files::default() }
    }

    fn refuse(mut self, excess: &str) -> Files {
        self.diagnostics.clear();
        self.report(Severity::Error, ".", format!("{excess}: narrow the path, or use .tallylineignore"));
        Files { diagnostics: self.diagnostics, ..Files::default() }
    }
}

pub fn is_yaml(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, ending)| ["yaml", "yml"].iter().any(|it| ending.eq_ignore_ascii_case(it)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is said of `count` entries with this name, and how many files of this size are then read.
    fn select(name: &str, count: usize, size: u64) -> (String, usize) {
        let mut selection = Selection::new("", 0, Vec::new);
        let taken = (0..count).filter(|_| selection.takes(name, Entry::File)).map(|_| (name.to_owned(), ())).collect();
        let reads = std::sync::atomic::AtomicUsize::new(0);
        let read = |(): &(), _| {
            reads.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            Ok(Vec::new())
        };
        let files = selection.read(taken, |()| Ok(size), read);
        (files.diagnostics.iter().map(|found| found.message.as_str()).collect(), reads.into_inner())
    }

    #[test]
    fn all_is_read_at_each_limit_and_nothing_past_it() {
        let path = |length: usize| format!("{}.yaml", "a".repeat(length - 5));
        for (at, read, past, reason) in [
            (select("a.yaml", 200_000, 0), 200_000, select("a.yaml", 200_001, 0), "200000 YAML files"),
            (select("a", 5_000_000, 0), 0, select("a", 5_000_001, 0), "5000000 files and folders"),
            (select("a.yaml", 1, 32 << 20), 1, select("a.yaml", 1, (32 << 20) + 1), "32 MiB"),
            (select("a.yaml", 512, 1 << 20), 512, select("a.yaml", 513, 1 << 20), "512 MiB"),
            (select(&path(4_096), 1, 0), 1, select(&path(4_097), 1, 0), "4096 bytes"),
        ] {
            assert_eq!(at, (String::new(), read), "{reason}");
            assert!(past.0.contains(reason) && past.1 == 0, "{past:?}");
        }
    }
}
