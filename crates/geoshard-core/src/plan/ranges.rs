//! Assignment by ranges of the grid's cell order.

use super::{CellKey, Plan, Route, salt};
use crate::{Cell, LonLat};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Ranges {
    /// Points are encoded once, at this resolution, and every key is an ancestor from there.
    /// H3 cells do not nest, so encoding at each key's own resolution would not be consistent.
    pub(crate) finest: u8,
    /// In order. The first starts at the grid's first cell.
    pub(crate) ranges: Vec<Range>,
    /// In order. They override the ranges.
    pub(crate) pins: Vec<Pin>,
}

/// Runs from the start of a cell to the start of the next range.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Range {
    pub(crate) from: Cell,
    pub(crate) partition: u32,
}

/// A cell of the finest resolution that is placed by itself. With several partitions it is salted.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Pin {
    pub(crate) cell: Cell,
    pub(crate) partitions: Vec<u32>,
}

impl Ranges {
    #[inline]
    pub(super) fn route(
        &self,
        plan: &Plan,
        anchor: LonLat,
        content_id: impl FnOnce() -> u128,
    ) -> Route {
        let leaf = plan.grid.encode(anchor, self.finest);
        match self.pin(leaf.path()) {
            Some(&[partition]) => return Route { key: CellKey::new(leaf).key(), partition },
            Some(partitions) => {
                let salt = salt(content_id(), partitions.len());
                return Route {
                    key: CellKey::new(leaf).salted(salt).key(),
                    partition: partitions[salt],
                };
            }
            None => {}
        }
        let index = plan.range_index.find(&self.ranges, leaf.path());
        let Range { from, partition } = self.ranges[index];
        let end = self.ranges.get(index + 1).map_or(u64::MAX, |next| next.from.path());
        // The key is the coarsest cell, from the plan's resolution down, that no cut runs through.
        let cell = (plan.resolution..self.finest)
            .map(|resolution| leaf.ancestor(resolution))
            .find(|cell| from.path() <= cell.path() && cell.path_end() <= end)
            .unwrap_or(leaf);
        Route { key: CellKey::new(cell).key(), partition }
    }

    /// The partitions that the records at a path are spread over.
    pub(crate) fn partitions_at(&self, path: u64) -> &[u32] {
        self.pin(path).unwrap_or_else(|| std::slice::from_ref(&self.range_at(path).partition))
    }

    /// The range that a path is in, whether or not a pin overrides it there.
    pub(crate) fn range_at(&self, path: u64) -> &Range {
        &self.ranges[self.range_index(path)]
    }

    #[inline]
    fn pin(&self, path: u64) -> Option<&[u32]> {
        let index = self.pins.binary_search_by_key(&path, |pin| pin.cell.path()).ok()?;
        Some(&self.pins[index].partitions)
    }

    #[inline]
    pub(super) fn range_index(&self, path: u64) -> usize {
        self.ranges.partition_point(|range| range.from.path() <= path) - 1
    }
}
