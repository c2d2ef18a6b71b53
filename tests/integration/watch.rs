//! `validate --watch`.

use std::fs::File;

use serde_json::Value as Json;

use crate::support::controller::Controller;
use crate::support::project::document;
use crate::support::{Project, eventually};

struct Watching<'a> {
    project: &'a Project,
    process: Controller,
}

impl<'a> Watching<'a> {
    fn start(project: &'a Project, path: &str) -> Self {
        let reports = File::create(project.path("reports.json")).unwrap();
        let mut command = project.binary();
        Self {
            project,
            process: Controller::spawn(command.args(["validate", path, "--watch", "--format", "json"]).stdout(reports)),
        }
    }

    fn reports(&self) -> Vec<Json> {
        serde_json::Deserializer::from_str(&self.project.read("reports.json"))
            .into_iter()
            .map_while(Result::ok)
            .collect()
    }

    #[track_caller]
    fn comes_to(&self, definitions: usize, errors: usize) {
        let is_it =
            |last: &Json| last["definitions"] == definitions && last["diagnostics"].as_array().unwrap().len() == errors;
        eventually("the report", || self.reports().pop(), |last| last.as_ref().is_some_and(is_it));
    }
}

#[test]
fn every_way_to_save_is_seen() {
    let project = Project::starter();
    let watching = Watching::start(&project, ".");
    watching.comes_to(3, 0);
    project.edit("checks/orders.yaml", "expected: 3", "expectd: 3");
    watching.comes_to(3, 1);

    // As editors save: to another file, which then takes the name.
    project.write("checks/saving.tmp", project.read("checks/orders.yaml").replace("expectd", "expected"));
    std::fs::rename(project.path("checks/saving.tmp"), project.path("checks/orders.yaml")).unwrap();
    watching.comes_to(3, 0);

    project.write("new/deep/db.yaml", document("Resource", "db", "{type: sqlite, path: a}"));
    watching.comes_to(4, 0);
    project.edit("new/deep/db.yaml", "sqlite", "oracle");
    watching.comes_to(4, 1);
    project.write(".tallylineignore", "new/");
    watching.comes_to(3, 0);
    std::fs::rename(project.path("checks"), project.path(".checks")).unwrap();
    watching.comes_to(1, 0);
    watching.process.stop();
}

#[test]
fn one_file_can_be_watched_and_may_vanish() {
    let project = Project::starter();
    let (watching, text) = (Watching::start(&project, "shop.yaml"), project.read("shop.yaml"));
    watching.comes_to(1, 0);
    std::fs::remove_file(project.path("shop.yaml")).unwrap();
    eventually("an error", || watching.reports().pop().unwrap(), |last| last["error"].is_string());
    project.write("shop.yaml", text);
    watching.comes_to(1, 0);
    project.tallyline("validate absent --watch").exits(2).says("absent");
}
