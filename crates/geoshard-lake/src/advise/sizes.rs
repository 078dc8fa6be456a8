//! How many bytes each column takes in a row group, found by encoding some.
//!
//! A sample would mislead: neighbours share names and leading digits, and so compress far better.
//! So a second pass gathers all the rows round a few sampled points.

use std::collections::HashMap;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use geoshard_io::{Bounds, Table};

use super::sample::{Sample, boxes, mean_of};
use crate::error::{During, Result};
use crate::write::{Measured, Trial, position_of, weight, workers};

const NEIGHBOURHOODS: usize = 12;
const MOST_NEIGHBOURHOOD_ROWS: f64 = 24_576.0;
const MOST_NEIGHBOURHOOD_BYTES: f64 = 8e6;

pub(super) struct Sizes<'a> {
    table: &'a Table,
    sample: &'a Sample,
    trial: Trial,
    /// The rows round a point, the nearest first.
    neighbourhoods: Vec<RecordBatch>,
    /// The rows that come first in the input.
    opening: RecordBatch,
    known: HashMap<(bool, usize), Measured>,
}

struct Disc {
    center: (f64, f64),
    radius: f64,
    /// The share of the rows within the radius to keep, which is under 1 where many share a point.
    kept: f64,
}

fn distance(center: (f64, f64), bounds: Option<Bounds>) -> f64 {
    bounds
        .map(Bounds::center)
        .map_or(f64::INFINITY, |(x, y)| (x - center.0).abs().max((y - center.1).abs()))
}

impl<'a> Sizes<'a> {
    pub(super) fn gather(
        table: &'a Table,
        trial: Trial,
        sample: &'a Sample,
        threads: usize,
    ) -> Result<Self> {
        let wanted = (MOST_NEIGHBOURHOOD_BYTES / sample.weight).clamp(1.0, MOST_NEIGHBOURHOOD_ROWS);
        let scale = table.rows() as f64 / sample.rows.len() as f64;
        // Even steps along the grid's order give each region its share.
        let mut placed = Vec::from_iter(
            sample.rows.iter().filter_map(|row| Some((row.position, row.bounds?.center()))),
        );
        placed.sort_by_key(|(position, _)| *position);
        let step = placed.len().div_ceil(NEIGHBOURHOODS).max(1);
        let discs =
            Vec::from_iter(placed.iter().skip(step / 2).step_by(step).map(|&(_, center)| {
                let mut distances =
                    Vec::from_iter(sample.rows.iter().map(|row| distance(center, row.bounds)));
                let nth = ((wanted / scale) as usize).max(4).min(placed.len() - 1);
                let radius = *distances.select_nth_unstable_by(nth, f64::total_cmp).1;
                let within = distances.iter().filter(|distance| **distance <= radius).count();
                Disc { center, radius, kept: 2.0 * wanted / (within as f64 * scale) }
            }));

        let parts = workers::run(table.parts(), threads, |part| {
            let (mut random, mut found) = (fastrand::Rng::with_seed(part as u64), Vec::new());
            let mut opening_rows = if part == 0 { 0 } else { usize::MAX };
            for rows in table.read(part..part + 1) {
                let batch = rows?.batch;
                let boxes = Vec::from_iter(boxes(table, &batch));
                for (index, disc) in discs.iter().enumerate() {
                    let near = (0..boxes.len()).filter(|&row| {
                        distance(disc.center, boxes[row]) <= disc.radius && random.f64() < disc.kept
                    });
                    let near = UInt32Array::from_iter_values(near.map(|row| row as u32));
                    if !near.is_empty() {
                        found.push((
                            index,
                            take_record_batch(&batch, &near).during("sample", "the data")?,
                        ));
                    }
                }
                if (opening_rows as f64) < wanted {
                    opening_rows += batch.num_rows();
                    found.push((discs.len(), batch));
                }
            }
            Ok(found)
        })?;
        let joined = |index: usize| {
            let own =
                parts.iter().flatten().filter(|(disc, _)| *disc == index).map(|(_, batch)| batch);
            concat_batches(table.schema(), own).during("sample", "the data")
        };
        let nearest_first = |(index, disc): (usize, &Disc)| {
            sorted(table, &joined(index)?, |bounds| distance(disc.center, bounds).to_bits())
        };
        let mut neighbourhoods =
            discs.iter().enumerate().map(nearest_first).collect::<Result<Vec<_>>>()?;
        neighbourhoods.retain(|neighbourhood| neighbourhood.num_rows() > 0);
        Ok(Self {
            table,
            sample,
            trial,
            neighbourhoods,
            opening: joined(discs.len())?,
            known: HashMap::new(),
        })
    }

    /// For row groups of so many rows, whose values are of the mean size.
    pub(super) fn measure(&mut self, is_clustered: bool, rows: usize) -> Result<&Measured> {
        let rows = rows.min(MOST_NEIGHBOURHOOD_ROWS as usize);
        if !self.known.contains_key(&(is_clustered, rows)) {
            let mut measured = self.encode(is_clustered, rows)?;
            // The first rows may be all of one sort, as OpenStreetMap's are nodes, and compress unlike the rest.
            for uneven in self.sample.uneven.iter().filter(|_| !is_clustered) {
                let everywhere = &self.measure(true, rows)?.bytes_per_row;
                uneven
                    .leaves
                    .iter()
                    .for_each(|&leaf| measured.bytes_per_row[leaf] = everywhere[leaf]);
            }
            self.known.insert((is_clustered, rows), measured);
        }
        Ok(&self.known[&(is_clustered, rows)])
    }

    fn encode(&self, is_clustered: bool, rows: usize) -> Result<Measured> {
        let first = |batch: &RecordBatch| batch.slice(0, rows.min(batch.num_rows()));
        let groups = match is_clustered && !self.neighbourhoods.is_empty() {
            true => {
                let group = |rows| sorted(self.table, &first(rows), position_of);
                self.neighbourhoods.iter().map(group).collect::<Result<_>>()?
            }
            false => vec![first(&self.opening)],
        };
        let mut measured = self.trial.measure(&groups)?;
        // A few row groups show how well a column compresses, but not how large its values are.
        for uneven in &self.sample.uneven {
            let weights = groups.iter().map(|rows| weight::of_values(rows.column(uneven.column)));
            let own: f64 = weights.map(|weights| mean_of(weights.into_iter())).sum();
            for &leaf in &uneven.leaves {
                measured.bytes_per_row[leaf] *= uneven.mean * groups.len() as f64 / own;
            }
        }
        Ok(measured)
    }
}

fn sorted(
    table: &Table,
    batch: &RecordBatch,
    key: impl Fn(Option<Bounds>) -> u64,
) -> Result<RecordBatch> {
    let mut order = Vec::from_iter(boxes(table, batch).map(key).zip(0u32..));
    order.sort_unstable();
    let rows = UInt32Array::from_iter_values(order.into_iter().map(|(_, row)| row));
    take_record_batch(batch, &rows).during("sample", "the data")
}
