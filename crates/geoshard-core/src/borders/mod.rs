//! Where on Earth each of a plan's partitions is.
//!
//! The ground is a tree of pieces, which are cells or, in a plan of areas, tiles. Each knows a disc
//! that holds it and the partitions that may have a part of it. A search opens only the pieces that
//! it cannot judge whole. Discs are on the sphere, so the poles and the antimeridian are no special case.

mod cells;
mod halo;
mod outline;
mod overlap;
mod owners;
mod piece;
mod tiles;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use halo::Halo;
pub(crate) use outline::Probe;
use owners::Found;
pub(crate) use owners::Owners;
pub(crate) use piece::PieceRef;
use piece::{Ground, Piece};
use tiles::AreaEdges;

use crate::limits::MAX_HALO_METRES;
use crate::{LonLat, Plan};

/// The most pieces of one depth that are kept for later searches. Further ones last for one search.
const KEPT_A_DEPTH: usize = 100_000;

/// Answers where a plan's partitions are. Threads can share one, and it gets quicker with use.
///
/// ```
/// use geoshard_core::{Borders, Plan, Window};
///
/// let borders = Borders::new(&Plan::default())?;
/// let block = Window::new(-122.420, 37.774, -122.419, 37.775)?;
/// assert_eq!(borders.partitions_in(block), [3]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Borders {
    plan: Plan,
    /// In a plan of areas.
    edges: Option<AreaEdges>,
    roots: Arc<[Piece]>,
    /// How many pieces of each depth are kept.
    kept: [AtomicUsize; 64],
}

/// Why a plan's borders cannot be found or drawn.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum BorderError {
    /// The plan does not route by place.
    #[error(
        "the plan is keyed by {key}, and not by place, so its partitions have no territories and no borders"
    )]
    NoPlace {
        /// What it is keyed by.
        key: String,
    },
    /// A halo's distance is out of range.
    #[error("a halo is above 0 and at most {} km, not {metres} m", MAX_HALO_METRES / 1000.0)]
    Distance {
        /// What was given.
        metres: f64,
    },
    /// A tolerance is not a distance above zero.
    #[error("`tolerance=` is a distance above 0, not {metres} m")]
    Tolerance {
        /// What was given.
        metres: f64,
    },
    /// The window to draw is a point or a line.
    #[error("`clip=` needs a window that has a width and a height")]
    EmptyWindow,
    /// A hash scatters more cells than can be drawn.
    #[error(
        "the plan hashes about {cells} separate cells here, and at most {limit} can be drawn: give `clip=` a smaller window"
    )]
    TooManyCells {
        /// About how many.
        cells: u64,
        /// How many may be drawn.
        limit: usize,
    },
    /// The borders are too long to follow so closely.
    #[error(
        "the borders are too long to draw to within {metres} m: give a coarser `tolerance=`, or give `clip=` a smaller window"
    )]
    TooFine {
        /// The tolerance.
        metres: f64,
    },
}

impl Borders {
    /// # Errors
    /// If the plan is keyed by fields, or by nothing.
    pub fn new(plan: &Plan) -> Result<Self, BorderError> {
        let edges = AreaEdges::of(plan);
        let roots = match &edges {
            Some(edges) => vec![edges.root()],
            None if plan.has_cells() => cells::roots(plan),
            None => return Err(BorderError::NoPlace { key: plan.describe_key() }),
        };
        let kept = std::array::from_fn(|_| AtomicUsize::new(0));
        Ok(Self { plan: plan.clone(), edges, roots: Piece::placed(roots, 0, true), kept })
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The partitions of the records that are anchored at one point.
    pub(crate) fn owners_at(&self, point: LonLat) -> Owners {
        match self.edges {
            Some(_) => Owners::One(self.plan.route_place(point, || 0).partition()),
            None => cells::owners_at(&self.plan, point),
        }
    }

    pub(crate) fn roots(&self) -> Vec<PieceRef> {
        (0..self.roots.len()).map(|index| PieceRef::new(&self.roots, index)).collect()
    }

    /// Those of some pieces that may meet a probe, opened until they are no larger than it.
    pub(crate) fn narrow(&self, pieces: &[PieceRef], probe: &Probe) -> Vec<PieceRef> {
        let mut near = Vec::with_capacity(16);
        pieces.iter().for_each(|own| self.keep_near(&own.siblings, own.index, probe, &mut near));
        near
    }

    /// The same ground, in pieces that are not kept. A sweep that will open a great many starts from these, so
    /// that each is opened once and freed when the sweep has moved on.
    pub(crate) fn set_apart(&self, pieces: Vec<PieceRef>) -> Vec<PieceRef> {
        let mut apart = Vec::new();
        for piece in pieces {
            if piece.is_kept && !piece.is_final() {
                let children = self.split(&piece, false);
                apart.extend((0..children.len()).map(|index| PieceRef::new(&children, index)));
            } else {
                apart.push(piece);
            }
        }
        apart
    }

    fn keep_near(&self, all: &Arc<[Piece]>, index: usize, probe: &Probe, near: &mut Vec<PieceRef>) {
        let piece = &all[index];
        if !(piece.disc_meets(probe) && piece.outline_meets(probe)) {
            return;
        }
        if piece.is_final() || piece.is_no_larger_than(probe) {
            return near.push(PieceRef::new(all, index));
        }
        let children = self.children(piece);
        (0..children.len()).for_each(|index| self.keep_near(&children, index, probe, near));
    }

    /// Adds each partition that has ground in a probe, and perhaps one that is up to twice `slack` outside it.
    fn collect(&self, pieces: &[Piece], probe: &Probe, slack: f64, found: &mut Found) {
        for piece in pieces.iter().filter(|piece| piece.disc_meets(probe)) {
            if found.has_all(&piece.owners) || !piece.outline_meets(probe) {
                continue;
            }
            // The centre of a settled piece is its own ground, even where its outline is ragged.
            let is_inside = |own: &Piece| piece.owners.is_settled() && probe.holds(own.center);
            let is_small = piece.radius <= slack && piece.owners != Owners::Any;
            if piece.is_final() || is_small || is_inside(piece) {
                found.add(&piece.owners);
                continue;
            }
            let children = self.children(piece);
            match children.iter().any(is_inside) {
                true => found.add(&piece.owners),
                false => self.collect(&children, probe, slack, found),
            }
        }
    }

    fn children<'a>(&self, piece: &'a Piece) -> Cow<'a, Arc<[Piece]>> {
        self.held_children(piece)
            .map_or_else(|| Cow::Owned(self.split(piece, false)), Cow::Borrowed)
    }

    /// `None` if they would take the kept pieces past their limit.
    #[inline]
    fn held_children<'a>(&self, piece: &'a Piece) -> Option<&'a Arc<[Piece]>> {
        piece.children.get().or_else(|| {
            let has_room = self.kept[usize::from(piece.depth)].load(Relaxed) < KEPT_A_DEPTH;
            (has_room || !piece.is_kept)
                .then(|| piece.children.get_or_init(|| self.split(piece, piece.is_kept)))
        })
    }

    fn split(&self, piece: &Piece, is_kept: bool) -> Arc<[Piece]> {
        let children = match (&piece.ground, &self.edges) {
            (Ground::Cell(cell), _) => cells::split(&self.plan, piece, cell),
            (Ground::Tile(tile), Some(edges)) => edges.split(piece, tile),
            (Ground::Tile(_), None) => unreachable!("only a plan of areas has tiles"),
        };
        if is_kept {
            self.kept[usize::from(piece.depth)].fetch_add(children.len(), Relaxed);
        }
        Piece::placed(children, piece.depth + 1, is_kept)
    }
}

impl fmt::Debug for Borders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Borders({})", self.plan.id())
    }
}
