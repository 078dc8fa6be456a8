//! Closing rings along the border of the map: the antimeridian on both sides, and the poles.
//!
//! Each ring that reaches the border turns it from inside the polygon to outside, or back. So the stretches that
//! close the rings follow from one corner, whichever way the rings are wound.

use super::arcs::{Vertex, is_same_place};

/// The corners and the middles of the poles, so that no edge is over 180° long. They go anticlockwise from the north-east.
const POSTS: [[f64; 2]; 6] =
    [[180.0, 90.0], [0.0, 90.0], [-180.0, 90.0], [-180.0, -90.0], [0.0, -90.0], [180.0, -90.0]];

/// The rings of one polygon, as far as they lie within the map.
#[derive(Default)]
pub(super) struct Outline {
    closed: Vec<Vec<Vertex>>,
    /// Each runs from the border to the border, and does not touch it between.
    chains: Vec<Vec<Vertex>>,
}

/// One end of a chain.
struct End {
    place: Place,
    /// Orders the chains that meet the border at one place.
    angle: f64,
    chain: usize,
    is_start: bool,
}

/// A side of the map and how far along it, which rise anticlockwise from the north-east corner.
type Place = (u8, f64);

fn place(lon: f64, lat: f64) -> Option<Place> {
    match (lon, lat) {
        (_, 90.0) => Some((0, -lon)),
        (-180.0, _) => Some((1, -lat)),
        (_, -90.0) => Some((2, lon)),
        (180.0, _) => Some((3, lat)),
        _ => None,
    }
}

fn is_on_border(at: Vertex) -> bool {
    place(at[0], at[1]).is_some()
}

impl Outline {
    /// Adds a ring, from its traced pieces.
    pub(super) fn add(&mut self, pieces: &[Vec<Vertex>]) {
        let mut edges = Vec::from_iter(pieces.iter().flat_map(|piece| piece.array_windows()));
        // What runs along the antimeridian comes back as a stretch of the border.
        edges.retain(|&&[a, b]| !(is_same_place(a, b) || (a[0] == b[0] && a[0].abs() == 180.0)));
        let first = edges.iter().position(|edge| is_on_border(edge[0]));
        edges.rotate_left(first.unwrap_or(0));
        let paths = edges.split_inclusive(|edge| is_on_border(edge[1])).map(|run| {
            Vec::from_iter([run[0][0]].into_iter().chain(run.iter().map(|edge| edge[1])))
        });
        if first.is_some() { &mut self.chains } else { &mut self.closed }.extend(paths);
    }

    /// Closed rings, of which an odd number go round each point of the polygon.
    pub(super) fn rings(&self, holds_corner: bool) -> Vec<Vec<Vertex>> {
        let (mut rings, ends) = (self.closed.clone(), self.ends());
        if ends.is_empty() && holds_corner {
            let rest = rings.first().map_or([0.0; 4], |ring| ring[0]);
            rings.push(POSTS.iter().chain(&POSTS[..1]).map(|&post| at_post(post, rest)).collect());
        }
        let mut ends_of = vec![[0; 2]; self.chains.len()];
        for (index, end) in ends.iter().enumerate() {
            ends_of[end.chain][usize::from(end.is_start)] = index;
        }
        let mut is_used = vec![false; self.chains.len()];
        for [_, start] in &ends_of {
            let (mut ring, mut at) = (Vec::new(), *start);
            while !std::mem::replace(&mut is_used[ends[at].chain], true) {
                let End { chain, is_start, .. } = ends[at];
                let before = ring.len();
                ring.extend(&self.chains[chain]);
                if !is_start {
                    ring[before..].reverse();
                }
                let left = ends_of[chain][usize::from(!is_start)];
                let goes_on = left.is_multiple_of(2) != holds_corner;
                at = (left + if goes_on { 1 } else { ends.len() - 1 }) % ends.len();
                let mut posts =
                    if goes_on { posts(&ends, left, at) } else { posts(&ends, at, left) };
                if !goes_on {
                    posts.reverse();
                }
                let rest = ring[ring.len() - 1];
                ring.extend(posts.into_iter().map(|post| at_post(post, rest)));
            }
            if let Some(&first) = ring.first() {
                ring.push(first);
                rings.push(ring);
            }
        }
        rings
    }

    /// In their order round the border.
    fn ends(&self) -> Vec<End> {
        let mut ends = Vec::new();
        for (chain, path) in self.chains.iter().enumerate() {
            let last = path.len() - 1;
            for (at, inner, is_start) in
                [(path[0], path[1], true), (path[last], path[last - 1], false)]
            {
                let place = place(at[0], at[1]).unwrap_or_default();
                let (east, north) = (inner[0] - at[0], inner[1] - at[1]);
                let (along, inward) =
                    [(-east, -north), (-north, east), (east, north), (north, -east)]
                        [usize::from(place.0)];
                ends.push(End { place, angle: along.atan2(inward), chain, is_start });
            }
        }
        // Adding zero makes -0 the same place as 0.
        let along = |end: &End| end.place.1 + 0.0;
        ends.sort_by(|a, b| {
            let by_place = a.place.0.cmp(&b.place.0).then(along(a).total_cmp(&along(b)));
            by_place.then(a.angle.total_cmp(&b.angle))
        });
        ends
    }
}

/// Those on the way anticlockwise from one end to the next.
fn posts(ends: &[End], from: usize, to: usize) -> Vec<[f64; 2]> {
    let (start, stop) = (Some(ends[from].place), Some(ends[to].place));
    let after = POSTS.into_iter().filter(|&[lon, lat]| place(lon, lat) > start);
    let is_before = |&[lon, lat]: &[f64; 2]| place(lon, lat) < stop;
    match from < to {
        true => after.filter(is_before).collect(),
        false => after.chain(POSTS.into_iter().filter(is_before)).collect(),
    }
}

/// With the height and measure of another vertex.
fn at_post([lon, lat]: [f64; 2], rest: Vertex) -> Vertex {
    [lon, lat, rest[2], rest[3]]
}
