use super::style::{BOLD, GREEN, PLAIN, RED, YELLOW, listing, paint};
use crate::definition::spelling;
use crate::plan::drift::{Drift, Findings, Override, OverrideAction};
use crate::store::Sync;

pub fn text(Findings { drift, unchecked }: &Findings) -> String {
    let row = |drift: &Drift| {
        let Drift { kind, name, cause, reason } = drift;
        vec![(BOLD, name.clone()), (PLAIN, kind.to_string()), (RED, spelling(cause)), (PLAIN, reason.clone())]
    };
    let mut out = match (drift.is_empty(), unchecked.is_empty()) {
        (true, true) => paint(GREEN, "No drift: what is deployed is what Git has.") + "\n",
        (true, false) => String::new(),
        (false, _) => listing(["NAME", "KIND", "CAUSE", "REASON"], drift.iter().map(row)),
    };
    for task in unchecked {
        out += &paint(YELLOW, format!("The tables of {} could not be checked: {}", task.name, task.message));
        out.push('\n');
    }
    out
}

/// What a controller knows.
pub fn sync(sync: &Sync) -> String {
    let status = sync
        .commit
        .as_ref()
        .zip(sync.status.as_ref())
        .map(|(commit, status)| format!("Commit {commit:.7}: {}", status.description));
    let fault = sync.fetch_error.as_ref().map(|reason| format!("Newer commits can't be seen: {reason}"));
    let lines =
        status.into_iter().chain(fault).map(|line| paint(if sync.is_fine() { GREEN } else { RED }, line) + "\n");
    let drift = (!sync.drift.is_empty()).then(|| text(&Findings { drift: sync.drift.clone(), unchecked: Vec::new() }));
    lines.chain(drift).collect()
}

pub fn overridden(task: &str, made: &Override) -> String {
    let until = match made.action {
        OverrideAction::Resume => String::new(),
        _ => format!("This is drift until `tallyline resume {task}`, or until Git changes the task.\n"),
    };
    format!("{}\n{until}", paint(BOLD, format!("{task} is {made}")))
}
