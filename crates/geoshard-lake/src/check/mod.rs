//! Audits any Hive-partitioned GeoParquet lake or Iceberg table from its paths and footers.

mod coordinates;
mod metadata;
mod paths;
mod sizes;

use geoshard_io::{Bounds, Listed, Location};
use serde::Serialize;

use crate::commit::iceberg::Opened;
use crate::error::Result;
use crate::inventory::{self, Extent, FileFacts};
use crate::manifest::Settings;
use crate::skew::{PartitionSize, Skew, partitions};
use crate::{FileExtent, LakeError, WriteOptions, snapshot};

const PATHS_SHOWN: usize = 10;

/// What counts as too large or too small. `None` takes the lake's own setting, or else the default.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub struct CheckOptions {
    /// The most bytes in a file.
    pub max_file_size: Option<u64>,
    /// No partition needs splitting into pieces under this many bytes. The default is 0.
    pub min_file_size: Option<u64>,
    /// The most rows in a partition, as a multiple of the median.
    pub skew_limit: Option<f64>,
}

/// What a check found.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Audit {
    /// How many Parquet files there are.
    pub files: usize,
    /// The rows in them.
    pub rows: u64,
    /// Their size.
    pub bytes: u64,
    /// The skew of the deepest directories.
    pub skew: Skew,
    /// How many row groups hold a typical point of their file: 1 if they tile it. It is `None` where
    /// no file has several row groups with statistics.
    pub row_group_overlap: Option<f64>,
    /// How many findings are problems.
    pub problems: usize,
    /// The problems, then the advice.
    pub findings: Vec<Finding>,
    /// The deepest directories, the largest first.
    pub partitions: Vec<PartitionSize>,
    /// The files whose footers say where they are.
    #[serde(skip)]
    pub extents: Vec<FileExtent>,
}

/// One thing that is wrong, wherever it occurs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// A name for programs, such as `mixed_depth`.
    pub code: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub fix: String,
    /// How many files or directories it concerns.
    pub count: usize,
    /// The first few of them.
    pub paths: Vec<String>,
}

/// How much a [`Finding`] matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// Some reader fails, gets wrong rows, or reads far more than it need.
    Problem,
    /// The lake works, but could be better.
    Advice,
}

type File<'a> = (&'a Listed, FileFacts);

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    /// Records a finding, unless it concerns no path.
    fn add<P: ToString>(
        &mut self,
        severity: Severity,
        code: &'static str,
        paths: impl IntoIterator<Item = P>,
        message: &str,
        fix: &str,
    ) {
        let mut paths: Vec<String> = paths.into_iter().map(|path| path.to_string()).collect();
        paths.dedup();
        let count = paths.len();
        paths.truncate(PATHS_SHOWN);
        if count > 0 {
            self.0.push(Finding {
                code,
                severity,
                message: message.to_owned(),
                fix: fix.to_owned(),
                count,
                paths,
            });
        }
    }
}

/// The paths of the files for which `test` holds.
fn those<'a>(
    files: &'a [File<'a>],
    test: impl Fn(&FileFacts) -> bool + 'a,
) -> impl Iterator<Item = &'a String> {
    files.iter().filter(move |(_, facts)| test(facts)).map(|(file, _)| &file.path)
}

/// Audits a lake, whoever wrote it. It reads footers, and a few rows only where those show coordinates that are not degrees.
///
/// # Errors
/// If there is no lake there, or it cannot be listed. A damaged file is a finding.
pub fn check(lake: &Location, options: &CheckOptions) -> Result<Audit> {
    let (mut findings, mut files, mut unreadable) = (Findings::default(), Vec::new(), Vec::new());
    if let Some(table) = Opened::at(lake)? {
        let message = "geoshard will not change this table.";
        findings.add(
            Severity::Problem,
            "history",
            &table.fault,
            message,
            "Mend it as its reason says.",
        );
        findings.add(
            Severity::Problem,
            "moved",
            table.table.moved_from(),
            "The table was moved or copied, and engines still look for its files in the old place.",
            "Move it back, or write it to a new place with `geoshard lake write` and its layout's flags.",
        );
        findings.add(
            Severity::Problem,
            "rolled_back",
            table.has_other_columns.then_some(lake),
            "It was rolled back across a change of its columns, so engines miss some of its values.",
            "`geoshard lake compact` restores them.",
        );
    }
    let (lake, manifest) = snapshot::as_it_is(lake)?;
    let is_emptied = inventory::is_emptied(&lake, &manifest)?;
    let (listed, others) = if is_emptied { Default::default() } else { inventory::list(&lake)? };
    let lake = &lake;
    for (file, facts) in listed.iter().zip(inventory::read_all(lake, &listed)) {
        match facts {
            Ok(facts) => files.push((file, facts)),
            Err(error) => unreadable.push(error),
        }
    }
    let fix = match lake.is_snapshot() {
        true => "Restore them. `geoshard lake compact` takes those that are gone off the table.",
        false => "Restore them, or move them out of the lake.",
    };
    findings.add(
        Severity::Problem,
        "unreadable",
        unreadable,
        "Files are damaged or are not Parquet, so queries fail.",
        fix,
    );

    let manifest = match listed.first().is_some_and(|file| file.path.is_empty()) {
        true => None,
        false => manifest.or_else(|error| {
            let LakeError::Refused(reason) = error else { return Err(error) };
            let fix = "Write the lake afresh to another path with `geoshard lake write`.";
            findings.add(
                Severity::Problem,
                "manifest",
                [reason],
                "The manifest cannot be read, so nothing can be appended.",
                fix,
            );
            Ok(None)
        })?,
    };
    let mut wanted = WriteOptions::default();
    (wanted.max_file_size, wanted.min_file_size, wanted.skew_limit) =
        (options.max_file_size, options.min_file_size, options.skew_limit);
    // Only a manifest shows that small partitions were left uneven on purpose.
    wanted.min_file_size = wanted.min_file_size.or(manifest.is_none().then_some(0));
    let settings: Settings =
        wanted.settings(manifest.as_ref().map(|manifest| manifest.layout.settings))?;

    let partitions = partitions(
        files.iter().map(|(file, facts)| (file.path.as_str(), facts.rows(), file.size)),
        usize::MAX,
    );
    let skew = Skew::of(partitions.iter().map(|partition| partition.rows));
    if lake.is_snapshot() {
        metadata::check_table(&files, &mut findings);
        findings.add(
            Severity::Advice,
            "other_engine",
            manifest.iter().flat_map(|own| own.files.iter()).filter(|file| file.is_foreign()).map(|file| lake.join(&file.path)),
            "Another engine wrote these files, so they may be unclustered, and a geometry that it changed may have its old bbox.",
            "`geoshard lake compact` mends both.",
        );
    } else if !is_emptied {
        paths::check(&listed, &others, &files, manifest.as_ref(), &mut findings);
        paths::check_root(lake, &mut findings);
        metadata::check(&files, &mut findings);
    }
    coordinates::check(lake, &files, &mut findings);
    sizes::check(&files, &partitions, skew, &settings, &mut findings);
    // Row groups that are cut across columns too lie over each other on purpose.
    if manifest.is_none_or(|manifest| manifest.layout.cluster_by.is_empty()) {
        sizes::check_clustering(&files, &settings, &mut findings);
    }
    let row_group_overlap = sizes::mean_overlap(&files);

    let mut findings = findings.0;
    findings.sort_by_key(|finding| finding.severity);
    Ok(Audit {
        files: listed.len(),
        rows: partitions.iter().map(|partition| partition.rows).sum(),
        bytes: listed.iter().map(|file| file.size).sum(),
        skew,
        row_group_overlap,
        problems: findings.iter().filter(|finding| finding.severity == Severity::Problem).count(),
        findings,
        partitions,
        extents: files.iter().filter_map(extent).collect(),
    })
}

fn extent((file, facts): &File<'_>) -> Option<FileExtent> {
    let known = facts.groups.iter().filter_map(|group| match group.extent {
        Extent::Known { bounds, .. } => Some(bounds),
        _ => None,
    });
    Some(FileExtent {
        name: file.path.clone(),
        partition: file.path.rsplit_once('/').unwrap_or_default().0.to_owned(),
        rows: facts.rows(),
        bytes: file.size,
        bounds: known.reduce(Bounds::union).or_else(|| facts.declared_bounds())?,
    })
}
