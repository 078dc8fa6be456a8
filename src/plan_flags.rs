//! The flags that choose a plan, learn one, or shape envelopes.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use geoshard_core::limits::MAX_PLAN_BYTES;
use geoshard_core::{
    Anchor, Areas, Assign, Grid, HashOptions, KeyHash, LearnOptions, Plan, PlanOptions,
    RangeOptions, UnknownName,
};
use geoshard_io::Reader;
use geoshard_jobs::options;
use geoshard_jobs::routing::{Assignment, EnvelopeOptions, GivenPlan, Learning, RouteOptions};
use geoshard_stream::Keyer;

use crate::area_flags::AreaFlags;
use crate::exit::{tell, usage};
use crate::strategy_flags::StrategyFlags;

pub fn read_plan(path: &Path) -> Result<Plan> {
    let plan = Plan::from_json(&geoshard_io::read_text(path, MAX_PLAN_BYTES)?);
    plan.with_context(|| path.display().to_string())
}

pub fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = UnknownName> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.to_ascii_lowercase().parse())
}

#[derive(clap::Args)]
#[command(next_help_heading = "Keys")]
pub struct KeyFlags {
    /// The grid of the keys [default: h3]
    #[arg(long, ignore_case = true, value_parser = one_of::<Grid>(Grid::NAMES))]
    grid: Option<Grid>,

    /// The resolution of the keys [default: 6 for h3, 10 for s2, 12 for quadkey, 5 for geohash]
    #[arg(long, value_name = "RES")]
    resolution: Option<u8>,

    /// The number of partitions [default: 12]
    #[arg(long, value_name = "N")]
    partitions: Option<u32>,

    /// How a key becomes a partition: murmur2 as Java does, crc32 as librdkafka, fnv1a as sarama [default: sha256]
    #[arg(long, ignore_case = true, value_parser = one_of::<KeyHash>(KeyHash::NAMES))]
    hash: Option<KeyHash>,

    /// The point that stands for a geometry [default: surface]
    #[arg(long, ignore_case = true, value_parser = one_of::<Anchor>(Anchor::NAMES))]
    anchor: Option<Anchor>,

    /// Decides samples, and the random and sticky strategies [default: 0, but each producer takes its own turns]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

impl KeyFlags {
    pub fn options(&self) -> PlanOptions {
        let mut options = PlanOptions::default();
        options.grid = self.grid;
        options.resolution = self.resolution;
        options.partitions = self.partitions;
        options.hash = self.hash;
        options.anchor = self.anchor;
        options
    }
}

#[derive(clap::Args)]
pub struct RouteFlags {
    #[command(flatten)]
    pub keys: KeyFlags,

    /// Route by this plan file, from `geoshard plan`
    #[arg(long, value_name = "FILE", conflicts_with = "areas")]
    plan: Option<PathBuf>,

    #[command(flatten)]
    pub envelopes: EnvelopeFlags,

    #[command(flatten)]
    pub strategy: StrategyFlags,

    #[command(flatten)]
    areas: AreaFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Keys")]
pub struct EnvelopeFlags {
    /// Take each event id from this field, not from the content; repeat it, or use commas, for several
    #[arg(long, value_name = "PATH")]
    id_field: Vec<String>,

    /// Add the cells that each geometry touches at this resolution, as routing hints
    #[arg(long, value_name = "RES")]
    pub cover: Option<u8>,
}

impl RouteFlags {
    pub fn job(&self) -> RouteOptions {
        options!(RouteOptions {
            plan: self.plan.clone().map(GivenPlan::File),
            keys: self.keys.options(),
            seed: self.keys.seed,
            strategy: self.strategy.job(),
            areas: self.areas.job(),
        })
    }

    pub fn plan_path(&self) -> Option<&Path> {
        self.plan.as_deref()
    }

    /// The files that these flags read.
    pub fn paths(&self) -> [Option<&Path>; 2] {
        [self.plan_path(), self.areas.path()]
    }

    pub fn areas(&self) -> Result<Option<Arc<Areas>>> {
        let areas = self.areas.read()?;
        areas
            .iter()
            .flat_map(|areas| areas.warnings())
            .for_each(|warning| tell(format!("note: {warning}")));
        Ok(areas)
    }

    /// The plan of `--plan`, which the other flags must agree with, or else the one that they describe.
    /// That has `partitions`, if they name no number.
    pub fn plan(&self, partitions: Option<u32>) -> Result<Plan> {
        let Some(path) = &self.plan else {
            let mut options = self.keys.options();
            options.partitions =
                options.partitions.or(partitions.filter(|_| !self.strategy.has_bounds()));
            return self.strategy.plan(options, self.areas()?);
        };
        let plan = read_plan(path)?;
        match self.conflict(&plan)? {
            Some(conflict) => {
                Err(usage(format!("the options conflict with {}: {conflict}", path.display())))
            }
            None => Ok(plan),
        }
    }

    /// Says how the flags differ from a plan that exists, if they do.
    pub fn conflict(&self, plan: &Plan) -> Result<Option<String>> {
        let of_keys = plan.check_options(self.keys.options()).err().map(|error| error.to_string());
        Ok(self.strategy.conflict(plan)?.or(of_keys))
    }

    /// Whether the plan that they describe has to be learned from the input.
    pub fn must_learn(&self) -> bool {
        self.strategy.must_learn() && self.paths() == [None, None]
    }
}

impl EnvelopeFlags {
    pub fn job(&self) -> EnvelopeOptions {
        options!(EnvelopeOptions { id_fields: self.id_field.clone(), cover: self.cover })
    }

    pub fn configure(&self, mut keyer: Keyer) -> Result<Keyer> {
        keyer = keyer.with_id_fields(self.id_field.clone());
        match self.cover {
            Some(resolution) => {
                keyer.with_cover(resolution).map_err(|error| usage(format!("--cover: {error}")))
            }
            None => Ok(keyer),
        }
    }

    /// One covering can take megabytes, so a batch must then hold few.
    pub fn fit_batches(&self, reader: Reader) -> Reader {
        const COVERED_RECORDS: NonZeroUsize = NonZeroUsize::new(16).unwrap();
        if self.cover.is_some() { reader.with_batch_records(COVERED_RECORDS) } else { reader }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum AssignName {
    /// Ranges of the grid's cell order: even load, and neighbours together
    Range,
    /// A hash of the cell, refined only where cells are too hot
    Hash,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Learning")]
pub struct LearnFlags {
    /// How keys are assigned to partitions [default: range]
    #[arg(long, ignore_case = true)]
    assign: Option<AssignName>,

    /// The aim for the fullest partition over the mean [default: 1.05]
    #[arg(long, value_name = "RATIO")]
    max_imbalance: Option<f64>,

    /// Give each partition this many ranges [default: as many as drift calls for]
    #[arg(long, value_name = "N")]
    ranges_per_partition: Option<u32>,

    /// Spread a cell that is too hot to split over several partitions, at the cost of its order
    #[arg(long)]
    salt: bool,

    /// The most partitions that --salt spreads one cell over [default: 16]
    #[arg(long, value_name = "N", requires = "salt")]
    max_salts: Option<u32>,

    /// Events a second in the whole stream, for --assign hash
    #[arg(long, value_name = "EVENTS", requires = "capacity")]
    rate: Option<f64>,

    /// Events a second that one consumer can take, for --assign hash
    #[arg(long, value_name = "EVENTS", requires = "rate")]
    capacity: Option<f64>,

    /// The most records to learn from, chosen evenly from the whole input [default: 1000000]
    #[arg(long, value_name = "N")]
    pub sample: Option<usize>,

    /// Report locality for neighbours within this distance [default: from the sample's density]
    #[arg(long, value_name = "KM")]
    pub radius: Option<f64>,
}

impl LearnFlags {
    pub fn job(&self) -> Learning {
        options!(Learning {
            assign: self.assign.map(|name| match name {
                AssignName::Range => Assignment::Range,
                AssignName::Hash => Assignment::Hash,
            }),
            max_imbalance: self.max_imbalance,
            ranges_per_partition: self.ranges_per_partition,
            salt: self.salt,
            max_salts: self.max_salts,
            rate: self.rate,
            capacity: self.capacity,
            sample: self.sample,
            radius_km: self.radius,
        })
    }

    pub fn options(&self, keys: &KeyFlags) -> Result<LearnOptions> {
        let mut options = LearnOptions::default();
        options.plan = keys.options();
        options.assign = self.assign(keys)?;
        options.max_salts = if self.salt { self.max_salts.unwrap_or(16) } else { 1 };
        options.sample_size = self.sample.unwrap_or(options.sample_size);
        options.seed = keys.seed.unwrap_or(options.seed);
        options.radius_km = self.radius;
        Ok(options)
    }

    fn assign(&self, keys: &KeyFlags) -> Result<Assign> {
        if self.assign == Some(AssignName::Hash) {
            if self.max_imbalance.is_some() || self.ranges_per_partition.is_some() {
                return Err(usage(
                    "--max-imbalance and --ranges-per-partition do not go with --assign hash",
                ));
            }
            let mut hash = HashOptions::default();
            (hash.rate, hash.capacity) = (self.rate, self.capacity);
            return Ok(Assign::Hash(hash));
        }
        if self.rate.is_some() || keys.hash.is_some() {
            return Err(usage("--hash, --rate and --capacity need --assign hash"));
        }
        let mut range = RangeOptions::default();
        range.max_imbalance = self.max_imbalance.unwrap_or(range.max_imbalance);
        range.ranges_per_partition = self.ranges_per_partition;
        Ok(Assign::Range(range))
    }
}
