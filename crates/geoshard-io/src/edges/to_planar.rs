//! Writing a geometry again with planar edges, part by part.

use geoshard_core::{LonLat, Rejection, RejectionKind};

use super::arcs::{Tracer, Vertex, is_same_place};
use super::polygons::{self, Pieces, Ring};
use super::{Edges, Interior};
use crate::wkb::writing::{write_count, write_numbers};
use crate::{GeometryType, Wkb};

const LINE: u8 = 2;
const POLYGON: u8 = 3;
const COLLECTION: u8 = 7;
/// A type's code and this make that of several of them.
const MULTI: u8 = 3;

/// What a geometry is with planar edges.
#[derive(Default)]
pub(super) struct Planar {
    /// Its WKB, unless the original will do.
    pub(super) changed: Option<Vec<u8>>,
    /// No edge lies further from its arc.
    pub(super) error_metres: f64,
    pub(super) has_rings: bool,
}

struct Writer {
    tracer: Tracer,
    interior: Interior,
    is_changed: bool,
    has_rings: bool,
    out: Vec<u8>,
}

/// The one path of a line, or the rings of a polygon.
type Part = Vec<Ring>;

impl Planar {
    pub(super) fn of(
        wkb: &Wkb<'_>,
        edges: Edges,
        tolerance_metres: f64,
    ) -> Result<Self, Rejection> {
        let Edges::Curved { surface, interior } = edges else { return Ok(Self::default()) };
        if wkb.geometry_type().is_points() {
            return Ok(Self::default());
        }
        let tracer = Tracer::new(surface, tolerance_metres);
        let mut writer =
            Writer { tracer, interior, is_changed: false, has_rings: false, out: Vec::new() };
        writer.geometry(wkb)?;
        Ok(Self {
            changed: writer.is_changed.then_some(writer.out),
            error_metres: writer.tracer.error_metres,
            has_rings: writer.has_rings,
        })
    }
}

impl Writer {
    fn geometry(&mut self, wkb: &Wkb<'_>) -> Result<(), Rejection> {
        let kind = wkb.geometry_type();
        let members = wkb.members().unwrap_or(std::slice::from_ref(wkb));
        if kind.is_points() {
            return wkb.write_changed(&mut |_| Ok(Vec::new()), &mut self.out);
        } else if kind.code() == COLLECTION {
            kind.open(members.len(), &mut self.out);
            return members.iter().try_for_each(|member| self.geometry(member));
        }
        let mut parts = Vec::new();
        for member in members {
            let kind = member.geometry_type();
            parts.extend(self.parts(member)?.into_iter().map(|part| (kind, part)));
        }
        if wkb.members().is_some() {
            kind.open(parts.len(), &mut self.out);
        } else if parts.len() > 1 {
            kind.with_code(kind.code() + MULTI).open(parts.len(), &mut self.out);
        }
        parts.iter().for_each(|(kind, part)| self.write(*kind, part));
        Ok(())
    }

    /// What a line or a polygon becomes. One with a fault of its own stays as it is.
    fn parts(&mut self, wkb: &Wkb<'_>) -> Result<Vec<Part>, Rejection> {
        let original = wkb.vertices();
        let is_on_earth = original.iter().flatten().all(|at| LonLat::new(at[0], at[1]).is_ok());
        let is_line = wkb.geometry_type().code() == LINE;
        let is_ring = |ring: &Ring| {
            ring.len() >= 4 && is_same_place(on_map(ring[0]), on_map(ring[ring.len() - 1]))
        };
        let has_length = |path: &Ring| path.iter().any(|&at| !is_same_place(at, path[0]));
        let is_sound = |path: &Ring| has_length(path) && (is_line || is_ring(path));
        if !is_on_earth || original.is_empty() || !original.iter().all(is_sound) {
            return Ok(vec![original]);
        }
        let paths = Vec::from_iter(
            original.iter().map(|path| Ring::from_iter(path.iter().copied().map(on_map))),
        );
        let traced = paths.iter().map(|path| self.tracer.trace(path));
        let traced = traced.collect::<Result<Vec<Pieces>, _>>()?;
        self.has_rings |= !is_line;
        let parts = match is_line {
            true => {
                traced.into_iter().flatten().filter(has_length).map(|line| vec![line]).collect()
            }
            false => polygons::assemble(traced, self.interior),
        };
        let is_same = |(a, b): (&Ring, &Ring)| {
            a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| is_same_place(a, b))
        };
        match &parts[..] {
            [] => {
                let reason = "invalid geometry: with spherical edges it has no extent, since each pole is one point, and -180 and 180 are one meridian";
                Err(Rejection::new(RejectionKind::Invalid, reason))
            }
            [only] if only.len() == paths.len() && only.iter().zip(&paths).all(is_same) => {
                Ok(vec![original])
            }
            _ => {
                self.is_changed = true;
                Ok(parts)
            }
        }
    }

    fn write(&mut self, kind: GeometryType, part: &Part) {
        kind.open(if kind.code() == POLYGON { part.len() } else { part[0].len() }, &mut self.out);
        for path in part {
            if kind.code() == POLYGON {
                write_count(path.len(), &mut self.out);
            }
            let numbers = path.iter().flat_map(|at| &at[..kind.dimensions()]);
            write_numbers(numbers.copied(), &mut self.out);
        }
    }
}

/// Without the noise past 180 and 90 that validation lets through.
fn on_map([lon, lat, height, measure]: Vertex) -> Vertex {
    [lon.clamp(-180.0, 180.0), lat.clamp(-90.0, 90.0), height, measure]
}
