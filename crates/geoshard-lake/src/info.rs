//! What a lake's manifest says, with no data file read.

use std::collections::HashSet;

use geoshard_io::{Bounds, Location, sql_type};
use serde::Serialize;

use crate::error::Result;
use crate::manifest::By;
use crate::{CommitSummary, GeoParquet, LakeFormat, snapshot};

/// A lake's schema, layout, extent, sources and recent commits.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// How readers find its files.
    pub table_format: LakeFormat,
    /// How many rows it has.
    pub rows: u64,
    /// In how many files.
    pub files: usize,
    /// Their size.
    pub bytes: u64,
    /// How many of the deepest directories it has.
    pub partitions: usize,
    /// The box round its geometries.
    pub bbox: Option<Bounds>,
    /// Its columns, without the keys and the covering that geoshard adds.
    pub schema: Vec<ColumnInfo>,
    /// How its rows are laid out.
    pub layout: LayoutInfo,
    /// What it has taken.
    pub sources: SourcesInfo,
    /// The latest commits, oldest first.
    pub commits: Vec<CommitSummary>,
}

/// One column.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ColumnInfo {
    /// Its name.
    pub name: String,
    /// Its type, as SQL names it.
    #[serde(rename = "type")]
    pub sql_type: String,
}

/// The layout that every commit follows.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct LayoutInfo {
    /// `column`, `area`, `fixed_cell` or `adaptive_cell`.
    pub by: &'static str,
    /// The column of its first key, or the one that has each row's area.
    pub column: Option<String>,
    /// What each level of a lake by columns stands for, as in `day(event_time)`.
    pub by_keys: Vec<String>,
    /// The grid of its cells.
    pub grid: String,
    /// That of fixed cells.
    pub resolution: Option<u8>,
    /// The names of the levels of directories.
    pub keys: Vec<String>,
    /// The name of the covering column.
    pub covering: String,
    /// Whether rows are in spatial order.
    pub cluster: bool,
    /// The columns that row groups are also cut across, each with any weight, as in `event_time:2`.
    pub cluster_by: Vec<String>,
    /// The most rows in a file.
    pub max_rows: Option<u64>,
    /// The most bytes in a file.
    pub max_file_size: u64,
    /// The most rows in a row group.
    pub row_group_rows: usize,
    /// The version of its files.
    pub geoparquet: GeoParquet,
}

/// The inputs that an append will not add again.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SourcesInfo {
    /// Oldest first. A file that has grown is there once.
    pub files: Vec<SourceFile>,
    /// Each topic, and where the next append starts in it.
    pub topics: Vec<SourceTopic>,
    /// The ids of batches, oldest first.
    pub batches: Vec<String>,
}

/// A file that was loaded.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SourceFile {
    /// Where it was. A pipe has none.
    pub path: Option<String>,
    /// Its size then.
    pub bytes: u64,
    /// Its rows then.
    pub rows: u64,
}

/// A topic that was loaded.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SourceTopic {
    /// Where it was.
    pub topic: String,
    /// The next offset of each partition.
    pub next: serde_json::Value,
}

/// Describes a lake that geoshard wrote.
///
/// # Errors
/// If there is none, or its manifest cannot be read.
pub fn info(lake: &Location) -> Result<Info> {
    let manifest = snapshot::manifest(lake)?.ok_or_else(|| snapshot::no_lake(lake))?;
    let (schema, files, layout) = (manifest.table_schema(lake)?, &manifest.files, &manifest.layout);
    let columns = schema.declared.fields().iter().map(|field| ColumnInfo {
        name: field.name().clone(),
        sql_type: match schema.geometries.iter().any(|column| column.name == *field.name()) {
            true => "GEOMETRY".to_owned(),
            false => sql_type(field.data_type()),
        },
    });
    let (by, resolution) = match layout.partitioning {
        By::Columns { .. } => ("column", None),
        By::Area { .. } => ("area", None),
        By::FixedCell { resolution } => ("fixed_cell", Some(resolution)),
        By::AdaptiveCell => ("adaptive_cell", None),
    };
    let mut seen = HashSet::new();
    let receipts = manifest
        .sources
        .files
        .iter()
        .rev()
        .filter(|one| seen.insert((&one.path, one.rows.first_row)));
    let mut loaded = Vec::from_iter(receipts.map(|one| SourceFile {
        path: one.path.clone(),
        bytes: one.bytes,
        rows: one.rows.rows,
    }));
    loaded.reverse();
    let topics = manifest.sources.topics.values().map(|entry| SourceTopic {
        topic: entry["topic"].as_str().unwrap_or_default().to_owned(),
        next: entry["next"].clone(),
    });
    Ok(Info {
        table_format: if layout.iceberg.is_some() { LakeFormat::Iceberg } else { LakeFormat::Hive },
        rows: files.iter().map(|file| file.rows).sum(),
        files: files.len(),
        bytes: files.iter().map(|file| file.bytes).sum(),
        partitions: HashSet::<_>::from_iter(files.iter().map(|file| file.folder())).len(),
        bbox: files.iter().filter_map(|file| file.bbox).reduce(Bounds::union),
        schema: columns.collect(),
        layout: LayoutInfo {
            by,
            column: layout.levels().next().and_then(|level| level.column).map(str::to_owned),
            by_keys: layout.partitioning.keys().iter().map(ToString::to_string).collect(),
            grid: layout.grid.clone(),
            resolution,
            keys: layout.keys.partition.iter().chain(&layout.keys.cell).cloned().collect(),
            covering: layout.keys.bbox.clone(),
            cluster: layout.settings.cluster,
            cluster_by: layout.cluster_by.iter().map(ToString::to_string).collect(),
            max_rows: layout.settings.max_rows,
            max_file_size: layout.settings.max_file_size,
            row_group_rows: layout.settings.row_group_rows,
            geoparquet: layout.settings.geoparquet,
        },
        sources: SourcesInfo {
            files: loaded,
            topics: topics.collect(),
            batches: manifest.sources.batches.clone(),
        },
        commits: manifest.commits.clone(),
    })
}
