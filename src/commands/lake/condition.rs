use anyhow::Result;
use geoshard_core::Window;
use geoshard_io::Location;
use geoshard_jobs::lake::{self, ConditionOptions};
use geoshard_jobs::options;

use crate::exit::Outcome;
use crate::output;
use crate::terminal::Terminal;
use crate::values::{location, window};

/// Print the SQL condition that prunes a lake for a window, and misses no row
#[derive(clap::Args)]
#[command(after_help = "\
The condition holds for the lake as it is now, so ask again after a write.

Examples:
  geoshard lake where lake --bbox 9.4,47.0,9.7,47.3
  geoshard lake where lake --bbox 177,-19,-179,-16
  geoshard lake where lake --region catchment.geojson")]
pub struct Args {
    #[command(flatten)]
    lake: super::LakeFlags,

    /// The window, in degrees; a west that is east of the east crosses the antimeridian
    #[arg(long, value_name = "W,S,E,N", allow_hyphen_values = true, value_parser = window)]
    bbox: Option<Window>,

    /// The shapes in this file, instead of a window
    #[arg(long, value_name = "FILE", value_parser = location())]
    region: Option<Location>,

    /// Print the condition inside a JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let options =
        options!(ConditionOptions { bbox: args.bbox, region: Vec::from_iter(args.region.clone()) });
    let condition = lake::condition(&args.lake.location()?, &options, &Terminal::observer())?;
    match args.json {
        true => output::print_json(&serde_json::json!({ "condition": condition }))?,
        false => output::print(format!("{condition}\n").as_bytes())?,
    }
    Ok(Outcome::Done)
}
