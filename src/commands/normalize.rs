use anyhow::Result;
use geoshard_core::{Rejection, RejectionKind};
use geoshard_io::Normalizer;

use crate::exit::{Outcome, counted, tell};
use crate::files::print;
use crate::input::InputFlags;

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
    let mut normalizer = Normalizer::default();
    (normalizer.repair, normalizer.split_antimeridian) = (args.repair, args.split_antimeridian);
    let mut options = args.input.format.options();
    options.keep_crossing = args.split_antimeridian;
    let reader = args.input.open_as(options)?.making_features();
    let (mut rejects, mut changed, mut invalid) = (args.input.rejects(&[])?, 0, false);
    let counts = args.input.pass_unparsed(
        reader,
        Some(&mut rejects),
        |raw, _, (out, changes): &mut (Vec<u8>, Vec<String>)| -> Result<(), Rejection> {
            let change = normalizer.write_line(raw.unparsed()?, out)?;
            changes.extend(
                change.map(|change| format!("changed: {}: {}: {change}", raw.file(), raw.place())),
            );
            Ok(())
        },
        |(out, changes), rejected| {
            changed += changes.len() as u64;
            invalid |= rejected.iter().any(|one| {
                one.rejection.kind() == RejectionKind::Invalid
                    && !one.rejection.to_string().contains("--split-antimeridian")
            });
            changes.into_iter().for_each(tell);
            print(&out)
        },
    )?;
    if args.repair || args.split_antimeridian {
        tell(format!("Changed {changed} of {}", counted(counts.records, "record")));
    }
    if invalid && !args.repair {
        tell("note: --repair would make invalid polygons valid".to_owned());
    }
    Ok(counts.outcome())
}
