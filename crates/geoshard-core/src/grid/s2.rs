use s2::cellid::CellID;
use s2::point::Point;
use s2::r3::vector::Vector as S2Vector;

use super::{Cell, Grid};
use crate::LonLat;
use crate::sphere::{self, Vector};

pub(super) fn path(point: LonLat) -> u64 {
    let [x, y, z] = sphere::from_degrees(point.lon(), point.lat());
    CellID::from(Point(S2Vector { x, y, z })).0 >> 1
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
