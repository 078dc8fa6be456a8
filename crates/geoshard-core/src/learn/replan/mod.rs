//! Learning a plan that moves little load away from where an older plan puts it.

mod runs;
mod spots;

use std::cmp::Reverse;

use runs::Runs;

use super::cut::{Cutter, Leaf};
use super::{Findings, Observation, RangeOptions, drift, hot, tally};
use crate::Plan;
use crate::metrics::expected_imbalance;
use crate::plan::{Assignment, Ranges};

pub(super) fn learn(
    base: &Plan,
    old: &Plan,
    max_salts: u32,
    options: RangeOptions,
    observations: &[Observation],
    findings: &mut Findings,
) -> Plan {
    let with = |ranges| base.with_assignment(base.resolution(), Assignment::Range(ranges));
    let afresh = |findings: &mut Findings| {
        let ranges = drift::learn(base, max_salts, options, observations, findings);
        // Its notes name partitions, so a plan that has pinned cells keeps its numbers.
        match ranges.pins.is_empty() {
            true => renumber(ranges, base, old, observations),
            false => ranges,
        }
    };
    let kept = old.ranges().filter(|_| old.grid() == base.grid() && old.anchor() == base.anchor());
    let Some(kept) = kept.filter(|kept| kept.finest >= base.resolution()) else {
        findings.notes.push(
            "The old plan has no ranges of this grid and anchor to keep, so most of the load moves. \
             Later changes from this plan will move little."
                .to_owned(),
        );
        return with(afresh(findings));
    };

    let (grid, finest, partitions) = (base.grid(), kept.finest, base.partitions());
    let cells: Vec<_> =
        observations.iter().map(|observed| grid.encode(observed.anchor, finest)).collect();
    let leaves = tally(cells.iter().copied());
    let uniform =
        if max_salts > 1 { hot::uniform_cells(&cells, &leaves, observations) } else { Vec::new() };
    let max_imbalance = options.max_imbalance;
    let cutter = Cutter { uniform: &uniform, grid, finest, partitions, max_salts, max_imbalance };
    let reached = |ranges: &Ranges| expected_imbalance(&cutter.loads(ranges, &leaves));

    let fits = old.partitions() == partitions && (max_salts > 1 || old.keeps_order());
    if fits && reached(kept) <= max_imbalance {
        findings.ranges_per_partition = Some((kept.ranges.len() as u32).div_ceil(partitions));
        findings.notes.push("The old plan still meets the aim, so nothing moves.".to_owned());
        return with(kept.clone());
    }
    let mut ranges = shift(cutter, kept, old.partitions(), &leaves);
    if reached(&ranges) > max_imbalance {
        let fresh = cutter.cut(&leaves, 1);
        if reached(&fresh) <= max_imbalance.max(reached(&ranges) / max_imbalance) {
            findings.notes.push(
                "Moving the old ranges' ends could not meet the aim, so the ranges are cut afresh."
                    .to_owned(),
            );
            ranges = renumber(fresh, base, old, observations);
        }
    }
    findings.ranges_per_partition = Some((ranges.ranges.len() as u32).div_ceil(partitions));
    hot::note(&ranges, &leaves, cutter, observations.len(), findings);
    with(ranges)
}

/// Moves load only out of partitions that have too much, and only into those that have too little.
fn shift(cutter: Cutter<'_>, old: &Ranges, old_partitions: u32, leaves: &[Leaf]) -> Ranges {
    let total: usize = leaves.iter().map(|leaf| leaf.1).sum();
    let (mut pinned, free) = spots::place(cutter, old, leaves, total);
    let spare = cutter.spare(total);
    // A new partition is there to be filled, so then the others come all the way down.
    let slack = if cutter.partitions > old_partitions { 0.0 } else { spare / 2.0 };
    let mut runs = Runs::new(&old.ranges, &free, old_partitions.max(cutter.partitions));
    runs.level(&pinned.loads, slack, spare / 4.0);
    let mut ranges = Ranges {
        finest: old.finest,
        ranges: runs.into_ranges(cutter.partitions),
        pins: Vec::new(),
    };
    pinned.pins.retain(|pin| pin.partitions != ranges.partitions_at(pin.cell.path()));
    ranges.pins = pinned.pins;
    ranges
}

/// Gives each partition the number of the old one that it shares the most records with.
fn renumber(mut ranges: Ranges, base: &Plan, old: &Plan, observations: &[Observation]) -> Ranges {
    let pair = |observed: &Observation| {
        let leaf = base.grid().encode(observed.anchor, ranges.finest);
        let before = observed.route(old).partition();
        (ranges.partitions_at(leaf.path())[0] as usize, before as usize)
    };
    let mut shared = tally(observations.iter().map(pair));
    shared.sort_by_key(|&(_, records)| Reverse(records));
    let count = base.partitions() as usize;
    let (mut numbers, mut is_free) = (vec![None; count], vec![true; count]);
    for ((new, before), _) in shared {
        if numbers[new].is_none() && is_free.get(before) == Some(&true) {
            (numbers[new], is_free[before]) = (Some(before as u32), false);
        }
    }
    let mut unused = (0..).zip(is_free).filter_map(|(number, is_free)| is_free.then_some(number));
    let numbers =
        Vec::from_iter(numbers.into_iter().filter_map(|kept| kept.or_else(|| unused.next())));
    let in_ranges = ranges.ranges.iter_mut().map(|range| &mut range.partition);
    for partition in in_ranges.chain(ranges.pins.iter_mut().flat_map(|pin| &mut pin.partitions)) {
        *partition = numbers[*partition as usize];
    }
    ranges
}
