//! The partitions that a shape overlaps.
//!
//! The shape's box is halved until each part is outside the shape, has no partition that is not found
//! yet, or lies in one partition.

use std::convert::Infallible;
use std::slice;

use geo_types::{Coord, Line, Rect};

use super::outline::NOISE;
use super::owners::Found;
use super::{Borders, PieceRef, Probe};
use crate::cover::touches_box;
use crate::geometry::interior::Interior;
use crate::geometry::parts::{Part, bounds_of, for_each_part};
use crate::{Geometry, LonLat, Window};

/// A box this small, as a share of the whole, counts for all the partitions that it meets.
const SMALLEST_SHARE: f64 = 1.0 / 65_536.0;

impl Borders {
    /// The partitions that can hold an anchor in a geometry, in order. None is ever missed. One that a line
    /// or a polygon misses by a 10,000th of its length or less may be among them.
    pub fn partitions_for(&self, geometry: &Geometry) -> Vec<u32> {
        let mut found = Found::up_to(self.plan.partitions());
        let Ok(()) = for_each_part::<Infallible>(geometry.shape(), &mut |part| {
            match part {
                Part::Point(at) => found.add(&self.owners_at(LonLat::trusted(at.x, at.y))),
                Part::Line(_) => self.add_part(part, &mut found),
                Part::Polygons(polygons) => polygons.iter().for_each(|one| {
                    self.add_part(Part::Polygons(slice::from_ref(one)), &mut found)
                }),
            }
            Ok(())
        });
        found.partitions
    }

    /// As [`partitions_for`](Self::partitions_for), of a window.
    pub fn partitions_in(&self, window: Window) -> Vec<u32> {
        let mut found = Found::up_to(self.plan.partitions());
        for [west, south, east, north] in window.boxes() {
            let rect = Rect::new((west.max(-180.0), south), (east.min(180.0), north));
            self.search(rect, &[], &|_| true, &mut found);
        }
        found.partitions
    }

    fn add_part(&self, part: Part<'_>, found: &mut Found) {
        let Some(rect) = bounds_of(part.paths().flatten().copied()) else { return };
        let steps = part.paths().flat_map(|path| path.array_windows());
        let edges = Vec::from_iter(steps.map(|[from, to]| Line::new(*from, *to)));
        let interior = matches!(part, Part::Polygons(_)).then(|| Interior::new(&edges));
        let is_inside = |point| interior.as_ref().is_some_and(|own| own.covers(point));
        self.search(rect, &edges, &is_inside, found);
    }

    fn search(
        &self,
        rect: Rect,
        edges: &[Line],
        is_inside: &dyn Fn(Coord) -> bool,
        found: &mut Found,
    ) {
        let smallest = (Probe::of_box(rect).radius * SMALLEST_SHARE).max(10.0 * NOISE);
        Search { borders: self, is_inside, smallest, found }.visit(rect, edges, &self.roots());
    }
}

struct Search<'a> {
    borders: &'a Borders,
    is_inside: &'a dyn Fn(Coord) -> bool,
    /// In radians.
    smallest: f64,
    found: &'a mut Found,
}

impl Search<'_> {
    fn visit(&mut self, rect: Rect, edges: &[Line], pieces: &[PieceRef]) {
        let edges = Vec::from_iter(edges.iter().copied().filter(|edge| touches_box(*edge, &rect)));
        if edges.is_empty() && !(self.is_inside)(rect.center()) {
            return;
        }
        let noise = Coord { x: NOISE.to_degrees(), y: NOISE.to_degrees() };
        let probe = Probe::of_box(Rect::new(rect.min() - noise, rect.max() + noise));
        let near = self.borders.narrow(pieces, &probe);
        if let Some(owners) = PieceRef::sole_owners(&near) {
            return self.found.add(owners);
        }
        if probe.radius <= self.smallest {
            for piece in &near {
                self.borders.collect(slice::from_ref(piece), &probe, probe.radius, self.found);
            }
            return;
        }
        for half in if Probe::is_wide(rect) { rect.split_x() } else { rect.split_y() } {
            if !near.iter().all(|piece| self.found.has_all(&piece.owners)) {
                self.visit(half, &edges, &near);
            }
        }
    }
}
