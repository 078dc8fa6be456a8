use geo_types::{Coord, Geometry as Shape, Polygon};
use interior_point::interior_point;

use super::parts::{bounds, for_each_part, with_plain_types};
use crate::LonLat;
use crate::names::named_choices;

/// Which point stands for a geometry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Anchor {
    /// The point on its surface, bit for bit as Shapely gives it. For a MultiPolygon, that of
    /// its largest part, or of the first such part on a tie.
    #[default]
    Surface,
    /// The centre of its bounding box, which may lie outside it.
    BboxCenter,
}

named_choices!(Anchor { Surface => "surface", BboxCenter => "bbox-center" });

impl Anchor {
    /// The anchor of a shape that need not be valid, for work that must keep every row.
    /// It is `None` if the shape is empty, or has a coordinate that is not on Earth.
    pub fn of_unchecked(self, shape: Shape) -> Option<LonLat> {
        let shape = with_plain_types(shape);
        let in_range = for_each_part(&shape, &mut |part| {
            part.paths().flatten().try_for_each(|coord| LonLat::new(coord.x, coord.y).map(drop))
        });
        in_range.ok().and(bounds(&shape))?;
        let point = self.of(&shape);
        LonLat::new(point.x, point.y).ok()
    }

    /// The anchor of a shape that has at least one coordinate.
    pub(super) fn of(self, shape: &Shape) -> Coord {
        let on_surface = match (self, shape) {
            (Self::BboxCenter, _) => None,
            (Self::Surface, Shape::MultiPolygon(polygons)) => largest(&polygons.0)
                .and_then(|polygon| interior_point(&Shape::Polygon(polygon.clone()))),
            (Self::Surface, _) => interior_point(shape),
        };
        // A surface point fails only where the shape's size underflows, so the centre is on it.
        on_surface
            .filter(|point| point.x.is_finite() && point.y.is_finite())
            .unwrap_or_else(|| bounds(shape).map(|rect| rect.center()).unwrap_or_default())
    }
}

fn largest(polygons: &[Polygon]) -> Option<&Polygon> {
    polygons
        .iter()
        .filter(|polygon| !polygon.exterior().0.is_empty())
        .map(|polygon| (area(polygon), polygon))
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, polygon)| polygon)
}

/// Rounds as GEOS does. Between parts of nearly equal size, the last bit decides the key.
pub(crate) fn area(polygon: &Polygon) -> f64 {
    let shell = ring_area(&polygon.exterior().0);
    polygon.interiors().iter().fold(shell, |rest, hole| rest - ring_area(&hole.0))
}

fn ring_area(ring: &[Coord]) -> f64 {
    let twice = ring
        .array_windows()
        .fold(0.0, |sum, [before, at, after]| sum + (at.x - ring[0].x) * (before.y - after.y));
    (twice / 2.0).abs()
}
