//! Trying ranges that were cut on one half of a sample on the other half.

use super::Observation;
use super::cut::Cutter;
use super::located::Located;
use crate::metrics::{ChiSquare, Neighbours, Stretches, expected_imbalance, highest_deviate};
use crate::plan::Ranges;

/// What parting all neighbours is taken to cost, as imbalance. So where load cannot be made even, a point
/// of imbalance is worth two points of split.
const COST_OF_SPLIT: f64 = 0.5;

/// Two halves of a sample: one to learn from, and one that is held out.
pub(super) struct Halves<'a> {
    cutter: Cutter<'a>,
    pub(super) learning: Located,
    held_out: Located,
    /// Among the records that are held out.
    neighbours: Neighbours,
    /// Whether the order of the records is taken to mean anything.
    is_by_time: bool,
}

pub(super) struct Trial {
    pub(super) ranges: Ranges,
    /// The imbalance of the half that was learned from.
    fitted: f64,
    /// The imbalance of the half that was held out.
    pub(super) imbalance: f64,
    /// Whether that misses the aim, and differs from the other half by more than chance explains.
    pub(super) drifts: bool,
    /// Whether its stretches miss the aim, and differ from each other by more than chance explains.
    varies: bool,
    /// The root mean square of the change in a partition's load, between halves and between stretches,
    /// as a part of the mean.
    pub(super) spread: f64,
    /// The standard error of `spread`, as a part of it.
    pub(super) spread_error: f64,
    split: f64,
    /// The excess of the fullest partition that `spread` leads to, and the cost of the split.
    pub(super) cost: f64,
}

impl<'a> Halves<'a> {
    /// Holds out the later half. `sample` is made from the `observations`.
    pub(super) fn by_time(
        cutter: Cutter<'a>,
        sample: &Located,
        observations: &[Observation],
    ) -> Self {
        Self::new(cutter, sample, observations, |record| record >= observations.len() / 2)
    }

    /// Holds out every other record. Its stretches count only if `is_by_time`.
    pub(super) fn by_turns(
        cutter: Cutter<'a>,
        sample: &Located,
        observations: &[Observation],
        is_by_time: bool,
    ) -> Self {
        Self { is_by_time, ..Self::new(cutter, sample, observations, |record| record % 2 == 1) }
    }

    fn new(
        cutter: Cutter<'a>,
        sample: &Located,
        observations: &[Observation],
        is_held_out: impl Fn(usize) -> bool,
    ) -> Self {
        let held_out = (0..observations.len()).filter(|&record| is_held_out(record));
        let anchors = Vec::from_iter(held_out.map(|record| observations[record].anchor));
        Self {
            cutter,
            learning: sample.only(|record| !is_held_out(record)),
            held_out: sample.only(is_held_out),
            neighbours: Neighbours::find(&anchors, None, 0),
            is_by_time: true,
        }
    }

    pub(super) fn try_out(&self, ranges: Ranges) -> Trial {
        let Cutter { partitions: count, max_imbalance, .. } = self.cutter;
        let partitions = self.held_out.partitions(&ranges);
        let stretches = Stretches::new(count, &partitions);
        let before = self.cutter.loads(&ranges, &self.learning.leaves);
        let after = Vec::from_iter(stretches.whole().into_iter().map(|load| load as f64));
        let pairs = || before.iter().zip(&after);

        // The chi-square test for two samples of equal size.
        let change = ChiSquare {
            statistic: pairs().map(|(a, b)| (a - b).powi(2) / (a + b).max(1.0)).sum(),
            freedom: f64::from(count - 1).max(1.0),
        };
        let (fitted, imbalance) = (expected_imbalance(&before), expected_imbalance(&after));
        // Where a hot cell rules the aim out, it applies to the change alone.
        let floor = if fitted > max_imbalance { fitted } else { 1.0 };
        let squares: f64 = pairs().map(|(a, b)| (a - b).powi(2)).sum();
        let between_halves = (squares * f64::from(count)).sqrt() / partitions.len() as f64;
        let spread = between_halves.hypot(if self.is_by_time { stretches.swing() } else { 0.0 });
        let split = self.neighbours.split(|record| Some(partitions[record])).unwrap_or(0.0);
        Trial {
            fitted,
            imbalance,
            drifts: change.is_significant() && imbalance > floor * max_imbalance,
            varies: self.is_by_time && stretches.vary_past(max_imbalance),
            spread,
            spread_error: (2.0 * change.freedom).sqrt().recip(),
            split,
            cost: spread * highest_deviate(count.into()) + COST_OF_SPLIT * split,
            ranges,
        }
    }

    /// Whether a cut of the graph is to be taken over a plain one, which wins a tie.
    pub(super) fn prefer(&self, graph: &Trial, plain: &Trial) -> bool {
        let is_better = match graph.is_even() && plain.is_even() {
            true => graph.split < plain.split,
            false => graph.cost < plain.cost,
        };
        is_better && self.cutter.is_as_even(graph.fitted, plain.fitted)
    }
}

impl Trial {
    /// Whether the held-out half is as even as the aim or chance allows, as a whole and in its stretches.
    pub(super) fn is_even(&self) -> bool {
        !self.drifts && !self.varies
    }
}
