use super::LearnOptions;
use crate::hash::scramble;
use crate::{LonLat, Plan, PlanError, Record, Route};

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

    pub(super) fn route(&self, plan: &Plan) -> Route {
        plan.route_place(self.anchor, || self.content_id)
    }
}

/// An even sample of a stream of any length, in bounded memory and in the stream's order.
///
/// ```
/// use geoshard_core::{LearnOptions, LonLat, Observation, Sample};
///
/// let mut sample = Sample::new(LearnOptions::default())?;
/// for step in 0..12_000 {
///     let point = LonLat::new(f64::from(step * 7919 % 12_000) / 1000.0, 48.0)?;
///     sample.add(Observation::at(point, 0));
/// }
/// let learned = sample.learn()?;
/// assert!(learned.report.plan.imbalance <= 1.05);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Sample {
    options: LearnOptions,
    base: Plan,
    offered: u64,
    /// Bottom-k sampling: each record gets a random rank, and those with the lowest are the sample.
    kept: Vec<(u64, Observation)>,
    highest_rank: u64,
}

impl Sample {
    /// An empty sample.
    ///
    /// # Errors
    /// If an option is out of range.
    pub fn new(options: LearnOptions) -> Result<Self, PlanError> {
        options.check()?;
        let base = Plan::new(options.plan)?;
        Ok(Self { options, base, offered: 0, kept: Vec::new(), highest_rank: u64::MAX })
    }

    /// Adds the next record. Order matters: load is evened within each stretch, and the later half is held out.
    pub fn add(&mut self, observation: Observation) {
        let rank = scramble(self.options.seed, self.offered);
        self.offered += 1;
        if rank <= self.highest_rank {
            self.kept.push((rank, observation));
        }
        if self.kept.len() > self.options.sample_size.saturating_add(self.options.sample_size / 4) {
            let highest_rank = self.last_kept_rank();
            self.kept.retain(|(rank, _)| *rank <= highest_rank);
            self.highest_rank = highest_rank;
        }
    }

    /// The anchors of the records that it has kept.
    pub fn anchors(&self) -> Vec<LonLat> {
        self.observations().iter().map(|observed| observed.anchor).collect()
    }

    fn last_kept_rank(&self) -> u64 {
        if self.kept.len() <= self.options.sample_size {
            return u64::MAX;
        }
        let mut ranks: Vec<u64> = self.kept.iter().map(|(rank, _)| *rank).collect();
        *ranks.select_nth_unstable(self.options.sample_size - 1).1
    }

    pub(super) fn observations(&self) -> Vec<Observation> {
        let highest_rank = self.last_kept_rank();
        let mut kept = Vec::from_iter(self.kept.iter().filter(|(rank, _)| *rank <= highest_rank));
        if !self.options.in_time_order {
            kept.sort_by_key(|(rank, _)| rank);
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

    pub(super) fn offered(&self) -> u64 {
        self.offered
    }
}
