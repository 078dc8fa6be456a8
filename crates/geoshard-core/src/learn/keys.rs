//! A sample's keys: how many records each has, and where they are.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::HotCell;
use crate::hash::scramble;
use crate::{Cell, Key, LonLat, Route};

const MOST_PATCHES: usize = 4000;

/// Where a key is on a map: its cell, or for any other key one of its records.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Patch {
    /// The key, unless the plan has none.
    pub key: Option<String>,
    /// Its partition.
    pub partition: u32,
    /// The key's share of the sample.
    pub share: Option<f64>,
    /// The finest cell that the key names.
    pub cell: Option<Cell>,
    /// One of its records.
    pub anchor: LonLat,
}

#[derive(Default)]
pub(crate) struct KeyTally {
    /// Each key's count, and its first record.
    keys: HashMap<Key, (u32, u32), foldhash::fast::RandomState>,
    records: Vec<(LonLat, u32)>,
    /// The keys of some records, with their random ranks. Those with the lowest are drawn on the map.
    drawn: Vec<(u64, u32, Key)>,
    highest_rank: Option<u64>,
}

impl KeyTally {
    /// Gives the record's partition.
    pub(crate) fn add(&mut self, route: Route, anchor: LonLat) -> u32 {
        let (index, partition) = (self.records.len() as u32, route.partition());
        let rank = scramble(0, index.into());
        self.records.push((anchor, partition));
        if self.highest_rank.is_none_or(|highest| rank < highest) {
            self.drawn.push((rank, index, route.key().clone()));
        }
        if self.drawn.len() >= 8 * MOST_PATCHES {
            self.highest_rank =
                Some(self.drawn.select_nth_unstable_by_key(4 * MOST_PATCHES, |drawn| drawn.0).1.0);
            self.drawn.truncate(4 * MOST_PATCHES);
        }
        if route.key().is_some() {
            self.keys.entry(route.key().clone()).or_insert((0, index)).0 += 1;
        }
        partition
    }

    pub(crate) fn distinct(&self) -> usize {
        self.keys.len()
    }

    fn share(&self, count: u32) -> f64 {
        f64::from(count) / self.records.len() as f64
    }

    pub(crate) fn hottest(&self, most: usize) -> Vec<HotCell> {
        let mut keys = Vec::from_iter(&self.keys);
        let order = |(_, (count, first)): &(&Key, &(u32, u32))| (Reverse(*count), *first);
        (keys.len() > most).then(|| keys.select_nth_unstable_by_key(most, order));
        keys.truncate(most);
        keys.sort_unstable_by_key(order);
        let hot = |(key, &(count, first)): (&Key, &(u32, u32))| {
            let (anchor, partition) = self.records[first as usize];
            HotCell {
                key: key.to_string(),
                partition,
                share: self.share(count),
                lon: anchor.lon(),
                lat: anchor.lat(),
            }
        };
        keys.into_iter().map(hot).collect()
    }

    /// Those of records drawn at random, so a busy cell is all but sure to be among them.
    pub(crate) fn patches(mut self) -> Vec<Patch> {
        self.drawn.sort_unstable_by_key(|drawn| drawn.0);
        let mut shown = std::collections::HashSet::new();
        let patches = self
            .drawn
            .iter()
            .filter(|(.., key)| key.cell().is_none() || shown.insert(key))
            .map(|(_, index, key)| {
                let (anchor, partition) = self.records[*index as usize];
                let finest = |cell: Cell| {
                    cell.grid().parse_cell(key.as_str().split('#').next()?.rsplit('/').next()?).ok()
                };
                let share = self.keys.get(key).map(|(count, _)| self.share(*count));
                Patch {
                    key: key.is_some().then(|| key.to_string()),
                    partition,
                    share,
                    cell: key.cell().and_then(finest),
                    anchor,
                }
            });
        patches.take(MOST_PATCHES).collect()
    }
}
