//! Cutting the grid's cell order into ranges of equal load.

use super::pin::Pinned;
use super::{FEWEST_TO_BE_HOT, MOST_ENTRIES};
use crate::metrics::{chance_excess, expected_imbalance};
use crate::plan::{Range, Ranges};
use crate::{Cell, Grid};

/// What a salt of a passing peak may add to its partition, as a part of a fair share.
const PEAK_A_SALT: f64 = 0.25;

/// A cell of the finest resolution and its count of records.
pub(super) type Leaf = (Cell, usize);

#[derive(Clone, Copy)]
pub(super) struct Cutter<'a> {
    /// Hot cells whose records are mostly one and the same, so that no salt can spread them.
    pub(super) uniform: &'a [Cell],
    /// Cells that are hot only for a time, each with its share of its busiest stretch.
    pub(super) peaks: &'a [(Cell, f64)],
    pub(super) grid: Grid,
    pub(super) finest: u8,
    pub(super) partitions: u32,
    pub(super) max_salts: u32,
    pub(super) max_imbalance: f64,
}

impl Cutter<'_> {
    /// The salts that spread a cell's busiest stretch thinly enough. It is 1 for a cell that has no such peak.
    pub(super) fn salts_for_peak(self, cell: Cell) -> usize {
        let peak = self.peaks.iter().find(|(own, _)| *own == cell && !self.uniform.contains(own));
        peak.map_or(1, |(_, share)| {
            (share * f64::from(self.partitions) / PEAK_A_SALT).ceil() as usize
        })
        .min(self.max_salts as usize)
    }

    /// Ranges for `leaves`, which are in order, with about `per_partition` for each partition.
    pub(super) fn cut(self, leaves: &[Leaf], per_partition: u32) -> Ranges {
        // Heavy leaves can make every run of neighbours uneven. Then ever smaller ones are placed by
        // themselves, until the aim is met or that stops helping.
        let total: usize = leaves.iter().map(|leaf| leaf.1).sum();
        let mut best: Option<(f64, Ranges)> = None;
        for halvings in 0..7 {
            let heavy_above =
                ((total / self.partitions as usize) >> halvings).max(FEWEST_TO_BE_HOT - 1);
            let pinned = Pinned::place(self, leaves, total, heavy_above);
            let unavoidable = pinned.loads.iter().copied().fold(0.0, f64::max)
                * f64::from(self.partitions)
                / total as f64;
            let ranges = self.fill(leaves, total, pinned, per_partition);
            if best.is_some() && ranges.ranges.len() + ranges.pins.len() > MOST_ENTRIES {
                break;
            }
            let reached = self.imbalance(&ranges, leaves);
            if best.as_ref().is_none_or(|(before, _)| reached < *before) {
                best = Some((reached, ranges));
            }
            if reached <= self.max_imbalance.max(unavoidable * (1.0 + 1e-9))
                || heavy_above < FEWEST_TO_BE_HOT
            {
                break;
            }
        }
        best.expect("the loop runs at least once").1
    }

    /// The records that each partition gets, with salts taken as even.
    pub(super) fn loads(self, ranges: &Ranges, leaves: &[Leaf]) -> Vec<f64> {
        let mut loads = vec![0.0; self.partitions as usize];
        for (cell, count) in leaves {
            let partitions = ranges.partitions_at(cell.path());
            for &partition in partitions {
                loads[partition as usize] += *count as f64 / partitions.len() as f64;
            }
        }
        loads
    }

    pub(super) fn imbalance(self, ranges: &Ranges, leaves: &[Leaf]) -> f64 {
        expected_imbalance(&self.loads(ranges, leaves))
    }

    /// Whether an imbalance meets the aim, or comes as near to it as a `rival` does.
    pub(super) fn is_as_even(self, imbalance: f64, rival: f64) -> bool {
        imbalance <= self.max_imbalance.max(rival * (1.0 + 1e-9))
    }

    /// The part of the aim that sampling error, in this sample and in a like one to come, leaves over.
    pub(super) fn spare(self, total: usize) -> f64 {
        let aim = self.max_imbalance - 1.0;
        (aim - 2f64.sqrt() * chance_excess(total as u64, self.partitions)).max(aim / 4.0).min(0.5)
    }

    /// Assigns the leaves that are not pinned to the partitions, in turn, so as to level them.
    fn fill(self, leaves: &[Leaf], total: usize, pinned: Pinned, per_partition: u32) -> Ranges {
        let is_pinned =
            |cell: Cell| pinned.pins.binary_search_by_key(&cell, |pin| pin.cell).is_ok();
        let mut free: Vec<Leaf> =
            leaves.iter().copied().filter(|leaf| !is_pinned(leaf.0)).collect();
        let free_load = free.iter().map(|leaf| leaf.1).sum::<usize>() as f64;
        let mut room = pinned.room(free_load.max(1e-3));
        if free.is_empty() {
            // The sample says nothing of the rest of the Earth, so that is shared out by area.
            free = self.grid.roots().flat_map(Cell::children).map(|cell| (cell, 1)).collect();
            room.iter_mut().for_each(|(_, room)| *room *= free.len() as f64 / 1e-3);
        }
        let mut before = vec![0.0];
        before.extend(free.iter().scan(0.0, |sum, leaf| {
            *sum += leaf.1 as f64;
            Some(*sum)
        }));

        // A cut may move this far to find a coarse cell's edge.
        let tolerance = self.spare(total) / 2.0 * before[free.len()]
            / (room.len() as f64 * f64::from(per_partition));

        let mut ranges: Vec<Range> = Vec::new();
        let (mut start, mut assigned) = (0, 0.0);
        for &(partition, room) in room.iter().cycle().take(room.len() * per_partition as usize) {
            assigned += room / f64::from(per_partition);
            let end = best_cut(&free, &before, assigned, tolerance).max(start);
            if end > start && ranges.last().is_none_or(|last| last.partition != partition) {
                ranges.push(Range { from: self.range_start(&free, start), partition });
            }
            start = end;
        }
        Ranges { finest: self.finest, ranges, pins: pinned.pins }
    }

    fn range_start(self, leaves: &[Leaf], index: usize) -> Cell {
        match index {
            0 => Cell::new(self.grid, 0, *self.grid.resolutions().start()),
            _ => edge_before(leaves, index),
        }
    }
}

/// The coarsest cell that starts between a leaf and the one before it.
pub(super) fn edge_before(leaves: &[Leaf], index: usize) -> Cell {
    leaves[index].0.ancestor_without(leaves[index - 1].0.path())
}

/// The index of the first leaf after a cut that has about `load` before it.
///
/// The edge of a coarse cell adds less boundary between partitions than a ragged line through it.
pub(super) fn best_cut(leaves: &[Leaf], before: &[f64], load: f64, tolerance: f64) -> usize {
    let miss = |index: usize| (before[index] - load).abs();
    let above = before.partition_point(|&sum| sum < load).clamp(1, leaves.len());
    let nearest = if miss(above - 1) < miss(above) { above - 1 } else { above };
    let first = before.partition_point(|&sum| sum < load - tolerance).max(1);
    let end = before.partition_point(|&sum| sum <= load + tolerance).min(leaves.len());
    if nearest == leaves.len() {
        return nearest;
    }
    let coarseness = |index: usize| edge_before(leaves, index).resolution();
    (first..end)
        .min_by(|&a, &b| coarseness(a).cmp(&coarseness(b)).then(miss(a).total_cmp(&miss(b))))
        .unwrap_or(nearest)
}
