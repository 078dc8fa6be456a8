use std::io;

use anyhow::Result;
use geoshard_jobs::options;
use geoshard_jobs::records::{self, NormalizeOptions};

use crate::exit::Outcome;
use crate::input_flags::InputFlags;
use crate::terminal::Terminal;

/// Print any input as WGS 84 GeoJSON lines, with repair on request
#[derive(clap::Args)]
#[command(after_help = "\
Every line that it prints passes validation. Each change is reported on standard error.

Examples:
  geoshard normalize stations.csv --crs EPSG:27700 --encoding windows-1252
  geoshard normalize parcels.shp --repair | geoshard produce - --to topic
  geoshard normalize tracks.geojsonl.gz --split-antimeridian")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,

    /// Make invalid polygons valid
    #[arg(long, help_heading = None::<&str>)]
    repair: bool,

    /// Take an edge of over 180 degrees the short way round, and cut its shape at the antimeridian
    #[arg(long, help_heading = None::<&str>)]
    split_antimeridian: bool,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let Args { repair, split_antimeridian, .. } = *args;
    let options = options!(NormalizeOptions { repair, split_antimeridian });
    let observer = Terminal::beside_records();
    let done = records::normalize(&args.input.job()?, &options, &mut io::stdout(), &observer)?;
    Ok(Outcome::with_problems(done.counts.left_out()))
}
