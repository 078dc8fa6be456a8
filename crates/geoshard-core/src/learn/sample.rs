use super::LearnOptions;
use crate::hash::scramble;
use crate::{LonLat, Plan, PlanError, Record};

/// What learning needs from one record. Threads can make these, for one [`Sample`] to add in order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Observation {
    pub(super) anchor: LonLat,
    pub(super) content_id: u128,
}

impl Observation {
    /// Observes a record as `options` will have the plan see it.
    pub fn of(record: &Record<'_>, options: &LearnOptions) -> Self {
        Self {
            anchor: record.geometry().anchor(options.plan.anchor.unwrap_or_default()),
            content_id: if options.max_salts > 1 { record.content_id() } else { 0 },
        }
    }

    /// For an anchor that is already known. See [`Plan::route_anchor`] for `content_id`.
    pub fn at(anchor: LonLat, content_id: u128) -> Self {
        Self { anchor, content_id }
    }
}

/// An even sample of a stream of any length, in bounded memory and in the stream's order.
///
/// ```
/// use geoshard_core::{LearnOptions, LonLat, Observation, Sample};
///
/// let mut sample = Sample::new(LearnOptions::default())?;
/// for step in 0..12_000 {
///     let place = LonLat::new(f64::from(step * 7919 % 12_000) / 1000.0, 48.0)?;
///     sample.add(Observation::at(place, 0));
/// }
/// let learned = sample.learn()?;
/// assert!(learned.report.plan.imbalance <= 1.05);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Sample {
    options: LearnOptions,
    base: Plan,
    seen: u64,
    /// Each record draws a lot, and those with the lowest lots are the sample.
    kept: Vec<(u64, Observation)>,
    highest_lot: u64,
}

impl Sample {
    /// An empty sample.
    ///
    /// # Errors
    /// If an option is out of range.
    pub fn new(options: LearnOptions) -> Result<Self, PlanError> {
        options.check()?;
        let base = Plan::new(options.plan)?;
        Ok(Self { options, base, seen: 0, kept: Vec::new(), highest_lot: u64::MAX })
    }

    /// Adds the next record. Order matters: drift is measured from the earlier to the later half.
    pub fn add(&mut self, observation: Observation) {
        let lot = scramble(self.options.seed, self.seen);
        self.seen += 1;
        if lot <= self.highest_lot {
            self.kept.push((lot, observation));
        }
        if self.kept.len() > self.options.sample_size.saturating_add(self.options.sample_size / 4) {
            let highest_lot = self.last_winning_lot();
            self.kept.retain(|(lot, _)| *lot <= highest_lot);
            self.highest_lot = highest_lot;
        }
    }

    fn last_winning_lot(&self) -> u64 {
        if self.kept.len() <= self.options.sample_size {
            return u64::MAX;
        }
        let mut lots: Vec<u64> = self.kept.iter().map(|(lot, _)| *lot).collect();
        *lots.select_nth_unstable(self.options.sample_size - 1).1
    }

    pub(super) fn observations(&self) -> Vec<Observation> {
        let highest_lot = self.last_winning_lot();
        let mut kept = Vec::from_iter(self.kept.iter().filter(|(lot, _)| *lot <= highest_lot));
        if !self.options.in_time_order {
            kept.sort_by_key(|(lot, _)| lot);
        }
        kept.into_iter().map(|(_, observation)| *observation).collect()
    }

    pub(super) fn options(&self) -> &LearnOptions {
        &self.options
    }

    /// The plain hash plan with the same fixed choices.
    pub(super) fn base(&self) -> &Plan {
        &self.base
    }

    pub(super) fn seen(&self) -> u64 {
        self.seen
    }
}
