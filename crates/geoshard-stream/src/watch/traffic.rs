//! The recent events of each partition and each busy key, in bounded memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use geoshard_core::{Grid, LonLat};

use super::BusyCell;
use crate::wire::{Header, Wire};

/// The window moves in this many steps.
const SLOTS: u128 = 10;
/// A slow topic's window reaches back until it has this many, or it could never show skew.
const FEWEST_EVENTS: u64 = 10_000;
/// A slot keeps up to twice as many keys. A count is then low by at most one event in this many.
const KEPT_KEYS: usize = 1024;
const LONGEST_KEY: usize = 200;
const HOTTEST_LISTED: usize = 10;

pub(super) struct Traffic {
    slot_ms: u128,
    partitions: u32,
    slots: BTreeMap<u128, Slot>,
}

#[derive(Default)]
struct Slot {
    events: u64,
    halo_copies: u64,
    loads: BTreeMap<u32, u64>,
    keys: HashMap<Vec<u8>, Counted>,
}

#[derive(Clone, Copy)]
struct Counted {
    events: u64,
    partition: u32,
    grid: Option<Grid>,
}

impl Traffic {
    pub(super) fn new(window: Duration, partitions: u32) -> Self {
        Self { slot_ms: (window.as_millis() / SLOTS).max(1), partitions, slots: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, time: SystemTime, partition: u32, wire: &Wire<'_>) {
        let number = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() / self.slot_ms;
        let slot = self.slots.entry(number).or_default();
        if wire.is_halo() {
            return slot.halo_copies += 1;
        }
        slot.events += 1;
        *slot.loads.entry(partition).or_default() += 1;
        let Some(key) = wire.key.map(|key| &key[..key.len().min(LONGEST_KEY)]) else { return };
        if let Some(counted) = slot.keys.get_mut(key) {
            return counted.events += 1;
        }
        let grid = wire.text(Header::Scheme).and_then(|scheme| scheme.parse().ok());
        slot.keys.insert(key.to_vec(), Counted { events: 1, partition, grid });
        if slot.keys.len() >= 2 * KEPT_KEYS {
            slot.thin_out();
        }
    }

    pub(super) fn forget_old(&mut self) {
        let newest = self.slots.last_key_value().map_or(0, |(number, _)| *number);
        let mut events: u64 = self.slots.values().map(|slot| slot.events).sum();
        while let Some(oldest) = self.slots.first_entry()
            && oldest.key() + SLOTS < newest
            && events - oldest.get().events >= FEWEST_EVENTS
        {
            events -= oldest.remove().events;
        }
    }

    pub(super) fn halo_copies(&self) -> u64 {
        self.slots.values().map(|slot| slot.halo_copies).sum()
    }

    pub(super) fn loads(&self) -> Vec<u64> {
        let mut loads = vec![0; self.partitions as usize];
        for (&partition, events) in self.slots.values().flat_map(|slot| &slot.loads) {
            loads[partition as usize] += events;
        }
        loads
    }

    pub(super) fn hottest(&self, events: u64, rate: f64) -> Vec<BusyCell> {
        let mut all: HashMap<&[u8], Counted> = HashMap::new();
        for (key, counted) in self.slots.values().flat_map(|slot| &slot.keys) {
            all.entry(key).or_insert(Counted { events: 0, ..*counted }).events += counted.events;
        }
        let mut all = Vec::from_iter(all);
        all.sort_unstable_by_key(|(key, counted)| (Reverse(counted.events), *key));
        let busy = |(key, counted): (&[u8], Counted)| {
            let (key, share) =
                (String::from_utf8_lossy(key).into_owned(), counted.events as f64 / events as f64);
            let middle = counted.grid.and_then(|grid| middle_of(grid, &key));
            let (lon, lat) = middle.map(|middle| (middle.lon(), middle.lat())).unzip();
            BusyCell { key, partition: counted.partition, share, rate: share * rate, lon, lat }
        };
        all.into_iter().take(HOTTEST_LISTED).map(busy).collect()
    }
}

impl Slot {
    /// Misra and Gries's summary: every count drops by the median, and those that reach zero go.
    fn thin_out(&mut self) {
        let mut counts = Vec::from_iter(self.keys.values().map(|counted| counted.events));
        let median = *counts.select_nth_unstable(KEPT_KEYS).1;
        self.keys.retain(|_, counted| {
            counted.events = counted.events.saturating_sub(median);
            counted.events > 0
        });
    }
}

/// Of the finest cell that the key names.
fn middle_of(grid: Grid, key: &str) -> Option<LonLat> {
    Some(grid.parse_cell(key.split('#').next()?.rsplit('/').next()?).ok()?.center())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(traffic: &mut Traffic, second: u64, partition: u32, key: &str) {
        let wire = Wire { key: Some(key.as_bytes()), ..Wire::default() };
        traffic.add(UNIX_EPOCH + Duration::from_secs(second), partition, &wire);
    }

    #[test]
    fn a_hot_key_is_found_among_any_number_of_others_in_bounded_memory() {
        let mut traffic = Traffic::new(Duration::from_secs(60), 1);
        for number in 0..300_000 {
            add(
                &mut traffic,
                0,
                0,
                &if number % 100 == 0 { "hot".into() } else { number.to_string() },
            );
        }
        assert!(traffic.slots[&0].keys.len() < 2 * KEPT_KEYS);
        let hottest = &traffic.hottest(300_000, 0.0)[0];
        assert!(hottest.key == "hot" && (0.009..=0.01).contains(&hottest.share));
    }

    #[test]
    fn old_traffic_is_forgotten_only_once_there_is_enough_new() {
        let mut traffic = Traffic::new(Duration::from_secs(60), 2);
        (0..50_000).for_each(|_| add(&mut traffic, 0, 0, "old"));
        for (events, expected) in [(9_999, [50_000, 9_999]), (1, [0, 10_000])] {
            (0..events).for_each(|_| add(&mut traffic, 100, 1, "new"));
            traffic.forget_old();
            assert_eq!(traffic.loads(), expected);
        }
    }
}
