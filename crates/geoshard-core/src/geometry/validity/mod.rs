//! OGC validity as GEOS judges it, in O(n log n) for any shape.

mod junction;
mod order;
mod rings;
mod small;
mod sorting;
mod sweep;
mod thin;

use geo_types::Coord;

use super::parts::Part;
use crate::Rejection;

pub(super) fn check(part: Part<'_>) -> Result<(), Rejection> {
    match part {
        Part::Line([first, rest @ ..]) if rest.iter().all(|coord| coord == first) => {
            Err(Rejection::invalid("too few points, as a line needs two distinct ones,", *first))
        }
        Part::Point(_) | Part::Line(_) => Ok(()),
        Part::Polygons([polygon]) if small::is_plainly_valid(polygon) => Ok(()),
        Part::Polygons(polygons) => sweep::check(&rings::Rings::new(
            thin::thinned(polygons).as_deref().unwrap_or(polygons),
        )?),
    }
}

/// Positive where `point` is left of the line from `a` to `b`, zero where it is exactly on it.
#[inline]
pub(super) fn side(a: Coord, b: Coord, point: Coord) -> f64 {
    let exact = |Coord { x, y }| robust::Coord { x, y };
    robust::orient2d(exact(a), exact(b), exact(point))
}

#[inline]
fn opposite(a: f64, b: f64) -> bool {
    (a < 0.0 && b > 0.0) || (a > 0.0 && b < 0.0)
}

/// The order of the sweep: west to east, then south to north.
#[inline]
fn precedes(a: Coord, b: Coord) -> bool {
    a.x < b.x || (a.x == b.x && a.y < b.y)
}

#[cfg(test)]
mod tests;
