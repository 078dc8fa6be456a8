//! What a learned plan does on its sample.

use serde::Serialize;

use super::{Assign, Findings, HashOptions, KeyTally, Observation, Patch, Sample};
use crate::metrics::{self, Neighbours, chance_imbalance};
use crate::{Plan, PlanError, PlanOptions};

const HOTTEST_LISTED: usize = 5;

/// With fewer records than this a partition, a drift of a tenth cannot be told from chance.
const FEWEST_PER_PARTITION: usize = 1000;

/// A learned plan's figures on its sample, beside those of the default hash.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The id of the plan.
    pub plan_id: String,
    /// How many records were offered.
    pub records: u64,
    /// How many of them the figures rest on.
    pub sampled: usize,
    /// The figures of the plan.
    pub plan: Figures,
    /// The figures of H3 at resolution 6 with SHA-256, on as many partitions.
    pub default_hash: Figures,
    /// The figures of the plan that this one was learned [from](Sample::learn_from).
    pub old_plan: Option<Figures>,
    /// The share of records that are on another partition than under that plan.
    pub moved: Option<f64>,
    /// The distance within which records count as neighbours.
    pub radius_km: f64,
    /// The imbalance that placing this many records at random would give.
    pub chance_imbalance: f64,
    /// Whether there are too few records to tell balance or drift from chance.
    pub sample_too_small: bool,
    /// The resolution of the keys, where load does not make them finer.
    pub resolution: u8,
    /// How many ranges each partition has, in a plan that assigns by range.
    pub ranges_per_partition: Option<u32>,
    /// The imbalance of the sample's later half, under ranges cut on its earlier half.
    pub later_imbalance: Option<f64>,
    /// The cells whose records are spread over several keys, and so lose their order.
    pub salted_cells: Vec<String>,
    /// What a reader should know, in sentences.
    pub notes: Vec<String>,
}

/// Balance and locality under one plan.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// The sampled records on each partition.
    pub loads: Vec<u64>,
    /// The fullest partition over the mean.
    pub imbalance: f64,
    /// The share of pairs of neighbours that are on different partitions, if there are any pairs.
    pub split: Option<f64>,
    /// The keys with the most records, the hottest first.
    pub hottest: Vec<HotCell>,
    /// Its keys and where they are, for a map.
    #[serde(skip)]
    pub patches: Vec<Patch>,
}

/// One busy key.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct HotCell {
    /// The key.
    pub key: String,
    /// Its partition.
    pub partition: u32,
    /// Its share of the sample.
    pub share: f64,
    /// The longitude of one of its records.
    pub lon: f64,
    /// The latitude of that record.
    pub lat: f64,
}

impl Report {
    pub(super) fn new(
        sample: &Sample,
        plan: &Plan,
        old: Option<&Plan>,
        observations: &[Observation],
        findings: Findings,
    ) -> Result<Self, PlanError> {
        let options = sample.options();
        let anchors = Vec::from_iter(observations.iter().map(|observed| observed.anchor));
        let neighbours = Neighbours::find(&anchors, options.radius_km, options.seed);
        let default_hash = Plan::new(PlanOptions {
            partitions: Some(plan.partitions()),
            ..PlanOptions::default()
        })?;
        let wanted = FEWEST_PER_PARTITION * plan.partitions() as usize;
        let mut report = Self {
            plan_id: plan.id().to_string(),
            records: sample.offered(),
            sampled: observations.len(),
            plan: Figures::measure(plan, observations, &neighbours),
            default_hash: Figures::measure(&default_hash, observations, &neighbours),
            old_plan: old.map(|old| Figures::measure(old, observations, &neighbours)),
            moved: old.and_then(|old| {
                metrics::moved(
                    observations
                        .iter()
                        .map(|observed| [old, plan].map(|plan| observed.route(plan).partition())),
                )
            }),
            radius_km: neighbours.radius_km,
            chance_imbalance: chance_imbalance(observations.len() as u64, plan.partitions()),
            sample_too_small: observations.len() < wanted && plan.partitions() > 1,
            resolution: plan.resolution(),
            ranges_per_partition: findings.ranges_per_partition,
            later_imbalance: findings.later_imbalance,
            salted_cells: findings.salted.iter().map(ToString::to_string).collect(),
            notes: findings.notes,
        };
        if report.sample_too_small {
            report.notes.push(format!(
                "The sample is too small to tell: with {} records, chance alone gives an imbalance of about {:.2}, \
                 so new records will be less even than these figures. Use {wanted} or more.",
                report.sampled, report.chance_imbalance
            ));
        }
        if !report.salted_cells.is_empty() {
            report.notes.push(format!(
                "These salted cells lose their ordering: {}.",
                report.salted_cells.join(", ")
            ));
        }
        report.notes.extend(report.shortfall(options.assign));
        Ok(report)
    }

    fn shortfall(&self, assign: Assign) -> Option<String> {
        let reached = self.plan.imbalance;
        match assign {
            Assign::Range(range) => {
                (reached > range.max_imbalance + 5e-4 && !self.sample_too_small).then(|| {
                    format!(
                        "The imbalance of {reached:.3} misses the aim of {}.",
                        range.max_imbalance
                    )
                })
            }
            Assign::Hash(HashOptions { rate, capacity }) => {
                let (rate, capacity) = (rate?, capacity?);
                let fullest = reached * rate / self.plan.loads.len() as f64;
                (fullest > capacity).then(|| {
                    format!(
                        "The fullest partition gets {fullest:.0} events a second, over the capacity of {capacity}. \
                         The stream needs {:.0} partitions even when it is spread evenly, and more when it is hashed.",
                        (rate / capacity).ceil()
                    )
                })
            }
        }
    }
}

impl Figures {
    fn measure(plan: &Plan, observations: &[Observation], neighbours: &Neighbours) -> Self {
        let mut keys = KeyTally::default();
        let partitions = Vec::from_iter(
            observations.iter().map(|observed| keys.add(observed.route(plan), observed.anchor)),
        );
        let loads = metrics::loads(plan.partitions(), partitions.iter().copied());
        Self {
            imbalance: metrics::imbalance(&loads).unwrap_or(1.0),
            split: neighbours.split(|index| Some(partitions[index])),
            hottest: keys.hottest(HOTTEST_LISTED),
            patches: keys.patches(),
            loads,
        }
    }
}
