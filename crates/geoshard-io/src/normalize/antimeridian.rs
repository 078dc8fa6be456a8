//! Cutting shapes that cross the antimeridian, whether they jump from 179 to -179 or run on to 181.

use geo::{CoordsIter, MakeValid, MapCoords};
use geo_types::{Coord, Geometry as Shape, LineString, MultiLineString, MultiPolygon, Polygon};
use geoshard_core::{Geometry, Rejection};

use super::repair::{merged, simplest};

/// A vertex, and how many turns to the east it lies once its path runs on without a jump. Kept apart,
/// so that a longitude that is not moved keeps every digit.
type Wound = (Coord, i32);

fn x_in((at, turns): Wound, window: i32) -> f64 {
    at.x + 360.0 * f64::from(turns - window)
}

/// An edge from -180 to 180 that runs on along the sides of the map is its whole width, and no jump.
fn wind(path: &LineString) -> Vec<Wound> {
    let (points, mut turns) = (&path.0, 0);
    let is_on_side = |index: isize| {
        let around = (points.len() as isize - 1).max(1);
        let index = if path.is_closed() { index.rem_euclid(around) } else { index };
        points.get(index as usize).is_none_or(|at| at.x.abs() == 180.0)
    };
    let wound = points.iter().enumerate().map(|(index, &at)| {
        let step = at.x - points[index.saturating_sub(1)].x;
        if step.abs() > 180.0 && !(-2..2).all(|near| is_on_side(index as isize + near)) {
            turns -= step.signum() as i32;
        }
        (at, turns)
    });
    wound.collect()
}

fn is_polar(ring: &LineString) -> bool {
    wind(ring).last().is_some_and(|(_, turns)| *turns != 0)
}

/// A ring that goes round the Earth is closed through the nearer pole. A hole is put beside its shell.
fn wind_rings(polygon: &Polygon) -> Vec<Vec<Wound>> {
    let mut rings =
        Vec::from_iter([polygon.exterior()].into_iter().chain(polygon.interiors()).map(wind));
    for ring in &mut rings {
        if let [first, .., last] = ring[..]
            && first.1 != last.1
        {
            let pole = 90f64.copysign(ring.iter().map(|(at, _)| at.y).sum());
            ring.extend([
                (Coord { y: pole, ..last.0 }, last.1),
                (Coord { y: pole, ..first.0 }, first.1),
                first,
            ]);
        }
    }
    let west = rings[0].iter().map(|&at| x_in(at, 0)).fold(f64::INFINITY, f64::min);
    for hole in &mut rings[1..] {
        let turns = hole.first().map_or(0.0, |&at| ((x_in(at, 0) - west) / 360.0).floor()) as i32;
        hole.iter_mut().for_each(|(_, own)| *own -= turns.clamp(-4, 4));
    }
    rings
}

fn windows(path: &[Wound]) -> std::ops::RangeInclusive<i32> {
    let all = || path.iter().map(|&at| ((x_in(at, 0) + 180.0) / 360.0).floor() as i32);
    all().min().unwrap_or(0) - 1..=all().max().unwrap_or(0)
}

fn seen_from(path: &[Wound], window: i32) -> Vec<Coord> {
    path.iter().map(|&at| Coord { x: x_in(at, window), ..at.0 }).collect()
}

fn polygon_of(mut rings: impl Iterator<Item = Vec<Coord>>) -> Polygon {
    Polygon::new(rings.next().unwrap_or_default().into(), rings.map(LineString).collect())
}

/// The shape with no jumps, if it has any or runs past the antimeridian. One that winds on for more
/// than two turns is more likely in another CRS.
pub(super) fn unwrap(shape: &Shape) -> Option<Shape> {
    let unwrapped = without_jumps(shape);
    let is_near = shape.coords_iter().all(|at| at.x.abs() <= 360.0)
        && unwrapped.coords_iter().all(|at| at.x.abs() <= 720.0 && at.y.abs() <= 90.0);
    let crosses = unwrapped != *shape || shape.coords_iter().any(|at| at.x.abs() > 180.0);
    (is_near && crosses).then_some(unwrapped)
}

fn without_jumps(shape: &Shape) -> Shape {
    let line = |line: &LineString| LineString(seen_from(&wind(line), 0));
    let polygon =
        |polygon: &Polygon| polygon_of(wind_rings(polygon).iter().map(|ring| seen_from(ring, 0)));
    match shape {
        Shape::LineString(one) => line(one).into(),
        // Rings round one pole share its edge once they are closed, so each stands alone.
        Shape::Polygon(one) if one.interiors().iter().any(is_polar) => {
            let rings = [one.exterior()].into_iter().chain(one.interiors());
            Shape::GeometryCollection(
                rings.map(|ring| polygon(&Polygon::new(ring.clone(), Vec::new()))).collect(),
            )
        }
        Shape::Polygon(one) => polygon(one).into(),
        Shape::MultiLineString(all) => Shape::MultiLineString(all.iter().map(line).collect()),
        Shape::MultiPolygon(all) => Shape::MultiPolygon(all.iter().map(polygon).collect()),
        Shape::GeometryCollection(all) => {
            Shape::GeometryCollection(all.iter().map(without_jumps).collect())
        }
        other => other.clone(),
    }
}

/// Validation's verdict on a shape that runs past 180. Quartering is exact, and brings it in range.
pub(super) fn check(unwrapped: &Shape) -> Result<(), Rejection> {
    let verdict = Geometry::try_from(unwrapped.map_coords(|at| Coord { x: at.x / 4.0, ..at }));
    verdict.map(drop).map_err(|fault| {
        let reason = fault.to_string();
        Rejection::new(
            fault.kind(),
            reason.split(" at (").next().unwrap_or_default().trim_end_matches(','),
        )
    })
}

pub(super) fn cut(shape: &Shape) -> Option<Shape> {
    let polygons = |all: &[Polygon]| {
        let pieces = all.iter().map(cut_polygon).collect::<Option<Vec<_>>>()?;
        merged(&Vec::from_iter(pieces.into_iter().flatten()))
    };
    let lines = |all: &[LineString]| MultiLineString(all.iter().flat_map(cut_line).collect());
    Some(match shape {
        Shape::LineString(one) => match lines(std::slice::from_ref(one)) {
            mut all if all.0.len() == 1 => all.0.remove(0).into(),
            all => all.into(),
        },
        Shape::Polygon(one) => simplest(polygons(std::slice::from_ref(one))?),
        Shape::MultiLineString(all) => lines(&all.0).into(),
        Shape::MultiPolygon(all) => polygons(&all.0)?.into(),
        Shape::GeometryCollection(all) => {
            Shape::GeometryCollection(all.iter().map(cut).collect::<Option<_>>()?)
        }
        points => points.map_coords(|at| Coord {
            x: if at.x.abs() > 180.0 { at.x - 360f64.copysign(at.x) } else { at.x },
            ..at
        }),
    })
}

/// Where an edge meets a side of the map.
fn meeting(from: Coord, to: Coord, side: f64) -> Coord {
    let [a, b] = if from.x < to.x { [from, to] } else { [to, from] };
    let y = if b.x == side { b.y } else { a.y + (b.y - a.y) * (side - a.x) / (b.x - a.x) };
    // Both sides of the cut must get the same latitude, though their longitudes round differently.
    Coord { x: side, y: if a.x == side || b.x == side { y } else { (y * 1e9).round() / 1e9 } }
}

fn cut_line(line: &LineString) -> Vec<LineString> {
    let (path, mut pieces) = (wind(line), Vec::<(i32, Vec<Coord>)>::new());
    for edge in path.windows(2) {
        let mut crossed = Vec::from_iter(windows(edge));
        if x_in(edge[1], 0) < x_in(edge[0], 0) {
            crossed.reverse();
        }
        for window in crossed {
            let [from, to] = [edge[0], edge[1]].map(|at| Coord { x: x_in(at, window), ..at.0 });
            let is_outside = from.x.min(to.x) > 180.0 || from.x.max(to.x) < -180.0;
            let [start, end] = [from, to].map(|at| {
                if at.x.abs() > 180.0 { meeting(from, to, 180f64.copysign(at.x)) } else { at }
            });
            // An edge along the antimeridian lies in two windows.
            let is_twin = from.x == to.x && from.x.abs() == 180.0 && window != edge[0].1;
            match pieces.last_mut() {
                _ if is_outside || start == end || is_twin => {}
                Some((own, piece)) if *own == window && piece.last() == Some(&start) => {
                    piece.push(end)
                }
                _ => pieces.push((window, vec![start, end])),
            }
        }
    }
    pieces.into_iter().map(|(_, piece)| LineString(piece)).collect()
}

/// Sutherland and Hodgman's clipping. It leaves edges doubled along the cut, which the odd-even rule cancels.
fn cut_polygon(polygon: &Polygon) -> Option<MultiPolygon> {
    let rings = wind_rings(polygon);
    let clip = |ring: Vec<Coord>, side: f64| {
        let is_inside = |at: Coord| at.x * side.signum() <= 180.0;
        let mut kept = Vec::from_iter(ring.windows(2).flat_map(|edge| {
            let crossing =
                (is_inside(edge[0]) != is_inside(edge[1])).then(|| meeting(edge[0], edge[1], side));
            is_inside(edge[0]).then_some(edge[0]).into_iter().chain(crossing)
        }));
        kept.extend(kept.first().copied());
        kept
    };
    let clipped = rings.iter().flat_map(|ring| {
        windows(ring).map(|window| clip(clip(seen_from(ring, window), 180.0), -180.0))
    });
    let with_area = clipped.filter(|ring| ring.iter().any(|at| at.x != ring[0].x));
    MultiPolygon::from_iter(with_area.map(|ring| Polygon::new(ring.into(), Vec::new())))
        .make_valid()
        .ok()
}
