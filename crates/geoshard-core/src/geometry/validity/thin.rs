//! A fast path for smooth outlines: drop the vertices that cannot affect the verdict.
//!
//! A run of edges that is monotone in both axes stays inside the box of its two ends. If no other
//! run touches that box, a single edge can stand for it: no contact and no nesting changes. Runs
//! whose boxes do touch are halved until they are apart or are single edges.

use geo_types::{Coord, Polygon};

use crate::geometry::parts::rings;

const FEWEST_VERTICES: usize = 256;

/// With shorter runs than this on average, sweeping every vertex is as quick.
const SHORTEST_MEAN_RUN: usize = 12;

/// Two or more vertices of a ring, and the number of the first among those of all rings.
#[derive(Clone, Copy)]
struct Run<'a> {
    coords: &'a [Coord],
    first: usize,
}

struct Thinning {
    kept: Vec<bool>,
    /// Box tests that may yet be spent, so that a failed attempt stays linear.
    budget: usize,
}

/// Polygons with fewer vertices and the same faults, or `None` where that would not pay.
pub(super) fn thinned(polygons: &[Polygon]) -> Option<Vec<Polygon>> {
    let total: usize = polygons.iter().flat_map(rings).map(<[Coord]>::len).sum();
    if total < FEWEST_VERTICES {
        return None;
    }
    let runs = monotone_runs(polygons, total / SHORTEST_MEAN_RUN)?;
    let mut thinning = Thinning { kept: vec![false; total], budget: 8 * total };
    let mut by_west: Vec<([Coord; 2], Run<'_>)> =
        runs.into_iter().map(|run| (run.corners(), run)).collect();
    by_west.sort_by(|a, b| a.0[0].x.total_cmp(&b.0[0].x));
    for (index, &(corners, run)) in by_west.iter().enumerate() {
        thinning.kept[run.first] = true;
        for &(other_corners, other) in
            by_west[index + 1..].iter().take_while(|other| other.0[0].x <= corners[1].x)
        {
            thinning.budget = thinning.budget.checked_sub(1)?;
            if touch(corners, other_corners) {
                thinning.separate(run, other)?;
            }
        }
    }

    let mut kept = &thinning.kept[..];
    let mut thin = |ring: &geo_types::LineString| {
        let own = kept.split_off(..ring.0.len()).unwrap_or_default();
        let inner = ring.0.iter().zip(own).filter(|(_, kept)| **kept).map(|(coord, _)| *coord);
        inner.chain(ring.0.last().copied()).collect()
    };
    let thin_polygon = |polygon: &Polygon| {
        Polygon::new(thin(polygon.exterior()), polygon.interiors().iter().map(&mut thin).collect())
    };
    Some(polygons.iter().map(thin_polygon).collect())
}

fn monotone_runs(polygons: &[Polygon], most: usize) -> Option<Vec<Run<'_>>> {
    let (mut runs, mut offset) = (Vec::new(), 0);
    for ring in polygons.iter().flat_map(rings) {
        let (mut start, mut headings) = (0, 0);
        for (index, [a, b]) in ring.array_windows().enumerate() {
            let heading = u8::from(a.x < b.x)
                | u8::from(a.y < b.y) << 1
                | u8::from(a.x > b.x) << 2
                | u8::from(a.y > b.y) << 3;
            headings |= heading;
            if headings & headings >> 2 != 0 {
                runs.push(Run { coords: &ring[start..=index], first: offset + start });
                (start, headings) = (index, heading);
                if runs.len() > most {
                    return None;
                }
            }
        }
        if ring.len() > 1 {
            runs.push(Run { coords: &ring[start..], first: offset + start });
        }
        offset += ring.len();
    }
    Some(runs)
}

impl Run<'_> {
    /// The width and height of its box together, or less than any such sum for a single edge.
    fn halvable_length(self) -> f64 {
        let [low, high] = self.corners();
        if self.coords.len() == 2 { -1.0 } else { (high.x - low.x) + (high.y - low.y) }
    }

    /// The south-west and north-east corners of its box.
    fn corners(self) -> [Coord; 2] {
        let (a, b) = (self.coords[0], self.coords[self.coords.len() - 1]);
        [Coord { x: a.x.min(b.x), y: a.y.min(b.y) }, Coord { x: a.x.max(b.x), y: a.y.max(b.y) }]
    }
}

fn touch(a: [Coord; 2], b: [Coord; 2]) -> bool {
    (a[0].x <= b[1].x) & (b[0].x <= a[1].x) & (a[0].y <= b[1].y) & (b[0].y <= a[1].y)
}

impl Thinning {
    fn separate(&mut self, a: Run<'_>, b: Run<'_>) -> Option<()> {
        let (long, short) =
            if a.halvable_length() >= b.halvable_length() { (a, b) } else { (b, a) };
        self.budget = self.budget.checked_sub(4)?;
        if long.coords.len() == 2 || !touch(a.corners(), b.corners()) {
            return Some(());
        }
        let middle = long.coords.len() / 2;
        self.kept[long.first + middle] = true;
        self.separate(Run { coords: &long.coords[..=middle], first: long.first }, short)?;
        self.separate(Run { coords: &long.coords[middle..], first: long.first + middle }, short)
    }
}
