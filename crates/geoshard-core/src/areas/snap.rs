//! The nearest boundary to a point that lies in no area.

use geo_types::{Coord, Line};
use rstar::primitives::{GeomWithData, Line as Segment};
use rstar::{AABB, RTree};

use crate::sphere::{self, EARTH_RADIUS_KM};

/// Every edge, with the index of its polygon.
pub(super) struct BoundaryIndex(RTree<GeomWithData<Segment<[f64; 2]>, usize>>);

impl BoundaryIndex {
    pub(super) fn new(outlines: &[Vec<Line>]) -> Self {
        let edges = outlines.iter().enumerate().flat_map(|(polygon, edges)| {
            edges.iter().map(move |edge| {
                GeomWithData::new(Segment::new(edge.start.into(), edge.end.into()), polygon)
            })
        });
        Self(RTree::bulk_load(edges.collect()))
    }

    /// Searches ever wider, since most such points lie just off a coast.
    pub(super) fn nearest(&self, point: Coord, most_km: f64) -> Option<usize> {
        let mut radius_km = most_km.min(2.0);
        loop {
            let found = self.nearest_within(point, radius_km);
            if found.is_some() || radius_km >= most_km {
                return found;
            }
            radius_km = most_km.min(3.0 * radius_km);
        }
    }

    fn nearest_within(&self, point: Coord, radius_km: f64) -> Option<usize> {
        let lat_radius = (radius_km / EARTH_RADIUS_KM).to_degrees();
        let lon_radius =
            (lat_radius / (point.y.abs() + lat_radius).min(90.0).to_radians().cos()).min(180.0);
        // The same point, as seen from both sides of the antimeridian.
        let near = [-360.0, 0.0, 360.0].into_iter().flat_map(|shift| {
            let point = Coord { x: point.x + shift, ..point };
            let window = AABB::from_corners(
                [point.x - lon_radius, point.y - lat_radius],
                [point.x + lon_radius, point.y + lat_radius],
            );
            self.0
                .locate_in_envelope_intersecting(window)
                .map(move |edge| (distance_km(point, edge.geom()), edge.data))
        });
        let within = near.filter(|(distance, _)| *distance <= radius_km);
        within.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))).map(|(_, polygon)| polygon)
    }
}

/// How far a point is from an edge, as snapping measures it.
pub(crate) fn snap_distance_km(point: Coord, edge: Line) -> f64 {
    distance_km(point, &Segment::new(edge.start.into(), edge.end.into()))
}

/// Finds the edge's closest point on a map that is true at `point`, and measures to it on the sphere.
fn distance_km(point: Coord, edge: &Segment<[f64; 2]>) -> f64 {
    let (from, along) = (Coord::from(edge.from), Coord::from(edge.to) - Coord::from(edge.from));
    let lon_weight = point.y.to_radians().cos().powi(2);
    let dot = |a: Coord, b: Coord| a.x * b.x * lon_weight + a.y * b.y;
    let share = dot(point - from, along) / dot(along, along);
    let closest = if share > 0.0 { from + along * share.min(1.0) } else { from };
    let chord = sphere::chord(
        sphere::from_degrees(point.x, point.y),
        sphere::from_degrees(closest.x, closest.y),
    );
    2.0 * EARTH_RADIUS_KM * (chord / 2.0).min(1.0).asin()
}
