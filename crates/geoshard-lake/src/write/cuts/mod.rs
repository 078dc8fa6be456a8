//! Which partitions are split, and into which directories, files and blocks.

mod naming;
mod points;

use std::ops::Range;

use geoshard_core::{Cell, Grid};
pub(super) use naming::name_files;
use points::{Cap, CutPoint};
use serde::{Deserialize, Serialize};

use super::cluster::Block;
use super::encoder::Encoder;
use super::ingest::Ingested;
use super::options::Budget;
use super::partitioner::cell_name;
use super::sort::{Key, NOWHERE, Size};
use super::workers;
use crate::LakeError;
use crate::error::{During, Result};
use crate::manifest::{By, DataFile, Manifest, Settings};
use crate::names::{ALL, NO_PLACE};

const MAX_FILES: f64 = 1e6;

/// Files aim for this share of the largest size, since their size is an estimate until they are written.
pub(super) const SIZE_MARGIN: f64 = 0.92;

/// Pieces aim for this multiple of the smallest size, since cuts have leeway and sizes are estimates.
pub(super) const FLOOR_MARGIN: f64 = 1.3;

/// How many stretches of a partition are encoded to learn how well it compresses.
const TRIALS: usize = 6;

pub(super) struct FilePlan {
    /// From the lake's directory, without an extension.
    pub(super) stem: String,
    pub(super) partition: u32,
    /// Ranges of rows that fit in memory, in order.
    pub(super) blocks: Vec<(Range<Key>, Size)>,
    estimated_bytes: u64,
    pub(super) cell: String,
    pub(super) loose: bool,
}

/// What the rows at hand are of a whole write.
#[derive(Default)]
pub(super) struct Scope<'a> {
    /// For each partition, its index in the manifest, and its stretch if others write the rest.
    pub(super) partitions: Vec<(usize, Option<&'a Stretch>)>,
    /// The rows that the skew limit allows, where partitions are split for it.
    pub(super) skew_rows: Option<f64>,
    /// Whether a directory that its rows overfill is split, and does not roll over into more files.
    pub(super) splits_cells: bool,
    pub(super) always_measure: bool,
}

/// The rows of a partition from one position to another.
#[derive(Serialize, Deserialize)]
pub(super) struct Stretch {
    pub(super) start: u64,
    /// The last has none.
    pub(super) end: Option<u64>,
    /// The name of the cell that starts there. The first has none.
    pub(super) first_cell: Option<String>,
}

impl FilePlan {
    pub(super) fn estimate(&self) -> DataFile {
        let rows = self.blocks.iter().map(|(_, size)| size.rows).sum();
        DataFile {
            path: format!("{}.parquet", self.stem),
            rows,
            bytes: self.estimated_bytes,
            bbox: None,
            loose: self.loose,
            merges: 0,
        }
    }
}

/// How a partition's rows are given to `cell` directories.
enum Cells<'a> {
    /// Each piece is a directory.
    New,
    /// Those that the partition has, as where each starts and its name.
    Stored(Vec<(u64, &'a str)>),
    /// The lake has no such level.
    None,
}

struct Planner<'a> {
    ingested: &'a Ingested,
    encoder: &'a Encoder,
    settings: &'a Settings,
    budget: Budget,
    grid: Grid,
    /// The rows that the skew limit allows, or infinity where directories cannot be split.
    skew_rows: f64,
    /// Whether rows with no place get a directory even where nothing else is split.
    adaptive: bool,
    splits_cells: bool,
    always_measure: bool,
}

pub(super) fn check_count(rows: u64, settings: &Settings) -> Result<()> {
    if rows as f64 / settings.max_rows.unwrap_or(u64::MAX) as f64 > MAX_FILES {
        return Err(LakeError::Refused(format!(
            "this gives more than the limit of {MAX_FILES} files: allow more rows in each"
        )));
    }
    Ok(())
}

/// The position at which the directory of this name starts.
fn start_of(grid: Grid, name: &str) -> Result<u64> {
    let cell = grid.parse_cell(name.split_once('_').map_or("", |(_, cell)| cell));
    Ok(cell.during("read", "the lake's cells")?.position())
}

/// Plans every file, in order. They have no names yet.
pub(super) fn plan(
    ingested: &Ingested,
    scope: &Scope<'_>,
    encoder: &Encoder,
    manifest: &Manifest,
    settings: &Settings,
    budget: Budget,
) -> Result<Vec<FilePlan>> {
    check_count(ingested.sizes.iter().map(|size| size.rows).sum(), settings)?;
    let planner = Planner {
        ingested,
        encoder,
        settings,
        budget,
        grid: manifest.layout.grid.parse().during("read", "the lake's grid")?,
        skew_rows: scope.skew_rows.unwrap_or(f64::INFINITY),
        splits_cells: scope.splits_cells,
        adaptive: manifest.layout.partitioning == By::AdaptiveCell,
        always_measure: scope.always_measure,
    };
    let planned = workers::run(scope.partitions.len(), budget.workers, |partition| {
        let (entry, stretch) = scope.partitions[partition];
        let cells = match manifest.layout.keys.cell {
            None => Cells::None,
            Some(_) if !manifest.partitions[entry].is_uncut => {
                Cells::Stored(planner.starts(&manifest.partitions[entry].cells)?)
            }
            Some(_) => Cells::New,
        };
        let mut files = planner.plan_partition(partition as u32, &cells, stretch)?;
        stretch.inspect(|stretch| stretch.confine(&mut files));
        let loose = !scope.splits_cells && !manifest.partitions[entry].is_uncut;
        files.iter_mut().for_each(|file| file.loose = loose);
        Ok(files)
    })?;
    Ok(planned.into_iter().flatten().collect())
}

impl Stretch {
    /// Ends the outer blocks where it ends, so that no row group reaches round another task's rows.
    fn confine(&self, files: &mut [FilePlan]) {
        let at = |file: &FilePlan, position| Key { position, ..Key::start_of(file.partition) };
        if let Some(file) = files.first_mut() {
            file.blocks[0].0.start = at(file, self.start);
        }
        if let Some((file, end)) = files.last_mut().zip(self.end) {
            let last = file.blocks.len() - 1;
            file.blocks[last].0.end = at(file, end);
        }
    }
}

impl Planner<'_> {
    fn starts<'a>(&self, names: &'a [String]) -> Result<Vec<(u64, &'a str)>> {
        names.iter().map(|name| Ok((start_of(self.grid, name)?, name.as_str()))).collect()
    }

    fn plan_partition(
        &self,
        partition: u32,
        cells: &Cells<'_>,
        stretch: Option<&Stretch>,
    ) -> Result<Vec<FilePlan>> {
        let (size, settings) = (self.ingested.sizes[partition as usize], self.settings);
        let room =
            settings.max_file_size.saturating_sub(self.encoder.footer_bytes()).max(1000) as f64;
        let block_cap = Cap { in_memory: self.budget.block_bytes as f64, ..Cap::NONE };
        let mut cap =
            Cap { rows: settings.max_rows.map_or(f64::INFINITY, |rows| rows as f64), ..Cap::NONE };

        // Until it is measured, take it that compression gains nothing.
        let mut bytes_per_weight =
            1.0 + 16.0 * size.rows as f64 / size.weight as f64 + self.encoder.group_overhead(size);
        let most_bytes = bytes_per_weight * size.weight as f64;
        let floor = (FLOOR_MARGIN * settings.min_file_size as f64).max(1.0);
        let skewed = size.rows as f64 > self.skew_rows && most_bytes >= 2.0 * floor;
        let smallest = Cap {
            rows: cap.rows.min(if skewed {
                self.skew_rows.max(size.rows as f64 * floor / most_bytes)
            } else {
                f64::INFINITY
            }),
            weight: room / bytes_per_weight,
            in_memory: block_cap.in_memory,
        };
        let mut boundaries: Vec<u64> = match cells {
            Cells::Stored(starts) => starts.iter().skip(1).map(|(position, _)| *position).collect(),
            _ => Vec::new(),
        };
        let must_walk = self.adaptive
            || stretch.is_some()
            || !boundaries.is_empty()
            || smallest.load(size) > 1.0
            || matches!(cells, Cells::Stored(starts) if !starts.is_empty());
        boundaries.push(NOWHERE);
        let points = match must_walk {
            true => points::find(&self.ingested.runs, partition, size, smallest, &boundaries)?,
            false => CutPoint::ends(partition, size).to_vec(),
        };

        if most_bytes > room || skewed || self.always_measure {
            bytes_per_weight = self.measure(&points)?;
        }
        let bytes = bytes_per_weight * size.weight as f64;
        if bytes > room {
            cap.weight = SIZE_MARGIN * room / bytes_per_weight;
        }
        let mut spans = Vec::from_iter(std::iter::once(0..points.len() - 1));
        let is_split =
            stretch.is_some() || cap.load(size) > 1.0 || (skewed && bytes >= 2.0 * floor);
        if is_split || self.adaptive || matches!(cells, Cells::Stored(starts) if !starts.is_empty())
        {
            let forced: Vec<usize> =
                (0..points.len()).filter(|&index| points[index].forced).collect();
            spans = forced.array_windows().map(|[start, end]| *start..*end).collect();
        }
        if skewed {
            // Even pieces within the limit, or the most pieces that are each over the floor.
            let (wanted, affordable) =
                ((size.rows as f64 / self.skew_rows).ceil(), (bytes / floor).floor());
            if wanted < affordable {
                cap.rows = cap.rows.min(self.skew_rows);
            } else if affordable >= 2.0 {
                cap.weight =
                    cap.weight.min(size.weight as f64 / (affordable - 0.5).max(affordable * 0.9));
            }
        }

        let mut files: Vec<FilePlan> = Vec::new();
        for piece in spans.into_iter().flat_map(|span| points::cut(&points, span, cap)) {
            let range = |span: Range<usize>| {
                (
                    points[span.start].edge()..points[span.end].edge(),
                    points[span.end].before - points[span.start].before,
                )
            };
            let weight = range(piece.clone()).1.weight;
            files.push(FilePlan {
                stem: String::new(),
                loose: false,
                partition,
                cell: self.cell_of(&points[piece.start], cells, is_split, files.last(), stretch)?,
                blocks: points::cut(&points, piece, block_cap).into_iter().map(range).collect(),
                estimated_bytes: self.encoder.footer_bytes()
                    + (bytes_per_weight * weight as f64) as u64,
            });
        }
        Ok(files)
    }

    /// The directory of the file that starts at a cut point.
    fn cell_of(
        &self,
        start: &CutPoint,
        cells: &Cells<'_>,
        is_split: bool,
        last: Option<&FilePlan>,
        stretch: Option<&Stretch>,
    ) -> Result<String> {
        let position = start.key.position;
        let has_ranges = match cells {
            Cells::New => is_split,
            Cells::Stored(starts) => !starts.is_empty(),
            Cells::None => return Ok(ALL.to_owned()),
        };
        Ok(match (cells, last) {
            _ if position == NOWHERE && (has_ranges || self.adaptive) => NO_PLACE.to_owned(),
            _ if !has_ranges => ALL.to_owned(),
            (Cells::Stored(starts), _) if start.forced || !self.splits_cells => starts
                [starts.partition_point(|(start, _)| *start <= position).saturating_sub(1)]
            .1
            .to_owned(),
            // Rows at one point cannot be told apart by cell, so they roll over into another file.
            (_, Some(last)) if start.coarseness() == 0 => last.cell.clone(),
            (_, Some(_)) => cell_name(
                self.grid
                    .cell_between(start.previous, position)
                    .ok_or("it has none there")
                    .during("find", "a cell")?,
            ),
            (_, None) => match stretch.and_then(|stretch| stretch.first_cell.clone()) {
                Some(name) => name,
                None => cell_name(self.first_cell()?),
            },
        })
    }

    /// The first range starts at the start of the grid, so that later rows all have a range.
    fn first_cell(&self) -> Result<Cell> {
        let first = match self.grid {
            Grid::H3 => "8001fffffffffff",
            Grid::S2 => "1",
            _ => "0",
        };
        self.grid.parse_cell(first).during("find", "the grid's first cell")
    }

    /// Encodes some stretches of a partition as they would be written, for its bytes per weight.
    fn measure(&self, points: &[CutPoint]) -> Result<f64> {
        let trial = Cap {
            rows: self
                .settings
                .max_rows
                .unwrap_or(u64::MAX)
                .min(self.settings.row_group_rows as u64) as f64,
            weight: 4.0 * self.settings.max_file_size as f64,
            in_memory: self.budget.block_bytes as f64,
        };
        let stretches = points::cut(points, 0..points.len() - 1, trial);
        let (mut bytes, mut weight) = (0, 0);
        for stretch in stretches.iter().step_by(stretches.len().div_ceil(TRIALS)) {
            let range = points[stretch.start].key..points[stretch.end].key;
            let size = points[stretch.end].before - points[stretch.start].before;
            let mut block = Block::load(&self.ingested.runs, &[(range, size)], self.encoder)?;
            block.encode((0, size.rows), self.encoder, self.ingested, |group| {
                bytes += group.bytes;
                Ok(())
            })?;
            weight += size.weight;
        }
        Ok(bytes as f64 / weight as f64)
    }
}
