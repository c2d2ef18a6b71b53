//! `new`: a form in a folder of definitions.

use std::fs;
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Candidate, Catalog, Offers};
use crate::datastore::Access;
use crate::definition::form::{Answers, Form, Known, Lookup, TypedPassword};
use crate::definition::load::{self, Options};
use crate::definition::{Resource, Resources};
use crate::operation::inputs::Inputs;
use crate::operation::local::read;
use crate::operation::{Error, valid};
use crate::outcome::Run;
use crate::{source, store};

const SCHEMA: &str = "schemas/definition.json";
const UNFINISHED: &str = "unfinished-";

pub struct Folder {
    path: PathBuf,
    /// The file that was asked for, from `path`.
    file: Option<PathBuf>,
    options: Options,
    access: Access,
    catalog: Catalog,
    pub known: Known,
}

/// What came of trying a definition on the data.
pub enum Tried {
    Task(Box<Run>),
    /// Its tables.
    Resource(Offers),
}

/// Answers that are kept on disk until their definition is saved, so that no interruption loses them.
pub struct Unfinished(PathBuf);

impl Folder {
    pub fn open(path: &Path, file: Option<PathBuf>, options: Options, access: Access) -> Result<Self, Error> {
        if !path.is_dir() {
            return Err(Error::Usage(format!("{} is not a folder: `tallyline init` makes one", path.display())));
        }
        if let Some(file) = &file {
            let is_inside = file.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            if !is_inside || file.extension().is_none_or(|ending| ending != "yaml" && ending != "yml") {
                return Err(Error::Usage("`--file` is a `.yaml` file below the folder of definitions".to_owned()));
            } else if path.join(file).symlink_metadata().is_ok() {
                return Err(is_there(&path.join(file)));
            }
        }
        let known = Known::of(valid(load::load(read(path)?, &options))?.0.iter());
        Ok(Self { path: path.to_owned(), file, options, catalog: Catalog::new(access.clone()), access, known })
    }

    pub fn owner(&self) -> Option<String> {
        source::git_user(&self.path)
    }

    pub fn resources(&self) -> &Resources {
        &self.known.resources
    }

    pub async fn offers(&self, lookup: &Lookup, cancel: &CancellationToken) -> Offers {
        let resource = self.resources().get(&lookup.resource).ok_or("the Resource is unknown")?;
        self.catalog.offers(resource, lookup.table.as_deref(), cancel).await
    }

    /// The folder is read again, since it may have changed while the questions were answered.
    pub fn validate(&self, form: &Form) -> Result<Candidate, Error> {
        let usual = form.file();
        let others = (2..).map(|number| format!("{}-{number}.yaml", usual.trim_end_matches(".yaml")));
        let mut names = [usual.clone()].into_iter().chain(others).map(PathBuf::from);
        let free = || names.find(|name| self.path.join(name).symlink_metadata().is_err());
        let file = self.file.clone().or_else(free).unwrap_or_default();
        let up = "../".repeat(file.components().filter(|part| *part != Component::CurDir).count() - 1);
        let heading =
            self.path.join(SCHEMA).exists().then(|| format!("# yaml-language-server: $schema={up}{SCHEMA}\n"));
        let path = self.path.join(file);
        let shown = path.strip_prefix(".").unwrap_or(&path).display().to_string();
        Candidate::new(form, shown, &heading.unwrap_or_default(), read(&self.path)?, &self.options)
    }

    /// A password that was typed serves for this one try, in place of the secret that is not set yet.
    pub async fn try_out(
        &self,
        candidate: &Candidate,
        typed: Option<&TypedPassword>,
        inputs: &Inputs,
        cancel: &CancellationToken,
    ) -> Result<Option<Tried>, Error> {
        let Some(resource) = candidate.definition.as_resource() else {
            return Ok(candidate.run(inputs, self.access.clone(), cancel).await?.map(|run| Tried::Task(run.into())));
        };
        let mut resource = Resource::clone(resource);
        resource.spec.url = resource.spec.url.map(|url| typed.map_or(url, |typed| typed.url.clone()));
        let tables = self.catalog.ask(&Arc::new(resource), None, cancel).await;
        if cancel.is_cancelled() { Err(Error::Interrupted) } else { Ok(Some(Tried::Resource(tables))) }
    }

    /// Never replaces a file. Says whether the new one is among those that are read.
    pub fn save(&self, candidate: &Candidate) -> Result<bool, Error> {
        let path = Path::new(&candidate.file);
        let failed = |error| Error::Environment(format!("{}: {error}", path.display()));
        fs::create_dir_all(path.parent().unwrap_or(&self.path)).map_err(failed)?;
        let mut file = fs::File::create_new(path).map_err(|error| {
            if error.kind() == std::io::ErrorKind::AlreadyExists { is_there(path) } else { failed(error) }
        })?;
        if let Err(error) = file.write_all(candidate.yaml.as_bytes()).and_then(|()| file.sync_all()) {
            let _ = fs::remove_file(path);
            return Err(failed(error));
        }
        Ok(read(&self.path)
            .is_ok_and(|files| files.contents.iter().any(|(_, bytes)| bytes == candidate.yaml.as_bytes())))
    }

    pub fn start_unfinished(&self) -> Unfinished {
        Unfinished(self.path.join(format!(".tallyline/{UNFINISHED}{}.json", uuid::Uuid::new_v4().simple())))
    }

    /// Those of earlier sessions, the newest first.
    pub fn unfinished(&self) -> Vec<(Unfinished, Answers)> {
        let entries = fs::read_dir(self.path.join(".tallyline")).into_iter().flatten().flatten();
        let mut entries: Vec<_> =
            entries.filter(|it| it.file_name().to_string_lossy().starts_with(UNFINISHED)).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.metadata().and_then(|it| it.modified()).ok()));
        let kept = |path: PathBuf| Some((serde_json::from_slice(&fs::read(&path).ok()?).ok()?, Unfinished(path)));
        entries.iter().filter_map(|entry| kept(entry.path())).map(|(answers, file)| (file, answers)).collect()
    }
}

impl Tried {
    pub fn is_fault(&self) -> bool {
        match self {
            Self::Task(run) => run.result.state.is_fault(),
            Self::Resource(tables) => tables.is_err(),
        }
    }
}

impl Unfinished {
    pub fn keep(&self, answers: &Answers) -> std::io::Result<()> {
        store::make_private(&self.0)?;
        let next = tempfile::NamedTempFile::new_in(self.0.parent().unwrap_or(Path::new(".")))?;
        serde_json::to_writer_pretty(&next, answers)?;
        Ok(next.persist(&self.0).map(drop)?)
    }

    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    pub fn discard(&self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn is_there(path: &Path) -> Error {
    Error::Usage(format!("{} is already there: move it, or choose another `--file`", path.display()))
}
