use std::fmt::Write;

use anyhow::Result;
use geoshard_jobs::lake::{self, Audit, CheckOptions, Severity};
use geoshard_jobs::options;
use geoshard_jobs::units::in_units;

use super::SizeFlags;
use crate::exit::{Outcome, counted};
use crate::output;
use crate::report::ReportFlags;
use crate::terminal::Terminal;

const PATHS_SHOWN: usize = 5;

/// Audit any Hive-partitioned GeoParquet lake from its footers
#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 3 if there are problems. Advice alone leaves it 0.

Examples:
  geoshard lake check lake
  geoshard lake check s3://bucket/lake --max-file-size 1GB --json")]
pub struct Args {
    #[command(flatten)]
    lake: super::LakeFlags,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    sizes: SizeFlags,

    #[command(flatten)]
    report: ReportFlags,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let options = options!(CheckOptions { sizes: args.sizes.job(), map: args.report.job() });
    let audit = lake::check(&args.lake.location()?, &options, &Terminal::observer())?;
    match args.json {
        true => output::print_json(&audit)?,
        false => output::print_report(&report(&audit)?)?,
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
