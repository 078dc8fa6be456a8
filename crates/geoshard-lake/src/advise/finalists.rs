//! Writes the best candidates for real, and costs their own footers as a scan does.
//!
//! The simulation does not set large shapes apart, and knows only single keys. Where a write shows it to be
//! wrong, or the log calls for other layouts, the search goes on with real writes, one change at a time.

use parquet::file::properties::DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT;

use super::Candidate;
use super::proposals::Used;
use super::replays::Replays;
use super::trial_lakes::TrialLakes;
use crate::error::Result;
use crate::{ClusterColumn, Layout};

/// The simulation's order and sizes stand if it is this close to the written winner.
const TOLERANCE: f64 = 0.1;

/// Where they do not, so many of the clustered candidates are written too.
const RIVALS: usize = 3;

/// A small file gets about so many row groups when a column is first clustered by.
const FEW_GROUPS: usize = 8;

/// A change must save this share.
const LEAST_GAIN: f64 = 0.03;

pub(super) struct Finalists<'a> {
    lakes: TrialLakes<'a>,
    replays: &'a Replays<'a>,
    rows: u64,
    /// The sizes of row group to try, in order.
    group_rows: &'a [usize],
    written: Vec<Candidate>,
    /// The index of the best of those.
    best: usize,
}

impl<'a> Finalists<'a> {
    pub(super) fn new(
        lakes: TrialLakes<'a>,
        replays: &'a Replays<'a>,
        rows: u64,
        group_rows: &'a [usize],
    ) -> Self {
        Self { lakes, replays, rows, group_rows, written: Vec::new(), best: 0 }
    }

    /// `simulated` has the best first, and so has the result. Those that were written come before the others.
    pub(super) fn judge(
        mut self,
        mut simulated: Vec<Candidate>,
        used: &[Used],
        has_shapes: bool,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Candidate>> {
        let mut writable = simulated.iter().filter_map(|one| Some((one, one.layout.clone()?)));
        let (winner, layout) = writable.next().expect("cells alone can be written");
        if !self.attempt(&winner.name, layout)? {
            notes.push("No layout could be written for a trial, so every figure is simulated, and only single keys were tried.".to_owned());
            return Ok(simulated);
        }
        let excess = self.written[0].score() / winner.score();
        // Thinned rows compress less well. The simulation is right on points, so it shows by how much.
        let is_yardstick = self.lakes.are_thinned() && !has_shapes;
        if !is_yardstick && (excess - 1.0).abs() > TOLERANCE {
            for (rival, layout) in writable.filter(|(_, layout)| layout.cluster).take(RIVALS) {
                self.attempt(&rival.name, layout)?;
            }
            // A wrong size would hide what the other changes gain.
            self.climb(Self::resized)?;
        }
        while self.change_columns(used)? {
            // The best weights and the best size depend on each other.
            while self.climb(Self::reweighted)? | self.climb(Self::resized)? {}
        }
        if self.lakes.are_thinned() {
            notes.push(
                "The data is large, so the trial writes had a random sample of it.".to_owned(),
            );
        }

        let mut found = vec![self.written.swap_remove(self.best)];
        self.written.sort_by(|a, b| a.score().total_cmp(&b.score()));
        self.written.append(&mut simulated);
        for one in self.written {
            if found.iter().all(|earlier| !is_same_but_for_sizes(earlier, &one)) {
                found.push(one);
            }
        }
        for one in found.iter_mut().filter(|one| one.written && is_yardstick) {
            one.mean_bytes = (one.mean_bytes / excess).round();
            one.mean_bytes_elsewhere = (one.mean_bytes_elsewhere / excess).round();
        }
        Ok(found)
    }

    fn best(&self) -> (&Candidate, &Layout) {
        let best = &self.written[self.best];
        (best, best.layout.as_ref().expect("it was written"))
    }

    /// Gives each column each role in turn, and tells whether any gained.
    fn change_columns(&mut self, used: &[Used]) -> Result<bool> {
        let start = self.best;
        for column in used {
            let (best, base) = self.best();
            let file_rows = self.rows as usize / best.files.max(1);
            for mut layout in column.layouts(base, best.files, self.rows) {
                // Clustering does nothing for a file of one row group.
                if !layout.cluster_by().is_empty() && file_rows < 2 * layout.row_group_rows {
                    let at =
                        self.group_rows.partition_point(|rows| *rows <= file_rows / FEW_GROUPS);
                    layout = with_group_rows(&layout, self.group_rows[at.saturating_sub(1)]);
                }
                let name = match (layout.by(), layout.cluster_by()) {
                    ([], []) => "cells",
                    ([], _) => "cells+columns",
                    (_, []) => "keys+cells",
                    _ => "keys+cells+columns",
                };
                self.attempt(name, layout)?;
            }
        }
        Ok(self.best != start)
    }

    /// Takes steps down, or else up, for as long as they gain, and tells whether any did.
    fn climb(&mut self, step: fn(&Self, bool) -> Option<Layout>) -> Result<bool> {
        let (name, start) = (self.best().0.name.clone(), self.best);
        for is_up in [false, true] {
            while let Some(layout) = step(self, is_up)
                && self.attempt(&name, layout)?
            {}
        }
        Ok(self.best != start)
    }

    fn resized(&self, is_up: bool) -> Option<Layout> {
        let (best, layout) = self.best();
        // All sizes that hold the largest file whole are the same.
        let most_rows = best.extents.iter().map(|file| file.rows as usize).max();
        let rows = layout.row_group_rows.min(most_rows.unwrap_or(usize::MAX));
        let at = self.group_rows.partition_point(|own| *own < rows);
        let next = if is_up { at + 2 } else { at.saturating_sub(2) };
        Some(with_group_rows(layout, *self.group_rows.get(next)?))
    }

    fn reweighted(&self, is_up: bool) -> Option<Layout> {
        let (_, layout) = self.best();
        let scaled = |own: &ClusterColumn| {
            ClusterColumn::new(&own.column, own.weight * if is_up { 2.0 } else { 0.5 }).ok()
        };
        let columns: Vec<_> = layout.cluster_by().iter().map(scaled).collect::<Option<_>>()?;
        (!columns.is_empty()).then(|| layout.with(layout.by().to_vec(), columns))
    }

    /// Writes a layout that has not been written yet, and tells whether it is the best so far.
    fn attempt(&mut self, name: &str, layout: Layout) -> Result<bool> {
        if self.written.iter().any(|one| one.layout.as_ref() == Some(&layout)) {
            return Ok(false);
        }
        let Some((model, skew)) = self.lakes.write(&layout, self.replays.engine)? else {
            return Ok(false);
        };
        let costs = self.replays.on_lake(&model);
        let new = Candidate { written: true, ..Candidate::new(name, layout, &model, costs, skew) };
        let best = self.written.get(self.best);
        let gains = best.is_none_or(|best| new.score() < (1.0 - LEAST_GAIN) * best.score());
        if gains {
            self.best = self.written.len();
        }
        self.written.push(new);
        Ok(gains)
    }
}

fn with_group_rows(layout: &Layout, rows: usize) -> Layout {
    let mut next = layout.clone();
    (next.row_group_rows, next.page_indexes) = (rows, rows > DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT);
    next
}

fn is_same_but_for_sizes(a: &Candidate, b: &Candidate) -> bool {
    let columns =
        |layout: &Layout| Vec::from_iter(layout.cluster_by().iter().map(|one| one.column.clone()));
    let layouts = a.layout.as_ref().zip(b.layout.as_ref());
    layouts.is_some_and(|(a, b)| (a.by(), a.cluster, columns(a)) == (b.by(), b.cluster, columns(b)))
}
