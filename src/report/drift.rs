use super::style::{BOLD, GREEN, PLAIN, RED, YELLOW, header, paint, table};
use crate::definition::spelling;
use crate::plan::drift::{Drift, Findings, Override, OverrideAction};

pub fn text(Findings { drift, unchecked }: &Findings) -> String {
    let row = |drift: &Drift| {
        let Drift { kind, name, cause, reason } = drift;
        vec![(BOLD, name.clone()), (PLAIN, kind.to_string()), (RED, spelling(cause)), (PLAIN, reason.clone())]
    };
    let mut out = match (drift.is_empty(), unchecked.is_empty()) {
        (true, true) => paint(GREEN, "No drift: what is deployed is what Git has.") + "\n",
        (true, false) => String::new(),
        (false, _) => table("", [header(["NAME", "KIND", "CAUSE", "REASON"])].into_iter().chain(drift.iter().map(row))),
    };
    for task in unchecked {
        out += &paint(YELLOW, format!("The tables of {} could not be checked: {}", task.name, task.message));
        out.push('\n');
    }
    out
}

pub fn overridden(task: &str, made: &Override) -> String {
    let until = match made.action {
        OverrideAction::Resume => String::new(),
        _ => format!("This is drift until `tallyline resume {task}`, or until Git changes the task.\n"),
    };
    format!("{}\n{until}", paint(BOLD, format!("{task} is {made}")))
}
