//! Pairs the rows of each shelf by their keys, judges the pairs, and adds up what comes of it.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::item::{Item, digest};
use super::key;
use super::lists::ListError;
use super::plan::ListPlan;
use super::rule::{Mismatch, Tester};
use super::shelves::{Origin, Record, SHELVES, Shelves};
use crate::datastore::DatastoreError;
use crate::datastore::batch::Cell;
use crate::datastore::cores;
use crate::outcome::{FindingKind, Outcome, RowCounts};
use crate::report::csv::{CsvFile, Lines};

/// A script that hangs on every row would otherwise take a second for each.
pub const MOST_TIME_OUTS: u32 = 5;
/// However few they are, no more items are kept once they take this much.
pub const MOST_KEPT_BYTES: usize = 64 << 20;
/// Fewer rows than this are not worth a thread.
const ROWS_PER_THREAD: u64 = 20_000;

pub struct Settling<'a> {
    pub plan: &'a ListPlan,
    pub shelves: &'a Shelves,
    pub rows: u64,
    /// How many items to keep, from the start of the key order.
    pub most_kept: usize,
    /// Whether items that are no finding are kept too.
    pub keeps_all: bool,
    /// It gets a line for every item, as it is settled.
    pub file: Option<&'a Mutex<CsvFile>>,
    pub stop: &'a CancellationToken,
}

#[derive(Default)]
pub struct Tally {
    pub rows: RowCounts,
    pub findings: u64,
    pub by_rule: Vec<RuleTally>,
    pub kept: Vec<Item<'static>>,
    kept_bytes: usize,
    /// Once `kept` has been cut, the last item that stayed. None after it can be among the first.
    last_kept: Option<Item<'static>>,
}

#[derive(Default, Clone)]
pub struct RuleTally {
    pub discrepancies: u64,
    pub unable: u64,
    pub errors: u64,
    /// The first in key order of the items that the rule could not decide.
    pub undecided: Option<Arc<Item<'static>>>,
}

/// The rows of one key: how many on each side, and where in the arena the first are.
struct Group {
    key: Range<usize>,
    rows: [u64; 2],
    values: [Range<usize>; 2],
    /// Of the rows after the first.
    digest: u64,
}

/// One thread's work.
struct Settler<'a> {
    job: &'a Settling<'a>,
    testers: Vec<Tester<'a>>,
    mismatches: Vec<(usize, Mismatch)>,
    /// For the results file, which is locked only once for many of them.
    lines: Lines,
    tally: Tally,
}

impl Settling<'_> {
    fn most_bytes(&self) -> usize {
        if self.keeps_all { usize::MAX } else { MOST_KEPT_BYTES }
    }

    pub fn run(&self) -> Result<Tally, ListError> {
        let next = AtomicUsize::new(0);
        let work = || {
            let shelves = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|shelf| *shelf < SHELVES);
            Settler::new(self).settle(shelves).inspect_err(|_| self.stop.cancel())
        };
        let tallies: Vec<_> = std::thread::scope(|scope| {
            let others: Vec<_> =
                (1..cores().min((self.rows / ROWS_PER_THREAD) as usize)).map(|_| scope.spawn(work)).collect();
            let own = work();
            others.into_iter().map(|other| other.join().unwrap_or(Err(ListError::Crashed))).chain([own]).collect()
        });
        let (tallies, faults): (Vec<Tally>, Vec<ListError>) = tallies.into_iter().partition_result();
        if let Some(fault) = faults.into_iter().min_by_key(ListError::is_cancellation) {
            return Err(fault);
        }
        let mut tally = tallies.into_iter().reduce(Tally::merged).unwrap_or_default();
        tally.cut(self);
        Ok(tally)
    }
}

impl<'a> Settler<'a> {
    fn new(job: &'a Settling<'a>) -> Self {
        let testers = job.plan.rules.iter().map(|rule| rule.tester()).collect();
        let tally = Tally { by_rule: vec![RuleTally::default(); job.plan.rules.len()], ..Tally::default() };
        Self { job, testers, mismatches: Vec::new(), lines: Lines::default(), tally }
    }

    fn settle(mut self, shelves: impl Iterator<Item = usize>) -> Result<Tally, ListError> {
        let (mut arena, mut groups) = (Vec::new(), Vec::<Group>::new());
        let (mut by_key, hasher) = (HashTable::<(u64, usize)>::new(), foldhash::fast::RandomState::default());
        for shelf in shelves {
            self.go_on()?;
            self.job.shelves.read(shelf, |Record { origin, key, values }| {
                let sides = [origin != Origin::Right, origin != Origin::Left];
                if origin != Origin::MatchingPair && key::is_blank(key) {
                    let values = sides.map(|is_own| Cow::Borrowed(if is_own { values } else { &[] }));
                    return self.take(key, Some(FindingKind::BlankKey), sides.map(u64::from), values, 0);
                }
                let hash = hasher.hash_one(key);
                let is_same = |(_, group): &(u64, usize)| arena[groups[*group].key.clone()] == *key;
                let group = match by_key.entry(hash, is_same, |(hash, _)| *hash) {
                    Entry::Occupied(known) => &mut groups[known.get().1],
                    Entry::Vacant(new) => {
                        new.insert((hash, groups.len()));
                        groups.push_mut(Group {
                            key: hold(&mut arena, key),
                            rows: [0; 2],
                            values: [0..0, 0..0],
                            digest: 0,
                        })
                    }
                };
                for side in [0, 1].into_iter().filter(|side| sides[*side]) {
                    group.rows[side] += 1;
                    match values {
                        [] => {}
                        _ if group.values[side].is_empty() => group.values[side] = hold(&mut arena, values),
                        _ => group.digest = group.digest.wrapping_add(digest(side, values)),
                    }
                }
                Ok(())
            })?;
            for Group { key, rows, values, digest: mut sum } in groups.drain(..) {
                let kind = match rows {
                    // A pair that is known to match has no values.
                    [1, 1] if values[0].is_empty() => {
                        self.tally.rows.paired += 1;
                        continue;
                    }
                    [1, 1] => self.judge(&arena[values[0].clone()], &arena[values[1].clone()])?,
                    [1, 0] => Some(FindingKind::LeftOnly),
                    [0, 1] => Some(FindingKind::RightOnly),
                    _ => {
                        let firsts = [0, 1].map(|side| digest(side, &arena[values[side].clone()]));
                        sum = firsts.into_iter().fold(sum, u64::wrapping_add);
                        Some(FindingKind::DuplicateKey)
                    }
                };
                self.take(&arena[key], kind, rows, values.map(|values| arena[values].into()), sum)?;
            }
            arena.clear();
            by_key.clear();
        }
        self.write_lines().map(|()| self.tally)
    }

    fn go_on(&self) -> Result<(), ListError> {
        if self.job.stop.is_cancelled() { Err(DatastoreError::Cancelled.into()) } else { Ok(()) }
    }

    fn judge(&mut self, left: &[u8], right: &[u8]) -> Result<Option<FindingKind>, ListError> {
        let cells = Cell::all(left).zip(Cell::all(right)).skip(self.job.plan.key_count());
        for (index, (observed, expected)) in cells.enumerate() {
            let tester = &mut self.testers[index];
            let tested = match tester.rule.quick(observed, expected) {
                Some(true) => continue,
                Some(false) => Err(Mismatch { outcome: Outcome::Discrepancy, reason: None }),
                None => tester.test(&observed.value(), &expected.value()),
            };
            if tester.time_outs >= MOST_TIME_OUTS {
                return Err(ListError::ScriptHangs(tester.rule.check.name.to_string()));
            } else if tester.rule.check.script.is_some() {
                self.go_on()?;
            }
            self.mismatches.extend(tested.err().map(|mismatch| (index, mismatch)));
        }
        Ok((!self.mismatches.is_empty()).then_some(FindingKind::Differing))
    }

    fn take(
        &mut self,
        key: &[u8],
        kind: Option<FindingKind>,
        rows: [u64; 2],
        values: [Cow<[u8]>; 2],
        digest: u64,
    ) -> Result<(), ListError> {
        let Settling { plan, most_kept, keeps_all, file, .. } = *self.job;
        let item = Item { key: key.into(), kind, rows, values, digest, mismatches: self.mismatches[..].into() };
        let is_finding = item.is_finding(plan);
        self.tally.count(&item, is_finding);
        if (is_finding || keeps_all) && self.tally.last_kept.as_ref().is_none_or(|last| item.order(last).is_lt()) {
            self.tally.kept.push(item.owned());
            self.tally.kept_bytes += item.size();
            if self.tally.kept.len() / 2 >= most_kept || self.tally.kept_bytes / 2 >= self.job.most_bytes() {
                self.tally.cut(self.job);
            }
        }
        if file.is_some() {
            self.lines.push(&item.line(plan));
        }
        self.mismatches.clear();
        if self.lines.are_many() { self.write_lines() } else { Ok(()) }
    }

    fn write_lines(&mut self) -> Result<(), ListError> {
        self.job.file.map_or(Ok(()), |file| file.lock().append(&mut self.lines)).map_err(ListError::ResultsFile)
    }
}

fn hold(arena: &mut Vec<u8>, bytes: &[u8]) -> Range<usize> {
    arena.extend_from_slice(bytes);
    arena.len() - bytes.len()..arena.len()
}

impl Tally {
    fn count(&mut self, item: &Item, is_finding: bool) {
        let rows = &mut self.rows;
        match item.kind {
            Some(FindingKind::LeftOnly) => rows.left_only += 1,
            Some(FindingKind::RightOnly) => rows.right_only += 1,
            Some(FindingKind::DuplicateKey) => rows.duplicate_keys += 1,
            Some(FindingKind::BlankKey) => rows.blank_keys += 1,
            pair => (rows.paired, rows.differing) = (rows.paired + 1, rows.differing + u64::from(pair.is_some())),
        }
        self.findings += u64::from(is_finding);
        let shared = LazyCell::new(|| Arc::new(item.owned()));
        for (rule, mismatch) in item.mismatches.iter() {
            let tally = &mut self.by_rule[*rule];
            match mismatch.outcome {
                Outcome::Error => tally.errors += 1,
                Outcome::Unable => tally.unable += 1,
                _ => tally.discrepancies += 1,
            }
            if mismatch.reason.is_some() && tally.would_come_first(item) {
                tally.undecided = Some(Arc::clone(&shared));
            }
        }
    }

    fn cut(&mut self, job: &Settling) {
        self.kept.sort_by(Item::order);
        // The item that crosses the limit stays, so that no other thread's later items can fill the gap.
        self.kept_bytes = 0;
        let has_room = |item: &&Item| {
            self.kept_bytes += item.size();
            self.kept_bytes < job.most_bytes()
        };
        let most = self.kept.iter().take(job.most_kept).take_while_inclusive(has_room).count();
        if self.kept.len() > most {
            self.kept.truncate(most);
            self.last_kept = self.kept.last().cloned();
        }
    }

    fn merged(mut self, other: Self) -> Self {
        let (rows, more) = (&mut self.rows, other.rows);
        rows.paired += more.paired;
        rows.differing += more.differing;
        rows.left_only += more.left_only;
        rows.right_only += more.right_only;
        rows.duplicate_keys += more.duplicate_keys;
        rows.blank_keys += more.blank_keys;
        self.findings += other.findings;
        self.kept.extend(other.kept);
        for (tally, more) in self.by_rule.iter_mut().zip(other.by_rule) {
            tally.discrepancies += more.discrepancies;
            tally.unable += more.unable;
            tally.errors += more.errors;
            tally.undecided = more.undecided.filter(|item| tally.would_come_first(item)).or(tally.undecided.take());
        }
        self
    }
}

impl RuleTally {
    fn would_come_first(&self, item: &Item) -> bool {
        self.undecided.as_ref().is_none_or(|first| item.order(first).is_lt())
    }
}
