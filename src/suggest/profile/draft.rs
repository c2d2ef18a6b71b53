//! A TableCheck of ideas, and its text with their reasons.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::{Idea, Profile};
use crate::definition::{Definition, Kind, Resource, to_inline_yaml, to_yaml};
use crate::outcome::{CheckResult, Fault, Outcome};
use crate::suggest::{draft, free_name, unused};
use crate::words::count;

/// The limit of a TableCheck.
const MOST_RULES: usize = 1_000;
/// A draft that took longer might not pass within the default time-out on a busier day.
const SLOW: Duration = Duration::from_secs(10);

pub struct Draft {
    /// The document without its checks.
    head: Json,
    ideas: Vec<Idea>,
    /// Rules that should have held, each with what happened in place of its reason.
    left_out: Vec<Idea>,
    is_empty: bool,
}

impl Draft {
    /// One draft, unless the table is very wide. Their names are added to `taken`.
    pub fn all(resource: &Resource, profile: &Profile, ideas: Vec<Idea>, taken: &mut BTreeSet<String>) -> Vec<Self> {
        let one = |ideas: &[Idea]| {
            let name = free_name(&format!("{} {}", resource.name(), profile.name), taken);
            let description = format!("What held for `{}` when it was profiled.", profile.name);
            let spec = json!({"resourceId": resource.name(), "table": profile.name});
            let head = draft(Kind::TableCheck, &name, &description, spec);
            taken.insert(name);
            Self { head, ideas: ideas.to_vec(), left_out: Vec::new(), is_empty: profile.rows == 0 }
                .with_distinct_names()
        };
        ideas.chunks(MOST_RULES).map(one).collect()
    }

    /// Rules on `a b` and on `a-b` would be given one name.
    fn with_distinct_names(mut self) -> Self {
        let Ok(Definition::Task(task)) = Definition::from_json(&self.document().to_string()) else { return self };
        let mut taken = BTreeSet::new();
        for (idea, head) in self.ideas.iter_mut().zip(task.check_heads()) {
            let name = unused(head.name, &taken);
            if name != head.name {
                idea.rule["name"] = name.as_str().into();
            }
            taken.insert(name);
        }
        self
    }

    pub fn document(&self) -> Json {
        let mut document = self.head.clone();
        document["spec"]["checks"] = self.ideas.iter().map(|idea| idea.rule.clone()).collect();
        document
    }

    pub fn has_checks(&self) -> bool {
        !self.ideas.is_empty()
    }

    /// Keeps the rules that matched in a run that `took` so long.
    pub fn settle(&mut self, results: &[CheckResult], took: Duration) {
        for (idea, result) in std::mem::take(&mut self.ideas).into_iter().zip(results) {
            // A result's own message may quote data.
            let why = match (result.outcome, result.actual.as_u64()) {
                (Outcome::Match, _) => {
                    self.ideas.push(idea);
                    continue;
                }
                _ if result.fault == Some(Fault::TimedOut) => "it took longer than `--timeout`".to_owned(),
                (Outcome::Error, _) => "it could not be run".to_owned(),
                _ if !idea.is_expected => continue,
                (Outcome::Discrepancy, Some(rows)) => format!("it fails on {} today", count(rows, "row")),
                _ => "it has nothing to test today".to_owned(),
            };
            self.left_out.push(Idea { why, ..idea });
        }
        if took > SLOW {
            self.head["spec"]["queryTimeoutSeconds"] = (took.as_secs() * 3).next_multiple_of(60).min(3_600).into();
        }
    }

    fn text(&self) -> String {
        let mut lines = Vec::new();
        if self.is_empty {
            lines.push("# The table is empty today. Ask again once it has rows.".to_owned());
        }
        for ideas in self.ideas.chunk_by(|one, next| one.why == next.why) {
            lines.push(format!("# {}", ideas[0].why));
            lines.extend(ideas.iter().map(|idea| format!("- {}", to_inline_yaml(&idea.rule))));
        }
        for idea in &self.left_out {
            lines.extend([format!("# Left out, since {}:", idea.why), format!("# - {}", to_inline_yaml(&idea.rule))]);
        }
        format!("{}  checks:\n    {}\n", to_yaml(&self.head), lines.join("\n    "))
    }
}

/// The drafts as one YAML file.
pub fn file(drafts: &[Draft]) -> String {
    let advice = "# Each check passed when it was suggested, which doesn't make today's data right. Delete what is chance,\n\
                  # then give each task a `schedule` and remove its `status: DRAFT`.\n";
    format!("{advice}{}", drafts.iter().map(Draft::text).join("---\n"))
}
