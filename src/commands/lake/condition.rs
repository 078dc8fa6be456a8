use anyhow::{Context, Result, ensure};
use geoshard_core::Window;
use geoshard_io::Location;

use crate::exit::Outcome;
use crate::files;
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
    /// The lake: a directory, or an s3://, gs:// or az:// URL
    #[arg(value_parser = location())]
    lake: Location,

    /// The window, in degrees; a west that is east of the east crosses the antimeridian
    #[arg(long, value_name = "W,S,E,N", allow_hyphen_values = true, value_parser = window, required_unless_present = "region")]
    bbox: Option<Window>,

    /// The shapes in this file, instead of a window
    #[arg(long, value_name = "FILE", value_parser = location(), conflicts_with = "bbox")]
    region: Option<Location>,

    /// Print the condition inside a JSON object
    #[arg(long)]
    json: bool,
}

pub fn condition(args: &Args) -> Result<String> {
    let mut windows = Vec::from_iter(args.bbox);
    if let Some(region) = &args.region {
        for part in geoshard_io::read_region(region)? {
            windows.push(
                Window::new(part.xmin, part.ymin, part.xmax, part.ymax)
                    .with_context(|| region.to_string())?,
            );
        }
        ensure!(!windows.is_empty(), "{region} has no geometry");
    }
    Ok(geoshard_lake::condition(&args.lake, &windows)?)
}

pub fn run(args: &Args) -> Result<Outcome> {
    let condition = condition(args)?;
    match args.json {
        true => files::print_json(&serde_json::json!({ "condition": condition }))?,
        false => files::print(format!("{condition}\n").as_bytes())?,
    }
    Ok(Outcome::Done)
}
