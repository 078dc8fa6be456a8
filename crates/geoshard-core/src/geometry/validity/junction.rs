//! The rules for a point where rings meet.

use std::cmp::Ordering;

use geo_types::Coord;

use super::rings::Rings;
use super::{precedes, side};
use crate::Rejection;

/// One ring's way through a point: where it comes from and where it goes.
pub(super) struct Pass {
    pub(super) ring: u32,
    pub(super) ends: [Coord; 2],
}

/// Which rings of a polygon touch, directly or through others, as a union-find forest.
pub(super) struct Junctions {
    leaders: Vec<u32>,
    /// A ring that crosses another also closes a loop, so this is reported only if none does.
    pub(super) first_loop: Option<Coord>,
}

impl Junctions {
    pub(super) fn new(rings: &Rings) -> Self {
        Self { leaders: (0..rings.rings.len() as u32).collect(), first_loop: None }
    }

    /// Rings may touch at `point`, but not cross there, share an edge or touch themselves.
    pub(super) fn check(
        &mut self,
        rings: &Rings,
        point: Coord,
        passes: &mut [Pass],
    ) -> Result<(), Rejection> {
        passes.sort_unstable_by_key(|pass| pass.ring);
        if cross_or_overlap(point, passes) {
            return Err(Rejection::invalid("self-intersection", point));
        }
        for [a, b] in passes.array_windows() {
            if a.ring == b.ring {
                return Err(Rejection::invalid("ring self-intersection", point));
            }
            if rings.rings[a.ring as usize].shell == rings.rings[b.ring as usize].shell {
                // A loop of touching rings fences off a piece of the interior.
                let (a, b) = (self.leader(a.ring), self.leader(b.ring));
                if a == b {
                    self.first_loop.get_or_insert(point);
                }
                self.leaders[b as usize] = a;
            }
        }
        Ok(())
    }

    fn leader(&mut self, mut ring: u32) -> u32 {
        while self.leaders[ring as usize] != ring {
            let above = self.leaders[self.leaders[ring as usize] as usize];
            self.leaders[ring as usize] = above;
            ring = above;
        }
        ring
    }
}

/// Read in order round the point, the two spokes of each pass must nest like brackets.
fn cross_or_overlap(point: Coord, passes: &[Pass]) -> bool {
    let mut spokes: Vec<(Coord, usize)> = passes
        .iter()
        .enumerate()
        .flat_map(|(index, pass)| pass.ends.map(|end| (end, index)))
        .collect();
    spokes.sort_by(|a, b| by_angle(point, a.0, b.0));
    if spokes.array_windows().any(|[a, b]| by_angle(point, a.0, b.0).is_eq()) {
        return true;
    }
    let mut open = Vec::new();
    for (_, pass) in spokes {
        if open.pop_if(|last| *last == pass).is_none() {
            open.push(pass);
        }
    }
    !open.is_empty()
}

/// Counter-clockwise round `point`, starting just past due south.
pub(super) fn by_angle(point: Coord, a: Coord, b: Coord) -> Ordering {
    let half = precedes(a, point).cmp(&precedes(b, point));
    half.then_with(|| 0.0.partial_cmp(&side(point, a, b)).unwrap_or(Ordering::Equal))
}
