//! Which checks differ between two versions of a task, and whether by more than a threshold.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json};

use crate::definition::Kind;

/// Keys of a task that have no bearing on any check's result.
const BESIDE_THE_POINT: &[&str] =
    &["schedule", "runOnPublish", "handlers", "template", "retries", "retryDelaySeconds", "review"];
/// Keys of a task that decide whether its checks run, but not what they measure.
const CONDITIONS: &[&str] = &["status", "queryTimeoutSeconds", "timeoutSeconds"];
const THRESHOLDS: &[&str] =
    &["compareType", "expected", "minValue", "maxValue", "tolerance", "coverage", "maxAge", "level"];

type Keys = Map<String, Json>;

/// One version of a task, taken apart.
#[derive(Debug, Default)]
pub struct Checks {
    /// What all its checks depend on, such as the resource and the table.
    frame: Keys,
    conditions: Keys,
    by_name: BTreeMap<String, Check>,
}

#[derive(Debug, PartialEq)]
struct Check {
    measure: Keys,
    threshold: Keys,
}

fn take(keys: &mut Keys, wanted: &[&str]) -> Keys {
    wanted.iter().filter_map(|key| keys.remove_entry(*key)).collect()
}

impl Checks {
    /// From a task's stored content.
    pub fn of(json: &str) -> Self {
        let document: Json = serde_json::from_str(json).unwrap_or_default();
        let name = |named: &Json| named["name"].as_str().unwrap_or_default().to_owned();
        let mut frame = document["spec"].as_object().cloned().unwrap_or_default();
        take(&mut frame, BESIDE_THE_POINT);
        let mut by_name = BTreeMap::new();
        if document["kind"] == Kind::AggregationComparison.as_str() {
            let threshold = take(&mut frame, THRESHOLDS);
            by_name.insert(name(&document["metadata"]), Check { measure: Keys::new(), threshold });
        }
        for check in frame.remove("checks").iter().filter_map(Json::as_array).flatten() {
            let mut measure = check.as_object().cloned().unwrap_or_default();
            // The bounds of these rules decide which rows are counted.
            let counts_rows = check["type"] == "RANGE" || check["type"] == "LENGTH";
            let threshold = take(&mut measure, if counts_rows { &["coverage", "level"] } else { THRESHOLDS });
            by_name.insert(name(check), Check { measure, threshold });
        }
        Self { conditions: take(&mut frame, CONDITIONS), frame, by_name }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    /// Whether what all checks share has changed, and so each of them.
    fn differs_as_a_whole(&self, before: &Self) -> bool {
        self.frame != before.frame || self.conditions != before.conditions
    }

    pub fn has_changed(&self, check: &str, before: &Self) -> bool {
        self.differs_as_a_whole(before) || self.by_name.get(check) != before.by_name.get(check)
    }

    pub fn has_any_changed(&self, before: &Self) -> bool {
        self.differs_as_a_whole(before) || self.names().any(|check| self.has_changed(check, before))
    }

    /// Whether a value that the other version stored for this check is one that this version would have got too.
    pub fn measures_alike(&self, check: &str, other: &Self) -> bool {
        let both = self.by_name.get(check).zip(other.by_name.get(check));
        self.frame == other.frame && both.is_some_and(|(ours, theirs)| ours.measure == theirs.measure)
    }

    pub fn differs_by_threshold(&self, check: &str, before: &Self) -> bool {
        self.measures_alike(check, before) && self.by_name.get(check) != before.by_name.get(check)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TASK: &str = r#"{"spec": {"table": "t", "schedule": "every 1h", "checks": [
        {"name": "range", "type": "RANGE", "maxValue": 5, "coverage": 0.9},
        {"name": "rows", "type": "ROW_COUNT", "expected": 3}]}}"#;

    #[test]
    fn only_a_change_that_measures_the_same_is_a_threshold() {
        for (from, to, changed, thresholds) in [
            ("every 1h", "every 2h", &[][..], &[][..]),
            (": 3", ": 4", &["rows"], &["rows"]),
            ("0.9", "0.99", &["range"], &["range"]),
            (": 5", ": 4", &["range"], &[]),
            (r#""t""#, r#""u""#, &["range", "rows"], &[]),
            (r#""schedule": "every 1h""#, r#""status": "DRAFT""#, &["range", "rows"], &[]),
        ] {
            let (before, after) = (Checks::of(TASK), Checks::of(&TASK.replace(from, to)));
            let those = |test: fn(&Checks, &str, &Checks) -> bool| -> Vec<&str> {
                after.names().filter(|name| test(&after, name, &before)).collect()
            };
            assert_eq!(those(Checks::has_changed), changed, "{to}");
            assert_eq!(those(Checks::differs_by_threshold), thresholds, "{to}");
        }
    }
}
