//! `lake expire`.

use std::time::Duration;

use anyhow::Result;
use geoshard_jobs::lake;
use geoshard_jobs::units::{age, in_units};

use super::LakeFlags;
use crate::exit::{Outcome, counted, tell};
use crate::output;
use crate::terminal::Terminal;

/// Remove an Iceberg table's old snapshots, and the files that only they use
#[derive(clap::Args)]
#[command(after_help = "\
A deleted row is erased only once the snapshots that had it have expired.

Examples:
  geoshard lake expire table --older-than 7d
  geoshard lake expire geo.places --catalog https://catalog.example.com --older-than 0s --dry-run")]
pub struct Args {
    #[command(flatten)]
    lake: LakeFlags,

    /// Keep every snapshot that was current this long ago, or later; allow for the longest query
    #[arg(long, value_name = "TIME", value_parser = age, default_value = "7d")]
    older_than: Duration,

    /// Print what would go, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let lake = args.lake.location()?;
    let expired = lake::expire(&lake, args.older_than, args.dry_run, &Terminal::observer())?;
    let what = format!(
        "{} of {lake}, with {} of {}, and {} {}",
        counted(expired.snapshots as u64, "snapshot"),
        counted(expired.files as u64, "file"),
        in_units(expired.bytes),
        if args.dry_run { "keep" } else { "kept" },
        expired.snapshots_kept
    );
    match (args.json, args.dry_run) {
        (true, _) => output::print_json(&expired)?,
        (false, true) => output::print_report(&format!("Would remove {what}\n"))?,
        (false, false) => tell(format!("Removed {what}")),
    }
    Ok(Outcome::Done)
}
