//! Choosing the plan that routes records: from a file, from options, or by learning it.

pub(crate) mod learning;
mod strategy;

use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use geoshard_core::limits::MAX_PLAN_BYTES;
use geoshard_core::{Areas, Plan, PlanOptions};
use geoshard_io::Reader;
use geoshard_stream::{Keyer, Topic};
pub use learning::{Assignment, Learning};
pub use strategy::{Remedy, StrategyOptions, Tuning};

use crate::formats::stored_settings;
use crate::topics::TopicOptions;
use crate::{AreaOptions, JobError, Notice, Observer, Result, files};

/// Describes a plan, or names one that the rest must agree with.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RouteOptions {
    /// A plan that exists.
    pub plan: Option<GivenPlan>,
    /// The grid, the resolution, the partitions, the hash and the anchor.
    pub keys: PlanOptions,
    /// Decides samples, and the random and sticky strategies.
    pub seed: Option<u64>,
    /// How records get their partitions.
    pub strategy: StrategyOptions,
    /// Key by the area that holds each anchor.
    pub areas: Option<AreaOptions>,
}

/// A plan that exists.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum GivenPlan {
    /// In a file.
    File(PathBuf),
    /// In memory.
    Loaded(Box<Plan>),
}

/// What an envelope has besides its route.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct EnvelopeOptions {
    /// The paths of the fields that make the event id. Commas also part them. With none it comes from the content.
    pub id_fields: Vec<String>,
    /// Add the cells that each geometry touches at this resolution.
    pub cover: Option<u8>,
}

impl GivenPlan {
    /// The plan itself.
    ///
    /// # Errors
    /// If its file cannot be read, or holds no plan.
    pub fn load(&self) -> Result<Plan> {
        match self {
            Self::Loaded(plan) => Ok(Plan::clone(plan)),
            Self::File(path) => Plan::from_json(&geoshard_io::read_text(path, MAX_PLAN_BYTES)?)
                .map_err(JobError::plan(path.display())),
        }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }
}

/// The plan in a file, or that of a topic, after any migration that has finished.
///
/// # Errors
/// If it cannot be read, or there is none.
pub fn plan_at(address: impl AsRef<OsStr>, topics: &TopicOptions) -> Result<Plan> {
    let path = Path::new(address.as_ref());
    match topics.existing(address.as_ref())? {
        Some(topic) => {
            topic.current()?.stored_plan()?.ok_or(JobError::NoPlan { name: topic.to_string() })
        }
        None if path.is_dir() => {
            Err(JobError::NoPlan { name: format!("{} is a directory that", path.display()) })
        }
        None => GivenPlan::File(path.to_owned()).load(),
    }
}

/// Refuses, before any work, to save a plan over the input or over a topic's plan.
///
/// # Errors
/// Also if the file has no folder to go in.
pub fn check_plan_output(path: &Path, input: Option<&Path>) -> Result<()> {
    files::check_output("output", path, &[input])?;
    if path.ends_with("plan.json") && path.with_file_name("partition-0000.jsonl").exists() {
        return Err(JobError::Option(format!(
            "saving to {} would replace a topic's plan, so its keys would move and lose their order",
            path.display()
        )));
    }
    Ok(())
}

impl RouteOptions {
    /// The plan that is given, or else the one that the options describe. It learns nothing.
    ///
    /// # Errors
    /// If the options are wrong, or conflict with the given plan.
    pub fn resolve(&self, observer: &Arc<dyn Observer>) -> Result<Plan> {
        self.resolve_for(None, observer)
    }

    /// As [`resolve`](Self::resolve), with this many partitions if the options name no number.
    pub(crate) fn resolve_for(
        &self,
        partitions: Option<u32>,
        observer: &Arc<dyn Observer>,
    ) -> Result<Plan> {
        let Some(given) = &self.plan else {
            let mut options = self.keys;
            options.partitions =
                options.partitions.or(partitions.filter(|_| !self.strategy.has_bounds()));
            return self.strategy.plan(options, self.read_areas(observer)?);
        };
        if self.areas.is_some() {
            return Err(JobError::option("`plan=` does not go with `areas=`"));
        }
        let plan = given.load()?;
        let name = given.path().map_or("the plan".to_owned(), |path| path.display().to_string());
        match self.conflict(&plan)? {
            Some(conflict) => {
                Err(JobError::Option(format!("the options conflict with {name}: {conflict}")))
            }
            None => Ok(plan),
        }
    }

    /// The files that these options read.
    pub(crate) fn paths(&self) -> [Option<&Path>; 2] {
        [
            self.plan.as_ref().and_then(GivenPlan::path),
            self.areas.as_ref().and_then(AreaOptions::path),
        ]
    }

    pub(crate) fn read_areas(&self, observer: &Arc<dyn Observer>) -> Result<Option<Arc<Areas>>> {
        let areas = self.areas.as_ref().map(AreaOptions::read).transpose()?;
        for warning in areas.iter().flat_map(|areas| areas.warnings()) {
            observer.notice(Notice::Note(&warning));
        }
        Ok(areas)
    }

    /// Says how the options differ from a plan that exists, if they do.
    pub(crate) fn conflict(&self, plan: &Plan) -> Result<Option<String>> {
        let of_keys = plan.check_options(self.keys).err().map(|error| error.to_string());
        Ok(self.strategy.conflict(plan)?.or(of_keys))
    }

    /// Whether the plan that they describe has to be learned from the input.
    pub(crate) fn must_learn(&self) -> bool {
        self.strategy.must_learn() && self.plan.is_none() && self.areas.is_none()
    }
}

impl EnvelopeOptions {
    pub(crate) fn id_paths(&self) -> Vec<String> {
        let paths = self.id_fields.iter().flat_map(|paths| paths.split(','));
        paths.map(|path| path.trim().to_owned()).collect()
    }

    /// With what a topic has stored, where these are silent.
    pub(crate) fn or_those_of(&self, topic: Option<&Topic>, plan: &Plan) -> Result<Self> {
        let settings = topic.map(|topic| stored_settings(&topic.current()?)).transpose()?;
        let Some(stored) = settings.and_then(|settings| settings.envelopes) else {
            return Ok(self.clone());
        };
        let cover = self.cover.or(stored.cover_on(plan.grid()));
        let id_fields = if self.id_fields.is_empty() { &stored.id_fields } else { &self.id_fields };
        Ok(Self { id_fields: id_fields.clone(), cover })
    }

    /// For records that go to no topic. A producer has a keyer of its own.
    pub(crate) fn keyer(&self, plan: Plan) -> Result<Keyer> {
        if self.id_paths().iter().any(String::is_empty) {
            return Err(JobError::option("`id_field=` has an empty path"));
        }
        let keyer = Keyer::new(plan).with_id_fields(self.id_paths());
        let wrong = |error| JobError::Option(format!("`cover=`: {error}"));
        self.cover
            .map_or(Ok(keyer.clone()), |resolution| keyer.with_cover(resolution).map_err(wrong))
    }
}

/// One covering can take megabytes, so a batch must then hold few.
pub(crate) fn fit_batches(reader: Reader, keyer: &Keyer) -> Reader {
    const COVERED_RECORDS: NonZeroUsize = NonZeroUsize::new(16).unwrap();
    if keyer.has_cover() { reader.with_batch_records(COVERED_RECORDS) } else { reader }
}
