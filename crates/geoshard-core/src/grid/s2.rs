use s2::cellid::CellID;
use s2::point::Point;
use s2::r3::vector::Vector as S2Vector;

use super::{Cell, Grid};
use crate::LonLat;
use crate::sphere::{self, Vector};

/// The `s2` crate gives a point that lies exactly between two faces, as at 45° east, to the first.
/// The C++ and Python libraries give it to the last, so the face is chosen here.
pub(super) fn path(point: LonLat) -> u64 {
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
    const LEAVES: i32 = 1 << 30;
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
