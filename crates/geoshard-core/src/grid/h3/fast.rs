//! An H3 encoder with no trigonometric calls. It answers only where h3o must agree with it.
//!
//! Both project a point onto a face and round it to a hexagon, so they can differ only where
//! their rounding errors straddle a boundary. In units of a base cell (0.38 radians):
//!
//! - Our error is under 1e-14: a dozen roundings, on sines that are good to 2e-16.
//! - h3o's is led by `acos` near 1, and is about 1e-15 / r at r base cells from the face's
//!   centre. We leave it the disc r < 0.001, so outside that its error is under 2e-12.
//!
//! `MARGIN` is 50 times their sum. Within it of a cell's or a face's edge, h3o decides. That is
//! one point in 2,000 at resolution 15, and one in ten million at resolution 6.

use std::sync::LazyLock;

use super::face::{self, Face, edge_reach};
use crate::LonLat;
use crate::sphere::{Vector, dot};

const MARGIN: f64 = 1e-10;
const CENTER_DISC: f64 = 1e-3;

/// Steps of the sine table in a full turn.
const STEPS: usize = 256;
const STEP_DEGREES: f64 = 360.0 / STEPS as f64;

struct Tables {
    sin_cos: [(f64, f64); STEPS],
    faces: Vec<Face>,
    /// The nearest face to each table step of latitude, from the south pole, and longitude.
    likely_face: Vec<[u8; STEPS]>,
}

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let sin_cos: [_; STEPS] =
        std::array::from_fn(|step| (step as f64 * STEP_DEGREES).to_radians().sin_cos());
    let faces = face::all();
    let likely_face = (0..=STEPS / 2)
        .map(|row| sin_cos[(row + STEPS * 3 / 4) % STEPS])
        .map(|lat| sin_cos.map(|lon| nearest(&faces, on_sphere(lon, lat)) as u8))
        .collect();
    Tables { sin_cos, faces, likely_face }
});

#[inline]
pub(super) fn path(point: LonLat, resolution: u8) -> Option<u64> {
    let tables = &*TABLES;
    let (column, lon) = tables.sin_cos(point.lon());
    let (row, lat) = tables.sin_cos(point.lat());
    let point = on_sphere(lon, lat);

    let likely = tables.likely_face[(row + STEPS / 4) % STEPS][column];
    let mut face = &tables.faces[usize::from(likely)];
    let (i, j) = match project(face, point) {
        Some(position) => position,
        None => {
            face = &tables.faces[nearest(&tables.faces, point)];
            project(face, point)?
        }
    };
    if i * i - i * j + j * j < CENTER_DISC * CENTER_DISC {
        return None;
    }

    // Two resolutions scale the lattice by 7. An odd one also scales it by √7 and turns it.
    let scale =
        [1.0, 7.0, 49.0, 343.0, 2401.0, 16807.0, 117_649.0, 823_543.0][usize::from(resolution / 2)];
    let (i, j) = if resolution % 2 == 1 { (2.0 * i + j, 3.0 * j - i) } else { (i, j) };
    // 2√7 < 6: `hexagon` measures in half cells, and an odd resolution has the further √7.
    let (i, j) = hexagon(i * scale, j * scale, 6.0 * MARGIN * scale)?;
    face.path(i, j, resolution)
}

/// True only if a disc of this many radians keeps clear of the edges of its centre's cell and face.
pub(in crate::grid) fn holds_disc(point: LonLat, resolution: u8, radians: f64) -> bool {
    let tables = &*TABLES;
    let point = on_sphere(tables.sin_cos(point.lon()).1, tables.sin_cos(point.lat()).1);
    let face = &tables.faces[nearest(&tables.faces, point)];
    let Some((i, j)) = project(face, point) else { return false };
    // The projection stretches by at most the squared secant of the angle from the face's centre.
    let least_cosine = dot(face.center, point) - radians;
    let reach = radians / (least_cosine * least_cosine) / 0.3819 + MARGIN;
    let scale = 7f64.powi((resolution / 2).into());
    let (turned, odd_scale) =
        if resolution % 2 == 1 { ((2.0 * i + j, 3.0 * j - i), 7f64.sqrt()) } else { ((i, j), 1.0) };
    // Both tests measure in half cells.
    edge_reach(i, j) < 2.0 - 2.0 * reach
        && hexagon(turned.0 * scale, turned.1 * scale, 2.0 * reach * scale * odd_scale).is_some()
}

impl Tables {
    /// The nearest table step, and the sine and cosine by angle addition from there.
    #[inline(always)]
    fn sin_cos(&self, degrees: f64) -> (usize, (f64, f64)) {
        let (whole, step) = round(degrees * (1.0 / STEP_DEGREES));
        let step = step as usize % STEPS;
        let rest = (degrees - whole * STEP_DEGREES).to_radians();
        // |rest| < 0.0123, so the first terms left out are under 1e-17.
        let square = rest * rest;
        let sin = rest + rest * square * (square * (1.0 / 120.0) - 1.0 / 6.0);
        let cos = 1.0 + square * (square * (1.0 / 24.0 - square * (1.0 / 720.0)) - 0.5);
        let (step_sin, step_cos) = self.sin_cos[step];
        (step, (step_sin * cos + step_cos * sin, step_cos * cos - step_sin * sin))
    }
}

#[inline(always)]
fn on_sphere((sin_lon, cos_lon): (f64, f64), (sin_lat, cos_lat): (f64, f64)) -> Vector {
    [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]
}

fn nearest(faces: &[Face], point: Vector) -> usize {
    let closeness = faces.iter().map(|face| dot(face.center, point)).enumerate();
    closeness.fold((0, 0.0), |best, next| if next.1 > best.1 { next } else { best }).0
}

/// The gnomonic position at resolution 0, if it is clearly inside the face.
#[inline(always)]
fn project(face: &Face, point: Vector) -> Option<(f64, f64)> {
    let stretch = 1.0 / dot(face.center, point);
    let [i, j] = face.axes.map(|axis| dot(axis, point) * stretch);
    (edge_reach(i, j) < 2.0 - 2.0 * MARGIN).then_some((i, j))
}

/// The nearest lattice point, unless another is nearly as near.
#[inline(always)]
fn hexagon(i: f64, j: f64, margin: f64) -> Option<(i32, i32)> {
    let ((whole_i, cell_i), (whole_j, cell_j)) = (round(i), round(j));
    let (i, j) = (i - whole_i, j - whole_j);
    // A hexagon is where each of u, v and u + v lies within ±1.
    let (u, v) = (2.0 * i - j, 2.0 * j - i);
    let beyond =
        |a: f64, b: f64| i32::from(a.abs() > b.abs()) * (i32::from(a > 1.0) - i32::from(a < -1.0));
    let (step_i, step_j) = (beyond(u, v), beyond(v, u));
    let (u, v) = (u - f64::from(2 * step_i - step_j), v - f64::from(2 * step_j - step_i));
    let inside = |value: f64| value.abs() < 1.0 - margin;
    (inside(u) & inside(v) & inside(u + v)).then_some((cell_i + step_i, cell_j + step_j))
}

/// The nearest integer, in both forms. Adding 1.5 × 2⁵² leaves it in the low bits, with no call.
#[inline(always)]
fn round(value: f64) -> (f64, i32) {
    const SHIFT: f64 = (3u64 << 51) as f64;
    let shifted = value + SHIFT;
    (shifted - SHIFT, shifted.to_bits() as i32)
}
