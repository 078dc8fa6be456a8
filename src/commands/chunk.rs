use std::io;

use anyhow::Result;
use geoshard_jobs::options;
use geoshard_jobs::records::{self, ChunkOptions};

use crate::exit::Outcome;
use crate::input_flags::InputFlags;
use crate::terminal::Terminal;
use crate::values::size_in_memory;

/// Cut large records into lines that fit a budget, and pass small ones through
#[derive(clap::Args)]
#[command(after_help = "\
A record is cut only between its parts, so each chunk is GeoJSON itself.

Examples:
  geoshard chunk coasts.geojson --budget 256KiB > chunks.jsonl
  geoshard chunk coasts.geojson --budget 256KiB --claim-store s3://bucket/claims | geoshard assemble - --claim-store s3://bucket/claims")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,

    /// The longest line, with its newline [default: 700KiB]
    #[arg(long, value_name = "SIZE", value_parser = size_in_memory, help_heading = "Large records")]
    budget: Option<usize>,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let options = options!(ChunkOptions { budget: args.budget });
    let observer = Terminal::beside_records();
    let counts = records::chunk(&args.input.job()?, &options, &mut io::stdout(), &observer)?;
    Ok(Outcome::with_problems(counts.left_out()))
}
