//! One way to walk every type of geometry.

use std::convert::Infallible;
use std::slice;

use geo_types::{Coord, Geometry as Shape, LineString, Polygon, Rect};

/// A piece of a geometry that is valid or invalid by itself.
#[derive(Clone, Copy)]
pub(crate) enum Part<'a> {
    Point(&'a Coord),
    Line(&'a [Coord]),
    /// One polygon, or all of a MultiPolygon, whose members must not overlap.
    Polygons(&'a [Polygon]),
}

impl<'a> Part<'a> {
    /// Each run of joined coordinates.
    pub(crate) fn paths(self) -> impl Iterator<Item = &'a [Coord]> {
        let (single, polygons) = match self {
            Self::Point(point) => (Some(slice::from_ref(point)), &[][..]),
            Self::Line(line) => (Some(line), &[][..]),
            Self::Polygons(polygons) => (None, polygons),
        };
        single.into_iter().chain(polygons.iter().flat_map(rings))
    }
}

/// The shell, then the holes.
pub(crate) fn rings(polygon: &Polygon) -> impl Iterator<Item = &[Coord]> {
    std::iter::once(polygon.exterior()).chain(polygon.interiors()).map(|ring| &ring.0[..])
}

pub(crate) fn for_each_part<'a, E>(
    shape: &'a Shape,
    visit: &mut impl FnMut(Part<'a>) -> Result<(), E>,
) -> Result<(), E> {
    match shape {
        Shape::Point(point) => visit(Part::Point(&point.0)),
        Shape::MultiPoint(points) => points.iter().try_for_each(|p| visit(Part::Point(&p.0))),
        Shape::LineString(line) => visit(Part::Line(&line.0)),
        Shape::MultiLineString(lines) => lines.iter().try_for_each(|l| visit(Part::Line(&l.0))),
        Shape::Polygon(polygon) => visit(Part::Polygons(slice::from_ref(polygon))),
        Shape::MultiPolygon(polygons) => visit(Part::Polygons(&polygons.0)),
        Shape::GeometryCollection(members) => {
            members.iter().try_for_each(|member| for_each_part(member, visit))
        }
        Shape::Line(_) | Shape::Rect(_) | Shape::Triangle(_) => {
            unreachable!("`with_plain_types` replaces these")
        }
    }
}

/// Replaces the types that only `geo_types` has with their OGC equals.
pub(crate) fn with_plain_types(shape: Shape) -> Shape {
    match shape {
        Shape::Line(line) => Shape::LineString(line.into()),
        Shape::Rect(rect) => Shape::Polygon(rect.to_polygon()),
        Shape::Triangle(triangle) => Shape::Polygon(triangle.to_polygon()),
        Shape::GeometryCollection(members) => {
            Shape::GeometryCollection(members.into_iter().map(with_plain_types).collect())
        }
        plain => plain,
    }
}

/// The box round every coordinate, or `None` where there is none.
pub(crate) fn bounds(shape: &Shape) -> Option<Rect> {
    let mut all: Option<Rect> = None;
    let Ok(()) = for_each_part::<Infallible>(shape, &mut |part| {
        let corners = all.into_iter().flat_map(|all| [all.min(), all.max()]);
        all = bounds_of(corners.chain(part.paths().flatten().copied()));
        Ok(())
    });
    all
}

/// The box of each member of a multi-geometry or a collection.
pub(crate) fn member_bounds(shape: &Shape) -> Vec<Option<Rect>> {
    let of_line = |line: &LineString| bounds_of(line.0.iter().copied());
    match shape {
        Shape::MultiPoint(points) => points.iter().map(|point| bounds_of([point.0])).collect(),
        Shape::MultiLineString(lines) => lines.iter().map(of_line).collect(),
        Shape::MultiPolygon(polygons) => polygons.iter().map(|p| of_line(p.exterior())).collect(),
        Shape::GeometryCollection(members) => members.iter().map(bounds).collect(),
        single => vec![bounds(single)],
    }
}

pub(crate) fn bounds_of(coords: impl IntoIterator<Item = Coord>) -> Option<Rect> {
    let mut low = Coord { x: f64::INFINITY, y: f64::INFINITY };
    let mut high = -low;
    coords.into_iter().for_each(|coord| {
        low = Coord { x: low.x.min(coord.x), y: low.y.min(coord.y) };
        high = Coord { x: high.x.max(coord.x), y: high.y.max(coord.y) };
    });
    (low.x <= high.x).then(|| Rect::new(low, high))
}

pub(crate) fn sides(bounds: Rect) -> [f64; 4] {
    [bounds.min().x, bounds.min().y, bounds.max().x, bounds.max().y]
}
