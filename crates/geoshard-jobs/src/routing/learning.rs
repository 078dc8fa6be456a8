//! How a plan of cells is learned, and the passes over an input that learn from it.

use std::sync::{Arc, Mutex, PoisonError};

use geoshard_core::{
    Assign, CompareOptions, Comparer, HashOptions, LearnOptions, Observation, Plan, PlanOptions,
    RangeOptions, Sample,
};
use geoshard_io::Reader;
use geoshard_stream::{ConsumerOptions, SendingOrder, Topic};

use super::RouteOptions;
use crate::rejects::Rejects;
use crate::source::Source;
use crate::{Counts, JobError, Result};

/// How a learned plan gives keys their partitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Assignment {
    /// Ranges of cells: even load, and neighbours together.
    Range,
    /// A hash of the cell, refined only where cells are too hot.
    Hash,
}

/// How to learn a plan of cells. What is not given has the default of [`LearnOptions`].
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Learning {
    /// The default is ranges.
    pub assign: Option<Assignment>,
    /// The aim for the fullest partition over the mean.
    pub max_imbalance: Option<f64>,
    /// Cut the plain cell order into this many ranges a partition. By default the graph of neighbours is cut.
    pub ranges_per_partition: Option<u32>,
    /// Spread a cell that is too hot to split over several partitions, at the cost of its order.
    pub salt: bool,
    /// The most partitions for one such cell. The default is 16.
    pub max_salts: Option<u32>,
    /// Events a second in the whole stream, for a hash.
    pub rate: Option<f64>,
    /// Events a second that one consumer can take, for a hash.
    pub capacity: Option<f64>,
    /// The most records to learn from.
    pub sample: Option<usize>,
    /// Locality is reported for neighbours within this distance.
    pub radius_km: Option<f64>,
}

impl Learning {
    pub(crate) fn options(&self, keys: PlanOptions, seed: Option<u64>) -> Result<LearnOptions> {
        if self.max_salts.is_some() && !self.salt {
            return Err(JobError::option("`max_salts=` needs `salt=`"));
        }
        if self.rate.is_some() != self.capacity.is_some() {
            return Err(JobError::option("`rate=` and `capacity=` go together"));
        }
        let mut options = LearnOptions::default();
        options.plan = keys;
        options.assign = self.assign(keys)?;
        options.max_salts = if self.salt { self.max_salts.unwrap_or(16) } else { 1 };
        options.sample_size = self.sample.unwrap_or(options.sample_size);
        options.seed = seed.unwrap_or(options.seed);
        options.radius_km = self.radius_km;
        Ok(options)
    }

    /// Whether any is given that only shapes a plan of learned cells.
    pub(crate) fn shapes_cells(&self) -> bool {
        self.assign.is_some()
            || self.salt
            || self.max_imbalance.or(self.rate).or(self.capacity).is_some()
            || self.ranges_per_partition.or(self.max_salts).is_some()
    }

    fn assign(&self, keys: PlanOptions) -> Result<Assign> {
        if self.assign == Some(Assignment::Hash) {
            if self.max_imbalance.is_some() || self.ranges_per_partition.is_some() {
                return Err(JobError::option(
                    "`max_imbalance=` and `ranges_per_partition=` do not go with `assign=hash`",
                ));
            }
            let mut hash = HashOptions::default();
            (hash.rate, hash.capacity) = (self.rate, self.capacity);
            return Ok(Assign::Hash(hash));
        }
        if self.rate.is_some() || keys.hash.is_some() {
            return Err(JobError::option("`hash=`, `rate=` and `capacity=` need `assign=hash`"));
        }
        let mut range = RangeOptions::default();
        range.max_imbalance = self.max_imbalance.unwrap_or(range.max_imbalance);
        range.ranges_per_partition = self.ranges_per_partition;
        Ok(Assign::Range(range))
    }
}

/// Adds an input's records to the sample, in their order.
pub(crate) fn observe(
    input: &Source,
    reader: Reader,
    sample: &mut Sample,
    options: &LearnOptions,
    rejects: Option<&mut Rejects>,
) -> Result<Counts> {
    input.pass(
        reader,
        rejects,
        |record, seen: &mut Vec<Observation>| {
            seen.push(Observation::of(record, options));
            Ok(())
        },
        |seen, _| {
            seen.into_iter().for_each(|observation| sample.add(observation));
            Ok(())
        },
    )
}

/// Adds a topic's records to the sample, from where `reading` starts, in the order that they were sent.
///
/// To be sorted they are held in memory, so of a long topic the sample is offered an even part. This also
/// gives how many usable records there were.
pub(crate) fn observe_topic(
    input: &Source,
    topic: &Topic,
    mut reading: ConsumerOptions,
    sample: &mut Sample,
    options: &LearnOptions,
    rejects: Option<&mut Rejects>,
) -> Result<(Counts, u64)> {
    let most = options.sample_size.max(100_000).saturating_mul(3);
    let order = Arc::new(Mutex::new(SendingOrder::of_at_most(most)));
    let noted = order.clone();
    reading.notes_sending_order = true;
    let reader = input.open_topic(topic, reading, move |message| {
        noted.lock().unwrap_or_else(PoisonError::into_inner).add(message);
    })?;
    let order = || order.lock().unwrap_or_else(PoisonError::into_inner);
    let (mut kept, mut usable) = (Vec::new(), 0);
    let drop_unwanted = |kept: &mut Vec<(u64, Observation)>| {
        let order = order();
        kept.retain(|(position, _)| order.keeps(*position));
    };
    let counts = input.pass_unparsed(
        reader,
        rejects,
        |raw, position, seen: &mut Vec<_>| {
            raw.parse().map(|record| seen.push((position, Observation::of(&record, options))))
        },
        |seen, _| {
            usable += seen.len() as u64;
            kept.extend(seen);
            if kept.len() > most.saturating_add(most / 4) {
                drop_unwanted(&mut kept);
            }
            Ok(())
        },
    )?;
    drop_unwanted(&mut kept);
    order().sort(&mut kept);
    kept.into_iter().for_each(|(_, observation)| sample.add(observation));
    Ok((counts, usable))
}

/// Adds an input's records to a comparison, in their order.
pub(crate) fn extract(
    input: &Source,
    reader: Reader,
    comparer: &mut Comparer,
    rejects: Option<&mut Rejects>,
) -> Result<Counts> {
    let extractor = comparer.extractor();
    input.pass(
        reader,
        rejects,
        |record, seen: &mut Vec<_>| {
            seen.push(extractor.extract(record));
            Ok(())
        },
        |seen, _| {
            seen.into_iter().for_each(|extracted| comparer.add(extracted));
            Ok(())
        },
    )
}

/// Learns one range for each partition in a first pass, and gives the reader for the second.
pub(crate) fn ranges(
    input: &Source,
    route: &RouteOptions,
    partitions: Option<u32>,
) -> Result<(Plan, Reader)> {
    let (mut plan, key, seed) = (route.keys, route.strategy.key()?, route.seed.unwrap_or(0));
    plan.partitions = plan.partitions.or(partitions);
    check_for_ranges(plan, key.is_some())?;
    let open = input.rereadable()?;
    let reader = open()?;
    let name = reader.name().to_owned();
    let learned = if let Some(key) = key {
        let mut options = CompareOptions::default();
        (options.plan, options.keys, options.seed) = (plan, vec![key.clone()], seed);
        let mut comparer = Comparer::new(options).map_err(JobError::option)?;
        extract(input, reader, &mut comparer, None)?;
        comparer.learn_ranges(&key, None)
    } else {
        let (mut options, mut range) = (LearnOptions::default(), RangeOptions::default());
        range.ranges_per_partition = Some(1);
        (options.plan, options.assign, options.seed) = (plan, Assign::Range(range), seed);
        let mut sample = Sample::new(options).map_err(JobError::option)?;
        observe(input, reader, &mut sample, &options, None)?;
        sample.learn().map(|learned| learned.plan)
    };
    Ok((learned.map_err(JobError::plan(name))?, open()?))
}

/// Refuses what learned ranges would pass over in silence.
pub(crate) fn check_for_ranges(options: PlanOptions, of_fields: bool) -> Result<()> {
    match options {
        _ if options.hash.is_some() => Err(JobError::option("`hash=` has no effect on ranges")),
        _ if of_fields && options.resolution.is_some() => {
            Err(JobError::option("`resolution=` has no effect on a `key_field=`"))
        }
        _ => Ok(()),
    }
}
