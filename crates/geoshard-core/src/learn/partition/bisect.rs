//! Cutting a graph in two, and the halves in two again.

use super::sides::Sides;
use super::{Graph, coarsen};
use crate::hash::scramble;

/// A graph of this few nodes is cut directly.
const COARSEST: usize = 48;

/// From this many nodes down, a graph is cheap enough to coarsen and cut in several ways.
const FEW_NODES: usize = 2000;

/// The part of each node, for parts whose loads are in proportion to `shares`.
///
/// A part may be over its share by `slack`, or by more where heavy nodes leave no choice.
pub(in crate::learn) fn split(graph: &Graph, shares: &[f64], slack: f64) -> Vec<u32> {
    let mut parts = vec![0; graph.len()];
    if shares.len() < 2 || graph.len() == 0 {
        return parts;
    }
    let halves = <[&[f64]; 2]>::from(shares.split_at(shares.len() / 2));
    let (total, sum) = (graph.total_load() as f64, shares.iter().sum::<f64>());
    let aims = halves.map(|half| total * half.iter().sum::<f64>() / sum);
    // Each level of cuts gets its part of the slack, and hands on what it does not use.
    let levels = f64::from(shares.len().next_power_of_two().ilog2());
    let limits = aims.map(|aim| (aim * (1.0 + slack / levels)).ceil() as u64);
    let sides = Bisection { limits, finest: graph.len() }.best_of(graph, 0, true).of;
    if shares.len() == 2 {
        return sides;
    }
    for (side, (half, nodes)) in graph.divide(&sides, 2).iter().enumerate() {
        let left = aims[side] * (1.0 + slack) / half.total_load().max(1) as f64 - 1.0;
        let first = (side * halves[0].len()) as u32;
        for (&node, part) in nodes.iter().zip(split(half, halves[side], left.max(0.0))) {
            parts[node as usize] = first + part;
        }
    }
    parts
}

struct Bisection {
    limits: [u64; 2],
    /// The number of nodes before any coarsening.
    finest: usize,
}

impl Bisection {
    fn best_of<'a>(&self, graph: &'a Graph, seed: u64, may_repeat: bool) -> Sides<'a> {
        let repeats = may_repeat && graph.len() <= FEW_NODES.min(self.finest / 6);
        let tries = (0..if repeats { 4 } else { 1 })
            .map(|attempt| self.once(graph, scramble(seed, attempt), may_repeat && !repeats));
        tries.min_by_key(Sides::cost).expect("there is at least one try")
    }

    fn once<'a>(&self, graph: &'a Graph, seed: u64, may_repeat: bool) -> Sides<'a> {
        let total = graph.total_load();
        let mean = total / graph.len() as u64;
        // Coarse nodes cannot meet the limits exactly, and the finer levels make up for it.
        let leeway = if graph.len() == self.finest { 0 } else { mean / 2 };
        let limits = self.limits.map(|limit| limit + leeway);
        let improved = |of: Vec<u32>| {
            let mut sides = Sides::new(graph, of, limits);
            sides.improve();
            sides
        };
        if graph.len() > COARSEST {
            let smaller_side = self.limits[0].min(self.limits[1]);
            let (groups, count) = coarsen::group(graph, (6 * mean).min(smaller_side / 4), seed);
            if count < graph.len() * 9 / 10 {
                let coarse = graph.contract(&groups, count);
                let sides = self.best_of(&coarse, seed, may_repeat).of;
                return improved(groups.iter().map(|&group| sides[group as usize]).collect());
            }
        }
        // The smaller side starts as one node, and grows since the other is over its limit.
        let small = u32::from(self.limits[1] < self.limits[0]);
        let grown = (0..(self.finest / 64).clamp(2, 6) as u64).map(|attempt| {
            let mut of = vec![1 - small; graph.len()];
            of[scramble(seed, attempt) as usize % graph.len()] = small;
            improved(of)
        });
        grown.min_by_key(Sides::cost).expect("there is at least one try")
    }
}
