//! Merging nodes with those that they are tied to most, to get a smaller graph of the same shape.

use super::Graph;
use crate::hash::scramble;

const UNGROUPED: u32 = u32::MAX;

/// Nodes are visited in a random order within blocks of this many, which stay in the cache.
const BLOCK: usize = 1024;

/// The group of each node, and how many groups there are. None gets more than `most_load` by merging.
///
/// A node may join a group that is already formed. If it had to pair off with a free node, it would often
/// do so across the very gap where the cut belongs.
pub(super) fn group(graph: &Graph, most_load: u64, seed: u64) -> (Vec<u32>, usize) {
    let mut order = Vec::from_iter(0..graph.len());
    for node in 0..graph.len() {
        order.swap(node, node - scramble(seed, node as u64) as usize % (node % BLOCK + 1));
    }
    let (mut groups, mut loads) = (vec![UNGROUPED; graph.len()], Vec::<u64>::new());
    for node in order {
        if groups[node] != UNGROUPED {
            continue;
        }
        let own = graph.loads[node];
        let (mut best, mut best_tie, mut heaviest) = (None, 0.0, 0);
        for &(other, weight) in graph.edges(node) {
            let group = groups[other as usize] as usize;
            let load = *loads.get(group).unwrap_or(&graph.loads[other as usize]);
            let tie = weight as f32 / load as f32;
            heaviest = heaviest.max(weight);
            if tie > best_tie && own + load <= most_load {
                (best, best_tie) = (Some((other as usize, weight)), tie);
            }
        }
        // A node whose real neighbours are full waits for the next level.
        let best = best.filter(|&(_, weight)| weight >= heaviest / 8).map(|(other, _)| other);
        let partner = best.unwrap_or(node);
        if groups[partner] == UNGROUPED {
            groups[partner] = loads.len() as u32;
            loads.push(graph.loads[partner]);
        }
        if partner != node {
            groups[node] = groups[partner];
            loads[groups[node] as usize] += own;
        }
    }
    (groups, loads.len())
}
