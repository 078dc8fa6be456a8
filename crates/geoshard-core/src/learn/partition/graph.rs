//! An undirected graph in compressed rows.

/// Each edge is listed at both of its ends. The weights of all edges sum to less than 2³¹.
#[derive(Default)]
pub(in crate::learn) struct Graph {
    /// The load of each node.
    pub(in crate::learn) loads: Vec<u64>,
    /// Where each node's edges end.
    ends: Vec<usize>,
    /// The other node, and the weight.
    edges: Vec<(u32, u32)>,
}

impl Graph {
    /// From edges that are listed at one end or both, any number of times.
    pub(in crate::learn) fn from_edges(loads: &[u64], edges: &[(u32, u32, u32)]) -> Self {
        let both_ways =
            || edges.iter().flat_map(|&(a, b, weight)| [(a, b, weight), (b, a, weight)]);
        let mut next = vec![0; loads.len() + 1];
        both_ways().for_each(|(from, ..)| next[from as usize + 1] += 1);
        (0..loads.len()).for_each(|node| next[node + 1] += next[node]);
        let mut listed = vec![(0, 0); 2 * edges.len()];
        for (from, to, weight) in both_ways() {
            listed[next[from as usize]] = (to, weight);
            next[from as usize] += 1;
        }
        let (mut rows, mut start) = (Rows::new(loads.len()), 0);
        for (&load, &end) in loads.iter().zip(&next) {
            listed[start..end].iter().for_each(|&(to, weight)| rows.add(to, weight));
            rows.end_node(load);
            start = end;
        }
        rows.graph
    }

    pub(in crate::learn) fn len(&self) -> usize {
        self.loads.len()
    }

    pub(in crate::learn) fn total_load(&self) -> u64 {
        self.loads.iter().sum()
    }

    #[inline]
    pub(in crate::learn) fn edges(&self, node: usize) -> &[(u32, u32)] {
        &self.edges[node.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[node]]
    }

    pub(in crate::learn) fn total_weight(&self) -> u64 {
        self.edges.iter().map(|edge| u64::from(edge.1)).sum::<u64>() / 2
    }

    /// The graph whose nodes are `count` groups of these.
    pub(in crate::learn) fn contract(&self, groups: &[u32], count: usize) -> Self {
        // The members of each group, as linked lists.
        let (mut first, mut next) = (vec![usize::MAX; count], vec![usize::MAX; self.len()]);
        for (node, &group) in groups.iter().enumerate().rev() {
            next[node] = std::mem::replace(&mut first[group as usize], node);
        }
        let mut rows = Rows::new(count);
        for mut node in first {
            let mut load = 0;
            while node != usize::MAX {
                load += self.loads[node];
                for &(to, weight) in self.edges(node) {
                    rows.add(groups[to as usize], weight);
                }
                node = next[node];
            }
            rows.end_node(load);
        }
        rows.graph
    }

    /// The graph of each of `count` groups by itself, with the numbers that its nodes have here.
    pub(in crate::learn) fn divide(&self, groups: &[u32], count: usize) -> Vec<(Self, Vec<u32>)> {
        let mut parts = Vec::from_iter((0..count).map(|_| (Self::default(), Vec::new())));
        let renumbered = Vec::from_iter((0..).zip(groups).map(|(node, &group)| {
            let members = &mut parts[group as usize].1;
            members.push(node);
            members.len() as u32 - 1
        }));
        for (node, &group) in groups.iter().enumerate() {
            let part = &mut parts[group as usize].0;
            let inside = self.edges(node).iter().filter(|edge| groups[edge.0 as usize] == group);
            part.edges.extend(inside.map(|&(to, weight)| (renumbered[to as usize], weight)));
            part.ends.push(part.edges.len());
            part.loads.push(self.loads[node]);
        }
        parts
    }
}

/// Builds a graph node by node. It sums repeated edges, and drops those from a node to itself.
struct Rows {
    graph: Graph,
    row_start: usize,
    /// One past where each node was last listed in the edges.
    listed: Vec<usize>,
}

impl Rows {
    fn new(nodes: usize) -> Self {
        Self { graph: Graph::default(), row_start: 0, listed: vec![0; nodes] }
    }

    #[inline]
    fn add(&mut self, to: u32, weight: u32) {
        let listed = &mut self.listed[to as usize];
        if *listed > self.row_start {
            self.graph.edges[*listed - 1].1 += weight;
        } else if to as usize != self.graph.len() {
            self.graph.edges.push((to, weight));
            *listed = self.graph.edges.len();
        }
    }

    fn end_node(&mut self, load: u64) {
        self.row_start = self.graph.edges.len();
        self.graph.ends.push(self.row_start);
        self.graph.loads.push(load);
    }
}
