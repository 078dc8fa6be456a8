//! Passes over an input that learn from it.

use anyhow::{Context, Result};
use geoshard_core::{
    Assign, CompareOptions, Comparer, LearnOptions, Observation, Plan, PlanOptions, RangeOptions,
    Sample,
};
use geoshard_io::Reader;

use crate::exit::usage;
use crate::input::{Counts, InputFlags};
use crate::plan_flags::RouteFlags;
use crate::rejects::Rejects;

/// Adds an input's records to the sample, in their order.
pub fn observe(
    input: &InputFlags,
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

/// Adds an input's records to a comparison, in their order.
pub fn sight(
    input: &InputFlags,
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
pub fn ranges(
    input: &InputFlags,
    route: &RouteFlags,
    partitions: Option<u32>,
) -> Result<(Plan, Reader)> {
    let (mut plan, key, seed) =
        (route.keys.options(), route.strategy.key()?, route.keys.seed.unwrap_or(0));
    plan.partitions = plan.partitions.or(partitions);
    check_for_ranges(plan, key.is_some())?;
    let open = input.rereadable()?;
    let reader = open()?;
    let name = reader.name().to_owned();
    let learned = if let Some(key) = key {
        let mut options = CompareOptions::default();
        (options.plan, options.keys, options.seed) = (plan, vec![key.clone()], seed);
        let mut comparer = Comparer::new(options).map_err(usage)?;
        sight(input, reader, &mut comparer, None)?;
        comparer.learn_ranges(&key, None)
    } else {
        let (mut options, mut range) = (LearnOptions::default(), RangeOptions::default());
        range.ranges_per_partition = Some(1);
        (options.plan, options.assign, options.seed) = (plan, Assign::Range(range), seed);
        let mut sample = Sample::new(options).map_err(usage)?;
        observe(input, reader, &mut sample, &options, None)?;
        sample.learn().map(|learned| learned.plan)
    };
    Ok((learned.context(name)?, open()?))
}

/// Refuses what learned ranges would pass over in silence.
pub fn check_for_ranges(options: PlanOptions, of_fields: bool) -> Result<()> {
    match options {
        _ if options.hash.is_some() => Err(usage("--hash has no effect on ranges")),
        _ if of_fields && options.resolution.is_some() => {
            Err(usage("--resolution has no effect on a --key-field"))
        }
        _ => Ok(()),
    }
}
