//! The one pass over the input, which leaves its rows in sorted runs.

use std::collections::BTreeMap;
use std::ops::Add;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::BooleanArray;
use arrow_select::filter::filter_record_batch;
use geoshard_core::NO_AREA;
use geoshard_io::{Rows, Table};
use serde::{Deserialize, Serialize};

use super::options::Budget;
use super::partitioner::{Local, Partitioner};
use super::sort::{Key, Runs, Size, Unsorted};
use super::{Observer, Partitioning, Stage, check_cancelled, weight, workers};
use crate::degrees::Coordinates;
use crate::error::{During, Result};
use crate::names::NO_PLACE;

/// A short run is sorted within the processor's cache, but each further run slows every load.
const USUAL_RUNS: u64 = 100;
const FEWEST_RUN_ROWS: u64 = 50_000;

pub(crate) struct Ingested {
    pub(super) runs: Runs,
    /// Each partition's value and size, by its number.
    pub(crate) values: Vec<Option<String>>,
    pub(super) sizes: Vec<Size>,
    pub(crate) anomalies: Anomalies,
    /// By the index of each file in its table.
    pub(crate) coordinates: BTreeMap<usize, Coordinates>,
}

/// How many rows are kept, but not where a user may expect.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Anomalies {
    pub(super) not_wkb: u64,
    pub(crate) no_place: u64,
    /// Of all the rows that have any.
    pub(crate) coordinates: Coordinates,
    pub(super) no_area: u64,
}

impl Add for Anomalies {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            not_wkb: self.not_wkb + other.not_wkb,
            no_place: self.no_place + other.no_place,
            coordinates: self.coordinates + other.coordinates,
            no_area: self.no_area + other.no_area,
        }
    }
}

/// Which rows of a batch to keep, or `None` for all. It is told the batch's part, and the rows of that before it.
pub(crate) type Sieve<'a> =
    &'a (dyn Fn(usize, usize, &Rows) -> Result<Option<BooleanArray>> + Sync);

/// Some rows of a table. Those of one pass all have the same columns.
#[derive(Clone, Copy)]
pub(crate) struct Selection<'a> {
    pub(crate) table: &'a Table,
    pub(crate) sieve: Sieve<'a>,
}

impl<'a> Selection<'a> {
    pub(crate) fn all(table: &'a Table) -> Self {
        Self { table, sieve: &|_, _, _| Ok(None) }
    }
}

pub(super) fn run(
    selections: &[Selection<'_>],
    partitioner: &Partitioner<'_>,
    budget: Budget,
    scratch: &Path,
    observer: &dyn Observer,
) -> Result<Ingested> {
    let mut runs = Runs::new(partitioner.sorted_schema().clone(), budget, scratch);
    let (rows_read, total_rows) =
        (AtomicU64::new(0), selections.iter().map(|one| one.table.rows()).sum::<u64>());
    let run_rows = (total_rows / USUAL_RUNS).max(FEWEST_RUN_ROWS);
    let parts = Vec::from_iter(
        selections.iter().flat_map(|one| (0..one.table.parts()).map(move |part| (one, part))),
    );
    let by_file = Mutex::new(BTreeMap::new());
    let counts = workers::run(parts.len(), budget.workers, |number| {
        let ((Selection { table, sieve }, part), mut read) = (parts[number], 0);
        let (mut local, mut unsorted) = (Local::default(), Unsorted::default());
        // Numbering rows by their part makes every tie break the same way on any thread.
        let mut ordinal = (number as u64) << 40;
        for rows in table.read(part..part + 1) {
            check_cancelled(observer)?;
            let rows = rows?;
            let count = rows.batch.num_rows();
            let batch = match sieve(part, read, &rows)? {
                Some(is_kept) => {
                    filter_record_batch(&rows.batch, &is_kept).during("select", "the rows")?
                }
                None => rows.batch,
            };
            read += count;
            let kept = partitioner.without_key(&batch)?;
            let mut weights = weight::of_rows(&kept).into_iter();
            let mut keys = Vec::with_capacity(batch.num_rows());
            partitioner.assign(&batch, &mut local, |partition, position| {
                keys.push(Key {
                    partition,
                    position,
                    ordinal,
                    weight: weights.next().unwrap_or(0),
                });
                ordinal += 1;
            })?;
            let counted = std::mem::take(&mut local.anomalies.coordinates);
            workers::lock(&by_file)
                .entry(rows.file_index)
                .and_modify(|sum| *sum = *sum + counted)
                .or_insert(counted);
            let done = rows_read.fetch_add(count as u64, Ordering::Relaxed);
            observer.progress(Stage::Reading, done as f64 / total_rows as f64);
            unsorted.push(kept, keys);
            if unsorted.rows() >= run_rows || unsorted.bytes() > 5 * budget.block_bytes / 2 {
                runs.add(std::mem::take(&mut unsorted))?;
            }
        }
        runs.add(unsorted)?;
        Ok(local.anomalies)
    })?;
    runs.finish()?;
    let coordinates = std::mem::take(&mut *workers::lock(&by_file));
    let mut anomalies = counts.into_iter().fold(Anomalies::default(), Add::add);
    anomalies.coordinates = coordinates.values().copied().fold(Coordinates::default(), Add::add);
    Ok(Ingested { sizes: runs.sizes(), runs, values: partitioner.values(), anomalies, coordinates })
}

impl Anomalies {
    pub(crate) fn notes(&self, partitioning: &Partitioning) -> Vec<String> {
        let mut notes = match partitioning {
            Partitioning::Areas(areas) => areas.warnings(),
            _ => Vec::new(),
        };
        let mut note = |count: u64, what: &str| {
            notes.extend((count > 0).then(|| format!("Rows {what}: {count}.")))
        };
        note(
            self.no_place,
            &format!(
                "whose geometry is null, empty or not on Earth are kept, under {NO_PLACE} where the key depends on place"
            ),
        );
        note(
            self.not_wkb,
            "whose geometry is not WKB are among those, and readers may refuse them",
        );
        note(
            self.no_area,
            &format!(
                "that lie in no area are under {NO_AREA}, and `snap=KM` would give those near one to it"
            ),
        );
        notes
    }
}
