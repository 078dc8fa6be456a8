//! Merging the files that commits have left in one directory, and clustering their rows together.

use std::collections::{BTreeMap, HashMap, HashSet};

use geoshard_io::Location;

use super::UpkeepOptions;
use crate::error::Result;
use crate::manifest::{By, DataFile, Manifest, Partition, Settings};
use crate::names::{ALL, NO_PLACE};
use crate::skew::Skew;
use crate::write::{Selection, check_cancelled};
use crate::{Observer, Operation, Written};

/// Large files are not written again for the sake of less than this share of their size.
const WORTHWHILE_SHARE: f64 = 0.05;

/// Merges small and overlapping files, in one commit. It leaves good files alone, so a second run does nothing.
///
/// # Errors
/// If geoshard wrote no lake there, or a write fails.
pub fn compact(
    lake: &Location,
    options: &UpkeepOptions,
    observer: &dyn Observer,
) -> Result<Written> {
    super::run(lake, options, |mut transaction| {
        transaction.forget_missing_in_table()?;
        let first_cells = |lake: &Manifest| lake.partitions.first().map(|all| all.cells.clone());
        let cells_before = first_cells(transaction.next());
        let (chosen, median_rows) = choose(transaction.next());
        let files = transaction.remove(|file| chosen.contains(&file.path) || file.is_foreign());
        if let Some(table) = transaction.rows_of(&files, &transaction.schema()?)? {
            let ingested = transaction.ingest(&[Selection::all(&table)], observer)?;
            transaction.add_and_split(ingested, &table, median_rows, observer)?;
            // With no other level of directories, rows may have moved from one top directory to another.
            let next = &transaction.commit.next;
            transaction.commit.is_whole =
                next.layout.partitioning == By::AdaptiveCell && first_cells(next) != cells_before;
        }
        check_cancelled(observer)?;
        transaction.finish(Operation::Compact, 0)
    })
}

/// Gives the paths of the files to write again, and the median rows of a partition. It takes the starts of
/// cells that are merged out of the manifest.
fn choose(manifest: &mut Manifest) -> (HashSet<String>, f64) {
    let mut partitions: BTreeMap<usize, HashMap<&str, Folder<'_>>> = BTreeMap::new();
    let (partition_of, has_cells) =
        (manifest.partition_finder(), manifest.layout.keys.cell.is_some());
    for (partition, file) in
        manifest.files.iter().filter_map(|file| Some((partition_of(file)?, file)))
    {
        let cell = file.folder().rsplit('=').next().filter(|_| has_cells).unwrap_or(ALL);
        partitions.entry(partition).or_default().entry(cell).or_default().0.push(file);
    }
    drop(partition_of);
    let rows = partitions.values().map(|folders| folders.values().map(Folder::rows).sum());
    let (median_rows, mut chosen) = (Skew::of(rows).median_rows, HashSet::new());
    let rules = Rules { settings: manifest.layout.settings, has_cells };
    let is_adaptive = manifest.layout.partitioning == By::AdaptiveCell;
    for (index, folders) in &partitions {
        let files = rules.choose_in(&mut manifest.partitions[*index], folders, is_adaptive);
        chosen.extend(files.into_iter().map(|file| file.path.clone()));
    }
    (chosen, median_rows)
}

/// The files of one of the deepest directories.
#[derive(Default)]
struct Folder<'a>(Vec<&'a DataFile>);

impl Folder<'_> {
    fn rows(&self) -> u64 {
        self.0.iter().map(|file| file.rows).sum()
    }

    fn bytes(&self) -> u64 {
        self.0.iter().map(|file| file.bytes).sum()
    }

    fn has_loose_file(&self) -> bool {
        self.0.iter().any(|file| file.loose)
    }

    /// The files of one commit do not overlap, and are as few as they can be.
    fn mixes_commits(&self) -> bool {
        self.0.iter().any(|file| file.commit() != self.0[0].commit())
    }
}

struct Rules {
    settings: Settings,
    has_cells: bool,
}

impl Rules {
    fn choose_in<'a>(
        &self,
        partition: &mut Partition,
        folders: &HashMap<&str, Folder<'a>>,
        is_adaptive: bool,
    ) -> Vec<&'a DataFile> {
        let mut chosen: HashMap<&str, Vec<&DataFile>> =
            folders.iter().map(|(cell, folder)| (*cell, self.to_merge(folder))).collect();
        let is_emptied = |chosen: &HashMap<&str, Vec<_>>, cell: &str| {
            folders.get(cell).is_none_or(|folder| chosen[cell].len() == folder.0.len())
        };
        // Neighbours that are merged anyway, or that deletes have left small, are cut afresh together.
        let may_join = Vec::from_iter(
            partition
                .cells
                .iter()
                .map(|cell| is_emptied(&chosen, cell) || self.is_small(&folders[cell.as_str()])),
        );
        let (cells, mut start) = (std::mem::take(&mut partition.cells), 0);
        for run in may_join.chunk_by(|a, b| *a && *b) {
            let run = &cells[start..start + run.len()];
            start += run.len();
            let present =
                Vec::from_iter(run.iter().filter_map(|cell| folders.get_key_value(cell.as_str())));
            let joins =
                present.len() > 1 && present.iter().any(|(_, folder)| folder.has_loose_file());
            chosen.extend(
                present.iter().filter(|_| joins).map(|(cell, folder)| (**cell, folder.0.clone())),
            );
            partition.cells.extend_from_slice(if joins { &run[..1] } else { run });
        }
        let mut placed = folders.keys().filter(|cell| **cell != NO_PLACE).peekable();
        if placed.peek().is_some() && placed.all(|cell| is_emptied(&chosen, cell)) {
            partition.uncut();
            // If it is no longer split, its rows with no place lie with the others.
            chosen.extend(
                folders
                    .get(NO_PLACE)
                    .filter(|_| !is_adaptive)
                    .map(|folder| (NO_PLACE, folder.0.clone())),
            );
        }
        chosen.into_values().flatten().collect()
    }

    fn to_merge<'a>(&self, folder: &Folder<'a>) -> Vec<&'a DataFile> {
        let Settings { max_rows, max_file_size, min_file_size, cluster, .. } = self.settings;
        let is_large = |file: &&DataFile| match cluster {
            true => !file.loose && file.bytes >= min_file_size,
            false => {
                2 * file.bytes >= max_file_size
                    || max_rows.is_some_and(|most| 2 * file.rows >= most)
            }
        };
        let (large, rest) = folder.0.iter().copied().partition(is_large);
        let (large, rest) = (Folder(large), Folder(rest));
        if !cluster || (rest.bytes() as f64) < WORTHWHILE_SHARE * large.bytes() as f64 {
            return if rest.mixes_commits() { rest.0 } else { Vec::new() };
        }
        let is_overfull = self.has_cells && folder.0.len() > 1 && folder.has_loose_file();
        if folder.mixes_commits() || is_overfull { folder.0.clone() } else { Vec::new() }
    }

    fn is_small(&self, folder: &Folder<'_>) -> bool {
        let Settings { max_rows, max_file_size, min_file_size, .. } = self.settings;
        folder.bytes() < min_file_size.min(max_file_size / 4)
            && max_rows.is_none_or(|most| 4 * folder.rows() <= most)
    }
}
