//! The flags that choose a strategy, and a key that is not the geometry's cell.

use std::num::NonZeroU32;

use geoshard_core::Strategy;
use geoshard_jobs::options;
use geoshard_jobs::routing::{Remedy, StrategyOptions, Tuning};

use crate::plan_flags::one_of;
use crate::values::batch_size;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum SpreadName {
    /// Put one of --salts prefixes first; a scan becomes as many scans
    Salt,
    /// Reverse the key's characters; there are no scans
    Reverse,
    /// Hash the key; there are no scans
    Hash,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Strategy")]
pub struct TuningFlags {
    /// The remedy for ranges of a sequential key, such as a time
    #[arg(long, ignore_case = true, requires = "key_field")]
    spread: Option<SpreadName>,

    /// The prefixes of --spread salt [default: 4]
    #[arg(long, value_name = "M", requires = "spread")]
    salts: Option<u32>,

    /// The bytes that the sticky strategy sends to one partition [default: 16384]
    #[arg(long, value_name = "SIZE", value_parser = batch_size)]
    batch_bytes: Option<NonZeroU32>,
}

impl TuningFlags {
    pub fn job(&self) -> Tuning {
        let spread = self.spread.map(|name| match name {
            SpreadName::Salt => Remedy::Salt,
            SpreadName::Reverse => Remedy::Reverse,
            SpreadName::Hash => Remedy::Hash,
        });
        options!(Tuning { spread, salts: self.salts, batch_bytes: self.batch_bytes })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Strategy")]
pub struct StrategyFlags {
    /// How records get their partitions; range with no --bounds learns them from the input [default: hash, unless a plan is being learned]
    #[arg(long, ignore_case = true, value_parser = one_of::<Strategy>(Strategy::NAMES))]
    strategy: Option<Strategy>,

    /// Key by this field, and not by cell; repeat it, or use commas, for a composite key
    #[arg(long, value_name = "PATH")]
    key_field: Vec<String>,

    /// The keys at which the second and later ranges start, in order
    #[arg(long, value_name = "KEY,KEY", value_delimiter = ',', allow_hyphen_values = true)]
    bounds: Vec<String>,

    #[command(flatten)]
    tuning: TuningFlags,
}

impl StrategyFlags {
    pub fn job(&self) -> StrategyOptions {
        options!(StrategyOptions {
            strategy: self.strategy,
            key_fields: self.key_field.clone(),
            bounds: self.bounds.clone(),
            tuning: self.tuning.job(),
        })
    }
}
