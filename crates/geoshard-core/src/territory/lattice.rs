//! The whole numbers that territories are drawn on, and their degrees.

use geo_types::{Coord, Rect};

use crate::{BorderError, Grid, LonLat, Plan, Window};

/// Steps from the antimeridian eastwards, and from the south pole northwards.
pub(super) type Point = [u32; 2];

/// A box, as its lowest and highest corners.
pub(super) type Frame = [Point; 2];

/// On each axis. A step is at most 4 cm, and the finest quadkey or geohash is one step wide and high.
const STEPS: u32 = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lattice {
    /// Even steps of latitude, which only approach the borders.
    Plain,
    /// The same steps, where every border runs along them.
    Geohash,
    /// Web Mercator's rows, where every border runs along them.
    Quadkey,
}

impl Lattice {
    pub(super) fn of(plan: &Plan) -> Self {
        match plan.has_cells().then(|| plan.grid()) {
            Some(Grid::Geohash) => Self::Geohash,
            Some(Grid::Quadkey) => Self::Quadkey,
            _ => Self::Plain,
        }
    }

    pub(super) fn is_exact(self) -> bool {
        self != Self::Plain
    }

    /// Even steps are not rounded, so what is valid on the lattice is valid in degrees.
    #[inline]
    pub(super) fn degrees(self, [x, y]: Point) -> Coord {
        let even = |step: u32, span: f64| f64::from(step) * (span / f64::from(STEPS)) - span / 2.0;
        let y = match self {
            Self::Quadkey if (1..STEPS).contains(&y) => Grid::quadkey_row_latitude(STEPS - y),
            _ => even(y, 180.0),
        };
        Coord { x: even(x, 360.0), y }
    }

    pub(super) fn rect(self, [low, high]: Frame) -> Rect {
        Rect::new(self.degrees(low), self.degrees(high))
    }

    /// The one or two frames that hold a window, or the Earth.
    pub(super) fn frames(self, window: Option<Window>) -> Result<Vec<Frame>, BorderError> {
        let Some(window) = window else { return Ok(vec![[[0, 0], [STEPS; 2]]]) };
        let mut frames = Vec::<Frame>::new();
        for [west, south, east, north] in window.boxes() {
            let low =
                [(0, west), (1, south)].map(|(axis, at)| self.first_step(axis, |own| own > at));
            let high =
                [(0, east), (1, north)].map(|(axis, at)| self.first_step(axis, |own| own >= at));
            if west.max(-180.0) < east.min(180.0) && south < north {
                frames.push([low.map(|step| step.saturating_sub(1)), high]);
            }
        }
        match frames[..] {
            [] => Err(BorderError::EmptyWindow),
            [[[west, south], _], [_, [east, north]]] if west <= east => {
                Ok(vec![[[0, south], [STEPS, north]]])
            }
            _ => Ok(frames),
        }
    }

    /// The first step whose degrees are past something, or else the last.
    fn first_step(self, axis: usize, is_past: impl Fn(f64) -> bool) -> u32 {
        let (mut low, mut high) = (0, STEPS);
        while low < high {
            let middle = low.midpoint(high);
            match is_past(<[f64; 2]>::from(self.degrees([middle; 2]))[axis]) {
                true => high = middle,
                false => low = middle + 1,
            }
        }
        low
    }

    /// Of frames that lie side by side, in radians.
    pub(super) fn longer_side(self, frames: &[Frame]) -> f64 {
        let rect = self.rect(frames[0]);
        let width: f64 = frames.iter().map(|&frame| self.rect(frame).width()).sum();
        let widest = 0f64.clamp(rect.min().y, rect.max().y).to_radians().cos();
        (width * widest).max(rect.height()).to_radians()
    }

    /// About what share of a resolution's cells is in a frame.
    pub(super) fn share_of_cells(self, frame @ [low, high]: Frame) -> f64 {
        let [width, height] =
            [0, 1].map(|axis| f64::from(high[axis] - low[axis]) / f64::from(STEPS));
        let [south, north] = frame.map(|corner| self.degrees(corner).y.to_radians().sin());
        width * if self.is_exact() { height } else { (north - south) / 2.0 }
    }

    /// Whether a point is within about this many radians of a frame.
    pub(super) fn is_near(self, frame: Frame, point: LonLat, radians: f64) -> bool {
        let rect = self.rect(frame);
        let east = point.lon() - point.lon().clamp(rect.min().x, rect.max().x);
        let north = point.lat() - point.lat().clamp(rect.min().y, rect.max().y);
        (east * point.lat().to_radians().cos()).hypot(north).to_radians() <= radians
    }
}
