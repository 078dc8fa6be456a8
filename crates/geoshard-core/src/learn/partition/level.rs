//! Moving single nodes between all parts: to bring each within its limit, and to lighten the cut.

use std::collections::BinaryHeap;

use super::Graph;

const MOST_PASSES: usize = 4;

struct Parts<'a> {
    graph: &'a Graph,
    of: &'a mut [u32],
    /// What each part can still take. It is negative in one that is over its limit.
    room: Vec<i64>,
    /// The weight of one node's edges to each part. It is all zeros between uses.
    ties: Vec<i64>,
}

/// Changes the part of some nodes, so that parts are within `limits` as far as single moves can do that.
pub(in crate::learn) fn level(graph: &Graph, of: &mut [u32], limits: &[u64]) {
    let mut room = Vec::from_iter(limits.iter().map(|&limit| limit as i64));
    of.iter().zip(&graph.loads).for_each(|(&part, &load)| room[part as usize] -= load as i64);
    let mut parts = Parts { graph, of, room, ties: vec![0; limits.len()] };
    parts.unload();
    for _ in 0..MOST_PASSES {
        let mut moves = 0;
        for node in 0..graph.len() {
            if let Some((1.., to)) = parts.best_move(node, None) {
                parts.shift(node, to);
                moves += 1;
            }
        }
        if moves == 0 {
            break;
        }
    }
}

impl Parts<'_> {
    /// Takes nodes out of parts that are too full, first those that cost the least for their load.
    fn unload(&mut self) {
        let mut queue = BinaryHeap::new();
        let mut emptiest = self.emptiest();
        for node in 0..self.graph.len() {
            queue.extend(self.way_out(node, emptiest).map(|(worth, _)| (worth, node)));
        }
        while let Some((queued, node)) = queue.pop() {
            match self.way_out(node, emptiest) {
                Some((worth, _)) if worth < queued => queue.push((worth, node)),
                Some((_, to)) => {
                    self.shift(node, to);
                    // Staying with one part while it has room keeps what it gets in one piece.
                    if self.room[emptiest] < self.graph.loads[node] as i64 {
                        emptiest = self.emptiest();
                    }
                    for other in self.graph.edges(node).iter().map(|edge| edge.0 as usize) {
                        queue
                            .extend(self.way_out(other, emptiest).map(|(worth, _)| (worth, other)));
                    }
                }
                None => {}
            }
        }
    }

    fn emptiest(&self) -> usize {
        (0..self.room.len()).max_by_key(|&part| self.room[part]).unwrap_or(0)
    }

    /// For a node of a part that is too full, the gain for each unit of its load, and where it would go.
    fn way_out(&mut self, node: usize, emptiest: usize) -> Option<(i64, usize)> {
        if self.room[self.of[node] as usize] >= 0 {
            return None;
        }
        let (gain, to) = self.best_move(node, Some(emptiest))?;
        Some((gain / self.graph.loads[node] as i64, to))
    }

    /// The gain and the part of the best move to a part with room: one next to the node, or `also`.
    fn best_move(&mut self, node: usize, also: Option<usize>) -> Option<(i64, usize)> {
        let (own, load) = (self.of[node] as usize, self.graph.loads[node] as i64);
        let edges = self.graph.edges(node);
        let beside = || edges.iter().map(|edge| self.of[edge.0 as usize] as usize);
        beside().zip(edges).for_each(|(part, edge)| self.ties[part] += i64::from(edge.1));
        let open = beside().chain(also).filter(|&part| part != own && self.room[part] >= load);
        let best = open.map(|part| (self.ties[part] - self.ties[own], part)).max();
        beside().for_each(|part| self.ties[part] = 0);
        best
    }

    fn shift(&mut self, node: usize, to: usize) {
        let load = self.graph.loads[node] as i64;
        self.room[self.of[node] as usize] += load;
        self.room[to] -= load;
        self.of[node] = to as u32;
    }
}
