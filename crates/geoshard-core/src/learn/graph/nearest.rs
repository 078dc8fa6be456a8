//! A k-d tree that finds the nearest points. It is built once, and asked hundreds of thousands of times.

use crate::sphere::{Vector, add_scaled, dot};

/// So few points are searched one by one.
const BUCKET: usize = 16;

pub(super) struct Nearest<T> {
    /// The middle point of any span parts the points before it from those after it.
    points: Vec<(Vector, T)>,
    /// The axis along which each such middle point does so.
    axes: Vec<u8>,
}

impl<T: Copy> Nearest<T> {
    pub(super) fn new(mut points: Vec<(Vector, T)>) -> Self {
        let mut axes = vec![0; points.len()];
        arrange(&mut points, &mut axes);
        Self { points, axes }
    }

    /// Fills `found` with the `count` nearest and their squared distances, the nearest first.
    pub(super) fn find(&self, to: Vector, count: usize, found: &mut Vec<(f64, T)>) {
        found.clear();
        Search { to, count, found, reach: f64::INFINITY }.visit(&self.points, &self.axes, [0.0; 3]);
    }
}

fn arrange<T>(points: &mut [(Vector, T)], axes: &mut [u8]) {
    if points.len() <= BUCKET {
        return;
    }
    let widths = [0, 1, 2].map(|axis| {
        let values = || points.iter().map(|point| point.0[axis]);
        values().fold(f64::MIN, f64::max) - values().fold(f64::MAX, f64::min)
    });
    let axis = (0..3).max_by(|&a, &b| widths[a].total_cmp(&widths[b])).unwrap_or(0);
    let middle = points.len() / 2;
    axes[middle] = axis as u8;
    let (before, _, after) =
        points.select_nth_unstable_by(middle, |a, b| a.0[axis].total_cmp(&b.0[axis]));
    arrange(before, &mut axes[..middle]);
    arrange(after, &mut axes[middle + 1..]);
}

struct Search<'a, T> {
    to: Vector,
    count: usize,
    found: &'a mut Vec<(f64, T)>,
    /// The squared distance that a point must be within to be among them.
    reach: f64,
}

impl<T: Copy> Search<'_, T> {
    /// The points are at least `gaps` away along each axis.
    fn visit(&mut self, points: &[(Vector, T)], axes: &[u8], mut gaps: Vector) {
        if points.len() <= BUCKET {
            return points.iter().for_each(|point| self.offer(point));
        }
        let middle = points.len() / 2;
        let axis = usize::from(axes[middle]);
        let gap = self.to[axis] - points[middle].0[axis];
        let (before, after) = (0..middle, middle + 1..points.len());
        let (near, far) = if gap < 0.0 { (before, after) } else { (after, before) };
        self.visit(&points[near.clone()], &axes[near], gaps);
        gaps[axis] = gap;
        if dot(gaps, gaps) < self.reach {
            self.offer(&points[middle]);
            self.visit(&points[far.clone()], &axes[far], gaps);
        }
    }

    #[inline]
    fn offer(&mut self, &(point, item): &(Vector, T)) {
        let between = add_scaled(point, -1.0, self.to);
        let distance = dot(between, between);
        if distance >= self.reach {
            return;
        }
        if self.found.len() < self.count {
            self.found.push((distance, item));
        }
        let mut at = self.found.len() - 1;
        while at > 0 && self.found[at - 1].0 > distance {
            self.found[at] = self.found[at - 1];
            at -= 1;
        }
        self.found[at] = (distance, item);
        if self.found.len() == self.count {
            self.reach = self.found[self.count - 1].0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sphere::{chord, from_degrees};

    #[test]
    fn it_finds_what_a_plain_search_finds() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut point =
            || from_degrees(rng.f64().powi(5) * 360.0, rng.f64().powi(3) * 180.0 - 90.0);
        for size in [1, 5, 17, 2000] {
            let points = Vec::from_iter((0..size).map(|index| (point(), index)));
            let (tree, mut found) = (Nearest::new(points.clone()), Vec::new());
            for to in (0..100).map(|_| point()) {
                let mut plain = points.clone();
                plain.sort_by(|a, b| chord(a.0, to).total_cmp(&chord(b.0, to)));
                tree.find(to, 9, &mut found);
                assert!(
                    found.iter().map(|near| near.1).eq(plain.iter().take(9).map(|near| near.1))
                );
            }
        }
    }
}
