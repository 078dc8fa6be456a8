//! H3. A path is the low 52 bits of an index: the base cell, then 15 digits of 3 bits.

mod digits;
mod face;
mod fast;

pub(super) use fast::holds_disc;
use h3o::{CellIndex, LatLng, Resolution};

use super::{Cell, Grid};
use crate::LonLat;
use crate::sphere::{self, Vector};

const PATH_BITS: u64 = (1 << 52) - 1;
const CELL_MODE: u64 = 1 << 59;

#[inline]
pub(super) fn path(point: LonLat, resolution: u8) -> u64 {
    fast::path(point, resolution).unwrap_or_else(|| plain_path(point, resolution))
}

/// The reference that the fast encoder must equal.
#[inline(never)]
fn plain_path(point: LonLat, resolution: u8) -> u64 {
    let point = LatLng::new(point.lat(), point.lon()).expect("a LonLat is finite");
    let level = Resolution::try_from(resolution).expect("the resolution was checked");
    Cell::new(Grid::H3, u64::from(point.to_cell(level)) & PATH_BITS, resolution).path()
}

/// An index fills its unused digits with ones.
#[inline]
pub(super) fn index(cell: Cell) -> u64 {
    CELL_MODE | u64::from(cell.resolution()) << 52 | (cell.path_end() - 1)
}

fn cell_index(cell: Cell) -> CellIndex {
    CellIndex::try_from(index(cell)).expect("a Cell is checked when it is made")
}

pub(super) fn parse(text: &str) -> Option<(u64, u8)> {
    let index: CellIndex = text.parse().ok().filter(|_| text.len() == 15)?;
    Some((u64::from(index) & PATH_BITS, index.resolution().into()))
}

/// A bit for each digit that names no child: 7 always, and 1 under a pentagon.
pub(super) fn absent_children(cell: Cell) -> u64 {
    1 << 7 | u64::from(cell_index(cell).is_pentagon()) << 1
}

pub(super) fn center(cell: Cell) -> (f64, f64) {
    let center = LatLng::from(cell_index(cell));
    (center.lng(), center.lat())
}

pub(super) fn corners(cell: Cell) -> Vec<Vector> {
    cell_index(cell).boundary().iter().copied().map(vector).collect()
}

fn vector(point: LatLng) -> Vector {
    sphere::from_radians(point.lng_radians(), point.lat_radians())
}

#[cfg(test)]
mod tests;
