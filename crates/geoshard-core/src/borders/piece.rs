//! One node of the tree that a plan's ground is cut into.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::cells::CellGround;
use super::tiles::Tile;
use super::{Owners, Probe};
use crate::sphere::Vector;

pub(crate) struct Piece {
    pub(super) center: Vector,
    /// All its ground is within this many radians of the centre.
    pub(super) radius: f64,
    /// The radius of the smallest cell or area that is known to shape a border here.
    pub(crate) detail: f32,
    pub(crate) owners: Owners,
    pub(super) ground: Ground,
    pub(super) depth: u8,
    /// It hangs from the roots, and so outlives the search that made it.
    pub(crate) is_kept: bool,
    pub(super) children: OnceLock<Arc<[Piece]>>,
    /// Whether no other partition is within the [halo](super::Halo) of any of its points.
    pub(super) is_interior: OnceLock<bool>,
}

pub(super) enum Ground {
    Cell(CellGround),
    Tile(Box<Tile>),
}

impl Piece {
    pub(super) fn new(disc: (Vector, f64), detail: f32, owners: Owners, ground: Ground) -> Self {
        let ((center, radius), (children, is_interior)) = (disc, Default::default());
        Self {
            center,
            radius,
            detail,
            owners,
            ground,
            depth: 0,
            is_kept: false,
            children,
            is_interior,
        }
    }

    pub(super) fn placed(mut pieces: Vec<Self>, depth: u8, is_kept: bool) -> Arc<[Self]> {
        pieces.iter_mut().for_each(|piece| (piece.depth, piece.is_kept) = (depth, is_kept));
        pieces.into()
    }

    /// Whether its children would tell no more than it does.
    #[inline]
    pub(crate) fn is_final(&self) -> bool {
        match &self.ground {
            Ground::Cell(cell) => self.owners.is_settled() && cell.has_outline(),
            Ground::Tile(_) => self.owners.is_settled() || !self.has_children(),
        }
    }

    #[inline]
    pub(super) fn has_children(&self) -> bool {
        match &self.ground {
            Ground::Cell(cell) => !(cell.is_leaf && self.owners.is_settled()),
            Ground::Tile(_) => self.depth < Tile::DEEPEST,
        }
    }

    /// The outer rows of quadkeys reach the poles at every resolution, so a box goes by its width too.
    #[inline]
    pub(super) fn is_no_larger_than(&self, probe: &Probe) -> bool {
        let own = if let Ground::Cell(cell) = &self.ground { cell.rect() } else { None };
        self.radius <= probe.radius
            || own.zip(probe.rect).is_some_and(|(own, other)| own.width() < other.width() / 8.0)
    }

    #[inline]
    pub(super) fn disc_meets(&self, probe: &Probe) -> bool {
        probe.comes_within(self.radius, self.center)
    }

    /// It errs towards yes.
    #[inline]
    pub(super) fn outline_meets(&self, probe: &Probe) -> bool {
        match &self.ground {
            Ground::Cell(cell) => cell.meets(probe),
            Ground::Tile(tile) => tile.meets(probe),
        }
    }
}

/// A piece, held for as long as a search needs it.
pub(crate) struct PieceRef {
    pub(super) siblings: Arc<[Piece]>,
    pub(super) index: usize,
}

impl PieceRef {
    pub(super) fn new(siblings: &Arc<[Piece]>, index: usize) -> Self {
        Self { siblings: siblings.clone(), index }
    }

    /// The owners of all these pieces, if they are settled and the same.
    pub(crate) fn sole_owners(pieces: &[Self]) -> Option<&Owners> {
        let (first, rest) = pieces.split_first()?;
        (first.owners.is_settled() && rest.iter().all(|other| other.owners == first.owners))
            .then_some(&first.owners)
    }
}

impl Deref for PieceRef {
    type Target = Piece;

    #[inline]
    fn deref(&self) -> &Piece {
        &self.siblings[self.index]
    }
}
