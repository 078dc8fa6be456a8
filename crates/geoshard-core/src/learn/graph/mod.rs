//! Cutting a sample where few neighbours are parted, and writing the result as ranges.

mod deal;
mod fresh;
mod nearest;
mod places;
mod shift;
mod tiles;

use deal::Dealer;
pub(super) use fresh::GraphCut;
use places::Places;
pub(super) use shift::shift;

use super::MOST_ENTRIES;
use super::cut::Leaf;
use super::located::Located;
use crate::metrics::stretch_count;
use crate::plan::{Pin, Range, Ranges};

/// A piece needs this many nodes for its borders to be a matter of choice.
const FEWEST_NODES_IN_A_PIECE: usize = 8;

/// With more pieces than this, a plan has no room for their borders.
const MOST_PIECES: usize = 4096;

/// The records that are not in pinned cells, as a graph.
struct Unpinned {
    places: Places,
    leaves: Vec<Leaf>,
    /// The node of each record, in the stream's order.
    records: Vec<u32>,
}

impl Unpinned {
    /// It is `None` if there are too few places to cut into `partitions`.
    fn new(sample: &Located, pins: &[Pin], old: &[Range], partitions: usize) -> Option<Self> {
        let mut leaves = Vec::new();
        let renumbered = Vec::from_iter(sample.leaves.iter().map(|leaf| {
            let is_pinned = pins.binary_search_by_key(&leaf.0, |pin| pin.cell).is_ok();
            (!is_pinned).then(|| {
                leaves.push(*leaf);
                leaves.len() as u32 - 1
            })
        }));
        let fewest = FEWEST_NODES_IN_A_PIECE * partitions;
        if partitions < 2 || leaves.len() < fewest || fewest > places::MOST_NODES {
            return None;
        }
        let places = Places::new(leaves[0].0.grid(), &leaves, old);
        let records = sample.records.iter().filter_map(|&leaf| renumbered[leaf as usize]);
        let records = records.map(|leaf| places.leaf_nodes[leaf as usize]).collect();
        (places.graph.len() >= fewest).then_some(Self { places, leaves, records })
    }

    /// A dealer of the pieces that nodes are in, each of which starts with one of its `owners`.
    fn dealer(&self, pieces: &[u32], owners: Vec<u32>, shares: &[f64]) -> Dealer {
        let graph = &self.places.graph;
        Dealer::new(
            graph.contract(pieces, owners.len()),
            graph.total_weight(),
            self.records.iter().map(|&node| pieces[node as usize]),
            2 * stretch_count(self.records.len(), shares.len() as u32),
            shares,
            owners,
        )
    }

    /// The ranges that give each tile its partition, or `None` if a plan has no room for them.
    fn ranges(
        &self,
        partitions: impl Iterator<Item = u32>,
        finest: u8,
        pins: Vec<Pin>,
    ) -> Option<Ranges> {
        let tiles = self.places.tiles.iter().zip(partitions);
        let mut ranges =
            Vec::from_iter(tiles.map(|(&(from, _), partition)| Range { from, partition }));
        ranges.dedup_by_key(|range| range.partition);
        let room = MOST_ENTRIES.checked_sub(pins.len())?;
        if ranges.len() > room {
            self.drop_empty(&mut ranges, room);
        }
        (ranges.len() <= room).then_some(Ranges { finest, ranges, pins })
    }

    /// Lets ranges that have no records join the one before them, the shortest first, until `room` are left.
    fn drop_empty(&self, ranges: &mut Vec<Range>, room: usize) {
        let start =
            |range: &Range| self.leaves.partition_point(|leaf| leaf.0.path() < range.from.path());
        let mut empty = Vec::from_iter(
            (ranges.windows(2).skip(1))
                .filter(|pair| start(&pair[0]) == start(&pair[1]))
                .map(|pair| (pair[1].from.path() - pair[0].from.path(), pair[0].from)),
        );
        empty.sort_unstable();
        empty.truncate(ranges.len() - room);
        empty.sort_unstable_by_key(|(_, from)| *from);
        ranges.retain(|range| empty.binary_search_by_key(&range.from, |(_, from)| *from).is_err());
        ranges.dedup_by_key(|range| range.partition);
    }
}
