use std::io;

use anyhow::Result;
use geoshard_jobs::records;

use crate::exit::Outcome;
use crate::input_flags::InputFlags;
use crate::terminal::Terminal;
use crate::topic_flags::AssemblyFlags;

/// Join chunks into whole records again, and pass other records through
#[derive(clap::Args)]
#[command(after_help = "\
Chunks may come in any order, and more than once. A record is printed when its last chunk comes.

Examples:
  geoshard assemble chunks.jsonl > coasts.geojsonl
  geoshard chunk coasts.geojson --budget 64KiB | shuf | geoshard assemble - --rejects unfinished.jsonl")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,

    #[command(flatten)]
    assembly: AssemblyFlags,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let (input, observer) = (args.input.job()?, Terminal::until_signal_once_open());
    let counts = records::assemble(&input, &args.assembly.job(), &mut io::stdout(), &observer)?;
    Ok(Outcome::with_problems(counts.left_out()))
}
