//! Learning a plan that hashes: a resolution for all, and finer keys only in the cells that need them.

use std::collections::BTreeMap;

use super::{FEWEST_TO_BE_HOT, Findings, HashOptions, LearnOptions, Observation, tally};
use crate::plan::{Assignment, CellKey, Hashed, Refinement};
use crate::{Cell, Grid, KeyHash, LonLat, Plan};

/// Hashing evens out only with many cells a partition.
const CELLS_PER_PARTITION: usize = 20;

struct Refiner<'a> {
    base: &'a Plan,
    hash: KeyHash,
    max_salts: u32,
    /// The most records of the sample that one key may have.
    fits: usize,
    /// The most that one partition should have.
    partition_fits: usize,
    /// A key with more than this is worth the loss of its order.
    worth_salting: usize,
}

pub(super) fn learn(
    base: &Plan,
    options: &LearnOptions,
    load: HashOptions,
    observations: &[Observation],
    findings: &mut Findings,
) -> Plan {
    let grid = base.grid();
    let fair_share = 1.0 / f64::from(base.partitions());
    let capacity = load.capacity.zip(load.rate).map(|(capacity, rate)| capacity / rate);
    let records =
        |share: f64| ((share * observations.len() as f64) as usize).max(FEWEST_TO_BE_HOT - 1);
    let refiner = Refiner {
        base,
        hash: options.plan.hash.unwrap_or_default(),
        max_salts: options.max_salts,
        // A key shares its partition with others, so by default it gets half of a fair share.
        fits: records(capacity.unwrap_or(0.5 * fair_share)),
        partition_fits: records(capacity.unwrap_or(1.25 * fair_share)),
        worth_salting: records(capacity.unwrap_or(fair_share)),
    };
    let points: Vec<LonLat> = observations.iter().map(|observed| observed.anchor).collect();
    let resolution = options.plan.resolution.unwrap_or_else(|| refiner.resolution(&points));

    let mut by_cell: Vec<(Cell, LonLat)> =
        points.iter().map(|&point| (grid.encode(point, resolution), point)).collect();
    by_cell.sort_by_key(|(cell, _)| *cell);
    let mut hashed = Hashed::plain(refiner.hash);
    for hot in by_cell.chunk_by(|a, b| a.0 == b.0).filter(|run| run.len() > refiner.fits) {
        let points: Vec<LonLat> = hot.iter().map(|(_, point)| *point).collect();
        let refinement = refiner.refine(hot[0].0, &points, findings);
        if refinement.resolution > resolution || !refinement.salts.is_empty() {
            hashed.refined.insert(hot[0].0, refinement);
        }
    }
    base.with_assignment(resolution, Assignment::Hash(hashed))
}

/// Cells a few hundred metres across. Finer keys everywhere would keep no neighbours together.
fn finest_for_all(grid: Grid) -> u8 {
    match grid {
        Grid::H3 => 9,
        Grid::S2 => 15,
        Grid::Quadkey => 17,
        Grid::Geohash => 7,
    }
}

impl Refiner<'_> {
    fn count(&self, points: &[LonLat], resolution: u8) -> Vec<(Cell, usize)> {
        tally(points.iter().map(|&point| self.base.grid().encode(point, resolution)))
    }

    /// The coarsest with enough cells whose busiest fits, and whose partitions fit too if that can
    /// be had. If no busiest cell fits, the coarsest with enough, since some must be refined anyway.
    fn resolution(&self, points: &[LonLat]) -> u8 {
        let grid = self.base.grid();
        let (mut first_with_enough, mut first_that_fits) = (None, None);
        for resolution in *grid.resolutions().start()..=finest_for_all(grid) {
            let cells = self.count(points, resolution);
            if cells.len() < CELLS_PER_PARTITION * self.base.partitions() as usize {
                continue;
            }
            first_with_enough.get_or_insert(resolution);
            if cells.iter().all(|(_, count)| *count <= self.fits) {
                let mut loads = vec![0; self.base.partitions() as usize];
                for (cell, count) in cells {
                    loads[self.base.hash_partition(self.hash, &CellKey::new(cell).key())
                        as usize] += count;
                }
                if loads.iter().all(|&load| load <= self.partition_fits) {
                    return resolution;
                }
                first_that_fits.get_or_insert(resolution);
            }
        }
        first_that_fits.or(first_with_enough).unwrap_or(finest_for_all(grid))
    }

    /// The coarsest resolution at which each part of a hot cell fits, or is nearly all one spot.
    fn refine(&self, cell: Cell, points: &[LonLat], findings: &mut Findings) -> Refinement {
        let grid = self.base.grid();
        let finest = grid.metre_resolution().max(cell.resolution());
        let mut spots = self.count(points, finest);
        spots.retain(|(_, count)| *count > self.fits);
        let on_a_spot = |point: LonLat| {
            spots.binary_search_by_key(&grid.encode(point, finest), |spot| spot.0).is_ok()
        };
        let scattered: Vec<LonLat> =
            points.iter().copied().filter(|&point| !on_a_spot(point)).collect();

        let too_hot = |resolution: u8| {
            let mut cells = self.count(points, resolution);
            cells.retain(|(_, count)| *count > self.fits);
            cells
        };
        let settled = |&resolution: &u8| {
            let (hot, others) = (too_hot(resolution), self.count(&scattered, resolution));
            let others_in = |cell: Cell| {
                others.binary_search_by_key(&cell, |other| other.0).map_or(0, |at| others[at].1)
            };
            hot.is_empty()
                || (hot.len() >= spots.len()
                    && hot.iter().all(|(cell, _)| others_in(*cell) <= self.fits / 10))
        };
        let resolution = (cell.resolution()..finest).find(settled).unwrap_or(finest);

        let mut salts = BTreeMap::new();
        for (hot, count) in too_hot(resolution).into_iter().filter(|hot| hot.1 > self.worth_salting)
        {
            let key =
                if hot == cell { CellKey::new(cell) } else { CellKey::new(cell).refined(hot) };
            if self.max_salts > 1 {
                salts.insert(hot, self.salts(key, count));
                findings.salted.push(hot);
            } else {
                findings.notes.push(format!(
                    "Key {} is too hot for one consumer, and finer cells do not split it. \
                     `salt=` would spread it, at the cost of its order.",
                    key.key()
                ));
            }
        }
        Refinement { resolution, salts }
    }

    /// The fewest salts that fit once they are hashed, or else the number that comes nearest.
    fn salts(&self, key: CellKey, count: usize) -> u32 {
        let fullest = |salts: &u32| {
            let partitions = (0..*salts as usize)
                .map(|salt| self.base.hash_partition(self.hash, &key.salted(salt).key()));
            let most = tally(partitions).iter().map(|(_, salts)| *salts).max().unwrap_or(1);
            (count * most / *salts as usize).max(self.fits)
        };
        (2..=self.max_salts).min_by_key(fullest).unwrap_or(self.max_salts)
    }
}
