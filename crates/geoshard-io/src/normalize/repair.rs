//! Valid shapes from invalid ones.

use geo::orient::Direction;
use geo::{MakeValid, MapCoords, Orient, unary_union};
use geo_types::{Geometry as Shape, LineString, MultiPolygon, Polygon};
use geoshard_core::Geometry;

/// Within a polygon, a point is inside if an odd number of rings go round it. Polygons that overlap
/// are merged. A line of no length is dropped.
pub(super) fn valid(shape: &Shape) -> Option<Shape> {
    let has_length = |line: &&LineString| line.lines().any(|edge| edge.start != edge.end);
    Some(match shape {
        _ if Geometry::try_from(shape.clone()).is_ok() => shape.clone(),
        Shape::Polygon(one) => simplest(merged(std::slice::from_ref(one))?),
        Shape::MultiPolygon(all) => Shape::MultiPolygon(merged(&all.0)?),
        Shape::LineString(one) => {
            Shape::MultiLineString([one].into_iter().filter(has_length).cloned().collect())
        }
        Shape::MultiLineString(all) => {
            Shape::MultiLineString(all.iter().filter(has_length).cloned().collect())
        }
        Shape::GeometryCollection(all) => {
            let members = all.iter().map(valid).collect::<Option<Vec<_>>>()?;
            Shape::GeometryCollection(
                members.into_iter().filter(|member| count_parts(member) > 0).collect(),
            )
        }
        other => other.clone(),
    })
}

pub(super) fn simplest(mut polygons: MultiPolygon) -> Shape {
    if polygons.0.len() == 1 {
        Shape::Polygon(polygons.0.remove(0))
    } else {
        Shape::MultiPolygon(polygons)
    }
}

pub(super) fn merged(polygons: &[Polygon]) -> Option<MultiPolygon> {
    let is_valid = |polygons: &MultiPolygon| {
        polygons.0.is_empty() || Geometry::try_from(Shape::MultiPolygon(polygons.clone())).is_ok()
    };
    let mut parts = MultiPolygon(Vec::new());
    for polygon in polygons {
        let alone = MultiPolygon(vec![polygon.clone()]);
        parts.0.extend(if is_valid(&alone) { alone } else { polygon.make_valid().ok()? });
    }
    parts = parts.orient(Direction::Default);
    // A union rounds every vertex a little, so it is the last resort.
    if !is_valid(&parts) {
        parts = unary_union(&parts)
            .map_coords(|at| (at.x.clamp(-180.0, 180.0), at.y.clamp(-90.0, 90.0)).into());
    }
    if is_valid(&parts) { Some(parts) } else { parts.make_valid().ok() }
}

pub(super) fn count_parts(shape: &Shape) -> usize {
    match shape {
        Shape::MultiPoint(all) => all.len(),
        Shape::MultiLineString(all) => all.0.len(),
        Shape::MultiPolygon(all) => all.0.len(),
        Shape::GeometryCollection(all) => all.iter().map(count_parts).sum(),
        _ => 1,
    }
}
