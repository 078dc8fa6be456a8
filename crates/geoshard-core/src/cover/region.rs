//! Ground that holds a cell, in a form that edges can be tested against. Tests err towards touching.

use std::sync::LazyLock;

use geo_types::{Coord, Line, Rect};

use crate::grid::Outline;
use crate::sphere::{self, Vector, add_scaled, chord, cross, dot, normalized};
use crate::{Cell, Grid};

/// More than the float noise that validation admits and than any encoder's rounding.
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

/// How far a shape, with all that it encloses, extends from one of its vertices.
pub(super) struct Reach {
    origin: Coord,
    on_sphere: Vector,
    degrees: Coord,
    radians: f64,
}

impl Reach {
    pub(super) fn of(origin: Coord, edges: &[Line]) -> Self {
        let steps = edges.iter().flat_map(|edge| [edge.start - origin, edge.end - origin]);
        let degrees = steps.fold(Coord::zero(), |most: Coord, step| Coord {
            x: most.x.max(step.x.abs() + SLACK_DEGREES),
            y: most.y.max(step.y.abs() + SLACK_DEGREES),
        });
        let on_sphere = sphere::from_degrees(origin.x, origin.y);
        Self { origin, on_sphere, degrees, radians: degrees.x.hypot(degrees.y).to_radians() }
    }
}

/// Every H3 covering starts from these.
static BASE_CELLS: LazyLock<Vec<(Cell, Vector)>> =
    LazyLock::new(|| Grid::H3.roots().map(|cell| (cell, center(cell))).collect());

fn center(cell: Cell) -> Vector {
    let center = cell.center();
    sphere::from_degrees(center.lon(), center.lat())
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
        let radius = h3_descendants_radius(cell.resolution());
        let known = BASE_CELLS.binary_search_by_key(&cell, |base| base.0);
        Self::Cap {
            center: known.map_or_else(|_| center(cell), |index| BASE_CELLS[index].1),
            radius,
        }
    }

    /// Adds the pieces of an edge that may touch, cut short so that finer cells test little of it.
    pub(super) fn keep_near(&self, edge: Line, near: &mut Vec<Line>) {
        let size = match self {
            Self::Box(_) => f64::INFINITY,
            Self::Cap { radius, .. } => 2.0 * radius,
            Self::Convex { width, .. } => *width,
        };
        let (middle, length) = (edge.start + edge.delta() / 2.0, longest_arc(edge));
        if length <= 2.0 * size {
            near.extend(self.may_touch(edge).then_some(edge));
        } else if self.distance_outside(sphere::from_degrees(middle.x, middle.y)) <= length / 2.0 {
            self.keep_near(Line::new(edge.start, middle), near);
            self.keep_near(Line::new(middle, edge.end), near);
        }
    }

    pub(super) fn may_touch(&self, edge: Line) -> bool {
        let tolerance = match self {
            Self::Box(rect) => return touches_box(edge, rect),
            Self::Cap { radius, .. } => radius / 8.0,
            Self::Convex { width, .. } => width / 512.0,
        };
        // Halve the edge until each piece is too far away to reach, or is shown to be close.
        let middle = edge.start + edge.delta() / 2.0;
        let (outside, reach) = (
            self.distance_outside(sphere::from_degrees(middle.x, middle.y)),
            longest_arc(edge) / 2.0,
        );
        outside <= reach
            && (outside <= tolerance
                || self.may_touch(Line::new(edge.start, middle))
                || self.may_touch(Line::new(middle, edge.end)))
    }

    /// True only if all within the reach keeps clear of the cell's sides.
    pub(super) fn surely_holds(&self, reach: &Reach) -> bool {
        match self {
            Self::Box(rect) => {
                let (low, high) = (reach.origin - rect.min(), rect.max() - reach.origin);
                reach.degrees.x < low.x.min(high.x) && reach.degrees.y < low.y.min(high.y)
            }
            Self::Cap { .. } => false,
            Self::Convex { sides, .. } => {
                sides.iter().all(|&(outward, _)| dot(outward, reach.on_sphere) < -reach.radians)
            }
        }
    }

    /// True only if nothing within the reach is in the region.
    pub(super) fn is_beyond(&self, reach: &Reach) -> bool {
        self.distance_outside(reach.on_sphere) > reach.radians
    }

    /// A lower bound on the angle from the region to a point.
    fn distance_outside(&self, point: Vector) -> f64 {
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

/// How far from an H3 cell's centre its descendants reach, in radians.
pub(crate) fn h3_descendants_radius(resolution: u8) -> f64 {
    // On a face's plane, base cells are 0.382 apart, and each level moves a centre by at most
    // 1/√7 of the step before. That sums to 0.233, and the sphere only shrinks it.
    0.24 / 7f64.sqrt().powi(resolution.into())
}

/// An upper bound on the length, in radians, of an edge that is straight in longitude and latitude.
pub(crate) fn longest_arc(edge: Line) -> f64 {
    let (from, to) = (edge.start.y, edge.end.y);
    let nearest_equator = if from * to > 0.0 { from.abs().min(to.abs()) } else { 0.0 };
    (edge.dx() * nearest_equator.to_radians().cos()).hypot(edge.dy()).to_radians()
}

/// They are apart only if an axis or the edge's own line separates them.
pub(crate) fn touches_box(edge: Line, rect: &Rect) -> bool {
    let (half_width, half_height) =
        (rect.width() / 2.0 + SLACK_DEGREES, rect.height() / 2.0 + SLACK_DEGREES);
    let half = edge.delta() / 2.0;
    let offset = edge.start + half - rect.center();
    offset.x.abs() <= half_width + half.x.abs()
        && offset.y.abs() <= half_height + half.y.abs()
        && (offset.x * half.y - offset.y * half.x).abs()
            <= half_width * half.y.abs() + half_height * half.x.abs()
}
