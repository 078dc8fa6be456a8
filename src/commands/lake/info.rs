use std::fmt::Write;

use anyhow::Result;
use geoshard_jobs::lake::{self, Info};
use geoshard_jobs::units::in_units;

use crate::exit::{Outcome, counted};
use crate::output;

/// How many of the latest files, batches and commits are listed. `--json` has them all.
const SHOWN: usize = 10;

/// Print a lake's schema, layout, extent, sources and recent commits
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  geoshard lake info lake
  geoshard lake info s3://bucket/lake --json")]
pub struct Args {
    #[command(flatten)]
    lake: super::LakeFlags,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    /// Taken as by the other upkeep commands; this one changes nothing in any case
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let info = lake::info(&args.lake.location()?)?;
    match args.json {
        true => output::print_json(&info)?,
        false => output::print_report(&report(&info)?)?,
    }
    Ok(Outcome::Done)
}

fn latest<T>(all: &[T]) -> &[T] {
    &all[all.len().saturating_sub(SHOWN)..]
}

fn report(info: &Info) -> Result<String> {
    let (partitions, files) =
        (counted(info.partitions as u64, "partition"), counted(info.files as u64, "file"));
    let mut text = format!(
        "{} in {partitions} and {files}, {}\n",
        counted(info.rows, "row"),
        in_units(info.bytes)
    );
    if let Some(bbox) = info.bbox {
        writeln!(text, "Extent: {},{},{},{}", bbox.xmin, bbox.ymin, bbox.xmax, bbox.ymax)?;
    }
    if info.table_format == lake::LakeFormat::Iceberg {
        writeln!(text, "Format: Iceberg")?;
    }
    writeln!(text, "Layout: {}\n\nColumns:", layout(info))?;
    let width = info.schema.iter().map(|column| column.name.chars().count()).max().unwrap_or(0);
    for column in &info.schema {
        writeln!(text, "  {:width$}  {}", column.name, column.sql_type)?;
    }

    let sources = &info.sources;
    writeln!(
        text,
        "\nSources: {}, {}",
        counted(sources.files.len() as u64, "file"),
        counted(sources.topics.len() as u64, "topic")
    )?;
    for file in latest(&sources.files) {
        writeln!(
            text,
            "  {}: {}",
            file.path.as_deref().unwrap_or("a pipe"),
            counted(file.rows, "row")
        )?;
    }
    for topic in &sources.topics {
        writeln!(text, "  {}: next offsets {}", topic.topic, topic.next)?;
    }
    if !sources.batches.is_empty() {
        writeln!(text, "  latest batch ids: {}", latest(&sources.batches).join(", "))?;
    }

    writeln!(
        text,
        "\nLatest commits:{}",
        if info.commits.is_empty() { " none on record" } else { "" }
    )?;
    for commit in latest(&info.commits).iter().rev() {
        let operation = serde_json::to_value(commit.operation)?;
        writeln!(
            text,
            "  {:>4}  {}  {:18}  rows +{} -{}, files +{} -{}",
            commit.generation,
            commit.time,
            operation.as_str().unwrap_or_default(),
            commit.rows_added,
            commit.rows_removed,
            commit.files_added,
            commit.files_removed
        )?;
    }
    Ok(text)
}

fn layout(Info { layout, .. }: &Info) -> String {
    let by = match (&layout.column, layout.resolution) {
        _ if !layout.by_keys.is_empty() => {
            format!("{} {}", layout.by, layout.by_keys.join(" and "))
        }
        (Some(column), _) => format!("{} {column}", layout.by),
        (None, Some(resolution)) => format!("{} cells of resolution {resolution}", layout.grid),
        (None, None) => format!("adaptive {} cells", layout.grid),
    };
    let clustering = match (layout.cluster, &layout.cluster_by[..]) {
        (false, _) => "not clustered".to_owned(),
        (true, []) => "clustered".to_owned(),
        (true, columns) => format!("clustered by place and {}", columns.join(" and ")),
    };
    format!(
        "by {by}, in directories {}, {}; files of up to {}{}, in row groups of {}; GeoParquet {}",
        layout.keys.join("/"),
        clustering,
        in_units(layout.max_file_size),
        layout.max_rows.map(|rows| format!(" and {}", counted(rows, "row"))).unwrap_or_default(),
        layout.row_group_rows,
        serde_json::json!(layout.geoparquet).as_str().unwrap_or_default()
    )
}
