//! Cuts the sample as the writer would cut the data, for the model of a lake that is not written yet.

use geoshard_io::Bounds;

use super::sample::{Sample, mean_of};
use crate::cost::{EMPTY, Engine, File, Group, Model, OPEN, Schema, Span, hull};
use crate::write::kd::{PROBES, part_at_antimeridian, sparsest_cut};
use crate::write::{Measured, Shape};
use crate::{Layout, Skew};

/// A box round fewer sampled rows says little, so it then stands for several row groups.
const FEWEST_ROWS: usize = 24;

/// One way to partition, whatever the sizes.
pub(super) struct Arrangement {
    pub(super) schema: Schema,
    /// The column that the directories hold, and so the files lack.
    pub(super) key: Option<usize>,
    pub(super) is_clustered: bool,
    pub(super) partitions: Vec<Partition>,
}

pub(super) struct Partition {
    pub(super) value: f64,
    pub(super) rows: u64,
    /// Those of the sample, in the order of the input.
    pub(super) sampled: Vec<Point>,
}

#[derive(Clone, Copy)]
pub(super) struct Point {
    center: [f32; 2],
    pub(super) row: u32,
}

struct Cutter<'a> {
    sample: &'a Sample,
    arrangement: &'a Arrangement,
    measured: &'a Measured,
    engine: Engine,
}

impl Point {
    pub(super) fn new(row: usize, bounds: Option<Bounds>) -> Self {
        let center = bounds.map_or([f32::MAX; 2], |bounds| {
            <[f64; 2]>::from(bounds.center()).map(|degrees| degrees as f32)
        });
        Self { center, row: row as u32 }
    }
}

impl Arrangement {
    /// The lake's model, and its skew.
    pub(super) fn simulate(
        &self,
        sample: &Sample,
        layout: &Layout,
        measured: &Measured,
        engine: Engine,
    ) -> (Model, f64) {
        let cutter = Cutter { sample, arrangement: self, measured, engine };
        let stored = |leaf: &usize| self.key != Some(*leaf);
        let leaves = (0..measured.bytes_per_row.len()).filter(stored);
        let row_bytes: f64 = leaves.clone().map(|leaf| measured.bytes_per_row[leaf]).sum();
        let group_footer =
            measured.group_footer * leaves.count() as f64 / measured.bytes_per_row.len() as f64;
        let median = Skew::of(self.partitions.iter().map(|partition| partition.rows)).median_rows;
        let longitude = |point: &Point| {
            Some(point.center[0]).filter(|x| self.is_clustered && *x != f32::MAX).map(f64::from)
        };
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        for partition in &self.partitions {
            let rows = partition.rows as f64;
            let shape = Shape::of(layout, rows, sample.weight, row_bytes, median);
            let keys = Vec::from_iter(self.key.map(|key| (key, partition.value)));
            // The writer parts files by cell. One tree for them all gives row groups of the same shapes.
            let (mut points, mut groups) = (partition.sampled.clone(), Vec::new());
            for side in part_at_antimeridian(&mut points, longitude) {
                let share = side.len() as f64 / partition.sampled.len() as f64;
                let count = (share * (shape.files * shape.groups) as f64).ceil().max(1.0) as usize;
                cutter.cut(side, share * rows, count, [OPEN; 2], &mut groups);
            }
            let footer = measured.footer + shape.groups as f64 * group_footer;
            for left in (1..=shape.files).rev() {
                let own = groups.split_off(groups.len() - groups.len() / left);
                files.push(File::new(
                    footer + row_bytes * rows / shape.files as f64,
                    footer,
                    own,
                    &keys,
                    &self.schema,
                ));
            }
            let pieces = if self.is_clustered { shape.files } else { 1 };
            folders.extend(std::iter::repeat_n(partition.rows / pieces as u64, pieces));
        }
        (Model { schema: self.schema.clone(), files }, Skew::of(folders.into_iter()).ratio)
    }
}

impl Cutter<'_> {
    /// Cuts `rows` into `count` row groups. `cell` is what the cuts so far have left of the plane.
    fn cut(
        &self,
        points: &mut [Point],
        rows: f64,
        count: usize,
        cell: [Span; 2],
        groups: &mut Vec<Group>,
    ) {
        if count == 1 || points.len() < 2 * FEWEST_ROWS {
            return groups
                .extend((!points.is_empty()).then(|| self.group(points, rows, count, cell)));
        }
        let probes = points.iter().step_by(points.len().div_ceil(PROBES)).map(|point| point.center);
        let probes = probes.filter(|center| self.arrangement.is_clustered && center[1] != f32::MAX);
        let (axis, below) =
            sparsest_cut(&Vec::from_iter(probes.map(|center| center.map(f64::from))), count);
        let (middle, mut cells) = (points.len() * below / count, [cell; 2]);
        if self.arrangement.is_clustered {
            let order = |a: &Point, b: &Point| a.center[axis].total_cmp(&b.center[axis]);
            let at = points.select_nth_unstable_by(middle, order).1.center[axis];
            (cells[0][axis][1], cells[1][axis][0]) = (at.into(), at.into());
        }
        let (low, high) = points.split_at_mut(middle);
        let low_rows = rows * below as f64 / count as f64;
        self.cut(low, low_rows, below, cells[0], groups);
        self.cut(high, rows - low_rows, count - below, cells[1], groups);
    }

    fn group(&self, points: &[Point], rows: f64, count: usize, cell: [Span; 2]) -> Group {
        let schema = &self.arrangement.schema;
        let boxes = points.iter().filter_map(|point| self.sample.rows[point.row as usize].bounds);
        let mut extent = boxes.reduce(Bounds::union).map_or([EMPTY; 2], Group::spans_of);
        // The rows that were not sampled reach a little further, up to the cuts.
        let unseen = (1.0 - points.len() as f64 / rows).max(0.0) / points.len() as f64;
        for ([low, high], [from, to]) in
            extent.iter_mut().zip(cell).filter(|([low, high], _)| low <= high)
        {
            let margin = 2.0 * unseen * (*high - *low);
            (*low, *high) =
                (low.min((*low - margin).max(from)), high.max((*high + margin).min(to)));
        }
        let mut zone = Vec::from_iter(
            schema.columns.iter().map(|column| column.axis.map_or(OPEN, |axis| extent[axis])),
        );
        zone.extend(extent);
        for (column, values) in &self.sample.values {
            // A null is NaN, which `min` and `max` pass over.
            zone[*column] =
                points.iter().map(|point| [values[point.row as usize]; 2]).fold(EMPTY, hull);
        }
        let mut bytes_per_row = self.measured.bytes_per_row.clone();
        for uneven in &self.sample.uneven {
            let own = mean_of(points.iter().map(|point| uneven.weights[point.row as usize]));
            uneven.leaves.iter().for_each(|&leaf| bytes_per_row[leaf] *= own / uneven.mean);
        }
        let bytes = bytes_per_row.iter().zip(&self.measured.pages).enumerate().map(
            |(leaf, (bytes, pages))| {
                let is_stored = self.arrangement.key != Some(leaf);
                f32::from(is_stored)
                    * self.engine.chunk_bytes((bytes * rows) as f32, (pages * count as f64) as f32)
            },
        );
        Group {
            rows,
            count: count as f64,
            is_tiled: self.arrangement.is_clustered,
            zone,
            bytes: bytes.collect(),
        }
    }
}
