//! Assignment by hashing the key.

use std::collections::BTreeMap;

use super::{CellKey, Plan, Route, salt};
use crate::{Cell, KeyHash, LonLat};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Hashed {
    pub(crate) hash: KeyHash,
    /// The hot cells. Every other key is the plain cell.
    pub(crate) refined: BTreeMap<Cell, Refinement>,
}

/// How the points of one hot cell are keyed.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Refinement {
    /// Points are encoded again at this resolution, unless it is the plan's own.
    pub(crate) resolution: u8,
    /// The number of salts of each cell at that resolution that is still too hot.
    pub(crate) salts: BTreeMap<Cell, u32>,
}

impl Hashed {
    pub(crate) fn plain(hash: KeyHash) -> Self {
        Self { hash, refined: BTreeMap::new() }
    }

    #[inline]
    pub(super) fn route(
        &self,
        plan: &Plan,
        anchor: LonLat,
        content_id: impl FnOnce() -> u128,
    ) -> Route {
        let mut cell = plan.grid.encode(anchor, plan.resolution);
        let mut key = CellKey::new(cell);
        if let Some(refinement) = self.refined.get(&cell) {
            // H3 cells do not nest, so a finer cell can straddle two hot ones. The key names both.
            if refinement.resolution > plan.resolution {
                cell = plan.grid.encode(anchor, refinement.resolution);
                key = key.refined(cell);
            }
            if let Some(&salts) = refinement.salts.get(&cell) {
                key = key.salted(salt(content_id(), salts as usize));
            }
        }
        let key = key.key();
        Route { partition: plan.hash_partition(self.hash, &key), key }
    }
}
