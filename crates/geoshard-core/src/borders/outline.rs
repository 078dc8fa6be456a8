//! Distances on the sphere, in radians, between a disc and the outline of a cell or a tile.

use geo_types::{Coord, Line, Rect};

use crate::cover::longest_arc;
use crate::grid::Outline;
use crate::sphere::{self, Vector, add_scaled, chord, cross, dot, normalized};
use crate::{Cell, LonLat};

/// More than the float noise that validation admits and than any encoder's rounding: 0.6 mm.
pub(super) const NOISE: f64 = 1e-10;

/// The ground that a search asks about: a disc, or a box with the disc round it.
pub(crate) struct Probe {
    pub(super) center: Vector,
    pub(crate) radius: f64,
    pub(crate) at: LonLat,
    /// Another box that only touches it does not meet it.
    pub(super) rect: Option<Rect>,
}

impl Probe {
    pub(super) fn disc(at: LonLat, radius: f64) -> Self {
        Self { center: sphere::from_degrees(at.lon(), at.lat()), radius, at, rect: None }
    }

    pub(crate) fn of_box(rect: Rect) -> Self {
        let (middle, diagonal) = (rect.center(), longest_arc(Line::new(rect.min(), rect.max())));
        let disc = Self::disc(LonLat::trusted(middle.x, middle.y), diagonal / 2.0 + NOISE);
        Self { rect: Some(rect), ..disc }
    }

    /// Whether a box is longer from west to east than from south to north.
    pub(crate) fn is_wide(rect: Rect) -> bool {
        rect.width() * rect.center().y.to_radians().cos() > rect.height()
    }

    #[inline]
    pub(super) fn holds(&self, point: Vector) -> bool {
        self.comes_within(0.0, point)
    }

    /// A chord is shorter than its arc, so this errs towards yes.
    #[inline]
    pub(super) fn comes_within(&self, distance: f64, point: Vector) -> bool {
        let (between, reach) = (add_scaled(point, -1.0, self.center), self.radius + distance);
        dot(between, between) <= reach * reach
    }
}

/// An outline that is ready to be measured against.
pub(super) enum Shape {
    Box(Rect),
    Sides(Vec<Side>),
}

pub(super) struct Side {
    from: Vector,
    to: Vector,
    inward: Vector,
    /// How far the cell reaches past this side, which only an H3 cell that spans two faces does.
    bulge: f64,
}

impl Shape {
    pub(super) fn of(cell: Cell) -> Self {
        let corners = match cell.outline() {
            Outline::Box(rect) => return Self::Box(rect),
            Outline::Corners(corners) => corners,
        };
        let side = |(&from, &to): (&Vector, &Vector)| {
            let inward = normalized(cross(from, add_scaled(to, -1.0, from)));
            let past = |&corner| dot(inward, add_scaled(from, -1.0, corner));
            Side { from, to, inward, bulge: 1.1 * corners.iter().map(past).fold(0.0, f64::max) }
        };
        Self::Sides(corners.iter().zip(corners.iter().cycle().skip(1)).map(side).collect())
    }

    /// The centre and radius of a disc that holds it.
    pub(super) fn disc(&self) -> (Vector, f64) {
        match self {
            Self::Box(rect) => {
                let Probe { center, radius, .. } = Probe::of_box(*rect);
                (center, radius)
            }
            Self::Sides(sides) => {
                let center =
                    sides.iter().fold([0.0; 3], |sum, side| add_scaled(sum, 1.0, side.from));
                let center = normalized(center);
                let longest = sides.iter().map(|side| chord(center, side.from)).fold(0.0, f64::max);
                (center, 2.0 * (longest / 2.0).asin() + NOISE)
            }
        }
    }

    /// It errs towards yes.
    pub(super) fn meets(&self, probe: &Probe) -> bool {
        match (self, probe.rect) {
            (Self::Box(own), Some(other)) => {
                let is_before = |low: Coord, high: Coord| low.x < high.x && low.y < high.y;
                is_before(own.min(), other.max()) && is_before(other.min(), own.max())
            }
            (Self::Box(own), None) => distance_to_box(*own, probe.at) <= probe.radius,
            (Self::Sides(sides), _) => {
                sides.iter().all(|side| side.depth_of(probe.center) >= -side.bulge)
                    || sides.iter().any(|side| side.meets(probe))
            }
        }
    }

    /// True only if a side of one has all of the other outside it or on it. The edges of H3 cells that are two
    /// resolutions apart run along each other.
    pub(super) fn is_apart_from(&self, other: &Self) -> bool {
        let (Self::Sides(ours), Self::Sides(theirs)) = (self, other) else { return false };
        let parts = |sides: &[Side], corners: &[Side]| {
            sides.iter().any(|side| {
                corners.iter().all(|corner| side.depth_of(corner.from) < NOISE / 100.0 - side.bulge)
            })
        };
        parts(ours, theirs) || parts(theirs, ours)
    }

    /// True only if the whole disc is inside.
    pub(super) fn holds(&self, probe: &Probe) -> bool {
        match self {
            Self::Box(rect) => {
                let at = Coord { x: probe.at.lon(), y: probe.at.lat() };
                let reach = widened(Rect::new(at, at), probe.radius);
                let (low, high) = (reach.min() - rect.min(), rect.max() - reach.max());
                low.x.min(low.y).min(high.x).min(high.y) > 0.0
            }
            Self::Sides(sides) => {
                sides.iter().all(|side| side.depth_of(probe.center) > probe.radius)
            }
        }
    }
}

impl Side {
    fn depth_of(&self, point: Vector) -> f64 {
        dot(self.inward, add_scaled(point, -1.0, self.from))
    }

    /// Its end is left to the next side.
    fn meets(&self, probe: &Probe) -> bool {
        let past = |end| dot(cross(self.inward, end), add_scaled(probe.center, -1.0, end));
        self.depth_of(probe.center).abs() <= probe.radius
            && (probe.holds(self.from) || (past(self.from) >= 0.0 && past(self.to) <= 0.0))
    }
}

/// A box that holds all within a distance of this one. Its longitudes may run past the antimeridian.
pub(super) fn widened(rect: Rect, distance: f64) -> Rect {
    let y = distance.to_degrees();
    let furthest = (rect.min().y.abs().max(rect.max().y.abs()) + y).min(90.0);
    let margin = Coord { x: (y / furthest.to_radians().cos()).min(360.0), y };
    Rect::new(rect.min() - margin, rect.max() + margin)
}

/// A lower bound, which is exact for short distances.
fn distance_to_box(rect: Rect, point: LonLat) -> f64 {
    let ((west, south), (east, north)) = (rect.min().x_y(), rect.max().x_y());
    if (west..=east).contains(&point.lon()) {
        return (south - point.lat()).max(point.lat() - north).max(0.0).to_radians();
    }
    // The nearest point is on the nearer meridian, which is turned to longitude 0.
    let apart = (west - point.lon()).rem_euclid(360.0).min((point.lon() - east).rem_euclid(360.0));
    let turned = sphere::from_degrees(apart, point.lat());
    let to = |lat| chord(turned, sphere::from_degrees(0.0, lat));
    match turned[0] > 0.0 {
        true => to(turned[2].atan2(turned[0]).to_degrees().clamp(south, north)),
        false => to(south).min(to(north)),
    }
}
