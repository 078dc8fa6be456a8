//! The pieces of a plan whose keys are cells.
//!
//! A plan encodes points at one resolution, whose cells are the leaves. The ground of a coarser cell is
//! that of the leaves under it. On H3 that is not its hexagon, so only a leaf has an outline there.

use std::sync::{Arc, OnceLock};

use geo_types::Rect;

use super::outline::{NOISE, Shape};
use super::piece::{Ground, Piece};
use super::{Owners, Probe};
use crate::cover::h3_descendants_radius;
use crate::plan::{CellKey, Hashed, Ranges, Refinement};
use crate::{Cell, Grid, LonLat, Plan, sphere};

pub(super) struct CellGround {
    pub(super) cell: Cell,
    pub(super) is_leaf: bool,
    /// The refined cell of a hash that it lies in. On H3 it may reach outside that, and loses that part.
    hot: Option<Arc<HotCell>>,
    shape: OnceLock<Box<Shape>>,
}

struct HotCell {
    cell: Cell,
    shape: Shape,
}

impl CellGround {
    #[inline]
    pub(super) fn has_outline(&self) -> bool {
        self.is_leaf || self.cell.grid() != Grid::H3
    }

    /// The box of a quadkey or a geohash.
    #[inline]
    pub(super) fn rect(&self) -> Option<Rect> {
        if let Shape::Box(rect) = **self.shape.get()? { Some(rect) } else { None }
    }

    #[inline]
    pub(super) fn meets(&self, probe: &Probe) -> bool {
        let own = || self.shape.get_or_init(|| Shape::of(self.cell).into());
        (!self.has_outline() || own().meets(probe))
            && self.hot.as_ref().is_none_or(|hot| hot.shape.meets(probe))
    }
}

#[derive(Clone, Copy)]
enum Rule<'a> {
    Ranges(&'a Ranges),
    Hash(&'a Hashed),
}

impl<'a> Rule<'a> {
    fn of(plan: &'a Plan) -> Self {
        let rule = plan.ranges().map(Self::Ranges).or(plan.hashed().map(Self::Hash));
        rule.expect("only a plan of cells has pieces that are cells")
    }

    fn refinement(self, cell: Cell) -> Option<&'a Refinement> {
        match self {
            Self::Ranges(_) => None,
            Self::Hash(hashed) => hashed.refined.get(&cell),
        }
    }

    fn leaf_resolution(self, plan: &Plan, hot: Option<Cell>) -> u8 {
        match self {
            Self::Ranges(ranges) => ranges.finest,
            Self::Hash(_) => hot
                .and_then(|hot| self.refinement(hot))
                .map_or(plan.resolution(), |own| own.resolution),
        }
    }

    fn owners(self, plan: &Plan, cell: Cell, hot: Option<Cell>) -> Owners {
        let is_leaf = cell.resolution() == self.leaf_resolution(plan, hot);
        let hashed = match self {
            Self::Ranges(ranges) if is_leaf => {
                return match ranges.partitions_at(cell.path()) {
                    &[only] => Owners::One(only),
                    several => Owners::salted(several.to_vec()),
                };
            }
            Self::Ranges(ranges) => return owners_under(ranges, cell),
            Self::Hash(hashed) => hashed,
        };
        let refinement = self.refinement(hot.unwrap_or(cell));
        if !is_leaf || refinement.is_some_and(|own| own.resolution > cell.resolution()) {
            return Owners::Any;
        }
        let key = hot.map_or_else(|| CellKey::new(cell), |hot| CellKey::new(hot).refined(cell));
        let partition = |key: CellKey| plan.hash_partition(hashed.hash, &key.key());
        match refinement.and_then(|own| own.salts.get(&cell)) {
            Some(&salts) => Owners::salted(
                (0..salts as usize).map(|salt| partition(key.salted(salt))).collect(),
            ),
            None => Owners::One(partition(key)),
        }
    }
}

fn owners_under(Ranges { ranges, pins, .. }: &Ranges, cell: Cell) -> Owners {
    let first = ranges.partition_point(|range| range.from.path() <= cell.path()) - 1;
    let ranges = ranges[first..].iter().take_while(|range| range.from.path() < cell.path_end());
    let first = pins.partition_point(|pin| pin.cell.path() < cell.path());
    let pins = pins[first..].iter().take_while(|pin| pin.cell.path() < cell.path_end());
    let pinned = pins.flat_map(|pin| pin.partitions.iter().copied());
    Owners::among(ranges.map(|range| range.partition).chain(pinned).collect())
}

pub(super) fn owners_at(plan: &Plan, point: LonLat) -> Owners {
    let (rule, grid) = (Rule::of(plan), plan.grid());
    let cell = grid.encode(point, rule.leaf_resolution(plan, None));
    match rule.refinement(cell).filter(|own| own.resolution > cell.resolution()) {
        Some(finer) => rule.owners(plan, grid.encode(point, finer.resolution), Some(cell)),
        None => rule.owners(plan, cell, None),
    }
}

pub(super) fn roots(plan: &Plan) -> Vec<Piece> {
    plan.grid().roots().map(|cell| piece(plan, cell, None, None)).collect()
}

/// Outside a refined cell, they are in the grid's order.
pub(super) fn split(plan: &Plan, parent: &Piece, ground: &CellGround) -> Vec<Piece> {
    let CellGround { cell, is_leaf, .. } = *ground;
    // A leaf that has children is a refined cell.
    let hot =
        ground.hot.clone().or(is_leaf.then(|| HotCell { cell, shape: Shape::of(cell) }.into()));
    let mut cells = Vec::with_capacity(8);
    match is_leaf && cell.grid() == Grid::H3 {
        true => Grid::H3.roots().for_each(|root| add_overlapping(root, parent, cell, &mut cells)),
        false => cells.extend(cell.children()),
    }
    let settled = Some(parent).filter(|parent| parent.owners.is_settled());
    let children = cells.into_iter().map(|cell| piece(plan, cell, hot.clone(), settled));
    children.filter(|child| hot.as_ref().is_none_or(|hot| may_overlap(child, hot))).collect()
}

/// The H3 cells one resolution below a hot one, whichever their parent, whose leaves may reach into it.
fn add_overlapping(cell: Cell, hot: &Piece, hot_cell: Cell, cells: &mut Vec<Cell>) {
    let (center, radius) = h3_disc(cell);
    if sphere::chord(center, hot.center) > radius + hot.radius {
        return;
    }
    match cell.resolution() > hot_cell.resolution() {
        true => cells.push(cell),
        false => cell.children().for_each(|child| add_overlapping(child, hot, hot_cell, cells)),
    }
}

fn may_overlap(piece: &Piece, hot: &HotCell) -> bool {
    let Ground::Cell(CellGround { cell, is_leaf, .. }) = piece.ground else { return true };
    let probe = Probe::disc(cell.center(), piece.radius);
    cell.grid() != Grid::H3
        || hot.shape.holds(&probe)
        || (hot.shape.meets(&probe) && !(is_leaf && Shape::of(cell).is_apart_from(&hot.shape)))
}

fn h3_disc(cell: Cell) -> (sphere::Vector, f64) {
    let center = cell.center();
    let radius = h3_descendants_radius(cell.resolution()) + NOISE;
    (sphere::from_degrees(center.lon(), center.lat()), radius)
}

/// `settled` is its parent, if that has the same owners all over.
fn piece(plan: &Plan, cell: Cell, hot: Option<Arc<HotCell>>, settled: Option<&Piece>) -> Piece {
    let (rule, hot_cell) = (Rule::of(plan), hot.as_ref().map(|hot| hot.cell));
    let is_leaf = cell.resolution() == rule.leaf_resolution(plan, hot_cell);
    let shape = (cell.grid() != Grid::H3).then(|| Box::new(Shape::of(cell)));
    let disc = shape.as_ref().map_or_else(|| h3_disc(cell), |shape| shape.disc());
    let (owners, detail) = match settled {
        Some(parent) => (parent.owners.clone(), parent.detail),
        None => (rule.owners(plan, cell, hot_cell), disc.1 as f32),
    };
    let shape = shape.map(OnceLock::from).unwrap_or_default();
    Piece::new(disc, detail, owners, Ground::Cell(CellGround { cell, is_leaf, hot, shape }))
}
