//! A sample as cells of the finest resolution, in the grid's order and in the stream's.

use super::Observation;
use super::cut::Leaf;
use crate::hash::scramble;
use crate::plan::Ranges;
use crate::{Cell, Grid};

pub(super) struct Located {
    /// In the grid's order.
    pub(super) leaves: Vec<Leaf>,
    /// The leaf of each record, in the stream's order.
    pub(super) records: Vec<u32>,
}

impl Located {
    pub(super) fn new(grid: Grid, finest: u8, observations: &[Observation]) -> Self {
        let path = |observed: &Observation| grid.encode(observed.anchor, finest).path();
        let mut paths: Vec<(u64, u32)> = observations.iter().map(path).zip(0..).collect();
        paths.sort_unstable_by_key(|(path, _)| *path);
        let mut located = Self { leaves: Vec::new(), records: vec![0; paths.len()] };
        for (leaf, run) in (0..).zip(paths.chunk_by(|a, b| a.0 == b.0)) {
            located.leaves.push((Cell::new(grid, run[0].0, finest), run.len()));
            run.iter().for_each(|&(_, record)| located.records[record as usize] = leaf);
        }
        located
    }

    /// The records whose positions in the stream are `wanted`.
    pub(super) fn only(&self, wanted: impl Fn(usize) -> bool) -> Self {
        let records =
            || (0..self.records.len()).filter(|&at| wanted(at)).map(|at| self.records[at] as usize);
        let mut counts = vec![0; self.leaves.len()];
        records().for_each(|leaf| counts[leaf] += 1);
        let mut leaves = Vec::new();
        let renumbered = Vec::from_iter(self.leaves.iter().zip(counts).map(|(leaf, count)| {
            let number = leaves.len() as u32;
            leaves.extend((count > 0).then_some((leaf.0, count)));
            number
        }));
        Self { leaves, records: records().map(|leaf| renumbered[leaf]).collect() }
    }

    /// The partition of each record, in the stream's order. Salts are drawn at random.
    pub(super) fn partitions(&self, ranges: &Ranges) -> Vec<u32> {
        const SALTED: u32 = u32::MAX;
        let owners = |leaf: &Leaf| ranges.partitions_at(leaf.0.path());
        let of_leaves = Vec::from_iter(self.leaves.iter().map(|leaf| match owners(leaf) {
            &[only] => only,
            _ => SALTED,
        }));
        let of_record = |(record, &leaf): (u64, &u32)| match of_leaves[leaf as usize] {
            SALTED => {
                let owners = owners(&self.leaves[leaf as usize]);
                owners[(scramble(0, record) % owners.len() as u64) as usize]
            }
            only => only,
        };
        (0..).zip(&self.records).map(of_record).collect()
    }
}
