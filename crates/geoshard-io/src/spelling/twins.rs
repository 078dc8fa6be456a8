//! Cells such as `1.10` and `1.1` in one column. They are versions or codes, which one number would make the same.

use std::collections::HashMap;

/// A column with more distinct fractions is one of measurements. Later cells are still compared with these.
const MOST_HELD: usize = 1 << 16;

/// The length of each fraction so far, by its spelling without the last zeros.
#[derive(Default)]
pub(crate) struct Spellings(HashMap<String, usize>);

impl Spellings {
    /// Adds a cell, and gives an earlier one that is its twin, with the cell.
    pub(crate) fn add(&mut self, cell: &str) -> Option<[String; 2]> {
        let shortest = cell.trim_end_matches('0');
        // A whole number with zeros after its point is no code.
        (cell.contains(['.', ','])
            && !shortest.ends_with(['.', ','])
            && !cell.contains(['e', 'E']))
        .then_some(())?;
        match self.0.get(shortest) {
            Some(&length) if length != cell.len() => {
                return Some([
                    shortest.to_owned() + &"0".repeat(length - shortest.len()),
                    cell.to_owned(),
                ]);
            }
            None if self.0.len() < MOST_HELD => _ = self.0.insert(shortest.to_owned(), cell.len()),
            _ => {}
        }
        None
    }
}
