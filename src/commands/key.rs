use anyhow::Result;
use geoshard_core::Record;
use geoshard_stream::{Envelopes, Keyer};

use crate::exit::{Outcome, usage};
use crate::files::print;
use crate::input::InputFlags;
use crate::plan_flags::RouteFlags;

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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A JSON line with the route, the event id and the record
    #[value(alias = "jsonl")]
    Json,
    /// The key, a tab and the partition
    Tsv,
}

pub fn run(args: &Args) -> Result<Outcome> {
    if args.format == Format::Tsv && args.route.envelopes.cover.is_some() {
        return Err(usage("--format tsv has no column for --cover"));
    }
    let keyer = args.route.envelopes.configure(Keyer::new(args.route.plan(None)?))?;
    let reader = args.route.envelopes.fit_batches(args.input.open()?);
    let mut rejects = args.input.rejects(&args.route.paths())?;

    let add = |record: &Record<'_>, (out, scratch): &mut (Vec<u8>, Envelopes)| {
        match args.format {
            Format::Json => {
                scratch.clear();
                keyer.add(record, scratch)?;
                scratch.iter().for_each(|envelope| envelope.write_json_line(out));
            }
            Format::Tsv => {
                let route = keyer.route(record)?;
                out.extend_from_slice(route.key().as_bytes());
                out.push(b'\t');
                out.extend_from_slice(itoa::Buffer::new().format(route.partition()).as_bytes());
                out.push(b'\n');
            }
        }
        Ok(())
    };
    Ok(args.input.pass(reader, Some(&mut rejects), add, |(out, _), _| print(&out))?.outcome())
}
