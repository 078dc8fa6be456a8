//! Polygons from an area's ways, in exact integers. Roles and directions are not trusted.
//!
//! An edge that occurs twice cancels, as between touching holes. What is left must close up, and may
//! meet only at shared nodes. Crossing an edge then always goes between inside and outside.

use std::cmp::Ordering;
use std::collections::HashMap;

use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{AABB, RTree};

use super::pbf::Spot;

/// A shell that runs counter-clockwise, then its holes. Each ring ends where it starts.
pub(super) type Rings = Vec<Vec<Spot>>;

/// Sound areas compare each edge with a few others. This many on average means a tangle.
const MOST_PAIRS_AN_EDGE: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Flaw {
    Open,
    Crossing,
    Empty,
}

/// Above zero if `c` is to the left of the way from `a` to `b`.
fn turn(a: Spot, b: Spot, c: Spot) -> i128 {
    let from_a = |to: Spot, axis: usize| i128::from(to[axis]) - i128::from(a[axis]);
    from_a(b, 0) * from_a(c, 1) - from_a(b, 1) * from_a(c, 0)
}

pub(super) fn is_counter_clockwise(ring: &[Spot]) -> bool {
    ring.windows(2).map(|edge| turn(ring[0], edge[0], edge[1])).sum::<i128>() > 0
}

/// Whether they have any point in common but a shared end. Each has its lesser end first.
fn clash([a, b]: [Spot; 2], [c, d]: [Spot; 2]) -> bool {
    let sides = [turn(a, b, c), turn(a, b, d), turn(c, d, a), turn(c, d, b)].map(i128::signum);
    let within =
        [(a, c, b), (a, d, b), (c, a, d), (c, b, d)].map(|(from, at, to)| from < at && at < to);
    (sides[0] * sides[1] < 0 && sides[2] * sides[3] < 0)
        || sides.iter().zip(within).any(|(&side, within)| side == 0 && within)
}

struct Graph {
    /// In order, each with its lesser end first.
    edges: Vec<[Spot; 2]>,
    tree: RTree<GeomWithData<Rectangle<[f64; 2]>, usize>>,
    /// Half-edge `2e` runs along edge `e`, and `2e + 1` against it. This gives the next one clockwise
    /// round the node that it leaves.
    clockwise: Vec<usize>,
    /// For each edge whose sides are known, the half-edge that has the inside on its left.
    inward: Vec<Option<usize>>,
}

pub(super) fn assemble(ways: &[Vec<Spot>]) -> Result<Vec<Rings>, Flaw> {
    let mut graph = Graph::new(ways)?;
    let (mut polygons, mut owners) = (Vec::<Rings>::new(), vec![None; graph.edges.len()]);
    // From the west, so that whatever lies round a group of edges is done before it.
    for first in 0..graph.edges.len() {
        if graph.inward[first].is_some() {
            continue;
        }
        let beside = graph.first_edge_west_of(graph.edges[first][0]);
        let around = beside.filter(|&edge| {
            graph.inward[edge].is_some_and(|half| graph.start(half)[1] > graph.start(half ^ 1)[1])
        });
        let around: Option<usize> = around.and_then(|edge| owners[edge]);
        for edge in graph.orient(first, around.is_some()) {
            if owners[edge].is_some() {
                continue;
            }
            let walk = graph.walk(graph.inward[edge].ok_or(Flaw::Crossing)?);
            let (shells, holes): (Rings, Rings) = loops(walk.iter().map(|&half| graph.start(half)))
                .into_iter()
                .partition(|ring| is_counter_clockwise(ring));
            let owner = match shells.len() {
                0 => around.ok_or(Flaw::Crossing)?,
                1 => polygons.len(),
                _ => return Err(Flaw::Crossing),
            };
            polygons.extend((!shells.is_empty()).then_some(shells));
            polygons[owner].extend(holes);
            walk.iter().for_each(|half| owners[half / 2] = Some(owner));
        }
    }
    if polygons.is_empty() { Err(Flaw::Empty) } else { Ok(polygons) }
}

impl Graph {
    fn new(ways: &[Vec<Spot>]) -> Result<Self, Flaw> {
        let pairs = ways.iter().flat_map(|way| way.windows(2)).filter(|pair| pair[0] != pair[1]);
        let mut all =
            Vec::from_iter(pairs.map(|pair| [pair[0].min(pair[1]), pair[0].max(pair[1])]));
        all.sort_unstable();
        let edges = Vec::from_iter(
            all.chunk_by(PartialEq::eq).filter(|same| same.len() % 2 == 1).map(|same| same[0]),
        );
        let boxed = |(index, [a, b]): (usize, &[Spot; 2])| {
            GeomWithData::new(Rectangle::from_corners(a.map(f64::from), b.map(f64::from)), index)
        };
        let tree = RTree::bulk_load(edges.iter().enumerate().map(boxed).collect());
        let mut graph = Self {
            clockwise: vec![0; 2 * edges.len()],
            inward: vec![None; edges.len()],
            edges,
            tree,
        };

        let mut halves = Vec::from_iter(0..graph.clockwise.len());
        halves.sort_unstable_by_key(|&half| graph.start(half));
        let mut clockwise = vec![0; halves.len()];
        for round in halves.chunk_by_mut(|&a, &b| graph.start(a) == graph.start(b)) {
            if round.len() % 2 == 1 {
                return Err(Flaw::Open);
            }
            round.sort_unstable_by(|&a, &b| graph.by_angle(a, b));
            (0..round.len()).for_each(|at| clockwise[round[(at + 1) % round.len()]] = round[at]);
        }
        graph.clockwise = clockwise;
        let mut near = graph.tree.intersection_candidates_with_other_tree(&graph.tree).enumerate();
        let most = MOST_PAIRS_AN_EDGE * graph.edges.len();
        let is_tangled = near.any(|(count, (a, b))| {
            count > most || (a.data < b.data && clash(graph.edges[a.data], graph.edges[b.data]))
        });
        drop(near);
        if is_tangled { Err(Flaw::Crossing) } else { Ok(graph) }
    }

    fn start(&self, half: usize) -> Spot {
        self.edges[half / 2][half % 2]
    }

    /// Counter-clockwise from due south, for two half-edges that leave one node. Even ones go east or north.
    fn by_angle(&self, a: usize, b: usize) -> Ordering {
        (a % 2)
            .cmp(&(b % 2))
            .then_with(|| 0.cmp(&turn(self.start(a), self.start(a ^ 1), self.start(b ^ 1))))
    }

    /// The first edge that a ray meets, going west from just north of a node that has no edge to its west.
    fn first_edge_west_of(&self, node: Spot) -> Option<usize> {
        let [x, y] = node.map(f64::from);
        let near = self
            .tree
            .locate_in_envelope_intersecting(AABB::from_corners([f64::from(i32::MIN), y], [x, y]));
        let northward = near.map(|found| {
            let [a, b] = self.edges[found.data];
            (found.data, if a[1] < b[1] { [a, b] } else { [b, a] })
        });
        let met = northward.filter(|(_, [low, high])| {
            low[1] <= node[1] && node[1] < high[1] && turn(*low, *high, node) < 0
        });
        // Where each meets the ray, and then its slope, as fractions with one denominator.
        let key = |[low, high]: [Spot; 2]| {
            let (rise, run) = (
                i128::from(high[1]) - i128::from(low[1]),
                i128::from(high[0]) - i128::from(low[0]),
            );
            (
                i128::from(low[0]) * rise + run * (i128::from(node[1]) - i128::from(low[1])),
                run,
                rise,
            )
        };
        let nearest = met.max_by(|(_, a), (_, b)| {
            let ((a_at, a_run, a_rise), (b_at, b_run, b_rise)) = (key(*a), key(*b));
            (a_at * b_rise, a_run * b_rise).cmp(&(b_at * a_rise, b_run * a_rise))
        });
        nearest.map(|(edge, _)| edge)
    }

    /// Gives sides to all edges that are joined to one whose start is the westernmost, and lists them.
    fn orient(&mut self, first: usize, is_inside: bool) -> Vec<usize> {
        let mut lowest = 2 * first;
        while self.by_angle(self.clockwise[lowest], lowest) == Ordering::Less {
            lowest = self.clockwise[lowest];
        }
        // What lies round the group is on the right of the lowest edge from that node.
        let (mut reached, mut waiting) = (Vec::new(), vec![lowest ^ usize::from(is_inside)]);
        while let Some(half) = waiting.pop() {
            if self.inward[half / 2].is_none() {
                self.inward[half / 2] = Some(half);
                reached.push(half / 2);
                // Round a node, edges leave and arrive by turns.
                waiting.extend([self.clockwise[half ^ 1], self.clockwise[half] ^ 1]);
            }
        }
        reached
    }

    /// The half-edges round the piece of inside that is on this one's left.
    fn walk(&self, first: usize) -> Vec<usize> {
        let next = |&half: &usize| Some(self.clockwise[half ^ 1]).filter(|&next| next != first);
        std::iter::successors(Some(first), next).collect()
    }
}

/// Cuts a closed walk wherever it touches itself.
fn loops(walk: impl Iterator<Item = Spot>) -> Rings {
    let (mut rings, mut path, mut visited) = (Vec::new(), Vec::new(), HashMap::new());
    for spot in walk {
        if let Some(&earlier) = visited.get(&spot) {
            let ring = Vec::from_iter(path.drain(earlier..).chain([spot]));
            ring.iter().for_each(|spot| _ = visited.remove(spot));
            rings.push(ring);
        }
        visited.insert(spot, path.len());
        path.push(spot);
    }
    path.extend(path.first().copied());
    rings.push(path);
    rings
}

#[cfg(test)]
mod tests {
    use geo::Area;
    use geoshard_core::Geometry;

    use super::*;

    /// Squares of a grid, chosen at random, touch and nest in every way that there is.
    #[test]
    fn any_set_of_squares_becomes_valid_polygons_of_its_area() {
        let mut rng = fastrand::Rng::with_seed(5);
        for case in 0..3000 {
            let (side, density, shear) = (rng.i32(1..12), rng.f64(), rng.i32(-2..3));
            let squares = (0..side * side).filter(|_| rng.f64() < density).map(|at| {
                let corners = [[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]
                    .map(|[x, y]| [at % side + x, at / side + y]);
                corners.map(|[x, y]| [x, y + shear * x]).to_vec()
            });
            let ways = Vec::from_iter(squares);
            let Ok(polygons) = assemble(&ways) else {
                assert!(ways.is_empty(), "{case}");
                continue;
            };
            let ring = |ring: &Vec<Spot>| ring.iter().map(|spot| spot.map(f64::from)).collect();
            let polygon = |rings: &Rings| {
                geo_types::Polygon::new(ring(&rings[0]), rings[1..].iter().map(ring).collect())
            };
            let shape = geo_types::Geometry::MultiPolygon(polygons.iter().map(polygon).collect());
            assert_eq!(shape.unsigned_area(), ways.len() as f64, "{case}");
            assert!(Geometry::try_from(shape).is_ok(), "{case}");
        }
    }

    #[test]
    fn what_does_not_close_or_crosses_is_not_guessed() {
        assert_eq!(assemble(&[vec![[0, 0], [4, 0], [4, 4]]]), Err(Flaw::Open));
        assert_eq!(assemble(&[vec![[0, 0], [4, 4], [4, 0], [0, 4], [0, 0]]]), Err(Flaw::Crossing));
        assert_eq!(assemble(&[vec![[0, 0], [4, 4], [0, 0]]]), Err(Flaw::Empty));
    }
}
