//! Row groups that are compact in space: the leaves of a k-d tree, each in the grid's order.

use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use geoshard_io::Wkb;

use super::encoder::{Encoded, Encoder};
use super::sort::{Key, Runs, gather};
use crate::error::Result;

/// Rows in memory, of one or more files.
pub(super) struct Block {
    batches: Vec<RecordBatch>,
    rows: Vec<Row>,
    is_split: bool,
}

#[derive(Clone, Copy)]
struct Row {
    key: Key,
    /// The centre of its box, as integers in the order of the floats. Rows with none come last,
    /// in the order of the input.
    center: [i32; 2],
    batch: u32,
    row: u32,
}

impl Block {
    pub(super) fn load(runs: &Runs, range: &Range<Key>, encoder: &Encoder) -> Result<Self> {
        let (mut batches, mut rows) = (Vec::new(), Vec::new());
        runs.load(range, |keys, batch| {
            let geometries = batch.column(encoder.geometry_index()).as_binary::<i32>();
            rows.extend(keys.iter().zip(geometries).zip(0..).map(|((&key, bytes), row)| {
                let bytes = bytes.filter(|_| encoder.clusters());
                let bounds = bytes.and_then(Wkb::parse).and_then(|wkb| wkb.bounds(false));
                let center = bounds.map_or([i32::MAX; 2], |bounds| {
                    <[f64; 2]>::from(bounds.center()).map(|degrees| (degrees * 1e7) as i32)
                });
                Row { key, center, batch: batches.len() as u32, row }
            }));
            batches.push(batch);
        })?;
        Ok(Self { batches, rows, is_split: false })
    }

    /// Prepares for `encode` to be called on each of several ranges, which start at these keys.
    pub(super) fn split_at(&mut self, starts: &[Key]) {
        let mut ranges = vec![Vec::new(); starts.len()];
        // Rows come in sorted stretches, so the last row's range is the first guess.
        let mut range = 0;
        for row in std::mem::take(&mut self.rows) {
            if row.key < starts[range] || starts.get(range + 1).is_some_and(|next| row.key >= *next)
            {
                range = starts.partition_point(|start| *start <= row.key) - 1;
            }
            ranges[range].push(row);
        }
        self.rows = ranges.concat();
        self.is_split = true;
    }

    /// Clusters and encodes the rows of a range: all that were loaded, unless it was split.
    pub(super) fn encode(
        &mut self,
        range: &Range<Key>,
        encoder: &Encoder,
        value: Option<&str>,
        mut emit: impl FnMut(Encoded) -> Result<()>,
    ) -> Result<()> {
        let find = |key: Key| self.rows.partition_point(|row| row.key < key);
        let span =
            if self.is_split { find(range.start)..find(range.end) } else { 0..self.rows.len() };
        let (rows, batches) = (&mut self.rows[span], Vec::from_iter(&self.batches));
        let weight = rows.iter().map(|row| u64::from(row.key.weight)).sum();
        let mut waiting = vec![(encoder.group_count(rows.len(), weight), rows)];
        while let Some((groups, rows)) = waiting.pop() {
            if groups > 1 {
                let (low, high) = halve(rows, groups);
                waiting.extend([(groups - groups / 2, high), (groups / 2, low)]);
                continue;
            }
            rows.sort_unstable_by_key(|row| {
                u128::from(row.key.position) << 64 | u128::from(row.key.ordinal)
            });
            let encoded = encoder
                .encode(&gather(&batches, rows.iter().map(|row| (row.batch, row.row)))?, value)?;
            if rows.len() > 1 && !encoder.fits_a_file(&encoded) {
                waiting.push((2, rows));
            } else {
                emit(encoded)?;
            }
        }
        Ok(())
    }
}

/// Splits rows across their longer side, in the ratio that `groups` splits into two.
fn halve(rows: &mut [Row], groups: usize) -> (&mut [Row], &mut [Row]) {
    let placed = rows.iter().map(|row| row.center).filter(|center| center[1] != i32::MAX);
    let (low, high) = placed.fold(([i32::MAX; 2], [i32::MIN; 2]), |(low, high), [x, y]| {
        ([low[0].min(x), low[1].min(y)], [high[0].max(x), high[1].max(y)])
    });
    let axis = usize::from(high[1].abs_diff(low[1]) > high[0].abs_diff(low[0]));
    let middle = rows.len() * (groups / 2) / groups;
    rows.select_nth_unstable_by_key(middle, |row| {
        i128::from(row.center[axis]) << 64 | i128::from(row.key.ordinal)
    });
    rows.split_at_mut(middle)
}
