//! Which task writes which rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use geoshard_core::Grid;

use super::{Share, Survey};
use crate::manifest::Settings;
use crate::write::cuts::{FLOOR_MARGIN, SIZE_MARGIN, Stretch};
use crate::write::partitioner::cell_name;
use crate::write::sort::NOWHERE;

/// A sample misplaces a cut a little, and a stretch that is just over its files would need one more.
const SAMPLING_MARGIN: f64 = 1.08;

/// A task has about this much to write, in memory: enough to be worth starting, and not too much to repeat.
const TASK_WEIGHTS: [u64; 2] = [8 << 20, 4 << 30];

/// How many tasks to aim for, if there is room for `usual`.
pub(super) fn task_count(surveys: &[Survey], usual: u32) -> u32 {
    let weight: u64 = surveys.iter().map(|survey| survey.weight).sum();
    let [most, fewest] = TASK_WEIGHTS.map(|each| weight.div_ceil(each).max(1));
    u64::from(usual).clamp(fewest, most) as u32
}

/// Each partition's shares. No task has two of one partition, and the tasks that get any are the first.
pub(super) fn divide(
    surveys: &[Survey],
    settings: &Settings,
    skew_rows: f64,
    grid: Grid,
    tasks: u32,
) -> Vec<Vec<Share>> {
    let total: u64 = surveys.iter().map(|survey| survey.weight).sum();
    let mut shares = Vec::from_iter(surveys.iter().map(|survey| {
        let worth = (survey.weight as f64 / total as f64 * f64::from(tasks)).round() as usize;
        let files = files_of(survey, settings, skew_rows);
        stretches(&survey.positions, files, files.min(worth), grid)
    }));

    // The heaviest go first, each to the tasks that have least.
    let weight = |index: usize, shares: &[Share]| surveys[index].weight / shares.len() as u64;
    let mut order = Vec::from_iter(0..surveys.len());
    order.sort_by_key(|&index| Reverse(weight(index, &shares[index])));
    let most = shares.iter().map(Vec::len).sum::<usize>().min(tasks as usize) as u32;
    let mut loads = BinaryHeap::from_iter((0..most).map(|task| Reverse((0, task))));
    for index in order {
        let each = weight(index, &shares[index]).max(1);
        let lightest = Vec::from_iter(shares[index].iter().filter_map(|_| loads.pop()));
        for (share, Reverse((load, task))) in shares[index].iter_mut().zip(lightest) {
            share.task = task;
            loads.push(Reverse((load + each, task)));
        }
    }
    shares
}

/// About how many files one machine would cut a partition into.
fn files_of(survey: &Survey, settings: &Settings, skew_rows: f64) -> usize {
    let (rows, room) = (survey.rows as f64, settings.max_file_size as f64);
    let by_rows = rows / settings.max_rows.unwrap_or(u64::MAX) as f64;
    let by_size = if survey.bytes > room { survey.bytes / (SIZE_MARGIN * room) } else { 0.0 };
    let affordable = survey.bytes / (FLOOR_MARGIN * settings.min_file_size as f64);
    let with_margin = |load: f64| if load > 1.0 { (load * SAMPLING_MARGIN).ceil() } else { 1.0 };
    let by_skew = with_margin(rows / skew_rows).min(affordable.floor());
    with_margin(by_rows.max(by_size)).max(by_skew) as usize
}

/// Cuts a partition into up to `parts` shares, each of a whole number of its `files`.
fn stretches(sample: &[i64], files: usize, parts: usize, grid: Grid) -> Vec<Share> {
    let mut positions = Vec::from_iter(sample.iter().map(|bits| bits.cast_unsigned()));
    positions.sort_unstable();
    let placed = &positions[..positions.partition_point(|&position| position < NOWHERE)];
    // A cut may move this many rows, to lie on the edge of a coarser cell.
    let leeway = positions.len() / files / 50;
    let mut cells = Vec::from_iter((1..parts).filter_map(|part| {
        let at = positions.len() * (files * part / parts) / files;
        grid.cell_between(*placed.get(at.checked_sub(1 + leeway)?)?, *placed.get(at + leeway)?)
    }));
    cells.sort_by_key(|cell| cell.position());
    cells.dedup_by_key(|cell| cell.position());

    let starts = [None].into_iter().chain(cells.iter().map(Some));
    let ends = cells.iter().map(|cell| Some(cell.position())).chain([None]);
    Vec::from_iter(starts.zip(ends).map(|(cell, end)| {
        let (start, first_cell) =
            (cell.map_or(0, |cell| cell.position()), cell.copied().map(cell_name));
        Share {
            task: 0,
            stretch: (!cells.is_empty()).then_some(Stretch { start, end, first_cell }),
        }
    }))
}
