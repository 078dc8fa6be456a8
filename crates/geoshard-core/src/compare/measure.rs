//! One plan's figures.

use std::collections::BTreeSet;

use serde::Serialize;

use super::field_ranges::Keys;
use super::{Comparer, Seen, candidates};
use crate::learn::{self, KeyTally, Neighbours, Patch, chance_imbalance, imbalance};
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

pub(super) struct Ruler<'a> {
    comparer: &'a Comparer,
    lessons: &'a [&'a Seen],
    tests: &'a [&'a Seen],
    neighbours: Neighbours,
    stretches: Vec<&'a [Seen]>,
    entities: [Option<Vec<Vec<&'a Seen>>>; 2],
    /// The first and last value of each scan.
    scans: Option<Vec<[String; 2]>>,
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

pub(super) fn share(holds: impl Iterator<Item = bool>) -> Option<f64> {
    mean(holds.map(|holds| u8::from(holds).into()))
}

impl<'a> Ruler<'a> {
    pub(super) fn new(
        comparer: &'a Comparer,
        lessons: &'a [&'a Seen],
        tests: &'a [&'a Seen],
    ) -> Self {
        let Comparer { options, samples, extractor, .. } = comparer;
        let scans = options.scan_by.as_ref().map(|name| {
            let key = FieldKey { names: vec![name.clone()], spread: Spread::None };
            let keys = Keys::of(extractor, &key, tests);
            let at = |step| keys.at(f64::from(step) / f64::from(SCANS));
            (0..SCANS).filter_map(|step| Some([at(step)?, at(step + 1)?])).collect()
        });
        let neighbours =
            Neighbours::find(&candidates::observations(tests), options.radius_km, options.seed);
        Self {
            comparer,
            lessons,
            tests,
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
        let turns = keyless.iter().position(|(own, _)| own.strategy() == plan.strategy());
        let route = |seen: &Seen| match turns {
            Some(turns) => Some(Route::keyless(seen.turns[turns])),
            None => extractor.route(plan, seen),
        };
        let partition = |seen: &Seen| route(seen).map(|route| route.partition());
        let loads_of = |partitions: &mut dyn Iterator<Item = u32>| {
            let mut loads = vec![0; plan.partitions() as usize];
            partitions.for_each(|partition| loads[partition as usize] += 1);
            loads
        };
        let uneven = |loads: &[u64]| {
            Some(imbalance(&Vec::from_iter(loads.iter().map(|&load| load as f64))))
                .filter(|ratio| ratio.is_finite())
        };

        let mut tally = KeyTally::default();
        let placed = Vec::from_iter(
            self.tests.iter().map(|seen| Some(tally.add(route(seen)?, seen.anchor))),
        );
        let whole = turns.or(extractor
            .hashed
            .iter()
            .position(|own| own == plan)
            .map(|at| keyless.len() + at));
        let loads = whole.map_or_else(
            || loads_of(&mut placed.iter().flatten().copied()),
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
        let pairs =
            self.neighbours.pairs.iter().filter_map(|&(a, b)| Some(placed[a]? == placed[b]?));
        let [order_kept, groups_kept] = self.entities.each_ref().map(|entities| {
            let repeated = entities.as_ref()?.iter().filter(|records| records.len() > 1);
            let together = repeated.map(|records| {
                BTreeSet::from_iter(records.iter().filter_map(|seen| partition(seen))).len() <= 1
            });
            share(together).or(Some(1.0))
        });
        let is_led =
            plan.field_key().is_some_and(|key| key.names.first() == options.scan_by.as_ref());
        let scanned = |[from, to]: &[String; 2]| {
            is_led
                .then(|| plan.scan(from, to).ok())
                .flatten()
                .map_or(plan.partitions().into(), |all| all.len() as f64)
        };
        let imbalance = uneven(&loads).unwrap_or(1.0);
        let in_stretches =
            stretches.iter().filter_map(|one| uneven(&loads_of(&mut one.iter().copied())));
        let stretch_imbalance = mean(in_stretches).unwrap_or(1.0);
        let by_chance = chance_imbalance(self.stretch_records() as u64, plan.partitions());
        let bar = (2.5 * by_chance).min(f64::from(plan.partitions() + 1) / 2.0);
        Compared {
            name: name.to_owned(),
            key: plan.describe_key(),
            plan: plan.clone(),
            imbalance,
            chance_imbalance: chance_imbalance(loads.iter().sum(), plan.partitions()),
            stretch_imbalance,
            sequential: turns.is_none() && stretch_imbalance > bar.max(1.5 * imbalance),
            distinct_keys: turns.is_none().then(|| tally.distinct()),
            idle_partitions: loads.iter().filter(|&&load| load == 0).count(),
            heaviest_key: tally
                .hottest(1)
                .pop()
                .map(|hot| HeaviestKey { key: hot.key, share: hot.share }),
            missing: share(placed.iter().map(Option::is_none)).unwrap_or(0.0),
            neighbours_kept: share(pairs),
            mean_batch: records as f64 / batches.max(1) as f64,
            moved: self.grown(plan).and_then(|grown| {
                let some =
                    self.tests.iter().zip(&placed).step_by(self.tests.len().div_ceil(MOST_MOVED));
                share(some.filter_map(|(seen, before)| {
                    Some((*before)? != extractor.route(&grown, seen)?.partition())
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
    fn grown(&self, plan: &Plan) -> Option<Plan> {
        let (count, extractor) = (plan.partitions() + 1, &self.comparer.extractor);
        let options = PlanOptions { hash: plan.hash(), ..plan.options(count) };
        let some = Vec::from_iter(
            self.lessons.iter().copied().step_by(self.lessons.len().div_ceil(2 * MOST_MOVED)),
        );
        match plan.fields() {
            Some(fields) if matches!(fields.rule, FieldRule::Hash(_)) => {
                Plan::by_field_hash(options, fields.key.clone()).ok()
            }
            Some(fields) => Keys::of(extractor, &fields.key, &some).adjust(plan, count).ok(),
            None if plan.ranges().is_some() => Some(learn::ranges(
                &Plan::new(options).ok()?,
                Some(plan),
                RangeOptions::default(),
                &candidates::observations(&some),
            )),
            None => Plan::new(options).ok().filter(|_| plan.has_cells()),
        }
    }
}
