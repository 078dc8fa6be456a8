use std::ffi::OsString;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use geoshard_core::Grid;
use geoshard_io::Location;
use geoshard_lake::{GeoParquet, Layout, Mode, Observer, Partitioning, WriteOptions, Written};

use super::follower::Follower;
use super::{SizeFlags, in_units};
use crate::area_flags::AreaFlags;
use crate::exit::{Outcome, counted, tell, usage};
use crate::files;
use crate::format_flags::FormatFlags;
use crate::input::RunFlags;
use crate::plan_flags::one_of;
use crate::topic_input::TopicInputFlags;

/// Turn spatial tables into a Hive-partitioned lake of balanced, clustered GeoParquet
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  geoshard lake write places.parquet --to lake
  geoshard lake write places.parquet --to lake --by country_code --max-rows 250000 --dry-run
  geoshard lake write towns.csv --to lake --areas states.shp --area-field NAME --snap 5
  geoshard lake write andorra.osm.pbf --to lake --by class
  geoshard lake write today/ --to s3://bucket/lake --append")]
pub struct Args {
    /// Files of any format that `key` takes, directories of Parquet, object store URLs, topics, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<OsString>,

    /// The lake: a directory, or an s3://, gs:// or az:// URL
    #[arg(long, value_name = "LAKE")]
    to: OsString,

    /// Replace the lake if it exists
    #[arg(long, conflicts_with = "append")]
    overwrite: bool,

    /// Add files under the lake's stored layout; inputs that were appended before are not added twice
    #[arg(long)]
    append: bool,

    /// With --append, add the inputs even if they were appended before
    #[arg(long, requires = "append")]
    again: bool,

    /// Print the partitions and their skew, and write nothing
    #[arg(long)]
    dry_run: bool,

    /// Print the summary as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    pub run: RunFlags,

    /// A layout from `lake advise -o`; other flags override it
    #[arg(long, value_name = "FILE", help_heading = "Partitions")]
    layout: Option<PathBuf>,

    /// Keep the input's order inside each partition, and split none by cell
    #[arg(long, help_heading = "Partitions")]
    no_cluster: bool,

    /// Partition by this column's values
    #[arg(long, value_name = "COLUMN", help_heading = "Partitions", conflicts_with_all = ["areas", "by_cell", "resolution"])]
    by: Option<String>,

    /// Partition by cell: at --resolution, or else adaptive to the largest file, which is the default
    #[arg(long, help_heading = "Partitions", conflicts_with = "areas")]
    by_cell: bool,

    /// The grid of the cells [default: h3 with --resolution, else s2]
    #[arg(long, help_heading = "Partitions", ignore_case = true, value_parser = one_of::<Grid>(Grid::NAMES))]
    grid: Option<Grid>,

    /// The resolution of fixed cells
    #[arg(long, value_name = "RES", help_heading = "Partitions", conflicts_with = "areas")]
    resolution: Option<u8>,

    #[command(flatten)]
    areas: AreaFlags,

    #[command(flatten)]
    sizes: SizeFlags,

    /// The most rows in a file
    #[arg(long, value_name = "N")]
    max_rows: Option<u64>,

    /// The most rows in a row group [default: 8192]
    #[arg(long, value_name = "N")]
    row_group_rows: Option<usize>,

    /// The version of GeoParquet [default: 1.1]
    #[arg(long, value_name = "VERSION", help_heading = "Format")]
    geoparquet: Option<Version>,

    /// Use only plain and dictionary encodings, for Spark's vectorised reader; files are larger
    #[arg(long, help_heading = "Format")]
    plain_encoding: bool,

    /// Write no page indexes; with row groups of one page they only lengthen the footer
    #[arg(long, help_heading = "Format")]
    no_page_indexes: bool,

    #[command(flatten)]
    pub format: FormatFlags,

    #[command(flatten)]
    topics: TopicInputFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Version {
    #[value(name = "1.1")]
    Wkb,
    #[value(name = "2.0")]
    Native,
}

/// What a write did, as `--json` prints it.
#[derive(serde::Serialize)]
pub struct Summary {
    #[serde(flatten)]
    written: Written,
    rejected: u64,
    /// What an input topic could not deliver.
    lost: u64,
}

impl Args {
    pub fn lake(&self) -> Result<Location> {
        if self.to.is_empty() || self.to == "-" {
            return Err(usage("a lake is a directory or an object store URL"));
        }
        Location::parse(&self.to).map_err(usage)
    }

    pub fn options(&self) -> Result<WriteOptions> {
        let mut options = WriteOptions::default();
        options.partitioning = match (&self.by, self.areas.read()?, self.resolution) {
            (Some(column), ..) => Some(Partitioning::Column(column.clone())),
            (_, Some(areas), _) => Some(Partitioning::Areas(areas)),
            (.., Some(resolution)) => Some(Partitioning::FixedCells(resolution)),
            _ => self.by_cell.then_some(Partitioning::AdaptiveCells),
        };
        options.mode = match (self.overwrite, self.append, self.again) {
            (true, ..) => Mode::Overwrite,
            (_, true, false) => Mode::Append,
            (_, true, true) => Mode::AppendAgain,
            _ => Mode::Create,
        };
        options.geoparquet = self.geoparquet.map(|version| match version {
            Version::Wkb => GeoParquet::V1_1,
            Version::Native => GeoParquet::V2_0,
        });
        options.grid = self.grid;
        options.max_rows = self.max_rows;
        options.max_file_size = self.sizes.max_file_size;
        options.min_file_size = self.sizes.min_file_size;
        options.skew_limit = self.sizes.skew_limit;
        options.row_group_rows = self.row_group_rows;
        options.plain_encoding = self.plain_encoding.then_some(true);
        options.dry_run = self.dry_run;
        options.memory = self.format.memory;
        options.threads = Some(self.run.threads());
        options.page_indexes = self.no_page_indexes.then_some(false);
        options.cluster = self.no_cluster.then_some(false);
        if let Some(path) = &self.layout {
            let layout = Layout::from_json(&geoshard_io::read_text(path, 1 << 20)?);
            layout.with_context(|| path.display().to_string())?.fill(&mut options);
        }
        Ok(options)
    }
}

pub fn write(args: &Args) -> Result<Summary> {
    let lake = args.lake()?;
    let real = |path: &Path| path.canonicalize().ok();
    let rejects_folder = args.run.rejects_path().and_then(|path| real(files::folder_of(path)));
    if rejects_folder
        .zip(lake.local_path().and_then(real))
        .is_some_and(|(folder, lake): (PathBuf, PathBuf)| folder.starts_with(lake))
    {
        return Err(usage("--rejects must lie outside the lake"));
    }
    let options = args.options()?;
    let inputs = args.inputs.iter().map(|input| Some(Path::new(input)));
    let used = Vec::from_iter(inputs.chain([
        args.areas.path(),
        args.layout.as_deref(),
        args.topics.broker.path(),
    ]));
    let follower = Follower::new(&args.run, &used)?;
    let mut losses = 0;
    let locate = |input: &OsString| {
        let Some(topic) = args.topics.topic(input)? else {
            return Ok(Location::parse(input).map_err(usage)?.read_as(args.format.options()));
        };
        let copy = Location::copy_of(
            args.topics.reader(&topic)?.converting(&args.format.options()),
            &mut |records| follower.rejected(records),
        )?;
        losses += args.topics.losses();
        Ok(copy)
    };
    let inputs = args.inputs.iter().map(locate).collect::<Result<Vec<_>>>()?;
    let written = geoshard_lake::write(&inputs, &lake, &options, &follower);
    let rejects = follower.finish();
    let written = written?;

    if rejects.count() > 0 {
        rejects.summarize(written.rows + rejects.count());
    }
    Ok(Summary { written, rejected: rejects.count(), lost: losses })
}

pub fn run(args: &Args) -> Result<Outcome> {
    let (done, lake) = (write(args)?, args.lake()?);
    let written = &done.written;
    written.notes.iter().for_each(|note| tell(format!("note: {note}")));
    if args.json {
        files::print_json(&done)?;
    } else if args.dry_run {
        let (table, summary) = (table(written)?, summary(written, &lake, "about "));
        files::print_report(&format!("{table}Would write {summary}\n"))?;
    } else {
        tell(format!("Wrote {}", summary(written, &lake, "")));
    }
    Ok(Outcome::with_problems(done.rejected + done.lost))
}

fn summary(written: &Written, lake: &Location, about: &str) -> String {
    let (skew, before) = (written.skew.ratio, written.skew_before_splitting.ratio);
    format!(
        "{} to {lake}: {} by {}, {}, {about}{}\nSkew (largest partition over median): {skew:.1}{}",
        counted(written.rows, "row"),
        counted(written.partitions.len() as u64, "partition"),
        written.keys.join("/"),
        counted(written.files as u64, "file"),
        in_units(written.bytes),
        if skew == before { String::new() } else { format!(", from {before:.1} before splitting") }
    )
}

fn table(written: &Written) -> Result<String> {
    let width =
        written.partitions.iter().map(|partition| partition.path.len()).max().unwrap_or(0).max(9);
    let mut text = format!(
        "{:width$} {:>12} {:>10} {:>6} {:>9}\n",
        "partition", "rows", "about", "files", "× median"
    );
    for partition in &written.partitions {
        let (size, ratio) =
            (in_units(partition.bytes), partition.rows as f64 / written.skew.median_rows);
        writeln!(
            text,
            "{:width$} {:>12} {size:>10} {:>6} {ratio:>9.1}",
            partition.path, partition.rows, partition.files
        )?;
    }
    Ok(text)
}
