use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use geoshard_jobs::lake::{self, Estimate, ScanOptions, ScanReport};
use geoshard_jobs::options;
use geoshard_jobs::units::in_units;

use super::advise::describe;
use super::log_flags::{LogFlags, statement_counts};
use crate::exit::{Outcome, counted, tell};
use crate::output;
use crate::terminal::Terminal;
use crate::values::size;

const QUERIES_SHOWN: usize = 10;

/// Estimate from a lake's footers what each query of a log reads, and find those that do not prune
#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 3 if a query is over --max-bytes, or some statements cannot be parsed.

Examples:
  geoshard lake scan lake queries.sql
  geoshard lake scan s3://bucket/lake history.csv --engine sedona --table features
  geoshard lake scan lake dashboard.sql --max-bytes 5MB --no-fit")]
pub struct Args {
    #[command(flatten)]
    lake: super::LakeFlags,

    /// SQL files, PostgreSQL logs, query histories as CSV or JSON, or - for standard input
    #[arg(required = true, value_name = "LOG")]
    logs: Vec<PathBuf>,

    /// Fail if any query reads more than this
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_bytes: Option<u64>,

    /// Read the rows to look for a better layout, also if the lake has over 2GB
    #[arg(long)]
    fit: bool,

    /// Read only footers, and look for no better layout
    #[arg(long)]
    no_fit: bool,

    /// List every query, and not only the ten that cost most
    #[arg(long)]
    all: bool,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    log: LogFlags,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let options = options!(ScanOptions {
        log: args.log.job(),
        max_bytes: args.max_bytes,
        fit: args.fit,
        no_fit: args.no_fit,
    });
    let report = lake::scan(&args.lake.location()?, &args.logs, &options, &Terminal::observer())?;
    let scan = &report.scan;
    let shown = if args.all { usize::MAX } else { QUERIES_SHOWN };
    match args.json {
        true => output::print_json(&report)?,
        false => output::print_report(&text(&report, shown)?)?,
    }
    let limit = args.max_bytes.unwrap_or(u64::MAX);
    let over = Vec::from_iter(report.over(limit));
    for one in over.iter().take(shown) {
        let (engine, bytes, limit) = (scan.engine.name(), in_units(one.bytes), in_units(limit));
        tell(format!(
            "{}: line {}: {engine} reads {bytes}, which is over --max-bytes {limit}",
            one.file, one.line
        ));
    }
    if over.len() > shown {
        tell(format!("{} queries are over it in all.", over.len()));
    }
    Ok(Outcome::with_problems(scan.log.unparsed.saturating_add(over.len() as u64)))
}

fn text(ScanReport { scan, .. }: &ScanReport, shown: usize) -> Result<String> {
    let (engine, bytes) = (scan.engine.name(), |bytes: f64| in_units(bytes as u64));
    let (files, groups) = (
        counted(scan.lake_files as u64, "file"),
        counted(scan.lake_row_groups as u64, "row group"),
    );
    let mut text = format!(
        "{}\nThe lake has {} in {files} and {groups}.\n",
        statement_counts(&scan.log),
        in_units(scan.lake_bytes)
    );
    writeln!(
        text,
        "{engine} reads {} for a query on average, and {} in all.\n",
        bytes(scan.mean_bytes),
        bytes(scan.total_bytes)
    )?;
    writeln!(
        text,
        "{:8} {:>9} {:>7} {:>10} {:>10} {:>10}",
        "kind", "queries", "files", "row groups", "mean", "total"
    )?;
    for (kind, cost) in scan.by_kind.iter().filter(|(_, cost)| cost.queries > 0) {
        let (mean, total) = (bytes(cost.mean_bytes), bytes(cost.total_bytes));
        writeln!(
            text,
            "{kind:8} {:>9} {:>7.1} {:>10.1} {mean:>10} {total:>10}",
            cost.queries, cost.mean_files, cost.mean_row_groups
        )?;
    }

    let mut costliest = Vec::from_iter(&scan.estimates);
    costliest.sort_by_key(|one| std::cmp::Reverse(u128::from(one.bytes) * u128::from(one.calls)));
    writeln!(
        text,
        "\n{:>6} {:>9} {:>7} {:>10} {:>10}  query",
        "line", "calls", "files", "row groups", "bytes"
    )?;
    for one in costliest.iter().take(shown) {
        writeln!(
            text,
            "{:>6} {:>9} {:>7.0} {:>10.0} {:>10}  {}",
            one.line,
            one.calls,
            one.files,
            one.row_groups,
            in_units(one.bytes),
            ending(one)
        )?;
    }
    let more = |all: usize| {
        (all > shown).then(|| format!("and {} more, which --all lists\n", all - shown))
    };
    text.extend(more(costliest.len()));

    costliest.retain(|one| !one.flags.is_empty());
    for one in costliest.iter().take(shown) {
        writeln!(text, "\n{}: line {}: {}", one.file, one.line, ending(one))?;
        for flag in &one.flags {
            writeln!(text, "  {}: {}", flag.code, flag.reason)?;
            if let (None, Some(old), Some(new)) = (&one.rewrite, &flag.predicate, &flag.replacement)
            {
                writeln!(text, "  Replace {old} with {new}")?;
            }
        }
        text.extend(one.rewrite.iter().map(|rewrite| format!("  Rewrite: {rewrite}\n")));
    }
    text.extend(more(costliest.len()));

    if let Some(fit) = &scan.fit {
        let (saving, best) = (100.0 * fit.saving, describe(&fit.best));
        match fit.fits {
            true => writeln!(
                text,
                "\nThe layout still fits this log: a new one would save {engine} {saving:.0}%."
            ),
            false => writeln!(
                text,
                "\nThe layout no longer fits this log. A new one would save {engine} {saving:.0}%, at {} a query: {best}.\nSave it with: geoshard lake advise LOG --data LAKE --engine {engine} -o layout.json",
                bytes(fit.best.mean_bytes)
            ),
        }?;
    }
    Ok(text)
}

/// The end of a query on one line, since that is where its filters are.
fn ending(estimate: &Estimate) -> String {
    let line = Vec::from_iter(estimate.sql.split_whitespace()).join(" ");
    match line.char_indices().rev().nth(70) {
        Some((start, _)) => format!("…{}", &line[start..]),
        None => line,
    }
}
