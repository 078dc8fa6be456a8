use std::f64::consts::PI;

use geo_types::Rect;

use super::{Cell, deinterleave, interleave};
use crate::LonLat;

pub(super) const DIGITS: &[u8] = b"0123";

/// Tiles along each axis at the finest resolution.
const TILES: u32 = 1 << 30;

/// As in mercantile, this keeps a tile's own corner in that tile after rounding.
const NUDGE: f64 = 1e-14;

pub(super) fn path(point: LonLat) -> u64 {
    let sine = point.lat().to_radians().sin();
    let across = point.lon() / 360.0 + 0.5;
    let down = 0.5 - 0.25 * ((1.0 + sine) / (1.0 - sine)).ln() / PI;
    // The cast saturates, which puts the poles' infinities in the first and last rows.
    let tile = |share: f64| (((share + NUDGE) * f64::from(TILES)) as u32).min(TILES - 1);
    interleave(tile(across), tile(down))
}

fn lon(column: f64) -> f64 {
    column / f64::from(TILES) * 360.0 - 180.0
}

pub(super) fn lat(row: f64) -> f64 {
    (PI * (1.0 - 2.0 * row / f64::from(TILES))).sinh().atan().to_degrees()
}

/// The west, north, east and south edges, in finest tiles.
fn edges(cell: Cell) -> [f64; 4] {
    let (west, north) = deinterleave(cell.path());
    let (east, south) = deinterleave(cell.path_end() - 1);
    [west, north, east + 1, south + 1].map(f64::from)
}

pub(super) fn center(cell: Cell) -> (f64, f64) {
    let [west, north, east, south] = edges(cell);
    (lon(west.midpoint(east)), lat(north.midpoint(south)))
}

/// All the ground that keys to this tile, so the outer rows reach the poles.
pub(super) fn bounds(cell: Cell) -> Rect {
    let [west, north, east, south] = edges(cell);
    let north = if north == 0.0 { 90.0 } else { lat(north) };
    let south = if south == f64::from(TILES) { -90.0 } else { lat(south) };
    Rect::new((lon(west), south), (lon(east), north))
}
