//! `geoshard lake`: the commands for data lakes.

pub mod advise;
pub mod check;
pub mod condition;
pub mod expire;
pub mod info;
mod log_flags;
pub mod read;
pub mod scan;
pub mod upkeep;
pub mod write;

use std::ffi::{OsStr, OsString};
use std::fmt;

use anyhow::Result;
use geoshard_io::Location;
use geoshard_jobs::lake::SizeOptions;
use geoshard_jobs::options;

use crate::exit::{Outcome, usage};
use crate::values::size;

/// Lay out, write, keep up, read, cost and audit a lake of GeoParquet files or an Iceberg table
#[derive(clap::Subcommand)]
#[command(after_help = "\
Examples:
  geoshard lake advise queries.sql --data places.parquet -o layout.json
  geoshard lake write places.parquet --to lake --layout layout.json")]
pub enum Command {
    Advise(Box<advise::Args>),
    Write(Box<write::Args>),
    Read(read::Args),
    Delete(upkeep::DeleteArgs),
    Compact(upkeep::CompactArgs),
    Expire(expire::Args),
    Info(info::Args),
    Where(condition::Args),
    Scan(Box<scan::Args>),
    Check(check::Args),
}

pub fn run(command: &Command) -> Result<Outcome> {
    match command {
        Command::Advise(args) => advise::run(args),
        Command::Scan(args) => scan::run(args),
        Command::Write(args) => write::run(args),
        Command::Read(args) => read::run(args),
        Command::Delete(args) => upkeep::delete(args),
        Command::Compact(args) => upkeep::compact(args),
        Command::Expire(args) => expire::run(args),
        Command::Info(args) => info::run(args),
        Command::Where(args) => condition::run(args),
        Command::Check(args) => check::run(args),
    }
}

#[derive(clap::Args)]
struct LakeFlags {
    /// The lake: a directory, an s3://, gs:// or az:// URL, or with --catalog NAMESPACE.TABLE
    lake: OsString,

    #[command(flatten)]
    catalog: CatalogFlag,
}

#[derive(clap::Args)]
struct CatalogFlag {
    /// The Iceberg REST catalog that has the lake; its login is GEOSHARD_CATALOG_TOKEN, or GEOSHARD_CATALOG_CREDENTIAL as ID:SECRET
    #[arg(long, value_name = "URL")]
    catalog: Option<String>,
}

impl CatalogFlag {
    fn locate(&self, lake: &OsStr) -> Result<Location> {
        let in_catalog = |url| Location::in_catalog(url, &lake.to_string_lossy());
        self.catalog.as_deref().map_or_else(|| Location::parse(lake), in_catalog).map_err(usage)
    }
}

impl LakeFlags {
    fn location(&self) -> Result<Location> {
        self.catalog.locate(&self.lake)
    }
}

impl fmt::Display for LakeFlags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lake.display().fmt(f)
    }
}

/// The flags that say when a partition is too large.
#[derive(clap::Args)]
#[command(next_help_heading = "Sizes")]
struct SizeFlags {
    /// The largest file [default: 512MB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_file_size: Option<u64>,

    /// The most rows in a partition, as a multiple of the median [default: 20]
    #[arg(long, value_name = "RATIO")]
    skew_limit: Option<f64>,

    /// Skew alone calls for no piece smaller than this [default: 32MB; in a check, the lake's own or 0]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    min_file_size: Option<u64>,
}

impl SizeFlags {
    fn job(&self) -> SizeOptions {
        let Self { max_file_size, skew_limit, min_file_size } = *self;
        options!(SizeOptions { max_file_size, min_file_size, skew_limit })
    }
}
