//! Heavy spots, which no cut can split. Each stays on its old partition if there is room.

use std::cmp::Reverse;

use crate::learn::FEWEST_TO_BE_HOT;
use crate::learn::cut::{Cutter, Leaf};
use crate::plan::{Pin, Ranges};

/// A spot is heavy past this part of a partition's fair share, since a cut beside it misses by as much.
const HEAVY: f64 = 1.0 / 32.0;

pub(super) struct Placed {
    pub(super) pins: Vec<Pin>,
    /// What they put on each partition.
    pub(super) loads: Vec<f64>,
}

/// Also gives the leaves that are left.
pub(super) fn place(
    cutter: Cutter<'_>,
    old: &Ranges,
    leaves: &[Leaf],
    total: usize,
) -> (Placed, Vec<Leaf>) {
    let count = cutter.partitions as usize;
    let fair_share = total as f64 / count as f64;
    let aim = fair_share * (1.0 + (cutter.max_imbalance - 1.0) / 2.0);
    let was_pinned = |leaf: &Leaf| old.pins.binary_search_by_key(&leaf.0, |pin| pin.cell).is_ok();
    let (mut heavy, free): (Vec<Leaf>, Vec<Leaf>) = leaves.iter().partition(|leaf| {
        leaf.1 >= FEWEST_TO_BE_HOT && (leaf.1 as f64 > HEAVY * fair_share || was_pinned(leaf))
    });
    heavy.sort_by_key(|leaf| Reverse(leaf.1));

    let mut placed = Placed { pins: Vec::new(), loads: vec![0.0; count] };
    let mut unplaced = Vec::new();
    for (cell, load) in heavy.into_iter().map(|(cell, load)| (cell, load as f64)) {
        let most_salts = if cutter.uniform.contains(&cell) { 1 } else { cutter.max_salts as usize };
        let owners = old.partitions_at(cell.path());
        let piece = load / owners.len() as f64;
        let has_room = |&owner: &u32| {
            let is_alone = |there: f64| there == 0.0 && owners.len() >= most_salts;
            placed
                .loads
                .get(owner as usize)
                .is_some_and(|&there| there + piece <= aim || is_alone(there))
        };
        match owners.len() <= most_salts && owners.iter().all(has_room) {
            true => placed.add(Pin { cell, partitions: owners.to_vec() }, load),
            false => unplaced.push((cell, load, most_salts)),
        }
    }

    // A spot displaces the least where there is the least of anything.
    let mut around = vec![0.0; count];
    for (cell, load) in &free {
        if let Some(there) = around.get_mut(old.partitions_at(cell.path())[0] as usize) {
            *there += *load as f64;
        }
    }
    for (cell, load, most_salts) in unplaced {
        let salts = match load > aim {
            true => ((load / fair_share).ceil() as usize).min(most_salts).min(count),
            false => 1,
        };
        let cost = |&partition: &u32| {
            let spots = placed.loads[partition as usize] + load / salts as f64;
            (spots.max(aim), spots + around[partition as usize])
        };
        let mut partitions = Vec::from_iter(0..cutter.partitions);
        partitions
            .sort_by(|a, b| cost(a).0.total_cmp(&cost(b).0).then(cost(a).1.total_cmp(&cost(b).1)));
        partitions.truncate(salts);
        partitions.sort_unstable();
        placed.add(Pin { cell, partitions }, load);
    }
    placed.pins.sort_by_key(|pin| pin.cell);
    (placed, free)
}

impl Placed {
    /// Adds to `ranges` the pins of the spots that they would put elsewhere.
    pub(super) fn pin(mut self, ranges: Ranges) -> Ranges {
        self.pins.retain(|pin| pin.partitions != ranges.partitions_at(pin.cell.path()));
        Ranges { pins: self.pins, ..ranges }
    }

    fn add(&mut self, pin: Pin, load: f64) {
        for &partition in &pin.partitions {
            self.loads[partition as usize] += load / pin.partitions.len() as f64;
        }
        self.pins.push(pin);
    }
}
