use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use geoshard_core::Grid;
use geoshard_io::Location;
use geoshard_jobs::lake::{
    self, FollowOptions, GeoParquet, LakeFormat, LayoutOptions, MaxRejects, MessageColumn,
    WriteOptions, Written,
};
use geoshard_jobs::options;
use geoshard_jobs::units::{age, in_units, max_rejects};

use super::SizeFlags;
use crate::area_flags::AreaFlags;
use crate::exit::{Outcome, counted, tell};
use crate::format_flags::FormatFlags;
use crate::input_flags::RunFlags;
use crate::output;
use crate::plan_flags::one_of;
use crate::service::ServiceFlags;
use crate::terminal::Terminal;
use crate::topic_flags::TopicInputFlags;
use crate::values::{duration, size_in_memory};

/// Turn spatial tables into a balanced, clustered lake: Hive-partitioned GeoParquet, or an Iceberg table
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  geoshard lake write places.parquet --to lake
  geoshard lake write places.parquet --to lake --by country_code --max-rows 250000 --dry-run
  geoshard lake write towns.csv --to lake --areas states.shp --area-field NAME --snap 5
  geoshard lake write andorra.osm.pbf --to lake --by class
  geoshard lake write events.parquet --to lake --by 'month(event_time)' --by class --cluster-by event_time
  geoshard lake write places.parquet --to table --table-format iceberg
  geoshard lake write places.parquet --to geo.places --catalog https://catalog.example.com
  geoshard lake write today/ --to s3://bucket/lake --append
  geoshard lake write vehicles.csv --to lake --append --upsert-by vehicle_id
  geoshard lake write kafka://localhost:9092/events --to lake --append --follow")]
pub struct Args {
    /// Files of any format that `key` takes, directories of Parquet, object store URLs, topics, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<OsString>,

    /// The lake: a directory, an s3://, gs:// or az:// URL, or with --catalog NAMESPACE.TABLE
    #[arg(long, value_name = "LAKE")]
    to: OsString,

    #[command(flatten)]
    catalog: super::CatalogFlag,

    /// Replace the lake if it exists
    #[arg(long)]
    overwrite: bool,

    /// Add files under the lake's stored layout; what it has taken of the inputs before is not added twice
    #[arg(long)]
    append: bool,

    /// With --append, add the inputs even if they were appended before
    #[arg(long)]
    again: bool,

    /// With --append, replace the rows that have the same values in these columns; the last one wins
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    upsert_by: Vec<String>,

    /// With --append, replace all the rows of each partition that the inputs have
    #[arg(long)]
    replace_partitions: bool,

    /// With --append, leave the inputs out if the lake has taken a batch of this name
    #[arg(long, value_name = "ID")]
    batch_id: Option<String>,

    /// Commit even if this many records are rejected, or this share, as in 1% [default: 0 if the lake exists; with --follow, 90%]
    #[arg(long, value_name = "N", value_parser = max_rejects)]
    max_rejects: Option<MaxRejects>,

    /// Let an append rewrite more than 1GB of older files for a new column, type or key
    #[arg(long)]
    allow_rewrite: bool,

    /// No engine reads the lake now; a Hive lake in an object store needs this to replace files
    #[arg(long)]
    no_readers: bool,

    /// Add columns to a topic's rows: partition, offset, timestamp or event-id, each named with a leading _
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    add_columns: Vec<MessageColumn>,

    /// With --append and a topic, go on until SIGINT or SIGTERM, and land each message exactly once
    #[arg(long, help_heading = "Services")]
    follow: bool,

    /// The longest that a message waits for its commit [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = duration, requires = "follow", help_heading = "Services")]
    commit_every: Option<Duration>,

    /// Commit sooner once this much of messages waits [default: 16MB]
    #[arg(long, value_name = "SIZE", value_parser = size_in_memory, requires = "follow", help_heading = "Services")]
    commit_size: Option<usize>,

    /// The consumer group whose offsets show its progress [default: geoshard-lake-NAME]
    #[arg(long, value_name = "NAME", requires = "follow", help_heading = "Services")]
    group: Option<String>,

    /// How long an Iceberg table keeps a snapshot [default: the table's own setting, or 1d]
    #[arg(long, value_name = "TIME", value_parser = age, requires = "follow", help_heading = "Services")]
    expire_older_than: Option<Duration>,

    #[command(flatten)]
    service: ServiceFlags,

    /// Print the partitions and their skew, and write nothing
    #[arg(long)]
    dry_run: bool,

    /// Print the summary as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    run: RunFlags,

    /// A layout from `lake advise -o`; other flags override it
    #[arg(long, value_name = "FILE", help_heading = "Partitions")]
    layout: Option<PathBuf>,

    /// Keep the input's order inside each partition, and split none by cell
    #[arg(long, help_heading = "Partitions")]
    no_cluster: bool,

    /// Partition by a column's values, or by hour(COLUMN), day(…), month(…) or year(…) in UTC; repeat it for more levels
    #[arg(long, value_name = "KEY", help_heading = "Partitions")]
    by: Vec<String>,

    /// Cut row groups across this column too; a weight is its cuts for each across place [default weight: 1]
    #[arg(
        long,
        value_name = "COLUMN[:WEIGHT]",
        value_delimiter = ',',
        help_heading = "Partitions"
    )]
    cluster_by: Vec<String>,

    /// Partition by cell: at --resolution, or else adaptive to the largest file, which is the default
    #[arg(long, help_heading = "Partitions")]
    by_cell: bool,

    /// The grid of the cells [default: h3 with --resolution, else s2]
    #[arg(long, help_heading = "Partitions", ignore_case = true, value_parser = one_of::<Grid>(Grid::NAMES))]
    grid: Option<Grid>,

    /// The resolution of fixed cells
    #[arg(long, value_name = "RES", help_heading = "Partitions")]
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

    /// The format of a new lake [default: hive, or iceberg with --catalog]
    #[arg(long, value_name = "FORMAT", ignore_case = true, help_heading = "Format")]
    table_format: Option<Format>,

    /// 2 stores WKB, which every reader opens; 3 has Iceberg's geometry type [default: 2]
    #[arg(long, value_name = "N", help_heading = "Format")]
    iceberg_version: Option<u8>,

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
    format: FormatFlags,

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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Hive,
    Iceberg,
}

impl Args {
    fn job(&self) -> Result<WriteOptions> {
        let layout = options!(LayoutOptions {
            table_format: self.table_format.map(|format| match format {
                Format::Hive => LakeFormat::Hive,
                Format::Iceberg => LakeFormat::Iceberg,
            }),
            iceberg_version: self.iceberg_version,
            file: self.layout.clone(),
            by: self.by.clone(),
            areas: self.areas.job(),
            by_cell: self.by_cell,
            resolution: self.resolution,
            grid: self.grid,
            no_cluster: self.no_cluster,
            cluster_by: self.cluster_by.clone(),
            sizes: self.sizes.job(),
            max_rows: self.max_rows,
            row_group_rows: self.row_group_rows,
            geoparquet: self.geoparquet.map(|version| match version {
                Version::Wkb => GeoParquet::V1_1,
                Version::Native => GeoParquet::V2_0,
            }),
            plain_encoding: self.plain_encoding,
            no_page_indexes: self.no_page_indexes,
        });
        let usual = FollowOptions::default();
        let follow = options!(FollowOptions {
            commit_every: self.commit_every.unwrap_or(usual.commit_every),
            commit_size: self.commit_size.unwrap_or(usual.commit_size),
            group: self.group.clone(),
            expire_older_than: self.expire_older_than,
        });
        Ok(options!(WriteOptions {
            follow: self.follow.then_some(follow),
            add_columns: self.add_columns.clone(),
            overwrite: self.overwrite,
            append: self.append,
            again: self.again,
            upsert_by: self.upsert_by.clone(),
            replace_partitions: self.replace_partitions,
            batch_id: self.batch_id.clone(),
            max_rejects: self.max_rejects,
            allow_rewrite: self.allow_rewrite,
            no_readers: self.no_readers,
            dry_run: self.dry_run,
            layout,
            memory: self.format.memory,
            read: self.format.options(),
            topics: self.topics.job()?,
            run: self.run.job(),
        }))
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let lake = args.catalog.locate(&args.to)?;
    let observer = match args.follow {
        true => args.service.start("sink", &args.inputs[0], &args.to)?,
        false => args.service.refuse("--follow").map(|()| Terminal::observer())?,
    };
    let report = lake::write(&args.inputs, &lake, &args.job()?, &observer)?;
    let written = &report.written;
    if args.json {
        output::print_json(&report)?;
    } else if args.follow {
        tell(format!("Wrote {} to {lake}", counted(written.rows, "row")));
    } else if args.dry_run {
        let (table, summary) = (table(written)?, summary(written, &lake, "about "));
        output::print_report(&format!("{table}Would write {summary}\n"))?;
    } else {
        tell(format!("Wrote {}", summary(written, &lake, "")));
    }
    Ok(Outcome::with_problems(report.rejected + report.lost))
}

fn summary(written: &Written, lake: &Location, about: &str) -> String {
    let (skew, before) = (written.skew.ratio, written.skew_before_splitting.ratio);
    if written.files == 0 {
        return format!("0 rows to {lake}");
    }
    let older = match written.files_removed {
        0 => String::new(),
        count => format!(
            "\nIn place of {}: {} replaced, and {} kept",
            counted(count as u64, "older file"),
            counted(written.rows_removed, "row"),
            written.rows_rewritten
        ),
    };
    format!(
        "{} to {lake}: {} by {}, {}, {about}{}{older}\nSkew (largest partition over median): {skew:.1}{}",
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
