//! How many ranges each partition gets: one, unless load drifts.
//!
//! Ranges are cut on the earlier half of the sample and tried on the later half. More ranges
//! average drift out, since each partition then has a piece of many places, but they cut through
//! more neighbourhoods.

use super::cut::{Cutter, Leaf};
use super::options::MOST_RANGES_PER_PARTITION;
use super::{Findings, Observation, RangeOptions, hot, tally};
use crate::Plan;
use crate::metrics::expected_imbalance;
use crate::plan::Ranges;

/// The normal deviate that chance exceeds once in a thousand times.
const ONE_IN_A_THOUSAND: f64 = 3.09;

/// A range needs this many records of the earlier half for its cuts to mean anything.
const FEWEST_IN_A_RANGE: usize = 4;

struct Trial {
    per_partition: u32,
    later_imbalance: f64,
    /// Whether the loads changed between the halves by more than chance explains.
    drifts: bool,
    /// Whether the later half's imbalance is within the aim.
    even: bool,
    /// The root mean square of the change in load, as a share of the mean.
    spread: f64,
    /// The standard error of `spread`, as a share of it.
    spread_error: f64,
}

pub(super) fn learn(
    base: &Plan,
    max_salts: u32,
    options: RangeOptions,
    observations: &[Observation],
    findings: &mut Findings,
) -> Ranges {
    let (grid, partitions) = (base.grid(), base.partitions());
    let finest = grid.metre_resolution().max(base.resolution());
    let cells: Vec<_> =
        observations.iter().map(|observed| grid.encode(observed.anchor, finest)).collect();
    let leaves = tally(cells.iter().copied());
    let uniform =
        if max_salts > 1 { hot::uniform_cells(&cells, &leaves, observations) } else { Vec::new() };
    let max_imbalance = options.max_imbalance;
    let cutter = Cutter { uniform: &uniform, grid, finest, partitions, max_salts, max_imbalance };
    let (earlier, later) = cells.split_at(cells.len() / 2);
    let most = earlier.len() / (partitions as usize * FEWEST_IN_A_RANGE);
    let [earlier, later] = [earlier, later].map(|half| tally(half.iter().copied()));

    let run = |per_partition| Trial::run(cutter, &earlier, &later, per_partition);
    let chosen = match options.ranges_per_partition {
        _ if most == 0 => None,
        Some(fixed) => Some(run(fixed)),
        None => choose(run, most.min(MOST_RANGES_PER_PARTITION as usize) as u32, findings),
    };
    let per_partition = options
        .ranges_per_partition
        .or(chosen.as_ref().map(|trial| trial.per_partition))
        .unwrap_or(1);
    findings.ranges_per_partition = Some(per_partition);
    findings.later_imbalance = chosen.map(|trial| trial.later_imbalance);

    let ranges = cutter.cut(&leaves, per_partition);
    hot::note(&ranges, &leaves, cutter, observations.len(), findings);
    ranges
}

fn choose(run: impl Fn(u32) -> Trial, most: u32, findings: &mut Findings) -> Option<Trial> {
    let mut trials: Vec<Trial> = Vec::new();
    for doublings in 0..=most.ilog2() {
        trials.push(run(1 << doublings));
        if trials.last().is_some_and(|trial| trial.even || !trial.drifts) {
            break;
        }
    }
    let first = trials.first()?.later_imbalance;
    let chosen = match trials.pop_if(|trial| trial.even || !trial.drifts) {
        Some(enough) => enough,
        // Nothing absorbs this drift. Take the fewest that are within a standard error of the best.
        None => {
            let least = trials.iter().map(|trial| trial.spread).fold(f64::INFINITY, f64::min);
            trials.into_iter().find(|trial| trial.spread <= least * (1.0 + trial.spread_error))?
        }
    };
    if chosen.per_partition > 1 {
        findings.notes.push(format!(
            "Load drifts through the sample: with one range a partition, its later half has an imbalance of {first:.2}. \
             So each partition has {} ranges. If the input is sorted by place and not by time, shuffle it, \
             or set `ranges_per_partition=1`.",
            chosen.per_partition
        ));
    } else if chosen.drifts && !chosen.even {
        findings.notes.push(format!(
            "The later half of the sample lies elsewhere than the earlier half (imbalance {first:.2}), and more ranges \
             do not help. That is harmless if the input is sorted by place. If it is in time order, expect to plan again."
        ));
    }
    Some(chosen)
}

impl Trial {
    fn run(cutter: Cutter<'_>, earlier: &[Leaf], later: &[Leaf], per_partition: u32) -> Self {
        let ranges = cutter.cut(earlier, per_partition);
        let (before, after) = (cutter.loads(&ranges, earlier), cutter.loads(&ranges, later));
        let pairs = || before.iter().zip(&after);

        // The chi-square test for two samples of equal size, by Wilson and Hilferty's cube root.
        let chi_square: f64 = pairs().map(|(a, b)| (a - b).powi(2) / (a + b).max(1.0)).sum();
        let freedom = f64::from(cutter.partitions - 1).max(1.0);
        let variance = 2.0 / (9.0 * freedom);
        let deviate = ((chi_square / freedom).cbrt() - 1.0 + variance) / variance.sqrt();

        let records = after.iter().sum::<f64>();
        let (earlier_imbalance, later_imbalance) =
            (expected_imbalance(&before), expected_imbalance(&after));
        // Where a hot cell rules the aim out, it applies to the change alone.
        let floor = if earlier_imbalance > cutter.max_imbalance { earlier_imbalance } else { 1.0 };
        let squares: f64 = pairs().map(|(a, b)| (a - b).powi(2)).sum();
        Self {
            per_partition,
            later_imbalance,
            drifts: deviate > ONE_IN_A_THOUSAND,
            even: later_imbalance <= floor * cutter.max_imbalance,
            spread: (squares * f64::from(cutter.partitions)).sqrt() / records,
            spread_error: (2.0 * freedom).sqrt().recip(),
        }
    }
}
