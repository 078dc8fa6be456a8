//! Cells such as `1.10` and `1.1` in one column. They are versions or codes, which one number would make the same.

use std::collections::HashMap;

use super::Csv;
use super::columns::Survey;
use crate::formats::failure;
use crate::text::Counted;
use crate::{LateNotes, ReadError};

/// A column with more distinct fractions is one of measurements. Later cells are still compared with these.
const MOST_HELD: usize = 1 << 16;

impl Csv {
    /// Makes each such column text. The file is read once more for this, but only if its numbers have several styles.
    pub(super) fn keep_twins_apart(&self, survey: &mut Survey) -> Result<(), ReadError> {
        let cells = survey.with_possible_twins(&self.header).into_iter();
        let mut columns = Vec::from_iter(cells.map(|at| (at, HashMap::<String, usize>::new())));
        if columns.is_empty() {
            return Ok(());
        }
        let ((_, mut blocks), mut block) =
            (Self::open(&self.input, &Counted::default(), &LateNotes::default())?, Vec::new());
        while let Some(line) =
            blocks.read(&mut block).map_err(|error| failure(&self.name, error))?
        {
            self.for_each_row(&block, line, |row| {
                columns.retain_mut(|(at, lengths)| {
                    let cell = row.cells.get(*at).copied().unwrap_or_default();
                    let shortest = cell.trim_end_matches('0');
                    // A whole number with zeros after its point is no code.
                    if !cell.contains(['.', ',']) || shortest.ends_with(['.', ',']) || cell.contains(['e', 'E']) {
                        return true;
                    }
                    match lengths.get(shortest) {
                        Some(&length) if length != cell.len() => {
                            let (file, name) = (&self.name, &self.header.names[*at]);
                            let other = shortest.to_owned() + &"0".repeat(length - shortest.len());
                            self.builder.notes.add(format!("In {file}, column {name:?} is taken for text, since it has both {other} and {cell}."));
                            survey.make_text(*at);
                            return false;
                        }
                        None if lengths.len() < MOST_HELD => drop(lengths.insert(shortest.to_owned(), cell.len())),
                        _ => {}
                    }
                    true
                });
            })?;
        }
        Ok(())
    }
}
