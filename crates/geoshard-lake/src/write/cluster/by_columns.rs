//! A k-d tree that cuts across columns as well as across place.
//!
//! Each cut goes to whichever has been halved least for its weight. So a column of weight 1 is cut
//! into about as many ranges as place is into tiles.

use arrow_array::RecordBatch;

use super::{Row, sides, split};
use crate::column::Column;
use crate::error::Result;
use crate::filter::sort_keys;

/// A cut moves to where the value changes only if that leaves this share of a row group on each side.
const LEAST_FILL: f64 = 0.25;

/// The columns to cluster a block's rows by.
pub(super) struct Axes(Vec<Axis>);

struct Axis {
    weight: f64,
    /// By batch and row.
    keys: Vec<Vec<f64>>,
}

struct Node<'r> {
    rows: &'r mut [Row],
    groups: usize,
    /// How often its rows were halved across each column, and last across place. It is infinite for a
    /// column that has no cut left.
    halvings: Vec<f64>,
}

impl Axes {
    pub(super) fn of(columns: &[(Column, f64)], batches: &[RecordBatch]) -> Result<Self> {
        let axis = |(column, weight): &(Column, f64)| {
            Ok(Axis { weight: *weight, keys: sort_keys(column, batches)? })
        };
        columns.iter().map(axis).collect::<Result<_>>().map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The rows of each row group. `partition_rows` are those that files and blocks have cut them from, by place.
    pub(super) fn leaves<'r>(
        &self,
        rows: &'r mut [Row],
        partition_rows: u64,
        counted: &dyn Fn(&[Row]) -> usize,
    ) -> Vec<&'r mut [Row]> {
        let place = self.0.len();
        let root = |rows: &'r mut [Row]| {
            let mut halvings = vec![0.0; place];
            halvings.push((partition_rows as f64 / rows.len() as f64).log2());
            Node { groups: counted(rows), rows, halvings }
        };
        let (mut waiting, mut leaves) = (Vec::from_iter(sides(rows).map(root)), Vec::new());
        while let Some(mut node) = waiting.pop() {
            if node.groups <= 1 {
                leaves.push(node.rows);
                continue;
            }
            let (next, count) = (self.next_cut(&node.halvings), node.rows.len());
            let halves = match self.0.get(next).map(|axis| axis.cut(node.rows, node.groups)) {
                None => split(node.rows, node.groups),
                Some(Some(Cut::Even(at))) => {
                    let ((low, high), below) = (node.rows.split_at_mut(at), node.groups / 2);
                    [(node.groups - below, high), (below, low)]
                }
                Some(Some(Cut::BetweenValues(at))) => {
                    let (low, high) = node.rows.split_at_mut(at);
                    [(counted(high), high), (counted(low), low)]
                }
                Some(None) => {
                    node.halvings[next] = f64::INFINITY;
                    waiting.push(node);
                    continue;
                }
            };
            for (groups, rows) in halves {
                let mut halvings = node.halvings.clone();
                halvings[next] += (count as f64 / rows.len() as f64).log2();
                waiting.push(Node { rows, groups, halvings });
            }
        }
        leaves
    }

    /// The index of a column, or else the one after them, for place.
    fn next_cut(&self, halvings: &[f64]) -> usize {
        let weights = self.0.iter().map(|axis| axis.weight).chain([1.0]);
        // Halfway through the next cut, as in the Sainte-Laguë method, which favours no weight.
        let turns = halvings.iter().zip(weights).map(|(done, weight)| (done + 0.5) / weight);
        turns.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(index, _)| index)
    }
}

/// How many rows lie below a cut.
enum Cut {
    /// Those of half the row groups.
    Even(usize),
    BetweenValues(usize),
}

impl Axis {
    fn key(&self, row: &Row) -> f64 {
        self.keys[row.batch as usize][row.row as usize]
    }

    /// Moves the rows below the cut to the front. `None` if nearly all have one value.
    fn cut(&self, rows: &mut [Row], groups: usize) -> Option<Cut> {
        let count = rows.len();
        let mut select = |at: usize| {
            let order =
                |a: &Row, b: &Row| self.key(a).total_cmp(&self.key(b)).then(a.key.cmp(&b.key));
            let value = self.key(rows.select_nth_unstable_by(at, order).1);
            let tied = |rows: &[Row]| rows.iter().filter(|row| self.key(row) == value).count();
            [at - tied(&rows[..at]), at + tied(&rows[at..])]
        };
        let (middle, least) = (count * (groups / 2) / groups, LEAST_FILL * (count / groups) as f64);
        let [first, end] = select(middle);
        if (end - first) as f64 <= least.max(1.0) {
            return Some(Cut::Even(middle));
        }
        // A cut through a common value would put that on both sides, and a query for it would read both.
        let leaves_enough = |at: &usize| (*at).min(count - at) as f64 >= least.max(1.0);
        let at =
            [first, end].into_iter().filter(leaves_enough).min_by_key(|at| at.abs_diff(middle))?;
        select(at);
        Some(Cut::BetweenValues(at))
    }
}
