//! One plan's figures.

use std::collections::BTreeSet;

use serde::Serialize;

use super::field_ranges::Keys;
use super::{Comparer, Sampled, candidates};
use crate::learn::{self, KeyTally, Patch};
use crate::metrics::{self, Neighbours, chance_imbalance, mean, share};
use crate::plan::FieldRule;
use crate::{FieldKey, Plan, PlanOptions, RangeOptions, Route, Spread};

/// A producer is taken to send what it has after this many records.
const RECORDS_A_SEND: usize = 100;
/// A scan is of one such part of the records.
const SCANS: u32 = 100;
/// Enough to tell a share to within a percent.
const MOST_MOVED: usize = 20_000;

/// One strategy's figures. Shares are fractions.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Compared {
    /// A strategy, a grid, `learned`, or `hash:` or `range:` and a key's fields.
    pub name: String,
    /// What it is keyed by, in words.
    pub key: String,
    /// The plan itself.
    #[serde(skip)]
    pub plan: Plan,
    /// Its keys and where they are, for a map.
    #[serde(skip)]
    pub patches: Vec<Patch>,
    /// The records on each partition: of all, or for a plan that was learned of the sample.
    pub loads: Vec<u64>,
    /// The fullest partition over the mean.
    pub imbalance: f64,
    /// What chance alone gives for as many records.
    pub chance_imbalance: f64,
    /// The mean of the same within short stretches of the stream.
    pub stretch_imbalance: f64,
    /// Whether one partition after another takes most of the load, though the whole is more even.
    pub sequential: bool,
    /// The distinct keys in the sample, if it has keys.
    pub distinct_keys: Option<usize>,
    /// The partitions that get nothing.
    pub idle_partitions: usize,
    /// The key with the most records.
    pub heaviest_key: Option<HeaviestKey>,
    /// The share of records that lack the key, and would be rejected.
    pub missing: f64,
    /// The share of pairs of neighbours that are on one partition.
    pub neighbours_kept: Option<f64>,
    /// The records in a partition's batch, if a producer sends after every hundred.
    pub mean_batch: f64,
    /// The share of records whose key moves if there is one more partition.
    pub moved: Option<f64>,
    /// The share of entities, by the field to order by, whose records are on one partition. Those with
    /// one record are left out, unless all are such.
    pub order_kept: Option<f64>,
    /// Whether some group's records are on several partitions.
    pub needs_shuffle: Option<bool>,
    /// The partitions that a scan of a hundredth of the records must read, on average.
    pub scan_partitions: Option<f64>,
}

/// The key with the most records.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct HeaviestKey {
    /// The key.
    pub key: String,
    /// Its share of the sample.
    pub share: f64,
}

/// Measures plans on one set of samples, so that their figures can be compared.
pub(super) struct Evaluator<'a> {
    comparer: &'a Comparer,
    /// The records that plans are learned from.
    training: &'a [&'a Sampled],
    /// The records that they are measured on.
    evaluation: &'a [&'a Sampled],
    neighbours: Neighbours,
    stretches: Vec<&'a [Sampled]>,
    entities: [Option<Vec<Vec<&'a Sampled>>>; 2],
    /// The first and last value of each scan.
    scans: Option<Vec<[String; 2]>>,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(
        comparer: &'a Comparer,
        training: &'a [&'a Sampled],
        evaluation: &'a [&'a Sampled],
    ) -> Self {
        let Comparer { options, samples, extractor, .. } = comparer;
        let scans = options.scan_by.as_ref().map(|name| {
            let key = FieldKey { names: vec![name.clone()], spread: Spread::None };
            let keys = Keys::of(extractor, &key, evaluation);
            let at = |step| keys.at(f64::from(step) / f64::from(SCANS));
            (0..SCANS).filter_map(|step| Some([at(step)?, at(step + 1)?])).collect()
        });
        let anchors = Vec::from_iter(evaluation.iter().map(|sampled| sampled.anchor));
        let neighbours = Neighbours::find(&anchors, options.radius_km, options.seed);
        Self {
            comparer,
            training,
            evaluation,
            neighbours,
            stretches: samples.stretches(),
            entities: samples.entities(),
            scans,
        }
    }

    pub(super) fn radius_km(&self) -> f64 {
        self.neighbours.radius_km
    }

    pub(super) fn stretch_records(&self) -> usize {
        self.stretches[0].len()
    }

    pub(super) fn measure(&self, name: &str, plan: &Plan) -> Compared {
        let Comparer { keyless, extractor, options, .. } = self.comparer;
        let keyless_index = keyless.iter().position(|(own, _)| own.strategy() == plan.strategy());
        let route = |sampled: &Sampled| match keyless_index {
            Some(index) => Some(Route::keyless(sampled.keyless_partitions[index])),
            None => extractor.route(plan, sampled),
        };
        let partition = |sampled: &Sampled| route(sampled).map(|route| route.partition());

        let mut tally = KeyTally::default();
        let partitions = Vec::from_iter(
            self.evaluation.iter().map(|sampled| Some(tally.add(route(sampled)?, sampled.anchor))),
        );
        let whole = keyless_index.or(extractor
            .hashed
            .iter()
            .position(|own| own == plan)
            .map(|at| keyless.len() + at));
        let loads = whole.map_or_else(
            || metrics::loads(plan.partitions(), partitions.iter().flatten().copied()),
            |at| self.comparer.loads[at].clone(),
        );
        let stretches = Vec::from_iter(
            self.stretches
                .iter()
                .map(|stretch| Vec::from_iter(stretch.iter().filter_map(partition))),
        );
        let sends = stretches.iter().flat_map(|stretch| stretch.chunks(RECORDS_A_SEND));
        let (records, batches) = sends.fold((0, 0), |sums, send| {
            (sums.0 + send.len(), sums.1 + BTreeSet::from_iter(send).len())
        });
        let [order_kept, groups_kept] = self.entities.each_ref().map(|entities| {
            let repeated = entities.as_ref()?.iter().filter(|records| records.len() > 1);
            let together = repeated.map(|records| {
                BTreeSet::from_iter(records.iter().filter_map(|sampled| partition(sampled))).len()
                    <= 1
            });
            share(together).or(Some(1.0))
        });
        let starts_with_scanned_field =
            plan.field_key().is_some_and(|key| key.names.first() == options.scan_by.as_ref());
        let scanned = |[from, to]: &[String; 2]| {
            starts_with_scanned_field
                .then(|| plan.scan(from, to).ok())
                .flatten()
                .map_or(plan.partitions().into(), |all| all.len() as f64)
        };
        let imbalance = metrics::imbalance(&loads).unwrap_or(1.0);
        let in_stretches = stretches.iter().filter_map(|one| {
            metrics::imbalance(&metrics::loads(plan.partitions(), one.iter().copied()))
        });
        let stretch_imbalance = mean(in_stretches).unwrap_or(1.0);
        let by_chance = chance_imbalance(self.stretch_records() as u64, plan.partitions());
        let threshold = (2.5 * by_chance).min(f64::from(plan.partitions() + 1) / 2.0);
        Compared {
            name: name.to_owned(),
            key: plan.describe_key(),
            plan: plan.clone(),
            imbalance,
            chance_imbalance: chance_imbalance(loads.iter().sum(), plan.partitions()),
            stretch_imbalance,
            sequential: keyless_index.is_none()
                && stretch_imbalance > threshold.max(1.5 * imbalance),
            distinct_keys: keyless_index.is_none().then(|| tally.distinct()),
            idle_partitions: loads.iter().filter(|&&load| load == 0).count(),
            heaviest_key: tally
                .hottest(1)
                .pop()
                .map(|hot| HeaviestKey { key: hot.key, share: hot.share }),
            missing: share(partitions.iter().map(Option::is_none)).unwrap_or(0.0),
            neighbours_kept: self.neighbours.kept(|index| partitions[index]),
            mean_batch: records as f64 / batches.max(1) as f64,
            moved: self.grown(name, plan).and_then(|grown| {
                let some = self
                    .evaluation
                    .iter()
                    .zip(&partitions)
                    .step_by(self.evaluation.len().div_ceil(MOST_MOVED));
                metrics::moved(some.filter_map(|(sampled, before)| {
                    Some([(*before)?, extractor.route(&grown, sampled)?.partition()])
                }))
            }),
            order_kept,
            needs_shuffle: groups_kept.map(|kept| kept < 1.0),
            scan_partitions: self.scans.as_ref().and_then(|scans| mean(scans.iter().map(scanned))),
            patches: tally.patches(),
            loads,
        }
    }

    /// The plan with one more partition, as its strategy would make it.
    fn grown(&self, name: &str, plan: &Plan) -> Option<Plan> {
        let (count, extractor) = (plan.partitions() + 1, &self.comparer.extractor);
        let options = PlanOptions { hash: plan.hash(), ..plan.options(count) };
        let some = Vec::from_iter(
            self.training.iter().copied().step_by(self.training.len().div_ceil(2 * MOST_MOVED)),
        );
        match plan.fields() {
            Some(fields) if matches!(fields.rule, FieldRule::Hash(_)) => {
                Plan::by_field_hash(options, fields.key.clone()).ok()
            }
            Some(fields) => Keys::of(extractor, &fields.key, &some).adjust(plan, count).ok(),
            None if plan.ranges().is_some() => Some(learn::ranges(
                &Plan::new(options).ok()?,
                Some(plan),
                // Plain ranges stay plain.
                RangeOptions {
                    ranges_per_partition: (name == "range").then_some(1),
                    ..RangeOptions::default()
                },
                &candidates::observations(&some),
            )),
            None => Plan::new(options).ok().filter(|_| plan.has_cells()),
        }
    }
}
