//! Which partitions must hear of a change to a row. `docs/changes.md` has the rule, and why it is safe.

use geoshard_core::ChangeKind;

use crate::row_memory::RowMemory;

/// In place of the partition that holds a row.
const ANYWHERE: u32 = u32::MAX;

/// What an envelope says of the row that it changes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RowChange {
    /// A tombstone has none, and nor has a rejected message that could not be told for a change.
    pub(crate) kind: Option<ChangeKind>,
    /// The partition of the row's old position, if the event has that.
    pub(crate) before: Option<u32>,
    pub(crate) is_placed: bool,
    /// It is a dead letter, so only its retractions are sent.
    pub(crate) is_rejected: bool,
}

/// The partition that holds each row, as far as this producer has sent it there.
#[derive(Default)]
pub(super) struct Holders {
    pub(super) rows: RowMemory<u32>,
    /// Whether the topic is one of changes.
    has_met_change: bool,
}

impl RowChange {
    /// Whether the event itself takes the row out of any partition that gets it.
    pub(super) fn removes_row(self) -> bool {
        !self.is_rejected
            && matches!(self.kind, None | Some(ChangeKind::Delete | ChangeKind::Truncate))
    }
}

impl Holders {
    /// The row's next change is retracted from every other partition.
    pub(super) fn lose_track_of(&mut self, key: &[u8]) {
        self.rows.set(key, ANYWHERE);
    }

    /// The partition that takes the event, and the others that get a retraction. `routed` is its route's, of
    /// `count`. Halo copies may have put the row anywhere.
    pub(super) fn route(
        &mut self,
        change: RowChange,
        key: Option<&[u8]>,
        (routed, count): (u32, u32),
        has_halo: bool,
    ) -> (u32, Vec<u32>) {
        self.has_met_change |= change.kind.is_some();
        if change.is_rejected && !self.has_met_change {
            return (routed, Vec::new());
        }
        let mut known = key.and_then(|key| self.rows.get(key));
        let is_anywhere = known.take_if(|own| *own == ANYWHERE).is_some();
        let mut holders = Vec::from_iter(
            known.into_iter().chain(change.before.filter(|own| Some(*own) != known)),
        );
        // A row's own partition must follow from its event alone, or a replay could leave it in two.
        let follows_row = !change.is_placed && change.removes_row();
        let home = holders.first().copied().filter(|_| follows_row).unwrap_or(routed);
        let is_new = match (change.kind, key) {
            (Some(ChangeKind::Create), _) | (Some(ChangeKind::Snapshot), None) => true,
            // The events before a tombstone need not have been changes, and then none was noted.
            (None, _) if !change.is_rejected => false,
            (_, key) => key.is_some() && self.rows.is_complete,
        };
        let is_unknown = if holders.is_empty() { !is_new } else { has_halo };
        if is_unknown || is_anywhere || change.kind == Some(ChangeKind::Truncate) {
            holders = (0..count).collect();
        }
        holders.retain(|&partition| partition != home || change.is_rejected);
        match key {
            Some(key) if change.kind.is_none() || change.is_rejected => self.rows.remove(key),
            Some(key) => self.rows.set(key, home),
            None => {}
        }
        (home, holders)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// Rows move, lose their position and are deleted. The relay is killed and replays, with or without old values.
    #[test]
    fn each_row_ends_in_one_partition_with_its_last_value() {
        let mut random = fastrand::Rng::with_seed(5);
        let (mut retractions, mut events) = (0, 0);
        for _ in 0..2000 {
            let (has_before, mut table, mut log) = (random.bool(), BTreeMap::new(), Vec::new());
            for version in 0..30 {
                let (key, place) =
                    (random.u8(..4), Some(random.u32(..5)).filter(|place| *place < 4));
                let kind = match (table.contains_key(&key), random.u8(..5)) {
                    (_, 0) => ChangeKind::Snapshot,
                    (false, _) => ChangeKind::Create,
                    (true, 1) => ChangeKind::Delete,
                    (true, _) => ChangeKind::Update,
                };
                let old = match kind {
                    ChangeKind::Delete => table.remove(&key),
                    _ => table.insert(key, (place, version)),
                };
                let before = old
                    .and_then(|(place, _)| place)
                    .filter(|_| has_before && kind != ChangeKind::Snapshot);
                let place = if kind == ChangeKind::Delete { before } else { place };
                let change = RowChange {
                    kind: Some(kind),
                    before,
                    is_placed: place.is_some(),
                    is_rejected: false,
                };
                log.push((key, change, place.unwrap_or(key.into()), version));
            }
            let (mut holders, mut held, mut next) = (Holders::default(), BTreeMap::new(), 0);
            holders.rows.is_complete = true;
            while let Some(&(key, change, routed, version)) = log.get(next) {
                let (home, others) = holders.route(change, Some(&[key]), (routed, 4), false);
                (retractions, events) = (retractions + others.len(), events + 1);
                others.into_iter().for_each(|partition| _ = held.remove(&(key, partition)));
                match change.removes_row() {
                    true => held.remove(&(key, home)),
                    false => held.insert((key, home), version),
                };
                next += 1;
                if random.u8(..15) == 0 {
                    (holders, next) = (Holders::default(), next.saturating_sub(random.usize(..6)));
                }
            }
            let found = Vec::from_iter(held.into_iter().map(|((key, _), version)| (key, version)));
            assert_eq!(
                found,
                Vec::from_iter(table.into_iter().map(|(key, (_, version))| (key, version)))
            );
        }
        assert!(retractions < events, "most go to one partition or none");
    }
}
