use crate::limits::MAX_SALTS;
use crate::{PlanError, PlanOptions};

/// How to learn a plan.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct LearnOptions {
    /// The grid, the partitions and the other fixed choices.
    pub plan: PlanOptions,
    /// How keys are assigned to partitions.
    pub assign: Assign,
    /// Spreads a cell that is too hot to split over at most this many keys, at the cost of its
    /// order. The default, 1, salts nothing.
    pub max_salts: u32,
    /// The most records to keep, chosen evenly from all that are added. The default is a million.
    pub sample_size: usize,
    /// Decides which records are kept.
    pub seed: u64,
    /// The distance within which the report counts records as neighbours. By default it follows
    /// from how dense they are. It does not change the plan.
    pub radius_km: Option<f64>,
    /// Whether records are added in time order, as by default. If not, they are shuffled, so that no
    /// change in time is found.
    pub in_time_order: bool,
}

/// How keys are assigned to partitions.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Assign {
    /// By ranges of the grid's cell order, which keeps neighbours together.
    Range(RangeOptions),
    /// By hashing the cell, as other clients can.
    Hash(HashOptions),
}

/// The choices of [`Assign::Range`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct RangeOptions {
    /// The aim for the fullest partition over the mean. The default is 1.05.
    pub max_imbalance: f64,
    /// Cuts the plain cell order into this many ranges a partition. By default the graph of neighbours is
    /// tried too, and each partition has as many pieces as the changes in load call for.
    pub ranges_per_partition: Option<u32>,
}

/// The choices of [`Assign::Hash`]. Give both or neither.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub struct HashOptions {
    /// Events a second in the whole stream.
    pub rate: Option<f64>,
    /// Events a second that one consumer can take.
    pub capacity: Option<f64>,
}

pub(super) const MOST_RANGES_PER_PARTITION: u32 = 64;

impl Default for LearnOptions {
    fn default() -> Self {
        Self {
            plan: PlanOptions::default(),
            assign: Assign::Range(RangeOptions::default()),
            max_salts: 1,
            sample_size: 1_000_000,
            seed: 0,
            radius_km: None,
            in_time_order: true,
        }
    }
}

impl Default for RangeOptions {
    fn default() -> Self {
        Self { max_imbalance: 1.05, ranges_per_partition: None }
    }
}

impl LearnOptions {
    pub(super) fn check(&self) -> Result<(), PlanError> {
        let require = |holds: bool, rule: &str| {
            holds.then_some(()).ok_or_else(|| PlanError::Option(rule.to_owned()))
        };
        let positive =
            |value: Option<f64>| value.is_none_or(|value| value > 0.0 && value.is_finite());
        require(
            (1..=MAX_SALTS).contains(&self.max_salts),
            &format!("a cell has 1 to {MAX_SALTS} salts"),
        )?;
        require(self.sample_size > 0, "the sample needs room for at least one record")?;
        require(positive(self.radius_km), "the radius must be more than 0")?;
        match self.assign {
            Assign::Range(RangeOptions { max_imbalance, ranges_per_partition }) => {
                require(
                    self.plan.hash.is_none(),
                    "a hash has no effect on a plan that assigns by range",
                )?;
                require(
                    max_imbalance >= 1.0 && max_imbalance.is_finite(),
                    "the imbalance is the fullest partition over the mean, so its aim is 1 or more, such as 1.05",
                )?;
                require(
                    ranges_per_partition
                        .is_none_or(|count| (1..=MOST_RANGES_PER_PARTITION).contains(&count)),
                    &format!("a partition has 1 to {MOST_RANGES_PER_PARTITION} ranges"),
                )
            }
            Assign::Hash(HashOptions { rate, capacity }) => {
                require(rate.is_some() == capacity.is_some(), "a rate and a capacity go together")?;
                require(
                    positive(rate) && positive(capacity),
                    "the rate and the capacity must be more than 0",
                )
            }
        }
    }
}
