//! Choosing how to cut: the graph of neighbours or the plain cell order, and into how many pieces.
//!
//! Each way is tried on the earlier half of the sample, and judged on the later half. More pieces even
//! out changes in time, since each partition then has a part of many places, but they part more neighbours.

use super::cut::Cutter;
use super::graph::GraphCut;
use super::located::Located;
use super::options::MOST_RANGES_PER_PARTITION;
use super::replan::renumber;
use super::trial::{Halves, Trial};
use super::{Cut, Findings, MOST_ENTRIES, Observation, RangeOptions, hot};
use crate::Plan;
use crate::metrics::Stretches;
use crate::plan::Ranges;

/// A piece needs this many records of the earlier half for its cuts to mean anything.
const FEWEST_IN_A_PIECE: usize = 4;

/// The trials of one way to cut, with 1, 2, 4 and more pieces a partition. The last is the one to take.
struct Trials {
    all: Vec<Trial>,
    /// Whether the halves differ, and more pieces do nothing for it.
    is_futile: bool,
}

/// With an `old` plan, partitions are numbered so that less moves.
pub(super) fn learn(
    base: &Plan,
    old: Option<&Plan>,
    max_salts: u32,
    options: RangeOptions,
    observations: &[Observation],
    findings: &mut Findings,
) -> Ranges {
    let (grid, partitions) = (base.grid(), base.partitions());
    let finest = grid.metre_resolution().max(base.resolution());
    let sample = Located::new(grid, finest, observations);
    let uniform =
        if max_salts > 1 { hot::uniform_cells(&sample, observations) } else { Vec::new() };
    let max_imbalance = options.max_imbalance;
    let peaks = hot::peaks(&sample, partitions);
    let cutter = Cutter {
        uniform: &uniform,
        peaks: &peaks,
        grid,
        finest,
        partitions,
        max_salts,
        max_imbalance,
    };

    let (ranges, cut, pieces) = match (most_pieces(cutter, &sample), options.ranges_per_partition) {
        (0, fixed) => {
            let pieces = fixed.unwrap_or(1);
            (cutter.cut(&sample.leaves, pieces), Cut::CellOrder, pieces)
        }
        (_, Some(fixed)) => {
            let earlier = sample.only(|record| record < observations.len() / 2);
            findings.earlier = Some(cutter.cut(&earlier.leaves, fixed));
            (cutter.cut(&sample.leaves, fixed), Cut::CellOrder, fixed)
        }
        (most, None) => choose(cutter, &sample, observations, most, findings),
    };
    findings.ranges_per_partition = Some(match cut {
        Cut::CellOrder => pieces,
        Cut::Graph => (ranges.ranges.len() as u32).div_ceil(partitions),
    });
    (findings.cut, findings.pieces_per_partition) = (Some(cut), Some(pieces));
    let ranges = match old {
        Some(old) => renumber(ranges, base, old, observations),
        None => ranges,
    };
    hot::note(&ranges, &sample.leaves, cutter, observations.len(), findings);
    ranges
}

/// The most pieces that a partition can have. It is 0 if the sample is too small to hold half of it out.
pub(super) fn most_pieces(cutter: Cutter<'_>, sample: &Located) -> u32 {
    let in_all = (sample.records.len() / 2 / FEWEST_IN_A_PIECE).min(MOST_ENTRIES);
    (in_all as u32 / cutter.partitions).min(MOST_RANGES_PER_PARTITION)
}

/// The ranges for the whole sample, how they were cut, and the pieces that each partition has.
fn choose(
    cutter: Cutter<'_>,
    sample: &Located,
    observations: &[Observation],
    most: u32,
    findings: &mut Findings,
) -> (Ranges, Cut, u32) {
    let halves = Halves::by_time(cutter, sample, observations);
    let plain = Trials::plain(cutter, &halves, most);
    let lies_elsewhere = plain.is_futile;
    let (mut plain_pieces, plain_trial) = plain.take();
    let mut plain_ranges = cutter.cut(&sample.leaves, plain_pieces);

    let better = if lies_elsewhere {
        // The later half can judge nothing. Either the input is sorted by place, or a new place has joined the
        // others, and then every stretch of the whole sample counts.
        let is_by_time = Stretches::new(cutter.partitions, &sample.partitions(&plain_ranges))
            .have_lasting_load();
        let (halves, most) = (
            Halves::by_turns(cutter, sample, observations, is_by_time),
            if is_by_time { most } else { 1 },
        );
        let (pieces, rival) = Trials::plain(cutter, &halves, most).take();
        (plain_pieces, plain_ranges) = (pieces, cutter.cut(&sample.leaves, pieces));
        Trials::graph(cutter, &halves, most).preferred(&halves, &rival)
    } else {
        Trials::graph(cutter, &halves, most).preferred(&halves, &plain_trial)
    };

    // The whole sample has more places than its half, so its cut may prove too long for a plan.
    let mut graph = (!better.is_empty()).then(|| GraphCut::new(cutter, sample)).flatten();
    let reached = |ranges: &Ranges| cutter.imbalance(ranges, &sample.leaves);
    let by_graph = better.into_iter().rev().find_map(|(pieces, trial)| {
        let ranges = graph.as_mut()?.cut(pieces)?;
        cutter
            .is_as_even(reached(&ranges), reached(&plain_ranges))
            .then_some((ranges, pieces, trial))
    });
    let (ranges, cut, pieces, trial) = match by_graph {
        Some((ranges, pieces, trial)) if !lies_elsewhere => (ranges, Cut::Graph, pieces, trial),
        Some((ranges, pieces, _)) => (ranges, Cut::Graph, pieces, plain_trial),
        None => (plain_ranges, Cut::CellOrder, plain_pieces, plain_trial),
    };
    if pieces > 1 {
        findings.notes.push(format!(
            "Load moves from place to place through the sample, so each partition has {pieces} pieces in different places. \
             If the input is sorted by place and not by time, shuffle it, or set `ranges_per_partition=1`."
        ));
    } else if lies_elsewhere {
        findings.notes.push(format!(
            "The later half of the sample lies elsewhere than the earlier half (imbalance {:.2}), and more pieces \
             do not help. That is harmless if the input is sorted by place. If it is in time order, expect to plan again.",
            trial.imbalance
        ));
    }
    findings.earlier = Some(trial.ranges);
    (ranges, cut, pieces)
}

impl Trials {
    fn plain(cutter: Cutter<'_>, halves: &Halves<'_>, most: u32) -> Self {
        Self::run(halves, most, |pieces| Some(cutter.cut(&halves.learning.leaves, pieces)))
    }

    fn graph(cutter: Cutter<'_>, halves: &Halves<'_>, most: u32) -> Self {
        let mut graph = GraphCut::new(cutter, &halves.learning);
        Self::run(halves, most, |pieces| graph.as_mut()?.cut(pieces))
    }

    /// Doubles the pieces until the load is even, and then drops the trials that were not worth their split.
    fn run(halves: &Halves<'_>, most: u32, mut cut: impl FnMut(u32) -> Option<Ranges>) -> Self {
        let mut trials: Vec<Trial> = Vec::new();
        for ranges in (0..=most.ilog2()).map_while(|doublings| cut(1 << doublings)) {
            trials.push(halves.try_out(ranges));
            if trials.last().is_some_and(Trial::is_even) {
                // The last doubling may have parted many neighbours to even out very little.
                if matches!(&trials[..], [.., before, last] if !before.drifts && before.cost < last.cost)
                {
                    trials.pop();
                }
                return Self { all: trials, is_futile: false };
            }
        }
        // More pieces than the fewest that come within a standard error of the best would gain only by chance.
        let least = trials.iter().map(|trial| trial.spread).fold(f64::INFINITY, f64::min);
        let enough =
            trials.iter().position(|trial| trial.spread <= least * (1.0 + trial.spread_error));
        let worth_trying = 0..enough.map_or(0, |index| index + 1);
        let best = worth_trying.min_by(|&a, &b| trials[a].cost.total_cmp(&trials[b].cost));
        trials.truncate(best.map_or(1, |index| index + 1));
        Self { is_futile: enough == Some(0) && trials[0].drifts, all: trials }
    }

    /// The last, with its pieces a partition.
    fn take(mut self) -> (u32, Trial) {
        let last = self.all.pop().expect("the cell order can always be cut");
        (1 << self.all.len(), last)
    }

    /// Those that are better than a trial of the plain order, each with its pieces a partition.
    fn preferred(self, halves: &Halves<'_>, plain: &Trial) -> Vec<(u32, Trial)> {
        let numbered =
            self.all.into_iter().zip(0..).map(|(trial, doublings)| (1 << doublings, trial));
        numbered.filter(|(_, trial)| halves.prefer(trial, plain)).collect()
    }
}
