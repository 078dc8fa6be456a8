//! Joining arcs into each partition's polygons.

use std::collections::HashMap;

use geo_types::{LineString, Polygon};

use super::arcs::{Arc, Unions};
use super::lattice::{Lattice, Point};
use super::mosaic::{Mosaic, Node};

/// An arc, walked so that a polygon is on its left.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Walk {
    partition: u32,
    polygon: u32,
    start: Point,
    arc: usize,
    /// The end of the arc that it starts from: 0 or 1.
    from: usize,
}

/// Each polygon with its partition. Shells are counter-clockwise, and holes clockwise.
pub(super) fn polygons(arcs: &[Arc], mosaic: &Mosaic, lattice: Lattice) -> Vec<(u32, Polygon)> {
    let polygon = |walks: &[Walk]| {
        let mut rings = rings(walks, arcs);
        // The shell is the only ring with a positive area.
        rings.sort_by_cached_key(|ring| twice_the_area(ring) < 0);
        let mut rings = rings
            .into_iter()
            .map(|ring| LineString(ring.into_iter().map(|point| lattice.degrees(point)).collect()));
        Some((walks[0].partition, Polygon::new(rings.next()?, rings.collect())))
    };
    walks(arcs, mosaic).chunk_by(|a, b| a.polygon == b.polygon).filter_map(polygon).collect()
}

/// In order. A salted region is one polygon with any neighbour that shares a partition.
fn walks(arcs: &[Arc], mosaic: &Mosaic) -> Vec<Walk> {
    let partitions = |region: Option<u32>| match region.map(|node| mosaic.nodes[node as usize]) {
        Some(Node::Leaf { label, .. }) => mosaic.owners[label as usize].listed(),
        _ => &[],
    };
    let (mut polygons, mut numbers, mut walks) = (Unions::default(), HashMap::new(), Vec::new());
    for (arc, Arc { vertices, sides, .. }) in arcs.iter().enumerate() {
        for (from, start) in
            [vertices[0].at, vertices[vertices.len() - 1].at].into_iter().enumerate()
        {
            let (left, right) = (sides[from], sides[1 - from]);
            for &partition in partitions(left) {
                let mut number =
                    |region| *numbers.entry((region, partition)).or_insert_with(|| polygons.add());
                let polygon = number(left);
                match partitions(right).contains(&partition).then(|| number(right)) {
                    Some(beside) => polygons.join(polygon, beside),
                    None => walks.push(Walk { partition, polygon, start, arc, from }),
                }
            }
        }
    }
    walks.iter_mut().for_each(|walk| walk.polygon = polygons.find(walk.polygon));
    walks.sort_unstable();
    walks
}

/// The closed rings of one polygon.
fn rings(walks: &[Walk], arcs: &[Arc]) -> Vec<Vec<Point>> {
    let (mut is_used, mut rings) = (vec![false; walks.len()], Vec::new());
    for first in 0..walks.len() {
        let (mut ring, mut index) = (vec![walks[first].start], first);
        while !std::mem::replace(&mut is_used[index], true) {
            let (arc, from) = (&arcs[walks[index].arc], walks[index].from);
            let points = arc.vertices.iter().map(|vertex| vertex.at);
            if from == 0 {
                ring.extend(points.skip(1))
            } else {
                ring.extend(points.rev().skip(1))
            }
            let (end, back) = (ring[ring.len() - 1], arc.headings[1 - from]);
            index = walks.partition_point(|walk| walk.start < end);
            // Where the polygon touches itself at a corner, a right turn keeps each ring from doing so.
            if let Some(other) = walks.get(index + 1).filter(|other| other.start == end) {
                index += usize::from(arcs[other.arc].headings[other.from] == [-back[1], back[0]]);
            }
        }
        rings.extend((ring.len() > 1).then_some(ring));
    }
    rings
}

fn twice_the_area(ring: &[Point]) -> i128 {
    let product = |a: u32, b: u32| i128::from(a) * i128::from(b);
    ring.array_windows().map(|[a, b]| product(a[0], b[1]) - product(b[0], a[1])).sum()
}
