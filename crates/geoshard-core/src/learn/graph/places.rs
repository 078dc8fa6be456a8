//! The graph of a sample: small cells as nodes, and pairs of neighbouring records as edges.

use super::nearest::Nearest;
use super::tiles::{self, Tile};
use crate::learn::cut::Leaf;
use crate::learn::partition::Graph;
use crate::plan::Range;
use crate::sphere::{self, Vector};
use crate::{Cell, Grid};

/// More nodes would only let borders follow the chance gaps of the sample.
pub(super) const MOST_NODES: usize = 40_000;

/// About this many leaves are searched for their neighbours, and at least one of each node.
const MOST_POINTS: usize = 100_000;

/// Each is tied to this many of the nearest.
const NEIGHBOURS: usize = 16;

/// What the edges that stand for the cost of a range weigh in all, beside the pairs of neighbours.
const WEIGHT_OF_RANGES: f64 = 0.01;

/// What the weights of all pairs of neighbours sum to.
const TOTAL_WEIGHT: f64 = (1u32 << 29) as f64;

pub(super) struct Places {
    pub(super) graph: Graph,
    /// The node of each leaf.
    pub(super) leaf_nodes: Vec<u32>,
    /// The cell of each node.
    pub(super) cells: Vec<Cell>,
    /// Cells that cover the Earth in order, each with its node. One with no records has that of the
    /// nearest record, which may be far away in the grid's order.
    pub(super) tiles: Vec<(Cell, u32)>,
}

/// A leaf that stands for some of its node's records.
struct Point {
    at: Vector,
    node: u32,
    records: f64,
}

impl Places {
    /// There must be a leaf. No tile crosses the start of one of the `old` ranges.
    pub(super) fn new(grid: Grid, leaves: &[Leaf], old: &[Range]) -> Self {
        let tiles = tiles::cover(grid, leaves, MOST_NODES, old);
        let occupied = || tiles.iter().filter(|tile| !tile.leaves.is_empty());
        let step = leaves.len().div_ceil(MOST_POINTS);
        let (mut points, mut loads, mut leaf_nodes) = (Vec::new(), Vec::new(), Vec::new());
        for (node, tile) in (0..).zip(occupied()) {
            let own = &leaves[tile.leaves.clone()];
            loads.push(own.iter().map(|leaf| leaf.1 as u64).sum());
            leaf_nodes.resize(tile.leaves.end, node);
            points.extend(own.chunks(step).map(|run| Point {
                at: middle(run[run.len() / 2].0),
                node,
                records: run.iter().map(|leaf| leaf.1 as f64).sum(),
            }));
        }
        let tree = Nearest::new(points.iter().map(|point| (point.at, point.node)).collect());
        let mut edges = neighbour_edges(&points, &tree);

        let mut found = Vec::new();
        let mut node_of = |tile: &Tile| match tile.leaves.is_empty() {
            true => {
                tree.find(middle(tile.cell), 1, &mut found);
                found[0].1
            }
            false => leaf_nodes[tile.leaves.start],
        };
        let cells = occupied().map(|tile| tile.cell).collect();
        let tiles = Vec::from_iter(tiles.iter().map(|tile| (tile.cell, node_of(tile))));
        // A cut between two tiles that follow each other costs a range. These light edges keep plans
        // short, and tie towns that have no neighbours to the land round them.
        let weight = (WEIGHT_OF_RANGES * TOTAL_WEIGHT / tiles.len() as f64).ceil() as u32;
        edges.extend(tiles.windows(2).map(|pair| (pair[0].1, pair[1].1, weight)));
        Self { graph: Graph::from_edges(&loads, &edges), leaf_nodes, cells, tiles }
    }
}

fn middle(cell: Cell) -> Vector {
    let center = cell.center();
    sphere::from_degrees(center.lon(), center.lat())
}

/// Ties each point to its nearest. A tie fades past the distance that is usual in this sample, so a cut
/// through empty land is nearly free, though records there have nearest ones too.
fn neighbour_edges(points: &[Point], tree: &Nearest<u32>) -> Vec<(u32, u32, u32)> {
    let mut found = Vec::new();
    let mut reaches =
        Vec::from_iter(points.iter().step_by(points.len().div_ceil(500)).map(|point| {
            tree.find(point.at, NEIGHBOURS + 1, &mut found);
            found[found.len() - 1].0
        }));
    reaches.sort_by(f64::total_cmp);
    // A tie has half its weight at half the usual distance to the farthest neighbour. These are squares.
    let usual = (reaches[reaches.len() / 2] / 4.0).max(f64::MIN_POSITIVE);

    let (mut edges, mut total) = (Vec::<(u32, u32, f64)>::new(), 0.0);
    for own in points.chunk_by(|a, b| a.node == b.node) {
        let first = edges.len();
        for point in own {
            tree.find(point.at, NEIGHBOURS + 1, &mut found);
            for &(squared_distance, other) in &found {
                let weight = point.records / (1.0 + squared_distance / usual);
                total += weight;
                match edges[first..].iter_mut().find(|edge| edge.1 == other) {
                    Some(edge) => edge.2 += weight,
                    None => edges.push((point.node, other, weight)),
                }
            }
        }
    }
    let whole = |weight: f64| (weight / total * TOTAL_WEIGHT).ceil() as u32;
    edges.into_iter().map(|(a, b, weight)| (a, b, whole(weight))).collect()
}
