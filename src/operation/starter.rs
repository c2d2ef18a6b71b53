//! `init`: a repository with sample data, checks and the editor's set-up.

use std::fs;
use std::path::Path;

use super::Error;
use crate::datastore::create_sample_database;
use crate::definition::schema;
use crate::source::commit_new_repository;

const DATABASE: &str = "data/shop.db";
const EDITOR: &str = r#"{
  "recommendations": ["redhat.vscode-yaml"]
}
"#;

/// Writes the starter files, and says whether it made a repository for them. It overwrites nothing.
pub async fn create(folder: &Path) -> Result<bool, Error> {
    let schema = format!("{:#}\n", schema::generate());
    let mut files = vec![
        ("shop.yaml", include_str!("../../examples/starter/shop.yaml")),
        ("checks/orders.yaml", include_str!("../../examples/starter/checks/orders.yaml")),
        ("checks/orders-short.yaml", include_str!("../../examples/starter/checks/orders-short.yaml")),
        ("schemas/definition.json", &schema),
        (DATABASE, ""),
    ];
    if let Some((taken, _)) = files.iter().find(|(name, _)| folder.join(name).symlink_metadata().is_ok()) {
        return Err(Error::Usage(format!("{} is already there: choose another folder", folder.join(taken).display())));
    }
    files.extend(Some((".vscode/extensions.json", EDITOR)).filter(|(name, _)| !folder.join(name).exists()));
    for (name, content) in &files {
        let path = folder.join(name);
        let written = fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(&path, content));
        written.map_err(|error| Error::Environment(format!("{}: {error}", path.display())))?;
    }
    let filled =
        create_sample_database(&folder.join(DATABASE), include_str!("../../examples/starter/data/shop.sql")).await;
    filled.map_err(|error| Error::Environment(format!("the sample database could not be made: {error}")))?;

    // In a repository of their own, what is committed is for its owners to decide.
    let is_new = !folder.join(".git").exists();
    if is_new {
        commit_new_repository(
            folder,
            &files.iter().map(|(name, _)| *name).collect::<Vec<_>>(),
            "Add the first checks",
        )?;
    }
    Ok(is_new)
}
