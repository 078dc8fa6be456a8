use std::sync::LazyLock;

use s2::cellid::CellID;
use s2::point::Point;
use s2::r3::vector::Vector as S2Vector;

use super::{Cell, Grid};
use crate::LonLat;
use crate::sphere::{self, Vector};

const LEAVES: i32 = 1 << 30;

/// The fast path declines within this share of a leaf from its edge. Its sines and cosines are within
/// 1e-15 of the true ones, so a face's coordinates are within 1e-14, which is less than 1e-5 of a leaf.
const MARGIN: f64 = 1e-3;

/// For each face, the axis and sign that `u` and `v` take over the face's own axis.
const FACE_AXES: [[(usize, f64); 2]; 6] = [
    [(1, 1.0), (2, 1.0)],
    [(0, -1.0), (2, 1.0)],
    [(0, -1.0), (1, -1.0)],
    [(2, 1.0), (1, 1.0)],
    [(2, 1.0), (0, -1.0)],
    [(1, -1.0), (0, -1.0)],
];

/// The sine and cosine of each whole degree from -180 to 180.
static WHOLE_DEGREES: LazyLock<[(f64, f64); 361]> =
    LazyLock::new(|| std::array::from_fn(|index| (index as f64 - 180.0).to_radians().sin_cos()));

/// Five levels of the Hilbert curve. From five bits each of `i` and `j` and then an orientation, it
/// gives ten bits of the path and then the next orientation.
static HILBERT: [u16; 4096] = {
    const CHILDREN: [[usize; 4]; 4] = [[0, 1, 3, 2], [0, 3, 1, 2], [2, 3, 1, 0], [2, 1, 3, 0]];
    const TURNS: [usize; 4] = [1, 0, 0, 3];
    let (mut table, mut index) = ([0; 4096], 0);
    while index < table.len() {
        let (mut path, mut orientation, mut level) = (0, index & 3, 5);
        while level > 0 {
            level -= 1;
            let child =
                CHILDREN[orientation][(index >> (7 + level) & 1) << 1 | index >> (2 + level) & 1];
            (path, orientation) = (path << 2 | child, orientation ^ TURNS[child]);
        }
        table[index] = (path << 2 | orientation) as u16;
        index += 1;
    }
    table
};

impl Grid {
    /// The [position](Cell::position) of each point's finest cell.
    #[doc(hidden)]
    pub fn positions(self, points: &[LonLat]) -> Vec<u64> {
        if self != Self::S2 {
            let finest = *self.resolutions().end();
            return points.iter().map(|&point| self.encode(point, finest).position()).collect();
        }
        // Each step is a long chain of dependent operations. In a loop of its own, several points overlap.
        let mut paths = Vec::with_capacity(points.len());
        for points in points.chunks(256) {
            let vectors = Vec::from_iter(points.iter().map(|&point| near_vector(point)));
            let on_faces = Vec::from_iter(vectors.iter().map(on_face));
            let leaves = Vec::from_iter(on_faces.into_iter().map(sure_leaf));
            let own = leaves.into_iter().zip(points);
            paths.extend(
                own.map(|(leaf, &point)| leaf.map_or_else(|| plain_path(point), along_curve)),
            );
        }
        paths
    }
}

/// Equals `plain_path`, with no branch that depends on where the point is.
pub(super) fn path(point: LonLat) -> u64 {
    sure_leaf(on_face(&near_vector(point))).map_or_else(|| plain_path(point), along_curve)
}

/// The point on the unit sphere, from a table and a short series.
#[inline]
fn near_vector(point: LonLat) -> Vector {
    let whole = &*WHOLE_DEGREES;
    let sin_cos = |degrees: f64| {
        let index = (degrees + 180.5) as i32;
        let ((sin, cos), rest) =
            (whole[index as usize], (degrees - f64::from(index - 180)).to_radians());
        // Within half a degree, the next terms of these series are under 7e-16.
        let square = rest * rest;
        let rest_sin = rest * (1.0 + square * (-1.0 / 6.0 + square * (1.0 / 120.0)));
        let rest_cos = 1.0 + square * (-0.5 + square * (1.0 / 24.0));
        (sin * rest_cos + cos * rest_sin, cos * rest_cos - sin * rest_sin)
    };
    let ((sin_lon, cos_lon), (sin_lat, cos_lat)) = (sin_cos(point.lon()), sin_cos(point.lat()));
    [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]
}

/// The face that a vector points at, and its `u` and `v` there.
#[inline]
fn on_face(vector: &Vector) -> (usize, [f64; 2]) {
    let [x, y, z] = vector.map(f64::abs);
    let axis = usize::from(y > x).max(2 * usize::from((z > x) & (z > y)));
    let face = axis + 3 * usize::from(vector[axis] < 0.0);
    (face, FACE_AXES[face].map(|(other, sign)| sign * vector[other] / vector[axis]))
}

/// The face, `i` and `j`, unless the point is within the margin of an edge. The edges of faces are
/// edges of leaves too, so it also declines wherever the face is in doubt.
#[inline]
fn sure_leaf((face, [u, v]): (usize, [f64; 2])) -> Option<[usize; 3]> {
    let leaf = |position: f64| {
        let from_middle = ((1.0 + 3.0 * position.abs()).sqrt() - 1.0).copysign(position);
        let leaves = (1.0 + from_middle) * f64::from(LEAVES / 2);
        let step = leaves as i32;
        (step as usize, (leaves - f64::from(step) - 0.5).abs() < 0.5 - MARGIN)
    };
    let ((i, i_is_sure), (j, j_is_sure)) = (leaf(u), leaf(v));
    (i_is_sure & j_is_sure).then_some([face, i, j])
}

#[inline]
fn along_curve([face, i, j]: [usize; 3]) -> u64 {
    let (mut path, mut orientation) = (face as u64, face & 1);
    for shift in [25, 20, 15, 10, 5, 0] {
        let entry = HILBERT[(i >> shift & 31) << 7 | (j >> shift & 31) << 2 | orientation];
        (path, orientation) = (path << 10 | u64::from(entry >> 2), usize::from(entry & 3));
    }
    path
}

/// The `s2` crate gives a point that lies exactly between two faces, as at 45° east, to the first.
/// The C++ and Python libraries give it to the last, so the face is chosen here.
#[cold]
fn plain_path(point: LonLat) -> u64 {
    let [x, y, z] = sphere::from_degrees(point.lon(), point.lat());
    let (face, u, v) = if x.abs() > y.abs().max(z.abs()) {
        if x > 0.0 { (0, y / x, z / x) } else { (3, z / x, y / x) }
    } else if y.abs() > z.abs() {
        if y > 0.0 { (1, -x / y, z / y) } else { (4, z / y, -x / y) }
    } else if z > 0.0 {
        (2, -x / z, -y / z)
    } else {
        (5, -y / z, -x / z)
    };
    CellID::from_face_ij(face, leaf_step(u), leaf_step(v)).0 >> 1
}

/// S2's quadratic map, which evens out cell sizes, from a face's -1..1 to its 2³⁰ leaves.
fn leaf_step(position: f64) -> i32 {
    let from_middle = 0.5 * (1.0 + 3.0 * position.abs()).sqrt();
    let share = if position >= 0.0 { from_middle } else { 1.0 - from_middle };
    ((share * f64::from(LEAVES)) as i32).clamp(0, LEAVES - 1)
}

/// An S2 id is the path, then a 1 bit that marks where it ends.
pub(super) fn id(cell: Cell) -> u64 {
    cell.path() << 1 | 1 << Grid::S2.bits_below(cell.resolution())
}

pub(super) fn parse(token: &str) -> Option<(u64, u8)> {
    if token.len() > 16 || !token.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    let id = CellID(u64::from_str_radix(token, 16).ok()? << (64 - 4 * token.len()));
    (id.0 != 0 && id.is_valid()).then(|| (id.0 >> 1, id.level() as u8))
}

pub(super) fn center(cell: Cell) -> Vector {
    let S2Vector { x, y, z } = CellID(id(cell)).raw_point();
    [x, y, z]
}

pub(super) fn corners(cell: Cell) -> Vec<Vector> {
    let corners = s2::cell::Cell::from(CellID(id(cell))).vertices();
    corners.map(|Point(S2Vector { x, y, z })| [x, y, z]).to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_path_is_taken_and_equals_the_plain_one() {
        let (mut rng, mut declined) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..500_000 {
            let point = LonLat::trusted(360.0 * rng.f64() - 180.0, 180.0 * rng.f64() - 90.0);
            declined += usize::from(sure_leaf(on_face(&near_vector(point))).is_none());
            assert_eq!(path(point), plain_path(point), "{point:?}");
        }
        assert!(declined < 2500, "{declined}");
    }

    #[test]
    fn they_are_equal_near_the_corners_of_cells_and_at_round_degrees() {
        let mut rng = fastrand::Rng::with_seed(2);
        let round = (-360..=360).flat_map(|lon| (-180..=180).map(move |lat| [lon, lat]));
        let mut points =
            Vec::from_iter(round.map(|halves| halves.map(|half| f64::from(half) / 2.0)));
        for _ in 0..50_000 {
            let cell = Cell::new(Grid::S2, rng.u64(..6 << 60), rng.u8(..=30));
            for (lon, lat) in corners(cell).into_iter().map(sphere::to_degrees) {
                points.push(
                    [lon, lat].map(|at| at + (rng.f64() - 0.5) * 10f64.powi(rng.i32(-16..-8))),
                );
            }
        }
        let points =
            Vec::from_iter(points.into_iter().filter_map(|[lon, lat]| LonLat::new(lon, lat).ok()));
        for (&point, position) in points.iter().zip(Grid::S2.positions(&points)) {
            assert_eq!([path(point), position], [plain_path(point); 2], "{point:?}");
        }
    }
}
