//! The rings of a polygon or MultiPolygon, flattened for the sweep.

use geo_types::{Coord, Polygon};

use crate::Rejection;
use crate::geometry::parts::rings;

pub(super) struct Ring {
    first: u32,
    last: u32,
    /// The ring that is this one's shell. A shell names itself.
    pub(super) shell: u32,
}

/// Vertices without repeats or the closing one. Edge `v` runs from vertex `v` to the next.
pub(super) struct Rings {
    pub(super) vertices: Vec<Coord>,
    pub(super) ring_of: Vec<u32>,
    pub(super) rings: Vec<Ring>,
}

impl Rings {
    pub(super) fn new(polygons: &[Polygon]) -> Result<Self, Rejection> {
        let total = polygons.iter().flat_map(rings).map(<[Coord]>::len).sum();
        let mut flat = Self {
            vertices: Vec::with_capacity(total),
            ring_of: Vec::with_capacity(total),
            rings: Vec::new(),
        };
        for polygon in polygons {
            let shell = flat.rings.len() as u32;
            for ring in rings(polygon).filter(|ring| !ring.is_empty()) {
                if polygon.exterior().0.is_empty() {
                    return Err(Rejection::invalid("hole lies outside shell", ring[0]));
                }
                flat.push(ring, shell)?;
            }
        }
        Ok(flat)
    }

    fn push(&mut self, ring: &[Coord], shell: u32) -> Result<(), Rejection> {
        let first = self.vertices.len();
        self.vertices.extend(ring.array_windows().filter(|[a, b]| a != b).map(|[a, _]| *a));
        let end = self.vertices.len();
        if end - first < 3 {
            let rule = "too few points, as a ring needs three distinct ones,";
            return Err(Rejection::invalid(rule, ring[0]));
        }
        self.ring_of.resize(end, self.rings.len() as u32);
        self.rings.push(Ring { first: first as u32, last: end as u32 - 1, shell });
        Ok(())
    }

    #[inline]
    pub(super) fn at(&self, vertex: u32) -> Coord {
        self.vertices[vertex as usize]
    }

    /// The vertices before and after this one on its ring.
    #[inline]
    pub(super) fn around(&self, vertex: u32) -> (u32, u32) {
        let ring = &self.rings[self.ring_of[vertex as usize] as usize];
        (
            if vertex == ring.first { ring.last } else { vertex - 1 },
            if vertex == ring.last { ring.first } else { vertex + 1 },
        )
    }
}
