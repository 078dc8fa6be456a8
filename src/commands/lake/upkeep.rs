//! `lake compact` and `lake delete`.

use std::num::NonZeroUsize;

use anyhow::Result;
use geoshard_jobs::lake::{self, UpkeepOptions, Written};
use geoshard_jobs::options;
use geoshard_jobs::units::in_units;

use crate::exit::{Outcome, counted, tell};
use crate::output;
use crate::terminal::Terminal;
use crate::values::size;

/// Merge a lake's small files and cluster them again
#[derive(clap::Args)]
#[command(after_help = "\
It leaves good files alone, so a second run does nothing.

Examples:
  geoshard lake compact lake --dry-run
  geoshard lake compact s3://bucket/lake --no-readers")]
pub struct CompactArgs {
    #[command(flatten)]
    flags: UpkeepFlags,
}

/// Delete the rows of a lake that match a condition
#[derive(clap::Args)]
#[command(after_help = "\
The condition takes comparisons, IN, BETWEEN, IS NULL, AND, OR and NOT.

Examples:
  geoshard lake delete lake --where \"seen < '2026-01-01'\" --dry-run
  geoshard lake delete lake --where \"user.id IN (17, 42)\"")]
pub struct DeleteArgs {
    /// Delete the rows for which this is true
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    condition: String,

    #[command(flatten)]
    flags: UpkeepFlags,
}

#[derive(clap::Args)]
struct UpkeepFlags {
    #[command(flatten)]
    lake: super::LakeFlags,

    /// Print what would change, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// No engine reads the lake now; a Hive lake in an object store needs this to replace files
    #[arg(long)]
    no_readers: bool,

    /// Print the summary as JSON
    #[arg(long)]
    json: bool,

    /// About the most memory to use; the rest goes to disk [default: 2GB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<u64>,

    /// Threads to use [default: one a core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl UpkeepFlags {
    fn job(&self) -> UpkeepOptions {
        let threads = self.threads.and_then(|count| NonZeroUsize::new(count.into()));
        options!(UpkeepOptions {
            dry_run: self.dry_run,
            no_readers: self.no_readers,
            memory: self.memory,
            threads
        })
    }

    /// `verbs` are for a real run and for a dry one.
    fn report(&self, written: &Written, verbs: [&str; 2], what: &str) -> Result<Outcome> {
        let line = match written.files_removed {
            0 => format!("Nothing to {} in {}", verbs[1], self.lake),
            _ if self.dry_run => format!("Would {} {what}", verbs[1]),
            _ => format!("{} {what}", verbs[0]),
        };
        match (self.json, self.dry_run) {
            (true, _) => output::print_json(written)?,
            (false, true) => output::print_report(&(line + "\n"))?,
            (false, false) => tell(line),
        }
        Ok(Outcome::Done)
    }

    fn files(&self, written: &Written) -> String {
        let (old, new) =
            (counted(written.files_removed as u64, "file"), counted(written.files as u64, "file"));
        let about = if self.dry_run { "about " } else { "" };
        format!(
            "{old} removed, and {new} written with {} in {about}{}",
            counted(written.rows_rewritten, "row"),
            in_units(written.bytes)
        )
    }
}

pub fn compact(CompactArgs { flags }: &CompactArgs) -> Result<Outcome> {
    let written = lake::compact(&flags.lake.location()?, &flags.job(), &Terminal::observer())?;
    flags.report(
        &written,
        ["Compacted", "compact"],
        &format!("{}: {}", flags.lake, flags.files(&written)),
    )
}

pub fn delete(DeleteArgs { condition, flags }: &DeleteArgs) -> Result<Outcome> {
    let written =
        lake::delete(&flags.lake.location()?, condition, &flags.job(), &Terminal::observer())?;
    let what = format!(
        "{} from {}: {}",
        counted(written.rows_removed, "row"),
        flags.lake,
        flags.files(&written)
    );
    flags.report(&written, ["Deleted", "delete"], &what)
}
