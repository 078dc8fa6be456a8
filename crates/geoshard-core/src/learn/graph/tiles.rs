//! Cells that cover the Earth, and are small where records are many.

use std::ops::Range;

use crate::learn::cut::Leaf;
use crate::{Cell, Grid, plan};

/// A cell, and the leaves in it. One that has any is a node of the graph.
pub(super) struct Tile {
    pub(super) cell: Cell,
    pub(super) leaves: Range<usize>,
}

/// A tile with this few records is never divided, since their places are mostly chance.
const FEWEST_TO_DIVIDE: usize = 4;

/// Tiles in the grid's order, of which about `most_nodes` at most have leaves. None crosses the start of
/// one of the `old` ranges.
pub(super) fn cover(
    grid: Grid,
    leaves: &[Leaf],
    most_nodes: usize,
    old: &[plan::Range],
) -> Vec<Tile> {
    let mut before = vec![0];
    leaves.iter().for_each(|leaf| before.push(before[before.len() - 1] + leaf.1));
    let mut most_records = (2 * before[leaves.len()] / most_nodes).max(FEWEST_TO_DIVIDE);
    loop {
        let mut cover = Cover { leaves, before: &before, old, most_records, tiles: Vec::new() };
        cover.add(grid.roots(), 0..leaves.len());
        let nodes = cover.tiles.iter().filter(|tile| !tile.leaves.is_empty()).count();
        if nodes <= most_nodes + old.len() || most_records >= before[leaves.len()] {
            return cover.tiles;
        }
        most_records = (most_records * nodes / most_nodes).max(most_records * 5 / 4);
    }
}

struct Cover<'a> {
    leaves: &'a [Leaf],
    /// The records before each leaf, and after the last.
    before: &'a [usize],
    old: &'a [plan::Range],
    most_records: usize,
    tiles: Vec<Tile>,
}

impl Cover<'_> {
    fn add(&mut self, cells: impl Iterator<Item = Cell>, mut rest: Range<usize>) {
        for cell in cells {
            let count =
                self.leaves[rest.clone()].partition_point(|leaf| leaf.0.path() < cell.path_end());
            let leaves = rest.start..rest.start + count;
            rest.start = leaves.end;
            let records = self.before[leaves.end] - self.before[leaves.start];
            if (count > 1 && records > self.most_records) || self.is_crossed(cell) {
                self.add(cell.children(), leaves);
            } else {
                self.tiles.push(Tile { cell, leaves });
            }
        }
    }

    fn is_crossed(&self, cell: Cell) -> bool {
        let next = self.old.partition_point(|range| range.from.path() <= cell.path());
        self.old.get(next).is_some_and(|range| range.from.path() < cell.path_end())
    }
}
