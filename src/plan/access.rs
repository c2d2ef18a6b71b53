//! Who may change what. The rules are the deployed ones, so a pull request can't write its own.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Component, Path, PathBuf};

use super::{Action, Change, Current, Deployed};
use crate::definition::secret::{UrlPart, url_parts};
use crate::definition::{Definition, Family, Key, Resource, ResourceSpec, Resources};

/// How the names of the branches begin that the form makes.
pub const FORM_BRANCHES: &str = "tallyline/form/";

/// Who wants a change.
#[derive(Debug, Clone, Copy)]
pub enum Asker<'a> {
    Login(&'a str),
    /// Someone who is on no list, and what to call them.
    Unknown(&'static str),
}

/// What the controller noted when it opened a pull request for someone.
#[derive(Debug, Clone)]
pub struct SavedForm {
    /// Of the definition's content.
    pub hash: String,
    pub forge_login: Option<String>,
}

impl<'a> Asker<'a> {
    pub fn of_token(forge_login: Option<&'a str>) -> Self {
        forge_login.map_or(Self::Unknown("a token without a `--forge-login`"), Self::Login)
    }

    /// Who answers for one change of a pull request. The form's are opened by the controller, whose login counts for
    /// nothing: the saver answers for adding exactly what they saved, and nobody for the rest.
    pub fn of_pull(author: &'a str, branch: &str, saved: Option<&'a SavedForm>, change: &Change) -> Self {
        let is_added = matches!(change.action, Action::Create | Action::Restore);
        match saved {
            Some(saved) if is_added && change.after.as_ref().is_some_and(|after| after.hash == saved.hash) => {
                Self::of_token(saved.forge_login.as_deref())
            }
            None if !branch.starts_with(FORM_BRANCHES) => Self::Login(author),
            _ => Self::Unknown("whoever pushed to the form's branch"),
        }
    }

    fn is_among(self, logins: &BTreeSet<String>) -> bool {
        matches!(self, Self::Login(login) if logins.iter().any(|listed| listed.eq_ignore_ascii_case(login)))
    }

    pub fn may_draft_on(self, resource: &Resource) -> bool {
        resource.spec.access.as_ref().is_none_or(|it| self.is_among(&it.authors) || self.is_among(&it.drafters))
    }
}

impl fmt::Display for Asker<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Login(name) | Self::Unknown(name)) = self;
        f.write_str(name)
    }
}

/// Each change that `login` may not make, with why.
pub fn refusals(login: Asker, changes: &[Change], deployed: &Deployed, resources: &Resources) -> Vec<(Key, String)> {
    // Each Resource that `login` is no author of, and whether they may draft on it.
    let closed: Vec<(&Resource, bool)> = (resources.values())
        .filter_map(|resource| Some((resource, resource.spec.access.as_ref()?)))
        .filter(|(_, access)| !login.is_among(&access.authors))
        .map(|(resource, access)| (&**resource, login.is_among(&access.drafters)))
        .collect();
    let refusal = |change: &Change| {
        let states = states(change, deployed);
        let is_draft = states.iter().all(|state| state.as_task().is_some_and(|task| task.is_draft()));
        let (resource, is_drafter) = closed.iter().find(|(resource, is_drafter)| {
            !(is_draft && *is_drafter)
                && states
                    .iter()
                    .any(|state| reaches(state, resource) || gets_values(state, resource, deployed, resources))
        })?;
        let (name, guarded) = (&change.name, resource.name());
        let verb = if change.action == Action::Archive { "remove" } else { "change" };
        let reason = match is_drafter {
            true => {
                format!("{login} may change only DRAFT tasks on `{guarded}`, and `{name}` is not one: ask an author")
            }
            false => format!("{login} may not {verb} `{name}`: the `access` of `{guarded}` doesn't list them"),
        };
        Some((change.key(), reason))
    };
    if closed.is_empty() { Vec::new() } else { changes.iter().filter_map(refusal).collect() }
}

/// The definition before and after the change, and as Git has it behind a rollback.
fn states(change: &Change, deployed: &Deployed) -> Vec<Definition> {
    let current = deployed.current.get(&change.key()).filter(|current| !current.is_archived);
    let in_git = current.and_then(|current| current.hold.as_ref()).map(|hold| &hold.in_git);
    let contents = [current.map(|current| &current.json), in_git, change.after.as_ref().map(|after| &after.json)];
    contents.into_iter().flatten().filter_map(|json| Definition::from_json(json).ok()).collect()
}

/// A second Resource with the same address or secret would be a way round the first one's rules.
fn reaches(definition: &Definition, guarded: &Resource) -> bool {
    match definition {
        Definition::Task(task) => task.resource_names().contains(guarded.name()),
        Definition::Resource(resource) => {
            let (ours, theirs) = (&resource.spec, &guarded.spec);
            resource.name() == guarded.name()
                || (ours.url == theirs.url && overlap(ours, theirs))
                || !secrets(&ours.url).is_disjoint(&secrets(&theirs.url))
        }
        // It would send the secret to its receiver.
        Definition::Notifier(notifier) => {
            let used = [&notifier.spec.url].into_iter().chain(&notifier.spec.signing_secret);
            !secrets(used).is_disjoint(&secrets(&guarded.spec.url))
        }
        _ => false,
    }
}

/// Whether one `path` is the other, however it is spelt, or a folder of files that holds the other.
fn overlap(ours: &ResourceSpec, theirs: &ResourceSpec) -> bool {
    let [a, b] = [ours, theirs].map(|spec| plain(spec.path.as_deref().unwrap_or_default()));
    a == b || (ours.engine == theirs.engine && (a.starts_with(&b) || b.starts_with(&a)))
}

fn plain(path: &str) -> PathBuf {
    let mut plain = PathBuf::new();
    for step in Path::new(path).components() {
        match step {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => drop(plain.pop()),
            _ => plain.push(step),
        }
    }
    plain
}

/// Whether it would be handed what the tasks on a Resource find, without being one of them.
fn gets_values(definition: &Definition, guarded: &Resource, deployed: &Deployed, resources: &Resources) -> bool {
    let guarded_task = |current: &Current| {
        let task = Definition::from_json(&current.json).ok().filter(|_| !current.is_archived)?.as_task()?.clone();
        task.resource_names().contains(guarded.name()).then_some(task)
    };
    match definition {
        Definition::Task(task) => {
            let source = |name: &String| deployed.current.get(&Key::new(Family::Task, name));
            task.upstream(resources).iter().filter_map(source).any(|source| guarded_task(source).is_some())
        }
        // Any task may come to fit a `match`.
        Definition::Notifier(notifier) if notifier.spec.include_values => {
            let naming_it = deployed.current.values().filter(|current| current.json.contains(notifier.name()));
            notifier.spec.audience.is_some()
                || naming_it.filter_map(guarded_task).any(|task| notifier.policy_for(&task, "").is_some())
        }
        _ => false,
    }
}

fn secrets<'a>(urls: impl IntoIterator<Item = &'a String>) -> BTreeSet<&'a str> {
    let parts = urls.into_iter().flat_map(|url| url_parts(url).unwrap_or_default());
    parts.filter_map(|part| if let UrlPart::Secret(name) = part { Some(name) } else { None }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::plan;
    use crate::plan::tests::definitions;

    const DEPLOYED: &str = "
{apiVersion: tallyline/v1, kind: Resource, metadata: {name: db}, spec: {type: postgres, url: '${secret.DB}',
  access: {authors: [Author], drafters: [drafter]}}}
---
{apiVersion: tallyline/v1, kind: Resource, metadata: {name: open}, spec: {type: postgres, url: '${secret.OPEN}'}}
---
{apiVersion: tallyline/v1, kind: Notifier, metadata: {name: hook}, spec: {type: webhook, url: '${secret.HOOK}'}}
---
{apiVersion: tallyline/v1, kind: Template, metadata: {name: shared}, spec: {kind: DataCheck,
  properties: {checks: [{name: c, sql: SELECT 1, expected: 1, variable: n}]}}}
---
{apiVersion: tallyline/v1, kind: DataCheck, metadata: {name: live}, spec: {resourceId: db, template: shared,
  handlers: [{type: VARIABLE}, {type: NOTIFY, params: {notifyConfigId: hook}}]}}
---
{apiVersion: tallyline/v1, kind: Notifier, metadata: {name: spare}, spec: {type: slack, url: '${secret.SPARE}'}}
---
{apiVersion: tallyline/v1, kind: DataCheck, metadata: {name: sketch}, spec: {resourceId: db, status: DRAFT,
  checks: [{name: c, sql: SELECT 2, expected: 2}]}}
---
{apiVersion: tallyline/v1, kind: AggregationComparison, metadata: {name: free, description: d}, spec: {
  target: {resourceId: open, table: a, aggregation: SUM(n)}, reference: {table: b, aggregation: SUM(n)}}}
";

    #[test]
    fn authors_change_anything_drafters_drafts_and_others_what_is_open() {
        let (all, drafters, authors) =
            (&["author", "drafter", "other"][..], &["author", "drafter"][..], &["author"][..]);
        let before = definitions(DEPLOYED);
        let deployed = Deployed::of(&before);
        for (from, to, wanted) in [
            ("table: b", "table: c", all),
            ("expected: 2", "expected: 3", drafters),
            ("name: sketch", "name: renamed", drafters),
            ("expected: 1", "expected: 3", authors),
            ("status: DRAFT", "status: ACTIVE", authors),
            ("template: shared", "template: shared, status: DRAFT", authors),
            ("resourceId: db, template", "resourceId: open, template", authors),
            ("table: b", "resourceId: db, table: b", authors),
            ("[Author]", "[Author, drafter, other]", authors),
            ("${secret.HOOK}", "${secret.HOOK}/new", all),
            ("${secret.HOOK}", "${secret.HOOK}/${secret.DB}", authors),
            ("type: slack", "includeValues: true, type: slack", all),
            ("type: slack", "match: {tags: [a]}, type: slack", all),
            ("type: slack", "includeValues: true, match: {tags: [a]}, type: slack", authors),
            ("type: webhook", "includeValues: true, type: webhook", authors),
            ("table: b", "filter: 'n = ${tasks.live.n}', table: b", authors),
            ("${secret.OPEN}", "${secret.DB}?sslmode=disable", authors),
        ] {
            let changes = plan(&definitions(&DEPLOYED.replace(from, to)), &deployed, false).unwrap().changes;
            let mut allowed = all.to_vec();
            allowed.retain(|login| refusals(Asker::Login(login), &changes, &deployed, before.resources()).is_empty());
            assert_eq!(allowed, wanted, "{from} -> {to}");
        }
    }

    #[test]
    fn another_spelling_of_a_guarded_path_is_no_way_round() {
        let resource = |name: &str, spec: &str| {
            format!("---\n{{apiVersion: tallyline/v1, kind: Resource, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n")
        };
        let guarded = resource("hr", "type: files, path: data/hr, access: {authors: [author]}");
        let before = definitions(&guarded);
        let deployed = Deployed::of(&before);
        let is_refused = |spec: &str| {
            let changes = plan(&definitions(&(resource("new", spec) + &guarded)), &deployed, false).unwrap().changes;
            !refusals(Asker::Login("other"), &changes, &deployed, before.resources()).is_empty()
        };
        for path in ["data/hr", "./data/hr/", "data/x/../hr", "data", ".", "data/hr/pay"] {
            assert!(is_refused(&format!("type: files, path: {path}")), "{path}");
        }
        for spec in
            ["type: files, path: data/hr2", "type: sqlite, path: data/hr/a.db", "type: mysql, url: '${secret.A}'"]
        {
            assert!(!is_refused(spec), "{spec}");
        }
    }
}
