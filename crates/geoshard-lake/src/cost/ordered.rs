//! Functions that keep their column's order, so that a test of one is a test of the column's range.

use super::model::{Column, Domain, Span};
use crate::sql::{Atom, Test, Value, Wrap};

/// The spans of a column's values that may pass, for a prefix of a text and for a rounded time
/// or its year. `None` for any other test, and for a value that the log does not tell.
pub(super) fn spans(atom: &Atom, column: &Column) -> Option<Vec<Span>> {
    let [wrap] = &atom.wraps[..] else { return None };
    let source = |value: &Value| match atom.rounding().filter(|_| column.domain == Domain::Time) {
        Some(unit) => {
            let start = value.time().filter(|time| unit.truncate(*time) == Some(*time))?;
            Some([start, unit.add(start, 1)?.next_down()])
        }
        None => source(wrap, value, column),
    };
    match &atom.test {
        Test::Among(values) => values.iter().map(source).collect(),
        Test::Between(low, high) => {
            let end = |end: &Option<(Value, bool)>, side: usize, open: f64| {
                let Some((value, included)) = end else { return Some(open) };
                // A text that is above a short prefix may still start with it.
                let is_left_out = !included && (side == 1 || column.domain == Domain::Time);
                let span = source(value)?;
                Some(match (is_left_out, side) {
                    (false, _) => span[side],
                    (true, 0) => span[1].next_up(),
                    (true, _) => span[0].next_down(),
                })
            };
            Some(vec![[end(low, 0, f64::NEG_INFINITY)?, end(high, 1, f64::INFINITY)?]])
        }
        _ => None,
    }
}

/// The least and the greatest value for which the function gives `value`.
fn source(wrap: &Wrap, value: &Value, column: &Column) -> Option<Span> {
    match (wrap, column.domain, value) {
        (Wrap::Substring(0, length), Domain::Text, Value::Text(prefix))
            if prefix.chars().count() <= *length =>
        {
            Some([column.rank(prefix), column.rank(&format!("{prefix}{}", char::MAX))])
        }
        (Wrap::Year, Domain::Time, _) => {
            let year = value.number().filter(|year| year.fract() == 0.0)?;
            let start = |year: f64| Value::Text(format!("{year:04}-01-01")).time();
            Some([start(year)?, start(year + 1.0)?.next_down()])
        }
        _ => None,
    }
}
