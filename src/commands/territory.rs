use std::ffi::OsString;

use anyhow::Result;
use geoshard_core::Window;
use geoshard_jobs::routing::plan_at;
use geoshard_jobs::territory::{self, OverlapOptions, TerritoryOptions};
use geoshard_jobs::{InputOptions, options};

use crate::exit::{Outcome, counted, tell};
use crate::output::{print, print_json};
use crate::terminal::Terminal;
use crate::topic_flags::TopicInputFlags;
use crate::values::{metres, window};

/// Print each partition's territory as GeoJSON, or the partitions that a window or a region overlaps
#[derive(clap::Args)]
#[command(after_help = "\
In a window, a west that is east of the east crosses the antimeridian.

Examples:
  geoshard territory plan.json > territories.geojson
  geoshard territory kafka://localhost:9092/events --clip 2.2,48.8,2.5,48.9 --tolerance 2m
  geoshard territory plan.json --bbox 5.9,45.8,10.5,47.8
  geoshard territory topic --region geofences.geojson")]
pub struct Args {
    /// A plan file, or a topic
    #[arg(value_name = "PLAN_OR_TOPIC")]
    plan: OsString,

    /// Print the partitions that can hold an anchor in this window, one a line
    #[arg(long, value_name = "W,S,E,N", allow_hyphen_values = true, value_parser = window, group = "place")]
    bbox: Option<Window>,

    /// Print the partitions that can hold an anchor in the shapes of this file
    #[arg(long, value_name = "FILE", group = "place")]
    region: Option<OsString>,

    /// Draw only what is in this window
    #[arg(long, value_name = "W,S,E,N", allow_hyphen_values = true, value_parser = window, conflicts_with = "place")]
    clip: Option<Window>,

    /// The most that a shape may err by, such as 500m [default: a 4,000th of the window; 10km for the Earth]
    #[arg(long, value_name = "DISTANCE", value_parser = metres, conflicts_with = "place")]
    tolerance: Option<f64>,

    /// Print the partitions as JSON, and no summary of the shapes
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    topics: TopicInputFlags,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let topics = args.topics.job()?;
    let plan = plan_at(&args.plan, &topics)?;
    if args.bbox.is_some() || args.region.is_some() {
        let region = args.region.clone().map(|address| options!(InputOptions { address, topics }));
        let options = options!(OverlapOptions { bbox: args.bbox, region });
        let found = territory::overlap(&plan, &options, &Terminal::observer())?;
        let lines = String::from_iter(found.partitions.iter().map(|own| format!("{own}\n")));
        if args.json {
            print_json(&found)?
        } else {
            print(lines.as_bytes())?
        }
        return Ok(Outcome::Done);
    }
    let options = options!(TerritoryOptions { clip: args.clip, tolerance_m: args.tolerance });
    let drawn = territory::territories(&plan, &options)?;
    print((serde_json::to_string(&drawn)? + "\n").as_bytes())?;
    if !args.json {
        let accuracy = match drawn.territory.tolerance_m() {
            0.0 => "exactly".to_owned(),
            metres => format!("to within {metres} m"),
        };
        let partitions = counted(plan.partitions().into(), "partition");
        tell(format!("Drew {partitions} of plan {}, {accuracy}", plan.id()));
    }
    Ok(Outcome::Done)
}
