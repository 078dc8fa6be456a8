//! Learning a plan from a sample.

mod choice;
mod cut;
mod graph;
mod held_out;
mod hot;
mod keys;
mod located;
mod options;
mod partition;
mod pin;
mod refine;
mod replan;
mod report;
mod sample;
mod trial;

pub use held_out::{Forecast, HeldOut};
pub(crate) use keys::KeyTally;
pub use keys::Patch;
pub use options::{Assign, HashOptions, LearnOptions, RangeOptions};
pub use report::{Cut, Figures, HotCell, Report};
pub use sample::{Observation, Sample};

use crate::plan::{Assignment, Ranges};
use crate::{Plan, PlanError};

/// A plan, and what was measured while learning it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Learned {
    /// The plan.
    pub plan: Plan,
    /// How it does on the sample, beside the default hash.
    pub report: Report,
}

/// What a way of learning found, besides its plan.
#[derive(Default)]
struct Findings {
    ranges_per_partition: Option<u32>,
    cut: Option<Cut>,
    pieces_per_partition: Option<u32>,
    /// The ranges that the earlier half of the sample gives, when it is cut in the same way.
    earlier: Option<Ranges>,
    /// Cells whose records are spread over several keys.
    salted: Vec<crate::Cell>,
    notes: Vec<String>,
}

impl Sample {
    /// Learns a plan from the records added so far.
    ///
    /// # Errors
    /// If there are none.
    pub fn learn(&self) -> Result<Learned, PlanError> {
        self.learn_near(None)
    }

    /// Learns a plan that moves as little load as it can from where `old` puts it. The report has
    /// the share that moves.
    ///
    /// Ranges are kept only if both plans assign by range, on the same grid and anchor. See
    /// [`PlanOptions::or_those_of`](crate::PlanOptions::or_those_of).
    ///
    /// # Errors
    /// If there are no records, or `old` is keyed by fields, which a sample does not keep.
    pub fn learn_from(&self, old: &Plan) -> Result<Learned, PlanError> {
        if old.field_key().is_some() {
            return Err(PlanError::Option(format!(
                "the old plan is keyed by {}, and not by place",
                old.describe_key()
            )));
        }
        self.learn_near(Some(old))
    }

    fn learn_near(&self, old: Option<&Plan>) -> Result<Learned, PlanError> {
        let observations = self.observations();
        if observations.is_empty() {
            return Err(PlanError::EmptySample);
        }
        let (base, options) = (self.base(), self.options());
        let mut findings = Findings::default();
        let salts = options.max_salts;
        let plan = match (options.assign, old) {
            (Assign::Range(range), _) => {
                salted_ranges(base, old, salts, range, &observations, &mut findings)
            }
            (Assign::Hash(hash), _) => {
                refine::learn(base, options, hash, &observations, &mut findings)
            }
        };
        let earlier = match options.assign {
            Assign::Range(_) => (findings.earlier.take())
                .map(|ranges| base.with_assignment(base.resolution(), Assignment::Range(ranges))),
            Assign::Hash(hash) => (observations.len() > 1).then(|| {
                // The resolution is one number, which says next to nothing of the records held out.
                let mut options = *options;
                options.plan.resolution = Some(plan.resolution());
                let half = &observations[..observations.len() / 2];
                refine::learn(base, &options, hash, half, &mut Findings::default())
            }),
        };
        let report = Report::new(self, &plan, earlier.as_ref(), old, &observations, findings)?;
        Ok(Learned { plan, report })
    }
}

fn salted_ranges(
    base: &Plan,
    old: Option<&Plan>,
    salts: u32,
    options: RangeOptions,
    observations: &[Observation],
    findings: &mut Findings,
) -> Plan {
    let Some(old) = old else {
        let ranges = choice::learn(base, None, salts, options, observations, findings);
        return base.with_assignment(base.resolution(), Assignment::Range(ranges));
    };
    replan::learn(base, old, salts, options, observations, findings)
}

/// A plan of ranges, with no salt and no report.
pub(crate) fn ranges(
    base: &Plan,
    old: Option<&Plan>,
    options: RangeOptions,
    observations: &[Observation],
) -> Plan {
    salted_ranges(base, old, 1, options, observations, &mut Findings::default())
}

/// Each distinct item and how often it occurs, in order.
pub(crate) fn tally<T: Ord + Copy>(items: impl Iterator<Item = T>) -> Vec<(T, usize)> {
    let mut items: Vec<T> = items.collect();
    items.sort_unstable();
    items.chunk_by(T::eq).map(|run| (run[0], run.len())).collect()
}

/// With fewer records than this in a cell, its share of the sample says little.
const FEWEST_TO_BE_HOT: usize = 10;

/// The most ranges and pins that learning chooses to make. A line of a plan file has about 70 bytes at
/// most, so the file stays within 1 MB.
const MOST_ENTRIES: usize = 14_000;
