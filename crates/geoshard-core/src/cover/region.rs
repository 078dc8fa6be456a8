//! Ground that holds a cell, in a form that edges can be tested against. Tests err towards touching.

use geo_types::{Coord, Line, Rect};

use crate::grid::Outline;
use crate::sphere::{self, Vector, add_scaled, chord, cross, dot, normalized};
use crate::{Cell, Grid};

/// More than the float noise that the gate admits and than any encoder's rounding.
const SLACK_DEGREES: f64 = 2e-9;

pub(super) enum Region {
    Box(Rect),
    /// Every point within a chord's length of a centre.
    Cap {
        center: Vector,
        radius: f64,
    },
    /// Every point whose dot product with each normal is at most its offset.
    Convex {
        sides: Vec<(Vector, f64)>,
        width: f64,
    },
}

impl Region {
    pub(super) fn of(cell: Cell) -> Self {
        let corners = match cell.outline() {
            Outline::Box(rect) => return Self::Box(rect),
            Outline::Corners(corners) => corners,
        };
        let sides = corners.iter().zip(corners.iter().cycle().skip(1)).map(|(&from, &to)| {
            let outward = normalized(cross(add_scaled(to, -1.0, from), from));
            // An H3 cell that spans two faces has dents. Moving a side out past every corner fills them.
            let bulge = corners.iter().map(|&corner| dot(outward, corner)).fold(0.0, f64::max);
            (outward, 1.1 * bulge + SLACK_DEGREES.to_radians())
        });
        Self::Convex {
            sides: sides.collect(),
            width: chord(corners[0], corners[corners.len() / 2]),
        }
    }

    /// H3's descendants spill over their ancestor's edge. Those of other grids do not.
    pub(super) fn of_descendants(cell: Cell) -> Self {
        if cell.grid() != Grid::H3 {
            return Self::of(cell);
        }
        // On a face's plane, base cells are 0.382 apart, and each level moves a centre by at most
        // 1/√7 of the step before. That sums to 0.233, and the sphere only shrinks it.
        let radius = 0.24 / 7f64.sqrt().powi(cell.resolution().into());
        let center = cell.center();
        Self::Cap { center: sphere::from_degrees(center.lon(), center.lat()), radius }
    }

    pub(super) fn may_touch(&self, edge: Line) -> bool {
        let tolerance = match self {
            Self::Box(rect) => return touches_box(edge, rect),
            Self::Cap { radius, .. } => radius / 8.0,
            Self::Convex { width, .. } => width / 512.0,
        };
        // Halve the edge until each piece is too far away to reach, or is shown to be close.
        let middle = edge.start + edge.delta() / 2.0;
        let (outside, reach) = (self.distance_outside(middle), longest_arc(edge) / 2.0);
        outside <= reach
            && (outside <= tolerance
                || self.may_touch(Line::new(edge.start, middle))
                || self.may_touch(Line::new(middle, edge.end)))
    }

    /// True only if the edges, and all that they enclose, keep clear of the cell's sides.
    pub(super) fn surely_holds(&self, edges: &[Line]) -> bool {
        let origin = edges[0].start;
        let (lon, lat) = edges
            .iter()
            .flat_map(|edge| [edge.start - origin, edge.end - origin])
            .fold((0.0, 0.0), |(lon, lat): (f64, f64), step| {
                (lon.max(step.x.abs()), lat.max(step.y.abs()))
            });
        let depth = match self {
            Self::Box(rect) => {
                let (low, high) = (origin - rect.min(), rect.max() - origin);
                return lon + SLACK_DEGREES < low.x.min(high.x)
                    && lat + SLACK_DEGREES < low.y.min(high.y);
            }
            Self::Cap { .. } => 0.0,
            Self::Convex { sides, .. } => {
                let point = sphere::from_degrees(origin.x, origin.y);
                sides.iter().map(|&(outward, _)| -dot(outward, point)).fold(f64::INFINITY, f64::min)
            }
        };
        (lon.hypot(lat) + SLACK_DEGREES).to_radians() < depth
    }

    /// A lower bound on the angle from the region to a point.
    fn distance_outside(&self, point: Coord) -> f64 {
        let point = sphere::from_degrees(point.x, point.y);
        match self {
            Self::Box(_) => 0.0,
            Self::Cap { center, radius } => chord(*center, point) - radius,
            Self::Convex { sides, .. } => sides
                .iter()
                .map(|&(outward, offset)| dot(outward, point) - offset)
                .fold(0.0, f64::max),
        }
    }
}

/// An upper bound on the length, in radians, of an edge that is straight in longitude and latitude.
fn longest_arc(edge: Line) -> f64 {
    let (from, to) = (edge.start.y, edge.end.y);
    let nearest_equator = if from * to > 0.0 { from.abs().min(to.abs()) } else { 0.0 };
    (edge.dx() * nearest_equator.to_radians().cos()).hypot(edge.dy()).to_radians()
}

/// They are apart only if an axis or the edge's own line separates them.
fn touches_box(edge: Line, rect: &Rect) -> bool {
    let (half_width, half_height) =
        (rect.width() / 2.0 + SLACK_DEGREES, rect.height() / 2.0 + SLACK_DEGREES);
    let half = edge.delta() / 2.0;
    let offset = edge.start + half - rect.center();
    offset.x.abs() <= half_width + half.x.abs()
        && offset.y.abs() <= half_height + half.y.abs()
        && (offset.x * half.y - offset.y * half.x).abs()
            <= half_width * half.y.abs() + half_height * half.x.abs()
}
