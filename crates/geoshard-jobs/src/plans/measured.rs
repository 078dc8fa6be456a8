//! A plan that is keyed by fields, or that needs no learning, measured on a sample.

use std::path::Path;

use geoshard_core::{CompareOptions, Comparer, Comparison, FieldKey, Plan, PlanOptions, Strategy};
use serde::{Serialize, Serializer};
use serde_json::json;

use super::{HaloCost, PlanReport, Planned, PlanningOptions};
use crate::map::Page;
use crate::routing::{StrategyOptions, learning};
use crate::source::Source;
use crate::units::percent;
use crate::{JobError, Result};

const OURS: &str = "this plan";

/// A plan's figures, beside those of the old plan or the default hash.
#[derive(Debug, Clone)]
pub struct Measured {
    comparison: Comparison,
    moved: Option<f64>,
}

impl Measured {
    /// Its first row is the plan's, and its second is the old plan's or the default hash's.
    pub fn comparison(&self) -> &Comparison {
        &self.comparison
    }

    /// The share of the load that goes to another partition than under the old plan.
    pub fn moved(&self) -> Option<f64> {
        self.moved
    }

    /// The plan in one line.
    pub fn title(&self) -> String {
        let plan = &self.comparison.strategies[0].plan;
        format!("Plan {}: {}, keyed by {}", plan.id(), plan.strategy(), plan.describe_key())
    }

    /// Sentences on what moves, and on what is wrong with the plan.
    pub fn remarks(&self) -> Vec<String> {
        let moved = self.moved.map(|moved| format!("{} of the load moves.", percent(moved)));
        moved.into_iter().chain(self.comparison.strategies[0].warnings()).collect()
    }

    pub(super) fn page(&self) -> Page {
        let rows = [OURS, &self.comparison.strategies[1].name];
        Page::of_comparison(&self.comparison, &self.title(), rows, &self.remarks())
    }
}

impl Serialize for Measured {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let all = &self.comparison;
        let (ours, other) = (&all.strategies[0], &all.strategies[1]);
        let report = json!({
            "plan_id": ours.plan.id().as_str(),
            "records": all.records,
            "sampled": all.sampled,
            "radius_km": all.radius_km,
            "chance_imbalance": all.chance_imbalance,
            "plan": ours,
            other.name.replace(' ', "_"): other,
            "moved": self.moved,
            "notes": ours.warnings(),
        });
        report.serialize(serializer)
    }
}

/// How the plan comes about.
enum Recipe {
    Fixed(Box<Plan>),
    LearnedRanges(FieldKey),
}

/// With no strategy given, the old plan's strategy and key carry over.
fn recipe(strategy: &StrategyOptions, mut keys: PlanOptions, old: Option<&Plan>) -> Result<Recipe> {
    let carried = old.filter(|_| !strategy.is_given());
    let key = strategy.key()?.or(carried.and_then(Plan::field_key).cloned());
    let plan = match (carried, key) {
        (_, Some(key))
            if strategy.must_learn() || carried.map(Plan::strategy) == Some(Strategy::Range) =>
        {
            learning::check_for_ranges(keys, true)?;
            return Ok(Recipe::LearnedRanges(key));
        }
        (Some(old), Some(key)) => {
            keys.hash = keys.hash.or(old.hash());
            Plan::by_field_hash(keys, key).map_err(JobError::option)?
        }
        _ => strategy.plan(keys, None)?,
    };
    Ok(Recipe::Fixed(plan.into()))
}

pub(super) fn make(
    source: &Source,
    asked: &PlanningOptions,
    old: Option<Plan>,
    used: &[Option<&Path>],
) -> Result<Planned> {
    if asked.learning.shapes_cells() || asked.last.is_some() || asked.since.is_some() {
        return Err(JobError::option(
            "`assign=`, `salt=`, `max_imbalance=`, `ranges_per_partition=`, `rate=`, `last=` and `since=` are for learning a plan of cells",
        ));
    }
    let (strategy, mut keys) = (&asked.strategy, asked.keys);
    keys.partitions =
        keys.partitions.or(old.as_ref().filter(|_| !strategy.has_bounds()).map(Plan::partitions));
    let recipe = recipe(strategy, keys, old.as_ref())?;
    let (partitions, key) = match &recipe {
        Recipe::Fixed(plan) => (Some(plan.partitions()), plan.field_key()),
        Recipe::LearnedRanges(key) => (keys.partitions, Some(key)),
    };

    let mut options = CompareOptions::default();
    (options.plan.partitions, options.plan.anchor) = (partitions, keys.anchor);
    options.keys = key.into_iter().chain(old.as_ref().and_then(Plan::field_key)).cloned().collect();
    (options.seed, options.radius_km) = (asked.seed.unwrap_or(0), asked.learning.radius_km);
    options.batch_bytes = strategy.batch_bytes();
    options.sample_size = asked.learning.sample.unwrap_or(options.sample_size);
    let default_hash = Plan::new(options.plan).map_err(JobError::option)?;
    let mut comparer = Comparer::new(options).map_err(JobError::option)?;
    let reader = source.open()?;
    let name = reader.name().to_owned();
    let counts =
        learning::extract(source, reader, &mut comparer, Some(&mut source.rejects(used)?))?;

    let plan = match recipe {
        Recipe::Fixed(plan) => *plan,
        Recipe::LearnedRanges(key) => {
            comparer.learn_ranges(&key, old.as_ref()).map_err(JobError::plan(&name))?
        }
    };
    let moved = old.as_ref().and_then(|old| comparer.moved(old, &plan));
    let (other_name, other) = old.map_or(("default hash", default_hash), |old| ("old plan", old));
    let comparison = comparer
        .compare_only(&[(OURS.to_owned(), plan.clone()), (other_name.to_owned(), other)])
        .map_err(JobError::plan(name))?;
    Ok(Planned {
        halo: HaloCost::measure(asked.halo_m, &plan, &|| comparer.anchors())?,
        plan,
        report: PlanReport::Measured(Measured { comparison, moved }.into()),
        counts,
    })
}
