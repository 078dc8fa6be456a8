//! Row groups of their own for long roads and boundaries.
//!
//! One such shape stretches its row group's box over the neighbours, and then a window reads them all.

use super::{NO_CENTER, Row, UNITS_A_DEGREE, leaves, probes_among};
use geoshard_io::Bounds;

/// A shape is large from each of these shares of the side of its row group's tile. The cheapest is chosen.
const THRESHOLDS: [f64; 3] = [1.0, 0.4, 0.15];

/// Shapes are set apart only if a query then reads at most this share of what it did.
const WORTHWHILE: f64 = 0.9;

/// The windows that layouts are judged by have this share of a tile's side.
const WINDOW: f64 = 0.25;

/// About what a row group costs each query of its file, by its part of the footer, in the units of rows' weights.
const GROUP_WEIGHT: f64 = 4000.0;

/// Half the width and height of each row's box, by batch and row. Batches of points have none.
#[derive(Default)]
pub(super) struct Reaches(Vec<Vec<[f32; 2]>>);

impl Reaches {
    /// Rows come in order.
    pub(super) fn record(&mut self, batch: usize, row: usize, bounds: Bounds) {
        self.0.resize_with(batch + 1, Vec::new);
        self.0[batch].resize(row, [0.0; 2]);
        let sides = [bounds.xmax - bounds.xmin, bounds.ymax - bounds.ymin];
        self.0[batch].push(sides.map(|side| (side / 2.0 * UNITS_A_DEGREE) as f32));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn of(&self, row: &Row) -> [f64; 2] {
        let own = self.0.get(row.batch as usize).and_then(|batch| batch.get(row.row as usize));
        own.map_or([0.0; 2], |reach| reach.map(f64::from))
    }

    /// The rows of each row group. `tile` cuts rows into those by their centres alone.
    pub(super) fn leaves<'r>(&self, rows: &'r mut [Row], tile: &Tiler<'_>) -> Vec<&'r mut [Row]> {
        let count = rows.len();
        let (mut sized, mut windows, mut plain) =
            (Vec::with_capacity(count), Vec::new(), Vec::new());
        let mut lengths = Vec::new();
        for leaf in tile(rows) {
            lengths.push(leaf.len());
            let side = union(leaf, |_| [0.0; 2])
                .map_or(0.0, |own| ((own.xmax - own.xmin) + (own.ymax - own.ymin)) / 2.0);
            sized.extend(leaf.iter().map(|row| {
                let [x, y] = self.of(row);
                (if side > 0.0 { 2.0 * x.max(y) / side } else { 0.0 }, *row)
            }));
            // Queries go where the rows are.
            let probes = leaf.iter().filter(probes_among(count));
            windows.extend(probes.map(|row| around(row, [WINDOW * side / 2.0; 2])));
            plain.push(self.summary(leaf));
        }
        let usual_weight = plain.iter().map(|(_, weight)| weight).sum::<u64>() / plain.len() as u64;
        let mut best = (WORTHWHILE * cost(&plain, &windows), None);
        for threshold in THRESHOLDS.into_iter().filter(|_| plain.len() > 1) {
            // Where most shapes are large, none is the exception.
            let large = sized.iter().filter(|(size, _)| *size > threshold).count();
            if (1..=count / 4).contains(&large) {
                let groups = set_apart(rows, &sized, threshold, usual_weight, tile);
                let own =
                    cost(&Vec::from_iter(groups.iter().map(|own| self.summary(own))), &windows);
                best = if own < best.0 { (own, Some(threshold)) } else { best };
            }
        }
        if let Some(threshold) = best.1 {
            return set_apart(rows, &sized, threshold, usual_weight, tile);
        }
        // The first row groups stand, and `sized` still has their order.
        rows.iter_mut().zip(sized).for_each(|(row, (_, own))| *row = own);
        let mut rest = rows;
        lengths.into_iter().filter_map(|length| rest.split_off_mut(..length)).collect()
    }

    /// A row group's box and weight.
    fn summary(&self, rows: &[Row]) -> (Option<Bounds>, u64) {
        (union(rows, |row| self.of(row)), weight(rows))
    }
}

type Tiler<'a> = dyn for<'r> Fn(&'r mut [Row]) -> Vec<&'r mut [Row]> + 'a;

/// Fills `rows` from `sized`, and cuts those up to the threshold and those over it into row groups.
fn set_apart<'r>(
    rows: &'r mut [Row],
    sized: &[(f64, Row)],
    threshold: f64,
    usual_weight: u64,
    tile: &Tiler<'_>,
) -> Vec<&'r mut [Row]> {
    let (mut front, mut back) = (0, rows.len());
    for &(size, row) in sized {
        if size > threshold {
            back -= 1;
            rows[back] = row;
        } else {
            rows[front] = row;
            front += 1;
        }
    }
    let (small, large) = rows.split_at_mut(front);
    let mut groups = tile(small);
    // Large shapes are heavy, so their count would leave too many in a row group.
    let by_weight = |rows: &'r mut [Row]| {
        ((weight(rows).div_ceil(usual_weight.max(1)) as usize).min(rows.len()), rows)
    };
    if !large.is_empty() {
        groups.extend(leaves(tile(large).into_iter().map(by_weight).collect()));
    }
    groups
}

/// The weight that a window reads, summed over the windows.
fn cost(groups: &[(Option<Bounds>, u64)], windows: &[Bounds]) -> f64 {
    let of_group = |&(bounds, weight): &(Option<Bounds>, u64)| {
        let hits =
            windows.iter().filter(|window| bounds.is_some_and(|own| own.intersects(**window)));
        hits.count() as f64 * weight as f64 + windows.len() as f64 * GROUP_WEIGHT
    };
    groups.iter().map(of_group).sum()
}

fn weight(rows: &[Row]) -> u64 {
    rows.iter().map(|row| u64::from(row.key.weight)).sum()
}

fn around(row: &Row, [across, up]: [f64; 2]) -> Bounds {
    let [x, y] = row.center.map(f64::from);
    [x - across, y - up, x + across, y + up].into()
}

fn union(rows: &[Row], reach: impl Fn(&Row) -> [f64; 2]) -> Option<Bounds> {
    let placed = rows.iter().filter(|row| row.center != NO_CENTER);
    placed.map(|row| around(row, reach(row))).reduce(Bounds::union)
}
