//! A graph in two sides, improved by Fiduccia and Mattheyses' method.

use std::collections::BinaryHeap;

use super::Graph;

const MOST_PASSES: usize = 6;

pub(super) struct Sides<'a> {
    graph: &'a Graph,
    /// 0 or 1 for each node.
    pub(super) of: Vec<u32>,
    loads: [u64; 2],
    limits: [u64; 2],
    /// How much lighter the cut would be if the node changed sides.
    gains: Vec<i64>,
    on_border: Vec<bool>,
    cut: i64,
}

impl<'a> Sides<'a> {
    pub(super) fn new(graph: &'a Graph, of: Vec<u32>, limits: [u64; 2]) -> Self {
        let (mut loads, mut twice_cut) = ([0; 2], 0);
        let (gains, on_border) = (0..graph.len())
            .map(|node| {
                loads[of[node] as usize] += graph.loads[node];
                let mut ties = [0; 2];
                for &(other, weight) in graph.edges(node) {
                    ties[(of[other as usize] ^ of[node]) as usize] += i64::from(weight);
                }
                twice_cut += ties[1];
                (ties[1] - ties[0], ties[1] > 0)
            })
            .unzip();
        Self { graph, of, loads, limits, gains, on_border, cut: twice_cut / 2 }
    }

    /// The load over the limits, and then the weight of the cut. Less is better.
    pub(super) fn cost(&self) -> (u64, i64) {
        let over = |side: usize| self.loads[side].saturating_sub(self.limits[side]);
        (over(0) + over(1), self.cut)
    }

    pub(super) fn improve(&mut self) {
        for _ in 0..MOST_PASSES {
            let before = self.cost();
            self.pass();
            if self.cost() == before {
                break;
            }
        }
    }

    /// Moves the best node again and again, even at a loss, and then goes back to the best state.
    fn pass(&mut self) {
        let count = self.graph.len();
        // A side that is too full may have no border to give from.
        let is_over = [0, 1].map(|side| self.loads[side] > self.limits[side]);
        let mut queues = [0, 1].map(|side| {
            let movable = (0..count).filter(|&node| {
                self.of[node] as usize == side && (self.on_border[node] || is_over[side])
            });
            BinaryHeap::from_iter(movable.map(|node| (self.gains[node], node)))
        });
        let (mut is_moved, mut moves) = (vec![false; count], Vec::new());
        let (mut best, mut kept) = (self.cost(), 0);
        let patience = (count / 16).clamp(12, 200);
        while moves.len() < kept + patience {
            for queue in &mut queues {
                let is_stale =
                    |&(gain, node): &(i64, usize)| is_moved[node] || gain != self.gains[node];
                while queue.peek().is_some_and(is_stale) {
                    queue.pop();
                }
            }
            let side = match (0..2).find(|&side| self.loads[side] > self.limits[side]) {
                Some(over) => over,
                None => usize::from(queues[1].peek() > queues[0].peek()),
            };
            let Some((_, node)) = queues[side].pop() else { break };
            is_moved[node] = true;
            moves.push(node);
            self.flip(node);
            for other in self.graph.edges(node).iter().map(|edge| edge.0 as usize) {
                if !is_moved[other] {
                    queues[self.of[other] as usize].push((self.gains[other], other));
                }
            }
            if self.cost() < best {
                (best, kept) = (self.cost(), moves.len());
            }
        }
        moves.drain(kept..).rev().for_each(|node| self.flip(node));
    }

    fn flip(&mut self, node: usize) {
        let from = self.of[node];
        self.of[node] = 1 - from;
        self.loads[from as usize] -= self.graph.loads[node];
        self.loads[1 - from as usize] += self.graph.loads[node];
        self.cut -= self.gains[node];
        self.gains[node] = -self.gains[node];
        self.on_border[node] = true;
        for &(other, weight) in self.graph.edges(node) {
            let (other, change) = (other as usize, 2 * i64::from(weight));
            self.gains[other] += if self.of[other] == from { change } else { -change };
            self.on_border[other] = true;
        }
    }
}
