//! Anomalies and mutes, as tables.

use super::history::when;
use super::style::{BOLD, DIM, PLAIN, RED, YELLOW, clipped, inert, listing};
use crate::definition::{Level, spelling};
use crate::outcome::anomaly::{Anomaly, AnomalyStatus};
use crate::outcome::mute::Mute;

pub fn list(anomalies: &[Anomaly]) -> String {
    if anomalies.is_empty() {
        return "No anomalies.\n".to_owned();
    }
    let row = |anomaly: &Anomaly| {
        let style = match (anomaly.status, anomaly.level) {
            (AnomalyStatus::Open, Level::Error) => RED,
            (AnomalyStatus::Open, Level::Warn) => YELLOW,
            _ => DIM,
        };
        vec![
            (PLAIN, anomaly.id.to_string()),
            (BOLD, anomaly.task.clone()),
            (PLAIN, clipped(&anomaly.check)),
            (style, spelling(&anomaly.status)),
            (PLAIN, anomaly.period.map(|period| when(period.start)).unwrap_or_default()),
            (PLAIN, when(anomaly.first_seen)),
            (PLAIN, anomaly.occurrences.to_string()),
            (PLAIN, clipped(&anomaly.assignee)),
            (PLAIN, clipped(anomaly.message.as_deref().unwrap_or_default())),
        ]
    };
    let names = ["ID", "TASK", "CHECK", "STATUS", "PERIOD", "SINCE", "RUNS", "ASSIGNEE", "MESSAGE"];
    listing(names, anomalies.iter().map(row))
}

pub fn mutes(mutes: &[Mute]) -> String {
    if mutes.is_empty() {
        return "Nothing is muted.\n".to_owned();
    }
    let line = |Mute { target, until, reason, by, lifted, .. }: &Mute| match lifted {
        Some(_) => inert(&format!("Unmuted {target}.")) + "\n",
        None => inert(&format!("Muted {target} until {}, by {by}: {reason}", when(*until))) + "\n",
    };
    mutes.iter().map(line).collect()
}
