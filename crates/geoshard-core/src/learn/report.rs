//! What a learned plan does on its sample.

use serde::Serialize;

use super::{Assign, Findings, HashOptions, HeldOut, KeyTally, Observation, Patch, Sample};
use crate::metrics::{self, Neighbours, Stretches, chance_imbalance};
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
    /// How many ranges a partition has on average, in a plan that assigns by range.
    pub ranges_per_partition: Option<u32>,
    /// How the ranges were cut, unless they are those of the old plan.
    pub cut: Option<Cut>,
    /// How many pieces in different places each partition was given, unless old ranges were kept.
    pub pieces_per_partition: Option<u32>,
    /// The imbalance of the sample's later half, under ranges cut on its earlier half.
    pub later_imbalance: Option<f64>,
    /// How the later half of the sample fares under a plan that is learned from the earlier half alone.
    pub held_out: Option<HeldOut>,
    /// The cells whose records are spread over several keys, and so lose their order.
    pub salted_cells: Vec<String>,
    /// What a reader should know, in sentences.
    pub notes: Vec<String>,
}

/// What was cut to make a plan's ranges.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cut {
    /// The graph of neighbours, so that borders run where records are few.
    Graph,
    /// The grid's own cell order.
    CellOrder,
}

/// Balance and locality under one plan.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// The sampled records on each partition.
    pub loads: Vec<u64>,
    /// The fullest partition over the mean.
    pub imbalance: f64,
    /// The same in the stretch of the sample where it is highest.
    pub worst_stretch: f64,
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
        earlier: Option<&Plan>,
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
        let measure = |plan: &Plan| Figures::measure(plan, observations, &neighbours);
        let ((figures, ours), (default_hash, hashed)) = (measure(plan), measure(&default_hash));
        let (old_plan, before) = old.map(measure).unzip();
        let half = observations.len() / 2;
        let held_out = earlier.map(|earlier| {
            let radius_km = neighbours.radius_km;
            HeldOut::measure(
                earlier,
                &observations[half..],
                &hashed[half..],
                radius_km,
                options.seed,
            )
        });
        let mut report = Self {
            plan_id: plan.id().to_string(),
            records: sample.offered(),
            sampled: observations.len(),
            plan: figures,
            default_hash,
            old_plan,
            moved: before.and_then(|before| {
                metrics::moved(before.into_iter().zip(ours).map(<[u32; 2]>::from))
            }),
            radius_km: neighbours.radius_km,
            chance_imbalance: chance_imbalance(observations.len() as u64, plan.partitions()),
            sample_too_small: observations.len() < wanted && plan.partitions() > 1,
            resolution: plan.resolution(),
            ranges_per_partition: findings.ranges_per_partition,
            cut: findings.cut,
            pieces_per_partition: findings.pieces_per_partition,
            later_imbalance: plan.ranges().and(held_out.as_ref()).map(|later| later.plan.imbalance),
            held_out,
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
        report.notes.extend(report.held_out.as_ref().and_then(HeldOut::warning));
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
    /// Also gives the partition of each record.
    fn measure(
        plan: &Plan,
        observations: &[Observation],
        neighbours: &Neighbours,
    ) -> (Self, Vec<u32>) {
        let mut keys = KeyTally::default();
        let partitions = Vec::from_iter(
            observations.iter().map(|observed| keys.add(observed.route(plan), observed.anchor)),
        );
        let stretches = Stretches::new(plan.partitions(), &partitions);
        let loads = stretches.whole();
        let figures = Self {
            worst_stretch: stretches.worst(),
            imbalance: metrics::imbalance(&loads).unwrap_or(1.0),
            split: neighbours.split(|index| Some(partitions[index])),
            hottest: keys.hottest(HOTTEST_LISTED),
            patches: keys.patches(),
            loads,
        };
        (figures, partitions)
    }
}
