//! Following a path's arcs with straight edges on the map.

use geo::{Geodesic, InterpolatePoint};
use geo_types::Point;
use geoshard_core::{Rejection, RejectionKind};

use super::Surface;

/// Above the Earth's largest radius of curvature, so that errors are not understated.
const RADIUS_METRES: f64 = 6.45e6;
/// One arc across the world needs about a thousand.
const MOST_NEW_VERTICES: usize = 4_000_000;

/// Longitude, latitude, and any height and measure.
pub(super) type Vertex = [f64; 4];

pub(super) fn is_same_place(a: Vertex, b: Vertex) -> bool {
    a[..2] == b[..2]
}

/// Traces the paths of one geometry.
pub(super) struct Tracer {
    surface: Surface,
    tolerance_metres: f64,
    /// No edge so far lies further from its arc.
    pub(super) error_metres: f64,
    new_vertices: usize,
    pieces: Vec<Vec<Vertex>>,
}

impl Tracer {
    pub(super) fn new(surface: Surface, tolerance_metres: f64) -> Self {
        Self { surface, tolerance_metres, error_metres: 0.0, new_vertices: 0, pieces: Vec::new() }
    }

    /// The path in pieces. One ends where the path leaves the map, at the antimeridian or a pole.
    pub(super) fn trace(&mut self, path: &[Vertex]) -> Result<Vec<Vec<Vertex>>, Rejection> {
        path.array_windows().try_for_each(|&[from, to]| self.arc(from, to))?;
        Ok(std::mem::take(&mut self.pieces))
    }

    /// The result does not depend on its direction, so neighbours keep a common border.
    fn arc(&mut self, mut from: Vertex, mut to: Vertex) -> Result<(), Rejection> {
        let is_pole = |at: Vertex| at[1].abs() == 90.0;
        let step = (to[0] - from[0]).abs();
        let step = step.min(360.0 - step);
        if from[1] == -to[1] && (step == 180.0 || is_pole(from)) {
            let reason = format!(
                "invalid geometry: the edge from ({}, {}) to ({}, {}) joins opposite points of the globe, so it has no shortest way",
                from[0], from[1], to[0], to[1]
            );
            return Err(Rejection::new(RejectionKind::Invalid, reason));
        }
        // A pole's longitude means nothing: every way to it is a meridian.
        match (is_pole(from), is_pole(to)) {
            (true, true) => return Ok(()),
            (true, false) => from[0] = to[0],
            (false, true) => to[0] = from[0],
            (false, false) => {
                let error = error_metres(from[1], to[1], step);
                if error > self.tolerance_metres || step == 180.0 {
                    let middle = self.new_vertex(from, to, step)?;
                    return self.arc(from, middle).and_then(|()| self.arc(middle, to));
                }
                self.error_metres = self.error_metres.max(error);
            }
        }
        self.straight(from, to);
        Ok(())
    }

    /// The middle of an arc, or the pole that it runs over.
    fn new_vertex(&mut self, from: Vertex, to: Vertex, step: f64) -> Result<Vertex, Rejection> {
        self.new_vertices += 1;
        if self.new_vertices > MOST_NEW_VERTICES {
            let reason =
                format!("its arcs need more than the limit of {MOST_NEW_VERTICES} new vertices");
            return Err(Rejection::new(RejectionKind::Limit, reason));
        }
        if step == 180.0 {
            let pole = 90f64.copysign(from[1] + to[1]);
            let share = (pole - from[1]) / (2.0 * pole - from[1] - to[1]);
            return Ok(between(from, to, share, [from[0], pole]));
        }
        let [a, b] = if from[0] < to[0] { [from, to] } else { [to, from] };
        let middle = match self.surface {
            Surface::Sphere => {
                let [p, q] = [a, b].map(unit_vector);
                let [x, y, z] = [0, 1, 2].map(|axis| p[axis] + q[axis]);
                [y.atan2(x).to_degrees(), z.atan2(x.hypot(y)).to_degrees()]
            }
            Surface::Ellipsoid => {
                let [p, q] = [a, b].map(|at| Point::new(at[0], at[1]));
                Geodesic.point_at_ratio_between(p, q, 0.5).into()
            }
        };
        Ok(between(a, b, 0.5, middle.map(rounded)))
    }

    /// An edge that is straight enough, and goes the short way round.
    fn straight(&mut self, mut from: Vertex, mut to: Vertex) {
        if from[0].abs() == 180.0 && to[0].abs() < 180.0 {
            from[0] = 180f64.copysign(to[0]);
        } else if to[0].abs() == 180.0 {
            to[0] = 180f64.copysign(from[0]);
        } else if (to[0] - from[0]).abs() > 180.0 {
            let [east, west] = if from[0] > 0.0 { [from, to] } else { [to, from] };
            let share = (180.0 - east[0]) / ((180.0 - east[0]) + (west[0] + 180.0));
            let lat = rounded(east[1] + share * (west[1] - east[1]));
            let cut = |side: f64| between(east, west, share, [180f64.copysign(side), lat]);
            self.add(from, cut(from[0]));
            from = cut(to[0]);
        }
        self.add(from, to);
    }

    fn add(&mut self, from: Vertex, to: Vertex) {
        match self.pieces.last_mut() {
            Some(piece) if piece.last().is_some_and(|&end| is_same_place(end, from)) => {
                piece.push(to)
            }
            _ => self.pieces.push(vec![from, to]),
        }
    }
}

/// How far an edge that is straight on the map can lie from the arc between its ends.
///
/// On the globe such an edge accelerates by 2 sin φ Δλ Δφ along the parallel, and by sin φ cos φ Δλ² along the
/// meridian. A curve strays from its chord by an eighth of that, and by more as its ends near opposite meridians.
fn error_metres(from_lat: f64, to_lat: f64, step: f64) -> f64 {
    let (step, rise) = (step.to_radians(), (to_lat - from_lat).to_radians());
    let highest = from_lat.abs().max(to_lat.abs()).to_radians();
    let lowest = if from_lat * to_lat < 0.0 { 0.0 } else { from_lat.abs().min(to_lat.abs()) };
    let acceleration = highest.sin() * step * (2.0 * rise).hypot(lowest.to_radians().cos() * step);
    // Beside a pole, both lie within the same small circle.
    let across_pole = 2.0 * (90.0 - lowest).to_radians();
    RADIUS_METRES * (acceleration / 8.0 / (step / 2.0).cos()).min(across_pole)
}

fn unit_vector(at: Vertex) -> [f64; 3] {
    let [(sin_lon, cos_lon), (sin_lat, cos_lat)] =
        [at[0], at[1]].map(|angle| angle.to_radians().sin_cos());
    [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]
}

/// A vertex at `place`, with the height and measure that lie a share of the way along an edge.
fn between(from: Vertex, to: Vertex, share: f64, place: [f64; 2]) -> Vertex {
    let mixed = |axis: usize| from[axis] + share * (to[axis] - from[axis]);
    [place[0], place[1], mixed(2), mixed(3)]
}

/// A billionth of a degree is 0.1 mm. Rounding keeps the last bits of libm out of keys and event ids.
fn rounded(degrees: f64) -> f64 {
    (degrees * 1e9).round() / 1e9 + 0.0
}
