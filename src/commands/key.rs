use std::io;

use anyhow::Result;
use geoshard_jobs::options;
use geoshard_jobs::records::{self, KeyFormat, KeyOptions};

use crate::exit::Outcome;
use crate::input_flags::InputFlags;
use crate::plan_flags::RouteFlags;
use crate::terminal::Terminal;

/// Print each record's key and partition, in input order
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  echo '{\"type\":\"Point\",\"coordinates\":[-122.4194,37.7749]}' | geoshard key - --format tsv
  geoshard key events.geojsonl --grid s2 --resolution 12 --hash murmur2 --partitions 64
  geoshard key roads.geojson --plan plan.json --cover 5 --rejects rejects.jsonl")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,

    /// What to print for each record
    #[arg(long, ignore_case = true, default_value = "json")]
    format: Format,

    #[command(flatten)]
    route: RouteFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A JSON line with the route, the event id and the record
    Json,
    /// The key, a tab and the partition
    Tsv,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let format = match args.format {
        Format::Json => KeyFormat::Json,
        Format::Tsv => KeyFormat::Tsv,
    };
    let options = options!(KeyOptions {
        route: args.route.job(),
        envelopes: args.route.envelopes.job(),
        format
    });
    let counts =
        records::key(&args.input.job()?, &options, &mut io::stdout(), &Terminal::beside_records())?;
    Ok(Outcome::with_problems(counts.left_out()))
}
