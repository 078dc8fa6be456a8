//! Dealing pieces to partitions, so that each has its share in every stretch of the stream.
//!
//! It swaps pieces while that lowers the sum of the squared differences from those shares. Chance in the
//! counts adds the same to that sum however the pieces lie, on average, so stretches can be short.

use crate::hash::scramble;
use crate::learn::partition::Graph;

/// Sums are kept in this many lanes, which the compiler turns into vector instructions.
const LANES: usize = 8;

/// An excess over the whole sample counts as one so many times as large in every stretch.
const WEIGHT_OF_THE_WHOLE: f32 = 2.0;

/// Parting a hundredth of all neighbours costs as much as an excess of a hundredth.
const COST_OF_SPLIT: f32 = 0.01;

/// How much worse the first swaps may make things, as a part of a piece's own sum of squares.
const FIRST_ALLOWANCE: f32 = 0.02;

const MOST_STEPS: usize = 600_000;

pub(super) struct Dealer {
    /// The pieces as nodes.
    graph: Graph,
    /// The length of a row: a value for each stretch, one for the whole sample, and zeros to fill the lanes.
    width: usize,
    /// A row for each piece: its load, as a part of a partition's mean.
    pieces: Vec<f32>,
    /// A row for each partition: its load less its share.
    excess: Vec<f32>,
    /// The cost of a unit of the cut's weight.
    cut_cost: f32,
    owners: Vec<u32>,
}

impl Dealer {
    /// `records` has the piece of each record in the stream's order, and `shares` each partition's part of them.
    /// `all_weight` is that of all edges, inside the pieces too.
    pub(super) fn new(
        graph: Graph,
        all_weight: u64,
        records: impl ExactSizeIterator<Item = u32>,
        stretches: usize,
        shares: &[f64],
        owners: Vec<u32>,
    ) -> Self {
        let (count, width) = (records.len(), (stretches + 1).next_multiple_of(LANES));
        let mut counts = vec![0u32; graph.len() * width];
        for (index, piece) in records.enumerate() {
            counts[piece as usize * width + index * stretches / count] += 1;
        }
        // With these scales, the sum of all squares is the mean square of the relative excess.
        let unit = (shares.len() as f32).sqrt() / count as f32;
        let in_stretch = unit * (stretches as f32).sqrt();
        let mut pieces = Vec::from_iter(counts.iter().map(|&count| count as f32 * in_stretch));
        let (mut excess, mut all) = (vec![0.0; shares.len() * width], vec![0.0; width]);
        for (piece, row) in pieces.chunks_mut(width).enumerate() {
            row[stretches] = graph.loads[piece] as f32 * unit * WEIGHT_OF_THE_WHOLE;
            add(&mut excess[owners[piece] as usize * width..], 1.0, row);
            add(&mut all, 1.0, row);
        }
        let sum: f64 = shares.iter().sum();
        for (row, share) in excess.chunks_mut(width).zip(shares) {
            add(row, -(share / sum) as f32, &all);
        }
        let cut_cost = COST_OF_SPLIT / all_weight.max(1) as f32;
        Self { graph, width, pieces, excess, cut_cost, owners }
    }

    /// The partition of each piece. `pick` draws two pieces that may trade places, from a
    /// random number.
    pub(super) fn deal(mut self, pick: impl Fn(u64) -> [usize; 2]) -> Vec<u32> {
        let count = self.owners.len();
        let steps = (8 * count * count).min(MOST_STEPS);
        // Early on, a swap may make things a little worse, to get out of a poor arrangement.
        let typical = self.pieces.iter().map(|load| load * load).sum::<f32>() / count as f32;
        let first_allowance = FIRST_ALLOWANCE * typical;
        for step in 0..steps {
            let [a, b] = pick(scramble(0, step as u64));
            let left = (1.0 - 1.25 * step as f32 / steps as f32).max(0.0);
            if self.owners[a] != self.owners[b] && self.cost(a, b) < first_allowance * left * left {
                self.swap(a, b);
            }
        }
        self.owners
    }

    /// What swapping two pieces would add to the sum of squares and to the cost of the cut.
    fn cost(&self, a: usize, b: usize) -> f32 {
        let (from, to) = (self.owners[a], self.owners[b]);
        let pieces = self.lanes(&self.pieces, a).zip(self.lanes(&self.pieces, b));
        let partitions =
            self.lanes(&self.excess, from as usize).zip(self.lanes(&self.excess, to as usize));
        let mut sums = [0.0; LANES];
        for ((a, b), (from, to)) in pieces.zip(partitions) {
            for lane in 0..LANES {
                let moved = a[lane] - b[lane];
                sums[lane] += moved * (moved - from[lane] + to[lane]);
            }
        }
        let torn = |piece: usize, other: usize, from: u32, to: u32| {
            let edges = self.graph.edges(piece).iter().filter(|edge| edge.0 as usize != other);
            let change = edges.map(|&(beside, weight)| {
                let owner = self.owners[beside as usize];
                i64::from(weight) * (i64::from(owner == from) - i64::from(owner == to))
            });
            change.sum::<i64>()
        };
        let cut = torn(a, b, from, to) + torn(b, a, to, from);
        2.0 * sums.iter().sum::<f32>() + self.cut_cost * cut as f32
    }

    fn lanes<'a>(&self, rows: &'a [f32], row: usize) -> impl Iterator<Item = &'a [f32; LANES]> {
        rows[row * self.width..][..self.width].as_chunks().0.iter()
    }

    fn swap(&mut self, a: usize, b: usize) {
        for (piece, other) in [(a, b), (b, a)] {
            let row = &self.pieces[piece * self.width..][..self.width];
            add(&mut self.excess[self.owners[piece] as usize * self.width..], -1.0, row);
            add(&mut self.excess[self.owners[other] as usize * self.width..], 1.0, row);
        }
        self.owners.swap(a, b);
    }
}

fn add(sums: &mut [f32], factor: f32, row: &[f32]) {
    sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += factor * value);
}

/// Two numbers below `count`, one from each half of a random number.
pub(super) fn two_of(count: usize, random: u64) -> [usize; 2] {
    [random >> 32, random & 0xffff_ffff].map(|bits| ((bits * count as u64) >> 32) as usize)
}
