//! Tasks that wait on each other's exports.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::fault::{Fault, error};

type Links<'a> = HashMap<&'a str, HashSet<&'a str>>;

/// Each task on a cycle, with the fault to report.
pub fn find(mut upstream: BTreeMap<&str, BTreeSet<String>>) -> Vec<(String, Fault)> {
    // Peel off tasks that wait on none of the rest, or that none of the rest waits on. What remains is on a cycle.
    let (mut sources, mut readers): (Links, Links) = Default::default();
    for (task, source) in upstream.iter().flat_map(|(task, all)| all.iter().map(move |source| (*task, source))) {
        if let Some((source, _)) = upstream.get_key_value(source.as_str()) {
            sources.entry(task).or_default().insert(source);
            readers.entry(source).or_default().insert(task);
        }
    }
    let mut doubtful: Vec<&str> = upstream.keys().copied().collect();
    while let Some(task) = doubtful.pop() {
        let is_an_end = [&sources, &readers].iter().any(|links| links.get(task).is_none_or(HashSet::is_empty));
        if is_an_end && upstream.remove(task).is_some() {
            doubtful.extend(unlink(task, &mut sources, &mut readers));
            doubtful.extend(unlink(task, &mut readers, &mut sources));
        }
    }
    let names = upstream.keys().take(10).join("`, `");
    let fault = || {
        error("", format!("the variables of `{names}` form a cycle, so none can run first: remove one `${{tasks...}}`"))
    };
    upstream.keys().map(|task| ((*task).to_owned(), fault())).collect()
}

/// Removes a task's links in one direction, and returns those that it was linked to.
fn unlink<'a>(task: &str, forth: &mut Links<'a>, back: &mut Links<'a>) -> HashSet<&'a str> {
    let others = forth.remove(task).unwrap_or_default();
    for other in &others {
        back.get_mut(other).map(|links| links.remove(task));
    }
    others
}
