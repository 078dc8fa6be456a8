//! A table that narrows the search for a path's range, in a plan that has thousands.
//!
//! It agrees with a search of all ranges because a path's bucket never falls as the path grows. So
//! ranges that start in earlier buckets start before the path, and those in later buckets after it.

use super::Range;

/// So few ranges are searched as quickly without it.
const FEWEST_RANGES: usize = 64;

const MOST_BUCKETS: u64 = 1 << 15;

#[derive(Clone, Default, PartialEq)]
pub(super) struct RangeIndex {
    /// The first path of the first bucket, which takes all earlier paths too.
    start: u64,
    /// A bucket spans two to this power of paths.
    shift: u32,
    /// How many ranges start before each bucket, and then all of them. It is empty if they are few.
    before: Vec<u32>,
}

impl RangeIndex {
    pub(super) fn new(ranges: &[Range]) -> Self {
        if ranges.len() < FEWEST_RANGES {
            return Self::default();
        }
        // The buckets span the bulk of the ranges, which may all be in one city.
        let outliers = ranges.len() / 16;
        let [start, end] = [outliers, ranges.len() - 1 - outliers].map(|at| ranges[at].from.path());
        let shift = ((end - start) / MOST_BUCKETS + 1).next_power_of_two().ilog2();
        let mut index =
            Self { start, shift, before: vec![0; ((end - start) >> shift) as usize + 2] };
        for range in ranges {
            let bucket = index.bucket(range.from.path());
            index.before[bucket + 1] += 1;
        }
        (1..index.before.len()).for_each(|at| index.before[at] += index.before[at - 1]);
        index
    }

    /// The position of the range that holds `path`, among the `ranges` that this was made from.
    #[inline]
    pub(super) fn find(&self, ranges: &[Range], path: u64) -> usize {
        let (mut first, mut end) = (0, ranges.len());
        if !self.before.is_empty() {
            let bucket = self.bucket(path);
            (first, end) = (self.before[bucket] as usize, self.before[bucket + 1] as usize);
        }
        first + ranges[first..end].partition_point(|range| range.from.path() <= path) - 1
    }

    #[inline]
    fn bucket(&self, path: u64) -> usize {
        (path.saturating_sub(self.start) >> self.shift).min(self.before.len() as u64 - 2) as usize
    }
}

impl std::fmt::Debug for RangeIndex {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RangeIndex").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Ranges;
    use crate::{Cell, Grid};

    #[test]
    fn it_finds_the_range_that_a_plain_search_finds() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (count, bits) in [(1, 60), (70, 8), (70, 60), (5000, 14), (5000, 40), (5000, 60)] {
            let mut paths = Vec::from_iter((0..count).map(|_| (1 << 59) ^ rng.u64(..1 << bits)));
            paths.push(0);
            paths.sort_unstable();
            paths.dedup();
            let range =
                |&path: &u64| Range { from: Cell::new(Grid::Quadkey, path, 30), partition: 0 };
            let plain =
                Ranges { finest: 30, ranges: paths.iter().map(range).collect(), pins: Vec::new() };
            let index = RangeIndex::new(&plain.ranges);
            assert_eq!(index.before.is_empty(), paths.len() < FEWEST_RANGES);
            for path in paths.iter().flat_map(|&at| [at.saturating_sub(1), at, at + 1, rng.u64(..)])
            {
                assert_eq!(index.find(&plain.ranges, path), plain.range_index(path));
            }
        }
    }
}
