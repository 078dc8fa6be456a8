//! Telling coordinates that cannot be degrees, as metres with no CRS are, from a few stray ones.

use geoshard_io::Bounds;

/// Longitudes may run from 0 to 360, as in data of the Pacific.
#[inline]
pub(crate) fn may_be_degrees(bounds: Bounds) -> bool {
    bounds.xmin.abs().max(bounds.xmax.abs()) <= 360.0
        && bounds.ymin.abs().max(bounds.ymax.abs()) <= 90.0
}

/// Counts of rows.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Coordinates {
    pub(crate) degrees: u64,
    pub(crate) others: u64,
}

impl Coordinates {
    #[inline]
    pub(crate) fn count(&mut self, bounds: Bounds) {
        *if may_be_degrees(bounds) { &mut self.degrees } else { &mut self.others } += 1;
    }

    pub(crate) fn are_mostly_others(self) -> bool {
        self.others > self.degrees
    }
}

impl std::ops::Add for Coordinates {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { degrees: self.degrees + other.degrees, others: self.others + other.others }
    }
}
