//! A frame, halved again and again into boxes that each have one set of owners.

use std::collections::HashMap;

use super::lattice::{Frame, Lattice};
use crate::Borders;
use crate::borders::{Owners, PieceRef, Probe};

/// When a box that a border may run through is small enough to go whole to the owners of its centre.
#[derive(Clone, Copy)]
pub(super) struct Fineness {
    /// Its largest radius, in radians.
    pub(super) radius: f64,
    /// How many times smaller it is than the smallest cell or area beside it.
    pub(super) boxes_a_radius: f64,
}

#[derive(Clone, Copy)]
pub(super) enum Node {
    Leaf {
        /// An index into the mosaic's `owners`.
        label: u32,
        /// The radius of its smallest box that a border may run through. With none it is infinite.
        doubt: f32,
    },
    /// The lower half is the node with this index, and the upper half is the next.
    Halved { axis: u8, at: u32, halves: u32 },
}

pub(super) struct Mosaic {
    pub(super) frame: Frame,
    /// The root is the last.
    pub(super) nodes: Vec<Node>,
    pub(super) owners: Vec<Owners>,
    /// The radius of the largest box that went by its centre.
    pub(super) largest_undecided: f64,
    pub(super) visited: usize,
}

struct Laying<'a> {
    borders: &'a Borders,
    lattice: Lattice,
    fineness: Fineness,
    most_boxes: usize,
    /// A box this small is drawn from pieces of its own.
    patch_radius: f64,
    salted_labels: HashMap<Owners, u32>,
    mosaic: Mosaic,
}

impl Mosaic {
    /// It is `None` if that takes more than `most_boxes`.
    pub(super) fn lay(
        borders: &Borders,
        lattice: Lattice,
        frame: Frame,
        fineness: Fineness,
        most_boxes: usize,
    ) -> Option<Self> {
        let owners = (0..borders.plan().partitions()).map(Owners::One).collect();
        let mosaic = Self { frame, nodes: Vec::new(), owners, largest_undecided: 0.0, visited: 0 };
        let salted_labels = HashMap::new();
        let patch_radius = Probe::of_box(lattice.rect(frame)).radius / 32.0;
        let mut laying =
            Laying { borders, lattice, fineness, most_boxes, patch_radius, salted_labels, mosaic };
        let root = laying.node(frame, &borders.roots(), 0.0)?;
        laying.mosaic.nodes.push(root);
        Some(laying.mosaic)
    }
}

impl Laying<'_> {
    /// A box whose radius is within `small` goes by its centre, which is far cheaper than a look at the pieces.
    fn node(&mut self, frame: Frame, pieces: &[PieceRef], small: f64) -> Option<Node> {
        self.mosaic.visited += 1;
        if self.mosaic.visited > self.most_boxes {
            return None;
        }
        let probe = Probe::of_box(self.lattice.rect(frame));
        if probe.radius <= small {
            return Some(self.by_center(&probe));
        }
        let near = self.borders.narrow(pieces, &probe);
        if let Some(owners) = PieceRef::sole_owners(&near) {
            return Some(Node::Leaf { label: self.label(owners), doubt: f32::INFINITY });
        }
        let detail = near.iter().map(|piece| piece.detail).fold(f32::INFINITY, f32::min);
        let small = match self.lattice.is_exact() {
            true => 0.0,
            false => self.fineness.radius.min(f64::from(detail) / self.fineness.boxes_a_radius),
        };
        let Some((axis, at)) = self.cut(frame).filter(|_| probe.radius > small) else {
            return Some(self.by_center(&probe));
        };
        let is_patch = probe.radius < self.patch_radius
            && near.iter().any(|piece| piece.is_kept && !piece.is_final());
        let near = if is_patch { self.borders.set_apart(near) } else { near };
        let (mut lower, mut upper) = (frame, frame);
        (lower[1][axis], upper[0][axis]) = (at, at);
        let halves = [self.node(lower, &near, small)?, self.node(upper, &near, small)?];
        if let [Node::Leaf { label, doubt }, Node::Leaf { label: other, doubt: also }] = halves
            && label == other
        {
            return Some(Node::Leaf { label, doubt: doubt.min(also) });
        }
        let nodes = &mut self.mosaic.nodes;
        nodes.extend(halves);
        Some(Node::Halved { axis: axis as u8, at, halves: nodes.len() as u32 - 2 })
    }

    fn by_center(&mut self, probe: &Probe) -> Node {
        // On an exact lattice only a single step goes by its centre, and no border runs through that.
        if !self.lattice.is_exact() {
            self.mosaic.largest_undecided = self.mosaic.largest_undecided.max(probe.radius);
        }
        let label = self.label(&self.borders.owners_at(probe.at));
        Node::Leaf { label, doubt: probe.radius as f32 }
    }

    /// The axis and the step to halve a frame at. It is the roundest, so that cuts follow the edges of cells.
    fn cut(&self, frame @ [low, high]: Frame) -> Option<(usize, u32)> {
        let roundest = |axis: usize| {
            let last = high[axis] - 1;
            (last > low[axis]).then(|| (axis, last & u32::MAX << (low[axis] ^ last).ilog2()))
        };
        let (Some(across), Some(up)) = (roundest(0), roundest(1)) else {
            return roundest(0).or(roundest(1));
        };
        let is_across = match self.lattice.is_exact() {
            true => across.1.trailing_zeros() >= up.1.trailing_zeros(),
            false => Probe::is_wide(self.lattice.rect(frame)),
        };
        Some(if is_across { across } else { up })
    }

    fn label(&mut self, owners: &Owners) -> u32 {
        if let Owners::One(partition) = owners {
            return *partition;
        }
        *self.salted_labels.entry(owners.clone()).or_insert_with(|| {
            self.mosaic.owners.push(owners.clone());
            self.mosaic.owners.len() as u32 - 1
        })
    }
}
