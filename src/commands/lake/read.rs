use std::io;
use std::path::PathBuf;

use anyhow::Result;
use geoshard_core::Window;
use geoshard_jobs::lake::{self, ReadOptions};
use geoshard_jobs::options;
use geoshard_jobs::units::in_units;

use crate::exit::{Outcome, counted, tell, usage};
use crate::output;
use crate::terminal::Terminal;
use crate::values::window;

/// Print a lake's rows as GeoJSON lines, or save them as GeoParquet, reading only what it must
#[derive(clap::Args)]
#[command(after_help = "\
The condition takes comparisons, IN, BETWEEN, IS NULL, AND, OR and NOT.

Examples:
  geoshard lake read lake --bbox 9.4,47.0,9.7,47.3
  geoshard lake read lake --where \"country_code = 'LI' AND population > 1000\" -o towns.parquet")]
pub struct Args {
    #[command(flatten)]
    lake: super::LakeFlags,

    /// Keep the rows whose bounding box meets this window; a west that is east of the east crosses the antimeridian
    #[arg(long, value_name = "W,S,E,N", allow_hyphen_values = true, value_parser = window)]
    bbox: Option<Window>,

    /// Keep the rows for which this is true
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    condition: Option<String>,

    /// Write this GeoParquet file instead of lines
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Print how much would be read, and read no row
    #[arg(long)]
    dry_run: bool,

    /// With -o or --dry-run, print the summary as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let Args { bbox, dry_run, .. } = *args;
    if args.json && !dry_run && args.output.is_none() {
        return Err(usage("--json needs -o or --dry-run, since the rows are on standard output"));
    }
    let options = options!(ReadOptions {
        bbox,
        condition: args.condition.clone(),
        output: args.output.clone(),
        dry_run
    });
    let report = lake::read(
        &args.lake.location()?,
        &options,
        &mut io::stdout(),
        &Terminal::beside_records(),
    )?;
    let selected = &report.selected;
    let scanned = format!(
        "{} in {} of {}, {}",
        counted(selected.rows_scanned, "row"),
        counted(selected.row_groups as u64, "row group"),
        counted(selected.files as u64, "file"),
        in_units(selected.bytes)
    );
    match (report.rows, &args.output) {
        _ if args.json => output::print_json(&report)?,
        (None, _) => output::print_report(&format!("Would look at {scanned}\n"))?,
        (Some(rows), Some(path)) => {
            tell(format!("Wrote {} to {}, from {scanned}", counted(rows, "row"), path.display()))
        }
        (Some(_), None) => {}
    }
    Ok(Outcome::Done)
}
