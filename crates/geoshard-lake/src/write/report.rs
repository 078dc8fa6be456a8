//! What a write says that it did.

use bytesize::ByteSize;
use serde::Serialize;

use crate::manifest::{DataFile, Layout, Level, Settings};
use crate::skew::{PartitionSize, Skew, partitions};

/// What a commit changed in a lake, or would change.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Written {
    /// How many rows came from the inputs.
    pub rows: u64,
    /// How many of the lake's rows were deleted or replaced.
    pub rows_removed: u64,
    /// How many of the lake's rows were written again, since their files had to change.
    pub rows_rewritten: u64,
    /// How many of the lake's files were deleted or written again.
    pub files_removed: usize,
    /// How many of the rows that were written have a geometry that is null, empty or not on Earth.
    pub placeless: u64,
    /// How many files were written.
    pub files: usize,
    /// Their size. In a dry run it is an estimate.
    pub bytes: u64,
    /// The names of the levels of directories.
    pub keys: Vec<String>,
    /// The skew of the partitions, before any is split by cell.
    pub skew_before_splitting: Skew,
    /// The skew of the deepest directories.
    pub skew: Skew,
    /// What a user should know, in sentences.
    pub notes: Vec<String>,
    /// The deepest directories, the largest first.
    pub partitions: Vec<PartitionSize>,
}

impl Written {
    pub(crate) fn new(layout: &Layout, added: &[DataFile], notes: Vec<String>) -> Self {
        let by_depth = |depth| {
            partitions(added.iter().map(|file| (file.path.as_str(), file.rows, file.bytes)), depth)
        };
        let skew = |partitions: &[PartitionSize]| {
            Skew::of(partitions.iter().map(|partition| partition.rows))
        };
        // No query can name an Iceberg table's directories.
        let shown = |level: Level<'_>| {
            let key = level.key.map(ToString::to_string).or(level.column.map(str::to_owned));
            key.filter(|_| layout.iceberg.is_some()).unwrap_or(level.name.to_owned())
        };
        let (keys, partitions) = (&layout.keys, by_depth(usize::MAX));
        Self {
            rows: added.iter().map(|file| file.rows).sum(),
            rows_removed: 0,
            rows_rewritten: 0,
            files_removed: 0,
            placeless: 0,
            files: added.len(),
            bytes: added.iter().map(|file| file.bytes).sum(),
            keys: layout.levels().map(shown).chain(keys.cell.clone()).collect(),
            skew_before_splitting: skew(&by_depth(keys.partition.len().max(1))),
            skew: skew(&partitions),
            notes,
            partitions,
        }
    }

    /// Says where the limits on sizes could not be kept.
    pub(super) fn with_size_notes(
        mut self,
        layout: &Layout,
        added: &[DataFile],
        settings: &Settings,
        is_new: bool,
    ) -> Self {
        let oversize = added
            .iter()
            .filter(|file| file.bytes > settings.max_file_size && file.rows == 1)
            .count();
        if oversize > 0 {
            self.notes.push(format!(
                "Some files are over the largest size because a single row is: {oversize}."
            ));
        }
        if is_new
            && settings.cluster
            && layout.levels().any(|level| level.column.is_some())
            && self.skew.ratio > settings.skew_limit
        {
            self.notes.push(format!(
                "The skew stays over {}, since no partition is split for it into pieces under {}. A lower `min_file_size=` or `max_rows=` splits more.",
                settings.skew_limit,
                ByteSize(settings.min_file_size).display().si()
            ));
        }
        self
    }
}
