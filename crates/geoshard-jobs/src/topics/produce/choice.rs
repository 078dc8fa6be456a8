//! Which plan a producer writes under: the stored one, a given one, or one that it learns.

use geoshard_core::{Learned, Plan, PlanError, Sample};
use geoshard_io::Reader;
use geoshard_stream::{ConsumerOptions, Topic};

use super::ProduceOptions;
use crate::routing::{Learning, RouteOptions, learning};
use crate::source::Source;
use crate::{JobError, Result};

pub(super) struct Chosen {
    pub(super) plan: Plan,
    /// For the second pass, if learning took a first.
    pub(super) reader: Option<Reader>,
    pub(super) learned: Option<Learned>,
}

/// `current` is where `topic` leads after its migrations, and `stored` is the plan there.
pub(super) fn choose(
    source: &Source,
    options: &ProduceOptions,
    topic: &Topic,
    current: &Topic,
    stored: Option<Plan>,
) -> Result<Chosen> {
    let (route, is_new) = (&options.route, stored.is_none());
    let fixes_the_plan = route.plan.is_some() || route.areas.is_some() || route.strategy.is_given();
    if options.balance.is_some() && fixes_the_plan {
        return Err(JobError::option(
            "`balance=` learns a plan of cells, so it goes with no `plan=`, `areas=`, `strategy=` or `key_field=`",
        ));
    }
    // Someone may have made the topic beforehand, with its partitions.
    let partitions = if is_new { topic.partitions()? } else { None };
    let plan = match (&options.balance, stored) {
        // A relay restarts with the same options, on an input that has grown.
        (Some(learning), _) if is_new || options.group.is_none() => {
            return balance(source, learning, route, partitions);
        }
        (_, None) if route.must_learn() => {
            let (plan, reader) = learning::ranges(source, route, partitions)?;
            return Ok(Chosen { plan, reader: Some(reader), learned: None });
        }
        (_, Some(stored)) if route.plan.is_none() => agree(source, route, topic, current, stored)?,
        _ => route.resolve_for(partitions, &source.observer)?,
    };
    Ok(Chosen { plan, reader: None, learned: None })
}

fn balance(
    source: &Source,
    learning: &Learning,
    route: &RouteOptions,
    partitions: Option<u32>,
) -> Result<Chosen> {
    let mut options = learning.options(route.keys, route.seed)?;
    options.plan.partitions = options.plan.partitions.or(partitions);
    let mut sample = Sample::new(options).map_err(JobError::option)?;
    let open = source.rereadable()?;
    let (name, usable) = match source.topic()? {
        Some(topic) => {
            let all = ConsumerOptions::default();
            let (_, usable) =
                learning::observe_topic(source, &topic, all, &mut sample, &options, None)?;
            (topic.to_string(), Some(usable))
        }
        None => {
            let reader = open()?;
            let name = reader.name().to_owned();
            learning::observe(source, reader, &mut sample, &options, None)?;
            (name, None)
        }
    };
    let learned = sample.learn();
    // Rejections are reported in the second pass. If there is to be none, they are the explanation.
    if matches!(learned, Err(PlanError::EmptySample)) {
        let mut rejects = source.rejects(&[])?;
        source.pass(open()?, Some(&mut rejects), |_, (): &mut ()| Ok(()), |(), _| Ok(()))?;
    }
    let mut learned = learned.map_err(JobError::plan(name))?;
    learned.report.records = usable.unwrap_or(learned.report.records);
    Ok(Chosen { plan: learned.plan.clone(), reader: Some(open()?), learned: Some(learned) })
}

/// A service that was set up before a migration keeps its options. So they may describe the plan of the
/// topic that it names, or that of the `current` one.
fn agree(
    source: &Source,
    route: &RouteOptions,
    topic: &Topic,
    current: &Topic,
    stored: Plan,
) -> Result<Plan> {
    let areas = route.read_areas(&source.observer)?;
    let agreed = |stored: Plan| {
        let has_other_areas = areas.as_ref().is_some_and(|areas| stored.areas() != Some(areas));
        let of_areas = || "it has other areas: leave out `areas=` to append under it".to_owned();
        match route.conflict(&stored)?.or(has_other_areas.then(of_areas)) {
            Some(difference) => {
                Err(JobError::PlanConflict { topic: current.to_string(), difference })
            }
            None => Ok(stored),
        }
    };
    if topic.to_string() == current.to_string() {
        return agreed(stored);
    }
    // A covering's resolution is of the plan's grid, so the old plan comes first.
    match topic.stored_plan().ok().flatten() {
        Some(old) => agreed(old).or_else(|_| agreed(stored)),
        None => agreed(stored).or_else(|_| route.resolve(&source.observer)),
    }
}
