//! An old plan's ranges over a new sample, handed piece by piece from full partitions to empty ones.

use crate::Cell;
use crate::learn::cut::{Leaf, best_cut, edge_before};
use crate::learn::pin::fill_level;
use crate::plan::Range;

pub(super) struct Runs<'a> {
    leaves: &'a [Leaf],
    /// The load before each leaf, and after the last.
    before: Vec<f64>,
    runs: Vec<Run>,
    loads: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Run {
    from: Cell,
    /// Its leaves.
    start: usize,
    end: usize,
    partition: usize,
}

/// Hands the leaves on one side of a cut in a run to another partition.
struct Move {
    run: usize,
    cut: usize,
    is_head: bool,
    to: usize,
}

impl<'a> Runs<'a> {
    /// `partitions` counts the old ones and the new.
    pub(super) fn new(ranges: &[Range], leaves: &'a [Leaf], partitions: u32) -> Self {
        let mut before = vec![0.0];
        leaves.iter().for_each(|leaf| before.push(before[before.len() - 1] + leaf.1 as f64));
        let start =
            |range: &Range| leaves.partition_point(|leaf| leaf.0.path() < range.from.path());
        let ends = ranges.iter().skip(1).map(start).chain([leaves.len()]);
        let runs = Vec::from_iter(ranges.iter().zip(ends).map(|(range, end)| Run {
            from: range.from,
            start: start(range),
            end,
            partition: range.partition as usize,
        }));
        let mut loads = vec![0.0; partitions as usize];
        runs.iter().for_each(|run| loads[run.partition] += before[run.end] - before[run.start]);
        Self { leaves, before, runs, loads }
    }

    /// Evens the partitions that `floors` lists, which is what they already hold, and empties the rest.
    /// One may stay `slack` over the level, and a cut may miss by `tolerance`, both as shares of it.
    pub(super) fn level(&mut self, floors: &[f64], slack: f64, tolerance: f64) {
        let level = fill_level(floors, self.before[self.leaves.len()]);
        let tolerance = tolerance * level;
        let room = |loads: &[f64], partition: usize| {
            floors.get(partition).map_or(f64::MIN, |floor| level - floor - loads[partition])
        };
        let mut is_stuck = vec![false; self.loads.len()];
        for _ in 0..8 * (self.loads.len() + self.runs.len()) {
            let excess = |partition: usize| match floors.get(partition) {
                Some(floor) => self.loads[partition] - (level * (1.0 + slack) - floor).max(0.0),
                None => self.loads[partition],
            };
            let is_over = |&partition: &usize| {
                let is_kept = floors.get(partition).is_some_and(|&floor| floor < level);
                !is_stuck[partition] && excess(partition) > if is_kept { tolerance } else { 0.0 }
            };
            let fullest = (0..self.loads.len()).filter(is_over);
            let Some(donor) = fullest.max_by(|&a, &b| excess(a).total_cmp(&excess(b))) else {
                break;
            };
            let room = |partition| room(&self.loads, partition);
            let emptiest = (0..floors.len()).max_by(|&a, &b| room(a).total_cmp(&room(b)));
            match emptiest.and_then(|to| self.best_move(donor, excess(donor), to, room, tolerance))
            {
                Some(found) => self.apply(&found),
                None => is_stuck[donor] = true,
            }
        }
    }

    /// A move to the adjacent range adds no border, and a cut at a coarse cell's edge adds little.
    fn best_move(
        &self,
        donor: usize,
        excess: f64,
        emptiest: usize,
        room: impl Fn(usize) -> f64,
        tolerance: f64,
    ) -> Option<Move> {
        let own = self.runs.iter().enumerate().filter(|(_, run)| run.partition == donor);
        let ends = own.flat_map(|found| [(found, true), (found, false)]);
        let moves = ends.filter_map(|((index, run), is_head)| {
            let beside = if is_head { index.wrapping_sub(1) } else { index + 1 };
            let beside = self.runs.get(beside).map(|run| run.partition);
            let adjacent = beside.filter(|&other| other != donor && room(other) > 2.0 * tolerance);
            let to = adjacent.unwrap_or(emptiest);
            let load = excess.min(room(to));
            let at =
                if is_head { self.before[run.start] + load } else { self.before[run.end] - load };
            // A small move must not be lost in the tolerance of its cut.
            let cut = (run.start < run.end && load > 0.0 && to != donor)
                .then(|| best_cut(self.leaves, &self.before, at, tolerance.min(load / 4.0)))?;
            let cut = match cut.clamp(run.start, run.end) {
                _ if at <= self.before[run.start] => run.start,
                cut => cut,
            };
            let found = Move { run: index, cut, is_head, to };
            let is_inside = run.start < cut && cut < run.end;
            let edge = is_inside.then(|| edge_before(self.leaves, cut).resolution());
            let is_short = self.load_of(&found) < load / 2.0;
            (self.load_of(&found) > 0.0).then_some(((adjacent.is_none(), is_short, edge), found))
        });
        moves.min_by_key(|(cost, _)| *cost).map(|(_, found)| found)
    }

    fn load_of(&self, found: &Move) -> f64 {
        let run = self.runs[found.run];
        (self.before[found.cut] - self.before[if found.is_head { run.start } else { run.end }])
            .abs()
    }

    fn apply(&mut self, found: &Move) {
        let (run, load) = (self.runs[found.run], self.load_of(found));
        self.loads[run.partition] -= load;
        self.loads[found.to] += load;
        let is_inside = run.start < found.cut && found.cut < run.end;
        if is_inside {
            let from = edge_before(self.leaves, found.cut);
            self.runs[found.run].end = found.cut;
            self.runs.insert(found.run + 1, Run { from, start: found.cut, ..run });
        }
        self.runs[found.run + usize::from(is_inside && !found.is_head)].partition = found.to;
        self.runs.dedup_by(|later, earlier| {
            let is_same = later.partition == earlier.partition;
            earlier.end = if is_same { later.end } else { earlier.end };
            is_same
        });
    }

    /// A run of a partition that is gone joins the run before it.
    pub(super) fn into_ranges(self, partitions: u32) -> Vec<Range> {
        let first = self.runs[0].from;
        let ranges =
            self.runs.iter().map(|run| Range { from: run.from, partition: run.partition as u32 });
        let mut ranges = Vec::from_iter(ranges.filter(|range| range.partition < partitions));
        ranges.dedup_by_key(|range| range.partition);
        match ranges.first_mut() {
            Some(range) => range.from = first,
            None => ranges.push(Range { from: first, partition: 0 }),
        }
        ranges
    }
}
