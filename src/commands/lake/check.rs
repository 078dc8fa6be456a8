use std::fmt::Write;

use anyhow::Result;
use geoshard_io::Location;
use geoshard_lake::{Audit, CheckOptions, Severity};

use super::{SizeFlags, in_units};
use crate::exit::{Outcome, counted};
use crate::files;
use crate::report::{Page, ReportFlags};
use crate::values::location;

const PATHS_SHOWN: usize = 5;

/// Audit any Hive-partitioned GeoParquet lake from its footers
#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 3 if there are problems. Advice alone leaves it 0.

Examples:
  geoshard lake check lake
  geoshard lake check s3://bucket/lake --max-file-size 1GB --json")]
pub struct Args {
    /// The lake: a directory, or an s3://, gs:// or az:// URL
    #[arg(value_parser = location())]
    lake: Location,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    sizes: SizeFlags,

    #[command(flatten)]
    report: ReportFlags,
}

pub fn check(args: &Args) -> Result<Audit> {
    args.report.apart_from(&[args.lake.local_path()])?;
    let mut options = CheckOptions::default();
    options.max_file_size = args.sizes.max_file_size;
    options.min_file_size = args.sizes.min_file_size;
    options.skew_limit = args.sizes.skew_limit;
    let audit = geoshard_lake::check(&args.lake, &options)?;
    args.report.write(|| Page::of_audit(&audit))?;
    Ok(audit)
}

pub fn run(args: &Args) -> Result<Outcome> {
    let audit = check(args)?;
    match args.json {
        true => files::print_json(&audit)?,
        false => files::print_report(&report(&audit)?)?,
    }
    Ok(if audit.problems > 0 { Outcome::Problems } else { Outcome::Done })
}

fn report(audit: &Audit) -> Result<String> {
    let (partitions, files) =
        (counted(audit.partitions.len() as u64, "partition"), counted(audit.files as u64, "file"));
    let mut text = format!(
        "{} in {partitions} and {files}, {}\n",
        counted(audit.rows, "row"),
        in_units(audit.bytes)
    );
    let skew = audit.skew;
    writeln!(
        text,
        "Skew (largest partition over median): {:.1}, or {} rows over {}",
        skew.ratio, skew.largest_rows, skew.median_rows
    )?;
    if let Some(overlap) = audit.row_group_overlap {
        writeln!(text, "Row group overlap (1 or less is ideal): {overlap:.2}")?;
    }
    for finding in &audit.findings {
        let label = if finding.severity == Severity::Problem { "PROBLEM" } else { "advice" };
        writeln!(text, "\n{label} {}: {}", finding.code, finding.message)?;
        for path in finding.paths.iter().take(PATHS_SHOWN).filter(|path| !path.is_empty()) {
            writeln!(text, "    {path}")?;
        }
        if finding.count > PATHS_SHOWN {
            writeln!(text, "    and {} more", finding.count - PATHS_SHOWN)?;
        }
        writeln!(text, "  Fix: {}", finding.fix)?;
    }
    writeln!(text, "\n{} found.", counted(audit.problems as u64, "problem"))?;
    Ok(text)
}
