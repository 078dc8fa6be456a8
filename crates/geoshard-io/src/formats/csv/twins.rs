//! The search for [twins](Spellings) in one file.

use super::Csv;
use super::columns::Survey;
use crate::formats::failure;
use crate::spelling::Spellings;
use crate::text::Counted;
use crate::{LateNotes, ReadError};

impl Csv {
    /// Makes each column that has any text. The file is read once more for this, but only if its numbers have several styles.
    pub(super) fn keep_twins_apart(&self, survey: &mut Survey) -> Result<(), ReadError> {
        let cells = survey.with_possible_twins(&self.header).into_iter();
        let mut columns = Vec::from_iter(cells.map(|at| (at, Spellings::default())));
        if columns.is_empty() {
            return Ok(());
        }
        let ((_, mut blocks), mut block) =
            (Self::open(&self.input, &Counted::default(), &LateNotes::default())?, Vec::new());
        while let Some(line) =
            blocks.read(&mut block).map_err(|error| failure(&self.name, error))?
        {
            self.for_each_row(&block, line, |row| {
                columns.retain_mut(|(at, spellings)| {
                    let Some([first, second]) = row.cells.get(*at).and_then(|cell| spellings.add(cell)) else { return true };
                    let (file, name) = (&self.name, &self.header.names[*at]);
                    self.builder.notes.add(format!("In {file}, column {name:?} is taken for text, since it has both {first} and {second}."));
                    survey.make_text(*at);
                    false
                });
            })?;
        }
        Ok(())
    }
}
