//! Each partition's territory, as polygons.
//!
//! `mosaic` cuts the map into boxes that each have one set of owners. `arcs` follows the lines between
//! them, `simplify` straightens those, and `rings` joins them into polygons. All of it is on a lattice
//! of whole numbers, and neighbours share their arcs, so the shapes are valid and leave no gaps.

mod arcs;
mod lattice;
mod mosaic;
mod rings;
mod simplify;

use std::collections::HashSet;

use geo_types::MultiPolygon;
use lattice::{Frame, Lattice};
use mosaic::{Fineness, Mosaic};

use crate::limits::MAX_TERRITORY_CELLS;
use crate::sphere::EARTH_RADIUS_KM;
use crate::{BorderError, Borders, Grid, Window};

const METRES: f64 = 1000.0 * EARTH_RADIUS_KM;

/// The usual tolerance, as a share of the window's longer side: 10 km for the whole Earth.
const USUAL_SHARE: f64 = 1.0 / 4003.0;

/// A shape errs by the radius of a box that a border runs through, and then by what is straightened.
const ERROR_IN_RADII: f64 = 1.0 + simplify::STRAY_IN_RADII as f64;

/// The most boxes that one drawing may look at.
const MOST_BOXES: usize = 40_000_000;

/// What to draw, and how closely.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct TerritoryOptions {
    /// Draw only what is in this window.
    pub clip: Option<Window>,
    /// The most that a shape may err by, in metres. The default is a 4,000th of the window's longer side.
    pub tolerance_m: Option<f64>,
    /// Refuse a hash that has more cells in the window. The default, and the most, is [`MAX_TERRITORY_CELLS`].
    pub max_cells: Option<usize>,
}

/// Where each partition's records are anchored.
#[derive(Debug, Clone, PartialEq)]
pub struct Territory {
    shapes: Vec<MultiPolygon>,
    tolerance_m: f64,
}

impl Territory {
    /// One valid shape for each partition, in order. It is empty for a partition that has no ground here.
    ///
    /// Edges are straight in longitude and latitude, and end at the antimeridian. The shapes leave no gap, and
    /// overlap only on salted cells.
    pub fn shapes(&self) -> &[MultiPolygon] {
        &self.shapes
    }

    /// Every point of a shape is within this many metres of ground that goes to its partition. So a point that
    /// is further from every border is in the right shape. Round small cells and areas the error is far less.
    pub fn tolerance_m(&self) -> f64 {
        self.tolerance_m
    }
}

impl Borders {
    /// Draws each partition's territory. On quadkeys and geohashes it is exact.
    ///
    /// # Errors
    /// If an option is out of range, or there is too much to draw.
    pub fn territory(&self, options: &TerritoryOptions) -> Result<Territory, BorderError> {
        let (plan, lattice) = (self.plan(), Lattice::of(self.plan()));
        let frames = lattice.frames(options.clip)?;
        let usual = USUAL_SHARE * METRES * lattice.longer_side(&frames);
        let metres = options.tolerance_m.unwrap_or(usual);
        if !(metres > 0.0 && metres.is_finite()) {
            return Err(BorderError::Tolerance { metres });
        }
        let features = self.features(lattice, &frames);
        let limit = options.max_cells.unwrap_or(usize::MAX).min(MAX_TERRITORY_CELLS);
        if plan.hashed().is_some() && features > limit as f64 {
            return Err(BorderError::TooManyCells {
                cells: rounded_up(features, f64::MAX) as u64,
                limit,
            });
        }
        // Small cells are drawn more closely than the tolerance asks, as far as their number allows.
        let boxes_a_radius = (40_000.0 / features * (usual / metres).min(1.0)).clamp(4.0, 64.0);
        let fineness = Fineness { radius: metres / METRES / ERROR_IN_RADII, boxes_a_radius };
        let too_fine = BorderError::TooFine { metres };
        let mut shapes = vec![MultiPolygon(Vec::new()); plan.partitions() as usize];
        let mut radius = 0.0;
        for frame in frames {
            if !lattice.is_exact()
                && self.predicted_boxes(lattice, frame, usual, metres) > MOST_BOXES
            {
                return Err(too_fine);
            }
            let mosaic = Mosaic::lay(self, lattice, frame, fineness, MOST_BOXES);
            let mosaic = mosaic.ok_or_else(|| too_fine.clone())?;
            radius = mosaic.largest_undecided.max(radius);
            let mut arcs = arcs::trace(&mosaic);
            if !lattice.is_exact() {
                simplify::straighten(&mut arcs, lattice);
            }
            for (partition, polygon) in rings::polygons(&arcs, &mosaic, lattice) {
                shapes[partition as usize].0.push(polygon);
            }
        }
        Ok(Territory { shapes, tolerance_m: rounded_up(ERROR_IN_RADII * METRES * radius, metres) })
    }

    /// From a rough drawing, so that a hopeless tolerance is refused at once.
    fn predicted_boxes(&self, lattice: Lattice, frame: Frame, usual: f64, metres: f64) -> usize {
        if metres >= usual {
            return 0;
        }
        let rough = 8.0 * usual;
        let fineness = Fineness { radius: rough / METRES / ERROR_IN_RADII, boxes_a_radius: 0.0 };
        let boxes = Mosaic::lay(self, lattice, frame, fineness, MOST_BOXES).map(|own| own.visited);
        boxes.map_or(usize::MAX, |boxes| (boxes as f64 * rough / metres) as usize)
    }

    /// About how many cells or polygons shape the borders.
    fn features(&self, lattice: Lattice, frames: &[Frame]) -> f64 {
        let (plan, grid) = (self.plan(), self.plan().grid());
        if let Some(areas) = plan.areas() {
            return areas.features().map(|(_, shape)| shape.0.len()).sum::<usize>() as f64;
        }
        let Some(hashed) = plan.hashed() else {
            let (mut cut, coarsest) = (HashSet::new(), *grid.resolutions().start());
            let ranges = plan.ranges().into_iter();
            let starts = ranges.clone().flat_map(|own| &own.ranges).map(|range| range.from);
            for cell in starts.chain(ranges.flat_map(|own| &own.pins).map(|pin| pin.cell)) {
                let ancestors = (coarsest..cell.resolution()).rev().map(|own| cell.ancestor(own));
                ancestors.take_while(|&ancestor| cut.insert(ancestor)).for_each(drop);
            }
            return cut.len() as f64 + 1.0;
        };
        let share: f64 = frames.iter().map(|&frame| lattice.share_of_cells(frame)).sum();
        let coarse = cells_on_earth(grid, plan.resolution());
        let hot = hashed.refined.iter().filter(|(cell, _)| {
            frames.iter().any(|&frame| lattice.is_near(frame, cell.center(), 4.0 / coarse.sqrt()))
        });
        let finer =
            hot.map(|(_, own)| cells_on_earth(grid, own.resolution) * share.min(1.0 / coarse));
        (share * coarse + finer.sum::<f64>()).max(1.0)
    }
}

fn cells_on_earth(grid: Grid, resolution: u8) -> f64 {
    let roots = Vec::from_iter(grid.roots());
    let levels = resolution - grid.resolutions().start();
    roots.len() as f64 * (roots[0].children().count() as f64).powi(levels.into())
}

/// To two digits, but not past a `limit` that it is within.
fn rounded_up(value: f64, limit: f64) -> f64 {
    if value == 0.0 {
        return 0.0;
    }
    let digits = 1 - value.log10().floor() as i32;
    let scale = 10f64.powi(digits.abs());
    let rounded =
        if digits > 0 { (value * scale).ceil() / scale } else { (value / scale).ceil() * scale };
    if value <= limit { rounded.min(limit) } else { rounded }
}
