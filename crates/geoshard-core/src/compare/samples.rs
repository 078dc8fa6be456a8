//! Three views of a stream: records drawn evenly, stretches of records in a row, and whole entities.

use std::collections::BTreeMap;

use super::{CompareOptions, Seen};
use crate::hash::{scramble, sha256_prefix};

/// A stretch gives each partition this many records, within these bounds.
const STRETCH_RECORDS_A_PARTITION: usize = 50;
const STRETCH_RECORDS: std::ops::RangeInclusive<usize> = 200..=20_000;
const RECORDS_IN_STRETCHES: usize = 40_000;
const ENTITIES: usize = 1000;
const RECORDS_AN_ENTITY: usize = 40;

/// The items with the lowest lots so far, which are an even sample.
struct Lowest<T> {
    most: usize,
    kept: Vec<(u64, T)>,
    highest: u64,
}

impl<T> Lowest<T> {
    fn new(most: usize) -> Self {
        Self { most, kept: Vec::new(), highest: u64::MAX }
    }

    fn add(&mut self, lot: u64, item: impl FnOnce() -> T) {
        if lot <= self.highest {
            self.kept.push((lot, item()));
        }
        if self.kept.len() > self.most.saturating_add(self.most / 4) {
            self.highest = self.last_lot();
            self.kept.retain(|(lot, _)| *lot <= self.highest);
        }
    }

    fn last_lot(&self) -> u64 {
        let mut lots = Vec::from_iter(self.kept.iter().map(|(lot, _)| *lot));
        if lots.len() <= self.most { u64::MAX } else { *lots.select_nth_unstable(self.most - 1).1 }
    }

    /// In the order that they came.
    fn items(&self) -> impl Iterator<Item = &T> {
        let last = self.last_lot();
        self.kept.iter().filter(move |(lot, _)| *lot <= last).map(|(_, item)| item)
    }
}

/// Some values of one field, each with some of its records.
struct Entities {
    field: usize,
    by_lot: BTreeMap<u64, Lowest<Seen>>,
}

pub(super) struct Samples {
    seed: u64,
    seen: u64,
    even: Lowest<Seen>,
    stretch_records: usize,
    stretches: Lowest<Vec<Seen>>,
    /// The stretch that is being read, if it has a lot that may win.
    stretch: Vec<Seen>,
    /// By the field to order by, and the one to group by.
    entities: [Option<Entities>; 2],
}

impl Samples {
    pub(super) fn new(options: &CompareOptions, fields: &[String], partitions: u32) -> Self {
        let (least, most) = STRETCH_RECORDS.into_inner();
        let stretch_records =
            (STRETCH_RECORDS_A_PARTITION * partitions as usize).clamp(least, most);
        let entities = [&options.order_by, &options.group_by].map(|name| {
            let field = fields.iter().position(|field| Some(field) == name.as_ref())?;
            Some(Entities { field, by_lot: BTreeMap::new() })
        });
        Self {
            seed: options.seed,
            seen: 0,
            even: Lowest::new(options.sample_size),
            stretch_records,
            stretches: Lowest::new(RECORDS_IN_STRETCHES / stretch_records),
            stretch: Vec::new(),
            entities,
        }
    }

    pub(super) fn add(&mut self, seen: Seen) {
        let (lot, length) = (scramble(self.seed, self.seen), self.stretch_records as u64);
        let stretch_lot = scramble(!self.seed, self.seen / length);
        self.seen += 1;
        if stretch_lot <= self.stretches.highest {
            self.stretch.push(seen.clone());
            if self.seen.is_multiple_of(length) {
                self.stretches.add(stretch_lot, || std::mem::take(&mut self.stretch));
            }
        }
        for Entities { field, by_lot } in self.entities.iter_mut().flatten() {
            let Some(value) = &seen.values[*field] else { continue };
            let entity = scramble(self.seed, sha256_prefix(value.as_bytes()));
            if by_lot.len() < ENTITIES
                || by_lot.last_key_value().is_some_and(|(last, _)| entity <= *last)
            {
                by_lot
                    .entry(entity)
                    .or_insert_with(|| Lowest::new(RECORDS_AN_ENTITY))
                    .add(lot, || seen.clone());
                (by_lot.len() > ENTITIES).then(|| by_lot.pop_last());
            }
        }
        self.even.add(lot, || seen);
    }

    pub(super) fn seen(&self) -> u64 {
        self.seen
    }

    pub(super) fn even(&self) -> Vec<&Seen> {
        self.even.items().collect()
    }

    /// Records to learn from, and others to measure on. If the sample is the whole input, both are all of it.
    pub(super) fn halves(&self) -> (Vec<&Seen>, Vec<&Seen>) {
        let all = self.even();
        let half = |start| all.iter().copied().skip(start).step_by(2).collect();
        if all.len() as u64 == self.seen { (all.clone(), all) } else { (half(0), half(1)) }
    }

    /// An input that is shorter than a stretch is one.
    pub(super) fn stretches(&self) -> Vec<&[Seen]> {
        let whole = Vec::from_iter(self.stretches.items().map(Vec::as_slice));
        if whole.is_empty() { vec![&self.stretch] } else { whole }
    }

    pub(super) fn entities(&self) -> [Option<Vec<Vec<&Seen>>>; 2] {
        self.entities.each_ref().map(|own| {
            Some(own.as_ref()?.by_lot.values().map(|records| records.items().collect()).collect())
        })
    }
}
