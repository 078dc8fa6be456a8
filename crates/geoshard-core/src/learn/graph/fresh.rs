//! A new plan: one compact piece a partition, or several that are dealt so as to even out the stream.

use super::deal::two_of;
use super::{FEWEST_NODES_IN_A_PIECE, MOST_PIECES, Unpinned};
use crate::learn::FEWEST_TO_BE_HOT;
use crate::learn::cut::Cutter;
use crate::learn::located::Located;
use crate::learn::partition::{level, split};
use crate::learn::pin::Pinned;
use crate::plan::{Pin, Ranges};

/// Half of a piece may be this far over its share, to get a better border. Dealing makes up for it.
const SLACK_OF_A_HALF: f64 = 0.1;

pub(in crate::learn) struct GraphCut {
    unpinned: Unpinned,
    finest: u8,
    pins: Vec<Pin>,
    /// The partitions that have room beside the pins, and how much.
    partitions: Vec<u32>,
    shares: Vec<f64>,
    slack: f64,
    /// The pieces that each partition's area has been cut into so far.
    per_partition: u32,
    /// The piece of each node. Those that were cut from one partition have numbers that follow each other.
    pieces: Vec<u32>,
}

impl GraphCut {
    /// One piece a partition. It is `None` if the sample has too few places.
    pub(in crate::learn) fn new(cutter: Cutter<'_>, sample: &Located) -> Option<Self> {
        let total = sample.records.len();
        let heavy_above = (total / cutter.partitions as usize).max(FEWEST_TO_BE_HOT - 1);
        let pinned = Pinned::place(cutter, &sample.leaves, total, heavy_above);
        let free = total as f64 - pinned.loads.iter().sum::<f64>();
        let (partitions, shares): (Vec<u32>, Vec<f64>) = pinned.room(free).into_iter().unzip();
        let unpinned = Unpinned::new(sample, &pinned.pins, &[], shares.len())?;
        let slack = cutter.spare(total) / 2.0;
        let pieces = split(&unpinned.places.graph, &shares, slack);
        let (finest, pins) = (cutter.finest, pinned.pins);
        Some(Self { unpinned, finest, pins, partitions, shares, slack, per_partition: 1, pieces })
    }

    /// The ranges with `per_partition` pieces for each partition, which is a power of two.
    /// It is `None` if they would be too small or too many.
    pub(in crate::learn) fn cut(&mut self, per_partition: u32) -> Option<Ranges> {
        let count = self.shares.len() * per_partition as usize;
        let graph = &self.unpinned.places.graph;
        if count > MOST_PIECES.min(graph.len() / FEWEST_NODES_IN_A_PIECE) {
            return None;
        }
        while self.per_partition < per_partition {
            let whole = graph.divide(&self.pieces, self.shares.len() * self.per_partition as usize);
            for (piece, nodes) in whole {
                for (node, half) in nodes.into_iter().zip(split(&piece, &[1.0; 2], SLACK_OF_A_HALF))
                {
                    self.pieces[node as usize] = 2 * self.pieces[node as usize] + half;
                }
            }
            self.per_partition *= 2;
        }
        let pieces = Vec::from_iter(
            self.pieces.iter().map(|piece| piece / (self.per_partition / per_partition)),
        );
        // Pieces that lie side by side start apart, so that a change which the sample does not show is shared too.
        let mut owners = Vec::from_iter((0..count).map(|piece| (piece % self.shares.len()) as u32));
        if per_partition > 1 {
            let dealer = self.unpinned.dealer(&pieces, owners, &self.shares);
            owners = dealer.deal(|random| two_of(count, random));
        }
        let mut parts = Vec::from_iter(pieces.iter().map(|&piece| owners[piece as usize]));
        let limit = |share: &f64| (share * (1.0 + self.slack)).ceil() as u64;
        level(graph, &mut parts, &Vec::from_iter(self.shares.iter().map(limit)));
        let tiles = self.unpinned.places.tiles.iter();
        let partitions = tiles.map(|&(_, node)| self.partitions[parts[node as usize] as usize]);
        self.unpinned.ranges(partitions, self.finest, self.pins.clone())
    }
}
