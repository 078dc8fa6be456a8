//! Making a plan from a sample: the options, the report, and which way it is made.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use geoshard_core::{Learned, Plan, PlanOptions};
use serde::{Serialize, Serializer};

use super::{HaloCost, Measured, cells, measured, save};
use crate::map::{MapOptions, Page};
use crate::routing::{Learning, StrategyOptions, check_plan_output, plan_at};
use crate::source::Source;
use crate::{Counts, InputOptions, JobError, Observer, Result};

/// The options of [`learn`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct PlanningOptions {
    /// The grid, the resolution, the partitions, the hash and the anchor.
    pub keys: PlanOptions,
    /// Decides the sample.
    pub seed: Option<u64>,
    /// With none, it learns ranges of cells.
    pub strategy: StrategyOptions,
    /// How cells are learned.
    pub learning: Learning,
    /// Move as little load as possible from this plan. Its grid, resolution and partitions are the defaults.
    pub from: Option<OldPlan>,
    /// Of a topic, learn from about this many of the newest messages. The default is a million, or all of `since`.
    pub last: Option<u64>,
    /// Of a topic on a broker, learn from the messages that were sent within this time.
    pub since: Option<Duration>,
    /// A file to save the plan in.
    pub output: Option<PathBuf>,
    /// The files to draw the report in.
    pub map: MapOptions,
    /// Measure the messages that a halo of this many metres would add.
    pub halo_m: Option<f64>,
}

/// The plan that a new one is to replace.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum OldPlan {
    /// In a file, or stored with a topic.
    At(OsString),
    /// In memory.
    Loaded(Box<Plan>),
}

/// What [`learn`] made. It serializes as its report, with any `halo`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Planned {
    /// The plan.
    #[serde(skip)]
    pub plan: Plan,
    /// How it does on the sample.
    #[serde(flatten)]
    pub report: PlanReport,
    /// The records that were read, and those that were left out.
    #[serde(skip)]
    pub counts: Counts,
    /// What the halo that was asked about would cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halo: Option<HaloCost>,
}

/// How a plan does beside the old plan, or else the default hash. It serializes as `docs/formats.md` describes.
#[derive(Debug, Clone)]
pub enum PlanReport {
    /// Of a plan whose cells were learned.
    Cells(Box<Learned>),
    /// Of a plan that is keyed by fields, or that needs no learning.
    Measured(Box<Measured>),
}

impl Serialize for PlanReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Cells(learned) => learned.report.serialize(serializer),
            Self::Measured(measured) => measured.serialize(serializer),
        }
    }
}

/// Learns a balanced plan from an input. Give it in time order, so that each stretch of time can be made even.
///
/// # Errors
/// If the options are wrong, the input fails or has no usable record, or a file cannot be written.
pub fn learn(
    input: &InputOptions,
    options: &PlanningOptions,
    observer: &Arc<dyn Observer>,
) -> Result<Planned> {
    let PlanningOptions { strategy, from, map, .. } = options;
    if from.is_some() && options.learning.ranges_per_partition.is_some() {
        return Err(JobError::option("`from_=` does not go with `ranges_per_partition=`"));
    }
    let output = options.output.as_deref();
    output.map_or(Ok(()), |path| check_plan_output(path, input.path()))?;
    let old_path =
        if let Some(OldPlan::At(address)) = from { Some(Path::new(address)) } else { None };
    let used = map.apart_from(&[output, old_path, input.path()])?;
    let old = match from {
        Some(OldPlan::At(address)) => Some(plan_at(address, &input.topics)?),
        Some(OldPlan::Loaded(plan)) => Some(Plan::clone(plan)),
        None => None,
    };
    let key = strategy.key()?;
    let is_of_cells = match strategy.is_given() {
        true => strategy.must_learn() && key.is_none(),
        false => old.as_ref().is_none_or(|old| old.field_key().is_none()),
    };
    let make = if is_of_cells { cells::learn } else { measured::make };
    let planned = make(&Source::new(input, observer), options, old.clone(), &used)?;
    map.write(|| match &planned.report {
        PlanReport::Cells(learned) => Page::of_new_plan(learned, old.as_ref()),
        PlanReport::Measured(measured) => measured.page(),
    })?;
    output.map_or(Ok(()), |path| save(&planned.plan, path))?;
    Ok(planned)
}
