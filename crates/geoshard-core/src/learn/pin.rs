//! Placing the cells that are too heavy to share a range with their neighbours.

use std::cmp::Reverse;

use super::cut::{Cutter, Leaf};
use crate::plan::Pin;

/// The pinned cells, and the load that they put on each partition.
pub(super) struct Pinned {
    pub(super) pins: Vec<Pin>,
    pub(super) loads: Vec<f64>,
    /// Partitions that one cell has to itself.
    reserved: Vec<bool>,
}

impl Pinned {
    /// Places each leaf of more than `heavy_above` records, the largest first, on the emptiest partitions.
    pub(super) fn place(
        cutter: Cutter<'_>,
        leaves: &[Leaf],
        total: usize,
        heavy_above: usize,
    ) -> Self {
        let partitions = cutter.partitions as usize;
        let mut pinned = Self {
            pins: Vec::new(),
            loads: vec![0.0; partitions],
            reserved: vec![false; partitions],
        };
        let mut heavy_leaves: Vec<Leaf> = leaves
            .iter()
            .copied()
            .filter(|leaf| leaf.1 > heavy_above || cutter.salts_for_peak(leaf.0) > 1)
            .collect();
        heavy_leaves.sort_by_key(|leaf| Reverse(leaf.1));
        let fair_share = total as f64 / partitions as f64;
        let aim = fair_share * cutter.max_imbalance;
        let mut open: Vec<usize> = (0..partitions).collect();
        for &(cell, count) in &heavy_leaves {
            let count = count as f64;
            open.sort_by(|&a, &b| pinned.loads[a].total_cmp(&pinned.loads[b]));
            // The fewest of the emptiest that take it within a fair share, or else come nearest.
            let overflows = pinned.loads[open[0]] + count > aim && !cutter.uniform.contains(&cell);
            let most_salts = if overflows { cutter.max_salts as usize } else { 1 };
            let fullest = |salts: &usize| {
                (pinned.loads[open[salts - 1]] + count / *salts as f64).max(fair_share)
            };
            let salts = (1..=most_salts.min(open.len()))
                .min_by(|a, b| fullest(a).total_cmp(&fullest(b)))
                .unwrap_or(1)
                .max(cutter.salts_for_peak(cell).min(open.len()));
            let mut chosen = open[..salts].to_vec();
            chosen.sort_unstable();
            let piece = count / salts as f64;
            for &partition in &chosen {
                pinned.loads[partition] += piece;
                // One partition must stay open for the rest of the Earth.
                if piece > fair_share && open.len() > 1 {
                    pinned.reserved[partition] = true;
                    open.retain(|&other| other != partition);
                }
            }
            pinned.pins.push(Pin {
                cell,
                partitions: chosen.iter().map(|&partition| partition as u32).collect(),
            });
        }
        for _ in 0..partitions.min(200) * 4 {
            if pinned.exchange(&heavy_leaves, &open, aim).is_none() {
                break;
            }
        }
        pinned.pins.sort_by_key(|pin| pin.cell);
        pinned
    }

    /// Swaps a cell of the fullest partition, if that is over the aim, for a lighter one elsewhere.
    fn exchange(&mut self, heavy_leaves: &[Leaf], open: &[usize], aim: f64) -> Option<()> {
        let fullest = *open.iter().max_by(|&&a, &&b| self.loads[a].total_cmp(&self.loads[b]))?;
        let unsalted = self.pins.iter().enumerate().filter(|(_, pin)| pin.partitions.len() == 1);
        let owners = unsalted.map(|(index, pin)| (index, pin.partitions[0] as usize));
        let (own, others): (Vec<_>, Vec<_>) = owners.partition(|(_, owner)| *owner == fullest);
        let swaps = own.iter().flat_map(|&(heavy, _)| {
            others.iter().map(move |&(light, owner)| (heavy, light, owner))
        });
        let shift = |heavy: usize, light: usize| {
            heavy_leaves[heavy].1 as f64 - heavy_leaves[light].1 as f64
        };
        let peak = |&(heavy, light, owner): &(usize, usize, usize)| {
            (self.loads[fullest] - shift(heavy, light)).max(self.loads[owner] + shift(heavy, light))
        };
        let best = swaps.min_by(|a, b| peak(a).total_cmp(&peak(b)));
        let (heavy, light, owner) =
            best.filter(|swap| self.loads[fullest] > aim.max(peak(swap)))?;
        self.loads[fullest] -= shift(heavy, light);
        self.loads[owner] += shift(heavy, light);
        self.pins[heavy].partitions = vec![owner as u32];
        self.pins[light].partitions = vec![fullest as u32];
        Some(())
    }

    /// How much of `load` each partition takes, if the emptiest are filled first.
    pub(super) fn room(&self, load: f64) -> Vec<(u32, f64)> {
        let open =
            || (0..).zip(&self.loads).filter(|(partition, _)| !self.reserved[*partition as usize]);
        let level = fill_level(&Vec::from_iter(open().map(|(_, floor)| *floor)), load);
        open()
            .filter(|(_, floor)| **floor < level)
            .map(|(partition, floor)| (partition, level - floor))
            .collect()
    }
}

/// Water-filling: the level that the emptiest partitions reach when `load` is added to these `floors`.
pub(super) fn fill_level(floors: &[f64], load: f64) -> f64 {
    let mut floors = floors.to_vec();
    floors.sort_by(f64::total_cmp);
    let (mut volume, mut level) = (load, f64::INFINITY);
    for (index, floor) in floors.into_iter().enumerate() {
        if floor < level {
            volume += floor;
            level = volume / (index + 1) as f64;
        }
    }
    level
}
