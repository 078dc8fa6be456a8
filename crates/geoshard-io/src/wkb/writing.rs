//! Writing WKB: piece by piece, from a shape, or again with its points moved.

use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray};
use geo_types::{Coord, Geometry as Shape, LineString, Polygon};
use geoshard_core::limits::MAX_DEPTH;

use super::{Body, GeometryType, Path, Wkb};

impl GeometryType {
    /// `code` is WKB's, from 1 for a point to 7 for a collection.
    pub(crate) fn new(code: u8, z: bool, m: bool) -> Self {
        Self { code, z, m }
    }

    /// The header, and the count of what follows unless it is a point.
    pub(crate) fn open(self, count: usize, out: &mut Vec<u8>) {
        self.write_header(out);
        if self.code != 1 {
            write_count(count, out);
        }
    }
}

pub(crate) fn write_count(count: usize, out: &mut Vec<u8>) {
    out.extend((count as u32).to_le_bytes());
}

pub(crate) fn write_numbers(numbers: impl IntoIterator<Item = f64>, out: &mut Vec<u8>) {
    numbers.into_iter().for_each(|number| out.extend(number.to_le_bytes()));
}

/// `height` gives each point a third number.
pub(crate) fn write_shape(shape: &Shape, height: Option<&dyn Fn(Coord) -> f64>, out: &mut Vec<u8>) {
    let open = |code, count, out: &mut Vec<u8>| {
        GeometryType::new(code, height.is_some(), false).open(count, out)
    };
    let point = |at: &Coord, out: &mut Vec<u8>| {
        write_numbers([at.x, at.y].into_iter().chain(height.map(|of| of(*at))), out)
    };
    let line = |line: &LineString, out: &mut Vec<u8>| {
        open(2, line.0.len(), out);
        line.coords().for_each(|at| point(at, out));
    };
    let polygon = |polygon: &Polygon, out: &mut Vec<u8>| {
        open(3, 1 + polygon.interiors().len(), out);
        for ring in [polygon.exterior()].into_iter().chain(polygon.interiors()) {
            write_count(ring.0.len(), out);
            ring.coords().for_each(|at| point(at, out));
        }
    };
    match shape {
        Shape::Point(one) => {
            open(1, 1, out);
            point(&one.0, out);
        }
        Shape::LineString(one) => line(one, out),
        Shape::Polygon(one) => polygon(one, out),
        Shape::MultiPoint(all) => {
            open(4, all.len(), out);
            all.iter().for_each(|one| write_shape(&Shape::Point(*one), height, out));
        }
        Shape::MultiLineString(all) => {
            open(5, all.0.len(), out);
            all.iter().for_each(|one| line(one, out));
        }
        Shape::MultiPolygon(all) => {
            open(6, all.0.len(), out);
            all.iter().for_each(|one| polygon(one, out));
        }
        Shape::GeometryCollection(all) => {
            open(7, all.len(), out);
            all.iter().for_each(|one| write_shape(one, height, out));
        }
        Shape::Line(one) => line(&(*one).into(), out),
        Shape::Rect(one) => polygon(&one.to_polygon(), out),
        Shape::Triangle(one) => polygon(&one.to_polygon(), out),
    }
}

/// The SRID in the header of PostGIS's form.
pub(crate) fn srid(bytes: &[u8]) -> Option<u32> {
    let (&order, words) = bytes.split_first()?;
    let word = |at: usize| {
        let word = *words.get(at..)?.first_chunk()?;
        Some(if order == 0 { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) })
    };
    word(4).filter(|&srid| srid != 0 && word(0).is_some_and(|kind| kind >> 29 & 1 == 1))
}

/// A column of WKB in ISO's little-endian form. What is no WKB stays as it is, and so does what names another
/// CRS than WGS 84, which that form cannot say.
pub(crate) fn as_iso(column: ArrayRef) -> ArrayRef {
    let geometries = column.as_binary::<i32>();
    if geometries.iter().flatten().all(is_iso) {
        return column;
    }
    let rewritten = |bytes: &[u8]| {
        let wkb = Wkb::parse(bytes).filter(|_| srid(bytes).is_none_or(|srid| srid == 4326))?;
        let mut out = Vec::with_capacity(bytes.len());
        let Ok(()) = wkb.write_changed(&mut |_| Ok::<_, Infallible>(Vec::new()), &mut out);
        Some(out)
    };
    let iso = |bytes| rewritten(bytes).map_or(Cow::Borrowed(bytes), Cow::Owned);
    Arc::new(BinaryArray::from_iter(geometries.iter().map(|bytes| bytes.map(iso))))
}

/// Each member of a collection has a byte order and flags of its own.
#[inline]
fn is_iso(bytes: &[u8]) -> bool {
    matches!(bytes, [1, 1..=3, 0, 0, 0, ..]) || after_iso(bytes, 0).is_some()
}

/// The bytes after the geometry that these start with, if all its headers are ISO's.
fn after_iso(bytes: &[u8], depth: usize) -> Option<&[u8]> {
    let count = |bytes: &[u8]| Some(u32::from_le_bytes(*bytes.first_chunk()?) as usize);
    let word = count(bytes.strip_prefix(&[1])?).filter(|_| depth <= MAX_DEPTH)?;
    let point_bytes = 8 * [2, 3, 3, 4].get(word / 1000)?;
    let body = &bytes[5..];
    let after_path = |path| {
        let path: &[u8] = path;
        path.get(4..)?.get(count(path)?.checked_mul(point_bytes)?..)
    };
    match word % 1000 {
        1 => body.get(point_bytes..),
        2 => after_path(body),
        3 => (0..count(body)?).try_fold(&body[4..], |rest, _| after_path(rest)),
        4..=7 => (0..count(body)?).try_fold(&body[4..], |rest, _| after_iso(rest, depth + 1)),
        _ => None,
    }
}

impl Wkb<'_> {
    /// Appends it in ISO's form. `change` moves each path's points, and gives the indices of those that
    /// are to have a new one before them, in the middle of their edge.
    pub(crate) fn write_changed<E>(
        &self,
        change: &mut impl FnMut(&mut [Coord]) -> Result<Vec<usize>, E>,
        out: &mut Vec<u8>,
    ) -> Result<(), E> {
        let mut write = |path: &Path<'_>, out: &mut Vec<u8>| {
            let mut points = Vec::from_iter(path.coords());
            let halved = change(&mut points)?;
            if self.kind.code != 1 {
                write_count(points.len() + halved.len(), out);
            }
            let numbers = |index: usize| {
                let rest = &path.ordinates[index * path.dimensions..][2..path.dimensions];
                [points[index].x, points[index].y]
                    .into_iter()
                    .chain(rest.iter().map(|&ordinate| path.decode(ordinate)))
            };
            for index in 0..points.len() {
                if halved.binary_search(&index).is_ok() {
                    write_numbers(
                        numbers(index - 1).zip(numbers(index)).map(|(a, b)| a.midpoint(b)),
                        out,
                    );
                }
                write_numbers(numbers(index), out);
            }
            Ok(())
        };
        match &self.body {
            Body::Path(path) => {
                self.kind.write_header(out);
                write(path, out)
            }
            Body::Rings(rings) => {
                self.kind.open(rings.len(), out);
                rings.iter().try_for_each(|ring| write(ring, out))
            }
            Body::Members(members) => {
                self.kind.open(members.len(), out);
                members.iter().try_for_each(|member| member.write_changed(change, out))
            }
        }
    }

    /// Each point that has a height, with it.
    pub(crate) fn add_heights(&self, all: &mut Vec<(Coord, f64)>) {
        if let Body::Members(members) = &self.body {
            members.iter().for_each(|member| member.add_heights(all));
        }
        for path in self.paths().iter().filter(|_| self.kind.z) {
            let heights = path.ordinates.chunks(path.dimensions).map(|at| path.decode(at[2]));
            all.extend(path.coords().zip(heights).filter(|(_, height)| height.is_finite()));
        }
    }
}
