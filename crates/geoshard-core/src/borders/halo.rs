//! The partitions within a distance of a point.

use super::outline::{NOISE, Shape};
use super::owners::Found;
use super::piece::{Ground, Piece};
use super::{BorderError, Borders, Owners, Probe};
use crate::limits::MAX_HALO_METRES;
use crate::{Grid, LonLat, Plan, sphere};

/// The ellipsoid's least radius of curvature. A distance spans no larger angle on WGS 84, or on any
/// usual sphere, than it does on this one.
const LEAST_RADIUS_METRES: f64 = 6_335_000.0;

/// A piece this small, as a share of the distance, is not opened.
const SLACK: f64 = 1.0 / 200.0;

/// Finds the partitions that need a copy of an event, so that each sees all the neighbours of its own.
///
/// Threads can share one. It remembers which ground is far from every border, in bounded memory.
///
/// ```
/// use geoshard_core::{Halo, LonLat, Plan};
///
/// let (plan, anchor) = (Plan::default(), LonLat::new(-122.4194, 37.7749)?);
/// let own = plan.route_anchor(anchor, || 0)?.partition();
/// assert!(Halo::new(&plan, 50.0)?.partitions(anchor, own).is_empty());
/// assert_eq!(Halo::new(&plan, 50_000.0)?.partitions(anchor, own).len(), 11);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Halo {
    borders: Borders,
    metres: f64,
    radians: f64,
}

impl Halo {
    /// # Errors
    /// If the plan does not route by place, or the distance is not above 0 and within [`MAX_HALO_METRES`].
    pub fn new(plan: &Plan, metres: f64) -> Result<Self, BorderError> {
        if !(metres > 0.0 && metres <= MAX_HALO_METRES) {
            return Err(BorderError::Distance { metres });
        }
        let radians = metres / LEAST_RADIUS_METRES + NOISE;
        Ok(Self { borders: Borders::new(plan)?, metres, radians })
    }

    /// Its distance.
    pub fn metres(&self) -> f64 {
        self.metres
    }

    /// The partitions that can hold an anchor within the distance of this one, in order and without `own`,
    /// which is the anchor's. None is ever missed. One that is up to 2% further may be among them.
    #[inline]
    pub fn partitions(&self, anchor: LonLat, own: u32) -> Vec<u32> {
        if self.is_far_from_borders(anchor) { Vec::new() } else { self.search(anchor, own) }
    }

    /// The plain path.
    fn search(&self, anchor: LonLat, own: u32) -> Vec<u32> {
        let (probe, enough) = (Probe::disc(anchor, self.radians), self.borders.plan.partitions());
        let mut found = self.found_with(own, &probe, SLACK * self.radians, enough);
        found.retain(|&partition| partition != own);
        found
    }

    fn found_with(&self, own: u32, probe: &Probe, slack: f64, enough: u32) -> Vec<u32> {
        let mut found = Found::up_to(enough);
        found.add(&Owners::One(own));
        self.borders.collect(&self.borders.roots, probe, slack, &mut found);
        found.partitions
    }

    /// The fast path. It only says yes where a wider search, or the cell's own outline, rules out any other partition.
    fn is_far_from_borders(&self, anchor: LonLat) -> bool {
        let (plan, grid) = (&self.borders.plan, self.borders.plan.grid());
        if let Some(hashed) = plan.hashed() {
            let cell = || grid.encode(anchor, plan.resolution());
            return (hashed.refined.is_empty() || !hashed.refined.contains_key(&cell()))
                && match grid {
                    Grid::H3 => Grid::h3_cell_holds(anchor, plan.resolution(), self.radians),
                    _ => Shape::of(cell()).holds(&Probe::disc(anchor, self.radians)),
                };
        }
        let path = plan.ranges().map_or(0, |ranges| grid.encode(anchor, ranges.finest).path());
        let mut siblings = &self.borders.roots;
        loop {
            let piece = &siblings[index_among(siblings, anchor, path)];
            if let Owners::One(own) = piece.owners
                && *piece.is_interior.get_or_init(|| self.is_interior(piece, own))
            {
                return true;
            }
            let is_worth_opening = piece.radius > self.radians && piece.has_children();
            match is_worth_opening.then(|| self.borders.held_children(piece)).flatten() {
                Some(children) => siblings = children,
                None => return false,
            }
        }
    }

    #[cold]
    fn is_interior(&self, piece: &Piece, own: u32) -> bool {
        let (lon, lat) = sphere::to_degrees(piece.center);
        let probe = Probe::disc(LonLat::trusted(lon, lat), piece.radius + self.radians);
        self.found_with(own, &probe, piece.radius / 4.0, 2).len() == 1
    }
}

/// Which of a piece's children, or of the roots, holds a point whose leaf has this path.
#[inline]
fn index_among(siblings: &[Piece], point: LonLat, path: u64) -> usize {
    match &siblings[0].ground {
        Ground::Cell(first) => {
            let (start, end) = (first.cell.path(), first.cell.path_end());
            let digit = ((path - start) >> (end - start).trailing_zeros()) as usize;
            // A pentagon has no child with the digit 1.
            let is_pentagon = first.cell.grid() == Grid::H3 && siblings.len() == 6;
            digit.saturating_sub(is_pentagon.into())
        }
        Ground::Tile(first) => {
            let (middle, columns) = (first.rect.max(), siblings.len() / 2);
            usize::from(columns == 2 && point.lon() >= middle.x)
                + columns * usize::from(point.lat() >= middle.y)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{LearnOptions, Observation, PlanOptions, Sample};

    #[test]
    fn the_fast_path_is_taken_and_only_where_the_search_finds_nothing() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut point = || LonLat::trusted(360.0 * rng.f64() - 180.0, 180.0 * rng.f64() - 90.0);
        for grid in [Grid::H3, Grid::S2, Grid::Quadkey, Grid::Geohash] {
            let plan = PlanOptions { grid: Some(grid), ..PlanOptions::default() };
            let mut sample = Sample::new(LearnOptions { plan, ..LearnOptions::default() }).unwrap();
            (0..3000).for_each(|_| sample.add(Observation::at(point(), 0)));
            let plans =
                [(sample.learn().unwrap().plan, 20_000.0), (Plan::new(plan).unwrap(), 100.0)];
            for (plan, metres) in plans {
                let (halo, mut taken) = (Halo::new(&plan, metres).unwrap(), 0);
                for anchor in (0..3000).map(|_| point()) {
                    if halo.is_far_from_borders(anchor) {
                        let own = plan.route_place(anchor, || 0).partition();
                        // The search may name a partition that is a little too far, so it gets a shorter reach.
                        let probe = Probe::disc(anchor, 0.98 * halo.radians);
                        let found = halo.found_with(own, &probe, SLACK * probe.radius, 2);
                        assert_eq!(found, [own], "{grid} {anchor:?}");
                        taken += 1;
                    }
                }
                assert!(taken > 1500, "{grid} {}: {taken}", plan.strategy());
            }
        }
    }
}
