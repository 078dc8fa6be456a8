//! Learning a plan of cells, from a file or from a topic's newest records.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use geoshard_core::{Assign, LearnOptions, Observation, Plan, Sample};
use geoshard_stream::{SendingOrder, Topic};

use super::{HaloCost, PlanReport, Planned, PlanningOptions};
use crate::routing::learning::observe;
use crate::source::Source;
use crate::{Counts, JobError, Result};

const USUALLY_RECENT: u64 = 1_000_000;
/// They are held in memory, to be put in time order.
const MOST_RECENT: u64 = 20_000_000;

pub(super) fn learn(
    source: &Source,
    asked: &PlanningOptions,
    old: Option<Plan>,
    used: &[Option<&Path>],
) -> Result<Planned> {
    let last = asked.last.unwrap_or(USUALLY_RECENT);
    if !(1..=MOST_RECENT).contains(&last) {
        return Err(JobError::Option(format!("`last=` takes 1 to {MOST_RECENT}")));
    }
    let mut options = asked.learning.options(asked.keys, asked.seed)?;
    match &mut options.assign {
        _ if !asked.strategy.is_given() => {}
        Assign::Range(_) if old.is_some() => {}
        Assign::Range(range) => range.ranges_per_partition = range.ranges_per_partition.or(Some(1)),
        _ => return Err(JobError::option("`strategy=range` does not go with `assign=hash`")),
    }
    options.plan = old.as_ref().map_or(options.plan, |old| options.plan.or_those_of(old));
    let mut sample = Sample::new(options).map_err(JobError::option)?;
    let (name, counts) = match source.topic()? {
        Some(topic) => {
            let topic = topic.current()?;
            (topic.to_string(), observe_recent(source, &topic, last, used, &mut sample, &options)?)
        }
        None if asked.last.is_some() => {
            return Err(JobError::option("`last=` needs a topic as the input"));
        }
        None => {
            let (reader, rejects) = (source.open()?, &mut source.rejects(used)?);
            let name = reader.name().to_owned();
            (name, observe(source, reader, &mut sample, &options, Some(rejects))?)
        }
    };
    let learned = old.as_ref().map_or_else(|| sample.learn(), |old| sample.learn_from(old));
    let learned = learned.map_err(JobError::plan(name))?;
    let halo = HaloCost::measure(asked.halo_m, &learned.plan, &|| sample.anchors())?;
    Ok(Planned {
        plan: learned.plan.clone(),
        report: PlanReport::Cells(learned.into()),
        counts,
        halo,
    })
}

/// Adds a topic's newest records to the sample, in the order that they were sent.
fn observe_recent(
    source: &Source,
    topic: &Topic,
    last: u64,
    used: &[Option<&Path>],
    sample: &mut Sample,
    options: &LearnOptions,
) -> Result<Counts> {
    let (order, mut all) = (Arc::new(Mutex::new(SendingOrder::default())), Vec::new());
    let noted = order.clone();
    let reader = source.open_topic(topic, Some(last), move |message| {
        noted.lock().unwrap_or_else(PoisonError::into_inner).add(message);
    })?;
    let counts = source.pass_unparsed(
        reader,
        Some(&mut source.rejects(used)?),
        |raw, position, seen: &mut Vec<_>| {
            raw.parse().map(|record| seen.push((position, Observation::of(&record, options))))
        },
        |seen, _| {
            all.extend(seen);
            Ok(())
        },
    )?;
    order.lock().unwrap_or_else(PoisonError::into_inner).sort(&mut all);
    all.into_iter().for_each(|(_, observation)| sample.add(observation));
    Ok(counts)
}
