//! The flags that choose a plan, learn one, or shape envelopes.

use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use geoshard_core::{Anchor, Grid, KeyHash, PlanOptions, UnknownName};
use geoshard_jobs::options;
use geoshard_jobs::routing::{Assignment, EnvelopeOptions, GivenPlan, Learning, RouteOptions};

use crate::area_flags::AreaFlags;
use crate::strategy_flags::StrategyFlags;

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
}

impl EnvelopeFlags {
    pub fn job(&self) -> EnvelopeOptions {
        options!(EnvelopeOptions { id_fields: self.id_field.clone(), cover: self.cover })
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum AssignName {
    /// Ranges of cells: even load, and neighbours together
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

    /// Cut the plain cell order into this many ranges a partition [default: cut where few neighbours are parted]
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
}
