//! The planar polygons that cover the same ground as one polygon on the globe.

use std::collections::HashMap;
use std::f64::consts::PI;

use geo::coordinate_position::{CoordPos, coord_pos_relative_to_ring};
use geo::{Area, BoundingRect, Intersects};
use geo_types::{Coord, LineString, Polygon};

use super::Interior;
use super::arcs::{Vertex, is_same_place};
use super::border::Outline;

/// On the unit sphere.
const HEMISPHERE: f64 = 2.0 * PI;
/// Half a millimetre on the unit sphere. A ring that is thinner may have been turned over by rounding.
const THINNEST: f64 = 1e-10;

pub(super) type Ring = Vec<Vertex>;
/// A ring as it was traced.
pub(super) type Pieces = Vec<Vec<Vertex>>;

/// Each with its exterior ring first. Rings that cross stay so, for validation to find.
pub(super) fn assemble(mut rings: Vec<Pieces>, interior: Interior) -> Vec<Vec<Ring>> {
    let is_large = |ring: &Pieces| area_without_corner(ring).abs() > HEMISPHERE;
    let shell = area_without_corner(&rings[0]);
    let mut holds_corner = match interior {
        Interior::Smaller => shell.abs() > HEMISPHERE,
        Interior::Left => shell < -THINNEST * width(&rings[0]),
    };
    let is_whole =
        |ring: &Pieces| matches!(&ring[..], [only] if is_same_place(only[0], only[only.len() - 1]));
    if !holds_corner && rings.iter().all(is_whole) {
        return vec![rings.iter_mut().filter_map(Vec::pop).collect()];
    }
    // Only in a shell of over a hemisphere can a hole be the larger side of its ring.
    let is_vast = holds_corner != (shell.abs() > HEMISPHERE);
    for hole in &rings[1..] {
        holds_corner ^= match is_vast {
            true => area_without_corner(hole) > THINNEST * width(hole),
            false => is_large(hole),
        };
    }
    let mut outline = Outline::default();
    rings.iter().for_each(|ring| outline.add(ring));
    let polygons = nest(outline.rings(holds_corner));
    // Two rings round the axis may bound a belt that is on the smaller side of neither.
    let area = || polygons.iter().flatten().map(|ring| area_under(ring)).sum::<f64>();
    match interior == Interior::Smaller && rings.len() > 1 && area() > HEMISPHERE {
        true => nest(outline.rings(!holds_corner)),
        false => polygons,
    }
}

/// The area between a path and the south pole, which counts as negative where the path goes east.
fn area_under(path: &[Vertex]) -> f64 {
    let mut area = 0.0;
    for [from, to] in path.array_windows() {
        let step = (to[0] - from[0]).to_radians();
        let [a, b] = [from[1], to[1]].map(|lat| (lat.to_radians() / 2.0).tan());
        let over_equator = 2.0 * ((step / 2.0).tan() * (a + b)).atan2(1.0 + a * b);
        area -= step + over_equator;
    }
    area
}

/// The area of the side of a ring that lacks the map's north-east corner. It is positive if that is the left side.
fn area_without_corner(pieces: &Pieces) -> f64 {
    let mut area = 0.0;
    for (piece, next) in pieces.iter().zip(pieces.iter().cycle().skip(1)) {
        area += area_under(piece);
        let (end, start) = (piece[piece.len() - 1], next[0]);
        // The ring goes on along the top of the map. If that passes over the corner, the whole globe is counted once.
        if end[1] == 90.0 {
            let over_corner = f64::from(end[0] == 180.0) - f64::from(start[0] == 180.0);
            area -= 2.0 * (start[0] - end[0]).to_radians() + 2.0 * HEMISPHERE * over_corner;
        }
    }
    area
}

/// How far it goes east and west in all, in radians.
fn width(pieces: &Pieces) -> f64 {
    let edges = pieces.iter().flat_map(|piece| piece.array_windows());
    edges.map(|[from, to]| (to[0] - from[0]).abs()).sum::<f64>().to_radians()
}

/// A ring may not touch itself, as one does that was joined from a shell and a hole that touched.
fn split_at_repeats(ring: Ring, simple: &mut Vec<Ring>) {
    let key = |at: &Vertex| [at[0], at[1]].map(|degrees| (degrees + 0.0).to_bits());
    let (mut open, mut seen) = (Ring::new(), HashMap::new());
    for at in ring {
        let first = *seen.entry(key(&at)).or_insert(open.len());
        if first == open.len() {
            open.push(at);
            continue;
        }
        let between = open.split_off(first + 1);
        between.iter().for_each(|at| _ = seen.remove(&key(at)));
        simple.extend(
            (between.len() > 1).then(|| [&open[first..], &between, &open[first..]].concat()),
        );
    }
}

/// Gives each hole to the ring round it, and winds all as GeoJSON does.
fn nest(rings: Vec<Ring>) -> Vec<Vec<Ring>> {
    let mut simple = Vec::new();
    rings.into_iter().for_each(|ring| split_at_repeats(ring, &mut simple));
    let mut flat = Vec::from_iter(simple.into_iter().map(|ring| {
        let line = LineString(ring.iter().map(|at| Coord { x: at[0], y: at[1] }).collect());
        let polygon = Polygon::new(line, Vec::new());
        (polygon.signed_area(), polygon.into_inner().0, ring)
    }));
    flat.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
    let (mut polygons, mut shells) = (Vec::<Vec<Ring>>::new(), Vec::new());
    for (area, line, mut ring) in flat {
        let Some(extent) = line.bounding_rect() else { continue };
        let owner = shells.iter().position(|(shell, own): &(LineString, geo_types::Rect)| {
            let mut sides = line.coords().map(|&at| coord_pos_relative_to_ring(at, shell));
            own.intersects(&extent)
                && sides.find(|side| *side != CoordPos::OnBoundary) != Some(CoordPos::Outside)
        });
        if (area < 0.0) == owner.is_none() {
            ring.reverse();
        }
        match owner {
            Some(owner) => polygons[owner].push(ring),
            None => {
                polygons.push(vec![ring]);
                shells.push((line, extent));
            }
        }
    }
    polygons
}
