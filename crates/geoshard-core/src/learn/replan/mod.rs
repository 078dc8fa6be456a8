//! Learning a plan that moves little load away from where an older plan puts it.

mod runs;
mod spots;

use std::cmp::Reverse;

use runs::Runs;

use super::cut::Cutter;
use super::located::Located;
use super::trial::Halves;
use super::{Cut, Findings, MOST_ENTRIES, Observation, RangeOptions, choice, graph, hot, tally};
use crate::Plan;
use crate::metrics::Stretches;
use crate::plan::{Assignment, Ranges};

/// A stretch that is this far over the whole, beyond chance, is worth a note.
const UNEVEN_STRETCH: f64 = 1.15;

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
        choice::learn(base, Some(old), max_salts, options, observations, findings)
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
    let sample = Located::new(grid, finest, observations);
    let uniform =
        if max_salts > 1 { hot::uniform_cells(&sample, observations) } else { Vec::new() };
    let max_imbalance = options.max_imbalance;
    let cutter = Cutter {
        uniform: &uniform,
        peaks: &[],
        grid,
        finest,
        partitions,
        max_salts,
        max_imbalance,
    };
    let reached = |ranges: &Ranges| cutter.imbalance(ranges, &sample.leaves);

    let fits = old.partitions() == partitions && (max_salts > 1 || old.keeps_order());
    let ranges = if fits && reached(kept) <= max_imbalance {
        findings.notes.push("The old plan still meets the aim, so nothing moves.".to_owned());
        findings.earlier = Some(kept.clone());
        kept.clone()
    } else {
        // A good old plan hides how load varies, and one range a partition shows it.
        let fresh = cutter.cut(&sample.leaves, 1);
        let shift = Shift {
            cutter,
            old: kept,
            old_partitions: old.partitions(),
            varies: varies(cutter, &sample, &fresh),
        };
        let ranges = shift.choose(&sample, observations, options, findings);
        let is_too_long = ranges.ranges.len() + ranges.pins.len()
            > MOST_ENTRIES.max(kept.ranges.len() + kept.pins.len());
        let is_uneven = reached(&ranges) > max_imbalance
            && reached(&fresh) <= max_imbalance.max(reached(&ranges) / max_imbalance);
        if is_too_long || is_uneven {
            let fault =
                if is_uneven { "could not meet the aim" } else { "would make the plan too long" };
            findings.notes.push(format!(
                "Moving the old ranges' ends {fault}, so the ranges are cut afresh."
            ));
            return with(afresh(findings));
        }
        hot::note(&ranges, &sample.leaves, cutter, observations.len(), findings);
        ranges
    };
    let stretches = Stretches::new(partitions, &sample.partitions(&ranges));
    let is_uneven =
        stretches.worst() > UNEVEN_STRETCH * reached(&ranges) * stretches.worst_by_chance();
    // No cut evens out a single spot's peak.
    if is_uneven && (max_salts > 1 || hot::peaks(&sample, partitions).is_empty()) {
        findings.notes.push(format!(
            "In the worst stretch of the sample the imbalance is {:.2}. A plan that is learned without `from_=` \
             evens out each stretch, but moves most of the load.",
            stretches.worst()
        ));
    }
    findings.ranges_per_partition = Some((ranges.ranges.len() as u32).div_ceil(partitions));
    with(ranges)
}

/// Whether the load on these ranges changes from stretch to stretch by more than the aim allows.
fn varies(cutter: Cutter<'_>, sample: &Located, ranges: &Ranges) -> bool {
    Stretches::new(cutter.partitions, &sample.partitions(ranges)).vary_past(cutter.max_imbalance)
}

/// Moves load only out of partitions that have too much, and only into those that have too little.
struct Shift<'a> {
    cutter: Cutter<'a>,
    old: &'a Ranges,
    old_partitions: u32,
    /// Whether load moves from place to place in time.
    varies: bool,
}

impl Shift<'_> {
    /// Cuts the graph if that does better on the later half of the sample, and else the cell order.
    fn choose(
        &self,
        sample: &Located,
        observations: &[Observation],
        options: RangeOptions,
        findings: &mut Findings,
    ) -> Ranges {
        let (cutter, plain) = (self.cutter, self.in_cell_order(sample));
        findings.cut = Some(Cut::CellOrder);
        if choice::most_pieces(cutter, sample) == 0 {
            return plain;
        }
        let halves = Halves::by_time(cutter, sample, observations);
        let rival = halves.try_out(self.in_cell_order(&halves.learning));
        let reached = |ranges: &Ranges| cutter.imbalance(ranges, &sample.leaves);
        let by_graph = || {
            let trial = halves.try_out(self.in_graph(&halves.learning)?);
            // The plain shift pays no heed to time, so the whole sample can show what half of it may miss.
            let is_better = halves.prefer(&trial, &rival)
                || (trial.is_even() && varies(cutter, sample, &plain));
            let ranges = is_better.then(|| self.in_graph(sample))??;
            cutter.is_as_even(reached(&ranges), reached(&plain)).then_some((ranges, trial))
        };
        let (ranges, trial) = match options.ranges_per_partition.is_none().then(by_graph).flatten()
        {
            Some(chosen) => {
                findings.cut = Some(Cut::Graph);
                chosen
            }
            None => (plain, rival),
        };
        findings.earlier = Some(trial.ranges);
        ranges
    }

    fn in_cell_order(&self, sample: &Located) -> Ranges {
        let (cutter, total) = (self.cutter, sample.records.len());
        let (placed, free) = spots::place(cutter, self.old, &sample.leaves, total);
        let mut runs =
            Runs::new(&self.old.ranges, &free, self.old_partitions.max(cutter.partitions));
        runs.level(&placed.loads, self.slack(total), cutter.spare(total) / 4.0);
        let ranges = runs.into_ranges(cutter.partitions);
        placed.pin(Ranges { finest: self.old.finest, ranges, pins: Vec::new() })
    }

    fn in_graph(&self, sample: &Located) -> Option<Ranges> {
        let total = sample.records.len();
        let (placed, _) = spots::place(self.cutter, self.old, &sample.leaves, total);
        let spots = (&placed.pins[..], &placed.loads[..]);
        let ranges =
            graph::shift(self.cutter, self.old, sample, spots, self.slack(total), self.varies)?;
        Some(placed.pin(ranges))
    }

    /// How far over the level a partition may stay. A new partition is there to be filled, so then the
    /// others come all the way down.
    fn slack(&self, total: usize) -> f64 {
        if self.cutter.partitions > self.old_partitions {
            0.0
        } else {
            self.cutter.spare(total) / 2.0
        }
    }
}

/// Gives each partition the number of the old one that it shares the most records with.
pub(super) fn renumber(
    mut ranges: Ranges,
    base: &Plan,
    old: &Plan,
    observations: &[Observation],
) -> Ranges {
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
