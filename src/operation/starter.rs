//! `init`: a repository with sample data, checks, the editor's set-up and a CI workflow.

use std::fs;
use std::path::Path;

use super::Error;
use crate::datastore::create_sample_database;
use crate::definition::schema;
use crate::source::commit_files;

const DATABASE: &str = "data/shop.db";
const EXTENSIONS: &str = r#"{
  "recommendations": ["redhat.vscode-yaml"]
}
"#;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Ci {
    Github,
    Gitlab,
}

impl Ci {
    /// The workflow's path, and its text.
    pub fn workflow(self) -> (&'static str, &'static str) {
        match self {
            Self::Github => (".github/workflows/tallyline.yaml", include_str!("workflows/github.yaml")),
            Self::Gitlab => (".gitlab-ci.yml", include_str!("workflows/gitlab.yaml")),
        }
    }
}

/// Writes the starter files with `more` of them, and says whether it made a repository for them.
pub async fn create(folder: &Path, more: &[(&str, &str)], more_sql: &str) -> Result<bool, Error> {
    let schema = format!("{:#}\n", schema::for_editors());
    let is_new = !folder.join(".git").exists();
    // A `# yaml-language-server` comment reaches only its own document, and a new file has none.
    let ours = if is_new { ["*.yaml", "*.yml"] } else { ["checks/**/*.yaml", "shop.yaml"] };
    let settings = format!("{:#}\n", serde_json::json!({"yaml.schemas": {"./schemas/definition.json": ours}}));
    let mut files = vec![
        ("shop.yaml", include_str!("../../examples/starter/shop.yaml")),
        ("checks/orders.yaml", include_str!("../../examples/starter/checks/orders.yaml")),
        ("checks/orders-short.yaml", include_str!("../../examples/starter/checks/orders-short.yaml")),
        ("schemas/definition.json", &schema),
        (DATABASE, ""),
    ];
    files.extend(more);
    let editor = [(".vscode/extensions.json", EXTENSIONS), (".vscode/settings.json", &settings)];
    files.extend(editor.into_iter().filter(|(name, _)| !folder.join(name).exists()));
    add(folder, &files)?;
    let script = [include_str!("../../examples/starter/data/shop.sql"), more_sql].concat();
    let filled = create_sample_database(&folder.join(DATABASE), &script).await;
    filled.map_err(|error| Error::Environment(format!("the sample database could not be made: {error}")))?;

    // In a repository of their own, what is committed is for its owners to decide.
    if is_new {
        commit_files(folder, &files.iter().map(|(name, _)| *name).collect::<Vec<_>>(), "Add the first checks")?;
    }
    Ok(is_new)
}

/// Writes new files. If one is there already, it writes none.
pub fn add(folder: &Path, files: &[(&str, &str)]) -> Result<(), Error> {
    if let Some((taken, _)) = files.iter().find(|(name, _)| folder.join(name).symlink_metadata().is_ok()) {
        return Err(Error::Usage(format!(
            "{} is already there: move it, or choose another folder",
            folder.join(taken).display()
        )));
    }
    files.iter().try_for_each(|(name, content)| write(&folder.join(name), content))
}

/// Writes a file, and the folders above it.
pub fn write(path: &Path, content: &str) -> Result<(), Error> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content));
    written.map_err(|error| Error::Environment(format!("{}: {error}", path.display())))
}
