use anyhow::Result;
use geoshard_stream::{Chunker, ProducerOptions, TopicError};

use crate::exit::Outcome;
use crate::files::print;
use crate::input::InputFlags;
use crate::topic_flags::ClaimFlags;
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

    #[command(flatten)]
    budget: BudgetFlags,
}

#[derive(clap::Args)]
pub struct BudgetFlags {
    /// The longest line, with its newline [default: 700KiB]
    #[arg(long, value_name = "SIZE", value_parser = size_in_memory, help_heading = "Large records")]
    budget: Option<usize>,
}

impl BudgetFlags {
    pub fn chunker(&self, claims: &ClaimFlags) -> Result<Chunker> {
        let budget = self.budget.unwrap_or(ProducerOptions::default().max_message_bytes);
        Ok(Chunker::new(budget, claims.store())?)
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let chunker = args.budget.chunker(&args.input.topics.claims)?;
    let reader = args.input.open_verbatim()?;
    let mut rejects = args.input.rejects(&[])?;
    let counts = args.input.pass_unparsed(
        reader,
        Some(&mut rejects),
        |raw, position, (out, failure): &mut (Vec<u8>, Option<TopicError>)| {
            if failure.is_none() {
                match chunker.write_lines(raw.unparsed()?, position, out) {
                    Err(TopicError::Rejected(rejection)) => return Err(rejection),
                    other => *failure = other.err(),
                }
            }
            Ok(())
        },
        |(out, failure), _| print(&out).and(failure.map_or(Ok(()), |error| Err(error.into()))),
    )?;
    Ok(counts.outcome())
}
