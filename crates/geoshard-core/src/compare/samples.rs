//! Three views of a stream: records drawn evenly, stretches of records in a row, and whole entities.

use std::collections::BTreeMap;

use super::{CompareOptions, Sampled};
use crate::hash::{scramble, sha256_prefix};

/// A stretch gives each partition this many records, within these bounds.
const STRETCH_RECORDS_A_PARTITION: usize = 50;
const STRETCH_RECORDS: std::ops::RangeInclusive<usize> = 200..=20_000;
const RECORDS_IN_STRETCHES: usize = 40_000;
const ENTITIES: usize = 1000;
const RECORDS_AN_ENTITY: usize = 40;

/// Bottom-k sampling: the items with the lowest random ranks so far are a uniform sample.
struct BottomK<T> {
    most: usize,
    kept: Vec<(u64, T)>,
    highest: u64,
}

impl<T> BottomK<T> {
    fn new(most: usize) -> Self {
        Self { most, kept: Vec::new(), highest: u64::MAX }
    }

    fn add(&mut self, rank: u64, item: impl FnOnce() -> T) {
        if rank <= self.highest {
            self.kept.push((rank, item()));
        }
        if self.kept.len() > self.most.saturating_add(self.most / 4) {
            self.highest = self.last_kept_rank();
            self.kept.retain(|(rank, _)| *rank <= self.highest);
        }
    }

    fn last_kept_rank(&self) -> u64 {
        let mut ranks = Vec::from_iter(self.kept.iter().map(|(rank, _)| *rank));
        if ranks.len() <= self.most {
            u64::MAX
        } else {
            *ranks.select_nth_unstable(self.most - 1).1
        }
    }

    /// In the order that they came.
    fn items(&self) -> impl Iterator<Item = &T> {
        let last = self.last_kept_rank();
        self.kept.iter().filter(move |(rank, _)| *rank <= last).map(|(_, item)| item)
    }
}

/// Some values of one field, each with some of its records.
struct Entities {
    field: usize,
    by_rank: BTreeMap<u64, BottomK<Sampled>>,
}

pub(super) struct Samples {
    seed: u64,
    offered: u64,
    even: BottomK<Sampled>,
    stretch_records: usize,
    stretches: BottomK<Vec<Sampled>>,
    /// The stretch that is being read, if its rank may get it into the sample.
    stretch: Vec<Sampled>,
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
            Some(Entities { field, by_rank: BTreeMap::new() })
        });
        Self {
            seed: options.seed,
            offered: 0,
            even: BottomK::new(options.sample_size),
            stretch_records,
            stretches: BottomK::new(RECORDS_IN_STRETCHES / stretch_records),
            stretch: Vec::new(),
            entities,
        }
    }

    pub(super) fn add(&mut self, sampled: Sampled) {
        let (rank, length) = (scramble(self.seed, self.offered), self.stretch_records as u64);
        let stretch_rank = scramble(!self.seed, self.offered / length);
        self.offered += 1;
        if stretch_rank <= self.stretches.highest {
            self.stretch.push(sampled.clone());
            if self.offered.is_multiple_of(length) {
                self.stretches.add(stretch_rank, || std::mem::take(&mut self.stretch));
            }
        }
        for Entities { field, by_rank } in self.entities.iter_mut().flatten() {
            let Some(value) = &sampled.values[*field] else { continue };
            let entity = scramble(self.seed, sha256_prefix(value.as_bytes()));
            if by_rank.len() < ENTITIES
                || by_rank.last_key_value().is_some_and(|(last, _)| entity <= *last)
            {
                by_rank
                    .entry(entity)
                    .or_insert_with(|| BottomK::new(RECORDS_AN_ENTITY))
                    .add(rank, || sampled.clone());
                (by_rank.len() > ENTITIES).then(|| by_rank.pop_last());
            }
        }
        self.even.add(rank, || sampled);
    }

    pub(super) fn offered(&self) -> u64 {
        self.offered
    }

    pub(super) fn even(&self) -> Vec<&Sampled> {
        self.even.items().collect()
    }

    /// Records to learn from, and others to measure on. If the sample is the whole input, both are all of it.
    pub(super) fn halves(&self) -> (Vec<&Sampled>, Vec<&Sampled>) {
        let all = self.even();
        let half = |start| all.iter().copied().skip(start).step_by(2).collect();
        if all.len() as u64 == self.offered { (all.clone(), all) } else { (half(0), half(1)) }
    }

    /// An input that is shorter than a stretch is one.
    pub(super) fn stretches(&self) -> Vec<&[Sampled]> {
        let whole = Vec::from_iter(self.stretches.items().map(Vec::as_slice));
        if whole.is_empty() { vec![&self.stretch] } else { whole }
    }

    pub(super) fn entities(&self) -> [Option<Vec<Vec<&Sampled>>>; 2] {
        self.entities.each_ref().map(|own| {
            Some(own.as_ref()?.by_rank.values().map(|records| records.items().collect()).collect())
        })
    }
}
