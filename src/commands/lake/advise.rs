use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use geoshard_io::Location;
use geoshard_jobs::lake::{self, Advice, AdviseOptions, AdviseReport, Candidate, LogSummary};
use geoshard_jobs::map::label;
use geoshard_jobs::options;
use geoshard_jobs::units::in_units;

use super::log_flags::{LogFlags, statement_counts};
use crate::exit::{Outcome, tell};
use crate::format_flags::FormatFlags;
use crate::input_flags::RunFlags;
use crate::output;
use crate::report::ReportFlags;
use crate::terminal::Terminal;
use crate::values::location;

const BAR_WIDTH: f64 = 24.0;
const COLUMNS_SHOWN: usize = 40;

/// Find the layout that reads the fewest bytes for the queries in a log
#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 3 if some statements cannot be parsed.

Examples:
  geoshard lake advise queries.sql
  geoshard lake advise postgresql.csv --table features --area-column iso2
  geoshard lake advise queries.sql --data places.parquet -o layout.json
  geoshard lake write places.parquet --to lake --layout layout.json")]
pub struct Args {
    /// SQL files, PostgreSQL logs, query histories as CSV or JSON, or - for standard input
    #[arg(required = true, value_name = "LOG")]
    logs: Vec<PathBuf>,

    /// The table's rows, on which layouts are tried; may be repeated
    #[arg(long, value_name = "INPUT", value_parser = location())]
    data: Vec<Location>,

    /// Save the best layout, for `lake write --layout`
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    run: RunFlags,

    #[command(flatten)]
    log: LogFlags,

    #[command(flatten)]
    report: ReportFlags,

    #[command(flatten)]
    format: FormatFlags,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let options = options!(AdviseOptions {
        log: args.log.job(),
        data: args.data.clone(),
        read: args.format.options(),
        run: args.run.job(),
        output: args.output.clone(),
        map: args.report.job(),
    });
    let AdviseReport { advice, rejected, .. } =
        lake::advise(&args.logs, &options, &Terminal::observer())?;
    match args.json {
        true => output::print_json(&advice)?,
        false => output::print_report(&report(&advice)?)?,
    }
    if let Some(output) = &args.output {
        tell(format!(
            "Saved the layout. Apply it with: geoshard lake write INPUT --to LAKE --layout {}",
            output.display()
        ));
    }
    Ok(Outcome::with_problems(advice.log.unparsed + rejected))
}

fn bar(share: f64) -> String {
    "█".repeat((share * BAR_WIDTH).ceil() as usize)
}

fn report(advice: &Advice) -> Result<String> {
    let (mut text, shares) = (statement_counts(&advice.log) + "\n\n", advice.log.shares);
    let kinds = [
        ("area", shares.area),
        ("class", shares.class),
        ("spatial", shares.spatial),
        ("name", shares.name),
        ("date", shares.date),
    ];
    for (kind, share) in kinds {
        writeln!(
            text,
            "{}",
            format!("{kind:8} {:5.1}%  {}", 100.0 * share, bar(share)).trim_end()
        )?;
    }
    text += &columns(&advice.log)?;
    writeln!(text, "\nFrom the log alone: {}", advice.recommendation.reason)?;
    let Some(best) = advice.candidates.iter().find(|candidate| candidate.layout.is_some()) else {
        return Ok(
            text + "--data INPUT tries layouts on your rows, by each of these columns too, and predicts their bytes.\n"
        );
    };
    let width = advice.candidates.iter().map(|one| label(one).chars().count()).max().unwrap_or(0);
    let most = advice.candidates.iter().map(|one| one.mean_bytes).fold(1.0, f64::max);
    writeln!(
        text,
        "\nBytes that {} reads for a query, as logged and with values from elsewhere in the data:\n",
        advice.engine.name()
    )?;
    writeln!(
        text,
        "{:width$} {:>7} {:>10} {:>6} {:>6} {:>10} {:>10}",
        "layout", "written", "group rows", "files", "skew", "elsewhere", "as logged"
    )?;
    for one in &advice.candidates {
        let (elsewhere, logged) =
            (in_units(one.mean_bytes_elsewhere as u64), in_units(one.mean_bytes as u64));
        let (name, bar) = (label(one), bar(one.mean_bytes / most));
        let written = if one.written { "yes" } else { "no" };
        writeln!(
            text,
            "{name:width$} {written:>7} {:>10} {:>6} {:>6.1} {elsewhere:>10} {logged:>10}  {bar}",
            one.row_group_rows, one.files, one.skew
        )?;
    }
    writeln!(text, "\nBest for {}: {}.", advice.engine.name(), describe(best))?;
    Ok(text)
}

/// The columns that queries could prune on, as a table.
fn columns(log: &LogSummary) -> Result<String> {
    let (shown, more) = log.columns.split_at(log.columns.len().min(COLUMNS_SHOWN));
    let Some(width) = shown.iter().map(|one| one.column.chars().count().max(8)).max() else {
        return Ok(String::new());
    };
    let mut text = format!("\n{:width$} {:7} {:>7}\n", "column", "kind", "queries");
    for one in shown {
        let (kind, share) = (one.kind.map_or("", |kind| kind.name()), 100.0 * one.share);
        writeln!(text, "{:width$} {kind:7} {share:6.1}%  {}", one.column, bar(one.share))?;
    }
    if !more.is_empty() {
        writeln!(text, "and {} more, which --json lists", more.len())?;
    }
    Ok(text)
}

pub fn describe(candidate: &Candidate) -> String {
    let (rows, size) = (candidate.row_group_rows, in_units(candidate.max_file_size));
    format!("{}, with row groups of {rows} rows and files of up to {size}", label(candidate))
}
