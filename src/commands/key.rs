use anyhow::Result;
use geoshard_core::{Record, Route, Strategy};
use geoshard_stream::{Envelopes, Keyer};

use crate::exit::{Outcome, usage};
use crate::files::print;
use crate::input::InputFlags;
use crate::learning;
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
    Json,
    /// The key, a tab and the partition
    Tsv,
}

pub fn run(args: &Args) -> Result<Outcome> {
    if args.format == Format::Tsv && args.route.envelopes.cover.is_some() {
        return Err(usage("--format tsv has no column for --cover"));
    }
    let (plan, reader) = match args.route.must_learn() {
        true => learning::ranges(&args.input, &args.route, None)
            .map(|(plan, reader)| (plan, Some(reader)))?,
        false => (args.route.plan(None)?, None),
    };
    let keyer = args.route.envelopes.configure(Keyer::new(plan.clone()))?;
    let reader = args.route.envelopes.fit_batches(reader.map_or_else(|| args.input.open(), Ok)?);
    let mut rejects = args.input.rejects(&args.route.paths())?;

    if !matches!(plan.strategy(), Strategy::Hash | Strategy::Range) {
        // Turns go by the input's order, so they are dealt after the threads have done.
        let (mut partitioner, mut out) =
            (plan.keyless_partitioner(args.route.keys.seed.unwrap_or(0)), Vec::new());
        let deal = |mut envelopes: Envelopes, _| {
            envelopes.assign(&mut partitioner);
            out.clear();
            envelopes.iter().for_each(|envelope| match args.format {
                Format::Json => envelope.write_json_line(&mut out),
                Format::Tsv => write_tsv_line(envelope.route(), &mut out),
            });
            print(&out)
        };
        let add = |record: &Record<'_>, envelopes: &mut Envelopes| keyer.add(record, envelopes);
        return Ok(args.input.pass(reader, Some(&mut rejects), add, deal)?.outcome());
    }
    let add = |record: &Record<'_>, (out, scratch): &mut (Vec<u8>, Envelopes)| {
        match args.format {
            Format::Json => {
                scratch.clear();
                keyer.add(record, scratch)?;
                scratch.iter().for_each(|envelope| envelope.write_json_line(out));
            }
            Format::Tsv => write_tsv_line(&keyer.route(record)?, out),
        }
        Ok(())
    };
    Ok(args.input.pass(reader, Some(&mut rejects), add, |(out, _), _| print(&out))?.outcome())
}

#[inline]
fn write_tsv_line(route: &Route, out: &mut Vec<u8>) {
    let key = route.key();
    let breaks_line = |byte: &u8| matches!(byte, b'\t' | b'\n' | b'\r');
    if key.cell().is_none() && key.as_bytes().iter().any(breaks_line) {
        out.extend(
            key.as_str().replace('\t', "\\t").replace('\n', "\\n").replace('\r', "\\r").bytes(),
        );
    } else {
        out.extend_from_slice(key.as_bytes());
    }
    out.push(b'\t');
    out.extend_from_slice(itoa::Buffer::new().format(route.partition()).as_bytes());
    out.push(b'\n');
}
