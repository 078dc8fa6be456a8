//! One west-to-east sweep that finds crossings, touches and the nesting of rings.
//!
//! The edges that the sweep line meets are kept in order from south to north. Two edges must
//! become neighbours in that order before they can cross, so only neighbours are tested. The edge
//! just south of a ring's first vertex tells which ring holds it. All predicates are exact.

use geo_types::Coord;

use super::junction::{Junctions, Pass, by_angle};
use super::order::{Gap, Order};
use super::rings::Rings;
use super::sorting::{Vertex, in_sweep_order};
use super::{opposite, precedes, side};
use crate::Rejection;

#[derive(Clone, Copy)]
struct Edge {
    west: Coord,
    east: Coord,
    ring: u32,
    /// Whether the ring runs along it from `west` to `east`.
    forward: bool,
}

impl Edge {
    /// Positive where `point`, which is on the sweep line, is north of the edge.
    #[inline]
    fn side_of(&self, point: Coord) -> f64 {
        // The exact predicate is slowest when its answer is zero, and this is the usual zero.
        if point == self.east { 0.0 } else { side(self.west, self.east, point) }
    }

    /// Whether `point`, which is on the sweep line, is north of the edge.
    #[inline]
    fn is_south_of(&self, point: Coord) -> bool {
        let (above_west, above_east) = (point.y > self.west.y, point.y > self.east.y);
        // North of both ends, or of neither, needs no arithmetic.
        if above_west == above_east { above_west } else { self.side_of(point) > 0.0 }
    }
}

#[derive(Clone, Copy)]
struct Placement {
    /// The smallest ring that holds this one.
    parent: Option<u32>,
    counter_clockwise: bool,
    first_vertex: Coord,
}

struct Sweep<'a> {
    rings: &'a Rings,
    order: Order<Edge>,
    junctions: Junctions,
    placements: Vec<Option<Placement>>,
    passes: Vec<Pass>,
    leaving: Vec<Edge>,
}

pub(super) fn check(rings: &Rings) -> Result<(), Rejection> {
    let vertices = in_sweep_order(&rings.vertices);
    let mut sweep = Sweep {
        rings,
        order: Order::new(),
        junctions: Junctions::new(rings),
        placements: vec![None; rings.rings.len()],
        passes: Vec::new(),
        leaving: Vec::new(),
    };
    for here in vertices.chunk_by(|a, b| a.0 == b.0) {
        sweep.advance(here)?;
    }
    sweep.check_nesting()?;
    match sweep.junctions.first_loop {
        Some(point) => Err(Rejection::invalid("interior is disconnected", point)),
        None => Ok(()),
    }
}

impl Sweep<'_> {
    /// Moves the sweep line past one point, given all the vertices that lie on it.
    #[inline]
    fn advance(&mut self, here: &[Vertex]) -> Result<(), Rejection> {
        let point = here[0].0;
        let gap = self.order.find(|edge| edge.is_south_of(point));
        if let [(_, vertex)] = *here
            && let Some(edge) = self.continuation(vertex, point, gap)
        {
            self.order.replace(gap, edge);
            check_crossing(self.order.before(gap), Some(&edge))?;
            return check_crossing(Some(&edge), self.order.after(gap, 1));
        }
        self.rearrange(here, point, gap)
    }

    /// The next edge, in the usual case where one edge ends at the point and one begins.
    #[inline]
    fn continuation(&self, vertex: u32, point: Coord, gap: Gap) -> Option<Edge> {
        let ending = self.order.after(gap, 0).filter(|edge| edge.east == point)?;
        let (before, after) = self.rings.around(vertex);
        let east = self.rings.at(if ending.forward { after } else { before });
        let alone = || {
            self.order.after(gap, 1).is_none_or(|edge| {
                point.y < edge.west.y.min(edge.east.y) || edge.side_of(point) != 0.0
            })
        };
        (precedes(point, east) && alone()).then_some(Edge { west: point, east, ..*ending })
    }

    /// Takes out every edge that reaches the point, and puts in those that leave it eastward.
    fn rearrange(&mut self, here: &[Vertex], point: Coord, mut gap: Gap) -> Result<(), Rejection> {
        self.passes.clear();
        self.leaving.clear();
        while self.order.after(gap, 0).is_some_and(|edge| edge.side_of(point) == 0.0) {
            let edge = self.order.remove(&mut gap);
            if edge.east != point {
                self.passes.push(Pass { ring: edge.ring, ends: [edge.west, edge.east] });
                self.leaving.push(edge);
            }
        }
        for &(_, vertex) in here {
            let ring = self.rings.ring_of[vertex as usize];
            let (before, after) = self.rings.around(vertex);
            let ends = [self.rings.at(before), self.rings.at(after)];
            self.passes.push(Pass { ring, ends });
            for (east, forward) in [(ends[0], false), (ends[1], true)] {
                if precedes(point, east) {
                    self.leaving.push(Edge { west: point, east, ring, forward });
                }
            }
        }
        match &mut self.passes[..] {
            [Pass { ends: [a, b], .. }] if by_angle(point, *a, *b).is_ne() => {}
            passes => self.junctions.check(self.rings, point, passes)?,
        }

        self.leaving.sort_by(|a, b| by_angle(point, a.east, b.east));
        let (south, north) = (self.order.before(gap), self.order.after(gap, 0));
        check_crossing(south, self.leaving.first().or(north))?;
        check_crossing(self.leaving.last(), north)?;
        for edge in &self.leaving {
            if self.placements[edge.ring as usize].is_none() {
                // This is the southern edge at the ring's first vertex: the inside is north of it.
                self.placements[edge.ring as usize] = Some(Placement {
                    parent: self.order.before(gap).and_then(|south| self.ring_north_of(south)),
                    counter_clockwise: edge.forward,
                    first_vertex: point,
                });
            }
            self.order.insert(&mut gap, *edge);
        }
        Ok(())
    }

    /// The smallest ring that holds the ground just north of an edge.
    fn ring_north_of(&self, edge: &Edge) -> Option<u32> {
        let placement = self.placements[edge.ring as usize]?;
        if edge.forward == placement.counter_clockwise { Some(edge.ring) } else { placement.parent }
    }

    /// A hole must lie directly in its own shell, and a shell in no ring but a hole.
    fn check_nesting(&self) -> Result<(), Rejection> {
        let shell_of = |ring: u32| self.rings.rings[ring as usize].shell;
        for (ring, placement) in (0..).zip(&self.placements) {
            let Some(Placement { parent, first_vertex, .. }) = *placement else { continue };
            let shell = shell_of(ring);
            let rule = match parent {
                Some(parent) if ring == shell && parent == shell_of(parent) => "nested shells",
                _ if ring == shell || parent == Some(shell) => continue,
                Some(parent) if shell_of(parent) == shell => "holes are nested",
                _ => "hole lies outside shell",
            };
            return Err(Rejection::invalid(rule, first_vertex));
        }
        Ok(())
    }
}

/// Finds a crossing inside both edges. Any other contact is at a vertex, and is judged there.
#[inline]
fn check_crossing(south: Option<&Edge>, north: Option<&Edge>) -> Result<(), Rejection> {
    let (Some(a), Some(b)) = (south, north) else { return Ok(()) };
    let clear = a.west.y.max(a.east.y) < b.west.y.min(b.east.y);
    if clear || a.east == b.east || a.west == b.west {
        return Ok(());
    }
    let (from, to) = (side(b.west, b.east, a.west), side(b.west, b.east, a.east));
    if opposite(from, to) && opposite(side(a.west, a.east, b.west), side(a.west, a.east, b.east)) {
        let crossing = a.west + (a.east - a.west) * (from / (from - to));
        return Err(Rejection::invalid("self-intersection", crossing));
    }
    Ok(())
}
