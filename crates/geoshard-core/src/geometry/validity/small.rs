//! A fast path for building-sized polygons, where a sweep costs more to set up than to run.

use geo_types::{Coord, Polygon};

use super::{precedes, side};

const MOST_VERTICES: usize = 24;

/// True only for a single ring that never doubles back and whose edges meet only their two
/// neighbours. Such a ring is simple, hence valid. All else is left to the sweep.
pub(super) fn is_plainly_valid(polygon: &Polygon) -> bool {
    let ring = &polygon.exterior().0;
    if !polygon.interiors().is_empty() || !(4..=MOST_VERTICES).contains(&ring.len()) {
        return false;
    }
    let edges = ring.len() - 1;
    (0..edges).all(|edge| {
        let (a, b) = (ring[edge], ring[edge + 1]);
        let before = ring[if edge == 0 { edges - 1 } else { edge - 1 }];
        let doubles_back = precedes(before, a) == precedes(b, a) && side(before, a, b) == 0.0;
        let last = if edge == 0 { edges - 1 } else { edges };
        a != b
            && !doubles_back
            && (edge + 2..last).all(|other| apart(a, b, ring[other], ring[other + 1]))
    })
}

/// True only if the two segments share no point.
fn apart(a: Coord, b: Coord, c: Coord, d: Coord) -> bool {
    let below = |p: f64, q: f64, r: f64, s: f64| (p < r) & (p < s) & (q < r) & (q < s);
    let same_side = |p: f64, q: f64| p * q > 0.0;
    (below(a.x, b.x, c.x, d.x)
        | below(c.x, d.x, a.x, b.x)
        | below(a.y, b.y, c.y, d.y)
        | below(c.y, d.y, a.y, b.y))
        || same_side(side(a, b, c), side(a, b, d))
        || same_side(side(c, d, a), side(c, d, b))
}
