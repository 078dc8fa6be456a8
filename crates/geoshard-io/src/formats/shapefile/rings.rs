//! Which rings of a shape are holes, and in what. Shells should run clockwise and holes the other way, but
//! many writers do not care. So a ring is a hole where an odd number of others go round it.

use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{AABB, Envelope, RTree, RTreeObject};

type Ring<'a> = &'a [[f64; 2]];

/// A ring is tested at the middles of this many edges, since its vertices may touch the ring round it.
const PROBES: usize = 3;

fn edges(ring: Ring<'_>) -> impl Iterator<Item = ([f64; 2], [f64; 2])> {
    ring.iter().copied().zip(ring.iter().copied().cycle().skip(1))
}

/// Twice its area, and negative if it runs clockwise.
fn signed_area(ring: Ring<'_>) -> f64 {
    edges(ring).map(|(a, b)| (a[0] - b[0]) * ((a[1] - ring[0][1]) + (b[1] - ring[0][1]))).sum()
}

/// Each polygon as the index of its shell and then those of its holes, in the order of the file.
pub(super) fn group(rings: &[Ring<'_>]) -> Vec<Vec<usize>> {
    let mut polygons = Vec::from_iter((0..rings.len()).map(|ring| vec![ring]));
    if rings.len() < 2 {
        return polygons;
    }
    let areas = Vec::from_iter(rings.iter().map(|ring| signed_area(ring)));
    let is_sound = |ring: &usize| {
        !rings[*ring].is_empty() && rings[*ring].as_flattened().iter().all(|at| at.abs() < 1e100)
    };
    let mut largest_first = Vec::from_iter((0..rings.len()).filter(is_sound));
    largest_first.sort_by(|&a, &b| areas[b].abs().total_cmp(&areas[a].abs()));
    let box_of = |ring: usize| AABB::from_points(rings[ring]);
    let boxes = RTree::bulk_load(
        largest_first
            .iter()
            .map(|&ring| GeomWithData::new(Rectangle::from_aabb(box_of(ring)), ring))
            .collect(),
    );
    // Each later ring round it is a smaller one, so the last to claim a ring is the nearest.
    let mut shell_of = vec![None; rings.len()];
    for outer in largest_first {
        // A hole that is wound as one may poke out of its shell.
        let (sides, runs_against) = (box_of(outer), |ring: usize| areas[ring] * areas[outer] < 0.0);
        let inner = boxes.locate_in_envelope_intersecting(sides).filter(|found| {
            areas[found.data].abs() < areas[outer].abs()
                && (runs_against(found.data) || sides.contains_envelope(&found.envelope()))
        });
        let inner = Vec::from_iter(inner.map(|found| found.data));
        for (&ring, inside) in
            inner.iter().zip(probes_inside(rings[outer], inner.iter().map(|&ring| rings[ring])))
        {
            // One that runs the same way may be a second shell that overlaps it.
            let needed = if runs_against(ring) { PROBES / 2 + 1 } else { PROBES };
            if inside >= needed {
                shell_of[ring] = shell_of[outer].is_none().then_some(outer);
            }
        }
    }
    for (hole, shell) in
        shell_of.into_iter().enumerate().filter_map(|(hole, shell)| Some((hole, shell?)))
    {
        polygons[hole].clear();
        polygons[shell].push(hole);
    }
    polygons.retain(|rings| !rings.is_empty());
    polygons
}

/// How many probes of each ring lie in `outer`. One pass over its edges serves all, so a coast with thousands
/// of islands stays quick.
fn probes_inside<'a>(outer: Ring<'_>, rings: impl Iterator<Item = Ring<'a>>) -> Vec<usize> {
    let mut probes = Vec::new();
    for (index, ring) in rings.enumerate() {
        probes.extend((0..PROBES).map(|probe| {
            let at = probe * (ring.len() - 1) / PROBES;
            let (a, b) = (ring[at], ring[(at + 1) % ring.len()]);
            (a[0].midpoint(b[0]), a[1].midpoint(b[1]), index, false)
        }));
    }
    probes.sort_by(|a, b| a.1.total_cmp(&b.1));
    for (a, b) in edges(outer) {
        let [low, high] =
            [a[1].min(b[1]), a[1].max(b[1])].map(|y| probes.partition_point(|probe| probe.1 < y));
        for (x, y, _, is_inside) in &mut probes[low..high] {
            *is_inside ^= *x < a[0] + (*y - a[1]) / (b[1] - a[1]) * (b[0] - a[0]);
        }
    }
    let mut counts = vec![0; probes.len() / PROBES];
    probes.into_iter().for_each(|(_, _, ring, is_inside)| counts[ring] += usize::from(is_inside));
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hole_may_poke_out_of_its_shell() {
        let shell = [[0.0, 0.0], [0.0, 10.0], [10.0, 10.0], [10.0, 0.0], [0.0, 0.0]];
        let hole = [[5.0, 5.0], [10.001, 5.0], [10.001, 8.0], [5.0, 8.0], [5.0, 5.0]];
        assert_eq!(group(&[&shell, &hole]), [[0, 1]]);
    }

    #[test]
    fn nesting_decides_whatever_the_order_and_the_winding() {
        let mut random = fastrand::Rng::with_seed(18);
        // A shell, its lake, an island in that with a pond, a hole that touches the shell, and a second shell.
        let squares = [
            (0.0, 0.0, 20.0),
            (2.0, 2.0, 10.0),
            (3.0, 3.0, 6.0),
            (4.0, 4.0, 2.0),
            (12.0, 12.0, 7.0),
            (30.0, 0.0, 1.0),
        ];
        for _ in 0..200 {
            let mut rings =
                Vec::from_iter(squares.into_iter().enumerate().map(|(name, (x, y, side))| {
                    let mut ring =
                        vec![[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]];
                    ring[2] = if name == 4 { [20.0, 20.0] } else { ring[2] };
                    random.bool().then(|| ring.reverse());
                    (name, ring)
                }));
            random.shuffle(&mut rings);
            let mut found = group(&Vec::from_iter(rings.iter().map(|(_, ring)| &ring[..])));
            found.iter_mut().flatten().for_each(|ring| *ring = rings[*ring].0);
            found.iter_mut().for_each(|polygon| polygon[1..].sort_unstable());
            found.sort();
            assert_eq!(found, [vec![0, 1, 4], vec![2, 3], vec![5]]);
        }
    }
}
