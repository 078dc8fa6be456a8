//! Learning a plan of cells, from a file or from a topic's newest records.

use std::path::Path;

use geoshard_core::{Assign, Plan, PlanError, Sample};
use geoshard_stream::ConsumerOptions;

use super::{HaloCost, PlanReport, Planned, PlanningOptions};
use crate::routing::learning::{observe, observe_topic};
use crate::source::Source;
use crate::{JobError, Notice, Result};

const USUALLY_RECENT: u64 = 1_000_000;
const MOST_RECENT: u64 = 20_000_000;

pub(super) fn learn(
    source: &Source,
    asked: &PlanningOptions,
    old: Option<Plan>,
    used: &[Option<&Path>],
) -> Result<Planned> {
    if asked.last.is_some_and(|last| !(1..=MOST_RECENT).contains(&last)) {
        return Err(JobError::Option(format!("`last=` takes 1 to {MOST_RECENT}")));
    }
    let mut options = asked.learning.options(asked.keys, asked.seed)?;
    match &mut options.assign {
        _ if !asked.strategy.is_given() => {}
        Assign::Range(range) => range.ranges_per_partition = range.ranges_per_partition.or(Some(1)),
        _ => return Err(JobError::option("`strategy=range` does not go with `assign=hash`")),
    }
    options.plan = old.as_ref().map_or(options.plan, |old| options.plan.or_those_of(old));
    let mut sample = Sample::new(options).map_err(JobError::option)?;
    let (name, counts, usable) = match source.topic()? {
        Some(named) => {
            let (topic, mut reading) = (named.current()?, ConsumerOptions::default());
            if topic.to_string() != named.to_string() {
                let note = format!(
                    "{named} has migrated, so this learns only from what {topic} has taken since."
                );
                source.observer.notice(Notice::Note(&note));
            }
            reading.last = asked.last.or(asked.since.is_none().then_some(USUALLY_RECENT));
            reading.since = asked.since;
            let rejects = Some(&mut source.rejects(used)?);
            let (counts, usable) =
                observe_topic(source, &topic, reading, &mut sample, &options, rejects)?;
            (topic.to_string(), counts, Some(usable))
        }
        None if asked.last.is_some() => {
            return Err(JobError::option("`last=` needs a topic as the input"));
        }
        None if asked.since.is_some() => {
            return Err(JobError::option("`since=` needs a topic as the input"));
        }
        None => {
            let (reader, rejects) = (source.open()?, &mut source.rejects(used)?);
            let name = reader.name().to_owned();
            (name, observe(source, reader, &mut sample, &options, Some(rejects))?, None)
        }
    };
    let learned = old.as_ref().map_or_else(|| sample.learn(), |old| sample.learn_from(old));
    let name = match (&learned, asked.since) {
        (Err(PlanError::EmptySample), Some(span)) => {
            format!("the last {} of {name}", humantime::format_duration(span))
        }
        _ => name,
    };
    let mut learned = learned.map_err(JobError::plan(name))?;
    learned.report.records = usable.unwrap_or(learned.report.records);
    let halo = HaloCost::measure(asked.halo_m, &learned.plan, &|| sample.anchors())?;
    Ok(Planned {
        plan: learned.plan.clone(),
        report: PlanReport::Cells(learned.into()),
        counts,
        halo,
    })
}
