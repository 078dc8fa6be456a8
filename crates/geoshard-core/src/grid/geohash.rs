use geo_types::Rect;

use super::{Cell, deinterleave, interleave};
use crate::LonLat;

pub(super) const DIGITS: &[u8] = b"0123456789bcdefghjkmnpqrstuvwxyz";

/// Each axis has 30 bits at the finest resolution.
const STEPS: u32 = 1 << 30;

pub(super) fn path(point: LonLat) -> u64 {
    interleave(step(point.lat(), 90.0), step(point.lon(), 180.0))
}

/// What 30 exact bisections give. The north and east ends belong to the last step.
fn step(degrees: f64, half_span: f64) -> u32 {
    let guess =
        (((degrees + half_span) / (2.0 * half_span) * f64::from(STEPS)) as u32).min(STEPS - 1);
    // Rounding can only carry a value up onto an edge, and the edges themselves are exact.
    guess - u32::from(guess > 0 && degrees < edge(guess, half_span))
}

fn edge(step: u32, half_span: f64) -> f64 {
    f64::from(step) * (2.0 * half_span / f64::from(STEPS)) - half_span
}

pub(super) fn bounds(cell: Cell) -> Rect {
    let (south, west) = deinterleave(cell.path());
    let (north, east) = deinterleave(cell.path_end() - 1);
    Rect::new(
        (edge(west, 180.0), edge(south, 90.0)),
        (edge(east + 1, 180.0), edge(north + 1, 90.0)),
    )
}
