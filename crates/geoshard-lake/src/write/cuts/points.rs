//! The places where a partition's sorted rows may be cut, and the choice among them.

use std::ops::Range;

use crate::error::Result;
use crate::write::sort::{Key, NOWHERE, Runs, Size};

/// A piece of the largest size has about this many cut points to choose from.
const POINTS_IN_A_PIECE: f64 = 32.0;

/// How far a piece may be from an even share, to end on the edge of a coarser cell.
const LEEWAY: f64 = 0.12;

/// A gap between two rows.
#[derive(Clone, Copy)]
pub(super) struct CutPoint {
    /// The row after it.
    pub(super) key: Key,
    /// The position of the row before it.
    pub(super) previous: u64,
    /// All the partition's rows before it.
    pub(super) before: Size,
    /// Whether a directory ends here in any case.
    pub(super) forced: bool,
}

impl CutPoint {
    /// How coarse a cell starts here. It is 0 between rows at one point.
    pub(super) fn coarseness(&self) -> u32 {
        u64::BITS - (self.previous ^ self.key.position).leading_zeros()
    }

    /// A key in the gap, on the edge of that cell. A partition starts where the grid does.
    pub(super) fn edge(&self) -> Key {
        let start = Key::start_of(self.key.partition);
        match self.coarseness() {
            _ if self.before.rows == 0 => start,
            0 => self.key,
            bits => Key { position: self.key.position >> (bits - 1) << (bits - 1), ..start },
        }
    }

    /// The first and last cut points of a partition.
    pub(super) fn ends(partition: u32, size: Size) -> [Self; 2] {
        [(partition, Size::default()), (partition + 1, size)].map(|(partition, before)| Self {
            key: Key::start_of(partition),
            previous: NOWHERE,
            before,
            forced: true,
        })
    }
}

/// The most that a piece may hold.
#[derive(Clone, Copy)]
pub(super) struct Cap {
    pub(super) rows: f64,
    pub(super) weight: f64,
    pub(super) in_memory: f64,
}

impl Cap {
    pub(super) const NONE: Self =
        Self { rows: f64::INFINITY, weight: f64::INFINITY, in_memory: f64::INFINITY };

    /// How many pieces some rows fill.
    #[inline]
    pub(super) fn load(self, size: Size) -> f64 {
        (size.rows as f64 / self.rows)
            .max(size.weight as f64 / self.weight)
            .max(size.in_memory() as f64 / self.in_memory)
    }
}

/// Walks a partition's keys, and keeps the coarsest gap of each short stretch. A cut point is forced
/// before the first row at or after each of `boundaries`, which are positions in order.
pub(super) fn find(
    runs: &Runs,
    partition: u32,
    size: Size,
    smallest: Cap,
    mut boundaries: &[u64],
) -> Result<Vec<CutPoint>> {
    let [first, last] = CutPoint::ends(partition, size);
    // The cap's rows, weight and memory, for one stretch.
    let stretch = [smallest.rows, smallest.weight, smallest.in_memory]
        .map(|most| (most / POINTS_IN_A_PIECE) as u64);
    let (mut points, mut best): (Vec<CutPoint>, Option<CutPoint>) = (vec![first], None);
    let (mut before, mut stretch_start, mut previous) = (Size::default(), Size::default(), 0);
    runs.for_each_key(&(first.key..last.key), |key| {
        let mut point = CutPoint { key, previous, before, forced: false };
        while let Some((_, rest)) =
            boundaries.split_first().filter(|(boundary, _)| **boundary <= key.position)
        {
            (boundaries, point.forced) = (rest, true);
        }
        if before.rows == 0 {
            points[0].key = key;
        } else if point.forced {
            points.extend(best.take().into_iter().chain([point]));
        } else if best.is_none_or(|best| point.coarseness() >= best.coarseness()) {
            best = Some(point);
        }
        (before, previous) = (before + Size::of(&key), key.position);
        let walked = before - stretch_start;
        if walked.rows >= stretch[0]
            || walked.weight >= stretch[1]
            || walked.in_memory() >= stretch[2]
        {
            points.extend(best.take());
            stretch_start = before;
        }
    })?;
    points.extend(best.into_iter().chain([last]));
    Ok(points)
}

/// Cuts the rows from one cut point to another into nearly the fewest even pieces within the cap.
pub(super) fn cut(points: &[CutPoint], span: Range<usize>, cap: Cap) -> Vec<Range<usize>> {
    let (mut pieces, mut start) = (Vec::new(), span.start);
    while start < span.end {
        let load_to = |point: &CutPoint| cap.load(point.before - points[start].before);
        let rest = load_to(&points[span.end]);
        let end = if rest <= 1.0 {
            span.end
        } else {
            let even = rest / rest.ceil();
            // A piece under the last bound would leave too much for the others.
            let (least, most) = (
                (even * (1.0 - LEEWAY)).max(rest - (rest.ceil() - 1.0)),
                (even * (1.0 + LEEWAY)).min(1.0),
            );
            let ahead = &points[start + 1..span.end];
            let window = ahead.partition_point(|point| load_to(point) < least)
                ..ahead.partition_point(|point| load_to(point) <= most);
            let fullest = window.end.saturating_sub(1);
            start + 1 + window.max_by_key(|&index| ahead[index].coarseness()).unwrap_or(fullest)
        };
        pieces.push(start..end);
        start = end;
    }
    pieces
}
