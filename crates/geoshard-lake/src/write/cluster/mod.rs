//! Row groups that are compact in space: the leaves of a k-d tree, each in the grid's order.

mod by_columns;
mod large_shapes;

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::SchemaRef;
use by_columns::Axes;
use geoshard_io::{Bounds, Wkb};
use large_shapes::Reaches;

use crate::error::Result;
use crate::write::encoder::{Encoded, Encoder};
use crate::write::ingest::Ingested;
use crate::write::kd::{PROBES, part_at_antimeridian, sparsest_cut};
use crate::write::sort::{Key, NOWHERE, Runs, Size, gather, order_by};
use crate::write::wkb_point::point_bounds;

/// Rows in memory, of one or more files.
pub(super) struct Block {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    ranges: Vec<(Range<Key>, Vec<Row>)>,
    axes: Axes,
    reaches: Reaches,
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

const NO_CENTER: [i32; 2] = [i32::MAX; 2];

const UNITS_A_DEGREE: f64 = 1e7;

/// `on_shape` is told the box of any geometry but a plain point.
#[inline]
fn center(wkb: &[u8], on_shape: impl FnOnce(Bounds)) -> [i32; 2] {
    let (x, y) = match point_bounds(wkb) {
        Some(point) => (point.xmin, point.ymin),
        None => match Wkb::parse(wkb).and_then(|wkb| wkb.bounds(false)) {
            Some(bounds) => {
                on_shape(bounds);
                bounds.center()
            }
            None => return NO_CENTER,
        },
    };
    [(x * UNITS_A_DEGREE) as i32, (y * UNITS_A_DEGREE) as i32]
}

impl Block {
    /// Loads one or more ranges, which are in order and have no rows between them.
    pub(super) fn load(
        runs: &Runs,
        ranges: &[(Range<Key>, Size)],
        encoder: &Encoder,
    ) -> Result<Self> {
        let whole = ranges[0].0.start..ranges[ranges.len() - 1].0.end;
        let with_room = |(range, size): &(Range<Key>, Size)| {
            (range.clone(), Vec::with_capacity(size.rows as usize))
        };
        let (mut batches, mut ranges) = (Vec::new(), Vec::from_iter(ranges.iter().map(with_room)));
        let mut reaches = Reaches::default();
        runs.load(&whole, |keys, batch| {
            let geometries = batch.column(encoder.geometry_index()).as_binary::<i32>();
            let (index, clusters, mut start) = (batches.len() as u32, encoder.clusters(), 0);
            while start < keys.len() {
                let next = ranges.partition_point(|(range, _)| range.start <= keys[start]);
                let end = ranges
                    .get(next)
                    .map_or(keys.len(), |(next, _)| keys.partition_point(|key| *key < next.start));
                ranges[next - 1].1.extend((start..end).map(|row| {
                    let has_center = clusters && geometries.is_valid(row);
                    let on_shape = |bounds| reaches.record(index as usize, row, bounds);
                    let center = if has_center {
                        center(geometries.value(row), on_shape)
                    } else {
                        NO_CENTER
                    };
                    Row { key: keys[row], center, batch: index, row: row as u32 }
                }));
                start = end;
            }
            batches.push(batch);
        })?;
        let axes = Axes::of(encoder.cluster_columns(), &batches)?;
        Ok(Self { schema: runs.schema().clone(), batches, ranges, axes, reaches })
    }

    /// Clusters and encodes the rows of the range with this index, which are some of those of a file.
    pub(super) fn encode(
        &mut self,
        (index, file_rows): (usize, u64),
        encoder: &Encoder,
        ingested: &Ingested,
        mut emit: impl FnMut(Encoded) -> Result<()>,
    ) -> Result<()> {
        let (range, rows) = &mut self.ranges[index];
        let counted = |rows: &[Row]| {
            encoder.group_count(
                rows.len(),
                rows.iter().map(|row| u64::from(row.key.weight)).sum(),
                file_rows,
            )
        };
        let partition = range.start.partition as usize;
        let value = ingested.values[partition].as_deref();
        let leaves = if !self.axes.is_empty() {
            self.axes.leaves(rows, ingested.sizes[partition].rows, &counted)
        } else if self.reaches.is_empty() || counted(rows) <= 1 {
            leaves_by_place(rows, range, &counted)
        } else {
            self.reaches.leaves(rows, &|rows| leaves_by_place(rows, range, &counted))
        };
        let mut waiting = Vec::from_iter(leaves.into_iter().rev());
        while let Some(rows) = waiting.pop() {
            let order = order_by(rows, |row| (row.key.position.into(), row.key.ordinal));
            let addresses =
                Vec::from_iter(order.map(|at| (rows[at].batch as usize, rows[at].row as usize)));
            let encoded =
                encoder.encode(&gather(&self.schema, &self.batches, &addresses)?, value)?;
            if rows.len() > 1 && !encoder.fits_a_file(&encoded) {
                waiting.extend(split(rows, 2).map(|(_, half)| half));
            } else {
                emit(encoded)?;
            }
        }
        Ok(())
    }
}

/// The rows of each row group, of those in a range.
fn leaves_by_place<'r>(
    rows: &'r mut [Row],
    range: &Range<Key>,
    counted: &dyn Fn(&[Row]) -> usize,
) -> Vec<&'r mut [Row]> {
    let end =
        if range.end.partition == range.start.partition { range.end.position } else { NOWHERE };
    let mut cells = Vec::new();
    into_cells(rows, counted, [range.start.position, end], &mut cells);
    leaves(cells.into_iter().flat_map(sides).map(|rows| (counted(rows), rows)).collect())
}

/// Cuts each of some sets of rows into its count of row groups, from the last set to the first.
fn leaves(mut waiting: Vec<(usize, &mut [Row])>) -> Vec<&mut [Row]> {
    let mut leaves = Vec::new();
    while let Some((groups, rows)) = waiting.pop() {
        match groups > 1 {
            true => waiting.extend(split(rows, groups)),
            false => leaves.push(rows),
        }
    }
    leaves
}

/// The rows on each side of the antimeridian that has any.
fn sides(rows: &mut [Row]) -> impl Iterator<Item = &mut [Row]> {
    let longitude =
        |row: &Row| (row.center[0] != i32::MAX).then(|| f64::from(row.center[0]) / UNITS_A_DEGREE);
    part_at_antimeridian(rows, longitude).into_iter().filter(|rows| !rows.is_empty())
}

/// A range of cells is not convex, so the box of a row group in it can overlap those of another range. So the
/// rows from position `first` to `end` are parted into whole cells, the last first.
fn into_cells<'r>(
    rows: &'r mut [Row],
    groups: &dyn Fn(&[Row]) -> usize,
    [first, end]: [u64; 2],
    cells: &mut Vec<&'r mut [Row]>,
) {
    let positions = rows.iter().map(|row| row.key.position);
    let (low, high) = positions.fold((u64::MAX, 0), |(low, high), at| (low.min(at), high.max(at)));
    let inner = u64::MAX.checked_shr((low ^ high).leading_zeros()).unwrap_or(0);
    let is_whole = first <= low & !inner && (high | inner) <= end;
    if is_whole || inner == 0 || groups(rows) <= 1 {
        return cells.push(rows);
    }
    let (middle, mut below) = (high & !(inner >> 1), 0);
    for index in 0..rows.len() {
        if rows[index].key.position < middle {
            rows.swap(index, below);
            below += 1;
        }
    }
    let (before, after) = rows.split_at_mut(below);
    into_cells(after, groups, [first, end], cells);
    into_cells(before, groups, [first, end], cells);
}

/// Picks the few rows that stand for `count`. A hash of their numbers decides, since their order here
/// depends on the threads.
fn probes_among(count: usize) -> impl Fn(&&Row) -> bool + Copy {
    let chance = (u64::MAX / count as u64).saturating_mul(PROBES as u64);
    move |row| {
        row.key.ordinal.wrapping_mul(0x9e37_79b9_7f4a_7c15) <= chance && row.center[1] != i32::MAX
    }
}

/// Splits the rows of some row groups in two. Gives each side with its count of groups, the low one last.
fn split(rows: &mut [Row], groups: usize) -> [(usize, &mut [Row]); 2] {
    let probes = rows.iter().filter(probes_among(rows.len()));
    let probes = Vec::from_iter(probes.map(|row| row.center.map(f64::from)));
    let (axis, below) = sparsest_cut(&probes, groups);
    let middle = rows.len() * below / groups;
    rows.select_nth_unstable_by_key(middle, |row| {
        i128::from(row.center[axis]) << 64 | i128::from(row.key.ordinal)
    });
    let (low, high) = rows.split_at_mut(middle);
    [(groups - below, high), (below, low)]
}
