//! The icosahedron's 20 faces. Their tables are measured from h3o, so they cannot disagree with it.

use std::sync::OnceLock;

use h3o::{LatLng, Resolution};

use super::{digits, plain_path, vector};
use crate::LonLat;
use crate::sphere::{self, Vector, add_scaled, cross, dot, normalized, scaled};

pub(super) struct Face {
    pub(super) center: Vector,
    /// Dot products with these, over that with `center`, give `i` and `j` at resolution 0.
    pub(super) axes: [Vector; 2],
    /// For each base position and leading digit. Filled on first use.
    bases: OnceLock<Bases>,
}

type Bases = [[Option<Base>; 8]; 25];

/// A base cell, and the turn from the face's axes to its own.
///
/// Under a pentagon the turn depends on the leading digit, and on nothing finer.
#[derive(Clone, Copy)]
struct Base {
    cell: u8,
    thirds: u8,
    half: bool,
}

/// The pentagons' centres are the icosahedron's corners, and a face is three that are neighbours.
pub(super) fn all() -> Vec<Face> {
    let corners: Vec<Vector> =
        Resolution::Zero.pentagons().map(|pentagon| vector(LatLng::from(pentagon))).collect();
    let near = |a: usize, b: usize| dot(corners[a], corners[b]) > 0.0;
    let mut faces = Vec::new();
    for a in 0..corners.len() {
        for b in (0..a).filter(|&b| near(a, b)) {
            for c in (0..b).filter(|&c| near(a, c) && near(b, c)) {
                faces.push(Face::new(corners[a], corners[b], corners[c]));
            }
        }
    }
    faces
}

impl Face {
    fn new(a: Vector, b: Vector, c: Vector) -> Self {
        let center = normalized(add_scaled(add_scaled(a, 1.0, b), 1.0, c));
        // On the tangent plane, a corner lies two base cells from the centre.
        let to_corner = add_scaled(scaled(1.0 / dot(a, center), a), -1.0, center);
        let x = scaled(2.0 / dot(to_corner, to_corner), to_corner);
        let y = scaled(1.0 / 3f64.sqrt(), cross(center, x));
        Self { center, axes: [add_scaled(x, 1.0, y), scaled(2.0, y)], bases: OnceLock::new() }
    }

    /// The path of the cell at a lattice position, or `None` if no probe reached its kind.
    #[inline(always)]
    pub(super) fn path(&self, i: i32, j: i32, resolution: u8) -> Option<u64> {
        let (position, digits) = digits::climb(i, j, resolution);
        let bases = self.bases.get_or_init(|| self.probe());
        let base = bases.get(slot(position))?[digits::leading(digits) & 7]?;
        Some(u64::from(base.cell) << 45 | digits::turn(digits, base.thirds, base.half))
    }

    /// Asks h3o for the centres of this face's cells at resolution 4, one of each kind.
    #[cold]
    fn probe(&self) -> Bases {
        const RESOLUTION: u8 = 4;
        const SCALE: i32 = 49;
        // The inverse of the projection: the plane's own steps for i and j.
        let [i_axis, j_axis] = self.axes;
        let area = dot(self.center, cross(i_axis, j_axis)) * f64::from(SCALE);
        let i_step = scaled(1.0 / area, cross(j_axis, self.center));
        let j_step = scaled(1.0 / area, cross(self.center, i_axis));

        let mut bases: Bases = [[None; 8]; 25];
        let span = || -2 * SCALE..=2 * SCALE;
        for (i, j) in span().flat_map(|i| span().map(move |j| (i, j))) {
            let (along, across) = (f64::from(i), f64::from(j));
            if edge_reach(along, across) >= f64::from(2 * SCALE) {
                continue;
            }
            let (position, digits) = digits::climb(i, j, RESOLUTION);
            let base = &mut bases[slot(position)][digits::leading(digits)];
            if base.is_none() {
                let point = add_scaled(add_scaled(self.center, along, i_step), across, j_step);
                let (lon, lat) = sphere::to_degrees(point);
                let path = plain_path(LonLat::trusted(lon, lat), RESOLUTION);
                let cell = (path >> 45) as u8;
                *base = (0..6).map(|turn| Base { cell, thirds: turn % 3, half: turn >= 3 }).find(
                    |base| {
                        u64::from(cell) << 45 | digits::turn(digits, base.thirds, base.half) == path
                    },
                );
            }
        }
        // No probe lands on the centre of a base cell that lies on an edge. Its digits are all 0,
        // so any turn will do.
        for kinds in &mut bases {
            kinds[0] = kinds.iter().find_map(|base| *base);
        }
        bases
    }
}

/// How far a position is towards the nearest edge: 0 at the centre, 2 base cells on the edge.
#[inline(always)]
pub(super) fn edge_reach(i: f64, j: f64) -> f64 {
    let larger = |a: f64, b: f64| if a > b { a } else { b };
    larger(i + j, larger(j - 2.0 * i, i - 2.0 * j))
}

#[inline(always)]
fn slot((i, j): (i32, i32)) -> usize {
    ((i + 2) * 5 + j + 2) as usize
}
