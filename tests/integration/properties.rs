//! Seeded properties of the plan and of schedules, each held against a model that is too simple to be wrong.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use tallyline::schedule::{Period, Schedule};

use crate::support::Project;
use crate::support::project::document;

/// What a task means: its kind, its bound, and the bound of its template if it has one.
type Meaning = (bool, u8, Option<u8>);

fn spelt(name: &str, (is_table, bound, template): Meaning, random: &mut Rng) -> String {
    let bound = format!("{bound}{}", ["", ".0"][random.usize(..2)]);
    let default = ["", "status: ACTIVE, ", "retryDelaySeconds: 10, "][random.usize(..3)];
    match (is_table, template) {
        (true, Some(_)) => document(
            "TableCheck",
            name,
            &format!(
                "{{{default}template: shared, resourceId: db, table: a, extraChecks: [{{type: RANGE, column: b, maxValue: {bound}}}]}}"
            ),
        ),
        (true, None) => document(
            "TableCheck",
            name,
            &format!("{{{default}resourceId: db, table: a, checks: [{{type: ROW_COUNT, expected: {bound}}}]}}"),
        ),
        _ => document(
            "DataCheck",
            name,
            &format!("{{{default}resourceId: db, checks: [{{name: c, sql: SELECT 1, expected: {bound}}}]}}"),
        ),
    }
}

#[test]
fn apply_does_what_the_plan_said_and_leaves_nothing_to_do() {
    let (project, mut random) = (Project::new(), Rng::with_seed(1));
    project.define("Resource", "db", "{type: sqlite, path: a.db}");
    // Each task's newest version, and what it means unless it is archived.
    let mut published: BTreeMap<&str, (u32, Option<Meaning>)> = BTreeMap::new();
    let (mut shared, mut actions) = (0, Vec::new());
    for round in 0..25 {
        shared += u8::from(random.u8(..4) == 0);
        project.define(
            "Template",
            "shared",
            &format!("{{kind: TableCheck, properties: {{checks: [{{type: ROW_COUNT, expected: {shared}}}]}}}}"),
        );
        let (mut files, mut wanted) = ([String::new(), String::new()], Vec::new());
        for name in ["a", "b", "c", "d", "e"] {
            let (version, was) = published.entry(name).or_default();
            let is_table = random.bool();
            let now = match random.u8(..4) {
                0 => None,
                1 => Some((is_table, random.u8(..2), (is_table && random.bool()).then_some(shared))),
                _ => was.map(|(is_table, bound, template)| (is_table, bound, template.and(Some(shared)))),
            };
            if now != *was {
                *version += u32::from(now.is_some());
                let action = match (*was, now) {
                    (_, None) => "archive",
                    (Some(_), _) => "update",
                    _ if *version == 1 => "create",
                    _ => "restore",
                };
                wanted.push(format!("{name} {action} {version}"));
                actions.push(action);
            }
            *was = now;
            files[random.usize(..2)] += &now.map(|now| spelt(name, now, &mut random) + "---\n").unwrap_or_default();
        }
        files.iter().enumerate().for_each(|(index, text)| project.write(&format!("{index}.yaml"), text));
        project.commit();

        let changes =
            |command: &str| project.json(&format!("{command} --allow-empty")).exits(0).json()["changes"].take();
        let planned = changes("plan");
        let said = planned
            .as_array()
            .unwrap()
            .iter()
            .map(|it| format!("{} {} {}", it["name"], it["action"], it["version"]).replace('"', ""));
        let of_tasks =
            said.filter(|line| !line.starts_with("db ") && !line.starts_with("shared ")).sorted().collect_vec();
        assert_eq!(of_tasks, wanted, "round {round}");
        assert_eq!(changes("apply"), planned, "round {round}");
        assert_eq!(changes("plan"), serde_json::json!([]), "round {round}");
        let live = published.iter().filter(|(_, (_, meaning))| meaning.is_some());
        assert_eq!(project.versions(), live.map(|(name, (version, _))| format!("{name} {version}")).collect_vec());
    }
    assert_eq!(actions.iter().unique().count(), 4, "every action was tried");
}

const MINUTE: SignedDuration = SignedDuration::from_mins(1);

/// Each change of the clocks in 2031, in zones that change at night, at midnight, by half an hour and by two hours.
fn clock_changes() -> Vec<(TimeZone, Timestamp)> {
    let zones = [
        "Europe/Berlin",
        "America/New_York",
        "America/Santiago",
        "America/Havana",
        "Australia/Lord_Howe",
        "Pacific/Chatham",
        "Antarctica/Troll",
    ];
    let changes = |zone: TimeZone| {
        zone.following("2031-01-01T00:00:00Z".parse().unwrap())
            .take(2)
            .map(|change| (zone.clone(), change.timestamp()))
            .collect_vec()
    };
    zones.into_iter().flat_map(|name| changes(TimeZone::get(name).unwrap())).collect()
}

fn around(change: Timestamp) -> impl Iterator<Item = Timestamp> {
    (-1_800..1_800).map(move |minutes| change + MINUTE * minutes)
}

#[test]
fn across_daylight_saving_a_fixed_time_runs_once_and_a_wildcard_follows_the_clock() {
    let mut random = Rng::with_seed(1);
    for ((zone, change), _) in clock_changes().into_iter().cartesian_product(0..8) {
        let minute = [0, 15, 30, 45, random.i8(0..60)][random.usize(..5)];
        let near = |random: &mut Rng| (zone.to_datetime(change).hour() + random.i8(21..26)) % 24;
        let hours =
            [near(&mut random), near(&mut random)].into_iter().take(random.usize(..3)).sorted().dedup().collect_vec();
        let text = format!("{minute} {} * * *", if hours.is_empty() { "*".to_owned() } else { hours.iter().join(",") });
        let (schedule, case): (Schedule, _) =
            (text.parse().unwrap(), format!("{text} in {:?} at {change}", zone.iana_name()));
        let fits =
            |time: jiff::civil::DateTime| time.minute() == minute && (hours.is_empty() || hours.contains(&time.hour()));

        // A fixed time is due when the clock first reaches or passes it.
        let mut reached = zone.to_datetime(change - MINUTE * 1_801);
        let is_slot = |moment: &Timestamp| {
            let (before, now) = (reached, zone.to_datetime(*moment));
            reached = reached.max(now);
            let passed = std::iter::successors(Some(before + MINUTE), |time| Some(*time + MINUTE));
            if hours.is_empty() { fits(now) } else { passed.take_while(|time| *time <= now).any(fits) }
        };
        let slots = around(change).filter(is_slot).collect_vec();

        for (before, slot) in slots.iter().tuple_windows() {
            let seconds = slot.as_second() - before.as_second();
            let close = (change + SignedDuration::from_secs(random.i64(-3_600..3_600))).clamp(*before, *slot - MINUTE);
            for moment in [*before, *before + SignedDuration::from_secs(random.i64(0..seconds)), close] {
                assert_eq!(schedule.next_after(moment, &zone), Some(*slot), "{case}, after {moment}");
            }
        }

        // However the controller's looks fall, each slot is counted once.
        let per = [None, Some(Period::Hour), Some(Period::Day)][random.usize(..3)];
        let (mut next, mut counted, last) = (slots[0], 0, slots[slots.len() - 1]);
        while next <= last {
            let owed = schedule.due(next, last.min(next + MINUTE * random.i32(0..600)), &zone, per);
            for due in &owed {
                counted += due.covers as usize;
                assert_eq!(due.slot, slots[counted - 1], "{case}, for each {per:?}");
            }
            next = schedule.next_after(owed[owed.len() - 1].slot, &zone).unwrap();
        }
        assert_eq!(counted, slots.len(), "{case}");
    }
}

#[test]
fn across_daylight_saving_periods_leave_no_gap_and_never_overlap() {
    for ((zone, change), period) in
        clock_changes().into_iter().cartesian_product([Period::Hour, Period::Day, Period::Month])
    {
        let periods = around(change).step_by(5).map(|moment| {
            let moment = moment.to_zoned_datetime(zone.clone());
            let (own, last) = (period.around(&moment).unwrap(), period.last_before(&moment).unwrap());
            assert!(own.start <= moment && moment < own.end && last.end == own.start, "{moment}: {last:?}, {own:?}");
            own
        });
        for (earlier, later) in periods.dedup().tuple_windows() {
            assert_eq!(earlier.end, later.start, "{period:?}");
        }
    }
}
