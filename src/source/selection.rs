//! Which entries below a definitions path are read. A folder and a commit give the same answer.

use std::sync::atomic::{AtomicU64, Ordering};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rayon::prelude::*;

use crate::definition::load::{Files, LARGEST_FILE};
use crate::definition::{Diagnostic, Severity};

pub const IGNORE_FILE: &str = ".tallylineignore";
const MOST_FILES: usize = 200_000;
/// A small commit can name one folder millions of times.
const MOST_ENTRIES: usize = 5_000_000;
const MOST_BYTES: u64 = 512 << 20;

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
    pub diagnostics: Vec<Diagnostic>,
    entries: usize,
    files: usize,
}

impl Selection {
    pub fn new(prefix: &str, ignore_file: &[u8]) -> Self {
        let prefix = if prefix.is_empty() || prefix.ends_with('/') { prefix.to_owned() } else { format!("{prefix}/") };
        let mut selection = Self { ignored: Gitignore::empty(), prefix, diagnostics: Vec::new(), entries: 0, files: 0 };
        let mut rules = GitignoreBuilder::new("");
        for (index, line) in encoding_rs::UTF_8.decode(ignore_file).0.lines().enumerate() {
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
        let is_yaml = name
            .rsplit_once('.')
            .is_some_and(|(_, ending)| ["yaml", "yml"].contains(&ending.to_ascii_lowercase().as_str()));
        let was_within_limits = self.is_within_limits();
        self.entries += 1;
        // An editor's lock file is a dangling link named like the file.
        let is_hidden = name.starts_with('.') && entry != Entry::File;
        if is_hidden || !was_within_limits || self.ignored.matched(path, entry != Entry::File).is_ignore() {
            return false;
        }
        let remedy = "put the definitions here, or list it in .tallylineignore";
        match entry {
            Entry::Folder => return true,
            Entry::File => self.files += usize::from(is_yaml),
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

    fn is_within_limits(&self) -> bool {
        self.entries <= MOST_ENTRIES && self.files <= MOST_FILES
    }

    /// Reads the files that were taken, in parallel. `read` must have a file's size admitted before it reads on.
    pub fn read<T: Send + Sync>(
        mut self,
        files: Vec<(String, T)>,
        read: impl Fn(&T, &dyn Fn(u64) -> Result<(), String>) -> Result<Vec<u8>, String> + Send + Sync,
    ) -> Files {
        if !self.is_within_limits() {
            let message = format!(
                "there are more than the limit of {MOST_FILES} YAML files or {MOST_ENTRIES} entries: narrow the path"
            );
            self.report(Severity::Error, ".", message);
            return Files { contents: Vec::new(), diagnostics: self.diagnostics };
        }
        let total = AtomicU64::new(0);
        let admit = |size: u64| match size {
            _ if size > LARGEST_FILE => Err(format!(
                "the file is larger than the limit of {} MiB: split it, or list it in .tallylineignore",
                LARGEST_FILE >> 20
            )),
            _ if total.fetch_add(size, Ordering::Relaxed) + size > MOST_BYTES => {
                Err(format!("the files together pass the limit of {} MiB", MOST_BYTES >> 20))
            }
            _ => Ok(()),
        };
        let results: Vec<_> = files.par_iter().map(|(path, file)| (path, read(file, &admit))).collect();
        let mut contents = Vec::new();
        for (path, result) in results {
            match result {
                Ok(bytes) => contents.push((self.shown(path), bytes)),
                Err(reason) => self.report(Severity::Error, path, reason),
            }
        }
        contents.sort_by(|a, b| a.0.cmp(&b.0));
        Files { contents, diagnostics: self.diagnostics }
    }
}
