//! Strategies and keys side by side, from one pass over a stream.

mod advice;
mod candidates;
mod field_ranges;
mod measure;
mod samples;

use std::num::NonZeroU32;

pub use advice::Recommendation;
use measure::Evaluator;
pub use measure::{Compared, HeaviestKey};
use samples::Samples;
use serde::Serialize;

use crate::metrics::{self, chance_imbalance};
use crate::{
    Anchor, FieldKey, KeyHash, Keyless, KeylessPartitioner, LonLat, Plan, PlanError, PlanOptions,
    Record, Spread,
};

/// What to compare, and for which uses.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CompareOptions {
    /// The partitions, the anchor, and the grid, resolution and hash of the plain `hash` strategy.
    pub plan: PlanOptions,
    /// Keys to try, each by hash and by range.
    pub keys: Vec<FieldKey>,
    /// The field whose records must stay in order, such as a vehicle's id.
    pub order_by: Option<String>,
    /// The field that consumers group by.
    pub group_by: Option<String>,
    /// The field whose ranges are scanned.
    pub scan_by: Option<String>,
    /// The batch of the `sticky` strategy.
    pub batch_bytes: NonZeroU32,
    /// The most records to keep for learning and measuring. The default is 200,000.
    pub sample_size: usize,
    /// Decides the samples, and the strategies that go by chance.
    pub seed: u64,
    /// The distance within which records are neighbours. By default it follows from their density.
    pub radius_km: Option<f64>,
}

impl Default for CompareOptions {
    fn default() -> Self {
        let (plan, keys, order_by, group_by, scan_by, seed, radius_km) = Default::default();
        Self {
            plan,
            keys,
            order_by,
            group_by,
            scan_by,
            batch_bytes: Keyless::USUAL_BATCH_BYTES,
            sample_size: 200_000,
            seed,
            radius_km,
        }
    }
}

/// What a comparison found.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// How many records were offered.
    pub records: u64,
    /// How many of them the sampled figures rest on.
    pub sampled: usize,
    /// The number of partitions.
    pub partitions: u32,
    /// The imbalance that placing all the records at random would give.
    pub chance_imbalance: f64,
    /// How many records in a row make a stretch.
    pub stretch_records: usize,
    /// The imbalance that chance gives within one.
    pub stretch_chance_imbalance: f64,
    /// The distance within which records count as neighbours.
    pub radius_km: f64,
    /// One row for each strategy.
    pub strategies: Vec<Compared>,
    /// The row to take, and why.
    pub recommendation: Recommendation,
}

/// Takes from each record what a [`Comparer`] needs. Threads can share one.
#[derive(Debug, Clone)]
pub struct KeyExtractor {
    anchor: Anchor,
    /// Every field that any option names.
    fields: Vec<String>,
    /// The plans that need no learning, and so are measured on every record.
    hashed: Vec<Plan>,
}

/// One record, as a comparison sees it.
#[derive(Debug, Clone)]
pub struct Extracted {
    sampled: Sampled,
    bytes: usize,
    /// Under each of the hashed plans, unless it lacks their key.
    partitions: Vec<Option<u32>>,
}

/// What a sample keeps of a record.
#[derive(Debug, Clone)]
struct Sampled {
    anchor: LonLat,
    values: Box<[Option<Box<str>>]>,
    /// Its partition under each keyless plan.
    keyless_partitions: [u32; 3],
}

/// Gathers a stream of any length in bounded memory.
pub struct Comparer {
    options: CompareOptions,
    extractor: KeyExtractor,
    keyless: [(Plan, KeylessPartitioner); 3],
    /// Of every record: under the keyless plans, and then the hashed ones.
    loads: Vec<Vec<u64>>,
    samples: Samples,
}

impl KeyExtractor {
    /// Does the part of the work that needs no order.
    pub fn extract(&self, record: &Record<'_>) -> Extracted {
        let values = self
            .fields
            .iter()
            .map(|name| FieldKey::value(record, name).ok().map(Box::from))
            .collect();
        let sampled = Sampled {
            anchor: record.geometry().anchor(self.anchor),
            values,
            keyless_partitions: [0; 3],
        };
        let partitions =
            self.hashed.iter().map(|plan| Some(self.route(plan, &sampled)?.partition())).collect();
        Extracted { sampled, bytes: record.line().len(), partitions }
    }

    fn value<'a>(&self, sampled: &'a Sampled, name: &str) -> Option<&'a str> {
        sampled.values[self.fields.iter().position(|field| field == name)?].as_deref()
    }

    fn values<'a>(
        &self,
        sampled: &'a Sampled,
        key: &FieldKey,
    ) -> Option<Vec<std::borrow::Cow<'a, str>>> {
        key.names.iter().map(|name| self.value(sampled, name).map(Into::into)).collect()
    }

    fn route(&self, plan: &Plan, sampled: &Sampled) -> Option<crate::Route> {
        Some(match plan.fields() {
            Some(fields) => fields.route(plan, self.values(sampled, &fields.key)?),
            None => plan.route_place(sampled.anchor, || 0),
        })
    }
}

impl Comparer {
    /// The fields of `order_by`, `group_by` and `scan_by` are tried as keys too.
    ///
    /// # Errors
    /// If an option is out of range.
    pub fn new(mut options: CompareOptions) -> Result<Self, PlanError> {
        if options.sample_size < 2
            || options.radius_km.is_some_and(|radius| !(radius > 0.0 && radius.is_finite()))
        {
            return Err(PlanError::Option(
                "the sample needs room for two records, and the radius must be more than 0"
                    .to_owned(),
            ));
        }
        for name in [&options.order_by, &options.group_by, &options.scan_by].into_iter().flatten() {
            let key = FieldKey::new(vec![name.clone()], Spread::None)?;
            options.keys.extend((!options.keys.contains(&key)).then_some(key));
        }
        let mut fields = Vec::from_iter(options.keys.iter().flat_map(|key| key.names.clone()));
        fields.sort();
        fields.dedup();
        let (cells, bare) = (Plan::new(options.plan)?, options.bare());
        let plain = options.keys.iter().filter(|key| key.spread == Spread::None);
        let of_fields = plain.map(|key| {
            Plan::by_field_hash(PlanOptions { hash: options.plan.hash, ..bare }, key.clone())
        });
        let hashed =
            [Ok(cells.clone())].into_iter().chain(of_fields).collect::<Result<Vec<_>, _>>()?;
        let [a, b, c] =
            [Keyless::RoundRobin, Keyless::Random, Keyless::Sticky(options.batch_bytes)]
                .map(|rule| Plan::keyless(bare, rule));
        Ok(Self {
            keyless: [a?, b?, c?]
                .map(|plan| (plan.clone(), plan.keyless_partitioner(options.seed))),
            loads: vec![vec![0; cells.partitions() as usize]; 3 + hashed.len()],
            samples: Samples::new(&options, &fields, cells.partitions()),
            extractor: KeyExtractor { anchor: cells.anchor(), fields, hashed },
            options,
        })
    }

    /// What takes from a record all that it needs.
    pub fn extractor(&self) -> KeyExtractor {
        self.extractor.clone()
    }

    /// Adds the next record. Order matters.
    pub fn add(&mut self, Extracted { mut sampled, bytes, partitions }: Extracted) {
        sampled.keyless_partitions = self
            .keyless
            .each_mut()
            .map(|(_, partitioner)| partitioner.partition(bytes).unwrap_or(0));
        for (loads, partition) in self
            .loads
            .iter_mut()
            .zip(sampled.keyless_partitions.map(Some).into_iter().chain(partitions))
        {
            partition.inspect(|&partition| loads[partition as usize] += 1);
        }
        self.samples.add(sampled);
    }

    /// Measures every strategy, grid and key.
    ///
    /// # Errors
    /// If there are no records, or none has a field that the options name.
    pub fn compare(&self) -> Result<Comparison, PlanError> {
        let (training, evaluation) = self.samples.halves();
        self.check_fields(&training)?;
        self.table(&candidates::all(self, &training)?, &training, &evaluation)
    }

    /// Measures these plans alone, each with its name. Their keys must be among the options'.
    ///
    /// # Errors
    /// As [`compare`](Self::compare).
    pub fn compare_only(&self, plans: &[(String, Plan)]) -> Result<Comparison, PlanError> {
        let all = self.samples.even();
        self.check_fields(&all)?;
        self.table(plans, &all, &all)
    }

    /// Learns ranges of equal load for one of the options' keys. From an `old` plan with that key, it
    /// only splits hot ranges and merges cold ones.
    ///
    /// # Errors
    /// As [`compare`](Self::compare), or if the key has more salts than there are partitions.
    pub fn learn_ranges(&self, key: &FieldKey, old: Option<&Plan>) -> Result<Plan, PlanError> {
        let all = self.samples.even();
        self.check_fields(&all)?;
        let keys = field_ranges::Keys::of(&self.extractor, key, &all);
        match old.filter(|old| old.field_ranges().is_some_and(|(own, _)| own == key)) {
            Some(old) => keys.adjust(old, self.partitions()),
            None => keys.cut(self.options.bare(), self.partitions()),
        }
    }

    /// The anchors of an even sample of the records.
    pub fn anchors(&self) -> Vec<LonLat> {
        self.samples.even().iter().map(|sampled| sampled.anchor).collect()
    }

    /// The share of the sample whose key is on another partition under `new`, if both plans have keys.
    pub fn moved(&self, old: &Plan, new: &Plan) -> Option<f64> {
        let partition = |plan: &Plan, sampled: &Sampled| {
            Some(
                self.extractor
                    .route(plan, sampled)
                    .filter(|route| route.key().is_some())?
                    .partition(),
            )
        };
        let sample = self.samples.even();
        metrics::moved(
            sample
                .iter()
                .filter_map(|sampled| Some([partition(old, sampled)?, partition(new, sampled)?])),
        )
    }

    fn partitions(&self) -> u32 {
        self.keyless[0].0.partitions()
    }

    fn check_fields(&self, sample: &[&Sampled]) -> Result<(), PlanError> {
        let is_absent = |name: &&String| {
            sample.iter().all(|sampled| self.extractor.value(sampled, name).is_none())
        };
        match self.extractor.fields.iter().find(is_absent) {
            _ if sample.is_empty() => Err(PlanError::EmptySample),
            Some(name) => Err(PlanError::Option(format!(
                "no record has a string or a number in the field {name:?}"
            ))),
            None => Ok(()),
        }
    }

    fn table(
        &self,
        plans: &[(String, Plan)],
        training: &[&Sampled],
        evaluation: &[&Sampled],
    ) -> Result<Comparison, PlanError> {
        let evaluator = Evaluator::new(self, training, evaluation);
        let strategies =
            Vec::from_iter(plans.iter().map(|(name, plan)| evaluator.measure(name, plan)));
        let (records, partitions, stretch_records) =
            (self.samples.offered(), self.partitions(), evaluator.stretch_records());
        let mut comparison = Comparison {
            records,
            sampled: evaluation.len(),
            partitions,
            chance_imbalance: chance_imbalance(records, partitions),
            stretch_records,
            stretch_chance_imbalance: chance_imbalance(stretch_records as u64, partitions),
            radius_km: evaluator.radius_km(),
            strategies,
            recommendation: Recommendation::default(),
        };
        comparison.recommendation =
            advice::recommend(&comparison, &self.options).ok_or(PlanError::EmptySample)?;
        Ok(comparison)
    }
}

impl CompareOptions {
    /// The choices that a plan with no cells has.
    fn bare(&self) -> PlanOptions {
        PlanOptions { resolution: None, hash: None, ..self.plan }
    }

    fn hash(&self) -> KeyHash {
        self.plan.hash.unwrap_or_default()
    }
}
